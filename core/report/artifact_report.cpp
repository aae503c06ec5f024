#include "core/report/artifact_report.h"

#include <fmt/core.h>
#include <algorithm>
#include <set>
#include "core/base/text.h"
#include "core/capture/arm_test.h"
#include "core/report/json_report.h"
#include "core/report/text_report.h"

namespace etscope {
namespace {

std::vector<const ArtifactLink*> linksTo(const ArtifactListing& listing, int item) {
    std::vector<const ArtifactLink*> links;
    if (listing.op && !listing.capture) return links;
    const bool inner = listing.op && !listing.op->node.empty();
    for (const ArtifactLink& link : inner ? listing.artifacts.innerLinks : listing.artifacts.links) {
        if (link.artifact == item &&
            (!listing.op || listing.op->names(*listing.capture, {link.method, link.instruction, link.inner})))
            links.push_back(&link);
    }
    return links;
}

std::vector<int> shownItems(const ArtifactListing& listing) {
    std::vector<int> items;
    for (int item = 0; item < std::ssize(listing.artifacts.items); ++item) {
        if (!listing.op || !linksTo(listing, item).empty()) items.push_back(item);
    }
    return items;
}

std::string sectionText(const Section& part, bool everything) {
    constexpr std::size_t longestCell = 44;
    constexpr std::size_t usualRows = 20;
    Table table = part.table;
    for (auto& row : table.rows) {
        for (TableCell& cell : row) cell.text = everything ? cell.text : elided(cell.text, longestCell);
    }
    return section(part.title, (part.note.empty() ? "" : "  " + part.note + "\n") +
                                   firstRows(std::move(table), everything ? SIZE_MAX : usualRows));
}

void writeSections(JsonWriter& out, std::string_view name, const std::vector<Section>& sections) {
    out.objects(name, sections, [&](const Section& part) {
        out.field("title", part.title);
        if (!part.note.empty()) out.field("note", part.note);
        out.field("columns", part.table.titles());
        std::vector<std::vector<std::string>> texts;
        std::vector<std::vector<std::optional<double>>> figures;
        std::vector<std::optional<std::string_view>> units(part.table.headings.size());
        for (const TableRow& row : part.table.rows) {
            texts.push_back(row.texts());
            figures.emplace_back();
            for (std::size_t column = 0; column < row.size(); ++column) {
                figures.back().push_back(row[column].figure);
                if (row[column].figure) units[column] = nameOf(row[column].unit);
            }
        }
        out.field("rows", texts);
        out.field("figures", figures);
        out.field("units", units);
    });
}

std::vector<int> stepsBehind(const Diagnosis& diagnosis, int& run) {
    if (!diagnosis.suspects.empty()) {
        run = diagnosis.suspects[0].op.run;
        return {diagnosis.suspects[0].op.step};
    }
    const auto [pair, output] = diagnosis.worstOutput();
    if (!pair) return {};
    run = pair->target;
    const Graph graph = diagnosis.target->graph(RunId(run), Study::Detail::Calls);
    std::vector<bool> feeds(graph.steps.size(), output->targetStep < 0 || !graph.hasDataflow);
    if (output->targetStep >= 0) feeds[output->targetStep] = true;
    std::vector<int> steps;
    for (int step = static_cast<int>(feeds.size()); step-- > 0;) {
        if (!feeds[step]) continue;
        for (const int producer : graph.flow->producersOf(step)) feeds[producer] = true;
        if (graph.run->steps[step].kind == OpKind::Delegate) steps.insert(steps.begin(), step);
    }
    return steps;
}

}  // namespace

const char* strengthOf(bool exact) {
    return exact ? "exact" : "inferred";
}

std::string titleOf(const Artifact& artifact) {
    return printable(artifact.path.filename().string()) + (artifact.part.empty() ? "" : ", " + artifact.part);
}

std::string artifactsText(const ArtifactListing& listing) {
    constexpr std::size_t mostNamed = 8;
    std::string text;
    for (const int index : shownItems(listing)) {
        const Artifact& item = listing.artifacts.items[index];
        text += fmt::format("{}{}{}\n  {}: {}\n", listing.tables && !text.empty() ? "\n" : "",
                            printable(item.path.string()), item.part.empty() ? "" : ", " + item.part, item.kind,
                            item.problem.empty() ? item.summary : "cannot be read");
        std::map<std::pair<bool, std::string>, std::vector<std::string>> ops;
        std::vector<Section> sections;
        for (const ArtifactLink* link : linksTo(listing, index)) {
            ops[{link->exact, link->basis}].push_back(fmt::format("#{}", link->instruction));
            if (listing.op) sections.insert(sections.end(), link->sections.begin(), link->sections.end());
        }
        if (const auto inside = std::ranges::count(listing.artifacts.innerLinks, index, &ArtifactLink::artifact);
            inside > 0 && !listing.op)
            text += fmt::format("  tied to {} inside partitions\n", counted(inside, "op"));
        for (const auto& [how, ids] : ops)
            text += fmt::format("  {}, {}: {}\n", joinSome(ids, mostNamed), strengthOf(how.first), how.second);
        if (!listing.tables) continue;
        for (const Section& part : sections.empty() ? item.sections : sections)
            text += sectionText(part, listing.everything);
    }
    if (text.empty() && listing.comparisons.empty())
        text = listing.op ? fmt::format("Nothing is linked to {}.\n", printable(listing.op->text()))
                          : "No artifacts were found.\n";
    for (const Section& part : listing.comparisons) text += sectionText(part, /*everything=*/true);
    if (!listing.tables && !listing.artifacts.items.empty() && listing.comparisons.empty())
        text += "\nFor the tables, name one file, or give --op N or --all.\n";
    return text + findingsText(listing.artifacts.findings);
}

std::string artifactsJson(const ArtifactListing& listing) {
    return jsonDocument([&](JsonWriter& out) {
        out.objects("artifacts", shownItems(listing), [&](int index) {
            const Artifact& item = listing.artifacts.items[index];
            out.field("kind", item.kind);
            out.field("path", item.path.string());
            if (!item.part.empty()) out.field("part", item.part);
            out.field("entries", item.entries);
            if (item.problem.empty()) {
                out.field("summary", item.summary);
            } else {
                out.field("error", item.problem);
            }
            out.objects("links", linksTo(listing, index), [&](const ArtifactLink* link) {
                out.field("instruction", link->instruction);
                out.field("strength", strengthOf(link->exact));
                out.field("basis", link->basis);
                if (!link->sections.empty()) writeSections(out, "tables", link->sections);
            });
            std::vector<const ArtifactLink*> inside;
            for (const ArtifactLink& link : listing.artifacts.innerLinks) {
                if (link.artifact == index && !listing.op) inside.push_back(&link);
            }
            out.objects("inner_links", inside, [&](const ArtifactLink* link) {
                out.field("instruction", link->instruction);
                out.field("node",
                          listing.capture
                              ? OpAddress::of(*listing.capture, {link->method, link->instruction, link->inner}).node
                              : "");
                out.field("strength", strengthOf(link->exact));
            });
            writeSections(out, "tables", item.sections);
        });
        if (!listing.comparisons.empty()) writeSections(out, "comparisons", listing.comparisons);
        writeFindings(out, listing.artifacts.findings);
    });
}

std::vector<Lead> leadsOf(const Diagnosis& diagnosis, const ArtifactOptions& options) {
    if (!diagnosis.ran() || (diagnosis.verdict() != Verdict::Fail && !diagnosis.outputsFail())) return {};
    const Capture& capture = *diagnosis.target->capture;
    int run = 0;
    const std::vector<int> steps = stepsBehind(diagnosis, run);
    if (steps.empty() && !isArmTestResult(capture.request)) return {};
    const Artifacts artifacts = findArtifacts(capture, options);
    std::vector<Lead> leads;
    for (const int step : steps) {
        const int instruction = capture.runs[run].steps[step].instruction;
        for (const ArtifactLink* link : artifacts.linksOf(capture.runs[run].method, instruction)) {
            // The dump and the program are listed anyway.
            if (const Artifact& item = artifacts.items[link->artifact]; item.part.empty())
                leads.push_back({item.path, item.kind, instruction, link->exact});
        }
    }
    if (steps.empty()) {
        for (const Artifact& item : artifacts.items) leads.push_back({item.path, item.kind});
    }
    return leads;
}

std::string leadsText(const std::vector<Lead>& leads) {
    constexpr std::size_t mostRows = 24;
    Table table{{"", "", "", ""}};
    for (const Lead& lead : leads) {
        table.rows.push_back({lead.instruction ? fmt::format("#{}", *lead.instruction) : "", lead.kind,
                              lead.instruction ? strengthOf(lead.exact) : "in the test's folder",
                              printable(lead.path.string())});
    }
    return section("Artifacts that bear on this",
                   firstRows(std::move(table), mostRows, "`etscope artifacts` lists them"));
}

void writeLeads(JsonWriter& out, const std::vector<Lead>& leads) {
    out.objects("artifacts", leads, [&](const Lead& lead) {
        out.field("kind", lead.kind);
        out.field("path", lead.path.string());
        out.field("instruction", lead.instruction);
        out.field("strength", strengthOf(lead.exact));
    });
}

}  // namespace etscope
