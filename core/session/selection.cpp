#include "core/session/selection.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/compare/paired_run.h"
#include "core/formats/executorch/etrecord.h"
#include "core/formats/executorch/export_graph.h"
#include "core/formats/executorch/op_name.h"
#include "core/model/memory.h"
#include "core/report/wording.h"
#include "core/session/blame.h"
#include "core/session/cache_choices.h"
#include "core/session/fault_choices.h"

namespace etscope {
namespace {

constexpr std::size_t mostTensors = 200;
constexpr std::size_t mostTensorsOfArgument = 4;

/// Fills a Selection with the tensors, figures, arguments and neighbours of its row.
class SelectionBuilder {
public:
    /// `moved` if the user chose other runs than the row's own, whose tensors must then be compared afresh.
    SelectionBuilder(Selection& selection, const RunPair* moved, const Progress& progress)
        : selection_(selection),
          document_(*selection.document),
          row_(selection.op()),
          side_(row_.side()),
          moved_(moved),
          progress_(progress),
          referenceName_(referenceLabel(document_.diagnosis)) {
        for (const Side side : bothSides) {
            if (!document_.sides[side] || selection.runs[side] < 0) continue;
            graphs_[side] = document_.sides[side]->graph(selection.runs[side], progress_);
            selection.liveBytes[side] = liveBytes(*graphs_[side]);
            selection.splits[side] = usualSplit(*graphs_[side]->capture, *graphs_[side]->run);
            steps_[side] = stepOf(side, row_.ops[side]);
        }
    }

    void build() {
        const int step = steps_[side_];
        selection_.suspect = suspectShownBy(document_.rows, selection_.row);
        if (!moved_ && row_.tensors) {
            selection_.figures = *row_.tensors;
            selection_.output = row_.output;
        }
        for (const OutputPair& output :
             moved_&& row_.output ? std::span(moved_->outputs) : std::span<const OutputPair>()) {
            if (output.tensors.slot == row_.instruction) {
                selection_.figures = output.tensors;
                selection_.output = &output;
            }
        }
        if (row_.kind != OpRow::Kind::Op) {
            const std::span<const Tensor> outputs = graphs_[Target]->run->outputs;
            if (selection_.figures) {
                addPair(row_.name, *selection_.figures);
            } else {
                addAlone(row_.name, row_.instruction < std::ssize(outputs) ? outputs[row_.instruction] : Tensor());
            }
            std::vector<int>& neighbours = row_.weight ? selection_.consumers : selection_.producers;
            if (step >= 0) neighbours = rowsOf({step});
            return;
        }
        if (step < 0) return;
        for (const Side side : bothSides) findNode(side);
        const Graph& graph = *graphs_[side_];
        if (!row_.node.empty() && nodes_[side_]) return describeInner(graph, *nodes_[side_]);
        if (!row_.node.empty()) return describeRecorded(graph);
        addOutputs(graph, graph.steps[step].outputs);
        if (nodes_[side_]) addQuantiserChoices(selection_, graph, *nodes_[side_], progress_);
        addInputs(graph, graph.steps[step].inputs);
        addOtherInputChoice(selection_);
        const auto inputs = graph.run->inputsOf(graph.run->steps[step]);
        for (std::size_t i = 0; !graph.hasDataflow && i < inputs.size(); ++i)
            addAlone(fmt::format("input {}", i), inputs[i]);
        for (const BackendTensor& logged : graph.run->backendTensors) {
            if (logged.step != step) continue;
            const auto& pairs = document_.diagnosis.backendTensors;
            const auto paired = std::ranges::find_if(pairs, [&](const BackendPair& pair) {
                return side_ == Target && pair.name == logged.name && pair.op.run == selection_.runs[Target] &&
                       pair.op.step == step;
            });
            if (paired == pairs.end() || selection_.tensors.size() >= mostTensors) {
                addAlone("backend: " + logged.name, logged.tensor);
            } else {
                addPair("backend: " + logged.name, paired->tensors);
            }
        }
        selection_.producers = rowsOf(graph.flow->producersOf(step));
        selection_.consumers = rowsOf(graph.flow->consumersOf(step));
        describeCall(graph, step);
    }

private:
    /// The row stands for the op in every run, and the one that is shown may be another.
    int stepOf(Side side, OpRef op) const {
        const SpillVector<Step>& steps = graphs_[side]->run->steps;
        const Step* wanted = op.exists() ? &op.in(*document_.rows.capture(side)) : nullptr;
        const auto found = std::find_if(steps.begin(), steps.end(), [&](const Step& step) {
            return wanted && step.instruction == wanted->instruction && step.occurrence == wanted->occurrence;
        });
        return found == steps.end() ? -1 : static_cast<int>(found - steps.begin());
    }

