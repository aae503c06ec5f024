#include "app/gui/panels/profile_panel.h"
#include "tests/support/suite.h"
#include "tests/support/window.h"
#include "widgets/profile/flame_view.h"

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
        const std::string headline = "block2.depthwise (convolution) takes 21% of the estimated time";
        VERIFY_CONTAINS(panel.picture().caption[1].toStdString(), headline);
        QTest::mouseClick(&panel.flame(), Qt::LeftButton, {}, panel.flame().rectOfLayer(0).center().toPoint());
        QCOMPARE(window.session().document()->rows[window.session().row()].module, "block2.depthwise");

        writeReport(window, {folder / "report"});
        const std::string report = contentOf(folder / "report/report.md");
        VERIFY_CONTAINS(report, "## Where the time goes\n\n" + headline);
        VERIFY_CONTAINS(report, "(profile.png)");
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
