#include <QLabel>
#include <QTreeWidget>

#include "app/gui/panels/artifacts_panel.h"
#include "tests/support/panel.h"
#include "tests/support/suite.h"
#include "widgets/table/section_view.h"

using namespace etscope;
using namespace etscope::test;

namespace {

QTreeView& artifactTableOf(const Alone<ArtifactsPanel>& files) {
    return *named<QTreeView>(files.panel, "Table");
}

void chooseArtifact(const Alone<ArtifactsPanel>& files, const QString& name) {
    auto* list = named<QTreeWidget>(files.panel, "Artifacts");
    QTest::mouseClick(list->viewport(), Qt::LeftButton, {}, list->visualRect(cellWith(*list, 0, name)).center());
}

void clickArtifactCell(const Alone<ArtifactsPanel>& files, int column, const QString& text) {
    QTreeView& table = artifactTableOf(files);
    QTest::mouseClick(table.viewport(), Qt::LeftButton, {}, table.visualRect(cellWith(table, column, text)).center());
}

/// That cell of each marked row.
QStringList markedCells(const Alone<ArtifactsPanel>& files, int column) {
    QStringList cells;
    for (const int row : files.panel.preview().markedRows())
        cells << toQt(files.panel.preview().current()->table.rows[row][column].text);
    return cells;
}

}  // namespace

class TestArtifactLinks : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void aTosaOperatorSelectsItsOp() {
        Alone<ArtifactsPanel> files({dataPath("arm/u55")}, {800, 500});
        chooseArtifact(files, "out.tosa");
        clickArtifactCell(files, 1, "DEPTHWISE_CONV2D");
        QCOMPARE(files.selectedLabel(), "block2.depthwise (convolution)");
        QCOMPARE(named<QTreeWidget>(files.panel, "Artifacts")->currentItem()->text(0), "out.tosa");
        QCOMPARE(markedCells(files, 1), QStringList({"DEPTHWISE_CONV2D", "RESCALE"}));
        files.session.select(0);
        chooseArtifact(files, "out.tosa");
        artifactTableOf(files).selectionModel()->setCurrentIndex(cellWith(artifactTableOf(files), 1, "ADD"),
                                                                 QItemSelectionModel::NoUpdate);
        QCOMPARE(files.session.row(), 0);
        QTest::keyClick(&artifactTableOf(files), Qt::Key_Return);
        QCOMPARE(files.selectedLabel(), "block2 (add)");
        // The ETRecord has the softmax only in pieces.
        clickArtifactCell(files, 1, "REDUCE_MAX");
        QCOMPARE(files.selectedLabel(), "amax in #5");
        clickArtifactCell(files, 1, "TABLE");
        QCOMPARE(files.selectedLabel(), "exp in #5");
        QCOMPARE(markedCells(files, 1), QStringList("TABLE"));
    }

    void aGraphWithNoRecordsIsLinkedByItsOrder() {
        Alone<ArtifactsPanel> files({dataPath("arm/u55")}, {800, 500});
        files.select("stem (convolution)");
        QCOMPARE(markedCells(files, 1), QStringList({"CONV2D", "RESCALE"}));
        clickArtifactCell(files, 1, "DEPTHWISE_CONV2D");
        QCOMPARE(files.selectedLabel(), "block1.depthwise (convolution)");
        const auto says = [&](const QString& words) {
            return std::ranges::any_of(files.panel.findChildren<QLabel*>(),
                                       [&](const QLabel* label) { return label->text().contains(words); });
        };
        QVERIFY(says("The link is inferred: its operators have this op's kind"));
        clickArtifactCell(files, 1, "TRANSPOSE");
        QCOMPARE(files.selectedLabel(), "#1 EthosUBackend");
        QVERIFY(says("The files do not tell which op"));
    }

    void aShortPanelLeavesRoomForItsTable() {
        const Alone<ArtifactsPanel> files({dataPath("arm/u55")}, {640, 340});
        const QTreeView& table = artifactTableOf(files);
        QVERIFY(table.viewport()->height() >= 4 * table.sizeHintForRow(0));
    }

    void anOpMarksItsRowsAndScrollsToThem() {
        Alone<ArtifactsPanel> files({dataPath("arm/u55")}, {800, 420});
        files.select("head (linear)");
        QCOMPARE(markedCells(files, 1), QStringList({"CONV2D", "RESCALE", "RESHAPE"}));
        QTreeView& table = artifactTableOf(files);
        const QModelIndex first = table.model()->index(files.panel.preview().markedRows()[0], 1);
        QVERIFY(table.viewport()->rect().contains(table.visualRect(first)) && table.indexAt({}).row() > 0);
        QVERIFY(first.data(Qt::BackgroundRole).isValid() && !first.siblingAtRow(0).data(Qt::BackgroundRole).isValid());
    }

    void aVelaLayerSelectsItsOp() {
        Alone<ArtifactsPanel> files({dataPath("arm/u55")}, {800, 500});
        chooseArtifact(files, "out_per-layer.csv");
        QTreeView& table = artifactTableOf(files);
        files.command(*table.viewport(), table.visualRect(cellWith(table, 2, "1504")).center(), "Copy the row");
        QCOMPARE(files.selectedLabel(), "block2.expand (convolution)");
        QVERIFY2(clipboardText().contains("\t1504\t"), qPrintable(clipboardText()));
        files.select("widen (convolution)");
        QCOMPARE(markedCells(files, 2), QStringList("1376"));
        files.command(*table.viewport(), {10, 5}, "Copy the file's path");
        QVERIFY(clipboardText().endsWith("/out_per-layer.csv"));
    }

    void aShaderSelectsItsOp() {
        Alone<ArtifactsPanel> files({capturePath("cnn-fp32"), capturePath("cnn-vulkan")}, {800, 600});
        files.session.select(files.rows().find(Target, 0, 0));
        clickArtifactCell(files, 4, "block1.depthwise");
        QCOMPARE(files.selectedLabel(), "block1.depthwise (convolution)");
        QCOMPARE(markedCells(files, 4), QStringList("block1.depthwise"));
    }
};

ETSCOPE_TEST(TestArtifactLinks)
#include "test_artifact_links.moc"
