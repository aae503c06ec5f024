#include "app/gui/pictures.h"

#include <fmt/core.h>

#include <QApplication>
#include <QPainter>

#include "app/gui/axes_bar.h"
#include "app/gui/banner_text.h"
#include "app/gui/tensor_panel.h"
#include "app/gui/tensor_plots.h"
#include "app/gui/timeline_panel.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/report/wording.h"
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

}  // namespace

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

}  // namespace etscope
