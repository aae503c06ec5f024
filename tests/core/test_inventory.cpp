#include "core/diagnosis/info.h"
#include "core/program/interface.h"
#include "tests/support/bare.h"
#include "tests/support/command.h"
#include "tests/support/program_builder.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

/// What a program says of itself.
class TestInventory : public QObject {
    Q_OBJECT

    static Tensor filled(const Shape& shape, float last) {
        std::vector<float> values(elementCount(shape), 1);
        values.back() = last;
        return Tensor::owning(DType::Float32, shape, std::move(values));
    }

    static MethodBuilder constantMethod(const std::string& name, const std::vector<std::int64_t>& numbers) {
        MethodBuilder method(name);
        for (const std::int64_t number : numbers)
            method.method.outputs.push_back(method.add({.kind = ProgramValue::Kind::Int, .integer = number}));
        return method;
    }

    /// It looks tokens up in one table, and multiplies by another.
    static MethodBuilder languageModel(const Tensor& table, const Tensor& head) {
        MethodBuilder method;
        const int tokens = method.input({DType::Int64, {4}});
        const int rows =
            method.kernel("embedding.out", {method.constant(table), tokens}, {DType::Float32, {4, table.shape()[1]}});
        method.method.outputs = {
            method.kernel("mm.out", {rows, method.constant(head)}, {DType::Float32, {4, head.shape()[1]}})};
        return method;
    }

    static std::vector<std::string> partsOf(const Path& path) {
        std::vector<std::string> parts;
        const Inventory inventory = takeInventory(*loadCapture({path}));
        for (const ProgramPart& part : inventory.methods.at(0).parts)
            parts.push_back(part.backend + " " + part.precision);
        return parts;
    }

    TempFolder folder_;

private slots:
    void portsAndConstantsAreListed() {
        const JsonDocument answer = json("info %cases/bare/llama/model.pte");
        const std::vector<Json> methods = answer.root()["methods"].items();
        const Json tokens = methods.at(0)["inputs"].items().at(0);
        QCOMPARE(tokens["dtype"].text(), "int64");
        QCOMPARE(tokens["shape"].integers(), (Shape{1, 31}));
        QCOMPARE(tokens["dynamic"].boolean(), true);
        QCOMPARE(methods[0]["outputs"].items().at(0)["dynamic"].boolean(), false);
        QCOMPARE(methods.at(4)["name"].text(), "get_vocab_size");
        QCOMPARE(methods[4]["value"].integer(), 256);
        QCOMPARE(methods.at(5)["value"].boolean(), true);
        const std::string text = run("info %cases/bare/llama/model.pte").out;
        VERIFY_CONTAINS(text, "planned for input 0 at [1, 31]");
        VERIFY_CONTAINS(text, "llama::custom_sdpa.out");
        VERIFY_CONTAINS(run("info &downloaded/model.pte").out, "float32[1, 3, 32, 32], channels-last");
    }

    void eachPartHasItsRealPrecision() {
        QCOMPARE(partsOf(barePath("llama/model.pte")).at(0), "XnnpackBackend dynamic int8, int4 weights");
        QCOMPARE(partsOf(barePath("int8/model.pte")).at(0), "XnnpackBackend int8");
        QCOMPARE(partsOf(capturePath("cnn-vulkan-fp16")).at(0), "VulkanBackend float16");
        // Portable kernels between quantisers work on floats.
        QCOMPARE(partsOf(capturePath("cnn-int8")).at(0), " float32, int8 weights");
    }

    void theWeightsAreMostOfTheFile() {
        for (const Path& path : {barePath("llama/model.pte"), capturePath("cnn-fp32"), capturePath("cnn-xnnpack")}) {
            const CaptureHandle capture = loadCapture({path});
            std::uint64_t total = 0;
            for (const auto& entry : takeInventory(*capture).bytesByFormat()) total += entry.second;
            const std::uint64_t file = capture->program->bytes.size();
            VERIFY_THAT(total < file && 3 * total > file, "{}: {} of {}", path.string(), total, file);
        }
    }

    void aNameThatPromisesIntegersIsHeldToThat() {
        const auto warnings = [&](const std::string& name, const char* source) {
            const Path path = folder_.write(name, contentOf(barePath(source) / "model.pte"));
            return countOf(infoOf(openStudy({path})).health.findings, FindingCode::NotQuantised);
        };
        QCOMPARE(warnings("net_int8.pte", "gelu"), 1);
        QCOMPARE(warnings("point80.pte", "gelu"), 0);
        QCOMPARE(warnings("net_int8.pte", "int8"), 0);
    }

