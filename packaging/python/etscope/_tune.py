"""Quantises, diagnoses, mends and measures, until the user's metric is close to the float model's."""

import math
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from executorch.runtime import Runtime
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves, tree_unflatten

from ._capture import checked_folder, write_capture
from ._checks import figures
from ._command import EtscopeError, PathLike
from ._export import Inputs, calls_of, exported, fitted, flat, flatc_on_path
from ._lowering import Lowered, lower
from ._recipe import arguments_of, cured, quantised
from ._tuning import Trial, Tuning, is_within, require_replaceable, write

Metric = Callable[[Any, Any], Any]

# The diagnosis only chooses the next changes, and every input counts when those are measured.
_DIAGNOSED_INPUTS = 32
# A round aims at no less than this share of the noise, and at no more than the other.
_LEAST_NOISE = 1 / 64
_MOST_NOISE = 3 / 4
# A larger KL divergence, in nats, counts as this one when a round sets its target.
_LARGEST_KL = math.log(2**16)


def _scores(output: Any) -> torch.Tensor:
    return tree_leaves(output)[0]


def _top1(output: Any, label: Any) -> float:
    choices, wanted = _scores(output).argmax(-1), torch.as_tensor(label)
    if choices.numel() != wanted.numel():
        raise EtscopeError(
            f"Top-1 needs a class for each row of scores, and there are {wanted.numel()} for {choices.numel()}. "
            "Give a metric of your own."
        )
    return float((choices.flatten() == wanted.flatten()).float().mean())


def _can_run(lowered: Lowered) -> bool:
    available = Runtime.get().backend_registry.registered_backend_names
    return all(delegate.id in available for delegate in lowered.plans["forward"].delegates)


class _Tuner:
    def __init__(
        self,
        model: torch.nn.Module,
        calibration: list[Inputs],
        data: list[tuple[Inputs, Any]],
        metric: Metric,
        reduce: Callable[[list[Any]], float],
        work: Path,
    ) -> None:
        self._model = model
        self._calibration = calibration
        self._data = data
        self._metric = metric
        self._reduce = reduce
        self._work = work
        step = math.ceil(len(data) / _DIAGNOSED_INPUTS)
        # The first input gives the order of the keywords.
        self._diagnosed = [calibration[0], *(inputs for inputs, _ in data[::step])]

    def lowered(self, program: ExportedProgram, partitioner: Any, name: str) -> Lowered:
        """Lowers a program, and also writes it as a capture of that name, to be diagnosed."""
        steps = self._diagnosed if name != "float" else self._diagnosed[:1]
        lowered = lower(program, steps, partitioner)
        write_capture(lowered, checked_folder(self._work / name, program, None, None), repeats=0)
        return lowered

    def measured(self, name: str, changes: list[dict[str, Any]], lowered: Lowered, on_runtime: bool) -> Trial:
        program = lowered.graphs["forward"]
        loaded = Runtime.get().load_program(lowered.buffer) if on_runtime else None
        method = loaded.load_method("forward") if loaded else None
        module = None if method else program.module()
        results, times = [], []
        calls = calls_of([self._calibration[0], *(inputs for inputs, _ in self._data)], "forward")[1:]
        for call, (_, label) in zip(calls, self._data):
            if module is not None:
                output = module(*call.args, **call.kwargs)
            elif method is not None:
                inputs = fitted(call, program)
                start = time.perf_counter()
                leaves = method.execute(inputs)
                times.append(time.perf_counter() - start)
                spec = program.call_spec.out_spec
                output = tree_unflatten(flat(leaves)[-spec.num_leaves :], spec)
            results.append(self._metric(output, label))
        seconds = statistics.median(times) if times else None
        where = "runtime" if on_runtime else "PyTorch"
        return Trial(name, changes, len(lowered.buffer), seconds, float(self._reduce(results)), where)

    def diagnosis(self, **target: float) -> dict[str, Any]:
        return figures("quant", [self._work / "float", self._work / "quantised"], target)

    def next_changes(self, diagnosis: dict[str, Any], made: list[dict[str, Any]], share: float) -> list[dict[str, Any]]:
        """Cures that keep a layer quantised come first. Then the cheapest layers that leave that share of the noise."""
        cures = (diagnosis["recipe"] or {}).get("changes", [])
        if fresh := [cure for cure in cures if cure["action"] != "leave-in-float" and cure not in made]:
            return fresh
        simulation = diagnosis["simulation"]
        if self._metric is _top1 and simulation["kl"] is not None:
            target = {"target_kl": min(float(simulation["kl"]), _LARGEST_KL) * share}
        else:
            target = {"target_snr": max(float(simulation["snr_db"]), 0) - 10 * math.log10(share)}
        if not all(map(math.isfinite, target.values())):
            return []
        plan = self.diagnosis(**target, narrow_ranges=True)["leave_in_float"]
        if plan["macs"] >= simulation["quantised_macs"]:
            return []
        return [change for change in (plan["recipe"] or {}).get("changes", []) if change not in made]

    def run(
        self, floats: ExportedProgram, quantizer: Any, partitioner: Any, max_drop: float, rounds: int
    ) -> tuple[list[Trial], Trial, bytes]:
        """Returns the trials, the best of them and its program."""
        trials: list[Trial] = []
        changes: list[dict[str, Any]] = []
        best: tuple[Trial, bytes] | None = None
        for number in range(rounds + 1):
            program = quantised(self._model, self._calibration, cured(quantizer, changes))
            lowered = self.lowered(program, partitioner, "quantised")
            on_runtime = _can_run(lowered)
            if not trials:
                reference = self.lowered(floats, partitioner if on_runtime else None, "float")
                trials.append(self.measured("float", [], reference, on_runtime))
                trials[0].quantised = 0
            trial = self.measured(f"round {number}" if changes else "as given", changes, lowered, on_runtime)
            trials.append(trial)
            diagnosis = self.diagnosis()
            simulation = diagnosis["simulation"]
            trial.quantised = simulation["quantised_macs"] / simulation["macs"] if simulation["macs"] else None
            if best is None or trial.metric > best[0].metric or math.isnan(best[0].metric):
                best = trial, bytes(lowered.buffer)
            drop = trials[0].metric - trial.metric
            if is_within(drop, max_drop) or number == rounds:
                break
            # A metric falls about in step with the noise.
            share = min(max(_LEAST_NOISE, max_drop / drop), _MOST_NOISE)
            more = self.next_changes(diagnosis, changes, share)
            if not more:
                break
            changes = changes + more
        assert best is not None
        return trials, *best


