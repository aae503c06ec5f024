#include <QTest>

#include "core/compare/score_outputs.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/text/vocabulary.h"
#include "core/report/tokens_report.h"
#include "core/session/selection.h"
#include "tests/support/cases.h"
#include "tests/support/command.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

class TestTokens : public QObject {
    Q_OBJECT

    /// One of the samples, as a case is named.
    static QString story(const char* name) { return QString("../../../resources/sample/story-") + name; }

    static double errorOfLayer(const Generation& generation, int step, const std::string& name) {
        const SpillVector<LayerError>& layers = generation.steps[step].runs->tokens->layers;
        const auto found = std::ranges::find(layers, name, &LayerError::layer);
        return found == layers.end() ? NAN : found->error;
    }

    /// The first cache among the tensors of the target's first op of that name.
    static TensorChoice cacheAt(const QString& reference, const QString& target, const std::string& op, int run) {
        const DocumentHandle document = loadDocument(
            {Comparison::Kind::Captures, caseRequest(reference), caseRequest(target)}, nullptr, Progress::ignored());
        const auto row = std::ranges::find(document->rows, op, &OpRow::name) - document->rows.begin();
        const SelectionHandle selection =
            describeSelection(document, static_cast<int>(row), Progress::ignored(), RunId(run));
        for (const TensorChoice& choice : selection->tensors) {
            if (choice.name.starts_with("cache ")) return choice;
        }
        return {};
    }

private slots:
    void eachKindOfTokenizerGivesTheSameText() {
        for (const Path& path : filesIn(dataPath("tokenizers"))) {
            const Vocabulary vocabulary(mapFile(path)->bytes());
            std::string text;
            for (int token = 0; token < 4; ++token) text += *vocabulary.bytesOf(token);
            QCOMPARE(text, "the the\né");
            QVERIFY(!vocabulary.bytesOf(7));
        }
    }

    void aTokenIsQuotedSoThatAllOfItShows() {
        const Vocabulary vocabulary(mapFile(dataPath("tokenizers/byte-level.json"))->bytes());
        std::vector<std::string> texts;
        for (int token = 1; token < 7; ++token) texts.push_back(quotedToken(*vocabulary.bytesOf(token)));
        QCOMPARE(join(texts, " "), "\" the\" \"\\n\" \"é\" \"\\xe2\\x80\" \"\\u202e<b>\\\"\" \"<|end|>\"");
        QCOMPARE(quotedToken("\x1b[0m"), "\"\\x1b[0m\"");
        QVERIFY(quotedToken(std::string(500, 'a')).ends_with("a\"…"));
    }

    void aFileThatIsNoTokenizerSaysWhy() {
        const auto read = [](const std::string& vocabulary) {
            return Vocabulary(asBytes("{\"model\": {\"vocab\": " + vocabulary + "}}"));
        };
        VERIFY_FAILS(Vocabulary(asBytes("IQ== 0\n")), "tiktoken");
        VERIFY_FAILS(Vocabulary(asBytes("{\"the\": 0}")), "no model.vocab");
        VERIFY_FAILS(read("{\"a\": 0, \"b\": 0}"), "two tokens with the id 0");
        VERIFY_FAILS(read("{\"a\": 99999999999}"), "its token \"a\" has no id");
        VERIFY_FAILS(read("[\"a\"]"), "not a token with a score");
    }

    void anotherModelsTokenizerIsNotUsed() {
        const TempFolder target(samplePath("story-4bit"));
        target.write("tokenizer.json", contentOf(dataPath("tokenizers/unigram.json")));
        const Diagnosis found = verify(openStudy({target.path()}));
        QVERIFY(!found.vocabulary);
        VERIFY_CONTAINS(findingOf(found.findings, FindingCode::UnusableTokenizer).message,
                        "4 tokens and the logits have 93");
        const Result named = run("verify &story-4bit --tokenizer %tokenizers/unigram.json");
        QCOMPARE(named.status, 2);
        VERIFY_CONTAINS(named.err, "unigram.json: it has 4 tokens");
        VERIFY_CONTAINS(run("verify &story-4bit --tokenizer &story-float/tokenizer.json").out, "\"One day a\"");
    }

