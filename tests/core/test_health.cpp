#include <QTest>

#include "core/health/health.h"
#include "tests/support/data.h"
#include "tests/support/dump_builder.h"
#include "tests/support/expect.h"
#include "tests/support/program_builder.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;
using Kind = ProgramValue::Kind;

namespace {

Findings findingsOf(const Path& path) {
    return checkHealth(*openStudy({path})).findings;
}

/// "code: message" for each finding about a bundle of one case.
std::string checkCase(const ProgramValue& planned, SpillVector<BundledValue> inputs) {
    MethodBuilder method;
    method.method.inputs = {method.add(planned)};
    const TempFolder folder;
    std::string all;
    for (const Finding& finding :
         findingsOf(folder.write("m.bpte", buildBundle(buildProgram({method}), {"forward", {{std::move(inputs)}}}))))
        all += std::string(nameOf(finding.code)) + ": " + finding.message;
    return all;
}

BundledValue zeros(Shape shape, Shape strides = {}) {
    return {Tensor(DType::Float32, std::move(shape), std::move(strides))};
}

/// Runs of a chain of two ops, each given as what the two logged.
Findings chainFindings(const std::vector<std::pair<Tensor, Tensor>>& runs) {
    MethodBuilder m;
    const Tensor layout = runs[0].first;
    m.method.outputs = {m.kernel("relu.out", {m.kernel("exp.out", {m.input(layout)}, layout)}, layout)};
    DumpBuilder dump;
    for (const auto& [a, b] : runs) dump.block().kernel(0, "exp.out", {a}).kernel(1, "relu.out", {b}).finishRun({b});
    const TempFolder folder;
    dump.save(folder.path());
    return findingsOf(folder.write("m.pte", buildProgram({m})));
}

}  // namespace

class TestHealth : public QObject {
    Q_OBJECT

private slots:
    void healthyCapturesRaiseOnlyNotes() {
        for (const char* name : {"cnn-fp32", "cnn-int8", "cnn-xnnpack", "cnn-vulkan", "gpt-fp32", "gpt-bf16",
                                 "kv-cache", "random", "loop", "branch", "external", "per-channel", "two-methods"}) {
            for (const Finding& finding : findingsOf(capturePath(name)))
                QVERIFY2(finding.severity == Severity::Note, finding.message.c_str());
        }
    }

    void tracesOnlyTheNonFiniteValuesThatMatter() {
        QVERIFY(findingOf(findingsOf(capturePath("06")), FindingCode::NonFinite).instruction == 6);
        const Tensor infinite = floats({1, -INFINITY});
        QVERIFY(chainFindings({{infinite, floats({1, 0})}}).size() == 1);
        const Finding overflow = findingOf(chainFindings({{infinite, floats({1, NAN})}}), FindingCode::NonFinite);
        VERIFY_CONTAINS(overflow.message, "begins at #0 exp.out, which holds 1 infinity, at [1]");
    }

    void noticesOutputsThatIgnoreTheInput() {
        const Tensor zero = floats({0, 0, 0, 0});
        const Findings findings = chainFindings({{floats({-1, -2, -3, -4}), zero}, {floats({-5, -2, -3, -4}), zero}});
        VERIFY_CONTAINS(findingOf(findings, FindingCode::ConstantOutput).message, "all 4 elements of output 0 are 0");
        VERIFY_CONTAINS(findingOf(findings, FindingCode::SameOutputs).message, "Runs 0 and 1");
    }

    void namesTheKernelThatFailed() {
        const StudyHandle failed = study("failed-run");
        QVERIFY(findingOf(checkHealth(*failed).findings, FindingCode::IncompleteRun).instruction == 7);
        const Run& run = failed->capture->runs[0];
        QVERIFY(!run.outputsOf(run.steps.back())[0].hasData());
    }

    void namesTheOddRun() {
        const Health health = checkHealth(*study("cnn-flaky"));
        QCOMPARE(health.equalTo, (std::vector{0, 0, 0, 0, 0, 5, 0, 0}));
        const Finding odd = findingOf(health.findings, FindingCode::Nondeterministic);
        QVERIFY(odd.run == 5 && odd.instruction == 10 && countOf(health.findings, FindingCode::Nondeterministic) == 1);
        const Tensor a = floats({1, 2});
        QVERIFY(findingOf(chainFindings({{a, floats({1, 3})}, {a, a}, {a, a}}), FindingCode::Nondeterministic).run ==
                0);
    }

