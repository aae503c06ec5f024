#include "core/base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>

namespace etscope {
namespace {

/// The length of the printable character at the start of `text`, or 0 if there is none.
std::size_t characterLength(std::string_view text) {
    const unsigned lead = static_cast<unsigned char>(text[0]);
    if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
    const std::size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
    unsigned code = lead & (0x7fU >> length);
    for (std::size_t i = 1; i < length; ++i) {
        const unsigned next = static_cast<unsigned char>(text[i]);
        if ((next & 0xc0U) != 0x80) return 0;
        code = code << 6U | (next & 0x3fU);
    }
    constexpr std::array<unsigned, 5> lowest = {0, 0, 0xa0, 0x800, 0x10000};
    if (code == 0xfffe || code == 0xffff) return 0;  // XML forbids these
    return code >= lowest[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

}  // namespace

std::string printable(std::string_view text) {
    std::string result;
    result.reserve(text.size());
    while (!text.empty()) {
        const std::size_t length = characterLength(text);
        result += length > 0 ? text.substr(0, length) : "\uFFFD";
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    return result;
}

std::string grouped(std::int64_t count) {
    std::string text = std::to_string(count);
    const std::size_t sign = count < 0 ? 1 : 0;
    for (std::size_t end = text.size(); end > sign + 3; end -= 3) text.insert(end - 3, 1, ',');
    return text;
}

std::string counted(std::int64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", grouped(count), noun, count == 1 ? "" : "s");
}

std::string formatNumber(double value, int digits) {
    if (std::isnan(value)) return "nan";
    const double size = std::abs(value);
    if (size >= std::pow(10.0, digits) - 0.5 && size < 1e7) return fmt::format("{:.0f}", value);
    return fmt::format("{:.{}g}", value, digits);
}

std::string formatPercent(double share) {
    if (share > 0.999 && share < 1) return "99.9%";
    if (share > 0 && share < 0.001) return "<0.1%";
    const bool coarse = share == 0 || share == 1 || (share >= 0.1 && share < 0.99);
    return fmt::format("{:.{}f}%", 100 * share, coarse ? 0 : 1);
}

std::string formatBytes(std::uint64_t bytes) {
    if (bytes < 1024) return fmt::format("{} B", bytes);
    constexpr std::array units = {"B", "KiB", "MiB", "GiB", "TiB"};
    auto size = static_cast<double>(bytes);
    std::size_t unit = 0;
    for (; size >= 1024 && unit + 1 < units.size(); ++unit) size /= 1024;
    return fmt::format("{} {}", formatNumber(size), units[unit]);
}

std::string formatList(std::span<const std::int64_t> values) {
    std::string text;
    for (const auto value : values) text += fmt::format("{}{}", text.empty() ? "" : ", ", value);
    return "[" + text + "]";
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
    std::string text;
    for (std::size_t i = 0; i < parts.size(); ++i) text.append(i > 0 ? separator : "").append(parts[i]);
    return text;
}

std::string joinSome(const std::vector<std::string>& parts, std::size_t most) {
    if (parts.size() <= most) return join(parts, ", ");
    const std::vector<std::string> some(parts.begin(), parts.begin() + static_cast<std::ptrdiff_t>(most));
    return fmt::format("{} and {} more", join(some, ", "), parts.size() - most);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> parts;
    while (!text.empty()) {
        const std::size_t end = std::min(text.find(separator), text.size());
        parts.push_back(text.substr(0, end));
        text.remove_prefix(std::min(end + 1, text.size()));
    }
    return parts;
}

std::string_view trimmed(std::string_view text) {
    const std::size_t first = text.find_first_not_of(" \t\r\n");
    if (first == std::string_view::npos) return {};
    return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

std::optional<std::int64_t> parseInteger(std::string_view text) {
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
    return value;
}

std::optional<double> parseReal(std::string_view text) {
    double value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
    return value;
}

std::string lowerCase(std::string_view text) {
    std::string result(text);
    for (char& letter : result)
        letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    return result;
}

bool naturalLess(std::string_view a, std::string_view b) {
    const auto digits = [](std::string_view text) {
        return std::min(text.find_first_not_of("0123456789"), text.size());
    };
    while (!a.empty() && !b.empty()) {
        const bool numbers = digits(a) > 0 && digits(b) > 0;
        if (numbers && digits(a) != digits(b)) return digits(a) < digits(b);
        const std::size_t length = numbers ? digits(a) : 1;
        if (a.substr(0, length) != b.substr(0, length)) return a.substr(0, length) < b.substr(0, length);
        a.remove_prefix(length), b.remove_prefix(length);
    }
    return a.size() < b.size();
}

std::string elided(std::string_view text, std::size_t most) {
    if (text.size() <= most) return std::string(text);
    while (most > 0 && (static_cast<unsigned char>(text[most]) & 0xc0U) == 0x80) --most;
    return std::string(text.substr(0, most)) + "…";
}

std::string didYouMean(std::string_view word, const std::vector<std::string>& known) {
    const std::string typed = lowerCase(word.substr(0, 64));
    std::size_t fewest = (typed.size() + 1) / 3 + (typed.size() > 4 ? 2 : 1);
    std::string best;
    for (const std::string& candidate : known) {
        const std::string other = lowerCase(std::string_view(candidate).substr(0, 64));
        // Levenshtein's distance, one row at a time.
        std::vector<std::size_t> row(other.size() + 1);
        std::iota(row.begin(), row.end(), 0);
        for (const char letter : typed) {
            std::size_t diagonal = row[0]++;
            for (std::size_t i = 1; i < row.size(); ++i)
                diagonal = std::exchange(
                    row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == other[i - 1] ? 0 : 1)}));
        }
        if (row.back() < fewest && row.back() < other.size()) fewest = row.back(), best = candidate;
    }
    return best.empty() ? "" : fmt::format(" Did you mean \"{}\"?", best);
}

bool matchesGlob(std::string_view text, std::string_view pattern) {
    std::size_t at = 0;
    std::optional<std::pair<std::size_t, std::size_t>> star;  // where to go on if what follows it does not match
    for (std::size_t read = 0; read < text.size();) {
        if (at < pattern.size() && pattern[at] == '*') {
            star = {++at, read};
        } else if (at < pattern.size() && (pattern[at] == '?' || pattern[at] == text[read])) {
            ++at, ++read;
        } else if (star) {
            at = star->first, read = ++star->second;
        } else {
            return false;
        }
    }
    return pattern.find_first_not_of('*', at) == std::string_view::npos;
}

bool isOneOf(std::string_view word, std::string_view words) {
    if (word.empty()) return false;
    for (std::size_t at = words.find(word); at != std::string_view::npos; at = words.find(word, at + 1)) {
        const std::size_t end = at + word.size();
        if ((at == 0 || words[at - 1] == ' ') && (end == words.size() || words[end] == ' ')) return true;
    }
    return false;
}

}  // namespace etscope
