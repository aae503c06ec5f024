"""Runs a program in the executorch package's own runtime, with the event tracer on."""

import math
from pathlib import Path
from typing import Any

import torch
from executorch.exir import schema
from executorch.exir.sym_util import eval_upper_bound
from executorch.exir.tensor import get_scalar_type
from executorch.runtime import Runtime
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves

from ._bundle import Case
from ._export import flat, input_nodes
from ._folder import PartialCapture
from ._lowering import Lowered
from ._parts import BUFFER, DUMP

_ALIGNMENT = 64
# How often the instructions of a method with control flow are allowed to repeat, unless the caller says otherwise.
_LOOP_ALLOWANCE = 64


def _planned_bytes(plan: schema.ExecutionPlan) -> int:
    """What one pass over the instructions logs, with every tensor at its largest."""

    def size(index: int) -> int:
        value = plan.values[index].val
        if isinstance(value, schema.TensorList):
            return sum(size(item) for item in value.items)
        if not isinstance(value, schema.Tensor):
            return 0
        return int(math.prod(value.sizes) * get_scalar_type(value.scalar_type).itemsize + _ALIGNMENT)

    calls = [instruction.instr_args for instruction in plan.chains[0].instructions]
    total = sum(size(index) for index in plan.outputs)
    total += sum(size(call.args[-1]) for call in calls if isinstance(call, schema.KernelCall) and call.args)
    return total + sum(size(index) for call in calls if isinstance(call, schema.DelegateCall) for index in call.args)


def _actual_bytes(program: ExportedProgram, inputs: list[Any]) -> int:
    """What one pass logs at the sizes that these inputs lead to. One token takes far less than the longest prompt."""
    known = {
        size.node.expr: actual
        for node, value in zip(input_nodes(program), inputs)
        if isinstance(value, torch.Tensor)
        for size, actual in zip(node.meta["val"].shape, value.shape)
        if isinstance(size, torch.SymInt)
    }

    def extent(size: int | torch.SymInt) -> int:
        solved = size if isinstance(size, int) else size.node.expr.xreplace(known)
        return int(solved if isinstance(solved, int) or solved.is_Integer else eval_upper_bound(size))

    total = 0
    for node in program.graph.nodes:
        logs_inputs = node.op == "output" or "executorch_call_delegate" in str(node.target)
        for each in [node] * (node.op == "call_function") + (tree_leaves(node.args) if logs_inputs else []):
            values = tree_leaves(each.meta.get("val")) if isinstance(each, torch.fx.Node) else []
            tensors = [value for value in values if isinstance(value, torch.Tensor)]
            total += sum(math.prod(map(extent, t.shape)) * t.dtype.itemsize + _ALIGNMENT for t in tensors)
    return total


def logged_bytes(lowered: Lowered, cases: list[Case]) -> int:
    """The most that the cases write into the debug buffer. The runtime aborts the process if that is too small."""
    total = _ALIGNMENT
    for method, inputs in cases:
        plan = lowered.plans[method]
        most = _planned_bytes(plan)
        if any(isinstance(each.instr_args, schema.JumpFalseCall) for each in plan.chains[0].instructions):
            most *= _LOOP_ALLOWANCE
        elif lowered.manager and any(getattr(value.val, "shape_dynamism", 0) for value in plan.values):
            most = min(most, 2 * _actual_bytes(lowered.manager.exported_program(method), inputs))
        total += most
    return total


def execute(
    lowered: Lowered, cases: list[Case], draft: Path, folder: Path, buffer_bytes: int, weights: Path | None
) -> None:
    """Writes the dump and its buffer into the draft of `folder`, also when a kernel fails."""
    runtime = Runtime.get()
    available = runtime.backend_registry.registered_backend_names
    for delegate in (delegate for method, _ in cases for delegate in lowered.plans[method].delegates):
        if delegate.id not in available:
            raise PartialCapture(
                f"This executorch package cannot run {delegate.id}. The program and its ETRecord are in {folder}: "
                "run model.bpte on the device, and put the dump beside it."
            )
    loaded = runtime.load_program(lowered.buffer, enable_etdump=True, debug_buffer_size=buffer_bytes, data_path=weights)
    try:
        methods = {name: loaded.load_method(name) for name in dict(cases)}
    except RuntimeError as error:
        raise PartialCapture(f"The runtime cannot load the program, which is in {folder}: {error}") from error
    try:
        for run, (method, inputs) in enumerate(cases):
            methods[method].execute(flat(inputs))  # a copy, since a method may write to its inputs
    except RuntimeError as error:
        message = f"Run {run} failed: {error}. The capture in {folder} has all that ran: try etscope info on it."
        raise PartialCapture(message) from error
    finally:
        loaded.write_etdump_result_to_file(str(draft / DUMP), str(draft / BUFFER))
        if buffer_bytes == 0:
            (draft / BUFFER).unlink(missing_ok=True)
    if not (draft / DUMP).exists():
        raise PartialCapture("This executorch package was built without the event tracer, so there is no dump.")
