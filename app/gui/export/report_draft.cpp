#include "app/gui/export/report_draft.h"

#include "app/gui/export/pictures.h"
#include "core/session/report_content.h"
#include "core/session/report_figures.h"

namespace etscope {
namespace {

/// Some views choose what they show by their size, which must not be the window's.
constexpr QSize reportStudioSize(1440, 800);

/// Draws one picture after another, and deletes itself after the last.
class ReportStudio : public Studio {
public:
    ReportStudio(Workbench& live, const std::string& asked, QObject* owner, std::function<void(ReportDraft)> ready)
        : Studio(live, owner), draft_{document(), live.workspace(), asked}, ready_(std::move(ready)) {
        workbench().resize(reportStudioSize);
        const Document& open = *document();
        const Conclusion& conclusion = draft_.workspace.conclusion;
        const int row = reportedRow(open, conclusion, asked);
        const Viewpoint subject{.selection = row < 0 ? "" : open.rows[row].key};
        const std::vector<std::string> labels = captureLabels(open);
        for (const Exhibit& exhibit : conclusion.exhibits) {
            ReportPicture kept{.exhibit = exhibit, .isKept = true, .wasDropped = exhibit.dropped};
            kept.isOfOthers = !std::ranges::all_of(exhibit.frozen.captures, [&](const std::string& label) {
                return std::ranges::count(labels, label) > 0;
            });
            if (kept.isOfOthers) kept.exhibit.dropped = exhibit.wantedWith != labels;
            queue_.append(kept);
        }
        for (const Workbench::Panel& panel : live.panels()) {
            // Whether there is a tensor to show is known only once its op is selected.
            const bool isTensor = panel.name == std::string_view("heatmap");
            if (!isTensor && !panel.view->belongsInReport(open)) continue;
            queue_.append({.exhibit = {panel.name, subject}, .own = panel.name});
            if (isTensor && !asked.empty() && asked != subject.selection)
                queue_.append({.exhibit = {panel.name, {.selection = asked}}, .own = "selected"});
        }
        drawNext();
    }

private:
    void drawNext() {
        if (queue_.isEmpty()) {
            arrange();
            ready_(std::move(draft_));
            return deleteLater();
        }
        ReportPicture next = queue_.takeFirst();
        if (!next.exhibit.frozen.png.empty()) {
            next.still = thawedStill(next.exhibit.frozen);
            add(std::move(next));
            return Job::whenAllDone(this, [this] { drawNext(); });
        }
        pose(next.exhibit, [this, next](Picture picture) {
            // The quantisers are ranked only as their view is drawn.
            const bool dissents = next.exhibit.view == "quantisation" && quantisersDissent(*document());
            if (next.isKept || (!dissents && workbench().find(next.exhibit.view)->view->belongsInReport(*document()))) {
                ReportPicture drawn = next;
                drawn.still = stillOf(std::move(picture), *document(), next.exhibit.viewpoint.selection);
                add(std::move(drawn));
            }
            drawNext();
        });
    }

    /// The user's pictures come first, and one of those stands for the report's own if it has the same pixels.
    void add(ReportPicture picture) {
        const auto same = std::ranges::find_if(
            drawn_, [&](const ReportPicture& other) { return other.still.image == picture.still.image; });
        if (!picture.isKept && same != drawn_.end()) {
            same->own = picture.own;
            return;
        }
        if (!picture.isKept)
            picture.exhibit.dropped = std::ranges::count(draft_.workspace.conclusion.dropped, picture.own) > 0;
        drawn_.append(std::move(picture));
    }

    void arrange() {
        for (const std::string& name : draft_.workspace.conclusion.order) {
            const auto named = std::ranges::find_if(drawn_, [&](const ReportPicture& picture) {
                return name == Conclusion::nextExhibit ? picture.isKept : picture.own == name;
            });
            if (named != drawn_.end()) draft_.pictures.append(drawn_.takeAt(named - drawn_.begin()));
        }
        draft_.pictures.append(drawn_);
    }

    ReportDraft draft_;
    std::function<void(ReportDraft)> ready_;
    QList<ReportPicture> queue_;
    QList<ReportPicture> drawn_;
};

}  // namespace

Conclusion ReportDraft::conclusion() const {
    Conclusion result{workspace.conclusion.suspect, workspace.conclusion.reason};
    for (const ReportPicture& picture : pictures) {
        const bool isKept = picture.isKept || !picture.exhibit.remark.empty();
        result.order.emplace_back(isKept ? Conclusion::nextExhibit : picture.own);
        if (picture.exhibit.dropped && !picture.own.empty()) result.dropped.push_back(picture.own);
        if (!isKept) continue;
        Exhibit& exhibit = result.exhibits.emplace_back(picture.exhibit);
        if (exhibit.frozen.png.empty()) exhibit.frozen = frozenOf(picture.still);
        if (!picture.isOfOthers) continue;
        // Leaving it out here does not take it out of the report on its own captures.
        exhibit.wantedWith = exhibit.dropped ? std::vector<std::string>() : captureLabels(*document);
        exhibit.dropped = picture.wasDropped;
    }
    return result;
}

void draftReport(Workbench& workbench, const std::string& asked, QObject* owner,
                 const std::function<void(ReportDraft)>& ready) {
    new ReportStudio(workbench, asked, owner, ready);
}

}  // namespace etscope
