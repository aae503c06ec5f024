"""Records what PyTorch itself computes at each op. docs/formats.md describes the file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from executorch.devtools import parse_etrecord
from executorch.exir import EdgeCompileConfig, to_edge
from executorch.exir.serde.serialize import serialize
from safetensors.torch import save_file
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from ._command import EtscopeError, PathLike
from ._export import Inputs, calls_of, exported, flat

_FORMAT = {"format": "etscope-pytorch", "version": "1"}


def _stored(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().cpu().clone(memory_format=torch.contiguous_format)


class _Recorder(torch.fx.Interpreter):
    """Keeps each tensor under its node's name, which is also its name in the serialised graph."""

    def __init__(self, program: ExportedProgram, skipped: set[str]) -> None:
        super().__init__(program.graph_module)
        self.skipped = skipped
        self.tensors: dict[str, torch.Tensor] = {}

    def run_node(self, n: torch.fx.Node) -> Any:
        result = super().run_node(n)
        if isinstance(result, torch.Tensor) and n.name not in self.skipped:
            self.tensors[n.name] = _stored(result)
        return result


def _from_record(path: PathLike, inputs: Inputs | None) -> tuple[ExportedProgram, Inputs]:
    record = parse_etrecord(os.fspath(path))
    program = record.edge_dialect_program
    if isinstance(program, dict):
        program = program.get("forward")
    if program is None:
        raise EtscopeError(f"{path}: it holds no graph of the method forward.")
    if inputs is None:
        inputs = record._representative_inputs or (program.example_inputs and flat(program.example_inputs))
    if inputs is None or len(inputs) == 0:
        raise EtscopeError(f"{path}: it holds no inputs, so they must be given.")
    return program, inputs


def record_pytorch(
    model: torch.nn.Module | ExportedProgram | PathLike,
    inputs: Inputs | None,
    path: PathLike,
    *,
    more_inputs: Sequence[Inputs] = (),
    dynamic_shapes: Any = None,
) -> Path:
    """Runs a model in PyTorch, and writes every op's outputs to a .safetensors file that etscope takes as a capture.

    `model` may also be the path of an ETRecord, whose own inputs serve if `inputs` is None. ExecuTorch unpickles an
    ETRecord, so give only one that you trust.
    """
    if isinstance(model, str | os.PathLike):
        program, inputs = _from_record(model, inputs)
    elif inputs is None:
        raise EtscopeError("Inputs must be given, unless the model is an ETRecord.")
    else:
        graph = exported(model, calls_of(inputs, ())[0], dynamic_shapes)
        program = to_edge(graph, compile_config=EdgeCompileConfig(_check_ir_validity=False)).exported_program()

    specs = program.graph_signature.input_specs
    held = {**program.state_dict, **program.constants}
    state = {spec.target: held[spec.target].detach().clone() for spec in specs if spec.kind != InputKind.USER_INPUT}
    mutated = {spec.target for spec in program.graph_signature.output_specs}
    constants = {spec.arg.name for spec in specs if spec.target in state and spec.target not in mutated}
    tensors = {f"weights/{key}": _stored(value) for key, value in state.items() if key not in mutated}
    for case, call in enumerate(calls_of(inputs, more_inputs)):
        given = flat(call)
        if len(given) != len(specs) - len(state):
            raise EtscopeError(f"The model takes {len(specs) - len(state)} inputs, not {len(given)}.")
        recorder = _Recorder(program, constants)
        with torch.no_grad():
            results = recorder.run(*(state[spec.target] if spec.target in state else given.pop(0) for spec in specs))
        # State carries over from case to case, as it does in the runtime.
        for spec, result in zip(program.graph_signature.output_specs, results):
            if spec.target in state:
                state[spec.target] = result
        tensors.update({f"{case}/{name}": tensor for name, tensor in recorder.tensors.items()})

    output = Path(path)
    output.parent.mkdir(parents=True, exist_ok=True)
    graph_json = serialize(program).exported_program
    save_file(tensors, output, {**_FORMAT, "method": "forward", "graph": bytes(graph_json).decode()})
    return output
