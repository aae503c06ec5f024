// Only in sanitised builds, which are unoptimised so that they are quick to make. Their tests would spend half their
// time in these library functions, so the programs get an optimised copy of each, with all the sanitisers' checks.

#include <algorithm>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/base/ids.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#ifdef __GLIBCXX__
#define ETSCOPE_VECTOR_OF(T)                                         \
    template class std::vector<T>;                                   \
    template class __gnu_cxx::__normal_iterator<T*, std::vector<T>>; \
    template class __gnu_cxx::__normal_iterator<const T*, std::vector<T>>
// NOLINTEND(bugprone-macro-parentheses)

ETSCOPE_VECTOR_OF(double);
ETSCOPE_VECTOR_OF(float);
ETSCOPE_VECTOR_OF(int);
ETSCOPE_VECTOR_OF(std::int64_t);
ETSCOPE_VECTOR_OF(std::string);
ETSCOPE_VECTOR_OF(etscope::NodeId);
ETSCOPE_VECTOR_OF(etscope::ValueId);

template class std::basic_string<char>;
template class std::basic_string_view<char>;
template class std::set<etscope::NodeId>;
template class std::span<double>;
template class std::span<const double>;
template class std::span<const std::int64_t>;
template void std::sort(std::vector<double>::iterator, std::vector<double>::iterator);
#endif
