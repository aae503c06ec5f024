#include <QTest>
#include <numeric>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/report/text_report.h"
#include "tests/support/answers.h"
#include "tests/support/suite.h"
#include "tests/support/turns.h"

using namespace etscope;
using namespace etscope::test;

namespace {

/// "0-0 1-1".
QString runPairs(const Diagnosis& result) {
    QStringList parts;
    for (const RunPair& pair : result.runs) parts << QString("%1-%2").arg(pair.reference).arg(pair.target);
    return parts.join(" ");
}

bool warnsOfInputs(const Diagnosis& result) {
    return std::any_of(result.findings.begin(), result.findings.end(),
                       [](const Finding& finding) { return finding.code == FindingCode::DifferentInputs; });
}

bool closeTo(double found, Json wanted) {
    const double value = wanted.number() ? wanted.number().value_or(0) : std::stod(std::string(wanted.text()));
    return found == value || (std::isnan(found) && std::isnan(value)) ||
           std::abs(found - value) <= 1e-6 * std::abs(value);
}

Diagnosis between(const std::string& reference, const std::string& target, const CompareOptions& options = {}) {
    return compare(study(reference), study(target), options);
}

const CompareOptions firstRun{.referenceRun = 0, .targetRun = 0};

}  // namespace

class TestCompare : public QObject {
    Q_OBJECT

private slots:
    void aFailureSaysHowToLookInsideAPartition() {
        const std::string text = diagnosisText(compare(study("cnn-fp32"), study("cnn-xnnpack-int8")), false);
        QVERIFY2(contains(text, "#0 XnnpackBackend logged no tensors inside. It holds 17 ops: convolution, relu"),
                 text.c_str());
        QVERIFY(contains(text, "etscope tap"));
    }

    void runsPairByCase() {
        const Diagnosis result = between("cnn-fp32", "cnn-fp32-one-case");
        QCOMPARE(runPairs(result), "1-0");
        QVERIFY(std::ranges::equal(result.unpairedRuns[0], std::vector({0, 2})));
        QCOMPARE(result.verdict(), Verdict::Pass);
        QCOMPARE(runPairs(between("cnn-fp32-one-case", "cnn-fp32")), "0-1");
    }

    void runsPairByOrderWhenTheCaseIsNotKnown() {
        QCOMPARE(runPairs(between("cnn-fp32", "cnn-fp32-moved")), "0-0 1-1 2-2");
        const Diagnosis longer = between("cnn-fp32", "cnn-flaky");
        // Its further runs repeat the input of its first.
        QCOMPARE(runPairs(longer), "0-0 1-1 2-2 0-3 0-4 0-5 0-6 0-7");
    }

    void theUserPicksRuns() {
        QCOMPARE(runPairs(between("cnn-fp32", "cnn-fp16", {.referenceRun = 2, .targetRun = 2})), "2-2");
        QCOMPARE(runPairs(between("cnn-fp32", "cnn-fp16", {.referenceRun = 2, .targetRun = 0})), "2-0");
        QCOMPARE(runPairs(between("cnn-fp32", "cnn-fp16", {.targetRun = 1})), "1-1");
        QCOMPARE(runPairs(between("cnn-fp32", "cnn-fp32-one-case", {.targetRun = 0})), "1-0");
        QCOMPARE(runPairs(between("cnn-fp32-one-case", "cnn-flaky", {.targetRun = 5})), "0-5");
        QVERIFY_THROWS_EXCEPTION(Error, between("cnn-fp32", "cnn-fp16", {.referenceRun = 3}));
    }

    void anyTwoRunsOfOneCaptureCompare() {
        QCOMPARE(suspectsOf(between("cnn-flaky", "cnn-flaky", {.referenceRun = 0, .targetRun = 5})), "10 tail");
    }

    void eachOpReportsItsWorstPair() {
        const Diagnosis all = between("cnn-fp32", "cnn-fp16");
        std::vector<Comparison> single;
        for (const int run : {0, 1, 2})
            single.push_back(between("cnn-fp32", "cnn-fp16", {.referenceRun = run, .targetRun = run}));
        QCOMPARE(std::ssize(all.ops), 23);
        for (std::size_t i = 0; i < all.ops.size(); ++i) {
            QCOMPARE(all.ops[i].relativeError(), single[all.ops[i].target.run].ops[i].relativeError());
            for (const Comparison& one : single) QVERIFY(one.ops[i].relativeError() <= all.ops[i].relativeError());
        }
    }

