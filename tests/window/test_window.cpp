#include <QAbstractButton>
#include <QComboBox>
#include <QLabel>
#include <QLineEdit>
#include <QMenuBar>
#include <QMimeData>
#include <QPlainTextEdit>
#include <QSettings>
#include <QSignalSpy>
#include <QSplitter>
#include <QTemporaryDir>
#include <QTextBlock>
#include <QTextBrowser>
#include <QTreeView>

#include "app/gui/export/pictures.h"
#include "app/gui/pages/welcome_page.h"
#include "app/gui/panels/chart_panels.h"
#include "app/gui/panels/details_panel.h"
#include "app/gui/panels/source_panel.h"
#include "app/gui/panels/tensor_panel.h"
#include "app/gui/panels/timeline_panel.h"
#include "tests/support/driving.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"
#include "tests/support/window.h"
#include "widgets/banner.h"
#include "widgets/plots/plot.h"
#include "widgets/theme.h"

using namespace etscope;
using namespace etscope::test;

namespace {

void copyCapture(const std::string& name, const QString& folder) {
    std::filesystem::copy(capturePath(name), pathOf(folder),
                          std::filesystem::copy_options::overwrite_existing | std::filesystem::copy_options::recursive);
}

}  // namespace

class TestWindow : public QObject {
    Q_OBJECT

    QTemporaryDir settings_;
    const QStringList faulty_ = {captureText("cnn-fp32"), captureText("01")};

private Q_SLOTS:
    void initTestCase() {
        QCoreApplication::setOrganizationName("etscope");
        QSettings::setPath(QSettings::NativeFormat, QSettings::UserScope, settings_.path());
        applyTheme(false);
        surviveTruncatedFiles();
    }

    void itOpensOnTheAnswer() {
        MainWindow window(false);
        openIn(window, faulty_);
        QCOMPARE(verdictOf(window),
                 "FAIL Error enters at #4 convolution (block1.depthwise, models.py:18). Channel 5 of 16 holds 99.9% of "
                 "the error. 2 of 2 outputs differ.");
        QCOMPARE(selected(window), "#4 convolution");
        HeatmapView& heatmap = window.workbench().panel<TensorPanel>().view();
        const Slice& slice = *heatmap.content().slice;
        QCOMPARE(slice.tiles()[0], 5);
        const auto brightness = [&](const Shape& index) {
            return qGray(pixelAt(heatmap, heatmap.cellRect(HeatmapView::ErrorPane, *slice.cellOf(index)).center()));
        };
        QVERIFY(brightness({0, 5, 9, 12}) > 220);
        QVERIFY(brightness({0, 6, 9, 12}) < 20);
    }

    void oneSelectionDrivesEveryPanel() {
        MainWindow window(false);
        openIn(window, faulty_);
        Workbench& bench = window.workbench();
        auto* table = named<QTreeView>(window, "Ops");
        choose(window, "Group ops", "By partition");
        const auto everywhere = [&](int instruction, const QString& label, const Shape& shape) {
            QCOMPARE(toQt(selected(window)), label);
            QCOMPARE(table->currentIndex().siblingAtColumn(0).data().toString(), label);
            QCOMPARE(bench.panel<TimelinePanel>().view().selection(), instruction);
            QCOMPARE(bench.panel<ErrorsPanel>().marker(), std::optional<double>(instruction));
            QCOMPARE(bench.panel<TensorPanel>().view().content().slice->source().target.shape(), shape);
            QVERIFY(textOf(window, "Details").startsWith(label));
        };
        QTest::mouseClick(table->viewport(), Qt::LeftButton, {},
                          table->visualRect(table->model()->index(9, 0)).center());
        everywhere(9, "#9 max_pool2d_with_indices", {1, 8, 8, 8});

        bench.bringForward("timeline");
        Job::waitForAll();
        TimelineView& timeline = bench.panel<TimelinePanel>().view();
        const TimelineSlice& tenth = timeline.data()->lanes[4].slices[10];
        QTest::mouseClick(
            &timeline, Qt::LeftButton, {},
            QPointF(timeline.xOf((tenth.start + tenth.end) / 2), timeline.laneRect(4).center().y()).toPoint());
        everywhere(10, "#10 convolution", {1, 12, 8, 8});

        bench.bringForward("errors");
        QTest::mouseClick(&bench.panel<ErrorsPanel>(), Qt::LeftButton, {},
                          QPoint(qRound(bench.panel<ErrorsPanel>().pixelOf(19)), 50));
        everywhere(19, "#19 mean", {1, 12});

        QTest::keyClick(&window, Qt::Key_Comma);
        everywhere(18, "#18 add", {1, 12, 8, 8});
        QVERIFY(textOf(window, "Details").contains("#11 relu, #17 batch_norm"));
        Q_EMIT named<QTextBrowser>(window, "Details")->anchorClicked(QUrl("row:11"));
        QCoreApplication::processEvents();
        everywhere(11, "#11 relu", {1, 12, 8, 8});

        QTest::keyClick(&window, Qt::Key_Slash);
        QTest::keyClicks(QApplication::focusWidget(), "softmax");
        QTest::keyClick(QApplication::focusWidget(), Qt::Key_Return);
        everywhere(22, "#22 _softmax", {1, 10});
    }

