"""Write tests/data/ops/cases.json: PyTorch's results for every op that replay knows.

Needs the torch and executorch packages. Names, order and defaults of arguments come from the ops' own schemas.
"""

import json
import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import executorch.exir.passes._quant_patterns_and_replacements
import executorch.exir.passes.dim_order_ops_registry  # noqa: F401  (both register ops)
import torch
from executorch.exir.operator.convert import to_out_variant
from executorch.exir.tensor import scalar_type_enum
from torch.utils._pytree import tree_leaves, tree_map

Call = tuple[str, tuple[Any, ...], dict[str, Any]]
rng = random.Random(1)
pick, between = rng.choice, rng.randint
DIGITS = {torch.float64: 10, torch.float32: 9, torch.float16: 5, torch.bfloat16: 4}


def call(op: str, /, *args: Any, **kwargs: Any) -> Call:
    return op, args, kwargs


def real(*sizes: int, low: float = -3, high: float = 3) -> torch.Tensor:
    """Multiples of 1/32 that every float dtype holds exactly; no zeros, and no repeats while there is room."""
    pool = [k / 32 for k in range(int(low * 32) + 1, int(high * 32)) if k]
    count = math.prod(sizes)
    return torch.tensor(rng.sample(pool, count) if count <= len(pool) else rng.choices(pool, k=count)).reshape(sizes)


def whole(*sizes: int, low: int = -9, high: int = 9, dtype: torch.dtype = torch.int64) -> torch.Tensor:
    return torch.tensor([between(low, high) for _ in range(math.prod(sizes))]).reshape(sizes).to(dtype)


def mask(*sizes: int) -> torch.Tensor:
    return whole(*sizes, low=0, high=1, dtype=torch.bool)


def shape(rank: int, most: int = 18) -> list[int]:
    while not 4 <= math.prod(sizes := [between(1, 5) for _ in range(rank)]) <= most:
        pass
    return sizes


def elementwise(turn: int) -> Iterator[Call]:
    def x(low: float = -3, high: float = 3) -> torch.Tensor:
        return real(*shape(turn + 1, 6), low=low, high=high)

    m, n = between(2, 3), 2
    odd = torch.tensor([math.nan, math.inf, -math.inf, 0.0, 0.5, -2.5, 1.5])
    for op in ("neg", "abs", "floor", "ceil", "trunc", "round", "relu", "isnan", "isinf", "tanh", "sigmoid", "exp"):
        yield call(op, odd if turn == 2 else x())
    for op in ("sign", "reciprocal", "erf", "tan", "atan", "cosh", "sinh", "sin", "cos", "expm1", "logical_not"):
        yield call(op, whole(4, low=1) if turn == 2 else x())
    for op in ("sqrt", "rsqrt", "log", "log2", "log10", "log1p"):
        yield call(op, x(0, 8))
    for op in ("asin", "acos"):
        yield call(op, x(-1, 1))
    for op in ("silu", "hardsigmoid", "hardswish"):
        yield call(op, x(-6, 6))

    a, b = [(real(m, 1), real(n)), (whole(m, n), real(1, n)), (whole(n), whole(m, 1, low=2, dtype=torch.int32))][turn]
    for op in ("add", "sub", "rsub"):
        yield call(f"{op}.Tensor", a, b, **({"alpha": between(2, 4)} if turn else {}))
    for op in ("mul", "div", "remainder", "fmod"):
        yield call(f"{op}.Tensor", a, b)
    for op in ("atan2", "minimum", "maximum", "floor_divide"):
        yield call(op, a, b)
    yield call("div.Tensor_mode", a, b, rounding_mode=["floor", "trunc", "floor"][turn])
    yield call(["add.Scalar", "sub.Scalar", "rsub.Scalar"][turn], x(), 0.3, 2)
    yield call(["mul.Scalar", "div.Scalar", "remainder.Scalar"][turn], x(), -0.7)
    yield [
        call("pow.Tensor_Scalar", x(), 3),
        call("pow.Tensor_Tensor", real(m, 1, low=0), real(n)),
        call("pow.Scalar", 1.5, x()),
    ][turn]
    for op in ("eq", "ne", "lt", "le", "gt", "ge"):
        small = whole(m, n, low=0, high=2)
        yield call(f"{op}.Scalar", small, [1, 0.5][turn]) if turn < 2 else call(f"{op}.Tensor", small, small[0].float())
    for op in ("and", "or", "xor"):
        yield call(f"logical_{op}", mask(m, 1), whole(n, low=-1, high=1))
        yield call(f"bitwise_{op}.Tensor", *((mask(m, n), mask(n)) if turn == 0 else (whole(m, 1), whole(n))))
    yield call("bitwise_not", [mask(4), whole(4), whole(4, low=0, dtype=torch.uint8)][turn])
    yield call("mul.Tensor", *(whole(4, low=50, high=120, dtype=[torch.int8, torch.uint8, torch.int16][turn]),) * 2)
    yield call("where.self", mask(m, 1), a, b)
    yield call("masked_fill.Scalar", real(m, n), mask(n), [-math.inf, 0.25, 7][turn])
    yield call("hardtanh", x(), *[(), (0, 2), (-0.5,)][turn])
    yield [call("clamp", x(), -1, 0.5), call("clamp", x(), max=1), call("clamp.Tensor", real(m, n), real(n))][turn]
    yield call("leaky_relu", x(), *[(), (0.2,), (-1.5,)][turn])
    yield call("prelu", real(2, m, 2), real([m, 1, m][turn]))
    yield call("gelu", x(), **({"approximate": "tanh"} if turn == 1 else {}))
    yield call("elu", x(), *[(), (0.5,), (1.5, 1.25, 0.75)][turn])
    yield call("softplus", x(), *[(), (2,), (3, 2)][turn])
    yield call("glu", real(2, 4), *[(), (0,), (-2,)][turn])
    if turn == 0:
        yield call("round.decimals", x(), decimals=1)


