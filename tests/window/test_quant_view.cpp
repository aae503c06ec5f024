#include <QCheckBox>
#include <QLabel>
#include <QTreeWidget>

#include <QApplication>
#include <QClipboard>
#include <QComboBox>
#include <QLineEdit>
#include <QTextBrowser>
#include <QToolButton>
#include "app/gui/panels/advice_button.h"
#include "app/gui/panels/quant_panel.h"
#include "app/gui/panels/tensor_panel.h"
#include "core/report/wording.h"
#include "core/tensor/summary.h"
#include "tests/support/driving.h"
#include "tests/support/expect.h"
#include "tests/support/menus.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"
#include "tests/support/window.h"
#include "widgets/plots/plot.h"
#include "widgets/theme.h"

using namespace etscope;
using namespace etscope::test;

class TestQuantView : public QObject {
    Q_OBJECT

    /// The scale of stages.0.act1 is 6 times too small. In PyTorch, leaving it in float gains 38.5 dB.
    const QStringList sample_ = {pathText(dataPath("../../resources/sample/shapes-float")),
                                 pathText(dataPath("../../resources/sample/shapes-int8"))};

    static QString changesIn(MainWindow& window) {
        Job::waitForAll();
        return named<QLabel>(window, "Simulated SNR of the outputs")->text();
    }

    static double gainIn(MainWindow& window) {
        const QString text = changesIn(window);
        const auto snrIn = [&](int line) {
            return text.section('\n', line, line).section(": ", 1).section(' ', 0, 0).toDouble();
        };
        return snrIn(1) - snrIn(0);
    }

    static void typeInto(QLineEdit* field, const QString& text) {
        field->selectAll();
        QTest::keyClicks(field, text);
        QTest::keyClick(field, Qt::Key_Return);
    }

    void openQuantisers(MainWindow& window) const {
        openIn(window, sample_);
        window.workbench().reveal("quantisation");
        Job::waitForAll();
    }

private Q_SLOTS:
    void initTestCase() { applyTheme(false); }

    void itOpensOnTheSpoiltLayerAndSimulatesChanges() {
        MainWindow window(false);
        openQuantisers(window);
        auto* list = named<QTreeWidget>(window, "Quantisers");
        QVERIFY(list->isVisible() && list->currentItem() == list->topLevelItem(0));
        QCOMPARE(list->currentItem()->text(0) + " " + list->currentItem()->text(3), "stages.0.act1 clipped");
        QVERIFY(list->topLevelItem(1)->text(1).endsWith(" dB"));
        HeatmapView& heatmap = window.workbench().panel<TensorPanel>().view();
        QVERIFY(heatmap.content().slice->source().reference);
        QVERIFY(countPixels(heatmap.grab().toImage(), ColourScale::clippedColour) > 500);

        const auto gain = [&] { return gainIn(window); };
        window.workbench().panel<QuantPanel>().findChild<QCheckBox*>()->click();
        QVERIFY(std::abs(gain() - 38.5) < 3);
        auto* histogram = named<Plot>(window, "Histogram of the layer");
        QCOMPARE(histogram->data().series.last().name, "clipped");
        drag(*histogram, {qRound(histogram->pixelOf(histogram->data().handles.value()[1])), 30},
             {histogram->width() - 20, 30});
        QVERIFY(gain() > 30);
        QCOMPARE(histogram->data().series.size(), 1);

        const TempFolder folder;
        writeReport(window, {folder.path(), true});
        for (const char* part : {"## Quantisation", "](quantisation.png)", "](graph.png)", "stages.0.act1"})
            VERIFY_CONTAINS(contentOf(folder / "report.md"), part);
        VERIFY_CONTAINS(contentOf(folder / "reproducer/op.json"), "\"simulated\": true");

        const int before = window.session().row();
        QTest::keyClick(list, Qt::Key_End);
        QVERIFY(window.session().row() != before);
        window.session().select(before);
        QCOMPARE(list->currentItem(), list->topLevelItem(0));
    }

