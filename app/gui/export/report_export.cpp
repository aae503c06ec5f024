#include "app/gui/export/report_export.h"

#include <QCryptographicHash>

#include "core/base/error.h"
#include "core/base/output.h"
#include "core/base/text.h"
#include "core/report/reproducer.h"
#include "core/session/report_archive.h"
#include "core/session/report_content.h"
#include "core/session/summary.h"

namespace etscope {
namespace {

std::string hashOf(const Path& path, const Progress& progress) {
    constexpr std::size_t bytesBetweenChecks = 1 << 22;
    const MappedFile file(path);
    QCryptographicHash hash(QCryptographicHash::Sha256);
    for (Bytes rest = file.bytes(); !rest.empty(); progress.check()) {
        const Bytes part = rest.first(std::min(rest.size(), bytesBetweenChecks));
        hash.addData(QByteArrayView(part.data(), std::ssize(part)));
        rest = rest.subspan(part.size());
    }
    return hash.result().toHex().toStdString();
}

/// The part of a report that needs no window.
struct ReportWriter {
    ReportDraft draft;
    ReportOptions options;
    std::vector<ReportImage> images;
    QList<QImage> pixels;  ///< parallel to `images`

    void operator()(Progress& progress) const {
        if (const std::string problem = options.problem(); !problem.empty()) fail("{}", problem);
        if (!options.isZip()) {
            FileSet files(options.path, "report");
            writeInto(files.draft(), progress);
            return files.commit();
        }
        ReportArchive archive(options.path);
        writeInto(archive.draft(), progress);
        progress.begin("Packing the report");
        if (options.captures) archive.addCaptures(*draft.document, workspaceToSend());
        archive.commit(progress);
    }

    /// A picture that was dropped from the report is not sent in its workspace either.
    Workspace workspaceToSend() const {
        ReportDraft sent = draft;
        sent.pictures.removeIf([](const ReportPicture& picture) { return picture.exhibit.dropped; });
        sent.workspace.conclusion = sent.conclusion();
        return sent.workspace;
    }

    void writeInto(const Path& folder, Progress& progress) const {
        const Document& document = *draft.document;
        ReportContent content = gatherReport(draft.document, draft.workspace.conclusion, draft.asked, progress);
        progress.begin("Hashing the files");
        for (const Side side : bothSides) {
            if (!document.rows.capture(side)) continue;
            for (const auto& file : document.rows.capture(side)->files.listed()) {
                if (!isFolder(file.second)) content.hashes[file.second] = hashOf(file.second, progress);
            }
        }
        progress.begin("Writing the report", images.size());
        std::vector<ReportImage> encoded = images;
        for (qsizetype i = 0; i < pixels.size(); ++i) {
            encoded[i].png = encodePng(pixels[i]).toStdString();
            writeFile(folder / encoded[i].fileName, encoded[i].png);
            progress.advance();
        }
        if (options.reproducer && content.fault)
            writeReproducer(document.diagnosis, *content.fault, folder / "reproducer", options.strip, progress);
        const ReportPage page = composeDraft(draft, options, std::move(content));
        writeFile(folder / "report.html", page.html(encoded));
        writeFile(folder / "report.md", page.markdown(encoded));
    }
};

}  // namespace

bool ReportOptions::isZip() const {
    return lowerCase(path.extension().string()) == ".zip";
}

std::string ReportOptions::problem() const {
    if (captures && !isZip()) return "The captures can only go into a ZIP. Give the report a name that ends in .zip.";
    if (captures && strip)
        return "A stripped report cannot hold the captures, since their files have source text and folders in them.";
    return {};
}

bool ReportOptions::includes(const ReportPicture& picture) const {
    return !picture.exhibit.dropped && !(strip && picture.still.facts.showsText);
}

std::vector<ReportImage> imagesOf(const ReportDraft& draft, const ReportOptions& options) {
    std::vector<ReportImage> images;
    int kept = 0;
    for (const ReportPicture& picture : draft.pictures) {
        if (!options.includes(picture)) continue;
        const std::string name = picture.isKept ? fmt::format("picture-{}", ++kept) : picture.own;
        // The reader takes a picture to show the sides as the text has them.
        const std::string& sides = picture.still.facts.sides;
        const bool isOfOthers = !sides.empty() && sides != sidesSentence(*draft.document);
        images.push_back(
            {name + ".png", titleOfView(picture.exhibit.view).toStdString(),
             joinSentences({picture.exhibit.remark,
                            isOfOthers ? "(This was kept while the sides were otherwise. " + sides + ")" : ""})});
    }
    return images;
}

ReportPage composeDraft(const ReportDraft& draft, const ReportOptions& options, ReportContent content) {
    content.notes = draft.workspace.notes;
    content.hasReproducer = options.reproducer;
    content.hasCaptures = options.captures;
    content.strip = options.strip;
    return composeReport(draft.document->diagnosis, content);
}

Writing writingOf(const ReportDraft& draft, const ReportOptions& options) {
    ReportWriter writer{draft, options, imagesOf(draft, options)};
    for (const ReportPicture& picture : draft.pictures) {
        if (options.includes(picture)) writer.pixels << markedImage(picture.still, picture.exhibit.annotations);
    }
    return writer;
}

void prepareReport(Workbench& workbench, const ReportOptions& options, const std::function<void(Writing)>& ready,
                   const std::string& asked) {
    draftReport(workbench, asked, &workbench, [=](const ReportDraft& draft) { ready(writingOf(draft, options)); });
}

}  // namespace etscope
