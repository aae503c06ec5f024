"""PyTorch's common ops in plain NumPy, for reproduce.py. Floats are float64 throughout, and integers int64."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = Any
Shape = tuple[int, ...]

NAMESPACES = ("", "aten", "dim_order_ops", "executorch_prim", "quantized_decomposed", "torchao")
SMALL_RESIZE = 128  # rows and columns together


class NotComputed(Exception):
    """NumPy cannot give the result here. The message is a clause that says why."""


@dataclass
class Call:
    """One op's arguments under their names in PyTorch's schema, and the shapes of its results."""

    arguments: dict[str, Any]
    shapes: list[Shape]
    dtypes: dict[str, str]  # of the tensors among the arguments, and of the first result as "out"

    @property
    def x(self) -> Array:
        return next(iter(self.arguments.values()))

    @property
    def shape(self) -> Shape:
        return self.shapes[0]

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    def get(self, name: str, default: Any = None) -> Any:
        value = self.arguments.get(name)
        return default if value is None else value

    def per_axis(self, name: str, count: int, default: Any) -> list[int]:
        values = np.atleast_1d(self.get(name, [])).tolist() or np.atleast_1d(default).tolist()
        return [int(value) for value in (values * count)[:count]]

    def axes(self) -> Shape | None:
        """Those that a reduction runs over. None stands for all."""
        return tuple(np.atleast_1d(self.get("dim", [])).tolist()) or None


def by_channel(values: Array, rank: int) -> Array:
    return np.reshape(values, (-1,) + (1,) * (rank - 2))


def windows(kernel: Sequence[int], stride: list[int], dilation: list[int], sizes: Shape) -> Iterator[tuple[Any, Any]]:
    """Each position in a kernel, with the index of the elements that it meets as the kernel slides."""
    for tap in np.ndindex(*kernel):
        starts = [offset * gap for offset, gap in zip(tap, dilation)]
        slices = [slice(start, start + (size - 1) * step + 1, step) for start, size, step in zip(starts, sizes, stride)]
        yield (..., *tap), (..., *slices)


def padded(x: Array, margins: Sequence[tuple[int, int]], value: float = 0) -> Array:
    """Pads the last axes."""
    return np.pad(x, [(0, 0)] * (x.ndim - len(margins)) + list(margins), constant_values=value)


def convolution(call: Call, transposed: bool = False) -> Array:
    weight = call["weight"]
    kernel = weight.shape[2:]
    rank = len(kernel)
    stride = call.per_axis("stride", rank, 1)
    padding = call.per_axis("padding", rank, 0)
    dilation = call.per_axis("dilation", rank, 1)
    groups = call.get("groups", 1)
    sizes = call.shape[-rank:]
    weight = weight.reshape(groups, -1, *weight.shape[1:])
    if transposed or call.get("transposed"):
        x = call.x.reshape(-1, groups, weight.shape[1], *call.x.shape[-rank:])
        whole = np.zeros((len(x), groups, weight.shape[2], *(size + 2 * pad for size, pad in zip(sizes, padding))))
        for tap, met in windows(kernel, stride, dilation, x.shape[3:]):
            whole[met] += np.einsum("ngi...,gio->ngo...", x, weight[tap])
        result = whole[(..., *(slice(pad, pad + size) for size, pad in zip(sizes, padding)))]
    else:
        x = call.x.reshape(-1, groups, weight.shape[2], *call.x.shape[-rank:])
        x = padded(x, [(pad, pad) for pad in padding])
        result = np.zeros((len(x), groups, weight.shape[1], math.prod(sizes)))
        for tap, met in windows(kernel, stride, dilation, sizes):
            result += weight[tap] @ x[met].reshape(*x.shape[:3], -1)
    return result.reshape(len(x), -1, *sizes) + by_channel(call.get("bias", 0), rank + 2)


def pooled(call: Call, rank: int, x: Array, padding_value: float, beyond: float) -> list[Array]:
    """What each position of a pool's window meets. With ceil_mode, a window may reach beyond the padding."""
    kernel = call.per_axis("kernel_size", rank, 1)
    stride = call.per_axis("stride", rank, kernel)
    x = padded(x, [(pad, pad) for pad in call.per_axis("padding", rank, 0)], padding_value)
    x = padded(x, [(0, step) for step in stride], beyond)
    return [x[met] for _, met in windows(kernel, stride, call.per_axis("dilation", rank, 1), call.shape[-rank:])]


