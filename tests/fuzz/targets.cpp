#include "tests/fuzz/targets.h"

#include <fstream>

#include "core/backends/parts.h"
#include "core/base/archive.h"
#include "core/base/output.h"
#include "core/base/zip.h"
#include "core/capture/run_builder.h"
#include "core/formats/arm/runner_log.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/etrecord.h"
#include "core/formats/executorch/taps.h"
#include "core/formats/gpu/vulkan.h"
#include "core/formats/tensors/torch_save.h"
#include "core/formats/text/text_file.h"
#include "core/formats/text/vocabulary.h"
#include "core/gate/history_report.h"
#include "core/gate/score.h"
#include "core/health/health.h"
#include "core/program/loading.h"
#include "core/quant/simulated_method.h"
#include "core/report/artifact_report.h"
#include "core/report/json_report.h"
#include "core/report/ops_report.h"
#include "core/report/text_report.h"
#include "core/rules/matrix_file.h"
#include "core/session/workspace.h"
#include "core/taps/tap.h"
#include "core/tensor/summary.h"
#include "tests/support/data.h"
#include "tests/support/examined.h"
#include "tests/support/expect.h"
#include "tests/support/packed.h"
#include "tests/support/serial_log.h"
#include "tests/support/temp_folder.h"

namespace etscope::test {
namespace {

using Seeds = std::vector<std::string>;

/// Each path is a file, or a folder of them.
auto files(std::vector<std::string> paths) {
    return [all = std::move(paths)] {
        Seeds seeds;
        for (const std::string& name : all) {
            for (const Path& path : isFolder(dataPath(name)) ? filesIn(dataPath(name)) : std::vector{dataPath(name)})
                seeds.push_back(contentOf(path));
        }
        return seeds;
    };
}

const TempFolder& scratch() {
    static const TempFolder folder;
    return folder;
}

Path saved(const std::string& name, Bytes bytes) {
    scratch().remove(name);
    std::ofstream(scratch() / name, std::ios::binary) << asText(bytes);
    return scratch() / name;
}

/// On the heap, where a read past the end shows.
FileHandle inMemory(Bytes bytes) {
    return std::make_shared<const MappedFile>("input", std::vector(bytes.begin(), bytes.end()));
}

void touch(const Tensor& tensor) {
    if (tensor.hasData() && tensor.count() < 1 << 16) summarise(tensor);
}

void touch(const NamedTensors& tensors) {
    for (const auto& entry : tensors) touch(entry.second);
}

void readAsDump(Bytes bytes) {
    const FileHandle file = inMemory(bytes);
    buildRuns(salvageDump(file->bytes()), file);
    for (const Run& run : buildRuns(readDump(file->bytes()), file).runs) {
        for (const Tensor& tensor : run.tensors) touch(tensor);
    }
}

void readAsProgram(Bytes bytes) {
    const FileHandle file = inMemory(bytes);
    if (looksLikeTensorData(bytes)) return touch(readTensorData(file->bytes(), file));
    const Bundle bundle = looksLikeBundle(bytes) ? readBundle(file->bytes(), file) : Bundle{{}, file->bytes()};
    for (const Method& method : readProgram(bundle.program, file).methods) {
        for (const ProgramValue& value : method.values) touch(value.tensor);
    }
}

void readAsRecord(Bytes bytes) {
    if (!looksLikeZip(bytes)) return void(readExportGraph(asText(bytes)));
    const FileHandle file = inMemory(bytes);
    const Record record(file->bytes(), file);
    for (const auto& method : record.methods()) {
        record.graph(method.first);
        touch(*record.weights(method.first));
    }
    record.notes();
    if (record.hasReferenceOutputs()) touch(record.referenceOutputs());
}

Seeds records() {
    Seeds seeds = files({"graphs", "runs/small/etrecord.bin", "tensors/outputs.etrecord"})();
    for (const char* name : {"after-lowering", "update-cache"}) {
        const FileHandle file = mapFile(loadCapture({packedPath(name)})->files.record);
        seeds.emplace_back(asText(ZipArchive(file->bytes()).read("edge_dialect_exported_program/forward")));
    }
    return seeds;
}

void readAsRunFacts(Bytes bytes) {
    static const TempFolder folder(dataPath("ran/version-1"));
    folder.write("run.json", asText(bytes));
    const StudyHandle study = openStudy({folder.path()});
    infoText(infoOf(study), true);
    diagnosisJson(replay(study));
}

void readAsFileList(Bytes bytes) {
    const TempFolder folder;
    folder.write("report.md", "a");
    folder.write(".etscope-report", asText(bytes));
    FileSet(folder.path(), "report").commit();
}

void readAsArtifact(Bytes bytes) {
    std::optional<Artifact> artifact = readArtifact(inMemory(bytes));
    if (!artifact || !artifact->problem.empty()) fail("refused");
    Artifacts artifacts{{std::move(*artifact)}};
    describeArmFiles(artifacts);
    artifactsText({artifacts, {}, true});
    if (artifacts.items[0].as<GpuTrace>() && !artifacts.items[0].as<GpuTrace>()->spans.empty())
        opsText(*loadCapture({saved("trace", bytes)}));
}

void examine(const StudyHandle& reference, const StudyHandle& target) {
    infoText(infoOf(target), true);
    opsJson(*target->capture);
    artifactsJson({findArtifacts(*target->capture)});
    diagnosisText(compare(reference, target), true);
    diagnosisJson(compare(target, reference));
    diagnosisJson(verify(target));
    diagnosisJson(replay(target));
    diagnosisText(verify(target, {.thorough = true}), true);
}

void readAsTensors(Bytes bytes) {
    static const StudyHandle loose = openStudy({dataPath("tensors/ref.npz")});
    static const StudyHandle small = study("small");
    const StudyHandle target = openStudy({saved("tensors", bytes)});
    examine(target->capture->kind == Capture::Kind::PyTorch ? small : loose, target);
}

// A whole capture is a byte that chooses the ETRecord, then the dump, the program and the buffer, each after its
// length.
constexpr std::array joined = {"small", "small-fp16-xnnpack", "branch", "kv-cache", "per-channel", "loop"};
constexpr std::array parts = {"etdump.etdp", "model.bpte", "debug_output.bin"};

Seeds wholeCaptures() {
    Seeds seeds;
    std::vector<Path> sources = {packedPath("complex"), packedPath("blank-output")};
    std::ranges::transform(joined, std::inserter(sources, sources.begin()), capturePath);
    for (const Path& source : sources) {
        const CaptureFiles found = loadCapture({source})->files;
        std::string& seed = seeds.emplace_back(1, static_cast<char>(seeds.size() < joined.size() ? seeds.size() : 128));
        for (const Path& path : {found.dump, found.program, found.buffer}) {
            const std::string content = contentOf(path);
            const auto size = static_cast<std::uint32_t>(content.size());
            seed.append(reinterpret_cast<const char*>(&size), 4).append(content);
        }
    }
    return seeds;
}

void readAsCapture(Bytes bytes) {
    static std::array<StudyHandle, joined.size()> sound;
    if (bytes.empty()) fail("empty");
    StudyHandle& reference = sound[bytes[0] % joined.size()];
    if (!reference) reference = study(joined[bytes[0] % joined.size()]);
    createFolder(scratch() / "capture");
    const Path record = bytes[0] < 128 ? reference->capture->files.record : Path();
    if (record.empty()) {
        scratch().remove("capture/etrecord.bin");
    } else {
        saved("capture/etrecord.bin", mapFile(record)->bytes());
    }
    bytes = bytes.subspan(1);
    for (const std::string part : parts) {
        if (bytes.size() < 4) fail("cut short");
        const std::size_t size = std::min<std::size_t>(load<std::uint32_t>(bytes.data()), bytes.size() - 4);
        saved("capture/" + part, bytes.subspan(4, size));
        bytes = bytes.subspan(4 + size);
    }
    examine(reference, openStudy({scratch() / "capture"}));
}

Seeds blobsOf(const Path& path) {
    Seeds seeds;
    const CaptureHandle capture = loadCapture({path});
    for (const Delegate& delegate : capture->program->methods[0].delegates) seeds.emplace_back(asText(delegate.blob));
    return seeds;
}

Seeds armBlobs() {
    Seeds seeds = blobsOf(dataPath("arm/u55"));
    seeds.push_back("VGF1" + std::string(140, '\0'));
    return seeds;
}

void readAsBackendData(Bytes bytes) {
    const std::string_view text = asText(bytes);
    if (contains(text, "neural_statistics")) return void(readVgfStatistics(text));
    if (!readVulkanDispatch(text, text.substr(0, 24))) fail("refused");
}

Seeds backendData() {
    Seeds seeds;
    std::ranges::copy_if(study("cnn-vulkan")->capture->names, std::back_inserter(seeds), namesVulkanDispatch);
    seeds.emplace_back(
        R"({"schema": "executorch.vgf.neural_statistics", "segments": [{"statistics_info": {"available": true, "size": 4}}]})");
    return seeds;
}

/// The bundled programs of tests/data/compiled whose names start so.
auto compiledPrograms(std::string_view backend) {
    return [backend] {
        Seeds seeds;
        for (const Path& path : filesIn(dataPath("compiled"))) {
            if (path.filename().string().starts_with(backend))
                seeds.push_back(contentOf(loadCapture({path})->files.program));
        }
        return seeds;
    };
}

/// Reads each compiled graph, lifts it, and simulates it on the bundled inputs.
void readAsCompiled(Bytes bytes) {
    createFolder(scratch() / "compiled");
    const StudyHandle target = openStudy({saved("compiled/model.bpte", bytes)});
    opsJson(*target->capture);
    if (target->capture->methods.empty() || target->capture->methods[0].compiled.empty()) fail("no compiled graph");
    infoJson(infoOf(target));
    errorOf([&] { writeTappedProgram(*target->capture, {}, scratch() / "tapped"); });
    try {
        const SimulatedMethod model(nullptr, target, 0, {}, Budget());
        const Scenario asItIs;
        model.simulate(
            model.allRuns(), {&asItIs, 1}, [](const Outcome&) {}, Progress::ignored());
    } catch (const Error&) {  // it may lack its weights, and has been read all the same
        return;
    }
}

Seeds logs() {
    Seeds seeds = {contentOf(dataPath("arm/failed-test/test.log"))};
    for (const auto framing : {Framing::V06, Framing::V07, Framing::V10})
        seeds.push_back(serialLog(capturePath("kv-cache"), framing));
    return seeds;
}

void readAsMatrix(Bytes bytes) {
    const Path path = saved("matrix.yaml", bytes);
    loadMatrixFile(path).unusedRules({});
    addRule(path, {.reason = "r", .op = "*"});
}

void readAsStored(Bytes bytes) {
    const Path path = saved("stored", bytes);
    if (isWorkspace(path)) return void(loadWorkspace(path));
    scoreOf(loadBaseline({path}), loadBaseline({path}));
}

/// As the newest of a history, so that it is held against a real result.
void readAsResult(Bytes bytes) {
    static const History earlier = loadHistory(dataPath("gate/history-version-1"));
    History history = earlier;
    if (std::optional<ModelResult> result = readResult(bytes)) history.series.at(0).results.at(1) = std::move(*result);
    historyText(history, true);
    historyJson(history);
}

}  // namespace

bool FuzzTarget::run(Bytes input) const {
    try {
        read(input);
        return true;
    } catch (const Error&) {
        return false;
    }
}

const std::vector<FuzzTarget>& fuzzTargets() {
    static const std::vector<FuzzTarget> targets = {
        {"dump", readAsDump,
         files({"runs/small/etdump.etdp", "runs/oddities/etdump.etdp", "runs/oddities-stock/etdump.etdp",
                "runs/cnn-xnnpack/etdump.etdp"})},
        {"program", readAsProgram,
         files({"runs/small/model.bpte", "runs/external", "runs/branch", "runs/small-fp16-xnnpack/model.bpte"})},
        {"record", readAsRecord, records},
        {"archive",
         [](Bytes bytes) {
             looksLikeArchive(bytes);
             unpackArchive(bytes);
         },
         files({"packed/attached.zip", "packed/linked.tar.gz"})},
        {"taps", [](Bytes bytes) { readTaps(bytes); }, files({"packed/tapped.tar.gz/tapped-healthy/taps.json"})},
        {"tokenizer",
         [](Bytes bytes) {
             const Vocabulary vocabulary(bytes);
             for (int token = 0; token < 400; ++token) {
                 if (const std::string* text = vocabulary.bytesOf(token)) quotedToken(*text);
             }
         },
         files({"tokenizers"})},
        {"file-list", readAsFileList, [] { return Seeds{"etscope-files 1\ne8b7be43-1 report.md\n"}; }},
        {"pickle",
         [](Bytes bytes) {
             const FileHandle file = inMemory(bytes);
             touch(readTorchSave(file->bytes(), nullptr, file));
         },
         files({"tensors/out.pickle", "tensors/out-legacy.pt", "tensors/out.pt"})},
        {"tensors", readAsTensors,
         files({"tensors/out.npy", "tensors/out.npz", "tensors/out.safetensors", "tensors/small.safetensors"})},
        {"tosa", readAsArtifact,
         files({"arm/failed-test/output_tag0_TOSA-1.0+INT.tosa", "arm/u85/intermediates",
                "arm/u55/intermediates/debug.json"})},
        {"vela", readAsArtifact, files({"arm/u55/intermediates/output", "traces/pmu.json"})},
        {"arm-blob", readAsArtifact, armBlobs},
        {"backend-data", readAsBackendData, backendData},
        {"xnnpack", readAsCompiled, compiledPrograms("xnnpack")},
        {"vulkan", readAsCompiled, compiledPrograms("vulkan")},
        {"gpu-trace", readAsArtifact, files({"traces"})},
        {"log",
         [](Bytes bytes) {
             readRunnerLog(readText(bytes));
             readMismatchLogs(readText(bytes));
             looksLikeRunnerLog(bytes);
         },
         logs},
        {"runtime-log",
         [](Bytes bytes) {
             static const CaptureHandle program = loadCapture({dataPath("cases/bare/gelu/model.pte")});
             explainLog(*program, saved("runtime.log", bytes));
         },
         files({"cases/bare/logs"})},
        {"matrix", readAsMatrix, files({"gate/matrix-version-1.yaml", "gate/matrix-version-2.yaml"})},
        {"run-facts", readAsRunFacts, files({"ran/version-1/run.json"})},
        {"stored", readAsStored, files({"workspaces", "gate"})},
        {"result", readAsResult, files({"gate/history-version-1"})},
        {"capture", readAsCapture, wholeCaptures}};
    return targets;
}

}  // namespace etscope::test
