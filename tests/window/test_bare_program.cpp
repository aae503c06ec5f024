#include <QMenu>
#include <QMimeData>

#include "app/gui/panels/overview_panel.h"
#include "core/session/summary.h"
#include "tests/support/bare.h"
#include "tests/support/suite.h"
#include "tests/support/window.h"

using namespace etscope;
using namespace etscope::test;

class TestBareProgram : public QObject {
    Q_OBJECT

    static void drop(MainWindow& window, const std::vector<Path>& paths) {
        QList<QUrl> urls;
        for (const Path& path : paths) urls << QUrl::fromLocalFile(pathText(path));
        QMimeData dropped;
        dropped.setUrls(urls);
        QDragEnterEvent enter({50, 50}, Qt::CopyAction, &dropped, Qt::LeftButton, {});
        QDropEvent release({50, 50}, Qt::CopyAction, &dropped, Qt::LeftButton, {});
        QApplication::sendEvent(&window, &enter);
        QApplication::sendEvent(&window, &release);
        Job::waitForAll();
    }

    /// Chooses from the menu that a drop opened.
    static void choose(Qt::Key key) {
        QVERIFY(qobject_cast<QMenu*>(QApplication::activePopupWidget()));
        QTest::keyClick(QApplication::activePopupWidget(), key);
        Job::waitForAll();
    }

    static std::string bannerOf(MainWindow& window) {
        const DocumentSummary summary = summaryOf(*window.session().document());
        return summary.word + " " + summary.sentence;
    }

private Q_SLOTS:
    void aProgramGainsItsInputAndThenItsOutput() {
        MainWindow window(false);
        openIn(window, {pathText(barePath("nearest-scale/model.pte"))});
        const OverviewPanel& overview = window.workbench().panel<OverviewPanel>();
        QVERIFY(overview.isVisible());
        VERIFY_CONTAINS(overview.toPlainText().toStdString(), "aten::upsample_nearest2d.vec_out");
        VERIFY_CONTAINS(bannerOf(window), "Nothing was run.");

        drop(window, {barePath("nearest-scale/input0.npy")});
        choose(Qt::Key_I);
        VERIFY_CONTAINS(bannerOf(window), "A simulation of 1 input shows no fault");
        QVERIFY(!overview.isVisible());

        drop(window, {barePath("nearest-scale/output0.npy")});
        choose(Qt::Key_O);
        VERIFY_CONTAINS(bannerOf(window), "Error enters at #1 upsample_nearest2d");
        const TensorChoice shown = window.session().selection()->tensors.at(0);
        QCOMPARE(shown.referenceName, "simulation");
        QVERIFY(shown.tensors.diff.fails());
    }

    void everyTensorOfASimulationCanBeSeen() {
        const Setup setup = setupOf(requestFor(barePath("llama/model.pte"), {barePath("llama/inputs.npz")}));
        const DocumentHandle document = loadDocument(setup, nullptr, Progress::ignored());
        int seen = 0;
        for (int row = 0; row < static_cast<int>(document->rows.size()); ++row) {
            if (document->rows[row].kind != OpRow::Kind::Op) continue;
            const SelectionHandle selection = describeSelection(document, row, Progress::ignored());
            for (const TensorChoice& choice : selection->tensors) {
                if (!choice.name.starts_with("output") || !choice.tensors.target.hasData()) continue;
                QVERIFY(choice.tensors.target.isSimulated());
                ++seen;
            }
        }
        QVERIFY2(seen > 150, std::to_string(seen).c_str());
    }

    void filesThatAreDroppedTogetherAreOneCapture() {
        MainWindow window(false);
        window.show();
        drop(window, {barePath("gelu/output0.npy"), barePath("gelu/model.pte"), barePath("gelu/input0.npy")});
        VERIFY_CONTAINS(bannerOf(window), "Error enters at gelu_0");
        const TempFolder folder;
        saveWorkspace(folder / "bare.etscope", window.workbench().workspace());
        QCOMPARE(loadWorkspace(folder / "bare.etscope").setup.target.files.outputs.at(0).filename(), "output0.npy");

        drop(window, {barePath("gelu/model.pte"), barePath("logs/backend.txt")});
        VERIFY_CONTAINS(bannerOf(window), "FAIL The runtime lacks the backend VulkanBackend");
    }
};

ETSCOPE_TEST(TestBareProgram)
#include "test_bare_program.moc"
