#include <QLineEdit>

#include "app/gui/panels/tensor_panel.h"
#include "app/gui/panels/tokens_panel.h"
#include "core/compare/tokens.h"
#include "tests/support/driving.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"
#include "tests/support/window.h"
#include "widgets/heatmap/digest_view.h"
#include "widgets/theme.h"
#include "widgets/tokens/token_view.h"

using namespace etscope;
using namespace etscope::test;

class TestTokensView : public QObject {
    Q_OBJECT

    static TokensPanel& openStory(MainWindow& window, const char* target) {
        openIn(window, {pathText(samplePath("story-float")), pathText(samplePath(std::string("story-") + target))});
        return window.workbench().panel<TokensPanel>();
    }
    static int layerNamed(const TokenView& view, const QString& name) {
        const std::vector<TokenChart::Layer>& layers = view.chart().layers;
        return static_cast<int>(std::ranges::find(layers, name, &TokenChart::Layer::name) - layers.begin());
    }
    static int shownRun(MainWindow& window) {
        Job::waitForAll();
        return window.session().selection()->runs[Target];
    }

private Q_SLOTS:
    void theWindowOpensOnTheFirstBadStep() {
        MainWindow window(false);
        const TokensPanel& panel = openStory(window, "window");
        QVERIFY(panel.isVisible());
        QCOMPARE(shownRun(window), 4);
        // At position 6 the mask hides one token, and more in each later step.
        QCOMPARE(window.workbench().panel<TensorPanel>().choice()->tensors.diff.mismatches, 1);
        QCOMPARE(panel.choices().digest(Reference).names[0], "\",\"");
        const int layer = layerNamed(panel.view(), "layers.1.attention");
        QVERIFY(panel.view().chart().layers[layer].cells[4].suspect);
        QCOMPARE(pixelAt(panel.view(), panel.view().rectOf(2, layer).center()), errorColour(INFINITY).rgb());
        QVERIFY(pixelAt(panel.view(), panel.view().rectOf(8, layer).center()) != errorColour(INFINITY).rgb());

        openIn(window, {captureText("cnn-fp32"), captureText("01")});
        QVERIFY(!panel.isVisible());
    }

    void mouseAndKeysChooseTheStepThatAllPanelsShow() {
        MainWindow window(false);
        const TokensPanel& panel = openStory(window, "window");
        TokenView& view = panel.view();
        QTest::keyClick(&view, Qt::Key_Right);
        QCOMPARE(shownRun(window), 5);
        QCOMPARE(window.workbench().panel<TensorPanel>().choice()->tensors.diff.mismatches, 2);

        const int output = layerNamed(view, "output");
        QTest::mouseClick(&view, Qt::LeftButton, {}, view.rectOf(13, output).center().toPoint());
        QCOMPARE(shownRun(window), 13);
        QCOMPARE(window.session().selection()->op().module, "output");
        QCOMPARE(window.session().selection()->tensors[0].tensors.diff.snrDb, view.chart().steps[13].snr);
        QCOMPARE(panel.choices().digest(Reference).names[0], "\" den\"");
        QTest::keyClick(&view, Qt::Key_Up);
        Job::waitForAll();
        QCOMPARE(window.session().selection()->op().module, "norm");

        const double width = view.rectOf(13, output).width();
        view.navigate(Qt::Key_W);
        QVERIFY(view.rectOf(13, output).width() > 1.9 * width);
        QTest::keyClick(&window, Qt::Key_H);
        QCOMPARE(shownRun(window), 4);
    }

    void aLimitAndTheStepAreKeptAndReachTheReport() {
        const TempFolder folder;
        MainWindow window(false);
        const TokensPanel& panel = openStory(window, "4bit");
        QTest::keyClick(&panel.view(), Qt::Key_End);
        typeLimit(window, "Max KL", "0.03");
        QCOMPARE(shownRun(window), 14);
        QCOMPARE(std::ranges::count(panel.view().chart().steps, true, &TokenChart::Step::fails), 1);
        saveWorkspace(folder / "kept.etscope", window.workbench().workspace());

        MainWindow again(false);
        openIn(again, {pathText(folder / "kept.etscope")});
        QCOMPARE(shownRun(again), 14);
        writeReport(again, {folder / "report"});
        for (const char* part : {"](tokens.png)", "## By token", "first in step 3", "--max-kl 0.03"})
            VERIFY_CONTAINS(contentOf(folder / "report/report.md"), part);
    }

    void aPromptShowsWhatIsChosenAfterItsLastToken() {
        // The two sides choose differently inside the prompt, and both choose 61 after it.
        const Path capture = dataPath("cases/llm/prompt-choice");
        MainWindow window(false);
        openIn(window, {pathText(capture / "pytorch.safetensors"), pathText(capture)});
        const Generation generation(window.session().document()->diagnosis);
        QVERIFY(generation.top1 < 1);
        QCOMPARE(generation.firstFlip, -1);
        for (const Side side : bothSides)
            QCOMPARE(window.workbench().panel<TokensPanel>().choices().digest(side).scores.at(0).index, 61);
        window.session().select(window.session().document()->rows.find("output 0"));
        Job::waitForAll();
        choose(window, "Form of the tensor", "Top scores");
        const auto* scores = dynamic_cast<DigestView*>(named<QWidget>(window, "Colour picture or top scores"));
        QCOMPARE(scores->digest(Target).scores.at(0).index, 61);
    }

    void aThousandStepsKeepTheirWorstCell() {
        TokenChart chart{.steps = std::vector<TokenChart::Step>(1000)};
        for (int layer = 0; layer < 300; ++layer)
            chart.layers.push_back({QString::number(layer), QString::number(layer / 5),
                                    std::vector<TokenChart::Cell>(1000, TokenChart::Cell{.snr = 90})});
        chart.layers[123].cells[777].snr = 20;
        TokenView view;
        view.resize(600, 260);
        view.setChart(chart);
        QCOMPARE(pixelAt(view, view.rectOf(777, 123).center()), errorColour(20).rgb());
        std::pair picked(-1, -1);
        connect(&view, &TokenView::picked, [&](int step, int layer) { picked = {step, layer}; });
        QTest::mouseClick(&view, Qt::LeftButton, {}, view.rectOf(777, 123).center().toPoint());
        QCOMPARE(picked, std::pair(777, 123));
    }
};

ETSCOPE_TEST(TestTokensView)
#include "test_tokens_view.moc"
