#include "core/report/json_report.h"

#include <algorithm>
#include <numeric>

#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/export_graph.h"
#include "core/formats/executorch/run_facts.h"
#include "core/formats/text/json_writer.h"
#include "core/report/kernel_report.h"
#include "core/report/program_report.h"
#include "core/report/quant_report.h"
#include "core/report/tokens_report.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

std::vector<int> indices(std::size_t count) {
    std::vector<int> all(count);
    std::iota(all.begin(), all.end(), 0);
    return all;
}

std::optional<std::string_view> verdictName(Verdict verdict) {
    return when<std::string_view>(verdict != Verdict::NothingCompared, verdict == Verdict::Pass ? "pass" : "fail");
}

std::optional<std::string> nodeName(const Capture& capture, OpRef op) {
    return op.inner ? std::optional(nodeOf(capture, op.id(capture))->name) : std::nullopt;
}

void writeOp(JsonWriter& out, const Capture& capture, OpRef op, const Source* source = nullptr) {
    out.field("method", methodName(capture, capture.runs[op.run].method));
    out.field("instruction", capture.instructionOf(op.in(capture)));
    out.field("name", nameOf(capture, op));
    writeSource(out, source ? source : sourceOf(capture, op));
}

void writeCase(JsonWriter& out, const CaseChoice& choice) {
    out.field("case", choice.index);
    out.field("case_basis", nameOf(choice.basis));
}

void writeTensorPair(JsonWriter& out, const TensorPair& pair) {
    const TensorDiff& diff = pair.diff;
    out.field("status", diff.compared()                             ? "compared"
                        : diff.status == TensorDiff::Status::NoData ? "no-data"
                                                                    : "shape-mismatch");
    out.field("passes", when(diff.status != TensorDiff::Status::NoData, diff.passes()));
    out.field("reference_dtype", when(pair.reference.isKnown(), nameOf(pair.reference.dtype())));
    out.field("target_dtype", when(pair.target.isKnown(), nameOf(pair.target.dtype())));
    out.field("reference_shape", when(pair.reference.isKnown(), pair.reference.shape()));
    out.field("target_shape", when(pair.target.isKnown(), pair.target.shape()));
    const auto figure = [&](std::string_view name, auto content) { out.field(name, when(diff.compared(), content)); };
    const auto index = [&](std::string_view name, std::int64_t at) {
        out.field(name, when(at >= 0, unravel(at, pair.target.shape())));
    };
    figure("max_abs", diff.maxAbs);
    index("max_abs_index", diff.maxAbsAt);
    figure("mean_abs", diff.meanAbs);
    figure("max_rel", diff.maxRel);
    index("max_rel_index", diff.maxRelAt);
    figure("mean_rel", diff.meanRel);
    figure("l1", diff.l1);
    figure("mse", diff.mse);
    figure("snr_db", diff.snrDb);
    figure("cosine", diff.cosine);
    figure("elements", diff.count);
    figure("mismatches", diff.mismatches);
    figure("reference_nans", diff.referenceNans);
    figure("reference_infs", diff.referenceInfs);
    figure("target_nans", diff.targetNans);
    figure("target_infs", diff.targetInfs);
    if (pair.reference.isSimulated()) out.field("reference_simulated", true);
    if (pair.target.isSimulated()) out.field("target_simulated", true);
    if (diff.tolerance.minSnr) out.field("min_snr_db", diff.tolerance.minSnr);
    if (diff.tolerance.maxKl) out.field("max_kl", diff.tolerance.maxKl);
    if (diff.tolerance.minTop1) out.field("min_top1", diff.tolerance.minTop1);
    out.field("rtol", diff.tolerance.rtol);
    out.field("atol", diff.tolerance.atol);
    figure("passing_rtol", diff.passingRtol);
    figure("passing_atol", diff.passingAtol);
    if (diff.nonFiniteMismatches > 0) {
        out.field("finite_max_abs", diff.finiteMaxAbs);
        out.field("finite_snr_db", diff.finiteSnrDb);
    }
    if (pair.step > 0) {
        out.field("step", pair.step);
        figure("max_steps", diff.maxAbs / pair.step);
    }
}

