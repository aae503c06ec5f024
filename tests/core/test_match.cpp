#include <QTest>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/match/sequence.h"
#include "tests/support/answers.h"
#include "tests/support/chain_model.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"
#include "tests/support/turns.h"

using namespace etscope;
using namespace etscope::test;

namespace {

using Keys = std::vector<std::uint64_t>;
const CompareOptions firstGraph{.referenceRun = 0, .targetRun = 0, .findSuspects = false};

const OpPair* pairOf(const Diagnosis& result, int reference, int target) {
    const auto found = std::find_if(result.ops.begin(), result.ops.end(), [&](const OpPair& op) {
        return instructionOf(result.reference, op.reference) == reference &&
               instructionOf(result.target, op.target) == target;
    });
    return found == result.ops.end() ? nullptr : &*found;
}

/// 0: the dump alone; 1: with the program; 2: with the record too.
StudyHandle withParts(const std::string& name, int parts) {
    return parts == 2 ? study(name) : withoutRecord(name, parts == 1);
}

int longestCommon(const Keys& a, const Keys& b) {
    std::vector<int> row(b.size() + 1);
    for (const std::uint64_t key : a) {
        const std::vector<int> above = row;
        for (std::size_t j = 0; j < b.size(); ++j)
            row[j + 1] = key == b[j] ? above[j] + 1 : std::max(row[j], above[j + 1]);
    }
    return row.back();
}

bool isCommonSubsequence(const Keys& a, const Keys& b, const std::vector<std::pair<int, int>>& pairs) {
    std::pair last(-1, -1);
    for (const auto& [i, j] : pairs) {
        if (i <= last.first || j <= last.second || a.at(i) != b.at(j)) return false;
        last = {i, j};
    }
    return true;
}

}  // namespace

class TestMatch : public QObject {
    Q_OBJECT

private slots:
    void backendsAndQuantisationMatchAsKnown() {
        const JsonDocument truth = readAnswers("expected/alignment.json");
        std::vector<std::string> failures;
        for (const auto& [name, ops] : truth.root().members()) {
            for (int parts = 0; parts < 9; ++parts) {
                const Diagnosis result =
                    compare(withParts("cnn-fp32", parts / 3), withParts(std::string(name), parts % 3), firstGraph);
                const std::string label = fmt::format("{} with parts {} and {}", name, parts / 3, parts % 3);
                for (const auto& [key, targets] : ops.members()) {
                    const int reference = std::stoi(std::string(key));
                    const std::vector<Json> choices = targets.items();
                    if (std::none_of(choices.begin(), choices.end(),
                                     [&](Json target) { return pairOf(result, reference, wholeNumber(target)); }))
                        failures.push_back(fmt::format("{}: #{} is not matched", label, reference));
                }
                for (const OpPair& op : result.ops) {
                    if (op.relativeError() > 1)
                        failures.push_back(fmt::format("{}: #{} has an unrelated match", label, op.reference.step));
                }
            }
        }
        VERIFY_THAT(failures.empty(), "{}", join(failures, "\n"));
    }

    void insertedCastsShiftNothing() {
        const JsonDocument truth = readAnswers("expected/pairs.json");
        for (int parts = 0; parts < 9; ++parts) {
            const Diagnosis result =
                compare(withParts("gpt-fp32", parts / 3), withParts("gpt-fp16", parts % 3), firstGraph);
            for (const Json row : truth.root()["gpt-fp32 gpt-fp16"].items()) {
                VERIFY_THAT(pairOf(result, wholeNumber(row["reference"]), wholeNumber(row["target"])), "parts {}: #{}",
                            parts, wholeNumber(row["reference"]));
            }
        }
    }

    void aFoldedConvolutionMatchesTheBatchNorm() {
        const Diagnosis result = compare(study("cnn-fp32"), study("cnn-int8"), firstGraph);
        const OpPair* folded = pairOf(result, 7, 28);
        QVERIFY(folded && folded->folded);
        QVERIFY(folded->relativeError() < 0.1);
        QVERIFY(!pairOf(result, 6, 28));
        for (const OpRef op : result.unmatched[0]) QVERIFY(instructionOf(result.reference, op) != 6);
    }

    void theBasisSaysWhatWasKnown() {
        const auto basis = [](const StudyHandle& a, const StudyHandle& b, int reference, int target) {
            const Diagnosis result = compare(a, b, firstGraph);
            const OpPair* op = pairOf(result, reference, target);
            return op ? QString(std::string(nameOf(op->basis)).c_str()) : "none";
        };
        QCOMPARE(basis(study("cnn-fp32"), study("cnn-fp16"), 4, 4), "instruction");
        QCOMPARE(basis(study("cnn-fp32"), study("cnn-xnnpack"), 19, 1), "handle");
        QCOMPARE(basis(withParts("cnn-fp32", 1), withParts("cnn-int8", 1), 7, 28), "dataflow");
        QCOMPARE(basis(withParts("cnn-fp32", 0), withParts("cnn-int8", 0), 7, 28), "order");
    }

