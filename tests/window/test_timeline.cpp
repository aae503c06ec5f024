#include <QAbstractItemModelTester>
#include <QSignalSpy>

#include "app/gui/panels/timeline_panel.h"
#include "core/base/text.h"
#include "tests/support/answers.h"
#include "tests/support/examined.h"
#include "tests/support/panel.h"
#include "tests/support/suite.h"
#include "tests/support/window.h"
#include "widgets/table/op_table_model.h"
#include "widgets/theme.h"
#include "widgets/timeline/run_strip.h"
#include "widgets/timeline/timeline_view.h"

using namespace etscope;
using namespace etscope::test;

namespace {

/// One lane of `count` ops of 10 ticks each, end to end. Op i is of row `rowOf(i)`, and row 1 is the urgent one.
template <typename RowOf>
std::shared_ptr<TimelineData> evenOps(int count, RowOf rowOf) {
    auto data = std::make_shared<TimelineData>(
        TimelineData{.lanes = {TimelineLane()}, .labels = {""}, .titles = {"", "target"}, .length = 10.0 * count});
    for (int i = 0; i < count; ++i)
        data->lanes[0].slices.push_back({10.0 * i, 10.0 * (i + 1), 10, rowOf(i), 0, 0, true});
    data->lanes[0].index({0, 1, 0, 0});
    return data;
}

void presentTimeline(TimelineView& view, std::shared_ptr<const TimelineData> data) {
    view.resize(1000, 220);
    view.setData(std::move(data));
    view.setColours({{Qt::gray, Qt::red, Qt::green, Qt::blue}});
}

QPoint pointAt(const TimelineView& view, double time, std::size_t lane = 0) {
    return QPointF(view.xOf(time), view.laneRect(lane).center().y()).toPoint();
}

}  // namespace

