#pragma once

#include <cstdint>
#include <vector>

#include "core/base/file.h"
#include "core/base/finding.h"
#include "core/capture/capture.h"

namespace etscope {

/// The files that may belong to a capture, recognised by content.
struct Candidates {
    Path folder;
    FileHandle dump;                     ///< null if there is none
    std::vector<FileHandle> otherDumps;  ///< in the same folder
    std::vector<FileHandle> programs;
    std::vector<FileHandle> records;
    std::vector<FileHandle> data;
    std::vector<FileHandle> unrecognised;
    FileHandle taps;
    FileHandle runFacts;
    Path outdatedMark;
    std::string unreadableBuffer;  ///< why a file with a buffer's name cannot be read
    std::vector<Path> named;       ///< those that the user chose
    bool fromLog = false;          ///< the dump was printed into a runner's log
    FileHandle loggedBuffer;       ///< the buffer that was printed into that log, or null
    std::vector<std::pair<std::string, std::string>> totals;
    Findings findings;

    bool isNamed(const FileHandle& file) const;
};

/// Finds the files that may belong to a request. A part that the request names is the only candidate of its kind.
/// Throws an Error if the path cannot be read, is no part of a capture, or is a folder with several dumps.
Candidates discover(const CaptureRequest& request);

/// If the file is an archive that holds a capture, the folder of that; else nothing. Throws an Error if the archive
/// is damaged, or holds several.
std::optional<Path> folderInArchive(const Path& path);

/// Picks the debug buffer for a dump whose tensors need `needed` bytes, and reports any guess. May be null.
/// No two dumps in a folder get the same file.
FileHandle chooseBuffer(const Candidates& candidates, std::uint64_t needed, Findings& findings);

/// Whether a dump or a bundled program lies directly in it.
bool holdsCapture(const Path& folder);
bool holdsProgram(const Path& folder);
/// Whether it is a dump, a program or an ETRecord, or has the ending of a program.
bool isPartOfCapture(const MappedFile& file);
bool hasBufferName(const Path& path);
/// Whether a file's name suggests a debug buffer, even with something added, as in "debug_output (1).bin".
bool hintsAtBuffer(const Path& path);
/// "a.pte, b.pte".
std::string fileNames(const std::vector<FileHandle>& files);

}  // namespace etscope
