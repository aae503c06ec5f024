#include <algorithm>
#include <cmath>

#include "core/ops/families/families.h"
#include "core/ops/families/matmul.h"

namespace etscope {
namespace {

/// For each matrix of a batch, the position of the operand's own.
Array matrixStarts(const Shape& operand, const Shape& batch, std::int64_t size) {
    Array starts(Shape(operand.begin(), operand.end() - std::min<std::int64_t>(std::ssize(operand), 2)));
    for (std::int64_t i = 0; i < starts.count(); ++i) starts.values[i] = static_cast<double>(i * size);
    return broadcastTo(starts, batch);
}

/// beta x bias + alpha x left x right. Leading axes broadcast, and either side may be a vector.
Results multiply(const Call& call, const Array& left, const Tensor& right, Array bias) {
    require(left.rank() > 0 && right.rank() > 0);
    const auto batchOf = [](const Shape& shape) {
        return Shape(shape.begin(), shape.end() - std::min<std::int64_t>(std::ssize(shape), 2));
    };
    const Shape batch = broadcastShape(batchOf(left.shape), batchOf(right.shape()));
    const std::int64_t rows = left.rank() > 1 ? left.shape[left.rank() - 2] : 1;
    const std::int64_t inner = left.shape.back();
    const std::int64_t columns = right.rank() > 1 ? right.shape().back() : 1;
    require(inner == right.shape()[std::max(right.rank() - 2, 0)]);
    // An integer product takes whole factors.
    const auto factor = [&](const char* name) {
        return isFloat(call.dtype()) ? call.number(name, 1) : std::trunc(call.number(name, 1));
    };
    const double beta = factor("beta");
    for (double& value : bias.values) value = beta == 0 ? 0 : beta * value;
    Shape shape = batch;
    if (left.rank() > 1) shape.push_back(rows);
    if (right.rank() > 1) shape.push_back(columns);
    Array result = broadcastTo(bias, shape);

    if (const auto weight = right.rank() == 2 ? permutedView(right, {1, 0}) : std::nullopt;
        weight && weight->isRowMajor()) {
        addLinear(left, *weight, factor("alpha"), call.rounding, result);
        return one(std::move(result));
    }
    const Array lefts = matrixStarts(left.shape, batch, rows * inner);
    const Array rights = matrixStarts(right.shape(), batch, inner * columns);
    const auto readLeft = [&](std::int64_t matrix, std::int64_t row, std::int64_t first, std::span<double> out) {
        std::copy_n(&left.values[static_cast<std::int64_t>(lefts.values[matrix]) + row * inner + first], out.size(),
                    out.data());
    };
    const auto readRight = [&](std::int64_t matrix, std::int64_t row, std::int64_t first, std::span<double> out) {
        right.read(static_cast<std::int64_t>(rights.values[matrix]) + row * columns + first, out);
    };
    addProduct({lefts.count(), rows, inner, columns, readLeft, readRight, /*transposed=*/false, factor("alpha")},
               call.rounding, result);
    return one(std::move(result));
}

/// Each element of the result sums along the last axis of the argument.
auto macsAlong(std::string_view name) {
    return [=](const Call& call) {
        const Tensor& left = call.described(name);
        require(left.rank() > 0);
        return static_cast<double>(elementCount(call.shape())) * static_cast<double>(left.shape().back());
    };
}

OpRule matrixProduct(std::string_view names, std::string_view parameters, std::string_view left,
                     std::string_view right) {
    const bool biased = left != "self";
    OpRule rule = OpRule{names, parameters,
                         [=](const Call& call) {
                             return multiply(call, call.tensor(left), storedReals(call, right),
                                             biased ? call.tensor("self") : Array(Shape{}));
                         }}
                      .with(Trait::Product)
                      .costing(macsAlong(left));
    if (biased) {
        rule = std::move(rule)
                   .mistakenFor("it ignores alpha", withNumber("alpha", 1, 1))
                   .mistakenFor("it ignores beta", withNumber("beta", 1, 1))
                   .mistakenFor("it ignores alpha and beta", [](const Call& call) {
                       require(call.number("alpha", 1) != 1 && call.number("beta", 1) != 1);
                       return call.with("alpha", 1.0).with("beta", 1.0).run();
                   });
    }
    return rule;
}

Results linear(const Call& call) {
    const Array& input = call.tensor("input");
    Tensor weight = storedReals(call, "weight");
    require(input.rank() > 0 && weight.rank() > 0);
    if (weight.rank() == 1) weight = weight.reshaped({1, weight.count()});
    Shape shape = input.shape;
    shape.back() = weight.shape()[0];
    Array result = broadcastTo(call.operand("bias", 0), shape);
    addLinear(input, weight, 1, call.rounding, result);
    return one(std::move(result));
}

/// A sum of products, written as in "bhqd,bhkd->bhqk". It names each axis with a letter, and has at most two operands.
class Einsum {
public:
    explicit Einsum(const Call& call) {
        std::string text(call.text("equation"));
        std::erase(text, ' ');
        const std::size_t arrow = text.find("->");
        require(arrow != std::string::npos && text.find('.') == std::string::npos);
        const std::size_t comma = std::min(text.find(','), arrow);
        left = text.substr(0, comma);
        right = comma < arrow ? text.substr(comma + 1, arrow - comma - 1) : "";
        result = text.substr(arrow + 2);
    }