def products(turn: int) -> Iterator[Call]:
    for spatial, transposed in ((1, False), (2, False), (1, True), (2, True)):
        groups, ins, outs = [(1, 2, 2), (2, 2, 1), (2, 1, 2)][turn]
        kernel, stride, dilation = ([between(low, 2) for _ in range(spatial)] for low in (2, 1, 1))
        padding = [between(0, 1) for _ in range(spatial)]
        extra = [between(0, s - 1) if transposed else 0 for s in stride]
        weight = real(*((groups * ins, outs) if transposed else (groups * outs, ins)), *kernel)
        sizes = [between(2, 3) + (0 if transposed else 1) for _ in range(spatial)]
        x, bias = real(3 - spatial, groups * ins, *sizes), real(groups * outs) if turn != 1 else None
        yield call("convolution", x, weight, bias, stride, padding, dilation, transposed, extra, groups)
    if turn == 0:
        yield call("convolution", real(1, 1, 3, 2, 3), real(2, 1, 2, 2, 2), None, [1], [0], [1], False, [0], 1)
    m, k, n = between(1, 3), between(2, 12) if turn else 24, between(2, 3)
    factors: Any = [{}, {"beta": 0.5, "alpha": -2}, {"beta": 0}][turn]
    yield call("linear", real(*[(m,), (2, 1), ()][turn], k), real(n, k), *([real(n)] if turn < 2 else []))
    yield call("mm", real(m, k), real(k, n))
    yield call("addmm", real(*[(n,), (m, 1), (m, n)][turn]), real(m, k), real(k, n), **factors)
    yield call("bmm", real(2, m, 3), real(2, 3, n))
    yield call("baddbmm", real(m, n), real(2, m, 3), real(2, 3, n), **factors)


