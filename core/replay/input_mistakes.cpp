#include "core/replay/input_mistakes.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/formats/executorch/constant_methods.h"
#include "core/replay/cause.h"
#include "core/replay/memory_order.h"
#include "core/tensor/diff.h"
#include "core/tensor/encode.h"

namespace etscope {
namespace {

constexpr std::int64_t colours = 3;
constexpr double whitePixel = 255;
constexpr const char* prepareAlike = "Prepare it in the app as it is prepared in PyTorch.";
constexpr const char* otherOrder = "is filled in another memory order than the method reads";
constexpr const char* fillInOrder = "Check how the app fills it.";
constexpr const char* reversedColours = "has red and blue swapped, so its channels are in reverse order";
constexpr const char* convertColours = "Convert between BGR and RGB in the app.";

/// Each colour less its mean, over its deviation.
struct Normalisation {
    std::string_view name;
    std::array<double, colours> mean;
    std::array<double, colours> deviation;
};

constexpr std::array normalisations = {
    Normalisation{"ImageNet's mean and deviation", {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}},
    Normalisation{
        "CLIP's mean and deviation", {0.48145466, 0.4578275, 0.40821073}, {0.26862954, 0.26130258, 0.27577711}},
    Normalisation{"a mean and a deviation of 0.5", {0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}}};

/// The axis of an image's colours, whether it is the first of its three or the last.
std::optional<int> colourAxisOf(const Shape& shape) {
    constexpr int imageRank = 3;
    const int rank = static_cast<int>(shape.size());
    if (rank < imageRank) return std::nullopt;
    if (shape[rank - imageRank] == colours) return rank - imageRank;
    return shape.back() == colours ? std::optional(rank - 1) : std::nullopt;
}

/// Each value as `change` makes it from its colour and itself. A tensor that is no image has one colour.
Array recoloured(Array image, const std::function<double(std::int64_t, double)>& change) {
    const std::optional<int> axis = colourAxisOf(image.shape);
    const std::int64_t stride = axis ? rowMajorStrides(image.shape)[*axis] : image.count();
    for (std::int64_t i = 0; i < image.count(); ++i) image.values[i] = change(i / stride % colours, image.values[i]);
    return image;
}

Array scaledBy(Array array, double factor) {
    for (double& value : array.values) value *= factor;
    return array;
}

Array withColoursReversed(const Array& image) {
    const int axis = colourAxisOf(image.shape).value_or(0);
    Shape strides = rowMajorStrides(image.shape);
    const std::int64_t plane = std::exchange(strides[axis], -strides[axis]);
    return strided(image, image.shape, strides, (colours - 1) * plane);
}

Array normalised(Array image, const Normalisation& by) {
    return recoloured(std::move(image), [&](std::int64_t colour, double value) {
        return (value - by.mean[colour]) / by.deviation[colour];
    });
}

Array denormalised(Array image, const Normalisation& by) {
    return recoloured(std::move(image), [&](std::int64_t colour, double value) {
        return value * by.deviation[colour] + by.mean[colour];
    });
}

/// Whether the values lie from 0 to 1, but for what resizing an image overshoots.
bool arePixels(const Array& image) {
    constexpr double overshoot = 0.1;
    return std::ranges::all_of(image.values, [](double value) { return value > -overshoot && value < 1 + overshoot; });
}

std::vector<std::int64_t> idsIn(const Tensor& tensor) {
    const bool isOneRow = tensor.rank() > 0 && tensor.count() == tensor.shape().back();
    if (!isOneRow || (tensor.dtype() != DType::Int64 && tensor.dtype() != DType::Int32)) return {};
    std::vector<std::int64_t> ids;
    for (const double id : tensor.values()) ids.push_back(static_cast<std::int64_t>(std::clamp(id, -0x1p62, 0x1p62)));
    return ids;
}

InputMistake lostFirstToken(std::int64_t token) {
    return {fmt::format("lacks its first token, {}, as when BOS is left out", token),
            "Have the app's tokenizer add that token."};
}

InputMistake addedFirstToken(std::int64_t token) {
    return {fmt::format("is shifted by a token, {}, that was added before it, as when BOS is put in twice", token),
            "Have the app's tokenizer leave that token out."};
}

/// Lists the mistakes, the likeliest first.
class MistakeLister {
public:
    MistakeLister(const Graph& graph, std::size_t input, const Tensor& meant)
        : graph_(graph), meant_(meant), values_(std::make_shared<const Array>(toArray(meant))) {
        addOrders(graph.flow->values[graph.inputs[input]].tensor);
        if (colourAxisOf(meant.shape())) add({reversedColours, convertColours}, withColoursReversed);
        if (isFloat(meant.dtype())) {
            add({"is 255 times as large", prepareAlike}, [](const Array& x) { return scaledBy(x, whitePixel); });
            add({"is divided by 255", prepareAlike}, [](const Array& x) { return scaledBy(x, 1 / whitePixel); });
            if (colourAxisOf(meant.shape()))
                std::ranges::for_each(normalisations, [&](const Normalisation& by) { addNormalising(by); });
        }
        add({"is all zeros, as if it was never set", "Set it before each run."},
            [](const Array& x) { return scaledBy(x, 0); });
        addTurns();
        addShifts();
        addEarlierTensors(input);
    }

