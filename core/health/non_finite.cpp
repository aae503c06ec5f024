#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"
#include "core/health/checks.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

class Tracer {
public:
    explicit Tracer(const Graph& graph) : graph_(graph) {}

    const TensorSummary& summaryOf(int value) {
        const auto [entry, isNew] = summaries_.try_emplace(value);
        const Tensor& tensor = graph_.values[value].tensor;
        if (isNew && tensor.hasData() && isFloat(tensor.dtype())) entry->second = summarise(tensor);
        return entry->second;
    }

    /// Follows NaNs back to where one was first made. If infinities went into that op, it follows them too, unless
    /// they were put there on purpose, as a mask's are.
    int origin(int value) {
        if (summaryOf(value).nans == 0) return follow(value, Sought::Infinity);
        const int born = follow(value, Sought::Nan);
        const int infinite = earlier(born, Sought::Infinity);
        if (infinite < 0) return born;
        const int overflow = follow(infinite, Sought::Infinity);
        const Value& source = graph_.values[overflow];
        const bool intended = source.constant || source.producer < 0 || graph_.nodes[source.producer].is(Trait::Fills);
        return intended ? born : overflow;
    }

private:
    enum class Sought { Nan, Infinity };

    bool holds(int value, Sought sought) {
        return (sought == Sought::Nan ? summaryOf(value).nans : summaryOf(value).infs) > 0;
    }

    /// An input of the value's op that holds what is sought, or -1. Without dataflow, it is the earliest value that has
    /// a NaN, or the one just before if that has an infinity.
    int earlier(int value, Sought sought) {
        if (!graph_.hasDataflow) {
            const bool nan = sought == Sought::Nan;
            for (int other = nan ? 0 : std::max(0, value - 1); other < value; ++other) {
                if (holds(other, sought) && (nan || summaryOf(value).nans == 0)) return other;
            }
        } else if (const int producer = graph_.values[value].producer; producer >= 0) {
            for (const int input : graph_.nodes[producer].inputs) {
                if (holds(input, sought)) return input;
            }
        }
        return -1;
    }

    int follow(int value, Sought sought) {
        for (int before = earlier(value, sought); before >= 0; before = earlier(value, sought)) value = before;
        return value;
    }

    const Graph& graph_;
    std::map<int, TensorSummary> summaries_;
};

std::string whatAndWhere(const TensorSummary& summary, const Shape& shape) {
    const bool nan = summary.nans > 0;
    const std::int64_t count = nan ? summary.nans : summary.infs;
    const char* infinities = count == 1 ? "infinity" : "infinities";
    return fmt::format("{} {}, {}at {}", grouped(count), nan ? "NaN" : infinities, count == 1 ? "" : "the first ",
                       formatList(unravel(nan ? summary.firstNan : summary.firstInf, shape)));
}

}  // namespace

void checkNonFinite(const Graph& graph, int run, Findings& findings) {
    Tracer tracer(graph);
    std::set<int> reported;
    const std::span<const Tensor> outputs = graph.run->outputs;
    for (std::size_t i = 0; i < graph.capture->ownOutputsOf(*graph.run); ++i) {
        if (!outputs[i].hasData() || !isFloat(outputs[i].dtype())) continue;
        const TensorSummary summary = summarise(outputs[i]);
        if (summary.nans + summary.infs == 0) continue;
        Finding finding{
            Severity::Error, FindingCode::NonFinite,
            fmt::format("In run {}, output {} holds {}.", run, i, whatAndWhere(summary, outputs[i].shape())), "", run};
        if (graph.outputs.size() == outputs.size() && graph.outputs[i] >= 0 && !graph.run->tensors.empty() &&
            graph.values[graph.outputs[i]].tensor.hasData()) {
            const int origin = tracer.origin(graph.outputs[i]);
            if (!reported.insert(origin).second) continue;
            const Value& value = graph.values[origin];
            const std::string place = value.step >= 0 ? describeStep(*graph.capture, *graph.run, value.step)
                                      : value.origin == Value::Origin::Input ? "the method's " + value.name
                                                                             : "the constant " + value.name;
            finding.message = fmt::format("In run {}, {} reaches output {}. It begins at {}, which holds {}.", run,
                                          summary.nans > 0 ? "a NaN" : "an infinity", i, trimmed(place),
                                          whatAndWhere(tracer.summaryOf(origin), value.tensor.shape()));
            if (value.step >= 0) finding.instruction = graph.run->steps[value.step].instruction;
        }
        findings.push_back(std::move(finding));
    }
}

}  // namespace etscope
