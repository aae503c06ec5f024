#include <QTest>
#include <set>

#include "core/formats/executorch/export_graph.h"
#include "core/model/expression.h"
#include "core/ops/scalars.h"
#include "core/replay/simulate.h"
#include "tests/support/cases.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

class TestInside : public QObject {
    Q_OBJECT

    /// As on a backend whose ops only the ETRecord tells.
    static Diagnosis replayedByRecord(const std::string& name) {
        const TempFolder folder(dataPath("cases/inside/" + name));
        const Path program = loadCapture({folder.path()})->files.program;
        folder.write(program.filename(), withGraphsHidden(contentOf(program)));
        return replay(openStudy({folder.path()}));
    }

private slots:

    void theGuiltyOpOfAPartitionIsNamed_data() {
        QTest::addColumn<QString>("name");
        QTest::addColumn<QString>("op");
        QTest::addColumn<QString>("cause");
        QTest::newRow("gelu") << "vulkan-gelu"
                              << "gelu"
                              << "variant";
        QTest::newRow("trunc") << "vulkan-div-trunc"
                               << "div"
                               << "variant";
        QTest::newRow("pow") << "vulkan-pow-tensor"
                             << "pow"
                             << "variant";
        QTest::newRow("group norm") << "vulkan-group-norm-mean"
                                    << "native_group_norm"
                                    << "unstable";
    }
    void theGuiltyOpOfAPartitionIsNamed() {
        QFETCH(QString, name);
        QFETCH(QString, op);
        QFETCH(QString, cause);
        const Diagnosis result = replayedCase("inside/" + name);
        QCOMPARE(suspectsOf(result), "0 " + cause);
        QVERIFY(result.suspects[0].op.inner);
        QCOMPARE(shortName(nameOf(*result.target->capture, result.suspects[0].op)), op.toStdString());
        QVERIFY(result.partitions().at(0).agrees == false);
    }

    void healthyPartitionsAgreeWithTheirSimulation() {
        for (const char* name :
             {"vulkan-layer-norm-mean", "vulkan-conv-dilated", "vulkan-cnn-fp16", "tapped-healthy"}) {
            const Diagnosis result = replayedCase(QString("inside/") + name);
            QCOMPARE(suspectsOf(result), "");
            QVERIFY2(result.partitions().at(0).agrees == true, name);
        }
    }

    void tapsLetEachRecordedOpBeJudgedAlone() {
        const Diagnosis result = replayedByRecord("tapped-faulty");
        QCOMPARE(suspectsOf(result), "0 channel");
        QCOMPARE(suspectSource(result, result.suspects[0]).module, "conv2");
    }

    void whereNoOpFitsNoLineIsNamed() {
        for (const auto& [result, module] : {std::pair(replayedCase("inside/vulkan-conv-grouped"), "middle"),
                                             {replayedByRecord("untapped-faulty"), "conv2"}}) {
            const Suspect& suspect = result.suspects.at(0);
            QVERIFY(!suspect.op.inner);
            std::set<std::string> modules;
            for (const OpRef op : suspect.candidates) modules.insert(sourceOf(*result.target->capture, op)->module);
            QVERIFY(modules.contains(module));
            QVERIFY(!suspectSource(result, suspect).userFrame());
        }
    }

    void rightOutputsClearWhatFeedsThem() {
        const Diagnosis result = replayedByRecord("three-outputs");
        QCOMPARE(suspectSource(result, result.suspects.at(0)).module, "wv");
    }

    void swappedOutputsAreThePartitionsFault() {
        const Diagnosis result = replayedCase("inside/swapped-outputs");
        QCOMPARE(suspectsOf(result), "2 permuted");
        QVERIFY(!result.suspects[0].op.inner && result.suspects[0].candidates.empty());
    }

    void aFloat32BackendGetsNoAllowanceForFloat16() {
        QCOMPARE(replayedCase("inside/cpu-backend").verdict(), Verdict::Fail);
    }

    void tapsTakeNoPartInTheVerdict() {
        const Diagnosis result = comparedCases("inside/untapped-faulty", "inside/tapped-faulty");
        QCOMPARE(std::ssize(result.runs.at(0).outputs), 1);
        QCOMPARE(result.verdict(), Verdict::Pass);
    }

    void simulatedTensorsAreMarkedAndEqualThoseOfPortableKernels() {
        const Diagnosis result = compare(study("cnn-fp32"), study("cnn-xnnpack"), {.keepReplayed = true});
        QVERIFY(result.innerOps.size() >= 10);
        int simulated = 0;
        for (const OpPair& op : result.innerOps) {
            QVERIFY(op.target.inner && op.relativeError() < 1e-5);
            QCOMPARE(std::ssize(op.errors), 3);
            QVERIFY(!op.worst()->reference.isSimulated());
            simulated += op.worst()->target.isSimulated() ? 1 : 0;
        }
        QVERIFY(simulated >= 8);
    }

    void simulatingChangesNoLoggedTensor() {
        const StudyHandle capture = study("cnn-xnnpack-int8");
        Graph graph = capture->graph(RunId(0));
        const Graph before = graph;
        simulate(graph, Budget());
        for (ValueId value(0); value < std::ssize(graph.values); ++value) {
            QCOMPARE(graph.isLogged(value), before.isLogged(value));
            QVERIFY(graph.values[value].tensor.hasData() || graph.values[value].constant);
        }
    }

    void theRecordsExpressionsAreWorkedOutAsInPython() {
        for (const auto& [text, wanted] : {std::pair<const char*, std::optional<std::int64_t>>("s0", 7),
                                           {"2*s0 + 1", 15},
                                           {"(s0 - 1)//2 + 1", 4},
                                           {"-s0//2", -4},
                                           {"s0**2 - s0 % 4", 46},
                                           {"Max(1, s0 - 9, 3)", 3},
                                           {"FloorDiv(s0, 0)", {}},
                                           {"s1 + 1", {}},
                                           {"(s0", {}},
                                           {"", {}}}) {
            Dataflow flow;
            const int result = compileExpression(text, flow, [&](std::string_view name) {
                return flow.addScalar(name == "s0" ? Scalar{.constant = std::int64_t{7}} : Scalar());
            });
            std::vector<Literal> values;
            for (const Scalar& scalar : flow.scalars) {
                std::vector<Literal> operands;
                operands.reserve(scalar.operands.size());
                for (const int operand : scalar.operands) operands.push_back(values[operand]);
                values.push_back(scalar.op.empty() ? scalar.constant : computeScalar(scalar.op, nullptr, operands));
            }
            QVERIFY2(values[result] == (wanted ? Literal(*wanted) : UnknownLiteral()), text);
        }
    }
};

ETSCOPE_TEST(TestInside)
#include "test_inside.moc"
