// The jobs, their room, and the ways of getting about.
#include <QClipboard>
#include <QLabel>
#include <QListWidget>
#include <QRegularExpression>
#include <QTabBar>
#include <QTextBlock>
#include <QToolButton>
#include <QTreeView>

#include "app/gui/dialogs/manual_dialog.h"
#include "app/gui/panels/graph_panel.h"
#include "app/gui/panels/quant_panel.h"
#include "app/gui/panels/tensor_panel.h"
#include "core/session/summary.h"
#include "tests/support/bare.h"
#include "tests/support/driving.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"
#include "widgets/banner.h"
#include "widgets/theme.h"

using namespace etscope;
using namespace etscope::test;

class TestLayout : public QObject {
    Q_OBJECT

    static QStringList samples(const char* reference, const char* target) {
        return {pathText(samplePath(reference)), pathText(samplePath(target))};
    }
    static QWidget& panelOf(MainWindow& window, const char* name) { return *window.workbench().find(name)->widget; }

    const QStringList faulty_ = {captureText("cnn-fp32"), captureText("01")};

private Q_SLOTS:
    void initTestCase() { applyTheme(false); }

    void eachCaptureOpensOnItsJob() {
        MainWindow window(false);
        const std::vector<std::pair<QStringList, std::string_view>> cases = {
            {faulty_, "errors"},
            {samples("shapes-float", "shapes-int8"), "errors"},
            {samples("story-float", "story-window"), "tokens"},
            {samples("denoiser-cured", "denoiser"), "timeline"},
            {{pathText(dataPath("traces/kineto.json"))}, "timeline"},
            {{pathText(barePath("gelu/model.pte"))}, "overview"},
            {{pathText(dataPath("arm/u55/intermediates/out.tosa"))}, "artifacts"}};
        for (const auto& [paths, view] : cases) {
            openIn(window, paths);
            QCOMPARE(window.workbench().front().name, view);
        }
    }

    void aComparisonsOverviewHasTheProgram() {
        MainWindow window(false);
        openIn(window, faulty_);
        pressKey(window, Qt::Key_1, Qt::ControlModifier);
        VERIFY_CONTAINS(textOf(window, "Overview of the program").toStdString(), "Inputs and outputs");
    }

    void anErrorAmongSeveralOpsNamesNoneOfThem() {
        const Path folder = samplePath("downloaded");
        MainWindow window(false);
        window.open({setupOf(requestFor(folder / "model.pte", {folder / "input0.npy"}, {folder / "output0.npy"}))});
        Job::waitForAll();
        QVERIFY(textOf(window, "Findings").startsWith("Suspect one of 7 ops"));
    }

    void aSlowdownsBannerNamesTheLayer() {
        MainWindow window(false);
        openIn(window, samples("denoiser-cured", "denoiser"));
        VERIFY_CONTAINS(verdictOf(window).toStdString(),
                        "Most of that is in conv2, which went from 313 µs to 6.87 ms.");
    }

    void eachJobHasTheRoom_data() {
        QTest::addColumn<QSize>("size");
        QTest::newRow("usual") << QSize(1440, 900);
        QTest::newRow("1280x720") << QSize(1280, 720);
        QTest::newRow("1920x1080 at twice the scale") << QSize(960, 510);
    }

    void eachJobHasTheRoom() {
        QFETCH(QSize, size);
        MainWindow window(false);
        window.resize(size);
        for (const QStringList& paths :
             {samples("shapes-float", "shapes-int8"), samples("story-float", "story-4bit"), faulty_}) {
            openIn(window, paths);
            for (const Workbench::Panel& panel : window.workbench().panels()) {
                if (!panel.isOfAJob() || !panel.view->applies(*window.session().document())) continue;
                window.workbench().reveal(panel.name);
                Job::waitForAll();
                QCOMPARE(window.size(), size);
                QVERIFY2(panel.widget->width() > size.width() * 0.42 && panel.widget->height() > 130, panel.name);
                // No control is cut off, or lies on another.
                QRegion taken;
                for (const QWidget* control : window.findChildren<QWidget*>()) {
                    const bool isControl = control->inherits("QAbstractButton") || control->inherits("QComboBox");
                    // Qt lets the two scroll buttons of a tab bar share an edge.
                    if (!isControl || !control->isVisible() || control->parent()->inherits("QTabBar")) continue;
                    const QString name =
                        QString("%1: %2 %3")
                            .arg(panel.name, control->accessibleName(), control->property("text").toString());
                    const QRect place(control->mapTo(&window, QPoint()), control->size());
                    QVERIFY2(control->parentWidget()->rect().contains(control->geometry()), qPrintable(name));
                    QVERIFY2(!taken.intersects(place), qPrintable(name));
                    taken += place;
                }
            }
            window.workbench().reveal("graph");
            QVERIFY(panelOf(window, "graph").height() > size.height() * 0.55);
        }
    }

