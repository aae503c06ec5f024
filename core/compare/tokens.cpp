#include "core/compare/tokens.h"

#include <algorithm>
#include <numeric>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/text/vocabulary.h"
#include "core/image/digest.h"
#include "core/replay/cache.h"

namespace etscope {
namespace {

/// The op that looks the method's tokens up in a table.
const Node* embeddingOf(const Graph& graph) {
    for (const Node& node : graph.nodes) {
        const Argument* indices = node.argument("indices");
        if (!indices || indices->values.size() != 1 || !node.argument("weight") || node.outputs.empty()) continue;
        ValueId source = indices->values[0];
        while (source && graph.values[source].producer &&
               graph.nodes[graph.values[source].producer].inputs.size() == 1 &&
               graph.nodes[graph.values[source].producer].is(Trait::KeepsValues))
            source = graph.nodes[graph.values[source].producer].inputs[0];
        if (source == graph.inputs[0]) return &node;
    }
    return nullptr;
}

/// Some rows of an embedding's table, whole or only their first columns.
class TableRows : public Descriptions {
public:
    TableRows(const Graph& graph, const Node& node, const std::vector<double>& rows, bool whole)
        : Descriptions(graph), node_(node), rows_(Shape{std::ssize(rows)}), whole_(whole) {
        rows_.values = rows;
    }

