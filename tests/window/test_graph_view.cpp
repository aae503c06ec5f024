#include <QCheckBox>
#include <QComboBox>
#include <QLabel>
#include <QLineEdit>
#include <QTreeView>
#include <random>

#include "app/gui/export/pictures.h"
#include "app/gui/panels/chart_panels.h"
#include "app/gui/panels/graph_panel.h"
#include "app/gui/panels/tensor_panel.h"
#include "tests/support/menus.h"
#include "tests/support/suite.h"
#include "tests/support/window.h"
#include "widgets/heatmap/digest_view.h"
#include "widgets/op_colours.h"
#include "widgets/theme.h"

using namespace etscope;
using namespace etscope::test;

namespace {

int boxNamed(const GraphView& view, const std::string& name, Side side = Target) {
    const GraphLayout& layout = *view.layoutOf(side);
    for (int box = 0; box < std::ssize(layout.boxes); ++box) {
        if (layout.itemOf(box).name == name) return box;
    }
    return -1;
}

GraphView& enlargedGraph(MainWindow& window, const QStringList& paths) {
    openIn(window, paths);
    window.workbench().reveal("graph");
    window.workbench().enlarge("graph");
    Job::waitForAll();
    return window.workbench().panel<GraphPanel>().view();
}

std::string selectedLabel(MainWindow& window) {
    Job::waitForAll();
    return window.session().selection()->op().label();
}

}  // namespace

/// The graph, and the ops inside partitions.
class TestGraphView : public QObject {
    Q_OBJECT

    const QStringList faulty_ = {captureText("cnn-fp32"), captureText("01")};

private Q_SLOTS:
    void initTestCase() { applyTheme(false); }

    void itOpensUnfoldedDownToTheSuspectAndFoldsByMouse() {
        MainWindow window(false);
        GraphView& view = enlargedGraph(window, faulty_);
        const QRectF suspect = view.boxRect(Target, boxNamed(view, "#4 convolution"));
        QCOMPARE(pixelAt(view, suspect.bottomRight() - QPointF(6, 5)), 0xffd42a3a);
        QCOMPARE(view.boxRect(Reference, boxNamed(view, "#4 convolution", Reference)).top(), suspect.top());
        QCOMPARE(boxNamed(view, "#12 convolution"), -1);
        QTest::mouseClick(&view, Qt::LeftButton, {},
                          view.boxRect(Reference, boxNamed(view, "#6 convolution", Reference)).center().toPoint());
        QCOMPARE(selectedLabel(window), "#6 convolution");

        const QPointF sign = view.boxRect(Target, boxNamed(view, "block1")).topLeft() + QPointF(8, 8);
        QTest::mouseClick(&view, Qt::LeftButton, {}, sign.toPoint());
        Job::waitForAll();
        QCOMPARE(boxNamed(view, "#4 convolution", Reference), -1);
        // Folded, it still shows its worst op.
        const QRectF folded = view.boxRect(Target, boxNamed(view, "block1"));
        QCOMPARE(pixelAt(view, folded.bottomRight() - QPointF(6, 5)), 0xffd42a3a);
        drag(view, {300, 300}, {300, 270});
        QCOMPARE(view.boxRect(Target, boxNamed(view, "block1")).top(), folded.top() - 30);
    }

    void onlyTheSideAtFaultIsPaintedForAnError_data() {
        QTest::addColumn<QStringList>("paths");
        QTest::addColumn<int>("atFault");
        const QStringList quantised = {pathText(samplePath("shapes-float")), pathText(samplePath("shapes-int8"))};
        QTest::newRow("kernel") << faulty_ << int{Target};
        QTest::newRow("kernel, swapped") << QStringList{faulty_[1], faulty_[0]} << int{Reference};
        QTest::newRow("quantiser") << quantised << int{Target};
        QTest::newRow("quantiser, swapped") << QStringList{quantised[1], quantised[0]} << int{Reference};
    }

    void onlyTheSideAtFaultIsPaintedForAnError() {
        QFETCH(QStringList, paths);
        QFETCH(int, atFault);
        MainWindow window(false);
        GraphView& view = enlargedGraph(window, paths);
        const QImage image = view.grab().toImage();
        for (const Side side : bothSides) {
            std::set<QRgb> fills;
            for (int box = 0; box < std::ssize(view.layoutOf(side)->boxes); ++box) {
                const QPoint corner = (view.boxRect(side, box).bottomRight() - QPointF(5, 4)).toPoint();
                const OpGraph::Item& item = view.layoutOf(side)->itemOf(box);
                if (item.kind == OpGraph::Kind::Op && item.fate != OpGraph::Fate::Fused && view.itemAt(corner) == &item)
                    fills.insert(image.pixel(corner));
            }
            QVERIFY(!fills.empty());
            QCOMPARE(fills != std::set{blend(theme().neutral, theme().surface, 0.55).rgb()}, side == atFault);
        }
    }

