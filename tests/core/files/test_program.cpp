#include <QTest>

#include "tests/support/data.h"
#include "tests/support/dump_builder.h"
#include "tests/support/expect.h"
#include "tests/support/program_builder.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;
using Ids = std::vector<int>;

namespace {

const Tensor twoFloats = floats({1, 2});

MethodBuilder adding(const std::string& name = "forward", const std::string& op = "add.out") {
    MethodBuilder built(name);
    built.method.outputs = {built.kernel(op, {built.input(twoFloats), built.constant(twoFloats)}, twoFloats)};
    return built;
}

}  // namespace

class TestProgram : public QObject {
    Q_OBJECT

private slots:
    void readsBundlesFromBP06() {
        const TestSuite suite{"forward", {{{{twoFloats}, {Tensor::scalar(2.5), false}}, {{floats({2, 4})}}}}};
        const std::string program = buildProgram({adding()});
        for (const char* version : {"BP06", "BP07", "BP08"}) {
            const std::string file = buildBundle(program, suite, version);
            const Bundle bundle = readBundle(asBytes(file), nullptr);
            const TestCase& read = bundle.suites.at(0).cases.at(0);
            QVERIFY(identical(read.inputs.at(0).tensor, twoFloats) &&
                    identical(read.expected.at(0).tensor, floats({2, 4})));
            QVERIFY(!read.inputs.at(1).isTensor && read.inputs[1].tensor.at(0) == 2.5);
            QVERIFY(asText(bundle.program) == program);
        }
        VERIFY_FAILS(readBundle(asBytes(buildBundle(program, suite, "BP05")), nullptr), "version BP05");
    }

    void readsInlineAndSegmentConstants() {
        for (const Constants constants : {Constants::Inline, Constants::Segment}) {
            const std::string file = buildProgram({adding()}, constants);
            const Method method = readProgram(asBytes(file), nullptr).methods.at(0);
            const Instruction& call = method.instructions.at(0);
            QVERIFY(call.name == "aten::add.out" && call.inputs == Ids({0, 1}) && call.outputs == Ids{2});
            QVERIFY(identical(method.values[1].tensor, twoFloats) && method.plannedBytes() == 16);
        }
        const std::string file = buildProgram({adding()});
        QCOMPARE(readProgram(asBytes(file).first(file.size() - 1), nullptr).missingConstants, 1);
        MethodBuilder wrong = adding();
        wrong.method.outputs = {3};
        VERIFY_FAILS(readProgram(asBytes(buildProgram({wrong})), nullptr), "refers to value 3");
    }

    void readsBothLayoutsOfTensorData() {
        const Tensor turned = floats({1, 2, 3, 4}).restrided({2, 2}, {1, 2});
        MethodBuilder method;
        method.external("a", twoFloats);
        method.external("b", turned);
        for (const bool old : {false, true}) {
            const TempFolder folder;
            folder.write("model.pte", buildProgram({method}));
            VERIFY_CONTAINS(findingOf(loadCapture({folder.path()})->findings, FindingCode::MissingWeights).message,
                            "a, b");
            const std::string data = buildTensorData({{"a", twoFloats}, {"b", turned}}, old);
            folder.write("w.ptd", data);
            const auto values = loadCapture({folder.path()})->program->methods[0].values;
            QVERIFY(identical(values[0].tensor, twoFloats) && identical(values[1].tensor, turned));
            folder.cut("w.ptd", data.size() - 1);
            VERIFY_CONTAINS(findingOf(loadCapture({folder.path()})->findings, FindingCode::DamagedWeights).message,
                            "w.ptd: it is cut short");
        }
    }

    void findsRealExternalWeights() {
        const CaptureHandle capture = loadCapture({capturePath("external")});
        QVERIFY(capture->findings.empty() && capture->bundle);
        std::map<std::string, Shape> weights;
        for (const ProgramValue& value : capture->program->methods[0].values) {
            if (value.isConstant() && value.tensor.hasData()) weights[value.text] = value.tensor.shape();
        }
        QVERIFY(weights.size() == 4 && weights["first.weight"] == Shape({16, 8}) && weights["second.bias"] == Shape{4});
    }

