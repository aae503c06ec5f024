#include <QClipboard>
#include <QLabel>
#include <QLineEdit>
#include <QRegularExpression>
#include <QSettings>
#include <QTabBar>
#include <QTabWidget>
#include <QTableView>
#include <QTableWidget>
#include <QTest>
#include <QTextBrowser>
#include <QToolButton>
#include <QTreeWidget>
#include <fstream>
#include "app/gui/dialogs/capture_dialog.h"
#include "app/gui/dialogs/rule_dialog.h"
#include "app/gui/pages/matrix_page.h"
#include "app/gui/panels/artifacts_panel.h"
#include "app/gui/panels/graph_panel.h"
#include "app/gui/panels/tensor_panel.h"
#include "app/gui/panels/timeline_panel.h"
#include "app/gui/shell/open_with.h"
#include "app/gui/shell/workbench.h"
#include "core/gate/gate_report.h"
#include "tests/support/driving.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"
#include "tests/support/window.h"
#include "widgets/banner.h"
#include "widgets/table/section_view.h"

using namespace etscope;
using namespace etscope::test;

class TestPages : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void initTestCase() {
        QSettings::setPath(QSettings::NativeFormat, QSettings::UserScope, pathText(settings_.path()));
    }

    void theArtifactsFollowTheSelectedOp() {
        MainWindow window(false);
        openIn(window, {captureText("cnn-fp32"), captureText("cnn-vulkan")});
        ArtifactsPanel& panel = window.workbench().panel<ArtifactsPanel>();
        window.session().select(window.session().document()->rows.find(Target, 0, 0));
        window.workbench().reveal("artifacts");
        QCOMPARE(panel.preview().current()->table.rows.size(), 13U);
        QCOMPARE(named<QTreeWidget>(panel, "Artifacts")->topLevelItem(0)->text(1), "exact");
        named<QToolButton>(panel, "Copy the file's path")->click();
        QCOMPARE(QApplication::clipboard()->text(), captureText("cnn-vulkan") + "/etdump.etdp");
        window.session().select(window.session().document()->rows.find(Target, 0, 1));
        QCOMPARE(named<QTreeWidget>(panel, "Artifacts")->topLevelItem(0)->text(1), "#0, exact");
        Job::waitForAll();
        QCOMPARE(std::ranges::count(window.workbench().panel<TimelinePanel>().view().data()->lanes, "GPU clock",
                                    &TimelineLane::caption),
                 1);
    }

    void anExportThatWasNotRunHasItsArtifactsAndItsGraph() {
        const auto arm = [](const char* name) { return pathText(dataPath("arm") / name); };
        MainWindow window(false);
        ArtifactsPanel& page = window.workbench().panel<ArtifactsPanel>();
        auto* list = named<QTreeWidget>(page, "Artifacts");
        openIn(window, {arm("u55")});
        pressKey(window, Qt::Key_5, Qt::ControlModifier);
        QVERIFY(page.isVisible() && window.problem().isEmpty());
        window.session().select(-1);
        QCOMPARE(list->findItems("#5, exact", Qt::MatchExactly, 1).size(), 8);
        QVERIFY(named<QTextBrowser>(window, "Findings")->toPlainText().contains("debug.json for #1 are gone"));
        QVERIFY(named<QFrame>(window, "Verdict")
                    ->accessibleDescription()
                    .startsWith("NOT RUN 2 partitions on EthosUBackend"));
        pressKey(window, Qt::Key_4, Qt::ControlModifier);
        pressKey(window, Qt::Key_Period);
        QVERIFY(window.workbench().panel<GraphPanel>().isVisible() &&
                window.workbench().panel<GraphPanel>().view().layoutOf(Target));

        openIn(window, {arm("u55/intermediates/out.tosa")});
        QVERIFY(page.isVisible());
        QCOMPARE(list->topLevelItemCount(), 1);
        QCOMPARE(page.preview().current()->table.rows.size(), 38U);
        // Its picture is of the table alone, with room for every row.
        const Picture picture = page.picture();
        QVERIFY(picture.caption[0].endsWith(", from out.tosa"));
        QVERIFY(picture.size.height() - picture.captionHeight() > 39 * page.fontMetrics().height());
        openIn(window, {arm("u55/intermediates"), arm("u85")});
        QCOMPARE(list->currentItem()->text(0), "Vela by layer");
        QCOMPARE(window.windowTitle(), "u85 against intermediates — etscope");
        // Only one of these has its ETRecord.
        openIn(window, {arm("u55"), arm("u85")});
        VERIFY_CONTAINS(named<QFrame>(window, "Verdict")->accessibleDescription().toStdString(),
                        "The estimated time of #5 went from 19 µs at 500 MHz to 7.18 µs at 1 GHz: ÷2.6.");
        VERIFY_CONTAINS(named<QFrame>(window, "Verdict")->accessibleDescription().toStdString(),
                        "Outside the partitions, every op has its match");
        openIn(window, {captureText("small")});
        QVERIFY(!page.isVisible() && window.workbench().isVisible());
    }

    void aProgramOrARecordOpensWithNoDump() {
        const TempFolder folder;
        MainWindow window(false);
        for (const char* name : {"etrecord.bin", "model.bpte"}) {
            createFolder(folder / name);
            std::filesystem::copy(capturePath("cnn-fp32") / name, folder / name / name);
            openIn(window, {pathText(folder / name / name)});
            QCOMPARE(window.problem(), "");
            window.session().select(window.session().document()->rows[0].opsInside > 0 ? 1 : 0);
            Job::waitForAll();
            // The record has a weight to show, and the bundle an input to simulate.
            const Tensor shown = window.workbench().panel<TensorPanel>().choice()->tensors.target;
            const bool isBundle = contains(name, "bpte");
            QCOMPARE(shown.shape(), isBundle ? Shape({1, 8, 16, 16}) : Shape({8, 3, 3, 3}));
            QCOMPARE(shown.isSimulated(), isBundle);
            pressKey(window, Qt::Key_4, Qt::ControlModifier);
            QVERIFY(window.workbench().panel<GraphPanel>().view().layoutOf(Target)->graph->edges.size() > 20);
            writeReport(window, {folder / "report"});
            const std::string report = contentOf(folder / "report/report.md");
            VERIFY_CONTAINS(report, "](graph.png)");
            VERIFY_CONTAINS(report, "    etscope " + (Path(name) / name).string() + "\n");
            QVERIFY(!contains(report, "bundled outputs"));
        }
    }

    void twoProgramsCompareByStructureAndWeights() {
        const TempFolder before(capturePath("cnn-fp32"));
        const TempFolder after(capturePath("cnn-fp16"));
        for (const TempFolder* folder : {&before, &after}) std::filesystem::remove(*folder / "etdump.etdp");
        MainWindow window(false);
        openIn(window, {pathText(before.path()), pathText(after.path())});
        VERIFY_CONTAINS(named<QFrame>(window, "Verdict")->accessibleDescription().toStdString(), " weights differ.");
        const std::vector<WeightPair>& weights = window.session().document()->diagnosis.weights;
        QVERIFY(weights.size() > 8 && weights[0].change == "rounded");
    }

    void recordsCompareWithNoProgram() {
        const TempFolder folder;
        const auto alone = [&](const std::string& capture, const std::string& name) {
            createFolder(folder / capture / name);
            std::filesystem::copy(samplePath("story-" + capture) / name, folder / capture / name / name);
            return pathText(folder / capture / name / name);
        };
        const QString record = alone("float", "etrecord.bin");
        MainWindow window(false);
        openIn(window, {record, alone("window", "etrecord.bin")});
        VERIFY_CONTAINS(named<QFrame>(window, "Verdict")->accessibleDescription().toStdString(), "1 weight differs.");
        QCOMPARE(window.session().document()->diagnosis.weights[0].name, "layers.1.attention.mask");
        pressKey(window, Qt::Key_4, Qt::ControlModifier);
        QVERIFY(window.workbench().panel<GraphPanel>().view().layoutOf(Reference)->graph->edges.size() > 3);

        openIn(window, {record, alone("4bit", "etrecord.bin")});
        const std::vector<WeightPair>& weights = window.session().document()->diagnosis.weights;
        QVERIFY(weights.size() >= 13);
        for (const WeightPair& weight : weights) QCOMPARE(weight.change, "quantised");
    }

    void looseTensorsAreDescribedInTheirDialog() {
        const CaptureRequest raw{.path = dataPath("tensors/out.bin"), .tensors = {DType::Float32}};
        const CaptureDialog dialog(loadCapture(raw).get(), raw, nullptr);
        QTest::keyClicks(named<QLineEdit>(dialog, "Shape of raw bytes"), "1, 4x5,6");
        QCOMPARE(loadCapture(dialog.request())->runs[0].outputs[0].describe(), "float32[1, 4, 5, 6]");
    }

    void savedLayersOpenOnTheFirstBadOne() {
        MainWindow window(false);
        openIn(window, {pathText(dataPath("tensors/layers-cpu.pt")), pathText(dataPath("tensors/layers-gpu.pt"))});
        QCOMPARE(window.session().selectedKey(), "mixer");
    }

    void everyControlFollowsTheTheme() {
        MainWindow window(false);
        openIn(window, {captureText("cnn-fp32"), captureText("cnn-int8")});
        window.setDark(true);
        QApplication::processEvents();
        int dim = 0;
        for (const QWidget* widget : window.findChildren<QWidget*>())
            dim += widget->palette().color(QPalette::Active, QPalette::WindowText).lightness() < 100 ? 1 : 0;
        window.setDark(false);
        QCOMPARE(dim, 0);
    }

    void aClickOnATabLeavesTheKeysToItsView() {
        MainWindow window(false);
        openIn(window, {captureText("cnn-fp32")});
        auto* bar = named<QTabBar>(window, "Jobs");
        window.workbench().reveal("timeline");
        QTest::mouseClick(bar, Qt::LeftButton, {}, bar->tabRect(static_cast<int>(JobTab::Graph)).center());
        Job::waitForAll();
        QTRY_VERIFY(window.workbench().panel<GraphPanel>().view().hasFocus());
    }

    void artifactsDoNotHideWhyARunWillNotOpen() {
        const TempFolder folder(dataPath("arm/u55"));
        MainWindow window(false);
        const auto refusal = [&](const QStringList& paths) {
            openIn(window, paths);
            return window.problem().toStdString();
        };
        VERIFY_CONTAINS(refusal({captureText("small"), pathText(folder.path())}), "there is no ETDump here");
        folder.write("a.etdp", "damaged");
        VERIFY_CONTAINS(refusal({pathText(folder.path())}), "a.etdp");
        folder.write("b.etdp", "damaged");
        VERIFY_CONTAINS(refusal({pathText(folder.path())}), "several dumps");
    }

    void anotherProgramGetsTheFileAsOneArgument() {
        const TempFolder folder;
        const Artifact artifact{.kind = "renderdoc", .path = folder.write("-a $(b); c.rdc", "RDOC")};
        rememberOpener("cp {} \"" + pathText(folder / "the copy") + "\"");
        const QList<Opener> openers = openersFor(artifact);
        QCOMPARE(openers.first().commandFor(artifact.path), QStringList({"qrenderdoc", pathText(artifact.path)}));
        QVERIFY(filesIn(folder.path()).size() == 1 && openers.last().open(artifact.path));
        QTRY_COMPARE(filesIn(folder.path()).size(), 2U);
    }

    void aFailedArmTestOpensOnItsHeatmap() {
        MainWindow window(false);
        openIn(window, {pathText(dataPath("arm/failed-test"))});
        QVERIFY(window.workbench().panel<TensorPanel>().choice()->tensors.diff.fails() &&
                window.workbench().panel<TensorPanel>().isVisible());
        const auto hasSpeed = [&] {
            return named<QTabBar>(window, "Jobs")->isTabEnabled(static_cast<int>(JobTab::Speed));
        };
        QVERIFY(!hasSpeed());
        openIn(window, {captureText("small")});
        QVERIFY(hasSpeed());
    }

    void aCellOpensItsComparisonAndARuleChangesIt() {
        const TempFolder folder;
        const Path file = folder.write(
            "m.yaml", replaced(contentOf(dataPath("gate/matrix-version-1.yaml")), "../", dataPath("").string()));
        MainWindow window(false);
        openIn(window, {pathText(file)});
        auto* cells = named<QTableWidget>(window, "Cells");
        QVERIFY(cells->currentItem()->text().startsWith("FAIL\n40.1 dB, score"));
        const QAbstractItemModel* ops = named<QTableView>(window, "Ops across the devices")->model();
        const int row = named<QTableView>(window, "Ops across the devices")->currentIndex().row();
        const auto cell = [&](int column) { return ops->index(row, column).data().toString(); };
        QCOMPARE(cell(0), "block1.depthwise (convolution)");
        QCOMPARE(cell(7), "suspect 24.8 dB");
        QCOMPARE(cell(5), "67.0 dB");
        press(window, "Export…");
        pickFromMenu("Copy as Markdown");
        QCOMPARE(QApplication::clipboard()->text().toStdString(), matrixMarkdown(*window.matrixPage().matrix()));
        onNextDialog([&](QDialog& dialog) { chooseFile(dialog, folder / "ops.csv"); });
        press(window, "Export…");
        pickFromMenu("This model's ops as CSV…");
        QVERIFY(toQt(contentOf(folder / "ops.csv")).contains(QRegularExpression(",24.[78][0-9]?,[0-9]+,suspect")));
        QTest::keyClick(cells, Qt::Key_Return);
        Job::waitForAll();
        const DocumentHandle document = window.session().document();
        QVERIFY(window.workbench().isVisible() && document->rows[window.session().row()].instruction == 4);

        QTimer::singleShot(0, this, [] {
            auto* dialog = qobject_cast<RuleDialog*>(QApplication::activeModalWidget());
            named<QLineEdit>(*dialog, "Reason")->setText("kernel bug");
            dialog->accept();
        });
        Q_EMIT window.workbench().requested("rule");
        Job::waitForAll();
        QVERIFY(named<QFrame>(window, "Verdict")->accessibleDescription().startsWith("EXPECTED FAIL"));
        QCOMPARE(ruleText(loadMatrixFile(file).rules[0]),
                 "{model: \"digits\", device: \"phone\", op: \"convolution\", module: \"block1.depthwise\", "
                 "action: \"expect-fail\", reason: \"kernel bug\"}");
        window.activateWindow();
        QVERIFY(QTest::qWaitForWindowActive(&window));
        QTest::keyClick(&window, Qt::Key_M, Qt::ControlModifier);
        Job::waitForAll();
        QVERIFY(cells->isVisible() && window.matrixPage().matrix()->verdict() == CellVerdict::Pass);
    }

    void aWorkspaceKeepsWhetherItsPresetWasNamed() {
        const Setup setup = loadWorkspace(dataPath("workspaces/version-4.etscope")).setup;
        QVERIFY(setup.options.tolerance.preset == Preset::Backend && setup.referenceLends &&
                setup.options.minJudged == 0.5);
        const TempFolder folder;
        const Path unnamed =
            folder.write("old.etscope", R"({"format": "etscope-workspace", "version": 3, "target": {"path": "x"},)"
                                        R"( "tolerance": {"preset": "backend", "preset_chosen": false}})");
        saveWorkspace(folder / "new.etscope", loadWorkspace(unnamed));
        QCOMPARE(loadWorkspace(folder / "new.etscope").setup.options.tolerance.presetInUse(), Preset::Auto);
    }

    void aWorkspaceOfVersion4HasItsListAndItsHistory() {
        const TempFolder folder;
        saveWorkspace(folder / "copy.etscope", loadWorkspace(dataPath("workspaces/version-4.etscope")));
        const Workspace workspace = loadWorkspace(folder / "copy.etscope");
        QVERIFY(std::filesystem::equivalent(workspace.captures.at(0).request.path, capturePath("01")));
        QCOMPARE(workspace.captures[0].reason, "It is new.");
        QCOMPARE(workspace.history.filename(), "history-version-1");
        QCOMPARE(workspace.setup.options.budget.work(), 5e9);
    }

    void aWorkspaceOfVersion2OpensWhole() {
        const Workspace workspace = loadWorkspace(dataPath("workspaces/version-2.etscope"));
        QVERIFY(workspace.setup.options.tolerance.preset == Preset::Backend &&
                workspace.setup.options.tolerance.qtol == 0);
        const TempFolder folder;
        saveWorkspace(folder / "copy.etscope", workspace);
        const Setup setup = loadWorkspace(folder / "copy.etscope").setup;
        QCOMPARE(setup.target.tensors, (TensorOptions{DType::Float32, Shape{1, 4, 5, 6}, 0.5, -3}));
        QVERIFY(setup.target.artifacts.size() == 1 && setup.tags == std::vector<std::string>{"rocm"} &&
                setup.model == "digits");
        MainWindow window(false);
        window.open({setup});
        Job::waitForAll();
        QCOMPARE(window.session().document()->ruling->verdict, CellVerdict::ExpectedFail);
    }

    void aWorkspaceOfVersion3OpensWhole() {
        MainWindow window(false);
        openIn(window, {pathText(dataPath("workspaces/version-3.etscope"))});
        QCOMPARE(window.problem(), "");
        const TempFolder folder;
        saveWorkspace(folder / "copy.etscope", window.workbench().workspace());
        const Workspace again = loadWorkspace(folder / "copy.etscope");
        const CompareOptions& options = again.setup.options;
        QVERIFY(options.tolerance.preset == Preset::Quantised && options.tolerance.minSnr == 30);
        QVERIFY(options.manualMatches == (std::vector<ManualMatch>{{9, 9, false, "forward"}}));
        const Viewpoint& shown = again.viewpoint;
        QVERIFY(shown.view == "graph" && shown.timeline.aligned && shown.heatmap.marksClipped &&
                shown.heatmap.form == "heatmap");
        QVERIFY(shown.graph.unfolded == std::vector<std::string>{"block2"} && shown.graph.colouring == "time" &&
                shown.graph.zoom == 1.5);
        QVERIFY(shown.table.filter == "conv" && shown.table.grouping == "op-type" && shown.table.referenceOps);
        QCOMPARE(window.session().document()->rows[window.session().markedRow()].label(), "#6 convolution");
        QCOMPARE(again.conclusion.reason, "It changed last week.");
        const Exhibit& exhibit = again.conclusion.exhibits.at(0);
        QVERIFY(exhibit.view == "heatmap" && !exhibit.caption && exhibit.viewpoint.heatmap.zoom == 2);
        QVERIFY(exhibit.annotations == (std::vector<Annotation>{{Annotation::Kind::Note, {40, 50}, {40, 50}, "here"}}));
        QCOMPARE(again.labels.filename(), "labels.txt");
        QCOMPARE(loadWorkspace(dataPath("workspaces/version-3.etscope")).viewpoint.trials.at(0).range[1], 6.0);
    }

    void filesMayBeCutAndRewrittenWhileOpen() {
        surviveTruncatedFiles();
        const TempFolder folder(capturePath("small"));
        MainWindow window(false);
        openIn(window, {captureText("small"), pathText(folder.path())});
        for (const std::size_t size : {0, 100'000}) {
            for (const Path& path : filesIn(folder.path()))
                std::ofstream(path, std::ios::binary) << std::string(size, '\xee');
            for (int row = 0; row < window.session().document()->rows.size(); ++row) {
                window.session().select(row);
                Job::waitForAll();
                window.grab();
            }
        }
        window.session().reload();
        Job::waitForAll();
        QVERIFY2(window.problem().contains("etdump.etdp"), qPrintable(window.problem()));
    }

private:
    TempFolder settings_;
};

ETSCOPE_TEST(TestPages)
#include "test_pages.moc"