def max_pool(call: Call, rank: int) -> Array:
    return np.max(pooled(call, rank, call.x.astype(float), -math.inf, -math.inf), axis=0)


def average_pool(call: Call, rank: int) -> Array:
    counts = sum(pooled(call, rank, np.ones(call.x.shape[-rank:]), float(call.get("count_include_pad", True)), 0))
    return sum(pooled(call, rank, call.x, 0, 0)) / call.get("divisor_override", counts)


def adaptive_average_pool(call: Call) -> Array:
    x = call.x
    for axis, (old, new) in enumerate(zip(x.shape, call.shape)):
        if old != new:
            spans = [range(i * old // new, -(-(i + 1) * old // new)) for i in range(new)]
            x = np.stack([np.take(x, span, axis).mean(axis) for span in spans], axis)
    return x


def resize(call: Call, bilinear: bool) -> Array:
    x = call.x
    factors = call.get("scale_factors") or [call.get("scales_h"), call.get("scales_w")]
    for axis, factor in zip((2, 3), factors):
        old, new = x.shape[axis], call.shape[axis]
        scale = 1 / factor if factor and old != new else old / new
        places = np.arange(new)
        if not bilinear:
            # PyTorch works the index out in float32, and for a small result ignores a factor that doubles a size.
            scale = 0.5 if new == 2 * old and sum(call.shape[2:]) <= SMALL_RESIZE else scale
            nearest = (places.astype(np.float32) * np.float32(scale)).astype(int)
            x = np.take(x, np.minimum(nearest, old - 1), axis)
            continue
        source = np.linspace(0, old - 1, new) if call.get("align_corners") else (places + 0.5) * scale - 0.5
        source = np.clip(source, 0, old - 1)
        low = source.astype(int)
        share = (source - low).reshape((-1,) + (1,) * (3 - axis))
        x = np.take(x, low, axis) * (1 - share) + np.take(x, np.minimum(low + 1, old - 1), axis) * share
    return x


def standardised(rows: Array, eps: float) -> list[Array]:
    """Each row with a mean of 0 and a variance of 1; its mean; and the inverse of its deviation."""
    mean = rows.mean(-1, keepdims=True)
    inverse = 1 / np.sqrt(rows.var(-1, keepdims=True) + eps)
    return [(rows - mean) * inverse, mean, inverse]


def scaled_by_channel(call: Call, x: Array) -> Array:
    return x * by_channel(call.get("weight", 1), x.ndim) + by_channel(call.get("bias", 0), x.ndim)


def layer_norm(call: Call) -> list[Array]:
    rows = call.x.reshape(-1, int(np.prod(call["normalized_shape"])))
    result, *statistics = standardised(rows, call.get("eps", 1e-5))
    return [result.reshape(call.shape) * call.get("weight", 1) + call.get("bias", 0), *statistics]


def rms_norm(call: Call) -> Array:
    rows = call.x.reshape(-1, int(np.prod(call["normalized_shape"])))
    result = rows / np.sqrt((rows**2).mean(-1, keepdims=True) + call.get("eps", np.finfo(np.float32).eps))
    return result.reshape(call.shape) * call.get("weight", 1)


def group_norm(call: Call) -> list[Array]:
    rows = call.x.reshape(len(call.x) * call.get("group", call.get("num_groups")), -1)
    result, *statistics = standardised(rows, call.get("eps", 1e-5))
    return [scaled_by_channel(call, result.reshape(call.shape)), *statistics]


def batch_norm(call: Call) -> Array:
    if call.get("training"):
        raise NotComputed("a batch norm is in training mode")
    mean = by_channel(call["running_mean"], call.x.ndim)
    variance = by_channel(call["running_var"], call.x.ndim)
    return scaled_by_channel(call, (call.x - mean) / np.sqrt(variance + call.get("eps", 1e-5)))


def log_softmax(x: Array, axis: int) -> Array:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def attention(call: Call) -> Array:
    query, key, value = call.x, call["key"], call["value"]
    if call.get("enable_gqa"):
        key, value = (np.repeat(part, query.shape[-3] // part.shape[-3], -3) for part in (key, value))
    scores = query @ key.swapaxes(-1, -2) * call.get("scale", query.shape[-1] ** -0.5)
    mask = np.tri(*scores.shape[-2:], dtype=bool) if call.get("is_causal") else call.get("attn_mask", np.zeros(1))
    scores = np.where(mask, scores, -math.inf) if mask.dtype == bool else scores + mask
    return np.exp(log_softmax(scores, -1)) @ value


def sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


erf = np.vectorize(math.erf, otypes=[float])


def gelu(call: Call) -> Array:
    x = call.x
    if call.get("approximate") == "tanh":
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + erf(x / math.sqrt(2))) / 2


def elu(call: Call) -> Array:
    below = call.get("alpha", 1) * np.expm1(call.x * call.get("input_scale", 1))
    return call.get("scale", 1) * np.where(call.x > 0, call.x, below)


def clamp(x: Array, low: Any, high: Any) -> Array:
    return np.minimum(np.maximum(x, low), high)


def divide(call: Call) -> Array:
    mode = call.get("rounding_mode")
    if mode == "floor":
        return np.floor_divide(call.x, call["other"])
    quotient = np.true_divide(call.x, call["other"])
    return np.trunc(quotient) if mode == "trunc" else quotient


def scales_of(call: Call, block: Sequence[int]) -> list[Array]:
    """The scale and the zero point of each element, from those of the blocks of that size."""
    counts = [size // min(side, size) for size, side in zip(call.x.shape, block)]
    spread = []
    for given in (call.get("scales", call.get("scale")), call.get("zero_points", call.get("zero_point", 0))):
        values = np.asarray(given, dtype=float)
        values = values.reshape(counts if values.size > 1 else [1] * len(counts))
        for axis, count in enumerate(values.shape):
            if count > 1:
                values = np.repeat(values, call.x.shape[axis] // count, axis)
        spread.append(values)
    return spread


def quantise(call: Call, block: Sequence[int]) -> Array:
    scale, zero = scales_of(call, block)
    return clamp(np.rint(call.x / scale) + zero, call["quant_min"], call["quant_max"])


def dequantise(call: Call, block: Sequence[int]) -> Array:
    scale, zero = scales_of(call, block)
    return (call.x - zero) * scale


def cut(call: Call) -> Array:
    index = [slice(None)] * call.x.ndim
    index[call.get("dim", 0)] = slice(call.get("start"), call.get("end"), call.get("step", 1))
    return call.x[tuple(index)]


def split(call: Call) -> list[Array]:
    axis = call.get("dim", 0)
    return list(np.split(call.x, np.cumsum([shape[axis] for shape in call.shapes])[:-1], axis))


def constant_pad(call: Call) -> Array:
    amounts = call["pad"]
    return padded(call.x, list(zip(amounts[::2], amounts[1::2]))[::-1], call.get("value", 0))


def variance(call: Call) -> Array:
    return np.var(call.x, call.axes(), ddof=call.get("correction", int(call.get("unbiased", True))))


def add_product(call: Call, left: str, right: str) -> Array:
    beta = call.get("beta", 1)
    return call.get("alpha", 1) * (call[left] @ call[right]) + (beta * call.x if beta else 0)


def unary(function: Callable[[Array], Array]) -> Callable[[Call], Array]:
    return lambda call: function(call.x)


def binary(function: Callable[[Array, Array], Array]) -> Callable[[Call], Array]:
    return lambda call: function(call.x, call["other"])


def comparison(function: Callable[[Array, Array], Array]) -> Callable[[Call], Array]:
    """PyTorch first brings both operands into one dtype, which can change the answer."""

    def compare(call: Call) -> Array:
        dtype, other = call.dtypes["self"], call["other"]
        if call.dtypes.get("other", dtype) != dtype or (dtype == "bfloat16" and "other" not in call.dtypes):
            raise NotComputed("the operands of a comparison have different dtypes")
        if "other" not in call.dtypes and ("float" in dtype or (dtype != "bool" and isinstance(other, int))):
            other = np.array(other).astype(dtype)
        return function(call.x, other)

    return compare


def summands(call: Call) -> Array:
    return call.x if "float" in call.dtypes["out"] or call.x.dtype.kind != "f" else np.trunc(call.x)


def power(call: Call) -> Array:
    exponent = call["exponent"]
    # PyTorch takes a root for these two, which differs at minus infinity.
    if isinstance(exponent, float) and abs(exponent) == 0.5:
        return np.sqrt(call.x) ** np.sign(exponent)
    return np.float_power(call.x, exponent) if "float" in call.dtypes["out"] else np.power(call.x, exponent)


def given(function: Callable[..., Array], argument: Any) -> Callable[[Call], Array]:
    return lambda call: function(call, argument)


def in_blocks(function: Callable[..., Array], block_of: Callable[[Call], Any]) -> Callable[[Call], Array]:
    return lambda call: function(call, block_of(call))


# The size of the block of elements that share one scale, by the ending of a quantiser's name.
BLOCKS: dict[str, Callable[[Call], Any]] = {
    "per_tensor": lambda c: c.x.shape,
    "per_channel": lambda c: [1 if axis == c["axis"] % c.x.ndim else size for axis, size in enumerate(c.x.shape)],
    "per_token": lambda c: [1] * (c.x.ndim - 1) + [c.x.shape[-1]],
    "per_channel_group": lambda c: [1] * (c.x.ndim - 1) + [c["group_size"]],
    "affine": lambda c: c["block_size"],
}

AS_IN_NUMPY = "abs ceil cos cosh exp expm1 floor isinf isnan log log10 log1p log2 logical_not sign sin sinh sqrt square"

# A key holds names that are separated by spaces. The caller gives each result its shape and dtype.
ROWS: dict[str, Callable[[Call], Any]] = {
    **{name: unary(getattr(np, name)) for name in f"{AS_IN_NUMPY} tan tanh trunc".split()},
    **{name: binary(getattr(np, name)) for name in ("floor_divide", "fmod", "remainder")},
    **{name: binary(getattr(np, name)) for name in ("logical_and", "logical_or", "logical_xor")},
    **{f"quantize_{ending}": in_blocks(quantise, block) for ending, block in BLOCKS.items()},
    **{f"dequantize_{ending}": in_blocks(dequantise, block) for ending, block in BLOCKS.items()},
    **{f"max_pool{rank}d": given(max_pool, rank) for rank in (1, 2, 3)},
    **{f"max_pool{rank}d_with_indices": given(max_pool, rank) for rank in (2, 3)},
    **{f"avg_pool{rank}d": given(average_pool, rank) for rank in (1, 2, 3)},
    "_adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d": adaptive_average_pool,
    "convolution conv1d conv2d conv3d": convolution,
    "conv_transpose1d conv_transpose2d conv_transpose3d": given(convolution, True),
    "upsample_nearest2d": given(resize, False),
    "upsample_bilinear2d": given(resize, True),
    "linear": lambda c: c.x @ c["weight"].T + c.get("bias", 0),
    "mm bmm matmul": lambda c: c.x @ c.get("mat2", c.get("other")),
    "addmm": lambda c: add_product(c, "mat1", "mat2"),
    "baddbmm": lambda c: add_product(c, "batch1", "batch2"),
    "scaled_dot_product_attention": attention,
    "native_layer_norm layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "native_group_norm group_norm": group_norm,
    "_native_batch_norm_legit_no_training _native_batch_norm_legit native_batch_norm batch_norm": batch_norm,
    "_softmax softmax": lambda c: np.exp(log_softmax(c.x, c["dim"])),
    "_log_softmax log_softmax": lambda c: log_softmax(c.x, c["dim"]),
    "relu": lambda c: np.maximum(c.x, 0),
    "relu6": lambda c: clamp(c.x, 0, 6),
    "hardtanh": lambda c: clamp(c.x, c.get("min_val", -1), c.get("max_val", 1)),
    "clamp clamp_min clamp_max": lambda c: clamp(c.x, c.get("min", -math.inf), c.get("max", math.inf)),
    "leaky_relu": lambda c: np.where(c.x > 0, c.x, c.x * c.get("negative_slope", 0.01)),
    "prelu": lambda c: np.where(c.x > 0, c.x, c.x * by_channel(c["weight"], c.x.ndim)),
    "sigmoid": unary(sigmoid),
    "silu": lambda c: c.x * sigmoid(c.x),
    "hardsigmoid": lambda c: clamp(c.x + 3, 0, 6) / 6,
    "hardswish": lambda c: c.x * clamp(c.x + 3, 0, 6) / 6,
    "mish": lambda c: c.x * np.tanh(np.logaddexp(0, c.x)),
    "gelu": gelu,
    "elu": elu,
    "erf": unary(erf),
    "neg": unary(np.negative),
    "round": lambda c: np.round(c.x, c.get("decimals", 0)),
    "rsqrt": lambda c: 1 / np.sqrt(c.x),
    "reciprocal": lambda c: 1 / c.x,
    "add": lambda c: c.x + c.get("alpha", 1) * c["other"],
    "sub": lambda c: c.x - c.get("alpha", 1) * c["other"],
    "rsub": lambda c: c["other"] - c.get("alpha", 1) * c.x,
    "mul": binary(np.multiply),
    "div": divide,
    "pow": power,
    "maximum": comparison(np.maximum),
    "minimum": comparison(np.minimum),
    "eq": comparison(np.equal),
    "ne": comparison(np.not_equal),
    "lt": comparison(np.less),
    "le": comparison(np.less_equal),
    "gt": comparison(np.greater),
    "ge": comparison(np.greater_equal),
    "where": lambda c: np.where(c.x, c["self"], c["other"]),
    "masked_fill": lambda c: np.where(c["mask"], c["value"], c.x),
    "mean": lambda c: np.mean(c.x, c.axes()),
    "sum": lambda c: np.sum(summands(c), c.axes()),
    "amax": lambda c: np.max(c.x, c.axes()),
    "amin": lambda c: np.min(c.x, c.axes()),
    "any": lambda c: np.any(c.x, c.axes()),
    "var": variance,
    "argmax": lambda c: np.argmax(c.x, c.get("dim")),
    "cumsum": lambda c: np.cumsum(summands(c), c["dim"]),
    "view_copy view reshape flatten squeeze_copy unsqueeze_copy alias_copy clone contiguous _to_copy": lambda c: c.x,
    "permute_copy permute": lambda c: np.transpose(c.x, c["dims"]),
    "transpose_copy t_copy": lambda c: np.swapaxes(c.x, c.get("dim0", 0), c.get("dim1", -1)),
    "expand_copy": lambda c: np.broadcast_to(c.x, c.shape),
    "repeat": lambda c: np.tile(c.x, c["repeats"]),
    "slice_copy": cut,
    "select_copy": lambda c: np.take(c.x, c["index"], c["dim"]),
    "split_with_sizes_copy split_copy": split,
    "cat": lambda c: np.concatenate([part for part in c.x if part.size], c.get("dim", 0)),
    "stack": lambda c: np.stack(c.x, c.get("dim", 0)),
    "flip": lambda c: np.flip(c.x, tuple(c["dims"])),
    "constant_pad_nd": constant_pad,
    "embedding": lambda c: c.x[c["indices"]],
    "index_select": lambda c: np.take(c.x, c["index"], c["dim"]),
    "full full_like": lambda c: np.full(c.shape, c["fill_value"]),
    "scalar_tensor": lambda c: np.asarray(c.x),
}

OPS = {name: function for names, function in ROWS.items() for name in names.split()}


def numpy_version_of(name: str, base: str) -> Callable[[Call], Any]:
    """`name` is an op's whole name, such as aten::add.out, and `base` its key in OPS."""
    casts_bits = base.startswith("view") and ".dtype" in name
    if base not in OPS or name.rpartition("::")[0] not in NAMESPACES or casts_bits:
        raise NotComputed(f"this script has no NumPy version of {name}")
    return OPS[base]
