#include "core/backends/artifacts.h"

#include <algorithm>
#include <set>
#include "core/backends/parts.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/capture/arm_test.h"
#include "core/capture/discovery.h"

namespace etscope {
namespace {

class Search {
public:
    Search(Artifacts& artifacts, Progress& progress) : artifacts_(artifacts), progress_(progress) {
        progress.begin("Looking for artifacts");
    }

    void skip(const Path& path) { isNew(path); }

    void add(const Path& path, int depth = 0) {
        if (!isFolder(path.empty() ? "." : path)) return addFile(path);
        if (!isNew(path)) return;
        for (const Path& file : filesIn(path)) addFile(file);
        for (const Path& folder : depth < limits::artifactDepth ? foldersIn(path) : std::vector<Path>()) {
            // What lies in another capture's folder is that capture's.
            if (!isFull() && !folder.filename().string().starts_with('.') && !holdsCapture(folder))
                add(folder, depth + 1);
        }
    }

    void addGiven(const std::vector<Path>& paths) {
        for (const Path& path : paths) {
            if (!isFolder(path)) mapFile(path);  // throws if it cannot be read
            add(path);
        }
    }

    void finish() {
        if (isFull()) {
            artifacts_.findings.push_back(
                {Severity::Warning, FindingCode::TooManyFiles,
                 fmt::format("The search for artifacts stopped after {} files.", grouped(limits::artifactFiles)),
                 "Name their folder with --artifacts."});
        }
        describeArmFiles(artifacts_);
    }

private:
    bool isFull() const { return seen_.size() >= limits::artifactFiles; }

    bool isNew(const Path& path) {
        std::error_code error;
        return !isFull() && seen_.insert(std::filesystem::weakly_canonical(path.empty() ? "." : path, error)).second;
    }

    void addFile(const Path& path) {
        progress_.check();
        const FileHandle file = isNew(path) ? mapIfReadable(path) : nullptr;
        std::optional<Artifact> artifact = file ? readArtifact(file) : std::nullopt;
        if (!artifact) return;
        if (!artifact->problem.empty())
            artifacts_.findings.push_back({Severity::Warning, FindingCode::DamagedArtifact,
                                           fmt::format("{}: {}.", path.string(), artifact->problem)});
        artifacts_.items.push_back(std::move(*artifact));
    }

    Artifacts& artifacts_;
    Progress& progress_;
    std::set<Path> seen_;
};

/// The spec gives a path on the exporting machine. The folder may have been copied to lie in or beside the capture's.
std::vector<Path> foldersInSpecs(const Capture& capture) {
    std::vector<Path> folders;
    for (const DelegateCall& call : delegateCalls(capture)) {
        for (const auto& [key, value] :
             call.delegate ? call.delegate->compileSpecs : decltype(Delegate::compileSpecs)()) {
            const Path named = (Path(value) / "").parent_path();
            if (!isOneOf(key, "debug_artifact_path debug_tosa_path") || contains(value, std::string_view("\0", 1)) ||
                named.filename().empty() || named.filename().string().starts_with('.'))
                continue;
            for (const Path& place : {capture.folder() / named.filename(), capture.folder() / named,
                                      capture.folder() / ".." / named.filename()}) {
                if (!isFolder(place)) continue;
                folders.push_back(place.lexically_normal());
                break;
            }
        }
    }
    return folders;
}

}  // namespace

std::vector<const ArtifactLink*> Artifacts::linksOf(int method, int instruction) const {
    std::vector<const ArtifactLink*> found;
    for (const ArtifactLink& link : links) {
        if (link.method == method && link.instruction == instruction) found.push_back(&link);
    }
    return found;
}

std::vector<const ArtifactLink*> Artifacts::linksOf(OpId op) const {
    std::vector<const ArtifactLink*> found;
    for (const ArtifactLink& link : innerLinks) {
        if (OpId{link.method, link.instruction, link.inner} == op) found.push_back(&link);
    }
    for (const ArtifactLink* link : linksOf(op.method, op.instruction)) {
        if (std::ranges::count(found, link->artifact, &ArtifactLink::artifact) == 0) found.push_back(link);
    }
    return found;
}

void linkRows(Artifacts& artifacts, const ArtifactLink& call, Section& section, std::span<const RowLink> rows) {
    std::map<int, ArtifactLink> byOp;
    // Two calls can share a file, and its rows then lead to the first.
    const bool isFirst = section.ops.empty();
    for (std::size_t row = 0; row < rows.size(); ++row) {
        if (isFirst) section.ops.push_back({call.method, call.instruction, rows[row].op});
        if (!rows[row].op) continue;
        const auto [entry, isNew] = byOp.try_emplace(rows[row].op, call);
        ArtifactLink& link = entry->second;
        if (isNew) {
            link.inner = rows[row].op;
            link.sections = {{section.title, {section.table.headings}, section.note}};
        }
        link.exact = link.exact && rows[row].exact;
        link.sections[0].table.rows.push_back(section.table.rows[row]);
    }
    for (auto& entry : byOp) artifacts.innerLinks.push_back(std::move(entry.second));
}

std::vector<DelegateCall> delegateCalls(const Capture& capture) {
    std::map<std::pair<int, int>, const Delegate*> calls;
    for (int method = 0; method < std::ssize(capture.methods); ++method) {
        const Method* plan = capture.methods[method].plan;
        for (int i = 0; plan && i < std::ssize(plan->instructions); ++i) {
            if (plan->instructions[i].kind == OpKind::Delegate)
                calls[{method, i}] = &plan->delegates[plan->instructions[i].delegate];
        }
    }
    for (const Run& run : capture.runs) {
        for (const Step& step : capture.planOf(run) ? std::span<const Step>() : std::span(run.steps)) {
            if (step.kind == OpKind::Delegate) calls.try_emplace({run.method, step.instruction});
        }
    }
    std::vector<DelegateCall> result;
    result.reserve(calls.size());
    for (const auto& [key, delegate] : calls) result.push_back({key.first, key.second, delegate});
    return result;
}

Artifacts findArtifacts(const Capture& capture, const ArtifactOptions& options, Progress& progress) {
    Artifacts artifacts;
    Search search(artifacts, progress);
    for (const Path& path : {capture.files.buffer, capture.files.program, capture.files.record}) {
        if (!path.empty() && path != capture.files.dump) search.skip(path);
    }
    search.addGiven(capture.request.artifacts);
    if (capture.kind == Capture::Kind::Trace) search.add(capture.files.dump);
    // Other loose files lie wherever they were saved, among things that have nothing to do with them.
    if (capture.kind == Capture::Kind::Dump || isArmTestResult(capture.request)) search.add(capture.folder());
    for (const Path& folder : foldersInSpecs(capture)) search.add(folder);
    search.finish();
    artifacts.work = linkEvents(capture);
    linkArmFiles(capture, artifacts);
    addBackendEvents(capture, options, artifacts);
    linkGpuTraces(capture, artifacts);
    return artifacts;
}

Artifacts readArtifacts(const std::vector<Path>& paths, Progress& progress) {
    Artifacts artifacts;
    Search search(artifacts, progress);
    search.addGiven(paths);
    search.finish();
    return artifacts;
}

}  // namespace etscope
