#include "app/runner/arguments.h"

#include <algorithm>

namespace etscope::runner {
namespace {

using executorch::aten::ScalarType;

TensorPtr copyOf(const wire::Value& value) {
    // XNNPACK's kernels read up to this far beyond the end of a tensor.
    constexpr std::size_t overrun = 128;
    const auto bytes = std::make_shared<std::vector<std::uint8_t>>(value.bytes()->size() + overrun);
    std::copy_n(value.bytes()->data(), value.bytes()->size(), bytes->begin());
    return executorch::extension::make_tensor_ptr(
        {value.sizes()->begin(), value.sizes()->end()}, bytes->data(), {value.order()->begin(), value.order()->end()},
        {}, static_cast<ScalarType>(value.dtype()), executorch::aten::Device(executorch::aten::DeviceType::CPU),
        executorch::aten::TensorShapeDynamism::STATIC, [bytes](void*) {});
}

template <typename Score>
std::int64_t bestOfLastRow(const Tensor& scores) {
    const Score* end = scores.const_data_ptr<Score>() + scores.numel();
    const Score* row = end - scores.size(scores.dim() - 1);
    return std::max_element(row, end, [](Score a, Score b) { return float(a) < float(b); }) - row;
}

}  // namespace

Arguments::Arguments(const wire::Call& call) {
    for (const wire::Value* value : *call.inputs()) {
        switch (value->kind()) {
        case wire::ValueKind::Integer: values_.emplace_back(value->integer()); break;
        case wire::ValueKind::Flag: values_.emplace_back(value->integer() != 0); break;
        case wire::ValueKind::Real: values_.emplace_back(value->real()); break;
        case wire::ValueKind::Tensor: values_.emplace_back(*tensors_.emplace_back(copyOf(*value))); break;
        case wire::ValueKind::Nothing: values_.emplace_back(); break;
        }
    }
}

void Arguments::setToken(std::int64_t token) {
    const Tensor& tokens = *tensors_.at(0);
    if (tokens.scalar_type() == ScalarType::Int) {
        *tokens.mutable_data_ptr<std::int32_t>() = static_cast<std::int32_t>(token);
    } else {
        *tokens.mutable_data_ptr<std::int64_t>() = token;
    }
}

std::optional<std::int64_t> likeliestToken(const et::EValue& output) {
    if (!output.isTensor() || output.toTensor().dim() == 0 || output.toTensor().numel() == 0) return std::nullopt;
    const Tensor& tensor = output.toTensor();
    switch (tensor.scalar_type()) {
    case ScalarType::Float: return bestOfLastRow<float>(tensor);
    case ScalarType::Half: return bestOfLastRow<executorch::aten::Half>(tensor);
    case ScalarType::BFloat16: return bestOfLastRow<executorch::aten::BFloat16>(tensor);
    case ScalarType::Long: return tensor.const_data_ptr<std::int64_t>()[tensor.numel() - 1];
    case ScalarType::Int: return tensor.const_data_ptr<std::int32_t>()[tensor.numel() - 1];
    default: return std::nullopt;
    }
}

}  // namespace etscope::runner
