"""Shows the fault that etscope found, with NumPy alone.

    python3 reproduce.py [OUTPUT.npy]

op.json lists the ops, with their arguments, and the tensors that lie beside this file. This computes the ops in
float64, and holds the device's output against the result. Name another output to test a mended kernel.

It exits with 1 if the fault shows, with 0 if it does not, and with 2 if these tensors cannot tell.
"""

from __future__ import annotations

import json
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy_ops import Array, Call, NotComputed, numpy_version_of

HERE = Path(__file__).resolve().parent
NO_FAULT, FAULT, CANNOT_TELL = 0, 1, 2
# What NumPy raises for arguments that an op here was not written for.
UNKNOWN_FORM = (AttributeError, IndexError, KeyError, StopIteration, TypeError, ValueError)

# Limits on an element's error, in standard deviations of what rounding adds to it. They are those of etscope's replay.
WORST_LIMIT = 8
RMS_LIMIT = 2
MEAN_LIMIT = 0.5
SAMPLED_MARGIN = 1.5  # for several ops, whose rounding was estimated from a few noisy passes
# A quantiser is unsound if a range that fits its values has one bit's worth less noise, or if it turns many into 0.
BIT_DB = 6
MANY = 0.25

SIGNIFICANT_BITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}
LARGEST = {"float16": 65504.0, "bfloat16": 3.39e38, "float32": 3.4e38}
SHOWN_ELEMENTS = 5
SHOWN_OPS = 12


def say(text: str = "") -> None:
    """Prints a line. Names come from the model's files, so no control character in them reaches the terminal."""
    print("".join(letter if letter.isprintable() else "?" for letter in text))


def widened(array: Array) -> Array:
    return array if array.dtype == bool else array.astype(np.float64 if array.dtype.kind == "f" else np.int64)


def load(name: str | None) -> Array:
    return None if name is None else widened(np.load(HERE / Path(name).name, allow_pickle=False))


def in_dtype(array: Array, dtype: str) -> Array:
    """Integers wrap around as their dtype does. Floats are not rounded."""
    return array.astype(np.float64) if "float" in dtype else widened(array.astype(dtype))


def snr_of(right: Array, actual: Array) -> float:
    return float(10 * np.log10(np.sum(right**2) / np.sum((actual - right) ** 2)))


class Case:
    """What op.json describes."""

    def __init__(self, description: dict[str, Any]) -> None:
        self.description = description
        self.tensors = {tensor["name"]: tensor for tensor in description["tensors"]}
        self.output = self.tensors.get(description["output"], {"file": None, "simulated": False})
        self.values: dict[str, Array] = {}

    def value(self, name: str | None) -> Array:
        if name is None or name in self.values:
            return self.values.get(name or "")
        tensor = self.tensors[name]
        if tensor["role"] not in ("input", "weight") or tensor["file"] is None:
            raise NotComputed(f"the values of {name} are not known")
        return load(tensor["file"])

    def argument(self, argument: dict[str, Any]) -> Any:
        if "tensors" in argument:
            return [self.value(name) for name in argument["tensors"]]
        if "tensor" in argument:
            return self.value(argument["tensor"])
        if argument.get("unknown"):
            raise NotComputed(f"the argument {argument['name']} was not recorded")
        value = argument["value"]
        return float(value) if value in ("inf", "-inf", "nan") else value

    def call_of(self, op: dict[str, Any]) -> Call:
        arguments = {argument["name"]: self.argument(argument) for argument in op["arguments"]}
        named = {each["name"]: each["tensor"] for each in op["arguments"] if each.get("tensor")}
        dtypes = {key: self.tensors[name]["dtype"] for key, name in {**named, "out": op["outputs"][0]}.items()}
        return Call(arguments, [tuple(self.tensors[name]["shape"]) for name in op["outputs"]], dtypes)

    def compute(self) -> Array:
        """The output as NumPy gives it."""
        if self.description["why_not_computed"]:
            raise NotComputed(self.description["why_not_computed"])
        ops = self.description["ops"]
        for op, function in zip(ops, [numpy_version_of(op["name"], op["op"]) for op in ops]):
            try:
                results = function(self.call_of(op))
                for name, result in zip(op["outputs"], results if isinstance(results, list) else [results]):
                    tensor = self.tensors[name]
                    self.values[name] = in_dtype(np.asarray(result), tensor["dtype"]).reshape(tensor["shape"])
            except UNKNOWN_FORM as error:
                raise NotComputed(f"this script does not know this form of {op['name']} ({error!r})") from error
        return self.value(self.output["name"])

    def steps(self) -> tuple[Array, Array]:
        """The scale and the zero point of each element of the output."""
        parameters = self.description["quantisation"]
        if parameters is None:
            return 1.0, 0.0
        shape = self.output["shape"]
        groups = np.arange(math.prod(shape)).reshape(shape) // parameters["period"] % len(parameters["scales"])
        return np.array(parameters["scales"])[groups], np.array(parameters["zero_points"])[groups]

    def real(self, stored: Array) -> Array:
        scale, zero = self.steps()
        return (stored - zero) * scale


