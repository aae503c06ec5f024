#include "app/gui/pictures.h"

#include <fmt/core.h>

#include <QApplication>
#include <QCryptographicHash>
#include <QPainter>
#include <QPlainTextEdit>

#include "app/gui/axes_bar.h"
#include "app/gui/tensor_panel.h"
#include "app/gui/tensor_plots.h"
#include "app/gui/timeline_panel.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/gate/gate_report.h"
#include "core/report/wording.h"
#include "widgets/banner.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

QString sidesLine(const Document& document, std::array<int, 2> runs) {
    const auto run = [&](int side) { return runs[side] < 0 ? "" : fmt::format(", run {}", runs[side]); };
    return toQt(fmt::format("Reference: {}{}. Target: {}{}.", referenceLabel(document.comparison), run(0),
                            document.target().label, run(1)));
}

QString opLine(const Selection* selection) {
    if (!selection) return {};
    const std::string place = placeOf(selection->op().source);
    return toQt(selection->op().label() + (place.empty() ? "" : " (" + place + ")"));
}

QStringList tensorCaption(const TensorPanel& panel, const Selection& selection, bool withAxes) {
    const TensorChoice* choice = panel.choice();
    const auto& slice = panel.view().content().slice;
    QStringList lines = {
        opLine(&selection) + (choice && choice->name != selection.op().name ? ": " + toQt(choice->name) : QString()),
        sidesLine(*selection.document, selection.runs)};
    if (!choice || !slice) return lines;
    const ImageSource& source = slice->source();
    const QString axes =
        withAxes ? describe(slice->spec(), source.target.shape(), source.reference.has_value()) : QString();
    lines[1] += " " + toQt(source.target.describe()) + (axes.isEmpty() ? "" : ": " + axes) + ".";
    if (source.target.dtype() != choice->tensors.target.dtype())
        return lines << QObject::tr("The target's bytes were logged as %1.")
                            .arg(toQt(nameOf(choice->tensors.target.dtype())));
    if (!source.reference) return lines;
    lines << toQt(fmt::format("SNR {}; {}.", formatSnr(choice->tensors.diff), diffSentence(choice->tensors)));
    if (const Suspect* suspect = selection.op().suspect;
        suspect && choice->name.starts_with("output") && !suspect->cause.evidence.empty()) {
        lines.last() += toQt(fmt::format(" Suspect: {}{}.", suspect->cause.evidence,
                                         withAxes && !choice->region.empty() ? " (outlined in green)" : ""));
    }
    return lines;
}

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

BannerText bannerOf(const Document& document) {
    const Comparison& comparison = document.comparison;
    const Verdict verdict = comparison.verdict();
    BannerText banner{verdict, toQt(verdictWord(verdict)), toQt(headline(comparison))};
    const Capture& target = document.target();
    const auto logs = [](const Capture* capture) {
        return !capture ||
               std::any_of(capture->runs.begin(), capture->runs.end(), [](const Run& run) { return run.hasValues(); });
    };
    if (verdict == Verdict::NothingCompared && (!logs(&target) || !logs(document.rows.capture(0))) &&
        !target.damage() && !target.recovered && comparison.kind != Comparison::Kind::Replay) {
        // Timing is what such dumps are for.
        banner.word = QObject::tr("TIMING");
        const TimeChange* change = comparison.times.empty() ? nullptr : &comparison.times[0].whole;
        const TimeSplit split = change ? TimeSplit() : splitTime(target, steadyRuns(target, 0));
        banner.sentence =
            toQt(change ? fmt::format("A run went from {} to {}: {}.", formatTicks(change->reference, target.timeUnit),
                                      formatTicks(change->target, target.timeUnit), describe(*change))
                        : fmt::format("{}, of {} on average without warm-up.", counted(std::ssize(target.runs), "run"),
                                      formatTicks(split.total, target.timeUnit)));
        banner.sentence += QObject::tr(" No outputs were logged%1, so values are not compared.")
                               .arg(logs(&target) ? QObject::tr(" by the reference") : QString());
    } else if (verdict == Verdict::NothingCompared && comparison.kind == Comparison::Kind::Bundled && !target.bundle) {
        banner.sentence = QObject::tr(
            "There are no expected outputs. Choose a reference above: another capture, another run, or Replay.");
    }
    if (verdict == Verdict::NothingCompared && comparison.kind == Comparison::Kind::Bundled &&
        target.kind == Capture::Kind::Trace)
        banner.sentence =
            toQt(fmt::format("A GPU trace of {}. The Artifacts panel has its kernels.",
                             formatTicks(static_cast<double>(target.runs[0].duration()), target.timeUnit)));
    if (const std::string sentence = document.ruling ? rulingSentence(*document.ruling, document.rules.rules) : "";
        !sentence.empty() && document.ruling->verdict != CellVerdict::Error) {
        banner = {colourOf(document.ruling->verdict), toQt(verdictWord(document.ruling->verdict)),
                  banner.sentence + " " + toQt(sentence)};
    }
    const Finding* grave =
        document.fault() || document.findings.empty() ? document.fault() : &document.findings[0].finding;
    if (grave && grave->severity == Severity::Error && comparison.suspects.empty() &&
        !banner.sentence.contains(toQt(grave->message))) {
        // With no verdict to give, what is wrong comes first.
        banner.sentence = verdict == Verdict::NothingCompared ? toQt(grave->message) + " " + banner.sentence
                                                              : banner.sentence + " " + toQt(grave->message);
        if (verdict == Verdict::NothingCompared) banner = {Verdict::Fail, QObject::tr("PROBLEM"), banner.sentence};
    }
    return banner;
}

