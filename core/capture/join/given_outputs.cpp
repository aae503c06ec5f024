#include "core/capture/join/given_outputs.h"

#include <algorithm>
#include <numeric>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/capture/join/given_arrays.h"
#include "core/capture/printed_outputs.h"
#include "core/tensor/diff.h"
#include "core/tensor/encode.h"

namespace etscope {
namespace {

Shape withoutOnes(Shape shape) {
    std::erase(shape, 1);
    return shape;
}

/// Apps save an output in a wider dtype than it has, or as a plain list. One whose sizes each run chooses may stay a
/// list, and gets its shape from the inputs.
GivenArray asReturned(GivenArray array, const ProgramValue& planned, bool printed) {
    const Tensor& wanted = planned.tensor;
    const bool isFixed = planned.sizes == ProgramValue::Sizes::Fixed;
    Tensor& given = array.tensor;
    if (!wanted.isKnown()) return array;
    if (!given.isKnown()) {
        const Bytes bytes = array.file->bytes();
        const std::size_t width = sizeOf(wanted.dtype());
        if (isFixed || bytes.size() % width != 0) return array;
        given = Tensor(wanted.dtype(), {static_cast<std::int64_t>(bytes.size() / width)}).over(bytes, array.file);
    }
    if (given.dtype() != wanted.dtype()) {
        const auto narrow = printed && isFloat(wanted.dtype()) ? encodedAs : exactlyAs;
        given = narrow(wanted.dtype(), given).value_or(given);
    }
    if (given.dtype() != wanted.dtype() || given.shape() == wanted.shape()) return array;
    if (given.count() == wanted.count() && given.rank() == 1) {
        given = wanted.overMemoryOf(given.reshaped({given.count()}));
    } else if (withoutOnes(given.shape()) == withoutOnes(wanted.shape())) {
        given = given.reshaped(wanted.shape());
    } else if (const auto shape = onlyShapeOf(given.count(), wanted); shape && !isFixed && given.rank() == 1) {
        given = given.reshaped(*shape);
    }
    return array;
}

class OutputReader {
public:
    OutputReader(Capture& capture, int method)
        : capture_(capture),
          method_(method),
          plan_(*capture.methods[method].plan),
          returned_(plan_.expanded(plan_.outputs)) {}

    void run() {
        if (plan_.hasControlFlow())
            fail("{}: the method {} has branches or loops, so only a dump can say which ops gave its outputs.",
                 capture_.files.program.string(), plan_.name);
        for (const Path& path : tensorFilesIn(capture_.request.files.outputs, Port::Output)) addFile(mapFile(path));
        if (returned_.empty() || arrays_.size() % returned_.size() != 0)
            fail("The method {} gives {}{}, not {}.", plan_.name, counted(std::ssize(returned_), "output"),
                 capture_.methods[method_].ownOutputs ? " with its taps" : "", arrays_.size());
        for (std::span rest = arrays_; !rest.empty(); rest = rest.subspan(returned_.size()))
            addRuns(rest.first(returned_.size()));
        const std::size_t inputs = capture_.givenInputs.size();
        if (inputs > 0 && inputs != plan_.inputs.size() && inputs != capture_.runs.size() * plan_.inputs.size())
            fail("There are inputs for {}, and outputs for {}.",
                 counted(static_cast<std::int64_t>(inputs / plan_.inputs.size()), "run"), capture_.runs.size());
        takeTappedInputs();
    }

private:
    void addFile(const FileHandle& file) {
        std::optional<PrintedOutputs> printed;
        try {
            printed = readPrintedOutputs(file->bytes());
            if (!printed && isOneOf(lowerCase(file->path().extension().string()), ".log .txt"))
                fail("no runner printed outputs in it");
        } catch (const Error& error) {
            fail("{}: {}.", file->path().string(), error.what());
        }
        if (!printed) {
            std::ranges::move(arraysIn(file, Port::Output, capture_.findings), std::back_inserter(arrays_));
            return;
        }
        capture_.printed = printed->digits;
        for (const std::vector<Tensor>& outputs : printed->runs) {
            for (std::size_t slot = 0; slot < outputs.size(); ++slot) {
                if (!outputs[slot].isKnown()) fail("{}: output {} is not printed in it.", file->path().string(), slot);
                arrays_.push_back({file, fmt::format("output {}", slot), outputs[slot]});
            }
        }
    }

    std::vector<Tensor> outputsIn(const GivenArray& given, int id) const {
        if (id < 0) return {Tensor()};
        const ProgramValue& planned = plan_.values[id];
        if (planned.kind != ProgramValue::Kind::Tensor) return {given.tensor};
        const GivenArray array = asReturned(given, planned, capture_.printed.has_value());
        const Tensor& list = array.tensor;
        if (planned.sizes != ProgramValue::Sizes::Fixed && list.rank() == 1 && list.dtype() == planned.tensor.dtype() &&
            list.count() <= planned.tensor.count())
            return {list};
        std::vector<Tensor> outputs = tensorsIn(array, planned, Port::Output);
        for (Tensor& output : outputs) output = inOrderOf(planned.tensor, output);
        return outputs;
    }