    void theMapShowsWhereAndWhenTheErrorEnters() {
        const Diagnosis result = comparedCases(story("float"), story("window"));
        const Generation generation(result);
        // The mask hides the first token from position 6 on, which the fifth run is fed.
        QCOMPARE(generation.firstBad, 4);
        QCOMPARE(generation.answer, 4);
        VERIFY_CONTAINS(headline(result), "The logits differ in 11 of 15 steps, first in step 4 (position 6).");
        QCOMPARE(errorOfLayer(generation, 3, "layers.1.attention"), 0);
        QVERIFY(errorOfLayer(generation, 4, "layers.1.attention") > 0.01);
        QCOMPARE(errorOfLayer(generation, 14, "layers.0.attention"), 0);
        QCOMPARE(suspectSource(result, result.suspects.at(0)).module, "layers.1.attention");
        QCOMPARE(layerOf("model.layers.12.mlp.up"),
                 (std::array<std::string, 2>{"model.layers.12.mlp", "model.layers.12"}));
    }

    void theFiguresOfEachStepAreThoseOfItsLogits() {
        const Diagnosis result = comparedCases(story("float"), story("4bit"));
        const JsonDocument document = json("compare &story-float &story-4bit");
        const Json tokens = document.root()["tokens"];
        const std::vector<Json> steps = tokens["steps"].items();
        QCOMPARE(steps.size(), 15U);
        double sum = 0;
        double agreeing = 0;
        for (std::size_t i = 0; i < steps.size(); ++i) {
            const TensorPair& logits = result.runs[i].outputs[0].tensors;
            const std::array sides = {logits.reference.values(), logits.target.values()};
            std::array<double, 2> totals{};
            for (const Side side : bothSides) {
                for (const double score : sides[side]) totals[side] += std::exp(score);
            }
            double kl = 0;
            for (std::size_t at = 0; at < sides[0].size(); ++at)
                kl += std::exp(sides[0][at]) / totals[0] *
                      (sides[0][at] - sides[1][at] + std::log(totals[1] / totals[0]));
            QVERIFY(std::abs(steps[i]["kl"].number().value_or(NAN) - kl) < 1e-9);
            const auto best = [&](Side side) { return std::ranges::max_element(sides[side]) - sides[side].begin(); };
            QVERIFY(steps[i]["target"]["choices"].items().at(0)["token"].integer() == best(Target));
            sum += kl;
            agreeing += best(Reference) == best(Target) ? 1 : 0;
        }
        QVERIFY(std::abs(tokens["mean_kl"].number().value_or(NAN) - sum / 15) < 1e-9);
        QCOMPARE(tokens["top1"].number().value_or(NAN), agreeing / 15);
        QCOMPARE(steps[13]["reference"]["choices"].items().at(0)["text"].text(), " den");
    }

    void tokensAreReadBackFromTheEmbedding() {
        const Diagnosis result = comparedCases(story("float"), story("astray"));
        const Generation generation(result);
        const Feed& prompt = generation.steps.at(0).runs->tokens->fed[Target];
        QVERIFY(prompt.inferred);
        QCOMPARE(feedText(result, prompt), "\"One day a\"");
        QCOMPARE(feedText(result, generation.steps[4].runs->tokens->fed[Target]), "\" bee\"");

        const TempFolder plain(samplePath("story-float"));
        plain.write("model.pte", asText(openStudy({plain.path()})->capture->bundle->program));
        plain.remove("model.bpte");
        const StudyHandle unbundled = openStudy({plain.path()});
        const Feed again = FeedReader().read(unbundled->graph(RunId(0)));
        QVERIFY(again.inferred && again.tokens == prompt.tokens);
    }

    void nothingIsBlamedOnceTheSidesAreFedDifferently() {
        const Diagnosis result = comparedCases(story("window"), story("astray"));
        const Generation generation(result);
        QCOMPARE(generation.parted, 4);
        QCOMPARE(generation.counted, 4);
        VERIFY_CONTAINS(headline(result), "From step 4 on the sides seem to have had different inputs");
        // The masks differ too, but that shows only after the sides have parted.
        QCOMPARE(result.suspects.size(), 0U);
        QCOMPARE(countOf(result.findings, FindingCode::DifferentInputs), 1);

        // Step 5 is fed the same token on both sides, but not after the same ones.
        const Diagnosis later = comparedCases(story("window"), story("astray"), {.referenceRun = 5, .targetRun = 5});
        VERIFY_CONTAINS(headline(later), "already in step 4");
        QCOMPARE(later.suspects.size(), 0U);
        VERIFY_CONTAINS(headline(comparedCases("llm/fp32", "llm/bug-position")),
                        "input_pos is 6 where the reference has 5");
    }

