#include "core/detectors/program_faults.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/compare/op_names.h"
#include "core/detectors/integer_limits.h"
#include "core/formats/executorch/constant_methods.h"
#include "core/formats/text/vocabulary.h"
#include "core/program/interface.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

/// The methods by which ExecuTorch's runners learn a model's special tokens.
constexpr std::array<std::string_view, 3> tokenMethods = {"get_bos_id", "get_eos_id", "get_eos_ids"};

/// How many tokens the model has; 0 if the program does not say.
std::int64_t vocabularySizeOf(const Capture& capture, const Inventory& inventory) {
    const std::vector<std::int64_t> stated = constantIntegers(*capture.program, "get_vocab_size");
    const std::int64_t embedded =
        inventory.methods.empty()
            ? 0
            : std::ranges::max(inventory.methods, {}, &MethodInventory::embeddedTokens).embeddedTokens;
    return embedded > 0 || stated.empty() ? embedded : stated[0];
}

void checkSpecialTokens(const Capture& capture, std::int64_t size, Findings& findings) {
    for (const std::string_view method : tokenMethods) {
        std::vector<std::int64_t> tokens = constantIntegers(*capture.program, method);
        std::erase_if(tokens, [&](std::int64_t token) { return token >= 0 && token < size; });
        if (tokens.empty()) continue;
        const bool starts = method == tokenMethods[0];
        findings.push_back(
            {Severity::Error, FindingCode::TokenOutOfRange,
             fmt::format("{} gives {}, and the model has only {}. {}", method, formatList(tokens),
                         counted(size, "token"),
                         starts ? "No prompt can start with that." : "So it can never end a text with that."),
             "Export it again, with the tokenizer's own ids in its metadata."});
    }
}

void checkTokenizer(const Capture& capture, std::int64_t size, Findings& findings) {
    const Path& path = capture.files.tokenizer;
    const bool isNamed = !capture.request.files.tokenizer.empty();
    const auto report = [&](Severity severity, FindingCode code, std::string_view cause, const char* fix) {
        findings.push_back({severity, code, printable(fmt::format("{}: {}.", path.string(), cause)), fix});
    };
    const FileHandle file = mapFile(path);
    try {
        const Vocabulary vocabulary(file->bytes());
        if (!vocabulary.fits(size)) {
            return report(isNamed ? Severity::Error : Severity::Warning, FindingCode::TokenizerMismatch,
                          fmt::format("it has {} and the model has {}, so it is not this model's",
                                      counted(vocabulary.size(), "token"), grouped(size)),
                          "Use the tokenizer of the checkpoint that was exported.");
        }
        for (const std::string_view method : tokenMethods) {
            for (const std::int64_t token : constantIntegers(*capture.program, method)) {
                if (!vocabulary.isOrdinary(token)) continue;
                report(Severity::Warning, FindingCode::TokenizerMismatch,
                       fmt::format("{} gives {}, which here is the ordinary token {}", method, token,
                                   quotedToken(*vocabulary.bytesOf(token))),
                       "Check the ids in the export's metadata against the tokenizer.");
            }
        }
    } catch (const Error& error) {
        report(Severity::Warning, FindingCode::UnusableTokenizer, error.what(), "It is left out.");
    }
}

void checkPromisedPrecision(const Capture& capture, const Inventory& inventory, Findings& findings) {
    constexpr std::string_view ofIntegers = "int8 int4 q8 q4 8da4w 8da8w w8a8 8bit 4bit quant quantized quantised";
    constexpr std::string_view ofHalves = "fp16 f16 float16 bf16 bfloat16 half";
    const auto isFloat32 = [](const MethodInventory& method) {
        return std::ranges::none_of(method.parts, [](const ProgramPart& part) {
            return part.precision.empty() || contains(part.precision, "16") || contains(part.precision, "int8") ||
                   contains(part.precision, "int4") || part.precision == "integers";
        });
    };
    if (inventory.weights.empty() || !inventory.opaqueBytes.empty() ||
        !std::ranges::all_of(inventory.methods, isFloat32))
        return;
    std::string name = lowerCase(capture.files.program.stem().string());
    std::ranges::replace_if(
        name, [](char letter) { return contains("_-.", std::string_view(&letter, 1)); }, ' ');
    for (const std::string_view word : split(name, ' ')) {
        if (word.empty() || !(isOneOf(word, ofIntegers) || isOneOf(word, ofHalves))) continue;
        return findings.push_back({Severity::Warning, FindingCode::NotQuantised,
                                   printable(fmt::format("{}: its name says {}, but its ops and weights are float32.",
                                                         capture.files.program.string(), word)),
                                   "Check that the converted model, and not the original, was lowered and saved."});
    }
}