@dataclass
class Difference:
    right: Array
    actual: Array
    error: Array  # 0 where an element has no single right value, and infinite for a NaN that should not be
    beyond: Array  # the elements that are wrong by themselves
    limit: str
    pattern: str = ""  # what is wrong with the errors as a whole
    unjudged: int = 0  # elements that have no single right value

    def is_fault(self) -> bool:
        return bool(self.beyond.any() or self.pattern)


def errors_of(right: Array, actual: Array) -> Array:
    same = (right == actual) | (np.isnan(right) & np.isnan(actual))
    return np.where(same, 0, np.where(np.isnan(actual - right), math.inf, actual - right))


def against_tolerance(case: Case, right: Array, actual: Array) -> Difference:
    rtol, atol = (float(case.description["tolerance"][name]) for name in ("rtol", "atol"))
    error = errors_of(right, actual)
    beyond = np.isinf(error) | (np.abs(error) > atol + rtol * np.abs(right))
    return Difference(right, actual, error, beyond, f"rtol {rtol:g} and atol {atol:g}")


def significant_bits(values: Array) -> int:
    used = int(np.bitwise_or.reduce(values[np.isfinite(values)].view(np.uint64))) | 1 << 52
    return 54 - (used & -used).bit_length()


def against_rounding(case: Case, right: Array, actual: Array) -> Difference:
    """Holds each error against what a correct kernel may add to that element, which rounding.npy gives."""
    rounding = case.description["rounding"]
    margin = SAMPLED_MARGIN if rounding["sampled"] else 1
    noise = load(rounding["file"]) * case.steps()[0]
    overflows = np.abs(right) + WORST_LIMIT * noise > LARGEST.get(case.output["dtype"], math.inf)
    excused = np.isnan(right) | (np.isinf(noise) & ~np.isnan(actual)) | (overflows & (actual == right * math.inf))
    error = np.where(excused, 0, errors_of(right, actual))
    deviations = np.where(error == 0, 0, np.where(np.isinf(error), error, error / noise))
    result = Difference(right, actual, error, np.abs(deviations) > WORST_LIMIT * margin, "rounding")
    result.unjudged = int(np.sum(excused & (errors_of(right, actual) != 0)))
    counts = ~excused & np.isfinite(right) & (noise > 0)
    if result.beyond.any() or not counts.any():
        return result

    # No element stands out, but together they may.
    sample = deviations[counts]
    rms = math.sqrt(np.mean(sample**2))
    chance = 1 / math.sqrt(min(len(np.unique(actual[counts])), 1024))
    lean = max(abs(np.mean(sample)), abs(np.mean(sample * np.sign(right[counts]))))
    bits = significant_bits(actual)
    if rms > margin and chance < 0.2 and bits + 3 <= SIGNIFICANT_BITS.get(case.output["dtype"], 0):
        result.pattern = f"The values keep only {bits} significant bits, too few for {case.output['dtype']}."
    elif rms > RMS_LIMIT * margin * (1 + 2 * chance):
        result.pattern = f"As a whole, the errors are {rms:.1f} times what rounding gives."
    elif rounding["independent"] and lean > MEAN_LIMIT + 4 * chance:
        result.pattern = "The errors lean one way, which those of rounding do not."
    return result


def where(marked: Array) -> str:
    """The indices along each axis at which any element is marked, if that is not all of them."""
    places = []
    for axis, size in enumerate(marked.shape):
        found = np.flatnonzero(np.moveaxis(marked, axis, 0).reshape(size, -1).any(1))
        runs = np.split(found, np.flatnonzero(np.diff(found) > 1) + 1)
        spans = [f"{run[0]}" if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs[:SHOWN_ELEMENTS]]
        if len(found) < size:
            more = f" and more, {len(found)} in all" if len(runs) > len(spans) else ""
            places.append(f"axis {axis} at {', '.join(spans)}{more} (of {size})")
    return "; ".join(places) or "throughout the tensor"