    void anyPanelCanBeEnlargedAndFloated() {
        MainWindow window(false);
        openIn(window, faulty_);
        for (const char* name : {"heatmap", "ops", "source", "timeline"}) {
            QWidget& panel = panelOf(window, name);
            window.workbench().reveal(name);
            Job::waitForAll();
            const QSize usual = panel.size();
            pressKey(window, Qt::Key_Z);
            QVERIFY2(panel.width() > window.width() * 0.95 && panel.height() > window.height() * 0.7, name);
            pressKey(window, Qt::Key_Z);
            QCOMPARE(panel.size(), usual);

            auto* tabs = panel.parentWidget()->parentWidget()->findChild<QTabBar*>({}, Qt::FindDirectChildrenOnly);
            rightClickAt(*tabs, tabs->tabRect(tabs->currentIndex()).center());
            pickFromMenu("Float this panel");
            QVERIFY(panel.isVisible() && panel.window() != &window);
            window.workbench().showJob(JobTab::Graph);
            QVERIFY(panel.isVisible());
            panel.window()->close();
            window.activateWindow();
            QVERIFY(QTest::qWaitForWindowActive(&window));
            QVERIFY(panel.isVisible() && panel.window() == &window);
        }
    }

    void steppingKeepsTheRunThatIsNamed_data() {
        QTest::addColumn<bool>("replays");
        QTest::newRow("two captures") << false;
        QTest::newRow("replay") << true;
    }

    void steppingKeepsTheRunThatIsNamed() {
        QFETCH(bool, replays);
        MainWindow window(false);
        openIn(window, {captureText("cnn-fp32"), captureText("cnn-fp16")});
        if (replays) trigger(window, "Replay");
        const OpRows& rows = window.session().document()->rows;
        QVERIFY(std::ranges::any_of(rows, [](const OpRow& row) { return row.ops[Target].run != 1; }));
        choose(window, "The run that is shown", "Run 1");
        window.session().select(0);
        for (int row = 0; rows[row].kind == OpRow::Kind::Op && row + 1 < rows.size(); ++row) {
            Job::waitForAll();
            const Selection& shown = *window.session().selection();
            QCOMPARE(shown.runs[Target], 1);
            QCOMPARE(named<QComboBox>(window, "The run that is shown")->currentText(), "Run 1");
            QVERIFY2(shown.figures && shown.tensors[0].tensors.diff.compared(), shown.op().label().c_str());
            QVERIFY(textOf(window, "Details").contains("Error in run 1"));
            QTest::keyClick(&window, Qt::Key_Period);
        }
        const TempFolder folder;
        saveWorkspace(folder / "kept.etscope", window.workspace());
        openIn(window, {pathText(folder / "kept.etscope")});
        QCOMPARE(window.session().run(), 1);
    }

    void backAndForwardRetraceOpsRunsAndViews() {
        MainWindow window(false);
        openIn(window, {captureText("cnn-fp32"), captureText("cnn-fp16")});
        const auto here = [&] {
            return std::tuple(selected(window), int{window.session().run()}, window.workbench().job());
        };
        std::vector stops = {here()};
        pressKey(window, Qt::Key_Comma);
        stops.push_back(here());
        pressKey(window, Qt::Key_4, Qt::ControlModifier);
        stops.push_back(here());
        choose(window, "The run that is shown", window.session().run() == 1 ? "Run 2" : "Run 1");
        stops.push_back(here());
        for (int stop = 2; stop >= 0; --stop) {
            pressKey(window, Qt::Key_Left, Qt::AltModifier);
            QVERIFY(here() == stops[stop] && here() != stops[stop + 1]);
        }
        QVERIFY(!named<QToolButton>(window, "Back")->isEnabled());
        press(window, "→");
        QTest::mouseClick(&window, Qt::ForwardButton);
        QVERIFY(here() == stops[2]);
        pressKey(window, Qt::Key_Comma);
        QVERIFY(!named<QToolButton>(window, "Forward")->isEnabled());
    }

    void thePaletteFindsCommandsAndOps() {
        MainWindow window(false);
        openIn(window, faulty_);
        const auto type = [&](const QString& words, int down) {
            pressKey(window, Qt::Key_P, Qt::ControlModifier);
            auto* field = named<QLineEdit>(*QApplication::activePopupWidget(), "Command, op or capture");
            QTest::keyClicks(field, words);
            for (int i = 0; i < down; ++i) QTest::keyClick(field, Qt::Key_Down);
            QTest::keyClick(field, Qt::Key_Return);
            Job::waitForAll();
        };
        type("block2 convolution", 1);
        QCOMPARE(selected(window), "#14 convolution");
        type("swap", 0);
        QCOMPARE(window.session().document()->target().label, "cnn-fp32");
    }

