// A device keeps what it is sent in folders that are named for their content, so nothing is sent twice and no file is
// ever taken for another.
#include "core/devices/remote_device.h"

#include <algorithm>
#include <fstream>
#include <set>

#include <boost/crc.hpp>
#include <climits>
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/devices/remote_shell.h"

namespace etscope {
namespace {

struct HeldFile {
    std::string path;  ///< "folder/name"
    std::uint64_t bytes = 0;
};

/// Nothing unless it is a line of `ls -ln` for one of our files.
std::optional<HeldFile> heldFileIn(std::string_view line) {
    constexpr std::size_t sizeColumn = 4;
    const std::vector<std::string_view> columns = wordsIn(line);
    if (columns.size() <= sizeColumn) return std::nullopt;
    const std::optional<std::int64_t> size = parseInteger(columns[sizeColumn]);
    const std::vector<std::string_view> parts = split(columns.back(), '/');
    if (!size || parts.size() != 2 || !std::ranges::all_of(parts, isPlainName)) return std::nullopt;
    return HeldFile{std::string(columns.back()), static_cast<std::uint64_t>(*size)};
}

/// What POSIX's cksum prints for a file, without a name.
std::string cksumOf(const Path& path) {
    constexpr std::uint32_t polynomial = 0x04C11DB7;
    const FileHandle file = mapFile(path);
    boost::crc_optimal<32, polynomial, 0, UINT32_MAX, false, false> crc;
    crc.process_bytes(file->bytes().data(), file->bytes().size());
    for (std::uint64_t length = file->bytes().size(); length > 0; length >>= CHAR_BIT)
        crc.process_byte(static_cast<unsigned char>(length));
    return fmt::format("{} {}", crc.checksum(), file->bytes().size());
}

std::string folderFor(std::string_view kind, const std::vector<Path>& files) {
    std::uint64_t hash = 0;
    for (const Path& file : files) hash = mixHash(hash, std::hash<std::string_view>()(asText(mapFile(file)->bytes())));
    return fmt::format("etscope-{}-{:016x}", kind, hash);
}

class RemoteDevice : public Device {
public:
    RemoteDevice(std::string name, std::vector<std::string> client)
        : Device(std::move(name)), shell_(std::move(client)) {}

    std::string place() const override { return name(); }

    std::string connect(const DeviceTask& task) override {
        const std::string said = ask("uname -m; ls -lnt etscope-*/* 2>/dev/null; echo end", task);
        const std::vector<std::string_view> lines = split(trimmed(said), '\n');
        if (lines.size() < 2 || lines.back() != "end")
            fail("{}: its shell changes or cuts what it sends. adb needs Android 7 or later.", name());
        held_.clear();
        for (const std::string_view line : lines) {
            if (const std::optional<HeldFile> file = heldFileIn(line)) held_.push_back(*file);
        }
        return printable(lines[0]);
    }

    void install(const RunnerFiles& runner, const DeviceTask& task) override {
        const std::string folder = folderFor("runner", runner.all());
        std::vector<std::pair<Path, std::string>> files;
        for (const Path& library : runner.libraries) {
            if (!isPlainName(library.filename().string()))
                fail("{}: a library's name may have only letters, digits and . _ - + to go to a device.",
                     library.string());
            files.emplace_back(library, folder + "/" + library.filename().string());
        }
        files.emplace_back(runner.program, folder + "/runner");
        push("Sending the runner", files, task);
        const std::string loader =
            runner.loader.empty() ? "" : fmt::format("../{}/{}", folder, runner.loader.filename().string());
        start_ = fmt::format("env \"LD_LIBRARY_PATH=../{0}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}\" {1} ../{0}/runner",
                             folder, loader);
        runnerFolder_ = folder;
    }

    std::string provide(const Path& file, Stay stay, const DeviceTask& task) override {
        const std::string path = folderFor("file", {file}) + "/content";
        if (stay == Stay::Once) unwanted_.push_back(path);
        push("Sending the program", {{file, path}}, task);
        return "../" + path;
    }

