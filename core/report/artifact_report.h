#pragma once

#include <string>
#include "core/backends/artifacts.h"
#include "core/diagnosis/diagnosis.h"
#include "core/formats/text/json_writer.h"

namespace etscope {

struct ArtifactListing {
    const Artifacts& artifacts;
    std::optional<OpAddress> op;  ///< only what is linked to this op
    bool tables = false;
    bool everything = false;  ///< show every row of the tables
    std::vector<Section> comparisons;
    const Capture* capture = nullptr;  ///< the one that the artifacts are linked to, which names methods and nodes
};

std::string artifactsText(const ArtifactListing& listing);
std::string artifactsJson(const ArtifactListing& listing);

/// "exact" or "inferred".
const char* strengthOf(bool exact);
/// "debug.json", or "model.pte, the blob of #3".
std::string titleOf(const Artifact& artifact);

/// A file that bears on a failure.
struct Lead {
    Path path;
    std::string kind;
    std::optional<int> instruction;  ///< none for a file about the whole model
    bool exact = false;
};

/// The target's files that are linked to the first suspect, or with no suspect to any delegate call that feeds the
/// worst output. Nothing if the comparison passes.
std::vector<Lead> leadsOf(const Diagnosis& diagnosis, const ArtifactOptions& options);
std::string leadsText(const std::vector<Lead>& leads);
void writeLeads(JsonWriter& out, const std::vector<Lead>& leads);

}  // namespace etscope
