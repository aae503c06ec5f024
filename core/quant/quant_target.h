#pragma once

#include <optional>

namespace etscope {

struct Quality;

/// What the user wants of the outputs.
struct QuantTarget {
    std::optional<double> snr;
    std::optional<double> top1;
    std::optional<double> kl;
    bool narrows = false;  ///< ranges may be narrowed for an SNR too, as they are for the other two

    explicit operator bool() const { return snr || isOfTask(); }
    /// Whether it limits top-1 or KL. Such a target takes the place of the floor.
    bool isOfTask() const { return top1 || kl; }
    bool isMetBy(const Quality& quality) const;
    /// A figure that adds up over quantisers, roughly.
    double harmOf(const Quality& quality) const;
    bool operator==(const QuantTarget&) const = default;
};

}  // namespace etscope
