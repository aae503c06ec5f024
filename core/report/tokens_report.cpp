#include "core/report/tokens_report.h"

#include <fmt/core.h>

#include <set>

#include "core/base/text.h"
#include "core/formats/text/json_writer.h"
#include "core/formats/text/vocabulary.h"
#include "core/image/digest.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

const std::string* tokenBytes(const Comparison& comparison, std::int64_t token) {
    return comparison.vocabulary ? comparison.vocabulary->bytesOf(token) : nullptr;
}

std::vector<ChoiceScore> choicesOf(const Generation::Step& step, Side side, std::size_t count) {
    if (!step.logits) return {};
    return topScores(side == Target ? step.logits->tensors.target : step.logits->tensors.reference, step.shownAt(),
                     count);
}

}  // namespace

std::string tokenText(const Comparison& comparison, std::int64_t token) {
    const std::string* bytes = tokenBytes(comparison, token);
    return bytes ? quotedToken(*bytes) : std::to_string(token);
}

std::string feedText(const Comparison& comparison, const Feed& feed) {
    constexpr std::size_t most = 6;
    const auto shown = std::span(feed.tokens).last(std::min(most, feed.tokens.size()));
    std::string text;
    std::vector<std::string> ids;
    bool known = !shown.empty();
    for (const std::int64_t token : shown) {
        const std::string* bytes = tokenBytes(comparison, token);
        known = known && bytes;
        text += bytes ? *bytes : "";
        ids.push_back(std::to_string(token));
    }
    return (feed.tokens.size() > most ? "…" : "") + (known ? quotedToken(text) : join(ids, " "));
}

std::string stepTitle(const Generation::Step& step) {
    const std::optional<std::int64_t> position = step.runs->tokens->fed[Target].position;
    return fmt::format("step {}{}", int{step.runs->target}, position ? fmt::format(" (position {})", *position) : "");
}

std::string flipClause(const Comparison& comparison, const Generation::Step& step) {
    return fmt::format("the target chooses {}{} and the reference {}",
                       tokenBytes(comparison, step.chosen[Target]) ? "" : "token ",
                       tokenText(comparison, step.chosen[Target]), tokenText(comparison, step.chosen[Reference]));
}

std::string generationSentence(const Comparison& comparison, const Generation& generation) {
    const std::vector<Generation::Step>& steps = generation.steps;
    if (generation.counted == 0) return "No step has logits from the same tokens on both sides.";
    const Generation::Step& worst = steps[generation.worst];
    std::string text =
        fmt::format("Over {}{}, KL is {}. ", counted(generation.counted, "step"),
                    generation.parted >= 0 ? " with the same inputs" : "",
                    worst.kl() == 0 || generation.counted == 1
                        ? formatNumber(worst.kl(), 2)
                        : fmt::format("{} on average and at most {}, in step {}", formatNumber(generation.meanKl, 2),
                                      formatNumber(worst.kl(), 2), int{worst.runs->target}));
    const bool hasPrompt = std::ranges::any_of(
        steps, [](const Generation::Step& step) { return step.counts() && step.logits->agreement->positions > 1; });
    if (generation.top1 == 1) return text + "Top-1 always agrees.";
    if (generation.firstFlip < 0)
        return text + fmt::format("Top-1 agrees for {} of the tokens, and for every one that a step goes on from.",
                                  formatPercent(generation.top1));
    const Generation::Step& flip = steps[generation.firstFlip];
    return text + fmt::format("Top-1 agrees for {} of the tokens{}; it first flips in step {}, where {}.",
                              formatPercent(generation.top1), hasPrompt ? ", the prompt's among them" : "",
                              int{flip.runs->target}, flipClause(comparison, flip));
}

