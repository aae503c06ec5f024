"""Finds the op that a backend gets wrong, by running the model with taps, and then parts of it alone."""

import json
import os
import shutil
import tempfile
import warnings
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from executorch.exir import ExecutorchBackendConfig
from executorch.exir.schema import DelegateCall
from torch.export import ExportedProgram
from torch.fx import Node

from ._bundle import cases_of
from ._capture import TAP_BYTES, write_capture
from ._checks import replay
from ._command import EtscopeError, PathLike
from ._command import run as run_command
from ._draft import drafting, require_room, writing_to
from ._eager import Eager, written_by
from ._export import Inputs, Model, calls_of, exported, flatc_on_path, modules_of
from ._folder import LIST, CaptureFolder
from ._lowering import Lowered, listed, lower
from ._reproducer import extract, write_script
from ._result import Result, describe
from ._taps import TapPoints, only_converts, op_of

# Up to this size, each op of a failing group is tried for whether the group fails without it.
_SMALL_GROUP = 8


@dataclass
class Bisection:
    summary: str
    runs: list[Path]
    """The capture of each run, in order."""
    nodes: list[str] = field(default_factory=list)
    """The op at fault by its name in the ETRecord, or the smallest group found that fails. Empty if nothing does."""
    module: str | None = None
    """The deepest module that holds them all."""
    reproducer: Path | None = None
    """A folder with those ops as a model of their own, which was seen to fail."""
    hidden_by_taps: bool = False
    """The fault went away when its ops were tapped, as one in a fused kernel does."""

    def __str__(self) -> str:
        return self.summary


def _not_cleared(capture: Path, reason: str) -> EtscopeError:
    return EtscopeError(f"There is nothing to bisect, but {capture} is not cleared either: {reason}")