Picture pictureOf(Workbench& workbench, View view, QSize size) {
    const Document& document = *workbench.session.document();
    const Selection* selection = workbench.session.selection().get();
    const auto of = [&](auto* figure, QSize usual, QStringList caption) {
        return Picture{size.isValid() ? size : usual,
                       [figure](QPainter& painter, QSize area) { figure->paintAt(painter, area); }, std::move(caption)};
    };
    const QString selected = selection ? QObject::tr(" Selected: %1.").arg(opLine(selection)) : QString();
    const QString sides = sidesLine(document, document.runsOf(workbench.session.row()));
    const BannerText banner = bannerOf(document);
    switch (view) {
    case View::Heatmap:
        return of(&workbench.tensor->view(), {1100, 520},
                  selection ? tensorCaption(*workbench.tensor, *selection, true) : QStringList());
    case View::TensorPlots:
        return of(&workbench.tensor->plots(), {1100, 380},
                  selection ? tensorCaption(*workbench.tensor, *selection, false) : QStringList());
    case View::Timeline: {
        const TimelineData* data = workbench.timeline->view().data();
        const QString unit = document.setup.target.timeUnit ? QString() : QObject::tr(" The time unit is assumed.");
        return of(&workbench.timeline->view(),
                  {1100, 170 + 24 * (data ? static_cast<int>(data->lanes.size() + data->memory.size()) : 0)},
                  {QObject::tr("Timeline"), (data ? sidesLine(document, data->runs) : sides) + selected + unit,
                   banner.word + ": " + banner.sentence});
    }
    case View::Errors:
        return of(workbench.errors, {1100, 380},
                  {QObject::tr("Error by op"),
                   sidesLine(document, {-1, -1}) + QObject::tr(" Each op in its worst pair of runs; lower is worse.") +
                       selected,
                   banner.word + ": " + banner.sentence});
    case View::Durations:
        return of(workbench.durations, {900, 380},
                  {QObject::tr("Durations of %1").arg(opLine(selection)), sidesLine(document, {-1, -1})});
    case View::Memory:
        return of(workbench.memory, {1100, 380}, {QObject::tr("Planned memory by op"), sides + selected});
    default: break;
    }
    return windowPicture(*workbench.window(), size);
}

Picture windowPicture(QWidget& whole, QSize size) {
    QWidget* window = &whole;
    return {size.isValid() ? size : window->size(), [window](QPainter& painter, QSize area) {
                // A window has a least size, below which its picture shrinks instead.
                const double shrink = std::min({1.0, area.width() / static_cast<double>(window->width()),
                                                area.height() / static_cast<double>(window->height())});
                const double ratio = painter.deviceTransform().m11();
                QImage image(window->size() * ratio, QImage::Format_RGB32);
                image.setDevicePixelRatio(ratio);
                window->render(&image);
                painter.setRenderHint(QPainter::SmoothPixmapTransform, shrink < 1);
                painter.drawImage(QRectF(QPointF(), QSizeF(window->size()) * shrink), image);
            }};
}

View focusedView(const Workbench& workbench) {
    const QWidget* focus = QApplication::focusWidget();
    if (workbench.timeline->isAncestorOf(focus)) return View::Timeline;
    if (workbench.tensor->plots().isAncestorOf(focus)) return View::TensorPlots;
    return focus == workbench.errors      ? View::Errors
           : focus == workbench.memory    ? View::Memory
           : focus == workbench.durations ? View::Durations
                                          : View::Heatmap;
}

void savePicture(const Picture& picture, const Path& path, double scale) {
    const QByteArray bytes =
        pathText(path).endsWith(".svg", Qt::CaseInsensitive) ? picture.toSvg() : encodePng(picture.toImage(scale));
    if (bytes.isEmpty()) fail("{}: the picture is too large to make.", path.string());
    writeFile(path, {bytes.data(), static_cast<std::size_t>(bytes.size())});
}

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
