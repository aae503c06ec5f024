#include <QDir>
#include <random>

#include "core/formats/executorch/source.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"
#include "tests/support/window.h"
#include "widgets/graph/graph_layout.h"

using namespace etscope;
using namespace etscope::test;

namespace {

using OpGraphHandle = std::shared_ptr<const OpGraph>;
using Wires = std::set<std::pair<int, int>>;

DocumentHandle documentAt(const Path& path) {
    return loadDocument(setupOf({path}), nullptr, Progress::ignored());
}

OpGraphHandle graphIn(const Document& document) {
    return std::make_shared<const OpGraph>(buildOpGraph(document, Target, RunId(0)));
}

std::set<std::string> groupKeysOf(const OpGraph& graph) {
    std::set<std::string> keys;
    for (const OpGraph::Item& item : std::span(graph.items).subspan(1)) {
        if (!item.children.empty()) keys.insert(item.key);
    }
    return keys;
}

/// "a > b" for each link, in order. A box is known by its call of a module, or else by its name.
QStringList wiringOf(const OpGraphHandle& graph, const std::set<std::string>& unfolded) {
    const GraphLayout layout = layOutGraph(graph, unfolded);
    const auto nameOfBox = [&](int box) {
        const OpGraph::Item& item = layout.itemOf(box);
        return QString::fromStdString(item.kind == OpGraph::Kind::Module ? item.key : item.name);
    };
    QStringList wiring;
    for (const GraphLayout::Link& link : layout.links) wiring << nameOfBox(link.from) + " > " + nameOfBox(link.to);
    wiring.sort();
    return wiring;
}

QStringList inOrder(QStringList list) {
    list.sort();
    return list;
}

bool hasCycle(const Wires& wires) {
    std::map<int, int> awaited;
    for (const auto& [from, to] : wires) {
        awaited.try_emplace(from, 0);
        ++awaited[to];
    }
    std::vector<int> ready;
    for (const auto& [vertex, count] : awaited) {
        if (count == 0) ready.push_back(vertex);
    }
    for (std::size_t done = 0; done < ready.size(); ++done) {
        for (auto wire = wires.lower_bound({ready[done], 0}); wire != wires.end() && wire->first == ready[done];
             ++wire) {
            if (--awaited[wire->second] == 0) ready.push_back(wire->second);
        }
    }
    return ready.size() < awaited.size();
}

/// The pairs of ops in sight of which the second reads a tensor of the first, from the dataflow alone. `known` gets the
/// items that the dataflow has.
Wires tensorsBetweenOps(const Document& document, const OpGraph& graph, std::set<int>& known) {
    const Graph flow = document.sides[Target]->study->graph(RunId(0), Study::Detail::Ops);
    std::map<OpId, int> itemOfOp;
    for (int item = 0; item < std::ssize(graph.items); ++item) {
        if (graph.items[item].op.exists()) itemOfOp[graph.items[item].op.id(document.target())] = item;
    }
    const auto isPassed = [](const Node& node) {
        return node.step < 0 || (node.role == Node::Role::Inner && !node.inner);
    };
    const auto itemOf = [&](const Node& node) {
        if (isPassed(node)) return -1;
        const auto found = itemOfOp.find(OpRef{RunId(0), node.step, node.inner}.id(document.target()));
        return found == itemOfOp.end() ? -1 : found->second;
    };
    Wires wires;
    for (const Node& node : flow.hasDataflow ? flow.nodes : std::span<const Node>()) {
        const int to = itemOf(node);
        known.insert(to);
        for (const ValueId input : node.inputs) {
            NodeId maker = flow.values[input].producer;
            while (maker && isPassed(flow.nodes[maker]) && !flow.nodes[maker].inputs.empty())
                maker = flow.values[flow.nodes[maker].inputs[0]].producer;
            const int from = maker ? itemOf(flow.nodes[maker]) : -1;
            if (from >= 0 && to >= 0 && from != to) wires.emplace(from, to);
        }
    }
    return wires;
}

/// Checks that the links are the graph's edges between the boxes in sight, and that each runs from the one to the
/// other.
void checkFolding(const OpGraphHandle& graph, const std::set<std::string>& unfolded, bool mayLoop) {
    const GraphLayout layout = layOutGraph(graph, unfolded);
    Wires expected;
    for (const OpGraph::Edge& edge : graph->edges) {
        const int from = layout.boxOf[edge.from];
        const int to = layout.boxOf[edge.to];
        if (from != to) expected.emplace(from, to);
    }
    Wires drawn;
    for (const GraphLayout::Link& link : layout.links) {
        drawn.emplace(link.from, link.to);
        const QRectF from = layout.boxes[link.from].rect;
        const QRectF to = layout.boxes[link.to].rect;
        QVERIFY(QLineF(link.points.first(), {from.center().x(), from.bottom()}).length() < 1);
        QVERIFY(QLineF(link.points.last(), {to.center().x(), to.top()}).length() < 1);
        QVERIFY(mayLoop || from.bottom() < to.top());
    }
    QVERIFY(drawn == expected);
    QVERIFY(mayLoop || !hasCycle(drawn));
}

}  // namespace