    Results run(const Call& call) const {
        const std::vector<const Array*> operands = call.tensors("tensors");
        require(!operands.empty() && operands.size() <= 2 && operands.front() && operands.back());
        const Array unit = call.operand("!one", 1);
        const Array& a = *operands[0];
        const Array& b = operands.size() == 2 ? *operands[1] : unit;
        require(std::ssize(left) == a.rank() && std::ssize(right) == b.rank());
        std::string batch, rows, inner, columns, seen;
        for (const char letter : left + right) {
            if (seen.find(letter) != std::string::npos) continue;
            seen += letter;
            const auto in = [&](const std::string& letters) { return letters.find(letter) != std::string::npos; };
            if (!in(result)) {
                inner += letter;
            } else if (!in(right)) {
                rows += letter;
            } else if (!in(left)) {
                columns += letter;
            } else {
                batch += letter;
            }
        }
        const auto sizes = [&](const std::string& letters) {
            Shape shape;
            for (const char letter : letters) {
                const std::size_t i = left.find(letter);
                const std::size_t j = right.find(letter);
                shape.push_back(
                    broadcastShape({i < left.size() ? a.shape[i] : 1}, {j < right.size() ? b.shape[j] : 1})[0]);
            }
            return shape;
        };
        const auto arranged = [&](const Array& source, const std::string& own, const std::string& down,
                                  const std::string& across) {
            const std::string wanted = batch + down + across;
            Array moved = strided(source, sizes(wanted), stridesAlong(source.shape, own, wanted));
            moved.shape = {elementCount(sizes(batch)), elementCount(sizes(down)), elementCount(sizes(across))};
            return moved;
        };
        const Array second = arranged(b, right, inner, columns);
        const Array product =
            std::move(multiply(call, arranged(a, left, rows, inner), viewOf(second), Array(Shape{}))[0]);
        const std::string order = batch + rows + columns;
        return one(strided(product, sizes(result), stridesAlong(sizes(order), order, result)));
    }

private:
    /// A letter that names two axes runs along their diagonal, and one that names none repeats the tensor.
    static Shape stridesAlong(const Shape& shape, const std::string& own, const std::string& wanted) {
        const Shape dense = rowMajorStrides(shape);
        Shape strides(wanted.size());
        for (std::size_t axis = 0; axis < own.size(); ++axis) {
            if (const std::size_t at = wanted.find(own[axis]); at < wanted.size() && shape[axis] != 1)
                strides[at] += dense[axis];
        }
        return strides;
    }

    std::string left;
    std::string right;
    std::string result;
};

}  // namespace

OpRules productOps() {
    return {
        OpRule{"linear", "input weight bias", linear}
            .with(Trait::Product)
            .inFamily("addmm")
            .costing(macsAlong("input")),
        matrixProduct("mm", "self mat2", "self", "mat2").inFamily("addmm"),
        matrixProduct("bmm", "self mat2", "self", "mat2"),
        matrixProduct("matmul", "self other", "self", "other").inFamily("bmm"),
        matrixProduct("addmm", "self mat1 mat2 beta alpha", "mat1", "mat2").inFamily("addmm"),
        matrixProduct("baddbmm", "self batch1 batch2 beta alpha", "batch1", "batch2"),
        {"einsum", "equation tensors path", [](const Call& call) { return Einsum(call).run(call); }},
    };
}

}  // namespace etscope
