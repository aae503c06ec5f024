#include <QTest>
#include <array>

#include "core/analysis/replay/judge.h"
#include "core/base/text.h"
#include "tests/support/answers.h"
#include "tests/support/one_op.h"
#include "tests/support/seeded.h"
#include "tests/support/turns.h"

using namespace etscope;
using namespace etscope::test;

// Emulates naive kernels, which round after every operation, and holds them against replay's noise model.
namespace {

using Values = std::vector<double>;
enum class Data { Random, Positive, Constant, Cancelling, Offset, Sparse };
constexpr std::array dataNames = {"random", "positive", "constant", "cancelling", "offset", "sparse"};

struct Trial {
    DType dtype;
    Data data;
    std::int64_t rows;
    std::int64_t length;
    Seeded& random;

    double round(double value) const { return roundTo(dtype, value); }
    Tensor tensor(const Shape& shape, const Values& values) const { return tensorWith(dtype, shape, values); }

    Values draw(std::int64_t count, Data kind, double scale = 1) const {
        Values values;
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
        for (std::int64_t i = 0; i < length; ++i) total = round(total + round(term(i)));
        return total;
    }
};

struct Outcome {
    Array expected;
    Values actual;
};

Outcome linear(const Trial& t, bool biasFirst) {
    const std::int64_t columns = 6;
    const Values x = t.draw(t.rows, t.data);
    const Values w =
        t.draw(columns, t.data == Data::Cancelling || t.data == Data::Sparse ? Data::Positive : t.data, 0.25);
    Values bias;
    for (std::int64_t i = 0; i < columns; ++i) bias.push_back(t.round(4 * t.random.normal()));
    Values actual;
    for (std::int64_t i = 0; i < t.rows * columns; ++i) {
        const auto term = [&](auto k) { return x[i / columns * t.length + k] * w[i % columns * t.length + k]; };
        actual.push_back(biasFirst ? t.sum(term, bias[i % columns]) : t.round(t.sum(term) + bias[i % columns]));
    }
    OneOp op("aten::linear.default");
    op.tensor("input", t.tensor({t.rows, t.length}, x)).tensor("weight", t.tensor({columns, t.length}, w));
    return {op.tensor("bias", t.tensor({columns}, bias)).result(t.dtype, {t.rows, columns}).run()[0], actual};
}

Outcome mean(const Trial& t) {
    const Values x = t.draw(t.rows, t.data);
    Values actual;
    for (std::int64_t row = 0; row < t.rows; ++row)
        actual.push_back(t.round(t.sum([&](auto k) { return x[row * t.length + k]; }) / static_cast<double>(t.length)));
    OneOp op("aten::mean.dim");
    op.tensor("self", t.tensor({t.rows, t.length}, x)).argument({"dim", Shape{1}});
    return {op.result(t.dtype, {t.rows}).run()[0], actual};
}

Outcome layerNorm(const Trial& t, bool twoPasses) {
    const Values x = t.draw(t.rows, t.data);
    const auto count = static_cast<double>(t.length);
    Values actual;
    for (std::int64_t row = 0; row < t.rows; ++row) {
        const double* own = &x[row * t.length];
        const double centre = t.round(t.sum([&](auto k) { return own[k]; }) / count);
        const double squares =
            t.sum([&](auto k) { return std::pow(twoPasses ? t.round(own[k] - centre) : own[k], 2); });
        const double variance = t.round(t.round(squares / count) - (twoPasses ? 0 : t.round(centre * centre)));
        const double deviation = t.round(std::sqrt(t.round(variance + 1e-5)));
        for (std::int64_t k = 0; k < t.length; ++k) actual.push_back(t.round(t.round(own[k] - centre) / deviation));
    }
    OneOp op("aten::native_layer_norm.default");
    op.tensor("input", t.tensor({t.rows, t.length}, x)).argument({"normalized_shape", Shape{t.length}});
    return {op.argument({"eps", 1e-5}).result(t.dtype, {t.rows, t.length}).run()[0], actual};
}

Outcome softmax(const Trial& t) {
    const Values x = t.draw(t.rows, t.data);
    Values actual;
    for (std::int64_t row = 0; row < t.rows; ++row) {
        const double* own = &x[row * t.length];
        const double top = *std::max_element(own, own + t.length);
        const auto power = [&](auto k) { return t.round(std::exp(t.round(own[k] - top))); };
        const double total = t.sum(power);
        for (std::int64_t k = 0; k < t.length; ++k) actual.push_back(t.round(power(k) / total));
    }
    OneOp op("aten::_softmax.default");
    op.tensor("self", t.tensor({t.rows, t.length}, x)).argument({"dim", std::int64_t{1}});
    return {op.result(t.dtype, {t.rows, t.length}).run()[0], actual};
}

const std::vector<std::pair<const char*, Outcome (*)(const Trial&)>> kernels = {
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
            for (int data = 0; data < std::ssize(dataNames); ++data) {
                for (const std::int64_t length : {4, 9, 27, 64, 150, 400, 1000, 2304, 4096}) {
                    if (length > turns(4096)) break;
                    const std::int64_t rows = std::clamp<std::int64_t>(12000 / length, 6, 60);
                    Outcome outcome = kernels[kernel].second({dtype, static_cast<Data>(data), rows, length, random});
                    const Judgement judgement = judge(outcome.expected, outcome.actual, {dtype});
                    if (!judgement.wrong) continue;
                    alarms.push_back(fmt::format("{} {} K={}: rms {:.2f}, worst {:.1f}", nameOf(dtype), dataNames[data],
                                                 length, judgement.rms, judgement.worst));
                }
            }
        }
        VERIFY_THAT(alarms.empty(), "{}", join(alarms, "\n"));
    }

    void aSmallErrorOfScaleStillShows() {
        Seeded random(1);
        for (const auto& [dtype, error] :
             {std::pair(DType::Float32, 1e-4), std::pair(DType::Float16, 0.01), std::pair(DType::BFloat16, 0.08)}) {
            for (const auto& [name, kernel] : kernels) {
                Outcome outcome = kernel({dtype, Data::Random, 60, 32, random});
                for (double& value : outcome.actual) value = roundTo(dtype, value * (1 + error));
                VERIFY_THAT(judge(outcome.expected, outcome.actual, {dtype}).wrong, "{} in {}", name, nameOf(dtype));
            }
        }
    }

    void halfPrecisionInAFloat32KernelShows() {
        Seeded random(2);
        for (const auto& [name, kernel] : kernels) {
            Outcome outcome = kernel({DType::Float32, Data::Random, 20, 256, random});
            for (double& value : outcome.actual) value = roundTo(DType::Float16, value);
            QVERIFY2(judge(outcome.expected, outcome.actual, {DType::Float32}).wrong, name);
        }
    }
};

QTEST_GUILESS_MAIN(TestRounding)
#include "test_rounding.moc"
