#pragma once

#include <QFileSystemWatcher>
#include <QTimer>

#include "app/gui/job.h"
#include "app/gui/selection.h"

namespace etscope {

/// The one owner of what is open and what is selected. Panels read it, ask it for changes, and follow its signals.
class Session : public QObject {
    Q_OBJECT

public:
    explicit Session(QObject* parent = nullptr);

    /// Reads the files afresh, and selects the row with that key, or else the target's op with that instruction, or
    /// else the answer. If it fails, what was open stays open.
    void open(const Setup& setup, const std::string& key = {}, std::optional<int> instruction = {});
    /// The same for a change of options or sides: it keeps the selection, and the captures that are loaded.
    void change(const Setup& setup);
    /// Shows a document that is loaded already, on its answer.
    void adopt(DocumentHandle document);
    void reload();
    void swapSides();
    void setMatch(ManualMatch match);
    void cancel();
    void select(int row);
    /// Whether files that change are read again. If not, the change is reported as a failure.
    void setReloading(bool reloads) { reloads_ = reloads; }
    /// An ExecuTorch checkout, for what is opened from now on.
    void setCheckout(const Path& folder) { artifacts_.checkout = folder; }
    const ArtifactOptions& artifactOptions() const { return artifacts_; }

    /// What was last asked for, which is the document's once that has loaded.
    const Setup& setup() const { return setup_; }
    const DocumentHandle& document() const { return document_; }
    int row() const { return row_; }
    /// Follows row() once it is ready; null if nothing is selected.
    const SelectionHandle& selection() const { return selection_; }
    const Job& loading() const { return loading_; }

Q_SIGNALS:
    /// `fresh` if other captures were opened, so that views should start afresh.
    void documentChanged(bool fresh);
    void rowChanged();
    void selectionChanged();
    /// In place of failed(), if open() fails.
    void notOpened(const etscope::Setup& setup, const QString& message);
    void failed(const QString& message);

private:
    void load(const Setup& setup, const DocumentHandle& previous, bool fresh, const std::string& key,
              std::optional<int> instruction = {});
    std::string selectedKey() const;
    void watchFiles();

    Setup setup_;
    ArtifactOptions artifacts_;
    DocumentHandle document_;
    int row_ = -1;
    SelectionHandle selection_;
    bool reloads_ = true;
    bool opening_ = false;  ///< the last load was of other captures
    QFileSystemWatcher watcher_;
    QTimer settle_;
    Job loading_;
    Job selecting_;
};

QString pathText(const Path& path);
Path pathOf(const QString& text);

}  // namespace etscope
