#include <QTest>
#include <array>
#include <map>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/etrecord.h"
#include "core/formats/executorch/op_name.h"
#include "core/ops/call.h"
#include "core/ops/judge.h"
#include "tests/support/answers.h"
#include "tests/support/command.h"
#include "tests/support/one_op.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"
#include "tests/support/turns.h"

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
    for (const Json item : list.items()) integers.push_back(item.integer().value_or(item.boolean().value_or(false)));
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
    if (json.items().empty() || json.items()[0].integer() || json.items()[0].boolean()) return integersOf(json);
    return numbersOf(json);
}

Tensor tensorOf(Json json, DType working, bool channelsLast) {
    Shape shape = integersOf(json["s"]);
    const DType dtype = dtypeOf(json, working);
    const std::vector<double> values = numbersOf(json["v"]);
    if (dtype == DType::Complex64)
        return Tensor(dtype, shape).overMemoryOf(tensorWith(DType::Float32, {std::ssize(values)}, values));
    if (shape.size() != 4 || !(channelsLast || json["channels_last"].boolean()))
        return tensorWith(dtype, shape, values);
    const Array moved = permuted(toArray(tensorWith(dtype, shape, values)), {0, 2, 3, 1});
    return tensorWith(dtype, moved.shape, moved.values)
        .restrided(shape, stridesForOrder(shape, std::array<std::uint8_t, 4>{0, 2, 3, 1}));
}

bool agree(double a, double b, double tolerance) {
    return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) / (std::abs(b) + 1e-2) <= tolerance;
}

bool agree(const Results& a, const Results& b) {
    return std::ranges::equal(a, b, [](const Array& x, const Array& y) {
        return std::ranges::equal(x.values, y.values, [](double p, double q) { return agree(p, q, 1e-12); });
    });
}

}  // namespace

class TestOps : public QObject {
    Q_OBJECT

    /// A program lists every argument in order, and a record names those that were passed.
    enum class Form { Program, Record };
    struct Setting {
        Form form = Form::Record;
        DType working = DType::Float32;
        bool channelsLast = false;
        std::function<void(Literal&)> change;
    };

    JsonDocument fixtures_ = readAnswers("ops/cases.json");
    std::vector<Json> cases_ = fixtures_.root()["cases"].items();
    std::map<std::string_view, Json> variants_;

    OneOp opOf(Json item, const Setting& setting) const {
        const Json variant = variants_.at(item["op"].text());
        const bool named = setting.form == Form::Record || variant["name"].isNull();
        OneOp op(std::string(named ? item["op"].text() : variant["name"].text()));
        const auto add = [&](std::string_view name, Json json) {
            const std::vector<Json> items = json.isArray() ? json.items() : std::vector{json};
            Argument argument{std::string(name)};
            if (std::ranges::any_of(items, &Json::isObject)) {
                argument.isList = json.isArray();
                for (const Json each : items)
                    argument.values.push_back(
                        each.isNull() ? ValueId() : op.constant(tensorOf(each, setting.working, setting.channelsLast)));
            } else {
                argument.literal = literalOf(json);
                if (setting.change) setting.change(argument.literal);
            }
            op.argument(std::move(argument));
        };
        if (named) {
            for (const auto& [name, value] : item["args"].members()) add(name, value);
        } else {
            for (const auto& [name, fallback] : variant["defaults"].members())
                add("", item["args"][name].isNull() ? fallback : item["args"][name]);
        }
        for (const Json result : item["results"].items()) {
            Literal shape = integersOf(result["s"]);
            if (setting.change) setting.change(shape);
            op.result(dtypeOf(result, setting.working), std::get<Shape>(shape));
        }
        return op;
    }

    /// Empty if replay agrees with PyTorch.
    std::string disagreement(Json item, const Setting& setting) const {
        const bool isEdge = !item["edge"].isNull();
        // This overload does something else than its namesake, so it must be refused and not misjudged.
        const bool foreign = item["op"].text() == "aten::view_copy.dtype";
        Results results;
        try {
            results = opOf(item, setting).run();
        } catch (const Error& error) {
            return foreign || (isEdge && contains(error.what(), "beyond 2^53")) ? "" : error.what();
        }
        if (foreign) return "it was not refused";
        const double tolerance =
            item["single"].isNull() && !isEdge && !contains(item["op"].text(), "c2r") ? 1e-7 : 2e-5;
        for (std::size_t slot = 0; slot < results.size(); ++slot) {
            const std::vector<double> wanted = numbersOf(item["results"].items()[slot]["v"]);
            const Array& found = results[slot];
            if (slot > 0 && found.values.empty() && contains(item["op"].text(), "norm")) continue;
            if (found.values.size() != wanted.size())
                return fmt::format("result {} has {} elements", slot, found.count());
            for (std::size_t i = 0; i < wanted.size(); ++i) {
                // Kernels differ in what they make of a sum that holds an infinity, so a NaN of replay's is never held
                // against one.
                const bool open = isEdge && (std::isinf(found.noiseAt(i)) || std::isnan(found.values[i]));
                const bool isWhole = !isFloat(dtypeOf(item["results"].items()[slot], DType::Float32));
                const bool nearTie = isWhole && found.noiseAt(i) <= 1 &&
                                     std::abs(found.values[i] - wanted[i]) <= std::ceil(found.noiseAt(i));
                if (!open && !nearTie && !agree(found.values[i], wanted[i], tolerance))
                    return fmt::format("result {}[{}] is {}, not {}", slot, i, found.values[i], wanted[i]);
            }
        }
        return {};
    }