    /// Compares a pair's two tensors afresh, in the runs that are shown.
    std::optional<TensorPair> pairedAgain(const TensorPair& pair, const OpPair& ops,
                                          const std::vector<ValueId>& outputs) {
        if (document_.diagnosis.kind == Comparison::Kind::Replay) return replayedAgain(pair.slot);
        const Graph* other = graphs_[Reference].get();
        const int step = other ? stepOf(Reference, ops.reference) : -1;
        const NodeId inner = step >= 0 && ops.reference.inner ? other->flow->find(step, ops.reference.inner) : NodeId();
        if (step < 0 || (ops.reference.inner && !inner)) return std::nullopt;
        const std::vector<ValueId>& theirs = inner ? other->nodes[inner].outputs : other->steps[step].outputs;
        if (pair.referenceSlot >= std::ssize(theirs) || pair.slot >= std::ssize(outputs)) return std::nullopt;
        TensorPair fresh = pairOf(other->values[theirs[pair.referenceSlot]],
                                  graphs_[Target]->values[outputs[pair.slot]], /*mayReshape=*/true);
        fresh.slot = pair.slot;
        fresh.measure(document_.diagnosis.options.tolerance, progress_);
        return noted(fresh);
    }

    /// One output of the op in the run that is shown, against its replay.
    std::optional<TensorPair> replayedAgain(int slot) {
        const OpRef op{selection_.runs[Target], steps_[Target]};
        const CompareOptions& options = document_.diagnosis.options;
        const auto logged = document_.sides[Target]->graph(op.run, progress_);
        const StepReplay replayed =
            replayStep(*logged, op.step, {.keepExpected = true, .progress = &progress_, .budget = options.budget});
        const OpPair paired = pairWithReplay(op, *logged, replayed, options.tolerance);
        for (const TensorPair& fresh : paired.tensors) {
            if (fresh.slot == slot) return noted(fresh);
        }
        return std::nullopt;
    }

    /// Makes a pair the selection's figures, if it is the worst so far.
    TensorPair noted(const TensorPair& fresh) {
        if (!selection_.figures || fresh.diff.relativeError() > selection_.figures->diff.relativeError())
            selection_.figures = fresh;
        return fresh;
    }

    /// For an op whose tensors were not logged, this also simulates what it reads and gives.
    void findNode(Side side) {
        if (steps_[side] < 0) return;
        const InnerId inner = row_.ops[side].inner;
        const NodeId id = graphs_[side]->flow->find(steps_[side], inner);
        const LoadedSide& loaded = *document_.sides[side];
        const bool isLogged = !graphs_[side]->run->tensors.empty();
        if (isLogged ? inner && id : !loaded.study->inputs(selection_.runs[side]).empty()) {
            const StepPorts& ports = graphs_[side]->steps[steps_[side]];
            std::vector<ValueId> wanted = id ? graphs_[side]->nodes[id].inputs : ports.inputs;
            std::ranges::copy(id ? graphs_[side]->nodes[id].outputs : ports.outputs, std::back_inserter(wanted));
            graphs_[side] = loaded.simulated(selection_.runs[side], wanted, document_.setup.options.budget, progress_);
        }
        if (id) nodes_[side] = &graphs_[side]->nodes[id];
    }

    int rowOf(const Node& node) const {
        const bool hasRow = node.role == Node::Role::Inner ? static_cast<bool>(node.inner) : node.step >= 0;
        return hasRow ? document_.rows.find(side_, {selection_.runs[side_], node.step, node.inner}) : -1;
    }

    void describeInner(const Graph& graph, const Node& node) {
        addOutputs(graph, node.outputs);
        addQuantiserChoices(selection_, graph, node, progress_);
        addInputs(graph, node.inputs);
        const auto note = [&](std::vector<int>& rows, NodeId other) {
            const int row = other ? rowOf(graph.nodes[other]) : -1;
            if (row >= 0 && std::ranges::count(rows, row) == 0) rows.push_back(row);
        };
        for (const ValueId input : node.inputs)
            note(selection_.producers, graph.values[graph.flow->viewSource(input)].producer);
        for (const ValueId output : node.outputs) {
            for (const auto& reader : graph.flow->readersOf(output)) note(selection_.consumers, reader.first);
        }
        addArguments(graph, node);
    }

