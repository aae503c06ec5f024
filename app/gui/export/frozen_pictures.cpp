#include "app/gui/export/frozen_pictures.h"

#include <QPainter>

#include "app/gui/export/pictures.h"
#include "core/formats/text/json_writer.h"
#include "core/report/bug_report.h"
#include "core/session/summary.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr double stillScale = 1.5;
constexpr const char* freezerName = "freezer";

std::string viewpointText(const Viewpoint& viewpoint) {
    JsonWriter out;
    out.object([&] { writeViewpoint(out, viewpoint); });
    return out.text();
}

bool isUnfrozen(const Exhibit& exhibit) {
    return exhibit.frozen.png.empty();
}

/// Draws the unfrozen exhibits one after another, from the document that it starts with, and then deletes itself.
class ExhibitFreezer : public Studio {
public:
    explicit ExhibitFreezer(Workbench& live) : Studio(live, &live), live_(live.session) {
        setObjectName(freezerName);
        freezeNext();
    }

private:
    void freezeNext() {
        const std::vector<Exhibit>& exhibits = live_.conclusion().exhibits;
        const auto next = std::ranges::find_if(exhibits, isUnfrozen);
        if (next == exhibits.end()) {
            setObjectName({});
            return deleteLater();
        }
        pose(*next, [this, posed = *next](Picture picture) {
            Conclusion conclusion = live_.conclusion();
            const auto same = std::ranges::find_if(conclusion.exhibits, isUnfrozen);
            if (same != conclusion.exhibits.end() && same->view == posed.view &&
                viewpointText(same->viewpoint) == viewpointText(posed.viewpoint)) {
                same->frozen = frozenOf(stillOf(std::move(picture), *document(), posed.viewpoint.selection));
                // The user has changed nothing that would need saving.
                const QSignalBlocker quiet(live_);
                live_.conclude(std::move(conclusion));
            }
            freezeNext();
        });
    }

    Session& live_;
};

}  // namespace

std::vector<std::string> captureLabels(const Document& document) {
    std::vector<std::string> labels;
    for (const auto& side : document.sides) {
        if (side) labels.push_back(side->study->capture->label);
    }
    std::ranges::sort(labels);
    return labels;
}

Still stillOf(Picture picture, const Document& document, const std::string& selection) {
    const Censor censor = censorOf(document.diagnosis, /*strip=*/true);
    for (QString& line : picture.caption) line = toQt(censor(line.toStdString()));
    picture.annotations.clear();
    const int row = document.rows.find(selection);
    return {picture.toImage(stillScale),
            {.size = {picture.size.width(), picture.size.height()},
             .label = row < 0 ? "" : document.rows[row].label(),
             .sides = sidesSentence(document),
             .showsText = picture.showsText,
             .captures = captureLabels(document)}};
}

FrozenPicture frozenOf(const Still& still) {
    FrozenPicture frozen = still.facts;
    frozen.png = encodePng(still.image).toBase64().toStdString();
    return frozen;
}

Still thawedStill(const FrozenPicture& frozen) {
    const QByteArray png = QByteArray::fromBase64(QByteArray::fromStdString(frozen.png));
    Still still{QImage::fromData(png, "PNG").convertToFormat(QImage::Format_RGB32), frozen};
    still.facts.png.clear();
    if (!still.image.isNull()) return still;
    const auto sayDamaged = [](QPainter& painter, QSize area) {
        painter.setPen(theme().fail);
        painter.drawText(QRect({}, area), Qt::AlignCenter, QObject::tr("This picture is damaged in the workspace."));
    };
    still.image = Picture{{frozen.size[0], frozen.size[1]}, sayDamaged}.toImage();
    return still;
}

Picture thawedPicture(const FrozenPicture& frozen) {
    return {{frozen.size[0], frozen.size[1]}, [image = thawedStill(frozen).image](QPainter& painter, QSize area) {
                painter.setRenderHint(QPainter::SmoothPixmapTransform);
                painter.drawImage(QRect({}, area), image);
            }};
}

QImage markedImage(const Still& still, const std::vector<Annotation>& annotations) {
    QImage image = still.image;
    if (annotations.empty()) return image;
    const QSize size(still.facts.size[0], still.facts.size[1]);
    const double scale = image.width() / static_cast<double>(size.width());
    QPainter painter(&image);
    painter.scale(scale, scale);
    paintAnnotations(painter, annotations, size);
    painter.end();
    return image;
}

bool isFrozenAs(const Exhibit& exhibit, const Document& document, const Viewpoint& viewpoint) {
    return exhibit.frozen.sides == sidesSentence(document) &&
           viewpointText(exhibit.viewpoint) == viewpointText(viewpoint);
}

void freezeExhibits(Workbench& workbench, bool fresh) {
    const QObject* running = workbench.findChild<QObject*>(freezerName, Qt::FindDirectChildrenOnly);
    if (running && !fresh) return;
    delete running;
    const Session& session = workbench.session;
    if (session.document()->isOutline() || std::ranges::none_of(session.conclusion().exhibits, isUnfrozen)) return;
    new ExhibitFreezer(workbench);  // the workbench owns it
}

QString titleOfView(std::string_view name) {
    const auto views = viewTable();
    const auto found = std::ranges::find_if(views, [&](const ViewEntry& entry) { return entry.name == name; });
    return found == views.end() ? QObject::tr("Whole window") : QObject::tr(found->title);
}

}  // namespace etscope