    /// The cases for which `check` gives a complaint.
    template <typename Check>
    std::string complaints(Check check) const {
        std::vector<std::string> failures;
        for (std::size_t i = 0; i < cases_.size(); ++i) {
            if (const std::string why = check(cases_[i]); !why.empty())
                failures.push_back(fmt::format("case {}, {}: {}", i, cases_[i]["op"].text(), why));
        }
        return join(failures, "\n");
    }

    static bool isPlain(Json item) { return item["edge"].isNull() && ruleOf(item["op"].text()).run; }

private slots:
    void initTestCase() {
        for (const Json variant : fixtures_.root()["variants"].items())
            variants_.emplace(variant["op"].text(), variant);
    }

    void everyKnownOpHasACase() {
        std::set<std::string, std::less<>> covered;
        for (const auto& [op, variant] : variants_) {
            for (const std::string_view name : {op, variant["name"].text()}) {
                covered.emplace(name.substr(0, name.find('.')));
                covered.emplace(withoutNamespace(name));
                covered.emplace(baseName(name));
            }
        }
        std::vector<std::string> missing;
        for (const std::string_view name : knownOps()) {
            if (!covered.contains(name)) missing.emplace_back(name);
        }
        VERIFY_THAT(missing.empty(), "no case for {}", join(missing, ", "));
    }

    /// A run that logged only its outputs is simulated with these, so a wrong one would blame an innocent op.
    void theShapeOfAResultIsRightOrNotKnown() {
        std::set<std::string> unknown;
        const std::string wrong = complaints([&](Json item) -> std::string {
            if (!isPlain(item) || item["results"].items().empty()) return {};
            const Shape wanted = integersOf(item["results"].items()[0]["s"]);
            try {
                const Shape found = opOf(item, {.form = Form::Program}).shapes()[0];
                if (found == wanted) return {};
                if (found.size() == wanted.size()) return formatList(found);
            } catch (const Error&) {  // NOLINT(*-empty-catch): it is then not known
            }
            unknown.emplace(baseName(item["op"].text()));
            return {};
        });
        QVERIFY2(wrong.empty(), wrong.c_str());
        for (const char* op : {"convolution", "_softmax", "cumsum", "glu", "_adaptive_avg_pool2d", "reflection_pad2d",
                               "replication_pad1d", "narrow_copy", "pixel_unshuffle", "topk", "slice_scatter"})
            QVERIFY2(!unknown.contains(op), op);
    }

    void everyKernelWithOneRightAnswerIsKnown() {
        std::vector<std::string> unknown;
        int known = 0;
        for (const Json kernel : fixtures_.root()["kernels"].items()) {
            const std::string_view name = kernel.text();
            // These give a number, or a view, and log nothing.
            if (name.starts_with("executorch_prim::") ||
                isOneOf(baseName(name), "sym_size sym_numel _local_scalar_dense"))
                continue;
            known += ruleOf(name).run ? 1 : 0;
            if (!ruleOf(name).run && !ruleOf(name).is(Trait::Random)) unknown.emplace_back(name);
        }
        // It has two answers: builds for Arm round its activations to 8 bits, and others do not.
        QCOMPARE(join(unknown, " "), "llama::quantized_moe_ffn.out");
        QVERIFY(known > 230);
    }

    void resultsAreThoseOfPyTorch() {
        for (const Form form : {Form::Program, Form::Record}) {
            const std::string failures = complaints([&](Json item) { return disagreement(item, {form}); });
            QVERIFY2(failures.empty(), failures.c_str());
        }
    }

    void theOrderOfMemoryChangesNoResult() {
        const std::string failures = complaints([&](Json item) {
            const bool readsMemory = isOneOf(item["op"].text(), "aten::as_strided_copy.default cortex_m::pad.default");
            const auto arguments = item["args"].members();
            const bool hasImage =
                std::ranges::any_of(arguments, [](const auto& each) { return each.second["s"].items().size() == 4; });
            return hasImage && !readsMemory ? disagreement(item, {.channelsLast = true}) : "";
        });
        QVERIFY2(failures.empty(), failures.c_str());
    }

