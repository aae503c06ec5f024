#include "core/base/text.h"

#include <fmt/core.h>
#include <utf8.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

namespace etscope {

std::string printable(std::string_view text) {
    // Every name that is read or written passes through here, and nearly all are plain ASCII.
    if (std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; })) return std::string(text);
    std::string valid;
    valid.reserve(text.size());
    utf8::replace_invalid(text.begin(), text.end(), std::back_inserter(valid));
    std::string result;
    result.reserve(valid.size());
    for (auto at = valid.cbegin(); at != valid.cend();) {
        const auto start = at;
        const char32_t code = utf8::unchecked::next(at);
        // XML forbids the last two.
        if (code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0xfffe || code == 0xffff) {
            result += "\uFFFD";
        } else {
            result.append(start, at);
        }
    }
    return result;
}

std::string grouped(std::int64_t count) {
    std::string text = std::to_string(count);
    const std::size_t sign = count < 0 ? 1 : 0;
    for (std::size_t end = text.size(); end > sign + 3; end -= 3) text.insert(end - 3, 1, ',');
    return text;
}

std::string shellWord(const std::string& word) {
    const bool plain = word.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:") ==
                       std::string::npos;
    std::string result = word.starts_with('-') ? "./" : "";
    for (const char letter : printable(word)) result += letter == '\'' ? "'\\''" : std::string(1, letter);
    return plain ? result : "'" + result + "'";
}

std::string counted(std::int64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", grouped(count), noun, count == 1 ? "" : "s");
}

std::string formatNumber(double value, int digits) {
    if (std::isnan(value)) return "nan";
    constexpr double exponentFrom = 1e7;
    const double size = std::abs(value);
    if (size >= std::pow(10.0, digits) - 0.5 && size < exponentFrom) return fmt::format("{:.0f}", value);
    return fmt::format("{:.{}g}", value, digits);
}

std::string formatPercent(double share) {
    if (share > 0.999 && share < 1) return "99.9%";
    if (share > 0 && share < 0.001) return "<0.1%";
    const bool coarse = share == 0 || share == 1 || (share >= 0.1 && share < 0.99);
    return fmt::format("{:.{}f}%", 100 * share, coarse ? 0 : 1);
}

std::string formatDecibels(double snr) {
    if (std::isnan(snr)) return {};
    if (std::isinf(snr)) return snr > 0 ? "exact" : "no signal";
    // Rounding first keeps the sign off a zero.
    return fmt::format("{:.1f} dB", std::round(10 * snr) / 10 + 0.0);
}

std::string leftAt(double snr) {
    if (!std::isinf(snr)) return "at " + formatDecibels(snr);
    return (snr < 0 ? "with " : "") + formatDecibels(snr);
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

std::string joinSentences(std::vector<std::string> sentences) {
    std::erase(sentences, "");
    return join(sentences, " ");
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

std::vector<std::string_view> wordsIn(std::string_view line) {
    std::vector<std::string_view> words;
    for (const std::string_view part : split(trimmed(line), '\t'))
        std::ranges::copy(split(part, ' '), std::back_inserter(words));
    std::erase(words, "");
    return words;
}

std::optional<std::vector<int>> parseCounts(std::string_view text) {
    std::string spaced(text);
    std::ranges::replace_if(
        spaced,
        [](char letter) {
            return contains(",[]", {&letter, 1});
        },
        ' ');
    std::vector<int> counts;
    for (const std::string_view word : wordsIn(spaced)) {
        const std::int64_t count = parseInteger(word).value_or(-1);
        if (count < 0 || count > INT32_MAX) return std::nullopt;
        counts.push_back(static_cast<int>(count));
    }
    return counts.empty() ? std::nullopt : std::optional(counts);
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
        a.remove_prefix(length);
        b.remove_prefix(length);
    }
    return a.size() < b.size();
}

std::string elided(std::string_view text, std::size_t most) {
    if (text.size() <= most) return std::string(text);
    while (most > 0 && (static_cast<unsigned char>(text[most]) & 0xc0U) == 0x80) --most;
    return std::string(text.substr(0, most)) + "…";
}

std::string didYouMean(std::string_view word, const std::vector<std::string>& known) {
    constexpr std::size_t comparedBytes = 64;
    constexpr std::size_t lettersPerSlip = 3;
    constexpr std::size_t shortWord = 4;
    const std::string typed = lowerCase(word.substr(0, comparedBytes));
    // A candidate must be fewer edits away than this.
    std::size_t fewest = (typed.size() + 1) / lettersPerSlip + (typed.size() > shortWord ? 2 : 1);
    std::string best;
    for (const std::string& candidate : known) {
        const std::string other = lowerCase(std::string_view(candidate).substr(0, comparedBytes));
        // Levenshtein's distance, one row at a time.
        std::vector<std::size_t> row(other.size() + 1);
        std::iota(row.begin(), row.end(), 0);
        for (const char letter : typed) {
            std::size_t diagonal = row[0]++;
            for (std::size_t i = 1; i < row.size(); ++i)
                diagonal = std::exchange(
                    row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == other[i - 1] ? 0 : 1)}));
        }
        if (row.back() < fewest && row.back() < other.size()) {
            fewest = row.back();
            best = candidate;
        }
    }
    return best.empty() ? "" : fmt::format(" Did you mean \"{}\"?", best);
}

bool matchesGlob(std::string_view text, std::string_view pattern) {
    // After a mismatch only the last star needs to take more, so this is the text and the pattern that follow it.
    std::optional<std::pair<std::string_view, std::string_view>> afterStar;
    while (!text.empty()) {
        if (pattern.starts_with('*')) {
            pattern.remove_prefix(1);
            afterStar = {text, pattern};
        } else if (pattern.starts_with('?') || pattern.starts_with(text.front())) {
            text.remove_prefix(1);
            pattern.remove_prefix(1);
        } else if (afterStar) {
            afterStar->first.remove_prefix(1);
            std::tie(text, pattern) = *afterStar;
        } else {
            return false;
        }
    }
    return pattern.find_first_not_of('*') == std::string_view::npos;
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
