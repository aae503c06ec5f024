#pragma once

#include <map>
#include <vector>

#include "core/capture/capture.h"

namespace etscope {

/// The shapes that a method's dynamic tensors can have together. A program stores only their bounds. The ETRecord says
/// how each size follows from a few symbols; without it, there is taken to be one symbol, of which all are multiples.
class DynamicSizes {
public:
    /// A value for each symbol, under one reading of the bounds.
    struct Choice {
        int reading = 0;
        std::vector<std::int64_t> symbols;
    };

    /// A sum of products.
    struct Term {
        std::int64_t factor = 1;
        std::vector<std::size_t> symbols;

        bool operator==(const Term&) const = default;
    };
    using Size = std::vector<Term>;

    /// `needed` are the values of which the shape must be told. The method must have a plan.
    DynamicSizes(const MethodInfo& method, const std::vector<int>& needed);

    /// Empty if some shape cannot be told, or if there would be too many.
    const std::vector<Choice>& choices() const { return choices_; }
    /// Whether the value can have that shape. One of which nothing is told can have any.
    bool allows(const Choice& choice, int id, const Shape& shape) const;
    /// The size of a value under a choice. The value must be one of those that were needed.
    std::uint64_t bytesOf(const Choice& choice, int id) const;
    /// The layout of a value under a choice. The value must be one of those that were needed.
    Tensor describe(const Choice& choice, int id) const;

private:
    struct Reading {
        std::vector<std::int64_t> bounds;       ///< of the symbols
        std::map<int, std::vector<Size>> axes;  ///< by value id
    };

    static Reading fromRecord(const MethodInfo& method);
    static Reading fromMultiples(const Method& plan, std::int64_t bound);
    void add(Reading reading, const std::vector<int>& needed);
    Shape shapeOf(const Choice& choice, int id) const;

    const Method& plan_;
    std::vector<Reading> readings_;
    std::vector<Choice> choices_;
};

}  // namespace etscope
