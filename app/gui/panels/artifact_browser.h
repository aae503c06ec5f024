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
        Side owner = Target;            ///< whose ops its rows are about
        OpId selected;                  ///< the op of that side whose rows are marked
        bool isLinked = true;           ///< whether the file is linked to the selected op

        const std::vector<Section>& shown() const { return sections.empty() ? artifact->sections : sections; }
        bool marks(int section, int row) const;
        bool hasMarks() const;
    };

    /// `lead`, which may be null, starts the row of buttons.
    explicit ArtifactBrowser(QWidget* lead, QWidget* parent = nullptr);

    /// `owner` keeps alive what the entries point to. The file that is shown stays, unless another has more to say.
    void setEntries(std::vector<Entry> entries, std::shared_ptr<const void> owner, const QString& whenEmpty = {});
    const SectionView& preview() const { return *preview_; }

    static Entry velaComparison(const std::vector<VelaLayer>& reference, const std::vector<VelaLayer>& target);

Q_SIGNALS:
    void failed(const QString& message);
    void opPicked(Side side, OpId op);

protected:
    /// Returns the chosen artifact; null if nothing is chosen, or if a comparison is.
    const Artifact* current() const;
    /// Adds the commands for the file, and for the table at that point of the screen.
    void addCommands(QMenu& menu, QPoint place);

private:
    void fillList();
    int entryToShow(int before) const;
    void showEntry();
    void showMarks();
    void pickRow(int section, int row);
    void copyPath() const;
    void showInFolder() const;
    void fillOpeners();

    std::shared_ptr<const void> owner_;
    std::vector<Entry> entries_;
    QString whenEmpty_;
    QTreeWidget* list_;
    QLabel* about_;
    SectionView* preview_;
    QList<QWidget*> fileButtons_;
    QMenu* openers_;
    bool picking_ = false;
};

}  // namespace etscope