    void aKindOfOpHasOneColourOnBothSides() {
        MainWindow window(false);
        GraphView& view =
            enlargedGraph(window, {pathText(samplePath("shapes-float")), pathText(samplePath("shapes-int8"))});
        auto* colouring = named<QComboBox>(window, "Colour the graph by");
        QTest::keyClick(colouring, Qt::Key_Down);
        const auto fill = [&](Side side, const std::string& name) {
            return pixelAt(view, view.boxRect(side, boxNamed(view, name, side)).bottomRight() - QPointF(6, 5));
        };
        QCOMPARE(fill(Target, "convolution"), colourOfOp("aten::convolution").colour.rgb());
        QCOMPARE(fill(Reference, "#4 relu"), fill(Target, "relu"));
        // Its row is that of the target's convolution, which it is folded into.
        QVERIFY(fill(Reference, "#3 batch_norm") != fill(Target, "convolution"));
    }

    void aRightClickSelectsFoldsAndNarrows() {
        MainWindow window(false);
        GraphView& view = enlargedGraph(window, faulty_);
        const auto choose = [&](const std::string& name, const QString& command) {
            const QPointF head = view.boxRect(Target, boxNamed(view, name)).topLeft() + QPointF(40, 8);
            return chooseFromMenu(window.workbench().panel<GraphPanel>(), view, head, command);
        };
        QVERIFY(choose("#5 hardtanh", "Show only what feeds this"));
        QCOMPARE(selectedLabel(window), "#5 hardtanh");
        QVERIFY(boxNamed(view, "#4 convolution") >= 0 && boxNamed(view, "#6 convolution") < 0);
        QVERIFY(choose("#5 hardtanh", "Show every op again"));
        QVERIFY(boxNamed(view, "#6 convolution") >= 0);
        QVERIFY(choose("#5 hardtanh", "Fold block1"));
        QCOMPARE(boxNamed(view, "#5 hardtanh"), -1);
        QVERIFY(!choose("block1", "Fold block1") && choose("block1", "Unfold block1"));
        QVERIFY(boxNamed(view, "#5 hardtanh") >= 0);
    }

    void theOpThatTheUserMarksIsAsRedAsASuspect() {
        MainWindow window(false);
        GraphView& view = enlargedGraph(window, faulty_);
        const auto fill = [&] {
            return pixelAt(view, view.boxRect(Target, boxNamed(view, "#6 convolution")).bottomRight() - QPointF(6, 5));
        };
        const QRgb before = fill();
        const OpRows& rows = window.session().document()->rows;
        window.session().conclude({rows[rows.find(OpAddress{.instruction = 6})].key});
        QVERIFY(fill() == 0xffd42a3a && before != fill());
        window.session().conclude({});
        QCOMPARE(fill(), before);
    }

    void theKeyboardFollowsEdgesFoldsAndSearches() {
        MainWindow window(false);
        GraphView& view = enlargedGraph(window, faulty_);
        QTest::keyClick(&view, Qt::Key_Down);
        QCOMPARE(selectedLabel(window), "#5 hardtanh");
        QTest::keyClick(&view, Qt::Key_Backspace);
        Job::waitForAll();
        QCOMPARE(boxNamed(view, "#5 hardtanh"), -1);
        QTest::keyClick(&view, Qt::Key_Down);
        QCOMPARE(selectedLabel(window), "#9 max_pool2d_with_indices");
        for (const Qt::Key key : {Qt::Key_Up, Qt::Key_Return}) QTest::keyClick(&view, key);
        Job::waitForAll();
        QVERIFY(boxNamed(view, "#5 hardtanh") >= 0);

        auto* search = named<QLineEdit>(window, "Find in the graph");
        QTest::keyClicks(search, "block2 depthwise");
        QTest::keyClick(search, Qt::Key_Return);
        QCOMPARE(selectedLabel(window), "#14 convolution");
        QVERIFY(view.rect().contains(view.boxRect(Target, boxNamed(view, "#14 convolution")).center().toPoint()));
        window.workbench().panel<GraphPanel>().findChild<QCheckBox*>()->click();
        Job::waitForAll();
        QVERIFY(boxNamed(view, "#13 hardtanh") >= 0 && boxNamed(view, "#15 hardtanh") < 0 &&
                boxNamed(view, "output 0") < 0);
    }

    void twoSidesShowWhatWasFusedAndAdded() {
        const DocumentHandle document = loadDocument({Comparison::Kind::Captures,
                                                      CaptureRequest{dataPath("../../resources/sample/shapes-float")},
                                                      {dataPath("../../resources/sample/shapes-int8")}},
                                                     nullptr, Progress::ignored());
        const OpGraph target = buildOpGraph(*document, Target, RunId(0));
        const OpGraph reference = buildOpGraph(*document, Reference, RunId(0));
        QVERIFY(target.items[0].fates[static_cast<int>(OpGraph::Fate::Added)] > 10);
        QVERIFY(reference.items[0].fates[static_cast<int>(OpGraph::Fate::Fused)] >= 2);
        QVERIFY(std::ranges::count(target.edges, "int8[1, 12, 16, 16]", &OpGraph::Edge::label) > 0);
    }

