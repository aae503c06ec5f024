"""Runs a graph after each stage and pass of its export, and names the first that changes its outputs or raises.

Each stage is first done in a copy of the process, so the export itself sees no pass twice.
"""

import copy
import functools
import inspect
import math
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from executorch.exir import EdgeCompileConfig, EdgeProgramManager
from executorch.exir.program import _program
from torch.export import ExportedProgram
from torch.fx.passes.infra.pass_base import PassBase
from torch.utils._pytree import tree_map_only

from ._apart import apart, described
from ._eager import Eager
from ._export import flat, input_nodes
from ._places import say
from ._watch import Watcher, callers_variable, lineage_of

# A pass may round otherwise. So each result is disturbed by this many times its dtype's rounding, and a change of the
# outputs counts from a multiple of what that does.
_ROUNDINGS = {torch.float64: 100, torch.float32: 100, torch.float16: 1, torch.bfloat16: 1}
_NOISY_RUNS, _MARGIN = 3, 3
_UNCHECKED = EdgeCompileConfig(_check_ir_validity=False)


class _Found(BaseException):
    """Ends the trial of a stage. ExecuTorch's pass managers would catch an Exception."""

    def __init__(self, method: str, name: str, outcome: str, detail: str) -> None:
        self.finding = {"method": method, "name": name, "outcome": outcome, "detail": detail}


def _relative_error(before: Any, after: Any) -> float:
    wanted, given = (torch.as_tensor(value) for value in (before, after))
    if wanted.shape != given.shape:
        return math.inf
    wide = torch.complex128 if wanted.is_complex() else torch.float64
    wanted, given = wanted.to(wide), given.to(wide)
    differs = (wanted != given) & ~(wanted.isnan() & given.isnan())
    if not differs.any():
        return 0
    error = float((wanted - given)[differs].norm() / wanted[wanted.isfinite()].norm())
    return math.inf if math.isnan(error) else error


def _rounding_of(value: Any) -> float:
    dtype = getattr(value, "dtype", None)
    return float(_ROUNDINGS[dtype] * torch.finfo(dtype).eps) if dtype in _ROUNDINGS else 0


def _disturbed(node: torch.fx.Node, value: Any) -> Any:
    # A view, or a result in place, must stay tied to its source.
    schema = getattr(node.target, "_schema", None)
    if schema is None or any(result.alias_info for result in schema.returns):
        return value
    with torch.random.fork_rng(devices=[]):
        torch.seed()
        return tree_map_only(
            lambda each: _rounding_of(each) > 0,
            lambda each: each * (1 + _rounding_of(each) * torch.randn_like(each)),
            value,
        )


def _raising_pass(error: BaseException) -> str | None:
    """The name of the pass that raised, if one did. A stage has passes of its own, as a backend does."""
    owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
    return next((type(owner).__name__ for owner in owners if isinstance(owner, PassBase)), None)


def _dtypes(values: Sequence[Any]) -> list[Any]:
    return [getattr(value, "dtype", None) for value in values]


class _Trial:
    """One method, held against what it gave before a stage."""

    def __init__(self, method: str, program: ExportedProgram, example: Any) -> None:
        self._method = method
        self._inputs = flat(example)
        self._outputs = self._run(program)
        noisy = [self._run(program, _disturbed) for _ in range(_NOISY_RUNS)]
        self._allowed = [
            0
            if output is None
            else _MARGIN * max(_rounding_of(output), *(_relative_error(output, run[slot]) for run in noisy))
            for slot, output in enumerate(self._outputs)
        ]

    def _run(self, program: ExportedProgram, watch: Any = None) -> list[Any]:
        torch.manual_seed(0)
        # Any buffer may be written to, and each run starts with its first value.
        return Eager(set(program.graph_signature.buffers)).run(program, self._inputs, watch)[0]

    def step(self, name: str, make: Callable[[], Any], program_of: Callable[[Any], ExportedProgram]) -> Any:
        """Returns what `make` does, unless that raises or spoils the outputs."""
        try:
            made = make()
        except Exception as error:
            cause = error.__cause__ or error
            raise _Found(self._method, _raising_pass(cause) or name, "raises", described(cause)) from error
        self.check(name, program_of(made))
        return made

    def check(self, name: str, program: ExportedProgram) -> None:
        if _dtypes([node.meta.get("val") for node in input_nodes(program)]) != _dtypes(self._inputs):
            raise _Found(self._method, name, "unchecked", "it changes what the method takes")
        try:
            outputs = self._run(program)
        except Exception as error:
            raise _Found(self._method, name, "breaks", described(error)) from error
        kinds = [[getattr(each, "is_floating_point", bool)() for each in side] for side in (outputs, self._outputs)]
        if len(outputs) != len(self._outputs) or kinds[0] != kinds[1]:
            raise _Found(self._method, name, "unchecked", "it changes what the method returns")
        for slot, (before, after) in enumerate(zip(self._outputs, outputs)):
            change = 0 if before is None else _relative_error(before, after)
            if change > self._allowed[slot]:
                amount = f"by {100 * change:.3g}%" if math.isfinite(change) else "beyond measure"
                raise _Found(self._method, name, "changes", f"output {slot} differs {amount}")


def _name_of(step: Any) -> str:
    step = inspect.unwrap(step)
    return str(getattr(step, "__name__", type(step).__name__))


def _with_module(program: ExportedProgram, module: torch.fx.GraphModule) -> ExportedProgram:
    changed = copy.copy(program)
    changed._graph_module = module
    return changed


