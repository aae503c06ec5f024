#include "app/runner/channel.h"

#include <unistd.h>
#include <cerrno>
#include <cstdlib>

namespace etscope::runner {

void writeOrExit(int descriptor, std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) ::_exit(EXIT_FAILURE);
        bytes.remove_prefix(written);
    }
}

void Channel::send() {
    writeOrExit(descriptor_, waiting_);
    waiting_.clear();
}

void Channel::keepRecord() {
    constexpr std::size_t mostWaiting = 4 << 20;
    waiting_.append(reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize());
    builder_.Clear();
    if (waiting_.size() > mostWaiting) send();
}

}  // namespace etscope::runner
