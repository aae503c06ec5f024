#include "core/gate/gate_report.h"

#include <fmt/core.h>
#include <algorithm>
#include <pugixml.hpp>
#include <sstream>
#include "core/base/text.h"
#include "core/report/json_report.h"
#include "core/report/text_report.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

constexpr std::array allVerdicts = {CellVerdict::Pass,  CellVerdict::Fail,         CellVerdict::UnexpectedPass,
                                    CellVerdict::Error, CellVerdict::ExpectedFail, CellVerdict::Skip};

void writeRule(JsonWriter& out, const Rule& rule) {
    out.field("line", rule.line);
    out.field("action", nameOf(rule.action));
    out.field("reason", rule.reason);
    if (!rule.link.empty()) out.field("link", rule.link);
}

Table grid(const Matrix& matrix) {
    Table table{{"model"}};
    const std::vector<std::string> devices = matrix.devices();
    for (const std::string& device : devices) table.headings.push_back((device.starts_with('>') ? " " : "") + device);
    for (const std::string& model : matrix.models()) {
        auto& row = table.rows.emplace_back(std::vector{model});
        for (const std::string& device : devices) {
            const MatrixCell* cell = matrix.cell(model, device);
            const std::string word = !cell                       ? "-"
                                     : isAccepted(cell->verdict) ? std::string(nameOf(cell->verdict))
                                                                 : verdictWord(cell->verdict);
            row.push_back(cell && !figuresOf(*cell).empty() ? word + " (" + figuresOf(*cell) + ")" : word);
        }
    }
    return table;
}

/// The cells that need a word, with those that close the gate first.
std::vector<const MatrixCell*> remarkable(const Matrix& matrix, bool everything) {
    std::vector<const MatrixCell*> cells;
    for (const MatrixCell& cell : matrix.cells) {
        if (everything || cell.verdict != CellVerdict::Pass || !cell.rules.empty() || cell.skippedOps > 0 ||
            !cell.caveats.empty() || (!cell.slower.empty() && !matrix.file.baselines.empty()))
            cells.push_back(&cell);
    }
    std::stable_partition(cells.begin(), cells.end(),
                          [](const MatrixCell* cell) { return !isAccepted(cell->verdict); });
    return cells;
}

std::string basisOf(const Matrix& matrix) {
    const std::string reference = matrix.file.reference.empty() ? "the bundled outputs" : matrix.file.reference;
    return fmt::format("The worst output's SNR is against {}{}.", reference,
                       !matrix.file.baselines.empty()  ? "; a score of 1000 is the saved baseline's speed"
                       : matrix.file.reference.empty() ? ""
                                                       : "; a score of 1000 is its speed");
}

/// Only a plain web address becomes a link.
std::string markdownLink(const std::string& link) {
    const bool plain = (link.starts_with("https://") || link.starts_with("http://")) &&
                       link.find_first_of(" <>()[]|`\"\\") == std::string::npos;
    return plain ? "<" + link + ">" : escapeMarkdown(link);
}

std::string summaryWithLog(const MatrixCell& cell) {
    return cell.logEnd.empty() ? cell.summary : cell.summary + " It ends: " + cell.logEnd;
}

std::string timeOf(double time, const Score& score) {
    return score.unit ? formatTicks(time, *score.unit) : formatNumber(time, 4) + " ms";
}

}  // namespace

std::string tally(const Matrix& matrix) {
    std::vector<std::string> parts;
    for (const CellVerdict verdict : allVerdicts) {
        if (matrix.count(verdict) > 0 || verdict == CellVerdict::Skip)
            parts.push_back(fmt::format("{} {}", matrix.count(verdict), nameOf(verdict)));
    }
    int ops = 0;
    for (const MatrixCell& cell : matrix.cells) ops += cell.skippedOps;
    return fmt::format("{}: {}{}.", counted(std::ssize(matrix.cells), "cell"), join(parts, ", "),
                       ops > 0 ? "; " + counted(ops, "op") + " skipped" : "");
}

