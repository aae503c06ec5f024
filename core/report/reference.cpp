#include "core/report/reference.h"

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <set>

#include "core/base/cause.h"
#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/ops/op_table.h"
#include "core/report/json_fields.h"

namespace etscope {
namespace {

std::string referenceItem(std::string_view names, std::string_view meaning) {
    const std::vector<std::string_view> each = split(names, ' ');
    const std::string listed = join({each.begin(), each.end()}, "`, `");
    return meaning.empty() ? fmt::format("- `{}`\n", listed) : fmt::format("- `{}`: {}.\n", listed, meaning);
}

std::string fieldReference() {
    std::string text;
    for (const DescribedFields& row : jsonFields()) {
        if (!row.place.empty()) text += fmt::format("{}## {}\n\n", text.empty() ? "" : "\n", row.place);
        text += referenceItem(row.names, row.meaning);
    }
    return text;
}

#define ETSCOPE_REFERENCE_ITEM(name, code, meaning) text += referenceItem(code, meaning);

std::string findingReference() {
    std::string text;
    ETSCOPE_FINDING_CODES(ETSCOPE_REFERENCE_ITEM)
    return text;
}

std::string causeReference() {
    std::string text;
    ETSCOPE_CAUSES(ETSCOPE_REFERENCE_ITEM)
    return text;
}

std::string cureReference() {
    std::string text;
    ETSCOPE_CURES(ETSCOPE_REFERENCE_ITEM)
    return text;
}

std::string opReference() {
    std::vector<std::string_view> names = knownOps();
    std::ranges::sort(names);
    std::set<const OpRule*> listed;
    std::string text;
    for (const std::string_view name : names) {
        const OpRule& rule = ruleOf(name);
        if (!listed.insert(&rule).second) continue;
        std::vector<std::string> mistakes;
        for (const Variant& variant : rule.variants) {
            if (std::ranges::count(mistakes, variant.clause) == 0) mistakes.emplace_back(variant.clause);
        }
        text += referenceItem(rule.names, join(mistakes, "; "));
    }
    return text;
}

std::string limitReference() {
    const std::vector<std::pair<std::string_view, std::string>> rows = {
        {"Axes of a tensor", grouped(limits::rank)},
        {"Elements of a tensor", grouped(limits::elements)},
        {"Elements that are replayed, but for the weights of products and embeddings", grouped(limits::replayElements)},
        {"Elements for which a cause is named without replay", grouped(limits::patternElements)},
        {"Elements in one heatmap", grouped(limits::heatmapCells)},
        {"Multiplications in one replayed op", grouped(static_cast<std::int64_t>(limits::replayMultiplications))},
        {"Ops and tensors in the compiled graphs of one method", grouped(limits::compiledItems)},
        {"A name, which is cut beyond this", formatBytes(limits::nameBytes)},
        {"Data that a FlatBuffer refers to, as a multiple of its size", grouped(limits::expansion)},
        {"A capture's archive when unpacked, with the holes of sparse files", formatBytes(limits::archiveBytes)},
        {"Entries of a capture's archive", grouped(limits::archiveEntries)},
        {"Text, but for a Kineto trace in plain UTF-8", formatBytes(limits::textBytes)},
        {"Nesting of JSON", grouped(limits::jsonNesting)},
        {"Nesting of YAML and of pickles", grouped(limits::nesting)},
        {"A YAML file", formatBytes(limits::yamlBytes)},
        {"Values that YAML's aliases repeat", grouped(limits::yamlCopies)},
        {"Columns of a CSV file", grouped(limits::csvColumns)},
        {"Lines above a CSV file's header", grouped(limits::csvLinesAbove)},
        {"A tokenizer", formatBytes(limits::tokenizerBytes)},
        {"Tokens", grouped(limits::tokens)},
        {"A token, which is cut beyond this", formatBytes(limits::tokenBytes)},
        {"Objects in a pickle", grouped(limits::pickleObjects)},
        {"Files that are searched for artifacts", grouped(limits::artifactFiles)},
        {"Levels of folders that are searched for artifacts", grouped(limits::artifactDepth)},
        {"A program that the window copies, so that a runner may write it again", formatBytes(limits::copiedBytes)},
    };
    std::string text;
    for (const auto& [what, limit] : rows) text += fmt::format("- {}: {}.\n", what, limit);
    return text;
}

struct ReferenceTopic {
    std::string_view name;
    std::string_view title;
    std::string (*text)();
};

constexpr std::array referenceTable = {
    ReferenceTopic{"fields", "The fields of --json", fieldReference},
    ReferenceTopic{"findings", "The codes of findings", findingReference},
    ReferenceTopic{"causes", "The causes of suspects", causeReference},
    ReferenceTopic{"cures", "The actions of cures", cureReference},
    ReferenceTopic{"ops", "The ops that can be replayed, with the mistakes that are recognised in each", opReference},
    ReferenceTopic{"limits", "The most that etscope reads", limitReference},
};

}  // namespace

std::vector<std::string_view> referenceTopics() {
    std::vector<std::string_view> names(referenceTable.size());
    std::ranges::transform(referenceTable, names.begin(), &ReferenceTopic::name);
    return names;
}

std::string referenceText(std::string_view topic) {
    std::vector<std::string> sections;
    for (const ReferenceTopic& each : referenceTable) {
        if (topic.empty() || topic == each.name) sections.push_back(fmt::format("# {}\n\n{}", each.title, each.text()));
    }
    return join(sections, "\n");
}

}  // namespace etscope