    void everyWayToAResultGivesTheSameValues() {
        int views = 0;
        const std::string failures = complaints([&](Json item) -> std::string {
            if (!isPlain(item)) return "";
            OneOp op = opOf(item, {});
            const Results naive = op.run();
            if (!agree(op.run(Rounding::Kernel::Careful), naive)) return "a careful kernel differs";
            if (!agree(op.run(Rounding::Kernel::Ignored), naive)) return "it differs without noise";
            const auto viewed = [&](const Call& call) {
                const std::optional<Tensor> view = op.rule().view(call);
                views += view ? 1 : 0;
                return view ? one(toArray(*view)) : call.run();
            };
            return op.rule().view && !agree(op.run(viewed), naive) ? "its view differs" : "";
        });
        QVERIFY2(failures.empty(), failures.c_str());
        QVERIFY(views > 50);
    }

    void kernelsOfPyTorchAreAcceptedAndWrongOnesAreNot() {
        int judged = 0;
        const std::string failures = complaints([&](Json item) -> std::string {
            for (const auto& [name, values] : item["kernels"].members()) {
                const DType dtype = dtypeFromName(name).value_or(DType::Bool);
                std::vector<double> actual = numbersOf(values);
                for (double& value : actual) value = roundTo(dtype, value);
                OneOp op = opOf(item, {Form::Program, dtype});
                Array expected = op.run()[0];
                Array careful = op.run(Rounding::Kernel::Careful)[0];
                if (judge(expected, actual, {dtype}).wrong) return fmt::format("it is refused in {}", name);
                if (judge(careful, actual, {dtype}).wrong) return fmt::format("it is not careful in {}", name);
                for (double& value : actual) value += 0.01 * (1 + std::abs(value));
                if (dtype == DType::Float32 && !judge(expected, actual, {dtype}).wrong) return "it may be off by 1%";
                ++judged;
            }
            return "";
        });
        QVERIFY2(failures.empty(), failures.c_str());
        QVERIFY(judged > 700);
    }

    void everyVariantDiffersFromItsOpSomewhere() {
        std::map<std::string_view, bool> differs;
        for (const Json item : cases_) {
            const OpRule& rule = ruleOf(item["op"].text());
            for (const Variant& variant : rule.variants) {
                if (differs[variant.clause]) continue;
                try {
                    OneOp op = opOf(item, {});
                    differs[variant.clause] = !agree(op.run(variant.run), op.run());
                } catch (const Error&) {  // NOLINT(*-empty-catch): it does not apply
                }
            }
        }
        std::vector<std::string> idle;
        for (const auto& [clause, seen] : differs) {
            if (!seen) idle.emplace_back(clause);
        }
        VERIFY_THAT(idle.empty(), "no case shows that {}", join(idle, "; "));
    }

    /// The sanitizers watch this one.
    void argumentsThatDoNotFitAreRefused() {
        Seeded random(1);
        const auto spoil = [&](std::int64_t& number) {
            constexpr std::array<std::int64_t, 8> choices = {-7, -1, 0, 1, 2, 3, 9, std::int64_t{1} << 30};
            if (random.uniform() < 0.2) number = choices[random.between(0, 7)];
        };
        const auto change = [&](Literal& literal) {
            if (auto* number = std::get_if<std::int64_t>(&literal)) spoil(*number);
            if (auto* list = std::get_if<Shape>(&literal)) {
                if (random.uniform() < 0.1) list->resize(random.between(0, 5), 1);
                std::ranges::for_each(*list, spoil);
            }
        };
        int refused = 0;
        for (int turn = 0; turn < turns(2); ++turn) {
            for (const Json item : cases_) {
                try {
                    OneOp op = opOf(item, {.change = change});
                    op.arithmetic();
                    op.run();
                } catch (const Error&) {
                    ++refused;
                }
            }
        }
        QVERIFY(refused > 100);
    }

    /// tests/tools/sweep_ops.py found these.
    void bugsOfTheRuntimeAreFound() {
        QStringList found;
        const JsonDocument report = json("replay %ops/runtime-bugs --all");
        for (const Json suspect : report.root()["suspects"].items())
            found << QString::fromStdString(
                fmt::format("{} {}", baseName(suspect["name"].text()), suspect["cause"].text()));
        found.sort();
        QCOMPARE(found.join(", "),
                 "_upsample_bilinear2d_aa constant, ceil variant, floor variant, glu layout, "
                 "max_pool2d_with_indices_backward layout, remainder variant, replication_pad2d layout, "
                 "replication_pad3d layout, trunc variant");
    }

    void opsOfOtherLibrariesAreRefused() {
        QVERIFY(ruleOf("aten::add.out").run);
        QVERIFY(!ruleOf("cadence::add.out").run);
        QVERIFY(!ruleOf("aten::max.other").run);
    }

    void complexArithmeticIsRefused() {
        const Tensor numbers = Tensor(DType::Complex64, {1}).overMemoryOf(tensorWith(DType::Float32, {2}, {1, 2}));
        OneOp op("aten::mul.Tensor");
        QVERIFY_THROWS_EXCEPTION(
            Error, op.tensor("self", numbers).tensor("other", numbers).result(DType::Complex64, {1}).run());
    }
};

ETSCOPE_TEST(TestOps)
#include "test_ops.moc"
