#pragma once

#include "core/replay/case_sketches.h"
#include "core/replay/study.h"

namespace etscope {

/// A test case's inputs as the method saw them. The runtime copies their bytes as they are, whatever memory order the
/// method wants; with `ownOrder`, another runner gave it the same values in that order.
std::vector<Tensor> inputsOfCase(const TestCase& testCase, const Method& plan, bool ownOrder);

/// Infers the test case of a run whose dump does not say. `ordinal` counts the earlier runs of its method.
CaseChoice findCase(const Study& study, const Run& run, int ordinal, bool oneRunPerCase, const CaseSketches& sketches);
/// Whether a run had the inputs of that case in the method's memory order, although the bundle holds them row-major.
bool hadOwnOrder(const Study& study, const Run& run, int index);

}  // namespace etscope
