#pragma once

#include <string>

#include "core/replay/study.h"

// The real captures under tests/data. Its README says what each one is.
namespace etscope::test {

inline Path dataPath(const std::string& relative) {
    return Path(ETSCOPE_TEST_DATA) / relative;
}

/// "cnn-fp32", or a fault's number such as "01".
inline Path capturePath(const std::string& name) {
    return dataPath((name[0] >= '0' && name[0] <= '9' ? "faults/" : "runs/") + name);
}

inline Path samplePath(const std::string& name) {
    return dataPath("../../resources/sample/" + name);
}

inline StudyHandle study(const std::string& name) {
    return openStudy({capturePath(name)});
}

}  // namespace etscope::test