void writeRuns(JsonWriter& out, const Comparison& comparison) {
    const Capture& target = *comparison.target->capture;
    out.objects(
        "runs", std::span(comparison.runs).first(comparison.ran() ? comparison.runs.size() : 0),
        [&](const RunPair& pair) {
            if (comparison.reference) out.field("reference_run", pair.reference);
            out.field(comparison.reference ? "target_run" : "run", pair.target);
            out.field("method", methodName(target, target.runs[pair.target].method));
            writeCase(out, comparison.target->cases[pair.target]);
            if (!comparison.comparesOutputs()) return;
            out.field("verdict", verdictName(pair.verdict()));
            if (const std::string& problem = pair.whyNotHeld.empty() ? pair.problem : pair.whyNotHeld; !problem.empty())
                out.field("problem", problem);
            out.objects("outputs", pair.outputs, [&](const OutputPair& output) {
                out.field("name", outputName(target, pair.target, output.tensors.slot));
                writeTensorPair(out, output.tensors);
                if (!output.agreement) return;
                const Agreement& agreement = *output.agreement;
                out.object("agreement", [&] {
                    out.field("scores", agreement.scores);
                    out.field("positions", agreement.positions);
                    out.field("top1", agreement.top1);
                    out.field("top5", agreement.top5);
                    out.field("kl", agreement.kl);
                    out.field("first_difference", when(agreement.firstDifference >= 0, agreement.firstDifference));
                    out.field("reference_choice", when(agreement.firstDifference >= 0, agreement.referenceChoice));
                    out.field("target_choice", when(agreement.firstDifference >= 0, agreement.targetChoice));
                });
            });
        });
    out.object("unpaired_runs", [&] {
        out.field("reference", comparison.unpairedRuns[0]);
        out.field("target", comparison.unpairedRuns[1]);
    });
}

void writeCure(JsonWriter& out, const Cure& cure) {
    out.field("action", nameOf(cure.action));
    if (cure.action == Cure::Action::SetRange) out.field("range", cure.range);
    if (cure.action == Cure::Action::SetBits) out.field("bits", cure.bits);
    if (cure.action == Cure::Action::ShrinkMask) out.field("value", cure.value);
    out.field("gain_db", when(!std::isnan(cure.gain), cure.gain));
}

void writeCoverage(JsonWriter& out, const Diagnosis& diagnosis) {
    const ReplayCoverage& coverage = diagnosis.coverage();
    out.field("replayed", coverage.replayed);
    out.field("total", coverage.total);
    out.object("judged", [&] {
        out.field("ops", coverage.ops);
        out.field("work", coverage.work);
    });
    out.objects("not_replayed", coverage.skipped, [&](const SkippedOp& skipped) {
        writeOp(out, *diagnosis.target->capture, skipped.op);
        out.field("run", skipped.op.run);
        out.field("reason", skipped.reason);
    });
}

