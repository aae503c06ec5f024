#include "core/devices/tosa_naming.h"
#include "core/formats/tensors/npy.h"
#include "core/replay/inner_replay.h"
#include "tests/support/bare.h"
#include "tests/support/examined.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

/// tests/tools/make_tosa_fixtures.py ran these exports on Arm's reference model.
class TestTosa : public QObject {
    Q_OBJECT

    using Status = StageCheck::Status;

    static Path pathOf(const std::string& name) { return dataPath("tosa/" + name); }

    static NamedTensors withoutVela(const MappedFile& /*graph*/, const std::vector<std::string>& /*flags*/) {
        fail("There is no Vela.");
    }

    static void copyExport(const std::string& name, const Path& folder) {
        std::filesystem::copy(pathOf(name), folder, std::filesystem::copy_options::recursive);
    }

    /// Each value that a backend logged, with its place and layout.
    static std::string innerValuesOf(const Dump& dump) {
        std::string text;
        for (const DumpValue& value : dump.blocks.back().values) {
            if (!value.backendId.empty())
                text += fmt::format("{} {} {}\n", value.backendId, value.offset, formatList(value.tensor.strides()));
        }
        return text;
    }

    /// The dump of the 16-bit model with TOSA's names, after those have been changed for the ETRecord's.
    static Dump renamed(const FileHandle& buffer) {
        const CaptureHandle capture = loadCapture({pathOf("rsqrt")});
        const std::vector<TosaPartition> partitions = pairTosaGraphs(*capture, 0, withoutVela);
        Dump dump = readDump(mapFile(pathOf("unnamed/rsqrt.etdp"))->bytes());
        TosaNaming(*capture, 0, partitions).rename(dump.blocks.back(), buffer);
        return dump;
    }

    /// Copies the capture of the 16-bit model, with so many steps added to every other output.
    static void writeShifted(const Path& folder, int steps) {
        copyExport("rsqrt", folder);
        const SpillVector<DumpValue> values = readDump(mapFile(folder / "etdump.etdp")->bytes()).blocks.back().values;
        const Graph graph = openStudy({pathOf("rsqrt")})->graph(RunId(0));
        const auto step = static_cast<float>(graph.values[graph.outputs[0]].quantisationStep);
        std::string buffer(asText(mapFile(pathOf("rsqrt/debug_output.bin"))->bytes()));
        const auto shift = [&]<typename Number>(const DumpValue& value, Number amount) {
            for (std::int64_t i = 0; i < value.tensor.count(); i += 2) {
                char* place = &buffer[value.offset + i * sizeof(Number)];
                const Number shifted = load<Number>(reinterpret_cast<const std::uint8_t*>(place)) + amount;
                std::memcpy(place, &shifted, sizeof shifted);
            }
        };
        // The dump ends with the call's output, the dequantised one, and the method's.
        shift(values.end()[-3], static_cast<std::int16_t>(steps));
        shift(values.end()[-2], static_cast<float>(steps) * step);
        shift(values.end()[-1], static_cast<float>(steps) * step);
        writeFile(folder / "debug_output.bin", buffer);
    }

    /// The same as a board would record it.
    static void writeBoard(const Path& folder, int steps) {
        writeShifted(folder, steps);
        std::filesystem::remove(folder / "run.json");
        Dump dump = readDump(mapFile(pathOf("rsqrt/etdump.etdp"))->bytes());
        std::erase_if(dump.blocks.back().values, [](const DumpValue& value) { return !value.backendId.empty(); });
        writeFile(folder / "etdump.etdp", writeDump(dump));
    }

private slots:
    void aGraphIsPairedOnlyByWhatVelaMadeOfIt() {
        const auto paired = [](const Path& folder, const VelaCompiler& compile) {
            return pairTosaGraphs(*loadCapture({folder}), 0, compile).size();
        };
        QCOMPARE(paired(pathOf("rsqrt"), withoutVela), 1U);
        VERIFY_FAILS(paired(pathOf("twins"), withoutVela), "only Vela can tell which TOSA graph");
        const FileHandle kept = mapFile(pathOf("twins/intermediates/output/out_vela.npz"));
        const auto asLastPartition = [&](auto&&...) { return readNpz(kept->bytes()); };
        VERIFY_FAILS(paired(pathOf("twins"), asLastPartition), "Vela does not make the commands and weights of");

        const TempFolder folder;
        copyExport("rsqrt", folder / "export");
        std::filesystem::remove_all(folder / "export/intermediates");
        VERIFY_FAILS(paired(folder / "export", withoutVela), "there is no .tosa file here");
        std::filesystem::copy(dataPath("arm/u55/intermediates/out.tosa"), folder / "export");
        VERIFY_FAILS(paired(folder / "export", withoutVela), "the .tosa file of #1 is missing");
    }

    void tensorsGetTheNamesOfTheirOps() {
        const std::string named = innerValuesOf(renamed(mapFile(pathOf("rsqrt/debug_output.bin"))));
        QCOMPARE(named, innerValuesOf(readDump(mapFile(pathOf("rsqrt/etdump.etdp"))->bytes())));
        VERIFY_CONTAINS(named, "tosa_table_default ");
    }

