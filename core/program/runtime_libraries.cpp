#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/base/zip.h"
#include "core/capture/backend_table.h"
#include "core/program/interface.h"
#include "core/program/loading.h"

namespace etscope {
namespace {

bool looksLikeLibrary(Bytes bytes) {
    // ELF, an archive of objects, Mach-O alone or for several processors, and a Windows DLL.
    constexpr std::string_view magics[] = {"\177ELF", "!<arch>", "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe", "MZ"};
    return std::ranges::any_of(magics, [&](std::string_view magic) { return hasMagic(bytes, 0, magic); });
}

bool holdsText(Bytes bytes, std::string_view text) {
    const std::string_view all = asText(bytes);
    return std::search(all.begin(), all.end(), std::boyer_moore_horspool_searcher(text.begin(), text.end())) !=
           all.end();
}

/// Looks for names in libraries, as the strings under which they register.
class LibrarySearch {
public:
    explicit LibrarySearch(const Program& program) : names_(backendsOf(program)) {
        std::ranges::move(kernelsOf(program), std::back_inserter(names_));
    }

    /// By Android's name for a processor, or under no name: which of the names its libraries hold.
    std::map<std::string, std::set<std::string>> found;
    int libraries = 0;
    std::set<std::string> fileNames;  ///< of all libraries, ExecuTorch's or not
    bool refusesInlineConstants = false;

    /// Returns whether it has a library of ExecuTorch.
    bool add(const Path& path) {
        const int before = libraries;
        if (isFolder(path)) {
            addFolder(path, 0);
        } else {
            addFile(*mapFile(path));
        }
        return libraries > before;
    }

private:
    void addFolder(const Path& folder, int depth) {
        // A framework's binary lies four folders down in an Xcode product.
        constexpr int deepest = 6;
        for (const Path& path : filesIn(folder)) {
            if (const FileHandle file = mapIfReadable(path)) addLibrary(path, file->bytes());
        }
        for (const Path& inner : depth < deepest ? foldersIn(folder) : std::vector<Path>()) addFolder(inner, depth + 1);
    }

    void addFile(const MappedFile& file) {
        if (!looksLikeZip(file.bytes())) return addLibrary(file.path(), file.bytes());
        try {
            const ZipArchive package(file.bytes());
            for (const std::string& name : package.names()) {
                const std::string ending = Path(name).extension().string();
                const bool mayBeLibrary = ending.empty() || isOneOf(ending, ".so .a .dylib .dll .pyd");
                if (mayBeLibrary && package.sizeOf(name) > 0) addLibrary(name, package.read(name));
            }
        } catch (const Error& error) {
            fail("{}: {}.", printable(file.path().string()), error.what());
        }
    }

    void addLibrary(const Path& path, Bytes bytes) {
        if (!looksLikeLibrary(bytes)) return;
        fileNames.insert(path.filename().string());
        // PyTorch's own libraries have many of the same names.
        if (!holdsText(bytes, "executorch")) return;
        ++libraries;
        refusesInlineConstants = refusesInlineConstants || holdsText(bytes, "PTE file relies on the constant_buffer");
        const std::string folder = path.parent_path().filename().string();
        std::set<std::string>& held = found[isOneOf(folder, "arm64-v8a armeabi-v7a x86 x86_64") ? folder : ""];
        for (const std::string& name : names_) {
            if (!held.contains(name) && holdsText(bytes, name + '\0')) held.insert(name);
        }
    }

    std::vector<std::string> names_;
};

/// Warns of the backends' drivers that are not among the files. The device itself may have them, so that is no error.
Findings missingDrivers(const std::vector<std::string>& backends, const std::set<std::string>& fileNames) {
    Findings findings;
    for (const std::string& backend : backends) {
        const std::string_view driver = supplierOfBackend(backend).driver;
        if (std::ranges::any_of(fileNames, [&](const std::string& name) { return name.starts_with(driver); })) continue;
        findings.push_back({Severity::Warning, FindingCode::NeedsDriver,
                            fmt::format("As inferred from the names in its libraries, the runtime has {}. That loads "
                                        "{}*, which is not among them.",
                                        backend, driver),
                            "The program loads only where that is installed."});
    }
    return findings;
}

Findings missingFrom(const std::set<std::string>& held, const Capture& capture, std::string_view lack) {
    Findings findings;
    for (const std::string& backend : backendsOf(*capture.program)) {
        if (!held.contains(backend)) findings.push_back(missingBackend(capture, backend, lack));
    }
    std::vector<std::string> missing = kernelsOf(*capture.program);
    std::erase_if(missing, [&](const std::string& name) { return held.contains(name); });
    std::ranges::move(missingKernels(capture, missing, lack), std::back_inserter(findings));
    return findings;
}

}  // namespace

Findings checkRunner(const Capture& capture, const std::vector<Path>& files, const std::vector<std::string>& supplied) {
    LibrarySearch search(*capture.program);
    for (const Path& file : files) search.add(file);
    std::set<std::string> held(supplied.begin(), supplied.end());
    for (auto& entry : search.found) held.merge(entry.second);
    return search.libraries == 0 ? Findings() : missingFrom(held, capture, "The runner lacks");
}

Findings checkRuntimes(const Capture& capture, const std::vector<Path>& runtimes) {
    if (runtimes.empty()) return {};
    if (!capture.program)
        fail("{}: there is no program here to hold against a runtime.", capture.request.path.string());
    const std::vector<std::string> backends = backendsOf(*capture.program);
    const std::vector<std::string> kernels = kernelsOf(*capture.program);
    LibrarySearch search(*capture.program);
    for (const Path& path : runtimes) {
        if (!search.add(path))
            fail("{}: it is no library of ExecuTorch, nor a folder, an APK or an AAR with one.",
                 printable(path.string()));
    }
    // A library that lies in no such folder counts for every processor.
    if (search.found.size() > 1 && search.found.contains("")) {
        const std::set<std::string> shared = std::move(search.found.extract("").mapped());
        for (auto& entry : search.found) entry.second.insert(shared.begin(), shared.end());
    }
    std::map<std::set<std::string>, std::vector<std::string>> alike;
    for (const auto& [processor, held] : search.found) alike[held].push_back(processor);

    Findings findings;
    for (const auto& [held, processors] : alike) {
        const std::string lack = fmt::format("As inferred from the names in its libraries, the runtime{} lacks",
                                             alike.size() > 1 ? " for " + join(processors, " and ") : "");
        std::ranges::move(missingFrom(held, capture, lack), std::back_inserter(findings));
    }
    if (search.refusesInlineConstants && capture.program->inlineConstants)
        findings.push_back({Severity::Error, FindingCode::InvalidProgram,
                            "As inferred from the text in its libraries, the runtime refuses programs as old as this "
                            "one, which has no segment for its constants.",
                            "Export it again, or build with ET_ENABLE_DEPRECATED_CONSTANT_BUFFER=1."});
    if (findings.empty()) findings = missingDrivers(backends, search.fileNames);
    if (!findings.empty()) return findings;
    return {{Severity::Note, FindingCode::RuntimeClear,
             fmt::format(
                 "As inferred from the names in its libraries, the runtime has all that the program needs: {} and {}.",
                 counted(std::ssize(backends), "backend"), counted(std::ssize(kernels), "kernel")),
             "A library may still not be linked or loaded, and a selective build may lack a dtype."}};
}

}  // namespace etscope
