#pragma once

#include <QFileSystemWatcher>
#include <QTimer>

#include "app/gui/shell/job.h"
#include "core/session/advice.h"
#include "core/session/selection.h"
#include "core/session/workspace.h"

namespace etscope {

/// What to select in a document. Whatever is not given, or is not there, is the answer's.
struct Destination {
    std::string key;              ///< of a row
    std::optional<OpAddress> op;  ///< of the target, if no row has that key
    RunId run;
};

/// The one owner of what is open and what is selected. Panels read it, ask it for changes, and follow its signals.
class Session : public QObject {
    Q_OBJECT

public:
    explicit Session(QObject* parent = nullptr);

    /// Reads the files afresh. If that fails, what was open stays open.
    void open(const Setup& setup, const Destination& destination = {});
    /// Applies a change of options or sides. It keeps the selection, and the captures that are loaded.
    void change(const Setup& setup);
    /// Shows a document that is loaded already.
    void adopt(DocumentHandle document, const Destination& destination = {});
    void reload();
    void swapSides();
    void setMatch(ManualMatch match);
    void cancel();
    /// Selects a row. The run stays as it is, unless another is given or the row's op did not run in it.
    void select(int row, RunId run = {});
    /// Shows the selection in that run of the target.
    void chooseRun(RunId run);
    /// Selects a row in the run that shows it best.
    void selectAtWorst(int row) { select(row, document_->openingRun(row)); }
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
    /// The target's run that all panels show.
    RunId run() const { return run_; }
    /// While failed() is emitted: what could not be opened, if that is the cause.
    const std::optional<Setup>& refused() const { return refused_; }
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
    void runChanged();
    void selectionChanged();
    void conclusionChanged();
    void labelsChanged();
    /// A panel asks the window to open one of its controls.
    void controlWanted(etscope::Control control, etscope::Side side);

    void failed(const QString& message);

private:
    void load(const Setup& setup, const DocumentHandle& previous, bool fresh, const Destination& destination);
    /// Takes the document that has just been set. Returns whether the destination's row is in it.
    bool arrive(bool fresh, const Destination& destination);
    void setRun(RunId run);
    void describe();
    void dropSelection(const QString& why);
    /// Returns whether an open file has been cut short. The document stays, since its figures are from before that.
    bool reportCutFile();
    void watchFiles();

    Setup setup_;
    ArtifactOptions artifacts_;
    DocumentHandle document_;
    int row_ = -1;
    RunId run_;
    std::map<int, RunId> runOfMethod_;   ///< the run that was last shown of each method
    std::pair<int, RunId> outlineStop_;  ///< the row and the run that the last outline opened on
    std::optional<Setup> refused_;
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
