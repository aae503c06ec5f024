#include "core/formats/text/yaml.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>
#include <algorithm>
#include <map>
#include <set>
#include <sstream>
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"

namespace etscope {
namespace {

class TreeBuilder : public YAML::EventHandler {
public:
    Yaml root;

    void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
    void OnDocumentEnd() override {}
    void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
        add({{Yaml::Kind::Null, mark.line + 1}, anchor});
    }
    void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  const std::string& text) override {
        // Against the limit on copies, a long text counts as several values.
        constexpr std::size_t bytesPerValue = 32;
        add({{Yaml::Kind::Text, mark.line + 1, text}, anchor, 1 + text.size() / bytesPerValue});
    }
    void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
        const auto found = anchors_.find(anchor);
        if (found == anchors_.end()) fail("line {}: an alias refers to something that holds it", mark.line + 1);
        spend(found->second.weight, mark.line + 1);
        add({found->second.node, YAML::NullAnchor, found->second.weight, found->second.depth});
    }
    void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                         YAML::EmitterStyle::value /*style*/) override {
        open({{Yaml::Kind::List, mark.line + 1}, anchor});
    }
    void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                    YAML::EmitterStyle::value /*style*/) override {
        open({{Yaml::Kind::Map, mark.line + 1}, anchor});
    }
    void OnSequenceEnd() override { close(); }
    void OnMapEnd() override { close(); }

private:
    struct Part {
        Yaml node;
        YAML::anchor_t anchor = YAML::NullAnchor;
        std::size_t weight = 1;
        std::size_t depth = 0;
    };

    void spend(std::size_t weight, int line) {
        copied_ += weight;
        if (copied_ > limits::yamlCopies)
            fail("line {}: aliases repeat more than {} values, which is the limit", line, limits::yamlCopies);
    }

    void open(Part part) {
        if (open_.size() >= limits::nesting)
            fail("line {}: it is nested more than {} deep, which is the limit", part.node.line, limits::nesting);
        open_.push_back(std::move(part));
    }

    void close() {
        Part part = std::move(open_.back());
        open_.pop_back();
        if (part.node.kind == Yaml::Kind::Map) merge(part.node);
        add(std::move(part));
    }

    /// Refuses a key that is there twice, and resolves "<<".
    static void merge(Yaml& map) {
        Yaml merged{map.kind, map.line};
        std::vector<Yaml> bases;
        std::set<std::string> seen;
        for (std::size_t i = 0; i < map.items.size(); ++i) {
            if (map.keys[i].text == "<<") {
                bases = map.items[i].kind == Yaml::Kind::List ? std::move(map.items[i].items)
                                                              : std::vector{std::move(map.items[i])};
                continue;
            }
            if (!seen.insert(map.keys[i].text).second)
                fail("line {}: \"{}\" is given twice", map.keys[i].line, printable(elided(map.keys[i].text, 60)));
            merged.keys.push_back(std::move(map.keys[i]));
            merged.items.push_back(std::move(map.items[i]));
        }
        for (Yaml& base : bases) {
            for (std::size_t i = 0; i < base.keys.size(); ++i) {
                if (seen.insert(base.keys[i].text).second) {
                    merged.keys.push_back(std::move(base.keys[i]));
                    merged.items.push_back(std::move(base.items[i]));
                }
            }
        }
        map = std::move(merged);
    }

    void add(Part part) {
        if (part.depth + open_.size() > limits::nesting)
            fail("line {}: it is nested more than {} deep, which is the limit", part.node.line, limits::nesting);
        if (part.anchor != YAML::NullAnchor) {
            spend(part.weight, part.node.line);
            anchors_[part.anchor] = part;
        }
        if (open_.empty()) {
            root = std::move(part.node);
            return;
        }
        Part& parent = open_.back();
        parent.weight += part.weight;
        parent.depth = std::max(parent.depth, part.depth + 1);
        const bool isKey = parent.node.kind == Yaml::Kind::Map && parent.node.keys.size() == parent.node.items.size();
        // The parser puts an empty value at whatever follows it.
        if (!isKey && !part.node && !parent.node.keys.empty()) part.node.line = parent.node.keys.back().line;
        (isKey ? parent.node.keys : parent.node.items).push_back(std::move(part.node));
    }

    std::vector<Part> open_;
    std::map<YAML::anchor_t, Part> anchors_;
    std::size_t copied_ = 0;
};

}  // namespace

const Yaml& Yaml::operator[](std::string_view key) const {
    static const Yaml missing;
    const auto found = std::ranges::find(keys, key, &Yaml::text);
    return found == keys.end() ? missing : items[found - keys.begin()];
}

Yaml readYaml(const std::string& text) {
    if (text.size() > limits::yamlBytes)
        fail("line 1: it has more than {}, which is the limit for YAML", formatBytes(limits::yamlBytes));
    std::istringstream stream(text);
    TreeBuilder builder;
    try {
        YAML::Parser parser(stream);
        parser.HandleNextDocument(builder);
        if (TreeBuilder second; parser.HandleNextDocument(second) && second.root)
            fail("line {}: a second document starts here, where one is expected", second.root.line);
    } catch (const YAML::Exception& error) {
        fail("line {}: it is not valid YAML ({}){}", error.mark.line + 1, printable(error.msg),
             contains(text, "\n\t") ? "; indent with spaces, not tabs" : "");
    }
    return std::move(builder.root);
}

}  // namespace etscope
