#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace etscope {

/// What a cell shows and, if that is a figure, the number behind it.
struct TableCell {
    enum class Unit : std::uint8_t { Number, Share, Size, Nanoseconds, Cycles };

    TableCell() = default;
    TableCell(std::string shown) : text(std::move(shown)) {}
    TableCell(const char* shown) : text(shown) {}
    TableCell(std::string shown, double number, Unit of = Unit::Number)
        : text(std::move(shown)), figure(number), unit(of) {}

    /// Each is empty for nothing, so that a missing figure never shows as 0.
    static TableCell whole(std::optional<double> number, Unit unit = Unit::Number);
    static TableCell integer(std::int64_t number, Unit unit = Unit::Number);
    /// `part` as a percentage of `total`.
    static TableCell share(std::optional<double> part, double total);

    std::string text;
    std::optional<double> figure;
    Unit unit = Unit::Number;
};

std::string_view nameOf(TableCell::Unit unit);
/// The order of a sorted column: text comes before figures, and runs of digits in it go by their value.
bool sortsBefore(const TableCell& a, const TableCell& b);

struct TableRow : std::vector<TableCell> {
    TableRow() = default;
    TableRow(std::initializer_list<TableCell> cells) : vector(cells) {}
    TableRow(const std::vector<std::string>& texts) : vector(texts.begin(), texts.end()) {}

    std::vector<std::string> texts() const;
};

/// Rows of cells under headings, for a terminal, Markdown or a spreadsheet. Text stays text in each.
struct Table {
    /// A heading that starts with '>' belongs to a column of numbers, which is set flush right.
    std::vector<std::string> headings;
    std::vector<TableRow> rows;

    /// The headings without their marks.
    std::vector<std::string> titles() const;
    /// Whether no row has anything in it.
    bool isBlank(std::size_t column) const;
    /// Columns with nothing in them are left out.
    std::string text(std::string_view indent = "  ") const;
    std::string markdown() const;
    std::string html() const;
    std::string csv() const;
};

std::string escapeMarkdown(std::string_view text);
std::string escapeHtml(std::string_view text);

}  // namespace etscope