    void aPackedEmbeddingIsNoOtherOperator() {
        // With no inputs and no ETRecord, the embedding cannot be replayed, and is matched only by its place.
        const TempFolder bare(samplePath("story-astray"));
        bare.remove("etrecord.bin");
        const Diagnosis result = compare(openStudy({samplePath("story-float")}), openStudy({bare.path()}));
        QVERIFY(result.runs.at(0).sameInputs());
        QCOMPARE(std::ranges::count(result.suspects, Suspect::Basis::Program, &Suspect::basis), 0);
    }

    void limitsOnScoresTakeThePlaceOfTheTolerance() {
        const std::string command = "compare &story-float &story-4bit --no-suspects ";
        QCOMPARE(run(command + "--max-kl 0.05 --min-top1 0.85").status, 0);
        QCOMPARE(run(command + "--max-kl 0.05 --atol 0.001").status, 1);
        QCOMPARE(run(command + "--min-top1 95").status, 2);
        const Result diverging = run(command + "--max-kl 0.03");
        QCOMPARE(diverging.status, 1);
        VERIFY_CONTAINS(diverging.out, "in 1 of 15 steps, first in step 3 (position 5): KL is 0.03");
        const Result flipping = run(command + "--min-top1 0.9");
        QCOMPARE(flipping.status, 1);
        VERIFY_CONTAINS(flipping.out, "in 2 of 15 steps, first in step 0 (position 0): top-1 agrees at 87%");

        Diagnosis result = comparedCases(story("float"), story("4bit"), {.tolerance = {.maxKl = 0.05}});
        QCOMPARE(result.verdict(), Verdict::Pass);
        QVERIFY(withTolerance(result, {}).outputsFail());
    }

    void aLimitPassesNothingThatItCouldNotJudge() {
        const Result parted = run("compare &story-float &story-astray --max-kl 1");
        QCOMPARE(parted.status, 2);
        VERIFY_CONTAINS(parted.err, "fed differently from step 4 on");
        QCOMPARE(run("compare &story-float &story-astray --max-kl 0.001").status, 1);
        const Result images = run("compare %tensors/ref.npy %tensors/ref.npy --max-kl 1");
        QCOMPARE(images.status, 2);
        VERIFY_CONTAINS(images.err, "no output has the shape of scores");
    }

    void rulesSetTheLimits() {
        const TempFolder folder;
        const auto with = [&](const std::string& text) {
            return run("compare &story-float &story-4bit --no-suspects --device phone --rules",
                       folder.write("rules.yaml", text));
        };
        QCOMPARE(with("tolerance: {max-kl: 0.05}\nrules: []").status, 0);
        QCOMPARE(with("tolerance: {max-kl: 0.05, min-top1: 0.9}\nrules: []").status, 1);
        QCOMPARE(
            with("tolerance: {min-top1: 0.9}\nrules: [{device: phone, action: tolerance, min-top1: 0.8, reason: r}]")
                .status,
            0);
        QCOMPARE(with("rules: [{device: other, action: tolerance, max-kl: 1, reason: r}]").status, 1);
        VERIFY_CONTAINS(with("tolerance: {min-top1: 90}\nrules: []").err, "line 1: min-top1 must be a share");
        VERIFY_CONTAINS(with("rules: [{op: add, action: tolerance, max-kl: 1, reason: r}]").err, "cannot name an op");
    }

