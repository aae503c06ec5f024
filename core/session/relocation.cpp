#include "core/session/relocation.h"

#include <algorithm>

#include "core/base/archive.h"

namespace etscope {
namespace {

bool isPresent(const Path& path) {
    std::error_code error;
    return std::filesystem::exists(path, error) || !fileOnTheWay(path).empty();
}

std::vector<Path*> pathsIn(Workspace& workspace) {
    std::vector<Path*> paths = {&workspace.setup.rules, &workspace.labels, &workspace.history};
    std::vector<CaptureRequest*> requests = {&workspace.setup.target};
    if (workspace.setup.reference) requests.push_back(&*workspace.setup.reference);
    for (ListedCapture& listed : workspace.captures) requests.push_back(&listed.request);
    for (CaptureRequest* request : requests) {
        paths.push_back(&request->path);
        std::ranges::copy(namedPathsOf(*request), std::back_inserter(paths));
    }
    return paths;
}

}  // namespace

std::vector<Path*> namedPathsOf(CaptureRequest& request) {
    CaptureFiles& files = request.files;
    std::vector paths = {&files.dump,      &files.buffer,   &files.program, &files.record,
                         &files.tokenizer, &request.labels, &request.log};
    for (auto* list : {&files.data, &files.outputs, &request.inputs, &request.artifacts, &request.runtimes}) {
        for (Path& path : *list) paths.push_back(&path);
    }
    std::erase_if(paths, [](const Path* path) { return path->empty(); });
    return paths;
}

Path missingCapture(const Workspace& workspace) {
    const Setup& setup = workspace.setup;
    if (!isPresent(setup.target.path)) return setup.target.path;
    if (setup.kind == Comparison::Kind::Captures && !isPresent(setup.reference->path)) return setup.reference->path;
    for (const ListedCapture& listed : workspace.captures) {
        if (!isPresent(listed.request.path)) return listed.request.path;
    }
    return {};
}

void relocate(Workspace& workspace, const Path& from, const Path& to) {
    // A capture may be named by any one of its files, or by its folder.
    const bool wasFolder = !from.has_extension();
    const Path place = wasFolder && !isFolder(to) && !looksLikeArchive(mapFile(to)->bytes()) ? to.parent_path() : to;
    for (Path* path : pathsIn(workspace)) {
        if (path->empty() || isPresent(*path)) continue;
        const Path moved = (place / path->lexically_relative(from)).lexically_normal();
        if (*path == from) {
            *path = place;
        } else if (isPresent(moved)) {
            *path = moved;
        }
    }
}

}  // namespace etscope
