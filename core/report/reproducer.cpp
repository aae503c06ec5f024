#include "core/report/reproducer.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/formats/text/json_writer.h"
#include "core/report/embedded.h"
#include "core/report/json_report.h"
#include "core/report/reproducer_plan.h"
#include "core/report/save_tensors.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

/// Lower-case letters, digits and underscores, whatever a file called it.
std::string asFileWord(std::string_view name) {
    constexpr std::size_t longest = 40;
    std::string word;
    for (const char letter : lowerCase(name)) {
        const bool isPlain = (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9');
        if (isPlain || (!word.empty() && word.back() != '_')) word += isPlain ? letter : '_';
    }
    word.resize(std::min(word.size(), longest));
    return word.empty() ? "tensor" : word;
}

/// Names each tensor after the parameter that it stands for: "weight", or among several ops "convolution_2_weight".
class TensorNames {
public:
    explicit TensorNames(const ReproducerPlan& plan) : plan_(plan), graph_(plan.graph) {
        std::map<std::string, int> counts;
        for (const NodeId id : plan.nodes) {
            const std::string word = asFileWord(graph_.nodes[id].op);
            labels_[id] = fmt::format("{}_{}", word, ++counts[word]);
            if (!isPreparation(id)) ++workers_;
        }
        if (plan.output) names_[plan.output] = "output";
        // The files come first, so that they get the plain names.
        for (const NodeId id : plan.nodes) {
            for (const ValueId value : graph_.nodes[id].inputs) {
                if (!isComputed(value)) add(value, nameByUse(value));
            }
        }
        for (const NodeId id : plan.nodes) {
            for (const ValueId value : graph_.nodes[id].outputs) add(value, labels_[id]);
        }
    }

    const std::map<ValueId, std::string>& all() const { return names_; }
    std::optional<std::string> of(ValueId value) const {
        return names_.contains(value) ? std::optional(names_.at(value)) : std::nullopt;
    }
    bool isComputed(ValueId value) const { return labels_.contains(graph_.values[value].producer); }

private:
    /// Whether it only hands a tensor on to another op, as one does that dequantises a weight.
    bool isPreparation(NodeId id) const {
        const Node& node = graph_.nodes[id];
        return id != plan_.suspect && node.outputs.size() == 1 && node.outputs[0] != plan_.output &&
               (node.is(Trait::Dequantises) || node.is(Trait::Reshapes) || graph_.values[node.outputs[0]].constant);
    }

    std::string nameByUse(ValueId value) const {
        for (const NodeId id : graph_.values[value].consumers) {
            if (!labels_.contains(id)) continue;
            const Node& node = graph_.nodes[id];
            const auto argument = std::ranges::find_if(
                node.arguments, [&](const Argument& each) { return std::ranges::count(each.values, value) > 0; });
            if (argument == node.arguments.end()) continue;
            const std::size_t position = argument - node.arguments.begin();
            const std::string given = asFileWord(parameterName(node, position));
            std::string parameter = given == "self" || given == "tensors" ? "input" : given;
            if (isPreparation(id)) return nameByUse(node.outputs[0]) + (position == 0 ? "" : "_" + parameter);
            if (workers_ == 1) return parameter;
            return graph_.values[value].constant ? labels_.at(id) + "_" + parameter : "input";
        }
        return "input";
    }

    void add(ValueId value, const std::string& wanted) {
        if (names_.contains(value)) return;
        std::string name = wanted;
        for (int number = 2; !taken_.insert(name).second; ++number) name = fmt::format("{}_{}", wanted, number);
        names_[value] = name;
    }

    const ReproducerPlan& plan_;
    const Graph& graph_;
    std::map<NodeId, std::string> labels_;
    int workers_ = 0;
    std::map<ValueId, std::string> names_;
    std::set<std::string> taken_ = {"output", "expected", "rounding"};
};

class ReproducerWriter {
public:
    ReproducerWriter(const ReproducerPlan& plan, Path folder, JsonWriter& out)
        : plan_(plan), graph_(plan.graph), names_(plan), folder_(std::move(folder)), out_(out) {}

    void write() {
        static constexpr std::array questions = {"kernel", "quantiser", "difference"};
        out_.field("question", questions[static_cast<std::size_t>(plan_.question)]);
        out_.field("why_not_computed", when(!plan_.whyNotComputed.empty(), plan_.whyNotComputed));
        out_.objects("ops", plan_.nodes, [&](NodeId id) { writeOp(id); });
        out_.objects("tensors", names_.all(), [&](const auto& named) { writeTensor(named.first, named.second); });
        out_.field("output", names_.of(plan_.output));
        out_.field("expected", save("expected", plan_.expected));
        out_.field("expected_from", when(plan_.expected.hasData(), plan_.expectedFrom));
        writeQuantisation();
        writeRounding();
    }

private:
    std::optional<std::string> save(const std::string& name, const Tensor& tensor) const {
        if (!tensor.hasData()) return std::nullopt;
        saveTensor(folder_ / (name + ".npy"), tensor);
        return name + ".npy";
    }

    void writeOp(NodeId id) {
        const Node& node = graph_.nodes[id];
        const auto namesOf = [&](const std::vector<ValueId>& values) {
            std::vector<std::optional<std::string>> names(values.size());
            std::ranges::transform(values, names.begin(), [&](ValueId value) { return names_.of(value); });
            return names;
        };
        out_.field("name", node.name);
        out_.field("op", node.op);
        out_.field("suspect", id == plan_.suspect);
        std::size_t position = 0;
        out_.objects("arguments", node.arguments, [&](const Argument& argument) {
            out_.field("name", parameterName(node, position++));
            if (argument.isList) {
                out_.field("tensors", namesOf(argument.values));
            } else if (!argument.values.empty()) {
                out_.field("tensor", names_.of(argument.values[0]));
            } else {
                writeLiteral(out_, graph_.literalOf(argument));
            }
        });
        out_.field("outputs", namesOf(node.outputs));
    }

    void writeTensor(ValueId id, const std::string& name) {
        const Value& value = graph_.values[id];
        const bool isOutput = id == plan_.output;
        const bool isInner = !isOutput && names_.isComputed(id);
        const Tensor& tensor = isOutput ? plan_.actual : value.tensor;
        out_.field("name", name);
        out_.field("role", isOutput ? "output" : isInner ? "inner" : value.constant ? "weight" : "input");
        out_.field("dtype", nameOf(value.tensor.dtype()));
        out_.field("shape", tensor.shape());
        out_.field("strides", value.tensor.strides());
        out_.field("simulated", tensor.isSimulated());
        out_.field("file", isInner ? std::nullopt : save(name, tensor.withQuantisation(nullptr)));
    }

    void writeQuantisation() {
        const Quantisation* parameters = plan_.actual.quantisation().get();
        if (!parameters) return out_.field("quantisation", std::nullopt);
        out_.object("quantisation", [&] {
            out_.field("scales", parameters->scales);
            out_.field("zero_points", parameters->zeroPoints);
            out_.field("period", parameters->period);
        });
    }

    void writeRounding() {
        if (plan_.rounding.values.empty()) return out_.field("rounding", std::nullopt);
        out_.object("rounding", [&] {
            out_.field("file", save("rounding", viewOf(plan_.rounding)));
            out_.field("sampled", plan_.isRoundingSampled);
            out_.field("independent", plan_.rounding.independent);
        });
    }

    const ReproducerPlan& plan_;
    const Graph& graph_;
    TensorNames names_;
    Path folder_;
    JsonWriter& out_;
};

}  // namespace

