#include "core/gate/history.h"

#include <fmt/chrono.h>

#include "core/base/child_process.h"
#include "core/base/error.h"
#include "core/base/text.h"

namespace etscope {
namespace {

std::vector<Path> resultFilesIn(const Path& folder) {
    std::vector<Path> files = filesIn(folder);
    std::erase_if(files, [](const Path& file) { return file.extension() != ".json"; });
    return files;
}

}  // namespace

bool isHistory(const Path& path) {
    constexpr std::size_t headerBytes = 256;
    return isFolder(path) && std::ranges::any_of(resultFilesIn(path), [](const Path& file) {
               const FileHandle mapped = mapIfReadable(file);
               return mapped && contains(asText(mapped->bytes()).substr(0, headerBytes), "\"etscope-result\"");
           });
}

History loadHistory(const Path& folder, Progress& progress) {
    History history{folder};
    const std::vector<Path> files = resultFilesIn(folder);
    std::map<std::pair<std::string, std::string>, std::vector<ModelResult>> bySubject;
    progress.begin("Reading the history", files.size());
    for (const Path& file : files) {
        try {
            std::optional<ModelResult> result = readResult(mapFile(file)->bytes());
            if (!result) fail("it is not a result of etscope's");
            result->file = file;
            bySubject[{result->model, result->device}].push_back(std::move(*result));
        } catch (const Error& error) {
            history.findings.push_back({Severity::Warning, FindingCode::DamagedResult,
                                        fmt::format("{}: {}.", printable(file.string()), error.what()),
                                        "It is left out."});
        }
        progress.advance();
    }
    for (auto& [subject, results] : bySubject) {
        // Those of one second stay in the order of their files, which are numbered.
        std::ranges::stable_sort(results, {}, &ModelResult::date);
        history.series.push_back({subject.first, subject.second, std::move(results)});
    }
    return history;
}

Path addToHistory(const Path& folder, ModelResult result) {
    const std::tm now = fmt::gmtime(std::time(nullptr));
    result.date = fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", now);
    createFolder(folder);
    const std::string stem = fmt::format("{}.{:%Y%m%d-%H%M%S}", fileNameOf(result.model, result.device), now);
    Path file;
    std::error_code error;
    for (int number = 1; file.empty() || std::filesystem::exists(file, error); ++number)
        file = folder / fmt::format("{}-{}.json", stem, number);
    writeFile(file, writeResult(result));
    return file;
}

std::string commitIn(const Path& folder) {
    constexpr double longestWait = 10;
    if (findProgram("git").empty() || !isFolder(folder)) return {};
    std::string printed;
    // Unlike `status` and `log`, this runs nothing that a repository's settings name.
    const ProcessCall call{.arguments = {"git", "rev-parse", "--short=10", "--verify", "--quiet", "HEAD"},
                           .folder = folder,
                           .log = "/dev/null",
                           .output = [&](Bytes bytes) { printed += asText(bytes); },
                           .seconds = longestWait};
    return runProcess(call).succeeded() ? printable(trimmed(printed)) : "";
}

}  // namespace etscope
