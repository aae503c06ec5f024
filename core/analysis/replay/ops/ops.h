#pragma once

#include <vector>

#include "core/analysis/replay/call.h"

// The families of ops. To add an op, add a row to its family's table and a case to tests/tools/make_op_fixtures.py.
// An op gives the noise of its own steps only: that of rounding the result to its dtype is added for it.
namespace etscope {

using OpRules = std::vector<OpRule>;

OpRules productOps();
OpRules elementwiseOps();
OpRules normOps();
OpRules poolingOps();
OpRules reductionOps();
OpRules indexingOps();
OpRules movementOps();
OpRules quantisationOps();

/// A tensor with some axes moved last, so that it reads as rows.
class Rows {
public:
    /// No axes means all of them.
    Rows(const Array& source, const Shape& axes);

    std::int64_t count() const { return count_; }
    std::int64_t length() const { return length_; }
    std::span<const double> operator[](std::int64_t row) const {
        return std::span(moved_.values).subspan(row * length_, length_);
    }
    /// An array for one result per element, laid out as the rows are.
    Array blank() const { return Array(moved_.shape, true); }
    /// Moves the axes of such an array back.
    Array restore(const Array& rows) const;

private:
    Shape order_;
    Array moved_;
    std::int64_t count_ = 1;
    std::int64_t length_ = 1;
};

}  // namespace etscope
