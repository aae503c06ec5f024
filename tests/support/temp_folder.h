#pragma once

#include <cstdlib>
#include <string>

#include "core/base/error.h"
#include "core/base/file.h"

namespace etscope::test {

inline std::string contentOf(const Path& path) {
    return std::string(asText(mapFile(path)->bytes()));
}

/// A new folder that is removed, with all it holds, when this goes out of scope.
class TempFolder {
public:
    TempFolder() {
        std::string pattern = (std::filesystem::temp_directory_path() / "etscope-XXXXXX").string();
        if (!::mkdtemp(pattern.data())) fail("{}: the folder cannot be made.", pattern);
        path_ = pattern;
    }
    /// Starts with a copy of the files in `source`.
    explicit TempFolder(const Path& source) : TempFolder() {
        std::filesystem::copy(source, path_, std::filesystem::copy_options::recursive);
    }
    ~TempFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }
    TempFolder(const TempFolder&) = delete;
    TempFolder& operator=(const TempFolder&) = delete;

    const Path& path() const { return path_; }
    Path operator/(const std::string& name) const { return path_ / name; }

    Path write(const std::string& name, std::string_view content) const {
        remove(name);  // renaming over a file makes some file systems wait for the disk
        writeFile(path_ / name, content);
        return path_ / name;
    }
    void cut(const std::string& name, std::size_t size) const { write(name, contentOf(path_ / name).substr(0, size)); }
    void rename(const std::string& from, const std::string& to) const {
        std::filesystem::rename(path_ / from, path_ / to);
    }
    void remove(const std::string& name) const { std::filesystem::remove(path_ / name); }

private:
    Path path_;
};

inline std::string replaced(std::string text, std::string_view from, std::string_view to) {
    for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
        text.replace(at, from.size(), to);
    return text;
}

}  // namespace etscope::test
