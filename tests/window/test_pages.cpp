#include <QClipboard>
#include <QLabel>
#include <QLineEdit>
#include <QSettings>
#include <QTableWidget>
#include <QTest>
#include <QToolButton>
#include <QTreeWidget>
#include <fstream>
#include "app/gui/artifacts_page.h"
#include "app/gui/artifacts_panel.h"
#include "app/gui/matrix_page.h"
#include "app/gui/open_with.h"
#include "app/gui/rule_dialog.h"
#include "app/gui/tensor_panel.h"
#include "app/gui/timeline_panel.h"
#include "app/gui/workbench.h"
#include "tests/support/expect.h"
#include "tests/support/temp_folder.h"
#include "tests/support/window.h"
#include "widgets/banner.h"
#include "widgets/section_view.h"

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
        ArtifactsPanel& panel = *window.workbench().artifacts;
        window.session().select(window.session().document()->rows.find(1, 0, 0));
        window.workbench().showArtifacts();
        QCOMPARE(panel.preview().current()->table.rows.size(), 13U);
        QCOMPARE(named<QTreeWidget>(panel, "Artifacts")->topLevelItem(0)->text(1), "exact");
        named<QToolButton>(panel, "Copy the file's path")->click();
        QCOMPARE(QApplication::clipboard()->text(), captureText("cnn-vulkan") + "/etdump.etdp");
        window.session().select(window.session().document()->rows.find(1, 0, 1));
        QVERIFY(!panel.preview().current() && !named<QToolButton>(panel, "Copy the file's path")->isEnabled());
        Job::waitForAll();
        QCOMPARE(window.workbench().timeline->view().data()->lanes.back().caption, "GPU clock");
    }

    void anExportThatWasNotRunOpensOnItsArtifacts() {
        const auto arm = [](const char* name) { return pathText(dataPath("arm") / name); };
        MainWindow window(false);
        ArtifactsPage& page = window.artifactsPage();
        auto* list = named<QTreeWidget>(page, "Artifacts");
        openIn(window, {arm("u55")});
        QVERIFY(page.isVisible() && window.problem().isEmpty());
        QCOMPARE(list->findItems("#5, exact", Qt::MatchExactly, 1).size(), 8);
        QCOMPARE(list->findItems("#1, inferred", Qt::MatchExactly, 1).size(), 1);
        QVERIFY(named<QLabel>(page, "About the artifacts")->text().contains("debug.json for #1 are gone"));

        openIn(window, {arm("u55/intermediates/out.tosa")});
        QCOMPARE(list->topLevelItemCount(), 1);
        QCOMPARE(page.browser().preview().current()->table.rows.size(), 38U);
        openIn(window, {arm("u55/intermediates"), arm("u85")});
        QCOMPARE(list->currentItem()->text(0), "Vela by layer");
        QCOMPARE(window.windowTitle(), "u85 against intermediates — etscope");
        openIn(window, {captureText("small")});
        QVERIFY(!page.isVisible() && window.workbench().isVisible());
    }

    void artifactsDoNotHideWhyARunWillNotOpen() {
        const TempFolder folder(dataPath("arm/u55"));
        MainWindow window(false);
        const auto refusal = [&](const QStringList& paths) {
            openIn(window, paths);
            return window.artifactsPage().isVisible() ? std::string() : window.problem().toStdString();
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
        QVERIFY(window.workbench().tensor->choice()->tensors.diff.fails() && window.workbench().tensor->isVisible());
        QVERIFY(!window.workbench().timeline->isVisible());
        openIn(window, {captureText("small")});
        QVERIFY(window.workbench().timeline->isVisible());
    }

    void aCellOpensItsComparisonAndARuleChangesIt() {
        const TempFolder folder;
        const Path file = folder.write(
            "m.yaml", replaced(contentOf(dataPath("gate/matrix-version-1.yaml")), "../", dataPath("").string()));
        MainWindow window(false);
        openIn(window, {pathText(file)});
        auto* cells = named<QTableWidget>(window, "Cells");
        QVERIFY(cells->currentItem()->text().startsWith("FAIL\n40.1 dB, score"));
        auto* ops = named<QTableWidget>(window, "Ops across the devices");
        QVERIFY(ops->verticalHeaderItem(4)->text().startsWith("#4 convolution") &&
                ops->item(4, 3)->text().endsWith("suspect"));
        QVERIFY(ops->item(4, 2)->text().startsWith("67.0 dB"));
        QTest::keyClick(cells, Qt::Key_Return);
        Job::waitForAll();
        const DocumentHandle document = window.session().document();
        QVERIFY(window.workbench().isVisible() && document->rows[window.session().row()].instruction == 4);

        QTimer::singleShot(0, this, [] {
            auto* dialog = qobject_cast<RuleDialog*>(QApplication::activeModalWidget());
            named<QLineEdit>(*dialog, "Reason")->setText("kernel bug");
            dialog->accept();
        });
        Q_EMIT window.workbench().ruleRequested();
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

    void aWorkspaceOfVersion2OpensWhole() {
        const Workspace workspace = loadWorkspace(dataPath("workspaces/version-2.etscope"));
        QVERIFY(workspace.setup.options.tolerance.presetChosen && workspace.setup.options.tolerance.qtol == 0);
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

    void filesMayBeCutAndRewrittenWhileOpen() {
        surviveTruncatedFiles();
        const TempFolder folder(capturePath("small"));
        MainWindow window(false);
        openIn(window, {captureText("small"), pathText(folder.path())});
        for (const std::size_t size : {0, 100'000}) {
            for (const Path& path : filesIn(folder.path()))
                std::ofstream(path, std::ios::binary) << std::string(size, '\xee');
            for (int row = 0; row < window.session().document()->rows.size(); ++row)
                window.session().select(row), Job::waitForAll(), window.grab();
        }
        window.session().reload();
        Job::waitForAll();
        QVERIFY2(window.problem().contains("etdump.etdp"), qPrintable(window.problem()));
    }

private:
    TempFolder settings_;
};

QTEST_MAIN(TestPages)
#include "test_pages.moc"
