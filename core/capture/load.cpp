#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/capture/capture.h"
#include "core/capture/discovery.h"
#include "core/capture/join_program.h"
#include "core/capture/join_record.h"
#include "core/capture/run_builder.h"
#include "core/formats/npy.h"
#include "core/formats/tensor_data.h"

namespace etscope {
namespace {

std::string about(const FileHandle& file, std::string_view cause) {
    return fmt::format("{}: {}.", file->path().string(), file->bytes().empty() ? "the file is empty" : cause);
}

class Loader {
public:
    explicit Loader(const CaptureRequest& request) : candidates_(discover(request)) {
        capture_.request = request;
        std::error_code error;
        const Path folder =
            std::filesystem::weakly_canonical(candidates_.folder.empty() ? "." : candidates_.folder, error);
        capture_.label =
            printable((candidates_.otherDumps ? candidates_.dump->path().stem() : folder.filename()).string());
    }

    Capture load(Progress& progress) {
        progress.begin("Reading the dump");
        if (candidates_.dump) loadDump();
        progress.begin("Reading the program");
        loadProgram();
        if (program_) loadExternalWeights();
        progress.begin("Reading the ETRecord");
        loadRecord();
        if (!candidates_.dump && !capture_.program && !capture_.record) fail("{}", capture_.findings.back().message);
        describeSteps(capture_);
        loadInputs();
        return std::move(capture_);
    }

private:
    void warn(std::string code, std::string message, std::string fix = {}) {
        capture_.findings.push_back({Severity::Warning, std::move(code), std::move(message), std::move(fix)});
    }

    /// A file that the user named must be usable; any other is left out.
    void refuse(const FileHandle& file, const std::string& code, std::string_view cause, Findings& findings) const {
        if (candidates_.isNamed(file)) fail("{}", about(file, cause));
        findings.push_back({Severity::Warning, code, about(file, cause), "It is left out."});
    }