void writeReproducer(const Diagnosis& diagnosis, const ReportedFault& fault, const Path& folder, bool strip,
                     Progress& progress) {
    const Suspect& suspect = fault.suspect;
    const Study& study = *(suspect.inReference ? diagnosis.reference : diagnosis.target);
    const Capture& capture = *study.capture;
    const ReproducerPlan plan = planReproducer(study, suspect, diagnosis.options.budget, progress);
    const Censor censor = censorOf(diagnosis, strip);
    const OpRef op = suspect.op;
    const std::string title = suspect.inReference ? opLabel(capture, op) : suspectTitle(diagnosis, suspect);

    createFolder(folder);
    JsonWriter out;
    out.object([&] {
        out.field("schema", 1);
        out.field("title", censor(fmt::format("In run {} of {}: {}", op.run, capture.label, title)));
        out.field("instruction", op.in(capture).instruction);
        if (op.inner) out.field("node", OpAddress::of(capture, op.id(capture)).node);
        out.field("cause", nameOf(suspect.cause.kind));
        out.field("evidence", censor(suspect.cause.evidence));
        out.field("evidence_of", fault.evidenceRun ? fmt::format("run {}", int{fault.evidenceRun}) : "all runs");
        out.object("tolerance", [&] {
            out.field("rtol", plan.tolerance.rtol);
            out.field("atol", plan.tolerance.atol);
        });
        ReproducerWriter(plan, folder, out).write();
    });
    writeFile(folder / "op.json", out.text());
    for (const embedded::File* script : {&embedded::reproducer, &embedded::numpyOps})
        writeFile(folder / script->name, script->text);
}

}  // namespace etscope
