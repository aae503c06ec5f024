#pragma once

#include <QWidget>
#include "app/gui/session.h"

class QCheckBox;
class QLabel;
class QMenu;
class QTreeWidget;

namespace etscope {

class SectionView;

/// The files that bear on the selected op, and what they hold.
class ArtifactsPanel : public QWidget {
    Q_OBJECT

public:
    explicit ArtifactsPanel(Session& session, QWidget* parent = nullptr);

    const SectionView& preview() const { return *preview_; }

private:
    struct Entry {
        const Artifact* artifact = nullptr;  ///< null for a comparison of two
        std::vector<Section> sections;       ///< in place of the artifact's own
        QString basis;
    };

    void showRow();
    void addEntry(Entry entry, const QStringList& cells, int side);
    void addLinked(int side, std::array<const std::vector<VelaLayer>*, 2>& layers);
    void showEntry();
    void fillOpeners();
    const Artifact* current() const;

    Session& session_;
    DocumentHandle document_;  ///< that the entries point into
    std::vector<Entry> entries_;
    QCheckBox* all_;
    QTreeWidget* list_;
    QLabel* about_;
    SectionView* preview_;
    QList<QWidget*> fileButtons_;
    QMenu* openers_;
};

}  // namespace etscope
