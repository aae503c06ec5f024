#include <QTabWidget>

#include "app/gui/panels/chart_panels.h"
#include "app/gui/panels/profile_panel.h"
#include "core/report/wording.h"
#include "core/session/op_tree.h"
#include "core/session/profiles.h"
#include "core/session/summary.h"
#include "tests/support/expect.h"
#include "tests/support/panel.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"
#include "tests/support/window.h"
#include "widgets/profile/flame_view.h"
#include "widgets/profile/roofline_view.h"
#include "widgets/table/section_view.h"

using namespace etscope;
using namespace etscope::test;

class TestProfileView : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void aClickOnTheFlameGraphSelectsItsOp() {
        MainWindow window;
        openIn(window, {pathText(dataPath("timed/weight-norm"))});
        window.workbench().bringForward("profile");
        Job::waitForAll();
        auto& panel = window.workbench().panel<ProfilePanel>();
        window.session().select(window.session().document()->rows.find(OpAddress{.instruction = 1}));
        const QRectF costliest = panel.flame().rectOfLayer(0);
        QVERIFY(costliest.width() > 0.9 * (panel.flame().width() - 20));
        QTest::mouseClick(&panel.flame(), Qt::LeftButton, {}, costliest.center().toPoint());
        QCOMPARE(window.session().document()->rows[window.session().row()].instruction, 4);
        QVERIFY(panel.picture().caption[1].startsWith("position (convolution) takes 9"));
    }

    void anExportThatWasNotRunHasItsEstimates() {
        const TempFolder folder;
        MainWindow window(false);
        openIn(window, {pathText(dataPath("arm/u55"))});
        window.workbench().bringForward("profile");
        Job::waitForAll();
        auto& panel = window.workbench().panel<ProfilePanel>();
        QVERIFY(panel.isVisible());
        const std::string headline = "block2.depthwise (convolution) takes 21% of the estimated cycles";
        VERIFY_CONTAINS(panel.picture().caption[1].toStdString(), headline);
        QTest::mouseClick(&panel.flame(), Qt::LeftButton, {}, panel.flame().rectOfLayer(0).center().toPoint());
        QCOMPARE(window.session().document()->rows[window.session().row()].module, "block2.depthwise");

        writeReport(window, {folder / "report"});
        const std::string report = contentOf(folder / "report/report.md");
        VERIFY_CONTAINS(report, "## Where the time goes\n\n" + headline);
        VERIFY_CONTAINS(report, "(profile.png)");
    }

    void aSlowdownHasOneFigureEverywhere() {
        Alone<ProfilePanel> speed({samplePath("denoiser-cured"), samplePath("denoiser")});
        VERIFY_CONTAINS(summaryOf(*speed.session.document()).sentence, "from 560 µs to 7.3 ms: ×13 ");
        VERIFY_CONTAINS(speed.panel.picture().caption[1].toStdString(), "from 560 µs to 7.3 ms: ×13 ");
        QCOMPARE(speed.panel.flame().captions()[0], "forward ×13");
        QVERIFY(speed.panel.flame().captions().contains("conv2 ×22"));
        const TableRow& worst = speed.panel.tables().current()->table.rows[0];
        QCOMPARE(worst[1].text, "×22");
        QCOMPARE(speed.selectedLabel(), "#4 convolution");
        QCOMPARE(speed.panel.tables().markedRows(), std::vector{0});
        const OpTree tree(speed.rows(), {});
        const int item = tree.itemOf(speed.session.row());
        QCOMPARE(tree.textOf(item, OpTree::Change) + tree.textOf(tree[item].parent, OpTree::Change), "×22×22");
        QCOMPARE(speed.rows()[speed.session.row()].time[Target], speed.panel.profile()->layers[0].p50);

        Alone<TimePanel> time({samplePath("denoiser-cured"), samplePath("denoiser")});
        const auto figures = [&] { return named<QTextBrowser>(time.panel, "Time")->toPlainText().toStdString(); };
        for (const char* figure : {"6.82 ms", "313 µs", "6.87 ms", "×22", "560 µs", "7.3 ms", "×13"})
            VERIFY_CONTAINS(figures(), figure);
        time.select("conv3 (convolution)");
        QCOMPARE(time.panel.durations().data().series.size(), 2);
        for (const char* figure : {"92 µs", "129 µs", "+40%"}) VERIFY_CONTAINS(figures(), figure);
        time.command(time.panel.durations(), {50, 30}, "Copy the figures");
        QCOMPARE(clipboardText().toStdString(), figures());
    }

    void everyOpHasTheFiguresOfItsLayer() {
        for (const auto& [reference, target] : {std::pair("runs/cnn-timing-a", "runs/cnn-timing-b"),
                                                {"runs/cnn-fp32", "runs/cnn-xnnpack"},
                                                {"runs/cnn-xnnpack", "runs/cnn-vulkan"},
                                                {"costly/stem", "costly/left"},
                                                {"timed/llama", "timed/llama"}}) {
            const Alone<ProfilePanel> speed({dataPath(reference), dataPath(target)});
            const Document& document = *speed.session.document();
            const auto report = profileDocument(document);
            const ProfileChange& change = report->changes.back();
            QCOMPARE(change.whole.change, document.diagnosis.times.at(0).whole.change);
            int agreeing = 0;
            for (const LayerChange& each : change.layers) {
                const TimedLayer& layer = change.layerOf(each);
                const bool isOp = layer.role == TimedLayer::Role::Kernel || layer.role == TimedLayer::Role::Inner;
                if (!isOp || each.layers[Target] < 0) continue;
                const OpRow& row =
                    document.rows[document.rows.find(Target, layer.op.method, layer.op.instruction, 0, layer.op.inner)];
                QCOMPARE(row.time[Target], layer.p50);
                if (each.layers[Reference] < 0 || each.kind == "copies" || !(each.time.change > -1)) continue;
                QVERIFY2(row.timeGroup, row.label().c_str());
                QCOMPARE(describe(row.timeGroup->time), describe(each.time));
                QCOMPARE(median(document.rows.durationsOf(row)[Reference]), each.time.reference);
                ++agreeing;
            }
            QVERIFY2(agreeing >= 5, target);
        }
    }

    void estimatesOfOnePartitionAreNotTheWholeMethod() {
        const Alone<ProfilePanel> alone({dataPath("arm/u55")});
        QCOMPARE(alone.panel.flame().captions()[0], "#5, a part of forward 9.48k cyc");
        Alone<ProfilePanel> both({dataPath("arm/u55"), dataPath("arm/u85")});
        const std::string headline = both.panel.picture().caption[1].toStdString();
        VERIFY_CONTAINS(headline, "at 1 GHz: ÷2.6. Its cycles went from 9.48k cyc to 7.18k cyc: -24%.");
        VERIFY_CONTAINS(headline, "there is no estimate for partition #1 and 6 ops on the CPU.");
        VERIFY_CONTAINS(headline, "block2 (add) saved most cycles");
        QCOMPARE(both.panel.tables().current()->table.rows[0][0].text, "block2 (add)");
    }

    void aTallPanelShowsEverythingAtOnce() {
        Alone<ProfilePanel> speed({samplePath("denoiser-cured"), samplePath("denoiser")}, {560, 800});
        QVERIFY(speed.panel.flame().isVisible() && speed.panel.roofline().isVisible());
        QVERIFY(speed.panel.flame().height() <= speed.panel.flame().fullHeight());
        QCOMPARE(speed.panel.tables().width(), speed.panel.width());
        speed.panel.resize(520, 260);
        speed.settle();
        QVERIFY(speed.panel.flame().isVisible() && !speed.panel.roofline().isVisible());
        QTreeView& table = *named<QTreeView>(speed.panel, "Table");
        QVERIFY(table.viewport()->rect().contains(table.visualRect(cellWith(table, 1, "×22"))));
    }

    void aMeanHasTheCyclesOfItsPieces() {
        const Alone<ProfilePanel> alone({dataPath("arm/u55")});
        QVERIFY(alone.panel.profile()->linked > 0.93);  // all but the transposes
        const Alone<ProfilePanel> both({dataPath("arm/u55"), dataPath("arm/u85")});
        const std::vector<TableRow>& changes = both.panel.tables().current()->table.rows;
        const auto isMean = [](const TableRow& row) { return row[0].text == "mean" && row[2].text == "664 cyc"; };
        QCOMPARE(std::ranges::count_if(changes, isMean), 1);
    }

    void noLayerLiesAboveTheRoof() {
        int dots = 0;
        int tooShort = 0;
        for (const Path& path : {capturePath("cnn-xnnpack"), capturePath("cnn-xnnpack-int8"), capturePath("cnn-vulkan"),
                                 samplePath("shapes-int8"), dataPath("costly/right")}) {
            const Alone<ProfilePanel> speed({path});
            const TimeProfile& profile = *speed.panel.profile();
            for (int index = 0; index < std::ssize(profile.layers); ++index) {
                const TimedLayer& layer = profile.layers[index];
                tooShort += layer.rate(layer.macs) > 0 && !layer.hasSoundRate() ? 1 : 0;
                if (!speed.panel.roofline().placeOf(index)) continue;
                QVERIFY(layer.rate(layer.macs) <= profile.peakMacs && layer.rate(layer.bytes) <= profile.peakBytes);
                ++dots;
            }
        }
        QVERIFY(dots > 10 && tooShort > 0);
    }

    void eachPartHasItsCommands() {
        Alone<ProfilePanel> speed({samplePath("denoiser")});
        FlameView& flame = speed.panel.flame();
        const double before = flame.rectOfLayer(1).width();
        speed.command(flame, flame.rectOfLayer(1).center().toPoint(), "Zoom to this frame");
        QCOMPARE(speed.selectedLabel(), "conv3 (convolution)");
        QVERIFY(flame.rectOfLayer(1).width() > 10 * before);
        speed.command(flame, {1, 1}, "Show everything");
        QCOMPARE(flame.rectOfLayer(1).width(), before);

        QTreeView& table = *named<QTreeView>(speed.panel, "Table");
        speed.command(*table.viewport(), table.visualRect(cellWith(table, 0, "conv1 (convolution)")).center(),
                      "Copy the row");
        QCOMPARE(speed.selectedLabel(), "conv1 (convolution)");
        QVERIFY(clipboardText().startsWith("conv1 (convolution)\t110 µs\t"));

        QTabBar* tabs = named<QTabWidget>(speed.panel, "What to show beside the tables")->tabBar();
        QTest::mouseClick(tabs, Qt::LeftButton, {}, tabs->tabRect(1).center());
        speed.settle();
        speed.command(speed.panel.roofline(), speed.panel.roofline().placeOf(0)->toPoint(), "Copy its name and rates");
        QCOMPARE(speed.selectedLabel(), "#4 convolution");
        QVERIFY(clipboardText().startsWith("conv2 (convolution)\n6.82 ms"));
        QVERIFY(speed.panel.minimumSizeHint().width() <= 520 && speed.panel.minimumSizeHint().height() <= 260);
    }

    void aReportOnValuesLeavesTheProfileOut() {
        const TempFolder folder;
        MainWindow window(false);
        openIn(window, {captureText("cnn-fp32")});
        writeReport(window, {folder / "report"});
        const std::string report = contentOf(folder / "report/report.md");
        QVERIFY(contains(report, "## Outputs") && !contains(report, "Where the time goes"));
    }
};

ETSCOPE_TEST(TestProfileView)
#include "test_profile_view.moc"
