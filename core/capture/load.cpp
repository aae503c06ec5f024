#include <algorithm>

#include <numeric>
#include "core/base/archive.h"
#include "core/base/error.h"
#include "core/base/folder_filter.h"
#include "core/base/output.h"
#include "core/base/text.h"
#include "core/base/truncation.h"
#include "core/capture/backend_events.h"
#include "core/capture/capture.h"
#include "core/capture/damage/buffer_check.h"
#include "core/capture/damage/recovery.h"
#include "core/capture/discovery.h"
#include "core/capture/external_weights.h"
#include "core/capture/join/given_inputs.h"
#include "core/capture/join/given_outputs.h"
#include "core/capture/join/join_compiled.h"
#include "core/capture/join/join_export_notes.h"
#include "core/capture/join/join_program.h"
#include "core/capture/join/join_record.h"
#include "core/capture/join/join_run_facts.h"
#include "core/capture/join/join_taps.h"
#include "core/capture/printed_outputs.h"
#include "core/capture/run_builder.h"
#include "core/capture/tensor_capture.h"
#include "core/capture/trace_capture.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/etrecord.h"
#include "core/formats/executorch/run_facts.h"
#include "core/formats/executorch/tensor_data.h"

namespace etscope {
namespace {

constexpr std::size_t mostNamesInLoadFinding = 4;
constexpr std::string_view changedSinceRun = "it is not the file that was run, or has changed since";

std::string about(const FileHandle& file, std::string_view cause) {
    return fmt::format("{}: {}.", file->path().string(), file->bytes().empty() ? "the file is empty" : cause);
}

class Loader {
public:
    explicit Loader(const CaptureRequest& request, bool mayGuessDamage = true)
        : candidates_(discover(request)), mayGuessDamage_(mayGuessDamage) {
        capture_.request = request;
        std::error_code error;
        const Path folder =
            std::filesystem::weakly_canonical(candidates_.folder.empty() ? "." : candidates_.folder, error);
        const bool ownName = !candidates_.otherDumps.empty() || candidates_.fromLog;
        const bool isArchive = fileOnTheWay(candidates_.folder) == request.path;
        const Path withoutSlash = folder.has_filename() ? folder : folder.parent_path();
        const Path named = isArchive ? request.path : withoutSlash;
        capture_.label = printable((ownName ? candidates_.dump->path().stem() : named.filename()).string());
        if (!ownName && isHomeFolder(named)) capture_.label = "~";
        capture_.home = candidates_.folder;
        capture_.findings = candidates_.findings;
        capture_.totals = candidates_.totals;
        if (candidates_.fromLog) capture_.files.mainRole = "log";
    }

    Capture load(Progress& progress) {
        progress.begin("Reading the dump");
        if (candidates_.dump) loadDump();
        progress.begin("Reading the program");
        loadProgram();
        if (unreadable_ && capture_.recovered && !hasStockDamage())
            return Loader(capture_.request, /*mayGuessDamage=*/false).load(progress);
        if (!capture_.knowsTimeUnit() && ranOnBareMetal(capture_)) capture_.timeUnit = TimeUnit::Cycles;
        if (program_) loadWeights();
        progress.begin("Reading the ETRecord");
        loadRecord();
        std::ranges::for_each(capture_.methods, identifyCompiledOps);
        if (!candidates_.dump && !capture_.program && !capture_.record) fail("{}", capture_.findings.back().message);
        if (capture_.recovered) recover();
        describeSteps(capture_);
        if (const auto mismatch = buffer_ ? checkBuffer(capture_, *buffer_) : std::nullopt) {
            dropValues(capture_, *buffer_);
            std::erase_if(capture_.findings, [](const Finding& each) {
                return each.code == FindingCode::ShortBuffer || each.code == FindingCode::Recovered;
            });
            capture_.findings.push_back(*mismatch);
        }
        if (candidates_.taps) loadTaps();
        setTimingPassAside(capture_);
        loadGivenInputs(capture_);
        loadGivenOutputs(capture_);
        return std::move(capture_);
    }

private:
    void warn(FindingCode code, std::string message, std::string fix = {}) {
        capture_.findings.push_back({Severity::Warning, code, std::move(message), std::move(fix)});
    }

