#include <array>
#include <bit>
#include <boost/math/distributions/students_t.hpp>
#include <map>

#include "core/profile/statistics.h"

namespace etscope {

double criticalValue(double probability, double freedom) {
    // In doubles throughout, which takes far less time to compile. A damaged baseline gives NaN and no exception.
    using namespace boost::math::policies;
    using Policy = policy<promote_double<false>, domain_error<ignore_error>, overflow_error<ignore_error>>;
    // A comparison asks for the same few values once for each op.
    thread_local std::map<std::array<std::uint64_t, 2>, double> known;
    const auto [entry, isNew] =
        known.try_emplace(std::bit_cast<std::array<std::uint64_t, 2>>(std::array{probability, freedom}));
    if (isNew)
        entry->second = quantile(boost::math::students_t_distribution<double, Policy>(freedom), (1 + probability) / 2);
    return entry->second;
}

}  // namespace etscope