def norms_and_pools(turn: int) -> Iterator[Call]:
    def affine(*sizes: int) -> tuple[Any, Any]:
        return (real(*sizes) if turn != 1 else None), (real(*sizes) if turn == 0 else None)

    for op in ("_softmax", "_log_softmax"):
        yield call(op, real(*shape(3, 12)), [-1, 0, -2][turn], False)
    c, w = between(2, 3), between(3, 4)
    tail = [[w], [c, w], [w]][turn]
    yield call("native_layer_norm", real(1, c, w), tail, *affine(*tail), 1e-2)
    yield call("native_group_norm", real(2, 4, 2), *affine(4), 2, 4, 2, [2, 1, 4][turn], 1e-2)
    x = real(2, c, *[(2, 1), (), (2,)][turn])
    yield call("_native_batch_norm_legit_no_training", x, *affine(c), real(c), real(c, low=0), 0.1, 1e-2)
    yield call("_native_batch_norm_legit.no_stats", real(2, c, 2), *affine(c), True, 0.1, 1e-2)
    x = real(1, 1, between(4, 5), 6)
    window = [([2, 2],), ([3, 2], [2, 3], [1, 0]), ([3], [2], [1])][turn]
    for op in ("max_pool2d", "max_pool2d_with_indices"):
        options: Any = [{}, {"dilation": [1, 2], "ceil_mode": True}, {"ceil_mode": True}][turn]
        yield call(op, x, *window, **options)
    yield call("avg_pool2d", x, *window, *[(), (True, False), (True,)][turn])
    yield call("avg_pool2d", x[0], [3, 3], [2, 2], ceil_mode=turn > 0, divisor_override=[5, None, 2][turn])
    yield call("_adaptive_avg_pool2d", x, [between(1, 3), between(2, 5)])
    x = real(1, 1, between(2, 3), 3)
    size, factors = [([4, 5], None), (None, [1.7, 1.5]), ([1, 2], None)][turn]
    yield call("upsample_nearest2d.vec", x, size, factors)
    for corners in (False, True):
        yield call("upsample_bilinear2d.vec", x, size, corners, factors)


def reductions(turn: int) -> Iterator[Call]:
    def x() -> torch.Tensor:
        return real(2, between(2, 3), 2)

    dim, dims, keep = [-1, 0, -2][turn], [[-1], [0, 2], []][turn], [(), (True,), ()][turn]
    for op in ("sum.dim_IntList", "mean.dim", "amax", "amin"):
        yield call(op, x(), dims, *keep)
    for op in ("prod.dim_int", "argmax", "argmin", "max.dim", "min.dim"):
        yield call(op, x(), dim, *keep)
    for op in ("sum", "mean", "prod"):
        yield call(op, real(*shape(turn + 1, 8)), **({"dtype": torch.float64} if turn == 1 else {}))
    for op in ("max", "min", ["argmax", "argmin", "argmax"][turn]):
        yield call(op, real(*shape(turn + 1, 8)))
    yield call("var.dim", x(), dims or None, turn == 0, *keep)
    yield call("var.correction", x(), dims or None, **[{}, {"correction": 0, "keepdim": True}, {"correction": 2}][turn])
    for op in ("any", "all"):
        yield [call(op, mask(3)), call(f"{op}.dim", mask(3, 2), -1, True), call(f"{op}.dims", mask(2, 2, 2), [0])][turn]
    yield call("cumsum", whole(3, 2) if turn == 2 else x(), dim)
    if turn == 0:
        yield call("any.dims", mask(2, 3), [])
        yield call("var", x(), False)


