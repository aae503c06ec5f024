#include <QCheckBox>
#include <QLabel>
#include <QTreeWidget>

#include <QApplication>
#include <QClipboard>
#include <QComboBox>
#include <QLineEdit>
#include <QToolButton>
#include "app/gui/panels/quant_panel.h"
#include "app/gui/panels/tensor_panel.h"
#include "core/tensor/summary.h"
#include "tests/support/expect.h"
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
        const auto snrAfter = [&](const QString& mark) { return text.section(mark, 1).section(' ', 1, 1).toDouble(); };
        return snrAfter("→") - snrAfter(":");
    }

    static void press(MainWindow& window, const QString& text) {
        for (QToolButton* button : window.workbench().panel<QuantPanel>().findChildren<QToolButton*>()) {
            if (button->text() == text) button->click();
        }
        Job::waitForAll();
    }

    static void typeInto(QLineEdit* field, const QString& text) {
        field->selectAll();
        QTest::keyClicks(field, text);
        QTest::keyClick(field, Qt::Key_Return);
    }

private Q_SLOTS:
    void initTestCase() { applyTheme(false); }

    void itOpensOnTheSpoiltLayerAndSimulatesChanges() {
        MainWindow window(false);
        openIn(window, sample_);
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

    void aTypedRangeIsListedFollowedAndCopied() {
        MainWindow window(false);
        openIn(window, sample_);
        press(window, "Copy as Python");
        VERIFY_CONTAINS(QApplication::clipboard()->text().toStdString(), R"("set-range", "module": "stages.0.act1")");

        auto* high = named<QLineEdit>(window, "Highest value of the range");
        typeInto(high, "-1");
        QVERIFY(!changesIn(window).contains("→"));
        typeInto(high, "3.5");
        QVERIFY(changesIn(window).endsWith("Changes: stages.0.act1 from 0 to 3.5") && gainIn(window) > 30);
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
        openIn(window, sample_);
        auto* inputs = named<QComboBox>(window, "Inputs, the worst first");
        QVERIFY(inputs->count() == 4 && inputs->currentIndex() == 0);
        const auto klAt = [&](int place) { return inputs->itemText(place).section(' ', -1).toDouble(); };
        QVERIFY(klAt(0) > klAt(3));
        named<QComboBox>(window, "Chart of the layer")->setCurrentText("Error by layer");
        Job::waitForAll();
        const auto* curve = named<Plot>(window, "Simulated error by layer");
        const double worst = curve->data().series[0].y.last();
        press(window, "›");
        QVERIFY(inputs->currentIndex() == 1 && curve->data().series[0].y.last() != worst);
        VERIFY_CONTAINS(inputs->currentText().toStdString(), formatDecibels(curve->data().series[0].y.last()));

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
