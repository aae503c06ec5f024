#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/base/bytes.h"
#include "core/base/table.h"

namespace etscope {

struct ReportImage {
    std::string fileName;
    std::string title;    ///< of its view
    std::string caption;  ///< the user's; may be empty
    std::string png;
};

/// Takes what is private out of a text.
using Censor = std::function<std::string(std::string)>;

/// A report as Markdown and as HTML, built side by side. Unless it says otherwise, every method takes plain text.
class ReportPage {
public:
    ReportPage(const std::string& title, Censor censor);

    void heading(int level, const std::string& text);
    void paragraph(const std::string& text);
    void code(const std::string& text);
    void table(const Table& table);
    /// Marks where the pictures go, so that they can change while the text stays.
    void placePictures();
    /// Markup that only the HTML has.
    void addHtml(const std::string& markup) { html_ += markup; }
    /// Adds a heading that only the HTML has. One that is `scripted` shows only where scripts run.
    void addHtmlHeading(const std::string& text, bool scripted = false);
    /// The JSON that the page's script reads.
    void setData(const std::string& json);

    std::string markdown(const std::vector<ReportImage>& images) const;
    /// The report as a web page, which needs no other file and lets the browser load none.
    std::string html(const std::vector<ReportImage>& images) const;

private:
    /// Censors a text, trims its lines, and takes the control characters out of them.
    std::string cleaned(const std::string& text) const;

    Censor censor_;
    std::string title_;
    std::string markdown_;
    std::string html_;
    std::string contents_;  ///< a link to each heading
    int sections_ = 0;
    std::string data_ = "{}";
    std::size_t picturesInMarkdown_ = 0;
    std::size_t picturesInHtml_ = 0;
    std::size_t picturesInContents_ = 0;
};

std::string encodeBase64(Bytes bytes);

}  // namespace etscope
