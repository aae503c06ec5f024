#include "core/report/report_page.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>

#include "core/base/text.h"
#include "core/report/embedded.h"

namespace etscope {
namespace {

/// How a Content-Security-Policy allows that text, and no other.
std::string policySourceOf(const embedded::File& file) {
    return fmt::format("'sha256-{}'", encodeBase64(asBytes(boost::algorithm::unhex(std::string(file.sha256)))));
}

/// Sets each command that a sentence quotes in backticks as code. `text` is escaped, and `tick` is a backtick in it.
/// Anything but plain words stays as it is, since it may be a name from a file.
std::string withCommandsAsCode(std::string text, const std::string& tick, const char* open, const char* close) {
    constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 -.";
    const std::string lead = tick + "etscope ";
    for (std::size_t start = text.find(lead); start != std::string::npos; start = text.find(lead, start + 1)) {
        const std::size_t first = start + tick.size();
        const std::size_t end = text.find_first_not_of(plain, first);
        if (end == std::string::npos || text.compare(end, tick.size(), tick) != 0) continue;
        text.replace(start, end + tick.size() - start, open + text.substr(first, end - first) + close);
    }
    return text;
}

std::string commandsInHtml(std::string html) {
    return withCommandsAsCode(std::move(html), "`", "<code>", "</code>");
}

std::string commandsInMarkdown(std::string markdown) {
    return withCommandsAsCode(std::move(markdown), "\\`", "`", "`");
}

}  // namespace

std::string encodeBase64(Bytes bytes) {
    namespace iterators = boost::archive::iterators;
    using Letters = iterators::base64_from_binary<iterators::transform_width<std::string_view::const_iterator, 6, 8>>;
    const std::string_view text = asText(bytes);
    std::string result(Letters{text.begin()}, Letters{text.end()});
    result.resize((text.size() + 2) / 3 * 4, '=');
    return result;
}

ReportPage::ReportPage(const std::string& title, Censor censor) : censor_(std::move(censor)), title_(cleaned(title)) {}

std::string ReportPage::cleaned(const std::string& text) const {
    const std::string censored = censor_(text);
    std::vector<std::string> lines;
    for (const std::string_view line : split(censored, '\n')) {
        // A tab is a space to the reader.
        std::string plain(trimmed(line));
        std::ranges::replace(plain, '\t', ' ');
        lines.push_back(printable(plain));
    }
    return join(lines, "\n");
}

void ReportPage::heading(int level, const std::string& text) {
    markdown_ += fmt::format("{} {}\n\n", std::string(level, '#'), escapeMarkdown(cleaned(text)));
    if (level == 2) return addHtmlHeading(text);
    html_ += fmt::format("<h{0}>{1}</h{0}>\n", level, escapeHtml(cleaned(text)));
}

void ReportPage::addHtmlHeading(const std::string& text, bool scripted) {
    const std::string shown = escapeHtml(cleaned(text));
    const char* attributes = scripted ? " class=\"scripted\" hidden" : "";
    ++sections_;
    html_ += fmt::format("<h2 id=\"section-{}\"{}>{}</h2>\n", sections_, attributes, shown);
    contents_ += fmt::format("<a href=\"#section-{}\"{}>{}</a>\n", sections_, attributes, shown);
}

void ReportPage::paragraph(const std::string& text) {
    const std::string plain = cleaned(text);
    if (trimmed(plain).empty()) return;
    for (const std::string_view line : split(plain, '\n')) markdown_ += commandsInMarkdown(escapeMarkdown(line)) + "\n";
    markdown_ += "\n";
    html_ += "<p>" + commandsInHtml(escapeHtml(plain)) + "</p>\n";
}

void ReportPage::code(const std::string& text) {
    // Indented, because no text can close such a block.
    for (const std::string_view line : split(text, '\n')) markdown_ += fmt::format("    {}\n", line);
    markdown_ += "\n";
    html_ += "<pre>" + escapeHtml(text) + "</pre>\n";
}

void ReportPage::table(const Table& table) {
    if (table.rows.empty()) return;
    Table shown{{}, std::vector<TableRow>(table.rows.size())};
    for (std::size_t column = 0; column < table.headings.size(); ++column) {
        if (table.isBlank(column)) continue;
        shown.headings.push_back(table.headings[column]);
        for (std::size_t row = 0; row < table.rows.size(); ++row)
            shown.rows[row].emplace_back(censor_(table.rows[row][column].text));
    }
    markdown_ += commandsInMarkdown(shown.markdown()) + "\n";
    html_ += "<div class=\"table\">" + commandsInHtml(shown.html()) + "</div>\n";
}

void ReportPage::placePictures() {
    picturesInMarkdown_ = markdown_.size();
    picturesInHtml_ = html_.size();
    picturesInContents_ = contents_.size();
}

void ReportPage::setData(const std::string& json) {
    // With no "<" in it, no name can close its element or open a comment.
    data_ = boost::replace_all_copy(json, "<", "\\u003c");
}

std::string ReportPage::markdown(const std::vector<ReportImage>& images) const {
    ReportPage pictures("", censor_);
    if (!images.empty()) pictures.heading(2, "Pictures");
    for (const ReportImage& image : images) {
        pictures.markdown_ += fmt::format("![{}]({})\n\n", escapeMarkdown(cleaned(image.title)), image.fileName);
        pictures.paragraph(image.caption);
    }
    return fmt::format("# {}\n\n{}", escapeMarkdown(title_),
                       std::string(markdown_).insert(picturesInMarkdown_, pictures.markdown_));
}

std::string ReportPage::html(const std::vector<ReportImage>& images) const {
    std::string pictures = images.empty() ? "" : "<h2 id=\"pictures\">Pictures</h2>\n";
    for (const ReportImage& image : images) {
        const std::string caption = escapeHtml(cleaned(image.caption));
        pictures += fmt::format("<figure><img alt=\"{}\" src=\"data:image/png;base64,{}\">{}</figure>\n",
                                escapeHtml(cleaned(image.title)), encodeBase64(asBytes(image.png)),
                                caption.empty() ? "" : "<figcaption>" + caption + "</figcaption>");
    }
    const std::string contents = std::string(contents_).insert(
        picturesInContents_, images.empty() ? "" : "<a href=\"#pictures\">Pictures</a>\n");
    return fmt::format(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; style-src {0}; "
        "script-src {1}; base-uri 'none'; form-action 'none'\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
        "<title>{2}</title>\n<style>{3}</style>\n<h1>{2}</h1>\n<nav>\n{4}</nav>\n{5}"
        "<script id=\"data\" type=\"application/json\">{6}</script>\n<script>{7}</script>\n</html>\n",
        policySourceOf(embedded::pageStyle), policySourceOf(embedded::pageScript), escapeHtml(title_),
        embedded::pageStyle.text, contents, std::string(html_).insert(picturesInHtml_, pictures), data_,
        embedded::pageScript.text);
}

}  // namespace etscope
