#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/formats/executorch/op_name.h"
#include "core/formats/executorch/runtime_log.h"
#include "core/formats/text/text_file.h"
#include "core/model/model.h"
#include "core/program/interface.h"
#include "core/program/loading.h"

namespace etscope {
namespace {

using LogKind = RuntimeMessage::Kind;

class LogExplainer {
public:
    explicit LogExplainer(const Capture& capture)
        : capture_(capture),
          method_(capture.mainMethod()),
          plan_(method_ < 0 ? nullptr : capture.methods[method_].plan),
          backends_(capture.program ? backendsOf(*capture.program) : std::vector<std::string>()),
          kernels_(capture.program ? kernelsOf(*capture.program) : std::vector<std::string>()) {}

    Findings run(const std::vector<RuntimeMessage>& messages) {
        for (const RuntimeMessage& message : messages) explain(message);
        std::ranges::move(missingKernels(capture_, missing_, "The runtime lacks"), std::back_inserter(findings_));
        // A code only repeats what a message said before it.
        const auto code = std::ranges::find(messages, LogKind::Code, &RuntimeMessage::kind);
        if (findings_.empty() && code != messages.end()) explainCode(*code);
        const std::string path = printable(capture_.request.log.string());
        if (!foreign_.empty())
            findings_.push_back(
                {Severity::Warning, FindingCode::LogMismatch,
                 fmt::format("{}: it speaks of {}, which this program does not have.", path, joinSome(foreign_, 3)),
                 "The app may load another file than you think."});
        if (findings_.empty())
            findings_.push_back({Severity::Warning, FindingCode::RuntimeClear,
                                 fmt::format("{}: no error of ExecuTorch's runtime was recognised in it.", path),
                                 "A release build prints none unless it has -DEXECUTORCH_ENABLE_LOGGING=ON."});
        return std::move(findings_);
    }

private:
    void add(FindingCode code, std::string message, std::string fix, std::optional<int> instruction = {}) {
        findings_.push_back({Severity::Error, code, std::move(message), std::move(fix), std::nullopt, instruction});
    }

    static std::string quoted(const RuntimeMessage& message) {
        return fmt::format("The runtime says: \"{}\".", message.detail.empty() ? message.text : message.detail);
    }

    void expectAmong(const std::vector<std::string>& needed, const std::string& name) {
        if (capture_.program && std::ranges::count(needed, name) == 0) foreign_.push_back(name);
    }

    /// What one input must be, or with no such number all of them.
    std::string wantedInputs(std::optional<std::int64_t> only = {}) const {
        if (!plan_) return {};
        std::vector<std::string> ports;
        ports.reserve(plan_->inputs.size());
        for (const int id : plan_->inputs) ports.push_back(describePort(plan_->values[id]));
        if (only && *only >= 0 && *only < std::ssize(ports))
            return fmt::format("Input {} of {} is {}.", *only, plan_->name, ports[*only]);
        return fmt::format("The method {} takes {}: {}.", plan_->name, counted(std::ssize(ports), "input"),
                           join(ports, "; "));
    }

    void addInputError(FindingCode code, const RuntimeMessage& message, std::string_view what, const char* fix) {
        const std::optional<std::int64_t> input = parseInteger(message.subject);
        add(code,
            joinSentences(
                {fmt::format("The app gives {} {}.", input ? fmt::format("input {}", *input) : "the method", what),
                 wantedInputs(input), quoted(message)}),
            fix);
    }

