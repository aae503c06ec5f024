#include "core/report/csv_report.h"

#include <fmt/core.h>

#include "core/base/table.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

std::string exactly(double number, bool known = true) {
    return known ? fmt::format("{}", number) : "";
}

std::string idOf(const Capture& capture, OpRef op) {
    const std::optional<int> id = capture.instructionOf(op.in(capture));
    return id ? std::to_string(*id) : "";
}

void addSource(std::vector<std::string>& row, const Source* source) {
    const SourceFrame* frame = source ? source->userFrame() : nullptr;
    row.insert(row.end(),
               {source ? source->module : "", frame ? frame->file : "", frame ? std::to_string(frame->line) : ""});
}

}  // namespace

std::string comparisonCsv(const Comparison& comparison) {
    const Capture& target = *comparison.target->capture;
    const Capture& reference = comparison.reference ? *comparison.reference->capture : target;
    Table table{{"reference", "target", "name", "reference_run", "target_run", "basis", "module", "file", "line",
                 "output", "max_abs", "mean_abs", "max_rel", "mse", "snr_db", "cosine", "mismatches", "elements"}};
    for (const OpPair& op : comparison.ops) {
        std::vector<std::string> start = {idOf(reference, op.reference),       idOf(target, op.target),
                                          target.nameOf(op.target.in(target)), std::to_string(op.reference.run),
                                          std::to_string(op.target.run),       std::string(nameOf(op.basis))};
        addSource(start,
                  sourceOf(reference, op.reference) ? sourceOf(reference, op.reference) : sourceOf(target, op.target));
        if (op.tensors.empty()) table.rows.emplace_back(start).resize(table.headings.size());
        for (const TensorPair& pair : op.tensors) {
            auto& row = table.rows.emplace_back(start);
            const TensorDiff& diff = pair.diff;
            row.push_back(std::to_string(pair.slot));
            for (const double figure : {diff.maxAbs, diff.meanAbs, diff.maxRel, diff.mse, diff.snrDb, diff.cosine,
                                        static_cast<double>(diff.mismatches), static_cast<double>(diff.count)})
                row.push_back(exactly(figure, diff.compared()));
        }
    }
    return table.csv();
}

}  // namespace etscope
