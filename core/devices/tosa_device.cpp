#include "core/devices/tosa_device.h"

#include <algorithm>
#include <cstdlib>

#include "core/backends/arm/tosa_pairing.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/devices/local_device.h"
#include "core/devices/recording.h"
#include "core/devices/tosa_naming.h"
#include "core/formats/tensors/npy.h"

namespace etscope {
namespace {

/// A flag of Vela's may name a configuration of the user's own, from the folder in which they exported.
std::string withAbsoluteConfig(const std::string& flag) {
    const std::string prefix = "--config=";
    if (!flag.starts_with(prefix)) return flag;
    const Path file = flag.substr(prefix.size());
    return mapIfReadable(file) ? prefix + std::filesystem::absolute(file).string() : flag;
}

/// This machine, with a backend in the runner that hands each Ethos-U call to the Python package.
class TosaDevice : public LocalDevice {
public:
    TosaDevice() : LocalDevice(RunFacts::tosaDevice) {}

    std::string emulator() const override { return "Arm's TOSA reference model"; }
    std::vector<std::string> ownBackends() const override { return {ethosBackend}; }

    void prepare(const RecordingTask& work) override {
        const VelaCompiler compile = [&](const MappedFile& graph, const std::vector<std::string>& flags) {
            return runVela(graph, flags, work.task);
        };
        for (int method = 0; method < std::ssize(work.program.methods); ++method) {
            const Method* plan = work.program.methods[method].plan;
            if (std::ranges::count(work.plan.calls, plan, &PlannedCall::method) > 0)
                partitions_[method] = pairTosaGraphs(work.program, method, compile, work.task.progress);
        }
        graphs_ = work.task.scratch / "graphs";
        createFolder(graphs_);
        int count = 0;
        for (const auto& entry : partitions_) {
            for (const TosaPartition& partition : entry.second) {
                writeFile(graphs_ / fmt::format("{}.blob", count), asText(partition.blob));
                writeFile(graphs_ / fmt::format("{}.tosa", count), asText(partition.file->bytes()));
                ++count;
            }
        }
        if (count == 0)
            fail("{}: nothing in it is delegated to an Ethos-U, so there is no TOSA graph to run. Use --on local.",
                 work.program.files.program.string());
        runPackage({"check"}, work.task);
    }

    void install(const RunnerFiles& runner, const DeviceTask& task) override {
        if (runner.kind != RunnerFiles::Kind::Ours)
            fail("tosa: only etscope's own runner can hand a call to the reference model.");
        LocalDevice::install(runner, task);
    }

    void complete(Arrivals& arrivals, const RecordingTask& work) override {
        const FileHandle buffer = mapFile(arrivals.bufferPath());
        work.task.progress.begin("Tying the graphs' tensors to their ops", arrivals.facts.runs.size());
        std::map<int, TosaNaming> namings;
        auto call = arrivals.facts.runs.begin();
        for (DumpBlock& block : arrivals.dump.blocks) {
            if (block.name == DumpBlock::loadName) continue;
            const auto& methods = work.program.methods;
            const auto found = std::ranges::find(methods, call->method, &MethodInfo::name);
            ++call;
            const int method = static_cast<int>(found - methods.begin());
            const auto naming = namings.try_emplace(method, work.program, method, partitions_.at(method)).first;
            naming->second.rename(block, buffer, work.task.progress);
            work.task.progress.advance();
        }
    }

protected:
    std::vector<std::string> command() const override {
        std::vector<std::string> words = LocalDevice::command();
        words.emplace_back("--ethos-u");
        std::ranges::copy(packageCommand({"serve", graphs_.string()}), std::back_inserter(words));
        return words;
    }

private:
    static std::vector<std::string> packageCommand(const std::vector<std::string>& arguments) {
        const char* chosen = std::getenv("ETSCOPE_PYTHON");  // NOLINT(concurrency-mt-unsafe): nothing sets it
        const std::string name = chosen && *chosen != '\0' ? chosen : "python3";
        const Path python = contains(name, "/") ? Path(name) : findProgram(name);
        if (!mapIfReadable(python))
            fail("tosa: the reference model needs Python, and there is no {}. Name one with ETSCOPE_PYTHON.", name);
        std::vector<std::string> words = {std::filesystem::absolute(python).string(), "-m", "etscope._tosa"};
        words.insert(words.end(), arguments.begin(), arguments.end());
        return words;
    }

    /// It runs in the scratch folder, as the runner does, so that Python imports nothing from the user's own.
    static void runPackage(const std::vector<std::string>& arguments, const DeviceTask& task) {
        const ProcessCall call{.arguments = packageCommand(arguments),
                               .folder = task.scratch,
                               .log = task.scratch / "python.log",
                               .seconds = task.seconds};
        const ProcessResult result = runProcess(call, task.progress);
        if (result.succeeded()) return;
        const std::string said = lastLineOf(call.log);
        if (contains(said, "No module named") && contains(said, "etscope"))
            fail(
                "tosa: {} lacks etscope's Python package. Install that, and Arm's tools with: pip install tosa-tools "
                "ethos-u-vela. Or name another Python with ETSCOPE_PYTHON.",
                call.arguments[0]);
        if (contains(said, "pip install")) fail("{}", said);
        fail("`{}` {}{}", join(call.arguments, " "), describeEnd(result, task.seconds),
             said.empty() ? "." : ", and said: " + said);
    }

    NamedTensors runVela(const MappedFile& graph, const std::vector<std::string>& flags, const DeviceTask& task) {
        const Path folder = task.scratch / fmt::format("vela-{}", compilations_++);
        createFolder(folder);
        writeFile(folder / "out.tosa", asText(graph.bytes()));
        std::vector<std::string> arguments = {"vela"};
        std::ranges::transform(flags, std::back_inserter(arguments), withAbsoluteConfig);
        // The last of these counts, so the program's flags cannot have Vela write elsewhere.
        arguments.push_back("--output-dir=" + folder.string());
        arguments.push_back((folder / "out.tosa").string());
        runPackage(arguments, task);
        const FileHandle output = mapFile(folder / "out_vela.npz");
        return readNpz(output->bytes(), nullptr, output);
    }

    std::map<int, std::vector<TosaPartition>> partitions_;  ///< by method
    Path graphs_;
    int compilations_ = 0;
};

}  // namespace

std::unique_ptr<Device> tosaDevice() {
    return std::make_unique<TosaDevice>();
}

}  // namespace etscope
