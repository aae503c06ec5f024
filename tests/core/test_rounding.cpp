#include <QTest>
#include <array>

#include "core/base/text.h"
#include "core/ops/judge.h"
#include "tests/support/answers.h"
#include "tests/support/one_op.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"
#include "tests/support/turns.h"

using namespace etscope;
using namespace etscope::test;

// Emulates naive kernels, which round after every operation, and holds them against replay's noise model.
namespace {

using Numbers = std::vector<double>;
enum class Terms { Mixed, Positive, Constant, Cancelling, Offset, Sparse };
constexpr std::array termNames = {"random", "positive", "constant", "cancelling", "offset", "sparse"};

struct Trial {
    DType dtype;
    Terms data;
    std::int64_t rows;
    std::int64_t length;
    Seeded& random;
    Rounding::Kernel kernel = Rounding::Kernel::Naive;
    bool sumsInFloat32 = false;

    double round(double value) const { return roundTo(dtype, value); }
    /// For the steps before the last.
    double step(double value) const { return roundTo(sumsInFloat32 ? DType::Float32 : dtype, value); }
    Tensor tensor(const Shape& shape, const Numbers& values) const { return tensorWith(dtype, shape, values); }

    Numbers draw(std::int64_t count, Terms kind, double scale = 1) const {
        Numbers values;
        for (std::int64_t row = 0; row < count; ++row) {
            const double level = 0.1 + random.uniform();
            for (std::int64_t i = 0; i < length; ++i) {
                const double x = random.normal();
                const std::array choices = {x,
                                            std::abs(x),
                                            level,
                                            2 * i < length ? std::abs(x) : -std::abs(x),
                                            level + 0.05 * x,
                                            i == 0 ? 30 : 0.02 * std::abs(x)};
                values.push_back(round(scale * choices[static_cast<int>(kind)]));
            }
        }
        return values;
    }

    template <typename Term>
    double sum(Term term, double total = 0) const {
        for (std::int64_t i = 0; i < length; ++i) total = step(total + step(term(i)));
        return total;
    }
};

struct Judgements {
    Array expected;
    Numbers actual;
};

Judgements linear(const Trial& t, bool biasFirst) {
    const std::int64_t columns = 6;
    const Numbers x = t.draw(t.rows, t.data);
    const Numbers w =
        t.draw(columns, t.data == Terms::Cancelling || t.data == Terms::Sparse ? Terms::Positive : t.data, 0.25);
    Numbers bias;
    for (std::int64_t i = 0; i < columns; ++i) bias.push_back(t.round(4 * t.random.normal()));
    Numbers actual;
    for (std::int64_t i = 0; i < t.rows * columns; ++i) {
        const auto term = [&](auto k) { return x[i / columns * t.length + k] * w[i % columns * t.length + k]; };
        actual.push_back(biasFirst ? t.round(t.sum(term, bias[i % columns]))
                                   : t.round(t.sum(term) + bias[i % columns]));
    }
    OneOp op("aten::linear.default");
    op.tensor("input", t.tensor({t.rows, t.length}, x)).tensor("weight", t.tensor({columns, t.length}, w));
    return {op.tensor("bias", t.tensor({columns}, bias)).result(t.dtype, {t.rows, columns}).run(t.kernel)[0], actual};
}

Judgements mean(const Trial& t) {
    const Numbers x = t.draw(t.rows, t.data);
    Numbers actual;
    for (std::int64_t row = 0; row < t.rows; ++row)
        actual.push_back(t.round(t.sum([&](auto k) { return x[row * t.length + k]; }) / static_cast<double>(t.length)));
    OneOp op("aten::mean.dim");
    op.tensor("self", t.tensor({t.rows, t.length}, x)).argument({"dim", Shape{1}});
    return {op.result(t.dtype, {t.rows}).run(t.kernel)[0], actual};
}

Judgements layerNorm(const Trial& t, bool twoPasses) {
    const Numbers x = t.draw(t.rows, t.data);
    const auto count = static_cast<double>(t.length);
    Numbers actual;
    for (std::int64_t row = 0; row < t.rows; ++row) {
        const double* own = &x[row * t.length];
        const double centre = t.step(t.sum([&](auto k) { return own[k]; }) / count);
        const double squares = t.sum([&](auto k) { return std::pow(twoPasses ? t.step(own[k] - centre) : own[k], 2); });
        const double variance = t.step(t.step(squares / count) - (twoPasses ? 0 : t.step(centre * centre)));
        // A variance that cancels to below zero would give NaN, which is never rounding.
        const double deviation = t.step(std::sqrt(t.step(std::max(variance, 0.0) + 1e-5)));
        for (std::int64_t k = 0; k < t.length; ++k) actual.push_back(t.round(t.round(own[k] - centre) / deviation));
    }
    OneOp op("aten::native_layer_norm.default");
    op.tensor("input", t.tensor({t.rows, t.length}, x)).argument({"normalized_shape", Shape{t.length}});
    return {op.argument({"eps", 1e-5}).result(t.dtype, {t.rows, t.length}).run(t.kernel)[0], actual};
}

Judgements softmax(const Trial& t) {
    const Numbers x = t.draw(t.rows, t.data);
    Numbers actual;
    for (std::int64_t row = 0; row < t.rows; ++row) {
        const double* own = &x[row * t.length];
        const double top = *std::max_element(own, own + t.length);
        const auto power = [&](auto k) { return t.round(std::exp(t.round(own[k] - top))); };
        const double total = t.sum(power);
        for (std::int64_t k = 0; k < t.length; ++k) actual.push_back(t.round(power(k) / total));
    }
    OneOp op("aten::_softmax.default");
    op.tensor("self", t.tensor({t.rows, t.length}, x)).argument({"dim", std::int64_t{1}});
    return {op.result(t.dtype, {t.rows, t.length}).run(t.kernel)[0], actual};
}

const std::vector<std::pair<const char*, Judgements (*)(const Trial&)>> kernels = {
    {"linear, bias last", [](const Trial& t) { return linear(t, false); }},
    {"linear, bias first", [](const Trial& t) { return linear(t, true); }},
    {"mean", mean},
    {"layer norm, one pass", [](const Trial& t) { return layerNorm(t, false); }},
    {"layer norm, two passes", [](const Trial& t) { return layerNorm(t, true); }},
    {"softmax", softmax},
};

}  // namespace

