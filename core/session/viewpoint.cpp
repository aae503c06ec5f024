#include "core/session/viewpoint.h"

#include "core/formats/text/json_writer.h"
#include "core/session/stored_fields.h"

namespace etscope {
namespace {

constexpr std::array<std::string_view, 3> trialNames = {"float", "cure", "range"};
constexpr std::array<std::string_view, 3> mixNames = {"beside", "flicker", "wipe"};

HeatmapState readHeatmap(const Fields& fields) {
    HeatmapState state{fields.text("tensor"),
                       fields.word("metric", errorMetricFromName).value_or(ErrorMetric::Absolute),
                       fields.flag("logarithmic"), fields.word("view_as", dtypeFromName)};
    if (fields.has("slice")) {
        const Fields slice = fields["slice"];
        state.slice = SliceSpec{slice.index("rows", -1).value_or(-1), slice.index("columns", -1).value_or(-1),
                                slice.index("sheet", -1).value_or(-1), slice.integers("index").value_or(Shape())};
    }
    state.zoom = std::max(1.0, fields.amount("zoom").value_or(1));
    state.centre = fields.pair("centre").value_or(state.centre);
    state.valueRange = fields.pair("value_range");
    state.errorRange = fields.pair("error_range");
    state.picked = fields.integers("picked");
    state.marksClipped = fields.flag("mark_clipped");
    state.form = fields.text("form");
    const auto mode = fields.word("sides", [](std::string_view name) { return kindIn<SideMix::Mode>(mixNames, name); });
    state.mix = {mode.value_or(SideMix::Mode::Beside), fields.flag("shows_reference"),
                 std::min(1.0, fields.amount("divider").value_or(state.mix.divider))};
    state.locked = fields.flag("locked");
    return state;
}

}  // namespace

Viewpoint readViewpoint(const Fields& fields) {
    const Fields timeline = fields["timeline"];
    const Fields graph = fields["graph"];
    const Fields table = fields["table"];
    Viewpoint viewpoint{
        fields.text("selection"),
        {timeline.pair("range"), timeline.flag("all_runs"), timeline.text("colouring"), timeline.flag("aligned")},
        readHeatmap(fields["heatmap"]),
        {{},
         graph.text("colouring"),
         graph.text("feeding"),
         graph.amount("zoom").value_or(0),
         graph.pair("centre").value_or(std::array{0.0, 0.0})},
        {table.text("filter"), table.text("grouping"), table.flag("reference_ops")},
        fields.text("view")};
    viewpoint.run = fields.index("step");
    viewpoint.layer = fields["quantisation"].text("layer");
    viewpoint.layerInput = fields["quantisation"].index("input");
    viewpoint.layerChart = fields["quantisation"].text("chart");
    for (const Json& item : fields["quantisation"].list("trials")) {
        const Fields trial(item);
        const auto kind =
            trial.word("kind", [](std::string_view name) { return kindIn<QuantTrial::Kind>(trialNames, name); });
        viewpoint.trials.push_back({trial.text("layer"), kind.value_or(QuantTrial::Kind::Float),
                                    trial.pair("range").value_or(std::array{0.0, 0.0})});
    }
    if (graph.has("unfolded")) viewpoint.graph.unfolded.emplace();
    for (const Json& key : graph.list("unfolded")) viewpoint.graph.unfolded->emplace_back(key.text());
    return viewpoint;
}

void writeViewpoint(JsonWriter& out, const Viewpoint& viewpoint) {
    const HeatmapState& heatmap = viewpoint.heatmap;
    out.field("selection", viewpoint.selection);
    out.field("view", viewpoint.view);
    out.field("step", viewpoint.run);
    out.object("timeline", [&] {
        out.field("range", viewpoint.timeline.range);
        out.field("all_runs", viewpoint.timeline.allRuns);
        out.field("colouring", viewpoint.timeline.colouring);
        out.field("aligned", viewpoint.timeline.aligned);
    });
    out.object("heatmap", [&] {
        out.field("tensor", heatmap.tensor);
        out.field("metric", nameOf(heatmap.metric));
        out.field("logarithmic", heatmap.logarithmic);
        if (heatmap.viewAs) out.field("view_as", nameOf(*heatmap.viewAs));
        if (heatmap.slice) {
            out.object("slice", [&] {
                out.field("rows", heatmap.slice->rows);
                out.field("columns", heatmap.slice->columns);
                out.field("sheet", heatmap.slice->sheet);
                out.field("index", heatmap.slice->index);
            });
        }
        out.field("zoom", heatmap.zoom);
        out.field("centre", heatmap.centre);
        out.field("value_range", heatmap.valueRange);
        out.field("error_range", heatmap.errorRange);
        out.field("picked", heatmap.picked);
        out.field("mark_clipped", heatmap.marksClipped);
        out.field("form", heatmap.form);
        out.field("sides", mixNames[static_cast<std::size_t>(heatmap.mix.mode)]);
        out.field("shows_reference", heatmap.mix.showsReference);
        out.field("divider", heatmap.mix.divider);
        out.field("locked", heatmap.locked);
    });
    out.object("graph", [&] {
        out.field("unfolded", viewpoint.graph.unfolded);
        out.field("colouring", viewpoint.graph.colouring);
        out.field("feeding", viewpoint.graph.feeding);
        out.field("zoom", viewpoint.graph.zoom);
        out.field("centre", viewpoint.graph.centre);
    });
    out.object("quantisation", [&] {
        out.field("layer", viewpoint.layer);
        out.field("input", viewpoint.layerInput);
        out.field("chart", viewpoint.layerChart);
        out.objects("trials", viewpoint.trials, [&](const QuantTrial& trial) {
            out.field("layer", trial.layer);
            out.field("kind", trialNames[static_cast<std::size_t>(trial.kind)]);
            if (trial.kind == QuantTrial::Kind::Dragged) out.field("range", trial.range);
        });
    });
    out.object("table", [&] {
        out.field("filter", viewpoint.table.filter);
        out.field("grouping", viewpoint.table.grouping);
        out.field("reference_ops", viewpoint.table.referenceOps);
    });
}

}  // namespace etscope
