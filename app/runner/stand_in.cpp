// A backend that takes the place of Ethos-U's, and has a child process compute each call. The Python package's _tosa.py
// is that process, and describes the messages.
#include "app/runner/stand_in.h"

#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/core/event_tracer_hooks_delegate.h>
#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <optional>
#include <string_view>

namespace etscope::runner {
namespace {

namespace runtime = executorch::runtime;
namespace aten = executorch::aten;

/// The child process. It ends when this process does, since its socket then closes.
class Helper {
public:
    explicit Helper(std::vector<std::string> command) {
        std::array<int, 2> ends{};
        if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
        std::vector<char*> words;
        words.reserve(command.size() + 1);
        for (std::string& word : command) words.push_back(word.data());
        words.push_back(nullptr);
        posix_spawn_file_actions_t actions;
        ::posix_spawn_file_actions_init(&actions);
        ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
        pid_t child = 0;
        const int error = ::posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
        if (error != 0) std::fprintf(stderr, "%s cannot be started: %s.\n", words[0], std::strerror(error));
        ::posix_spawn_file_actions_destroy(&actions);
        ::close(ends[1]);
        socket_ = ends[0];
    }

    /// Nothing if the child is gone. It has then said why, on the standard error.
    std::optional<std::vector<std::string>> ask(const std::vector<std::string_view>& request) const {
        bool isWhole = sendLength(request.size());
        for (const std::string_view part : request) isWhole = isWhole && sendLength(part.size()) && send(part);
        std::uint64_t count = 0;
        if (!isWhole || !receive(&count, sizeof count)) return std::nullopt;
        std::vector<std::string> reply(count);
        for (std::string& part : reply) {
            std::uint64_t length = 0;
            if (!receive(&length, sizeof length)) return std::nullopt;
            part.resize(length);
            if (!receive(part.data(), length)) return std::nullopt;
        }
        return reply;
    }

private:
    bool send(std::string_view bytes) const {
        while (!bytes.empty()) {
            const ssize_t count = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
            if (count < 0) return false;
            bytes.remove_prefix(count);
        }
        return true;
    }

    bool sendLength(std::uint64_t length) const {
        return send({reinterpret_cast<const char*>(&length), sizeof length});
    }

    bool receive(void* place, std::size_t length) const {
        for (std::size_t done = 0; done < length;) {
            const ssize_t count = ::recv(socket_, static_cast<char*>(place) + done, length - done, 0);
            if (count <= 0) return false;
            done += count;
        }
        return true;
    }

    int socket_ = -1;
};

/// The parts of a reply that describe one inner tensor.
enum InnerPart : std::uint8_t { Name, Dtype, Sizes, Elements, PartCount };

void logInner(runtime::EventTracer* tracer, std::string* parts) {
    std::vector<aten::SizesType> sizes(parts[Sizes].size() / sizeof(aten::SizesType));
    if (!sizes.empty()) std::memcpy(sizes.data(), parts[Sizes].data(), parts[Sizes].size());
    std::vector<aten::DimOrderType> order(sizes.size());
    std::vector<aten::StridesType> strides(sizes.size());
    aten::StridesType stride = 1;
    for (std::size_t axis = sizes.size(); axis-- > 0;) {
        order[axis] = static_cast<aten::DimOrderType>(axis);
        strides[axis] = stride;
        stride *= sizes[axis];
    }
    aten::TensorImpl tensor(static_cast<aten::ScalarType>(parts[Dtype][0]), static_cast<ssize_t>(sizes.size()),
                            sizes.data(), parts[Elements].data(), order.data(), strides.data());
    runtime::event_tracer_log_output_delegate(tracer, parts[Name].c_str(), runtime::kUnsetDelegateDebugIntId,
                                              aten::Tensor(&tensor));
}

class StandIn final : public runtime::BackendInterface {
public:
    explicit StandIn(std::vector<std::string> command) : command_(std::move(command)) {}

    bool is_available() const override { return true; }

    runtime::Result<runtime::DelegateHandle*> init(runtime::BackendInitContext& /*context*/,
                                                   runtime::FreeableBuffer* blob,
                                                   runtime::ArrayRef<runtime::CompileSpec> /*specs*/) const override {
        if (!helper_) helper_.emplace(command_);
        return blob;
    }

    runtime::Error execute(runtime::BackendExecutionContext& context, runtime::DelegateHandle* handle,
                           runtime::Span<runtime::EValue*> arguments) const override {
        runtime::EventTracer* tracer = context.event_tracer();
        const char wantsInner =
            tracer && tracer->event_tracer_debug_level() >= runtime::EventTracerDebugLogLevel::kIntermediateOutputs;
        const auto& blob = *static_cast<const runtime::FreeableBuffer*>(handle);
        std::vector<std::string_view> request = {{static_cast<const char*>(blob.data()), blob.size()},
                                                 {&wantsInner, 1}};
        std::vector<aten::Tensor> tensors;
        for (const runtime::EValue* argument : arguments) {
            if (!argument->isTensor()) return runtime::Error::InvalidArgument;
            const aten::Tensor& tensor = tensors.emplace_back(argument->toTensor());
            request.emplace_back(tensor.const_data_ptr<char>(), tensor.nbytes());
        }
        auto reply = helper_ ? helper_->ask(request) : std::nullopt;
        if (!reply || reply->size() < tensors.size() || (reply->size() - tensors.size()) % PartCount != 0)
            return runtime::Error::Internal;
        for (std::size_t i = 0; i < tensors.size(); ++i) {
            const std::string& result = (*reply)[i];
            if (result.empty()) continue;
            if (result.size() != tensors[i].nbytes()) return runtime::Error::InvalidArgument;
            std::memcpy(tensors[i].mutable_data_ptr(), result.data(), result.size());
        }
        for (std::size_t i = tensors.size(); i < reply->size(); i += PartCount) logInner(tracer, &(*reply)[i]);
        return runtime::Error::Ok;
    }

private:
    std::vector<std::string> command_;
    /// Started by the first method that is loaded, so that the process of each pass has its own.
    mutable std::optional<Helper> helper_;
};

}  // namespace

void registerStandIn(const std::vector<std::string>& arguments) {
    if (arguments.size() < 2 || arguments[0] != "--ethos-u") return;
    static StandIn standIn({arguments.begin() + 1, arguments.end()});
    if (runtime::register_backend({"EthosUBackend", &standIn}) != runtime::Error::Ok) {
        std::fputs("This runner has an Ethos-U backend of its own, which cannot be replaced.\n", stderr);
        ::_exit(EXIT_FAILURE);
    }
}

}  // namespace etscope::runner
