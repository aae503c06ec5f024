// Several captures at once, their history, and workspaces that hold both.
#include <QListWidget>
#include <QMessageBox>
#include <QTableWidget>

#include "app/gui/pages/history_page.h"
#include "app/gui/panels/details_panel.h"
#include "tests/support/driving.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"
#include "widgets/plots/plot.h"

using namespace etscope;
using namespace etscope::test;

class TestCaptureList : public QObject {
    Q_OBJECT

    static void clickCapture(MainWindow& window, int place, Qt::KeyboardModifiers modifiers = {}) {
        auto* list = named<QListWidget>(window, "Captures");
        QTest::mouseClick(list->viewport(), Qt::LeftButton, modifiers,
                          list->visualItemRect(list->item(place)).center());
        Job::waitForAll();
    }
    static QString pairIn(const MainWindow& window) { return window.windowTitle().section(" — ", 0, 0); }

    const QStringList four_ = {captureText("cnn-fp32"), captureText("cnn-fp16"), captureText("01"),
                               captureText("cnn-vulkan")};

private Q_SLOTS:
    void anyTwoOfTheListCompareAndTheNotesStay() {
        MainWindow window(false);
        openIn(window, four_);
        window.workbench().panel<NotesPanel>().setPlainText("Mine");
        const QList<CaptureList::Entry>& entries = window.captures().entries();
        QVERIFY(!entries[0].verdict && entries[1].verdict == Verdict::Pass && entries[2].verdict == Verdict::Fail);
        clickCapture(window, 2);
        QCOMPARE(pairIn(window), "01 against cnn-fp32");
        QCOMPARE(selected(window), "#4 convolution");
        clickCapture(window, 1, Qt::ControlModifier);
        QCOMPARE(pairIn(window), "01 against cnn-fp16");
        QCOMPARE(entries[0].verdict, Verdict::Pass);
        clickCapture(window, 1);
        QCOMPARE(pairIn(window), "cnn-fp16 against 01");
        QCOMPARE(window.workbench().panel<NotesPanel>().toPlainText(), "Mine");

        auto* list = named<QListWidget>(window, "Captures");
        QTest::keyClick(list, Qt::Key_Delete);
        QCOMPARE(list->count(), 4);
        QTest::keyClick(list, Qt::Key_End);
        QTest::keyClick(list, Qt::Key_Delete);
        QCOMPARE(list->count(), 3);
        openIn(window, {captureText("small")});
        QCOMPARE(list->count(), 1);
    }

    void aMarkAndATriedCureStayWithTheirCapture() {
        MainWindow window(false);
        openIn(window, {pathText(samplePath("shapes-float")), pathText(samplePath("shapes-int8")),
                        pathText(samplePath("shapes-int8-cured"))});
        press(*named<QFrame>(window, "Verdict"), "Try the cure");
        const std::string marked = window.session().selectedKey();
        window.session().conclude({marked, "It is new."});
        clickCapture(window, 2);
        QVERIFY(window.session().markedRow() < 0 && window.workbench().viewpoint().trials.empty());
        const TempFolder folder;
        saveWorkspace(folder / "kept.etscope", window.workspace());
        clickCapture(window, 1);
        QVERIFY(window.session().conclusion().suspect == marked && window.workbench().viewpoint().trials.size() == 1);

        MainWindow again(false);
        openIn(again, {pathText(folder / "kept.etscope")});
        clickCapture(again, 1);
        QCOMPARE(again.session().conclusion().reason, "It is new.");
        // The figure that is marked is that of the damage, and not that of the sound op before the quantiser.
        press(again, "Ops across all");
        QCOMPARE(
            named<QTableView>(again, "Ops across the captures")->currentIndex().siblingAtColumn(3).data().toString(),
            "suspect ≈4.3 dB");
    }

    void aCaptureThatCannotBeReadLeavesTheOthersUsable() {
        const TempFolder empty;
        MainWindow window(false);
        openIn(window, {four_[0], four_[1], pathText(empty.path()), four_[2]});
        QCOMPARE(window.problem(), "");
        QVERIFY(window.captures().entries()[2].problem.contains(pathText(empty.path())));
        QVERIFY(!window.captures().entries()[2].verdict);
        QCOMPARE(window.captures().entries()[3].verdict, Verdict::Fail);
    }

