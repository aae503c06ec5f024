#pragma once

#include <QWidget>
#include <vector>
#include "core/artifacts/artifacts.h"

class QLabel;
class QPlainTextEdit;
class QTabBar;
class QTreeView;

namespace etscope {

/// An artifact's tables, one under each tab, or its text.
class SectionView : public QWidget {
public:
    explicit SectionView(QWidget* parent = nullptr);

    void setContent(std::vector<Section> sections, const std::string& text = {});
    /// Null if there is none.
    const Section* current() const;

private:
    void showCurrent();

    std::vector<Section> sections_;
    QTabBar* tabs_;
    QLabel* note_;
    QTreeView* table_;
    QPlainTextEdit* text_;
};

}  // namespace etscope