std::string figuresOf(const MatrixCell& cell) {
    std::vector<std::string> parts;
    if (cell.snrDb)
        parts.push_back(*cell.snrDb == INFINITY   ? "exact"
                        : std::isnan(*cell.snrDb) ? "NaN"
                                                  : fmt::format("{:.1f} dB", *cell.snrDb));
    if (cell.score) parts.push_back("score " + formatNumber(*cell.score));
    return join(parts, ", ");
}

std::string explanationOf(const Matrix& matrix, const MatrixCell& cell) {
    std::vector<std::string> parts = {reasonsOf(cell.rules, matrix.file.rules), summaryWithLog(cell)};
    if (cell.verdict == CellVerdict::UnexpectedPass) parts.emplace_back("It no longer fails, so take the rule out.");
    parts.insert(parts.end(), cell.caveats.begin(), cell.caveats.end());
    if (cell.skippedOps > 0) parts.push_back(counted(cell.skippedOps, "op") + " skipped.");
    if (!cell.slower.empty()) parts.push_back("Slower: " + joinSome(cell.slower, 3) + ".");
    std::erase(parts, "");
    return join(parts, " ");
}

FolderFilter folderFilterOf(const Matrix& matrix) {
    std::vector<Path> paths = {matrix.file.path, matrix.file.baselines};
    for (const MatrixFile::Model& model : matrix.file.models) {
        for (const auto& capture : model.captures) paths.push_back(capture.second);
    }
    for (const MatrixCell& cell : matrix.cells) paths.push_back(cell.log.parent_path());
    for (const MatrixFile::Model& model : matrix.file.models) {
        for (const auto& [device, run] : model.runs) {
            paths.push_back(run.program.path);
            if (!run.runner.empty()) paths.push_back(run.runner);
            std::ranges::copy(run.program.inputs, std::back_inserter(paths));
        }
    }
    return FolderFilter(paths);
}

std::string publicExplanationOf(const Matrix& matrix, MatrixCell cell, const FolderFilter& withoutFolders) {
    cell.logEnd.clear();
    return withoutFolders(printable(explanationOf(matrix, cell)));
}

std::string matrixText(const Matrix& matrix, bool everything) {
    std::string details;
    for (const MatrixCell* cell : remarkable(matrix, everything)) {
        details += fmt::format("  {}  {} on {}\n    {}\n", verdictWord(cell->verdict), cell->subject.model,
                               cell->subject.device, explanationOf(matrix, *cell));
        if (everything && !cell->whyNoScore.empty()) details += fmt::format("    No score: {}\n", cell->whyNoScore);
    }
    return fmt::format("{}  {}\n\n{}  {}\n", verdictWord(matrix.verdict()), tally(matrix), grid(matrix).text(),
                       basisOf(matrix)) +
           section("Cells", details) + findingsText(matrix.findings);
}

std::string matrixJson(const Matrix& matrix) {
    return jsonDocument([&](JsonWriter& out) {
        out.field("verdict", nameOf(matrix.verdict()));
        out.field("reference", matrix.file.reference.empty() ? "bundled" : matrix.file.reference);
        out.object("counts", [&] {
            for (const CellVerdict verdict : allVerdicts) out.field(nameOf(verdict), matrix.count(verdict));
        });
        out.objects("cells", matrix.cells, [&](const MatrixCell& cell) {
            out.field("model", cell.subject.model);
            out.field("device", cell.subject.device);
            out.field("verdict", nameOf(cell.verdict));
            out.field("summary", summaryWithLog(cell));
            out.field("capture", cell.capture.string());
            out.field("runs", cell.runs);
            out.field("snr_db", cell.snrDb);
            out.field("score", cell.score);
            if (!cell.whyNoScore.empty()) out.field("why_no_score", cell.whyNoScore);
            out.field("slower", cell.slower);
            out.field("caveats", cell.caveats);
            const OpAddress suspect = cell.suspect.value_or(OpAddress());
            out.field("suspect", suspect.instruction);
            out.field("suspect_method", when(!suspect.method.empty(), suspect.method));
            out.field("suspect_node", when(!suspect.node.empty(), suspect.node));
            out.field("cause", when(cell.suspect.has_value(), cell.cause));
            out.field("skipped_ops", cell.skippedOps);
            out.objects("rules", cell.rules, [&](int rule) { writeRule(out, matrix.file.rules[rule]); });
            if (!cell.log.empty()) out.field("log", cell.log.string());
        });
        writeFindings(out, matrix.findings);
    });
}

