#include "core/backends/linking.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/base/text.h"
#include "core/capture/backend_events.h"
#include "core/capture/backend_table.h"
#include "core/formats/executorch/etrecord.h"
#include "core/formats/executorch/op_name.h"
#include "core/model/inner_tensors.h"

namespace etscope {
namespace {

WorkClass classOf(const OpRule& rule) {
    if (rule.is(Trait::Product)) return WorkClass::Product;
    if (rule.is(Trait::Quantises | Trait::Dequantises)) return WorkClass::Conversion;
    if (rule.is(Trait::Copies)) return WorkClass::Movement;
    return rule.is(Trait::Clamps) ? WorkClass::Activation : WorkClass::Other;
}

std::string firstInputOf(const ExportNode& node) {
    return node.arguments.empty() || node.arguments[0].tensors.empty() ? "" : node.arguments[0].tensors[0];
}

/// Links an event of those backends that name an op in each, or have its id in the record's map.
void linkByKey(const LinkablePartition& partition, EventMeaning meaning, LoggedWork& event) {
    WorkItem& item = event.item;
    item.op = partition.byId(event.name);
    item.exact = static_cast<bool>(item.op);
    if (meaning == EventMeaning::Estimate) {
        item.basis = TimeBasis::Estimated;
        item.unit = TimeUnit::Nanoseconds;
        item.kind = item.name.substr(item.name.rfind(':') + 1);
    } else if (meaning == EventMeaning::Count) {
        item.basis = TimeBasis::Counted;
        item.unit = TimeUnit::Cycles;
        // A node is "NAME:OpId_N", and the graph's own ends are "Input OpId_N" and "Output OpId_N".
        item.kind = item.name.substr(0, item.name.find_first_of(": "));
        item.movesData = isAddedByQnn(item.kind) || !contains(item.name, ":");
        if (!item.op && !item.movesData) item.op = partition.byName(item.kind);
    }
}

/// QNN counts a product and the activation that it fuses into it under the activation's name, and 0 for the product.
void creditFusedProducts(const LinkablePartition& partition, std::span<LoggedWork> events) {
    const auto opOf = [&](const LoggedWork& event) {
        const auto found = std::ranges::find(partition.ops, event.item.op, &LinkableOp::id);
        return found == partition.ops.end() ? nullptr : &*found;
    };
    for (std::size_t i = 1; i < events.size(); ++i) {
        const LinkableOp* product = opOf(events[i - 1]);
        const LinkableOp* activation = opOf(events[i]);
        if (events[i - 1].isZero && product && activation && product->does == WorkClass::Product &&
            activation->does == WorkClass::Activation)
            events[i].item.op = product->id;
    }
}

void linkCall(const Capture& capture, const DelegateCall& call, const Run& run, const std::vector<int>& events,
              BackendWork& work) {
    const LinkablePartition partition(capture, call);
    const Backend::Events kind = backendOf(capture.nameOf(run.steps[run.events[events[0]].step])).events;
    const bool numbersItsWork = kind == Backend::Events::Numbered;
    std::vector<LoggedWork> operators;
    std::vector<LoggedWork> dispatches;
    std::vector<LoggedWork> keyed;
    for (const int index : events) {
        const std::uint32_t name = run.events[index].name;
        const std::string label = eventLabel(capture.names[name]);
        LoggedWork event{capture.names[name],
                         run.metadataOf(index),
                         {.name = label, .kind = label, .unit = capture.timeUnit, .event = name},
                         run.events[index].duration() == 0};
        const EventMeaning meaning = meaningOf(capture, run, index);
        if (meaning == EventMeaning::MadeUpStart || meaning == EventMeaning::GpuClock) {
            (meaning == EventMeaning::GpuClock ? dispatches : operators).push_back(std::move(event));
            continue;
        }
        linkByKey(partition, meaning, event);
        const bool isNumbered = numbersItsWork && parseInteger(event.name);
        if (isNumbered) {
            event.item.kind = "event " + label;
            event.item.name = event.item.kind;
        }
        // The others wrap the whole call, or count its totals.
        if (meaning == EventMeaning::Count ? countsOneOp(event.name)
                                           : meaning == EventMeaning::Estimate || event.item.exact || isNumbered)
            keyed.push_back(std::move(event));
    }
    if (kind == Backend::Events::Counters) creditFusedProducts(partition, keyed);
    if (!operators.empty()) linkXnnpack(partition, operators);
    if (!dispatches.empty()) linkVulkan(call, partition, dispatches);
    for (auto* group : {&operators, &dispatches, &keyed}) {
        for (LoggedWork& event : *group) work.add({call.method, call.instruction}, std::move(event.item));
    }
}

}  // namespace

std::vector<int> pairBeyondDoubt(std::size_t first, std::size_t second,
                                 const std::function<int(std::size_t, std::size_t)>& score) {
    constexpr std::size_t mostCells = 40'000'000;
    std::vector<int> partners(first, -1);
    const std::size_t width = second + 1;
    if ((first + 1) * width > mostCells) return partners;
    std::vector<int> best((first + 1) * width);  // of the items from each two places on
    const auto at = [&](std::size_t i, std::size_t j) -> int& { return best[i * width + j]; };
    for (std::size_t i = first; i-- > 0;) {
        for (std::size_t j = second; j-- > 0;)
            at(i, j) = std::max({at(i + 1, j), at(i, j + 1), at(i + 1, j + 1) + score(i, j)});
    }
    // Every best pairing lies between the one that skips the first's items soonest, and the one that skips the
    // second's.
    for (const bool firstSoonest : {true, false}) {
        std::vector<int> found(first, -1);
        for (std::size_t i = 0, j = 0; i < first && j < second;) {
            if (at(i, j) == (firstSoonest ? at(i + 1, j) : at(i, j + 1))) {
                ++(firstSoonest ? i : j);
            } else if (const int gain = score(i, j); gain > 0 && at(i, j) == at(i + 1, j + 1) + gain) {
                found[i] = static_cast<int>(j);
                ++i;
                ++j;
            } else {
                ++(firstSoonest ? j : i);
            }
        }
        for (std::size_t i = 0; i < first; ++i) partners[i] = firstSoonest || partners[i] == found[i] ? found[i] : -1;
    }
    return partners;
}

std::string lettersOf(std::string_view name) {
    std::string letters = lowerCase(name);
    std::erase_if(letters, [](char letter) { return letter < 'a' || letter > 'z'; });
    return letters;
}

bool LinkableOp::resembles(std::string_view word) const {
    constexpr std::size_t comparedLetters = 5;
    const std::string own = lettersOf(rule->family.empty() ? baseName(node->op) : rule->family);
    const std::size_t length = std::min({own.size(), word.size(), comparedLetters});
    return length > 0 && own.compare(0, length, word, 0, length) == 0;
}

int LinkableOp::fits(const std::optional<Shape>& other) const {
    const auto count = [](const Shape& sizes) {
        return std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies());
    };
    if (!shape || !other) return 1;
    if (*shape == *other) return 2;
    return count(*shape) == count(*other) ? 1 : 0;
}

