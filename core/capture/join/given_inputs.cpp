#include "core/capture/join/given_inputs.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/capture/tensor_capture.h"
#include "core/formats/tensors/npy.h"

namespace etscope {
namespace {

Tensor readGivenInput(const FileHandle& file, const ProgramValue& planned) {
    const Tensor& wanted = planned.tensor;
    const bool isNpy = looksLikeNpy(file->bytes());
    if (!isNpy && file->bytes().size() != wanted.extent())
        fail("it is not a .npy file, and has {} bytes where {} needs {}", file->bytes().size(), wanted.describe(),
             wanted.extent());
    Tensor given = isNpy ? readNpy(file->bytes(), file) : wanted.over(file->bytes(), file);
    const bool sameShape =
        planned.sizes == ProgramValue::Sizes::Fixed ? given.shape() == wanted.shape() : given.rank() == wanted.rank();
    if (wanted.isKnown() && (!sameShape || given.dtype() != wanted.dtype()))
        fail("it holds {}, and the method takes {}", given.describe(), wanted.describe());
    return given;
}

/// With no run, inputs are for the method that is named, or else the first that takes any.
const Method* planToSimulate(const Capture& capture) {
    for (const MethodInfo& method : capture.methods) {
        if (method.plan && !method.plan->inputs.empty() &&
            (capture.request.method.empty() || method.name == capture.request.method))
            return &*method.plan;
    }
    return nullptr;
}

}  // namespace

void loadGivenInputs(Capture& capture) {
    const std::vector<Path>& paths = capture.request.inputs;
    std::vector<const ProgramValue*> planned;
    for (std::size_t run = 0; planned.size() < paths.size(); ++run) {
        const Method* plan = run < capture.runs.size() ? capture.planOf(capture.runs[run])
                             : capture.runs.empty()    ? planToSimulate(capture)
                                                       : nullptr;
        if (!plan && run == 0)
            fail("{}: inputs can only be given for a capture that has its program.", capture.request.path.string());
        if (!plan)
            fail("The first {} can take {} in all, not {}.", counted(static_cast<std::int64_t>(run), "run"),
                 counted(std::ssize(planned), "input"), paths.size());
        if (const std::size_t left = paths.size() - planned.size(); left < plan->inputs.size())
            fail("The method {} takes {}, not {}{}.", plan->name, counted(std::ssize(plan->inputs), "input"), left,
                 run == 0 ? "" : fmt::format(", which is what is left for run {}", run));
        for (const int id : plan->inputs) planned.push_back(&plan->values[id]);
    }
    for (std::size_t i = 0; i < paths.size(); ++i) {
        const FileHandle file = mapFile(paths[i]);
        try {
            capture.givenInputs.push_back(readGivenInput(file, *planned[i]));
        } catch (const Error& error) {
            fail("{}: {}.", paths[i].string(), error.what());
        }
        if (const std::optional<Finding> finding = furtherArraysIn(*file)) capture.findings.push_back(*finding);
    }
}

}  // namespace etscope
