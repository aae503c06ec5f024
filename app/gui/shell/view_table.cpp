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

namespace etscope {
namespace {

template <typename Panel>
QWidget* makePanel(Workbench& workbench) {
    return new Panel(workbench.session);
}

}  // namespace

std::span<const ViewEntry> viewTable() {
    using enum ViewEntry::Place;
    static const std::vector<ViewEntry> table = {
        {"heatmap", "Tensor", Centre, makePanel<TensorPanel>},
        {"ops", "Ops", Left, makePanel<OpsPanel>},
        {"timeline", "Timeline", Top, makePanel<TimelinePanel>},
        {"graph", "Graph", Top, makePanel<GraphPanel>},
        {"profile", "Profile", Top, makePanel<ProfilePanel>},
        {"quantisation", "Quantisation", Top, makePanel<QuantPanel>},
        {"errors", "Error by op", Beside, makePanel<ErrorsPanel>},
        {"memory", "Memory by op", Beside, makePanel<MemoryPanel>},
        {"details", "Details", Right, makePanel<DetailsPanel>},
        {"source", "Source", Right, makePanel<SourcePanel>},
        {"time", "Time", Right, makePanel<TimePanel>},
        {"findings", "Findings", Right, makePanel<FindingsPanel>},
        {"notes", "Notes", Right, makePanel<NotesPanel>},
        {"tokens", "Tokens", Top, makePanel<TokensPanel>},
        {"artifacts", "Artifacts", Centre, makePanel<ArtifactsPanel>},
        {"overview", "Overview", Centre, makePanel<OverviewPanel>},
        {"plots", "Plots of the tensor", Part,
         [](Workbench& workbench) -> QWidget* { return workbench.panel<TensorPanel>().plotsView(); }},
    };
    return table;
}

}  // namespace etscope
