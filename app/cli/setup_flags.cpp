#include "app/cli/setup_flags.h"

#include <algorithm>

#include "core/base/text.h"

namespace etscope {
namespace {

void declareTensors(const Flags& flags, const std::string& prefix, TensorOptions& options) {
    flags.value(prefix + "dtype", "NAME", "The dtype of raw bytes", "a dtype, such as float32 or int8",
                [&options](const std::string& text) {
                    options.dtype = dtypeFromName(text);
                    return options.dtype.has_value();
                });
    flags.value(prefix + "shape", "SIZES", "Their shape", "of the form 1,3,224,224 or 1x3x224x224",
                [&options](const std::string& text) {
                    options.shape.emplace();
                    for (const std::string_view size : split(text, contains(text, "x") ? 'x' : ','))
                        options.shape->push_back(parseInteger(trimmed(size)).value_or(-1));
                    return std::ranges::all_of(*options.shape, [](std::int64_t size) { return size >= 0; });
                });
    flags.value(prefix + "quantised", "SCALE,ZERO", "The scale and zero point of loose tensors",
                "of the form 0.025,-128", [&options](const std::string& text) {
                    const auto parts = split(text, ',');
                    const auto zero = parts.size() == 2 ? parseInteger(parts[1]) : std::nullopt;
                    options.scale = zero ? parseReal(parts[0]) : std::nullopt;
                    options.zeroPoint = static_cast<double>(zero.value_or(0));
                    return options.scale && std::isfinite(*options.scale) && *options.scale > 0;
                });
    flags.flag(prefix + "nhwc", options.nhwc, "Loose tensors of rank 4 are stored as N, H, W, C");
    flags.flag(prefix + "recorded-outputs", options.recordedOutputs,
               "Take the ETRecord's reference outputs, not the dump");
}

void declareFiles(const Flags& flags, const std::string& prefix, const std::string& outputFlag,
                  CaptureRequest& request) {
    flags.path(prefix + "dump", request.files.dump, "The ETDump");
    flags.path(prefix + "buffer", request.files.buffer, "The debug buffer");
    flags.path(prefix + "program", request.files.program, "The .pte or .bpte");
    flags.path(prefix + "record", request.files.record, "The ETRecord");
    flags.path(prefix + "tokenizer", request.files.tokenizer, "A tokenizer.json, to show tokens as text");
    flags.paths(prefix + "data", request.files.data, "A .ptd with weights; repeat for more");
    flags.paths(prefix + "input", request.inputs,
                "A method input as .npy or raw bytes, or many in a folder or .npz; repeat in order");
    flags.paths(prefix + outputFlag, request.files.outputs,
                "What a device returned, with no dump: .npy, raw bytes, a folder, a .npz or a log; repeat in order");
    flags.choice(prefix + "time-unit", timeUnitNames, "What one tick is",
                 [&request](const std::string& name) { request.timeUnit = timeUnitFromName(name); });
    flags.choice(prefix + "precision", floatFormatNames, "What its delegate calls compute floats in",
                 [&request](const std::string& name) { request.precision = floatFormatFromName(name); });
    flags.paths(prefix + "artifacts", request.artifacts, "A folder or file of Arm or GPU artifacts; repeat for more");
    declareTensors(flags, prefix, request.tensors);
}

std::optional<ManualMatch> parseMatch(const std::string& text, bool matched) {
    const auto parts = split(text, ':');
    if (parts.size() != 2) return std::nullopt;
    const std::optional<OpAddress> left = OpAddress::parse(parts[0]);
    const std::optional<OpAddress> right = OpAddress::parse(parts[1]);
    if (!left || !right || !left->node.empty() || !right->node.empty()) return std::nullopt;
    return ManualMatch{*left->instruction, *right->instruction, matched,
                       right->method.empty() ? left->method : right->method};
}

}  // namespace

void SetupFlags::declareCapture(const Flags& flags) {
    flags.path("CAPTURE", target.path, "A folder, or any one file of the capture").required();
    declareParts(flags, /*twoCaptures=*/false);
}

void SetupFlags::declareParts(const Flags& flags, bool twoCaptures) {
    const Flags parts = flags.under(twoCaptures ? "The target's parts, where they are not found or are guessed wrongly"
                                                : "Parts, where they are not found or are guessed wrongly");
    declareFiles(parts, "--", writesOutput ? "device-output" : "output", target);
    parts.path("--labels", target.labels, "The right class of each input, as .npy or one on each line");
    parts.path("--log", target.log, "What the runtime said: logcat, Xcode's console or standard error");
    parts.paths("--runtime", target.runtimes,
                "A runtime's library, a folder of them, or an APK or AAR; repeat for more");
    parts.text("--method", target.method, "The method, where a run fits several");
    parts.index("--case", target.testCase, "The bundled test case that every run ran");
    if (twoCaptures) declareFiles(flags.under("The reference's parts"), "--reference-", "output", reference);
}

void SetupFlags::declareRun(const Flags& flags) {
    flags.index("--run", run, "Only the N-th run, from 0");
}

void SetupFlags::declareMinJudged(const Flags& flags) {
    flags.amount("--min-judged", options.minJudged, "Exit 2 if a smaller share of the work was judged (0.9)", 1);
}

void SetupFlags::declareTolerances(const Flags& flags) {
    const Flags group = flags.under("Tolerances");
    TolerancePolicy& policy = options.tolerance;
    group.choice("--preset", presetNames, "Whose rule and defaults to use (auto)",
                 [&policy](const std::string& name) { policy.preset = presetFromName(name); });
    group.amount("--rtol", policy.rtol, "Allowed error as a share of the reference");
    group.amount("--atol", policy.atol, "Allowed absolute error");
    group.amount("--min-snr", policy.minSnr, "Least SNR in dB; alone, it replaces the tolerance of each element");
    group.amount("--max-kl", policy.maxKl, "For scores: the most KL divergence in any run, in nats");
    group.amount("--min-top1", policy.minTop1, "For scores: the least share of positions with the same best choice", 1);
    group.amount("--qtol", policy.qtol, "Quantisation steps to add to atol");
}

void SetupFlags::declarePairing(const Flags& flags) {
    flags.flag("--swapped", swapped, "In a failed Arm test's folder, each tensor has the other's name");
    flags.index("--reference-run", options.referenceRun, "Only this run of the reference");
    flags.index("--target-run", options.targetRun, "Only this run of the target");
    for (const bool matched : {true, false}) {
        flags.values(matched ? "--match" : "--unmatch", "REF:TARGET",
                     matched ? "Compare these two instructions; repeat for more" : "Do not compare these two",
                     "of the form 7:28, or decode#7:28 for one method", [this, matched](const std::string& text) {
                         const std::optional<ManualMatch> match = parseMatch(text, matched);
                         if (match) options.manualMatches.push_back(*match);
                         return match.has_value();
                     });
    }
}

void SetupFlags::declareRules(const Flags& flags) {
    const Flags group = flags.under("Known exceptions");
    group.path("--rules", rules, "A matrix file, or one with only rules");
    group.text("--model", subject.model, "The model's name in those rules").needs("--rules");
    group.text("--device", subject.device, "The device's name").needs("--rules");
    group
        .values("--tag", "TEXT", "A tag of the device; repeat for more", "",
                [this](const std::string& tag) {
                    subject.tags.push_back(tag);
                    return true;
                })
        .needs("--rules");
}

void SetupFlags::declareCheckout(const Flags& flags) {
    flags.path("--executorch", checkout, "An ExecuTorch checkout, for the sources of shaders");
}

std::optional<CaptureRequest> SetupFlags::referenceRequest() const {
    if (reference.path.empty()) return std::nullopt;
    CaptureRequest request = reference;
    request.method = target.method;
    request.testCase = target.testCase;
    if (!request.timeUnit) request.timeUnit = target.timeUnit;
    // Two files of raw bytes are described once.
    if (!request.tensors.dtype && request.path.extension() == target.path.extension() && !isFolder(request.path)) {
        request.tensors.dtype = target.tensors.dtype;
        request.tensors.shape = target.tensors.shape;
    }
    return request;
}

Setup SetupFlags::alone(Comparison::Kind kind) const {
    Setup result{kind, {}, target, options, rules, subject.model, subject.device, subject.tags};
    if (!options.targetRun) result.options.targetRun = run;
    return result;
}

Setup SetupFlags::setup() const {
    Setup result = alone(Comparison::Kind::Captures);
    result.reference = referenceRequest();
    if (!result.reference) {
        const Setup lone = setupOf(target, result.options, swapped);
        result.kind = lone.kind;
        result.reference = lone.reference;
        result.target = lone.target;
        result.options = lone.options;
    } else if (!options.referenceRun) {
        result.options.referenceRun = run;
    }
    return result;
}

void declareAll(const Flags& flags, bool& all) {
    flags.flag("--all", all, "List everything, not just what matters most");
}

void declareBudget(const Flags& flags, Budget& budget) {
    constexpr double mebibyte = 1 << 20;
    constexpr double billion = 1e9;
    // More than any machine has, and still within 64 bits.
    constexpr double mostMebibytes = 1e12;
    const Flags group = flags.under("Budget");
    group.value("--max-memory", "MIB", "The memory that replay and simulation may use, in MiB (1024)",
                "a number above 0", [&budget](const std::string& text) {
                    const double amount = parseReal(text).value_or(0);
                    if (!(amount > 0)) return false;
                    budget =
                        Budget(static_cast<std::int64_t>(std::fmin(amount, mostMebibytes) * mebibyte), budget.work());
                    return true;
                });
    group.value("--max-work", "BILLIONS",
                "The multiply-adds that one search or one series of simulations may take (30)", "a number above 0",
                [&budget](const std::string& text) {
                    const double amount = parseReal(text).value_or(0);
                    budget = Budget(budget.bytes(), amount * billion);
                    return amount > 0;
                });
}

void declareTapSize(const Flags& flags, std::uint64_t& bytes) {
    flags.value("--max-size", "NUMBER", "The memory that the taps may take on the device, in MiB (64)",
                "a number from 0 to 1000000000", [&bytes](const std::string& text) {
                    constexpr double mebibyte = 1 << 20;
                    // More than any device has, and still within 64 bits.
                    constexpr double mostMebibytes = 1e9;
                    const double mebibytes = parseReal(text).value_or(-1);
                    if (!(mebibytes >= 0 && mebibytes <= mostMebibytes)) return false;
                    bytes = static_cast<std::uint64_t>(mebibytes * mebibyte);
                    return true;
                });
}

void declareSpeedGate(const Flags& flags, MatrixOptions& gate) {
    flags.amount("--min-score", gate.minScore, "Fail below this score");
    flags.flag("--fail-on-slower", gate.failOnSlower, "Fail if any op is slower by more than noise");
}

void declareOp(const Flags& flags, std::optional<OpAddress>& op, const std::string& help) {
    flags.value("--op", "OP", help, "an op, such as 12, decode#12 or the name of a node",
                [&op](const std::string& text) {
                    op = OpAddress::parse(text);
                    return op.has_value();
                });
}

}  // namespace etscope
