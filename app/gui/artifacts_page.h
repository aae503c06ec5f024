#pragma once

#include "app/gui/artifact_browser.h"
#include "app/gui/job.h"
#include "core/artifacts/lookup.h"
#include "core/report/workspace.h"

namespace etscope {

/// The artifacts of one or two exports that have not been run, so that there is no op to select.
class ArtifactsPage : public QWidget {
    Q_OBJECT

public:
    explicit ArtifactsPage(QWidget* parent = nullptr);

    /// For sides that would not open as captures. Unless each has artifacts and no dump, it fails with `refusal`.
    void open(const Setup& setup, const QString& refusal, const ArtifactOptions& options);
    void reload();
    Job& loading() { return loading_; }
    const ArtifactBrowser& browser() const { return *browser_; }

Q_SIGNALS:
    void opened(const QStringList& paths);
    void failed(const QString& message);

private:
    void load(const std::vector<CaptureRequest>& requests, const QString& refusal, const ArtifactOptions& options);
    /// The reference's, if there is one, and then the target's.
    void showSides(const std::shared_ptr<const std::vector<FoundArtifacts>>& sides);

    std::vector<CaptureRequest> requests_;
    ArtifactOptions options_;
    Job loading_;
    QLabel* note_;
    ArtifactBrowser* browser_;
};

}  // namespace etscope
