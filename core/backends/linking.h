#pragma once

#include <functional>

#include "core/backends/parts.h"
#include "core/formats/executorch/etrecord.h"
#include "core/formats/executorch/export_graph.h"
#include "core/formats/gpu/vulkan.h"
#include "core/formats/gpu/vulkan_graph.h"
#include "core/profile/work.h"

// What the links from backends' events to ops share.
namespace etscope {

/// Pairs two sequences in order, for the greatest sum of `score`, where 0 forbids a pair. Gives each item of the first
/// its partner, or -1 unless it has the same one in every pairing that is as good.
std::vector<int> pairBeyondDoubt(std::size_t first, std::size_t second,
                                 const std::function<int(std::size_t, std::size_t)>& score);

/// What an op does, as far as every backend keeps to it.
enum class WorkClass { Product, Conversion, Movement, Activation, Other };

/// One op of a partition that may have work of its own.
struct LinkableOp {
    InnerId id;
    const ExportNode* node = nullptr;
    const OpRule* rule = nullptr;
    WorkClass does = WorkClass::Other;
    std::optional<Shape> shape;  ///< of its first result, and of its first input; none if a run chooses it
    std::optional<Shape> inputShape;

    /// Whether a backend's word for an operator starts like its name.
    bool resembles(std::string_view word) const;
    /// 2 for the same shape, 1 for as many elements or if either is not known, else 0.
    int fits(const std::optional<Shape>& other) const;
};

/// The ops behind one delegate call.
class LinkablePartition {
public:
    LinkablePartition(const Capture& capture, const DelegateCall& call);

    const CompiledPartition* compiled = nullptr;
    std::vector<LinkableOp> ops;  ///< with no compiled graph, the ETRecord's ops in the partition's order

    /// The op that the record's map gives for one of a backend's own ids, or none if the map lacks it.
    InnerId byId(std::string_view id) const;
    InnerId byName(std::string_view name) const;

private:
    const RecordedInstruction* mapped_ = nullptr;
};

/// A name in lower case, with nothing but its letters.
std::string lettersOf(std::string_view name);

/// An event of one call, before it is linked.
struct LoggedWork {
    std::string_view name;
    std::string_view metadata;
    WorkItem item;
    bool isZero = false;  ///< it took no time, or counted nothing
};

// These take the events of one execution of a call, in order, and give them their kinds and ops.
void linkXnnpack(const LinkablePartition& partition, std::span<LoggedWork> events);
void linkVulkan(const DelegateCall& call, const LinkablePartition& partition, std::span<LoggedWork> events);

/// Gives each dispatch its op and its node in the blob, where the event does not say.
void completeDispatches(std::span<VulkanDispatch> dispatches, const std::vector<VulkanCall>& calls);

}  // namespace etscope