    /// For an op that the backend folded away, or that could not be joined to the program: what the record alone says.
    void describeRecorded(const Graph& graph) {
        const MethodInfo& method = *graph.capture->methodOf(*graph.run);
        const OpId op = row_.ops[side_].id(*graph.capture);
        const ExportGraph& listing = graphOf(*graph.capture, op);
        const ExportNode& node = *nodeOf(*graph.capture, op);
        const auto described = [&](const std::string& name) {
            const auto found = listing.tensors.find(name);
            return found == listing.tensors.end() ? Tensor() : found->second;
        };
        selection_.whyOpaque = graph.steps[steps_[side_]].whyOpaque;
        selection_.foldedAway = method.compiledAt(op.instruction) != nullptr;
        for (const std::string& name : node.outputs) addAlone("output " + name, described(name));
        for (const ExportArgument& argument : node.arguments) {
            std::vector<std::string> tensors;
            for (const std::string& name : argument.tensors) {
                tensors.push_back(name.empty() ? "None" : described(name).describe());
                const auto key = listing.weights.find(name);
                if (key == listing.weights.end() || &listing != method.graph.get()) continue;
                const auto weights = graph.capture->record->weights(method.name);
                const auto stored = weights->find(key->second);
                addAlone("weight " + key->second, stored == weights->end() ? described(name) : stored->second,
                         Value::Origin::Constant);
            }
            selection_.arguments.emplace_back(argument.name, tensors.empty()
                                                                 ? argumentText(argument.name, argument.literal)
                                                                 : joinSome(tensors, mostTensorsOfArgument));
        }
    }

    /// A comparison lets go of simulated tensors that are too large to keep.
    TensorPair refilled(TensorPair pair, const OpPair& ops) const {
        for (const Side side : bothSides) {
            Tensor& tensor = side == Target ? pair.target : pair.reference;
            if (tensor.hasData() || !tensor.isKnown() || &ops != row_.pair || !nodes_[side]) continue;
            const std::vector<ValueId>& outputs = nodes_[side]->outputs;
            const std::size_t slot = std::cmp_less(pair.slot, outputs.size()) ? pair.slot : 0;
            const Tensor& again = outputs.empty() ? tensor : graphs_[side]->values[outputs[slot]].tensor;
            if (again.hasData() && again.count() == tensor.count())
                tensor = again.shape() == tensor.shape() ? again : again.reshaped(tensor.shape());
        }
        return pair;
    }

    void addPair(std::string name, const TensorPair& pair) {
        selection_.tensors.push_back({std::move(name), pair, referenceName_});
        selection_.tensors.back().atFault = sideAtFault(document_.rows, selection_.row);
    }
    void addAlone(std::string name, const Tensor& tensor, Value::Origin origin = Value::Origin::Computed) {
        if (selection_.tensors.size() < mostTensors)
            selection_.tensors.push_back({.name = std::move(name), .tensors = {{}, tensor}, .origin = origin});
    }

    std::vector<int> rowsOf(const std::vector<int>& steps) const {
        std::vector<int> rows;
        for (const int step : steps) {
            if (const int row = document_.rows.find(side_, {RunId(selection_.runs[side_]), step}); row >= 0)
                rows.push_back(row);
        }
        return rows;
    }

    void addOutputs(const Graph& graph, const std::vector<ValueId>& outputs) {
        const auto nameOfSlot = [&](int slot) {
            return outputs.size() > 1 ? fmt::format("output {}", slot) : "output";
        };
        std::set<int> paired;
        std::vector<const OpPair*> pairs = row_.pairs;
        std::stable_partition(pairs.begin(), pairs.end(), [&](const OpPair* each) { return each == row_.pair; });
        for (const OpPair* ops : pairs) {
            for (const TensorPair& pair : ops->tensors) {
                if (paired.contains(pair.slot)) continue;
                const auto shown = moved_                                       ? pairedAgain(pair, *ops, outputs)
                                   : ops->target.run == selection_.runs[Target] ? std::optional(refilled(pair, *ops))
                                                                                : std::nullopt;
                if (!shown) continue;
                paired.insert(pair.slot);
                addPair(nameOfSlot(pair.slot), *shown);
                TensorChoice& choice = selection_.tensors.back();
                if (pair.slot < std::ssize(outputs) &&
                    pair.target.shape() == graph.values[outputs[pair.slot]].tensor.shape())
                    choice.clipping = clippingAt(graph, outputs[pair.slot]);
                if (row_.suspect && row_.suspect->tensors.slot == pair.slot &&
                    row_.suspect->tensors.target.shape() == pair.target.shape())
                    choice.region = row_.suspect->cause.region;
                if (&pair == row_.tensors)
                    std::rotate(selection_.tensors.begin(), selection_.tensors.end() - 1, selection_.tensors.end());
            }
        }
        addFaultChoices(selection_, graph, outputs, moved_ != nullptr);
        for (int slot = 0; slot < std::ssize(outputs); ++slot) {
            if (paired.contains(slot) || selection_.tensors.size() >= mostTensors) continue;
            const Value& value = graph.values[outputs[slot]];
            addAlone(nameOfSlot(slot), value.tensor);
            selection_.tensors.back().clipping = clippingAt(graph, outputs[slot]);
        }
    }