    void theHeatmapReadsOutJumpsAndReinterprets() {
        MainWindow window(false);
        openIn(window, faulty_);
        const auto* readout = named<QLabel>(window, "The values under the cursor");
        QTest::keyClick(&window, Qt::Key_J);
        QCOMPARE(readout->text(), "[0, 5, 9, 12]   reference -0.400597453   target -0.53516   error 0.1346");
        QTest::keyClick(&window, Qt::Key_G);
        QTest::keyClicks(QApplication::focusWidget(), "[0, 2, -1, 3]");
        QTest::keyClick(QApplication::focusWidget(), Qt::Key_Return);
        QVERIFY(readout->text().startsWith("[0, 2, 15, 3]"));

        choose(window, "The axis with a tile for each index", "none");
        QTest::keyClick(&window, Qt::Key_J);
        choose(window, "Read the target's bytes as", "uint16");
        QTest::keyClick(&window, Qt::Key_G);
        QTest::keyClicks(QApplication::focusWidget(), "0 5 9 12");
        QTest::keyClick(QApplication::focusWidget(), Qt::Key_Return);
        Job::waitForAll();
        QVERIFY2(readout->text().contains("target 47176"), qPrintable(readout->text()));  // 0xb848, which is -0.53516

        choose(window, "Tensor to show", "weight block1.depthwise.weight");
        QCOMPARE(window.workbench().panel<TensorPanel>().view().content().slice->source().target.shape(),
                 Shape({16, 1, 3, 3}));
    }

    void aClickOnACrowdedCurvePicksThePointUnderItEvenAfterAnExport() {
        PlotSeries series{PlotSeries::Kind::Dots};
        for (int i = 0; i < 2000; ++i) {
            series.x << i;
            series.y << (i == 700 ? 0 : 100);
        }
        Plot plot;
        plot.resize(300, 200);
        plot.setData({.series = {series}});
        const QPoint lowest(qRound(plot.pixelOf(700)) + 3, qRound(plot.pixelOfY(0)));
        pictureFrom(&plot, {1100, 380}, {}).toImage(1);
        QSignalSpy picked(&plot, &Plot::picked);
        QTest::mouseClick(&plot, Qt::LeftButton, {}, lowest);
        QCOMPARE(picked.value(0).value(0), 700.0);
    }

    void histogramHandlesSetTheColourRange() {
        MainWindow window(false);
        openIn(window, faulty_);
        auto* histogram = named<Plot>(window, "Histogram of errors");
        drag(*histogram, {qRound(histogram->pixelOf(0.134)), 30}, {qRound(histogram->pixelOf(0.05)), 30});
        QVERIFY(std::abs(window.workbench().panel<TensorPanel>().state().errorRange.value()[1] - 0.05) < 0.002);
        QTest::keyClick(histogram, Qt::Key_Escape);
        QVERIFY(!window.workbench().panel<TensorPanel>().state().errorRange);
    }