    void addFailure(const RuntimeMessage& message) {
        const OpKind kind = message.kind == LogKind::KernelFailed ? OpKind::Kernel : OpKind::Delegate;
        const std::string name = printable(textAfter(message.text, "in operator ", " "));
        const std::int64_t id = parseInteger(message.subject).value_or(-1);
        // The log does not name the method.
        const auto fits = [&](const MethodInfo& method) {
            if (!method.plan || id < 0 || id >= std::ssize(method.plan->instructions)) return false;
            const Instruction& call = method.plan->instructions[id];
            return call.kind == kind && (kind == OpKind::Delegate || name.starts_with(call.name)) &&
                   (capture_.request.method.empty() || capture_.request.method == method.name);
        };
        const auto method = std::ranges::find_if(capture_.methods, fits);
        const std::string said = fmt::format("The runtime says: \"{}\".", message.text);
        if (method == capture_.methods.end()) {
            if (capture_.program) foreign_.push_back(fmt::format("such an instruction #{}", message.subject));
            return add(FindingCode::OpFailed, said, "");
        }
        const OpId op{static_cast<int>(method - capture_.methods.begin()), static_cast<int>(id)};
        const Instruction& call = method->plan->instructions[id];
        std::vector<std::string> tensors;
        for (const int input : method->plan->expanded(call.inputs)) {
            if (input >= 0 && method->plan->values[input].kind == ProgramValue::Kind::Tensor)
                tensors.push_back(describePort(method->plan->values[input]));
        }
        std::vector<std::string> inside;
        for (const std::string& each : workInside(capture_, op)) inside.emplace_back(baseName(each));
        const Source* source = sourceOf(capture_, op);
        add(FindingCode::OpFailed,
            joinSentences({fmt::format("#{} {} of {}{} failed.", id, call.name, method->name,
                                       source && !source->module.empty() ? ", in " + source->module + "," : ""),
                           tensors.empty() ? "" : fmt::format("It reads {}.", joinSome(tensors, 4)),
                           inside.empty() ? "" : fmt::format("It holds {}.", joinSome(inside, 6)), quoted(message)}),
            fixForFailure(message), op.instruction);
    }

    const char* fixForFailure(const RuntimeMessage& message) const {
        if (contains(message.detail, "Attempted to") || contains(message.detail, "shape"))
            return "An input's sizes lead to a tensor that the export did not plan for. Export with dynamic_shapes "
                   "that cover them.";
        if (capture_.runFacts) return "Check that the inputs are in the range that it takes.";
        return "Give the same inputs with --input: a simulation shows whether their values or sizes are at fault.";
    }

    std::string damageOrRelease() const {
        if (!capture_.program || capture_.program->missingConstants > 0)
            return "This file is damaged too. Copy or export it again.";
        return fmt::format(
            "This file is whole, with {} bytes. Check that the device's copy has as many, and that its runtime "
            "is no older than the exporter.",
            grouped(std::ssize(capture_.program->bytes)));
    }

    void explain(const RuntimeMessage& message) {
        constexpr const char* passData = "Pass the .ptd file to the runtime together with the program.";
        switch (message.kind) {
        case LogKind::BackendMissing:
            expectAmong(backends_, message.subject);
            return findings_.push_back(missingBackend(capture_, message.subject, "The runtime lacks"));
        case LogKind::BackendUnavailable:
            return add(FindingCode::MissingBackend,
                       fmt::format("The runtime has the backend {}, but the device cannot run it.", message.subject),
                       "Install its driver, or ship a program for another backend to such devices.");
        case LogKind::BackendInit:
            // A missing op or weight that came before it is the cause.
            if (!findings_.empty() || !missing_.empty()) return;
            return add(FindingCode::OpFailed,
                       fmt::format("{} cannot load its part of the program. {}", message.subject, quoted(message)),
                       "Use a runtime as new as the exporter, and the device that it was compiled for.");
        case LogKind::KernelMissing:
            if (contains(message.subject, "::")) expectAmong(kernels_, message.subject);
            return missing_.push_back(message.subject);
        case LogKind::DtypeLeftOut:
            return add(FindingCode::MissingKernel,
                       fmt::format("The runtime's {} was built without a dtype that the program needs. {}",
                                   message.subject, quoted(message)),
                       "Build it with -DEXECUTORCH_SELECT_OPS_MODEL set to this program.");
        case LogKind::InputShape:
            return addInputError(FindingCode::InputShape, message, "other sizes than it was exported for",
                                 "Resize the input, or export with dynamic_shapes that cover its sizes.");
        case LogKind::InputDtype:
            return addInputError(FindingCode::InputDtype, message, "another dtype than it was exported for",
                                 "Convert the input in the app.");
        case LogKind::InputKind:
            return addInputError(FindingCode::InputKind, message, "as another kind of value than it takes",
                                 "Wrap a number in a tensor, or the reverse.");
        case LogKind::InputValue:
            return addInputError(FindingCode::InputValue, message, "another value than the one fixed at export",
                                 "Export it as a tensor, so that it can vary.");
        case LogKind::InputCount:
            return addInputError(FindingCode::InputCount, message, "too many or too few inputs",
                                 "Pass each of them, in that order.");
        case LogKind::KernelFailed:
        case LogKind::DelegateFailed: return addFailure(message);
        case LogKind::MethodMissing: return addMissingMethod(message.subject);
        case LogKind::InvalidProgram:
            return add(FindingCode::InvalidProgram, "The runtime cannot read the program. " + quoted(message),
                       damageOrRelease());
        case LogKind::MissingData:
            return add(FindingCode::MissingWeights,
                       "The runtime lacks weights that are not in the program. " + quoted(message), passData);
        case LogKind::OutOfMemory: return addOutOfMemory(message);
        case LogKind::Unreadable:
            return add(FindingCode::RuntimeError, quoted(message),
                       "Check the path on the device. An Android asset must be copied to a file first.");
        case LogKind::Detail:
        case LogKind::Code: return;
        }
    }

