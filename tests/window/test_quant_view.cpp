#include <QCheckBox>
#include <QLabel>
#include <QTreeWidget>

#include "app/gui/panels/quant_panel.h"
#include "app/gui/panels/tensor_panel.h"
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

        const auto gain = [&] {
            Job::waitForAll();
            const QStringList words = named<QLabel>(window, "Simulated SNR of the outputs")->text().split(' ');
            return words.value(5).toDouble() - words.value(2).toDouble();
        };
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
};

ETSCOPE_TEST(TestQuantView)
#include "test_quant_view.moc"
