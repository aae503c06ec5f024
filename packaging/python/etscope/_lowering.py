"""Brings a model to ExecuTorch's program, from whichever stage it is given in."""

import copy
import dataclasses
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeAlias

import executorch.kernels.quantized  # noqa: F401  (for the quantise ops that no backend takes)
import torch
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
from ._export import Call, Inputs, Model, calls_of, exported_methods, input_nodes
from ._parts import TRANSFORMED_ENTRY
from ._releases import PASSES_ON_PROGRAMS, SHARED_BUFFERS, require_release
from ._taps import TapPass, Taps
from ._watch import Lineage, Watcher, lineage_of

Recordable: TypeAlias = Model | Mapping[str, Model] | EdgeProgramManager | ExecutorchProgramManager | PathLike


@dataclasses.dataclass
class Lowered:
    buffer: bytes
    plans: dict[str, schema.ExecutionPlan]
    calls: list[Call]
    # A program that comes from a file has none of the fields after this.
    manager: ExecutorchProgramManager | None = None
    lineage: Lineage | None = None
    # By method: the graph that the ETRecord holds, the one that gives the expected outputs, and the tapped ops.
    edges: dict[str, ExportedProgram] = dataclasses.field(default_factory=dict)
    graphs: dict[str, ExportedProgram] = dataclasses.field(default_factory=dict)
    taps: dict[str, list[str]] = dataclasses.field(default_factory=dict)


def listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given] if given else []


def _plans(program: schema.Program) -> dict[str, schema.ExecutionPlan]:
    return {plan.name: plan for plan in program.execution_plan}


def _calls(steps: Sequence[Inputs], methods: list[str]) -> list[Call]:
    return calls_of(steps, methods[0] if len(methods) == 1 else methods)


def _ends(graph: ExportedProgram) -> tuple[list[Any], int]:
    """The inputs' dtypes and the number of outputs. A pass can add outputs, or have the inputs come quantised."""
    dtypes = [getattr(node.meta.get("val"), "dtype", None) for node in input_nodes(graph)]
    return dtypes, len(graph.graph_signature.user_outputs)


def _lineage_in_record(manager: EdgeProgramManager | ExecutorchProgramManager) -> Lineage | None:
    """The lineage of a program that was lowered with generate_etrecord=True, or None for any other."""
    record = manager._etrecord
    if record is None:
        return None
    edges = record.edge_dialect_program
    if isinstance(edges, ExportedProgram):
        edges = dict.fromkeys(manager.methods, edges)
    later = {name: (record.graph_map or {}).get(f"{TRANSFORMED_ENTRY}/{name}") for name in edges}
    originals = {"forward": record.exported_program} if record.exported_program else {}
    return Lineage(originals, edges, later if all(later.values()) else None, is_partitioned=True)


def finished(manager: ExecutorchProgramManager, calls: list[Call], lineage: Lineage | None) -> Lowered:
    edges = dict(lineage.lowered_from) if lineage else {}
    # The edge graph shares a wrong decomposition with the device, so it gives the expected outputs only if nothing else can.
    graphs = dict(edges)
    if lineage and all(
        name in lineage.originals and _ends(lineage.originals[name]) == _ends(edges[name]) for name in edges
    ):
        graphs = dict(lineage.originals)
    return Lowered(manager.buffer, _plans(manager.executorch_program), calls, manager, lineage, edges, graphs)


def _from_file(path: Path, steps: Sequence[Inputs]) -> Lowered:
    try:
        buffer = path.read_bytes()
    except OSError as error:
        raise EtscopeError(f"{path}: {error.strerror}.") from error
    if buffer[4:6] != b"ET":
        raise EtscopeError(f"{path}: it is not an ExecuTorch program (.pte).")
    content = deserialize_pte_binary(buffer)
    # Before 1.1 this is the program itself.
    plans = _plans(getattr(content, "program", content))
    # The other methods return a constant, such as get_max_seq_len.
    working = [name for name, plan in plans.items() if plan.inputs or plan.chains[0].instructions]
    return Lowered(buffer, plans, _calls(steps, working))


def _usual_config(edge: EdgeProgramManager) -> ExecutorchBackendConfig:
    programs = [edge.exported_program(method) for method in edge.methods]
    config = ExecutorchBackendConfig()
    # The runtime has no kernels for torchao's ops, but has for what they fuse into, such as a 4-bit embedding.
    targets = (str(node.target) for program in programs for node in program.graph.nodes)
    config.do_quant_fusion_and_const_prop = any("torchao." in target for target in targets)
    if len(programs) > 1 and written_by(programs):
        require_release(SHARED_BUFFERS, "let methods share a buffer")
        # Otherwise each method has a cache of its own, and the next method's tensors overwrite it.
        config.memory_planning_pass = MemoryPlanningPass(share_mutable_buffers=True)
        config.emit_mutable_buffer_names = True
    return config


def _from_edge(edge: EdgeProgramManager, steps: Sequence[Inputs], config: ExecutorchBackendConfig | None) -> Lowered:
    calls = _calls(steps, sorted(edge.methods))
    recorded = None if lineage_of(edge) else _lineage_in_record(edge)
    # to_executorch() changes the graphs that it is given.
    own = copy.copy(edge)
    own._etrecord = None
    own = copy.deepcopy(own)
    # Watching copies the weights, which a record has done already.
    with nullcontext() if recorded else Watcher().active():
        manager = own.to_executorch(config or _usual_config(own))
    return finished(manager, calls, recorded or lineage_of(manager))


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
    with Watcher().active():
        edge = to_edge_transform_and_lower(
            graphs,
            transform_passes={name: [tap] for name, tap in passes.items()} or None,
            partitioner={name: listed(by_method.get(name)) for name in graphs},
            compile_config=EdgeCompileConfig(_check_ir_validity=False),
        )
        manager = edge.to_executorch(config or _usual_config(edge))
    lineage = lineage_of(manager)
    if not passes or not lineage:
        return finished(manager, calls, lineage)
    _check_taps(passes)
    # The tapped graph is the edge graph of this program, and the only one that gives all of its outputs.
    lowered = finished(manager, calls, dataclasses.replace(lineage, edges=lineage.lowered_from, transformed=None))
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
        if taps:
            require_release(PASSES_ON_PROGRAMS, "add taps while it lowers, though etscope tap can add them afterwards")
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
        return finished(model, _calls(steps, sorted(model.methods)), lineage_of(model) or _lineage_in_record(model))
    return _from_file(Path(model), steps)
