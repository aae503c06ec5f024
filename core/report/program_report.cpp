#include "core/report/program_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/compare/op_names.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/constant_methods.h"
#include "core/program/interface.h"
#include "core/report/json_report.h"
#include "core/report/text_report.h"
#include "core/tensor/encode.h"

namespace etscope {
namespace {

/// The weights of one op.
struct StoredLayer {
    OpId op;
    std::uint64_t bytes = 0;
    const StoredWeight* largest = nullptr;
};

/// Groups a program's weights by the op that reads them, and puts the largest group first.
std::vector<StoredLayer> layersOf(const Inventory& inventory) {
    std::map<OpId, StoredLayer> byOp;
    for (const StoredWeight& weight : inventory.weights) {
        StoredLayer& layer = byOp.try_emplace(weight.reader, StoredLayer{weight.reader, 0, &weight}).first->second;
        layer.bytes += weight.bytes;
        if (weight.bytes > layer.largest->bytes) layer.largest = &weight;
    }
    std::vector<StoredLayer> layers;
    layers.reserve(byOp.size());
    for (const auto& entry : byOp) layers.push_back(entry.second);
    std::ranges::stable_sort(layers, std::greater(), &StoredLayer::bytes);
    return layers;
}

std::string backendTitle(const std::string& id) {
    if (id.empty()) return "CPU kernels";
    return backendOf(id).title.empty() ? id : std::string(backendOf(id).title);
}

TableCell sizeCell(std::uint64_t bytes) {
    return {formatBytes(bytes), static_cast<double>(bytes), TableCell::Unit::Size};
}

/// A method's multiply-adds, or 0 unless those of every part are known.
double workOf(const MethodInventory& method) {
    double total = 0;
    for (const ProgramPart& part : method.parts) {
        if (part.ops == 0) return 0;
        total += part.work;
    }
    return total;
}

class ProgramTables {
public:
    ProgramTables(const Capture& capture, const Inventory& inventory) : capture_(capture), inventory_(inventory) {
        for (int method = 0; method < std::ssize(capture.methods); ++method) {
            if (!constantOf(*capture.methods[method].plan)) working_.push_back(method);
        }
    }

    std::vector<Section> all() const {
        std::vector<Section> sections = {ports(), constants(), parts(), sizes(), layers(), memory(), needs()};
        std::erase_if(sections, [](const Section& each) { return each.table.rows.empty(); });
        return sections;
    }

private:
    std::string nameIfSeveral(int method) const { return working_.size() > 1 ? capture_.methods[method].name : ""; }

    Section ports() const {
        Section section{"Inputs and outputs", {{"method", "", "type", ""}}};
        for (const int index : working_) {
            const MethodInfo& method = capture_.methods[index];
            const Method& plan = *method.plan;
            for (std::size_t i = 0; i < plan.inputs.size(); ++i)
                section.table.rows.push_back(
                    {method.name, fmt::format("input {}", i), describePort(plan.values[plan.inputs[i]]), ""});
            const std::vector<int> outputs = plan.expanded(plan.outputs);
            for (int i = 0; i < std::ssize(outputs); ++i) {
                section.table.rows.push_back({method.name, fmt::format("output {}", i),
                                              outputs[i] < 0 ? "None" : describePort(plan.values[outputs[i]]),
                                              method.isTap(i) ? "a tap" : ""});
            }
        }
        return section;
    }

    Section constants() const {
        Section section{"Constants", {{"method", "value"}}};
        for (const MethodInfo& method : capture_.methods) {
            if (const std::optional<Literal> value = constantOf(*method.plan))
                section.table.rows.push_back({method.name, describe(*value)});
        }
        return section;
    }

    Section parts() const {
        Section section{"Precision and delegation", {{"method", "runs on", "in", ">ops", ">share of the arithmetic"}}};
        std::vector<std::string> sentences;
        for (const int index : working_) {
            const MethodInventory& method = inventory_.methods[index];
            const double total = workOf(method);
            double delegated = 0;
            for (const ProgramPart& part : method.parts) {
                delegated += part.backend.empty() ? 0 : part.work;
                section.table.rows.push_back({nameIfSeveral(index), backendTitle(part.backend),
                                              part.precision.empty() ? "not known" : part.precision,
                                              part.ops > 0 ? TableCell::integer(part.ops) : TableCell(),
                                              total > 0 ? TableCell::share(part.work, total) : TableCell()});
            }
            const std::string& name = capture_.methods[index].name;
            const std::string share =
                total > 0 ? fmt::format(", with {} of its arithmetic", formatPercent(delegated / total)) : "";
            sentences.push_back(method.partitions == 0 ? fmt::format("Nothing of {} is delegated.", name)
                                                       : fmt::format("The method {} has {}{}.", name,
                                                                     counted(method.partitions, "partition"), share));
        }
        section.note = joinSentences(sentences);
        return section;
    }

