#include "core/diagnosis/info.h"

#include "core/detectors/program_faults.h"

namespace etscope {

CaptureInfo infoOf(const StudyHandle& study) {
    const ProgramEvidence program = examineProgram(*study->capture, Weights::Listed);
    CaptureInfo info{study, checkHealth(*study), program.inventory};
    std::ranges::copy(program.findings, std::back_inserter(info.health.findings));
    return info;
}

}  // namespace etscope