    void addInputs(const Graph& graph, const std::vector<ValueId>& inputs) {
        const Graph* other = graphs_[Reference].get();
        const Node* own = nodes_[Target];
        const Node* twin = nodes_[Reference];
        const bool alike = own && twin && twin->op == own->op && own->role != Node::Role::Partition &&
                           twin->inputs.size() == inputs.size();
        const auto nameOf = [&](const Value& value, std::size_t position) {
            const std::string role = value.constant                         ? "weight"
                                     : value.origin == Value::Origin::State ? "state"
                                                                            : "input";
            if (!value.name.empty())
                return value.origin == Value::Origin::Input ? "method " + value.name : role + " " + value.name;
            return fmt::format("{} {}", role, position);
        };
        // A weight that is dequantised as the op runs is shown as it is stored.
        const auto storedAs = [](const Graph& in, ValueId id) -> const Value& {
            const Value& value = in.values[id];
            const Node* maker =
                value.constant && !in.isLogged(id) && value.producer ? &in.nodes[value.producer] : nullptr;
            const Value* stored = maker && maker->is(Trait::Dequantises) && !maker->inputs.empty()
                                      ? &in.values[maker->inputs[0]]
                                      : nullptr;
            return stored && (stored->tensor.quantisation() || !value.tensor.hasData()) ? *stored : value;
        };
        std::vector<ValueId> caches;
        for (CacheChoice& cache : cacheChoices(graph, inputs, side_ == Target ? other : nullptr, progress_)) {
            TensorPair& pair = cache.choice.tensors;
            if (pair.reference.isKnown()) pair.measure(document_.diagnosis.options.tolerance, progress_);
            cache.choice.referenceName = referenceName_;
            const bool telling = row_.suspect && row_.suspect->cause.kind == CauseKind::StaleState && caches.empty() &&
                                 pair.diff.fails();
            selection_.tensors.insert(telling ? selection_.tensors.begin() : selection_.tensors.end(),
                                      std::move(cache.choice));
            caches.insert(caches.end(), cache.standsFor.begin(), cache.standsFor.end());
        }
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (std::ranges::count(caches, graph.flow->viewSource(inputs[i])) > 0) continue;
            const Value& value = storedAs(graph, inputs[i]);
            const bool refolded = value.constant && own && own->inner && row_.pair && row_.pair->folded;
            const Value* reference = alike && !refolded ? &storedAs(*other, twin->inputs[i]) : nullptr;
            const std::string name =
                nameOf(value.name.empty() && reference && reference->constant ? *reference : value, i);
            if (!reference || !reference->tensor.hasData() || reference->tensor.shape() != value.tensor.shape() ||
                selection_.tensors.size() >= mostTensors) {
                addAlone(name, value.tensor, graph.values[graph.flow->viewSource(inputs[i])].origin);
                continue;
            }
            TensorPair pair{reference->tensor, value.tensor, value.quantisationStep};
            pair.measure(document_.diagnosis.options.tolerance, progress_);
            addPair(name, pair);
        }
    }

    void addArguments(const Graph& graph, const Node& node) {
        for (std::size_t i = 0; i < node.arguments.size(); ++i) {
            const Argument& argument = node.arguments[i];
            std::vector<std::string> tensors;
            tensors.reserve(argument.values.size());
            for (const ValueId value : argument.values)
                tensors.push_back(value ? graph.values[value].tensor.describe() : "None");
            const std::string name = parameterName(node, i);
            selection_.arguments.emplace_back(name, tensors.empty() ? argumentText(name, graph.literalOf(argument))
                                                                    : joinSome(tensors, mostTensorsOfArgument));
        }
    }