    void theTableShowsEachOpAcrossAllAndOpensOne() {
        MainWindow window(false);
        openIn(window, four_);
        press(window, "Ops across all");
        auto* table = named<QTableView>(window, "Ops across the captures");
        const QModelIndex suspect = table->currentIndex();
        const auto cell = [&](int column) { return suspect.siblingAtColumn(column).data().toString(); };
        QCOMPARE(cell(0), "block1.depthwise (convolution)");
        QVERIFY(table->isColumnHidden(1) && !cell(2).isEmpty());
        QCOMPARE(cell(5), "suspect 24.8 dB");
        table->setCurrentIndex(suspect.siblingAtColumn(3));
        QTest::keyClick(table, Qt::Key_Return);
        QCOMPARE(selected(window), "#4 convolution");
        QVERIFY(window.workbench().isVisible() && pairIn(window) == "cnn-fp16 against cnn-fp32");
    }

    void theHistoryNamesTheCommitAndTheLayer() {
        const TempFolder folder;
        MainWindow window(false);
        openIn(window, four_);
        window.historyPage().setFolder(folder / "history");
        for (const auto& [place, commit] : {std::pair(1, "aaa"), {1, "bbb"}, {2, "ccc"}, {2, "ddd"}}) {
            clickCapture(window, place);
            pressKey(window, Qt::Key_H, Qt::ControlModifier);
            onNextDialog([name = commit](QDialog& dialog) {
                named<QComboBox>(dialog, "Model")->setCurrentText("digits");
                named<QComboBox>(dialog, "Device")->setCurrentText("phone");
                named<QLineEdit>(dialog, "Commit")->setText(name);
                dialog.accept();
            });
            press(window, "Add the open result…");
        }
        const std::string said = named<QFrame>(window, "Verdict of the history")->accessibleDescription().toStdString();
        VERIFY_CONTAINS(said, "WORSE It got less accurate at ccc. Since bbb,");
        VERIFY_CONTAINS(said, "block1.depthwise (convolution), with the cause channel");
        auto* chart = named<Plot>(window, "Accuracy over the history");
        QCOMPARE(chart->data().series.last().x, QList<double>({2, 3}));
        QTest::mouseClick(chart, Qt::LeftButton, {}, QPoint(qRound(chart->pixelOf(1)), chart->height() / 2));
        QCOMPARE(named<QTableWidget>(window, "Results")->currentRow(), 1);

        saveWorkspace(folder / "kept.etscope", window.workspace());
        MainWindow again(false);
        openIn(again, {pathText(folder / "kept.etscope")});
        QCOMPARE(again.captures().entries().size(), 4);
        press(again, "History");
        auto* results = named<QTableWidget>(again, "Results");
        QCOMPARE(results->rowCount(), 4);
        onNextDialog([](QDialog& dialog) { static_cast<QMessageBox&>(dialog).button(QMessageBox::Yes)->click(); });
        QTest::keyClick(results, Qt::Key_Delete);
        Job::waitForAll();
        QVERIFY(results->rowCount() == 3 && results->item(2, 0)->text() == "ddd");
        pressKey(again, Qt::Key_2, Qt::ControlModifier);
        QVERIFY(again.workbench().isVisible());
    }

    void aWorkspaceOffersToLocateCapturesThatMoved() {
        const TempFolder folder;
        createFolder(folder / "old");
        for (const char* name : {"cnn-fp32", "01"}) std::filesystem::copy(capturePath(name), folder / "old" / name);
        MainWindow window(false);
        openIn(window, {pathText(folder / "old/cnn-fp32"), pathText(folder / "old/01")});
        window.workbench().panel<NotesPanel>().setPlainText("Mine");
        saveWorkspace(folder / "kept.etscope", window.workspace());
        const std::string stored = contentOf(folder / "kept.etscope");
        std::filesystem::rename(folder / "old", folder / "new");

        MainWindow again(false);
        openIn(again, {pathText(folder / "kept.etscope")});
        VERIFY_CONTAINS(again.problem().toStdString(), "old/01 is not there");
        onNextDialog([&](QDialog& dialog) { chooseFile(dialog, folder / "new/01/etdump.etdp"); });
        press(again, "Locate…");
        QCOMPARE(again.problem(), "");
        QCOMPARE(pairIn(again), "01 against cnn-fp32");
        QCOMPARE(again.captures().entries().size(), 2);
        QCOMPARE(again.workbench().panel<NotesPanel>().toPlainText(), "Mine");
        QCOMPARE(contentOf(folder / "kept.etscope"), stored);
    }
};

ETSCOPE_TEST(TestCaptureList)
#include "test_capture_list.moc"