class TestRounding : public QObject {
    Q_OBJECT

private slots:
    void naiveKernelsRaiseNoAlarm_data() {
        QTest::addColumn<int>("kernel");
        for (int i = 0; i < std::ssize(kernels); ++i) QTest::newRow(kernels[i].first) << i;
    }
    void naiveKernelsRaiseNoAlarm() {
        QFETCH(int, kernel);
        Seeded random(kernel);
        std::vector<std::string> alarms;
        for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32}) {
            for (int data = 0; data < std::ssize(termNames); ++data) {
                for (const std::int64_t length : {4, 9, 27, 64, 150, 400, 1000, 2304, 4096}) {
                    if (length > turns(4096)) break;
                    const std::int64_t rows = std::clamp<std::int64_t>(12000 / length, 6, 60);
                    Judgements outcome =
                        kernels[kernel].second({dtype, static_cast<Terms>(data), rows, length, random});
                    const Judgement judgement = judge(outcome.expected, outcome.actual, {dtype});
                    if (!judgement.wrong) continue;
                    alarms.push_back(fmt::format("{} {} K={}: rms {:.2f}, worst {:.1f}", nameOf(dtype), termNames[data],
                                                 length, judgement.rms, judgement.worst));
                }
            }
        }
        VERIFY_THAT(alarms.empty(), "{}", join(alarms, "\n"));
    }

    void kernelsThatSumInFloat32AreCareful() {
        Seeded random(3);
        for (const auto& [name, kernel] : kernels) {
            for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32}) {
                for (int data = 0; data < std::ssize(termNames) && !contains(name, "one pass"); ++data) {
                    for (const std::int64_t length : {9, 150, 1000}) {
                        Judgements outcome = kernel(
                            {dtype, static_cast<Terms>(data), 6, length, random, Rounding::Kernel::Careful, true});
                        VERIFY_THAT(!judge(outcome.expected, outcome.actual, {dtype}).wrong, "{} in {}, {} K={}", name,
                                    nameOf(dtype), termNames[data], length);
                    }
                }
            }
        }
    }

    void kernelsThatStallOrCancelAreNotCareful() {
        Seeded random(4);
        Judgements stalled = mean({DType::BFloat16, Terms::Positive, 6, 3000, random, Rounding::Kernel::Careful});
        QVERIFY(judge(stalled.expected, stalled.actual, {DType::BFloat16}).wrong);
        Judgements cancelled =
            layerNorm({DType::Float32, Terms::Offset, 6, 1000, random, Rounding::Kernel::Careful}, false);
        QVERIFY(judge(cancelled.expected, cancelled.actual, {DType::Float32}).wrong);
    }

    void aSmallErrorOfScaleStillShows() {
        Seeded random(1);
        for (const auto& [dtype, error] :
             {std::pair(DType::Float32, 1e-4), std::pair(DType::Float16, 0.01), std::pair(DType::BFloat16, 0.08)}) {
            for (const auto& [name, kernel] : kernels) {
                Judgements outcome = kernel({dtype, Terms::Mixed, 60, 32, random});
                for (double& value : outcome.actual) value = roundTo(dtype, value * (1 + error));
                VERIFY_THAT(judge(outcome.expected, outcome.actual, {dtype}).wrong, "{} in {}", name, nameOf(dtype));
            }
        }
    }

    void halfPrecisionInAFloat32KernelShows() {
        Seeded random(2);
        for (const auto& [name, kernel] : kernels) {
            Judgements outcome = kernel({DType::Float32, Terms::Mixed, 20, 256, random});
            for (double& value : outcome.actual) value = roundTo(DType::Float16, value);
            QVERIFY2(judge(outcome.expected, outcome.actual, {DType::Float32}).wrong, name);
        }
    }
};

ETSCOPE_TEST(TestRounding)
#include "test_rounding.moc"
