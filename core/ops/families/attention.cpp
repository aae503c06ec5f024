#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/ops/families/families.h"
#include "core/ops/families/matmul.h"

// In a cache, a NaN is an element that no run wrote. It reaches only the results of the queries that attend to it.
namespace etscope {
namespace {

/// Which of the two middle axes of an attention's tensor comes first.
enum class HeadLayout { PositionsFirst, HeadsFirst };

/// A tensor [batch, position, head, size], or with the middle axes swapped. Only what is attended to gets decoded.
class Heads {
public:
    Heads(Tensor tensor, HeadLayout layout)
        : tensor_(std::move(tensor)), headsFirst_(layout == HeadLayout::HeadsFirst) {
        require(tensor_.rank() == 4);
    }

    std::int64_t batches() const { return tensor_.shape()[0]; }
    std::int64_t count() const { return tensor_.shape()[headsFirst_ ? 1 : 2]; }
    std::int64_t length() const { return tensor_.shape()[headsFirst_ ? 2 : 1]; }
    std::int64_t size() const { return tensor_.shape()[3]; }
    bool headsFirst() const { return headsFirst_; }
    std::int64_t rowOf(std::int64_t batch, std::int64_t head, std::int64_t position) const {
        return headsFirst_ ? (batch * count() + head) * length() + position
                           : (batch * length() + position) * count() + head;
    }

    Array matrix(std::int64_t batch, std::int64_t head, std::int64_t positions) const {
        Array rows(Shape{positions, size()});
        for (std::int64_t at = 0; at < positions; ++at)
            tensor_.read(rowOf(batch % batches(), head, at) * size(),
                         std::span(rows.values).subspan(at * size(), size()));
        return rows;
    }

private:
    Tensor tensor_;
    bool headsFirst_;
};

class Attention {
public:
    /// Query s is at position `start` + s, and the first `keys` keys take part.
    Attention(const Call& call, Heads query, Heads key, Heads value, std::int64_t start, std::int64_t keys)
        : call_(call),
          query_(std::move(query)),
          key_(std::move(key)),
          value_(std::move(value)),
          start_(start),
          keys_(keys),
          causal_(call.flag("is_causal")),
          scale_(call.number("scale", 1 / std::sqrt(static_cast<double>(query_.size())))) {
        for (const Heads* heads : {&key_, &value_}) {
            require(heads->count() > 0 && query_.count() % heads->count() == 0 && heads->length() >= keys &&
                    keys >= 0 && (heads->batches() == query_.batches() || heads->batches() == 1));
        }
        require(key_.size() == query_.size());
        if (call.flag("!tiled heads")) require(key_.count() > 1 && key_.count() < query_.count());
    }

    /// The mask broadcasts to [batch, head, query, key].
    void setMask(const Tensor& mask, bool isBoolean) {
        mask_ = mask;
        booleanMask_ = isBoolean;
    }

    Array run() const {
        Array result = blank(call_, {query_.batches(), query_.count(), query_.length(), value_.size()});
        if (!query_.headsFirst()) std::swap(result.shape[1], result.shape[2]);
        for (std::int64_t batch = 0; batch < query_.batches() && result.count() > 0; ++batch) {
            for (std::int64_t head = 0; head < query_.count(); ++head) {
                const Array mixed = mix(weightsOf(batch, head), value_.matrix(batch, sharedHead(value_, head), keys_));
                for (std::int64_t at = 0; at < mixed.count(); ++at) {
                    put(result, query_.rowOf(batch, head, at / value_.size()) * value_.size() + at % value_.size(),
                        mixed.values[at], mixed.noiseAt(at));
                }
            }
        }
        return result;
    }

private:
    std::int64_t sharedHead(const Heads& heads, std::int64_t head) const {
        return call_.flag("!tiled heads") ? head % heads.count() : head / (query_.count() / heads.count());
    }

