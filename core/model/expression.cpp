#include "core/model/expression.h"

#include <algorithm>
#include <array>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"

namespace etscope {
namespace {

class ExpressionCompiler {
public:
    ExpressionCompiler(std::string_view text, Dataflow& flow, const std::function<int(std::string_view)>& symbol)
        : rest_(text), flow_(flow), symbol_(symbol) {}

    int whole() {
        const int result = binary(0);
        require(trimmed(rest_).empty());
        return result;
    }

private:
    bool take(std::string_view token) {
        rest_ = trimmed(rest_);
        if (!rest_.starts_with(token)) return false;
        rest_.remove_prefix(token.size());
        return true;
    }

    int binary(std::size_t level) {
        constexpr std::array<std::string_view, 2> levels = {"+ -", "* // / %"};
        if (level == levels.size()) return power();
        const std::vector<std::string_view> tokens = split(levels[level], ' ');
        for (int left = binary(level + 1);;) {
            const auto token = std::ranges::find_if(tokens, [&](std::string_view each) { return take(each); });
            if (token == tokens.end()) return left;
            left = flow_.addScalar({std::string(*token), {left, binary(level + 1)}});
        }
    }

    int power() {
        ++depth_;
        require(depth_ < limits::nesting);
        int result = take("-") ? flow_.addScalar({"neg", {power()}}) : atom();
        if (take("**")) result = flow_.addScalar({"**", {result, power()}});
        --depth_;
        return result;
    }

    int atom() {
        if (take("(")) {
            const int inside = binary(0);
            require(take(")"));
            return inside;
        }
        const std::string_view word = rest_.substr(0, rest_.find_first_of(" +-*/%(),"));
        rest_.remove_prefix(word.size());
        require(!word.empty());
        if (const auto integer = parseInteger(word)) return flow_.addScalar({.constant = *integer});
        if (const auto real = parseReal(word)) return flow_.addScalar({.constant = *real});
        if (!take("(")) return symbol_(word);
        int result = binary(0);
        if (take(")")) return flow_.addScalar({std::string(word), {result}});
        while (take(",")) result = flow_.addScalar({std::string(word), {result, binary(0)}});
        require(take(")"));
        return result;
    }

    std::string_view rest_;
    Dataflow& flow_;
    const std::function<int(std::string_view)>& symbol_;
    std::size_t depth_ = 0;
};

}  // namespace

int compileExpression(std::string_view text, Dataflow& flow, const std::function<int(std::string_view)>& symbol) {
    try {
        return ExpressionCompiler(text, flow, symbol).whole();
    } catch (const Error&) {
        return flow.addScalar({});
    }
}

}  // namespace etscope