    void itOpensOnTheTensorThatShowsTheDamage_data() {
        QTest::addColumn<QString>("spoilt");
        QTest::addColumn<QString>("module");
        QTest::addColumn<bool>("alone");
        for (const bool alone : {false, true}) {
            for (const auto& [name, module] : {std::pair("int8-a", "stages.0.act1"),
                                               {"int8-b", "stages.1.right"},
                                               {"int8-c", "stages.2.conv2"},
                                               {"int8-d", ""},
                                               {"int8-e", "stages.2.act1"}}) {
                // Only the reference has the float weights.
                if (!alone || name != std::string("int8-c"))
                    QTest::addRow("%s%s", name, alone ? " alone" : "") << name << module << alone;
            }
        }
    }

    void itOpensOnTheTensorThatShowsTheDamage() {
        QFETCH(QString, spoilt);
        QFETCH(QString, module);
        QFETCH(bool, alone);
        MainWindow window(false);
        const QString folder = pathText(dataPath("cases/quant/"));
        openIn(window, QStringList({folder + "float", folder + spoilt}).mid(alone ? 1 : 0));
        const Selection& selection = *window.session().selection();
        const Suspect& suspect = selection.document->diagnosis.suspects.at(0);
        QCOMPARE(selection.suspect, &suspect);
        if (!module.isEmpty()) QCOMPARE(toQt(sourceOf(selection.document->target(), suspect.op)->module), module);
        const TensorDiff& shown = window.workbench().panel<TensorPanel>().choice()->tensors.diff;
        // A sound quantiser of 8 bits leaves about 40 dB.
        QVERIFY2(shown.compared() && shown.snrDb < 20, formatSnr(shown).c_str());
        QCOMPARE(selection.figures.value().diff.snrDb, shown.snrDb);
        VERIFY_CONTAINS(named<QTextBrowser>(window, "Details")->toPlainText().toStdString(), formatSnr(shown));
    }

    void aSwapOpensOnTheReferencesDamageAndLeavesNoRedMarks() {
        MainWindow window(false);
        openIn(window, {pathText(samplePath("shapes-int8-cured")), sample_[1]});
        TensorPanel& panel = window.workbench().panel<TensorPanel>();
        QVERIFY(panel.view().content().slice->source().clipping);
        window.session().swapSides();
        Job::waitForAll();
        QVERIFY(!panel.view().content().slice->source().clipping);
        const Document& document = *window.session().document();
        QCOMPARE(document.rows[document.answer()].module, "stages.0.act1");
        QVERIFY(document.rows[document.answer()].decibels() < 10);
    }

    void theCureIsTriedEvenBeforeTheRanking() {
        MainWindow window(false);
        openIn(window, {captureText("cnn-fp32")});
        auto& panel = window.workbench().panel<QuantPanel>();
        window.session().adopt(
            loadDocument({Comparison::Kind::Captures, CaptureRequest{pathOf(sample_[0])}, {pathOf(sample_[1])}},
                         nullptr, Progress::ignored()));
        window.session().select(0);
        panel.tryCure();
        QVERIFY(changesIn(window).contains("With stages.0.act1 as advised:") && gainIn(window) > 30);
        QCOMPARE(window.session().row(), window.session().document()->answer());

        // With no fault, only the ranking can tell that there is none.
        window.session().adopt(loadDocument(setupOf({samplePath("shapes-int8-cured")}), nullptr, Progress::ignored()));
        panel.tryCure();
        QVERIFY(changesIn(window).contains("no cure to try"));
    }

    void aRightClickOnAQuantiserOffersItsChanges() {
        MainWindow window(false);
        openQuantisers(window);
        auto* list = named<QTreeWidget>(window, "Quantisers");
        const auto choose = [&](int place, const QString& command) {
            return chooseFromMenu(window.workbench().panel<QuantPanel>(), *list->viewport(),
                                  list->visualItemRect(list->topLevelItem(place)).center(), command);
        };
        QVERIFY(!choose(1, "Try the cure"));
        QCOMPARE(list->currentItem(), list->topLevelItem(1));
        QVERIFY(choose(0, "Try the cure") && gainIn(window) > 30);
        QVERIFY(choose(0, "Take back its change") && !changesIn(window).contains("With "));
    }