    std::vector<InputMistake> mistakes;

private:
    void add(InputMistake mistake, std::function<Array(const Array&)> change) {
        mistake.make = [values = values_, change = std::move(change)] { return change(*values); };
        mistakes.push_back(std::move(mistake));
    }

    void addOrders(const Tensor& declared) {
        const Tensor stored =
            declared.isKnown() && declared.rank() == meant_.rank() ? inOrderOf(declared, meant_) : meant_;
        if (!otherStrides(stored)) return;
        add({otherOrder, fillInOrder, /*isLayout=*/true}, [stored](const Array& x) { return miswritten(x, stored); });
        add({otherOrder, fillInOrder, /*isLayout=*/true}, [stored](const Array& x) { return misread(x, stored); });
        // A model that takes N, H, W, C may be handed planes.
        constexpr std::array<std::uint8_t, 4> planes = {0, 3, 1, 2};
        if (meant_.rank() != std::ssize(planes) || colourAxisOf(meant_.shape()) != meant_.rank() - 1) return;
        add({otherOrder, fillInOrder, /*isLayout=*/true}, [stored, planes](const Array& x) {
            return reread(x, x.shape, stridesForOrder(x.shape, planes), stored.strides());
        });
    }

    void addNormalising(const Normalisation& by) {
        const bool isRaw = arePixels(*values_);
        const bool isNormalised = !isRaw && arePixels(denormalised(*values_, by));
        add({fmt::format("is normalised with {}, and should not be", by.name), prepareAlike, /*isLayout=*/false,
             isRaw || isNormalised},
            [&by](const Array& x) { return normalised(x, by); });
        add({fmt::format("is not normalised with {}", by.name), prepareAlike, /*isLayout=*/false, isNormalised},
            [&by](const Array& x) { return denormalised(x, by); });
        add({fmt::format("runs from 0 to 255, and is not normalised with {}", by.name), prepareAlike,
             /*isLayout=*/false, isNormalised},
            [&by](const Array& x) { return scaledBy(denormalised(x, by), whitePixel); });
        add({fmt::format("was not divided by 255 before it was normalised with {}", by.name), prepareAlike,
             /*isLayout=*/false, isNormalised},
            [&by](const Array& x) { return normalised(scaledBy(denormalised(x, by), whitePixel), by); });
        for (const Normalisation& other : normalisations) {
            if (&other == &by) continue;
            add({fmt::format("is normalised with {}, in place of {}", other.name, by.name), prepareAlike,
                 /*isLayout=*/false, isNormalised},
                [&by, &other](const Array& x) { return normalised(denormalised(x, by), other); });
        }
        if (by.mean[0] == by.mean[colours - 1]) return;
        add({fmt::format("had its channels reversed, red for blue, before it was normalised with {}", by.name),
             convertColours, /*isLayout=*/false, isNormalised},
            [&by](const Array& x) { return normalised(withColoursReversed(denormalised(x, by)), by); });
    }

