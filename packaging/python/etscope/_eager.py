"""Runs exported graphs in PyTorch, without changing the model."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from ._export import flat

# It sees a node and its value, and may return another value for it.
Watcher = Callable[[torch.fx.Node, Any], Any]


class _Watched(torch.fx.Interpreter):
    def __init__(self, program: ExportedProgram, watch: Watcher | None) -> None:
        super().__init__(program.graph_module)
        self.extra_traceback = False
        self.watch = watch

    def run_node(self, n: torch.fx.Node) -> Any:
        result = super().run_node(n)
        replacement = self.watch(n, result) if self.watch else None
        return result if replacement is None else replacement


def written_by(programs: Iterable[ExportedProgram]) -> set[str]:
    """The buffers that functional graphs write to."""
    return {name for program in programs for name in program.graph_signature.buffers_to_mutate.values()}


class Eager:
    """Runs graphs. The written buffers carry over from call to call, and methods share those of one name."""

    def __init__(self, written: Collection[str]) -> None:
        self._written = written
        self._state: dict[str, torch.Tensor] = {}

    def run(
        self, program: ExportedProgram, inputs: list[Any], watch: Watcher | None = None
    ) -> tuple[list[Any], list[Any]]:
        """Returns the outputs, and the inputs as the call left them. `watch` is shown every node and its value."""
        signature = program.graph_signature
        held = {**program.state_dict, **program.constants}
        given = iter(flat(inputs))
        values: dict[str | int, Any] = {}
        for spec in signature.input_specs:
            if spec.kind == InputKind.USER_INPUT:
                values[spec.arg.name or len(values)] = next(given)
            elif spec.target not in self._written:
                values[spec.arg.name] = held[spec.target]
            else:
                if spec.target not in self._state:
                    self._state[spec.target] = held[spec.target].detach().clone()
                values[spec.arg.name] = self._state[spec.target]
        with torch.no_grad():
            results = _Watched(program, watch).run(*values.values(), enable_io_processing=False)
        outputs = []
        # A graph that is not functional has written to its buffers and inputs in place.
        for spec, result in zip(signature.output_specs, flat(results)):
            if spec.kind == OutputKind.BUFFER_MUTATION:
                self._state[spec.target] = result
            elif spec.kind == OutputKind.USER_INPUT_MUTATION:
                values[spec.target] = result
            else:
                outputs.append(result)
        specs = zip(signature.input_specs, values.values())
        return outputs, [value for spec, value in specs if spec.kind == InputKind.USER_INPUT]
