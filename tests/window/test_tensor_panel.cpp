#include <QCheckBox>
#include <QClipboard>
#include <QComboBox>
#include <QPlainTextEdit>
#include <QScrollBar>
#include <QTextBlock>
#include <QToolButton>

#include "app/gui/panels/tensor_panel.h"
#include "app/gui/panels/tensor_plots.h"
#include "tests/support/menus.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"
#include "tests/support/window.h"
#include "widgets/heatmap/bars_view.h"
#include "widgets/source_view.h"

using namespace etscope;
using namespace etscope::test;

namespace {

/// The tensor panel by itself, on two captures.
struct LonePanel {
    explicit LonePanel(const std::string& reference = "cnn-fp32", const std::string& target = "01") {
        panel.resize(800, 450);
        panel.show();
        session.open({Comparison::Kind::Captures, CaptureRequest{capturePath(reference)}, {capturePath(target)}});
        Job::waitForAll();
    }

    void select(int row) {
        session.select(row);
        Job::waitForAll();
    }

    Session session;
    TensorPanel panel{session};
    HeatmapView& view = panel.view();
};

}  // namespace

/// The tensor panel's room, scales, bars and menu; and the source beside it.
class TestTensorPanel : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void initTestCase() { applyTheme(false); }

    void theHeatmapsGetTheRoom() {
        LonePanel lone;
        for (const QSize size : {QSize(800, 450), QSize(520, 260)}) {
            lone.panel.resize(size);
            QCoreApplication::processEvents();
            QCOMPARE(lone.panel.size(), size);
            QVERIFY(lone.view.height() > 0.66 * size.height() && !lone.panel.plots().isVisible());
        }
        lone.panel.resize(800, 450);
        QTest::mouseClick(named<QToolButton>(lone.panel, "Show or fold away the plots under the heatmap"),
                          Qt::LeftButton);
        QCoreApplication::processEvents();
        QVERIFY(lone.panel.plots().isVisible() && lone.panel.plots().height() > 80);
    }

    void aLockedScaleStaysThroughOpsAndRuns() {
        LonePanel lone;
        const auto ends = [&] {
            return std::array{lone.view.scaleOf(HeatmapView::TargetPane).low(),
                              lone.view.scaleOf(HeatmapView::TargetPane).high(),
                              lone.view.scaleOf(HeatmapView::ErrorPane).high()};
        };
        const auto locked = ends();
        QTest::keyClick(&lone.view, Qt::Key_L);
        QVERIFY(named<QCheckBox>(lone.panel, "Lock the colour scale")->isChecked());
        lone.select(10);
        QCOMPARE(ends(), locked);
        lone.session.chooseRun(RunId(1));
        lone.select(11);
        QCOMPARE(ends(), locked);
        QVERIFY(lone.panel.picture().toSvg().contains("locked"));
        QTest::keyClick(&lone.view, Qt::Key_L);
        QVERIFY(ends() != locked);
    }

    void theLockAndTheWipeAreSaved() {
        const TempFolder folder;
        MainWindow window(false);
        openIn(window, {captureText("cnn-fp32"), captureText("01")});
        TensorPanel& panel = window.workbench().panel<TensorPanel>();
        QTest::keyClick(named<QComboBox>(panel, "How the sides are shown"), Qt::Key_End);
        for (const Qt::Key key : {Qt::Key_BracketRight, Qt::Key_L}) QTest::keyClick(&panel.view(), key);
        saveWorkspace(folder / "kept.etscope", window.workbench().workspace());
        MainWindow again(false);
        openIn(again, {pathText(folder / "kept.etscope")});
        const HeatmapState state = again.workbench().panel<TensorPanel>().state();
        QVERIFY(state.mix == (SideMix{SideMix::Mode::Wipe, false, 0.55}));
        QVERIFY(state.locked && state.errorRange == panel.state().errorRange);
    }

    void aShortVectorHasBarsForBothSidesAndTheError() {
        LonePanel lone;
        lone.select(lone.session.document()->rows.find("output 0"));
        auto* bars = named<BarsView>(lone.panel, "Bars");
        QVERIFY(bars->isVisible());
        const std::vector<double> references = lone.panel.choice()->tensors.reference.values();
        const std::vector<double> targets = lone.panel.choice()->tensors.target.values();
        const auto largest =
            std::ranges::max_element(targets, {}, [](double value) { return std::abs(value); }) - targets.begin();
        const double pixelsForOne =
            bars->barRect(HeatmapView::TargetPane, largest).height() / std::abs(targets[largest]);
        for (std::int64_t i = 0; i < std::ssize(targets); ++i) {
            QVERIFY(std::abs(bars->barRect(HeatmapView::ReferencePane, i).height() -
                             pixelsForOne * std::abs(references[i])) <= 1);
            QVERIFY(std::abs(bars->barRect(HeatmapView::TargetPane, i).height() -
                             pixelsForOne * std::abs(targets[i])) <= 1);
        }
        QCOMPARE(pixelAt(*bars, bars->barRect(HeatmapView::ReferencePane, largest).center()), theme().reference.rgb());
        QCOMPARE(pixelAt(*bars, bars->barRect(HeatmapView::TargetPane, largest).center()), theme().target.rgb());
        const std::int64_t worst = lone.panel.choice()->tensors.diff.maxAbsAt;
        const QRectF tallest = bars->barRect(HeatmapView::ErrorPane, worst);
        for (std::int64_t i = 0; i < std::ssize(targets); ++i)
            QVERIFY(i == worst || bars->barRect(HeatmapView::ErrorPane, i).height() < tallest.height());
        QTest::mouseClick(bars, Qt::LeftButton, {}, tallest.center().toPoint());
        QCOMPARE(lone.view.picked(), std::optional(Shape{0, worst}));
        QTest::keyClick(bars, worst == 0 ? Qt::Key_Right : Qt::Key_Left);
        QCOMPARE(lone.view.picked(), std::optional(Shape{0, worst == 0 ? 1 : worst - 1}));
    }

    void aRightClickCopiesAnElementAndShowsItsChannelAlone() {
        LonePanel lone;
        const Shape index = {0, 5, 9, 12};
        const auto choose = [&](const QString& command) {
            const QRectF cell = lone.view.cellRect(HeatmapView::ErrorPane, *lone.view.content().slice->cellOf(index));
            return chooseFromMenu(lone.panel, lone.view, cell.center() - QPointF(0.5, 0.5), command);
        };
        QVERIFY(choose("Copy the index and values"));
        QCOMPARE(lone.view.picked(), std::optional(index));
        QCOMPARE(QApplication::clipboard()->text(),
                 "[0, 5, 9, 12]   reference -0.400597453   target -0.53516   error 0.1346");
        QVERIFY(choose("Show only channel 5"));
        QCOMPARE(lone.view.content().slice->width(), 16);
        QVERIFY(lone.panel.picture().toSvg().contains("[0, 5, :, :]"));
        QVERIFY(choose("Show all 16 channels"));
        QCOMPARE(lone.view.content().slice->tiles().size(), 16U);
    }

    void theReferencesOwnTensorKeepsItsColour() {
        LonePanel lone("01", "cnn-fp32");
        QCOMPARE(lone.view.content().atFault, Reference);
        auto* tensors = named<QComboBox>(lone.panel, "Tensor to show");
        QTest::keyClick(tensors, Qt::Key_Down);
        Job::waitForAll();
        QCOMPARE(tensors->currentText(), "reference's output against replay");
        QCOMPARE(lone.view.content().inkOf(Target), theme().reference);
        QVERIFY(lone.view.content().inkOf(Reference) != theme().reference);
    }

    void theSourceKeepsItsNumbersAndItsLineInSight() {
        SourceView view("Source");
        view.show();
        const QStringList lines(300,
                                QString(16, ' ') + "x = self.a_rather_long_name(x) + self.another_long_name(x, y)");
        view.setLines(lines, 101, 200);
        for (const QSize size : {QSize(700, 500), QSize(220, 140)}) {
            view.resize(size);
            QCoreApplication::processEvents();
            QCoreApplication::processEvents();
            const auto numbers = view.numbers();
            const auto marked = std::ranges::find(numbers, 301, &std::pair<int, QRect>::first);
            QVERIFY(marked != numbers.end() && view.rect().contains(marked->second));
            QCOMPARE(marked->second.top(), view.text().cursorRect().top());
            QCOMPARE(view.text().textCursor().blockNumber(), 200);
            QCOMPARE(view.text().horizontalScrollBar()->maximum(), 0);
        }
    }
};

ETSCOPE_TEST(TestTensorPanel)
#include "test_tensor_panel.moc"
