#include "core/devices/run_plan.h"

#include <algorithm>
#include <numeric>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/constant_methods.h"
#include "core/formats/executorch/run_facts.h"
#include "core/model/language_model.h"
#include "core/model/model.h"
#include "core/program/interface.h"
#include "core/tensor/encode.h"

namespace etscope {
namespace {

bool wasRun(const Path& folder) {
    return isFolder(folder) && mapIfReadable(folder / RunFacts::fileName);
}

/// The capture that the request names in place of inputs, or nothing.
Path captureOfInputs(const RunRequest& request) {
    const std::vector<Path>& inputs = request.program.inputs;
    return inputs.size() == 1 && wasRun(inputs[0]) ? inputs[0] : Path();
}

bool keepsState(const Capture& program, int method) {
    const Model model(program, method);
    return !program.methods[method].plan->hasControlFlow() && !model.dataflow(model.plannedRun())->state.empty();
}

class Planner {
public:
    Planner(const Capture& program, const RunRequest& request) : program_(program), request_(request) {}

    RunPlan run() {
        if (!request_.prompt.empty()) {
            addGeneration();
        } else if (const Path capture = captureOfInputs(request_); !capture.empty()) {
            addLogged(capture);
        } else if (!program_.givenInputs.empty()) {
            addGiven();
        } else if (program_.bundle) {
            addBundled();
        } else if (wasRun(program_.folder())) {
            addLogged(program_.folder());
        } else if (const int method = methodWithNoInputs(); method >= 0) {
            add(method, {});
        }
        if (plan_.calls.empty()) failForInputs();
        for (const auto& [method, count] : counts_) plan_.keepsState = plan_.keepsState || keepsState(program_, method);
        checkChoices();
        return std::move(plan_);
    }

private:
    [[noreturn]] void refuse(const std::string& cause) const {
        fail("{}: {}.", program_.files.program.string(), cause);
    }

    int mainMethod() const {
        if (program_.mainMethod() < 0) refuse("it has no method that takes inputs");
        return program_.mainMethod();
    }

    int methodNamed(const std::string& name) const {
        const auto found = std::ranges::find(program_.methods, name, &MethodInfo::name);
        return found == program_.methods.end() ? -1 : static_cast<int>(found - program_.methods.begin());
    }

    int methodWithNoInputs() const {
        const int method = methodNamed(request_.program.method.empty() ? "forward" : request_.program.method);
        return method >= 0 && program_.methods[method].plan->inputs.empty() ? method : -1;
    }

    [[noreturn]] void failForInputs() const {
        const Method& method = *program_.methods[mainMethod()].plan;
        std::vector<std::string> ports;
        ports.reserve(method.inputs.size());
        for (const int id : method.inputs) ports.push_back(describePort(method.values[id]));
        refuse(
            fmt::format("it needs inputs, and has none bundled. Give them with --input, or tokens with --prompt. The "
                        "method {} takes: {}",
                        method.name, join(ports, "; ")));
    }

    PlannedCall& add(int index, std::vector<Tensor> inputs) {
        const Method& method = *program_.methods[index].plan;
        const int number = counts_[index]++;
        if (inputs.size() != method.inputs.size())
            refuse(fmt::format("the method {} takes {}, and run {} has {}", method.name,
                               counted(std::ssize(method.inputs), "input"), plan_.calls.size(), inputs.size()));
        for (std::size_t slot = 0; slot < inputs.size(); ++slot) {
            const ProgramValue& planned = method.values[method.inputs[slot]];
            Tensor& input = inputs[slot];
            if (planned.kind == ProgramValue::Kind::None) continue;
            if (!input.isKnown() || !input.hasData())
                refuse(fmt::format("input {} of run {} has no data", slot, plan_.calls.size()));
            const bool isTensor = planned.kind == ProgramValue::Kind::Tensor;
            if (isTensor ? !fits(input, planned) : input.count() != 1)
                refuse(fmt::format("input {} of run {} is {}, and the method {} takes {}", slot, plan_.calls.size(),
                                   input.describe(), method.name, describePort(planned)));
            if (isTensor) input = inOrderOf(planned.tensor, input);
        }
        return plan_.calls.emplace_back(PlannedCall{&method, std::move(inputs), number});
    }

    static bool fits(const Tensor& input, const ProgramValue& planned) {
        if (input.dtype() != planned.tensor.dtype() || input.rank() != planned.tensor.rank()) return false;
        if (planned.sizes == ProgramValue::Sizes::Fixed) return input.shape() == planned.tensor.shape();
        return planned.sizes == ProgramValue::Sizes::Unbounded || input.count() <= planned.tensor.count();
    }

