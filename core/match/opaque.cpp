#include "core/match/opaque.h"
#include "core/formats/executorch/export_graph.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace etscope {

double sampledError(const Tensor& a, const Tensor& b) {
    if (!a.hasData() || !b.hasData() || a.count() != b.count()) return INFINITY;
    constexpr std::int64_t stretch = 16;
    constexpr int sampledStretches = 61;
    std::array<double, stretch> x{};
    std::array<double, stretch> y{};
    double error = 0;
    double signal = 0;
    int oneSided = 0;
    for (std::int64_t first = 0; first < a.count(); first += std::max(stretch, a.count() / sampledStretches)) {
        const auto length = static_cast<std::size_t>(std::min(stretch, a.count() - first));
        a.read(first, std::span(x).first(length));
        b.read(first, std::span(y).first(length));
        for (std::size_t i = 0; i < length; ++i) {
            oneSided += std::isfinite(x[i]) != std::isfinite(y[i]) ? 1 : 0;
            if (!std::isfinite(x[i] - y[i])) continue;
            error += (x[i] - y[i]) * (x[i] - y[i]);
            signal += x[i] * x[i];
        }
    }
    return signal > 0 && oneSided < 2 ? std::sqrt(error / signal) : INFINITY;
}

OpaqueSearch::OpaqueSearch(const Skeleton& other, std::size_t searches)
    : other_(other),
      reach_(8 + 4 * other.core.size() / std::max<std::size_t>(searches, 1)),
      spare_(4096 + 16 * other.core.size()),
      readers_(other.root.size()) {
    for (const int node : other.core) {
        for (const int value : other.graph.nodes[node].outputs) {
            if (const Tensor& tensor = other.graph.values[value].tensor; tensor.isKnown())
                rootsByCount_[tensor.count()].push_back(value);
        }
        for (const int input : other.graph.nodes[node].inputs) readers_[other.root[input]].push_back(node);
    }
}

int OpaqueSearch::closest(const Tensor& result, int after, double limit, std::string_view op) {
    const auto same = rootsByCount_.find(result.count());
    if (!result.hasData() || same == rootsByCount_.end()) return -1;
    const std::vector<int>& roots = same->second;
    const std::vector<Value>& values = other_.graph.values;
    const std::size_t start =
        std::partition_point(roots.begin(), roots.end(), [&](int value) { return values[value].producer <= after; }) -
        roots.begin();
    int best = -1;
    // Partitioning reorders ops, so while tries are left, the search goes on past the end and round to the start.
    constexpr double convincingError = 1e-4;
    for (std::size_t tried = 0;
         tried < roots.size() && (tried < reach_ || (spare_ > 0 && (best < 0 || limit > convincingError))); ++tried) {
        spare_ -= tried >= reach_ ? 1 : 0;
        const int root = roots[(start + tried) % roots.size()];
        if (other_.partnerRoot[root] >= 0 || (!op.empty() && other_.graph.nodes[values[root].producer].op != op))
            continue;
        if (const double error = sampledError(values[other_.finalValue(root)].tensor, result); error < limit) {
            best = root;
            limit = error;
        }
    }
    return best;
}

int OpaqueSearch::following(const Tensor& result, const std::vector<int>& inputs) const {
    const auto freeResult = [&](int node) {
        const int output = other_.graph.nodes[node].outputs[0];
        if (other_.partnerRoot[output] >= 0) return -1;
        return other_.graph.values[output].tensor.count() == result.count() ? output : -1;
    };
    constexpr int mostReadersTried = 16;
    for (const int input : inputs) {
        for (std::size_t i = 0; i < std::min<std::size_t>(readers_[input].size(), mostReadersTried); ++i) {
            int found = freeResult(readers_[input][i]);
            if (found < 0) continue;
            // What follows and has no match of its own was fused into it.
            while (readers_[found].size() == 1 && freeResult(readers_[found][0]) >= 0 &&
                   other_.graph.nodes[readers_[found][0]].op != "convolution")
                found = freeResult(readers_[found][0]);
            return found;
        }
    }
    return -1;
}

}  // namespace etscope
