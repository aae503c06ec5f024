#include "core/backends/arm/tosa_results.h"

#include <algorithm>

#include "core/base/text.h"

namespace etscope {

TosaResults::TosaResults(const TosaBlock& block, const TosaTensors& tensors) {
    for (const std::string& name : block.inputs) {
        byName_[name] = static_cast<int>(results_.size());
        results_.push_back({.isNarrow = true, .names = {name}});
    }
    for (const TosaOperator& op : block.operators) {
        std::vector<int> sources;
        for (const std::string& input : op.inputs) {
            if (resultOf(input) >= 0) sources.push_back(resultOf(input));
        }
        if (sources.empty()) continue;
        for (const std::string& name : op.outputs) {
            if (isOneOf(op.name, "IDENTITY RESHAPE TRANSPOSE")) {
                byName_[name] = sources[0];
                results_[sources[0]].names.push_back(name);
                continue;
            }
            const auto described = block.tensors.find(name);
            const bool isNarrow =
                described != block.tensors.end() && isOneOf(described->second.type, "BOOL INT8 INT16");
            add(name, {op.name, sources, isNarrow, {name}}, tensors);
        }
    }
}

void TosaResults::add(const std::string& name, Result result, const TosaTensors& tensors) {
    const auto isTwin = [&](const Result& other) {
        return other.sources == result.sources && other.op == result.op && tensors.contains(name) &&
               tensors.contains(other.names[0]) && identical(tensors.at(name), tensors.at(other.names[0]));
    };
    const auto twin = std::ranges::find_if(results_, isTwin);
    byName_[name] = static_cast<int>(twin - results_.begin());
    if (twin == results_.end()) {
        results_.push_back(std::move(result));
    } else {
        twin->names.push_back(name);
    }
}

int TosaResults::resultOf(const std::string& name) const {
    const auto found = byName_.find(name);
    return found == byName_.end() ? -1 : found->second;
}

std::vector<TosaResults::Descendant> TosaResults::descendants(const std::vector<int>& sources, int furthest) const {
    const int count = static_cast<int>(results_.size());
    std::vector<std::size_t> ancestors(count);
    std::vector<int> distances(count, -1);
    for (const int source : sources) {
        // An op that would widen a result again may read it from before it was narrowed.
        const Result& own = results_[source];
        const bool isNarrowed = own.op == "RESCALE" && own.isNarrow && !results_[own.sources[0]].isNarrow;
        const int start = isNarrowed ? own.sources[0] : source;
        distances[source] = 0;
        distances[start] = 0;
        std::vector<bool> reached(count);
        reached[start] = true;
        for (int id = start + 1; id < count; ++id) {
            reached[id] = std::ranges::any_of(results_[id].sources, [&](int each) -> bool { return reached[each]; });
            if (reached[id]) ++ancestors[id];
        }
    }
    std::vector<Descendant> found;
    for (int id = 0; id < count; ++id) {
        if (distances[id] == 0 || ancestors[id] == 0) continue;
        for (const int source : results_[id].sources) distances[id] = std::max(distances[id], distances[source]);
        if (results_[id].isNarrow) ++distances[id];
        if (ancestors[id] == sources.size() && distances[id] <= furthest) found.push_back({id, distances[id]});
    }
    std::ranges::stable_sort(found, {}, &Descendant::distance);
    return found;
}

std::vector<Tensor> arrangements(const Tensor& tensor, const Shape& shape) {
    // TOSA's highest rank.
    constexpr std::size_t mostAxes = 6;
    if (tensor.count() != elementCount(shape)) return {};
    std::vector<Tensor> views = {tensor.reshaped(shape)};
    std::vector<int> own;
    std::vector<int> wanted;
    for (int axis = 0; axis < tensor.rank(); ++axis) {
        if (tensor.shape()[axis] > 1) own.push_back(axis);
    }
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
        if (shape[axis] > 1) wanted.push_back(axis);
    }
    if (own.size() > mostAxes) return views;
    const auto hasSameSize = [&](int from, int to) { return tensor.shape()[from] == shape[to]; };
    while (std::ranges::next_permutation(own).found) {
        if (!std::ranges::equal(own, wanted, hasSameSize)) continue;
        Shape strides = rowMajorStrides(shape);
        for (std::size_t i = 0; i < own.size(); ++i) strides[wanted[i]] = tensor.strides()[own[i]];
        views.push_back(tensor.restrided(shape, strides));
    }
    return views;
}

}  // namespace etscope