    void addGiven() {
        const int method = mainMethod();
        const std::size_t count = program_.methods[method].plan->inputs.size();
        for (std::span rest = program_.givenInputs; rest.size() >= count; rest = rest.subspan(count))
            add(method, {rest.begin(), rest.begin() + static_cast<std::ptrdiff_t>(count)});
    }

    void addCase(int method, const TestSuite& suite, int number) {
        std::vector<Tensor> inputs;
        for (const BundledValue& input : suite.cases[number].inputs) inputs.push_back(input.tensor);
        add(method, std::move(inputs)).number = number;
    }

    /// Each mention of a method runs its next case, and after its last the first again.
    void addInOrder() {
        for (const std::string& name : request_.order) {
            const int method = methodNamed(name);
            const TestSuite* suite = method < 0 ? nullptr : program_.methods[method].suite;
            if (!suite || suite->cases.empty())
                refuse(fmt::format("it has no test case of a method {}", printable(name)));
            addCase(method, *suite, counts_[method] % static_cast<int>(suite->cases.size()));
        }
    }

    void addBundled() {
        plan_.isBundled = true;
        if (!request_.order.empty()) return addInOrder();
        const std::string& wanted = request_.program.method;
        for (const TestSuite& suite : program_.bundle->suites) {
            const int method = methodNamed(suite.method);
            if (method < 0 || (!wanted.empty() && suite.method != wanted)) continue;
            for (int number = 0; number < std::ssize(suite.cases); ++number) {
                if (number != request_.program.testCase.value_or(number)) continue;
                addCase(method, suite, number);
            }
        }
        if (plan_.calls.empty() && request_.program.testCase)
            refuse(fmt::format("it has no test case {}", *request_.program.testCase));
    }

    void addLogged(const Path& folder) {
        const CaptureHandle earlier = loadCapture({.path = folder, .mayBeOutdated = true});
        if (!earlier->runFacts)
            fail("{}: its run.json does not belong to its dump, so its inputs are not known.", folder.string());
        for (const Run& run : earlier->runs) {
            const int method = methodNamed(run.recordedMethod);
            add(method < 0 ? mainMethod() : method, run.copyOfInputs());
        }
        plan_.isBundled =
            earlier->bundle && program_.bundle &&
            asText(mapFile(earlier->files.program)->bytes()) == asText(mapFile(program_.files.program)->bytes());
        for (std::size_t index = 0; plan_.isBundled && index < plan_.calls.size(); ++index)
            plan_.calls[index].number = earlier->runs[index].recordedCase;
    }

    /// The position is that of the first token, unless the method has room for one for each.
    void addStep(int index, std::span<const int> tokens, std::int64_t position) {
        const Method& method = *program_.methods[index].plan;
        const auto ids = [&](std::size_t slot, Shape shape, std::vector<std::int64_t> values) {
            const Tensor wide = Tensor::owning(DType::Int64, std::move(shape), std::move(values));
            return exactlyAs(method.values[method.inputs[slot]].tensor.dtype(), wide).value_or(wide);
        };
        std::vector<Tensor> inputs = {ids(0, {1, std::ssize(tokens)}, {tokens.begin(), tokens.end()})};
        if (method.inputs.size() > 1) {
            const Tensor& planned = method.values[method.inputs[1]].tensor;
            std::vector<std::int64_t> positions(planned.count() > 1 ? tokens.size() : 1);
            std::iota(positions.begin(), positions.end(), position);
            const Shape shape = planned.rank() == 0 ? Shape() : Shape{std::ssize(positions)};
            inputs.push_back(planned.isKnown() ? ids(1, shape, positions) : Tensor::scalar(position));
        }
        add(index, std::move(inputs));
    }

    /// The number of tokens that the program says its cache holds. If it does not say, there is no limit.
    std::int64_t contextLength() const {
        for (const char* name : {"get_max_context_len", "get_max_seq_len"}) {
            const std::vector<std::int64_t> stated = constantIntegers(*program_.program, name);
            if (!stated.empty()) return stated[0];
        }
        return INT64_MAX;
    }

    /// A row of scores has one for each token of the vocabulary.
    void checkTokens(const Method& method) const {
        const std::vector<int> outputs = method.expanded(method.outputs);
        if (outputs.empty() || outputs[0] < 0) return;
        const Tensor& scores = method.values[outputs[0]].tensor;
        const int highest = std::ranges::max(request_.prompt);
        if (scores.isKnown() && isFloat(scores.dtype()) && scores.rank() > 0 && highest >= scores.shape().back())
            refuse(fmt::format("the token {} is outside its vocabulary of {}", highest, scores.shape().back()));
    }