    bool wasRun(Bytes content) const { return !capture_.runFacts || capture_.runFacts->had(content); }

    /// A file that the user named must be usable; any other is left out.
    void refuse(const FileHandle& file, FindingCode code, std::string_view cause, Findings& findings) const {
        if (candidates_.isNamed(file)) fail("{}", about(file, cause));
        findings.push_back({Severity::Warning, code, about(file, cause), "It is left out."});
    }

    void loadDump() {
        candidates_.dump = steady(candidates_.dump);
        const FileHandle file = candidates_.dump;
        capture_.files.dump = file->path();
        Dump dump;
        try {
            dump = readDump(file->bytes());
        } catch (const Error& error) {
            unreadable_ = {Severity::Error, FindingCode::DamagedDump, about(file, error.what()),
                           "Copy or record it again."};
            if (!mayGuessDamage_ || !isWholeDump(file->bytes()) || !salvage(dump, "its tables fail the verifier"))
                return capture_.findings.push_back(*unreadable_);
        }
        if (const std::string symptom = fmt::format("it passes the verifier but has {} in place of runs",
                                                    counted(dump.brokenBlocks, "nameless block"));
            dump.brokenBlocks > 0 && !salvage(dump, symptom))
            capture_.findings.push_back(stockDamage(Severity::Error, symptom, ""));
        for (Finding& finding : dump.findings)
            warn(finding.code, fmt::format("{}: {}", file->path().string(), finding.message));
        const std::uint64_t needed = bufferBytesNeeded(dump);
        const FileHandle buffer = chooseBuffer(candidates_, needed, capture_.findings);
        buffer_ = buffer;
        Recording recording = buildRuns(std::move(dump), buffer);
        if (buffer) capture_.files.buffer = buffer->path();
        if (buffer && recording.tensorsWithoutData > 0) {
            warn(FindingCode::ShortBuffer,
                 fmt::format("{}: it has {} bytes and the dump needs {}, so there is no data for {}.",
                             buffer->path().string(), grouped(std::ssize(buffer->bytes())),
                             grouped(static_cast<std::int64_t>(needed)),
                             counted(recording.tensorsWithoutData, "tensor")),
                 "The file was cut short or belongs to another dump: copy it again.");
        }
        capture_.names = std::move(recording.names);
        capture_.runs = std::move(recording.runs);
        capture_.loads = std::move(recording.loads);
        // Only cycle counters are known to wrap, and only Arm's runner for bare metal prints its dump.
        const bool cycles = recording.wrapped || candidates_.fromLog;
        capture_.timeUnit = capture_.request.timeUnit.value_or(cycles ? TimeUnit::Cycles : TimeUnit::Nanoseconds);
        joinRunFacts(capture_, candidates_, buffer);
    }

    /// Replaces a damaged dump by its events, and sets its values aside until the program is known.
    /// Returns whether there were any.
    bool salvage(Dump& dump, const std::string& symptom) {
        Dump salvaged;
        try {
            salvaged = salvageDump(candidates_.dump->bytes());
        } catch (const Error&) {  // then it is merely damaged
            salvaged = {};
        }
        const auto events = [](const Dump& each) {
            return std::accumulate(each.blocks.begin(), each.blocks.end(), std::size_t{0},
                                   [](std::size_t sum, const DumpBlock& block) { return sum + block.events.size(); });
        };
        capture_.recovered = events(salvaged) > events(dump);
        if (!capture_.recovered) return false;
        capture_.findings.push_back(
            stockDamage(Severity::Warning, symptom, ". Its events were still in the file, and are recovered"));
        dump = std::move(salvaged);
        const auto hasSteps = [](const DumpBlock& block) {
            return std::ranges::any_of(block.events,
                                       [](const DumpEvent& each) { return each.instruction != noInstruction; });
        };
        const bool stepped = std::ranges::any_of(dump.blocks, hasSteps);
        for (DumpBlock& block : dump.blocks) {
            // The call of a method that only returns a constant is no run.
            if (hasSteps(block) || !stepped) std::ranges::move(block.values, std::back_inserter(survivors_));
            block.values.clear();
        }
        return true;
    }

