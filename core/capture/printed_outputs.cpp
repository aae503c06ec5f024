#include "core/capture/printed_outputs.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/arm/runner_log.h"
#include "core/formats/text/text_file.h"
#include "core/tensor/encode.h"

namespace etscope {
namespace {

Tensor tensorOfPrinted(const RunnerLog::Output& output) {
    const Tensor values = Tensor::owning(DType::Float64, {std::ssize(output.values)}, output.values);
    constexpr std::pair<std::string_view, DType> types[] = {{"float", DType::Float32},
                                                            {"int", DType::Int32},
                                                            {"long", DType::Int64},
                                                            {"char", DType::Int8},
                                                            {"bool", DType::Bool}};
    for (const auto& [name, dtype] : types) {
        if (output.type == name) return encodedAs(dtype, values).value_or(Tensor());
    }
    return {};
}

}  // namespace

std::optional<PrintedOutputs> readPrintedOutputs(Bytes bytes) {
    constexpr PrintedDigits sixDecimals{.absolute = 5e-7};
    constexpr PrintedDigits sixSignificant{.relative = 5e-6};
    if (!looksLikeRunnerLog(bytes)) return std::nullopt;
    const RunnerLog log = readRunnerLog(readText(bytes));
    if (log.dump || log.buffer) return std::nullopt;
    if (!log.whyNoOutputs.empty()) fail("{}", log.whyNoOutputs);
    if (log.outputs.empty()) return std::nullopt;
    PrintedOutputs printed{.digits = log.outputsAreLists ? sixSignificant : sixDecimals};
    for (const std::vector<RunnerLog::Output>& outputs : log.outputs)
        std::ranges::transform(outputs, std::back_inserter(printed.runs.emplace_back()), tensorOfPrinted);
    return printed;
}

Tensor withinPrintedDigits(const Tensor& printed, PrintedDigits digits, const Tensor& other) {
    if (!isFloat(printed.dtype()) || !printed.hasData() || !other.hasData() || printed.shape() != other.shape())
        return printed;
    std::vector<double> values = printed.values();
    const std::vector<double> wanted = other.values();
    for (std::size_t i = 0; i < values.size(); ++i) {
        const double halfDigit = digits.absolute + digits.relative * std::abs(values[i]);
        if (std::isfinite(values[i]) && std::isfinite(wanted[i]))
            values[i] = std::clamp(wanted[i], values[i] - halfDigit, values[i] + halfDigit);
    }
    const Tensor nearest = Tensor::owning(DType::Float64, printed.shape(), std::move(values));
    return encodedAs(printed.dtype(), nearest).value_or(printed);
}

}  // namespace etscope
