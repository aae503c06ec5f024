#pragma once

#include <set>
#include <unordered_map>
#include <vector>

#include "app/runner/channel.h"
#include "app/runner/runtime.h"

namespace etscope::runner {

/// Passes on what the runtime reports. Unlike the stock tracer it needs no buffer, and takes any dtype.
class Tracer : public et::EventTracer {
public:
    /// With `isEager`, all that came before an op is sent before it starts, so that a crash loses nothing. Otherwise
    /// events wait until the run is over, so that they cost it next to no time.
    Tracer(Channel& channel, Whereabouts& whereabouts, bool isEager, std::set<int> loggedOps);

    void log(const et::EValue& value, wire::Role role, const std::string& backendId = {});
    /// Hands the events that are waiting to the channel.
    void passOnSpans();

    void create_event_block(const char*) override {}
    et::EventTracerEntry start_profiling(const char* name, et::ChainID chain, et::DebugHandle handle) override;
    void end_profiling(et::EventTracerEntry entry) override;
    et::EventTracerEntry start_profiling_delegate(const char* name, et::DelegateDebugIntId number) override;
    void end_profiling_delegate(et::EventTracerEntry entry, const void* metadata, size_t length) override;
    void log_profiling_delegate(const char* name, et::DelegateDebugIntId number, et_timestamp_t start,
                                et_timestamp_t end, const void* metadata, size_t length) override;

    et::Result<bool> log_evalue(const et::EValue& value, et::LoggedEValueType type) override;
    et::Result<bool> log_intermediate_output_delegate(const char* name, et::DelegateDebugIntId number,
                                                      const Tensor& value) override;
    et::Result<bool> log_intermediate_output_delegate(const char* name, et::DelegateDebugIntId number,
                                                      et::ArrayRef<Tensor> values) override;
    et::Result<bool> log_intermediate_output_delegate(const char* name, et::DelegateDebugIntId number,
                                                      const int& value) override;
    et::Result<bool> log_intermediate_output_delegate(const char* name, et::DelegateDebugIntId number,
                                                      const bool& value) override;
    et::Result<bool> log_intermediate_output_delegate(const char* name, et::DelegateDebugIntId number,
                                                      const double& value) override;

    // The runtime itself calls none of these.
    void track_allocation(et::AllocatorID, size_t) override {}
    et::AllocatorID track_allocator(const char*) override { return 0; }
    void set_delegation_intermediate_output_filter(et::EventTracerFilterBase*) override {}

private:
    struct Span {
        std::int64_t id;  ///< an index into the names, or a backend's number
        et::DelegateDebugIdType idType;
        int instruction;
        et_timestamp_t start;
        et_timestamp_t end;
        std::vector<std::uint8_t> metadata;
    };

    int instruction() const { return chain_id_ < 0 ? -1 : static_cast<int>(debug_handle_); }
    bool logsThisOp();
    std::int64_t intern(const char* name);
    void addSpan(const et::EventTracerEntry& entry, et_timestamp_t end, const void* metadata, size_t length);
    flatbuffers::Offset<wire::Value> sendBytesAndDescribe(const et::EValue& value);
    bool logFromBackend(const char* name, et::DelegateDebugIntId number, const et::EValue& value);

    Channel& channel_;
    Whereabouts& whereabouts_;
    bool isEager_;
    std::set<int> loggedOps_;
    std::vector<std::string> names_;
    std::unordered_map<std::string, std::int64_t> ids_;
    std::string key_;  ///< kept between look-ups, so that they allocate nothing
    std::vector<Span> spans_;
};

}  // namespace etscope::runner