std::string matrixJunit(const Matrix& matrix) {
    pugi::xml_document document;
    const auto set = [](pugi::xml_node node, const char* name, const std::string& value) {
        node.append_attribute(name) = printable(value).c_str();
    };
    const auto count = [&](pugi::xml_node node, const std::string& name, const std::string& model) {
        std::map<CellVerdict, int> counts;
        int total = 0;
        for (const MatrixCell& cell : matrix.cells) {
            if (model.empty() || cell.subject.model == model) {
                ++counts[cell.verdict];
                ++total;
            }
        }
        using enum CellVerdict;
        set(node, "name", name);
        for (const auto& [attribute, number] : {std::pair("tests", total),
                                                {"failures", counts[Fail] + counts[UnexpectedPass]},
                                                {"errors", counts[Error]},
                                                {"skipped", counts[Skip] + counts[ExpectedFail]}})
            set(node, attribute, std::to_string(number));
    };
    pugi::xml_node root = document.append_child("testsuites");
    count(root, "etscope", "");
    for (const std::string& model : matrix.models()) {
        pugi::xml_node suite = root.append_child("testsuite");
        count(suite, model, model);
        for (const MatrixCell& cell : matrix.cells) {
            if (cell.subject.model != model) continue;
            pugi::xml_node test = suite.append_child("testcase");
            set(test, "classname", model);
            set(test, "name", cell.subject.device);
            set(test, "time", fmt::format("{:.3f}", cell.seconds));
            if (cell.verdict != CellVerdict::Pass) {
                const pugi::xml_node result = test.append_child(cell.verdict == CellVerdict::Error ? "error"
                                                                : isAccepted(cell.verdict)         ? "skipped"
                                                                                                   : "failure");
                set(result, "type", std::string(nameOf(cell.verdict)));
                set(result, "message", explanationOf(matrix, cell));
            }
            test.append_child("system-out").text() =
                printable(explanationOf(matrix, cell) + " " + figuresOf(cell)).c_str();
        }
    }
    std::ostringstream text;
    document.save(text, "  ");
    return text.str();
}

std::string matrixMarkdown(const Matrix& matrix) {
    std::string text = fmt::format("### etscope: {}\n\n{}\n\n{}\n{}\n", verdictWord(matrix.verdict()), tally(matrix),
                                   grid(matrix).markdown(), escapeMarkdown(basisOf(matrix)));
    const FolderFilter withoutFolders = folderFilterOf(matrix);
    std::string items;
    for (const MatrixCell* cell : remarkable(matrix, /*everything=*/false)) {
        MatrixCell plain = *cell;
        plain.rules.clear();
        items += fmt::format("- **{}** {} on {}: {}\n", verdictWord(cell->verdict), escapeMarkdown(cell->subject.model),
                             escapeMarkdown(cell->subject.device),
                             escapeMarkdown(publicExplanationOf(matrix, plain, withoutFolders)));
        for (const int index : cell->rules) {
            const Rule& rule = matrix.file.rules[index];
            items += fmt::format("  - {}: {}{}\n", nameOf(rule.action), escapeMarkdown(rule.reason),
                                 rule.link.empty() ? "" : " " + markdownLink(rule.link));
        }
    }
    for (const Finding& finding : matrix.findings)
        items += fmt::format("- {}\n", escapeMarkdown(withoutFolders(printable(finding.message))));
    return text + (items.empty() ? "" : "\n" + items);
}