    void aWeightThatIsStoredTwiceIsFound() {
        const Path path =
            folder_.write("tied.pte", buildProgram({languageModel(filled({32, 32}, 2), filled({32, 32}, 2))}));
        const CaptureInfo info = infoOf(openStudy({path}));
        QCOMPARE(info.inventory->duplicateBytes(), 4096U);
        VERIFY_CONTAINS(findingOf(info.health.findings, FindingCode::DuplicateWeights).message, "#0 embedding, #1 mm");
        const Path apart =
            folder_.write("apart.pte", buildProgram({languageModel(filled({32, 32}, 2), filled({32, 32}, 3))}));
        QVERIFY(takeInventory(*loadCapture({apart})).duplicates.empty());
    }

    void weightsMustBeFiniteButMasksNeedNot() {
        for (const float bad : {NAN, INFINITY}) {
            const Diagnosis result = checked(
                {folder_.write("bad.pte", buildProgram({languageModel(filled({8, 4}, 1), filled({4, 8}, bad))}))});
            QCOMPARE(result.verdict(), Verdict::Fail);
            VERIFY_CONTAINS(result.error()->message, "A weight of #1 mm, float32[4, 8], holds 1");
            VERIFY_CONTAINS(result.error()->message, "the first at [3, 7]");
        }
        MethodBuilder masked;
        const Tensor layout(DType::Float32, {4, 4});
        masked.method.outputs = {
            masked.kernel("add.out", {masked.input(layout), masked.constant(filled({4, 4}, -INFINITY))}, layout)};
        QVERIFY(!checked({folder_.write("mask.pte", buildProgram({masked}))}).error());
    }

    void endTokensAndTheTokenizerMustFit() {
        const MethodBuilder model = languageModel(filled({8, 4}, 1), filled({4, 8}, 1));
        const auto with = [&](const std::vector<std::int64_t>& ends) {
            return CaptureRequest{folder_.write("lm.pte", buildProgram({model, constantMethod("get_eos_ids", ends)}))};
        };
        QVERIFY(!checked(with({7})).error());
        VERIFY_CONTAINS(checked(with({2, 8})).error()->message,
                        "get_eos_ids gives [8], and the model has only 8 tokens");

        const auto tokenizerOf = [&](int size) {
            std::vector<std::string> entries;
            entries.reserve(size);
            for (int id = 0; id < size; ++id) entries.push_back(fmt::format("\"t{0}\": {0}", id));
            return folder_.write("words.json",
                                 "{\"added_tokens\": [{\"id\": 2, \"content\": \"</s>\"}], \"model\": {\"vocab\": {" +
                                     join(entries, ",") + "}}}");
        };
        const auto mismatch = [&](int size, std::int64_t end) {
            CaptureRequest request = with({end});
            request.files.tokenizer = tokenizerOf(size);
            return findingOf(checked(request).allFindings, FindingCode::TokenizerMismatch).message;
        };
        VERIFY_CONTAINS(mismatch(8, 2), "not among the findings");
        VERIFY_CONTAINS(mismatch(9, 2), "it has 9 tokens and the model has 8");
        VERIFY_CONTAINS(mismatch(8, 3), "the ordinary token \"t3\"");
    }

    void aLoneDataFileOpens() {
        const TempFolder alone;
        const Path path = alone.write("weights.ptd", buildTensorData({{"linear.weight", filled({2, 3}, 1)}}));
        const Result result = run("info", path);
        QCOMPARE(result.status, 0);
        VERIFY_CONTAINS(result.out, "linear.weight  float32[2, 3]");
    }

    void anotherKindOfFileIsCalledThat() {
        for (const char* name : {"tensors/out.pt", "tensors/out-legacy.pt"})
            VERIFY_FAILS(loadCapture({folder_.write("model.pte", contentOf(dataPath(name)))}), "but a PyTorch file");
        VERIFY_FAILS(loadCapture({folder_.write("model.pte", contentOf(dataPath("tensors/out.safetensors")))}),
                     "safetensors");
        VERIFY_FAILS(loadCapture({folder_.write("model.pte", "version https://git-lfs.github.com/spec/v1\n")}),
                     "Git LFS");
    }
};

ETSCOPE_TEST(TestInventory)
#include "test_inventory.moc"
