"""Lowers a model, runs it in ExecuTorch's own runtime, and writes the capture."""

import copy
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from executorch.devtools import BundledProgram
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.devtools.bundled_program.serialize import serialize_from_bundled_program_to_flatbuffer
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, schema, to_edge_transform_and_lower
from executorch.exir.tensor import get_scalar_type
from executorch.runtime import Runtime
from torch.export import ExportedProgram

from ._command import EtscopeError, PathLike
from ._export import Call, Inputs, calls_of, exported, flat, flatc_on_path

_ALIGNMENT = 64
# How often the instructions of a method with control flow are allowed to repeat, unless the caller says otherwise.
_LOOP_ALLOWANCE = 64


def _logged_bytes(plan: schema.ExecutionPlan) -> int:
    """The most that one run writes into the debug buffer. The runtime aborts the process if the buffer is too small."""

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
    total += sum(size(index) for call in calls if isinstance(call, schema.DelegateCall) for index in call.args)
    return total * (_LOOP_ALLOWANCE if any(isinstance(call, schema.JumpFalseCall) for call in calls) else 1)


def _expected(eager: torch.nn.Module, call: Call, lowered: ExportedProgram) -> list[Any]:
    """PyTorch's outputs, as the runtime lists them: first the inputs that the method writes to."""
    args, kwargs = copy.deepcopy(call)
    with torch.no_grad():
        results = flat(eager(*args, **kwargs))
    signature = lowered.graph_signature
    after = dict(zip(signature.user_inputs, flat((args, kwargs))))
    return [after[name] for name in signature.user_inputs_to_mutate.values()] + results


def _run(program: Any, cases: list[list[Any]], folder: Path, buffer_bytes: int) -> None:
    runtime = Runtime.get()
    available = runtime.backend_registry.registered_backend_names
    for delegate in program.executorch_program.execution_plan[0].delegates:
        if delegate.id not in available:
            raise EtscopeError(
                f"This executorch package cannot run {delegate.id}. The program and its ETRecord are in {folder}: "
                "run model.bpte on the device, and put the dump beside it. Pass run=False to stop here on purpose."
            )
    loaded = runtime.load_program(program.buffer, enable_etdump=True, debug_buffer_size=buffer_bytes)
    method = loaded.load_method("forward")
    for inputs in cases:
        method.execute(flat(inputs))  # a copy, since a method may write to its inputs
    loaded.write_etdump_result_to_file(str(folder / "etdump.etdp"), str(folder / "debug_output.bin"))
    if not (folder / "etdump.etdp").exists():
        raise EtscopeError("This executorch package was built without the event tracer. Take version 1.6 or later.")
    if buffer_bytes == 0:
        (folder / "debug_output.bin").unlink(missing_ok=True)


def record(
    model: torch.nn.Module | ExportedProgram,
    inputs: Inputs,
    folder: PathLike,
    partitioner: Any = None,
    *,
    more_inputs: Sequence[Inputs] = (),
    tensors: bool = True,
    repeats: int = 1,
    run: bool = True,
    dynamic_shapes: Any = None,
    config: ExecutorchBackendConfig | None = None,
    buffer_bytes: int | None = None,
) -> Path:
    """Writes a whole capture into `folder`, and returns that: model.bpte, etrecord.bin, etdump.etdp, debug_output.bin.

    inputs        a tuple of positional arguments, a dict of keyword arguments, or one tensor
    partitioner   one or a list, such as XnnpackPartitioner(); none keeps every op on the portable kernels
    more_inputs   further test cases
    tensors       log every op's outputs; turn it off for true timings
    repeats       how often each case runs
    run           if false, only the program and the ETRecord are written, for a run on a device
    config        for to_executorch(), as dynamic_shapes is for torch.export.export()
    buffer_bytes  the size of the debug buffer, for a method whose loops repeat more than 64 times
    """
    if repeats < 1:
        raise EtscopeError("repeats must be 1 or more.")
    calls = calls_of(inputs, more_inputs)
    graph = exported(model, calls[0], dynamic_shapes)
    # A copy, because running a model with state changes it.
    eager = copy.deepcopy(graph.module())
    cases = [flat(call) for call in calls]

    partitioners = partitioner if isinstance(partitioner, list | tuple) else [partitioner] if partitioner else []
    path = Path(folder)
    with flatc_on_path():
        program = to_edge_transform_and_lower(
            graph,
            partitioner=list(partitioners),
            compile_config=EdgeCompileConfig(_check_ir_validity=False),
            generate_etrecord=True,
        ).to_executorch(config)
        expected = [_expected(eager, call, program.exported_program()) for call in calls]
        suite = MethodTestSuite("forward", [MethodTestCase(*case) for case in zip(cases, expected)])
        bundle = serialize_from_bundled_program_to_flatbuffer(BundledProgram(program, [suite]))
    path.mkdir(parents=True, exist_ok=True)
    # An earlier dump must not pass for this program's.
    for name in ("etdump.etdp", "debug_output.bin"):
        (path / name).unlink(missing_ok=True)
    (path / "model.bpte").write_bytes(bundle)
    etrecord = program.get_etrecord()
    etrecord.update_representative_inputs(cases[0])
    etrecord.save(str(path / "etrecord.bin"))
    if run:
        needed = _logged_bytes(program.executorch_program.execution_plan[0]) * len(cases) * repeats + _ALIGNMENT
        _run(program, cases * repeats, path, (buffer_bytes or needed) if tensors else 0)
    return path
