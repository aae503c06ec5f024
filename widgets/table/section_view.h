#pragma once

#include <QWidget>
#include <functional>
#include <vector>
#include "core/backends/artifacts.h"

class QLabel;
class QMenu;
class QPlainTextEdit;
class QTabBar;
class QTreeView;

namespace etscope {

/// Tables, one under each tab, or an artifact's text.
class SectionView : public QWidget {
    Q_OBJECT

public:
    explicit SectionView(QWidget* parent = nullptr);

    void setContent(std::vector<Section> sections, const std::string& text = {});
    /// The section whose tab is in front, or null if there is none.
    const Section* current() const;
    /// At most that many rows of its table as they are sorted, from the first that is in sight.
    Table rowsInSight(int most) const;
    /// Tints the rows for which that holds, in every section, and scrolls to them. New content has no marks.
    void mark(std::function<bool(int section, int row)> isMarked);
    /// The marked rows of the current section.
    std::vector<int> markedRows() const;
    /// Adds the commands for its table, if that is at that point of the screen.
    void fillMenu(QMenu& menu, QPoint place);

Q_SIGNALS:
    /// By a click, an arrow key or Enter. `row` counts in the order in which the rows were given.
    void picked(int section, int row);

protected:
    void resizeEvent(QResizeEvent* event) override;
    void showEvent(QShowEvent* event) override;

private:
    void showCurrent();
    void showMarks();
    void revealMarks();
    void fitFirstColumn();
    void pick(const QModelIndex& index);

    std::vector<Section> sections_;
    QTabBar* tabs_;
    QLabel* note_;
    QTreeView* table_;
    QPlainTextEdit* text_;
    std::function<bool(int, int)> isMarked_;
    int firstColumnWidth_ = 0;  ///< that its texts ask for
    bool picking_ = false;
};

}  // namespace etscope
