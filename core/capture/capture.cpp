#include "core/capture/capture.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"

namespace etscope {

std::vector<std::pair<std::string_view, Path>> CaptureFiles::listed() const {
    std::vector<std::pair<std::string_view, Path>> parts = {
        {mainRole, dump}, {"buffer", buffer}, {"program", program}, {"record", record}};
    for (const Path& path : data) parts.emplace_back("data", path);
    std::erase_if(parts, [](const auto& part) { return part.second.empty(); });
    return parts;
}

const Source* Capture::sourceOf(int method, int instruction) const {
    if (method < 0) return nullptr;
    const MethodInfo& info = methods[method];
    if (const auto origin = info.origins.find(instruction); origin != info.origins.end()) return &origin->second.source;
    if (!info.plan || info.plan->instructions[instruction].source.stack.empty()) return nullptr;
    return &info.plan->instructions[instruction].source;
}

const Finding* Capture::damage() const {
    const auto found = std::ranges::find(findings, "damaged-dump", &Finding::code);
    return found == findings.end() || recovered ? nullptr : &*found;
}

const Finding* Capture::whyNoData() const {
    const auto found = std::ranges::find_if(findings, [](const Finding& finding) {
        return isOneOf(finding.code, "short-buffer no-buffer ambiguous-buffer damaged-tensor not-recovered");
    });
    return found == findings.end() ? nullptr : &*found;
}

void Capture::requireRuns() const {
    if (const Finding* finding = damage(); finding && runs.empty()) fail("{} {}", finding->message, finding->fix);
    if (files.dump.empty()) fail("{}: there is no ETDump here, so nothing is known of any run.", request.path.string());
    if (runs.empty())
        fail("{}: it records no inference{}.", files.dump.string(),
             loads.empty() ? "" : ", only the loading of a method");
}

}  // namespace etscope