    void addRuns(std::span<const GivenArray> arrays) {
        const std::size_t first = capture_.runs.size();
        for (std::size_t slot = 0; slot < arrays.size(); ++slot) {
            try {
                const std::vector<Tensor> stack = outputsIn(arrays[slot], returned_[slot]);
                if (slot == 0) capture_.runs.resize(first + stack.size(), capture_.plannedRun(method_));
                if (first + stack.size() != capture_.runs.size())
                    fail("it holds {}, and {} holds {}", counted(std::ssize(stack), "output"), arrays[0].name(),
                         capture_.runs.size() - first);
                for (std::size_t i = 0; i < stack.size(); ++i) capture_.runs[first + i].outputs.push_back(stack[i]);
            } catch (const Error& error) {
                fail("{}: as output {}, {}.", arrays[slot].name(), slot, error.what());
            }
        }
    }

    /// What the runtime returns as an input is what it really had.
    void takeTappedInputs() {
        const std::vector<Tensor>& given = capture_.givenInputs;
        std::vector<Tensor> inputs;
        bool allSeen = true;
        for (int run = 0; run < std::ssize(capture_.runs); ++run) {
            for (std::size_t input = 0; input < plan_.inputs.size(); ++input) {
                const Tensor named = given.empty() ? Tensor() : given[inputs.size() % given.size()];
                const Tensor seen = tappedInput(capture_.runs[run], input, named);
                if (!seen.isKnown() && !named.isKnown()) return;
                if (seen.isKnown() && named.isKnown()) compareInput(run, input, named, seen);
                inputs.push_back(seen.isKnown() ? seen : named);
                allSeen = allSeen && seen.isKnown();
            }
        }
        capture_.givenInputs = std::move(inputs);
        capture_.hasTappedInputs = allSeen;
    }

    /// Not known unless the run returned that input whole, and its shape can be told.
    Tensor tappedInput(const Run& run, std::size_t input, const Tensor& named) const {
        const auto slot = std::ranges::find(returned_, plan_.inputs[input]);
        if (slot == returned_.end() || capture_.printed) return {};
        const Tensor& seen = run.outputs[slot - returned_.begin()];
        const Tensor& planned = plan_.values[*slot].tensor;
        if (seen.rank() == planned.rank()) return seen;
        if (!named.isKnown() || named.count() != seen.count()) return {};
        return inOrderOf(planned, named).overMemoryOf(seen);
    }

    void compareInput(int run, std::size_t input, const Tensor& named, const Tensor& seen) {
        const TensorDiff difference = diff(named, seen);
        if (difference.compared() && difference.maxAbs == 0) return;
        if (hasFinding(capture_.findings, FindingCode::InputDiffers)) return;
        const std::string how = difference.compared()
                                    ? fmt::format("they differ by up to {}", formatNumber(difference.maxAbs))
                                    : fmt::format("it had {}, not {}", seen.describe(), named.describe());
        capture_.findings.push_back(
            {Severity::Error, FindingCode::InputDiffers,
             fmt::format("In run {}, the tap on input {} shows that the device did not have the given input: {}.", run,
                         input, how),
             "Check how the app prepares it. The ops are judged on what the device had.", run});
    }

    Capture& capture_;
    int method_;
    const Method& plan_;
    std::vector<int> returned_;
    std::vector<GivenArray> arrays_;
};

}  // namespace

void loadGivenOutputs(Capture& capture) {
    if (capture.request.files.outputs.empty()) return;
    if (!capture.files.dump.empty())
        fail("{}: a dump has its own outputs. Give others with the program alone.", capture.files.dump.string());
    const int method = capture.mainMethod();
    if (method < 0)
        fail("{}: outputs can only be given for a program with a method that takes inputs.",
             capture.request.path.string());
    capture.files.outputs = capture.request.files.outputs;
    OutputReader(capture, method).run();
}

std::optional<CaptureRequest> withTensorsBeside(const CaptureRequest& request) {
    if (!isFolder(request.path) || !request.inputs.empty() || !request.files.outputs.empty()) return std::nullopt;
    CaptureRequest found = request;
    for (const Path& file : filesIn(request.path)) {
        const std::string name = file.filename().string();
        if (isTensorFile(file) && isNamedAs(Port::Input, name)) found.inputs.push_back(file);
        if (isTensorFile(file) && isNamedAs(Port::Output, name)) found.files.outputs.push_back(file);
    }
    return found == request ? std::nullopt : std::optional(found);
}

}  // namespace etscope