    Finding stockDamage(Severity severity, const std::string& symptom, std::string_view outcome) const {
        return {severity, FindingCode::DamagedDump,
                about(candidates_.dump, fmt::format("{}. A stock runtime writes this once it has to log a float16 or "
                                                    "bfloat16 tensor, or a complex one{}",
                                                    symptom, outcome)),
                "For a sound dump, add those dtypes to the runtime's ETDump writer."};
    }

    /// Any damage fails the verifier. It is the runtime's own if it had such tensors to log, or with no program to
    /// ask, if it filled a buffer of which no table tells.
    bool hasStockDamage() const {
        if (!program_)
            return survivors_.empty() && std::ranges::any_of(candidates_.unrecognised, [](const FileHandle& file) {
                       return hasBufferName(file->path());
                   });
        return std::ranges::any_of(program_->methods, [](const Method& method) {
            return std::ranges::any_of(method.values, [](const ProgramValue& value) {
                return !value.isConstant() && damagesDump(value.tensor);
            });
        });
    }

    void recover() {
        Findings guesses;
        const FileHandle buffer = chooseBuffer(candidates_, 1, guesses);
        try {
            recoverTensors(capture_, survivors_, buffer);
        } catch (const Error& error) {
            if (const auto mismatch = buffer ? checkLineEnds(*buffer) : std::nullopt)
                capture_.findings.push_back(*mismatch);
            return warn(FindingCode::NotRecovered,
                        about(candidates_.dump, fmt::format("its tensors cannot be recovered: {}", error.what())),
                        "Recovery needs the program and the whole debug buffer beside the dump, and for dynamic sizes "
                        "often the ETRecord.");
        }
        buffer_ = buffer;
        capture_.files.buffer = buffer->path();
        capture_.findings.insert(capture_.findings.end(), guesses.begin(), guesses.end());
        capture_.findings.push_back(
            {Severity::Note, FindingCode::Recovered,
             about(buffer,
                   "its tensors are recovered with the program's help: their sizes add up in exactly one way")});
    }

    struct LoadedProgram {
        FileHandle file;
        Bytes bytes;
        std::shared_ptr<Program> program;
        std::shared_ptr<const Bundle> bundle;
    };

    static LoadedProgram readProgramFile(const FileHandle& file) {
        LoadedProgram loaded{file, file->bytes()};
        if (looksLikeBundle(file->bytes())) {
            // The tensors of a bundle keep the file mapped, but a bundle may have none.
            const auto both = std::make_shared<std::pair<FileHandle, Bundle>>(file, readBundle(file->bytes(), file));
            loaded.bundle = {both, &both->second};
            loaded.bytes = loaded.bundle->program;
        }
        loaded.program = std::make_shared<Program>(readProgram(loaded.bytes, file));
        return loaded;
    }

    void loadProgram() {
        std::vector<LoadedProgram> fitting;
        Findings refusals;
        for (const FileHandle& file : candidates_.programs) {
            FindingCode code = FindingCode::DamagedProgram;
            try {
                LoadedProgram loaded = readProgramFile(steady(file));
                code = FindingCode::ProgramMismatch;
                if (const std::string reason = programMisfit(capture_, *loaded.program); !reason.empty())
                    fail("it is not the program that wrote the dump: {}", reason);
                if (!wasRun(loaded.bytes)) fail("{}", changedSinceRun);
                fitting.push_back(std::move(loaded));
            } catch (const Error& error) {
                refuse(file, code, error.what(), refusals);
            }
        }
        // A bundle stands for the .pte that it was made from.
        std::erase_if(fitting, [all = fitting](const LoadedProgram& plain) {
            return !plain.bundle && std::any_of(all.begin(), all.end(), [&](const auto& other) {
                return other.bundle && asText(other.bytes) == asText(plain.bytes);
            });
        });
        if (!isOnly(fitting, refusals, "program", FindingCode::AmbiguousProgram)) return;
        capture_.files.program = fitting[0].file->path();
        program_ = fitting[0].program;
        capture_.program = program_;
        // Expected outputs say nothing of runs that had other inputs.
        const RunFacts* facts = capture_.runFacts.get();
        if (!facts || (facts->bundledInputs && facts->had(fitting[0].file->bytes())))
            capture_.bundle = fitting[0].bundle;
        if (program_->missingConstants > 0)
            warn(FindingCode::DamagedProgram,
                 about(fitting[0].file,
                       "it is cut short, so there is no data for " + counted(program_->missingConstants, "constant")));
        setGetterCallsAside(capture_);
        assignMethods(capture_);
    }

