#include <QTest>
#include <map>
#include <set>

#include "core/analysis/replay/call.h"
#include "core/analysis/replay/judge.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "tests/support/answers.h"
#include "tests/support/one_op.h"
#include "tests/support/seeded.h"

using namespace etscope;
using namespace etscope::test;

// tests/tools/make_op_fixtures.py writes the cases.
namespace {

std::vector<double> numbersOf(Json list) {
    std::vector<double> numbers;
    for (const Json item : list.items()) numbers.push_back(item.number().value_or(NAN));
    return numbers;
}

Shape integersOf(Json list) {
    Shape integers;
    for (const Json item : list.items()) integers.push_back(item.integer().value_or(0));
    return integers;
}

DType dtypeOf(Json tensor, DType working) {
    const auto dtype = static_cast<DType>(wholeNumber(tensor["t"]));
    return dtype == DType::Float32 ? working : dtype;
}

Literal literalOf(Json json) {
    if (const auto truth = json.boolean()) return *truth;
    if (const auto whole = json.integer()) return *whole;
    if (const auto real = json.number()) return *real;
    if (json.isNull()) return {};
    if (!json.isArray()) return std::string(json.text());
    if (json.items().empty() || json.items()[0].integer()) return integersOf(json);
    return numbersOf(json);
}

Argument argumentOf(OneOp& op, std::string_view name, Json json, DType working) {
    const std::vector<Json> items = json.isArray() ? json.items() : std::vector{json};
    Argument argument{std::string(name)};
    if (std::none_of(items.begin(), items.end(), [](Json item) { return item.isObject(); })) {
        argument.literal = literalOf(json);
        return argument;
    }
    argument.isList = json.isArray();
    for (const Json item : items) {
        argument.values.push_back(item.isNull() ? -1
                                                : op.constant(tensorWith(dtypeOf(item, working), integersOf(item["s"]),
                                                                         numbersOf(item["v"]))));
    }
    return argument;
}

}  // namespace

class TestOps : public QObject {
    Q_OBJECT

    enum class Form { Program, Record };

    JsonDocument fixtures_ = readAnswers("ops/cases.json");
    std::map<std::string_view, Json> variants_;

    std::string nameIn(Form form, Json item) const {
        return std::string(form == Form::Record ? item["op"].text() : variants_.at(item["op"].text())["name"].text());
    }

    std::vector<Array> run(Form form, Json item, DType working = DType::Float32) const {
        OneOp op(nameIn(form, item));
        if (form == Form::Record) {
            for (const auto& [name, value] : item["args"].members()) op.argument(argumentOf(op, name, value, working));
        } else {
            for (const auto& [name, fallback] : variants_.at(item["op"].text())["defaults"].members())
                op.argument(argumentOf(op, "", item["args"][name].isNull() ? fallback : item["args"][name], working));
        }
        for (const Json result : item["results"].items()) op.result(dtypeOf(result, working), integersOf(result["s"]));
        return op.run();
    }

    /// Empty if replay agrees with PyTorch.
    std::string disagreement(Form form, Json item) const {
        // These overloads do something else than their namesakes, so they must be refused and not misjudged.
        const bool foreign = isOneOf(item["op"].text(), "aten::view_copy.dtype aten::round.decimals");
        std::vector<Array> results;
        try {
            results = run(form, item);
        } catch (const Error& error) {
            return foreign ? "" : error.what();
        }
        if (foreign) return "it was not refused";
        const double tolerance = item["single"].isNull() ? 1e-9 : 1e-6;
        for (std::size_t slot = 0; slot < results.size(); ++slot) {
            const std::vector<double> wanted = numbersOf(item["results"].items()[slot]["v"]);
            const std::vector<double>& found = results[slot].values;
            if (slot > 0 && found.empty() && contains(item["op"].text(), "batch_norm")) continue;
            if (found.size() != wanted.size()) return fmt::format("result {} has {} elements", slot, found.size());
            for (std::size_t i = 0; i < found.size(); ++i) {
                const bool agrees = found[i] == wanted[i] || (std::isnan(found[i]) && std::isnan(wanted[i])) ||
                                    std::abs(found[i] - wanted[i]) / (std::abs(wanted[i]) + 1e-3) <= tolerance;
                if (!agrees) return fmt::format("result {}[{}] is {}, not {}", slot, i, found[i], wanted[i]);
            }
        }
        return {};
    }

private slots:
    void initTestCase() {
        for (const Json variant : fixtures_.root()["variants"].items())
            variants_.emplace(variant["op"].text(), variant);
    }

    void everyKnownOpHasSeveralCases() {
        const std::vector<std::string_view> known = knownOps();
        std::map<std::string, int, std::less<>> cases;
        for (const Json item : fixtures_.root()["cases"].items()) {
            std::set<std::string> rows;
            for (const Form form : {Form::Program, Form::Record}) {
                const std::string name = nameIn(form, item);
                const bool ownRow = std::find(known.begin(), known.end(), withoutNamespace(name)) != known.end();
                rows.emplace(ownRow ? withoutNamespace(name) : baseName(name));
            }
            for (const std::string& row : rows) ++cases[row];
        }
        std::vector<std::string> missing;
        for (const std::string_view name : known) {
            if (cases[std::string(name)] < (contains(name, ".") ? 1 : 3)) missing.emplace_back(name);
        }
        VERIFY_THAT(missing.empty(), "too few cases for {}", join(missing, ", "));
    }

    void resultsAreThoseOfPyTorch() {
        std::vector<std::string> failures;
        int index = 0;
        for (const Json item : fixtures_.root()["cases"].items()) {
            for (const Form form : {Form::Program, Form::Record}) {
                if (const std::string why = disagreement(form, item); !why.empty())
                    failures.push_back(fmt::format("case {}, {}: {}", index, nameIn(form, item), why));
            }
            ++index;
        }
        VERIFY_THAT(failures.empty(), "{}", join(failures, "\n"));
    }

    void kernelsOfPyTorchAreAcceptedAndWrongOnesAreNot() {
        std::vector<std::string> failures;
        int judged = 0;
        for (const Json item : fixtures_.root()["cases"].items()) {
            for (const auto& [name, values] : item["kernels"].members()) {
                const DType dtype = dtypeFromName(name).value_or(DType::Bool);
                if (!disagreement(Form::Program, item).empty() || item["op"].text() == "aten::round.decimals") continue;
                std::vector<double> actual = numbersOf(values);
                for (double& value : actual) value = roundTo(dtype, value);
                Array expected = run(Form::Program, item, dtype)[0];
                if (judge(expected, actual, {dtype}).wrong)
                    failures.push_back(fmt::format("{} is refused in {}", item["op"].text(), name));
                for (double& value : actual) value += 0.01 * (1 + std::abs(value));
                if (dtype == DType::Float32 && !judge(expected, actual, {dtype}).wrong)
                    failures.push_back(fmt::format("{} may be off by 1%", item["op"].text()));
                ++judged;
            }
        }
        VERIFY_THAT(failures.empty(), "{}", join(failures, "\n"));
        QVERIFY(judged > 200);
    }

    void opsOfOtherLibrariesAreRefused() {
        QVERIFY(findRule("aten::add.out"));
        QVERIFY(!findRule("cortex_m::add.out"));
        QVERIFY(!findRule("aten::topk.values"));
    }
};

QTEST_GUILESS_MAIN(TestOps)
#include "test_ops.moc"
