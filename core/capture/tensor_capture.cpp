#include "core/capture/tensor_capture.h"

#include <algorithm>
#include <set>
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/capture/arm_test.h"
#include "core/capture/discovery.h"
#include "core/capture/printed_outputs.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/etdump.h"
#include "core/formats/executorch/etrecord.h"
#include "core/formats/tensors/npy.h"
#include "core/formats/tensors/safetensors.h"
#include "core/formats/tensors/torch_save.h"
#include "core/formats/text/text_file.h"

namespace etscope {
namespace {

constexpr std::string_view pytorchFormat = "etscope-pytorch";
constexpr std::int64_t pytorchVersion = 2;

Capture startCapture(Capture::Kind kind, const CaptureRequest& request, const Path& file) {
    Capture capture{.kind = kind, .request = request, .label = printable(file.filename().string())};
    capture.files.dump = file;
    capture.files.mainRole = "tensors";
    return capture;
}

void addStep(Capture& capture, Run& run, int instruction, std::uint32_t name, const std::vector<Tensor>& outputs) {
    run.steps.push_back({.instruction = instruction,
                         .name = name,
                         .firstTensor = static_cast<std::uint32_t>(run.tensors.size()),
                         .outputCount = static_cast<std::uint32_t>(outputs.size())});
    run.tensors.insert(run.tensors.end(), outputs.begin(), outputs.end());
    run.structure = mixHash(run.structure, std::hash<std::string>()(capture.names[name]));
}

Tensor asAsked(Tensor tensor, const TensorOptions& options) {
    if (options.nhwc && tensor.rank() == 4) {
        const auto moved = [](const Shape& axes) { return Shape{axes[0], axes[3], axes[1], axes[2]}; };
        tensor = tensor.restrided(moved(tensor.shape()), moved(tensor.strides()));
    }
    if (!options.scale || isFloat(tensor.dtype()) || tensor.dtype() == DType::Bool) return tensor;
    return tensor.withQuantisation(
        std::make_shared<const Quantisation>(Quantisation{{*options.scale}, {options.zeroPoint}}));
}

/// Each tensor is a step and an output. One with no name, or only a position, is named as an output. They keep the
/// order in which they were saved, if that is known and their names do not number them.
void addRun(Capture& capture, const NamedTensors& tensors, std::vector<std::string> order = {}) {
    const auto stem = [](std::string_view name) { return name.substr(0, name.find_last_not_of("0123456789") + 1); };
    capture.savedOrder = !order.empty();
    if (std::ranges::all_of(order, [&](const std::string& name) { return stem(name) == stem(order[0]); })) {
        order.clear();
        for (const auto& entry : tensors) order.push_back(entry.first);
        std::ranges::sort(order, naturalLess);
    }
    Run& run = capture.runs.emplace_back();
    for (const std::string& name : order) {
        capture.names.push_back(name.empty() || parseInteger(name) ? fmt::format("output {}", run.outputs.size())
                                                                   : name);
        run.outputs.push_back(asAsked(tensors.at(name), capture.request.tensors));
        addStep(capture, run, static_cast<int>(run.steps.size()), static_cast<std::uint32_t>(capture.names.size() - 1),
                {run.outputs.back()});
    }
}

/// A run for each test case of one method.
void addRecordedOutputs(Capture& capture, const FileHandle& file) {
    const Record record(file->bytes(), file);
    if (!record.hasReferenceOutputs())
        fail("it holds no reference outputs; an ETRecord gets them from a bundled program");
    std::map<std::string, std::map<std::int64_t, NamedTensors>> methods;
    for (const auto& [name, tensor] : record.referenceOutputs()) {
        auto parts = split(name, '.');
        if (parts.empty() || parseInteger(parts[0])) parts.insert(parts.begin(), "forward");
        const auto index = parts.size() > 1 ? parseInteger(parts[1]) : std::nullopt;
        methods[std::string(parts[0])][index.value_or(0)][join({parts.begin() + (index ? 2 : 1), parts.end()}, ".")] =
            tensor;
    }
    const std::string& wanted = capture.request.method;
    const std::string usual = methods.size() == 1 ? methods.begin()->first : "forward";
    const std::string method = wanted.empty() ? usual : wanted;
    if (!methods.contains(method)) fail("it holds no reference outputs of the method {}", method);
    for (const auto& entry : methods[method]) addRun(capture, entry.second);
}

void readPyTorch(Capture& capture, const Safetensors& file) {
    const auto field = [&](const char* key) { return file.metadata.contains(key) ? file.metadata.at(key) : ""; };
    if (const auto version = parseInteger(field("version")); !version || *version > pytorchVersion)
        fail("it has version {}, and this etscope reads up to version {}", printable(field("version")), pytorchVersion);
    capture.kind = Capture::Kind::PyTorch;
    capture.hasOriginalOutputs = field("outputs") == "original";
    MethodInfo& method = capture.methods.emplace_back(MethodInfo{printable(field("method"))});
    method.graph = std::make_shared<const ExportGraph>(readExportGraph(field("graph")));
    for (int node = 0; node < std::ssize(method.graph->nodes); ++node) {
        capture.names.push_back(method.graph->nodes[node].op);
        method.origins[node] = {{node}, {node}, method.graph->nodes[node].source};
    }
    constexpr std::string_view weightsPrefix = "weights/";
    for (const auto& [key, tensor] : file.tensors) {
        if (key.starts_with(weightsPrefix)) capture.weights[key.substr(weightsPrefix.size())] = tensor;
    }
    capture.noteLeftOut(parseInteger(field("left_out_bytes")).value_or(0));
    const std::string leftOutNames = field("left_out");
    const std::vector<std::string_view> listed = split(leftOutNames, ' ');
    const std::set<std::string_view> leftOut(listed.begin(), listed.end());
    const auto absent = [&](const std::string& name) {
        const auto described = method.graph->tensors.find(name);
        return leftOut.contains(name) && described != method.graph->tensors.end() ? described->second : Tensor();
    };
    for (std::string prefix = "0/";; prefix = fmt::format("{}/", capture.runs.size())) {
        if (const auto first = file.tensors.lower_bound(prefix);
            first == file.tensors.end() || !first->first.starts_with(prefix))
            break;
        const auto tensorsOf = [&](const std::vector<std::string>& names) {
            std::vector<Tensor> tensors;
            for (const std::string& name : names) {
                const auto weight = method.graph->weights.find(name);
                auto found = file.tensors.find(prefix + name);
                if (found == file.tensors.end() && weight != method.graph->weights.end())
                    found = file.tensors.find("weights/" + weight->second);
                tensors.push_back(found == file.tensors.end() ? absent(name) : found->second);
            }
            return tensors;
        };
        Run run;
        run.method = 0;
        for (int node = 0; node < std::ssize(method.graph->nodes); ++node) {
            const std::vector<Tensor> outputs = tensorsOf(method.graph->nodes[node].outputs);
            if (std::ranges::any_of(outputs, &Tensor::isKnown)) addStep(capture, run, node, node, outputs);
        }
        std::ranges::move(tensorsOf(method.graph->inputs), std::back_inserter(run.inputs));
        std::ranges::move(tensorsOf(method.graph->outputs), std::back_inserter(run.outputs));
        // The model's own outputs are stored only where the edge graph's are not the same.
        for (std::size_t slot = 0; slot < run.outputs.size(); ++slot) {
            const auto original = file.tensors.find(fmt::format("original/{}{}", prefix, slot));
            if (original != file.tensors.end()) run.outputs[slot] = original->second;
        }
        capture.runs.push_back(std::move(run));
    }
}

/// The outputs of whatever is at that path: a program, a capture or other tensors.
std::vector<Tensor> outputLayouts(const Path& path) {
    CaptureHandle capture;
    try {
        if (!path.empty()) capture = loadCapture({path});
    } catch (const Error&) {  // it only might have helped
        return {};
    }
    std::vector<Tensor> layouts;
    if (capture && !capture->runs.empty()) std::ranges::copy(capture->runs[0].outputs, std::back_inserter(layouts));
    // How another tool happened to store a tensor says nothing of the runner's order.
    for (Tensor& layout : layouts) {
        if (capture->kind != Capture::Kind::Dump && layout.isKnown()) layout = Tensor(layout.dtype(), layout.shape());
    }
    if (!layouts.empty()) return layouts;
    for (const MethodInfo& method : capture && capture->program ? capture->methods : std::vector<MethodInfo>()) {
        if (!layouts.empty() && method.name != "forward") continue;
        layouts.clear();
        for (const int id : method.plan->expanded(method.plan->outputs))
            layouts.push_back(id < 0 ? Tensor() : method.plan->values[id].tensor);
    }
    return layouts;
}

/// Raw bytes get their dtype and shape from flags, or else from the output of that size.
std::optional<Tensor> layoutOfRaw(Capture& capture, const MappedFile& file) {
    const TensorOptions& options = capture.request.tensors;
    const auto size = std::ssize(file.bytes());
    if (options.dtype) {
        Tensor layout(*options.dtype,
                      options.shape.value_or(Shape{size / static_cast<std::int64_t>(sizeOf(*options.dtype))}));
        if (layout.extent() != file.bytes().size())
            fail("it has {} bytes where {} needs {}", size, layout.describe(), layout.extent());
        return layout;
    }
    if (options.shape) fail("a shape was given for it, but no dtype");
    const std::string stem = lowerCase(file.path().stem().string());
    const std::vector<Path> beside = filesIn(capture.folder());
    const bool hasDump = std::ranges::any_of(beside, [](const Path& path) {
        const FileHandle other = mapIfReadable(path);
        return other && looksLikeDump(other->bytes());
    });
    // Beside a dump, bytes with no header are its debug buffer, unless that is there under its usual name.
    if (size == 0 || hasBufferName(file.path()) || !capture.request.files.dump.empty() ||
        (hasDump && !(stem.starts_with("out") && std::ranges::any_of(beside, hasBufferName))))
        return std::nullopt;
    const auto number = outputNumberOf(file.path());
    for (const Path& source :
         {capture.request.files.program, capture.folder().empty() ? "." : capture.folder(), options.otherSide}) {
        std::vector<Tensor> layouts = outputLayouts(source);
        const auto misfits = [&](const Tensor& layout) {
            return !layout.isKnown() || layout.extent() != file.bytes().size();
        };
        if (number && *number < std::ssize(layouts) && !misfits(layouts[*number])) layouts = {layouts[*number]};
        std::erase_if(layouts, misfits);
        if (layouts.empty()) continue;
        if (std::ranges::any_of(layouts,
                                [&](const Tensor& layout) { return layout.describe() != layouts[0].describe(); }))
            fail("several outputs of {} have {} bytes; give --dtype and --shape", source.string(), size);
        capture.findings.push_back({Severity::Note, FindingCode::LayoutGuessed,
                                    fmt::format("{} is read as {}, as a guess: {} has such an output of that size.",
                                                file.path().string(), layouts[0].describe(), source.string()),
                                    "If that is wrong, give --dtype and --shape."});
        return layouts[0].withQuantisation(nullptr);
    }
    return std::nullopt;
}

/// Returns false if the file is no log of printed outputs.
bool addPrintedOutputs(Capture& capture, Bytes bytes) {
    const CaptureRequest& request = capture.request;
    const std::optional<PrintedOutputs> printed = readPrintedOutputs(bytes);
    if (!printed) return false;
    // The other side may be a log too, which is loaded with no other side of its own.
    const std::vector<Tensor> layouts =
        request.tensors.shape
            ? std::vector{Tensor(DType::Float32, *request.tensors.shape)}
            : outputLayouts(request.files.program.empty() ? request.tensors.otherSide : request.files.program);
    for (const std::vector<Tensor>& outputs : printed->runs) {
        NamedTensors tensors;
        for (const Tensor& flat : outputs) {
            const std::size_t slot = tensors.size();
            const Tensor layout = slot < layouts.size() ? layouts[slot] : Tensor();
            const bool fits = flat.isKnown() && layout.isKnown() && layout.count() == flat.count();
            tensors[std::to_string(slot)] = fits ? flat.restrided(layout.shape(), layout.strides()) : flat;
        }
        addRun(capture, tensors);
    }
    capture.printed = printed->digits;
    capture.files.mainRole = "log";
    capture.findings.push_back({Severity::Note, FindingCode::LayoutGuessed,
                                fmt::format("{} has no dump, so its printed outputs are read. Their shapes are the "
                                            "other side's, and a float may differ by half of its last digit.",
                                            request.path.string())});
    return true;
}

/// Returns false if the file is not one of tensors.
bool readInto(Capture& capture, const FileHandle& file) {
    const Bytes bytes = file->bytes();
    NamedTensors tensors;
    Listing listing;
    const std::vector<std::string>& leftOut = listing.leftOut;
    if (capture.request.tensors.recordedOutputs) {
        addRecordedOutputs(capture, file);
        return true;
    }
    if (isPartOfCapture(*file) || (hasBufferName(file->path()) && !capture.request.tensors.dtype)) return false;
    if (looksLikeTensorData(bytes)) {
        if (!capture.request.files.program.empty() || holdsProgram(capture.folder())) return false;
        tensors = readTensorData(bytes, file);
        capture.files.mainRole = "data";
    } else if (looksLikeNpy(bytes)) {
        tensors[""] = readNpy(bytes, file);
        if (const std::optional<Finding> finding = furtherArraysIn(*file)) capture.findings.push_back(*finding);
    } else if (looksLikeNpz(bytes)) {
        tensors = readNpz(bytes, &listing, file);
    } else if (looksLikeSafetensors(bytes)) {
        Safetensors content = readSafetensors(bytes, file);
        if (content.metadata["format"] == pytorchFormat) {
            readPyTorch(capture, content);
            return true;
        }
        tensors = std::move(content.tensors);
    } else if (looksLikeTorchSave(bytes) && (looksLikeZip(bytes) || !capture.request.tensors.dtype)) {
        tensors = readTorchSave(bytes, &listing, file);
    } else if (!capture.request.tensors.dtype && addPrintedOutputs(capture, bytes)) {
        return true;
    } else {
        const bool plausible =
            capture.request.tensors.dtype || isOneOf(lowerCase(file->path().extension().string()), ".bin .raw .dat");
        const std::optional<Tensor> layout = plausible ? layoutOfRaw(capture, *file) : std::nullopt;
        if (!layout) return false;
        tensors[""] = layout->over(bytes, file);
    }
    constexpr std::size_t mostInError = 3;
    constexpr std::size_t mostInFinding = 4;
    if (tensors.empty())
        fail("it holds no tensors that can be read as data{}",
             leftOut.empty() ? "" : ", only " + joinSome(leftOut, mostInError));
    if (!leftOut.empty()) {
        capture.findings.push_back({Severity::Warning, FindingCode::LeftOut,
                                    fmt::format("{}: these are not plain tensors, and are not compared: {}.",
                                                file->path().string(), joinSome(leftOut, mostInFinding))});
    }
    addRun(capture, tensors, listing.order);
    return true;
}

}  // namespace

std::optional<Capture> loadTensorCapture(const CaptureRequest& request) {
    FileHandle file = isFolder(request.path) ? nullptr : mapFile(request.path);
    if (request.tensors.recordedOutputs) {
        const std::vector<FileHandle> records = discover(request).records;
        if (records.size() != 1)
            fail("{}: there is no ETRecord here, or there are several. Name it with --record.", request.path.string());
        file = records[0];
    }
    if (!file) return std::nullopt;
    Capture capture = startCapture(Capture::Kind::Tensors, request, file->path());
    try {
        if (!readInto(capture, file)) return std::nullopt;
    } catch (const Error& error) {
        fail("{}: {}.", file->path().string(), error.what());
    }
    if (const std::optional<Finding> caveat = armTestCaveat(request)) capture.findings.push_back(*caveat);
    return capture;
}

std::optional<Finding> furtherArraysIn(const MappedFile& file) {
    const int count = countFurtherArrays(file.bytes());
    if (count == 0) return std::nullopt;
    return Finding{
        Severity::Warning, FindingCode::LeftOut,
        fmt::format("{}: it holds {}, and only the first is read.", file.path().string(), counted(count + 1, "array")),
        "Save each in a file of its own, or all with np.savez."};
}

std::optional<std::int64_t> outputNumberOf(const Path& file) {
    const std::string stem = file.stem().string();
    return parseInteger(std::string_view(stem).substr(stem.find_last_not_of("0123456789") + 1));
}

}  // namespace etscope