    Section sizes() const {
        std::vector<std::pair<std::string, std::uint64_t>> parts;
        for (const auto& [format, bytes] : inventory_.bytesByFormat()) parts.emplace_back(format, bytes);
        for (const auto& [backend, bytes] : inventory_.opaqueBytes)
            parts.emplace_back(fmt::format("compiled for {}", backendTitle(backend)), bytes);
        std::ranges::stable_sort(parts, std::greater(), [](const auto& part) { return part.second; });
        std::uint64_t total = 0;
        for (const auto& part : parts) total += part.second;
        Section section{"Weights by dtype", {{"stored as", ">size", ">share"}}};
        for (const auto& [name, bytes] : parts)
            section.table.rows.push_back(
                {name, sizeCell(bytes), TableCell::share(static_cast<double>(bytes), static_cast<double>(total))});
        section.note =
            fmt::format("The program has {}, and its weights {}{}.", formatBytes(capture_.program->bytes.size()),
                        formatBytes(total), capture_.files.data.empty() ? "" : ", with those in its .ptd");
        if (!inventory_.duplicates.empty())
            section.note += fmt::format(" Copies of other weights take {}.", formatBytes(inventory_.duplicateBytes()));
        return section;
    }

    Section layers() const {
        std::map<const StoredWeight*, const StoredWeight*> originals;
        for (const std::vector<std::size_t>& group : inventory_.duplicates) {
            for (const std::size_t copy : std::span(group).subspan(1))
                originals[&inventory_.weights[copy]] = &inventory_.weights[group[0]];
        }
        Section section{"Weights by layer", {{"op", "module", "largest weight", ">size", "a copy of the weight of"}}};
        for (const StoredLayer& layer : layersOf(inventory_)) {
            const Source* source = sourceOf(capture_, layer.op);
            const auto original = originals.find(layer.largest);
            section.table.rows.push_back(
                {opLabel(capture_, layer.op), source ? source->module : "",
                 layer.largest->format + formatList(layer.largest->tensor.shape()), sizeCell(layer.bytes),
                 original == originals.end() ? "" : opLabel(capture_, original->second->reader)});
        }
        return section;
    }

    /// Empty unless tensors with a bound take part in the peak.
    std::string boundSentence(int index) const {
        const Method& plan = *capture_.methods[index].plan;
        std::vector<std::string> bounds;
        for (std::size_t i = 0; i < plan.inputs.size(); ++i) {
            const ProgramValue& input = plan.values[plan.inputs[i]];
            if (input.sizes == ProgramValue::Sizes::UpperBound)
                bounds.push_back(fmt::format("input {} at {}", i, formatList(input.tensor.shape())));
        }
        const double share = inventory_.methods[index].memory.boundedShare;
        if (bounds.empty() || share == 0) return {};
        return fmt::format(
            "The method {} is planned for {}, however small a run's are. That bound sets {} of its peak.", plan.name,
            joinSome(bounds, 3), formatPercent(share));
    }

    Section memory() const {
        Section section{"Planned memory", {{"method", ">size", ">of that, state", "largest tensor", "given by"}}};
        std::vector<std::string> sentences;
        for (const int index : working_) {
            const MemoryPlan& plan = inventory_.methods[index].memory;
            const bool hasLargest = plan.largestAt >= 0;
            section.table.rows.push_back(
                {capture_.methods[index].name, sizeCell(capture_.methods[index].plan->plannedBytes()),
                 plan.state > 0 ? sizeCell(plan.state) : TableCell(), hasLargest ? plan.largest.describe() : "",
                 hasLargest ? opLabel(capture_, OpId{index, plan.largestAt}) : ""});
            sentences.push_back(boundSentence(index));
        }
        if (!backendsOf(*capture_.program).empty()) sentences.emplace_back("A backend's own memory comes on top.");
        section.note = joinSentences(sentences);
        return section;
    }

    Section needs() const {
        Section section{"What the runtime needs", {{"", "library"}}};
        for (const std::string& backend : backendsOf(*capture_.program))
            section.table.rows.push_back({backend, std::string(supplierOfBackend(backend).library)});
        std::vector<std::string> kernels = kernelsOf(*capture_.program);
        // Those that a stock runtime may lack come first.
        std::stable_partition(kernels.begin(), kernels.end(),
                              [](const std::string& name) { return !supplierOfKernel(name).isStock; });
        for (const std::string& kernel : kernels)
            section.table.rows.push_back({kernel, std::string(supplierOfKernel(kernel).library)});
        return section;
    }

