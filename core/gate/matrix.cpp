#include "core/gate/matrix.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <mutex>
#include <set>
#include "core/base/error.h"
#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/formats/executorch/bundle.h"
#include "core/gate/device_commands.h"
#include "core/gate/score.h"
#include "core/report/wording.h"
#include "core/session/analysis.h"

namespace etscope {
namespace {

/// A model's reference is loaded for the first of its cells, and let go after the last.
class SharedReference {
public:
    int users = 0;

    template <typename Load>
    OpenedHandle get(Load load) {
        const std::scoped_lock lock(mutex_);
        try {
            if (!study_ && problem_.empty()) study_ = load();
        } catch (const Error& error) {
            problem_ = fmt::format("The reference cannot be used. {}", error.what());
        }
        if (!study_) fail("{}", problem_);
        return study_;
    }

    void release() {
        const std::scoped_lock lock(mutex_);
        if (--users == 0) study_.reset();
    }

private:
    std::mutex mutex_;
    OpenedHandle study_;
    std::string problem_;
};

std::vector<std::string> caveatsOf(const Diagnosis& diagnosis, const Ruling& ruling) {
    const Study& target = *diagnosis.target;
    std::vector<std::string> caveats;
    for (const int side : {0, 1}) {
        if (!diagnosis.unpairedRuns[side].empty())
            caveats.push_back(fmt::format("Not compared: {} of the {}.",
                                          counted(std::ssize(diagnosis.unpairedRuns[side]), "run"),
                                          side == 0 ? "reference" : "device"));
    }
    std::map<const TestSuite*, std::set<const TestCase*>> ran;
    for (const RunPair& pair : diagnosis.runs) {
        if (const TestCase* test = diagnosis.reference ? nullptr : target.testCase(pair.target))
            ran[target.capture->suiteOf(target.capture->runs[pair.target])].insert(test);
    }
    std::int64_t idle = 0;
    for (const auto& [suite, cases] : ran) idle += std::ssize(suite->cases) - std::ssize(cases);
    if (idle > 0) caveats.push_back(fmt::format("Not run: {}.", counted(idle, "test case")));
    for (const Finding& finding : findingsOf(diagnosis)) {
        if (finding.severity != Severity::Note) caveats.push_back(finding.message);
    }
    std::vector<std::string> outside;
    for (const Ruling::OpVerdict& op : ruling.ops) {
        if (op.verdict == CellVerdict::Fail) outside.push_back(opLabel(*target.capture, op.op));
    }
    if (!outside.empty()) caveats.push_back(fmt::format("Outside their rule's tolerance: {}.", joinSome(outside, 4)));
    return caveats;
}

class MatrixRunner {
public:
    MatrixRunner(Matrix& matrix, const MatrixOptions& options, Progress& progress)
        : matrix_(matrix),
          file_(matrix.file),
          options_(options),
          progress_(progress),
          references_(file_.models.size()) {}

    void run() {
        std::vector<Subject> wanted;
        std::vector<std::size_t> modelOf;
        for (const MatrixFile::Model& model : file_.models) {
            for (const MatrixFile::Device& device : file_.devices) {
                const Subject subject{model.name, device.name, device.tags};
                if (device.name == file_.reference || !model.captures.contains(device.name) ||
                    !Rule{.model = options_.model, .device = options_.device}.appliesTo(subject))
                    continue;
                matrix_.cells.push_back({subject, model.captures.at(device.name)});
                modelOf.push_back(&model - file_.models.data());
                ++references_[modelOf.back()].users;
                if (!skipOf(file_.rules, subject)) wanted.push_back(subject);
            }
        }
        if (matrix_.cells.empty()) fail("{}: no cell has that model and device.", file_.path.string());
        if (options_.saveBaselines && file_.baselines.empty())
            fail("{}: it names no folder for baselines. Add \"baselines: FOLDER\".", file_.path.string());
        if (options_.execute)
            productions_ = produceCaptures(
                file_, wanted, options_.logs.empty() ? file_.path.parent_path() / "etscope-logs" : options_.logs,
                progress_);
        progress_.begin("Comparing the cells", matrix_.cells.size());
        parallelFor(matrix_.cells.size(), [&](std::size_t index) {
            finish(matrix_.cells[index], modelOf[index]);
            references_[modelOf[index]].release();
            progress_.advance();
        });
        matrix_.findings = file_.findings;
        if (inflated_ > 0) {
            matrix_.findings.push_back(
                {Severity::Note, FindingCode::LoggingOverhead,
                 fmt::format("Runs that log tensors are slower than real ones, which affects {}.",
                             counted(inflated_, "score")),
                 "For scores, record at the debug level kProgramOutputs."});
        }
        if (options_.model.empty() && options_.device.empty())
            std::ranges::copy(file_.unusedRules(matched_), std::back_inserter(matrix_.findings));
    }

private:
    void finish(MatrixCell& cell, std::size_t model) {
        const auto start = std::chrono::steady_clock::now();
        std::optional<Ruling> ruling = skipOf(file_.rules, cell.subject);
        try {
            if (!ruling) ruling = judge(cell, model);
        } catch (const Error& error) {
            cell.summary = error.what();
        } catch (const std::bad_alloc&) {
            cell.summary = fmt::format("{}: there is not enough memory for it.", cell.capture.string());
        }
        if (ruling) {
            cell.verdict = ruling->verdict;
            cell.rules = ruling->applied;
        }
        if (cell.summary.empty()) cell.summary = "Not compared.";
        cell.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        const std::scoped_lock lock(mutex_);
        for (int rule = 0; rule < std::ssize(file_.rules); ++rule) {
            const bool matches =
                ruling ? std::ranges::count(ruling->matched, rule) > 0 : file_.rules[rule].appliesTo(cell.subject);
            if (matches && std::ranges::count(matched_, rule) == 0) matched_.push_back(rule);
        }
        if (!options_.report) return;
        ++done_;
        options_.report(cell, done_, matrix_.cells.size());
    }

