#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace etscope {

/// A table of text, however a tool or a spreadsheet saved it: with commas, semicolons or tabs, and with any lines above
/// its header. Columns go by their key: the heading in lower case, with only letters, digits and "%", as in "startns".
class Csv {
public:
    using Row = std::vector<std::string>;

    /// Whether one of the first lines is a header with all of these space-separated keys. One that ends in "*" may go
    /// on.
    static bool hasHeader(std::string_view text, std::string_view keys);
    /// With `looseEnd` the last column may hold separators that are not quoted. Throws an Error that gives the cause.
    Csv(std::string_view text, std::string_view keys, bool looseEnd = false);

    const Row& headings() const { return headings_; }
    std::size_t size() const { return rows_.size(); }
    /// The first column with one of these keys, or -1.
    int column(std::string_view keys) const;
    /// Empty for the column -1.
    std::string_view text(std::size_t row, int column) const;
    /// Nothing for an empty cell, "None" or "NaN". Throws an Error that gives the line for any other that is no number.
    std::optional<double> number(std::size_t row, int column) const;
    /// Reads a cell as number() does, and gives it times `scale` as an integer. A whole number loses no digit.
    std::optional<std::int64_t> integer(std::size_t row, int column, std::int64_t scale = 1) const;

private:
    [[noreturn]] void refuse(std::size_t row, int column, std::string_view why) const;

    char separator_ = ',';
    bool decimalCommas_ = false;
    Row headings_;
    Row keys_;
    std::vector<Row> rows_;
    std::vector<std::size_t> lines_;
};

}  // namespace etscope