    void aTensorThatNothingBearsOutStaysUntied() {
        const auto offsetOf = [](const Dump& dump, const std::string& name) {
            const SpillVector<DumpValue>& values = dump.blocks.back().values;
            const auto found = std::ranges::find(values, name, &DumpValue::backendId);
            return found == values.end() ? -1 : found->offset;
        };
        const Path path = pathOf("rsqrt/debug_output.bin");
        const std::string afterRsqrt = "quantized_decomposed_quantize_per_tensor_default_4";
        const std::int64_t offset = offsetOf(renamed(mapFile(path)), afterRsqrt);
        QVERIFY(offset > 0);
        // Neither the op before it nor the one after it accounts for anything from there on.
        const FileHandle file = mapFile(path);
        std::vector<std::uint8_t> bytes(file->bytes().begin(), file->bytes().end());
        const Dump unnamed = readDump(mapFile(pathOf("unnamed/rsqrt.etdp"))->bytes());
        for (const DumpValue& value : unnamed.blocks.back().values) {
            if (!value.backendId.empty() && value.offset >= offset)
                std::ranges::reverse(std::span(bytes).subspan(value.offset, value.tensor.extent()));
        }
        const Dump dump = renamed(std::make_shared<const MappedFile>(path, bytes));
        QCOMPARE(offsetOf(dump, afterRsqrt), -1);
        QVERIFY(offsetOf(dump, "quantized_decomposed_quantize_per_tensor_default_3") > 0);
    }

    void everyQuantisedResultIsLogged() {
        const Graph graph = openStudy({pathOf("twins")})->graph(RunId(0));
        int results = 0;
        for (const Node& node : graph.nodes) {
            if (!node.inner || !node.is(Trait::Quantises)) continue;
            const ValueId value = node.outputs[0];
            QVERIFY(graph.isLogged(value) && graph.values[value].tensor.quantisation());
            ++results;
        }
        QCOMPARE(results, 6);
    }

    void aHealthyLoweringSaysNothingOfTheNpu() {
        const Diagnosis result = checked({pathOf("twins")});
        VERIFY_THAT(result.verdict() == Verdict::Pass && !result.coverage().isPartial(), "{}", headline(result));
        QCOMPARE(result.stage(Stage::Lowering).status, Status::Clear);
        QCOMPARE(result.stage(Stage::Kernel).status, Status::NotChecked);
        VERIFY_CONTAINS(headline(result), "Arm's reference model");
    }

    void aCoarseTableIsTheLoweringsFault() {
        const Diagnosis result = checked({pathOf("rsqrt")});
        QCOMPARE(result.suspects.size(), 1U);
        const Suspect& suspect = result.suspects[0];
        QCOMPARE(nameOf(*result.target->capture, suspect.op), "aten::rsqrt.default");
        QCOMPARE(suspect.stage, Stage::Lowering);
        QVERIFY(suspect.fromInside && !suspect.tensors.target.isSimulated() && suspect.tensors.diff.fails());
    }

    void someTensOfStepsAreNoFaultIn16Bits() {
        const TempFolder folder;
        writeShifted(folder / "near", 60);
        writeShifted(folder / "far", 70);
        QCOMPARE(checked({folder / "near"}).suspects.size(), 1U);
        QCOMPARE(checked({folder / "far"}).suspects.size(), 2U);
    }

    void aBoardThatLeavesTheReferenceModelIsTheNpusFault() {
        constexpr int steps = 300;
        const TempFolder folder;
        writeBoard(folder / "board", steps);
        const StudyHandle board = openStudy({folder / "board"});
        const std::span given(board->capture->runs[0].outputs);
        const Path outputs = savedIn(folder / "outputs", {given.begin(), given.end()});
        CaptureRequest fromOutputs = requestFor(pathOf("rsqrt/model.bpte"), {}, {outputs / "0.npy"});
        const Diagnosis unsure = compare(openStudy({pathOf("rsqrt")}), openStudy(fromOutputs));
        VERIFY_THAT(unsure.verdict() != Verdict::Pass && unsure.suspects.empty(), "{}", headline(unsure));
        QCOMPARE(countOf(unsure.allFindings, FindingCode::CaseGuessed), 1);
        fromOutputs.testCase = 0;
        for (const StudyHandle& target : {board, openStudy(fromOutputs)}) {
            const Diagnosis result = compare(openStudy({pathOf("rsqrt")}), target);
            VERIFY_THAT(result.verdict() == Verdict::Fail && result.suspects.size() == 1, "{}", headline(result));
            QCOMPARE(result.suspects[0].stage, Stage::Kernel);
            QCOMPARE(nameOf(*target->capture, result.suspects[0].op), "EthosUBackend");
            VERIFY_CONTAINS(result.suspects[0].cause.evidence, "up to 300 steps from what Arm's reference model gives");
        }
    }

    void aBoardThatSharesTheLoweringsFaultIsNotBlamed() {
        const TempFolder folder;
        writeBoard(folder / "board", 1);
        const Diagnosis result = compare(openStudy({pathOf("rsqrt")}), openStudy({folder / "board"}));
        VERIFY_THAT(result.verdict() == Verdict::Pass && result.suspects.empty(), "{}", headline(result));
    }
};

ETSCOPE_TEST(TestTosa)
#include "test_tosa.moc"
