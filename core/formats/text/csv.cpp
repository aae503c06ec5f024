#include "core/formats/text/csv.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"

namespace etscope {
namespace {

/// Takes one record from the start of `text`.
Csv::Row takeRow(std::string_view& text, char separator) {
    Csv::Row cells(1);
    bool quoted = false;
    std::size_t at = 0;
    for (; at < text.size() && (quoted || text[at] != '\n'); ++at) {
        const char letter = text[at];
        if (letter == '"' && quoted && text.substr(at + 1, 1) == "\"") {
            cells.back() += text[at++];
        } else if (letter == '"' && (quoted || trimmed(cells.back()).empty())) {
            quoted = !quoted;
        } else if (letter == separator && !quoted && cells.size() < limits::csvColumns) {
            cells.emplace_back();
        } else {
            cells.back() += letter;
        }
    }
    text.remove_prefix(std::min(at + 1, text.size()));
    for (std::string& cell : cells) cell = std::string(trimmed(cell));
    return cells;
}

Csv::Row keysOf(Csv::Row headings) {
    for (std::string& key : headings) {
        if (const std::size_t micro = key.find("µ"); micro != std::string::npos) key[micro] = 'u';
        key = lowerCase(key);
        std::erase_if(key, [](char c) { return c != '%' && (c < 'a' || c > 'z') && (c < '0' || c > '9'); });
    }
    return headings;
}

int findKey(const Csv::Row& keys, std::string_view wanted) {
    const auto found = std::find_if(keys.begin(), keys.end(), [&](const std::string& key) {
        return wanted.ends_with('*') ? key.starts_with(wanted.substr(0, wanted.size() - 1)) : key == wanted;
    });
    return found == keys.end() ? -1 : static_cast<int>(found - keys.begin());
}

/// Moves `text` on to the header, and returns its separator.
std::optional<char> findHeader(std::string_view& text, std::string_view keys) {
    constexpr std::size_t longestHeader = 1 << 16;
    const auto wanted = split(keys, ' ');
    for (int skipped = 0; skipped < limits::csvLinesAbove && !text.empty(); ++skipped) {
        const std::size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
        for (const char separator : {',', ';', '\t', '|'}) {
            std::string_view line = text.substr(0, std::min<std::size_t>(end, longestHeader));
            if (line.find(separator) == std::string_view::npos && wanted.size() > 1) continue;
            const Csv::Row found = keysOf(takeRow(line, separator));
            if (std::ranges::all_of(wanted, [&](std::string_view key) { return findKey(found, key) >= 0; }))
                return separator;
        }
        text.remove_prefix(end);
    }
    return std::nullopt;
}

}  // namespace

bool Csv::hasHeader(std::string_view text, std::string_view keys) {
    return findHeader(text, keys).has_value();
}

Csv::Csv(std::string_view text, std::string_view keys, bool looseEnd) {
    std::string_view rest = text;
    const std::optional<char> separator = findHeader(rest, keys);
    if (!separator) fail("it has no header with the columns {}", keys);
    separator_ = *separator;
    headings_ = takeRow(rest, separator_);
    const std::size_t stored = headings_.size();
    while (headings_.back().empty()) headings_.pop_back();
    keys_ = keysOf(headings_);
    std::size_t line = std::count(text.begin(), text.end() - static_cast<std::ptrdiff_t>(rest.size()), '\n') + 1;
    while (!rest.empty()) {
        const std::string_view before = rest;
        Row row = takeRow(rest, separator_);
        const std::size_t at = line;
        line += std::count(before.begin(), before.end() - static_cast<std::ptrdiff_t>(rest.size()), '\n');
        const auto filled = std::ranges::count_if(row, [](const std::string& cell) { return !cell.empty(); });
        constexpr std::size_t narrowTable = 3;
        const bool isNote = (filled == 1 && keys_.size() > narrowTable && !rest.empty() && !parseReal(row[0])) ||
                            row[0].starts_with("# ");
        const bool isTotal = isOneOf(lowerCase(row[0]), "total total: totals");
        // The header is repeated where two files were joined.
        const bool isHeader = row[0] == headings_[0] && keysOf(row) == keys_;
        if (filled == 0 || isNote || isTotal || isHeader) continue;
        while (row.size() > keys_.size() && row.back().empty()) row.pop_back();
        for (; looseEnd && row.size() > keys_.size(); row.pop_back()) row[row.size() - 2] += separator_ + row.back();
        if (row.size() != keys_.size())
            fail("line {} has {} where the header has {}", at, counted(std::ssize(row), "column"), stored);
        const auto hasDecimalComma = [](const std::string& cell) {
            return contains(cell, ",") && cell.find_first_not_of("0123456789,.-") == std::string::npos;
        };
        decimalCommas_ = decimalCommas_ || (separator_ != ',' && std::ranges::any_of(row, hasDecimalComma));
        rows_.push_back(std::move(row));
        lines_.push_back(at);
    }
}

int Csv::column(std::string_view keys) const {
    for (const std::string_view key : split(keys, ' ')) {
        if (const int found = findKey(keys_, key); found >= 0) return found;
    }
    return -1;
}

std::string_view Csv::text(std::size_t row, int column) const {
    return column < 0 ? std::string_view() : rows_[row][column];
}

void Csv::refuse(std::size_t row, int column, std::string_view why) const {
    fail("in line {}, {} is \"{}\", which {}", lines_[row], printable(headings_[column]),
         printable(elided(text(row, column), 40)), why);
}

std::optional<double> Csv::number(std::size_t row, int column) const {
    std::string cell = lowerCase(text(row, column));
    if (cell.empty() || isOneOf(cell, "none nan n/a")) return std::nullopt;
    if (decimalCommas_ && contains(cell, "."))
        refuse(row, column, "has a point among decimal commas; save it with plain numbers");
    if (const std::size_t comma = cell.find(','); comma != std::string::npos) {
        if (comma > 0 && comma <= 3 && cell.size() == comma + 4 && cell[0] != '0')
            refuse(row, column, "has either a decimal comma or a thousands separator; save it with plain numbers");
        cell[comma] = '.';
    }
    const std::optional<double> value = parseReal(cell);
    if (!value || !std::isfinite(*value)) refuse(row, column, "is not a plain number");
    return value;
}

std::optional<std::int64_t> Csv::integer(std::size_t row, int column, std::int64_t scale) const {
    constexpr std::int64_t largest = std::int64_t{1} << 61;
    if (const auto whole = parseInteger(text(row, column));
        whole && *whole > -largest / scale && *whole < largest / scale)
        return *whole * scale;
    const std::optional<double> real = number(row, column);
    if (!real) return std::nullopt;
    if (contains(lowerCase(text(row, column)), "e+"))
        refuse(row, column, "a spreadsheet has rounded; use the tool's own file");
    if (std::abs(*real) * static_cast<double>(scale) > 0x1p61) refuse(row, column, "is too large");
    if (scale == 1 && *real != std::round(*real) && separator_ == ';' && contains(text(row, column), "."))
        refuse(row, column, "may have a thousands separator; save it with plain numbers");
    return std::llround(*real * static_cast<double>(scale));
}

}  // namespace etscope
