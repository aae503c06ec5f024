#pragma once

#include <optional>
#include <vector>

#include "app/runner/channel.h"
#include "app/runner/runtime.h"

namespace etscope::runner {

/// The inputs of one call, in memory of their own, since a method may write to them.
class Arguments {
public:
    explicit Arguments(const wire::Call& call);

    const std::vector<et::EValue>& values() const { return values_; }
    /// Overwrites the first element of the first input, which holds 32-bit or 64-bit integers.
    void setToken(std::int64_t token);

private:
    std::vector<TensorPtr> tensors_;
    std::vector<et::EValue> values_;
};

/// The place of the highest score in the last row, or the last element if the model has chosen already.
/// Nothing for a value that holds neither.
std::optional<std::int64_t> likeliestToken(const et::EValue& output);

}  // namespace etscope::runner
