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
    connect(this, &ArtifactBrowser::opPicked, this, &ArtifactsPanel::selectOp);
    connect(this, &ArtifactBrowser::failed, &session, &Session::failed);
}

bool ArtifactsPanel::applies(const Document& document) const {
    return std::ranges::any_of(document.sides, [](const auto& side) { return side && !side->artifacts.items.empty(); });
}

Picture ArtifactsPanel::picture() {
    const Section* section = preview().current();
    if (!section || section->table.rows.empty() || (current() && !current()->text.empty())) return {};
    constexpr int mostRowsDrawn = 40;
    Table table = preview().rowsInSight(mostRowsDrawn);
    QStringList caption = {
        current() ? tr("%1, from %2").arg(toQt(section->title), toQt(titleOf(*current()))) : toQt(section->title),
        contextLine(session_), toQt(section->note)};
    if (table.rows.size() < section->table.rows.size())
        caption << tr("These are %1 of its %2 rows.").arg(table.rows.size()).arg(section->table.rows.size());
    caption.removeAll(QString());
    return tablePicture(std::move(table), font(), std::move(caption));
}

void ArtifactsPanel::selectOp(Side side, OpId op) {
    const OpRows& rows = session_.document()->rows;
    int row = rows.find(side, op.method, op.instruction, 0, op.inner);
    if (row < 0) row = rows.find(side, op.method, op.instruction);
    if (row >= 0) session_.select(row);
}

std::vector<ArtifactBrowser::Entry> ArtifactsPanel::entriesOf(Side side, bool all) const {
    const Document& document = *session_.document();
    const Artifacts& artifacts = document.sides[side]->artifacts;
    const Capture& capture = *document.rows.capture(side);
    const OpRef op = session_.row() < 0 ? OpRef() : document.rows[session_.row()].ops[side];
    const OpId id = op.exists() ? op.id(capture) : OpId();
    std::vector<const ArtifactLink*> links = op.exists() ? artifacts.linksOf(id) : std::vector<const ArtifactLink*>();
    // What has the most to say comes first, and the order is the same for every op of a partition.
    const std::vector<const ArtifactLink*> ofCall = artifacts.linksOf(id.method, id.instruction);
    std::ranges::stable_sort(links, {}, [&](const ArtifactLink* link) {
        return std::pair(artifacts.items[link->artifact].kind == "ethos-u-stream",
                         std::ranges::find(ofCall, link->artifact, &ArtifactLink::artifact) - ofCall.begin());
    });
    const int mark = document.sides[Reference] ? side : -1;
    std::vector<Entry> entries;
    for (const ArtifactLink* link : links) {
        const Artifact& item = artifacts.items[link->artifact];
        const QString strength = strengthOf(link->exact);
        // A table that knows its rows' ops is shown whole, with this op's marked.
        const bool marks = std::ranges::any_of(item.sections, [](const Section& part) { return !part.ops.empty(); });
        entries.push_back({&item, mark, strength, tr("The link is %1: %2.").arg(strength, toQt(link->basis)),
                           marks ? std::vector<Section>() : link->sections, side, id});
    }
    // Loose tensors and traces have no ops that a file could be linked to, and a log's totals bear on every op.
    for (int i = 0; i < std::ssize(artifacts.items); ++i) {
        const Artifact& item = artifacts.items[i];
        const bool wanted = all || document.rows.size() == 0 || capture.kind != Capture::Kind::Dump ||
                            (item.path == capture.files.dump && item.part.empty());
        if (!wanted || std::ranges::count(links, i, &ArtifactLink::artifact) > 0) continue;
        QStringList others;
        for (const ArtifactLink& link : artifacts.links) {
            if (link.artifact == i) others << QString("#%1, %2").arg(link.instruction).arg(strengthOf(link.exact));
        }
        entries.push_back({.artifact = &item,
                           .side = mark,
                           .link = others.isEmpty() ? tr("none") : others.join("; "),
                           .basis = tr("It is not linked to this op."),
                           .owner = side,
                           .isLinked = false});
    }
    return entries;
}

std::vector<ArtifactBrowser::Entry> ArtifactsPanel::entriesOfBothSides(bool all) const {
    const DocumentHandle& document = session_.document();
    std::vector<Entry> entries;
    std::array<std::optional<Entry>, 2> tables;
    for (const Side side : {Target, Reference}) {
        for (Entry& entry : document && document->sides[side] ? entriesOf(side, all) : std::vector<Entry>()) {
            if (!tables[side] && entry.artifact->as<std::vector<VelaLayer>>()) tables[side] = entry;
            entries.push_back(std::move(entry));
        }
    }
    if (!tables[Reference] || !tables[Target]) return entries;
    Entry both = velaComparison(*tables[Reference]->artifact->as<std::vector<VelaLayer>>(),
                                *tables[Target]->artifact->as<std::vector<VelaLayer>>());
    // Its first rows are the target's layers, in their order.
    if (const std::vector<Section>& own = tables[Target]->artifact->sections; !own.empty())
        both.sections[0].ops = own[0].ops;
    both.selected = tables[Target]->selected;
    entries.insert(document->ran() ? entries.end() : entries.begin(), std::move(both));
    return entries;
}

void ArtifactsPanel::showRow() {
    std::vector<Entry> entries = entriesOfBothSides(all_->isChecked());
    // An op with no files of its own would leave the panel empty, with no row to click.
    if (entries.empty()) entries = entriesOfBothSides(/*all=*/true);
    setEntries(std::move(entries), session_.document(),
               tr("No artifacts were found. For Arm, export with dump_intermediate_artifacts_to() and put that "
                  "folder beside the dump. For a GPU, put the profiler's trace there."));
}

}  // namespace etscope