def show_worst(right: Array, actual: Array, error: Array, headings: tuple[str, str]) -> None:
    say(f"  {'index':<22}{headings[0]:>16}{headings[1]:>16}{'error':>14}")
    for position in np.argsort(-np.abs(error), axis=None, kind="stable")[:SHOWN_ELEMENTS]:
        index = np.unravel_index(position, error.shape)
        if error[index] != 0:
            place = str([int(each) for each in index])
            say(f"  {place:<22}{right[index]:>16.8g}{actual[index]:>16.8g}{error[index]:>14.3g}")


def show(title: str, difference: Difference, in_full: bool) -> None:
    error = difference.error
    if difference.unjudged:
        title += f", but for {difference.unjudged} differing elements that have no single right value"
    if not error.any():
        return say(f"{title}: equal.")
    finite = np.isfinite(error) & np.isfinite(difference.right)
    snr = snr_of(difference.right[finite], (difference.right + error)[finite])
    say(
        f"{title}: {int(difference.beyond.sum())} of {error.size} elements are beyond {difference.limit}. "
        f"The largest error is {np.abs(error).max():.3g}, and the SNR of the finite elements {snr:.1f} dB. "
        f"{difference.pattern}".rstrip()
    )
    if in_full and difference.is_fault():
        if difference.beyond.any():
            say(f"  Where: {where(difference.beyond)}.")
            error = np.where(difference.beyond, error, 0)
        show_worst(difference.right, difference.actual, error, ("should be", "is"))


def judge_quantiser(case: Case, stored: Array) -> int:
    """Holds what a quantiser gives against what it was given."""
    call = case.call_of(case.description["ops"][-1])
    given, result = call.x, case.real(stored)
    scale, zero = case.steps()
    low, high = (call["quant_min"] - zero) * scale, (call["quant_max"] - zero) * scale
    clipped = (given < low - scale / 2) | (given > high + scale / 2)
    finite = np.isfinite(given)
    least, largest = min(given[finite].min(initial=0), 0), max(given[finite].max(initial=0), 0)
    fitted = (largest - least) / (call["quant_max"] - call["quant_min"]) or 1
    snr = snr_of(given[finite], result[finite])
    best = snr_of(given[finite], np.rint(given[finite] / fitted) * fitted)
    lost = np.sum((result == 0) & (given != 0)) / max(np.count_nonzero(given), 1)
    say(f"In this run, after any earlier quantisers, the values go from {given.min():.3g} to {given.max():.3g}.")
    say(f"The quantiser allows {np.min(low):.3g} to {np.max(high):.3g}, in steps of {np.max(scale):.3g}.")
    say(f"It clips {int(clipped.sum())} of {given.size} values ({clipped.mean():.0%}).")
    say(f"It turns {lost:.0%} of the values that are not 0 into 0. Levels in use: {len(np.unique(stored))}.")
    say(f"The SNR is {snr:.1f} dB. With a range that fits these values it would be {best:.1f} dB.")
    if clipped.any():
        say(f"  Where it clips: {where(clipped)}.")
    show_worst(given, result, errors_of(given, result), ("given", "quantised"))
    say()
    if best - snr > BIT_DB:
        say("FAULT: the quantiser's range does not fit its values.")
    elif lost > MANY:
        say("FAULT: a few large values set a step in which many of the others are lost.")
    else:
        say("NOT SHOWN: the range fits this tensor. What the quantiser costs shows only at the model's outputs.")
        return CANNOT_TELL
    return FAULT


