#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/bytes.h"
#include "core/base/finding.h"
#include "core/base/spill.h"
#include "core/tensor/tensor.h"

namespace etscope {

/// Stands for the instruction of whatever happened outside any instruction.
constexpr int noInstruction = -1;

/// What a logged value is, as the format numbers it.
enum PayloadKind { IntPayload = 1, BoolPayload, FloatPayload, DoublePayload, TensorPayload, TensorListPayload };

struct DumpEvent {
    std::int64_t start = 0;  ///< raw ticks
    std::int64_t end = 0;
    std::uint32_t name = 0;  ///< index into Dump::names; a backend's event is named by its id
    std::int32_t instruction = noInstruction;
    bool fromBackend = false;
};

/// One logged tensor or scalar. A list gives one for each item.
struct DumpValue {
    Tensor tensor;  ///< a scalar has its data; a tensor's is in the debug buffer; unknown if the entry is damaged
    std::int64_t offset = -1;  ///< into the debug buffer, or -1
    std::int32_t instruction = noInstruction;
    std::uint32_t eventsBefore = 0;  ///< how many of the block's events were recorded before it
    bool isProgramOutput = false;
    std::string backendId;  ///< set if a backend logged it from inside a partition
};

struct DumpAllocation {
    std::string allocator;
    std::uint64_t bytes = 0;
    std::uint32_t eventsBefore = 0;
};

/// What backends attached to their events, by the event's index, in rising order.
using EventMetadata = std::vector<std::pair<std::uint32_t, std::string>>;

/// What was recorded for one method load or one inference. Events are in the order in which they ended.
struct DumpBlock {
    /// The runtime's names for a load and for an inference, and etscope's for an inference that only repeats another to
    /// be timed.
    static constexpr std::string_view loadName = "Default";
    static constexpr std::string_view runName = "Execute";
    static constexpr std::string_view timingName = "Timing";

    std::string name;
    int testCase = -1;
    SpillVector<DumpEvent> events;
    SpillVector<DumpValue> values;
    std::vector<DumpAllocation> allocations;
    EventMetadata metadata;
};

struct Dump {
    std::vector<std::string> names;
    SpillVector<DumpBlock> blocks;
    /// Nameless leftovers of a writer that lost track of its open tables. They are not in `blocks`.
    int brokenBlocks = 0;
    Findings findings;
};

bool looksLikeDump(Bytes bytes);
/// Reads any release's layout, with or without the size prefix. Throws an Error that gives the cause.
Dump readDump(Bytes bytes);
/// Writes a dump in the current layout, with a size prefix. A value with data is a scalar, and any other lies in the
/// debug buffer.
std::string writeDump(const Dump& dump);
/// Whether it is as long as its size prefix says.
bool isWholeDump(Bytes bytes);
bool stockRuntimeLogs(DType dtype);
/// For a dump that a stock runtime damaged: collects the entries that nothing refers to any more. Its events are then
/// whole. Of its values, those of a dtype that the runtime could not log are missing.
Dump salvageDump(Bytes bytes);

}  // namespace etscope
