#pragma once

#include <QMainWindow>
#include <QSet>

#include "app/gui/shell/view.h"

class QTabWidget;

namespace etscope {

/// Every panel of the table of views, in tabs and docks.
class Workbench : public QMainWindow {
    Q_OBJECT

public:
    struct Panel : ViewEntry {
        QWidget* widget = nullptr;
        View* view = nullptr;         ///< the same object, or the defaults
        QDockWidget* dock = nullptr;  ///< null in the centre
        QTabWidget* tabs = nullptr;   ///< if it shares its place with others
    };

    explicit Workbench(Session& session, QWidget* parent = nullptr);

    Session& session;

    const QList<Panel>& panels() const { return panels_; }
    /// Null if no view has that name.
    const Panel* find(std::string_view name) const;
    template <typename Widget>
    Widget& panel() const {
        return static_cast<Widget&>(*std::ranges::find_if(panels_, [](const Panel& each) {
                                         return dynamic_cast<Widget*>(each.widget);
                                     })->widget);
    }
    /// The panel that has the keyboard, or else the tensor's.
    const Panel& focused() const;
    /// Passes W, A, S, D or F to the view under the pointer, or else the one with the keyboard, or else the top one.
    void navigate(int key);

    /// Brings a panel into view.
    void bringForward(std::string_view name);
    /// The same, and gives it the keyboard.
    void reveal(std::string_view name);
    /// Gives the tabs at the top the whole window, or takes that back.
    void setEnlarged(bool enlarged);
    bool isEnlarged() const { return !beforeEnlarging_.isEmpty(); }
    void resetLayout();
    /// Takes a layout that layoutToKeep() gave, or else the usual one.
    void startLayout(const QByteArray& kept);
    QByteArray layoutToKeep();
    /// Shows the docks' title bars, by which they are moved.
    void setArranging(bool arranging);

    Viewpoint viewpoint() const;
    Workspace workspace() const;
    void open(const Workspace& workspace, const std::optional<OpAddress>& op = {});
    /// Shows a document that is loaded already.
    void adopt(const DocumentHandle& document, const Viewpoint& viewpoint);

Q_SIGNALS:
    /// A link in a panel asks for one of the window's commands.
    void requested(const QString& action);

private:
    void add(const ViewEntry& entry);
    QDockWidget* addDock(const char* name, const QString& title, QWidget* content);
    void restore(const Viewpoint& viewpoint);
    void showDocument(bool fresh);
    /// Hides the docks that have nothing to show, and brings back those that were hidden for that reason.
    void fitDocks();
    void fitTop();
    void tellWatched();
    const Panel& frontOf(const QTabWidget* tabs) const;

    QTabWidget* top_;
    QTabWidget* centre_;
    QList<QDockWidget*> docks_;
    QDockWidget* topDock_;
    QList<Panel> panels_;
    std::map<ViewEntry::Place, QDockWidget*> firstIn_;  ///< of those that apply
    QSet<QDockWidget*> idle_;                           ///< hidden by fitDocks()
    QByteArray beforeEnlarging_;
    std::optional<Workspace> pending_;
    std::string wantedFront_;
    std::map<QTabWidget*, QWidget*> outlineFronts_;  ///< those that an outline opened on
    bool tall_ = false;
};

}  // namespace etscope
