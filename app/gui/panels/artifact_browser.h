#pragma once

#include <QWidget>
#include "core/backends/artifacts.h"

class QLabel;
class QMenu;
class QTreeWidget;

namespace etscope {

class SectionView;

/// A list of artifacts, what the chosen one holds, and the buttons that take it elsewhere.
class ArtifactBrowser : public QWidget {
    Q_OBJECT

public:
    struct Entry {
        const Artifact* artifact = nullptr;  ///< null for a comparison of two
        int side = -1;                       ///< whose colour it is marked with
        QString link;
        QString basis;
        std::vector<Section> sections;  ///< in place of the artifact's own
    };

    /// `lead`, which may be null, starts the row of buttons.
    explicit ArtifactBrowser(QWidget* lead, QWidget* parent = nullptr);

    /// `owner` keeps alive what the entries point to.
    void setEntries(std::vector<Entry> entries, std::shared_ptr<const void> owner, const QString& whenEmpty = {});
    const SectionView& preview() const { return *preview_; }

    static Entry velaComparison(const std::vector<VelaLayer>& reference, const std::vector<VelaLayer>& target);

Q_SIGNALS:
    void failed(const QString& message);

protected:
    /// Null if nothing is chosen, or a comparison.
    const Artifact* current() const;

private:
    void showEntry();
    void fillOpeners();

    std::shared_ptr<const void> owner_;
    std::vector<Entry> entries_;
    QString whenEmpty_;
    QTreeWidget* list_;
    QLabel* about_;
    SectionView* preview_;
    QList<QWidget*> fileButtons_;
    QMenu* openers_;
};

}  // namespace etscope