    void aShapeMismatchIsAResultOfItsOwn() {
        CompareOptions options = firstGraph;
        options.manualMatches = {{0, 19}};
        const Diagnosis result = compare(study("cnn-fp32"), study("cnn-fp16"), options);
        const OpPair* op = pairOf(result, 0, 19);
        QVERIFY(op);
        QCOMPARE(op->tensors[0].diff.status, TensorDiff::Status::ShapeMismatch);
        QVERIFY(op->tensors[0].diff.fails());
        QVERIFY(std::isnan(op->tensors[0].diff.mse));
    }

    void theUserCanMatchAndUnmatch() {
        CompareOptions options = firstGraph;
        options.manualMatches = {{2, 3}, {10, 10, false}};
        const Diagnosis result = compare(study("cnn-fp32"), study("cnn-fp32-moved"), options);
        const OpPair* chosen = pairOf(result, 2, 3);
        QVERIFY(chosen && chosen->basis == MatchBasis::Manual && chosen->relativeError() > 0.1);
        QVERIFY(!pairOf(result, 3, 3));
        QVERIFY(!pairOf(result, 10, 10));
        QCOMPARE(std::ssize(result.unmatched[1]), 1);
        QCOMPARE(instructionOf(result.target, result.unmatched[1][0]), 10);
        options.manualMatches = {{2, 99}};
        QVERIFY_THROWS_EXCEPTION(Error, compare(study("cnn-fp32"), study("cnn-fp16"), options));
    }

    void aBrokenOpIsStillMatched() {
        const StudyHandle clean = study("cnn-xnnpack-per-op");
        const Run& run = clean->capture->runs[0];
        for (const bool keepRecord : {true, false}) {
            const StudyHandle broken = altered(
                "cnn-xnnpack-per-op", "debug_output.bin",
                [&](std::string& bytes) {
                    for (std::size_t step = 7; step < run.steps.size(); ++step)
                        rewrite(bytes, run.outputsOf(run.steps[step])[0], [](auto i, double) { return 50 + i % 7; });
                },
                keepRecord);
            const Diagnosis result = compare(study("cnn-fp32"), broken, firstGraph);
            // Without the record, nothing tells whether the partition ends before or after the ReLU.
            VERIFY_THAT(pairOf(result, 11, 7) || (!keepRecord && pairOf(result, 10, 7)), "record: {}", keepRecord);
        }
    }

    void longGraphsMatchBlockForBlock() {
        for (const bool dataflow : {true, false}) {
            const ChainModel reference({700, false, dataflow});
            const ChainModel target({700, true, dataflow});
            QCOMPARE(blocksMatched(reference, target, align(reference.graph, target.graph).counterparts), 700);
            QCOMPARE(blocksMatched(target, reference, align(target.graph, reference.graph).counterparts), 700);
        }
    }

    void shortSequencesAlignAsALongestCommonSubsequence() {
        Seeded random(1);
        for (int trial = 0; trial < turns(300); ++trial) {
            Keys a(random.between(0, 200));
            Keys b(random.between(0, 200));
            const std::int64_t kinds = random.between(1, 12);
            for (Keys* keys : {&a, &b})
                std::generate(keys->begin(), keys->end(), [&] { return random.between(0, kinds); });
            const auto pairs = alignSequences(a, b);
            QVERIFY(isCommonSubsequence(a, b, pairs));
            QCOMPARE(std::ssize(pairs), longestCommon(a, b));
        }
    }

    void longSequencesWithShortEditsDoToo() {
        Seeded random(2);
        for (int trial = 0; trial < turns(10); ++trial) {
            Keys a(3000);
            std::generate(a.begin(), a.end(), [&] { return random.between(0, 20); });
            Keys b;
            for (std::size_t i = 0; i < a.size(); i += random.uniform() < 0.01 ? random.between(2, 30) : 1) {
                for (auto added = random.uniform() < 0.01 ? random.between(1, 30) : 0; added > 0; --added)
                    b.push_back(random.between(0, 25));
                b.push_back(a[i]);
            }
            const auto pairs = alignSequences(a, b);
            QVERIFY(isCommonSubsequence(a, b, pairs));
            QCOMPARE(std::ssize(pairs), longestCommon(a, b));
        }
    }
};

ETSCOPE_TEST(TestMatch)
#include "test_match.moc"
