#include "app/gui/selection.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/analysis/memory.h"
#include "core/base/text.h"
#include "core/formats/op_name.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

constexpr std::size_t mostTensors = 200;

class SelectionBuilder {
public:
    SelectionBuilder(Selection& selection, const Progress& progress)
        : selection_(selection),
          document_(*selection.document),
          row_(selection.op()),
          side_(row_.side()),
          progress_(progress),
          referenceName_(referenceLabel(document_.comparison)) {
        for (const int side : {0, 1}) {
            if (!document_.sides[side] || selection.runs[side] < 0) continue;
            graphs_[side] = document_.sides[side]->graph(selection.runs[side]);
            selection.liveBytes[side] = liveBytes(*graphs_[side]);
            selection.splits[side] =
                splitTime(*graphs_[side]->capture, steadyRuns(*graphs_[side]->capture, selection.runs[side]));
            // The row stands for the op in every run, and this may be another one.
            const std::vector<Step>& steps = graphs_[side]->run->steps;
            const Step* wanted = row_.ops[side].exists() ? &row_.ops[side].in(*document_.rows.capture(side)) : nullptr;
            const auto found = std::find_if(steps.begin(), steps.end(), [&](const Step& step) {
                return wanted && step.instruction == wanted->instruction && step.occurrence == wanted->occurrence;
            });
            steps_[side] = found == steps.end() ? -1 : static_cast<int>(found - steps.begin());
        }
    }

    void build() {
        const int step = steps_[side_];
        if (row_.kind != OpRow::Kind::Op) {
            row_.tensors ? addPair(row_.name, *row_.tensors)
                         : addAlone(row_.name, graphs_[1]->run->outputs[row_.instruction]);
            if (step >= 0) (row_.weight ? selection_.consumers : selection_.producers) = rowsOf({step});
            return;
        }
        if (step < 0) return;
        const Graph& graph = *graphs_[side_];
        addOutputs(graph, step);
        addInputs(graph, step);
        for (const BackendTensor& logged : graph.run->backendTensors) {
            if (logged.step != step) continue;
            const auto& pairs = document_.comparison.backendTensors;
            const auto paired = std::ranges::find_if(pairs, [&](const BackendPair& pair) {
                return side_ == 1 && pair.name == logged.name && pair.op.run == selection_.runs[1] &&
                       pair.op.step == step;
            });
            paired == pairs.end() || selection_.tensors.size() >= mostTensors
                ? addAlone("backend: " + logged.name, logged.tensor)
                : addPair("backend: " + logged.name, paired->tensors);
        }
        selection_.producers = rowsOf(graph.producersOf(step));
        selection_.consumers = rowsOf(graph.consumersOf(step));
        describeCall(graph, step);
        for (const int side : {0, 1}) addDurations(side);
    }

private:
    void addPair(std::string name, const TensorPair& pair) {
        selection_.tensors.push_back({std::move(name), pair, referenceName_});
    }
    void addAlone(std::string name, const Tensor& tensor, Value::Origin origin = Value::Origin::Computed) {
        if (selection_.tensors.size() < mostTensors)
            selection_.tensors.push_back({.name = std::move(name), .tensors = {{}, tensor}, .origin = origin});
    }

    std::vector<int> rowsOf(const std::vector<int>& steps) const {
        std::vector<int> rows;
        for (const int step : steps) {
            if (const int row = document_.rows.find(side_, {selection_.runs[side_], step}); row >= 0)
                rows.push_back(row);
        }
        return rows;
    }

    void addOutputs(const Graph& graph, int step) {
        const std::vector<int>& outputs = graph.steps[step].outputs;
        const auto nameOfSlot = [&](int slot) {
            return outputs.size() > 1 ? fmt::format("output {}", slot) : "output";
        };
        std::set<int> paired;
        const bool sameRun = row_.pair && row_.pair->target.run == selection_.runs[1];
        for (const TensorPair& pair : sameRun ? std::span(row_.pair->tensors) : std::span<const TensorPair>()) {
            paired.insert(pair.slot);
            addPair(nameOfSlot(pair.slot), pair);
            if (row_.suspect && row_.suspect->tensors.slot == pair.slot &&
                row_.suspect->tensors.target.shape() == pair.target.shape())
                selection_.tensors.back().region = row_.suspect->cause.region;
            if (&pair == row_.tensors)
                std::rotate(selection_.tensors.begin(), selection_.tensors.end() - 1, selection_.tensors.end());
        }
        const Suspect* suspect = row_.suspect;
        const bool replayed =
            suspect && (suspect->basis == Suspect::Basis::Replay || suspect->basis == Suspect::Basis::ReferenceProgram);
        if (replayed && (document_.comparison.kind != Comparison::Kind::Replay || !sameRun)) {
            // Where inherited error would drown the op's own, replay shows it best.
            const bool first =
                selection_.tensors.empty() || (!suspect->inReference && row_.relativeError() > 1.5 * suspect->error);
            const TensorChoice choice{
                suspect->inReference ? "reference's output against replay" : "output against replay",
                suspect->tensors,
                "replay",
                suspect->cause.region,
                Value::Origin::Computed,
                suspect->inReference};
            selection_.tensors.insert(first ? selection_.tensors.begin() : selection_.tensors.end(), choice);
        }
        for (int slot = 0; slot < std::ssize(outputs); ++slot) {
            if (!paired.contains(slot)) addAlone(nameOfSlot(slot), graph.values[outputs[slot]].tensor);
        }
    }

