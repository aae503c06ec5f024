#include "core/devices/remote_shell.h"

#include <algorithm>

#include "core/base/error.h"

namespace etscope {

ProcessResult RemoteShell::run(const std::string& script, ProcessCall call, const Progress& progress) const {
    // Android lets a shell run programs only from /data/local/tmp.
    constexpr std::string_view enter =
        R"(umask 077; d=${XDG_CACHE_HOME:-$HOME/.cache}; if [ -d /data/local/tmp ]; then d=/data/local/tmp; fi; )"
        R"(mkdir -p "$d/etscope" && cd "$d/etscope" || exit 1; echo etscope:begin)";
    call.arguments = client_;
    call.arguments.push_back(fmt::format("exec sh -c '{}; {}'", enter, script));
    call.output = AfterGreeting(call.output ? call.output : [](Bytes) {});
    return runProcess(call, progress);
}

bool isPlainName(std::string_view name) {
    const auto isPlain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || std::string_view("._-+").find(letter) != std::string_view::npos;
    };
    return !name.empty() && std::isalnum(static_cast<unsigned char>(name[0])) != 0 &&
           std::ranges::all_of(name, isPlain);
}

void AfterGreeting::operator()(Bytes bytes) {
    constexpr std::string_view mark = "etscope:begin\n";
    if (hasBegun_) return take_(bytes);
    waiting_ += asText(bytes);
    const std::size_t at = waiting_.find(mark);
    hasBegun_ = at != std::string::npos;
    if (hasBegun_) return take_(asBytes(waiting_).subspan(at + mark.size()));
    waiting_.erase(0, waiting_.size() - std::min(waiting_.size(), mark.size()));
}

}  // namespace etscope
