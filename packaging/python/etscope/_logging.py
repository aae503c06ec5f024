"""Keeps the tensors of chosen modules and steps. The runtime logs all or none, so the rest is dropped afterwards."""

import math
import operator
import struct
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from executorch.exir import schema
from executorch.exir.scalar_type import ScalarType
from executorch.exir.tensor import get_scalar_type
from flatbuffers.table import Table
from torch.export import ExportedProgram

from ._command import EtscopeError
from ._export import is_in
from ._lowering import Lowered

_ALIGNMENT = 64
# The slots of the fields that are read, in the tables of ExecuTorch's etdump_schema_flatcc.fbs.
_RUNS = 1  # of the dump
_EVENTS = 3  # of a run
_DEBUG_EVENT = 2  # of an event
_INSTRUCTION, _ENTRY = 1, 2  # of a debug event
_TENSOR, _TENSOR_LIST, _IS_OUTPUT = 1, 2, 7  # of a debug event's entry
_TENSORS = 0  # of a list of tensors
_DTYPE, _SIZES, _OFFSET = 0, 1, 3  # of a tensor


def logged_nodes(graphs: Mapping[str, ExportedProgram], modules: Collection[str]) -> dict[str, set[torch.fx.Node]]:
    """By method, the ops of those modules and the ops that feed them, without which they could not be judged."""
    if isinstance(modules, str):
        modules = [modules]
    nodes = {
        method: [node for node in graph.graph.nodes if node.op == "call_function"] for method, graph in graphs.items()
    }
    if unknown := [name for name in modules if not any(is_in(op, name) for ops in nodes.values() for op in ops)]:
        raise EtscopeError(f"The model has no module named {', '.join(unknown)}, so it cannot be logged.")
    logged = {}
    for method, ops in nodes.items():
        pending = [op for op in ops if any(is_in(op, name) for name in modules)]
        found = set(pending)
        while pending:
            sources = set(pending.pop().all_input_nodes) - found
            found |= sources
            # A view runs no kernel, so what it shows is logged with the op before it.
            pending += [node for node in sources if node.target is operator.getitem or "view_copy" in str(node.target)]
        found |= {user for node in found for user in node.users if user.target is operator.getitem}
        logged[method] = found
    return logged


class Kept(NamedTuple):
    """Whose tensors a capture keeps. None stands for all."""

    ops: dict[str, set[int]] | None = None
    """The instructions, by method."""
    steps: Collection[int] | None = None

    @staticmethod
    def of(lowered: Lowered, runs: int, modules: Collection[str] | None, steps: Collection[int] | None) -> "Kept":
        require_steps(steps, runs)
        if modules is None:
            return Kept(None, steps)
        if not lowered.manager or not lowered.edges:
            raise EtscopeError("log_modules needs the model's graph. Lower with generate_etrecord=True.")
        ops = {}
        for method, nodes in logged_nodes(lowered.edges, modules).items():
            handles = {node.meta.get("debug_handle") for node in nodes} - {None}
            ops[method] = {
                instruction
                for instruction, own in lowered.manager.debug_handle_map[method].items()
                if not handles.isdisjoint(own if isinstance(own, list) else [own])
            }
        return Kept(ops, steps)

    def has(self, step: int, method: str, instruction: int) -> bool:
        return (self.steps is None or step in self.steps) and (self.ops is None or instruction in self.ops[method])


def require_steps(steps: Collection[int] | None, runs: int) -> None:
    if absent := [step for step in steps or () if step not in range(runs)]:
        raise EtscopeError(f"log_steps has {absent[0]}, but the steps are 0 to {runs - 1}.")


def can_be_thinned(plans: Collection[schema.ExecutionPlan]) -> bool:
    """The runtime damages a dump of these dtypes, and recovering it takes the whole buffer."""
    dtypes = {get_scalar_type(v.val.scalar_type) for p in plans for v in p.values if isinstance(v.val, schema.Tensor)}
    return all(
        dtype in (torch.float32, torch.float64) or not (dtype.is_floating_point or dtype.is_complex) for dtype in dtypes
    )


def _place(table: Table, slot: int) -> int:
    """Where the field is, or 0 if it is absent."""
    offset = table.Offset(4 + 2 * slot)
    return int(offset and table.Pos + offset)


def _number(table: Table, slot: int, layout: str, default: int = 0) -> int:
    place = _place(table, slot)
    return struct.unpack_from(layout, table.Bytes, place)[0] if place else default


def _child(table: Table | None, slot: int) -> Table | None:
    return Table(table.Bytes, table.Indirect(place)) if table and (place := _place(table, slot)) else None


def _vector(table: Table | None, slot: int, width: int) -> range:
    """Where its elements are."""
    if not table or not (offset := table.Offset(4 + 2 * slot)):
        return range(0)
    return range(table.Vector(offset), table.Vector(offset) + width * table.VectorLen(offset), width)


def _children(table: Table | None, slot: int) -> list[Table]:
    return [Table(table.Bytes, table.Indirect(place)) for place in _vector(table, slot, 4)] if table else []


def _kept_tensors(run: Table, keeps: Callable[[int], bool]) -> Iterator[Table]:
    """Takes the other debug events out of the run's list. Timings and the method's outputs always stay."""
    kept = []
    for event in _children(run, _EVENTS):
        if (debug := _child(event, _DEBUG_EVENT)) and (value := _child(debug, _ENTRY)):
            flag = _child(value, _IS_OUTPUT)
            if not (flag and _number(flag, 0, "<?")) and not keeps(_number(debug, _INSTRUCTION, "<i", -1)):
                continue
            yield from filter(None, [_child(value, _TENSOR), *_children(_child(value, _TENSOR_LIST), _TENSORS)])
        kept.append(event)
    places = _vector(run, _EVENTS, 4)
    for place, event in zip(places, kept):
        struct.pack_into("<I", run.Bytes, place, event.Pos - place)
    struct.pack_into("<I", run.Bytes, places.start - 4, len(kept))


def thin(dump: Path, buffer: Path, keeps: Callable[[int, int], bool]) -> None:
    """Leaves in both files only the tensors for which keeps(run, instruction) holds, and no unused bytes."""
    data = bytearray(dump.read_bytes())
    root = Table(data, 4 + struct.unpack_from("<I", data, 4)[0])
    # The other blocks are of loading.
    runs = [run for run in _children(root, _RUNS) if any(_child(e, _DEBUG_EVENT) for e in _children(run, _EVENTS))]
    tensors = [t for step, run in enumerate(runs) for t in _kept_tensors(run, lambda at: keeps(step, at))]  # noqa: B023
    end = 0
    with buffer.open("r+b") as file:
        for tensor in sorted(tensors, key=lambda tensor: _number(tensor, _OFFSET, "<q")):
            shape = [struct.unpack_from("<q", data, place)[0] for place in _vector(tensor, _SIZES, 8)]
            size = math.prod(shape) * get_scalar_type(ScalarType(_number(tensor, _DTYPE, "<b"))).itemsize
            if not size:
                continue
            # A tensor only ever moves down, and by whole steps of the alignment.
            old = _number(tensor, _OFFSET, "<q")
            new = end + (old - end) % _ALIGNMENT
            if new != old:
                file.seek(old)
                content = file.read(size)
                file.seek(end)
                file.write(bytes(new - end) + content)
                struct.pack_into("<q", data, _place(tensor, _OFFSET), new)
            end = new + size
        file.truncate(end)
    dump.write_bytes(data)
