#include <QRegularExpression>
#include <QSignalSpy>
#include <numeric>
#include <random>

#include "tests/support/suite.h"
#include "tests/support/turns.h"
#include "tests/support/window.h"
#include "widgets/heatmap/heatmap_view.h"
#include "widgets/theme.h"

using namespace etscope;
using namespace etscope::test;

namespace {

Tensor counting(const Shape& shape, const std::map<std::int64_t, float>& changes = {}) {
    std::vector<float> values(elementCount(shape));
    std::iota(values.begin(), values.end(), 0.0F);
    for (const auto& [position, value] : changes) values[position] = value;
    return Tensor::owning(DType::Float32, shape, values);
}

std::shared_ptr<const Slice> sliceOf(const ImageSource& source, const std::optional<SliceSpec>& spec = {}) {
    const Profile profile = profileOf(source);
    return std::make_shared<const Slice>(source, spec.value_or(defaultSlice(source.target.shape(), profile.worst)),
                                         profile);
}

const ColourScale& valueScale() {
    static const ColourScale scale(ColourScale::Map::Values, 0, 120);
    return scale;
}

const ColourScale& errorScale() {
    static const ColourScale scale(ColourScale::Map::Errors, 0, 10);
    return scale;
}

void present(HeatmapView& view, std::shared_ptr<const Slice> slice) {
    view.resize(900, 400);
    view.setContent({std::move(slice)});
    view.setScales(valueScale(), errorScale());
}

QPoint middleOf(const HeatmapView& view, HeatmapView::Pane pane, const Shape& index) {
    return view.cellRect(pane, *view.content().slice->cellOf(index)).center().toPoint();
}

/// Each text in the view's exported picture.
QStringList textsIn(HeatmapView& view) {
    const QString svg = pictureFrom(&view, view.size(), {}).toSvg();
    QStringList texts;
    for (const auto& match : QRegularExpression(">([^<>]+)</text>").globalMatch(svg)) texts << match.captured(1);
    return texts;
}

double errorAt(ErrorMetric metric, const Tensor& reference, const Tensor& target) {
    std::array<double, 3> read{};
    ImageSource{reference, target, metric, {0, 0.3}, 0.125}.read(0, {read.data(), 1}, {&read[1], 1}, {&read[2], 1});
    return read[2];
}

}  // namespace

