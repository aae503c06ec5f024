#include "app/gui/panels/artifacts_panel.h"
#include "app/gui/panels/chart_panels.h"
#include "app/gui/panels/details_panel.h"
#include "app/gui/panels/graph_panel.h"
#include "app/gui/panels/ops_panel.h"
#include "app/gui/panels/overview_panel.h"
#include "app/gui/panels/profile_panel.h"
#include "app/gui/panels/quant_panel.h"
#include "app/gui/panels/source_panel.h"
#include "app/gui/panels/tensor_panel.h"
#include "app/gui/panels/timeline_panel.h"
#include "app/gui/panels/tokens_panel.h"
#include "app/gui/shell/workbench.h"
#include "core/session/profiles.h"

namespace etscope {
namespace {

template <typename Panel>
QWidget* makePanel(Workbench& workbench) {
    return new Panel(workbench.session);
}

}  // namespace

std::vector<JobTab> jobsByUse(const Document& document) {
    using enum JobTab;
    const Diagnosis& diagnosis = document.diagnosis;
    const bool hasValues = std::ranges::any_of(document.target().runs, &Run::hasValues);
    const bool comparesPrograms = !document.ran() && document.sides[Reference];
    if (!diagnosis.suspects.empty() || (comparesPrograms && !diagnosis.weights.empty()))
        return {Accuracy, JobTab::Graph, Overview, Speed, JobTab::Artifacts};
    if (isAboutSpeed(document) && (document.ran() || comparesPrograms))
        return {Speed, JobTab::Artifacts, Overview, JobTab::Graph, Accuracy};
    if (hasValues || diagnosis.checkedAStage()) return {Accuracy, Speed, Overview, JobTab::Graph, JobTab::Artifacts};
    if (comparesPrograms || !document.target().program)
        return {JobTab::Graph, JobTab::Artifacts, Overview, Speed, Accuracy};
    return {Overview, JobTab::Graph, JobTab::Artifacts, Speed, Accuracy};
}

std::span<const ViewEntry> viewTable() {
    using enum ViewEntry::Place;
    using enum JobTab;
    static const std::vector<ViewEntry> table = {
        {"heatmap", "Tensor", Lower, makePanel<TensorPanel>, Accuracy},
        {"ops", "Ops", Left, makePanel<OpsPanel>},
        {"errors", "Error by op", Upper, makePanel<ErrorsPanel>, Accuracy, 0.28},
        {"quantisation", "Quantisation", Lower, makePanel<QuantPanel>, Accuracy},
        {"tokens", "Tokens", Upper, makePanel<TokensPanel>, Accuracy, 0.5},
        {"timeline", "Timeline", Upper, makePanel<TimelinePanel>, Speed, 0.42},
        {"profile", "Profile", Lower, makePanel<ProfilePanel>, Speed},
        {"graph", "Graph", Upper, makePanel<GraphPanel>, JobTab::Graph},
        {"artifacts", "Artifacts", Upper, makePanel<ArtifactsPanel>, JobTab::Artifacts},
        {"overview", "Files and program", Upper, makePanel<OverviewPanel>, Overview, 0.68},
        {"memory", "Memory by op", Lower, makePanel<MemoryPanel>, Overview},
        {"details", "Details", Right, makePanel<DetailsPanel>},
        {"source", "Source", Right, makePanel<SourcePanel>},
        {"time", "Time", Right, makePanel<TimePanel>},
        {"findings", "Findings", Right, makePanel<FindingsPanel>},
        {"notes", "Notes", Right, makePanel<NotesPanel>},
        {"plots", "Plots of the tensor", Part,
         [](Workbench& workbench) -> QWidget* { return workbench.panel<TensorPanel>().plotsView(); }, Accuracy},
    };
    return table;
}

}  // namespace etscope