    /// Whether exactly one candidate fits. If not, says why.
    template <typename Loaded>
    bool isOnly(const std::vector<Loaded>& fitting, const Findings& refusals, std::string_view part,
                FindingCode ambiguous) {
        if (fitting.empty()) capture_.findings.insert(capture_.findings.end(), refusals.begin(), refusals.end());
        if (fitting.size() < 2) return !fitting.empty();
        std::vector<FileHandle> files;
        files.reserve(fitting.size());
        for (const Loaded& loaded : fitting) files.push_back(loaded.file);
        warn(ambiguous, fmt::format("No {} is used, because several fit: {}.", part, fileNames(files)),
             fmt::format("Name one with --{}.", part));
        return false;
    }

    /// The kernels' weights that lie in a .ptd, and the compiled graphs with theirs.
    void loadWeights() {
        std::vector<FileHandle> files;
        for (const FileHandle& file : candidates_.data) {
            if (wasRun(file->bytes())) {
                files.push_back(file);
            } else {
                refuse(file, FindingCode::ProgramMismatch, changedSinceRun, capture_.findings);
            }
        }
        ExternalWeights external(std::move(files), [&](const FileHandle& file, std::string_view cause) {
            refuse(file, FindingCode::DamagedWeights, cause, capture_.findings);
        });
        for (Method& method : program_->methods) {
            for (ProgramValue& value : method.values) {
                if (value.storage == ProgramValue::Storage::External)
                    value.tensor = value.tensor.overMemoryOf(external.find(value.text, value.tensor));
            }
        }
        joinCompiled(capture_, *program_, [&](const std::string& key) {
            const auto own = program_->named.find(key);
            return own == program_->named.end() ? external.find(key) : own->second;
        });
        capture_.files.data = external.used();
        if (!external.missing().empty())
            warn(FindingCode::MissingWeights,
                 fmt::format("No .ptd file, or more than one, holds these weights: {}.",
                             joinSome(external.missing(), mostNamesInLoadFinding)),
                 "Name the file with --data.");
    }

    void loadRecord() {
        struct LoadedRecord {
            FileHandle file;
            std::shared_ptr<const Record> record;
        };
        if (const std::string& reason = capture_.request.whyNoRecord; !reason.empty())
            return warn(FindingCode::RecordMismatch, reason, "It is left out.");
        std::vector<LoadedRecord> fitting;
        Findings refusals;
        for (const FileHandle& file : candidates_.records) {
            FindingCode code = FindingCode::DamagedRecord;
            try {
                auto record = std::make_shared<const Record>(file->bytes(), file);
                for (const auto& method : record->methods()) record->graph(method.first);
                code = FindingCode::RecordMismatch;
                if (const std::string reason = recordMisfit(capture_, *record); !reason.empty())
                    fail("it was not made with this program: {}", reason);
                fitting.push_back({file, std::move(record)});
            } catch (const Error& error) {
                refuse(file, code, error.what(), refusals);
            }
        }
        if (!isOnly(fitting, refusals, "record", FindingCode::AmbiguousRecord)) return;
        capture_.files.record = fitting[0].file->path();
        capture_.record = fitting[0].record;
        joinRecord(capture_, program_.get());
        joinExportNotes(capture_);
        if (std::all_of(capture_.methods.begin(), capture_.methods.end(),
                        [](const auto& method) { return method.origins.empty(); })) {
            warn(FindingCode::EmptyRecord, about(fitting[0].file, "it ties no instruction to the model's source"),
                 "Save the ETRecord after to_executorch().");
        }
    }