    ProcessResult stream(const Path& job, const std::function<void(Bytes)>& take, const DeviceTask& task) override {
        return shell_.run(fmt::format("cd {} && exec {}", runnerFolder_, start_),
                          {.log = task.log,
                           .input = job,
                           .output = take,
                           .seconds = task.seconds + longestSilence,
                           .silentSeconds = longestSilence},
                          task.progress);
    }

    std::pair<ProcessResult, Path> collect(const std::vector<std::string>& arguments, const DeviceTask& task) override {
        // The empty lines are signs of life. Once they cannot be written, the runner is stopped.
        const std::string script = fmt::format(
            R"(j=$PWD/etscope-job-$$; trap "kill \$p 2>/dev/null; rm -rf \"\$j\"" EXIT; trap exit HUP PIPE TERM; )"
            R"(mkdir "$j" && cd "$j" || exit 1; {} {} >&2 & p=$!; )"
            R"(while kill -0 $p 2>/dev/null; do echo || exit; sleep 1; done; wait $p; s=$?; p=; )"
            R"(echo etscope:begin; tar cf - .; exit $s)",
            start_, join(arguments, " "));
        const Path archive = task.scratch / fmt::format("results-{}.tar", collections_++);
        std::ofstream out(archive, std::ios::binary);
        const auto keep = [&](Bytes bytes) {
            if (!(out << asText(bytes) << std::flush))
                fail("{}: cannot be written: {}.", archive.string(), std::generic_category().message(errno));
        };
        const ProcessCall call{
            .log = task.log, .output = AfterGreeting(keep), .seconds = task.seconds, .silentSeconds = longestSilence};
        return {shell_.run(script, call, task.progress), archive / ""};
    }

    std::string explain(const ProcessResult& result, const DeviceTask& task) const override {
        // Both clients give this status for any trouble of their own, and ssh also for a program that was killed.
        constexpr int clientTrouble = 255;
        const bool clientFailed = result.end == ProcessResult::End::Exited && result.code == clientTrouble;
        const std::string said = lastLineOf(task.log);
        if (result.end == ProcessResult::End::FellSilent)
            return fmt::format("the connection was lost: nothing came for {} s", longestSilence);
        if (!clientFailed && !result.succeeded() && result.end != ProcessResult::End::Killed)
            return Device::explain(result, task);
        return fmt::format("the connection was lost, or the runner was killed{}", said.empty() ? "" : ": " + said);
    }

    void tidy(const DeviceTask& task) override {
        constexpr std::uint64_t mostKeptBytes = std::uint64_t{1} << 30U;
        constexpr std::size_t mostKeptFolders = 8;
        constexpr double patience = 10;
        if (used_.empty()) return;
        std::uint64_t keptBytes = 0;
        std::set<Path> keptFolders;
        for (const HeldFile& file : held_) {
            if (std::ranges::count(used_, file.path) > 0) continue;
            keptBytes += file.bytes;
            keptFolders.insert(Path(file.path).parent_path());
            if (keptBytes > mostKeptBytes || keptFolders.size() > mostKeptFolders) unwanted_.push_back(file.path);
        }
        try {
            shell_.run(fmt::format("touch -c {}; rm -f -- {}; rmdir etscope-*", join(used_, " "), join(unwanted_, " ")),
                       {.log = task.scratch / "tidy.log", .seconds = patience}, Progress::ignored());
        } catch (const Error&) {  // the next run removes the same
            return;
        }
    }

    void clean(const DeviceTask& task) override { ask("rm -rf etscope-*; cd ..; rmdir etscope; true", task); }

private:
    [[noreturn]] void failTo(const std::string& doing, const ProcessResult& result, const DeviceTask& task) const {
        const std::string said = lastLineOf(task.log);
        std::string hint;
        if (contains(said, "No space left") || contains(said, "quota"))
            hint = fmt::format(
                " The device's disk is full. `etscope devices --clean {}` removes what etscope keeps there.", name());
        if (contains(said, "Permission denied (") || contains(said, "Host key verification"))
            hint = " etscope cannot answer ssh's questions, so see that ssh logs in there without any.";
        const std::string cause = said.empty() || result.end != ProcessResult::End::Exited
                                      ? shell_.clientName() + " " + describeEnd(result, task.seconds)
                                      : said;
        fail("{}: {}: {}{}{}", name(), doing, cause, cause.ends_with('.') ? "" : ".", hint);
    }

