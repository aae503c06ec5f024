#include <QComboBox>
#include <QDialog>
#include <QLineEdit>
#include <QPushButton>
#include <QStatusBar>
#include <QTimer>

#include "app/gui/shell/device_runs.h"
#include "tests/support/running.h"
#include "tests/support/suite.h"
#include "tests/support/window.h"

using namespace etscope;
using namespace etscope::test;

class TestDeviceRuns : public QObject {
    Q_OBJECT

    /// Triggers an action, lets `answer` fill in its dialog, and presses that one's default button if it can be.
    static void triggerAndAnswer(QAction* action, const std::function<void(QDialog&)>& answer) {
        QTimer::singleShot(0, [&] {
            auto* dialog = qobject_cast<QDialog*>(QApplication::activeModalWidget());
            answer(*dialog);
            QTest::keyClick(named<QLineEdit>(*dialog, "Threads"), Qt::Key_Return);
            if (dialog->isVisible()) dialog->reject();
        });
        action->trigger();
        Job::waitForAll();
    }

    static auto keepingRunsIn(const Path& folder) {
        return [folder](QDialog& dialog) { named<QLineEdit>(dialog, "Keep runs in")->setText(pathText(folder)); };
    }

private Q_SLOTS:
    void initTestCase() {
        // The dialog lists devices, and must not start this machine's adb.
        qputenv("PATH", "");
    }

    void aProgramIsRunAndThenRunAgainBesideTheFirst() {
        const TempFolder folder;
        MainWindow window(false);
        openIn(window, {pathText(barePath("int8/model.pte"))});
        QVERIFY(!window.deviceRuns().runAgain()->isEnabled());
        triggerAndAnswer(window.deviceRuns().runOn(), keepingRunsIn(folder.path()));
        VERIFY_CONTAINS(window.problem().toStdString(), "it needs inputs");

        triggerAndAnswer(window.deviceRuns().runOn(), [&](QDialog& dialog) {
            keepingRunsIn(folder.path())(dialog);
            named<QLineEdit>(dialog, "Inputs")->setText(pathText(barePath("int8/inputs.npz")));
        });
        QCOMPARE(window.problem(), "");
        QCOMPARE(window.session().setup().target.path, folder / "local");
        QCOMPARE(window.deviceRuns().runAgain()->text(), "Run &again on local");

        for (const char* name : {"local-2", "local-3"}) {
            window.deviceRuns().runAgain()->trigger();
            Job::waitForAll();
            QCOMPARE(window.session().setup().reference->path, folder / "local");
            QCOMPARE(window.session().setup().target.path, folder / name);
            QCOMPARE(window.session().document()->diagnosis.verdict(), Verdict::Pass);
        }
    }

    void aCapturesOwnDeviceIsOnlyOffered() {
        const TempFolder folder;
        MainWindow window(false);
        openIn(window, {pathText(dataPath("ran/qemu-max"))});
        QVERIFY(!window.deviceRuns().job().progress());
        QVERIFY(!window.session().document()->isTimed());
        QString offered;
        triggerAndAnswer(window.deviceRuns().runAgain(), [&](QDialog& dialog) {
            keepingRunsIn(folder.path())(dialog);
            offered = named<QComboBox>(dialog, "Device")->currentText();
            named<QComboBox>(dialog, "Device")->setCurrentText("no such device");
        });
        QCOMPARE(offered, "qemu:max");
        QVERIFY(foldersIn(folder.path()).empty());
    }

    void anEthosProgramIsOfferedTheReferenceModel() {
        const TempFolder folder;
        writeFile(folder / "input.bin", std::string(sizeof(float) * 3 * 16 * 16, '\0'));
        MainWindow window(false);
        openIn(window, {pathText(dataPath("arm/u55"))});
        QString offered;
        triggerAndAnswer(window.deviceRuns().runOn(), [&](QDialog& dialog) {
            keepingRunsIn(folder.path())(dialog);
            named<QLineEdit>(dialog, "Inputs")->setText(pathText(folder / "input.bin"));
            offered = named<QComboBox>(dialog, "Device")->currentText();
            named<QComboBox>(dialog, "Device")->setCurrentText("local");
        });
        QCOMPARE(offered, "tosa");
        VERIFY_CONTAINS(window.problem().toStdString(), "The device tosa runs Ethos-U calls");
    }

    void findTheOpOpensOnIt() {
        const TempFolder folder;
        MainWindow window(false);
        openIn(window, {pathText(barePath("sqrt-inf"))});
        triggerAndAnswer(window.deviceRuns().findOp(), keepingRunsIn(folder.path()));
        VERIFY_CONTAINS(window.statusBar()->currentMessage().toStdString(), "On local, sqrt_0 in #4 is wrong.");
        VERIFY_CONTAINS(window.session().document()->rows[window.session().row()].label(), "sqrt");
    }
};

ETSCOPE_TEST(TestDeviceRuns)
#include "test_device_runs.moc"
