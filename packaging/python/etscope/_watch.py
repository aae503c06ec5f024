"""Follows a model through ExecuTorch's lowering without changing what that does, and keeps what a capture needs.

This runs inside other people's exports. So it imports nothing that registers ops or kernels.
"""

import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import torch
from executorch.exir import EdgeProgramManager, ExecutorchProgramManager
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves

from ._refusals import Refusals, noting_refusals

Graphs = Mapping[str, ExportedProgram]

# The attribute of a manager that holds its lineage.
_LINEAGE = "_etscope_lineage"


@dataclasses.dataclass(frozen=True)
class Lineage:
    """What a program was at each stage. Later passes change none of these graphs."""

    originals: Graphs
    """The graphs as PyTorch exported them. It is empty if the lowering began with edge graphs."""
    edges: Graphs
    transformed: Graphs | None = None
    """The graphs after the transform passes, if any ran."""
    has_passes: bool = False
    is_partitioned: bool = False
    refusals: Refusals = dataclasses.field(default_factory=dict)

    def __deepcopy__(self, memo: Any) -> "Lineage":
        return self

    @property
    def lowered_from(self) -> Graphs:
        """The graphs whose ops the program has."""
        return self.transformed or self.edges


def lineage_of(manager: EdgeProgramManager | ExecutorchProgramManager) -> Lineage | None:
    """The manager's lineage, or None unless the manager was made under watch."""
    return getattr(manager, _LINEAGE, None)


def _first_copies(programs: Iterable[ExportedProgram]) -> dict[int, Any]:
    """A memo for deepcopy(), which refuses a tensor that autograd made, as an encoder's output is."""
    held = tree_leaves([(each.example_inputs, dict(each.state_dict), dict(each.constants)) for each in programs])
    return {id(each): each.detach().clone() for each in held if isinstance(each, torch.Tensor) and not each.is_leaf}


def _frozen(originals: Graphs, edges: Graphs) -> Lineage:
    """Both stages share one copy of each weight. Lowering leaves the original graphs themselves as they are."""
    copies = _first_copies([*originals.values(), *edges.values()])
    kept = {name: copy.copy(program) for name, program in originals.items()}
    for program in kept.values():
        program._state_dict = copy.deepcopy(dict(program.state_dict), copies)
        program._constants = copy.deepcopy(dict(program.constants), copies)
        program._example_inputs = copy.deepcopy(program.example_inputs, copies)
    return Lineage(kept, copy.deepcopy(edges, copies))


def _before_backend(manager: EdgeProgramManager) -> Lineage | None:
    programs = manager._edge_programs
    # A manager from before the watch began has no such attribute. One whose lineage was lost has None.
    lineage = lineage_of(manager) if hasattr(manager, _LINEAGE) else _frozen({}, programs)
    if not lineage:
        return None
    if lineage.has_passes and not lineage.is_partitioned:
        lineage = dataclasses.replace(lineage, transformed=copy.deepcopy(programs, _first_copies(programs.values())))
    return dataclasses.replace(lineage, is_partitioned=True, refusals=copy.deepcopy(lineage.refusals))


class Watcher:
    """Gives each manager of programs its lineage while it is active. `guard` surrounds all that it does itself."""

    def __init__(
        self,
        finished: Callable[[ExecutorchProgramManager], None] = lambda manager: None,
        guard: Callable[[], AbstractContextManager[Any]] = nullcontext,
    ) -> None:
        self._finished = finished
        self._guard = guard
        self.is_inside = False
        """A pass or a backend may lower graphs of its own, which are not the model."""

    @contextmanager
    def active(self) -> Iterator[None]:
        wrappers = {
            "__init__": self._init,
            "transform": self._transform,
            "to_backend": self._to_backend,
            "to_executorch": self._to_executorch,
        }
        with ExitStack() as patches:
            for name, wrapper in wrappers.items():
                patches.enter_context(patch.object(EdgeProgramManager, name, self._around(name, wrapper)))
            yield

    def _around(self, name: str, wrapper: Callable[..., Any]) -> Callable[..., Any]:
        method = getattr(EdgeProgramManager, name)

        @functools.wraps(method)
        def watched(manager: EdgeProgramManager, *args: Any, **kwargs: Any) -> Any:
            if self.is_inside:
                return method(manager, *args, **kwargs)
            self.is_inside = True
            try:
                return wrapper(manager, functools.partial(method, manager, *args, **kwargs))
            finally:
                self.is_inside = False

        return watched

    def _init(self, manager: EdgeProgramManager, call: Callable[[], None]) -> None:
        call()
        setattr(manager, _LINEAGE, None)
        with self._guard():
            setattr(manager, _LINEAGE, _frozen(callers_variable("aten_programs") or {}, manager._edge_programs))

    def _transform(self, manager: EdgeProgramManager, call: Callable[[], EdgeProgramManager]) -> EdgeProgramManager:
        result = call()
        if hasattr(manager, _LINEAGE):
            lineage = lineage_of(manager)
            setattr(result, _LINEAGE, lineage and dataclasses.replace(lineage, has_passes=True))
        return result

    def _to_backend(self, manager: EdgeProgramManager, call: Callable[[], EdgeProgramManager]) -> EdgeProgramManager:
        lineage = None
        with ExitStack() as noting:
            with self._guard():
                lineage = _before_backend(manager)
                if lineage:
                    noting.enter_context(noting_refusals(manager._edge_programs, lineage.refusals))
            result = call()
        setattr(result, _LINEAGE, lineage)
        return result

    def _to_executorch(
        self, manager: EdgeProgramManager, call: Callable[[], ExecutorchProgramManager]
    ) -> ExecutorchProgramManager:
        lineage = None
        with self._guard():
            lineage = _before_backend(manager)
        result = call()
        setattr(result, _LINEAGE, lineage)
        with self._guard():
            self._finished(result)
        return result


def callers_variable(name: str) -> Any:
    """The nearest local variable of that name in ExecuTorch's lowering, or None.

    Scripts import to_edge() and its like by name, so those cannot be replaced, and their arguments are found this way.
    """
    frame = inspect.currentframe()
    while frame:
        if frame.f_globals.get("__name__") == EdgeProgramManager.__module__ and name in frame.f_locals:
            return frame.f_locals[name]
        frame = frame.f_back
    return None
