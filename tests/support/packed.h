#pragma once

#include "tests/support/data.h"
#include "tests/support/temp_folder.h"

// The captures in tests/data/packed. Its README says what each one is.
namespace etscope::test {

inline Path packedPath(const std::string& name) {
    return dataPath("packed/" + name + ".tar.gz");
}

/// For a test that changes its files.
inline void unpackInto(const TempFolder& folder, const std::string& name) {
    for (const Path& path : filesIn(foldersIn(packedPath(name)).at(0)))
        folder.write(path.filename().string(), contentOf(path));
}

}  // namespace etscope::test