    void saysWhatWasNotRecorded() {
        QCOMPARE(countOf(findingsOf(capturePath("cnn-timing-a")), FindingCode::NoTensors), 1);
        QCOMPARE(countOf(findingsOf(capturePath("cnn-outputs-only")), FindingCode::NoIntermediates), 1);
        VERIFY_CONTAINS(findingOf(findingsOf(capturePath("cnn-xnnpack")), FindingCode::OpaquePartition).fix,
                        "etscope tap");
        const TempFolder folder;
        DumpBuilder().block().span("Method::execute", noInstruction, 5, 5).save(folder.path());
        QCOMPARE(countOf(findingsOf(folder.path()), FindingCode::StoppedClock), 1);
    }

    void checksBundledTensors() {
        ProgramValue planned{.kind = Kind::Tensor, .tensor = zeros({2, 3}).tensor};
        QCOMPARE(checkCase(planned, {zeros({2, 3})}), "");
        VERIFY_CONTAINS(checkCase(planned, {}), "number of inputs is wrong: expected 1, actual 0");
        for (const auto& [given, text] : std::vector<std::pair<BundledValue, const char*>>{
                 {{Tensor(DType::Int8, {2, 3})}, "dtype: expected float32, actual int8"},
                 {{Tensor::scalar(1.0), false}, "expected a tensor, actual a scalar"},
                 {zeros({6}), "rank: expected 2, actual 1"},
                 {zeros({2, 4}), "element count: expected 6, actual 8"},
                 {zeros({3, 2}), "axis 0: expected 2, actual 3"},
                 {zeros({0, 3}), "no elements: expected 6, actual 0"},
                 {{planned.tensor, true, 20}, "expected 24 bytes, actual 20"},
                 {{planned.tensor, true, 28}, "expected 24 bytes, actual 28"},
                 {zeros({2, 3}, {1, 2}), "order of axes: expected [0, 1], actual [1, 0]"}})
            VERIFY_CONTAINS(checkCase(planned, {given}), text);
        planned.sizes = ProgramValue::Sizes::UpperBound;
        QCOMPARE(checkCase(planned, {zeros({1, 3})}), "");
        VERIFY_CONTAINS(checkCase(planned, {zeros({3, 3})}), "expected at most 6, actual 9");
        VERIFY_CONTAINS(checkCase(planned, {zeros({1, 4})}), "axis 1: expected at most 3, actual 4");
        QCOMPARE(countOf(findingsOf(capturePath("plain-misread-input")), FindingCode::InputLayout), 1);
    }

    void checksBundledScalars() {
        const auto check = [](const ProgramValue& planned, auto given) {
            return checkCase(planned, {{Tensor::scalar(given), false}});
        };
        const std::int64_t big = std::int64_t{1} << 53;
        QCOMPARE(check({.kind = Kind::Int, .integer = big}, big), "");
        VERIFY_CONTAINS(check({.kind = Kind::Int, .integer = big + 1}, big),
                        "expected 9007199254740993, actual 9007199254740992");
        VERIFY_CONTAINS(check({.kind = Kind::Int, .integer = 1}, 1.0), "expected int64, actual float64");
        VERIFY_CONTAINS(check({.kind = Kind::Bool}, true), "expected false, actual true");
        QCOMPARE(check({.kind = Kind::Double, .real = 1}, 1.0001), "");
        QCOMPARE(check({.kind = Kind::Double, .real = INFINITY}, double{INFINITY}), "");
        VERIFY_CONTAINS(check({.kind = Kind::Double, .real = INFINITY}, 1.0), "expected inf, actual 1");
        VERIFY_CONTAINS(check({.kind = Kind::Double, .real = 1}, 1.5), "expected 1, actual 1.5");
    }
};

ETSCOPE_TEST(TestHealth)
#include "test_health.moc"
