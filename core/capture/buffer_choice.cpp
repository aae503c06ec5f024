#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/base/truncation.h"
#include "core/capture/discovery.h"
#include "core/capture/run_builder.h"

namespace etscope {
namespace {

/// What a name has besides the usual words: "1" for "etdump (1).etdp", and for "debug_output (1).bin" too.
std::string distinctionOf(const FileHandle& file) {
    enum class LetterClass { Digit, Letter, Other };
    const auto classOf = [](char letter) {
        if (letter >= '0' && letter <= '9') return LetterClass::Digit;
        const bool isLetter = (letter >= 'a' && letter <= 'z') || (letter & 0x80) != 0;
        return isLetter ? LetterClass::Letter : LetterClass::Other;
    };
    std::string spaced;
    for (const char letter : lowerCase(file->path().filename().string())) {
        if (!spaced.empty() && classOf(spaced.back()) != classOf(letter)) spaced += ' ';
        if (classOf(letter) != LetterClass::Other) spaced += letter;
    }
    std::string rest;
    for (const std::string_view word : split(spaced, ' ')) {
        if (!word.empty() && !isOneOf(word, "etdump etdp dump debug output buffer bin")) rest.append(word).append(" ");
    }
    return rest;
}

/// One of these follows the dump's stem in the name of a buffer that is named after it.
constexpr std::string_view afterStem = "._-";

/// How surely the names say that the two belong together; 0 if they do not.
std::size_t kinship(const FileHandle& dump, const FileHandle& buffer) {
    // These outrank a name that only starts with the dump's stem, which scores the length of that.
    constexpr std::size_t sameDistinction = 1000;
    constexpr std::size_t sameDistinctionAndHint = 1001;
    const std::string name = buffer->path().filename().string();
    const std::string stem = dump->path().stem().string();
    if (distinctionOf(dump) == distinctionOf(buffer)) {
        if (hintsAtBuffer(buffer->path())) return sameDistinctionAndHint;
        if (!distinctionOf(dump).empty()) return sameDistinction;
    }
    const bool follows =
        name.starts_with(stem) && name.size() > stem.size() && contains(afterStem, name.substr(stem.size(), 1));
    return follows ? stem.size() : 0;
}

bool needsBuffer(const FileHandle& dump) {
    try {
        const Dump read = readDump(steady(dump)->bytes());
        return read.brokenBlocks > 0 || bufferBytesNeeded(read) > 0;
    } catch (const Error&) {  // logging a tensor may be what damaged it
        return true;
    }
}

/// The folder's other dumps, indexed by name, so that no file has to be held against all of them.
class OtherDumps {
public:
    explicit OtherDumps(const std::vector<FileHandle>& dumps) {
        for (const FileHandle& dump : dumps) {
            byDistinction_[distinctionOf(dump)].push_back(dump);
            byStem_[dump->path().stem().string()].push_back(dump);
        }
    }

    /// Those that have any kinship with the file. One may be listed twice.
    std::vector<FileHandle> kinOf(const FileHandle& file) const {
        std::vector<FileHandle> kin;
        const auto add = [&](const Index& index, const std::string& key) {
            const auto found = index.find(key);
            if (found == index.end()) return;
            std::ranges::copy_if(found->second, std::back_inserter(kin),
                                 [&](const FileHandle& dump) { return kinship(dump, file) > 0; });
        };
        add(byDistinction_, distinctionOf(file));
        const std::string name = file->path().filename().string();
        for (std::size_t end = name.find_first_of(afterStem); end != std::string::npos;
             end = name.find_first_of(afterStem, end + 1))
            add(byStem_, name.substr(0, end));
        return kin;
    }

    /// The file's greatest kinship with one that needs a buffer.
    std::size_t nearestTo(const FileHandle& file) {
        std::size_t nearest = 0;
        for (const FileHandle& dump : kinOf(file)) {
            const auto [needs, isNew] = needsBuffer_.try_emplace(dump);
            if (isNew) needs->second = needsBuffer(dump);
            if (needs->second) nearest = std::max(nearest, kinship(dump, file));
        }
        return nearest;
    }

private:
    using Index = std::map<std::string, std::vector<FileHandle>>;

