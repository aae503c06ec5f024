"""Records what PyTorch itself computes at each op. docs/formats.md describes the file."""

import json
import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from executorch.exir import EdgeCompileConfig, to_edge
from executorch.exir.serde.export_serialize import SerializeError
from executorch.exir.serde.serialize import serialize
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from ._command import EtscopeError, PathLike
from ._draft import drafting, require_room, writing_to
from ._eager import Eager, written_by
from ._etrecord import edge_programs, own_inputs
from ._export import Call, Inputs, Model, calls_of, exported_methods, fitted, flat, input_nodes
from ._logging import logged_nodes

_FORMAT = "etscope-pytorch"
_VERSIONS = ("1", "2")


def _stored(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().cpu().clone(memory_format=torch.contiguous_format)


def _from_record(path: PathLike, steps: list[Any], method: str) -> tuple[dict[str, ExportedProgram], list[Call]]:
    programs = edge_programs(path)
    if len(programs) > 1 and steps[0] is not None:
        return programs, calls_of(steps, list(programs))
    if method not in programs:
        raise EtscopeError(f"{path}: it holds no graph of the method {method}.")
    if steps[0] is None:
        steps = [flat(own_inputs(path, method)), *steps[1:]]
    if len(steps[0]) == 0:
        raise EtscopeError(f"{path}: it holds no inputs, so they must be given.")
    return programs, calls_of(steps, method)


def _ends(program: ExportedProgram) -> tuple[list[str], list[str]]:
    """The names of the method's inputs and outputs."""
    outputs = [name for name in program.graph_signature.user_outputs if isinstance(name, str)]
    return [node.name for node in input_nodes(program)], outputs


def _graph_json(program: ExportedProgram) -> str | None:
    try:
        return bytes(serialize(program).exported_program).decode()
    except SerializeError as error:
        reason = str(error).partition("\n")[0][:200]
        warnings.warn(
            "PyTorch's file has the inputs and outputs only. ExecuTorch cannot save this graph, as when a branch of "
            f"torch.cond holds a Python scalar: {reason}",
            stacklevel=2,
        )
        return None


def _bare_graph_json(program: ExportedProgram) -> str:
    """A graph with the method's inputs and outputs, and no ops."""
    inputs, outputs = ([{"as_tensor": {"name": name}} for name in names] for names in _ends(program))
    graph = {"inputs": inputs, "outputs": outputs, "nodes": [], "tensor_values": {}}
    signature = {
        "input_specs": [{"user_input": {"arg": each}} for each in inputs],
        "output_specs": [{"user_output": {"arg": each}} for each in outputs],
    }
    return json.dumps({"graph_module": {"graph": graph, "signature": signature}})


def _differing(own: list[Any], edge: list[Any]) -> list[tuple[int, torch.Tensor]]:
    """Those of the model's own outputs, with their places, that the edge graph does not give exactly."""
    return [
        (slot, _stored(value))
        for slot, (value, other) in enumerate(zip(own, edge))
        if isinstance(value, torch.Tensor) and not (value.dtype == other.dtype and torch.equal(value, other))
    ]


def _is_own(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except (OSError, SafetensorError):
        return False
    return metadata.get("format") == _FORMAT and metadata.get("version") in _VERSIONS


def require_replaceable(path: Path) -> None:
    """Raises EtscopeError unless nothing is at the path, or a file that record_pytorch wrote."""
    require_room(path.parent)
    if not os.path.lexists(path):
        return
    if not _is_own(path):
        raise EtscopeError(
            f"{path}: it is in the way, and record_pytorch did not write it. Move it, or choose another name."
        )
    if not os.access(path, os.W_OK):
        raise EtscopeError(f"{path}: it is write-protected. Remove it, or choose another name.")


def put_in_place(draft: Path, path: Path) -> None:
    """Gives a finished file its name. It checks the place again, since a file may have come there meanwhile."""
    require_replaceable(path)
    with writing_to(path):
        os.replace(draft, path)


def record_pytorch(
    model: Model | Mapping[str, Model] | PathLike,
    inputs: Inputs | None,
    path: PathLike,
    *,
    more_inputs: Sequence[Inputs] = (),
    dynamic_shapes: Any = None,
    method: str = "forward",
    log_modules: Collection[str] | None = None,
    log_steps: Collection[int] | None = None,
) -> Path:
    """Runs a model in PyTorch, and writes every op's outputs to a .safetensors file that etscope takes as a capture.

    The ops are those of the edge graph. The outputs are the model's own, from before any decomposition or pass.

    `model` may also be the path of an ETRecord, whose own inputs serve if `inputs` is None. It is read as data, and
    refused if it holds more than tensors and known ops. Of several methods all are run, and the file holds the runs of
    `method`. The other keywords are those of record().

    A file that this function wrote is replaced. Anything else at `path` is an error.
    """
    output = Path(path)
    require_replaceable(output)
    graphs: dict[str, ExportedProgram] = {}
    if isinstance(model, str | os.PathLike):
        programs, calls = _from_record(model, [inputs, *more_inputs], method)
    elif inputs is None:
        raise EtscopeError("Inputs must be given, unless the model is an ETRecord.")
    else:
        graphs, calls = exported_methods(model, [inputs, *more_inputs], dynamic_shapes)
        with torch.no_grad():
            edge = to_edge(graphs, compile_config=EdgeCompileConfig(_check_ir_validity=False))
        programs = {name: edge.exported_program(name) for name in graphs}
    if not any(call.method == method for call in calls):
        raise EtscopeError(f"No inputs are for the method {method}. Name the one to record with method=.")
    if log_steps is not None and (absent := [step for step in log_steps if step not in range(len(calls))]):
        raise EtscopeError(f"log_steps has {absent[0]}, but the steps are 0 to {len(calls) - 1}.")

    program, written = programs[method], written_by(programs.values())
    specs = [spec for spec in program.graph_signature.input_specs if spec.kind != InputKind.USER_INPUT]
    weights = {spec.arg.name: spec.target for spec in specs if spec.target not in written}
    held = {**program.state_dict, **program.constants}
    tensors = {f"weights/{key}": _stored(held[key]) for key in weights.values()}

    graph_json, nodes = _graph_json(program), program.graph.nodes
    if log_modules is not None:
        nodes = logged_nodes(programs, [log_modules] if isinstance(log_modules, str) else log_modules)[method]
    ends = {name for names in _ends(program) for name in names}
    inner = {node.name for node in nodes} - weights.keys() if graph_json else set()

    eager, original, run = Eager(written), Eager(written), 0
    for step, call in enumerate(calls):
        wanted = ends | inner if log_steps is None or step in log_steps else ends

        def keep(node: torch.fx.Node, value: Any, run: int = run, wanted: set[str] = wanted) -> None:
            if isinstance(value, torch.Tensor) and node.name in wanted:
                tensors[f"{run}/{node.name}"] = _stored(value)

        given = fitted(call, programs[call.method])
        outputs, _ = eager.run(programs[call.method], given, keep if call.method == method else None)
        own_outputs = original.run(graphs[call.method], given)[0] if graphs else []
        if call.method == method:
            # The runtime returns the inputs that a method writes to, before its outputs.
            first = len(program.graph_signature.user_inputs_to_mutate)
            for slot, value in _differing(own_outputs, outputs):
                tensors[f"original/{run}/{first + slot}"] = value
        run += call.method == method

    metadata = {
        "format": _FORMAT,
        "version": _VERSIONS[-1],
        "method": method,
        "graph": graph_json or _bare_graph_json(program),
        "outputs": "original" if graphs else "edge",
    }
    with drafting(output.parent, output.name) as draft:
        save_file(tensors, draft / output.name, metadata)
        put_in_place(draft / output.name, output)
    return output
