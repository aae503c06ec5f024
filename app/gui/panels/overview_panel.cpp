#include "app/gui/panels/overview_panel.h"

#include <QPainter>
#include <QScrollBar>

#include "app/gui/shell/controls.h"
#include "core/report/program_report.h"
#include "core/report/run_report.h"
#include "core/session/holdings.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr std::size_t foldedRows = 6;

QString overviewTable(const Table& table, std::size_t rows) {
    QString html = "<table cellspacing=0 cellpadding=1>";
    const auto addRow = [&](const std::vector<std::string>& texts, const QColor& colour) {
        html += "<tr>";
        for (std::size_t column = 0; column < texts.size(); ++column) {
            if (table.isBlank(column)) continue;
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

QString holdingsTable(const Document& document) {
    Sheet sheet;
    sheet.block("<p style='margin:0 0 2px 0'><b>" +
                QObject::tr("The files of %1").arg(escaped(document.target().label)) + "</b></p>");
    for (const Holding& holding : holdingsOf(document)) {
        const bool canBeRun = holding.control == Control::Dump || holding.control == Control::Buffer ||
                              holding.control == Control::DeviceOutputs;
        const QString links =
            controlLink(holding.control, Target) +
            (canBeRun && document.target().program ? " · " + link("run", QObject::tr("Run…")) : QString());
        sheet.field(escaped(holding.name), holding.held.empty() ? coloured(QObject::tr("Missing."), theme().warning) +
                                                                      " " + escaped(holding.adds) + " " + links
                                                                : escaped(holding.held));
    }
    return sheet.finish();
}

}  // namespace

OverviewPanel::OverviewPanel(Session& session) : TextPanel(session, tr("Overview of the program")) {
    connect(&session, &Session::documentChanged, this, [this](bool fresh) {
        if (fresh) unfolded_.clear();
        sections_ = deviceSections(session_.document()->target());
        isListed_ = false;
        listing_.cancel();
        listProgram();
        refresh();
    });
    connect(&listing_, &Job::failed, &session, &Session::failed);
    connect(this, &TextPanel::requested, this, [this](const QString& action) {
        const QUrl asked(action);
        if (asked.scheme() != "section") return;
        const int scrolled = verticalScrollBar()->value();
        unfolded_.insert(asked.path().toULongLong());
        refresh();
        verticalScrollBar()->setValue(scrolled);
    });
}

void OverviewPanel::setWatched(bool watched) {
    isWatched_ = watched;
    listProgram();
}

void OverviewPanel::listProgram() {
    const DocumentHandle document = session_.document();
    if (!isWatched_ || !document || !document->target().program || std::exchange(isListed_, true)) return;
    listing_.start(
        [document](Progress& /*progress*/) {
            // A comparison of two captures has had no need of the inventory.
            const auto& known = document->diagnosis.evidence->program.inventory;
            return programSections(document->target(), known ? *known : takeInventory(document->target()));
        },
        [this](std::vector<Section> sections) {
            std::ranges::move(sections, std::back_inserter(sections_));
            refresh();
        });
}

bool OverviewPanel::applies(const Document& document) const {
    return document.target().kind == Capture::Kind::Dump;
}

Picture OverviewPanel::picture() {
    constexpr int width = 760;
    const std::shared_ptr<QTextDocument> page(document()->clone());
    page->setTextWidth(width);
    return {page->size().toSize(),
            [page](QPainter& painter, QSize /*area*/) { page->drawContents(&painter); },
            {tr("What the program holds"), toQt(session_.document()->target().label)}};
}

QString OverviewPanel::compose() const {
    QString html = holdingsTable(*session_.document());
    for (std::size_t index = 0; index < sections_.size(); ++index) {
        const Section& section = sections_[index];
        const std::size_t all = section.table.rows.size();
        const std::size_t rows = unfolded_.contains(index) || all <= foldedRows + 1 ? all : foldedRows;
        html += QString("<p style='margin-top:14px; margin-bottom:2px; color:%1'><b>%2</b>%3</p>")
                    .arg(theme().text.name(), toQt(section.title).toHtmlEscaped(),
                         section.note.empty() ? "" : "<br>" + advised(section.note));
        html += overviewTable(section.table, rows);
        if (rows < all)
            html += QString("<a href='section:%1'>%2</a>").arg(index).arg(tr("Show %1 more").arg(all - rows));
    }
    return html;
}

}  // namespace etscope
