#include "app/gui/export/report_export.h"

#include <QCryptographicHash>

#include "app/gui/export/pictures.h"
#include "app/gui/panels/details_panel.h"
#include "core/base/output.h"
#include "core/report/bug_report.h"
#include "core/session/profiles.h"
#include "core/session/quantisers.h"
#include "core/session/summary.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

std::string hashOf(const Path& path, const Progress& progress) {
    const MappedFile file(path);
    QCryptographicHash hash(QCryptographicHash::Sha256);
    for (Bytes rest = file.bytes(); !rest.empty(); progress.check()) {
        const Bytes part = rest.first(std::min<std::size_t>(rest.size(), 1 << 22));
        hash.addData(QByteArrayView(part.data(), std::ssize(part)));
        rest = rest.subspan(part.size());
    }
    return hash.result().toHex().toStdString();
}

/// Draws one picture after another, and deletes itself after the last.
class ReportStudio : public Studio {
public:
    ReportStudio(Workbench& live, ReportOptions options, std::function<void(Writing)> ready)
        : Studio(live, &live), options_(std::move(options)), ready_(std::move(ready)) {
        const Document& open = *document();
        const Conclusion& conclusion = live.session.conclusion();
        const DocumentSummary summary = summaryOf(open);
        content_ = {.word = summary.word,
                    .sentence = summary.sentence,
                    .findings = open.findings,
                    .notes = live.panel<NotesPanel>().toPlainText().toStdString(),

                    .strip = options_.strip};
        const int marked = live.session.markedRow();
        if (marked >= 0) {
            const OpRow& row = open.rows[marked];
            // A weight stands for the op that reads it, whose figures are not the weight's.
            const int op = row.weight ? open.rows.find(Target, row.weight->reader) : marked;
            content_.marked = {row.side(), row.ops[row.side()], op < 0 ? nullptr : open.rows[op].tensors,
                               conclusion.reason};
        }
        // Wherever the user has gone since, the report shows the whole of the suspect's tensor, and what surrounds it.
        const Viewpoint now = live.viewpoint();
        Viewpoint suspect = now;
        if (marked >= 0 || !open.diagnosis.suspects.empty()) {
            suspect.selection = open.rows[marked >= 0 ? marked : open.answer()].key;
            if (suspect.selection != now.selection || now.heatmap.zoom > 1 || !now.heatmap.tensor.empty())
                suspect.heatmap = {}, elsewhere_ = true;
        }
        if (marked < 0) suspect.step.reset();
        suspect.graph = {.colouring = now.graph.colouring};
        for (const Exhibit& exhibit : conclusion.exhibits)
            queue_.push_back({exhibit, "picture-" + std::to_string(queue_.size() + 1), true});
        for (const Workbench::Panel& panel : live.panels()) {
            const bool isTensor = panel.name == std::string_view("heatmap");
            if (!isTensor && !panel.view->belongsInReport(open)) continue;
            queue_.push_back({{panel.name, suspect}, panel.name});
            if (isTensor && elsewhere_) queue_.push_back({{panel.name, now}, "selected"});
        }
        drawNext();
    }

private:
    struct Sitting {
        Exhibit exhibit;
        std::string fileName;
        bool asked = false;
    };

    void drawNext() {
        if (queue_.isEmpty()) {
            ready_([open = document(), content = content_, images = images_, options = options_](Progress& progress) {
                write(*open, content, images, options, progress);
            });
            return deleteLater();
        }
        const Sitting next = queue_.takeFirst();
        pose(next.exhibit, [this, next](Picture picture) {
            const Workbench::Panel* panel = workbench().find(next.exhibit.view);
            if (next.asked || panel->view->belongsInReport(*document())) {
                const FolderFilter withoutFolders = folderFilterOf(document()->diagnosis, options_.strip);
                for (QString& line : picture.caption) line = toQt(withoutFolders(line.toStdString()));
                images_ << picture.toImage(1.5);
                content_.images.push_back({next.fileName + ".png", std::string(panel ? panel->title : "The window") +
                                                                       (next.asked ? ", as the author chose it" : "")});
            }
            drawNext();
        });
    }

    static void write(const Document& open, ReportContent content, const QList<QImage>& images,
                      const ReportOptions& options, Progress& progress) {
        content.quantisation = knownQuantisers(open);
        if (isAboutSpeed(open)) content.profile = profileDocument(open);
        progress.begin("Hashing the files");
        for (const Side side : bothSides) {
            if (!open.rows.capture(side)) continue;
            for (const auto& file : open.rows.capture(side)->files.listed())
                content.hashes[file.second] = hashOf(file.second, progress);
        }
        progress.begin("Writing the report", images.size());
        FileSet files(options.folder, "report");
        const Path draft = files.draft();
        for (int i = 0; i < images.size(); ++i, progress.advance()) {
            const QByteArray png = encodePng(images[i]);
            writeFile(draft / content.images[i].fileName, png.toStdString());
            content.images[i].dataUri = "data:image/png;base64," + png.toBase64().toStdString();
        }
        if (options.reproducer)
            content.attachments = writeReproducer(open.diagnosis, content.marked, draft / "reproducer", progress);
        const BugReport report = composeReport(open.diagnosis, content);
        writeFile(draft / "report.html", report.html);
        writeFile(draft / "report.md", report.markdown);
        files.commit();
    }

    ReportOptions options_;
    std::function<void(Writing)> ready_;
    ReportContent content_;
    QList<Sitting> queue_;
    QList<QImage> images_;
    bool elsewhere_ = false;
};

}  // namespace

void prepareReport(Workbench& workbench, const ReportOptions& options, const std::function<void(Writing)>& ready) {
    new ReportStudio(workbench, options, ready);  // the workbench owns it
}

}  // namespace etscope
