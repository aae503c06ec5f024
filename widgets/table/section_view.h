#pragma once

#include <QWidget>
#include <vector>
#include "core/backends/artifacts.h"

class QLabel;
class QPlainTextEdit;
class QTabBar;
class QTreeView;

namespace etscope {

/// An artifact's tables, one under each tab, or its text.
class SectionView : public QWidget {
    Q_OBJECT

public:
    explicit SectionView(QWidget* parent = nullptr);

    void setContent(std::vector<Section> sections, const std::string& text = {});
    /// Null if there is none.
    const Section* current() const;
    /// At most that many rows of its table as they are sorted, from the first that is in sight.
    Table rowsInSight(int most) const;

Q_SIGNALS:
    /// `row` counts in the order in which the rows were given.
    void picked(int section, int row);

private:
    void showCurrent();

    std::vector<Section> sections_;
    QTabBar* tabs_;
    QLabel* note_;
    QTreeView* table_;
    QPlainTextEdit* text_;
};

}  // namespace etscope
