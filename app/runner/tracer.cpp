#include "app/runner/tracer.h"

#include <algorithm>
#include <cstring>

namespace etscope::runner {

using IdType = et::DelegateDebugIdType;

Tracer::Tracer(Channel& channel, Whereabouts& whereabouts, bool isEager, std::set<int> loggedOps)
    : channel_(channel), whereabouts_(whereabouts), isEager_(isEager), loggedOps_(std::move(loggedOps)) {}

std::int64_t Tracer::intern(const char* name) {
    key_ = name;
    const auto [entry, isNew] = ids_.try_emplace(key_, names_.size());
    if (isNew) names_.push_back(key_);
    return entry->second;
}

et::EventTracerEntry Tracer::start_profiling(const char* name, et::ChainID, et::DebugHandle) {
    if (instruction() >= 0) {
        whereabouts_.instruction = instruction();
        whereabouts_.inDelegate = std::strcmp(name, "DELEGATE_CALL") == 0;
    }
    if (isEager_) {
        passOnSpans();
        channel_.send();
    }
    const std::int64_t id = intern(name);
    return {id, chain_id_, debug_handle_, et::pal_current_ticks(), IdType::kNone};
}

void Tracer::end_profiling(et::EventTracerEntry entry) {
    addSpan(entry, et::pal_current_ticks(), nullptr, 0);
}

et::EventTracerEntry Tracer::start_profiling_delegate(const char* name, et::DelegateDebugIntId number) {
    const std::int64_t id = name ? intern(name) : number;
    return {id, chain_id_, debug_handle_, et::pal_current_ticks(), name ? IdType::kStr : IdType::kInt};
}

void Tracer::end_profiling_delegate(et::EventTracerEntry entry, const void* metadata, size_t length) {
    addSpan(entry, et::pal_current_ticks(), metadata, length);
}

void Tracer::log_profiling_delegate(const char* name, et::DelegateDebugIntId number, et_timestamp_t start,
                                    et_timestamp_t end, const void* metadata, size_t length) {
    et::EventTracerEntry entry = start_profiling_delegate(name, number);
    entry.start_time = start;
    addSpan(entry, end, metadata, length);
}

void Tracer::addSpan(const et::EventTracerEntry& entry, et_timestamp_t end, const void* metadata, size_t length) {
    const auto* bytes = static_cast<const std::uint8_t*>(metadata);
    const int owner = entry.chain_id < 0 ? -1 : static_cast<int>(entry.debug_handle);
    spans_.push_back({entry.event_id, entry.delegate_event_id_type, owner, entry.start_time, end,
                      std::vector<std::uint8_t>(bytes, bytes + length)});
}

void Tracer::passOnSpans() {
    for (const Span& span : spans_) {
        const bool isNumbered = span.idType == IdType::kInt;
        channel_.add(wire::CreateSpanDirect(channel_.builder(), isNumbered ? nullptr : names_[span.id].c_str(),
                                            span.instruction, span.idType != IdType::kNone,
                                            isNumbered ? static_cast<int>(span.id) : -1,
                                            span.metadata.empty() ? nullptr : &span.metadata, span.start, span.end));
    }
    spans_.clear();
}

flatbuffers::Offset<wire::Value> Tracer::sendBytesAndDescribe(const et::EValue& value) {
    constexpr std::size_t piece = 256 << 10;
    flatbuffers::FlatBufferBuilder& out = channel_.builder();
    if (value.isInt()) return wire::CreateValue(out, wire::ValueKind::Integer, value.toInt());
    if (value.isBool()) return wire::CreateValue(out, wire::ValueKind::Flag, value.toBool() ? 1 : 0);
    if (value.isDouble()) return wire::CreateValue(out, wire::ValueKind::Real, 0, value.toDouble());
    if (!value.isTensor()) return wire::CreateValue(out);

    const Tensor& tensor = value.toTensor();
    const auto* bytes = static_cast<const std::uint8_t*>(tensor.const_data_ptr());
    if (!bytes && tensor.nbytes() > 0) return wire::CreateValue(out);
    for (std::size_t sent = 0; sent < tensor.nbytes(); sent += piece)
        channel_.add(wire::CreateData(out, out.CreateVector(bytes + sent, std::min(piece, tensor.nbytes() - sent))));
    const std::vector<std::int32_t> sizes(tensor.sizes().begin(), tensor.sizes().end());
    const std::vector<std::int32_t> strides(tensor.strides().begin(), tensor.strides().end());
    return wire::CreateValueDirect(out, wire::ValueKind::Tensor, 0, 0, static_cast<std::int8_t>(tensor.scalar_type()),
                                   &sizes, &strides);
}

void Tracer::log(const et::EValue& value, wire::Role role, const std::string& backendId) {
    if (value.isTensorList()) {
        for (const Tensor& item : value.toTensorList()) log(item, role, backendId);
        return;
    }
    passOnSpans();
    const flatbuffers::Offset<wire::Value> described = sendBytesAndDescribe(value);
    channel_.add(wire::CreateLoggedDirect(channel_.builder(), described, role, instruction(), backendId.c_str()));
}

bool Tracer::logsThisOp() {
    return event_tracer_debug_level() == et::EventTracerDebugLogLevel::kIntermediateOutputs &&
           (loggedOps_.empty() || loggedOps_.count(instruction()) > 0);
}

et::Result<bool> Tracer::log_evalue(const et::EValue& value, et::LoggedEValueType type) {
    const bool isOutput = type == et::LoggedEValueType::kProgramOutput;
    if (!isOutput && !logsThisOp()) return false;
    log(value, isOutput ? wire::Role::Output : wire::Role::Inner);
    return true;
}

bool Tracer::logFromBackend(const char* name, et::DelegateDebugIntId number, const et::EValue& value) {
    if (!logsThisOp()) return false;
    log(value, wire::Role::Inner, name ? name : std::to_string(number));
    return true;
}

et::Result<bool> Tracer::log_intermediate_output_delegate(const char* name, et::DelegateDebugIntId number,
                                                          const Tensor& value) {
    return logFromBackend(name, number, value);
}

et::Result<bool> Tracer::log_intermediate_output_delegate(const char* name, et::DelegateDebugIntId number,
                                                          et::ArrayRef<Tensor> values) {
    for (const Tensor& value : values) logFromBackend(name, number, value);
    return logsThisOp();
}

et::Result<bool> Tracer::log_intermediate_output_delegate(const char* name, et::DelegateDebugIntId number,
                                                          const int& value) {
    return logFromBackend(name, number, std::int64_t{value});
}

et::Result<bool> Tracer::log_intermediate_output_delegate(const char* name, et::DelegateDebugIntId number,
                                                          const bool& value) {
    return logFromBackend(name, number, value);
}

et::Result<bool> Tracer::log_intermediate_output_delegate(const char* name, et::DelegateDebugIntId number,
                                                          const double& value) {
    return logFromBackend(name, number, value);
}

}  // namespace etscope::runner