void writeSuspects(JsonWriter& out, const Diagnosis& diagnosis) {
    const std::vector<std::string> kernels = suspectKernels(diagnosis);
    out.objects("suspects", diagnosis.suspects, [&](const Suspect& suspect) {
        const Capture& target = *diagnosis.target->capture;
        const Source source = suspectSource(diagnosis, suspect);
        if (suspect.isSpread()) {
            out.field("method", methodName(target, target.runs[suspect.op.run].method));
            out.field("instruction", std::nullopt);
            out.field("name", std::nullopt);
            writeSource(out, &source);
        } else {
            writeOp(out, target, suspect.op, &source);
        }
        if (!source.userFrame()) out.field("source", std::nullopt);
        out.field("node", nodeName(target, suspect.op));
        out.objects("candidates", suspect.candidates, [&](OpRef op) {
            out.field("instruction", op.in(target).instruction);
            out.field("node", nodeName(target, op));
            out.field("name", nameOf(target, op));
            writeSource(out, sourceOf(target, op));
        });
        out.field("run", when(diagnosis.ran(), suspect.op.run));
        out.field("first_run", when(diagnosis.ran(), suspect.firstRun));
        const std::string& kernel = kernels[&suspect - diagnosis.suspects.data()];
        out.field("kernel", when(!kernel.empty(), kernel));
        out.field("stage", nameOf(suspect.stage));
        out.field("cause", nameOf(suspect.cause.kind));
        out.field("evidence", suspect.cause.evidence);
        std::vector<Cure> cures = suspect.cause.otherCures;
        if (suspect.cause.cure) cures.insert(cures.begin(), suspect.cause.cure);
        out.field("cure", when(!cures.empty(), cureSentence(suspect.cause)));
        out.objects("cures", cures, [&](const Cure& each) { writeCure(out, each); });
        out.field("basis", nameOf(suspect.basis));
        out.field("side", suspect.inReference ? "reference" : "target");
        out.field("relative_error", suspect.error);
        out.objects("region", suspect.cause.region, [&](const Box& box) {
            out.field("begin", box.begin);
            out.field("end", box.end);
        });
    });
}

void writePairs(JsonWriter& out, const Comparison& comparison) {
    const std::array sides = {comparison.reference->capture.get(), comparison.target->capture.get()};
    const auto writePair = [&](const OpPair& op) {
        out.field("method", methodName(*sides[1], sides[1]->runs[op.target.run].method));
        out.field("reference", sides[0]->instructionOf(op.reference.in(*sides[0])));
        out.field("target", sides[1]->instructionOf(op.target.in(*sides[1])));
        out.field("occurrence", op.target.in(*sides[1]).occurrence);
        out.field("reference_name", nameOf(*sides[0], op.reference));
        out.field("target_name", nameOf(*sides[1], op.target));
        out.field("reference_run", op.reference.run);
        out.field("target_run", op.target.run);
        out.field("basis", nameOf(op.basis));
        out.field("folded", op.folded);
        out.objects("errors", op.errors, [&](const auto& each) {
            out.field("run", each.first);
            out.field("relative_error", each.second);
        });
        out.objects("tensors", op.tensors, [&](const TensorPair& pair) { writeTensorPair(out, pair); });
    };
    out.objects("ops", comparison.ops, writePair);
    out.objects("inner_ops", comparison.innerOps, [&](const OpPair& op) {
        out.field("reference_node", nodeName(*sides[0], op.reference));
        out.field("target_node", nodeName(*sides[1], op.target));
        writeSource(out, sourceOf(*sides[1], op.target));
        writePair(op);
    });
    out.object("coverage", [&] {
        for (const int side : {0, 1}) {
            out.object(side == 0 ? "reference" : "target", [&] {
                out.field("total", comparison.opCounts[side]);
                out.field("matched", comparison.opCounts[side] - std::ssize(comparison.unmatched[side]));
                out.objects("unmatched", comparison.unmatched[side], [&](OpRef op) { writeOp(out, *sides[side], op); });
            });
        }
    });
    out.objects("weights", comparison.weights, [&](const WeightPair& weight) {
        out.field("name", weight.name);
        out.field("instruction", weight.reader.in(*sides[1]).instruction);
        out.field("change", weight.change);
        writeTensorPair(out, weight.tensors);
    });
    out.objects("backend_tensors", comparison.backendTensors, [&](const BackendPair& pair) {
        out.field("name", pair.name);
        out.field("instruction", pair.op.in(*sides[1]).instruction);
        out.field("run", pair.op.run);
        writeTensorPair(out, pair.tensors);
    });
    const auto instructions = [&](int side, const std::vector<OpRef>& ops) {
        std::vector<int> ids;
        ids.reserve(ops.size());
        for (const OpRef op : ops) ids.push_back(op.in(*sides[side]).instruction);
        return ids;
    };
    out.objects("time", comparison.times, [&](const TimeComparison& time) {
        out.field("method", methodName(*sides[1], time.method));
        writeChange(out, time.whole);
        out.field("logs_tensors", time.logsTensors);
        writeSplit(out, "reference_split", time.splits[0]);
        writeSplit(out, "target_split", time.splits[1]);
        out.objects("ops", time.groups, [&](const TimeGroup& group) {
            out.field("reference", instructions(0, group.reference));
            out.field("target", instructions(1, group.target));
            writeChange(out, group.time);
        });
    });
}

}  // namespace

