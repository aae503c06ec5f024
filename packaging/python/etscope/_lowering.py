"""Brings a model to ExecuTorch's program, from whichever stage it is given in."""

import copy
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import executorch.kernels.quantized  # noqa: F401  (for the quantise ops that no backend takes)
import torch
from executorch.devtools.etrecord import ETRecord
from executorch.exir import (
    EdgeCompileConfig,
    EdgeProgramManager,
    ExecutorchBackendConfig,
    ExecutorchProgramManager,
    schema,
    to_edge_transform_and_lower,
)
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.passes import MemoryPlanningPass
from torch.export import ExportedProgram

from ._command import EtscopeError, PathLike
from ._eager import written_by
from ._export import Call, Inputs, Model, calls_of, exported_methods
from ._taps import TapPass, Taps

Recordable: TypeAlias = Model | Mapping[str, Model] | EdgeProgramManager | ExecutorchProgramManager | PathLike


@dataclass
class Lowered:
    buffer: bytes
    plans: dict[str, schema.ExecutionPlan]
    calls: list[Call]
    # A program that comes from a file has none of the fields after this.
    manager: ExecutorchProgramManager | None = None
    record: ETRecord | None = None
    # By method: the graph that the ETRecord holds, the one that gives the expected outputs, and the tapped ops.
    edges: dict[str, ExportedProgram] = field(default_factory=dict)
    graphs: dict[str, ExportedProgram] = field(default_factory=dict)
    taps: dict[str, list[str]] = field(default_factory=dict)


def listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given] if given else []


def _plans(program: schema.Program) -> dict[str, schema.ExecutionPlan]:
    return {plan.name: plan for plan in program.execution_plan}


def _calls(steps: Sequence[Inputs], methods: list[str]) -> list[Call]:
    return calls_of(steps, methods[0] if len(methods) == 1 else methods)


def _ends(graph: ExportedProgram) -> tuple[int, int]:
    return len(graph.graph_signature.user_inputs), len(graph.graph_signature.user_outputs)


def _finished(manager: ExecutorchProgramManager, calls: list[Call], record: ETRecord | None) -> Lowered:
    edges = record.edge_dialect_program if record else {}
    if isinstance(edges, ExportedProgram):
        edges = dict.fromkeys(manager.methods, edges)
    graphs = dict(edges)
    # The edge graph shares a wrong decomposition with the device, so it gives the expected outputs only if nothing else can.
    exported = record.exported_program if record else None
    if exported is not None and list(graphs) == ["forward"] and _ends(exported) == _ends(graphs["forward"]):
        graphs["forward"] = exported
    return Lowered(manager.buffer, _plans(manager.executorch_program), calls, manager, record, edges, graphs)


def _from_file(path: Path, steps: Sequence[Inputs]) -> Lowered:
    try:
        buffer = path.read_bytes()
    except OSError as error:
        raise EtscopeError(f"{path}: {error.strerror}.") from error
    if buffer[4:6] != b"ET":
        raise EtscopeError(f"{path}: it is not an ExecuTorch program (.pte).")
    plans = _plans(deserialize_pte_binary(buffer).program)
    # The other methods return a constant, such as get_max_seq_len.
    working = [name for name, plan in plans.items() if plan.inputs or plan.chains[0].instructions]
    return Lowered(buffer, plans, _calls(steps, working))


def _from_edge(edge: EdgeProgramManager, steps: Sequence[Inputs], config: ExecutorchBackendConfig | None) -> Lowered:
    calls = _calls(steps, sorted(edge.methods))
    # to_executorch() changes the graphs that it is given.
    record, edge._etrecord = edge._etrecord, None
    try:
        own = copy.deepcopy(edge)
    finally:
        edge._etrecord = record
    if record is None:
        record = ETRecord()
        record.add_edge_dialect_program(edge)
    own._etrecord = record
    manager = own.to_executorch(config)
    return _finished(manager, calls, manager.get_etrecord())


def _check_taps(passes: dict[str, TapPass]) -> None:
    each = list(passes.values())
    if unknown := [name for name in each[0].names if not any(name in tap.found for tap in each)]:
        raise EtscopeError(f"The model has no module or op named {', '.join(unknown)}, so it cannot be tapped.")
    tapped, left_out = sum(len(tap.tapped) for tap in each), sum(tap.left_out for tap in each)
    if left_out:
        warnings.warn(
            f"{tapped} of {tapped + left_out} values are tapped, since tap_bytes holds no more.", stacklevel=2
        )


def _from_graphs(
    graphs: dict[str, ExportedProgram],
    calls: list[Call],
    partitioner: Any,
    config: ExecutorchBackendConfig | None,
    passes: dict[str, TapPass],
) -> Lowered:
    by_method = partitioner if isinstance(partitioner, Mapping) else dict.fromkeys(graphs, partitioner)
    edge = to_edge_transform_and_lower(
        graphs,
        transform_passes={name: [tap] for name, tap in passes.items()} or None,
        partitioner={name: listed(by_method.get(name)) for name in graphs},
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
        generate_etrecord=True,
    )
    if config is None and len(graphs) > 1 and written_by(map(edge.exported_program, graphs)):
        # Otherwise each method has a cache of its own, and the next method's tensors overwrite it.
        planning = MemoryPlanningPass(share_mutable_buffers=True)
        config = ExecutorchBackendConfig(memory_planning_pass=planning, emit_mutable_buffer_names=True)
    manager = edge.to_executorch(config)
    record = manager.get_etrecord()
    if not passes:
        lowered = _finished(manager, calls, record)
        lowered.graphs = graphs
        return lowered
    _check_taps(passes)
    # The tapped graph is the edge graph of this program, and the only one that gives all of its outputs.
    record.edge_dialect_program = {name: record.graph_map[f"edge_after_transform/{name}"] for name in graphs}
    record.graph_map = None
    lowered = _finished(manager, calls, record)
    lowered.taps = {name: tap.tapped for name, tap in passes.items()}
    return lowered


def lower(
    model: Recordable,
    steps: Sequence[Inputs],
    partitioner: Any = None,
    dynamic_shapes: Any = None,
    config: ExecutorchBackendConfig | None = None,
    taps: Taps | None = None,
    tap_bytes: int = 0,
) -> Lowered:
    if not isinstance(model, EdgeProgramManager | ExecutorchProgramManager | str | os.PathLike):
        graphs, calls = exported_methods(model, steps, dynamic_shapes)
        passes = {name: TapPass(taps, tap_bytes) for name in graphs} if taps else {}
        with torch.no_grad():
            return _from_graphs(graphs, calls, partitioner, config, passes)

    given = {"partitioner": partitioner, "dynamic_shapes": dynamic_shapes, "taps": taps}
    if not isinstance(model, EdgeProgramManager):
        given["config"] = config
    if late := [name for name, value in given.items() if value]:
        raise EtscopeError(f"The program is already lowered, so it is too late for {' and '.join(late)}.")
    if isinstance(model, EdgeProgramManager):
        with torch.no_grad():
            return _from_edge(model, steps, config)
    if isinstance(model, ExecutorchProgramManager):
        return _finished(model, _calls(steps, sorted(model.methods)), copy.copy(model._etrecord))
    return _from_file(Path(model), steps)
