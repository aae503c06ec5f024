#include "core/report/bisect_report.h"

#include "core/base/text.h"
#include "core/formats/executorch/run_facts.h"
#include "core/model/op_address.h"
#include "core/report/json_report.h"
#include "core/report/text_report.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

/// In the order of Bisection::End. Stable: scripts test them.
constexpr std::array<std::string_view, 5> bisectionEnds = {"clear", "found", "narrowed", "hidden", "unsettled"};

}  // namespace

std::string bisectionSentence(const Bisection& bisection) {
    using enum Bisection::End;
    const Diagnosis& diagnosis = bisection.analysis.diagnosis;
    const Capture& capture = *diagnosis.target->capture;
    const std::string& device = capture.runFacts->machine.device;
    const Suspect* suspect = bisection.suspect();
    std::string sentence;
    if (bisection.end == Clear) {
        sentence = fmt::format("No op is wrong on {}: each does what the program says, to within rounding.", device);
    } else if (bisection.end == Unsettled) {
        sentence =
            fmt::format("No wrong op was found on {}, but {}.", device,
                        diagnosis.verdict() == Verdict::Fail ? "the run fails its check" : "not all could be judged");
    } else if (suspect->basis == Suspect::Basis::Stopped) {
        sentence = fmt::format("On {}, the run stops at {}.", device, suspectTitle(diagnosis, *suspect));
    } else if (bisection.end == Found) {
        const std::string place = bisection.source ? placeOf(&*bisection.source) : "";
        const auto others = std::ranges::count(diagnosis.suspects, suspect->stage, &Suspect::stage) - 1;
        const std::string fused = suspect->candidates.empty() ? ""
                                                              : fmt::format(", with {} fused into it,",
                                                                            opLabel(capture, suspect->candidates[1]));
        sentence = fmt::format("On {}, {}{}{} is wrong{}.", device, opTitle(diagnosis, *bisection.op()),
                               place.empty() || capture.record ? "" : " (" + place + ")", fused,
                               others == 0 ? "" : fmt::format(", and {} more", others));
    } else {
        const std::string where = suspect->candidates.empty()
                                      ? suspectLabel(capture, *suspect)
                                      : "one of " + counted(std::ssize(suspect->candidates), "op");
        sentence =
            fmt::format("The fault on {} is in {}. {}", device, where,
                        bisection.end == Hidden ? "It goes away when they are tapped, as one in a fused kernel does."
                                                : "Taps tell no more.");
    }
    return joinSentences({sentence, bisection.obstacle});
}

std::string bisectionText(const Bisection& bisection, bool everything) {
    return fmt::format("{}\nThat took {}. The one that says the most is {}:\n\n{}",
                       printable(bisectionSentence(bisection)), counted(std::ssize(bisection.captures), "run"),
                       printable(bisection.analysis.setup.target.path.string()),
                       diagnosisText(bisection.analysis.diagnosis, everything));
}

std::string bisectionJson(const Bisection& bisection) {
    return diagnosisJson(bisection.analysis.diagnosis, [&](JsonWriter& out) {
        out.object("bisect", [&] {
            out.field("end", bisectionEnds[static_cast<std::size_t>(bisection.end)]);
            out.field("summary", bisectionSentence(bisection));
            std::vector<std::string> captures;
            captures.reserve(bisection.captures.size());
            for (const Path& capture : bisection.captures) captures.push_back(capture.string());
            out.field("captures", captures);
            out.field("capture", bisection.analysis.setup.target.path.string());
            const Capture& capture = *bisection.analysis.diagnosis.target->capture;
            if (const std::optional<OpRef> op = bisection.op()) {
                out.field("instruction", op->in(capture).instruction);
                out.field("node", when(static_cast<bool>(op->inner), OpAddress::of(capture, op->id(capture)).node));
                out.field("name", nameOf(capture, *op));
            }
            if (bisection.source) writeSource(out, &*bisection.source);
        });
    });
}

}  // namespace etscope