std::optional<std::string> methodName(const Capture& capture, int method) {
    return method < 0 ? std::nullopt : std::optional(capture.methods[method].name);
}

void writeCapture(JsonWriter& out, const Capture& capture) {
    out.field("label", capture.label);
    out.objects("files", capture.files.listed(), [&](const auto& file) {
        out.field("role", file.first);
        out.field("path", file.second.string());
    });
    out.field("recovered", capture.recovered);
    out.field("time_unit", nameOf(capture.timeUnit));
    out.field("time_unit_guessed", !capture.knowsTimeUnit());
    if (capture.runFacts) writeDeviceFields(out, *capture.runFacts);
}

void writeSource(JsonWriter& out, const Source* source) {
    if (source && source->hasModule) out.field("module", source->module);
    if (const SourceFrame* frame = source ? source->userFrame() : nullptr) {
        out.object("source", [&] {
            out.field("file", frame->file);
            out.field("line", frame->line);
        });
    }
}

void writeLiteral(JsonWriter& out, const Literal& literal) {
    std::visit(
        [&](const auto& value) {
            using Type = std::decay_t<decltype(value)>;
            if constexpr (std::is_same_v<Type, UnknownLiteral>) {
                out.field("unknown", true);
            } else if constexpr (std::is_same_v<Type, std::monostate>) {
                out.field("value", std::nullopt);
            } else {
                out.field("value", value);
            }
        },
        literal);
}

void writeSplit(JsonWriter& out, std::string_view name, const TimeSplit& split) {
    out.object(name, [&] {
        out.field("runs", split.runs);
        out.field("total", split.total);
        for (std::size_t i = 0; i < split.parts.size(); ++i) out.field(TimeSplit::names[i], split.parts[i]);
    });
}

std::string jsonDocument(const JsonFields& body) {
    JsonWriter out;
    out.object([&] {
        out.field("schema", 1);
        body(out);
    });
    return out.text();
}

void writeFindings(JsonWriter& out, const Findings& findings) {
    out.objects("findings", findings, [&](const Finding& finding) {
        out.field("code", nameOf(finding.code));
        out.field("severity", nameOf(finding.severity));
        out.field("message", finding.message);
        if (!finding.fix.empty()) out.field("fix", finding.fix);
        if (finding.side) out.field("side", *finding.side == Reference ? "reference" : "target");
        if (finding.run) out.field("run", *finding.run);
        if (finding.instruction) out.field("instruction", *finding.instruction);
    });
}

void writeChange(JsonWriter& out, const TimeChange& change) {
    const auto figure = [&](std::string_view name, double content) {
        out.field(name, when(!std::isnan(content), content));
    };
    out.field("verdict", nameOf(change.verdict));
    figure("reference_p50", change.reference);
    figure("target_p50", change.target);
    figure("change", change.change);
    figure("low", change.low);
    figure("high", change.high);
}

