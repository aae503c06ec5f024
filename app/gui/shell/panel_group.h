#pragma once

#include <QTabBar>
#include <QTabWidget>

class QToolButton;

namespace etscope {

/// Panels that share a place, with buttons that enlarge and float the one in front.
class PanelGroup : public QTabWidget {
    Q_OBJECT

public:
    struct Tab {
        QWidget* widget = nullptr;
        QString title;
        bool isShown = true;
    };

    explicit PanelGroup(const QString& name);

    /// The one in front stays there if it is still shown.
    void setTabs(const QList<Tab>& tabs);
    void setEnlarged(bool enlarged);
    /// The room is the workbench's to share out, whatever the panels would like.
    QSize minimumSizeHint() const override;

Q_SIGNALS:
    void enlargeClicked();
    void floatClicked();

protected:
    void changeEvent(QEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    /// The buttons give way to the titles. A right click on a tab has the same commands.
    void fitCorner();
    void showTabMenu(QPoint point);
    void drawIcons();

    QWidget* corner_;
    QToolButton* enlarge_;
    QToolButton* float_;
};

/// The tabs of the jobs, which stand out from those of the panels.
class JobBar : public QTabBar {
public:
    JobBar();

protected:
    QSize tabSizeHint(int index) const override;
    void paintEvent(QPaintEvent* event) override;
};

}  // namespace etscope
