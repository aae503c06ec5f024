// Adds a rule to a file, and leaves the rest of its text as it is.
#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/text/json_writer.h"
#include "core/formats/text/text_file.h"
#include "core/formats/text/yaml.h"
#include "core/rules/matrix_file.h"

namespace etscope {
namespace {

/// Puts the rule first in the list, which takes the least knowledge of how the rest is written.
std::string withRule(std::string text, const Yaml& root, const std::string& rule) {
    const auto startOfLine = [&](int line) {
        std::size_t at = 0;
        for (; line > 1; --line) at = std::min(text.find('\n', at), text.size() - 1) + 1;
        return at;
    };
    if (!text.empty() && !text.ends_with('\n')) text += '\n';
    const auto key = std::ranges::find(root.keys, "rules", &Yaml::text);
    if (key == root.keys.end())
        return trimmed(text).starts_with('{') ? text.insert(text.find('{') + 1, "\"rules\": [" + rule + "], ")
                                              : text + "rules:\n  - " + rule + "\n";
    const std::size_t colon = text.find(':', text.find("rules", startOfLine(key->line)));
    const std::size_t next = text.find_first_not_of(" \n", colon + 1);
    const Yaml& rules = root["rules"];
    if (next != std::string::npos && text[next] == '[')
        return text.insert(next + 1, rule + (rules.items.empty() ? "" : ", "));
    const std::size_t first = startOfLine(rules.items.empty() ? key->line + 1 : rules.line);
    const std::size_t indent = rules.items.empty() ? 2 : text.find_first_not_of(' ', first) - first;
    return text.insert(first, std::string(indent, ' ') + "- " + rule + "\n");
}

}  // namespace

std::string ruleText(const Rule& rule) {
    std::vector<std::string> fields;
    for (const auto& [key, value] : {std::pair("model", rule.model),
                                     {"device", rule.device},
                                     {"tag", rule.tag},
                                     {"op", rule.op},
                                     {"module", rule.module},
                                     {"dtype", std::string(rule.dtype ? nameOf(*rule.dtype) : "")},
                                     {"action", std::string(nameOf(rule.action))},
                                     {"reason", rule.reason},
                                     {"link", rule.link}}) {
        if (!value.empty()) fields.push_back(fmt::format("{}: {}", key, quoteJson(value)));
    }
    for (const auto& [key, value] : {std::pair("rtol", rule.rtol),
                                     {"atol", rule.atol},
                                     {"qtol", rule.qtol},
                                     {"min-snr", rule.minSnr},
                                     {"max-kl", rule.maxKl},
                                     {"min-top1", rule.minTop1}}) {
        if (value) fields.push_back(fmt::format("{}: {}", key, *value));
    }
    return "{" + join(fields, ", ") + "}";
}

void addRule(const Path& path, const Rule& rule) {
    std::error_code error;
    const FileHandle file = std::filesystem::exists(path, error) ? mapFile(path) : nullptr;
    const Bytes bytes = file ? file->bytes() : asBytes("version: 1\n");
    const std::size_t before = readMatrixFile(path, bytes, /*rulesOnly=*/true).rules.size();
    std::string line = ruleText(rule);
    const std::string old = readText(bytes);
    if (trimmed(old).starts_with('{')) {
        // JSON stays JSON.
        const Yaml fields = readYaml(line);
        std::vector<std::string> quoted;
        quoted.reserve(fields.keys.size());
        for (std::size_t i = 0; i < fields.keys.size(); ++i)
            quoted.push_back(quoteJson(fields.keys[i].text) + ": " + quoteJson(fields.items[i].text));
        line = "{" + join(quoted, ", ") + "}";
    }
    std::string text = withRule(old, readYaml(old), line);
    if (readMatrixFile(path, asBytes(text), /*rulesOnly=*/true).rules.size() != before + 1)
        fail("{}: the rule cannot be fitted into this file. Add it by hand: {}", path.string(), line);
    for (std::size_t at = text.find('\n'); contains(asText(bytes), "\r\n") && at != std::string::npos;
         at = text.find('\n', at + 2))
        text.insert(at, 1, '\r');
    writeFile(path, text);
}

}  // namespace etscope