std::string infoJson(const CaptureInfo& info) {
    const Study& study = *info.study;
    const Health& health = info.health;
    const Inventory* inventory = info.inventory.get();
    const Capture& capture = *study.capture;
    return jsonDocument([&](JsonWriter& out) {
        writeCapture(out, capture);
        writeMethods(out, capture, inventory);
        if (inventory) writeProgram(out, capture, *inventory);
        if (capture.kind == Capture::Kind::Tensors) {
            out.objects("tensors", capture.runs[0].steps, [&](const Step& step) {
                const Tensor& tensor = capture.runs[0].outputsOf(step)[0];
                out.field("name", capture.nameOf(step));
                out.field("dtype", when(tensor.isKnown(), nameOf(tensor.dtype())));
                out.field("shape", when(tensor.isKnown(), tensor.shape()));
            });
        }
        out.objects("runs", indices(capture.runs.size()), [&](int index) {
            const Run& run = capture.runs[index];
            out.field("method", methodName(capture, run.method));
            out.field("method_guessed", run.methodGuessed);
            writeCase(out, study.cases[index]);
            out.field("complete", run.complete);
            out.field("duration", when(run.isTimed(), run.duration()));
            out.field("ops", run.steps.size());
            out.field("tensors", run.tensors.size());
            out.field("outputs", run.outputs.size());
            out.field("equal_to", when(health.equalTo[index] >= 0, health.equalTo[index]));
        });
        out.objects("loads", capture.loads, [&](const Run& load) { out.field("duration", load.duration()); });
        out.objects("totals", capture.totals, [&](const auto& total) {
            out.field("name", total.first);
            out.field("value", total.second);
        });
        writeFindings(out, health.findings);
    });
}

std::string diagnosisJson(const Diagnosis& diagnosis, const JsonFields& more) {
    const Capture& target = *diagnosis.target->capture;
    return jsonDocument([&](JsonWriter& out) {
        out.field("verdict", verdictName(diagnosis.verdict()));
        out.field("reason", nameOf(diagnosis.reason));
        out.field("summary", headline(diagnosis));
        if (!diagnosis.shortfall.empty()) out.field("error", diagnosis.shortfall);
        out.objects("stages", diagnosis.stages, [&](const StageCheck& check) {
            out.field("name", nameOf(check.stage));
            out.field("status", nameOf(check.status));
            out.field("reason", check.reason);
        });
        if (diagnosis.reference) out.object("reference", [&] { writeCapture(out, *diagnosis.reference->capture); });
        out.object("target", [&] { writeCapture(out, target); });
        if (diagnosis.comparesOutputs()) {
            out.field("preset", nameOf(diagnosis.options.tolerance.presetInUse()));
            out.field("first_bad_run", when(diagnosis.firstBadRun() >= 0, diagnosis.firstBadRun()));
        }
        if (const OutputPair* first = diagnosis.firstBadLayer())
            out.field("first_bad_layer", outputName(target, diagnosis.runs[0].target, first->tensors.slot));
        writeGeneration(out, diagnosis);
        if (diagnosis.kind != Comparison::Kind::Unquantised) writeRuns(out, diagnosis);
        out.objects("partitions", diagnosis.partitions(), [&](const PartitionCheck& check) {
            writeOp(out, target, check.op);
            out.field("agrees", check.agrees);
            out.field("relative_error", when(check.agrees.has_value(), check.relativeError));
            out.field("reason", when(!check.agrees, check.reason));
        });
        writeSuspects(out, diagnosis);
        if (diagnosis.reference) writePairs(out, diagnosis);
        if (diagnosis.reference) writeKernels(out, diagnosis);
        if (diagnosis.kind == Comparison::Kind::Replay || diagnosis.options.thorough) writeCoverage(out, diagnosis);
        if (diagnosis.quantisation() && (diagnosis.kind == Comparison::Kind::Unquantised || diagnosis.options.thorough))
            writeQuantisation(out, *diagnosis.quantisation());
        if (const std::shared_ptr<const Inventory>& inventory = diagnosis.evidence->program.inventory;
            inventory && target.files.dump.empty()) {
            writeMethods(out, target, inventory.get());
            writeProgram(out, target, *inventory);
        }
        out.field("passed", isAccepted(diagnosis.ruling.verdict));
        if (more) more(out);
        writeFindings(out, findingsOf(diagnosis));
    });
}

std::string errorJson(std::string_view message) {
    return jsonDocument([&](JsonWriter& out) { out.field("error", message); });
}

}  // namespace etscope