    /// A camera's picture comes as its sensor lies, and a front camera's is mirrored.
    void addTurns() {
        const std::optional<int> axis = colourAxisOf(meant_.shape());
        if (!axis) return;
        const int rows = *axis == meant_.rank() - 1 ? *axis - 2 : *axis + 1;
        const int columns = rows + 1;
        const auto addTurn = [&](const char* clause, bool swapsAxes, const std::vector<int>& reversedAxes) {
            add({clause, "Turn it upright in the app.", /*isLayout=*/false, /*isPlausible=*/false},
                [=](const Array& x) {
                    Shape strides = rowMajorStrides(x.shape);
                    if (swapsAxes) std::swap(strides[rows], strides[columns]);
                    std::int64_t start = 0;
                    for (const int reversed : reversedAxes) {
                        start += (x.shape[reversed] - 1) * strides[reversed];
                        strides[reversed] = -strides[reversed];
                    }
                    return strided(x, x.shape, strides, start);
                });
        };
        addTurn("is mirrored left to right", /*swapsAxes=*/false, {columns});
        addTurn("is mirrored top to bottom", /*swapsAxes=*/false, {rows});
        addTurn("is turned by 180 degrees", /*swapsAxes=*/false, {rows, columns});
        if (meant_.shape()[rows] != meant_.shape()[columns]) return;
        addTurn("is turned anticlockwise by 90 degrees", /*swapsAxes=*/true, {rows});
        addTurn("is turned clockwise by 90 degrees", /*swapsAxes=*/true, {columns});
    }

    /// A prompt of a fixed length ends in padding, of which it gains or loses a token.
    void addShifts() {
        for (std::vector<std::int64_t> ids : shiftedPrompts(*graph_.capture, meant_)) {
            InputMistake shift =
                std::ssize(ids) < meant_.count() ? lostFirstToken(idsIn(meant_)[0]) : addedFirstToken(ids[0]);
            shift.tokensAdded = static_cast<int>(std::ssize(ids) - meant_.count());
            ids.resize(meant_.count(), std::int64_t{ids.back()});
            add(shift, [ids](Array x) {
                x.values.assign(ids.begin(), ids.end());
                return x;
            });
        }
    }

    std::string nameOfRun(std::ptrdiff_t run) const {
        const MethodInfo* method = graph_.capture->methodOf(graph_.capture->runs[run]);
        const bool isOther = method && method != graph_.capture->methodOf(*graph_.run);
        return fmt::format("{}run {}", isOther ? method->name + "'s " : "", run);
    }

    /// A method writes each run's outputs to the same memory, so an app that keeps no copy has only the last.
    void addEarlierTensors(std::size_t input) {
        constexpr std::ptrdiff_t mostRuns = 8;
        // What is this near to the input that was meant is the same tensor, as another device computed it.
        constexpr double sameTensor = 0.02;
        const SpillVector<Run>& runs = graph_.capture->runs;
        const std::ptrdiff_t own =
            std::ranges::find(runs, graph_.run, [](const Run& run) { return &run; }) - runs.begin();
        if (own == std::ssize(runs) || !isFloat(meant_.dtype())) return;
        const auto fits = [&](const Tensor& tensor) {
            return tensor.hasData() && tensor.dtype() == meant_.dtype() && tensor.shape() == meant_.shape();
        };
        std::vector<std::pair<std::string, Tensor>> outputs;
        std::string wanted;
        for (std::ptrdiff_t run = own - 1; run >= std::max<std::ptrdiff_t>(0, own - mostRuns); --run) {
            for (std::size_t slot = 0; slot < runs[run].outputs.size(); ++slot) {
                const Tensor& output = runs[run].outputs[slot];
                if (!fits(output)) continue;
                const std::string name = fmt::format("output {} of {}", slot, nameOfRun(run));
                if (diff(meant_, output).relativeError() < sameTensor) {
                    wanted = ", and should be " + name;
                } else {
                    outputs.emplace_back(name, output);
                }
            }
        }
        for (const auto& output : outputs) {
            add({"is " + output.first + wanted,
                 "Copy a method's outputs before it runs again, since it writes over them."},
                [tensor = output.second](const Array&) { return toArray(tensor); });
        }
        const Run* before = own > 0 && runs[own - 1].method == graph_.run->method ? &runs[own - 1] : nullptr;
        if (!before || input >= before->inputs.size() || !fits(before->inputs[input])) return;
        add({fmt::format("is still that of run {}", own - 1),
             "Set the input before each run, and read the outputs after it."},
            [tensor = before->inputs[input]](const Array&) { return toArray(tensor); });
    }

