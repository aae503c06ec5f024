#pragma once

#include <QFileSystemWatcher>
#include <QTimer>

#include "app/gui/shell/job.h"
#include "core/session/selection.h"
#include "core/session/workspace.h"

namespace etscope {

/// The one owner of what is open and what is selected. Panels read it, ask it for changes, and follow its signals.
class Session : public QObject {
    Q_OBJECT

public:
    explicit Session(QObject* parent = nullptr);

    /// Reads the files afresh, and selects the row with that key, or else the target's op with that instruction, or
    /// else the answer. If it fails, what was open stays open.
    void open(const Setup& setup, const std::string& key = {}, const std::optional<OpAddress>& op = {});
    /// The same for a change of options or sides: it keeps the selection, and the captures that are loaded.
    void change(const Setup& setup);
    /// Shows a document that is loaded already, on the row with that key or else on its answer.
    void adopt(DocumentHandle document, const std::string& key = {});
    void reload();
    void swapSides();
    void setMatch(ManualMatch match);
    void cancel();
    void select(int row);
    /// Shows the selection in that run of the target. With none, each op is shown in its worst.
    void chooseRun(RunId run);
    void conclude(Conclusion conclusion);
    void setLabels(const Path& file);
    /// Whether files that change are read again. If not, the change is reported as a failure.
    void setReloading(bool reloads) { reloads_ = reloads; }
    /// An ExecuTorch checkout, for what is opened from now on.
    void setCheckout(const Path& folder) { artifacts_.checkout = folder; }

    /// What was last asked for, which is the document's once that has loaded.
    const Setup& setup() const { return setup_; }
    const DocumentHandle& document() const { return document_; }
    int row() const { return row_; }
    /// Follows row() once it is ready; null if nothing is selected, or if its values cannot be read.
    const SelectionHandle& selection() const { return selection_; }
    std::string selectedKey() const;
    const Conclusion& conclusion() const { return conclusion_; }
    /// The row that the user marked as the suspect, or -1.
    int markedRow() const {
        return !document_ || conclusion_.suspect.empty() ? -1 : document_->rows.find(conclusion_.suspect);
    }
    /// A text file that names the classes of a model's scores; may be empty.
    const Path& labels() const { return labels_; }
    const Job& loading() const { return loading_; }

Q_SIGNALS:
    /// `fresh` if other captures were opened, so that views should start afresh.
    void documentChanged(bool fresh);
    void rowChanged();
    void selectionChanged();
    void conclusionChanged();
    void labelsChanged();

    void failed(const QString& message);

private:
    void load(const Setup& setup, const DocumentHandle& previous, bool fresh, const std::string& key,
              const std::optional<OpAddress>& op = {});
    void describe();
    void dropSelection(const QString& why);
    /// Returns whether an open file has been cut short. The document stays, since its figures are from before that.
    bool reportCutFile();
    void watchFiles();

    Setup setup_;
    ArtifactOptions artifacts_;
    DocumentHandle document_;
    int row_ = -1;
    int outlineRow_ = -1;  ///< the one that the last outline opened on
    RunId run_;
    SelectionHandle selection_;
    Conclusion conclusion_;
    Path labels_;
    bool reloads_ = true;

    QFileSystemWatcher watcher_;
    QTimer settle_;
    Job loading_;
    Job selecting_;
};

QString pathText(const Path& path);
Path pathOf(const QString& text);

}  // namespace etscope