    OpenedHandle open(const MatrixFile::Model& model, const std::string& device, const Path& otherSide,
                      Progress& progress) const {
        const Path& path = model.captures.at(device);
        const auto made = productions_.find({model.name, device});
        if (made != productions_.end() && !made->second.problem.empty()) fail("{}", made->second.problem);
        if (std::error_code error; !std::filesystem::exists(path, error))
            fail("{}: there is no such capture.{}", path.string(),
                 file_.device(device).makesCaptures() ? " --execute makes it." : "");
        OpenedHandle opened = openCapture(file_.device(device).requestFor(path), otherSide, progress);
        if (made != productions_.end()) made->second.requireFresh(opened->study->capture->files);
        return opened;
    }

    Ruling judge(MatrixCell& cell, std::size_t index) {
        const MatrixFile::Model& model = file_.models[index];
        for (const std::string& device : {file_.reference, cell.subject.device}) {
            const auto made = productions_.find({model.name, device});
            if (made == productions_.end()) continue;
            if (device == cell.subject.device) cell.log = made->second.log;
            if (!made->second.problem.empty()) cell.logEnd = made->second.logEnd;
        }
        Progress own(&progress_);  // the stages of one cell are not the matrix's
        const OpenedHandle opened = open(model, cell.subject.device,
                                         file_.reference.empty() ? Path() : model.captures.at(file_.reference), own);
        const OpenedHandle shared = file_.reference.empty()
                                        ? nullptr
                                        : references_[index].get([&] { return open(model, file_.reference, {}, own); });
        const Setup setup{shared ? Comparison::Kind::Captures : Comparison::Kind::Bundled,
                          shared ? std::optional(shared->request) : std::nullopt,
                          opened->request,
                          {.keepReplayed = options_.keepResults, .budget = options_.budget},
                          {},
                          cell.subject.model,
                          cell.subject.device,
                          cell.subject.tags};
        const Analysis analysis = analyse(setup, {{shared, opened}, &file_}, own);
        const Diagnosis& diagnosis = analysis.diagnosis;
        Ruling ruling = diagnosis.ruling;
        const StudyHandle& target = diagnosis.target;
        const StudyHandle& reference = diagnosis.reference;
        cell.summary = diagnosis.shortfall.empty() || diagnosis.reason == Reason::TooLittleJudged
                           ? headline(diagnosis) + (ruling.note.empty() ? "" : " " + ruling.note)
                           : diagnosis.shortfall;
        cell.runs = static_cast<int>(diagnosis.runs.size());
        cell.skippedOps =
            static_cast<int>(std::ranges::count(ruling.ops, CellVerdict::Skip, &Ruling::OpVerdict::verdict));
        cell.snrDb = worstOutputSnr(diagnosis);
        cell.caveats = caveatsOf(diagnosis, ruling);
        if (!diagnosis.suspects.empty() && !diagnosis.suspects[0].isSpread()) {
            cell.suspect = OpAddress::of(*target->capture, diagnosis.suspects[0].op.id(*target->capture));
            cell.cause = std::string(nameOf(diagnosis.suspects[0].cause.kind));
        }
        if (options_.keepResults) {
            cell.result = resultOf(analysis, own);
            cell.result->model = cell.subject.model;
            cell.result->device = cell.subject.device;
        }
        addScore(cell, ruling, reference, *target->capture);
        return ruling;
    }