def _try_edge(convert: Callable[[], ExportedProgram], decomposed: ExportedProgram) -> None:
    method, originals = callers_variable("name"), callers_variable("aten_programs")
    trial = _Trial(method, originals[method], originals[method].example_inputs)
    trial.check("the decomposition into core ops", decomposed)
    call = PassBase.__call__
    inputs = len(decomposed.graph_signature.input_specs)

    def checked(step: PassBase, module: torch.fx.GraphModule) -> Any:
        # Constants are lifted into inputs at the end, and the graphs after that have another signature.
        if len(module.graph.find_nodes(op="placeholder")) != inputs:
            return call(step, module)
        with patch.object(PassBase, "__call__", call):
            return trial.step(
                _name_of(step),
                lambda: call(step, module),
                lambda result: _with_module(decomposed, result.graph_module if result else module),
            )

    with patch.object(PassBase, "__call__", checked):
        trial.step("the conversion to the edge dialect", convert, lambda edge: edge)


def _trials(manager: EdgeProgramManager) -> Iterator[tuple[str, _Trial]]:
    lineage = lineage_of(manager)
    for method, program in manager._edge_programs.items():
        example = (lineage.originals.get(method, program) if lineage else program).example_inputs
        yield method, _Trial(method, program, example)


def _try_passes(manager: EdgeProgramManager, passes: Any) -> None:
    for method, trial in _trials(manager):
        own: Any = passes.get(method, []) if isinstance(passes, Mapping) else passes
        alone = EdgeProgramManager(manager._edge_programs[method], compile_config=_UNCHECKED)
        for step in own.passes if hasattr(own, "passes") else own:
            transform = functools.partial(alone.transform, [step])
            alone = trial.step(_name_of(step), transform, EdgeProgramManager.exported_program)


def _try_partitioner(manager: EdgeProgramManager, partitioner: Any) -> None:
    """PyTorch runs a partition as the graph that the backend was given."""
    for method, trial in _trials(manager):
        own = partitioner.get(method) if isinstance(partitioner, Mapping) else partitioner
        if own is not None:
            alone = EdgeProgramManager(manager._edge_programs[method], compile_config=_UNCHECKED)
            trial.step(_name_of(own), functools.partial(alone.to_backend, own), EdgeProgramManager.exported_program)


def _try_config(manager: EdgeProgramManager, config: Any = None) -> None:
    if config is None:
        return
    for method, trial in _trials(manager) if config.do_quant_fusion_and_const_prop else ():
        # The ops that fusion makes run in PyTorch only with these kernels.
        import executorch.kernels.quantized  # noqa: F401

        fuse = functools.partial(_program.quant_fusion_and_const_prop_pass, manager._edge_programs[method])
        manager._edge_programs[method] = trial.step("quant_fusion_and_const_prop_pass", fuse, lambda fused: fused)
    if config.passes:
        _try_passes(manager, config.passes)


def sentence_of(finding: Mapping[str, str]) -> str:
    name, detail = finding["name"], finding["detail"]
    what = {
        "changes": f"{name} is the first step that changes the outputs",
        "raises": f"{name} raises",
        "breaks": f"{name} is the first step after which the graph cannot be run",
        "unchecked": f"no step before {name} changes the outputs, and the rest is not checked",
    }
    return f"In the export of {finding['method']}, {what[finding['outcome']]}: {detail.rstrip('.')}."


class PassCheck:
    def __init__(self, watcher: Watcher, guard: Callable[[], AbstractContextManager[Any]]) -> None:
        self._watcher, self._guard = watcher, guard
        self._finding: dict[str, str] | None = None

    @contextmanager
    def active(self) -> Iterator[None]:
        def try_edge(call: Callable[[], ExportedProgram], *args: Any, **kwargs: Any) -> None:
            _try_edge(call, next(each for each in (*args, *kwargs.values()) if isinstance(each, ExportedProgram)))

        def try_transform(_: Any, manager: EdgeProgramManager, passes: Any, *args: Any, **kwargs: Any) -> None:
            _try_passes(manager, passes)

        stages: list[tuple[Any, str, str, Callable[..., None]]] = [
            (_program, "_generate_edge_program", "to_edge()", try_edge),
            (EdgeProgramManager, "transform", "transform()", try_transform),
            (
                EdgeProgramManager,
                "to_backend",
                "to_backend()",
                lambda _, *args, **named: _try_partitioner(*args, **named),
            ),
            (
                EdgeProgramManager,
                "to_executorch",
                "to_executorch()",
                lambda _, *args, **named: _try_config(*args, **named),
            ),
        ]
        with ExitStack() as patches:
            for owner, name, stage, trial in stages:
                patches.enter_context(patch.object(owner, name, self._after(stage, trial, getattr(owner, name))))
            yield

    def _after(self, stage: str, trial: Callable[..., None], function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            call = functools.partial(function, *args, **kwargs)
            if not self._finding and not self._watcher.is_inside:
                with self._guard():
                    self._try(stage, functools.partial(trial, call, *args, **kwargs))
            return call()

        return checked

    def _try(self, stage: str, trial: Callable[[], None]) -> None:
        def work() -> dict[str, str] | None:
            self._watcher.is_inside = True
            try:
                trial()
            except _Found as found:
                return found.finding
            return None

        try:
            self._finding = apart(work)
        except RuntimeError as error:
            self._finding = {"method": "the model", "name": stage, "outcome": "unchecked", "detail": str(error)}
        if self._finding:
            self._finding["message"] = sentence_of(self._finding)
            say(self._finding["message"])

    def conclude(self) -> dict[str, Any]:
        """The notes for the ETRecord of the program that is finished. The next program starts afresh."""
        finding, self._finding = self._finding, None
        if not finding:
            say("No stage or pass of the export changes the outputs by more than rounding.")
        return {"first_pass": finding}
