#pragma once

#include "core/base/budget.h"
#include "core/replay/study.h"

namespace etscope {

/// Which of a method's runs or inputs to simulate.
struct RunChoice {
    std::optional<int> only;  ///< a run of the dump, or with no dump an input, counted from 0
    bool ofDump = false;      ///< leave out the inputs that were given besides the dump's own
};

/// One set of a method's inputs: those of a run in the dump, a bundled case, or given ones.
struct MethodRun {
    RunId id;                    ///< none if no dump has it
    int number = 0;              ///< as the user counts it
    int ordinal = 0;             ///< its place among all that there are of the method, repeats included
    std::vector<Tensor> inputs;  ///< empty if the study knows them
};

struct MethodRuns {
    std::vector<MethodRun> runs;
    int offered = 0;  ///< repeats included
    int leftOut = 0;  ///< to stay within the budget
};

/// Every input of a quantised method counts, and one that repeats counts once. The budget limits the steps of a method
/// with state, and the runs of one with no quantiser. Throws an Error if no input is known, or the chosen one is not.
MethodRuns chooseRuns(const Study& study, int method, const RunChoice& choice, const Budget& budget);

Graph graphOf(const Study& study, int method, const MethodRun& run);

}  // namespace etscope
