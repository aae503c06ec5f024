#include <QTest>
#include <set>

#include "core/compare/op_names.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/xnnpack.h"
#include "core/quant/quant.h"
#include "core/quant/simulated_method.h"
#include "core/report/ops_report.h"
#include "tests/support/cases.h"
#include "tests/support/command.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

/// The graphs that XNNPACK and Vulkan compile. tests/data/compiled/README.md says what each capture holds.
class TestCompiled : public QObject {
    Q_OBJECT

    /// The least SNR that rounding to float16 leaves, in dB.
    static constexpr double ofHalves = 55;

    static Path fixture(const std::string& name) {
        const Path folder = dataPath("compiled/" + name);
        return isFolder(folder) ? folder : Path(folder.string() + ".tar.gz");
    }

    /// Copies the files of a capture, which may lie in an archive, but for its ETRecord.
    static void copyBare(const Path& source, const TempFolder& folder) {
        const CaptureHandle capture = loadCapture({source});
        for (const Path& path : filesIn(capture->folder())) {
            if (path != capture->files.record) folder.write(path.filename(), contentOf(path));
        }
    }

    static StudyHandle bare(const Path& source) {
        const TempFolder folder;
        copyBare(source, folder);
        return openStudy({folder.path()});
    }

    static Diagnosis replayed(const Path& path) { return analyse({Comparison::Kind::Replay, {}, {path}}).diagnosis; }

    static Diagnosis checked(const Path& path) {
        return analyse({Comparison::Kind::Bundled, {}, {path}, {.thorough = true}}).diagnosis;
    }

    /// Every capture of the tests that ran a compiled graph and has an ETRecord.
    static std::vector<Path> recordedCaptures() {
        std::vector<Path> found;
        for (const Path& root : {dataPath(""), samplePath("")}) {
            for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
                if (entry.path().filename() == "etrecord.bin") found.push_back(entry.path().parent_path());
                if (entry.path().extension() != ".gz" || !contains(entry.path().string(), ".tar.gz")) continue;
                std::ranges::copy(foldersIn(entry.path()), std::back_inserter(found));
            }
        }
        std::erase_if(found, [](const Path& path) {
            CaptureHandle capture;
            errorOf([&] { capture = loadCapture({path}); });
            const auto isCompiled = [](const MethodInfo& method) { return !method.compiled.empty(); };
            return !capture || !capture->record || capture->runs.empty() ||
                   std::ranges::none_of(capture->methods, isCompiled);
        });
        std::ranges::sort(found);
        return found;
    }

    /// The first suspect in the words of the program alone: its instruction, its compiled op and its cause.
    static std::string culpritOf(const Diagnosis& diagnosis) {
        if (diagnosis.suspects.empty()) return "none";
        const Suspect& suspect = diagnosis.suspects[0];
        const Graph graph = diagnosis.target->graph(suspect.op.run, Study::Detail::Ops);
        const NodeId node = suspect.op.inner ? graph.flow->find(suspect.op.step, suspect.op.inner) : NodeId();
        return fmt::format("#{} {} {}", instructionOf(diagnosis.target, suspect.op),
                           node && graph.nodes[node].compiled ? graph.nodes[node].compiled->name : "",
                           nameOf(suspect.cause.kind));
    }

    /// Replaces the kind of the first node of a program's first XNNPACK graph that has `kind`.
    static std::string withUnknownKind(const Path& program, std::string_view kind) {
        constexpr char unknownKind = '\xf0';
        const CaptureHandle capture = loadCapture({program});
        std::string blob(asText(capture->program->methods[0].delegates[0].blob));
        const std::string original = blob;
        const std::vector<XnnpackNode> nodes = readXnnpackGraph(asBytes(original)).nodes;
        const auto node = std::ranges::find(nodes, kind, &XnnpackNode::kind);
        for (std::size_t at = 0; at < blob.size(); ++at) {
            if (blob[at] != static_cast<char>(node->code)) continue;
            blob[at] = unknownKind;
            bool hit = false;
            errorOf([&] { hit = readXnnpackGraph(asBytes(blob)).nodes.at(node - nodes.begin()).kind.empty(); });
            if (hit) break;
            blob[at] = original[at];
        }
        return replaced(contentOf(program), original, blob);
    }