    const Array& array(ValueId /*value*/) const override { return rows_; }
    Tensor stored(ValueId value) const override {
        Tensor tensor = described(value).withQuantisation(nullptr);
        if (!tensor.hasData()) fail("its table is not stored");
        if (whole_ || tensor.rank() != 2) return tensor;
        // Four stored columns lie within the first group of scales.
        const std::int64_t columns = value == node_.inputs[0] ? 4 : 1;
        return tensor.restrided({tensor.shape()[0], std::min(tensor.shape()[1], columns)}, tensor.strides());
    }
    Array read() const { return std::move(Call(node_, *this, Rounding(DType::Float32)).run().at(0)); }

private:
    const Node& node_;
    Array rows_;
    bool whole_;
};

std::array<std::int64_t, 2> lastChoices(const Generation::Step& step) {
    const Agreement& agreement = *step.logits->agreement;
    if (agreement.firstDifference == agreement.positions - 1)
        return {agreement.referenceChoice, agreement.targetChoice};
    const auto best = [&](const Tensor& logits) { return topScores(logits, step.shownAt(), 1).at(0).index; };
    return {best(step.logits->tensors.reference), best(step.logits->tensors.target)};
}

}  // namespace

/// No dump holds a method's inputs, but a row of the table is found again from what the embedding logged.
std::vector<std::int64_t> FeedReader::tokensOf(const Graph& graph, const Node& embedding) {
    const Tensor& table = graph.values[embedding.inputs[0]].tensor;
    const Tensor& given = graph.values[embedding.outputs[0]].tensor;
    if (!graph.isLogged(embedding.outputs[0]) || given.rank() < 2 || given.count() == 0 || !isFloat(given.dtype()) ||
        table.rank() != 2 || table.count() == 0 || !table.hasData())
        return {};
    const std::int64_t rows = table.shape()[0];
    const auto [entry, isNew] = starts_.try_emplace(table.bytes().data());
    if (isNew) {
        std::vector<double> all(rows);
        std::iota(all.begin(), all.end(), 0.0);
        entry->second = TableRows(graph, embedding, all, /*whole=*/false).read();
    }
    const std::span<const double> starts = entry->second.values;
    const std::size_t width = starts.size() / rows;
    // A quantised table's row is rounded twice: once as its scale, and once as the product.
    Tolerance rounding = storageTolerance(given.dtype());
    rounding.rtol *= 2;
    const auto same = [&](double a, double b) { return rounding.accepts(a, b); };
    std::vector<std::int64_t> tokens;
    std::vector<double> row(given.shape().back());
    for (std::int64_t first = 0; first < given.count() && width > 0 && width <= row.size(); first += std::ssize(row)) {
        given.read(first, row);
        std::vector<std::int64_t> fitting;
        for (std::int64_t token = 0; token < rows && fitting.size() < 2; ++token) {
            if (std::equal(&starts[token * width], &starts[token * width] + width, row.begin(), same) &&
                std::ranges::equal(
                    TableRows(graph, embedding, {static_cast<double>(token)}, /*whole=*/true).read().values, row, same))
                fitting.push_back(token);
        }
        if (fitting.size() != 1) return {};
        tokens.push_back(fitting[0]);
    }
    return tokens;
}

Feed FeedReader::read(const Graph& graph) {
    Feed feed;
    if (graph.inputs.empty()) return feed;
    const auto whole = [](double id) { return static_cast<std::int64_t>(std::clamp(id, -0x1p62, 0x1p62)); };
    if (const Tensor& given = graph.values[graph.inputs[0]].tensor; holdsIds(given) && given.hasData()) {
        std::ranges::transform(given.values(), std::back_inserter(feed.tokens), whole);
    } else if (const Node* embedding = embeddingOf(graph)) {
        try {
            feed.tokens = tokensOf(graph, *embedding);
        } catch (const Error&) {  // a table that cannot be read leaves them unknown
            feed.tokens.clear();
        }
        feed.inferred = !feed.tokens.empty();
    }
    if (const std::vector<CacheWrite> writes = cacheWritesOf(graph); !writes.empty()) {
        feed.position = writes[0].position;
    } else if (const Tensor* position = positionInput(graph);
               position && position->count() > 0 && position->hasData()) {
        feed.position = whole(position->at(0));
    }
    return feed;
}

std::string feedDifference(const std::array<Feed, 2>& fed) {
    const auto& [reference, target] = fed;
    if (reference.position && target.position && reference.position != target.position)
        return fmt::format("the position is {} where the reference has {}", *target.position, *reference.position);
    if (reference.tokens.empty() || target.tokens.empty() || reference.tokens == target.tokens) return {};
    if (reference.tokens.size() != target.tokens.size())
        return fmt::format("the target has {} where the reference has {}", counted(std::ssize(target.tokens), "token"),
                           reference.tokens.size());
    const auto [theirs, own] = std::ranges::mismatch(reference.tokens, target.tokens);
    return fmt::format("{} is {} where the reference has {}{}",
                       target.tokens.size() == 1 ? "the token" : fmt::format("token {}", own - target.tokens.begin()),
                       *own, *theirs, reference.inferred || target.inferred ? ", as the embedding's output shows" : "");
}

std::array<std::string, 2> layerOf(std::string_view module) {
    std::size_t end = 0;
    for (const std::string_view part : split(module, '.')) {
        end += part.size() + 1;
        if (parseInteger(part))
            return {std::string(module.substr(0, module.find('.', end))), std::string(module.substr(0, end - 1))};
    }
    return {std::string(module), std::string(module)};
}

SpillVector<LayerError> layerErrors(const Graph& reference, const Graph& target, std::span<const OpPair> ops,
                                    std::span<const OpPair> innerOps) {
    const auto producerOf = [](const Graph& graph, OpRef op, int slot) {
        const std::vector<ValueId>& outputs = graph.steps[op.step].outputs;
        return op.inner                     ? graph.flow->find(op.step, op.inner)
               : slot < std::ssize(outputs) ? graph.values[outputs[slot]].producer
                                            : NodeId();
    };
    const auto moduleOf = [](const Graph& graph, NodeId id) {
        const Source* source = id ? graph.nodes[id].source : nullptr;
        return source ? std::string_view(source->module) : std::string_view();
    };
    const bool named = std::ranges::any_of(std::array{&reference, &target}, [](const Graph* graph) {
        return std::ranges::any_of(graph->nodes,
                                   [](const Node& node) { return node.source && node.source->hasModule; });
    });
    std::map<std::string, std::pair<int, LayerError>> layers;
    for (const std::span<const OpPair> pairs : {ops, innerOps}) {
        for (const OpPair& op : pairs) {
            for (const TensorPair& tensors : op.tensors) {
                const NodeId id = producerOf(target, op.target, tensors.slot);
                const double error = tensors.diff.relativeError();
                if (!id || std::isnan(error) || tensors.unread || target.values[target.nodes[id].outputs[0]].constant)
                    continue;
                std::string_view module = moduleOf(target, id);
                if (module.empty())
                    module = moduleOf(reference, producerOf(reference, op.reference, tensors.referenceSlot));
                if (named && module.empty()) continue;
                const std::string own =
                    fmt::format("#{} {}", target.run->steps[op.target.step].instruction, target.nodes[id].op);
                const auto [layer, block] = named ? layerOf(module) : std::array{own, own};
                const LayerError fresh{layer,
                                       block,
                                       op.target,
                                       error,
                                       tensors.target.isSimulated() || tensors.reference.isSimulated(),
                                       !tensors.diff.compared() || tensors.diff.nonFiniteMismatches > 0};
                auto& [last, kept] = layers.try_emplace(layer, id, fresh).first->second;
                // What was logged comes before what was simulated.
                if (std::tuple(!fresh.simulated, error, fresh.broken) >
                    std::tuple(!kept.simulated, kept.error, kept.broken))
                    kept = fresh;
                if (fresh.simulated == kept.simulated) last = std::max<int>(last, id);
            }
        }
    }
    std::multimap<int, LayerError*> inOrder;
    for (auto& entry : layers) inOrder.emplace(entry.second.first, &entry.second.second);
    SpillVector<LayerError> result;
    result.reserve(inOrder.size());
    for (const auto& entry : inOrder) result.push_back(std::move(*entry.second));
    return result;
}

std::int64_t Generation::Step::shownAt() const {
    return (logits->agreement->positions - 1) * logits->tensors.target.shape().back();
}

Generation::Generation(const Comparison& comparison, RunId suspectRun) {
    double positions = 0;
    double kl = 0;
    double agreeing = 0;
    for (const RunPair& pair : comparison.runs) {
        if (!pair.tokens) continue;
        const auto logits = std::ranges::find_if(pair.outputs, &OutputPair::isScores);
        const auto place = static_cast<int>(steps.size());
        Step& step = steps.emplace_back(Step{&pair, logits == pair.outputs.end() ? nullptr : &*logits});
        if (step.logits && step.logits->agreement->top1 < 1) step.chosen = lastChoices(step);
        if (firstBad < 0 && pair.fails()) firstBad = place;
        if (parted < 0 && !pair.samePast) parted = place;
        if (!step.counts()) continue;
        const Agreement& agreement = *logits->agreement;
        const auto weight = static_cast<double>(agreement.positions);
        ++counted;
        positions += weight;
        kl += weight * agreement.kl;
        agreeing += weight * agreement.top1;
        if (firstFlip < 0 && step.flips()) firstFlip = place;
        if (worst < 0 || (!std::isnan(steps[worst].kl()) && !(step.kl() <= steps[worst].kl()))) worst = place;
    }
    if (std::ranges::none_of(steps, &Step::logits)) {
        steps.clear();
        firstBad = -1;
        parted = -1;
    }
    if (counted > 0) {
        meanKl = kl / positions;
        top1 = agreeing / positions;
    }
    answer = firstBad >= 0 ? firstBad : parted >= 0 ? parted : worst;
    // Before its own first run, the suspect would look innocent.
    for (int place = 0; place < std::ssize(steps); ++place) {
        if (steps[place].runs->target == suspectRun) answer = std::max(place, firstBad);
    }
}

void loadVocabulary(Comparison& comparison) {
    const Generation generation(comparison);
    const auto scored = std::ranges::find_if(generation.steps, &Generation::Step::logits);
    const std::int64_t choices = scored == generation.steps.end() ? 0 : scored->logits->tensors.target.shape().back();
    // One that the user named comes before one that was found.
    for (const bool named : {true, false}) {
        for (const StudyHandle& side : {comparison.target, comparison.reference}) {
            const Path path = side ? side->capture->files.tokenizer : Path();
            if (path.empty() || side->capture->request.files.tokenizer.empty() == named || (!named && choices == 0))
                continue;
            const FileHandle file = named ? mapFile(path) : mapIfReadable(path);
            try {
                if (!file) fail("it cannot be read");
                auto vocabulary = std::make_shared<const Vocabulary>(file->bytes());
                if (choices > 0 && !vocabulary->fits(choices))
                    fail("it has {} and the logits have {}, so it is not this model's",
                         counted(vocabulary->size(), "token"), grouped(choices));
                comparison.vocabulary = std::move(vocabulary);
                return;
            } catch (const Error& error) {
                const std::string message = printable(fmt::format("{}: {}.", path.string(), error.what()));
                if (named) fail("{}", message);
                comparison.findings.push_back({Severity::Warning, FindingCode::UnusableTokenizer, message,
                                               "It is left out. Name the right one with --tokenizer."});
            }
        }
    }
}

}  // namespace etscope