    const Graph& graph_;
    const Tensor& meant_;
    std::shared_ptr<const Array> values_;
};

/// Tells whether values are those that were seen, but for rounding.
class Likeness {
public:
    Likeness(const Tensor& meant, const Tensor& seen, double step) : seen_(toArray(seen)) {
        // An app works out its input in a few operations, from constants that it may keep in float32.
        constexpr double roundings = 16;
        const DType coarser = coarserOf(meant.dtype(), seen.dtype());
        const double unit =
            isFloat(coarser) ? std::max(roundings * unitRoundoff(DType::Float32), 2 * unitRoundoff(coarser)) : 0;
        for (const double value : seen_.values) allowed_ = std::fmax(allowed_, unit * std::abs(value));
        allowed_ += step;
    }

    bool holdsFor(const Array& values) const {
        return std::ranges::equal(values.values, seen_.values,
                                  [&](double a, double b) { return std::abs(a - b) <= allowed_; });
    }

    /// The mistake, if each colour that was seen is a multiple of the one in `meant`, plus a number.
    std::optional<std::string> lineFrom(const Array& meant) const {
        // A line through fewer values says little.
        constexpr std::size_t fewestValues = 8;
        std::array<std::vector<std::array<double, 2>>, colours> points;
        std::size_t place = 0;
        recoloured(meant, [&](std::int64_t colour, double value) {
            points[colour].push_back({value, seen_.values[place++]});
            return value;
        });
        std::vector<std::array<double, 2>> lines;
        for (const auto& ofColour : std::span(points).first(colourAxisOf(meant.shape) ? colours : 1)) {
            std::set<double> distinct;
            for (std::size_t i = 0; i < ofColour.size() && distinct.size() < fewestValues; ++i)
                distinct.insert(ofColour[i][1]);
            if (distinct.size() < fewestValues) return std::nullopt;
            lines.push_back(fitLine(ofColour));
        }
        const auto onLine = [&](std::int64_t colour, double value) {
            return lines[colour][0] * value + lines[colour][1];
        };
        return holdsFor(recoloured(meant, onLine)) ? std::optional(clauseOf(lines)) : std::nullopt;
    }

private:
    /// The factor and the offset of the least-squares line through the points.
    static std::array<double, 2> fitLine(std::span<const std::array<double, 2>> points) {
        std::array<double, 2> mean{};
        for (const auto& [x, y] : points) {
            mean[0] += x / static_cast<double>(points.size());
            mean[1] += y / static_cast<double>(points.size());
        }
        double spread = 0;
        double together = 0;
        for (const auto& [x, y] : points) {
            spread += (x - mean[0]) * (x - mean[0]);
            together += (x - mean[0]) * (y - mean[1]);
        }
        return {together / spread, mean[1] - together / spread * mean[0]};
    }

    std::string clauseOf(const std::vector<std::array<double, 2>>& lines) const {
        std::array<std::vector<std::string>, 2> terms;
        for (const auto& [factor, offset] : lines) {
            terms[0].push_back(formatNumber(factor, 4));
            terms[1].push_back(formatNumber(std::abs(offset) <= allowed_ ? 0 : offset, 4));
        }
        const auto listed = [](const std::vector<std::string>& numbers) {
            return std::ranges::count(numbers, numbers[0]) == std::ssize(numbers)
                       ? numbers[0]
                       : fmt::format("[{}]", join(numbers, ", "));
        };
        const std::string offset = listed(terms[1]);
        return fmt::format("is normalised otherwise: it is {} times what it should be{}", listed(terms[0]),
                           offset == "0" ? "" : ", plus " + offset);
    }