LinkablePartition::LinkablePartition(const Capture& capture, const DelegateCall& call) {
    const MethodInfo* method = call.method < 0 ? nullptr : &capture.methods[call.method];
    compiled = method ? method->compiledAt(call.instruction) : nullptr;
    if (compiled || !method || !method->graph || !method->origins.contains(call.instruction)) return;
    const ExportGraph& graph = *method->graph;
    const auto shapeOf = [&](const std::string& name) {
        const auto found = graph.tensors.find(name);
        return found == graph.tensors.end() || graph.dynamic.contains(name) ? std::nullopt
                                                                            : std::optional(found->second.shape());
    };
    for (const int index : method->origins.at(call.instruction).lowered) {
        const ExportNode& node = graph.nodes[index];
        const OpRule& rule = ruleOf(node.op);
        const std::string input = firstInputOf(node);
        // Weights are unpacked and laid out once, when the delegate is loaded.
        if (node.outputs.empty() || rule.is(Trait::ChoosesScale) ||
            (rule.is(Trait::Dequantises | Trait::Copies) && graph.weights.contains(input) &&
             node.arguments[0].tensors.size() == 1))
            continue;
        ops.push_back({InnerId(index), &node, &rule, classOf(rule), shapeOf(node.outputs[0]), shapeOf(input)});
    }
    const auto instructions = capture.record->methods().find(method->name);
    if (instructions == capture.record->methods().end() || !instructions->second.contains(call.instruction)) return;
    // Some backends fill the map with the handles of another graph, so it is trusted only if all are the partition's.
    const RecordedInstruction& recorded = instructions->second.at(call.instruction);
    const std::set<std::int64_t> own(recorded.handles.begin(), recorded.handles.end());
    for (const auto& entry : recorded.backendHandles) {
        if (!std::ranges::all_of(entry.second, [&](std::int64_t handle) { return own.contains(handle); })) return;
    }
    mapped_ = &recorded;
}

InnerId LinkablePartition::byId(std::string_view id) const {
    if (!mapped_ || !mapped_->backendHandles.contains(id)) return {};
    const std::vector<std::int64_t>& handles = mapped_->backendHandles.find(id)->second;
    // Of several that were fused, the one that does the work.
    const auto weight = [](const LinkableOp& op) {
        return op.does == WorkClass::Product ? 2 : op.does == WorkClass::Other ? 1 : 0;
    };
    const LinkableOp* main = nullptr;
    for (const LinkableOp& op : ops) {
        if (std::ranges::count(handles, op.node->handle) > 0 && (!main || weight(op) > weight(*main))) main = &op;
    }
    return main ? main->id : InnerId();
}

InnerId LinkablePartition::byName(std::string_view name) const {
    const auto found = std::ranges::find_if(ops, [&](const LinkableOp& op) { return op.node->name == name; });
    return found == ops.end() ? InnerId() : found->id;
}

BackendWork linkEvents(const Capture& capture) {
    constexpr std::size_t mostOrders = 16;  // sizes that change from run to run can change a call's events
    BackendWork work;
    std::map<BackendWork::Call, std::pair<DelegateCall, std::set<std::uint64_t>>> calls;
    for (const DelegateCall& call : delegateCalls(capture)) calls[{call.method, call.instruction}].first = call;
    for (const Run& run : calls.empty() ? std::span<const Run>() : std::span(capture.runs)) {
        std::map<int, std::vector<int>> byStep;
        for (int index = 0; index < std::ssize(run.events); ++index) {
            const int step = run.events[index].step;
            if (step >= 0 && run.steps[step].kind == OpKind::Delegate && run.steps[step].event != index)
                byStep[step].push_back(index);
        }
        for (const auto& [step, events] : byStep) {
            const auto found = calls.find({run.method, run.steps[step].instruction});
            if (found == calls.end() || (!run.complete && step + 1 == std::ssize(run.steps))) continue;
            auto& [call, orders] = found->second;
            std::uint64_t order = 0;
            for (const int event : events) order = mixHash(order, run.events[event].name);
            if (orders.size() < mostOrders && orders.insert(order).second) linkCall(capture, call, run, events, work);
        }
    }
    return work;
}

}  // namespace etscope
