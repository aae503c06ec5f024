#include "core/base/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/base/text.h"

namespace etscope {
namespace {

bool isNumeric(const std::string& heading) {
    return heading.starts_with('>');
}

/// The number of characters in UTF-8 text.
std::size_t widthOf(std::string_view text) {
    return std::count_if(text.begin(), text.end(),
                         [](char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80; });
}

std::string escapeCsv(std::string_view text) {
    double number = 0;
    std::string_view digits = text;
    if (digits.starts_with('+')) digits.remove_prefix(1);
    if (digits.ends_with('%')) digits.remove_suffix(1);
    const bool isNumber =
        std::from_chars(digits.data(), digits.data() + digits.size(), number).ptr == digits.data() + digits.size();
    // A spreadsheet would run a cell that starts like a formula.
    const std::string_view start = trimmed(text).substr(0, 1);
    std::string cell = !isNumber && !start.empty() && contains("=+-@", start) ? "'" : "";
    for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
    return cell.find_first_of("\",;\r\n") == std::string::npos ? cell : "\"" + cell + "\"";
}

template <typename Escape>
std::string line(const std::vector<std::string>& cells, std::string_view separator, Escape escape) {
    std::vector<std::string> escaped;
    escaped.reserve(cells.size());
    for (const std::string& cell : cells) escaped.push_back(escape(cell));
    return join(escaped, separator);
}

}  // namespace

std::string escapeMarkdown(std::string_view text) {
    std::string result;
    const auto isWord = [&](std::size_t i) {
        return i < text.size() && std::isalnum(static_cast<unsigned char>(text[i])) != 0;
    };
    for (std::size_t i = 0; i < text.size(); ++i) {
        const char letter = text[i];
        // On a tracker "#4" links to an issue and "@" mentions someone, and no backslash stops either.
        const std::size_t digits = letter == '#' && (i == 0 || text[i - 1] == ' ' || text[i - 1] == '(')
                                       ? std::min(text.find_first_not_of("0123456789", i + 1), text.size()) - i - 1
                                       : 0;
        if (digits > 0 || letter == '@') {
            result += digits > 0 ? "`" + std::string(text.substr(i, digits + 1)) + "`" : "@&#8203;";
            i += digits;
            continue;
        }
        const bool inWord = letter == '_' && isWord(i - 1) && isWord(i + 1);
        // Trackers turn "www." and "://" into links.
        const bool links = (letter == ':' && text.substr(i + 1, 2) == "//") ||
                           (letter == '.' && i >= 3 && text.substr(i - 3, 3) == "www") ||
                           (letter == '(' && i > 0 && text[i - 1] == ']');
        if (links || (contains("\\`*_[]<>|~&!$", {&letter, 1}) && !inWord) ||
            (i == 0 && contains("#-+=", {&letter, 1}) && !isWord(1)))
            result += '\\';
        result += letter == '\n' || letter == '\r' ? ' ' : letter;
    }
    return result;
}

std::string escapeHtml(std::string_view text) {
    std::string result;
    for (const char letter : text) {
        switch (letter) {
        case '<': result += "&lt;"; break;
        case '>': result += "&gt;"; break;
        case '&': result += "&amp;"; break;
        case '"': result += "&quot;"; break;
        default: result += letter;
        }
    }
    return result;
}

TableCell TableCell::whole(std::optional<double> number, Unit unit) {
    return number ? TableCell(fmt::format("{:.0f}", *number), *number, unit) : TableCell();
}

TableCell TableCell::integer(std::int64_t number, Unit unit) {
    return {std::to_string(number), static_cast<double>(number), unit};
}

TableCell TableCell::share(std::optional<double> part, double total) {
    return part && total > 0 ? TableCell(formatPercent(*part / total), *part / total, Unit::Share) : TableCell();
}

std::string_view nameOf(TableCell::Unit unit) {
    return std::array{"number", "share", "bytes", "ns", "cycles"}[static_cast<std::size_t>(unit)];
}

bool sortsBefore(const TableCell& a, const TableCell& b) {
    if (!a.figure && !b.figure) return naturalLess(a.text, b.text);
    if (!a.figure || !b.figure) return !a.figure;
    return std::pair(a.unit, *a.figure) < std::pair(b.unit, *b.figure);
}

std::vector<std::string> TableRow::texts() const {
    std::vector<std::string> all;
    all.reserve(size());
    for (const TableCell& cell : *this) all.push_back(cell.text);
    return all;
}

bool Table::isBlank(std::size_t column) const {
    return std::ranges::all_of(rows, [&](const TableRow& row) { return row[column].text.empty(); });
}

std::string Table::text(std::string_view indent) const {
    const std::vector<std::string> header = titles();
    std::vector<std::size_t> widths(header.size());
    for (const auto& row : rows) {
        for (std::size_t i = 0; i < row.size(); ++i)
            widths[i] = std::max({widths[i], widthOf(row[i].text), row[i].text.empty() ? 0 : widthOf(header[i])});
    }
    std::string result;
    const auto add = [&](const std::vector<std::string>& cells) {
        std::string text(indent);
        for (std::size_t i = 0; i < cells.size(); ++i) {
            if (widths[i] == 0) continue;
            const std::string padding(widths[i] - widthOf(cells[i]), ' ');
            text += (isNumeric(headings[i]) ? padding + cells[i] : cells[i] + padding) + "  ";
        }
        result += text.substr(0, text.find_last_not_of(' ') + 1) + "\n";
    };
    if (std::any_of(header.begin(), header.end(), [](const std::string& title) { return !title.empty(); })) add(header);
    for (const auto& row : rows) add(row.texts());
    return result;
}

std::string Table::markdown() const {
    std::string result = "| " + line(titles(), " | ", escapeMarkdown) + " |\n";
    result += "| " +
              line(headings, " | ", [](const std::string& heading) { return isNumeric(heading) ? "---:" : "---"; }) +
              " |\n";
    for (const auto& row : rows) result += "| " + line(row.texts(), " | ", escapeMarkdown) + " |\n";
    return result;
}

std::string Table::html() const {
    std::string result = "<table>\n";
    const auto add = [&](const std::vector<std::string>& cells, const std::string& tag) {
        result += "<tr>";
        for (std::size_t i = 0; i < cells.size(); ++i)
            result += fmt::format("<{0}{1}>{2}</{0}>", tag, isNumeric(headings[i]) ? " class=\"number\"" : "",
                                  escapeHtml(cells[i]));
        result += "</tr>\n";
    };
    add(titles(), "th");
    for (const auto& row : rows) add(row.texts(), "td");
    return result + "</table>\n";
}

std::string Table::csv() const {
    std::string result = line(titles(), ",", escapeCsv) + "\r\n";
    for (const auto& row : rows) result += line(row.texts(), ",", escapeCsv) + "\r\n";
    return result;
}

std::vector<std::string> Table::titles() const {
    std::vector<std::string> plain = headings;
    for (std::string& heading : plain) heading.erase(0, isNumeric(heading) ? 1 : 0);
    return plain;
}

}  // namespace etscope
