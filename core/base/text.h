#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Wording shared by the commands, the reports and the window. Nothing here depends on the locale.
namespace etscope {

/// Text from a file, made safe to print: control characters and invalid UTF-8 become U+FFFD.
std::string printable(std::string_view text);

/// A path or a name as one word of a command, quoted if it needs that.
std::string shellWord(const std::string& word);

/// "1 op", "2 ops".
std::string counted(std::int64_t count, std::string_view noun);
/// "12,345".
std::string grouped(std::int64_t count);
/// `digits` significant digits; "nan", "inf" and "-inf" for the rest.
std::string formatNumber(double value, int digits = 3);
/// A share from 0 to 1. Only all shows as "100%", and only none as "0%".
std::string formatPercent(double share);
/// "12.3 dB"; "exact" and "no signal" for the infinities, and nothing for NaN.
std::string formatDecibels(double snr);
/// How an SNR leaves outputs: "at 12.3 dB", "exact" or "with no signal".
std::string leftAt(double snr);
std::string formatBytes(std::uint64_t bytes);
/// "[1, 2, 3]".
std::string formatList(std::span<const std::int64_t> values);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
/// Joins sentences with spaces, and leaves out those that are empty.
std::string joinSentences(std::vector<std::string> sentences);
/// "a, b, c and 4 more".
std::string joinSome(const std::vector<std::string>& parts, std::size_t most);
std::vector<std::string_view> split(std::string_view text, char separator);
/// What lies between spaces and tabs.
std::vector<std::string_view> wordsIn(std::string_view line);
std::string_view trimmed(std::string_view text);
/// The whole of `text` as a decimal integer.
std::optional<std::int64_t> parseInteger(std::string_view text);
/// Whole numbers from 0 up, as people paste them: "1,2,4", "1 2 4" or "[1, 2, 4]". Nothing if there are none.
std::optional<std::vector<int>> parseCounts(std::string_view text);

/// The whole of `text` as a number with a decimal point, whatever the locale.
std::optional<double> parseReal(std::string_view text);
/// Changes ASCII letters only.
std::string lowerCase(std::string_view text);
/// Orders runs of digits by their value, so that "out2" comes before "out10".
bool naturalLess(std::string_view a, std::string_view b);
/// `text`, cut with an ellipsis if it has more than `most` bytes.
std::string elided(std::string_view text, std::size_t most);

/// " Did you mean \"x\"?" for the one of `known` that `word` is most likely a slip for; else empty.
std::string didYouMean(std::string_view word, const std::vector<std::string>& known);
/// "*" stands for any text, and "?" for one character.
bool matchesGlob(std::string_view text, std::string_view pattern);

inline bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

/// Whether `word` is one of the space-separated `words`.
bool isOneOf(std::string_view word, std::string_view words);

}  // namespace etscope