std::string scoreText(const Score& score, const std::string& refusal, bool everything) {
    std::vector<const Score::Entry*> sorted;
    sorted.reserve(score.entries.size());
    for (const Score::Entry& entry : score.entries) sorted.push_back(&entry);
    std::ranges::stable_sort(sorted, {}, [](const Score::Entry* entry) { return -std::abs(std::log(entry->factor)); });
    Table entries{{"entry", ">baseline", ">target", ">change", ">score"}};
    for (const Score::Entry* entry : sorted) {
        entries.rows.push_back({entry->name.empty() ? "(the only method)" : entry->name, timeOf(entry->baseline, score),
                                timeOf(entry->target, score), formatChange(entry->target / entry->baseline - 1),
                                entry->factor == 1 ? "within 7%" : fmt::format("×{:.4f}", entry->factor)});
    }
    const auto changes = [&](const std::vector<Score::OpChange>& ops) {
        Table table{{"method", "op", ">baseline", ">target", "change"}};
        for (const Score::OpChange& op : ops)
            table.rows.push_back({score.entries.size() > 1 ? op.method : "", op.label(),
                                  timeOf(op.time.reference, score), timeOf(op.time.target, score), describe(op.time)});
        return table;
    };
    constexpr std::size_t usualRows = 12;
    const std::size_t most = everything ? SIZE_MAX : usualRows;
    return fmt::format("{}Score {:.1f}, where 1000 is the baseline and higher is faster.{}\n",
                       refusal.empty() ? "" : "FAIL  ", score.value, refusal.empty() ? "" : " " + refusal) +
           section("Entries", firstRows(entries, most)) +
           (score.opsJudged == 0 ? ""
                                 : fmt::format("\nOps: {} of {} changed by more than noise\n{}", score.ops.size(),
                                               score.opsJudged, firstRows(changes(score.ops), most))) +
           section("Layers that changed", firstRows(changes(score.layers), most)) + findingsText(score.findings);
}

std::string scoreJson(const Score& score, const std::string& refusal) {
    return jsonDocument([&](JsonWriter& out) {
        out.field("score", score.value);
        out.field("passed", refusal.empty());
        out.field("time_unit", score.unit ? nameOf(*score.unit) : "ms");
        out.objects("entries", score.entries, [&](const Score::Entry& entry) {
            out.field("name", when(!entry.name.empty(), entry.name));
            out.field("baseline", entry.baseline);
            out.field("target", entry.target);
            out.field("factor", entry.factor);
        });
        out.field("ops_judged", score.opsJudged);
        for (const auto* list : {&score.ops, &score.layers}) {
            out.objects(list == &score.ops ? "ops" : "layers", *list, [&](const Score::OpChange& op) {
                out.field("method", when(!op.method.empty(), op.method));
                out.field("instruction", op.instruction);
                out.field("name", op.name);
                if (!op.node.empty()) out.field("node", op.node);
                if (list == &score.layers) out.field("module", op.module);
                writeChange(out, op.time);
            });
        }
        writeFindings(out, score.findings);
    });
}

std::string rulingText(const Ruling& ruling, const MatrixFile& file, const Capture* target) {
    Table ops{{"op", "verdict", "reason"}};
    for (const Ruling::OpVerdict& op : ruling.ops)
        ops.rows.push_back({opLabel(*target, op.op), std::string(op.verdict ? nameOf(*op.verdict) : "not compared"),
                            file.rules[op.rule].reason});
    const std::string sentence = rulingSentence(ruling, file.rules);
    std::string text = fmt::format("{}  {}\n", verdictWord(ruling.verdict),
                                   sentence.empty() ? "No rule changes the verdict." : sentence) +
                       firstRows(ops, SIZE_MAX);
    for (const Finding& finding : file.unusedRules(ruling.matched)) text += fmt::format("  {}\n", finding.message);
    return text;
}

void writeRuling(JsonWriter& out, const Ruling& ruling, const MatrixFile& file, const Capture* target) {
    out.object("gate", [&] {
        out.field("verdict", nameOf(ruling.verdict));
        out.field("summary", rulingSentence(ruling, file.rules));
        out.objects("rules", ruling.applied, [&](int rule) { writeRule(out, file.rules[rule]); });
        out.objects("ops", ruling.ops, [&](const Ruling::OpVerdict& op) {
            out.field("instruction", target->instructionOf(op.op.in(*target)));
            out.field("name", target->nameOf(op.op.in(*target)));
            out.field("verdict", op.verdict ? std::optional(nameOf(*op.verdict)) : std::nullopt);
            writeRule(out, file.rules[op.rule]);
        });
        writeFindings(out, file.unusedRules(ruling.matched));
    });
}

}  // namespace etscope