    Array seen_;
    double allowed_ = 0;
};

}  // namespace

std::vector<InputMistake> usualMistakes(const Graph& graph, std::size_t input, const Tensor& meant) {
    return MistakeLister(graph, input, meant).mistakes;
}

std::optional<InputMistake> mistakeBetween(const Graph& graph, std::size_t input, const Tensor& meant,
                                           const Tensor& seen, double step) {
    if (!meant.hasData() || !seen.hasData()) return std::nullopt;
    if (std::optional<InputMistake> shift = shiftOfTokens(idsIn(meant), idsIn(seen))) return shift;
    // Almost any mistake turns one number into another.
    constexpr std::int64_t fewestElements = 4;
    if (meant.shape() != seen.shape() || meant.count() < fewestElements || meant.count() > limits::patternElements)
        return std::nullopt;
    const Likeness likeness(meant, seen, step);
    std::vector<InputMistake> layouts;
    for (InputMistake& mistake : usualMistakes(graph, input, meant)) {
        if (likeness.holdsFor(mistake.make())) return std::move(mistake);
        if (mistake.isLayout || mistake.clause == reversedColours) layouts.push_back(std::move(mistake));
    }
    const Array values = toArray(meant);
    if (const Cause pattern = nameCause(values, seen.values(), seen.dtype());
        pattern.kind == CauseKind::Permuted && meant.rank() > 2)
        return InputMistake{fmt::format("{}: {}", otherOrder, pattern.evidence), fillInOrder, /*isLayout=*/true};
    if (!seen.isReal()) return std::nullopt;
    if (const auto line = likeness.lineFrom(values)) return InputMistake{*line, prepareAlike};
    for (const InputMistake& first : layouts) {
        if (const auto line = likeness.lineFrom(first.make()))
            return InputMistake{first.clause + ", and " + *line, prepareAlike};
    }
    return std::nullopt;
}

std::optional<InputMistake> shiftOfTokens(std::span<const std::int64_t> meant, std::span<const std::int64_t> seen) {
    // Fewer tokens agree by chance, unless they are all there are.
    constexpr std::ptrdiff_t enough = 3;
    if (meant.empty() || seen.empty()) return std::nullopt;
    const auto inCommon = [](std::span<const std::int64_t> a, std::span<const std::int64_t> b) {
        return std::ranges::mismatch(a, b).in1 - a.begin();
    };
    const auto isShifted = [&](std::span<const std::int64_t> longer, std::span<const std::int64_t> shorter) {
        const std::ptrdiff_t shared = inCommon(longer.subspan(1), shorter);
        const bool isWhole = shared == std::ssize(shorter) && longer.size() == shorter.size() + 1;
        return (shared >= enough || isWhole) && shared > inCommon(longer, shorter);
    };
    if (isShifted(meant, seen)) return lostFirstToken(meant[0]);
    return isShifted(seen, meant) ? std::optional(addedFirstToken(seen[0])) : std::nullopt;
}

std::vector<std::vector<std::int64_t>> shiftedPrompts(const Capture& capture, const Tensor& meant) {
    // Most tokenizers keep their start token among the first three.
    constexpr std::int64_t specialTokens = 3;
    const std::vector<std::int64_t> ids = idsIn(meant);
    if (ids.size() < 2) return {};
    std::vector<std::int64_t> starts =
        capture.program ? constantIntegers(*capture.program, "get_bos_id") : std::vector<std::int64_t>();
    if (starts.empty()) {
        starts.resize(specialTokens);
        std::iota(starts.begin(), starts.end(), 0);
    }
    if (std::ranges::count(starts, ids[0]) == 0) starts.push_back(ids[0]);
    std::vector<std::vector<std::int64_t>> prompts = {std::vector(ids.begin() + 1, ids.end())};
    for (const std::int64_t start : starts) {
        prompts.push_back({start});
        std::ranges::copy(ids, std::back_inserter(prompts.back()));
    }
    return prompts;
}

}  // namespace etscope