    void toleranceReferenceAndSidesChangeLive() {
        MainWindow window(false);
        openIn(window, faulty_);
        typeLimit(window, "atol", "0.1");
        QVERIFY(verdictOf(window).startsWith(
            "PASS Both outputs match. Though within the tolerance, some error enters at #4"));
        trigger(window, "Swap the sides");
        QVERIFY2(verdictOf(window).contains("The reference is wrong at #4"), qPrintable(verdictOf(window)));
        trigger(window, "Swap the sides");
        trigger(window, "Replay");
        QVERIFY(verdictOf(window).endsWith("23 of 23 ops replayed; 1 is wrong."));
        QCOMPARE(window.workbench().panel<TensorPanel>().view().content().titles[0], "replay");
        QCOMPARE(window.workbench().panel<TensorPanel>().view().content().region.size(), 1U);
    }

    void theBannerWarnsOfDifferentInputs() {
        MainWindow window(false);
        openIn(window, faulty_);
        window.workbench().bringForward("timeline");
        Job::waitForAll();
        auto* strip = named<RunStrip>(window, "Runs of the reference");
        QTest::mouseClick(strip, Qt::LeftButton, {}, strip->barRect(1).center().toPoint());
        Job::waitForAll();
        QVERIFY2(verdictOf(window).contains("different inputs"), qPrintable(verdictOf(window)));
    }

    void opsCanBeUnmatchedAndMatchedByHand() {
        MainWindow window(false);
        openIn(window, faulty_);
        trigger(window, "Unmatch the selected op");
        QVERIFY(window.session().selection()->op().unmatched);
        window.session().setMatch({5, 4});
        QCOMPARE(selected(window), "#4 convolution");
        QVERIFY(textOf(window, "Details").contains("#5 hardtanh of the reference, by your choice"));
    }

    void oneCaptureOpensOnItsWholeDiagnosis() {
        MainWindow window(false);
        openIn(window, {captureText("01")});
        QVERIFY(verdictOf(window).contains("Error enters at #4 convolution"));
        QCOMPARE(window.session().selectedKey(), "target forward #4.0");
        const auto frames = window.findChildren<QFrame*>();
        const auto showsTheChain = [](QFrame* frame) {
            const auto* banner = dynamic_cast<Banner*>(frame);
            return banner &&
                   banner->stagesText() == "input ok, export not checked, quantisation ok, lowering ok, kernel FAULT";
        };
        QVERIFY(std::ranges::any_of(frames, showsTheChain));
    }

    void oneCaptureIsUsefulAlone() {
        MainWindow window(false);
        openIn(window, {captureText("cnn-flaky")});
        QVERIFY(textOf(window, "Findings").contains("In run 5, #10 convolution.out gave a different output"));
        QCOMPARE(selected(window), "#10 convolution");
        QCOMPARE(window.session().selection()->runs[1], 5);
        trigger(window, "Another run of the target");
        QCOMPARE(selected(window), "#10 convolution");
        QCOMPARE(window.session().selection()->runs, (RunIds{RunId(0), RunId(5)}));
        openIn(window, {captureText("cnn-fp32")});
        QCOMPARE(verdictOf(window),
                 "PASS Both outputs match the bundled ones in 3 runs. The ops that do 100% of the work are within "
                 "rounding.");
        window.session().select(0);
        Job::waitForAll();
        choose(window, "Tensor to show", "method input 0");
        QCOMPARE(window.workbench().panel<TensorPanel>().view().content().slice->source().target.shape(),
                 Shape({1, 3, 16, 16}));
        // The input and the first convolution's result, as float32.
        QCOMPARE(window.workbench().panel<MemoryPanel>().data().series[0].y[0], 4.0 * (3 + 8) * 16 * 16);
    }

    void missingDataIsSaidAndNeverDrawn() {
        MainWindow window(false);
        openIn(window, {captureText("cnn-timing-a"), captureText("cnn-timing-b")});
        QVERIFY(verdictOf(window).contains("no measurable change"));
        QVERIFY(!window.workbench().panel<TensorPanel>().view().content().slice);
        QVERIFY(window.workbench().panel<TensorPanel>().view().content().message.contains("kIntermediateOutputs"));
        QCOMPARE(window.workbench().panel<TimePanel>().durations().data().series.size(), 2);
    }

