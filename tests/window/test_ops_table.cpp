#include <QLabel>
#include <QLineEdit>

#include "app/gui/panels/chart_panels.h"
#include "app/gui/panels/ops_panel.h"
#include "core/report/wording.h"
#include "tests/support/panel.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"
#include "widgets/plots/charts.h"

using namespace etscope;
using namespace etscope::test;

namespace {

QTreeView& opsTreeOf(const Alone<OpsPanel>& ops) {
    return *named<QTreeView>(ops.panel, "Ops");
}

QString opsCell(const Alone<OpsPanel>& ops, const QString& name, int column) {
    return cellWith(opsTreeOf(ops), OpTree::Op, name).siblingAtColumn(column).data().toString();
}

QStringList shownHeadings(const Alone<OpsPanel>& ops) {
    QStringList headings;
    for (int column = 0; column < OpTree::ColumnCount; ++column) {
        if (!opsTreeOf(ops).isColumnHidden(column))
            headings << opsTreeOf(ops).model()->headerData(column, Qt::Horizontal).toString();
    }
    return headings;
}

}  // namespace

class TestOpsTable : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void anOpInsideAPartitionGoesByItsLayer() {
        const Alone<OpsPanel> ops({samplePath("shapes-float"), samplePath("shapes-int8")});
        const Diagnosis& diagnosis = ops.session.document()->diagnosis;
        QCOMPARE(ops.rows()[ops.rows().find(Target, diagnosis.suspects[0].op)].label(), "stages.0.act1 (relu)");
        QCOMPARE(opTitle(diagnosis, diagnosis.suspects[0].op), "stages.0.act1 (relu, shapes_net.py:19)");
        const Alone<OpsPanel> timed({samplePath("denoiser")});
        QCOMPARE(cellWith(opsTreeOf(timed), OpTree::Op, "conv3").data(OpTableModel::asideRole).toString(),
                 "convolution");
    }

    void aModuleHasTheProfilesTime() {
        const Alone<OpsPanel> ops({samplePath("denoiser-cured"), samplePath("denoiser")});
        QCOMPARE(opsCell(ops, "conv2", OpTree::Time), "6.87 ms");
    }

    void aGroupShowsItsWorstFigure() {
        const Alone<OpsPanel> ops({samplePath("shapes-float"), samplePath("shapes-int8")});
        const OpTree tree(ops.rows(), {});
        const auto decibels = [&](int item) {
            return QString::fromStdString(tree.textOf(item, OpTree::Snr)).remove("≈").remove(" dB").toDouble();
        };
        int compared = 0;
        for (int item = 1; item < tree.size(); ++item) {
            const int parent = tree[item].parent;
            if (parent == 0 || tree[parent].row >= 0 || decibels(item) == 0) continue;
            QVERIFY2(decibels(parent) <= decibels(item), tree[parent].name.c_str());
            ++compared;
        }
        QVERIFY(compared > 20);
        QCOMPARE(opsCell(ops, "stages", OpTree::Snr) + opsCell(ops, "stages", OpTree::Result), "≈2.1 dB1 suspect");
    }

    void aSimulationClearsNoOpOfAWrongPartition() {
        const Alone<OpsPanel> ops({dataPath("ran/version-1"), dataPath("ran/qemu-max")});
        QCOMPARE(opsCell(ops, "convolution_0", OpTree::Snr), "unknown");
        QCOMPARE(opsCell(ops, "convolution_0", OpTree::Result), "candidate");
        QCOMPARE(opsCell(ops, "quantize_per_tensor_1", OpTree::Result), "unjudged");
        QVERIFY(!contains(ops.panel.table().text(), "exact"));
        QVERIFY(errorByOp(ops.session.document()).bands.isEmpty());
    }

    void exactOpsLieBeyondTheScale() {
        Alone<ErrorsPanel> errors({capturePath("gpt-fp32"), capturePath("gpt-tanh-gelu")});
        const PlotData& plot = errors.panel.data();
        QCOMPARE(plot.bands.size(), 1);
        QCOMPARE(plot.bands[0].label, "exact");
        for (const PlotSeries& series : plot.series) {
            for (qsizetype i = 0; i < series.x.size(); ++i)
                QCOMPARE(plot.bands[0].holds(series.y[i]), errors.rows()[qRound(series.x[i])].relativeError() == 0);
        }
        const QPoint first = QPointF(errors.panel.pixelOf(0), errors.panel.pixelOfY(plot.bands[0].y)).toPoint();
        errors.command(errors.panel, first, "Copy the points as CSV");
        QCOMPARE(errors.session.row(), 0);
        QVERIFY2(clipboardText().contains(",0,exact"), qPrintable(clipboardText()));
        errors.command(errors.panel, first, "Select the op with the lowest SNR");
        const OpRow& worst = errors.rows()[errors.session.row()];
        for (const OpRow& row : errors.rows())
            QVERIFY(row.kind != OpRow::Kind::Op || !(row.decibels() < worst.decibels()));
    }

    void aTraceRanksItsOpsByTheirTotals() {
        const TempFolder folder;
        std::vector<std::string> events;
        for (const auto& [name, duration] :
             {std::pair("to", 50), {"to", 30'000'000}, {"to", 60}, {"mul", 14'000}, {"mul", 14'000}}) {
            events.push_back(fmt::format(
                R"({{"ph": "X", "cat": "cpu_op", "name": "aten::{}", "pid": 1, "tid": 1, "ts": {}, "dur": {}}})", name,
                40'000'000 * events.size(), duration));
        }
        const Path trace =
            folder.write("trace.json",
                         R"({"schemaVersion": 1, "deviceProperties": [], "traceEvents": [)" + join(events, ",") + "]}");
        const Alone<OpsPanel> ops({trace});
        QCOMPARE(shownHeadings(ops), QStringList({"Op", "Total", "Calls"}));
        QCOMPARE(opsTreeOf(ops).model()->index(0, OpTree::Op).data().toString(), "#0 to");
        QCOMPARE(opsCell(ops, "#0 to", OpTree::Time) + " in " + opsCell(ops, "#0 to", OpTree::Calls), "30 s in 3");
        QCOMPARE(opsCell(ops, "#1 mul", OpTree::Time), "28 ms");
        QCOMPARE(ops.selectedLabel(), "#0 to");
    }

    void velasCyclesAreLabelledAsEstimates() {
        const Alone<OpsPanel> ops({dataPath("arm/u55")});
        QVERIFY(shownHeadings(ops).contains("Est. cycles"));
        QCOMPARE(ops.rows()[ops.rowNamed("block2.depthwise (convolution)")].cycles, 1984);
        QCOMPARE(opsCell(ops, "#5 EthosUBackend", OpTree::Cycles), "9,483");
        // Its two transposes have no op, and count with it as they do in the profile.
        QCOMPARE(opsCell(ops, "widen", OpTree::Cycles), "1,632");
        QCOMPARE(opsCell(ops, "#1 EthosUBackend", OpTree::Cycles), "");
    }

    void changesAreSaidInWords() {
        QCOMPARE(formatChange(4.44), "×5.4");
        QCOMPARE(formatChange(-0.89), "÷9.1");
        QCOMPARE(formatChange(-1), "-100%");
        QCOMPARE(formatChange(0.4), "+40%");
        const Alone<OpsPanel> steady({capturePath("cnn-timing-a"), capturePath("cnn-timing-b")});
        QCOMPARE(opsCell(steady, "#4 convolution", OpTree::Change), "none");
        QVERIFY(!named<QLabel>(steady.panel, "Note on the changes")->isVisible());
        const Alone<OpsPanel> few({samplePath("shapes-float"), samplePath("shapes-int8")});
        QVERIFY(!contains(few.panel.table().text(), "?"));
        QVERIFY(named<QLabel>(few.panel, "Note on the changes")->isVisible());
    }

    void aNarrowTableKeepsTheColumnsOfItsJob() {
        Alone<OpsPanel> ops({samplePath("shapes-float"), samplePath("shapes-int8")}, {300, 500});
        QCOMPARE(shownHeadings(ops), QStringList({"Op", "SNR", "Result"}));
        ops.panel.setEmphasis(OpsPanel::Emphasis::Speed);
        QCOMPARE(shownHeadings(ops), QStringList({"Op", "Time", "Change"}));
        ops.command(*opsTreeOf(ops).viewport(), {60, 10}, "SNR");
        QCOMPARE(shownHeadings(ops), QStringList({"Op", "Time", "Change", "SNR"}));
    }

    void theMenuActsOnTheRowThatWasClicked() {
        Alone<OpsPanel> ops({capturePath("cnn-fp32"), capturePath("01")});
        QTreeView& tree = opsTreeOf(ops);
        const auto placeOfRow = [&] { return tree.visualRect(cellWith(tree, OpTree::Op, "#14 convolution")).center(); };
        ops.command(*tree.viewport(), placeOfRow(), "Copy the row");
        QCOMPARE(ops.selectedLabel(), "#14 convolution");
        QVERIFY(clipboardText().startsWith("#14 convolution\t" + opsCell(ops, "#14 convolution", OpTree::Time)));
        const QModelIndex group = cellWith(tree, OpTree::Op, "block2");
        ops.command(*tree.viewport(), placeOfRow(), "Fold all");
        QVERIFY(!tree.isExpanded(group));
        ops.command(*tree.viewport(), tree.visualRect(group).center(), "Unfold all in this group");
        QVERIFY(tree.isExpanded(group));
        ops.command(*tree.viewport(), placeOfRow(), "List only ops like this");
        QCOMPARE(named<QLineEdit>(ops.panel, "Filter ops")->text(), "convolution");
    }
};

ETSCOPE_TEST(TestOpsTable)
#include "test_ops_table.moc"
