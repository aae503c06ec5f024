#include "app/gui/panels/artifacts_panel.h"

#include <QCheckBox>
#include "core/report/artifact_report.h"
#include "widgets/table/section_view.h"
#include "widgets/table/table_picture.h"
#include "widgets/theme.h"

namespace etscope {

ArtifactsPanel::ArtifactsPanel(Session& session, QWidget* parent)
    : ArtifactsPanel(session, new QCheckBox(tr("Unlinked files too")), parent) {}

ArtifactsPanel::ArtifactsPanel(Session& session, QCheckBox* all, QWidget* parent)
    : ArtifactBrowser(all, parent), session_(session), all_(all) {
    connect(all_, &QCheckBox::toggled, this, &ArtifactsPanel::showRow);
    // An export that was not run is mostly opened for its files.
    connect(&session, &Session::documentChanged, this, [this](bool fresh) {
        const QSignalBlocker untilARowIsChosen(all_);
        if (fresh) all_->setChecked(!session_.document()->ran());
    });
    connect(&session, &Session::rowChanged, this, &ArtifactsPanel::showRow);
    connect(this, &ArtifactBrowser::failed, &session, &Session::failed);
}

bool ArtifactsPanel::applies(const Document& document) const {
    return std::ranges::any_of(document.sides, [](const auto& side) { return side && !side->artifacts.items.empty(); });
}

Picture ArtifactsPanel::picture() {
    const Section* section = preview().current();
    if (!section || section->table.rows.empty() || (current() && !current()->text.empty())) return {};
    Table table = preview().rowsInSight(40);
    QStringList caption = {
        current() ? tr("%1, from %2").arg(toQt(section->title), toQt(titleOf(*current()))) : toQt(section->title),
        contextLine(session_), toQt(section->note)};
    if (table.rows.size() < section->table.rows.size())
        caption << tr("These are %1 of its %2 rows.").arg(table.rows.size()).arg(section->table.rows.size());
    caption.removeAll(QString());
    return tablePicture(std::move(table), font(), std::move(caption));
}

std::vector<ArtifactBrowser::Entry> ArtifactsPanel::entriesOf(Side side) const {
    const Document& document = *session_.document();
    const Artifacts& artifacts = document.sides[side]->artifacts;
    const Capture& capture = *document.rows.capture(side);
    const OpRef op = session_.row() < 0 ? OpRef() : document.rows[session_.row()].ops[side];
    const auto links = op.exists() ? artifacts.linksOf(op.id(capture)) : std::vector<const ArtifactLink*>();
    const int mark = document.sides[Reference] ? side : -1;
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
        const bool wanted = all_->isChecked() || document.rows.size() == 0 || capture.kind != Capture::Kind::Dump ||
                            (item.path == capture.files.dump && item.part.empty());
        if (wanted && std::ranges::count(links, i, &ArtifactLink::artifact) == 0) {
            QStringList others;
            for (const ArtifactLink& link : artifacts.links) {
                if (link.artifact == i) others << QString("#%1, %2").arg(link.instruction).arg(strengthOf(link.exact));
            }
            entries.push_back(
                {&item, mark, others.isEmpty() ? tr("none") : others.join("; "), tr("It is not linked to this op.")});
        }
    }
    return entries;
}

void ArtifactsPanel::showRow() {
    const DocumentHandle& document = session_.document();
    std::vector<Entry> entries;
    std::array<const std::vector<VelaLayer>*, 2> layers{};
    for (const Side side : {Target, Reference}) {
        for (Entry& entry : document && document->sides[side] ? entriesOf(side) : std::vector<Entry>()) {
            if (!layers[side]) layers[side] = entry.artifact->as<std::vector<VelaLayer>>();
            entries.push_back(std::move(entry));
        }
    }
    if (layers[0] && layers[1])
        entries.insert(document->ran() ? entries.end() : entries.begin(), velaComparison(*layers[0], *layers[1]));
    setEntries(std::move(entries), document,
               document && !document->sides[Target]->artifacts.items.empty()
                   ? tr("Nothing is linked to this op. Select a delegate call, or tick the box above.")
                   : tr("No artifacts were found. For Arm, export with dump_intermediate_artifacts_to() and put that "
                        "folder beside the dump. For a GPU, put the profiler's trace there."));
}

}  // namespace etscope