    void everyRowOfEveryCaptureCanBeShown() {
        MainWindow window(false);
        window.resize(1280, 720);
        for (const char* name :
             {"oddities", "failed-run", "branch", "loop", "kv-cache", "cnn-vulkan", "cnn-outputs-only"}) {
            for (const int sides : {1, 2}) {
                openIn(window, QStringList(sides, captureText(name)));
                for (int row = 0; row < window.session().document()->rows.size(); ++row) {
                    window.session().select(row);
                    QCOMPARE(selected(window), window.session().document()->rows[row].label());
                    const HeatmapContent& content = window.workbench().panel<TensorPanel>().view().content();
                    QVERIFY(content.slice || !content.message.isEmpty());
                }
                QCOMPARE(window.problem(), "");
                QCOMPARE(window.size(), QSize(1280, 720));
            }
        }
    }

    void aBadCaptureIsExplainedAndWhatWasOpenStays() {
        MainWindow window(false);
        openIn(window, faulty_);
        const TempFolder damaged(capturePath("cnn-fp32"));
        damaged.cut("etdump.etdp", 1000);
        openIn(window, {pathText(damaged.path())});
        QVERIFY(window.problem().contains("etdump.etdp: it is cut short"));
        QCOMPARE(selected(window), "#4 convolution");
        window.openPaths({captureText("gpt-fp32")});
        window.session().cancel();
        QTest::qWait(50);
        QCOMPARE(window.session().document()->target().label, "01");
    }

    void twoDroppedFoldersAreCompared() {
        MainWindow window(false);
        window.show();
        QMimeData dropped;
        dropped.setUrls({QUrl::fromLocalFile(faulty_[0]), QUrl::fromLocalFile(faulty_[1] + "/model.bpte"),
                         QUrl::fromLocalFile(faulty_[1] + "/etdump.etdp")});
        QDragEnterEvent enter({50, 50}, Qt::CopyAction, &dropped, Qt::LeftButton, {});
        QDropEvent drop({50, 50}, Qt::CopyAction, &dropped, Qt::LeftButton, {});
        QApplication::sendEvent(&window, &enter);
        QApplication::sendEvent(&window, &drop);
        QCOMPARE(selected(window), "#4 convolution");
    }

    void itReloadsWhenTheRunnerWritesAgain() {
        const QTemporaryDir folder;
        copyCapture("01", folder.path());
        MainWindow window;
        openIn(window, {faulty_[0], folder.path()});
        QFile(folder.filePath("debug_output.bin")).resize(0);
        window.session().select(10);  // reads tensors that are no longer there
        Job::waitForAll();
        QTRY_VERIFY(!window.workbench().panel<TensorPanel>().view().content().slice);
        copyCapture("06", folder.path());
        QTRY_VERIFY(verdictOf(window).contains("Error enters at #6"));
        QCOMPARE(selected(window), "#10 convolution");
        window.session().setReloading(false);
        QFile buffer(folder.filePath("debug_output.bin"));
        buffer.resize(buffer.size() + 1);
        QTRY_VERIFY(window.problem().contains("The files have changed"));
    }

    void aFileThatIsCutShortIsNeverShown_data() {
        QTest::addColumn<bool>("withinPage");
        QTest::newRow("to nothing") << false;
        QTest::newRow("by one byte") << true;
    }

    void aFileThatIsCutShortIsNeverShown() {
        QFETCH(bool, withinPage);
        const QTemporaryDir folder;
        copyCapture("01", folder.path());
        MainWindow window(false);
        openIn(window, {faulty_[0], folder.path()});
        auto& notes = window.workbench().panel<NotesPanel>();
        notes.setPlainText("Mine");
        const HeatmapView& heatmap = window.workbench().panel<TensorPanel>().view();
        const QString verdict = verdictOf(window);
        const QString error = folder.filePath("debug_output.bin") + ": it was cut short while it was open";
        QFile buffer(folder.filePath("debug_output.bin"));
        buffer.resize(withinPage ? buffer.size() - 1 : 0);
        QTRY_VERIFY(window.problem().contains(error));
        QVERIFY(!window.session().selection() && !heatmap.content().slice);

        // A file that is whole again is still not the one that was loaded.
        copyCapture("01", folder.path());
        window.session().select(10);
        window.session().swapSides();
        writeReport(window, {pathOf(folder.filePath("report"))});
        QVERIFY2(window.problem().contains(error), qPrintable(window.problem()));
        QVERIFY(!window.session().selection() && !heatmap.content().slice && !QFile::exists(folder.filePath("report")));
        QCOMPARE(verdictOf(window), verdict);
        saveWorkspace(pathOf(folder.filePath("kept.etscope")), window.workbench().workspace());
        QCOMPARE(loadWorkspace(pathOf(folder.filePath("kept.etscope"))).notes, "Mine");

        window.session().reload();
        QCOMPARE(selected(window), "#10 convolution");
        QVERIFY(heatmap.content().slice);
        QCOMPARE(notes.toPlainText(), "Mine");
    }

