#include "core/replay/cause_region.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/base/text.h"

namespace etscope {
namespace {

/// A region must hold this share of the bad elements.
constexpr double leastShareInside = 0.8;
/// The bad elements must fill this share of a region.
constexpr double leastRegionFill = 0.2;

struct Candidate {
    Cause cause;  ///< its evidence is only the subject and verb
    double size = 0;
    double error = 0;
};

class Locator {
public:
    Locator(const Shape& shape, const std::vector<BadElement>& bad)
        : shape_(shape),
          strides_(rowMajorStrides(shape)),
          rank_(static_cast<int>(shape.size())),
          count_(elementCount(shape)),
          bad_(bad) {
        for (const BadElement& element : bad) error_ += element.squaredError;
    }

    /// Of equally small regions, the first is taken.
    std::optional<Candidate> smallest() const {
        std::optional<Candidate> best;
        for (const auto& candidate : {channels(channelAxis()), border(), tail(), otherSlice()}) {
            if (candidate && candidate->size <= static_cast<double>(count_) / 2 &&
                (!best || candidate->size < best->size))
                best = candidate;
        }
        const auto tiled = tiles();
        return tiled && (!best || 2 * tiled->size < best->size) ? tiled : best;
    }

private:
    std::int64_t indexOf(const BadElement& element, int axis) const {
        return element.position / strides_[axis] % shape_[axis];
    }
    int channelAxis() const { return rank_ >= 4 ? 1 : rank_ - 1; }
    double sliceSize(int axis) const { return static_cast<double>(count_) / static_cast<double>(shape_[axis]); }

    Box slice(int axis, std::int64_t index) const {
        Box box{Shape(rank_, 0), shape_};
        box.begin[axis] = index;
        box.end[axis] = index + 1;
        return box;
    }

    /// Completes a candidate if its region holds nearly all of the fault, and the fault fills a fair part of it.
    template <typename Inside>
    std::optional<Candidate> tested(Candidate candidate, Inside inside, double fill = leastRegionFill) const {
        constexpr double leastShareOfError = 0.95;
        double members = 0;
        for (const BadElement& element : bad_) {
            if (!inside(element)) continue;
            ++members;
            candidate.error += element.squaredError;
        }
        const bool holds = candidate.error >= leastShareOfError * error_ &&
                           members >= leastShareInside * static_cast<double>(bad_.size()) &&
                           members >= fill * candidate.size;
        return holds ? std::optional(candidate) : std::nullopt;
    }

    std::optional<Candidate> channels(int axis) const {
        constexpr double mostBehindWorst = 5;
        constexpr double fewestInWorst = 3;
        constexpr std::size_t mostNamed = 6;
        std::map<std::int64_t, double> members;
        for (const BadElement& element : bad_) ++members[indexOf(element, axis)];
        double most = 0;
        for (const auto& entry : members) most = std::max(most, entry.second);
        std::erase_if(members, [&](const auto& entry) { return entry.second < most / mostBehindWorst; });
        Candidate candidate{{CauseKind::Channel}, sliceSize(axis) * static_cast<double>(members.size())};
        std::vector<std::string> names;
        for (const auto& entry : members) {
            names.push_back(std::to_string(entry.first));
            candidate.cause.region.push_back(slice(axis, entry.first));
        }
        // A few bad elements are not a fault of each of their channels. Nor is the end of a vector.
        const bool several = members.size() > 1;
        if ((several && most < fewestInWorst) || (most == 1 && bad_.back().position == count_ - 1)) return std::nullopt;
        const std::string place = axis == channelAxis() ? fmt::format(" of {}", shape_[axis])
                                                        : fmt::format(" of the {} along axis {}", shape_[axis], axis);
        candidate.cause.evidence = fmt::format("channel{} {}{} hold{}", several ? "s" : "", joinSome(names, mostNamed),
                                               place, several ? "" : "s");
        // Scattered errors put two or three into a short channel by chance.
        constexpr double beyondChance = 4;
        constexpr double strictestFill = 0.75;
        const double fill =
            several ? std::clamp(beyondChance / sliceSize(axis), leastRegionFill, strictestFill) : leastRegionFill;
        return tested(
            candidate, [&](const BadElement& element) { return members.contains(indexOf(element, axis)); }, fill);
    }

    /// A 1-D convolution keeps its channels in the middle.
    std::optional<Candidate> otherSlice() const { return rank_ == 3 ? channels(1) : std::nullopt; }

    std::optional<Candidate> border() const {
        constexpr double leastShareOfEdge = 0.1;
        if (rank_ < 2) return std::nullopt;
        std::vector<std::pair<int, std::int64_t>> edges;
        std::vector<std::string> names;
        Candidate candidate{{CauseKind::Border}};
        for (const int axis : {rank_ - 2, rank_ - 1}) {
            for (const std::int64_t index : {std::int64_t{0}, shape_[axis] - 1}) {
                // Corners lie on two edges, so they prove neither.
                const int across = 2 * rank_ - 3 - axis;
                const auto members = std::count_if(bad_.begin(), bad_.end(), [&](const BadElement& element) {
                    const std::int64_t along = indexOf(element, across);
                    return indexOf(element, axis) == index &&
                           (shape_[across] < 3 || (along > 0 && along < shape_[across] - 1));
                });
                if (shape_[axis] < 2 || static_cast<double>(members) < leastShareOfEdge * sliceSize(axis)) continue;
                edges.emplace_back(axis, index);
                names.push_back(
                    fmt::format("{} {}", index == 0 ? "first" : "last", axis == rank_ - 1 ? "column" : "row"));
                candidate.size += sliceSize(axis);
                candidate.cause.region.push_back(slice(axis, index));
            }
        }
        const bool zeroed =
            std::all_of(bad_.begin(), bad_.end(), [](const BadElement& element) { return element.isZero; });
        candidate.cause.evidence = fmt::format("the {}{} {}", edges.size() == 4 ? "rim" : join(names, " and "),
                                               count_ > shape_[rank_ - 1] * shape_[rank_ - 2] ? " of every plane" : "",
                                               zeroed ? "is zero, and holds" : "holds");
        return tested(candidate, [&](const BadElement& element) {
            return std::any_of(edges.begin(), edges.end(),
                               [&](const auto& edge) { return indexOf(element, edge.first) == edge.second; });
        });
    }