    void loadTaps() {
        const FileHandle& file = candidates_.taps;
        try {
            const std::optional<Taps> taps = readTaps(file->bytes());
            if (!taps) return;
            const std::vector<std::string> unconfirmed = joinTaps(capture_, *taps);
            capture_.files.taps = file->path();
            if (unconfirmed.empty()) return;
            warn(
                FindingCode::UnconfirmedTaps,
                about(file, fmt::format("no ETRecord confirms that it is for this model, and the outputs of {} that it "
                                        "calls taps take no part in the verdict",
                                        joinSome(unconfirmed, mostNamesInLoadFinding))),
                "Put the ETRecord beside it, or remove it if the model is not tapped.");
        } catch (const Error& error) {
            warn(FindingCode::UnusableTaps, about(file, error.what()),
                 "It is left out, so every output counts as the model's own.");
        }
    }

    Candidates candidates_;
    bool mayGuessDamage_;
    std::optional<Finding> unreadable_;
    Capture capture_;
    std::shared_ptr<Program> program_;
    FileHandle buffer_;
    std::vector<DumpValue> survivors_;
};

/// With inputs, a file of tensors or a log stands for what a device made of them.
CaptureRequest asOutputsOfProgram(CaptureRequest request) {
    request.files.outputs = {request.path};
    request.path = request.files.program.empty() ? request.path.parent_path() / "." : request.files.program;
    return request;
}

/// A program with no dump takes the outputs that its log has, or the inputs and outputs that lie in its folder.
Capture withRunsAtHand(Capture program, Progress& progress) {
    const CaptureRequest& request = program.request;
    if (!program.program || !program.files.dump.empty() || !program.runs.empty()) return program;
    std::optional<CaptureRequest> more = withTensorsBeside(request);
    const bool isGuess = more.has_value();
    try {
        if (!more && !request.log.empty() && !request.inputs.empty() &&
            readPrintedOutputs(mapFile(request.log)->bytes())) {
            more = request;
            more->files.outputs = {request.log};
        }
        if (!more) return program;
        Capture capture = Loader(*more).load(progress);
        if (!isGuess) return capture;
        std::vector<std::string> names;
        for (const auto* paths : {&more->inputs, &more->files.outputs}) {
            for (const Path& path : *paths) names.push_back(path.filename().string());
        }
        capture.findings.push_back({Severity::Note, FindingCode::TensorsGuessed,
                                    fmt::format("By their names, these are taken for the inputs{}: {}.",
                                                more->files.outputs.empty() ? "" : " and what a device made of them",
                                                joinSome(names, mostNamesInLoadFinding)),
                                    "To leave them out, open the program's own file."});
        return capture;
    } catch (const Error& error) {
        program.findings.push_back({Severity::Warning, FindingCode::LeftOut, error.what(), "It is left out."});
        return program;
    }
}

}  // namespace

CaptureHandle loadCapture(const CaptureRequest& request, Progress& progress) {
    // Messages name files, and a folder's name may hold a terminal's escapes.
    std::optional<Capture> capture;
    try {
        const bool isArchive = !request.tensors.recordedOutputs && folderInArchive(request.path);
        // A trace shows what it is at its start, while a log of printed tensors has to be searched to its end.
        if (!isArchive) capture = loadTraceCapture(request, progress);
        if (!capture && !isArchive) capture = loadTensorCapture(request);
        if (capture && capture->kind == Capture::Kind::Tensors && !request.inputs.empty())
            capture = Loader(asOutputsOfProgram(request)).load(progress);
        if (!capture) capture = withRunsAtHand(Loader(request).load(progress), progress);
    } catch (const Error& error) {
        throw Error(printable(error.what()));
    }
    capture->files.tokenizer = request.files.tokenizer;
    if (const Path beside = capture->folder() / "tokenizer.json";
        request.files.tokenizer.empty() && !capture->methods.empty() && mapIfReadable(beside))
        capture->files.tokenizer = beside;
    for (Finding& finding : capture->findings) finding.message = printable(finding.message);
    for (const CaptureFiles& files : {request.files, capture->files}) {
        for (const auto& part : files.listed()) noteInput(part.second);
    }
    for (const auto* paths : {&request.inputs, &request.artifacts, &request.runtimes})
        std::ranges::for_each(*paths, noteInput);
    if (!request.log.empty()) noteInput(request.log);
    noteInput(request.path);
    return std::make_shared<const Capture>(std::move(*capture));
}

}  // namespace etscope