def judge_output(case: Case, computed: Array, actual: Array, whose: str) -> int:
    description = case.description
    expected = load(description["expected"])
    against = against_rounding if description["rounding"] else against_tolerance
    expected_is_replay = description["expected_from"] == "replay"
    by_numpy = computed is not None and description["question"] == "kernel"
    if computed is not None and expected is not None and expected_is_replay and description["cause"] != "unstable":
        check = against(case, computed, expected)
        show("The saved expected output against NumPy", check, False)
        if check.is_fault():
            say("These two should agree. NumPy's result is set aside, and the saved expected output decides.")
            by_numpy = False
    differences = {}
    if computed is not None:
        differences["NumPy"] = against(case, computed, actual)
        show(f"{whose} against NumPy", differences["NumPy"], by_numpy)
    if expected is not None:
        differences["expected"] = (against if expected_is_replay else against_tolerance)(case, expected, actual)
        show(f"{whose} against the saved expected one", differences["expected"], not by_numpy)
    say()
    deciding = differences.get("NumPy" if by_numpy else "expected")
    if deciding is None or 0 < deciding.unjudged == actual.size:
        say("NOT SHOWN: there is no right output to compare with.")
        return CANNOT_TELL
    basis = "what NumPy computes from the saved inputs" if by_numpy else "the saved expected output"
    if not deciding.is_fault() and description["cause"] == "overwritten":
        say("NOT SHOWN: the op's own result is right. The fault lies in the memory plan, which one op cannot show.")
        return CANNOT_TELL
    if not deciding.is_fault():
        say(f"NO FAULT: {whose.lower()} is {basis}, within {deciding.limit}.")
        return NO_FAULT
    say(f"FAULT: {whose.lower()} is not {basis}.")
    if description["question"] == "difference" and "NumPy" in differences and not differences["NumPy"].is_fault():
        if description["cause"] in ("overflow", "underflow", "rounding"):
            say("It is as near as its dtype can come, so the difference lies in the dtype.")
        else:
            say("It is right for these inputs, weights and arguments, so the difference lies in those.")
    return FAULT


def argument_text(argument: dict[str, Any]) -> str:
    value = next((argument[key] for key in ("tensor", "tensors", "value") if key in argument), "?")
    return f"{argument['name']}={value}"


def introduce(case: Case) -> None:
    description = case.description
    say(description["title"])
    if description["evidence"]:
        say(f"The report says of {description['evidence_of']}: {description['evidence']}")
    ops = description["ops"]
    for op in ops if len(ops) <= SHOWN_OPS else [op for op in ops if op["suspect"]]:
        words = [argument_text(argument) for argument in op["arguments"]]
        mark = "  <- the suspect" if op["suspect"] and len(ops) > 1 else ""
        say(f"  {', '.join(op['outputs'])} = {op['name']}({', '.join(words)}){mark}")
    if len(ops) > SHOWN_OPS:
        say(f"  op.json has all {len(ops)} ops between the saved inputs and the output.")
    saved = [tensor for tensor in case.tensors.values() if tensor["file"]]
    for tensor in saved if len(saved) <= SHOWN_OPS else []:
        strides = [stride for stride, size in zip(tensor["strides"], tensor["shape"]) if size > 1]
        order = "" if strides == sorted(strides, reverse=True) else f", with the strides {tensor['strides']} in memory"
        say(f"  {tensor['file']}: {tensor['dtype']}{tensor['shape']}{order}")
    if any(tensor["simulated"] for tensor in saved):
        say("No device logged the tensors that op.json marks as simulated: etscope worked them out.")
    if description["expected"]:
        say(f"The saved expected output comes from {description['expected_from']}.")
    say()


def main(arguments: list[str]) -> int:
    if len(arguments) > 1 or (arguments and not Path(arguments[0]).is_file()):
        print(__doc__)
        return CANNOT_TELL
    case = Case(json.loads((HERE / "op.json").read_text(encoding="utf-8")))
    introduce(case)
    whose = "The simulated output" if case.output["simulated"] else "The device's output"
    stored = load(case.output["file"])
    if arguments:
        whose = "The given output"
        stored = widened(np.load(arguments[0], allow_pickle=False))
    if stored is None or list(stored.shape) != case.output["shape"]:
        say("No output was recorded." if stored is None else f"The output's shape is not {case.output['shape']}.")
        return CANNOT_TELL
    try:
        computed = case.compute()
        say(f"Computed with NumPy {np.__version__}, in float64.")
    except NotComputed as reason:
        computed = None
        say(f"Not computed with NumPy: {reason}. The saved expected output is used in its place.")
    if case.description["question"] == "quantiser" and computed is not None:
        say(f"{whose} differs from NumPy's in {int(np.sum(computed != stored))} of {stored.size} elements.")
        return judge_quantiser(case, stored)
    return judge_output(case, None if computed is None else case.real(computed), case.real(stored), whose)


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        sys.exit(main(sys.argv[1:]))
