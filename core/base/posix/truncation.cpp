#include "core/base/truncation.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <map>
#include <mutex>
#include <tuple>
#include <utility>

#include "core/base/limits.h"
#include "core/base/text.h"

namespace etscope {
namespace {

enum class AtLostPage { Crash, Stop, Survive };

struct Mapping {
    FileMark mark;
    Path path;
    std::optional<FileIdentity> identity;
    Bytes bytes;
    std::string message;  ///< written in advance, since the signal handler may not allocate
    std::atomic<bool> isCut = false;

    /// Once it was cut it stays so, even if the file has grown again.
    bool wasCut() {
        struct stat status {};
        if (!isCut && ::stat(path.c_str(), &status) == 0 && identity == FileIdentity(status.st_dev, status.st_ino) &&
            std::cmp_less(status.st_size, bytes.size()))
            isCut = true;
        return isCut;
    }
};

struct Mappings {
    /// The signal handler takes it too. That is safe, since no thread reads mapped bytes while it holds it.
    std::mutex mutex;
    std::map<const std::uint8_t*, std::shared_ptr<Mapping>> byStart;
    std::vector<std::shared_ptr<Mapping>> cutAndUnmapped;
};

/// It is never destroyed, since a static object may still hold a file.
Mappings& mappings() {
    static auto* const all = new Mappings;
    return *all;
}

std::atomic<AtLostPage> atLostPage = AtLostPage::Crash;
int stopStatus = 0;
std::size_t pageSize = 0;
std::atomic<std::uint64_t> filesMapped = 0;
std::atomic<FileMark> openFiles = FileMark();
thread_local const FileWatch* currentWatch = nullptr;

void writeToErrors(std::string_view text) {
    std::ignore = ::write(STDERR_FILENO, text.data(), text.size());
}

/// Returns whether the read can go on.
bool handleLostPage(const std::uint8_t* address) {
    const std::scoped_lock lock(mappings().mutex);
    const auto after = mappings().byStart.upper_bound(address);
    if (after == mappings().byStart.begin()) return false;
    Mapping& mapping = *std::prev(after)->second;
    const auto offset = static_cast<std::size_t>(address - mapping.bytes.data());
    if (offset >= mapping.bytes.size()) return false;
    if (atLostPage == AtLostPage::Stop) {
        writeToErrors("etscope: ");
        writeToErrors(mapping.message);
        writeToErrors("\n");
        ::_exit(stopStatus);
    }
    mapping.isCut = true;
    // A signal handler cannot throw, so the read needs some memory to finish on.
    const Bytes lost = mapping.bytes.subspan(offset / pageSize * pageSize);
    return ::mmap(const_cast<std::uint8_t*>(lost.data()), lost.size(), PROT_READ,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

void catchLostPages(AtLostPage response) {
    atLostPage = response;
    pageSize = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
    struct sigaction action {};
    action.sa_sigaction = [](int signal, siginfo_t* info, void* /*context*/) {
        if (!handleLostPage(static_cast<const std::uint8_t*>(info->si_addr))) std::signal(signal, SIG_DFL);
    };
    action.sa_flags = SA_SIGINFO;
    ::sigaction(SIGBUS, &action, nullptr);
}

}  // namespace

void stopAtTruncatedFiles(int status) {
    stopStatus = status;
    catchLostPages(AtLostPage::Stop);
}

void surviveTruncatedFiles() {
    catchLostPages(AtLostPage::Survive);
}

void requireWholeFiles() {
    if (!currentWatch && atLostPage != AtLostPage::Stop) return;
    const FileMark start = currentWatch ? currentWatch->start_ : FileMark();
    const bool readsOpenFiles = currentWatch && currentWatch->scope_ == FileWatch::Scope::Open;
    const FileMark earliest = readsOpenFiles ? std::min(start, openFiles.load()) : start;
    std::vector<std::shared_ptr<Mapping>> watched;
    {
        const std::scoped_lock lock(mappings().mutex);
        for (const auto& entry : mappings().byStart) {
            if (entry.second->mark >= earliest) watched.push_back(entry.second);
        }
        for (const auto& mapping : mappings().cutAndUnmapped) {
            if (mapping->mark >= start) watched.push_back(mapping);
        }
    }
    for (const auto& mapping : watched) {
        if (mapping->wasCut()) throw CutShort(mapping->message);
    }
}

FileMark markFiles() {
    return FileMark(filesMapped.load());
}

void setOpenFiles(FileMark since) {
    openFiles = since;
}

FileWatch::FileWatch(Scope scope) : scope_(scope), start_(markFiles()), outer_(std::exchange(currentWatch, this)) {}

FileWatch::~FileWatch() {
    currentWatch = outer_;
}

FileHandle steady(const FileHandle& file) {
    const Bytes bytes = file->bytes();
    if (atLostPage != AtLostPage::Survive || bytes.size() > limits::copiedBytes) return file;
    return std::make_shared<const MappedFile>(file->path(), std::vector(bytes.begin(), bytes.end()));
}

void noteMapped(const MappedFile& file) {
    if (atLostPage == AtLostPage::Crash) return;
    auto mapping = std::make_shared<Mapping>();
    mapping->mark = FileMark(filesMapped++);
    mapping->path = file.path();
    mapping->identity = file.identity();
    mapping->bytes = file.bytes();
    mapping->message = fmt::format(
        "{}: it was cut short while it was open, so its values are lost. Load it again once nothing writes to it.",
        printable(file.path().string()));
    const std::scoped_lock lock(mappings().mutex);
    mappings().byStart[file.bytes().data()] = std::move(mapping);
}

void noteUnmapped(const MappedFile& file) {
    std::unique_lock lock(mappings().mutex);
    const auto entry = mappings().byStart.find(file.bytes().data());
    if (entry == mappings().byStart.end()) return;
    // Asking the file system may be slow, and other threads need not wait for it.
    lock.unlock();
    const bool wasCut = entry->second->wasCut();
    lock.lock();
    if (wasCut) mappings().cutAndUnmapped.push_back(entry->second);
    mappings().byStart.erase(entry);
}

}  // namespace etscope