/// What the graph draws is what the model does.
class TestGraphWiring : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void eachCallOfAModuleHasItsOwnBox() {
        const OpGraphHandle graph = graphIn(*documentAt(dataPath("reused/portable")));
        const QStringList outer = {"input 0 > stem", "input 1 > stem@1", "stem@1 > #14 add", "#14 add > output 0"};
        QCOMPARE(wiringOf(graph, {}),
                 inOrder(outer + QStringList{"stem > block", "block > block@1", "block@1 > #14 add"}));
        QCOMPARE(wiringOf(graph, {"block"}),
                 inOrder(outer + QStringList{"stem > #4 convolution", "#4 convolution > #5 relu",
                                             "#5 relu > #6 convolution", "#6 convolution > #7 add", "stem > #7 add",
                                             "#7 add > #8 relu", "#8 relu > block@1", "block@1 > #14 add"}));
        QCOMPARE(std::ranges::find(graph->items, "block@1", &OpGraph::Item::key)->name, "block (call 2)");
    }

    void soHasEachCallInsideAQuantisedPartition() {
        const OpGraphHandle graph = graphIn(*documentAt(dataPath("reused/int8")));
        const std::string partition =
            std::ranges::find(graph->items, OpGraph::Kind::Partition, &OpGraph::Item::kind)->key;
        const QStringList wiring = wiringOf(graph, {partition, "block"});
        // The first call of the ReLU feeds the second convolution, and the second call the next block.
        QCOMPARE(wiring.filter("block.relu > "), QStringList{"block.relu > block.conv2"});
        QCOMPARE(wiring.filter("block.relu@1 > "), QStringList{"block.relu@1 > block@1"});
        QCOMPARE(wiring.filter("> block.relu@1"), QStringList{"add > block.relu@1"});
    }

    void callsAreReadFromTheModuleStack() {
        Source source;
        parseModuleStack("L__self__,,Net;L__self__b@1,b,Block;L__self__b.act@3,b.act,ReLU", source);
        QCOMPARE(source.module + " " + source.call(), "b.act b@1.act@3");
        Source sibling;
        parseModuleStack("L__self__,,Net;L__self__b@1,b,Block;L__self__b.conv@1,b.conv,Conv2d", sibling);
        QCOMPARE(commonSource({&source, &sibling}).call(), "b@1");
    }

    /// A list of modules is never called, and an old ETRecord does not number the calls.
    void aModuleIsSplitWhereOneBoxWouldMakeACycle() {
        const std::vector<Outline::Entry> entries = {
            {"convs.0"}, {"convs.0", -1, {0}}, {"norms.0", -1, {1}}, {"convs.1", -1, {2}}, {"norms.1", -1, {3}}};
        const Outline outline(entries);
        QStringList names;
        for (const int child : outline.branches[0].children)
            names << QString::fromStdString(outline.branches[child].name);
        QCOMPARE(names, QStringList({"convs.0", "norms.0", "convs.1", "norms.1"}));
    }

    void viewsWithoutAModuleDoNotCutOneApart() {
        const OpGraphHandle graph = graphIn(*documentAt(dataPath("cases/llm/fp32")));
        for (const char* module : {"layers.0", "layers.0.attention", "layers.0.feed_forward"})
            QCOMPARE(std::ranges::count(graph->items, module, &OpGraph::Item::key), 1);
    }

    void everyFoldingOfTheReusedModulesIsTrue() {
        for (const char* name : {"reused/portable", "reused/int8"}) {
            const OpGraphHandle graph = graphIn(*documentAt(dataPath(name)));
            const std::set<std::string> keys = groupKeysOf(*graph);
            // All of them for the one, and for the other an even sample.
            const std::uint64_t count = std::uint64_t{1} << keys.size();
            for (std::uint64_t chosen = 0; chosen < count; chosen += (count / 512) | 1U) {
                std::set<std::string> unfolded;
                for (std::uint64_t bits = chosen; const std::string& key : keys) {
                    if (std::exchange(bits, bits / 2) % 2 == 1) unfolded.insert(key);
                }
                checkFolding(graph, unfolded, false);
            }
        }
    }

    void everyEdgeIsATensorAndNoFoldingMakesACycle_data() {
        QTest::addColumn<QString>("path");
        for (const char* folder : {"runs", "reused", "costly", "timed", "tosa", "cases/inside", "cases/llm",
                                   "cases/reports", "compiled", "../../resources/sample"}) {
            for (const QFileInfo& entry :
                 QDir(pathText(dataPath(folder))).entryInfoList(QDir::AllEntries | QDir::NoDotAndDotDot)) {
                if (entry.fileName().endsWith(".tar.gz") || QFile::exists(entry.filePath() + "/etdump.etdp"))
                    QTest::addRow("%s/%s", folder, qPrintable(entry.fileName())) << entry.filePath();
            }
        }
    }

    void everyEdgeIsATensorAndNoFoldingMakesACycle() {
        QFETCH(QString, path);
        const DocumentHandle document = documentAt(pathOf(path));
        const OpGraphHandle graph = graphIn(*document);
        std::set<int> known;
        const Wires tensors = tensorsBetweenOps(*document, *graph, known);
        Wires edges;
        for (const OpGraph::Edge& edge : graph->edges) {
            if (known.contains(edge.from) && known.contains(edge.to)) edges.emplace(edge.from, edge.to);
        }
        QVERIFY(edges == tensors);
        // The turns of a loop share their boxes.
        const bool mayLoop =
            std::ranges::any_of(document->target().runs[0].steps, [](const Step& step) { return step.occurrence > 0; });
        const std::set<std::string> keys = groupKeysOf(*graph);
        std::mt19937 random(3);
        constexpr unsigned levels = 5;
        for (unsigned level = 0; level <= levels; ++level) {
            std::set<std::string> unfolded;
            std::ranges::copy_if(keys, std::inserter(unfolded, unfolded.end()),
                                 [&](const auto&) { return random() % levels < level; });
            checkFolding(graph, unfolded, mayLoop);
        }
    }

    void opsShowTheirKernelsAndStrides() {
        for (const char* name :
             {"reused/portable", "reused/int8", "reused/portable/model.bpte", "reused/int8/model.bpte"}) {
            // A program that is named by itself has no ETRecord.
            const TempFolder folder;
            const bool isBare = std::string_view(name).ends_with(".bpte");
            if (isBare) folder.write("model.bpte", contentOf(dataPath(name)));
            const DocumentHandle document = documentAt(isBare ? folder / "model.bpte" : dataPath(name));
            QCOMPARE(document->target().record == nullptr, isBare);
            std::map<std::string, int> windows;
            for (const OpGraphHandle graph = graphIn(*document); const OpGraph::Item& item : graph->items) {
                if (item.kind == OpGraph::Kind::Op && !item.window.empty()) ++windows[item.window];
            }
            const std::map<std::string, int> expected = {{"5×5, stride 2", 2},
                                                         {"2×2, stride 2", 2},
                                                         {"3×3, stride 1", 2},
                                                         {"1×3, stride 1, dilation 1×2, 2 groups", 2}};
            QVERIFY2(windows == expected, name);
        }
    }
};

ETSCOPE_TEST(TestGraphWiring)
#include "test_graph_wiring.moc"
