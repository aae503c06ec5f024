#include "app/gui/export/pictures.h"

#include <QPainter>

#include "core/base/error.h"
#include "core/base/text.h"

namespace etscope {

Picture pictureOf(Workbench& workbench, std::string_view view, QSize size) {
    if (view == wholeWindow) return widgetPicture(*workbench.window(), size);
    const Workbench::Panel* panel = workbench.find(view);
    if (!panel) {
        std::vector<std::string> names = {std::string(wholeWindow)};
        for (const ViewEntry& entry : viewTable()) names.emplace_back(entry.name);
        fail("There is no view \"{}\". There are: {}.", printable(view), join(names, ", "));
    }
    Picture picture = panel->view->picture();
    if (!picture.paintView) {
        picture = widgetPicture(*panel->widget, {});
        picture.caption = {QObject::tr(panel->title), contextLine(workbench.session)};
        picture.size.rheight() += picture.captionHeight();
    }
    if (isOneOf(view, "overview artifacts")) picture.showsText = true;
    if (size.isValid()) picture.size = size;
    return picture;
}

Picture widgetPicture(QWidget& whole, QSize size) {
    QWidget* widget = &whole;
    Picture picture{size.isValid() ? size : widget->size(), [widget](QPainter& painter, QSize area) {
                        // A widget has a least size, below which its picture shrinks instead.
                        const double shrink = std::min({1.0, area.width() / static_cast<double>(widget->width()),
                                                        area.height() / static_cast<double>(widget->height())});
                        const double ratio = painter.deviceTransform().m11();
                        QImage image(widget->size() * ratio, QImage::Format_RGB32);
                        image.setDevicePixelRatio(ratio);
                        widget->render(&image);
                        painter.setRenderHint(QPainter::SmoothPixmapTransform, shrink < 1);
                        painter.drawImage(QRectF(QPointF(), QSizeF(widget->size()) * shrink), image);
                    }};
    picture.showsText = true;
    return picture;
}

std::function<void(Progress&)> prepareSaving(const Picture& picture, const Path& path, double scale) {
    const bool asSvg = pathText(path).endsWith(".svg", Qt::CaseInsensitive);
    return [path, svg = asSvg ? picture.toSvg() : QByteArray(),
            image = asSvg ? QImage() : picture.toImage(scale)](Progress& progress) {
        progress.begin("Writing the picture");
        const QByteArray bytes = image.isNull() ? svg : encodePng(image);
        if (bytes.isEmpty()) fail("{}: the picture is too large to make.", path.string());
        writeFile(path, {bytes.data(), static_cast<std::size_t>(bytes.size())});
    };
}

Studio::Studio(const Workbench& live, QObject* parent) : QObject(parent), document_(live.session.document()) {
    session_.conclude(live.session.conclusion());
    session_.setLabels(live.session.labels());
    workbench_.setAttribute(Qt::WA_DontShowOnScreen);
    workbench_.setAttribute(Qt::WA_QuitOnClose, false);
    workbench_.resize(live.size());
}

void Studio::pose(const Exhibit& exhibit, const std::function<void(Picture)>& done) {
    workbench_.adopt(document_, exhibit.viewpoint);
    workbench_.bringForward(exhibit.view);
    Job::whenAllDone(this, [=, this] {
        const Workbench::Panel* panel = workbench_.find(exhibit.view);
        // A picture of a widget needs it laid out.
        if (!panel || !panel->view->picture().paintView) {
            if (!workbench_.isVisible()) {
                workbench_.resetLayout();
                workbench_.show();
            }
            workbench_.bringForward(exhibit.view);
        }
        Job::whenAllDone(this, [=, this] {
            Picture picture = pictureOf(workbench_, panel ? exhibit.view : wholeWindow);
            if (!exhibit.caption) picture.caption.clear();
            picture.annotations = exhibit.annotations;
            done(std::move(picture));
        });
    });
}

}  // namespace etscope