    std::string ask(const std::string& script, const DeviceTask& task) const {
        std::string said;
        const ProcessResult result = shell_.run(script,
                                                {.log = task.log,
                                                 .output = [&](Bytes bytes) { said += asText(bytes); },
                                                 .seconds = task.seconds,
                                                 .silentSeconds = longestSilence},
                                                task.progress);
        if (!result.succeeded()) failTo("it cannot be reached", result, task);
        return said;
    }

    /// Sends the files that the device lacks or holds damaged. A file gets its name only once all of it has arrived.
    void push(const char* stage, const std::vector<std::pair<Path, std::string>>& files, const DeviceTask& task) {
        std::vector<std::pair<Path, HeldFile>> missing;
        std::uint64_t total = 0;
        std::vector<std::string> paths;
        paths.reserve(files.size());
        for (const auto& file : files) paths.push_back(file.second);
        const std::string sums = "\n" + ask(fmt::format("cksum {} 2>/dev/null; true", join(paths, " ")), task);
        for (const auto& [source, path] : files) {
            const HeldFile wanted{path, std::filesystem::file_size(source)};
            used_.push_back(path);
            if (contains(sums, path) && contains(sums, fmt::format("\n{} {}\n", cksumOf(source), path))) continue;
            missing.emplace_back(source, wanted);
            total += wanted.bytes;
        }
        if (!missing.empty()) task.progress.begin(stage, total);
        for (const auto& [source, file] : missing) {
            const std::string script = fmt::format(
                R"(t={0}.$$; trap "rm -f $t" EXIT; trap "exit 1" HUP PIPE TERM; mkdir -p {1} && cat >$t && )"
                R"([ $(wc -c <$t) -eq {2} ] && chmod u+x $t && mv $t {0} && echo whole)",
                file.path, Path(file.path).parent_path().string(), file.bytes);
            std::string said;
            const ProcessResult result =
                shell_.run(script,
                           {.log = task.log,
                            .input = source,
                            .output = [&](Bytes bytes) { said += asText(bytes); },
                            .tookInput = [&](std::uint64_t bytes) { task.progress.advance(bytes); },
                            .seconds = task.seconds,
                            .silentSeconds = longestSilence},
                           task.progress);
            if (trimmed(said) != "whole") failTo(source.filename().string() + " could not be sent", result, task);
        }
    }

    RemoteShell shell_;
    std::vector<HeldFile> held_;  ///< the most recently used first
    std::vector<std::string> used_;
    std::vector<std::string> unwanted_;
    std::string runnerFolder_;
    std::string start_;  ///< starts the runner from any folder beside its own
    int collections_ = 0;
};

}  // namespace

std::unique_ptr<Device> sshDevice(const std::string& host) {
    const bool hasPort = std::ranges::count(host, ':') == 1 || contains(host, "]:");
    // No terminal, no questions, and nothing of this machine forwarded to the device.
    return std::make_unique<RemoteDevice>(
        "ssh:" + host, std::vector<std::string>{"ssh", "-T", "-a", "-x", "-o", "BatchMode=yes", "-o",
                                                "ConnectTimeout=20", hasPort ? "ssh://" + host : host});
}

std::unique_ptr<Device> adbDevice(const std::string& serial) {
    if (serial.empty()) return std::make_unique<RemoteDevice>("adb", std::vector<std::string>{"adb", "shell", "-T"});
    return std::make_unique<RemoteDevice>("adb:" + serial,
                                          std::vector<std::string>{"adb", "-s", serial, "shell", "-T"});
}

}  // namespace etscope
