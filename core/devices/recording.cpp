#include "core/devices/recording.h"

#include <algorithm>

#include "core/base/error.h"

namespace etscope {
namespace {

/// From the start of the first of the host's events to the end of the last.
std::pair<std::int64_t, std::int64_t> spanOf(const DumpBlock& block) {
    std::int64_t start = INT64_MAX;
    std::int64_t end = 0;
    for (const DumpEvent& event : block.events) {
        if (event.fromBackend) continue;
        start = std::min(start, event.start);
        end = std::max(end, event.end);
    }
    return {std::min(start, end), end};
}

std::int64_t lengthInTime(const DumpBlock* block) {
    const auto [start, end] = spanOf(*block);
    return end - start;
}

bool didTheSame(const DumpBlock& a, const DumpBlock& b) {
    return std::ranges::equal(a.events, b.events, [](const DumpEvent& one, const DumpEvent& other) {
        return one.name == other.name && one.instruction == other.instruction;
    });
}

void dropRepeats(Arrivals& arrivals) {
    std::erase_if(arrivals.dump.blocks, [](const DumpBlock& block) { return block.name == DumpBlock::timingName; });
    std::erase_if(arrivals.facts.runs, [](const RunFacts::Call& call) { return call.repeats.has_value(); });
}

void borrowTimes(Arrivals& arrivals) {
    std::vector<DumpBlock*> runs;
    std::map<int, std::vector<const DumpBlock*>> repeats;
    auto call = arrivals.facts.runs.begin();
    for (DumpBlock& block : arrivals.dump.blocks) {
        if (block.name == DumpBlock::loadName) continue;
        const std::optional<int> repeated = call->repeats;
        ++call;
        if (!repeated) {
            runs.push_back(&block);
        } else if (didTheSame(block, *runs[*repeated])) {
            repeats[*repeated].push_back(&block);
        }
    }
    if (repeats.size() < runs.size()) return dropRepeats(arrivals);
    for (auto& [run, blocks] : repeats) {
        std::ranges::sort(blocks, {}, lengthInTime);
        runs[run]->events = blocks[(blocks.size() - 1) / 2]->events;
    }
}

}  // namespace

Arrivals::Arrivals(Path buffer) : path_(std::move(buffer)), buffer_(path_, std::ios::binary) {}

std::uint32_t Arrivals::nameIndex(const std::string& name) {
    const auto [entry, isNew] = indices_.try_emplace(name, dump.names.size());
    if (isNew) dump.names.push_back(name);
    return entry->second;
}

std::int64_t Arrivals::startTensor() {
    // Tensors are aligned as the stock runtime aligns them.
    constexpr std::array<std::uint8_t, 64> padding{};
    append(Bytes(padding).first(roundedUp(size_, padding.size()) - size_));
    return static_cast<std::int64_t>(size_);
}

void Arrivals::append(Bytes bytes) {
    constexpr std::uint64_t roomForTheRest = 2 << 20;
    if (buffer_ << asText(bytes) << std::flush) {
        size_ += bytes.size();
        return;
    }
    const std::string cause = std::generic_category().message(errno);
    buffer_.close();
    std::error_code ignored;
    std::filesystem::resize_file(path_, size_ - std::min(size_, roomForTheRest), ignored);
    fail("the tensors cannot be written on this machine: {}", cause);
}

void Arrivals::dropFrom(std::int64_t offset) {
    facts.leftOutBytes += static_cast<std::int64_t>(size_) - offset;
    size_ = offset;
    buffer_.seekp(offset);
}

void Arrivals::trim() {
    std::error_code ignored;
    if (buffer_.is_open() && facts.leftOutBytes > 0) std::filesystem::resize_file(path_, size_, ignored);
}

RunFacts::Input Arrivals::addTensor(const Tensor& tensor) {
    const std::int64_t offset = startTensor();
    append(tensor.bytes());
    return {tensor, offset};
}

RunFacts::Failure brokeOff(const Device& device, std::string_view moment, std::string_view cause) {
    return {fmt::format("The recording on {} broke off {}: {}{}", device.name(), moment, cause,
                        cause.ends_with('.') ? "" : ".")};
}

Path scratchFile(const DeviceTask& task, const char* name, Bytes bytes) {
    Path path = task.scratch / name;
    writeFile(path, asText(bytes));
    return path;
}

void settleTimes(Arrivals& arrivals) {
    borrowTimes(arrivals);
    // Each pass has a clock of its own. A start of 0 means that a backend measured only a duration, so none is moved
    // there.
    std::int64_t next = 1;
    for (DumpBlock& block : arrivals.dump.blocks) {
        const auto [start, end] = spanOf(block);
        for (DumpEvent& event : block.events) {
            const bool onHostsClock = event.start > 0 && event.start >= start && event.start <= end + (end - start);
            if (event.fromBackend && !onHostsClock) continue;
            event.start += next - start;
            event.end += next - start;
        }
        next += end - start + 1;
    }
}

}  // namespace etscope