    void aMovedProjectIsFoundOnceItHasBeenLocated() {
        MainWindow window(false);
        openIn(window, faulty_);
        const auto* source = named<QPlainTextEdit>(window, "Source");
        QVERIFY(source->toPlainText().contains("models.py:18 in forward"));
        SourcePanel::rememberMove("/home/user/project/other.py", pathText(dataPath("../../resources/sample/other.py")));
        window.session().select(0);
        QCOMPARE(source->textCursor().block().text(), "        x = F.relu(self.stem(x))");
    }

    void columnsAndRecentCapturesAreRemembered() {
        const auto widthOfOps = [](const MainWindow& window) { return named<QWidget>(window, "Left column")->width(); };
        int usual = 0;
        {
            MainWindow window;
            window.resize(1440, 900);
            openIn(window, faulty_);
            usual = widthOfOps(window);
            QSplitterHandle* handle =
                qobject_cast<QSplitter*>(named<QWidget>(window, "Left column")->parent())->handle(1);
            drag(*handle, {1, 50}, {81, 50});
            QCOMPARE(widthOfOps(window), usual + 80);
            window.close();
        }
        QCOMPARE(WelcomePage::recent().first(), faulty_);
        MainWindow window;
        window.resize(1440, 900);
        openIn(window, faulty_);
        QCOMPARE(widthOfOps(window), usual + 80);
        trigger(window, "Reset the layout");
        QCOMPARE(widthOfOps(window), usual);
    }

    void noTwoControlsShareAMnemonic() {
        MainWindow window(false);
        window.show();
        const auto distinct = [](const QStringList& texts) {
            QStringList keys;
            for (const QString& text : texts) keys << QKeySequence::mnemonic(text).toString();
            keys.removeAll(QString());
            return keys.removeDuplicates() == 0;
        };
        const auto textsOf = [](const QWidget& menu) {
            QStringList texts;
            for (const QAction* action : menu.actions()) texts << action->text();
            return texts;
        };
        QStringList top = textsOf(*window.menuBar());
        for (const QAbstractButton* button : window.findChildren<QAbstractButton*>()) top << button->text();
        QVERIFY2(distinct(top), qPrintable(top.join(", ")));
        for (const QMenu* menu : window.findChildren<QMenu*>())
            QVERIFY2(distinct(textsOf(*menu)), qPrintable(textsOf(*menu).join(", ")));
    }

    void everyControlHasAName() {
        MainWindow window(false);
        openIn(window, faulty_);
        for (const QWidget* widget : window.findChildren<QWidget*>()) {
            const bool isPart = widget->parent()->inherits("QAbstractSpinBox") ||
                                widget->parent()->inherits("QAbstractScrollArea") || widget->inherits("QTabBar");
            if (!widget->isVisible() || (widget->focusPolicy() & Qt::TabFocus) == 0 || isPart) continue;
            QVERIFY2(!widget->accessibleName().isEmpty() || !widget->property("text").toString().isEmpty(),
                     widget->metaObject()->className());
        }
    }

    void theDarkThemeReachesEveryView() {
        MainWindow window(false);
        openIn(window, faulty_);
        const QRgb light = theme().surface.rgb();
        window.setDark(true);
        QCoreApplication::processEvents();
        const QImage image = window.grab().toImage();
        window.setDark(false);
        QVERIFY(countPixels(image, light) < image.width() * image.height() / 500);
    }
};

ETSCOPE_TEST(TestWindow)
#include "test_window.moc"
