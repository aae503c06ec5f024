#include "app/runner/pass.h"

#include <algorithm>
#include <chrono>

#include "app/runner/arguments.h"
#include "app/runner/machine.h"
#include "app/runner/tracer.h"

#ifdef ET_USE_THREADPOOL
// The wheel has this library, but not its header.
namespace executorch::extension::threadpool {
class ThreadPool {
public:
    size_t get_thread_count() const;
    bool _unsafe_reset_threadpool(uint32_t threads);
};
ThreadPool* get_threadpool();
}  // namespace executorch::extension::threadpool
#endif

namespace etscope::runner {
namespace {

using Clock = std::chrono::steady_clock;
using executorch::extension::Module;

std::uint64_t nanosecondsSince(Clock::time_point start) {
    return std::chrono::nanoseconds(Clock::now() - start).count();
}

double secondsSince(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Sizes the thread pool, unless `wanted` is 0. Returns the number of threads that it then has.
int useThreads([[maybe_unused]] int wanted) {
#ifdef ET_USE_THREADPOOL
    if (auto* pool = executorch::extension::threadpool::get_threadpool()) {
        if (wanted > 0) pool->_unsafe_reset_threadpool(wanted);
        return static_cast<int>(pool->get_thread_count());
    }
#endif
    return 1;
}

class Pass {
public:
    Pass(const wire::Job& job, const wire::Pass& pass, Channel& channel, Whereabouts& whereabouts)
        : job_(job),
          pass_(pass),
          channel_(channel),
          whereabouts_(whereabouts),
          logsValues_(pass.kind() == wire::PassKind::Tensors) {
        if (pass.kind() == wire::PassKind::Untraced) return;
        tracer_.emplace(channel, whereabouts, logsValues_,
                        std::set<int>(job.logged_ops()->begin(), job.logged_ops()->end()));
    }

    et::Error run() {
        const float celsiusBefore = celsius();
        ET_CHECK_OK_OR_RETURN_ERROR(load());
        const std::uint64_t firstLoad = loadTime_;
        const Clock::time_point start = Clock::now();
        ET_CHECK_OK_OR_RETURN_ERROR(runRound());
        while (static_cast<int>(times_.size()) < pass_.runs() &&
               (pass_.seconds() == 0 || secondsSince(start) < pass_.seconds())) {
            if (job_.keeps_state()) ET_CHECK_OK_OR_RETURN_ERROR(load());
            ET_CHECK_OK_OR_RETURN_ERROR(runRound());
        }
        channel_.add(wire::CreatePassEndedDirect(channel_.builder(), firstLoad, &times_, peakMemory(), celsiusBefore,
                                                 celsius()));
        return et::Error::Ok;
    }

private:
    void startBlock(int call) {
        whereabouts_.call = call;
        whereabouts_.instruction = -1;
        channel_.add(wire::CreateBlockStarted(channel_.builder(), call));
        if (logsValues_) channel_.send();
    }

    /// While runs are timed it sends seldom, since whatever carries the records away competes for the processor.
    void endBlock() {
        constexpr double secondsBetweenSends = 0.5;
        if (tracer_) tracer_->passOnSpans();
        if (!logsValues_ && secondsSince(lastSent_) < secondsBetweenSends) return;
        channel_.send();
        lastSent_ = Clock::now();
    }

    et::Error load() {
        std::vector<std::string> data;
        for (const flatbuffers::String* path : *job_.data()) data.push_back(path->str());
        module_.reset();
        outputs_.clear();
        module_.emplace(job_.program()->str(), std::move(data), Module::LoadMode::File, nullptr, nullptr, nullptr,
                        job_.shares_state());
        loadTime_ = 0;
        for (const wire::Call* call : *job_.calls()) {
            const std::string method = call->method()->str();
            if (module_->is_method_loaded(method)) continue;
            startBlock(-1);
            const Clock::time_point start = Clock::now();
            const et::Error error = module_->load_method(method, nullptr, tracer_ ? &*tracer_ : nullptr);
            loadTime_ += nanosecondsSince(start);
            endBlock();
            ET_CHECK_OK_OR_RETURN_ERROR(error);
            ET_CHECK_OK_OR_RETURN_ERROR(supplyOutputs(method));
        }
        return et::Error::Ok;
    }

    /// A program can be exported to write its outputs into the caller's memory.
    et::Error supplyOutputs(const std::string& method) {
        const et::Result<et::MethodMeta> meta = module_->method_meta(method);
        ET_CHECK_OK_OR_RETURN_ERROR(meta.error());
        for (std::size_t i = 0; i < meta->num_outputs(); ++i) {
            if (meta->output_tag(i).get() != et::Tag::Tensor) continue;
            const et::TensorInfo info = meta->output_tensor_meta(i).get();
            if (info.is_memory_planned() || info.nbytes() == 0) continue;
            outputs_.push_back(
                executorch::extension::empty({info.sizes().begin(), info.sizes().end()}, info.scalar_type()));
            ET_CHECK_OK_OR_RETURN_ERROR(module_->set_output(method, *outputs_.back(), i));
        }
        return et::Error::Ok;
    }

    et::Error runRound() {
        std::optional<std::int64_t> token;
        const auto& calls = *job_.calls();
        for (flatbuffers::uoffset_t index = 0; index < calls.size(); ++index) {
            const wire::Call& call = *calls[index];
            Arguments arguments(call);
            if (call.takes_token()) {
                ET_CHECK_OR_RETURN_ERROR(token, InvalidType, "The first output holds no scores of tokens");
                if (std::count(job_.stop_tokens()->begin(), job_.stop_tokens()->end(), *token) > 0) break;
                arguments.setToken(*token);
            }
            const auto outputs = execute(call, static_cast<int>(index), arguments);
            ET_CHECK_OK_OR_RETURN_ERROR(outputs.error());
            const bool feedsNext = index + 1 < calls.size() && calls[index + 1]->takes_token();
            token.reset();
            if (feedsNext && !outputs->empty()) token = likeliestToken(outputs->front());
        }
        return et::Error::Ok;
    }

    et::Result<std::vector<et::EValue>> execute(const wire::Call& call, int index, const Arguments& arguments) {
        using Level = et::EventTracerDebugLogLevel;
        startBlock(index);
        if (logsValues_) {
            for (const et::EValue& value : arguments.values()) tracer_->log(value, wire::Role::Input);
            tracer_->set_event_tracer_debug_level(call.logs_ops() ? Level::kIntermediateOutputs
                                                                  : Level::kProgramOutputs);
        }
        const std::string method = call.method()->str();
        const Clock::time_point start = Clock::now();
        et::Result<std::vector<et::EValue>> outputs = module_->execute(method, arguments.values());
        times_.push_back(nanosecondsSince(start));
        if (outputs.ok()) whereabouts_.instruction = -1;
        endBlock();
        return outputs;
    }

    const wire::Job& job_;
    const wire::Pass& pass_;
    Channel& channel_;
    Whereabouts& whereabouts_;
    bool logsValues_;
    std::optional<Tracer> tracer_;
    std::vector<TensorPtr> outputs_;
    std::optional<Module> module_;
    std::uint64_t loadTime_ = 0;
    std::vector<std::uint64_t> times_;
    Clock::time_point lastSent_ = Clock::now();
};

}  // namespace

void runPass(const wire::Job& job, int index, Channel& channel, Whereabouts& whereabouts) {
    et::runtime_init();
    const wire::Pass& pass = *job.passes()->Get(index);
    channel.add(wire::CreatePassStarted(channel.builder(), index, useThreads(pass.threads())));
    channel.send();
    const et::Error error = Pass(job, pass, channel, whereabouts).run();
    whereabouts.error = static_cast<int>(error);
    channel.send();
    whereabouts.isDone = error == et::Error::Ok;
}

}  // namespace etscope::runner