class _Device:
    """Lowers, runs and replays, each time in a new folder."""

    def __init__(
        self, folder: Path, run: Callable[[Path], Any] | None, options: Mapping[str, Any], lowering: Mapping[str, Any]
    ) -> None:
        self.folder = folder
        self.run = run
        self.options = options
        self.lowering = lowering
        self.runs: list[Path] = []

    def check(
        self, graph: ExportedProgram, steps: Sequence[Inputs], taps: Sequence[str] = ()
    ) -> tuple[Lowered, Result]:
        with flatc_on_path(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*tap_bytes")  # the next run takes up what this one has no room for
            lowered = lower(graph, steps, taps=taps, **self.lowering)
        folder = CaptureFolder(self.folder / f"run-{len(self.runs) + 1}")
        self.runs.append(write_capture(lowered, folder, repeats=0 if self.run else 1))
        if self.run:
            written = set(self.runs[-1].iterdir())
            self.run(self.runs[-1])
            if set(self.runs[-1].iterdir()) <= written:
                raise EtscopeError(f"run() must leave the dump and its debug buffer, or a log, in {self.runs[-1]}.")
        if len(self.runs) > 1:
            # A later run only narrows the search, so whatever it finds will do.
            return lowered, replay(self.runs[-1], **{"min_judged": 0, **self.options})
        try:
            result = replay(self.runs[0], **self.options)
        except EtscopeError as error:
            raise _not_cleared(self.runs[0], str(error)) from error
        if not result["suspects"] and not result["passed"]:
            raise _not_cleared(self.runs[0], result["summary"])
        return lowered, result


def _run_on(device: str | None, runner: PathLike | None, folder: Path) -> None:
    """A model that crashes leaves a capture that names the op, so that is no error."""
    options = {"folder": folder.absolute(), "on": device, "runner": runner, "repeats": 0, "json": True}
    answer = json.loads(run_command("run", [folder], options, statuses=(0, 2)))
    if "error" in answer and not answer.get("failure", {}).get("of_model"):
        raise EtscopeError(answer["error"])


def _ops_of_instruction(lowered: Lowered, instruction: int | None) -> list[str]:
    handles = lowered.manager.debug_handle_map["forward"].get(instruction, []) if lowered.manager else []
    nodes = lowered.edges["forward"].graph.nodes
    return [
        node.name for node in nodes if node.op == "call_function" and node.meta.get("debug_handle") in listed(handles)
    ]


def _blamed(lowered: Lowered, suspect: Mapping[str, Any]) -> list[str]:
    if suspect.get("node"):
        return [suspect["node"]]
    candidates = [each["node"] for each in suspect.get("candidates") or []]
    return candidates or _ops_of_instruction(lowered, suspect["instruction"])


def _leaves_out(lowered: Lowered, ops: Sequence[Node]) -> bool:
    """Whether a program has no delegate call, or runs one of those kinds of op as a kernel."""
    plan = lowered.plans["forward"]
    kernels = {operator.name for operator in plan.operators}
    return not plan.delegates or any(op.target._schema.name in kernels for op in ops if hasattr(op.target, "_schema"))


class _Search:
    """Works on the tap points of the untapped graph. A point stands for the ops between it and the points before it."""

    def __init__(self, device: _Device, lowered: Lowered, case: int) -> None:
        self.device, self.edge = device, lowered.edges["forward"]
        self.points = TapPoints(self.edge)
        self.values: dict[Node, Any] = {}
        self.failing: dict[tuple[Node, ...], tuple[ExportedProgram, Path] | None] = {}
        # The groups of which the partitioner left an op to the CPU's kernels once they were alone.
        self.undelegated: set[tuple[Node, ...]] = set()
        eager = Eager(written_by([self.edge]))
        for _, inputs in cases_of(lowered)[: case + 1]:
            eager.run(self.edge, inputs, self.values.__setitem__)

    def points_of(self, names: Sequence[str]) -> list[Node]:
        wanted = set(names)
        found = {point for node in self.edge.graph.nodes if node.name in wanted for point in self.points.of(node)}
        return [point for point in self.points.points if point in found]

    def by_taps(self, graph: ExportedProgram, steps: Sequence[Inputs], group: list[Node]) -> tuple[list[Node], bool]:
        """Narrows the group for as long as taps do. Also returns whether they ended by hiding the fault."""
        while len(group) > 1:
            lowered, result = self.device.check(graph, steps, [op_of(point).name for point in group])
            blamed = (set(self.points_of(_blamed(lowered, suspect))) for suspect in result["suspects"])
            narrower = next(filter(None, ([point for point in group if point in each] for each in blamed)), [])
            if len(narrower) in (0, len(group)):
                return group, not narrower
            group = narrower
        return group, False

    def fails(self, group: Sequence[Node]) -> bool:
        """Whether those ops fail as a model of their own, on the values that PyTorch gives them."""
        if tuple(group) not in self.failing:
            part = extract(self.edge, self.points, group, self.values)
            lowered, result = self.device.check(part, [part.example_inputs[0]])
            self.failing[tuple(group)] = (part, self.device.runs[-1]) if result["suspects"] else None
            if _leaves_out(lowered, self.ops(group)):
                self.undelegated.add(tuple(group))
        return self.failing[tuple(group)] is not None

    def by_halves(self, group: list[Node]) -> list[Node]:
        """From a group that fails: its shortest start that does, then the shortest end of that."""
        group = group[: 1 + bisect_left(range(1, len(group)), True, key=lambda n: self.fails(group[:n]))]
        # Fused ops are neighbours, so the end is lengthened in doubling steps, and only then halved.
        size = 1
        while size < len(group) and not self.fails(group[-size:]):
            size *= 2
        sizes = range(size // 2 + 1, min(size, len(group)))
        group = group[-(sizes.start + bisect_left(sizes, True, key=lambda n: self.fails(group[-n:]))) :]
        for point in group[1:-1] if len(group) <= _SMALL_GROUP else []:
            others = [other for other in group if other is not point]
            if self.fails(others):
                group = others
        return group

    def ops(self, group: Sequence[Node]) -> list[Node]:
        inside = {node for point in group for node in self.points.cone(point)} & self.points.varying
        ops = [node for node in self.edge.graph.nodes if node in inside and node.op == "call_function"]
        return [op for op in ops if not only_converts(op)] or ops


def _common_module(ops: Sequence[Node]) -> str:
    return ".".join(os.path.commonprefix([(modules_of(op) or [""])[-1].split(".") for op in ops]))


def _write_reproducer(program: ExportedProgram, capture: Path, partitioners: Sequence[Any], folder: Path) -> None:
    """The folder appears whole. It has no list of files, so that no recording replaces just the capture in it."""
    with drafting(folder.parent, folder.name) as draft, writing_to(folder):
        shutil.copytree(capture, draft, ignore=shutil.ignore_patterns(LIST), dirs_exist_ok=True)
        write_script(program, partitioners, draft)
        draft.rename(folder)


def bisect(
    model: Model,
    inputs: Inputs,
    partitioner: Any,
    folder: PathLike | None = None,
    *,
    on: str | None = None,
    runner: PathLike | None = None,
    run: Callable[[Path], Any] | None = None,
    more_inputs: Sequence[Inputs] = (),
    dynamic_shapes: Any = None,
    config: ExecutorchBackendConfig | None = None,
    tap_bytes: int = TAP_BYTES,
    **options: Any,
) -> Bisection:
    """Finds the op that a backend gets wrong, and writes it as a model of its own.

    The model is run as it is, then with taps on the ops that replay() cannot clear, until one is left. That op is run
    alone to confirm it. If taps make the fault go away, ever smaller parts of the model are run without taps instead.

    folder  a new or empty one for the captures and the reproducer; by default a temporary one, which is left in place
    on      the device, as `etscope run --on` takes it: "ssh:HOST", "adb", "qemu:CPU" and so on
    runner  your own build of etscope's runner or of example_runner, for that device
    run     for any other device: is given a folder, runs the model.bpte in it with intermediate outputs logged, and
            leaves the dump and its debug buffer there. With none of these, the executorch package's runtime is used

    The other keywords are those of record(), and any further ones are flags of `etscope replay`.
    """
    if run and (on or runner):
        raise EtscopeError("Give either a device with on=, or a function that runs the program with run=.")
    if on or runner:
        run = partial(_run_on, on, runner)
    path = Path(folder or tempfile.mkdtemp(prefix="etscope-"))
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise EtscopeError(f"{path}: bisect needs a new or empty folder.")
    require_room(path)
    steps = [inputs, *more_inputs]
    graph = exported(model, calls_of(steps, "forward")[0], dynamic_shapes)
    device = _Device(path, run, options, {"partitioner": partitioner, "config": config, "tap_bytes": tap_bytes})
    lowered, result = device.check(graph, steps)
    if not result["suspects"]:
        return Bisection("No op is wrong: the device does what the graph says, to within rounding.", device.runs)

    suspect = result["suspects"][0]
    runs = result.get("runs") or []
    case = runs[suspect["run"]].get("case") if suspect["run"] < len(runs) else None
    search = _Search(device, lowered, suspect["run"] if case is None else case)
    group = search.points_of(_blamed(lowered, suspect))
    if not group:
        raise EtscopeError(f"{describe(suspect)} is wrong in {device.runs[0]}, but is no op of the model's own graph.")
    partition = search.points_of(_ops_of_instruction(lowered, suspect["instruction"]))
    call = lowered.plans["forward"].chains[0].instructions[suspect["instruction"] or 0].instr_args
    delegated = isinstance(call, DelegateCall)
    group, hidden = search.by_taps(graph, steps, group)
    # An op may be wrong only beside its neighbours, such as one that hands it another memory order.
    failing = next((each for each in (group, partition) if each and search.fails(each)), None)
    if failing:
        group = search.by_halves(failing)

    ops = search.ops(group)
    found = Bisection("", device.runs, [op.name for op in ops], _common_module(ops), hidden_by_taps=hidden)
    names = ", ".join(found.nodes) + (f" in {found.module}" if found.module else "")
    sentences = ["The fault goes away when its ops are tapped, as one in a fused kernel does."] if hidden else []
    if failing and (kept := search.failing[tuple(group)]):
        found.reproducer = path / "reproducer"
        _write_reproducer(*kept, listed(partitioner), found.reproducer)
        sentences.append(
            f"{names} is wrong, also alone." if len(ops) == 1 else f"The smallest group that fails is {names}."
        )
        sentences.append(f"The reproducer is in {found.reproducer}.")
    elif delegated and tuple(group) in search.undelegated:
        sentences.append(
            f"The fault is in {names}: see {device.runs[0]}. Whether that is also wrong alone is not known, since the "
            "partitioner does not take it then."
        )
    else:
        sentences.append(f"The fault is in {names}, but shows only in the whole model: see {device.runs[0]}.")
    found.summary = " ".join(sentences)
    return found