    Array weightsOf(std::int64_t batch, std::int64_t head) const {
        // A mask this low leaves nothing of any real score.
        constexpr double hidden = -1e4;
        const Rounding& rounding = call_.rounding;
        const Array queries = query_.matrix(batch, head, query_.length());
        const Array keys = key_.matrix(batch, sharedHead(key_, head), keys_);
        Array scores(Shape{query_.length(), keys_});
        addLinear(queries, viewOf(keys), scale_, rounding, scores);
        Array weights = blank(call_, scores.shape);
        std::vector<double> mask(keys_);
        for (std::int64_t query = 0; query < query_.length() && keys_ > 0; ++query) {
            const std::int64_t first = query * keys_;
            const std::span row = std::span(scores.values).subspan(first, keys_);
            if (mask_) mask_->read(((batch * query_.count() + head) * query_.length() + query) * keys_, mask);
            for (std::int64_t key = 0; key < keys_; ++key) {
                double added = mask[key];
                if (booleanMask_) added = mask[key] != 0 ? 0 : -INFINITY;
                const bool unseen = (causal_ && key > start_ + query) || added == -INFINITY ||
                                    (added <= hidden && std::isnan(row[key]));
                row[key] = unseen ? -INFINITY : row[key] + added;
            }
            if (std::ranges::all_of(row, [](double score) { return score == -INFINITY; })) {
                // PyTorch gives zeros for a query that sees nothing, and other kernels NaN.
                if (wantsNoise(call_)) weights.noise[first] = INFINITY;
                continue;
            }
            softmaxRow(row, /*logarithm=*/false, rounding, &weights.values[first],
                       wantsNoise(call_) ? &weights.noise[first] : nullptr);
            for (std::int64_t at = first; at < first + keys_ && wantsNoise(call_); ++at) {
                if (weights.values[at] > 0)
                    weights.noise[at] = combined(
                        weights.noise[at],
                        weights.values[at] * combined(scores.noise[at], 2 * rounding.sigma * scores.values[at]),
                        rounding.tiny);
            }
        }
        return weights;
    }

    Array mix(Array weights, Array values) const {
        const std::int64_t size = value_.size();
        std::vector<std::int64_t> unknown;
        for (std::int64_t at = 0; at < values.count(); ++at) {
            if (!std::isnan(values.values[at])) continue;
            unknown.push_back(at);
            values.values[at] = 0;
        }
        const MatrixProduct product{1, query_.length(), keys_, size, rowsOf(weights), rowsOf(values)};
        Array result(Shape{query_.length(), size});
        addProduct(product, call_.rounding, result);
        for (std::int64_t query = 0; query < query_.length(); ++query) {
            for (const std::int64_t at : unknown) {
                if (weights.values[query * keys_ + at / size] != 0) result.values[query * size + at % size] = NAN;
            }
        }
        if (!wantsNoise(call_)) return result;

        // An error in one weight moves the result towards that key's value. One in their sum scales all of it.
        std::vector<double> shared(query_.length());
        for (std::int64_t at = 0; at < weights.count(); ++at) {
            shared[at / keys_] += weights.noise[at];
            weights.values[at] = std::isfinite(weights.noise[at]) ? weights.noise[at] * weights.noise[at] : 0;
        }
        for (double& value : values.values) value *= value;
        Array variance(result.shape);
        addProduct(product, Rounding(DType::Float64, Rounding::Kernel::Ignored), variance);
        for (std::int64_t at = 0; at < result.count(); ++at) {
            const double whole = shared[at / size];
            result.noise[at] = std::isinf(whole) ? whole
                                                 : combined(result.noise[at], std::sqrt(variance.values[at]),
                                                            whole * result.values[at]);
        }
        return result;
    }

