#include "core/formats/executorch/run_facts.h"

#include <algorithm>
#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/text.h"
#include "core/formats/text/json.h"
#include "core/formats/text/json_writer.h"
#include "core/formats/text/text_file.h"

namespace etscope {
namespace {

/// Nothing unless it is a count or an index.
std::optional<int> countIn(const Json& field) {
    const std::int64_t number = field.integer().value_or(-1);
    return when(number >= 0 && number <= INT32_MAX, static_cast<int>(number));
}

RunFacts::Machine readMachine(const Json& fields) {
    const auto text = [&](const char* key) { return printable(fields[key].text()); };
    RunFacts::Machine machine{.device = text("name"),
                              .architecture = text("architecture"),
                              .system = text("system"),
                              .cpu = text("cpu"),
                              .cores = countIn(fields["cores"]),
                              .threads = countIn(fields["threads"]),
                              .emulator = text("emulator"),
                              .runtime = text("runtime")};
    for (const Json& feature : fields["features"].items()) machine.features.push_back(printable(feature.text()));
    return machine;
}

RunFacts::Call readLoggedCall(const Json& fields, AxesPool& axes) {
    RunFacts::Call call{.method = printable(fields["method"].text()), .repeats = countIn(fields["repeats"])};
    for (const Json& input : fields["inputs"].items()) {
        const std::optional<DType> dtype = dtypeFromName(input["dtype"].text());
        const Tensor layout =
            dtype ? Tensor(*dtype, input["shape"].integers(-1), input["strides"].integers(-1)) : Tensor();
        call.inputs.push_back({axes.share(layout), input["offset"].integer().value_or(-1)});
    }
    return call;
}

struct LoggedCalls {
    SpillVector<RunFacts::Call> list;
    /// The first. The calls are read before the file's format and version, and it only counts if those are ours.
    std::string problem;
};

JsonDocument::Stretch stretchInto(LoggedCalls& all) {
    const auto own = std::make_shared<LoggedCalls>();
    auto read = [own, axes = AxesPool()](const Json& call) mutable {
        try {
            own->list.push_back(readLoggedCall(call, axes));
        } catch (const Error& error) {
            if (own->problem.empty()) own->problem = error.what();
        }
    };
    const auto keep = [own, &all](std::size_t /*reached*/) {
        std::ranges::move(own->list, std::back_inserter(all.list));
        if (all.problem.empty()) all.problem = own->problem;
        return true;
    };
    return {std::move(read), keep};
}

RunFacts::Speed readSpeed(const Json& fields) {
    const auto amount = [&](const char* key) {
        const std::optional<double> number = fields[key].number();
        if (!(number >= 0 && number < static_cast<double>(INT64_MAX))) fail("a speed has no {}", key);
        return *number;
    };
    return {.threads = countIn(fields["threads"]).value_or(0),
            .runs = countIn(fields["runs"]).value_or(0),
            .load = amount("load"),
            .first = amount("first"),
            .median = amount("median"),
            .peakMemory = static_cast<std::int64_t>(amount("peak_memory")),
            .celsiusBefore = fields["celsius_before"].number(),
            .celsiusAfter = fields["celsius_after"].number()};
}

void writeLoggedCall(JsonWriter& out, const RunFacts::Call& call) {
    out.field("method", call.method);
    if (call.repeats) return out.field("repeats", call.repeats);
    out.objects("inputs", call.inputs, [&](const RunFacts::Input& input) {
        if (!input.layout.isKnown()) return;
        out.field("dtype", nameOf(input.layout.dtype()));
        out.field("shape", input.layout.shape());
        out.field("strides", input.layout.strides());
        out.field("offset", input.offset);
    });
}

}  // namespace

bool RunFacts::had(Bytes content) const {
    return files.empty() || std::ranges::count(files, checksumOf(content)) > 0;
}

std::optional<RunFacts> readRunFacts(Bytes bytes) {
    LoggedCalls calls;
    const JsonDocument document(readText(bytes), "runs", [&] { return stretchInto(calls); });
    const Json root = document.root();
    if (root["format"].text() != RunFacts::format) return std::nullopt;
    requireVersion(root, RunFacts::version);
    RunFacts facts{.dump = std::string(root["dump"].text()),
                   .machine = readMachine(root["device"]),
                   .bundledInputs = root["bundled_inputs"].boolean().value_or(false),
                   .leftOutBytes = root["left_out_bytes"].integer().value_or(0)};
    for (const Json& file : root["files"].items()) facts.files.emplace_back(file.text());
    if (!calls.problem.empty()) fail("{}", calls.problem);
    facts.runs = std::move(calls.list);
    std::ranges::transform(root["speeds"].items(), std::back_inserter(facts.speeds), readSpeed);
    if (const Json failure = root["failure"]; failure.isObject())
        facts.failure = {printable(failure["message"].text()), countIn(failure["instruction"]),
                         failure["of_model"].boolean().value_or(false),
                         failure["while_timing"].boolean().value_or(false)};
    return facts;
}

void writeDeviceFields(JsonWriter& out, const RunFacts& facts) {
    const RunFacts::Machine& machine = facts.machine;
    const auto text = [&](const char* key, const std::string& content) {
        out.field(key, when(!content.empty(), content));
    };
    out.object("device", [&] {
        text("name", machine.device);
        text("architecture", machine.architecture);
        text("system", machine.system);
        text("cpu", machine.cpu);
        out.field("features", machine.features);
        out.field("cores", machine.cores);
        out.field("threads", machine.threads);
        text("emulator", machine.emulator);
        text("runtime", machine.runtime);
    });
    out.objects("speeds", facts.speeds, [&](const RunFacts::Speed& speed) {
        out.field("threads", speed.threads);
        out.field("runs", speed.runs);
        out.field("load", speed.load);
        out.field("first", speed.first);
        out.field("median", speed.median);
        out.field("peak_memory", speed.peakMemory);
        out.field("celsius_before", speed.celsiusBefore);
        out.field("celsius_after", speed.celsiusAfter);
    });
    if (!facts.failure) return;
    out.object("failure", [&] {
        out.field("message", facts.failure->message);
        out.field("instruction", facts.failure->instruction);
        out.field("of_model", facts.failure->isModels);
        out.field("while_timing", facts.failure->whileTiming);
    });
}

std::string writeRunFacts(const RunFacts& facts) {
    JsonWriter out;
    out.object([&] {
        out.field("format", RunFacts::format);
        out.field("version", RunFacts::version);
        out.field("dump", facts.dump);
        out.field("files", facts.files);
        out.field("time_unit", "ns");
        writeDeviceFields(out, facts);
        out.field("bundled_inputs", facts.bundledInputs);
        out.field("left_out_bytes", facts.leftOutBytes);
        out.objects("runs", facts.runs, [&](const RunFacts::Call& call) { writeLoggedCall(out, call); });
    });
    return out.text();
}

}  // namespace etscope