    void differentInputsAreAWarningAndNoSuspect() {
        for (const char* target : {"cnn-fp32", "cnn-fp32-moved", "cnn-xnnpack", "cnn-int8"}) {
            const Diagnosis result = between("cnn-fp32", target, {.referenceRun = 0, .targetRun = 1});
            QVERIFY2(warnsOfInputs(result), target);
            QCOMPARE(suspectsOf(result), "");
            QVERIFY2(!warnsOfInputs(between("cnn-fp32", target)), target);
        }
    }

    void figuresAreThoseOfNumPy() {
        const JsonDocument truth = readAnswers("expected/pairs.json");
        for (const auto& [names, rows] : truth.root().members()) {
            const auto sides = split(names, ' ');
            const Diagnosis result = between(std::string(sides[0]), std::string(sides[1]), firstRun);
            for (const Json row : rows.items()) {
                const auto op = std::find_if(result.ops.begin(), result.ops.end(), [&](const OpPair& pair) {
                    return instructionOf(result.reference, pair.reference) == wholeNumber(row["reference"]) &&
                           instructionOf(result.target, pair.target) == wholeNumber(row["target"]);
                });
                VERIFY_THAT(op != result.ops.end(), "{} #{}", names, wholeNumber(row["reference"]));
                const TensorDiff& diff = op->tensors[0].diff;
                VERIFY_THAT(closeTo(diff.maxAbs, row["max_abs"]) && closeTo(diff.mse, row["mse"]) &&
                                closeTo(diff.snrDb, row["snr_db"]) && closeTo(diff.cosine, row["cosine"]),
                            "{} #{}", names, wholeNumber(row["reference"]));
            }
        }
    }

    void qtolAllowsWholeQuantisationSteps() {
        const Diagnosis strict = between("cnn-fp32", "cnn-int8", {.tolerance = {.rtol = 0, .atol = 0}});
        QCOMPARE(strict.verdict(), Verdict::Fail);
        double steps = 0;
        for (const RunPair& run : strict.runs) {
            for (const OutputPair& output : run.outputs) {
                if (output.tensors.step > 0) steps = std::max(steps, output.tensors.diff.maxAbs / output.tensors.step);
            }
        }
        QVERIFY(steps > 0.5);
        const auto quantisedOutputsPass = [&](double qtol) {
            const Comparison result = withTolerance(strict, {.rtol = 0, .atol = 0, .qtol = qtol});
            return std::all_of(result.runs.begin(), result.runs.end(),
                               [](const RunPair& run) { return run.outputs[0].tensors.diff.passes(); });
        };
        QVERIFY(quantisedOutputsPass(1.01 * steps));
        QVERIFY(!quantisedOutputsPass(0.99 * steps));
        QCOMPARE(between("cnn-fp32", "cnn-fp16", {.tolerance = {.qtol = 1000}}).verdict(), Verdict::Fail);
    }

    void scoresAgreeOnTheirBestChoices() {
        const Tensor logits = study("cnn-fp32-one-case")->capture->runs[0].outputs[0];
        std::vector<std::int64_t> order(logits.count());
        std::iota(order.begin(), order.end(), 0);
        std::sort(order.begin(), order.end(), [&](auto a, auto b) { return logits.at(a) > logits.at(b); });
        const StudyHandle demoted = altered("cnn-fp32-one-case", "debug_output.bin", [&](std::string& bytes) {
            rewrite(bytes, logits, [&](auto i, double value) { return i == order[0] ? -100 : value; });
        });
        const Diagnosis result = compare(study("cnn-fp32-one-case"), demoted);
        const Agreement changed = result.runs[0].outputs[0].agreement.value_or(Agreement());
        QCOMPARE(changed.positions, 1);
        QCOMPARE(changed.top1, 0);
        QCOMPARE(changed.top5.value_or(0), 0.8);
        QCOMPARE(changed.firstDifference, 0);
        QCOMPARE(changed.referenceChoice, order[0]);
        QCOMPARE(changed.targetChoice, order[1]);
        const Agreement same = result.runs[0].outputs[1].agreement.value_or(Agreement());
        QCOMPARE(same.top1, 1);
        QCOMPARE(same.top5.value_or(0), 1);
        QCOMPARE(same.firstDifference, -1);
    }