    const Call& call_;
    Heads query_;
    Heads key_;
    Heads value_;
    std::int64_t start_;
    std::int64_t keys_;
    bool causal_;
    double scale_;
    std::optional<Tensor> mask_;
    bool booleanMask_ = false;
};

/// Views a tensor as heads, with all axes before the last three as one batch.
Heads headsOf(const Tensor& tensor) {
    require(tensor.rank() >= 2);
    Shape shape = tensor.shape();
    if (shape.size() == 2) shape.insert(shape.begin(), 1);
    const std::size_t lead = shape.size() - 3;
    return {
        tensor.reshaped({elementCount(std::span(shape).first(lead)), shape[lead], shape[lead + 1], shape[lead + 2]}),
        HeadLayout::HeadsFirst};
}

Results scaledAttention(const Call& call) {
    if (call.number("dropout_p", 0) != 0) fail("its result is random or undefined");
    const Heads key = headsOf(storedReals(call, "key"));
    Attention attention(call, headsOf(call.stored("query")), key, headsOf(call.stored("value")), 0, key.length());
    if (call.has("attn_mask")) {
        Shape scores = call.described("query").shape();
        scores.back() = key.length();
        attention.setMask(broadcastView(call.stored("attn_mask"), scores), call.dtypeOf("attn_mask") == DType::Bool);
    }
    return one(attention.run());
}

Array attendToCache(const Call& call, const Heads& query, const Heads& key, const Heads& value) {
    const std::int64_t start = call.integer("start_pos");
    const bool masked = call.has("attn_mask");
    if (!masked && (start < 0 || start + query.length() > key.length()))
        fail("it reads positions up to {} of a cache that holds {}", start + query.length() - 1, key.length());
    Attention attention(call, query, key, value, call.flag("!from zero") ? 0 : start,
                        masked ? key.length() : start + query.length());
    if (masked)
        attention.setMask(
            broadcastView(call.stored("attn_mask"), {query.batches(), query.count(), query.length(), key.length()}),
            /*isBoolean=*/false);
    return attention.run();
}

Results cachedAttention(const Call& call) {
    const HeadLayout layout = HeadLayout::PositionsFirst;
    return one(attendToCache(call, {call.stored("query"), layout}, {call.stored("key"), layout},
                             {call.stored("value"), layout}));
}

Results quantisedAttention(const Call& call) {
    const auto heads = [&](const char* name, const char* scales, const char* zeroPoints) {
        const Tensor integers = call.stored(name);
        require(integers.count() > 0 && integers.rank() == 4);
        Quantisation parameters{call.tensor(scales).values, call.tensor(zeroPoints).values, integers.shape().back()};
        require(std::ssize(parameters.scales) * parameters.period == integers.count() &&
                parameters.zeroPoints.size() == parameters.scales.size());
        return Heads(integers.withQuantisation(std::make_shared<Quantisation>(std::move(parameters))),
                     call.flag("is_seq_at_dim_2") ? HeadLayout::HeadsFirst : HeadLayout::PositionsFirst);
    };
    return one(attendToCache(call, heads("query", "q_scales", "q_zero_points"),
                             heads("key", "k_scales", "k_zero_points"), heads("value", "v_scales", "v_zero_points")));
}

Array written(const Call& call, std::string_view cacheName, std::string_view valueName) {
    Array cache = call.tensor(cacheName);
    const Array& value = call.tensor(valueName);
    require(cache.rank() == 4 && value.rank() == 4 && value.shape[0] == cache.shape[0] &&
            value.shape[2] == cache.shape[2] && value.shape[3] == cache.shape[3]);
    const Array* places = call.has("indices") ? &call.tensor("indices") : nullptr;
    const std::int64_t tokens = value.shape[1];
    const std::int64_t size = cache.shape[2] * cache.shape[3];
    require(!places || places->count() == value.shape[0] * tokens);
    for (std::int64_t token = 0; token < value.shape[0] * tokens && size > 0; ++token) {
        const double place =
            places ? places->values[token] : static_cast<double>(call.integer("start_pos") + token % tokens);
        if (!(place >= 0 && place < static_cast<double>(cache.shape[1])))
            fail("it writes position {} of a cache that holds {}", place, cache.shape[1]);
        std::copy_n(&value.values[token * size], size,
                    &cache.values[(token / tokens * cache.shape[1] + static_cast<std::int64_t>(place)) * size]);
    }
    return cache;
}

Results updateCache(const Call& call) {
    return one(written(call, "cache", "value"));
}

Results attentionWithUpdate(const Call& call) {
    Results results(1);
    results.push_back(written(call, "key_cache", "key"));
    results.push_back(written(call, "value_cache", "value"));
    const HeadLayout layout = HeadLayout::PositionsFirst;
    results[0] =
        attendToCache(call, {call.stored("query"), layout}, {viewOf(results[1]), layout}, {viewOf(results[2]), layout});
    return results;
}

/// Each query meets the keys that it sees twice: for its scores, and for the values. `sequence` counts from the end.
double attentionMacs(const Call& call, int sequence, std::string_view keyName, std::string_view valueName) {
    const Tensor& query = call.described("query");
    const Tensor& key = call.described(keyName);
    const Tensor& value = call.described(valueName);
    require(std::min({query.rank(), key.rank(), value.rank()}) >= sequence && query.count() > 0);
    std::int64_t keys = key.shape()[key.rank() - sequence];
    if (call.has("start_pos") && !call.has("attn_mask"))
        keys = std::min(keys, call.integer("start_pos") + query.shape()[query.rank() - sequence]);
    const auto size = static_cast<double>(query.shape().back());
    return static_cast<double>(query.count()) / size * static_cast<double>(keys) *
           (size + static_cast<double>(value.shape().back()));
}

OpRule attentionRule(std::string_view names, std::string_view parameters, Evaluate run) {
    return OpRule{names, parameters, std::move(run)}
        .with(Trait::MakesNan)
        .mistakenFor("it does not scale the scores", withNumber("scale", 1, 0))
        .mistakenFor("it ignores the given scale, and uses the default",
                     [](const Call& call) {
                         require(call.has("scale"));
                         return call.with("scale", Literal()).run();
                     })
        .mistakenFor("it lets each query see later keys too", withNumber("is_causal", 0, 0))
        .mistakenFor("it ignores the mask",
                     [](const Call& call) {
                         require(call.has("attn_mask"));
                         return call.with("attn_mask", Literal()).run();
                     })
        .mistakenFor("it gives key heads to query heads in turn, not in groups", slipping("!tiled heads"));
}

OpRule cachedAttentionRule(std::string_view names, std::string_view parameters, Evaluate run,
                           std::string_view key = "key", std::string_view value = "value") {
    return attentionRule(names, parameters, std::move(run))
        .costing(
            [=](const Call& call) { return attentionMacs(call, call.flag("is_seq_at_dim_2") ? 2 : 3, key, value); })
        .mistakenFor("its causal mask starts at position 0, not at start_pos", [](const Call& call) {
            require(call.flag("is_causal") && call.integer("start_pos") > 0);
            return call.with("!from zero", true).run();
        });
}

/// A linear attention, whose state of one matrix for each head decays and is corrected by each token in turn.
Results gatedDelta(const Call& call) {
    const Array& query = call.tensor("query");
    const Array& key = call.tensor("key");
    const Array& value = call.tensor("value");
    const Array& decay = call.tensor("decay");
    const Array& beta = call.tensor("beta");
    Array state = call.tensor("initial_state");
    require(query.rank() == 4 && state.rank() == 4 && state.count() > 0 && query.count() > 0);
    const std::int64_t matrices = state.shape[0] * state.shape[1];
    const std::int64_t sharing = query.shape[1] / state.shape[1];
    const std::int64_t tokens = query.shape[2];
    const std::int64_t rows = state.shape[2];
    const std::int64_t columns = state.shape[3];
    require(beta.count() == matrices * tokens && key.count() == beta.count() * rows &&
            value.count() == beta.count() * columns && query.count() == key.count() * sharing &&
            (decay.count() == beta.count() || decay.count() == key.count()));
    Array result = blank(call, {query.shape[0], query.shape[1], tokens, columns});
    state.noise.assign(state.values.size(), 0);
    const double sigma = call.rounding.sigma;
    for (std::int64_t line = 0; line < matrices * columns; ++line) {
        const std::int64_t matrix = line / columns;
        const std::int64_t first = matrix * rows * columns + line % columns;
        // The rule shrinks earlier errors, so the noise of a column is at most that of all its steps together.
        double noise = 0;
        const auto dot = [&](const double* factors) {
            RunningSum sum(call.rounding);
            double length = 0;
            for (std::int64_t k = 0; k < rows; ++k) {
                sum.add(factors[k] * state.values[first + k * columns]);
                length += factors[k] * factors[k];
            }
            return Rounding::Sum{sum.result().value, combined(sum.result().noise, noise * std::sqrt(length))};
        };
        for (std::int64_t token = 0, step = matrix * tokens; token < tokens; ++token, ++step) {
            for (std::int64_t k = 0; k < rows; ++k)
                state.values[first + k * columns] *=
                    decay.values[decay.count() == beta.count() ? step : step * rows + k];
            const double wanted = value.values[step * columns + line % columns];
            const double error = beta.values[step] * (wanted - dot(&key.values[step * rows]).value);
            double largest = 0;
            for (std::int64_t k = 0; k < rows; ++k) {
                const double factor = key.values[step * rows + k];
                double& element = state.values[first + k * columns];
                element += factor * error;
                largest = std::max({largest, std::abs(element), std::abs(factor * wanted)});
            }
            noise = combined(noise, 3 * sigma * largest);
            for (std::int64_t head = matrix * sharing; head < (matrix + 1) * sharing; ++head) {
                const Rounding::Sum out = dot(&query.values[(head * tokens + token) * rows]);
                put(result, (head * tokens + token) * columns + line % columns, out.value, out.noise);
            }
        }
        for (std::int64_t k = 0; k < rows; ++k) state.noise[first + k * columns] = noise;
    }
    return {std::move(result), std::move(state)};
}

}  // namespace

OpRules attentionOps() {
    return {
        attentionRule("scaled_dot_product_attention", "query key value attn_mask dropout_p is_causal scale enable_gqa",
                      scaledAttention)
            .costing([](const Call& call) { return attentionMacs(call, 2, "key", "value"); }),
        cachedAttentionRule("llama::custom_sdpa", "query key value start_pos attn_mask drpout_p is_causal scale",
                            cachedAttention),
        cachedAttentionRule("llama::custom_quantized_sdpa",
                            "query key value start_pos attn_mask drpout_p is_causal scale q_zero_points q_scales "
                            "k_zero_points k_scales v_zero_points v_scales is_seq_at_dim_2",
                            quantisedAttention),
        cachedAttentionRule(
            "llama::sdpa_with_kv_cache",
            "query key value key_cache value_cache start_pos seq_len attn_mask drpout_p is_causal scale",
            attentionWithUpdate, "key_cache", "value_cache")
            .writing("key_cache value_cache"),
        OpRule{"llama::update_cache", "value cache start_pos", updateCache}
            .with(Trait::NoOutput)
            .writing("cache")
            .costing([](const Call& call) { return static_cast<double>(call.described("value").count()); }),
        OpRule{"llama::update_cache_with_indices", "value cache start_pos indices", updateCache}
            .with(Trait::NoOutput)
            .writing("cache")
            .costing([](const Call& call) { return static_cast<double>(call.described("value").count()); }),
        OpRule{"llama::gated_delta_rule llama::channelwise_gated_delta_rule",
               "query key value decay beta initial_state", gatedDelta}
            .costing([](const Call& call) {
                require(call.described("value").rank() > 0);
                return static_cast<double>(call.described("query").count() + 2 * call.described("key").count()) *
                       static_cast<double>(call.described("value").shape().back());
            }),
    };
}

}  // namespace etscope
