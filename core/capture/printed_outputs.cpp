#include "core/capture/printed_outputs.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/arm/runner_log.h"
#include "core/formats/text/text_file.h"

namespace etscope {
namespace {

template <typename T>
Tensor storedAs(DType dtype, const std::vector<double>& values) {
    return Tensor::owning(dtype, {std::ssize(values)}, std::vector<T>(values.begin(), values.end()));
}

Tensor tensorOfPrinted(const RunnerLog::Output& output) {
    if (output.type == "float") return storedAs<float>(DType::Float32, output.values);
    if (output.type == "int") return storedAs<std::int32_t>(DType::Int32, output.values);
    if (output.type == "char") return storedAs<std::int8_t>(DType::Int8, output.values);
    return output.type == "bool" ? storedAs<std::uint8_t>(DType::Bool, output.values) : Tensor();
}

}  // namespace

std::vector<std::vector<Tensor>> readPrintedOutputs(Bytes bytes, const std::function<std::vector<Tensor>()>& layouts) {
    if (!looksLikeRunnerLog(bytes)) return {};
    const RunnerLog log = readRunnerLog(readText(bytes));
    if (log.dump || log.buffer) return {};
    if (!log.whyNoOutputs.empty()) fail("{}", log.whyNoOutputs);
    const std::vector<Tensor> known = log.outputs.empty() ? std::vector<Tensor>() : layouts();
    std::vector<std::vector<Tensor>> runs;
    for (const std::vector<RunnerLog::Output>& printed : log.outputs) {
        std::vector<Tensor>& outputs = runs.emplace_back();
        for (const RunnerLog::Output& output : printed) {
            const Tensor flat = tensorOfPrinted(output);
            const Tensor layout = outputs.size() < known.size() ? known[outputs.size()] : Tensor();
            const bool fits = flat.isKnown() && layout.isKnown() && layout.count() == flat.count();
            outputs.push_back(fits ? flat.restrided(layout.shape(), layout.strides()) : flat);
        }
    }
    return runs;
}

bool holdsPrintedOutputs(const Capture& capture) {
    return capture.kind == Capture::Kind::Tensors && capture.files.mainRole == "log";
}

Tensor withinPrintedDigits(const Tensor& printed, const Tensor& other) {
    constexpr double halfDigit = 5e-7;  // runners print with "%f"
    if (printed.dtype() != DType::Float32 || !printed.hasData() || !other.hasData() || printed.shape() != other.shape())
        return printed;
    std::vector<double> values = printed.values();
    const std::vector<double> wanted = other.values();
    for (std::size_t i = 0; i < values.size(); ++i) {
        if (std::isfinite(values[i]) && std::isfinite(wanted[i]))
            values[i] = std::clamp(wanted[i], values[i] - halfDigit, values[i] + halfDigit);
    }
    return storedAs<float>(DType::Float32, values).reshaped(printed.shape());
}

}  // namespace etscope