class TestHeatmap : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void initTestCase() { applyTheme(false); }

    void eachMetricGivesItsOwnMeasure() {
        const Tensor two = Tensor::owning(DType::Float32, {}, std::vector{2.0F});
        const Tensor half = Tensor::owning(DType::Float16, {}, std::vector<std::uint16_t>{0x3e00});  // 1.5
        QCOMPARE(errorAt(ErrorMetric::Absolute, two, half), 0.5);
        QCOMPARE(errorAt(ErrorMetric::Signed, two, half), -0.5);
        QCOMPARE(errorAt(ErrorMetric::Relative, two, half), 0.25);
        QCOMPARE(errorAt(ErrorMetric::Ulp, two, half), 256.0);  // float16 steps by 2^-9 at 2
        QCOMPARE(errorAt(ErrorMetric::Steps, two, half), 4.0);
        QCOMPARE(errorAt(ErrorMetric::Mask, two, half), 1.0);
        QCOMPARE(errorAt(ErrorMetric::Mask, two, two), 0.0);
        const std::int64_t large = (std::int64_t{1} << 60) + 1;
        QCOMPARE(errorAt(ErrorMetric::Signed, Tensor::scalar(large), Tensor::scalar(large - 1)), -1.0);
    }

    void tilesStayApartWhenTheyAreDrawnSmall() {
        for (const std::int64_t side : {100, 112, 125}) {
            const auto slice = sliceOf(
                {.target = Tensor::owning(DType::Float32, {16, side, side}, std::vector<float>(16 * side * side))});
            const Pyramid::Level& small = slice->target.level(3);
            for (std::size_t tile = 0; tile < slice->tiles().size(); ++tile) {
                const Cell corner = slice->tileOrigin(tile);
                QVERIFY(corner.x == 0 || Pyramid::isBlank(small.at(corner.x / 8 - 1, corner.y / 8 + 1)));
            }
        }
    }

    void everyCellShowsTheWorstElementBehindIt() {
        std::mt19937 random(7);
        for (int round = 0; round < 200; ++round) {
            Shape shape(random() % 5);
            for (std::int64_t& size : shape) size = 1 + static_cast<std::int64_t>(random() % 7);
            std::map<std::int64_t, float> noisy;
            for (std::int64_t i = 0; i < elementCount(shape); ++i)
                noisy[i] = static_cast<float>(i) + static_cast<float>(random() % 4096) / 1024;
            std::vector<int> axes(shape.size());
            std::iota(axes.begin(), axes.end(), 0);
            std::shuffle(axes.begin(), axes.end(), random);
            axes.resize(std::min<std::size_t>(axes.size(), 1 + random() % 3));
            axes.resize(3, -1);
            SliceSpec spec{axes[1], axes[0], axes[2]};
            if (random() % 4 == 0) std::swap(spec.rows, spec.sheet);
            for (const std::int64_t size : shape)
                spec.index.push_back(static_cast<std::int64_t>(random() % (size + 1)) - 1);
            QVERIFY(spec.fits(shape));
            const auto slice = sliceOf({counting(shape), counting(shape, noisy)}, spec);
            for (const auto& [position, value] : noisy) {
                const auto cell = slice->cellOf(unravel(position, shape));
                if (!cell) continue;
                const std::int64_t shown = positionOf(*slice->indexAt(*cell), shape);
                QVERIFY(slice->cellOf(unravel(shown, shape)) == cell);
                QCOMPARE(slice->target.level(0).at(cell->x, cell->y), noisy[shown]);
                QCOMPARE(slice->reference.level(0).at(cell->x, cell->y), static_cast<float>(shown));
                QVERIFY(slice->error.level(0).at(cell->x, cell->y) >= value - static_cast<float>(position));
            }
        }
    }

    void theContactSheetPutsTheWorstChannelFirst() {
        const Shape shape = {1, 6, 4, 5};
        const auto slice = sliceOf({counting(shape), counting(shape, {{4 * 20 + 3, 200}, {1 * 20, 21}})});
        QCOMPARE(slice->spec().sheet, 1);
        QCOMPARE(slice->tiles(), Shape({4, 1, 0, 2, 3, 5}));
    }

    void pixelsHaveTheColoursOfTheirValues() {
        HeatmapView view;
        const Shape shape = {10, 12};
        present(view, sliceOf({counting(shape), counting(shape, {{27, 37}, {50, NAN}, {51, -INFINITY}})}));
        const auto colour = [&](HeatmapView::Pane pane, const Shape& index) {
            return pixelAt(view, middleOf(view, pane, index));
        };
        QCOMPARE(colour(HeatmapView::ReferencePane, {2, 3}), valueScale()(27));
        QCOMPARE(colour(HeatmapView::TargetPane, {2, 3}), valueScale()(37));
        QCOMPARE(colour(HeatmapView::ErrorPane, {2, 3}), errorScale().at(1));
        QCOMPARE(colour(HeatmapView::ErrorPane, {2, 4}), errorScale().at(0));
        QCOMPARE(colour(HeatmapView::TargetPane, {4, 2}), ColourScale::nanColour);
        QCOMPARE(colour(HeatmapView::ErrorPane, {4, 2}), ColourScale::nanColour);
        QCOMPARE(colour(HeatmapView::TargetPane, {4, 3}), ColourScale::infColour);
        QCOMPARE(colour(HeatmapView::ReferencePane, {4, 2}), valueScale()(50));
    }

    void crowdedColumnsDoNotMergeRows() {
        HeatmapView view;
        const Shape shape = {9, 3000};
        present(view, sliceOf({counting(shape), counting(shape, {{2 * 3000 + 1500, 0}})}));
        const auto rowShowsError = [&](std::int64_t row) {
            const QPoint middle = middleOf(view, HeatmapView::ErrorPane, {row, 1500});
            return std::ranges::any_of(std::array{-1, 0, 1}, [&](int by) {
                return pixelAt(view, middle + QPoint(by, 0)) != errorScale().at(0);
            });
        };
        QVERIFY(rowShowsError(2));
        QVERIFY(!rowShowsError(1));
        QVERIFY(!rowShowsError(3));
    }

    void clicksAndArrowsPickElements() {
        HeatmapView view;
        const Shape shape = {3, 4, 5};
        present(view, sliceOf({counting(shape), counting(shape)}));
        QSignalSpy pointed(&view, &HeatmapView::pointed);
        QTest::mouseClick(&view, Qt::LeftButton, {}, middleOf(view, HeatmapView::ErrorPane, {0, 2, 3}));
        QCOMPARE(view.picked(), std::optional(Shape{0, 2, 3}));
        QCOMPARE(pointed.count(), 1);
        QTest::keyClick(&view, Qt::Key_Up);
        QTest::keyClick(&view, Qt::Key_Right);
        QCOMPARE(view.picked(), std::optional(Shape{0, 1, 4}));
        QTest::keyClick(&view, Qt::Key_Right);  // across the gap, into the next tile
        QCOMPARE(view.picked(), std::optional(Shape{1, 1, 0}));
    }

    void thePanesZoomAndPanTogether() {
        HeatmapView view;
        const Shape shape = {100, 100};
        present(view, sliceOf({counting(shape), counting(shape)}));
        const QPoint before = middleOf(view, HeatmapView::ReferencePane, {30, 40});
        const QPoint apart = middleOf(view, HeatmapView::ErrorPane, {30, 40}) - before;
        turnWheel(view, before, 8);
        QVERIFY(view.zoom() > 8);
        QVERIFY((middleOf(view, HeatmapView::ReferencePane, {30, 40}) - before).manhattanLength() < 16);
        const QPoint zoomed = middleOf(view, HeatmapView::ErrorPane, {30, 40});
        QCOMPARE(zoomed - middleOf(view, HeatmapView::ReferencePane, {30, 40}), apart);
        drag(view, before, before + QPoint(30, -20));
        QCOMPARE(middleOf(view, HeatmapView::ErrorPane, {30, 40}), zoomed + QPoint(30, -20));
        QVERIFY(!view.picked());
        QTest::keyClick(&view, Qt::Key_F);
        QCOMPARE(middleOf(view, HeatmapView::ReferencePane, {30, 40}), before);
    }

    void oneBadElementInAHundredMillionShowsAtEveryZoom() {
        const Shape shape = {turns(10000), 10000};
        std::vector<std::uint8_t> values(elementCount(shape));
        const Shape bad = {shape[0] - 1, 4321};
        const Tensor zeros = Tensor::owning(DType::UInt8, shape, values);
        values[positionOf(bad, shape)] = 10;
        HeatmapView view;
        const ImageSource source{zeros, Tensor::owning(DType::UInt8, shape, std::move(values))};
        present(view, std::make_shared<const Slice>(source, defaultSlice(shape, 0), Profile()));
        for (double zoom = 1; zoom < 2000; zoom *= 1.37) {
            view.setViewport(zoom, {0.4321, 1});
            const QPoint where = middleOf(view, HeatmapView::ErrorPane, bad);
            QVERIFY2(
                countPixels(view.grab().toImage(), errorScale().at(1), QRect(where - QPoint(4, 4), QSize(9, 9))) > 0,
                qPrintable(QString::number(zoom)));
        }
        // The pixel that shows it also picks it.
        view.setViewport(1, {0.5, 0.5});
        const QImage image = view.grab().toImage();
        const QPoint near = middleOf(view, HeatmapView::ErrorPane, bad);
        for (int i = 0; i < 81 && !view.picked(); ++i) {
            const QPoint point = near + QPoint(i % 9 - 4, i / 9 - 4);
            if (image.pixel(point) == errorScale().at(1)) QTest::mouseClick(&view, Qt::LeftButton, {}, point);
        }
        QCOMPARE(view.picked(), std::optional(bad));
    }

    void theFaultyRegionIsOutlined() {
        HeatmapView view;
        const Shape shape = {4, 6, 6};
        present(view, sliceOf({counting(shape), counting(shape)}));
        const QImage plain = view.grab().toImage();
        HeatmapContent content = view.content();
        content.region = {{{2, 0, 0}, {3, 6, 6}}};
        view.setContent(content);
        const QImage marked = view.grab().toImage();
        const auto tile = [&](std::int64_t channel) {
            return QRect(middleOf(view, HeatmapView::ErrorPane, {channel, 0, 0}),
                         middleOf(view, HeatmapView::ErrorPane, {channel, 5, 5}))
                .adjusted(-12, -12, 12, 12);
        };
        QVERIFY(marked.copy(tile(2)) != plain.copy(tile(2)));
        QCOMPARE(marked.copy(tile(1)), plain.copy(tile(1)));
    }

    void theRegionIsOutlinedOnlyOnTheSideAtFault() {
        HeatmapView view;
        const Shape shape = {6, 6};
        for (const Side atFault : bothSides) {
            present(view, sliceOf({counting(shape), counting(shape)}));
            const QImage plain = view.grab().toImage();
            view.setContent({.slice = view.content().slice, .region = {{{2, 0}, {3, 6}}}, .atFault = atFault});
            const QImage marked = view.grab().toImage();
            for (const auto pane : {HeatmapView::ReferencePane, HeatmapView::TargetPane}) {
                const QRect inside(middleOf(view, pane, {0, 1}), middleOf(view, pane, {5, 4}));
                QCOMPARE(marked.copy(inside) != plain.copy(inside), int{pane} == int{atFault});
            }
        }
    }

    void indicesAndTheChannelAreExportedAtAnyZoom() {
        HeatmapView view;
        // The numbers of the faulty channel and of the element are no other's.
        const Shape shape = {1, 60, 24, 24};
        const Shape bad = {0, 57, 21, 22};
        const ImageSource source{counting(shape), counting(shape, {{positionOf(bad, shape), -1}})};
        for (const QSize size : {QSize(900, 400), QSize(500, 170)}) {
            present(view, sliceOf(source));
            view.resize(size);
            for (double zoom = 1; zoom < 150; zoom *= 1.5) {
                view.setViewport(zoom, {0, 0});
                view.pick(bad, zoom > 2);
                const QStringList texts = textsIn(view);
                QVERIFY2(!texts.filter(QRegularExpression(R"(^57$|\[0, 57, :|tiles 57)")).isEmpty(),
                         qPrintable(texts.join('|')));
                QVERIFY2(texts.filter(QRegularExpression("^(0–23|2[0-3])$")).size() >= 2, qPrintable(texts.join('|')));
            }
            QVERIFY(textsIn(view).contains("21") && textsIn(view).contains("22"));
        }
        present(view, sliceOf(source, SliceSpec{2, 3, -1, bad}));
        QVERIFY(textsIn(view).contains("[0, 57, :, :]"));
    }

    void theSidesFlickerAndWipeInOnePane() {
        HeatmapView view;
        const Shape shape = {40, 40};
        present(view, sliceOf({counting(shape), Tensor::owning(DType::Float32, shape, std::vector<float>(1600))}));
        view.setContent({.slice = view.content().slice, .titles = {"cpu", "phone", "error"}});
        const auto sideAt = [&](std::int64_t column) {
            return pixelAt(view, middleOf(view, HeatmapView::TargetPane, {5, column})) == valueScale()(0) ? Target
                                                                                                          : Reference;
        };
        QTest::keyClick(&view, Qt::Key_V);
        QCOMPARE(middleOf(view, HeatmapView::ReferencePane, {5, 5}), middleOf(view, HeatmapView::TargetPane, {5, 5}));
        for (int turn = 0; turn < 2; ++turn) {
            const bool showedReference = view.mix().showsReference;
            QTest::keyClick(&view, Qt::Key_Space);
            QCOMPARE(sideAt(5), showedReference ? Target : Reference);
            QCOMPARE(textsIn(view).filter("Showing"), QStringList{showedReference ? "Showing phone" : "Showing cpu"});
        }
        QTest::keyClick(&view, Qt::Key_V);
        QVERIFY(sideAt(10) == Reference && sideAt(30) == Target);
        QVERIFY(textsIn(view).contains("Left: cpu") && textsIn(view).contains("Right: phone"));
        drag(view, view.dividerLine().center().toPoint(), middleOf(view, HeatmapView::TargetPane, {20, 35}));
        QVERIFY(sideAt(30) == Reference && sideAt(38) == Target && !view.picked());
        for (int turn = 0; turn < 4; ++turn) QTest::keyClick(&view, Qt::Key_BracketLeft);
        QCOMPARE(sideAt(30), Target);
        QTest::mouseClick(&view, Qt::LeftButton, {}, middleOf(view, HeatmapView::TargetPane, {7, 3}));
        QCOMPARE(view.picked(), std::optional(Shape{7, 3}));
    }

    void logarithmicScalesSpreadDecadesEvenly() {
        const ColourScale scale(ColourScale::Map::Errors, 1e-4, 1, true);
        QCOMPARE(scale(1e-3F), scale.at(0.25));
        QCOMPARE(scale(0), scale.at(0));
        const ColourScale twoSided(ColourScale::Map::Signed, 0, 2);
        QCOMPARE(twoSided(0), twoSided.at(0.5));
        QCOMPARE(twoSided(-2), twoSided.at(0));
    }
};

ETSCOPE_TEST(TestHeatmap)
#include "test_heatmap.moc"