    std::optional<Candidate> tail() const {
        // The longest suffix of which at least half is bad.
        std::int64_t first = count_;
        for (std::size_t i = bad_.size(); i-- > 0;) {
            if (2 * static_cast<std::int64_t>(bad_.size() - i) >= count_ - bad_[i].position) first = bad_[i].position;
        }
        const std::int64_t length = count_ - first;
        // Most of one last row is that row, of which some elements were right by chance.
        if (length == 0 || (rank_ >= 2 && count_ > shape_.back() && length < shape_.back() &&
                            4 * length > 3 * shape_.back() && bad_.back().isZero))
            return std::nullopt;
        Candidate candidate{{CauseKind::Tail, length == 1 ? "the last element holds"
                                                          : fmt::format("the last {} of {} elements hold",
                                                                        grouped(length), grouped(count_))},
                            static_cast<double>(length)};
        const Shape index = unravel(first, shape_);
        for (int axis = 0; axis < rank_; ++axis) {
            Box box = elementBox(index);
            box.begin[axis] += axis < rank_ - 1 ? 1 : 0;
            std::copy(shape_.begin() + axis, shape_.end(), box.end.begin() + axis);
            std::fill(box.begin.begin() + axis + 1, box.begin.end(), 0);
            if (box.begin[axis] < box.end[axis]) candidate.cause.region.push_back(box);
        }
        return tested(candidate, [&](const BadElement& element) { return element.position >= first; });
    }

    /// The largest power-of-two tiles of the last two axes that the fault fills to three quarters.
    std::optional<Candidate> tiles() const {
        constexpr std::int64_t longestSide = 64;
        constexpr std::int64_t tooSmallArea = 4;
        constexpr std::size_t mostMarked = 1024;
        std::optional<Candidate> best;
        std::int64_t bestArea = 0;
        if (rank_ < 2) return best;
        std::vector<std::pair<std::int64_t, std::int64_t>> places;
        places.reserve(bad_.size());
        for (const BadElement& element : bad_)
            places.emplace_back(indexOf(element, rank_ - 2), indexOf(element, rank_ - 1));
        std::vector<std::uint16_t> filled(count_);  // at each tile's corner
        for (std::int64_t height = 2; height <= std::min<std::int64_t>(longestSide, shape_[rank_ - 2]); height *= 2) {
            for (std::int64_t width = 2; width <= std::min<std::int64_t>(longestSide, shape_[rank_ - 1]); width *= 2) {
                if (height * width <= std::max<std::int64_t>(bestArea, tooSmallArea)) continue;
                const auto corner = [&](const BadElement& element) {
                    const auto [row, column] = places[&element - bad_.data()];
                    return element.position - (row & (height - 1)) * strides_[rank_ - 2] - (column & (width - 1));
                };
                const auto enough = static_cast<int>(3 * height * width / 4);
                std::vector<std::int64_t> members;
                std::ranges::fill(filled, 0);
                for (const BadElement& element : bad_) {
                    if (++filled[corner(element)] == enough) members.push_back(corner(element));
                }
                if (members.empty()) continue;
                std::ranges::sort(members);
                Candidate candidate{{CauseKind::Tiles, fmt::format("{} of {}x{} elements, aligned to that size, hold{}",
                                                                   counted(std::ssize(members), "tile"), height, width,
                                                                   members.size() == 1 ? "s" : "")},
                                    static_cast<double>(std::ssize(members) * height * width)};
                if (2 * candidate.size > static_cast<double>(count_)) continue;
                for (const std::int64_t position : members) {
                    Box box = elementBox(unravel(position, shape_));
                    box.end[rank_ - 2] = std::min(box.begin[rank_ - 2] + height, shape_[rank_ - 2]);
                    box.end[rank_ - 1] = std::min(box.begin[rank_ - 1] + width, shape_[rank_ - 1]);
                    if (candidate.cause.region.size() < mostMarked) candidate.cause.region.push_back(box);
                }
                if (auto found = tested(candidate,
                                        [&](const BadElement& element) { return filled[corner(element)] >= enough; })) {
                    best = found;
                    bestArea = height * width;
                }
            }
        }
        return best;
    }

    const Shape& shape_;
    Shape strides_;
    int rank_;
    std::int64_t count_;
    const std::vector<BadElement>& bad_;
    double error_ = 0;
};

}  // namespace

Box elementBox(const Shape& index) {
    Box box{index, index};
    for (std::int64_t& end : box.end) ++end;
    return box;
}

bool mayBeLocal(std::int64_t bad, std::int64_t count) {
    return leastShareInside * static_cast<double>(bad) <= static_cast<double>(count) / 2;
}

std::optional<Cause> locateFault(const Shape& shape, const std::vector<BadElement>& bad, double totalError) {
    if (bad.empty() || shape.empty()) return std::nullopt;
    auto found = Locator(shape, bad).smallest();
    if (!found || found->error < totalError / 4) return std::nullopt;
    found->cause.evidence += fmt::format(" {} of the error", formatPercent(std::min(1.0, found->error / totalError)));
    return found->cause;
}

}  // namespace etscope