    Index byDistinction_;
    Index byStem_;
    std::map<FileHandle, bool> needsBuffer_;
};

template <typename Test>
std::vector<FileHandle> filesThat(const std::vector<FileHandle>& files, Test test) {
    std::vector<FileHandle> result;
    std::ranges::copy_if(files, std::back_inserter(result), test);
    return result;
}

struct BufferOffer {
    std::vector<FileHandle> files;
    std::string_view guess;  ///< why, if it is one
};

/// For a dump that has no rival for the files.
BufferOffer offerAlone(const Candidates& candidates, const std::vector<FileHandle>& files, std::uint64_t needed) {
    const std::string own = distinctionOf(candidates.dump);
    const auto alike = filesThat(files, [&](const FileHandle& file) {
        return !own.empty() && hintsAtBuffer(file->path()) && distinctionOf(file) == own;
    });
    if (!alike.empty()) return {alike, "it is named after the dump"};
    const auto usual = filesThat(files, [](const FileHandle& file) { return hasBufferName(file->path()); });
    const bool sure = candidates.otherDumps.empty() && !candidates.fromLog;
    if (!usual.empty())
        return {usual, sure ? "" : "it has the usual name, but it may belong to another dump in the folder"};
    return {filesThat(files, [&](const FileHandle& file) { return file->bytes().size() >= needed; }),
            "it is the only unrecognised file that is large enough"};
}

}  // namespace

bool hasBufferName(const Path& path) {
    return isOneOf(lowerCase(path.filename().string()), "debug_output.bin debug_buffer.bin");
}

bool hintsAtBuffer(const Path& path) {
    const std::string name = lowerCase(path.filename().string());
    return (contains(name, "debug") || contains(name, "buffer")) && contains(name, ".bin");
}

FileHandle chooseBuffer(const Candidates& candidates, std::uint64_t needed, Findings& findings) {
    const std::vector<FileHandle>& all = candidates.unrecognised;
    if (const auto named = filesThat(all, [&](const auto& file) { return candidates.isNamed(file); }); !named.empty())
        return named.front();
    if (candidates.loggedBuffer || needed == 0) return candidates.loggedBuffer;

    // A file goes to the dump whose name is nearest to its own, and at a tie to none.
    OtherDumps otherDumps(candidates.otherDumps);
    const auto nearestOther = [&](const FileHandle& file) { return otherDumps.nearestTo(file); };
    BufferOffer offer{{}, "it is named after the dump"};
    std::size_t best = 1;
    for (const FileHandle& file : candidates.otherDumps.empty() ? std::vector<FileHandle>() : all) {
        const std::size_t own = kinship(candidates.dump, file);
        if (own < best || own <= nearestOther(file) || (file->bytes().size() < needed && !hintsAtBuffer(file->path())))
            continue;
        if (own > best) offer.files.clear();
        best = own;
        offer.files.push_back(file);
    }
    std::vector<FileHandle> rivals;
    if (offer.files.empty()) {
        std::set<FileHandle> provided;
        for (const FileHandle& file : all) {
            for (const FileHandle& dump : otherDumps.kinOf(file)) provided.insert(dump);
        }
        rivals = filesThat(candidates.otherDumps,
                           [&](const FileHandle& other) { return !provided.contains(other) && needsBuffer(other); });
        offer =
            offerAlone(candidates, filesThat(all, [&](const auto& file) { return nearestOther(file) == 0; }), needed);
    }

    const auto warn = [&](FindingCode code, std::string message, std::string fix = "Name the buffer with --buffer.") {
        findings.push_back({Severity::Warning, code, std::move(message), std::move(fix)});
    };
    if (offer.files.size() == 1 && rivals.empty()) {
        if (!offer.guess.empty())
            warn(FindingCode::BufferGuessed,
                 fmt::format("{} is taken as the debug buffer, as a guess: {}.", fileNames(offer.files), offer.guess));
        return offer.files.front();
    }
    if (offer.files.size() > 1) {
        warn(FindingCode::AmbiguousBuffer,
             fmt::format("Tensors have no data, because several files could be the debug buffer: {}.",
                         fileNames(offer.files)));
    } else if (!offer.files.empty()) {
        warn(FindingCode::AmbiguousBuffer,
             fmt::format("{}: its tensors have no data, because {} could equally be the debug buffer of {}.",
                         candidates.dump->path().string(), fileNames(offer.files), fileNames(rivals)),
             "Name each buffer after its dump, put each pair in a folder of its own, or use --buffer.");
    } else {
        const auto others = filesThat(all, [&](const FileHandle& file) { return nearestOther(file) > 0; });
        warn(FindingCode::NoBuffer,
             fmt::format("{}: its tensors have no data, because no debug buffer of at least {} is beside it{}.{}",
                         candidates.dump->path().string(), formatBytes(needed),
                         others.empty() ? "" : fmt::format(", but for another dump's ({})", fileNames(others)),
                         candidates.unreadableBuffer.empty() ? "" : " " + candidates.unreadableBuffer),
             "Copy debug_output.bin from the device too, or name it with --buffer.");
    }
    return nullptr;
}

}  // namespace etscope