    void addGeneration() {
        const int index = mainMethod();
        const Method& method = *program_.methods[index].plan;
        const ProgramValue& tokens = method.values[method.inputs[0]];
        const bool takesRow = holdsIds(tokens.tensor) && tokens.tensor.rank() == 2 && tokens.tensor.shape()[0] == 1;
        const bool takesOne = tokens.tensor.count() == 1 || tokens.sizes != ProgramValue::Sizes::Fixed;
        if (!takesRow || !takesOne || tokens.tensor.count() == 0 || method.inputs.size() > 2 ||
            !keepsState(program_, index))
            refuse(
                fmt::format("a prompt needs a method that keeps a cache, and takes a row of tokens and at most their "
                            "position. {} is none, so give its inputs with --input",
                            method.name));
        const std::span prompt = request_.prompt;
        checkTokens(method);
        const auto longest = static_cast<std::size_t>(tokens.tensor.count());
        for (std::size_t at = 0; at < prompt.size(); at += longest)
            addStep(index, prompt.subspan(at, std::min(longest, prompt.size() - at)), static_cast<std::int64_t>(at));
        // The last new token is not fed back. A generation also ends when the cache is full.
        const std::int64_t room = contextLength() - std::ssize(prompt);
        if (room < 0)
            refuse(fmt::format("its cache holds {} tokens, and the prompt has {}", contextLength(), prompt.size()));
        for (int fed = 0; fed + 1 < request_.newTokens && fed < room; ++fed) {
            addStep(index, prompt.first(1), std::ssize(prompt) + fed);
            plan_.calls.back().takesToken = true;
        }
        for (const char* name : {"get_eos_id", "get_eos_ids"})
            std::ranges::copy(constantIntegers(*program_.program, name), std::back_inserter(plan_.stopTokens));
    }

    void checkChoices() const {
        if (request_.program.testCase && !plan_.isBundled)
            refuse("a test case was chosen, but the inputs are not bundled ones");
        if (!request_.order.empty() && !plan_.isBundled)
            refuse("an order of test cases was given, but the inputs are not bundled ones");
        for (const int run : request_.loggedRuns) {
            if (run >= std::ssize(plan_.calls))
                refuse(fmt::format("there will be no run {} to keep: there are {}, counted from 0", run,
                                   plan_.calls.size()));
        }
        for (const int op : request_.loggedOps) {
            const auto hasIt = [&](const PlannedCall& call) { return op < std::ssize(call.method->instructions); };
            if (std::ranges::none_of(plan_.calls, hasIt)) refuse(fmt::format("it has no op #{} to keep", op));
        }
    }

    const Capture& program_;
    const RunRequest& request_;
    RunPlan plan_;
    std::map<int, int> counts_;  ///< of the calls so far, by method
};

}  // namespace

CaptureHandle loadProgramToRun(const RunRequest& request, Progress& progress) {
    CaptureRequest wanted = request.program;
    wanted.ignoresDump = true;
    if (!captureOfInputs(request).empty()) wanted.inputs.clear();
    CaptureHandle program = loadCapture(wanted, progress);
    for (const Finding& finding : program->findings) {
        using enum FindingCode;
        const bool spoilsInputs = finding.code == LeftOut && program->givenInputs.empty() && !program->bundle;
        if (finding.code == DamagedProgram || finding.code == AmbiguousProgram || finding.code == MissingWeights ||
            spoilsInputs)
            fail("{} {}", finding.message, finding.code == DamagedProgram || spoilsInputs ? "" : finding.fix);
    }
    if (!program->program) fail("{}: there is no program here to run.", wanted.path.string());
    return program;
}

RuntimeLayout::RuntimeLayout(const PlannedCall& call, std::size_t slot) {
    const ProgramValue& planned = call.method->values[call.method->inputs[slot]];
    const Shape& shape = call.inputs[slot].shape();
    kind = planned.kind;
    sizes.assign(shape.begin(), shape.end());
    order = memoryOrderOf(planned.tensor);
    DType type = planned.tensor.dtype();
    if (planned.tensor.isComplex()) {
        sizes.pop_back();
        order.pop_back();
        type = type == DType::Float16   ? DType::Complex32
               : type == DType::Float32 ? DType::Complex64
                                        : DType::Complex128;
    }
    dtype = static_cast<std::int8_t>(type);
}

RunPlan planRun(const Capture& program, const RunRequest& request) {
    return Planner(program, request).run();
}

}  // namespace etscope