    void infersADelegatesOutputs() {
        MethodBuilder m;
        const int x = m.input(twoFloats), weight = m.constant(twoFloats), a = m.planned(twoFloats),
                  b = m.planned(twoFloats);
        const int view = m.alias(b, twoFloats.reshaped({2, 1})), y = m.planned(twoFloats);
        m.delegate("Npu", {x, weight, a, b});
        m.delegate("Npu", {a, view, y});
        m.method.outputs = {y};
        const auto calls = readProgram(asBytes(buildProgram({m})), nullptr).methods[0].instructions;
        QVERIFY(calls[0].inputs == Ids({x, weight}) && calls[0].outputs == Ids({a, b}));
        QVERIFY(calls[1].inputs == Ids({a, view}) && calls[1].outputs == Ids{y});
    }

    void infersEachRunsMethod() {
        const CaptureHandle real = loadCapture({capturePath("two-methods")});
        QVERIFY(real->methodOf(real->runs[0])->name == "forward" && real->methodOf(real->runs[1])->name == "decode");
        const TempFolder folder;
        DumpBuilder().block().kernel(0, "add.out").finishRun().block().kernel(0, "sub.out").save(folder.path());
        folder.write("model.pte", buildProgram({adding("other", "mul.out"), adding("one"), adding("two")}));
        const CaptureHandle guessed = loadCapture({folder.path()});
        QVERIFY(guessed->runs[0].method == 1 && guessed->runs[0].methodGuessed);
        VERIFY_CONTAINS(findingOf(guessed->findings, FindingCode::MethodUnknown).message, "Run 1");
        const Run chosen = loadCapture({.path = folder.path(), .method = "two"})->runs[0];
        QVERIFY(chosen.method == 2 && !chosen.methodGuessed);
        VERIFY_FAILS(loadCapture({.path = folder.path(), .method = "three"}), "no method three");
    }

    void tellsMethodsApartByShapeAlone() {
        std::vector methods = {MethodBuilder("wide"), MethodBuilder("tall")};
        DumpBuilder dump;
        for (const int i : {0, 1}) {
            const Tensor output = twoFloats.reshaped({1 + i, 2 - i});
            methods[i].method.outputs = {methods[i].kernel("relu.out", {methods[i].input(output)}, output)};
            dump.block().kernel(0, "relu.out", {output}).finishRun({output});
        }
        const TempFolder folder;
        dump.save(folder.path());
        const CaptureHandle capture = loadCapture({folder.write("model.pte", buildProgram(methods))});
        QCOMPARE((Ids{capture->runs[0].method, capture->runs[1].method}), (Ids{0, 1}));
    }

    void refusesAProgramThatDoesNotFit() {
        const TempFolder folder;
        const Path program = folder.write("model.pte", buildProgram({adding()}));
        for (const auto& [dump, reason] :
             {std::pair(DumpBuilder().block().kernel(0, "mul.out"), "#0 is mul.out in the dump and aten::add.out"),
              {DumpBuilder().block().kernel(4, "add.out"), "the dump runs #4"},
              {DumpBuilder().block().delegate(0), "#0 is DELEGATE_CALL"},
              {DumpBuilder().block().kernel(0, "add.out", {floats({1})}), "float32[1] in the dump and float32[2]"}}) {
            dump.save(folder.path());
            const CaptureHandle capture = loadCapture({folder.path()});
            QVERIFY(!capture->program && capture->runs.size() == 1);
            VERIFY_CONTAINS(findingOf(capture->findings, FindingCode::ProgramMismatch).message, reason);
            VERIFY_FAILS(loadCapture({program}), reason);
        }
    }

    void refusesARecordThatDoesNotFit() {
        for (const char* other : {"gpt-fp32", "cnn-fp16", "cnn-xnnpack", "cnn-int8"}) {
            VERIFY_FAILS(loadCapture({capturePath("cnn-fp32"), {.record = capturePath(other) / "etrecord.bin"}}),
                         "not made with this program");
        }
    }
};

ETSCOPE_TEST(TestProgram)
#include "test_program.moc"