    void weightsThatDifferAreListedAndExplained() {
        const auto count = [](const Diagnosis& result, const char* change) {
            return std::count_if(result.weights.begin(), result.weights.end(),
                                 [&](const WeightPair& weight) { return weight.change == change; });
        };
        const StudyHandle reference = study("cnn-fp32");
        QVERIFY(compare(reference, study("cnn-fp32-one-case")).weights.empty());
        const Diagnosis half = compare(reference, study("cnn-fp16"));
        QVERIFY(count(half, "rounded") >= 20);
        QCOMPARE(count(half, "different"), 0);
        const Diagnosis quantised = compare(reference, study("cnn-int8"));
        QVERIFY(count(quantised, "quantised") >= 6 && count(quantised, "folded") >= 2);
        QCOMPARE(count(quantised, "different"), 0);

        const Graph graph = reference->graph(RunId(0));
        const Tensor weight = graph.values[graph.steps[10].inputs[1]].tensor;
        const Diagnosis edited =
            compare(reference, altered("cnn-fp32", "model.bpte", [&](std::string& bytes) {
                        rewrite(bytes, weight, [](auto i, double x) { return i == 3 ? x + 1 : x; });
                    }));
        QCOMPARE(std::ssize(edited.weights), 1);
        QCOMPARE(edited.weights[0].name.c_str(), "widen.weight");
        QCOMPARE(edited.weights[0].change.c_str(), "different");
        QCOMPARE(edited.weights[0].tensors.diff.maxAbsAt, 3);
    }

    void aPlantedFaultIsTheOnlySuspect() {
        for (const PlantedFault& fault : plantedFaults())
            QCOMPARE(suspectsOf(between(fault.reference, fault.name)), fault.label());
    }

    void withoutProgramsAPlainFaultIsTheFirstSuspect() {
        for (const PlantedFault& fault : plantedFaults()) {
            if (fault.faint) continue;
            const Diagnosis result = compare(withoutRecord(fault.reference, false), withoutRecord(fault.name, false));
            VERIFY_THAT(!result.suspects.empty(), "fault {}", fault.name);
            QCOMPARE(instructionOf(result.target, result.suspects[0].op), fault.instruction);
            QCOMPARE(result.suspects[0].basis, Suspect::Basis::Growth);
        }
    }

    void roundingAloneMakesNoSuspect() {
        int turn = 0;
        for (const std::string name : {"cnn-fp16", "cnn-int8", "cnn-xnnpack", "cnn-xnnpack-per-op", "cnn-xnnpack-int8",
                                       "cnn-vulkan", "cnn-vulkan-fp16", "gpt-fp16", "gpt-bf16"}) {
            const std::string reference = name.substr(0, 4) + "fp32";
            for (int way = 0; way < turns(3); ++way, ++turn) {
                const Diagnosis result = turn % 3 == 0   ? between(reference, name)
                                         : turn % 3 == 1 ? between(name, reference)
                                                         : compare(withoutRecord(reference), withoutRecord(name));
                VERIFY_THAT(result.suspects.empty(), "{}: {}", name, suspectsOf(result).toStdString());
            }
        }
        QCOMPARE(between("cnn-fp32", "cnn-fp16").reason, Reason::Noise);
    }

    void aPassCanNameAnOpWhereTheProgramsDiffer() {
        for (const Diagnosis& result : {between("gpt-fp32", "gpt-tanh-gelu"), between("gpt-tanh-gelu", "gpt-fp32")}) {
            QCOMPARE(result.verdict(), Verdict::Pass);
            QCOMPARE(suspectsOf(result), "56 arguments");
            QVERIFY(contains(result.suspects[0].cause.evidence, "tanh"));
        }
    }

    void aFaultInTheReferenceIsSaidToBeThere() {
        const Diagnosis result = between("01", "cnn-fp32");
        QCOMPARE(suspectsOf(result), "4 channel");
        QVERIFY(result.suspects[0].inReference);
        QVERIFY(!between("cnn-fp32", "01").suspects[0].inReference);
    }

    void aRunThatStoppedFails() {
        const Diagnosis result = between("cnn-fp32", "failed-run");
        QCOMPARE(result.verdict(), Verdict::Fail);
        QCOMPARE(suspectsOf(result), "7 failed");
        QCOMPARE(between("failed-run", "cnn-fp32").verdict(), Verdict::NothingCompared);
    }

    void comparingNothingNeverPasses() {
        const StudyHandle cut =
            altered("cnn-fp32", "debug_output.bin", [](std::string& bytes) { bytes.resize(bytes.size() / 2); });
        for (const Diagnosis& result : {between("cnn-timing-a", "cnn-timing-b"), between("cnn-fp32", "cnn-timing-a"),
                                        between("cnn-timing-a", "cnn-fp32"), between("cnn-fp32-one-case", "01"),
                                        compare(study("cnn-fp32"), cut), verify(study("cnn-fp32-moved"))}) {
            QCOMPARE(result.verdict(), Verdict::NothingCompared);
            QVERIFY(!result.shortfall.empty());
        }
    }

    void outputsAloneDecideAVerdict() {
        const Diagnosis result = between("cnn-fp32", "cnn-outputs-only");
        QCOMPARE(result.verdict(), Verdict::Pass);
        QVERIFY(result.suspects.empty());
    }
};

ETSCOPE_TEST(TestCompare)
#include "test_compare.moc"