    void describeCall(const Graph& graph, int step) {
        selection_.whyOpaque = graph.steps[step].whyOpaque;
        for (const NodeId node : graph.steps[step].inside) {
            for (const ValueId input : graph.nodes[node].inputs) {
                if (graph.values[input].origin == Value::Origin::Constant)
                    addAlone("weight " + graph.values[input].name, graph.values[input].tensor, Value::Origin::Constant);
            }
        }
        if (nodes_[side_]) addArguments(graph, *nodes_[side_]);
        const Method* plan = graph.capture->planOf(*graph.run);
        const std::vector<int> outputs = plan ? plan->instructions[row_.instruction].outputs : std::vector<int>();
        if (outputs.empty() || plan->values[outputs[0]].storage != ProgramValue::Storage::Planned) return;
        const ProgramValue& planned = plan->values[outputs[0]];
        selection_.placement =
            fmt::format("{} at offset {} of arena {}; {} in use", formatBytes(planned.tensor.extent()),
                        grouped(static_cast<std::int64_t>(planned.offset)), planned.arena,
                        formatBytes(selection_.liveBytes[side_][step]));
    }

    Selection& selection_;
    const Document& document_;
    const OpRow& row_;
    Side side_;
    const RunPair* moved_;
    const Progress& progress_;
    std::string referenceName_;
    std::array<std::shared_ptr<const Graph>, 2> graphs_;
    std::array<int, 2> steps_ = {-1, -1};
    std::array<const Node*, 2> nodes_{};
};

}  // namespace

std::string whyNoData(const Selection& selection, const TensorChoice& choice) {
    const Capture& capture = *selection.document->rows.capture(selection.op().side());
    const Run& run = capture.runs[selection.runs[selection.op().side()]];
    const Side side = selection.op().side();
    const bool hasInputs = !selection.document->sides[side]->study->inputs(selection.runs[side]).empty();
    if (run.tensors.empty() && hasInputs && choice.origin == Value::Origin::Computed)
        return "No data: this tensor was not logged, and an op on the way to it cannot be simulated.";
    if (!selection.document->ran() && choice.origin != Value::Origin::Constant)
        return choice.tensors.target.describe() +
               ". It has no values, since nothing was run. Drop an input on the window to simulate it.";
    if (choice.origin == Value::Origin::Input)
        return "No data: a dump does not log a method's inputs. They come from the bundled test case once that is "
               "certain, or from files named in the capture's settings.";
    if (choice.origin == Value::Origin::State) return "No data: state that is kept between runs is not logged.";
    const auto lacking = std::ranges::find(capture.findings, FindingCode::MissingWeights, &Finding::code);
    if (const Finding* finding = choice.origin == Value::Origin::Constant && lacking != capture.findings.end()
                                     ? &*lacking
                                     : capture.whyNoData())
        return "No data. " + finding->message + " " + finding->fix;
    if (capture.kind == Capture::Kind::Trace) return "No data: a profiler's trace holds no tensors.";
    if (run.tensors.empty())
        return "No data: this run logged no tensors of ops. Record with a debug buffer and the debug level "
               "kIntermediateOutputs.";
    if (!selection.op().node.empty())
        return "No data: a partition logs nothing inside, and this tensor could not be simulated. To log it, record "
               "with taps.";
    return run.complete ? "No data: this tensor was not logged."
                        : "No data: the run stopped at this op, so what it logged means nothing.";
}

SelectionHandle describeSelection(const DocumentHandle& document, int row, const Progress& progress, RunId run) {
    Selection selection{document, row, document->runsOf(row)};
    const SpillVector<RunPair>& pairs = document->diagnosis.runs;
    const auto chosen = std::ranges::find(pairs, run, &RunPair::target);
    const OpRow& op = selection.op();
    const bool moves = chosen != pairs.end() && !op.weight &&
                       (run != selection.runs[Target] || run != op.ops[Target].run) &&
                       document->target().runs[run].method == document->target().runs[selection.runs[Target]].method;
    if (moves) selection.runs = {chosen->reference, run};
    SelectionBuilder(selection, moves ? &*chosen : nullptr, progress).build();
    selection.durations = document->rows.durationsOf(op);
    // With no input, a weight is all that can be seen.
    if (!document->ran())
        std::stable_partition(selection.tensors.begin(), selection.tensors.end(),
                              [](const TensorChoice& choice) { return choice.tensors.target.hasData(); });
    return std::make_shared<const Selection>(std::move(selection));
}

}  // namespace etscope