void checkDuplicates(const Capture& capture, const Inventory& inventory, Findings& findings) {
    // Copies of less than a hundredth of the weights are not worth an export.
    constexpr std::uint64_t leastShare = 100;
    constexpr std::size_t mostNamed = 4;
    std::uint64_t total = 0;
    for (const StoredWeight& weight : inventory.weights) total += weight.bytes;
    if (inventory.duplicates.empty() || leastShare * inventory.duplicateBytes() < total) return;
    std::vector<std::string> readers;
    for (const std::size_t index : inventory.duplicates[0])
        readers.push_back(opLabel(capture, inventory.weights[index].reader));
    findings.push_back(
        {Severity::Note, FindingCode::DuplicateWeights,
         fmt::format("{} of the {} of weights are copies. The largest is stored for each of: {}.",
                     formatBytes(inventory.duplicateBytes()), formatBytes(total), joinSome(readers, mostNamed)),
         "A weight that a kernel and a backend both read is stored for each."});
}

/// An infinity is meant in a mask or a limit, and never in what is multiplied.
bool isSpoilt(const StoredWeight& weight, const TensorSummary& summary) {
    const bool isFactor = weight.isScale || weight.role == "weight" ||
                          (weight.rule->is(Trait::Product) && !isOneOf(weight.role, "self bias attn_mask")) ||
                          weight.rule->is(Trait::BatchNorm);
    // A lone NaN is a value to fill with.
    return (summary.nans > 0 && (isFactor || weight.tensor.count() > 1)) || (summary.infs > 0 && isFactor);
}

void checkWeights(const Capture& capture, const Inventory& inventory, Findings& findings, Progress& progress) {
    const std::vector<StoredWeight>& weights = inventory.weights;
    std::vector<TensorSummary> summaries(weights.size());
    progress.begin("Reading the weights", weights.size());
    parallelFor(weights.size(), [&](std::size_t index) {
        progress.advance();
        if (holdsNonFinite(weights[index].tensor)) summaries[index] = summarise(weights[index].tensor);
    });
    std::vector<std::size_t> spoilt;
    for (std::size_t index = 0; index < weights.size(); ++index) {
        if (isSpoilt(weights[index], summaries[index])) spoilt.push_back(index);
    }
    if (spoilt.empty()) return;
    const StoredWeight& first = weights[spoilt[0]];
    const TensorSummary& summary = summaries[spoilt[0]];
    const bool isNan = summary.nans > 0;
    const std::int64_t count = isNan ? summary.nans : summary.infs;
    findings.push_back(
        {Severity::Error, FindingCode::NonFiniteWeights,
         fmt::format("A weight of {}, {}, holds {} {}, the first at {}.{}", opLabel(capture, first.reader),
                     first.tensor.describe(), grouped(count),
                     isNan        ? "NaN"
                     : count == 1 ? "infinity"
                                  : "infinities",
                     formatList(unravel(isNan ? summary.firstNan : summary.firstInf, first.tensor.shape())),
                     spoilt.size() > 1 ? fmt::format(" So do {} more.", spoilt.size() - 1) : ""),
         first.tensor.dtype() == DType::Float16 && !isNan
             ? "It may have overflowed as it became float16: keep that layer in float32."
             : "Check the checkpoint, and what was folded into it at export.",
         std::nullopt, first.reader.instruction});
}

}  // namespace

ProgramEvidence examineProgram(const Capture& capture, Weights weights, Progress& progress) {
    ProgramEvidence evidence;
    if (!capture.program) return evidence;
    evidence.inventory = std::make_shared<const Inventory>(takeInventory(capture));
    const Inventory& inventory = *evidence.inventory;
    if (const std::int64_t size = vocabularySizeOf(capture, inventory); size > 0) {
        checkSpecialTokens(capture, size, evidence.findings);
        // Where logits are compared, the tokenizer is held against those.
        if (!capture.files.tokenizer.empty() && (!capture.bundle || capture.runs.empty() || capture.isPlanned))
            checkTokenizer(capture, size, evidence.findings);
    }
    checkPromisedPrecision(capture, inventory, evidence.findings);
    checkDuplicates(capture, inventory, evidence.findings);
    checkIntegerLimits(capture, weights, evidence.findings);
    if (weights == Weights::Read) checkWeights(capture, inventory, evidence.findings, progress);
    evidence.conclude();
    return evidence;
}

}  // namespace etscope
