#include "core/capture/join/given_inputs.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/capture/join/given_arrays.h"
#include "core/capture/join/labels.h"

namespace etscope {
namespace {

bool namesLabels(std::string_view name) {
    return isOneOf(lowerCase(name), "label labels");
}

/// A dynamic first axis need not be a batch, so running its rows one by one could compute something else.
void requireUncut(const Tensor& given, const std::vector<Tensor>& parts, const ProgramValue& planned) {
    if (parts.size() > 1 && planned.sizes != ProgramValue::Sizes::Fixed && given.rank() == planned.tensor.rank())
        fail("it holds {}, and the method takes at most {}. For several inputs, give it a further first axis",
             given.describe(), planned.tensor.describe());
}

class InputReader {
public:
    explicit InputReader(Capture& capture) : capture_(capture) {}

    void run() {
        const std::vector<Path> files = tensorFilesIn(capture_.request.inputs, Port::Input);
        isSet_ = files != capture_.request.inputs;
        for (const Path& path : files) addFile(path);
        for (std::span rest = arrays_; !rest.empty();) rest = rest.subspan(addRuns(rest));
        const bool areLogged = runs_ > 0 && !capture_.runs.empty() && capture_.runs[0].hasLoggedInputs();
        if (capture_.runs.empty() || (runs_ <= capture_.runs.size() && !areLogged)) return;

        capture_.furtherInputs = std::exchange(capture_.givenInputs, {});
        capture_.findings.push_back(
            {Severity::Note, FindingCode::FurtherInputs,
             areLogged
                 ? "The capture has its own inputs, so only the quantisers are judged on the given ones."
                 : fmt::format(
                       "The {} given inputs are more than the dump's {}, so only the quantisers are judged on them.",
                       runs_, counted(std::ssize(capture_.runs), "run"))});
    }

private:
    void addFile(const Path& path) {
        for (GivenArray& array : arraysIn(mapFile(path), Port::Input, capture_.findings)) {
            isSet_ = isSet_ || !array.member.empty();
            if (array.tensor.isKnown() && namesLabels(array.member.empty() ? path.stem().string() : array.member)) {
                addLabels(capture_, array.tensor, path);
            } else {
                arrays_.push_back(std::move(array));
            }
        }
    }

    const Method* nextPlan() const {
        if (runs_ < capture_.runs.size()) return capture_.planOf(capture_.runs[runs_]);
        if (!capture_.runs.empty()) return isSet_ ? capture_.planOf(capture_.runs.back()) : nullptr;
        const int method = capture_.mainMethod();
        return method < 0 ? nullptr : capture_.methods[method].plan;
    }

    /// Takes one array for each of the method's inputs, and returns how many that is.
    std::size_t addRuns(std::span<const GivenArray> rest) {
        const Method* plan = nextPlan();
        if (!plan && runs_ == 0)
            fail("{}: inputs can only be given for a capture that has its program.", capture_.request.path.string());
        if (!plan)
            fail("The first {} can take {} in all, not {}.", counted(static_cast<std::int64_t>(runs_), "run"),
                 counted(std::ssize(capture_.givenInputs), "input"), arrays_.size());
        if (rest.size() < plan->inputs.size() || (plan->inputs.empty() && runs_ >= capture_.runs.size()))
            fail("The method {} takes {}, not {}{}.", plan->name, counted(std::ssize(plan->inputs), "input"),
                 rest.size(), runs_ == 0 ? "" : fmt::format(", which is what is left for run {}", runs_));

        std::vector<std::vector<Tensor>> stacks;
        for (std::size_t slot = 0; slot < plan->inputs.size(); ++slot) {
            try {
                const ProgramValue& planned = plan->values[plan->inputs[slot]];
                stacks.push_back(tensorsIn(rest[slot], planned, Port::Input));
                if (capture_.request.ignoresDump) requireUncut(rest[slot].tensor, stacks[slot], planned);
                if (stacks[slot].size() != stacks[0].size())
                    fail("it holds {}, and {} holds {}", counted(std::ssize(stacks[slot]), "input"), rest[0].name(),
                         stacks[0].size());
            } catch (const Error& error) {
                const bool isGuess =
                    capture_.runs.empty() && capture_.request.method.empty() && plan->name != "forward";
                fail("{}: {}.{}", rest[slot].name(), error.what(),
                     isGuess ? fmt::format(" That is the method {}; --method names another.", plan->name) : "");
            }
        }
        const std::size_t count = stacks.empty() ? 1 : stacks[0].size();
        for (std::size_t run = 0; run < count; ++run) {
            for (const std::vector<Tensor>& stack : stacks) capture_.givenInputs.push_back(stack[run]);
        }
        runs_ += count;
        isSet_ = isSet_ || count > 1;
        return stacks.size();
    }

    Capture& capture_;
    std::vector<GivenArray> arrays_;
    std::size_t runs_ = 0;
    bool isSet_ = false;  ///< they came in a folder, a .npz or a stack, rather than one by one
};

}  // namespace

void loadGivenInputs(Capture& capture) {
    InputReader(capture).run();
    if (!capture.request.labels.empty()) loadLabels(capture, capture.request.labels);
}

}  // namespace etscope