    void addInputs(const Graph& graph, int step) {
        const StepPorts& ports = graph.steps[step];
        const Graph* other = side_ == 1 && steps_[0] >= 0 ? graphs_[0].get() : nullptr;
        const StepPorts* twin = other ? &other->steps[steps_[0]] : nullptr;
        const bool alike = twin && twin->inputs.size() == ports.inputs.size() && twin->node >= 0 && ports.node >= 0 &&
                           other->nodes[twin->node].op == graph.nodes[ports.node].op &&
                           graph.nodes[ports.node].role == Node::Role::Kernel;
        const auto nameOf = [&](const Value& value, std::size_t position) {
            const std::string role = value.constant                         ? "weight"
                                     : value.origin == Value::Origin::State ? "state"
                                                                            : "input";
            if (!value.name.empty())
                return value.origin == Value::Origin::Input ? "method " + value.name : role + " " + value.name;
            return fmt::format("{} {}", role, position);
        };
        for (std::size_t i = 0; i < ports.inputs.size(); ++i) {
            const Value& value = graph.values[ports.inputs[i]];
            const Value* reference = alike ? &other->values[twin->inputs[i]] : nullptr;
            const std::string name =
                nameOf(value.name.empty() && reference && reference->constant ? *reference : value, i);
            if (!reference || !reference->tensor.hasData() || reference->tensor.shape() != value.tensor.shape() ||
                selection_.tensors.size() >= mostTensors) {
                addAlone(name, value.tensor, graph.values[graph.viewSource(ports.inputs[i])].origin);
                continue;
            }
            TensorPair pair{reference->tensor, value.tensor, value.quantisationStep};
            pair.measure(document_.comparison.options.tolerance, progress_);
            addPair(name, pair);
        }
        const auto logged = graph.run->inputsOf(graph.run->steps[step]);
        for (std::size_t i = 0; !graph.hasDataflow && i < logged.size(); ++i)
            addAlone(fmt::format("input {}", i), logged[i]);
    }

    void describeCall(const Graph& graph, int step) {
        const StepPorts& ports = graph.steps[step];
        selection_.whyOpaque = ports.whyOpaque;
        for (const Node& node : graph.nodes) {
            if (node.step != step || node.role != Node::Role::Inner) continue;
            if (!preservesValues(node.op))
                selection_.innerOps.push_back(shortName(node.name) +
                                              (placeOf(node.source).empty() ? "" : "  " + placeOf(node.source)));
            for (const int input : node.inputs) {
                if (graph.values[input].origin == Value::Origin::Constant)
                    addAlone("weight " + graph.values[input].name, graph.values[input].tensor);
            }
        }
        for (std::size_t i = 0; ports.node >= 0 && i < graph.nodes[ports.node].arguments.size(); ++i) {
            const Argument& argument = graph.nodes[ports.node].arguments[i];
            std::vector<std::string> tensors;
            for (const int value : argument.values)
                tensors.push_back(value < 0 ? "None" : graph.values[value].tensor.describe());
            selection_.arguments.emplace_back(parameterName(graph.nodes[ports.node], i),
                                              tensors.empty() ? describe(argument.literal) : joinSome(tensors, 4));
        }
        const Method* plan = graph.capture->planOf(*graph.run);
        const std::vector<int> outputs = plan ? plan->instructions[row_.instruction].outputs : std::vector<int>();
        if (outputs.empty() || plan->values[outputs[0]].storage != ProgramValue::Storage::Planned) return;
        const ProgramValue& planned = plan->values[outputs[0]];
        selection_.placement =
            fmt::format("{} at offset {} of arena {}; {} in use", formatBytes(planned.tensor.extent()),
                        grouped(static_cast<std::int64_t>(planned.offset)), planned.arena,
                        formatBytes(selection_.liveBytes[side_][step]));
    }

    /// Of the ops that do this one's work on that side.
    void addDurations(int side) {
        if (!row_.ops[side].exists()) return;
        const Capture& capture = *document_.rows.capture(side);
        std::set<int> instructions = {row_.ops[side].in(capture).instruction};
        for (const OpRef op : !row_.timeGroup ? std::vector<OpRef>()
                              : side == 0     ? row_.timeGroup->reference
                                              : row_.timeGroup->target)
            instructions.insert(op.in(capture).instruction);
        const std::optional<double> scale = tickRatio(capture.timeUnit, document_.target().timeUnit);
        if (!scale) return;
        for (const int index : steadyRuns(capture, row_.ops[side].run)) {
            progress_.check();
            const Run& run = capture.runs[index];
            std::optional<double> total;
            for (const Step& step : run.steps) {
                if (step.event >= 0 && instructions.contains(step.instruction))
                    total = total.value_or(0) + *scale * static_cast<double>(run.events[step.event].duration());
            }
            if (total) selection_.durations[side].push_back(*total);
        }
    }

    Selection& selection_;
    const Document& document_;
    const OpRow& row_;
    int side_;
    const Progress& progress_;
    std::string referenceName_;
    std::array<std::shared_ptr<const Graph>, 2> graphs_;
    std::array<int, 2> steps_ = {-1, -1};
};

}  // namespace

SelectionHandle describeSelection(const DocumentHandle& document, int row, const Progress& progress) {
    Selection selection{document, row, document->runsOf(row)};
    SelectionBuilder(selection, progress).build();
    return std::make_shared<const Selection>(std::move(selection));
}

}  // namespace etscope
