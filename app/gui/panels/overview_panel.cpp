#include "app/gui/panels/overview_panel.h"

#include <QEvent>
#include <QPainter>
#include <QScrollBar>

#include "app/gui/shell/controls.h"
#include "core/report/program_report.h"
#include "core/report/run_report.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr std::size_t foldedRows = 6;

QString overviewTable(const Table& table, std::size_t rows) {
    QString html = "<table cellspacing=0 cellpadding=1>";
    const auto addRow = [&](const std::vector<std::string>& texts, const QColor& colour) {
        html += "<tr>";
        for (std::size_t column = 0; column < texts.size(); ++column) {
            if (std::ranges::all_of(table.rows, [&](const TableRow& row) { return row[column].text.empty(); }))
                continue;
            html += QString("<td align=%1 style='color:%2; padding-right:18px; white-space:pre'>%3</td>")
                        .arg(table.headings[column].starts_with('>') ? "right" : "left", colour.name(),
                             toQt(texts[column]).toHtmlEscaped());
        }
        html += "</tr>";
    };
    addRow(table.titles(), theme().faint);
    for (const TableRow& row : std::span(table.rows).first(rows)) addRow(row.texts(), theme().text);
    return html + "</table>";
}

}  // namespace

OverviewPanel::OverviewPanel(Session& session) : session_(session) {
    setAccessibleName(tr("Overview of the program"));
    setFrameShape(QFrame::NoFrame);
    setOpenLinks(false);
    document()->setDocumentMargin(12);
    connect(&session, &Session::documentChanged, this, [this](bool fresh) {
        const Document& shown = *session_.document();
        sections_.clear();
        if (fresh) unfolded_.clear();
        if (applies(shown)) sections_ = programSections(shown.target(), *shown.diagnosis.evidence->program.inventory);
        std::ranges::move(deviceSections(shown.target()), std::inserter(sections_, sections_.begin()));
        showSections();
    });
    connect(this, &QTextBrowser::anchorClicked, this, [this](const QUrl& link) {
        unfolded_.insert(link.path().toULongLong());
        showSections();
    });
}

bool OverviewPanel::applies(const Document& document) const {
    return document.diagnosis.evidence->program.inventory != nullptr;
}

int OverviewPanel::claim(const Document& document) const {
    const bool hasValues = document.ran() || document.diagnosis.checkedAStage();
    return hasValues ? -1 : 1;
}

Picture OverviewPanel::picture() {
    constexpr int width = 760;
    const std::shared_ptr<QTextDocument> page(document()->clone());
    page->setTextWidth(width);
    return {page->size().toSize(),
            [page](QPainter& painter, QSize /*area*/) { page->drawContents(&painter); },
            {tr("What the program holds"), toQt(session_.document()->target().label)}};
}

void OverviewPanel::changeEvent(QEvent* event) {
    QTextBrowser::changeEvent(event);
    if (event->type() == QEvent::PaletteChange) showSections();
}

void OverviewPanel::showSections() {
    QString html;
    for (std::size_t index = 0; index < sections_.size(); ++index) {
        const Section& section = sections_[index];
        const std::size_t all = section.table.rows.size();
        const std::size_t rows = unfolded_.contains(index) || all <= foldedRows + 1 ? all : foldedRows;
        html += QString("<p style='margin-top:%1px; margin-bottom:2px; color:%2'><b>%3</b>%4</p>")
                    .arg(QString::number(index == 0 ? 0 : 14), theme().text.name(), toQt(section.title).toHtmlEscaped(),
                         section.note.empty() ? "" : "<br>" + toQt(section.note).toHtmlEscaped());
        html += overviewTable(section.table, rows);
        if (rows < all)
            html += QString("<a href='section:%1'>%2</a>").arg(index).arg(tr("Show %1 more").arg(all - rows));
    }
    const int scrolled = verticalScrollBar()->value();
    setHtml(html);
    verticalScrollBar()->setValue(scrolled);
}

}  // namespace etscope