    void addScore(MatrixCell& cell, Ruling& ruling, const StudyHandle& reference, const Capture& target) {
        if (target.isEmulated()) {
            cell.whyNoScore = "It was emulated, so its times mean nothing.";
            if (options_.minScore || options_.failOnSlower) cell.caveats.push_back("Not scored: it was emulated.");
            return;
        }
        std::string refusal;
        CellVerdict verdict = CellVerdict::Fail;
        try {
            const Baseline measured = baselineOf(target);
            const Path saved = file_.baselines / (fileNameOf(cell.subject.model, cell.subject.device) + ".json");
            std::error_code error;
            // A gate holds the capture against the old baseline, which gives way only to one that passes.
            const bool gated = (options_.minScore || options_.failOnSlower) && std::filesystem::exists(saved, error);
            if (options_.saveBaselines && !gated) {
                createFolder(file_.baselines);
                saveBaseline(saved, measured);
            }
            if (file_.baselines.empty() && !reference)
                fail("Bundled outputs have no times. Name a folder of baselines in the file.");
            if (!file_.baselines.empty() && !std::filesystem::exists(saved, error))
                fail("{}: there is no such baseline. --save-baselines writes it.", saved.string());
            const Score score =
                scoreOf(file_.baselines.empty() ? baselineOf(*reference->capture) : loadBaseline({saved}), measured);
            cell.score = score.value;
            if (hasFinding(score.findings, FindingCode::LoggingOverhead)) ++inflated_;
            for (const auto* changes : {&score.layers, &score.ops}) {
                for (const Score::OpChange& op : *changes) {
                    if (op.time.verdict == TimeChange::Verdict::Slower)
                        cell.slower.push_back(fmt::format("{}{} {}", score.entries.size() > 1 ? op.method + ": " : "",
                                                          op.label(), describe(op.time)));
                }
            }
            refusal = score.refusal(options_.minScore, options_.failOnSlower);
            if (options_.saveBaselines && gated && refusal.empty()) saveBaseline(saved, measured);
        } catch (const Error& error) {
            if (!cell.score) cell.whyNoScore = error.what();
            if (options_.minScore || options_.saveBaselines || options_.failOnSlower) {
                refusal = error.what();
                verdict = CellVerdict::Error;
            }
        }
        if (refusal.empty() || ruling.verdict == CellVerdict::Error) return;
        ruling.verdict = verdict;
        cell.summary = refusal + " " + cell.summary;
    }

    Matrix& matrix_;
    const MatrixFile& file_;
    const MatrixOptions& options_;
    Progress& progress_;
    std::deque<SharedReference> references_;
    std::map<std::pair<std::string, std::string>, Production> productions_;
    std::mutex mutex_;
    std::vector<int> matched_;
    std::size_t done_ = 0;
    std::atomic<int> inflated_ = 0;
};

}  // namespace

int Matrix::count(CellVerdict verdict) const {
    return static_cast<int>(std::ranges::count(cells, verdict, &MatrixCell::verdict));
}

CellVerdict Matrix::verdict() const {
    if (count(CellVerdict::Error) > 0) return CellVerdict::Error;
    return std::ranges::all_of(cells, isAccepted, &MatrixCell::verdict) ? CellVerdict::Pass : CellVerdict::Fail;
}

std::vector<std::string> Matrix::devices() const {
    std::vector<std::string> names;
    for (const MatrixFile::Device& device : file.devices) {
        if (std::ranges::any_of(cells, [&](const MatrixCell& each) { return each.subject.device == device.name; }))
            names.push_back(device.name);
    }
    return names;
}

std::vector<std::string> Matrix::models() const {
    std::vector<std::string> names;
    for (const MatrixCell& each : cells) {
        if (names.empty() || names.back() != each.subject.model) names.push_back(each.subject.model);
    }
    return names;
}

const MatrixCell* Matrix::cell(const std::string& model, const std::string& device) const {
    const auto found = std::ranges::find_if(
        cells, [&](const MatrixCell& each) { return each.subject.model == model && each.subject.device == device; });
    return found == cells.end() ? nullptr : &*found;
}

Matrix runMatrix(MatrixFile file, const MatrixOptions& options, Progress& progress) {
    Matrix matrix{std::move(file)};
    MatrixRunner(matrix, options, progress).run();
    return matrix;
}

}  // namespace etscope