Table stepTable(const Comparison& comparison, const Generation& generation, std::size_t most) {
    const auto count = static_cast<int>(generation.steps.size());
    std::set<int> shown = {generation.answer, generation.firstFlip, generation.worst, generation.parted};
    shown.erase(-1);
    const int first = std::max(0, generation.answer - 1);
    for (int place = first; place < count && shown.size() < most; ++place) shown.insert(place);
    for (int place = first; place >= 0 && place < count && shown.size() < most; --place) shown.insert(place);
    Table table{{">Step", ">Position", "Fed", "Reference chooses", "Target chooses", ">KL", ">SNR", "Result"}};
    for (const int place : shown) {
        const Generation::Step& step = generation.steps[place];
        const std::array<Feed, 2>& fed = step.runs->tokens->fed;
        const auto choice = [&](Side side) {
            const std::vector<ChoiceScore> best = choicesOf(step, side, 1);
            return best.empty() ? ""
                   : std::isnan(best[0].probability)
                       ? "NaN"
                       : fmt::format("{} {}", tokenText(comparison, best[0].index), formatPercent(best[0].probability));
        };
        std::string given = feedText(comparison, fed[Target]);
        if (!given.empty() && !fed[Reference].tokens.empty() && fed[Reference].tokens != fed[Target].tokens)
            given += ", not " + feedText(comparison, fed[Reference]);
        table.rows.push_back(
            {std::to_string(step.runs->target), fed[Target].position ? std::to_string(*fed[Target].position) : "",
             given, choice(Reference), choice(Target), step.logits ? formatNumber(step.kl(), 2) : "",
             step.logits ? formatSnr(step.logits->tensors.diff) : "",
             !step.runs->samePast ? "fed differently"
                                  : lowerCase(verdictWord(step.runs->verdict())) + (step.flips() ? ", flips" : "")});
    }
    return table;
}

void writeGeneration(JsonWriter& out, const Comparison& comparison) {
    constexpr std::size_t listedChoices = 5;
    const Generation generation(comparison);
    if (generation.steps.empty()) return;
    const auto runAt = [&](int place) {
        return place < 0 ? std::nullopt : std::optional<int>(generation.steps[place].runs->target);
    };
    const auto writeSide = [&](const Generation::Step& step, Side side) {
        const Feed& feed = step.runs->tokens->fed[side];
        out.field("fed", when(!feed.tokens.empty(), feed.tokens));
        out.field("fed_inferred", feed.inferred);
        out.field("position", feed.position);
        out.objects("choices", choicesOf(step, side, listedChoices), [&](const ChoiceScore& score) {
            const std::string* bytes = tokenBytes(comparison, score.index);
            out.field("token", score.index);
            // Line ends stay, but half a character has no form in JSON.
            out.field("text", bytes ? std::optional(*bytes) : std::nullopt);
            out.field("probability", score.probability);
        });
    };
    out.object("tokens", [&] {
        out.field("counted", generation.counted);
        out.field("mean_kl", when(generation.counted > 0, generation.meanKl));
        out.field("max_kl",
                  generation.worst < 0 ? std::nullopt : std::optional(generation.steps[generation.worst].kl()));
        out.field("top1", when(generation.counted > 0, generation.top1));
        out.field("first_flip", runAt(generation.firstFlip));
        out.field("fed_differently_from", runAt(generation.parted));
        out.objects("steps", generation.steps, [&](const Generation::Step& step) {
            out.field("run", step.runs->target);
            out.field("same_inputs", step.runs->samePast);
            out.field("kl", when(step.logits != nullptr, step.kl()));
            out.field("top1", step.logits ? std::optional(step.logits->agreement->top1) : std::nullopt);
            out.field("snr_db", when(step.logits != nullptr, step.snr()));
            out.object("reference", [&] { writeSide(step, Reference); });
            out.object("target", [&] { writeSide(step, Target); });
            out.objects("layers", step.runs->tokens->layers, [&](const LayerError& layer) {
                out.field("name", layer.layer);
                out.field("relative_error", layer.error);
                out.field("simulated", layer.simulated);
            });
        });
    });
}

}  // namespace etscope