    void loadDump() {
        const FileHandle& file = candidates_.dump;
        capture_.files.dump = file->path();
        Dump dump;
        try {
            dump = readDump(file->bytes());
        } catch (const Error& error) {
            capture_.findings.push_back(
                {Severity::Error, "damaged-dump", about(file, error.what()), "Copy or record it again."});
            return;
        }
        if (dump.brokenBlocks > 0) {
            capture_.findings.push_back(
                {Severity::Error, "damaged-dump",
                 about(file, fmt::format("it passes the verifier but has {} in place of runs. A stock runtime writes "
                                         "this once it has to log a float16 or bfloat16 tensor",
                                         counted(dump.brokenBlocks, "nameless block"))),
                 "Add those two dtypes to the runtime's ETDump writer, or record without logging tensors of them."});
        }
        for (Finding& finding : dump.findings)
            warn(finding.code, fmt::format("{}: {}", file->path().string(), finding.message));
        const std::uint64_t needed = bufferBytesNeeded(dump);
        const FileHandle buffer = chooseBuffer(candidates_, needed, capture_.findings);
        Recording recording = buildRuns(std::move(dump), buffer);
        if (buffer) capture_.files.buffer = buffer->path();
        if (buffer && recording.tensorsWithoutData > 0) {
            warn("short-buffer",
                 fmt::format("{}: it has {} bytes and the dump needs {}, so there is no data for {}.",
                             buffer->path().string(), grouped(std::ssize(buffer->bytes())),
                             grouped(static_cast<std::int64_t>(needed)),
                             counted(recording.tensorsWithoutData, "tensor")),
                 "The file was cut short or belongs to another dump: copy it again.");
        }
        capture_.names = std::move(recording.names);
        capture_.runs = std::move(recording.runs);
        capture_.loads = std::move(recording.loads);
        // Only cycle counters are known to wrap.
        capture_.timeUnit =
            capture_.request.timeUnit.value_or(recording.wrapped ? TimeUnit::Cycles : TimeUnit::Nanoseconds);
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
            std::string code = "damaged-program";
            try {
                LoadedProgram loaded = readProgramFile(file);
                code = "program-mismatch";
                if (const std::string reason = programMisfit(capture_, *loaded.program); !reason.empty())
                    fail("it is not the program that wrote the dump: {}", reason);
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
        if (!isOnly(fitting, refusals, "program")) return;
        capture_.files.program = fitting[0].file->path();
        capture_.program = program_ = fitting[0].program;
        capture_.bundle = fitting[0].bundle;
        if (program_->missingConstants > 0)
            warn("damaged-program", about(fitting[0].file, "it is cut short, so there is no data for " +
                                                               counted(program_->missingConstants, "constant")));
        assignMethods(capture_);
    }

    /// Whether exactly one candidate fits. If not, says why.
    template <typename Loaded>
    bool isOnly(const std::vector<Loaded>& fitting, const Findings& refusals, std::string_view part) {
        if (fitting.empty()) capture_.findings.insert(capture_.findings.end(), refusals.begin(), refusals.end());
        if (fitting.size() < 2) return !fitting.empty();
        std::vector<FileHandle> files;
        files.reserve(fitting.size());
        for (const Loaded& loaded : fitting) files.push_back(loaded.file);
        warn(fmt::format("ambiguous-{}", part),
             fmt::format("No {} is used, because several fit: {}.", part, fileNames(files)),
             fmt::format("Name one with --{}.", part));
        return false;
    }

    void loadExternalWeights() {
        std::vector<ProgramValue*> wanted;
        for (Method& method : program_->methods) {
            for (ProgramValue& value : method.values) {
                if (value.storage == ProgramValue::Storage::External) wanted.push_back(&value);
            }
        }
        if (wanted.empty()) return;
        std::map<ProgramValue*, std::vector<std::pair<FileHandle, Tensor>>> offers;
        for (const FileHandle& file : candidates_.data) {
            try {
                const NamedTensors tensors = readTensorData(file->bytes(), file);
                for (ProgramValue* value : wanted) {
                    const auto found = tensors.find(value->text);
                    if (found != tensors.end() && found->second.dtype() == value->tensor.dtype() &&
                        found->second.count() == value->tensor.count())
                        offers[value].emplace_back(file, found->second);
                }
            } catch (const Error& error) {
                refuse(file, "damaged-weights", error.what(), capture_.findings);
            }
        }
        std::vector<std::string> missing;
        for (ProgramValue* value : wanted) {
            const auto& offered = offers[value];
            if (!offered.empty() && std::all_of(offered.begin(), offered.end(), [&](const auto& offer) {
                    return identical(offer.second, offered[0].second);
                })) {
                value->tensor = value->tensor.overMemoryOf(offered[0].second);
                std::vector<Path>& used = capture_.files.data;
                if (std::find(used.begin(), used.end(), offered[0].first->path()) == used.end())
                    used.push_back(offered[0].first->path());
            } else {
                missing.push_back(value->text);
            }
        }
        if (!missing.empty())
            warn("missing-weights",
                 fmt::format("No .ptd file, or more than one, holds these weights: {}.", joinSome(missing, 4)),
                 "Name the file with --data.");
    }

    void loadRecord() {
        struct LoadedRecord {
            FileHandle file;
            std::shared_ptr<const Record> record;
        };
        std::vector<LoadedRecord> fitting;
        Findings refusals;
        for (const FileHandle& file : candidates_.records) {
            std::string code = "damaged-record";
            try {
                auto record = std::make_shared<const Record>(file->bytes(), file);
                for (const auto& method : record->methods()) record->graph(method.first);
                code = "record-mismatch";
                if (const std::string reason = recordMisfit(capture_, *record); !reason.empty())
                    fail("it was not made with this program: {}", reason);
                fitting.push_back({file, std::move(record)});
            } catch (const Error& error) {
                refuse(file, code, error.what(), refusals);
            }
        }
        if (!isOnly(fitting, refusals, "record")) return;
        capture_.files.record = fitting[0].file->path();
        capture_.record = fitting[0].record;
        joinRecord(capture_, program_.get());
        if (std::all_of(capture_.methods.begin(), capture_.methods.end(),
                        [](const auto& method) { return method.origins.empty(); })) {
            warn("empty-record", about(fitting[0].file, "it ties no instruction to the model's source"),
                 "Save the ETRecord after to_executorch().");
        }
    }

    void loadInputs() {
        if (capture_.request.inputs.empty()) return;
        const Method* plan = capture_.runs.empty() ? nullptr : capture_.planOf(capture_.runs[0]);
        if (!plan)
            fail("{}: inputs can only be given for a dump that has its program.", capture_.request.path.string());
        if (plan->inputs.size() != capture_.request.inputs.size()) {
            fail("The method {} takes {}, not {}.", plan->name, counted(std::ssize(plan->inputs), "input"),
                 capture_.request.inputs.size());
        }
        for (const Path& path : capture_.request.inputs) {
            const FileHandle file = mapFile(path);
            const ProgramValue& planned = plan->values[plan->inputs[capture_.givenInputs.size()]];
            const Tensor& wanted = planned.tensor;
            try {
                const bool isNpy = looksLikeNpy(file->bytes());
                if (!isNpy && file->bytes().size() != wanted.extent())
                    fail("it is not a .npy file, and has {} bytes where {} needs {}", file->bytes().size(),
                         wanted.describe(), wanted.extent());
                const Tensor given = isNpy ? readNpy(file->bytes(), file) : wanted.over(file->bytes(), file);
                const bool sameShape = planned.sizes == ProgramValue::Sizes::Fixed ? given.shape() == wanted.shape()
                                                                                   : given.rank() == wanted.rank();
                if (wanted.isKnown() && (!sameShape || given.dtype() != wanted.dtype()))
                    fail("it holds {}, and the method takes {}", given.describe(), wanted.describe());
                capture_.givenInputs.push_back(given);
            } catch (const Error& error) {
                fail("{}", about(file, error.what()));
            }
        }
    }

    Candidates candidates_;
    Capture capture_;
    std::shared_ptr<Program> program_;
};

}  // namespace

CaptureHandle loadCapture(const CaptureRequest& request, Progress& progress) {
    return std::make_shared<const Capture>(Loader(request).load(progress));
}

}  // namespace etscope