def movement(turn: int) -> Iterator[Call]:
    a, b, c = 2, between(2, 3), 2
    x, dim = real(a, b, c), [-1, 0, -2][turn]
    flat, row = real(b, 3), real(1, b, 1)
    for op in ("alias_copy", "detach_copy", "lift_fresh_copy", "clone", "t_copy"):
        yield call(op, real(*shape(2, 6)))
    yield call("view_copy", flat, [[-1], [3, b], [1, -1, 3]][turn])
    yield [call("squeeze_copy.dim", row, -1), call("squeeze_copy.dims", row, [0, 2]), call("squeeze_copy", row)][turn]
    yield call("unsqueeze_copy", flat, dim)
    yield call("_to_copy", flat, dtype=[torch.int32, torch.bool, torch.float16][turn])
    yield call("dim_order_ops::_to_dim_order_copy", whole(4), dtype=[torch.float32, torch.int8, torch.bool][turn])
    yield call("permute_copy", x, [axis - 3 * between(0, 1) for axis in rng.sample(range(3), 3)])
    yield call("transpose_copy.int", x, dim, [0, 1, 2][turn])
    yield call("slice_copy.Tensor", real(4, 5), *[(), (-1, -4, 2**63 - 1, 2), (0, 1, -1)][turn])
    yield call("narrow_copy", x, dim, [1, -1, 0][turn], 1)
    yield call("select_copy.int", x, dim, between(-2, 1))
    yield call("split_with_sizes_copy", real(3, 3), [1, 2], *[(), (-1,), (0,)][turn])
    yield call("split_copy.Tensor", real(3, 3), 2, *[(), (-1,), (1,)][turn])
    yield call("unbind_copy.int", flat, *[(), (-1,), (1,)][turn])
    yield call("cat", [real(2, 2), real(2, turn) if turn else real(0), whole(2, 2)], *[(), (-1,), (1,)][turn])
    yield call("stack", [real(2, 2), real(2, 2)], *[(), (-1,), (1,)][turn])
    yield call("constant_pad_nd", flat, *[([1, 0],), ([0, 1, 1, 0], 0.5), ([-1, 1], -2)][turn])
    for kind in ("reflection", "replication"):
        yield call(f"{kind}_pad1d", real(1, 1, 4), [between(0, 3), between(-1, 2)])
        yield call(f"{kind}_pad2d", real(1, 2, 3), [between(0, 1) for _ in range(4)])
    yield call("repeat", real(2, 2), [[1, 2], [2, 1], [2, 1, 2]][turn])
    yield call("flip", x, [[-1], [0, 1], [1]][turn])
    yield call("pixel_shuffle", real(*[(1, 4, 2, 2), (8, 1, 2), (2, 4, 1, 2)][turn]), 2)
    for op in ("tril", "triu"):
        yield call(op, real(2, 2, 3), *[(), (1,), (-1,)][turn])
    yield call("expand_copy", real(b, 1), [[b, 2], [2, -1, 2], [1, b, 1]][turn])
    yield call("copy", flat, [real(3), whole(b, 1), real()][turn])
    yield call("fill.Tensor", flat, real()) if turn == 2 else call("fill.Scalar", flat, [0.1, 3][turn])
    yield call("full", shape(2, 6), [0.1, 7, True][turn])
    yield call("full_like", whole(3) if turn == 1 else flat, [0.1, 2.7, -math.inf][turn])
    yield call("scalar_tensor", [0.1, 3, -math.inf][turn])
    yield call("zeros", shape(turn + 1, 6))
    yield call("ones", shape(turn + 1, 6))
    yield call("arange", between(2, 6))
    yield call("arange.start_step", *[(0.5, 2, 0.3), (9, 1, -3), (2, 6)][turn])

    yield call("embedding", real(4, 2), whole(*shape(turn + 1, 6), low=0, high=3))
    i, j = whole(2, 1, low=-2, high=1), whole(2, low=-2, high=1)
    yield call("index.Tensor", x, [[i], [None, i, j], [i, None, j]][turn])
    yield call("index_select", x, dim, whole(3, low=0, high=1))
    places = [[torch.tensor([1, 0])], [None, torch.tensor([-1])], [torch.tensor([1, 1])]][turn]
    yield call("index_put", flat, places, real(*[(3,), (), (2, 3)][turn]), *[(), (), (True,)][turn])
    yield call("gather", x, dim, whole(2, 2, 1, low=0, high=1))
    if turn == 0:
        yield call("view_copy.dtype", flat, torch.int32)


def quantisation(turn: int) -> Iterator[Call]:
    def quantised(op: str, *args: Any) -> Call:
        return call(f"quantized_decomposed::{op}", *args)

    low, high, dtype = [(-128, 127, torch.int8), (0, 255, torch.uint8), (-8, 7, torch.int8)][turn]
    sizes, axis = [2, 3, 2], [0, 1, 2][turn]
    for op, x in (("quantize", real(*sizes)), ("dequantize", whole(*sizes, low=low, high=high, dtype=dtype))):
        yield quantised(f"{op}_per_tensor", x, 0.0173, between(0, 5), low, high, dtype)
        yield quantised(f"{op}_per_tensor.tensor", x, torch.tensor([0.0473]), whole(1, low=0), low, high, dtype)
        scales, zeros = real(sizes[axis], low=0) * 0.0371, whole(sizes[axis], low=0, high=5)
        yield quantised(f"{op}_per_channel", x, scales, zeros, axis, low, high, dtype)
        extra = [torch.float32] if op == "dequantize" else []
        yield quantised(f"{op}_per_token", x, real(2, 3, 1, low=0) * 0.0371, whole(2, 3, 1), low, high, dtype, *extra)
    yield quantised("choose_qparams.tensor", real(6, low=[-3, 0, -1][turn]), low, high, 1e-7, dtype)


