"""Records what PyTorch itself computes at each op. docs/formats.md describes the file."""

import copy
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
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from ._command import EtscopeError, PathLike, first_line
from ._draft import drafting, require_room, writing_to
from ._eager import Eager, written_by
from ._etrecord import edge_programs, own_inputs
from ._export import Call, Inputs, Model, calls_of, exported_methods, fitted, flat, input_nodes
from ._logging import logged_nodes, require_steps
from ._tensor_file import TensorFile
from ._thinning import Thinning

_FORMAT = "etscope-pytorch"
_VERSIONS = ("1", "2")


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
    # Its weights would be serialised too, only to be thrown away.
    bare = copy.copy(program)
    bare._state_dict, bare._constants = {}, {}
    try:
        return bytes(serialize(bare).exported_program).decode()
    except SerializeError as error:
        reason = first_line(error)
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
        (slot, value)
        for slot, (value, other) in enumerate(zip(own, edge))
        if isinstance(value, torch.Tensor) and not (value.dtype == other.dtype and torch.equal(value, other))
    ]


class _Recorder:
    """Runs calls through the edge graphs and any original ones, and keeps the tensors of one method's `nodes`."""

    def __init__(
        self,
        edges: Mapping[str, ExportedProgram],
        originals: Mapping[str, ExportedProgram],
        method: str,
        nodes: Collection[torch.fx.Node],
        scratch: Path,
    ) -> None:
        self._edges, self._originals, self._method = edges, originals, method
        program, written = edges[method], written_by(edges.values())
        self._eager, self._original = Eager(written), Eager(written)
        self._file = TensorFile(scratch)
        self._run = 0
        specs = program.graph_signature.input_specs
        stored = {spec.arg.name: spec.target for spec in specs if spec.kind != InputKind.USER_INPUT}
        held = {**program.state_dict, **program.constants}
        for key in sorted(set(stored.values()) - written):
            self._file.add(f"weights/{key}", held[key])
        self._graph_json = _graph_json(program)
        self._ends = {name for names in _ends(program) for name in names}
        self._inner = {node.name for node in nodes} - stored.keys() if self._graph_json else set()
        self._thinning = Thinning(program.graph, stored)

    def run(self, call: Call, logs_ops: bool) -> None:
        def keep(node: torch.fx.Node, value: Any) -> None:
            if not isinstance(value, torch.Tensor):
                return
            is_wanted = logs_ops and node.name in self._inner
            if node.name in self._ends or (is_wanted and not self._thinning.leaves_out(node, value)):
                self._file.add(f"{self._run}/{node.name}", value)

        program, is_recorded = self._edges[call.method], call.method == self._method
        given = fitted(call, program)
        outputs, _ = self._eager.run(program, given, keep if is_recorded else None)
        own_outputs = self._original.run(self._originals[call.method], given)[0] if self._originals else []
        if not is_recorded:
            return
        # The runtime returns the inputs that a method writes to, before its outputs.
        first = len(program.graph_signature.user_inputs_to_mutate)
        for slot, value in _differing(own_outputs, outputs):
            self._file.add(f"original/{self._run}/{first + slot}", value)
        self._run += 1

    def save(self, path: Path) -> None:
        metadata = {
            "format": _FORMAT,
            "version": _VERSIONS[-1],
            "method": self._method,
            "graph": self._graph_json or _bare_graph_json(self._edges[self._method]),
            "outputs": "original" if self._originals else "edge",
        }
        if self._thinning.names:
            metadata["left_out"] = " ".join(sorted(self._thinning.names))
            metadata["left_out_bytes"] = str(self._thinning.bytes)
        self._file.save(path, metadata)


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
    require_steps(log_steps, len(calls))

    nodes = programs[method].graph.nodes
    if log_modules is not None:
        nodes = logged_nodes(programs, log_modules)[method]
    with drafting(output.parent, output.name) as draft, writing_to(output):
        (draft / "parts").mkdir()
        recorder = _Recorder(programs, graphs, method, nodes, draft / "parts")
        for step, call in enumerate(calls):
            recorder.run(call, logs_ops=log_steps is None or step in log_steps)
        recorder.save(draft / "whole")
        put_in_place(draft / "whole", output)
    return output
