#pragma once

#include <map>

#include "core/compare/comparison.h"
#include "core/model/language_model.h"

// A language model's runs as the steps of a generation. docs/language-models.md gives the method.
namespace etscope {

/// What a run was given.
struct Feed {
    std::vector<std::int64_t> tokens;  ///< empty if they are not known
    bool inferred = false;             ///< from the rows that the embedding gave
    std::optional<std::int64_t> position;
};

/// The worst tensor of one layer in one step.
struct LayerError {
    std::string layer;  ///< "layers.3.attention"
    std::string block;  ///< "layers.3"
    OpRef op;           ///< the target's
    double error = 0;   ///< relative
    bool simulated = false;
    bool broken = false;  ///< it has a NaN, an infinity or a shape that it should not
};

struct TokenStep {
    std::array<Feed, 2> fed;
    SpillVector<LayerError> layers;  ///< in the order in which they end
};

/// Tells what the runs of one capture were given.
class FeedReader {
public:
    Feed read(const Graph& graph);

private:
    std::vector<std::int64_t> tokensOf(const Graph& graph, const Node& embedding);

    std::map<const void*, Array> starts_;  ///< the first columns of each table
};

/// How two feeds differ, as a clause; empty if they are the same as far as they are known.
std::string feedDifference(const std::array<Feed, 2>& fed);
SpillVector<LayerError> layerErrors(const Graph& reference, const Graph& target, std::span<const OpPair> ops,
                                    std::span<const OpPair> innerOps);
/// The layer that an op of that module counts towards, and the block that holds it.
std::array<std::string, 2> layerOf(std::string_view module);

/// The steps of a comparison, into which it points.
struct Generation {
    struct Step {
        const RunPair* runs = nullptr;
        const OutputPair* logits = nullptr;  ///< null if none could be compared
        /// Each side's best token after the last that it was fed, since a prompt's earlier positions choose nothing.
        /// They are worked out only if any position differs.
        std::array<std::int64_t, 2> chosen{};

        /// Whether its figures say anything of the model.
        bool counts() const { return logits && runs->samePast; }
        double kl() const { return logits ? logits->agreement->kl : NAN; }
        double snr() const { return logits ? snrAt(logits->tensors.diff.relativeError()) : NAN; }
        bool flips() const { return chosen[Reference] != chosen[Target]; }
        /// Where in the logits the scores of the last position begin.
        std::int64_t shownAt() const;
    };

    /// It has no steps unless the comparison is of a language model's logits.
    /// `suspectRun` is the first run in which the likeliest suspect is wrong, if there is one.
    explicit Generation(const Comparison& comparison, RunId suspectRun = {});

    std::vector<Step> steps;
    /// Over the steps that count.
    int counted = 0;
    double meanKl = NAN;
    double top1 = NAN;
    // Each of these is a place among the steps, or -1.
    int worst = -1;  ///< by KL
    int firstFlip = -1;
    int firstBad = -1;
    int parted = -1;  ///< the first in which the sides were fed differently
    int answer = -1;  ///< the one to look at first
};

/// Reads the tokenizer of either side into the comparison. Throws an Error if one that the user named is unusable.
void loadVocabulary(Comparison& comparison);

}  // namespace etscope