    void boxesNeverOverlapAndLinksJoinThem() {
        std::mt19937 random(5);
        for (int trial = 0; trial < 20; ++trial) {
            const auto graph = std::make_shared<OpGraph>(OpGraph{.items = {{}}});
            std::set<std::string> unfolded;
            for (int item = 1; item < 40; ++item) {
                const auto parent = static_cast<int>(random() % std::min(item, 5));
                graph->items[parent].children.push_back(item);
                graph->items.push_back(
                    {.name = std::string(random() % 30, 'x'), .key = std::to_string(item), .parent = parent});
                if (random() % 4 > 0) unfolded.insert(std::to_string(item));
                if (item > 5) graph->edges.push_back({5 + static_cast<int>(random() % (item - 5)), item});
            }
            const GraphLayout layout = layOutGraph(graph, unfolded);
            for (int a = 0; a < std::ssize(layout.boxes); ++a) {
                const int around = layout.boxOf[layout.itemOf(a).parent];
                QVERIFY(around < 0 || layout.boxes[around].rect.contains(layout.boxes[a].rect));
                for (int b = 0; b < a; ++b)
                    QVERIFY(layout.itemOf(a).parent != layout.itemOf(b).parent ||
                            !layout.boxes[a].rect.intersects(layout.boxes[b].rect));
            }
            for (const GraphLayout::Link& link : layout.links) {
                QVERIFY(std::abs(link.points.first().y() - layout.boxes[link.from].rect.bottom()) < 0.01);
                QVERIFY(std::abs(link.points.last().y() - layout.boxes[link.to].rect.top()) < 0.01);
            }
        }
    }

    void opsInsideAPartitionAreRowsWithSimulatedTensors() {
        MainWindow window(false);
        openIn(window, {captureText("cnn-fp32"), captureText("cnn-xnnpack")});
        const DocumentHandle document = window.session().document();
        QCOMPARE(std::ranges::count_if(document->rows,
                                       [](const OpRow& row) {
                                           return row.kind == OpRow::Kind::Op && row.side() == Target &&
                                                  row.partition < 0;
                                       }),
                 3);
        auto* filter = named<QLineEdit>(window, "Filter ops");
        QTest::keyClicks(filter, "block1.depthwise");
        QTest::keyClick(filter, Qt::Key_Return);
        QCOMPARE(selectedLabel(window), "block1.depthwise (convolution)");
        QVERIFY(named<QTreeView>(window, "Ops")->currentIndex().parent().data().toString().startsWith("#0 "));
        const HeatmapContent& content = window.workbench().panel<TensorPanel>().view().content();
        QVERIFY(content.slice->source().reference && content.simulated[Target] && !content.simulated[Reference]);
        QVERIFY(window.session().selection()->op().decibels() > 100);
        QVERIFY(pictureOf(window.workbench(), "heatmap").toSvg().contains("(simulated)"));
        QVERIFY(std::ranges::count(window.workbench().panel<ErrorsPanel>().data().series, "simulated",
                                   &PlotSeries::name) == 1);
        QTest::keyClicks(filter, "z");
        QVERIFY(named<QLabel>(window, "Search result")->isVisible());

        // With one capture alone, and by its node's name.
        window.open({setupOf({capturePath("cnn-xnnpack")})}, OpAddress::parse(window.session().selection()->op().node));
        QCOMPARE(selectedLabel(window), "block1.depthwise (convolution)");
        QVERIFY(!content.slice->source().reference && content.simulated[Target]);
        QCOMPARE(content.slice->source().target.shape(), Shape({1, 16, 16, 16}));
    }

    void scoresAreListedWithTheirLabels() {
        MainWindow window(false);
        openIn(window, faulty_);
        window.session().setLabels(dataPath("workspaces/labels.txt"));
        window.session().select(window.session().document()->rows.find("output 0"));
        Job::waitForAll();
        QTest::keyClick(named<QComboBox>(window, "Form of the tensor"), Qt::Key_End);
        Job::waitForAll();
        const std::vector<double> values = window.workbench().panel<TensorPanel>().choice()->tensors.target.values();
        const auto best = std::ranges::max_element(values) - values.begin();
        QCOMPARE(named<QWidget>(window, "Colour picture or top scores")->accessibleDescription().section(',', 0, 0),
                 QString::number(best) + " " + toQt(readLabels(dataPath("workspaces/labels.txt"))[best]));

        std::vector<float> planes(48, 0);
        planes[1] = planes[32 + 1] = 2;
        QCOMPARE(colourAxisOf({4, 4, 3}), 2);
        QCOMPARE(colourPictureOf(Tensor::owning(DType::Float32, {1, 3, 4, 4}, planes), 0, 0, 2).pixels[1], 0xffff00ff);
    }
};

ETSCOPE_TEST(TestGraphView)
#include "test_graph_view.moc"
