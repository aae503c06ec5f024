#include "core/match/sequence.h"

#include <algorithm>
#include <unordered_set>

namespace etscope {
namespace {

constexpr int window = 256;

/// The positions of the keys that the other side has too.
std::vector<int> shared(const std::vector<std::uint64_t>& keys, const std::vector<std::uint64_t>& other) {
    const std::unordered_set<std::uint64_t> known(other.begin(), other.end());
    std::vector<int> positions;
    for (int i = 0; i < std::ssize(keys); ++i) {
        if (known.contains(keys[i])) positions.push_back(i);
    }
    return positions;
}

}  // namespace

std::vector<std::pair<int, int>> alignSequences(const std::vector<std::uint64_t>& a,
                                                const std::vector<std::uint64_t>& b) {
    const std::vector<int> left = shared(a, b);
    const std::vector<int> right = shared(b, a);
    const auto equal = [&](int i, int j) { return a[left[i]] == b[right[j]]; };
    std::vector<std::pair<int, int>> pairs;
    std::vector<std::vector<std::uint16_t>> longest(window + 1, std::vector<std::uint16_t>(window + 1));
    int i = 0;
    int j = 0;
    while (i < std::ssize(left) && j < std::ssize(right)) {
        if (equal(i, j)) {
            pairs.emplace_back(left[i], right[j]);
            ++i;
            ++j;
            continue;
        }
        const int restLeft = static_cast<int>(left.size()) - i;
        const int restRight = static_cast<int>(right.size()) - j;
        const int rows = std::min(window, restLeft);
        const int columns = std::min(window, restRight);
        for (int y = rows; y >= 0; --y) {
            for (int x = columns; x >= 0; --x) {
                longest[y][x] = y == rows || x == columns ? 0
                                : equal(i + y, j + x)     ? longest[y + 1][x + 1] + 1
                                                          : std::max(longest[y + 1][x], longest[y][x + 1]);
            }
        }
        // The far half of a window's path is bent by the window's own end, so only the near half is kept.
        int y = 0;
        int x = 0;
        while (y < std::min(rows, window / 2) && x < std::min(columns, window / 2)) {
            if (equal(i + y, j + x)) {
                pairs.emplace_back(left[i + y], right[j + x]);
                ++y;
                ++x;
            } else if (longest[y + 1][x] != longest[y][x + 1] ? longest[y + 1][x] > longest[y][x + 1]
                                                              : restLeft - y > restRight - x) {
                ++y;
            } else {
                ++x;
            }
        }
        i += y;
        j += x;
    }
    return pairs;
}

}  // namespace etscope