def numbers(tensor: torch.Tensor, digits: int) -> list[Any]:
    rounded = [float(f"{value:.{digits}g}") for value in tensor.double().flatten().tolist()]
    return [int(value) if value.is_integer() and abs(value) < 1e15 else value for value in rounded]


def described(tensor: torch.Tensor, values: list[Any]) -> dict[str, Any]:
    return {"t": int(scalar_type_enum(tensor.dtype)), "s": list(tensor.shape), "v": values}


def stored(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return described(value, numbers(value, 9))
    if isinstance(value, torch.dtype):
        return int(scalar_type_enum(value))
    return [stored(item) for item in value] if isinstance(value, list) else value


def run(op: Any, named: dict[str, Any], dtype: torch.dtype) -> list[torch.Tensor]:
    def cast(value: Any) -> Any:
        return value.to(dtype) if isinstance(value, torch.Tensor) and value.is_floating_point() else value

    torch.set_default_dtype(dtype)
    try:
        return list(tree_leaves(op(**tree_map(cast, named))))
    finally:
        torch.set_default_dtype(torch.float32)


def out_schema(op: Any) -> Any:
    """The variant that a program calls; the op itself if it has none."""
    try:
        return to_out_variant(op)[0]._schema
    except (RuntimeError, AssertionError):
        name = op._schema.name.split("::")
        return getattr(getattr(getattr(torch.ops, name[0]), name[1]), "out", op)._schema


def main() -> None:
    variants: dict[str, Any] = {}
    cases = []
    for family in (elementwise, products, norms_and_pools, reductions, movement, quantisation):
        for turn in range(3):
            for name, args, kwargs in family(turn):
                space, _, rest = name.rpartition("::")
                base, _, overload = rest.partition(".")
                op = getattr(getattr(getattr(torch.ops, space or "aten"), base), overload or "default")
                full = f"{op._schema.name}.{overload or 'default'}"
                out = out_schema(op)
                variants[full] = {
                    "name": f"{out.name}.{out.overload_name}".rstrip("."),
                    "defaults": {a.name: stored(a.default_value) for a in out.arguments if not a.is_out},
                }
                named = dict(zip((a.name for a in op._schema.arguments), args)) | kwargs
                # The quantisation ops insist on float32, and a cast of bits depends on the dtype.
                single = family is quantisation or name == "view_copy.dtype"
                declared = run(op, named, torch.float32)
                exact = declared if single else run(op, named, torch.float64)
                case: dict[str, Any] = {
                    "op": full,
                    "args": {key: stored(value) for key, value in named.items()},
                    "results": [described(d, numbers(e, 10)) for d, e in zip(declared, exact)],
                }
                if single:
                    case["single"] = True
                elif declared[0].dtype == torch.float32 and family is not movement:
                    case["kernels"] = {
                        str(dtype).removeprefix("torch."): numbers(run(op, named, dtype)[0], DIGITS[dtype])
                        for dtype in (torch.float32, torch.float16, torch.bfloat16)
                    }
                cases.append(case)

    def lines(items: list[Any]) -> str:
        return ",\n".join(json.dumps(item, separators=(",", ":")) for item in items)

    path = Path(__file__).resolve().parent.parent / "data/ops/cases.json"
    table = lines([{"op": op, **variant} for op, variant in variants.items()])
    path.write_text(f'{{"variants":[\n{table}\n],"cases":[\n{lines(cases)}\n]}}\n')
    print(f"{len(cases)} cases, {path.stat().st_size} bytes")


if __name__ == "__main__":
    main()
