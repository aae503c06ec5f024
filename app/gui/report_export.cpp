#include "app/gui/report_export.h"

#include <QCryptographicHash>
#include <QPlainTextEdit>

#include "app/gui/pictures.h"
#include "app/gui/tensor_panel.h"
#include "core/report/bug_report.h"
#include "widgets/plot.h"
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

}  // namespace

std::function<void(Progress&)> prepareReport(Workbench& workbench, const ReportOptions& options) {
    const DocumentHandle document = workbench.session.document();
    ReportContent content{.notes = workbench.notes->toPlainText().toStdString(), .strip = options.strip};
    for (const auto& [side, finding] : document->findings) {
        content.findings.push_back(finding);
        if (side >= 0 && document->sides[0])
            content.findings.back().message.insert(0, side == 0 ? "Reference: " : "Target: ");
    }
    QList<QImage> images;
    const auto add = [&](Workbench& source, View view, const char* fileName, const char* title) {
        if (view == View::Heatmap && !source.tensor->view().content().slice) return;
        Picture picture = pictureOf(source, view);
        for (QString& line : picture.caption)
            line = options.strip ? toQt(withoutFolders(document->comparison, line.toStdString())) : line;
        images << picture.toImage(1.5);
        content.images.push_back({fileName, title});
    };
    // Wherever the user has gone since, the report shows the whole of the suspect's tensor.
    const bool elsewhere = !document->comparison.suspects.empty() &&
                           (workbench.session.row() != document->answer() || workbench.tensor->view().zoom() > 1 ||
                            !workbench.tensor->state().tensor.empty());
    if (elsewhere) {
        Session session;
        Workbench unseen(session);
        session.adopt(document);
        Job::waitForAll();
        add(unseen, View::Heatmap, "heatmap.png", "The suspect");
    }
    add(workbench, View::Heatmap, elsewhere ? "selected.png" : "heatmap.png", "Heatmap");
    if (!workbench.errors->data().series.isEmpty()) add(workbench, View::Errors, "errors.png", "Error by op");
    if (document->target().runs[0].isTimed() || (document->sides[0] && document->rows.capture(0)->runs[0].isTimed()))
        add(workbench, View::Timeline, "timeline.png", "Timeline");

    return [=](Progress& progress) mutable {
        const auto save = [&](const std::string& name, std::string_view bytes) {
            writeFile(options.folder / name, bytes);
        };
        progress.begin("Hashing the files");
        for (const int side : {0, 1}) {
            if (!document->rows.capture(side)) continue;
            for (const auto& file : document->rows.capture(side)->files.listed())
                content.hashes[file.second] = hashOf(file.second, progress);
        }
        progress.begin("Writing the report");
        createFolder(options.folder);
        for (int i = 0; i < images.size(); ++i) {
            const QByteArray png = encodePng(images[i]);
            save(content.images[i].fileName, png.toStdString());
            content.images[i].dataUri = "data:image/png;base64," + png.toBase64().toStdString();
        }
        if (options.reproducer)
            content.attachments = writeReproducer(document->comparison, options.folder / "reproducer");
        const BugReport report = composeReport(document->comparison, content);
        save("report.html", report.html);
        save("report.md", report.markdown);
    };
}

}  // namespace etscope
