#include "core/formats/arm/runner_log.h"

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/formats/text/text_file.h"
#include "core/tensor/tensor.h"

namespace etscope {
namespace {

constexpr auto none = std::string_view::npos;
constexpr std::string_view alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";
constexpr std::string_view logMark = " [executorch:";
constexpr std::string_view mismatchMark = "TOSA debug info";

constexpr std::array<std::int8_t, 256> digitValues = [] {
    std::array<std::int8_t, 256> values{};
    values.fill(-1);
    for (std::size_t i = 0; i < alphabet.size(); ++i)
        values[static_cast<std::uint8_t>(alphabet[i])] = static_cast<std::int8_t>(i);
    return values;
}();

int digitOf(char letter) {
    return digitValues[static_cast<std::uint8_t>(letter)];
}

constexpr std::string_view listMark = ": tensor(sizes=[";

/// Longer than any word that other text might start with.
constexpr std::size_t longestWord = 32;
/// A shorter stretch of base64's letters may be other text.
constexpr std::size_t shortestBase64 = 16;

/// Where a message of the runner's or of the FVP's starts in a line.
std::size_t startOfMessage(std::string_view line) {
    if (const std::size_t mark = line.find(logMark); mark != none) return mark - std::min<std::size_t>(mark, 1);
    const std::size_t word = std::min(line.find("Info: "), line.find("Warning: "));
    return word == 0 || (word != none && line.find_first_not_of(alphabet) > std::max(word, longestWord)) ? word : none;
}

/// Reads from just after an opening quote up to the closing one. Terminals wrap the text, and other output cuts in.
RunnerLog::Payload takePayload(std::string_view& text) {
    RunnerLog::Payload payload;
    unsigned bits = 0;
    unsigned held = 0;
    std::size_t letters = 0;
    std::size_t beforeOtherText = none;
    std::size_t beforeLoss = none;
    for (bool first = true; !text.empty() && !payload.complete; first = false) {
        const std::string_view whole = text.substr(0, text.find('\n'));
        if (!first && (contains(whole, "#[") || contains(whole, "#---") || contains(whole, "echo \""))) break;
        text.remove_prefix(std::min(whole.size() + 1, text.size()));
        const std::size_t logged = startOfMessage(whole);
        std::string_view line = trimmed(whole.substr(0, logged));
        const std::size_t quote = line.find('"');
        payload.complete =
            quote != none && (contains(line.substr(quote), "base64") || contains(line.substr(quote), ">"));
        if (payload.complete) {
            text = {line.data() + quote, text.data() + text.size()};
            line = line.substr(0, quote);
        }
        // A line may begin with the time at which it arrived.
        if (!first && line.starts_with('[') && contains(line, "]")) line = trimmed(line.substr(line.find(']') + 1));
        if (line.ends_with('\\')) line.remove_suffix(1);
        const std::size_t stray = line.find_first_not_of(alphabet);
        const bool foreign =
            stray != none || (!first && !payload.complete && !line.empty() && line.size() < shortestBase64 &&
                              !whole.ends_with('\\') && logged == none && !text.empty() && !text.starts_with('"'));
        // Where unknown text follows base64 in one line, nothing shows at which letter it starts.
        const bool mixed = stray != none && (first || stray > longestWord);
        if (foreign) line = line.substr(0, mixed ? stray - std::min(stray, longestWord) : 0);
        letters += line.size();
        for (const char letter : line.substr(0, line.find('='))) {
            bits = bits << 6U | static_cast<unsigned>(digitOf(letter));
            held += 6;
            if (held < 8) continue;
            held -= 8;
            payload.bytes.push_back(static_cast<std::uint8_t>(bits >> held));
        }
        if (mixed) beforeLoss = std::min(beforeLoss, payload.bytes.size());
        if (foreign || logged != none) {
            if (payload.interruptions == 0) beforeOtherText = payload.bytes.size();
            ++payload.interruptions;
        }
    }
    // A debug buffer has no header to give its size away, but it is always padded.
    if (payload.complete && contains(text.substr(0, text.find('\n')), "debug_buffer") && letters % 4 != 0 &&
        beforeLoss == none)
        beforeLoss = beforeOtherText;
    payload.garbled = beforeLoss != none;
    if (payload.garbled) payload.bytes.resize(beforeLoss);
    return payload;
}

void readPayloads(std::string_view text, RunnerLog& log) {
    std::optional<RunnerLog::Payload> buffer;
    for (std::size_t at = text.find('"'); at != none; at = text.find('"')) {
        const std::string_view before = text.substr(0, at);
        text.remove_prefix(at + 1);
        const bool encoded =
            text.size() >= shortestBase64 && text.substr(0, shortestBase64).find_first_not_of(alphabet) == none;
        if (!before.ends_with("<<<") && !(before.ends_with("echo ") && encoded)) continue;
        RunnerLog::Payload payload = takePayload(text);
        const std::string_view command = payload.complete ? text.substr(0, text.find('\n')) : "";
        text.remove_prefix(command.size());
        if (contains(command, "etdump") || (!payload.complete && hasMagic(payload.bytes, 8, "ED00"))) {
            ++log.dumpCount;
            if (payload.complete || !log.dump || !log.dump->complete) {
                log.dump = std::move(payload);
                log.buffer = buffer;
            }
            buffer.reset();
        } else if (contains(command, "debug_buffer") || !payload.complete) {
            buffer = std::move(payload);
        }
    }
    if (!log.dump) log.buffer = std::move(buffer);
}

constexpr std::array totalNames = {"NPU Inferences",        "NPU delegations",       "ethos-u : cycle_cnt",
                                   "Inference runtime",     "Inference CPU ratio",   "Inference NPU ratio",
                                   "cpu_wait_for_npu_cntr", "ethosu_pmu_cycle_cntr", "ethosu_pmu_cntr",
                                   "mean_absolute_error",   "max_absolute_error",    "mean_relative_error",
                                   "max_relative_error",    "TEST: BundleIO index"};

void readTotals(std::string_view text, RunnerLog& log) {
    constexpr std::size_t longestTotalLine = 1000;
    const std::size_t named = text.rfind("Ethos-U PMU Events:");
    const auto counters = split(named == none ? "" : textAfter(text.substr(named), "[", "]\n"), ',');
    std::map<std::string, std::size_t> places;
    for (const std::string_view line : split(text, '\n')) {
        if (line.size() > longestTotalLine) continue;
        for (const std::string_view start : totalNames) {
            const std::size_t at = line.find(start);
            const std::size_t colon = at == none ? none : line.find(':', at + start.size());
            if (colon == none) continue;
            std::string name = printable(trimmed(line.substr(at, colon - at)));
            const auto counter = start == "ethosu_pmu_cntr" ? parseInteger(name.substr(start.size())) : std::nullopt;
            if (counter && *counter >= 0 && *counter < std::ssize(counters))
                name = printable(trimmed(counters[*counter]));
            // A log of several starts of the runner gives the last one's figures.
            const auto [place, isNew] = places.try_emplace(name, log.totals.size());
            if (isNew) log.totals.emplace_back(name, "");
            log.totals[place->second].second = printable(trimmed(line.substr(colon + 1)));
            break;
        }
    }
}

std::optional<double> printedValue(std::string_view type, std::string_view text) {
    if (type == "bool") {
        if (text.starts_with("true")) return 1.0;
        return text.starts_with("false") ? std::optional(0.0) : std::nullopt;
    }
    if (type == "float") {
        // A line that is cut short would pass for a number with fewer digits.
        constexpr std::size_t printedDecimals = 6;
        constexpr double beyondFloat32 = 0x1p128;
        const std::size_t point = text.find('.');
        const auto value = parseReal(text);
        return value && (!std::isfinite(*value) ||
                         (point != none && text.size() - point > printedDecimals && std::abs(*value) < beyondFloat32))
                   ? value
                   : std::nullopt;
    }
    const auto value = isOneOf(type, "int char") ? parseInteger(text) : std::nullopt;
    const std::int64_t limit = type == "int" ? INT32_MAX : INT8_MAX;
    return value && *value <= limit && *value >= -limit - 1 ? std::optional(static_cast<double>(*value)) : std::nullopt;
}

/// Lines of the form "Output[0][3]: (float) 0.250000". An output that starts again belongs to another run.
void readOutputs(std::string_view text, RunnerLog& log) {
    constexpr std::int64_t mostOutputs = 4096;
    constexpr std::size_t longestQuote = 60;
    int number = 0;
    for (const std::string_view whole : split(text, '\n')) {
        ++number;
        const std::string_view line = whole.substr(std::min(whole.find("Output["), whole.size()));
        const auto slot = parseInteger(textAfter(line, "[", "]"));
        if (!slot || *slot < 0 || *slot >= mostOutputs || !contains(line, "][")) continue;
        const auto index = parseInteger(textAfter(line, "][", "]"));
        const std::string_view type = textAfter(line, "(", ")");
        const auto value = printedValue(type, textAfter(line, ")", "\n"));
        if (log.outputs.empty() || (index == 0 && *slot < std::ssize(log.outputs.back()))) log.outputs.emplace_back();
        std::vector<RunnerLog::Output>& outputs = log.outputs.back();
        outputs.resize(std::max<std::size_t>(outputs.size(), *slot + 1));
        RunnerLog::Output& output = outputs[*slot];
        if (output.values.empty()) output.type = type;
        if (index != std::ssize(output.values) || !value || type != output.type) {
            log.whyNoOutputs = fmt::format("line {} should give element {} of output {}, and reads \"{}\"", number,
                                           output.values.size(), *slot, printable(elided(trimmed(line), longestQuote)));
            return log.outputs.clear();
        }
        output.values.push_back(*value);
    }
}

/// One output in the form "tensor(sizes=[1, 3], [0.25, 1., 2e-05])", which may go on over many lines. `text` starts
/// within the first bracket. Throws an Error that gives the cause.
RunnerLog::Output readListedOutput(std::string_view text) {
    Shape shape;
    for (const std::string_view size : split(text.substr(0, text.find(']')), ',')) {
        if (!trimmed(size).empty()) shape.push_back(parseInteger(trimmed(size)).value_or(-1));
    }
    RunnerLog::Output output{"long"};
    const std::size_t end = text.find("])");
    if (end == none) fail("is cut short");
    for (const std::string_view each : split(textAfter(text.substr(0, end + 1), "[", "]"), ',')) {
        const std::string_view item = trimmed(each);
        if (item.empty()) continue;
        if (item.starts_with("...")) fail("is printed only in part; run with --print_output=all");
        const bool isFlag = item == "True" || item == "False";
        const std::optional<double> value = isFlag ? double{item == "True" ? 1.0 : 0.0} : parseReal(item);
        if (!value) fail("has \"{}\" in place of a number", printable(elided(item, longestWord)));
        if (!parseInteger(item)) output.type = isFlag ? "bool" : "float";
        output.values.push_back(*value);
    }
    if (std::ssize(output.values) != elementCount(shape))
        fail("has {} for the sizes {}", counted(std::ssize(output.values), "value"), formatList(shape));
    return output;
}

/// What executor_runner prints by default: "OutputX 0: tensor(...)", before 1.0 without the X.
void readListedOutputs(std::string_view text, RunnerLog& log) {
    for (std::size_t at = text.find(listMark); at != none; at = text.find(listMark)) {
        const std::string_view before = text.substr(0, at);
        const std::string_view line = before.substr(before.rfind('\n') + 1);
        text.remove_prefix(at + listMark.size());
        const auto slot = parseInteger(line.substr(line.rfind(' ') + 1));
        if (!slot || !contains(line, "Output")) continue;
        if (log.outputs.empty() || *slot == 0) log.outputs.emplace_back();
        try {
            if (*slot != std::ssize(log.outputs.back())) fail("does not follow the one before");
            log.outputs.back().push_back(readListedOutput(text));
        } catch (const Error& error) {
            log.whyNoOutputs = fmt::format("output {} {}", *slot, error.what());
            return log.outputs.clear();
        }
        log.outputsAreLists = true;
    }
}

/// The number after `key`, if that is there just once.
std::optional<double> onlyNumber(std::string_view line, std::string_view key) {
    const auto value = line.find(key) == line.rfind(key) ? parseReal(textAfter(line, key, ",)}\n")) : std::nullopt;
    return value && std::isfinite(*value) ? value : std::nullopt;
}

/// A reset or a loose plug puts NULs and other noise on a serial line, before the log or after it. So this asks only
/// that lines of text make up half of one end, once the NULs there are passed.
bool hasLinesAtEitherEnd(std::string_view text) {
    constexpr std::size_t sampleBytes = 512;
    constexpr std::size_t mostNuls = 1 << 16;
    const auto isMostlyLines = [](std::string_view sample) {
        std::size_t inLines = 0;
        for (const std::string_view line : split(sample, '\n')) {
            if (looksLikeText(asBytes(line))) inLines += line.size() + 1;
        }
        return !sample.empty() && 2 * inLines >= sample.size();
    };
    std::string_view head = text.substr(0, mostNuls);
    head.remove_prefix(std::min(head.find_first_not_of('\0'), head.size()));
    std::string_view tail = text.substr(text.size() - std::min(text.size(), mostNuls));
    tail = tail.substr(0, tail.find_last_not_of('\0') + 1);
    tail.remove_prefix(tail.size() - std::min(tail.size(), sampleBytes));
    tail.remove_prefix(std::min(tail.find_first_not_of('\0'), tail.size()));
    return isMostlyLines(head.substr(0, sampleBytes)) || isMostlyLines(tail);
}

}  // namespace

bool looksLikeRunnerLog(Bytes bytes) {
    const bool wide = isUtf16(bytes);
    if (bytes.size() > limits::textBytes) return false;
    const std::string converted = wide ? readText(bytes) : "";
    const std::string_view text = wide ? converted : asText(bytes);
    if (!hasLinesAtEitherEnd(text)) return false;
    return std::ranges::any_of(std::array{"#[RUN THIS]", ">etdump.bin", "#---\r", "#---\n", "ethosu_pmu_cycle_cntr",
                                          "][0]: (", " 0: tensor(sizes=["},
                               [&](std::string_view mark) {
                                   return contains(text, mark) && (!mark.starts_with("#-") || contains(text, logMark));
                               });
}

RunnerLog readRunnerLog(std::string_view text) {
    const std::string plain = withoutColours(text);
    RunnerLog log;
    readPayloads(plain, log);
    readTotals(plain, log);
    readOutputs(plain, log);
    if (log.outputs.empty() && log.whyNoOutputs.empty()) readListedOutputs(plain, log);
    return log;
}

std::vector<MismatchLog> readMismatchLogs(std::string_view text) {
    std::vector<MismatchLog> logs;
    bool open = false;
    for (const std::string_view line : split(text.substr(std::min(text.find(mismatchMark), text.size())), '\n')) {
        if (contains(line, mismatchMark)) {
            logs.emplace_back();
            open = true;
        }
        if (!open) continue;
        MismatchLog& log = logs.back();
        if (contains(line, "path_to_tosa_files=")) {
            std::string_view path = textAfter(line, "'", "'");
            if (path.ends_with('/')) path.remove_suffix(1);
            log.folder = path.substr(path.find_last_of("/\\") + 1);
        } else if (contains(line, "self.qp_output=") || contains(line, "Output QuantArgs:")) {
            if (const auto scale = onlyNumber(line, "scale="); scale && *scale > 0) log.scale = scale;
            log.zeroPoint = onlyNumber(line, "zp=").value_or(0);
        } else if (contains(line, "Output Quant scales:")) {
            if (const auto scale = onlyNumber(line, "': "); scale && *scale > 0) log.scale = scale;
        } else if (contains(line, "atol=") && contains(line, "qtol=")) {
            log.atol = onlyNumber(line, "atol=");
            log.rtol = onlyNumber(line, "rtol=");
            log.qtol = onlyNumber(line, "qtol=");
            open = false;
        }
    }
    return logs;
}

}  // namespace etscope