    void missingInputsGetAButtonAndNoFlag() {
        const TempFolder folder;
        folder.write("model.pte", contentOf(dataPath("cases/bare/int8/model.pte")));
        MainWindow window(false);
        openIn(window, {pathText(folder / "model.pte")});
        window.workbench().reveal("quantisation");
        Job::waitForAll();
        const auto& panel = window.workbench().panel<QuantPanel>();
        QVERIFY(panel.findChild<AdviceButton*>()->isVisible());
        QCOMPARE(panel.findChild<AdviceButton*>()->text(), "Inputs…");
        for (const QLabel* label : panel.findChildren<QLabel*>()) QVERIFY(!label->text().contains(" --"));
    }

    void aTypedRangeIsListedFollowedAndCopied() {
        MainWindow window(false);
        openQuantisers(window);
        press(window, "Copy as Python");
        VERIFY_CONTAINS(QApplication::clipboard()->text().toStdString(), R"("set-range", "module": "stages.0.act1")");

        auto* high = named<QLineEdit>(window, "Highest value of the range");
        typeInto(high, "-1");
        QVERIFY(!changesIn(window).contains("With "));
        typeInto(high, "3.5");
        QVERIFY(changesIn(window).contains("With stages.0.act1 from 0 to 3.5:") && gainIn(window) > 30);
        press(window, "Copy as Python");
        VERIFY_CONTAINS(QApplication::clipboard()->text().toStdString(), R"("range": [0, 3.5]})");

        named<QComboBox>(window, "Chart of the layer")->setCurrentText("Error by layer");
        Job::waitForAll();
        const auto* curve = named<Plot>(window, "Simulated error by layer");
        QCOMPARE(curve->data().series.size(), 2);
        QVERIFY(curve->data().series[1].y.last() > curve->data().series[0].y.last() + 30);
        const auto* heatmap = named<HeatmapView>(window, "Simulated heatmap of the layer");
        const auto largest = [&] { return summarise(heatmap->content().slice->source().target).max; };
        QVERIFY(largest() > 2);
        press(window, "Reset");
        QVERIFY(largest() < 0.64 && curve->data().series.size() == 1);
    }

    void theWorstInputsAreSteppedThroughAndKept() {
        MainWindow window(false);
        openQuantisers(window);
        auto* inputs = named<QComboBox>(window, "Inputs, the worst first");
        QVERIFY(inputs->count() == 4 && inputs->currentText().startsWith("run 0:") && window.session().run() == 0);
        choose(window, "The run that is shown", "Run 2");
        QCOMPARE(inputs->currentIndex(), 0);
        const auto klAt = [&](int place) { return inputs->itemText(place).section(' ', -1).toDouble(); };
        QVERIFY(klAt(0) > klAt(3));
        named<QComboBox>(window, "Chart of the layer")->setCurrentText("Error by layer");
        Job::waitForAll();
        const auto* curve = named<Plot>(window, "Simulated error by layer");
        const double worst = curve->data().series[0].y.last();
        press(window, "›");
        QVERIFY(inputs->currentIndex() == 1 && curve->data().series[0].y.last() != worst);
        VERIFY_CONTAINS(inputs->currentText().toStdString(), formatDecibels(curve->data().series[0].y.last()));

        QVERIFY(inputs->currentText().startsWith(QString("run %1:").arg(int{window.session().run()})));

        const TempFolder folder;
        const QString shown = inputs->currentText();
        saveWorkspace(folder / "kept.etscope", window.workbench().workspace());
        MainWindow again(false);
        openIn(again, {pathText(folder / "kept.etscope")});
        QCOMPARE(named<QComboBox>(again, "Inputs, the worst first")->currentText(), shown);
        QVERIFY(named<Plot>(again, "Simulated error by layer")->isVisible());
    }
};

ETSCOPE_TEST(TestQuantView)
#include "test_quant_view.moc"
