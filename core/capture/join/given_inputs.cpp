#include "core/capture/join/given_inputs.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/output.h"
#include "core/base/text.h"
#include "core/capture/join/labels.h"
#include "core/capture/tensor_capture.h"
#include "core/formats/tensors/npy.h"

namespace etscope {
namespace {

/// One array of a file, or a file of raw bytes.
struct GivenArray {
    FileHandle file;
    std::string member;  ///< of a .npz
    Tensor tensor;       ///< not known for raw bytes

    std::string name() const { return file->path().string() + (member.empty() ? "" : ", at " + member); }
};

/// A folder stands for its tensors, and then for those of its folders.
void listFiles(const Path& path, std::vector<Path>& files) {
    if (!isFolder(path)) return files.push_back(path);
    const std::size_t before = files.size();
    const auto holdsTensors = [](const Path& file) {
        return isOneOf(lowerCase(file.extension().string()), ".npy .npz .bin .raw");
    };
    std::ranges::copy_if(filesIn(path), std::back_inserter(files), holdsTensors);
    for (const Path& folder : foldersIn(path))
        std::ranges::copy_if(filesIn(folder), std::back_inserter(files), holdsTensors);
    if (files.size() == before)
        fail("{}: it holds no .npy, .npz, .bin or .raw file to take inputs from.", path.string());
}

bool namesLabels(std::string_view name) {
    return isOneOf(lowerCase(name), "label labels");
}

/// One input, or several that lie along a first axis of their own or along the batch.
std::vector<Tensor> inputsIn(const GivenArray& array, const ProgramValue& planned) {
    const Tensor& wanted = planned.tensor;
    if (!array.tensor.isKnown()) {
        const Bytes bytes = array.file->bytes();
        if (bytes.size() != wanted.extent())
            fail("it is not a .npy file, and has {} bytes where {} needs {}", bytes.size(), wanted.describe(),
                 wanted.extent());
        return {wanted.over(bytes, array.file)};
    }
    const Tensor& given = array.tensor;
    const auto fits = [&](const Shape& shape) {
        if (planned.sizes == ProgramValue::Sizes::Fixed) return shape == wanted.shape();
        return std::ssize(shape) == wanted.rank() && (shape.empty() || shape[0] <= wanted.shape()[0]);
    };
    if (!wanted.isKnown() || (given.dtype() == wanted.dtype() && fits(given.shape()))) return {given};

    Shape shape = given.shape();
    Shape strides = given.strides();
    std::int64_t rows = 1;
    if (given.rank() == wanted.rank() + 1) {
        shape.erase(shape.begin());
        strides.erase(strides.begin());
    } else if (given.rank() == wanted.rank() && given.rank() > 0) {
        rows = shape[0] = planned.sizes == ProgramValue::Sizes::Fixed ? wanted.shape()[0] : 1;
    }
    if (given.dtype() != wanted.dtype() || !fits(shape) || given.count() == 0 || rows == 0 ||
        given.shape()[0] % rows != 0)
        fail("it holds {}, and the method takes {}", given.describe(), wanted.describe());
    std::vector<Tensor> inputs;
    for (std::int64_t row = 0; row < given.shape()[0]; row += rows)
        inputs.push_back(given.restrided(shape, strides, row * given.strides()[0]));
    return inputs;
}

class InputReader {
public:
    explicit InputReader(Capture& capture) : capture_(capture) {}

    void run() {
        std::vector<Path> files;
        for (const Path& path : capture_.request.inputs) listFiles(path, files);
        isSet_ = files != capture_.request.inputs;
        for (const Path& path : files) addFile(path);
        for (std::span rest = arrays_; !rest.empty();) rest = rest.subspan(addRuns(rest));
        if (capture_.runs.empty() || runs_ <= capture_.runs.size()) return;

        capture_.furtherInputs = std::exchange(capture_.givenInputs, {});
        capture_.findings.push_back(
            {Severity::Note, FindingCode::FurtherInputs,
             fmt::format("The {} given inputs are more than the dump's {}, so only the quantisers are judged on them.",
                         runs_, counted(std::ssize(capture_.runs), "run"))});
    }

private:
    void addFile(const Path& path) {
        const FileHandle file = mapFile(path);
        noteInput(path);
        NamedTensors tensors;
        Listing listing{{""}};
        try {
            if (looksLikeNpz(file->bytes())) {
                listing = {};
                tensors = readNpz(file->bytes(), &listing, file);
                if (tensors.empty()) fail("it holds no arrays of numbers");
                isSet_ = true;
            } else {
                tensors[""] = looksLikeNpy(file->bytes()) ? readNpy(file->bytes(), file) : Tensor();
            }
        } catch (const Error& error) {
            fail("{}: {}.", path.string(), error.what());
        }
        for (const std::string& member : listing.order) {
            const Tensor& tensor = tensors.at(member);
            if (tensor.isKnown() && namesLabels(member.empty() ? path.stem().string() : member)) {
                addLabels(capture_, tensor, path);
            } else {
                arrays_.push_back({file, member, tensor});
            }
        }
        if (const std::optional<Finding> finding = furtherArraysIn(*file)) capture_.findings.push_back(*finding);
    }

    /// With no run, inputs are for the method that is named, or else the first that takes any.
    const Method* nextPlan() const {
        if (runs_ < capture_.runs.size()) return capture_.planOf(capture_.runs[runs_]);
        if (!capture_.runs.empty()) return isSet_ ? capture_.planOf(capture_.runs.back()) : nullptr;
        for (const MethodInfo& method : capture_.methods) {
            if (method.plan && !method.plan->inputs.empty() &&
                (capture_.request.method.empty() || method.name == capture_.request.method))
                return &*method.plan;
        }
        return nullptr;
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
                stacks.push_back(inputsIn(rest[slot], plan->values[plan->inputs[slot]]));
                if (stacks[slot].size() != stacks[0].size())
                    fail("it holds {}, and {} holds {}", counted(std::ssize(stacks[slot]), "input"), rest[0].name(),
                         stacks[0].size());
            } catch (const Error& error) {
                fail("{}: {}.", rest[slot].name(), error.what());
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
