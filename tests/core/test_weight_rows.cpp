#include <QTest>

#include "core/ops/families/weight_rows.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

class TestWeightRows : public QObject {
    Q_OBJECT

    static Tensor randomWeight(Seeded& random, const Shape& shape, DType dtype, Nibbles order, std::int64_t period) {
        std::vector<double> values(elementCount(shape));
        for (double& value : values) value = static_cast<double>(random.between(-128, 127));
        Tensor stored = tensorWith(dtype, shape, values);
        if (isFloat(dtype)) return stored;
        Quantisation grid{.period = period};
        for (std::int64_t group = 0; group < stored.count() / period; ++group) {
            grid.scales.push_back(random.uniform());
            grid.zeroPoints.push_back(static_cast<double>(random.between(-3, 3)));
        }
        return stored.packed(order).overMemoryOf(stored).withQuantisation(std::make_shared<Quantisation>(grid));
    }

private Q_SLOTS:
    void productsAreThoseOfTheDecodedWeight() {
        Seeded random(11);
        for (int turn = 0; turn < 200; ++turn) {
            const std::int64_t group = 16 * random.between(1, 3);
            const Shape shape = {random.between(1, 9), group * random.between(1, 4)};
            const auto order = static_cast<Nibbles>(random.between(0, 2));
            const std::array periods = {group, shape[1], elementCount(shape)};
            const Tensor weight = randomWeight(random, shape, turn % 4 == 0 ? DType::Float32 : DType::Int8, order,
                                               periods[random.between(0, 2)]);
            QVERIFY(WeightRows::takes(weight));
            std::vector<double> vector(shape[1]);
            for (double& value : vector) value = random.normal();
            const std::int64_t first = random.between(0, shape[0] - 1);
            std::vector<double> sums(shape[0] - first, 1.0);
            WeightRows(weight, vector).addTo(first, 2, sums);
            for (std::int64_t row = first; row < shape[0]; ++row) {
                double expected = 1;
                for (std::int64_t i = 0; i < shape[1]; ++i) expected += 2 * weight.at(row * shape[1] + i) * vector[i];
                QVERIFY(std::abs(sums[row - first] - expected) < 1e-9);
            }
        }
    }

    void otherLayoutsAreLeftToTheGeneralProduct() {
        Seeded random(12);
        QVERIFY(!WeightRows::takes(randomWeight(random, {4, 24}, DType::Float32, Nibbles::None, 1)));
        QVERIFY(!WeightRows::takes(randomWeight(random, {4, 32}, DType::Int8, Nibbles::None, 8)));
        QVERIFY(!WeightRows::takes(randomWeight(random, {4, 32}, DType::Float16, Nibbles::None, 1)));
        const Tensor square = randomWeight(random, {16, 16}, DType::Float32, Nibbles::None, 1);
        QVERIFY(!WeightRows::takes(square.restrided({16, 16}, {1, 16})));
    }
};

ETSCOPE_TEST(TestWeightRows)
#include "test_weight_rows.moc"