@torch.no_grad()
def tune(
    model: torch.nn.Module,
    calibration: Iterable[Inputs],
    quantizer: Any,
    partitioner: Any,
    folder: PathLike,
    *,
    data: Iterable[tuple[Inputs, Any]] | None = None,
    metric: Metric | None = None,
    max_drop: float = 0.01,
    reduce: Callable[[list[Any]], float] = statistics.fmean,
    rounds: int = 10,
) -> Tuning:
    """Quantises a model, and mends that until its metric is within `max_drop` of the float model's.

    It writes model.pte, recipe.py and trials.csv into `folder`. If the goal cannot be met, it warns, and writes the best
    that it found. Print the result for a table of what it tried.

    calibration  inputs, each a tensor, a tuple of positional arguments or a dict of keyword arguments
    quantizer    a PT2E quantiser, such as XNNPACK's or Ethos-U's, or a config for torchao's quantize_()
    data         pairs of inputs and their label; by default the calibration, labelled by the float model
    metric       takes the model's output and the label, and gives a number, the higher the better; by default top-1
    reduce       takes the list of what `metric` gave, and gives the figure of all the data; by default the mean
    rounds       the most exports with changes
    """
    if not isinstance(model, torch.nn.Module):
        raise EtscopeError(f"The model must be a torch.nn.Module, not a {type(model).__name__}.")
    if max_drop < 0 or rounds < 0:
        raise EtscopeError("max_drop and rounds must be 0 or more.")
    inputs: list[Inputs] = list(calibration)
    if not inputs:
        raise EtscopeError("The calibration needs at least one set of inputs.")
    require_replaceable(Path(folder))
    floats = exported(model, calls_of(inputs[:1], "forward")[0], None)
    if data is None:
        outputs = [model(*args, **kwargs) for args, kwargs in map(arguments_of, inputs)]
        data = zip(inputs, outputs if metric else [_scores(output).argmax(-1) for output in outputs])
    pairs = list(data)
    if not pairs or not all(isinstance(pair, Sequence) and len(pair) == 2 for pair in pairs):
        raise EtscopeError("The data must be pairs of inputs and a label, and at least one.")

    with tempfile.TemporaryDirectory(prefix="etscope-") as work, flatc_on_path():
        tuner = _Tuner(model, inputs, pairs, metric or _top1, reduce, Path(work))
        trials, best, program = tuner.run(floats, quantizer, partitioner, max_drop, rounds)
    tuning = Tuning(Path(folder), trials, best, max_drop)
    write(tuning, program)
    if not tuning.met:
        warnings.warn(tuning.summary, stacklevel=3)
    return tuning
