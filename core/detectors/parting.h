#pragma once

#include "core/detectors/suspect.h"

namespace etscope {

/// One of the two ways to say a run, with what has been worked out in it so far.
struct Reading {
    const Graph& graph;
    Bindings known;

    /// What was logged or bound for a value, or else what its ops give. Throws an Error.
    Tensor valueOf(ValueId value, const Progress& progress) const;
};

/// Where a compiled graph first computes something other than the ETRecord's.
struct Parting {
    InnerId op;  ///< none if only the partition's outputs show it
    std::string evidence;
    TensorPair tensors;  ///< the record's, and the compiled graph's
    double error = 0;
};

/// What the searches of one run share.
struct PartingTally {
    double work = 0;       ///< what is left to spend; below zero once a search has stopped for want of it
    int weighedAlike = 0;  ///< ops with weights that give the same in both readings
    int weighedApart = 0;

    /// Whether every layer with weights differs, as in another checkpoint's record. A backend seldom spoils them all.
    bool differsThroughout() const { return weighedAlike == 0 && weighedApart > 1; }
};

/// Goes through a partition's ops in the record, and gives each the inputs that its compiled twin has, so that no
/// difference is handed on. Throws an Error.
std::optional<Parting> findParting(const Reading& recorded, const Reading& compiled, int step, PartingTally& tally,
                                   const Progress& progress);

}  // namespace etscope
