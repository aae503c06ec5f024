#include "app/gui/artifacts_panel.h"

#include <QCheckBox>
#include "core/report/artifact_report.h"
#include "widgets/theme.h"

namespace etscope {

ArtifactsPanel::ArtifactsPanel(Session& session, QWidget* parent)
    : ArtifactsPanel(session, new QCheckBox(tr("Unlinked files too")), parent) {}

ArtifactsPanel::ArtifactsPanel(Session& session, QCheckBox* all, QWidget* parent)
    : ArtifactBrowser(all, parent), session_(session), all_(all) {
    connect(all_, &QCheckBox::toggled, this, &ArtifactsPanel::showRow);
    connect(&session, &Session::rowChanged, this, &ArtifactsPanel::showRow);
    connect(this, &ArtifactBrowser::failed, &session, &Session::failed);
}

std::vector<ArtifactBrowser::Entry> ArtifactsPanel::entriesOf(int side) const {
    const Document& document = *session_.document();
    const Artifacts& artifacts = document.sides[side]->artifacts;
    const Capture& capture = *document.rows.capture(side);
    const OpRef op = session_.row() < 0 ? OpRef() : document.rows[session_.row()].ops[side];
    const auto links = op.exists() ? artifacts.linksOf(capture.runs[op.run].method, op.in(capture).instruction)
                                   : std::vector<const ArtifactLink*>();
    const int mark = document.sides[0] ? side : -1;
    std::vector<Entry> entries;
    // What has the most to say comes first.
    for (const bool blobs : {false, true}) {
        for (const ArtifactLink* link : links) {
            const Artifact& item = artifacts.items[link->artifact];
            if ((item.kind == "ethos-u-stream") != blobs) continue;
            const QString strength = strengthOf(link->exact);
            entries.push_back(
                {&item, mark, strength, tr("The link is %1: %2.").arg(strength, toQt(link->basis)), link->sections});
        }
    }
    // Loose tensors and traces have no ops that a file could be linked to, and a log's totals bear on every op.
    for (int i = 0; i < std::ssize(artifacts.items); ++i) {
        const Artifact& item = artifacts.items[i];
        const bool wanted = all_->isChecked() || capture.kind != Capture::Kind::Dump ||
                            (item.path == capture.files.dump && item.part.empty());
        if (wanted && std::ranges::count(links, i, &ArtifactLink::artifact) == 0)
            entries.push_back({&item, mark, tr("none"), tr("It is not linked to this op.")});
    }
    return entries;
}

void ArtifactsPanel::showRow() {
    const DocumentHandle& document = session_.document();
    std::vector<Entry> entries;
    std::array<const std::vector<VelaLayer>*, 2> layers{};
    for (const int side : {1, 0}) {
        for (Entry& entry : document && document->sides[side] ? entriesOf(side) : std::vector<Entry>()) {
            if (!layers[side]) layers[side] = entry.artifact->as<std::vector<VelaLayer>>();
            entries.push_back(std::move(entry));
        }
    }
    if (layers[0] && layers[1]) entries.push_back(velaComparison(*layers[0], *layers[1]));
    setEntries(std::move(entries), document,
               document && !document->sides[1]->artifacts.items.empty()
                   ? tr("Nothing is linked to this op. Select a delegate call, or tick the box above.")
                   : tr("No artifacts were found. For Arm, export with dump_intermediate_artifacts_to() and put that "
                        "folder beside the dump. For a GPU, put the profiler's trace there."));
}

}  // namespace etscope