    void aContextMenuActsOnWhatWasClicked() {
        MainWindow window(false);
        openIn(window, faulty_);
        choose(window, "Group ops", "By partition");
        auto* table = named<QTreeView>(window, "Ops");
        const auto clickRow = [&](int row) {
            rightClickAt(*table->viewport(), table->visualRect(table->model()->index(row, 0)).center());
        };
        clickRow(10);
        pickFromMenu("Copy its name");
        QCOMPARE(QApplication::clipboard()->text(), "#10 convolution (widen, models.py:36)");
        clickRow(19);
        pickFromMenu("Show it in the graph");
        QCOMPARE(selected(window), "#19 mean");
        QVERIFY(window.workbench().panel<GraphPanel>().isVisible());
    }

    void theBannersButtonsShowAndCureTheFault() {
        MainWindow window(false);
        openIn(window, samples("shapes-float", "shapes-int8"));
        const std::string answer = selected(window);
        pressKey(window, Qt::Key_Period);
        pressKey(window, Qt::Key_3, Qt::ControlModifier);
        press(window, "Show");
        QCOMPARE(selected(window), answer);
        QVERIFY(window.workbench().panel<TensorPanel>().isVisible());
        press(*named<Banner>(window, "Verdict"), "Try the cure");
        QCOMPARE(window.workbench().viewpoint().trials.size(), 1U);
    }

    void buttonsTakeABareProgramToItsFault() {
        MainWindow window(false);
        openIn(window, {pathText(barePath("gelu/model.pte"))});
        VERIFY_CONTAINS(textOf(window, "Overview of the program").toStdString(), "generate_etrecord=True");
        for (const auto& [button, file] :
             {std::pair("Inputs…", "gelu/input0.npy"), std::pair("Outputs…", "gelu/output0.npy")}) {
            onNextDialog([path = barePath(file)](QDialog& dialog) { chooseFile(dialog, path); });
            press(window, button);
        }
        QVERIFY2(verdictOf(window).startsWith("FAIL Error enters at gelu_0"), qPrintable(verdictOf(window)));
    }

    void rawBytesThatDoNotOpenGetTheirDialog() {
        const TempFolder folder;
        MainWindow window(false);
        openIn(window, {pathText(folder.write("out.bin", contentOf(dataPath("tensors/out.bin"))))});
        onNextDialog([](QDialog& dialog) {
            named<QComboBox>(dialog, "Dtype of raw bytes")->setCurrentText("float32");
            QTest::keyClicks(named<QLineEdit>(dialog, "Shape of raw bytes"), "4,30");
            dialog.accept();
        });
        press(window, "Dtype and shape…");
        QCOMPARE(window.problem(), "");
        QCOMPARE(window.session().document()->target().runs[0].outputs[0].describe(), "float32[4, 30]");
    }

    /// The sources are searched, since no set of captures brings out every piece of advice.
    void everyFlagThatAnAnalysisAdvisesHasItsControl() {
        // These are flags of a linker, of Arm's runner, and of a command that the window has no part in.
        const QStringList foreign = {"--whole-archive", "--print_output", "--max-size", "--estimates"};
        const QRegularExpression literal("\"([^\"\\n]*)\"");
        const QRegularExpression flag("(?:^| )(--[a-z][a-z_0-9-]+)");
        int advised = 0;
        for (const auto& file : std::filesystem::recursive_directory_iterator(dataPath("../../core"))) {
            const std::string folder = file.path().parent_path().filename().string();
            if (file.path().extension() != ".cpp" || isOneOf(folder, "devices gate report rules session")) continue;
            for (const QRegularExpressionMatch& text : literal.globalMatch(toQt(contentOf(file.path())))) {
                const Advice advice = adviceOf(text.captured(1).toStdString());
                advised += advice.controls.empty() ? 0 : 1;
                const QString left = flag.match(toQt(advice.text)).captured(1);
                QVERIFY2(left.isEmpty() || foreign.contains(left), qPrintable(text.captured(1)));
            }
        }
        QVERIFY(advised > 20);
        QCOMPARE(adviceOf("a--input.npy and --inputs.npy: give it with --input.").text,
                 "a--input.npy and --inputs.npy: give it with “Inputs”.");
    }

    void theManualOpensSearchesAndFollowsLinks() {
        MainWindow window(false);
        openIn(window, faulty_);
        pressKey(window, Qt::Key_F1);
        auto* pages = named<QListWidget>(window, "Pages");
        auto* page = named<QTextBrowser>(window, "Page");
        const int all = pages->count();
        QVERIFY(all > 20 && page->toPlainText().startsWith("etscope"));
        Q_EMIT page->anchorClicked(QUrl("docs/ci.md#the-score"));
        QCoreApplication::processEvents();
        QCOMPARE(page->textCursor().block().text(), "The score");
        QCOMPARE(pages->currentItem()->text(), "CI");
        QTest::keyClicks(named<QLineEdit>(window, "Search the manual"), "TorchBench");
        QVERIFY(pages->count() > 0 && pages->count() < all / 2);
        QCOMPARE(page->textCursor().selectedText(), "TorchBench");
    }
};

ETSCOPE_TEST(TestLayout)
#include "test_layout.moc"
