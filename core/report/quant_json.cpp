#include <cmath>

#include "core/formats/text/json_writer.h"
#include "core/report/quant_report.h"
#include "core/report/recipe_report.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

void writeFigure(JsonWriter& out, std::string_view name, double value) {
    out.field(name, when(!std::isnan(value), value));
}

void writeQuality(JsonWriter& out, const Quality& quality) {
    writeFigure(out, "snr_db", quality.snr);
    writeFigure(out, "kl", quality.kl);
    writeFigure(out, "top1_agreement", quality.agreement);
    writeFigure(out, "top1", quality.accuracy);
    writeFigure(out, "float_top1", quality.floatAccuracy);
}

void writeLayer(JsonWriter& out, const QuantReport& report, const QuantLayer& layer) {
    const auto figure = [&](std::string_view name, double value) { writeFigure(out, name, value); };
    const auto range = [&](std::string_view name, Range value) { out.field(name, when(!std::isnan(value[0]), value)); };
    out.field("module", layer.module);
    out.field("node", when(!layer.node.empty(), layer.node));
    out.field("instruction", report.model->graph().run->steps[layer.op.step].instruction);
    out.field("kind", layer.kind == QuantLayer::Kind::Weight ? "weight" : "activation");
    out.field("cause", layer.cause ? std::optional(nameOf(layer.cause->kind)) : std::nullopt);
    out.field("runs", layer.runs);
    figure("gain_db", layer.gain.decibels);
    range("gain_interval_db", layer.gain.interval);
    out.field("gain_is_significant", layer.gainIsSure);
    figure("alone_snr_db", layer.alone.snr);
    figure("alone_kl", layer.alone.kl);
    figure("alone_top1_flips", 1 - layer.alone.agreement);
    figure("clipped", layer.clipped);
    figure("snr_db", layer.ownSnr);
    out.field("scheme", layer.scheme);
    out.field("dynamic", layer.dynamic);
    out.field("members", layer.members);
    out.field("bits", layer.bits);
    figure("scale", layer.scale);
    figure("zero_point", layer.zeroPoint);
    range("allowed", layer.allowed);
    range("seen", layer.seen);
    out.field("levels", layer.levels);
    out.field("levels_used", when(layer.levelsUsed > 0, layer.levelsUsed));
    if (!layer.cause) return;
    out.field("cure", cureSentence(*layer.cause));
    figure("cure_gain_db", layer.cause->cure.gain);
    if (layer.kind == QuantLayer::Kind::Activation && layer.cure.kind == QuantChange::Kind::Refit)
        range("cure_range", layer.cure.range);
}

}  // namespace

void writeQuantisation(JsonWriter& out, const QuantReport& report) {
    constexpr std::size_t listedRuns = 20;
    out.object("simulation", [&] {
        out.field("runs", report.runs);
        writeQuality(out, report.quality);
        writeFigure(out, "sound_snr_db", report.soundSnr);
        writeFigure(out, "device_snr_db", report.deviceSnr);
        writeFigure(out, "reference_snr_db", report.referenceSnr);
        out.field("macs", report.macs);
        out.field("quantised_macs", report.quantisedMacs);
    });
    std::vector<std::size_t> worst = report.worstRuns();
    worst.resize(std::min(worst.size(), listedRuns));
    out.objects("worst_inputs", worst, [&](std::size_t run) {
        out.field("run", report.model->run(run).number);
        writeQuality(out, qualityOf({&report.losses[run], 1}));
    });
    out.objects("layers", report.layers, [&](const QuantLayer& layer) { writeLayer(out, report, layer); });
    if (report.layers[0].cause || report.narrowWeights > 0)
        out.object("cured", [&] { writeQuality(out, report.cured); });
    writeRecipe(out, recipeOfCures(report));
    if (!report.plan) return;
    out.object("leave_in_float", [&] {
        out.field("modules", report.plan->modules);
        out.objects("ranges", report.plan->ranges, [&](const QuantChange& change) {
            out.field("layer", change.layer);
            out.field("range", change.range);
        });
        writeQuality(out, report.plan->quality);
        out.field("reached", report.plan->reached);
        out.field("macs", report.plan->macs);
        out.field("bytes", report.plan->bytes);
        writeRecipe(out, recipeOf(report, *report.plan));
    });
}

}  // namespace etscope
