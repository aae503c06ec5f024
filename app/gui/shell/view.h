#pragma once

#include <span>

#include "app/gui/shell/session.h"
#include "widgets/picture.h"

class QMenu;

namespace etscope {

class Workbench;

/// What a panel tells the window, besides being a widget that follows the Session. A panel that is content with all
/// the defaults need not derive from it.
class View {
public:
    virtual ~View() = default;

    /// Whether it has anything to show. If not, it gives up its room.
    virtual bool applies(const Document& /*document*/) const { return true; }
    /// Of the tabs that apply, the one with the highest claim opens in front.
    virtual int claim(const Document& /*document*/) const { return 0; }
    /// Whether a report has its picture unasked.
    virtual bool belongsInReport(const Document& /*document*/) const { return false; }
    /// Returns the view as it is now, with a caption, at a size that suits a bug report. If the picture has no
    /// `paintView`, the widget is drawn instead.
    virtual Picture picture() { return {}; }

    virtual void save(Viewpoint& /*viewpoint*/) const {}
    /// Takes the viewpoint from which to show the next document.
    virtual void restore(const Viewpoint& /*viewpoint*/) {}
    /// Says whether its tab is in front or its picture is wanted, so that costly work can wait for that.
    virtual void setWatched(bool /*watched*/) {}
    /// Takes one of the keys W, A, S, D and F. Returns whether the view has a use for them.
    virtual bool navigate(int /*key*/) { return false; }
    /// Adds the commands for what is at that point of the screen, where a right click has selected it already.
    virtual void fillMenu(QMenu& /*menu*/, QPoint /*place*/) {}
};

/// What the user has come to do. Each has a tab, and its own views.
enum class JobTab : std::uint8_t { Overview, Accuracy, Speed, Graph, Artifacts };

constexpr std::array jobTitles = {"Overview", "Accuracy", "Speed", "Graph", "Artifacts"};
/// Why a job's tab may be disabled.
constexpr std::array jobNeeds = {"Loose tensors and traces have no overview", "This capture has no tensors",
                                 "This capture has no times", "This capture has no ops", "No artifacts were found"};

/// All jobs, from the one that shows the document's answer best.
std::vector<JobTab> jobsByUse(const Document& document);

/// A row of the table of views, which the window, Export, the report and `screenshot --view` all read.
struct ViewEntry {
    enum class Place {
        Upper,  ///< in its job
        Lower,
        Left,  ///< beside every job
        Right,
        Part,  ///< of a panel above it in the table, and listed so that it can be exported
    };

    const char* name;  ///< stable: scripts and workspaces hold it
    const char* title;
    Place place;
    QWidget* (*make)(Workbench& workbench);
    JobTab job = JobTab::Overview;
    double share = 0.5;  ///< of its job's height, for an upper view

    bool isOfAJob() const { return place == Place::Upper || place == Place::Lower; }
};

std::span<const ViewEntry> viewTable();

/// The width of most views' pictures, unless a size is asked for.
constexpr int viewPictureWidth = 1100;

/// The picture of anything that has paintAt().
template <typename Drawn>
Picture pictureFrom(Drawn* figure, QSize size, QStringList caption) {
    return {size, [figure](QPainter& painter, QSize area) { figure->paintAt(painter, area); }, std::move(caption)};
}

/// For captions: "#4 convolution (block1, models.py:18)", or nothing if no op is selected.
QString opLine(const Session& session);
/// For captions: names the two sides, and the selected op.
QString contextLine(const Session& session, RunIds runs = {});
/// The banner's word and sentence.
QString verdictLine(const Document& document);

}  // namespace etscope
