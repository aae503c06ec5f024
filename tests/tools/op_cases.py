"""Seeded calls of the ops that ExecuTorch has kernels for. Each family gives other arguments in each of three turns."""

import math
import random
from collections.abc import Iterator
from typing import Any

import torch

Call = tuple[str, tuple[Any, ...], dict[str, Any]]
rng = random.Random(1)
pick, between = rng.choice, rng.randint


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


def channels_last(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.contiguous(memory_format=torch.channels_last)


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
    yield call("round.decimals", x(), decimals=[1, 0, -1][turn])
    for op, low, high in (("asinh", -3, 3), ("acosh", 1, 4), ("atanh", -1, 1)):
        yield call(op, x(low, high))
    yield call("logit", x(0, 1), *[(), (0.2,), (1e-3,)][turn])
    for side in ("left", "right"):
        narrow = whole(4, low=-90, high=90, dtype=[torch.int64, torch.int8, torch.int32][turn])
        yield call(f"bitwise_{side}_shift.Tensor", narrow, whole(4, low=0, high=6, dtype=narrow.dtype))
        yield call(f"bitwise_{side}_shift.Tensor_Scalar", narrow, 3)
    yield call(f"bitwise_{['and', 'or', 'xor'][turn]}.Scalar", whole(4), 6)
    yield call("fmod.Scalar", x(), 0.7)
    yield call("div.Scalar_mode", x(), 0.7, rounding_mode=["floor", "trunc", None][turn])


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


def promotion(turn: int) -> Iterator[Call]:
    """Where PyTorch's rules for dtypes, or the limits of one, decide the result."""
    small = [torch.uint8, torch.int8, torch.int16][turn]
    ints = torch.tensor([0, 1, 44, 100, 127], dtype=small)
    for op in ("gt", "eq"):
        yield call(f"{op}.Scalar", ints, [300, -212, 44.5][turn])
        yield call(f"{op}.Tensor", ints, torch.tensor([300, -212, 65580][turn]))
    tenth = torch.tensor(0.1, dtype=torch.float16)
    yield call("le.Tensor", tenth, torch.tensor([0.1, 0.2], dtype=torch.bfloat16))
    yield [call("eq.Scalar", tenth, 0.1), call("ge.Tensor", torch.tensor([2049, 2051]), tenth * 20480)][turn % 2]
    yield call("maximum", ints, torch.tensor(300))
    yield call("where.self", mask(5), ints, torch.tensor(300))
    yield call("add.Scalar", ints, 200)
    yield call("neg", ints)
    yield call("pow.Tensor_Scalar", ints, 9)
    yield call("pow.Tensor_Tensor", torch.tensor([-1, 1, 2, 3, -2]), torch.tensor([-3, -2, -1, 4, 3]))
    yield call("mul.Tensor", *(whole(3, low=2**29, high=2**31 - 1, dtype=torch.int32) for _ in range(2)))
    large = torch.tensor([2**24 + 1, -(2**33) - 5, 7])
    for op in ("floor", "ceil", "trunc", "round", "neg", "abs", "relu")[turn::3]:
        yield call(op, large)
    yield call("_to_copy", whole(4, low=200, high=70000), dtype=small)
    for op in ("sum.dim_IntList", "prod.dim_int", "cumsum"):
        axis = [1] if op.startswith("sum") else 1
        yield call(op, real(2, 3, low=1), axis, dtype=[torch.int32, torch.int8, torch.int64][turn])
    yield call("sum.dim_IntList", whole(2, 4, low=60, high=120), [1], dtype=[torch.bool, small, torch.float32][turn])
    yield call("any.dims", whole(3, low=0, high=5, dtype=torch.uint8), [])
    endless = torch.tensor([math.inf, -math.inf])
    for op in ("remainder.Tensor", "fmod.Tensor", "floor_divide", "div.Tensor")[turn::3]:
        yield call(op, torch.tensor([[2.5], [-2.5], [0.0]]), endless)
    yield call("div.Tensor_mode", torch.tensor([[2.5], [-2.5]]), endless, rounding_mode=["floor", "trunc", None][turn])
    yield call("pow.Tensor_Scalar", torch.tensor([-math.inf, -2, 0, 4]), [0.5, -0.5, 3][turn])
    yield call(["rsqrt", "log", "reciprocal"][turn], torch.tensor([0.0, 4.0]))
    yield call(["maximum", "minimum", "maximum"][turn], torch.tensor([math.nan, 1.0]), torch.tensor([2.0, math.nan]))
    yield call(["amax", "amin", "max"][turn], torch.tensor([1.0, math.nan, 2.0]))
    yield call(["_softmax", "_log_softmax", "_softmax"][turn], real(3) + [100, 100, -120][turn], 0, False)
    yield call("_adaptive_avg_pool2d", real(1, 1, 5), [1, turn + 2])


def resampling(turn: int) -> Iterator[Call]:
    x = real(1, 1, 3, 4)
    for op in ("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"):
        yield call(op, real(1, 1, 5, 6), *[([2, 3], False), ([3, 7], True), ([5, 2], False, 1.1, 0.4)][turn])
    # The size stays or doubles, though the factor is not 1 or 2.
    factors = [[1.2, 2.2], [2.3, 1.2], [1.2, 1.2]][turn]
    yield call("upsample_nearest2d.vec", x, None, factors)
    yield call("upsample_bilinear2d.vec", x, None, False, factors)
    if turn == 0:
        wide = torch.arange(66.0).reshape(1, 1, 1, 66)
        yield call("upsample_nearest2d.vec", wide, None, [1.0, 2.01])
        yield call("_upsample_bilinear2d_aa", whole(1, 1, 4, 5, low=0, high=255, dtype=torch.uint8), [2, 3], False)
    for padding in range(3):
        yield call("grid_sampler_2d", x, real(1, 2, 2, 2, low=-2, high=2), turn, padding, (turn + padding) % 2 == 0)


def ordering(turn: int) -> Iterator[Call]:
    x, dim = real(3, 4), [-1, 0, 1][turn]
    yield call("topk", x, 2, *[(), (0, False), (1, True, True)][turn])
    for op in ("cummin", "cummax"):
        yield call(op, x, dim)
    bounds = torch.tensor([-1.0, 0.5, 0.5, 2.0])
    yield call("bucketize.Tensor", torch.tensor([-2, -1, 0.5, 1, 2, math.nan]), bounds, right=turn == 1)
    yield call("bucketize.Scalar", [0.5, 2, -7][turn], bounds, right=turn == 0, out_int32=turn == 1)
    options: Any = [{}, {"correction": 0}, {"keepdim": True}][turn]
    yield call("var_mean.correction", x, [[1], [0, 1], None][turn], **options)
    yield call("_cdist_forward", real(2, 2, 3), real(*[(2, 2, 3), (1, 3, 3), (2, 3)][turn]), [2, 1.5, 0][turn], None)
    yield call("_pdist_forward", real(3, 2), [2, 1, math.inf][turn])
    yield call("_fft_r2c", real(3, 4), [[1], [0], [0, 1]][turn], turn, turn != 1)
    spectrum = torch.fft.rfft2(real(3, 4))
    yield call("_fft_c2r", spectrum, [[1], [0, 1], [1]][turn], 2 - turn, [4, 4, 5][turn])
    yield call("view_as_real_copy", spectrum[turn])
    yield call("_conj_physical", spectrum[turn])


def scattering(turn: int) -> Iterator[Call]:
    x, dim = real(3, 3), [-1, 0, 1][turn]
    distinct = torch.tensor([[2, 0], [1, 2]])
    yield call("scatter.src", x, dim, distinct, real(2, 3))
    yield call("scatter.value", whole(3, 3) if turn == 1 else x, dim, distinct, 2.5)
    yield call("scatter_add", x, dim, whole(3, 3, low=0, high=1), real(3, 3))
    yield call("select_scatter", x, real(3), dim, between(-3, 2))
    yield call("slice_scatter", x, *[(real(3, 2), 1, 0, 3, 2), (real(1, 3), 0, -1), (real(3, 1), -1, 1, 2)][turn])
    some = torch.tensor([[True, False, True], [False, False, True], [True, True, False]])
    yield call("masked_scatter", [x[0], x, x][turn], [some, some[0], some[:, :1]][turn], real(6))
    yield call("masked_select", [x, x, x[0]][turn], [some, some[0], some][turn])
    yield call("index.Tensor", real(3, 3, 2), [[some], [None, some[0]], [some[0], torch.tensor([0, 1])]][turn])
    yield call("index_put", x, [[some], [None, some[0]], [some[2]]][turn], real(1), turn == 2)
    yield call("nonzero", [some, whole(4, low=0, high=1), real(2, 1, 2)][turn])
    yield call("repeat_interleave.Tensor", whole(3, low=0, high=3))
    yield call("roll", x, *[([1],), ([-1, 4], [0, 1]), ([2], [-1])][turn])
    yield call("diagonal_copy", real(2, 3, 2), *[(), (1, 2, 1), (-1, -2, 0)][turn])
    yield call("unfold_copy", real(2, 5), *[(1, 2, 2), (0, 1, 1), (-1, 3, 1)][turn])
    yield call("as_strided_copy", x, *[([2, 2], [1, 2]), ([3], [3], 1), ([2, 2], [0, 4], 2)][turn])
    yield call("pixel_unshuffle", real(*[(1, 1, 4, 2), (2, 2, 4), (2, 2, 2, 2)][turn]), 2)
    for kind in ("reflection", "replication"):
        yield call(
            f"{kind}_pad3d", real(1, 2, 2, 2), [[1, 0, 0, 0, 0, 1], [0, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 0]][turn]
        )
    yield call("dim_order_ops::_clone_dim_order", x)
    yield call(f"et_copy::_{['h2d', 'd2h', 'h2d'][turn]}_copy", x[0])
    if turn == 0:
        yield call("as_strided_copy", channels_last(real(1, 2, 2, 2)), [3], [2], 1)


def gradients(turn: int) -> Iterator[Call]:
    x, window = real(1, 2, 3, 3), ([2, 2], [1, 1], [turn % 2, 0], [1, 1], False)
    pooled, indices = torch.ops.aten.max_pool2d_with_indices(x, *window)
    yield call("max_pool2d_with_indices_backward", real(*pooled.shape), x, *window, indices)
    groups, transposed = [1, 2, 2][turn], turn == 2
    x, weight = real(2, 2, 3, 2), real(2, 2 // groups, 2, 1)
    layout = ([[1, 1], [2, 1], [2, 1]][turn], [turn % 2, 0], [[2, 1], [1, 1], [1, 1]][turn], transposed, [0, 0], groups)
    result = torch.ops.aten.convolution(x, weight, None, *layout)
    yield call("convolution_backward", real(*result.shape), x, weight, [2], *layout, [True, True, True])
    yield call("_native_batch_norm_legit", x, real(2), None, real(2), real(2, low=0), turn == 1, 0.1, 1e-2)