    void topOneIsSpokenOfOnlyForScores() {
        VERIFY_CONTAINS(run("compare @gpt-fp32 @gpt-bf16 --preset backend").out, "as scores: top-1");
        VERIFY_CONTAINS(run("compare @cnn-fp32 @cnn-xnnpack-int8").out, "as scores: top-1");
        QVERIFY(!contains(run("compare %tensors/layers-cpu.pt %tensors/layers-gpu.pt").out, "top-1"));

        VERIFY_CONTAINS(run("compare @cnn-fp32 @02 --no-suspects").out, "differ. The top choice is 2 and not 5.");
        QVERIFY(!contains(run("compare @cnn-fp32 @cnn-xnnpack").out, "top choice"));

        // The same model, as if it ended at its last norm.
        const StudyHandle whole = openStudy(caseRequest(story("float")));
        Graph graph = whole->graph(RunId(1));
        const auto isScores = [&] {
            OutputPair output{{graph.values[graph.outputs[0]].tensor, graph.values[graph.outputs[0]].tensor}};
            output.tensors.measure({});
            measureScores(output, nullptr, 0, graph);
            return output.isScores();
        };
        QVERIFY(isScores());
        for (const Node& node : graph.nodes) {
            if (node.op == "native_layer_norm") graph.outputs[0] = node.outputs[0];
        }
        QVERIFY(!isScores());
    }

    void probabilitiesAreNotPutThroughASecondSoftmax() {
        const StudyHandle any = study("cnn-fp32");
        OutputPair output{{Tensor::owning(DType::Float64, {2}, std::vector{0.9, 0.1}),
                           Tensor::owning(DType::Float64, {2}, std::vector{0.5, 0.5})}};
        output.tensors.measure({});
        measureScores(output, nullptr, 0, Graph::bare(*any->capture, any->capture->runs[0]));
        QCOMPARE(output.agreement.value_or(Agreement()).kl, 0.9 * std::log(0.9 / 0.5) + 0.1 * std::log(0.1 / 0.5));
    }

    void savedLayersHaveAFirstBadOne() {
        const auto first = [](const std::string& reference, const std::string& target) {
            return std::string(json("compare %tensors/layers-cpu." + reference + " %tensors/layers-gpu." + target)
                                   .root()["first_bad_layer"]
                                   .text());
        };
        QCOMPARE(first("pt", "pt"), "mixer");
        QCOMPARE(first("safetensors", "pt"), "mixer");
        VERIFY_CONTAINS(run("compare %tensors/layers-cpu.safetensors %tensors/layers-gpu.safetensors").out,
                        "By name the first bad one is blocks.1 (SNR 20.0 dB), but these files do not keep the order");
    }

    void aCacheIsComparedPositionByPosition() {
        // One side has the custom attention op, whose cache has its axes in another order and is never logged.
        const TensorChoice healthy = cacheAt("llm/fp32", "llm/sdpa", "custom_sdpa", 4);
        QCOMPARE(healthy.tensors.target.shape(), Shape({7, 8}));
        QVERIFY(healthy.tensors.target.isSimulated() && healthy.tensors.diff.passes());

        const TensorChoice lost = cacheAt("llm/sdpa", "llm/bug-cache-lost", "index_put", 4);
        QCOMPARE(lost.tensors.diff.mismatches, 6 * 8);
        QCOMPARE(lost.tensors.target.at(6 * 8), lost.tensors.reference.at(6 * 8));
    }

    /// The 4-bit embedding replaced an op of the ETRecord's, so only its shape ties its result to the partition that
    /// reads it, and the record and the program have different lengths along the dynamic axis.
    void aPartitionsInputIsTiedAlongADynamicAxis() {
        const Diagnosis result = replayedCase(story("4bit"));
        QCOMPARE(result.suspects.size(), 0U);
        QCOMPARE(result.coverage().replayed, result.coverage().total);
        const Graph graph = result.target->graph(RunId(0));
        const auto embedding = std::ranges::find(graph.nodes, "embedding_4bit", &Node::op);
        const auto readers = graph.flow->readersOf(embedding->outputs[0]);
        QCOMPARE(embedding->source->module, "tok_embeddings");
        QVERIFY(readers.size() == 1 && graph.nodes[readers[0].first].inner);
    }

    void aNormsUnusedMeanDoesNotStandForIt() {
        const Diagnosis result = comparedCases(story("float"), story("4bit"));
        const auto norm = std::ranges::find_if(result.ops, [](const OpPair& op) { return op.tensors.size() == 3; });
        QVERIFY(norm != result.ops.end() && norm->tensors[1].unread);
        QCOMPARE(norm->worst()->slot, 0);
    }
};

ETSCOPE_TEST(TestTokens)
#include "test_tokens.moc"
