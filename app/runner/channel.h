#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "schema/runner_generated.h"

namespace etscope::runner {

namespace wire = etscope::wire::runner;

/// Writes all of `bytes`, or ends the process: nobody is listening any more.
void writeOrExit(int descriptor, std::string_view bytes);

/// Collects records, and sends them when it is told to or when they have become many.
class Channel {
public:
    explicit Channel(int descriptor) : descriptor_(descriptor) {}

    /// The builder in which to make the table that the next add() is given.
    flatbuffers::FlatBufferBuilder& builder() { return builder_; }
    template <typename Table>
    void add(flatbuffers::Offset<Table> table) {
        builder_.FinishSizePrefixed(
            wire::CreateRecord(builder_, wire::ContentTraits<Table>::enum_value, table.Union()));
        keepRecord();
    }
    void send();

private:
    void keepRecord();

    int descriptor_;
    flatbuffers::FlatBufferBuilder builder_;
    std::string waiting_;
};

/// What a pass is doing. It lies in memory that the supervisor shares, so it outlives any end of the pass.
struct Whereabouts {
    std::atomic<int> call{-1};
    std::atomic<int> instruction{-1};
    std::atomic<bool> inDelegate{false};
    std::atomic<int> error{0};  ///< ExecuTorch's, if it refused to go on
    std::atomic<bool> isDone{false};
};

}  // namespace etscope::runner