    void addMissingMethod(const std::string& name) {
        std::vector<std::string> names;
        names.reserve(capture_.methods.size());
        for (const MethodInfo& method : capture_.methods) names.push_back(method.name);
        if (std::ranges::count(names, name) > 0) foreign_.push_back("a lack of the method " + name);
        // Runners ask for optional constants, and go on without them.
        if (name.starts_with("get_") || name.starts_with("use_") || name.starts_with("enable_")) return;
        add(FindingCode::MissingMethod,
            fmt::format("The app calls the method {}. This program has: {}.", name, joinSome(names, 8)),
            "Call one of those, or export it under that name.");
    }

    void addOutOfMemory(const RuntimeMessage& message) {
        const std::string planned =
            plan_ ? fmt::format("The method {} plans {}.", plan_->name, formatBytes(plan_->plannedBytes())) : "";
        add(FindingCode::RuntimeError,
            joinSentences({"An allocator of the app is too small.", quoted(message), planned}),
            "Give it more memory, or lower the bounds of the dynamic sizes.");
    }

    /// A release build prints only the number. The program says what that can mean.
    void explainCode(const RuntimeMessage& message) {
        const std::int64_t code = message.code.value_or(0);
        const std::string lead = fmt::format("The log gives only the error {}.", describeRuntimeError(code));
        const std::string guess = lead + " As a guess, the runtime lacks";
        constexpr const char* askForMore = "To learn more, build the runtime with -DEXECUTORCH_ENABLE_LOGGING=ON.";
        if (code == RuntimeError::operatorMissing) {
            std::vector<std::string> unusual = kernels_;
            std::erase_if(unusual, [](const std::string& name) { return supplierOfKernel(name).isStock; });
            findings_ = missingKernels(capture_, unusual.empty() ? kernels_ : unusual, guess + " one or more of");
        } else if (code == RuntimeError::notFound && !backends_.empty()) {
            for (const std::string& backend : backends_) findings_.push_back(missingBackend(capture_, backend, guess));
        } else if (code == RuntimeError::notSupported) {
            add(FindingCode::InputShape,
                joinSentences({lead, "As a guess, an input has other sizes than the export's.", wantedInputs()}),
                askForMore);
        } else if (code == RuntimeError::invalidArgument) {
            const bool ofInputs = contains(message.text, "input");
            add(ofInputs ? FindingCode::InputDtype : FindingCode::RuntimeError,
                joinSentences(
                    {lead,
                     ofInputs
                         ? "As a guess, an input has another dtype, or one is missing."
                         : "As a guess, an input has another dtype, one is missing, or a kernel refuses their values.",
                     wantedInputs()}),
                askForMore);
        } else if (code == RuntimeError::invalidProgram) {
            add(FindingCode::InvalidProgram, lead + " The runtime cannot read the program.", damageOrRelease());
        } else if (code == RuntimeError::invalidExternalData) {
            add(FindingCode::MissingWeights, lead + " The .ptd file is missing, or is another export's.", askForMore);
        }
        if (findings_.empty())
            add(FindingCode::RuntimeError, message.detail.empty() ? lead : lead + " " + quoted(message), askForMore);
    }

    const Capture& capture_;
    int method_;
    const Method* plan_;
    std::vector<std::string> backends_;
    std::vector<std::string> kernels_;
    std::vector<std::string> missing_;
    std::vector<std::string> foreign_;  ///< what the log names and the program lacks
    Findings findings_;
};

}  // namespace

Findings explainLog(const Capture& capture, const Path& log) {
    if (log.empty()) return {};
    const FileHandle file = mapFile(log);
    std::vector<RuntimeMessage> messages;
    try {
        if (file->bytes().empty()) fail("the file is empty");
        messages = readRuntimeLog(readText(file->bytes()));
    } catch (const Error& error) {
        fail("{}: {}.", printable(file->path().string()), error.what());
    }
    // A log that only printed its outputs has been read for those.
    if (messages.empty() && capture.printed) return {};
    return LogExplainer(capture).run(messages);
}

}  // namespace etscope
