#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace etscope {

/// Rows of text under headings, for a terminal, Markdown or a spreadsheet. Cells stay text in each.
struct Table {
    /// A heading that starts with '>' belongs to a column of numbers, which is set flush right.
    std::vector<std::string> headings;
    std::vector<std::vector<std::string>> rows;

    /// The headings without their marks.
    std::vector<std::string> titles() const;
    /// Columns with nothing in them are left out.
    std::string text(std::string_view indent = "  ") const;
    std::string markdown() const;
    std::string html() const;
    std::string csv() const;
};

std::string escapeMarkdown(std::string_view text);
std::string escapeHtml(std::string_view text);

}  // namespace etscope
