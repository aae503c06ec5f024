#include "app/gui/artifacts_page.h"

#include <QLabel>
#include "app/gui/controls.h"
#include "app/gui/session.h"
#include "core/base/error.h"
#include "core/report/artifact_report.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

using Entry = ArtifactBrowser::Entry;

Entry entryOf(const Artifacts& artifacts, int index, int side) {
    QStringList links;
    QStringList bases;
    for (const ArtifactLink& link : artifacts.links) {
        if (link.artifact != index) continue;
        const QString strength = strengthOf(link.exact);
        links << QString("#%1, %2").arg(link.instruction).arg(strength);
        bases << ArtifactsPage::tr("The link to #%1 is %2: %3.").arg(link.instruction).arg(strength, toQt(link.basis));
    }
    return {&artifacts.items[index], side, links.isEmpty() ? ArtifactsPage::tr("none") : links.join("; "),
            bases.join(' ')};
}

}  // namespace

ArtifactsPage::ArtifactsPage(QWidget* parent)
    : QWidget(parent), note_(noteLabel()), browser_(new ArtifactBrowser(nullptr)) {
    note_->setAccessibleName(tr("About the artifacts"));
    note_->setForegroundRole(QPalette::WindowText);
    note_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    note_->setMargin(10);
    QVBoxLayout* column = makeColumn(this);
    column->addWidget(note_);
    column->addWidget(browser_, 1);
    connect(&loading_, &Job::failed, this, &ArtifactsPage::failed);
    connect(browser_, &ArtifactBrowser::failed, this, &ArtifactsPage::failed);
}

void ArtifactsPage::open(const Setup& setup, const QString& refusal, const ArtifactOptions& options) {
    std::vector<CaptureRequest> requests = {setup.target};
    if (setup.reference) requests.insert(requests.begin(), *setup.reference);
    load(requests, refusal, options);
}

void ArtifactsPage::reload() {
    load(requests_, tr("There are no longer only artifacts here. Open the files again."), options_);
}

void ArtifactsPage::load(const std::vector<CaptureRequest>& requests, const QString& refusal,
                         const ArtifactOptions& options) {
    loading_.start(
        [requests, options, message = refusal.toStdString()](Progress& progress) {
            std::vector<FoundArtifacts> sides;
            for (const CaptureRequest& request : requests) {
                std::optional<FoundArtifacts> found = artifactsWithoutRuns(request, options, progress);
                if (!found) fail("{}", message);
                sides.push_back(std::move(*found));
            }
            return std::make_shared<const std::vector<FoundArtifacts>>(std::move(sides));
        },
        [this, requests, options](const std::shared_ptr<const std::vector<FoundArtifacts>>& sides) {
            requests_ = requests;
            options_ = options;
            showSides(sides);
        });
}

void ArtifactsPage::showSides(const std::shared_ptr<const std::vector<FoundArtifacts>>& sides) {
    const bool two = sides->size() == 2;
    QStringList paths;
    QStringList lines = {tr("There is no dump, so only the artifacts are shown.")};
    std::vector<Entry> entries;
    const auto reference = velaTablesOf(sides->front().artifacts);
    const auto target = velaTablesOf(sides->back().artifacts);
    if (two && reference.size() == 1 && target.size() == 1)
        entries.push_back(ArtifactBrowser::velaComparison(*reference[0], *target[0]));
    for (int side = 0; side < std::ssize(*sides); ++side) {
        const Artifacts& artifacts = (*sides)[side].artifacts;
        paths << pathText(requests_[side].path);
        const QString prefix = !two ? QString() : side == 0 ? tr("Reference: ") : tr("Target: ");
        for (const Finding& finding : artifacts.findings) {
            if (finding.severity != Severity::Note) lines << prefix + toQt(finding.message);
        }
        for (int i = 0; i < std::ssize(artifacts.items); ++i) entries.push_back(entryOf(artifacts, i, two ? side : -1));
    }
    constexpr int most = 6;
    if (lines.size() > most + 1)
        lines = lines.first(most) << tr("`etscope artifacts` lists %1 more.").arg(lines.size() - most);
    note_->setText(lines.join('\n'));
    browser_->setEntries(std::move(entries), sides);
    Q_EMIT opened(paths);
    layout()->activate();
    browser_->fitList();
}

}  // namespace etscope