class TestTimeline : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void initTestCase() { applyTheme(false); }

    void aClickPicksTheSliceThatIsDrawnThere() {
        TimelineView view;
        presentTimeline(view, evenOps(4, std::identity()));
        QSignalSpy picked(&view, &TimelineView::picked);
        QCOMPARE(pixelAt(view, pointAt(view, 25)), QColor(Qt::green).rgb());
        QTest::mouseClick(&view, Qt::LeftButton, {}, pointAt(view, 25));
        QTest::mouseClick(&view, Qt::LeftButton, {}, pointAt(view, 31));
        QCOMPARE(picked.count(), 2);
        QCOMPARE(picked[0][0], 2);
        QCOMPARE(picked[1][0], 3);
    }

    void aFoldedSliceKeepsItsWorstOp() {
        TimelineView view;
        presentTimeline(view, evenOps(200000, [](int i) { return i == 123456 ? 1 : 0; }));
        const QPoint where = pointAt(view, 1234565);
        QVERIFY(countPixels(view.grab().toImage(), QColor(Qt::red).rgb(), QRect(where - QPoint(3, 0), QSize(7, 1))) >
                0);
        QSignalSpy picked(&view, &TimelineView::picked);
        QTest::mouseClick(&view, Qt::LeftButton, {}, where);
        QCOMPARE(picked[0][0], 1);
    }

    void gapsOfFarLessThanAPixelAreNotDrawnAsIdleTime() {
        TimelineView view;
        const auto data = evenOps(3001, [](int) { return 2; });
        for (TimelineSlice& slice : data->lanes[0].slices) slice.end -= 6;
        presentTimeline(view, data);
        const QRect across(pointAt(view, 100), pointAt(view, 29900));
        QCOMPARE(countPixels(view.grab().toImage(), QColor(Qt::green).rgb(), across), across.width());
    }

    void keysAndTheWheelZoomAndPan() {
        TimelineView view;
        presentTimeline(view, evenOps(100, [](int i) { return i == 70 ? 2 : 0; }));
        const auto span = [&] { return view.range()[1] - view.range()[0]; };
        QTest::keyClick(&view, Qt::Key_W);
        QCOMPARE(span(), 1000 / 1.4);
        const double start = view.range()[0];
        QTest::keyClick(&view, Qt::Key_D);
        QCOMPARE(view.range()[0], start + span() / 8);
        QTest::keyClick(&view, Qt::Key_A);
        QCOMPARE(view.range()[0], start);
        QTest::keyClick(&view, Qt::Key_S);
        QCOMPARE(span(), 1000.0);

        const double x = view.xOf(300);
        turnWheel(view, {x, 60}, 5, Qt::ControlModifier);
        QVERIFY(span() < 300);
        QCOMPARE(view.xOf(300), x);
        QTest::keyClick(&view, Qt::Key_F);
        QCOMPARE(span(), 1000.0);
        view.setSelection(2);
        QTest::keyClick(&view, Qt::Key_F);
        QCOMPARE(view.range(), TimelineView::Range({697.5, 712.5}));
    }

    void draggingMeasuresWithTotals() {
        TimelineView view;
        auto data = evenOps(10, [](int) { return 0; });
        data->lanes[0].slices.erase(data->lanes[0].slices.begin() + 4);
        data->lanes[0].index({0});
        presentTimeline(view, data);
        view.resize(qRound(view.xOf(0)) + 8 + 1000, 220);
        drag(view, pointAt(view, 25), pointAt(view, 65));
        QCOMPARE(view.measurement(), "40 ns · 30 ns in 4 ops");
        QTest::keyClick(&view, Qt::Key_Escape);
        QCOMPARE(view.measurement(), "");
    }

    void realRunsNestAndAreJoined() {
        const Diagnosis comparison = compare(study("cnn-fp32"), study("cnn-xnnpack"));
        const OpRows rows(comparison);
        const TimelineData data = buildTimeline(rows, {RunId(0), RunId(0)}, false);
        QStringList lanes;
        for (const TimelineLane& lane : data.lanes)
            if (lane.caption != "modules")
                lanes << QString("%1 %2 x%3")
                             .arg(lane.side)
                             .arg(data.labels[lane.slices[0].label])
                             .arg(lane.slices.size());
        QCOMPARE(lanes, QStringList({"0 Method::execute x1", "0 stem convolution x23", "1 Method::execute x1",
                                     "1 XnnpackBackend x3", "1 Transpose (ND, X32) #1 x15"}));
        // The first partition stands for the reference's ops 0 to 18.
        QCOMPARE(data.links.size(), 3U);
        QCOMPARE(data.links[0].start[0], data.lanes[1].slices[0].start);
        QCOMPARE(data.links[0].end[0], data.lanes[1].slices[18].end);
    }

    void aConvolutionIsJoinedToTheOneThatHasItsNormFoldedIn() {
        // By its ETRecord, the reference still has the norms as ops of their own.
        const TempFolder reference(capturePath("cnn-xnnpack"));
        reference.write("model.bpte", withGraphsHidden(contentOf(reference / "model.bpte")));
        const DocumentHandle document = loadDocument(
            {Comparison::Kind::Captures, CaptureRequest{reference.path()}, {capturePath("cnn-xnnpack-int8")}}, nullptr,
            Progress::ignored());
        const TimelineData data = buildTimeline(document->rows, {RunId(0), RunId(0)}, false);
        int folded = 0;
        for (int row = 0; row < document->rows.size(); ++row) {
            const OpRow& op = document->rows[row];
            if (op.name != "convolution" || op.partition < 0) continue;
            QVERIFY2(std::ranges::count(data.links, row, &TimelineLink::row) == 1, op.module.c_str());
            folded += contains(nameOf(*document->rows.capture(Reference), op.ops[Reference]), "batch_norm") ? 1 : 0;
        }
        QVERIFY(folded > 0);
    }

    void theMenuActsOnTheSliceThatWasClicked() {
        Alone<TimelinePanel> timeline({capturePath("cnn-timing-a")});
        TimelineView& view = timeline.panel.view();
        const TimelineSlice slice = view.data()->lanes[1].slices[4];
        // The kernel's own event has no lane, and its time is the op's own.
        QCOMPARE(view.data()->lanes.size(), 2U);
        QCOMPARE(slice.self, slice.end - slice.start);
        timeline.command(view, pointAt(view, (slice.start + slice.end) / 2, 1), "Zoom to this slice");
        QCOMPARE(timeline.selectedLabel(), "#4 convolution");
        QCOMPARE(view.range()[1] - view.range()[0], 1.5 * (slice.end - slice.start));
        timeline.command(view, {1, 1}, "Show everything");
        QVERIFY(!view.chosenRange());
    }

    void allocationsGetAMemoryTrack() {
        Capture capture = *study("cnn-timing-a")->capture;
        capture.runs[0].allocations = {{"arena", 100, capture.runs[0].start + 5},
                                       {"arena", 28, capture.runs[0].start + 9}};
        const Diagnosis comparison = verify(makeStudy(std::make_shared<const Capture>(capture)));
        const TimelineData data = buildTimeline(OpRows(comparison), {RunId(), RunId(0)}, false);
        QCOMPARE(data.memory.size(), 1U);
        QVERIFY(data.memory[0].steps == (std::vector<std::pair<double, double>>{{5, 100}, {9, 128}}));
    }

    void theOutlierAmongManyRunsStandsOutAndCanBePicked() {
        Capture capture;
        capture.runs.resize(5000, {.end = 100});
        capture.runs[3210].end = 180;
        RunStrip strip(Target);
        strip.setRuns(runBars(capture), TimeUnit::Nanoseconds);
        strip.resize(400, 24);
        const QPoint where = strip.barRect(3210).topLeft().toPoint() + QPoint(0, 2);
        QCOMPARE(pixelAt(strip, where), theme().text.rgb());
        QSignalSpy picked(&strip, &RunStrip::picked);
        QTest::mouseClick(&strip, Qt::LeftButton, {}, where);
        QCOMPARE(picked[0][0], 3210);
    }

    void theTableSortsFiltersAndTotals() {
        const Diagnosis comparison = compare(study("cnn-fp32"), study("01"));
        const auto rows = std::make_shared<const OpRows>(comparison);
        OpTableModel model;
        const QAbstractItemModelTester tester(&model);
        model.setRows(rows, {.grouping = OpTree::Grouping::Partition});
        const auto text = [&](int row, int column) {
            return model.data(model.index(row, column, {}), Qt::DisplayRole).toString();
        };
        model.sort(OpTree::Snr, Qt::AscendingOrder);
        QCOMPARE(text(0, OpTree::Op), "#4 convolution");
        QCOMPARE(text(0, OpTree::Result), "suspect");
        model.sort(OpTree::Op, Qt::AscendingOrder);
        model.setOptions({"BLOCK2 conv", OpTree::Grouping::OpType});
        QCOMPARE(model.tree().shownRows(), std::vector({12, 14, 16}));
        QCOMPARE(text(0, OpTree::Op) + text(0, OpTree::Module), "convolution3 ops");
        QCOMPARE(text(0, OpTree::Time),
                 toQt(formatTicks((*rows)[12].time[Target] + (*rows)[14].time[Target] + (*rows)[16].time[Target],
                                  TimeUnit::Nanoseconds)));
        model.setOptions({"conv", OpTree::Grouping::Module});
        const QModelIndex block = model.index(3, 0, {});
        QCOMPARE(block.data().toString(), "block2");
        QCOMPARE(model.index(1, OpTree::Module, block).data().toString(), "depthwise");
        QVERIFY(contains(model.tree().table().markdown(), "| `#14` convolution | block2.depthwise |"));
        model.setOptions({.sortColumn = OpTree::Time, .descending = true});
        double shares = 0;
        for (int row = 0; row < model.rowCount({}); ++row) {
            const auto share = [&](int at) {
                return model.index(at, OpTree::Time, {}).data(OpTableModel::shareRole).toDouble();
            };
            QVERIFY(row == 0 || share(row) <= share(row - 1));
            shares += share(row);
        }
        QCOMPARE(shares, 1.0);
    }

    void shorteningKeepsWhatTellsNamesApart() {
        const auto cutTo = [](std::size_t most, std::string_view name, std::string_view other = {}) {
            for (const std::string& form : shortenings(name, other)) {
                if (std::cmp_less_equal(toQt(form).size(), most)) return toQt(form);
            }
            return QString();
        };
        QCOMPARE(cutTo(12, "encoder.layer.11.attention.query"), "…11…query");
        QCOMPARE(cutTo(13, "rn-xnn-float-timing", "rn-xnn-int8-timing"), "…float-timing");
        const QFontMetrics metrics{QFont()};
        for (const QString form : {"layer3.1.conv2 convolution", "layer3.1.conv2", "…1.conv2", "…conv2", "conv2", ""})
            QCOMPARE(sliceLabel(metrics, "layer3.1.conv2 convolution", metrics.horizontalAdvance(form) + 1), form);
    }

    void theTimelineDrawsATypicalRunAndLinesTheSidesUp() {
        const DocumentHandle document = loadDocument(
            {Comparison::Kind::Captures, CaptureRequest{capturePath("cnn-timing-a")}, {capturePath("cnn-timing-b")}},
            nullptr, Progress::ignored());
        const RunIds runs = document->typicalRunsOf(10);
        const SpillVector<Run>& all = document->target().runs;
        const auto faster =
            std::ranges::count_if(all, [&](const Run& run) { return run.duration() < all[runs[Target]].duration(); });
        QVERIFY(3 * faster > std::ssize(all) && 2 * faster <= std::ssize(all));
        TimelineData data = buildTimeline(document->rows, runs, false);
        const TimelineLink& link = *std::ranges::find(data.links, 10, &TimelineLink::row);
        QVERIFY(link.start[Reference] != link.start[Target]);
        alignTimeline(data, document->rows, 10);
        QCOMPARE(link.start[Reference], link.start[Target]);
    }
};

ETSCOPE_TEST(TestTimeline)
#include "test_timeline.moc"