    const Capture& capture_;
    const Inventory& inventory_;
    std::vector<int> working_;  ///< the methods that do more than return a constant
};

void writePorts(JsonWriter& out, std::string_view name, const Method& plan, const std::vector<int>& ids) {
    out.objects(name, ids, [&](int id) {
        const ProgramValue value = id < 0 ? ProgramValue() : plan.values[id];
        const bool isTensor = value.kind == ProgramValue::Kind::Tensor;
        out.field("dtype", isTensor ? std::string(nameOf(value.tensor.dtype())) : describePort(value));
        out.field("shape", when(isTensor && value.sizes != ProgramValue::Sizes::Unbounded, value.tensor.shape()));
        out.field("dynamic", value.sizes != ProgramValue::Sizes::Fixed);
        out.field("dim_order", when(isTensor, memoryOrderOf(value.tensor)));
    });
}

}  // namespace

std::vector<Section> programSections(const Capture& capture, const Inventory& inventory) {
    return ProgramTables(capture, inventory).all();
}

std::string programText(const Capture& capture, const Inventory& inventory, bool everything) {
    constexpr std::size_t usualRows = 8;
    std::string text;
    for (const Section& part : programSections(capture, inventory)) {
        const std::string note = part.note.empty() ? "" : "  " + part.note + "\n";
        text += section(part.title, firstRows(part.table, everything ? SIZE_MAX : usualRows) + note);
    }
    return text;
}

void writeMethods(JsonWriter& out, const Capture& capture, const Inventory* inventory) {
    std::size_t index = 0;
    out.objects("methods", capture.methods, [&](const MethodInfo& method) {
        out.field("name", method.name);
        out.field("cases", method.suite ? method.suite->cases.size() : 0);
        if (!inventory) return;
        const Method& plan = *method.plan;
        const MethodInventory& own = inventory->methods[index++];
        out.field("instructions", plan.instructions.size());
        out.field("planned_bytes", plan.plannedBytes());
        out.field("state_bytes", own.memory.state);
        out.field("bounded_share", own.memory.boundedShare);
        out.field("backends", plan.backends());
        out.field("partitions", own.partitions);
        writePorts(out, "inputs", plan, plan.inputs);
        writePorts(out, "outputs", plan, plan.expanded(plan.outputs));
        if (const std::optional<Literal> value = constantOf(plan)) writeLiteral(out, *value);
        out.objects("parts", own.parts, [&](const ProgramPart& part) {
            out.field("backend", when(!part.backend.empty(), part.backend));
            out.field("precision", when(!part.precision.empty(), part.precision));
            out.field("ops", when(part.ops > 0, part.ops));
            out.field("macs", when(part.ops > 0, part.work));
        });
    });
}

void writeProgram(JsonWriter& out, const Capture& capture, const Inventory& inventory) {
    const auto writeReader = [&](OpId op) {
        out.field("method", capture.methods[op.method].name);
        out.field("instruction", op.instruction);
        out.field("node", op.inner ? std::optional(nodeOf(capture, op)->name) : std::nullopt);
        writeSource(out, sourceOf(capture, op));
    };
    const auto writeSizes = [&](std::string_view name, std::string_view key,
                                const std::map<std::string, std::uint64_t>& sizes) {
        out.objects(name, sizes, [&](const auto& entry) {
            out.field(key, entry.first);
            out.field("bytes", entry.second);
        });
    };
    out.object("program", [&] {
        out.field("bytes", capture.program->bytes.size());
        out.field("kernels", kernelsOf(*capture.program));
        out.field("backends", backendsOf(*capture.program));
        writeSizes("dtypes", "dtype", inventory.bytesByFormat());
        writeSizes("opaque", "backend", inventory.opaqueBytes);
        out.objects("layers", layersOf(inventory), [&](const StoredLayer& layer) {
            writeReader(layer.op);
            out.field("dtype", layer.largest->format);
            out.field("bytes", layer.bytes);
        });
        out.objects("duplicates", inventory.duplicates, [&](const std::vector<std::size_t>& group) {
            out.field("bytes", inventory.weights[group[0]].bytes);
            out.objects("readers", group, [&](std::size_t index) { writeReader(inventory.weights[index].reader); });
        });
    });
}

}  // namespace etscope