private slots:

    void theRecordChangesNeitherTheVerdictNorTheOp() {
        const std::vector<Path> captures = recordedCaptures();
        QVERIFY(captures.size() > 50);
        std::vector<std::string> differences;
        for (const Path& path : captures) {
            const TempFolder folder;
            copyBare(path, folder);
            for (const auto examine : {replayed, checked}) {
                const Diagnosis with = examine(path);
                const Diagnosis without = examine(folder.path());
                // Only a record can say what a pass should have made, and only expected outputs that something is
                // amiss.
                const bool ofPass = with.evidence->lowering.status == Detection::Status::Found ||
                                    with.evidence->exported.status == Detection::Status::Found;
                if (ofPass && !without.comparedAnOutput()) continue;
                if (with.verdict() != without.verdict() || (!ofPass && culpritOf(with) != culpritOf(without)))
                    differences.push_back(fmt::format("{}: {} / {}", path.string(), headline(with), headline(without)));
            }
        }
        VERIFY_THAT(differences.empty(), "{}", join(differences, "\n"));
    }

    void theProgramAloneGivesPyTorchsOutputs_data() {
        QTest::addColumn<double>("snr");
        constexpr double ofFloats = 100;
        for (const char* name :
             {"xnnpack-pointwise", "xnnpack-spatial", "xnnpack-products", "xnnpack-channels-last", "xnnpack-external",
              "xnnpack-1.0", "vulkan-aten", "vulkan-fused", "vulkan-cache", "vulkan-dynamic", "vulkan-1.0"})
            QTest::newRow(name) << ofFloats;
        for (const char* name : {"xnnpack-fp16", "vulkan-fp16"}) QTest::newRow(name) << ofHalves;
        constexpr double ofIntegers = 30;
        for (const char* name : {"xnnpack-int8", "xnnpack-int8-per-tensor", "xnnpack-dynamic-int8", "xnnpack-4bit",
                                 "xnnpack-4bit-odd", "vulkan-weights", "vulkan-int8"})
            QTest::newRow(name) << ofIntegers;
    }
    void theProgramAloneGivesPyTorchsOutputs() {
        QFETCH(double, snr);
        const StudyHandle capture = bare(fixture(QTest::currentDataTag()));
        const SimulatedMethod model(nullptr, capture, 0, {}, Budget());
        QVERIFY(model.gaps().empty());
        const SpillVector<TestCase>& cases = capture->capture->methods[0].suite->cases;
        std::vector<Outputs> outcome(model.runCount());
        const Scenario asItIs;
        const auto keep = [&](const Outcome& each) { outcome[each.run] = each.outputs; };
        model.simulate(model.allRuns(), {&asItIs, 1}, keep, Progress::ignored());
        QCOMPARE(outcome.size(), cases.size());
        for (std::size_t run = 0; run < cases.size(); ++run) {
            SpillVector<BundledValue> expected = cases[run].expected;
            std::erase_if(expected, [](const BundledValue& value) { return !value.tensor.isReal(); });
            QCOMPARE(outcome[run].size(), expected.size());
            for (std::size_t slot = 0; slot < expected.size(); ++slot) {
                const TensorDiff gap = diff(expected[slot].tensor, outcome[run][slot]);
                const bool isHalf = expected[slot].tensor.dtype() == DType::Float16;
                VERIFY_THAT(gap.compared() && gap.snrDb > (isHalf ? ofHalves : snr), "output {} of case {}: {} dB",
                            slot, run, gap.snrDb);
            }
        }
    }

    void aHealthyRunIsJudgedWholeWithNoRecord() {
        for (const char* name : {"pointwise", "spatial", "products", "int8", "int8-per-tensor", "dynamic-int8", "4bit",
                                 "fp16", "channels-last", "dynamic-shapes", "external"}) {
            const Diagnosis result = replay(bare(fixture(fmt::format("xnnpack-{}", name))));
            VERIFY_THAT(result.verdict() == Verdict::Pass && result.coverage().work == 1, "{}: {}", name,
                        headline(result));
        }
    }

    void aFaultOfTheRuntimeIsFoundWithNoRecord() {
        const Diagnosis result = replay(bare(fixture("xnnpack-4bit-odd")));
        QCOMPARE(result.suspects.at(0).stage, Stage::Kernel);
        QCOMPARE(shortName(nameOf(*result.target->capture, result.suspects[0].op)), "linear");
    }

    void aWrongPassIsNamedWhereTheGraphsPart_data() {
        QTest::addColumn<QString>("module");
        QTest::addColumn<QString>("evidence");
        QTest::newRow("compiled/lowering-dropped-relu.tar.gz") << "act"
                                                               << "compiled it as hardtanh";
        QTest::newRow("compiled/lowering-shared-conv.tar.gz") << "conv"
                                                              << "compiled it with other weights";
        QTest::newRow("compiled/lowering-folded-norm.tar.gz") << "fc"
                                                              << "folded batch_norm (norm) into it";
        QTest::newRow("cases/inside/untapped-faulty") << "conv2"
                                                      << "channel 1 of 4";
    }
    void aWrongPassIsNamedWhereTheGraphsPart() {
        QFETCH(QString, module);
        QFETCH(QString, evidence);
        const Diagnosis result = checked(dataPath(QTest::currentDataTag()));
        QCOMPARE(std::ssize(result.suspects), 1);
        QCOMPARE(result.suspects[0].basis, Suspect::Basis::Record);
        QCOMPARE(suspectSource(result, result.suspects[0]).module, module.toStdString());
        VERIFY_CONTAINS(result.suspects[0].cause.evidence, evidence.toStdString());
        QCOMPARE(result.stage(Stage::Lowering).status, StageCheck::Status::Fault);
        QCOMPARE(result.stage(Stage::Kernel).status, StageCheck::Status::Clear);
    }

    void whereNoOutputsDecideBothAreSaid() {
        const Diagnosis result = replayedCase("inside/three-outputs");
        QCOMPARE(result.suspects.at(0).basis, Suspect::Basis::RecordAlone);
        QCOMPARE(suspectSource(result, result.suspects[0]).module, "wv");
        VERIFY_CONTAINS(headline(result), "or else the ETRecord is another export's");
    }

    void aRecordOfOtherWeightsIsLeftOut() {
        const Diagnosis result = checked(fixture("other-weights"));
        QCOMPARE(result.verdict(), Verdict::Pass);
        QVERIFY(!result.target->capture->record);
        VERIFY_CONTAINS(findingOf(result.allFindings, FindingCode::RecordMismatch).message, "only the program gives");
    }

    void aRecordThatDiffersThroughoutNamesNoOp() {
        const CaptureHandle capture = loadCapture({fixture("other-weights")});
        const TempFolder folder;
        const FileHandle bundle = mapFile(capture->files.program);
        folder.write("model.pte", asText(readBundle(bundle->bytes(), bundle).program));
        for (const Path& path : {capture->files.dump, capture->files.buffer, capture->files.record})
            folder.write(path.filename(), contentOf(path));
        const Diagnosis result = replayed(folder.path());
        QCOMPARE(suspectsOf(result), "");
        VERIFY_CONTAINS(findingOf(result.allFindings, FindingCode::RecordDiffers).message, "Either a pass");
    }

    void aRecordOfOtherScalesIsLeftOut() {
        const CaptureHandle capture = loadCapture(caseRequest("defaults/stale-record"));
        QVERIFY(!capture->record);
        VERIFY_CONTAINS(findingOf(capture->findings, FindingCode::RecordMismatch).message, "scale");
        VERIFY_CONTAINS(run("quant %cases/defaults/stale-record").out, "The fault is at relu_1");
    }

    void rowsAreQuantisedOneByOne() {
        const Diagnosis result = checked(fixture("xnnpack-dynamic-int8"));
        QCOMPARE(result.reason, Reason::Noise);
        QVERIFY(result.quantisation()->deviceSnr > 100);
        QVERIFY(result.evidence->noise.coarserBundle);
        QVERIFY(!checked(fixture("xnnpack-4bit")).evidence->noise.coarserBundle);
    }

    void anotherBackendsUncertainTiesAreNotJudged() {
        const Diagnosis result = replayed(fixture("record-lstm"));
        QCOMPARE(suspectsOf(result), "");
        VERIFY_CONTAINS(result.coverage().skipped.at(0).reason, "cannot be tied");
    }

    void aDerivedSizeIsSolvedForItsSymbol() {
        const Diagnosis result = replayed(fixture("record-derived-size"));
        QCOMPARE(result.verdict(), Verdict::Pass);
        QCOMPARE(result.coverage().work, 1.0);
    }

    void anUnknownNodeIsNamedAndTheRestIsJudged() {
        const TempFolder folder;
        copyBare(capturePath("cnn-xnnpack"), folder);
        folder.write("model.bpte", withUnknownKind(folder / "model.bpte", "max_pool"));
        const Diagnosis result = replayed(folder.path());
        QCOMPARE(suspectsOf(result), "");
        QCOMPARE(result.coverage().replayed, result.coverage().total - 1);
        VERIFY_CONTAINS(result.coverage().skipped.at(0).reason, "kind_240");
        const std::string ops = opsText(*result.target->capture);
        VERIFY_CONTAINS(ops, "kind_240");
        VERIFY_CONTAINS(ops, "convolution_7");
    }

    void aGraphThatCannotBeReadIsAFinding() {
        const CaptureHandle capture = opaque("cnn-vulkan")->capture;
        VERIFY_CONTAINS(findingOf(capture->findings, FindingCode::UnreadablePartition).message,
                        "model.bpte: 2 partitions");
    }

    void missingWeightsAreNamedAndNotTakenForZeros() {
        const TempFolder folder;
        copyBare(fixture("xnnpack-external"), folder);
        folder.remove("weights.ptd");
        const Diagnosis result = replayed(folder.path());
        QCOMPARE(result.verdict(), Verdict::NothingCompared);
        QCOMPARE(suspectsOf(result), "");
        QCOMPARE(countOf(result.allFindings, FindingCode::MissingWeights), 1);
    }

    void twoBareProgramsAreComparedInsideTheirPartitions() {
        const Diagnosis result =
            compare(bare(dataPath("cases/inside/tapped-healthy")), bare(dataPath("cases/inside/tapped-faulty")));
        QCOMPARE(culpritOf(result), "#0 convolution_1 weights");
    }

    void fourBitsAreReadInEitherOrder() {
        const std::array<std::uint8_t, 3> bytes = {0x80, 0x1f, 0x97};
        const auto read = [&](Nibbles order, const Shape& shape, const Shape& strides) {
            return Tensor(DType::Int8, shape, strides).packed(order).over(bytes, nullptr).values();
        };
        QCOMPARE(read(Nibbles::LowFirst, {6}, {1}), std::vector<double>({-8, 0, 7, -7, -1, 1}));
        QCOMPARE(read(Nibbles::HighFirst, {6}, {1}), std::vector<double>({0, -8, -7, 7, 1, -1}));
        QCOMPARE(read(Nibbles::LowFirst, {2, 3}, {1, 2}), std::vector<double>({-8, 7, -1, 0, -7, 1}));
        QVERIFY(!Tensor(DType::Int8, {7}).packed(Nibbles::LowFirst).over(bytes, nullptr).hasData());
    }
};

ETSCOPE_TEST(TestCompiled)
#include "test_compiled.moc"
