"""Run PyTorch's OpInfo samples on ExecuTorch's own kernels, and hold `etscope replay` to what PyTorch says of each.

A suspect is a false alarm if the kernel's result agrees with PyTorch's, and then this exits with 1. docs/methods.md has the
method. Needs the executorch and expecttest packages.
"""

import argparse
import contextlib
import json
import math
import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from executorch.exir import schema
from executorch.exir._serialize._program import PTEFile, serialize_pte_binary
from executorch.exir.operator.convert import to_out_variant
from executorch.exir.tensor import scalar_type_enum
from executorch.runtime import Runtime
from torch._decomp import core_aten_decompositions
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

LARGEST = 4096  # elements in a tensor
PER_PROGRAM = 400
LONGEST = 16  # kernels in one sample; the rest of a long decomposition would only repeat others
REFUSALS = (RuntimeError, AssertionError, AttributeError, IndexError, TypeError, ValueError)
KERNELS = set(Runtime.get().operator_registry.operator_names)


@dataclass
class Call:
    """One kernel on constants, with PyTorch's results."""

    out: Any  # the kernel's schema
    arguments: dict[str, Any]
    results: list[torch.Tensor]

    @property
    def kernel(self) -> str:
        return f"{self.out.name}.{self.out.overload_name}"

    def weight(self) -> tuple[bool, int]:
        """For choosing an example: the smallest that has enough elements to show a pattern."""
        return self.results[0].numel() < 12, sum(each.nbytes for each in tensors_in([self.arguments, self.results]))

    def __str__(self) -> str:
        def brief(value: Any) -> Any:
            if not isinstance(value, torch.Tensor):
                return value
            layout = "" if value.is_contiguous() else " channels-last"
            return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}{layout}"

        return ", ".join(f"{name}={tree_map(brief, value)}" for name, value in self.arguments.items())


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


class Collector(TorchDispatchMode):
    """Takes a sample apart as export would, and keeps each call that has a kernel."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, Any, dict[str, Any]]] = []
        self.decompositions = core_aten_decompositions()
        self.kernels: dict[Any, Any] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled here, and guarding against that slows every call."""
        return False

    def kernel_of(self, op: Any) -> Any:
        """The functional op that a program would call in its place, and the schema of its kernel."""
        if op not in self.kernels:
            self.kernels[op] = None
            copying = getattr(torch.ops.aten, f"{op.overloadpacket.__name__}_copy", None) if op.is_view else None
            functional = getattr(copying, op._overloadname, op)
            try:
                out = to_out_variant(functional)[0]._schema
            except REFUSALS:  # as for pow, which TorchScript overloads too
                out = getattr(functional.overloadpacket, f"{op._overloadname}_out", functional)._schema
            undefined = torch.Tag.nondeterministic_seeded in op.tags or "empty" in out.name or op._schema.is_mutable
            if f"{out.name}.{out.overload_name}" in KERNELS and out.is_mutable and not undefined:
                self.kernels[op] = functional, out
        return self.kernels[op]

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if len(self.calls) >= LONGEST:
            raise RuntimeError("The sample has given enough calls.")
        if found := self.kernel_of(op):
            named = dict(zip((each.name for each in op._schema.arguments), args)) | kwargs
            if all(each.layout == torch.strided and each.numel() <= LARGEST for each in tensors_in(named)):
                self.calls.append((*found, tree_map(lambda x: x.clone() if isinstance(x, torch.Tensor) else x, named)))
            return op(*args, **kwargs)
        with self:
            result = self.decompositions.get(op, op.decompose)(*args, **kwargs)
        return op(*args, **kwargs) if result is NotImplemented else result


def call_of(op: Any, out: Any, named: dict[str, Any], channels_last: bool) -> Call | None:
    def laid_out(value: Any, last: bool) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        order = torch.channels_last if last and value.dim() == 4 else torch.contiguous_format
        return torch.empty(value.shape, dtype=value.dtype, memory_format=order).copy_(value)

    named = tree_map(lambda value: laid_out(value, channels_last), named)
    if channels_last and all(each.is_contiguous() for each in tensors_in(named)):
        return None
    for each in op._schema.arguments:
        if isinstance(each.type, torch.TensorType) and isinstance(named.get(each.name), int | float):
            named[each.name] = torch.tensor(named[each.name])
    try:
        results = tensors_in(op(**named))
    except REFUSALS:  # PyTorch refuses it
        return None
    if not results or any(each.numel() > LARGEST for each in results):
        return None
    if any(isinstance(leaf, complex) for leaf in tree_leaves(named)):
        return None
    results = [
        laid_out(each, each.is_contiguous(memory_format=torch.channels_last) and channels_last) for each in results
    ]
    return Call(
        out, {each.name: named.get(each.name, each.default_value) for each in out.arguments if not each.is_out}, results
    )


def with_extremes(op: Any, named: dict[str, Any]) -> dict[str, Any] | None:
    """The samples hold small, finite numbers. This puts others at the start of an elementwise op's or a reduction's."""
    first = named.get("self")
    if (
        not isinstance(first, torch.Tensor)
        or first.numel() < 10
        or not {torch.Tag.pointwise, torch.Tag.reduction} & {*op.tags}
    ):
        return None
    if first.is_floating_point():
        extremes = torch.tensor([math.inf, -math.inf, 0.0, 0.5, -2.5, 1e-6, 100.0, -100.0, 6e4])
    else:
        extremes = torch.tensor([0, -1, 255, 2**24 + 1, -(2**33) - 5])
    changed = first.flatten().clone()
    changed[: len(extremes)] = extremes.to(first.dtype)
    return named | {"self": changed.reshape(first.shape)}


def collect(dtype: torch.dtype, samples: int, per_kernel: int, only: list[str]) -> list[Call]:
    collector = Collector()
    calls: list[Call | None] = []
    seen: set[str] = set()
    borrowed: Counter[str] = Counter()
    for info in op_db:
        if dtype not in info.supported_dtypes("cpu") or (only and info.name not in only):
            continue
        torch.manual_seed(0)
        every = list(info.sample_inputs_func(info, "cpu", dtype, False))
        for sample in every[:: max(1, math.ceil(len(every) / samples))]:
            collector.calls.clear()
            with contextlib.suppress(*REFUSALS), torch.inference_mode(), collector:
                info.op(sample.input, *sample.args, **sample.kwargs)
            for op, out, named in collector.calls:
                # As one step of another op, a kernel gets only so many calls.
                if (len(collector.calls) > 1 and borrowed[out.name] >= per_kernel) or (
                    key := f"{op} {Call(out, named, [])}"
                ) in seen:
                    continue
                seen.add(key)
                borrowed[out.name] += len(collector.calls) > 1
                calls.append(call_of(op, out, named, False))
                if any(each.dim() == 4 for each in tensors_in(named)):
                    calls.append(call_of(op, out, named, True))
                if (kind := f"{op} {named.get('rounding_mode')}") not in seen and (extreme := with_extremes(op, named)):
                    seen.add(kind)
                    calls.append(call_of(op, out, extreme, False))
    return [call for call in calls if call]


class Emitter:
    """Writes programs directly, which is some hundred times as quick as exporting them."""

    def __init__(self) -> None:
        self.buffers = [schema.Buffer(b"")]
        self.plans: list[schema.ExecutionPlan] = []
        self.values: list[schema.EValue] = []
        self.arena = 0

    def add(self, value: Any) -> int:
        self.values.append(schema.EValue(value))
        return len(self.values) - 1

    def tensor(self, tensor: torch.Tensor, constant: bool) -> int:
        order = list(range(tensor.dim())) if tensor.is_contiguous() else [0, 2, 3, 1]
        buffer, place = 0, None
        if constant:
            flat = tensor.permute(order).reshape(-1)
            self.buffers.append(schema.Buffer(flat.view(torch.uint8).numpy().tobytes() if tensor.numel() else bytes(1)))
            buffer = len(self.buffers) - 1
        else:
            place = schema.AllocationDetails(1, self.arena, 0)
            self.arena += tensor.nbytes // 64 * 64 + 64
        static = schema.TensorShapeDynamism.STATIC
        return self.add(
            schema.Tensor(scalar_type_enum(tensor.dtype), 0, list(tensor.shape), order, False, 0, buffer, place, static)
        )

    def argument(self, value: Any, kind: str) -> int:
        if isinstance(value, torch.Tensor):
            return self.tensor(value, True)
        if "List" in kind and value is not None:
            items = list(value) if isinstance(value, list | tuple) else [value]
            if "Tensor" in kind:
                ids = [-1 if item is None else self.tensor(item, True) for item in items]
                return self.add(
                    schema.OptionalTensorList(ids) if "Optional[Tensor]" in kind else schema.TensorList(ids)
                )
            if "int" in kind:
                return self.add(schema.IntList([self.add(schema.Int(int(item))) for item in items]))
            return self.add(schema.BoolList(items) if "bool" in kind else schema.DoubleList([float(x) for x in items]))
        if value is None or isinstance(value, torch.memory_format | torch.layout | torch.device):
            return self.add(schema.Null())
        if isinstance(value, torch.dtype):
            return self.add(schema.Int(int(scalar_type_enum(value))))
        if isinstance(value, str):
            return self.add(schema.String(value))
        if "float" in kind or isinstance(value, float):
            return self.add(schema.Double(float(value)))
        return self.add(
            schema.Bool(bool(value)) if "bool" in kind or isinstance(value, bool) else schema.Int(int(value))
        )

    def method(self, name: str, calls: list[Call]) -> "Emitter":
        self.values, self.arena = [], 0
        operators, instructions, outputs = [], [], []
        for call in calls:
            ids = [self.argument(call.arguments[a.name], str(a.type)) for a in call.out.arguments if not a.is_out]
            results = [self.tensor(result, False) for result in call.results]
            if "List" in str(call.out.arguments[-1].type):
                ids += [self.add(schema.TensorList(results))] * 2
            else:
                ids += results + [results[0] if len(results) == 1 else self.add(schema.TensorList(results))]
            operators.append(schema.Operator(call.out.name, call.out.overload_name))
            instructions.append(schema.Instruction(schema.KernelCall(len(operators) - 1, ids)))
            outputs += results
        chain, container = schema.Chain([], outputs, instructions, None), schema.ContainerMetadata("", "")
        self.plans.append(
            schema.ExecutionPlan(name, container, self.values, [], outputs, [chain], operators, [], [0, self.arena])
        )
        return self

    def program(self) -> bytes:
        program = schema.Program(0, self.plans, self.buffers, [], [], schema.SubsegmentOffsets(0, []))
        return bytes(serialize_pte_binary(PTEFile(program)))


def in_child(work: Iterator[Any], scratch: Path) -> list[Any]:
    """What a generator gives in another process, until it ends or a kernel aborts that."""
    with scratch.open("w+b") as file:
        if (child := os.fork()) == 0:
            for stream in (1, 2):  # the runtime logs each refusal
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            try:
                for item in work:
                    pickle.dump(item, file)
                    file.flush()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        size, items = file.seek(0, os.SEEK_END), []
        file.seek(0)
        while file.tell() < size:
            items.append(pickle.load(file))
    return items


def runnable(calls: list[Call], folder: Path) -> list[Call]:
    """Those that the runtime takes. Each is a method of its own, so that one that fails stops no other."""
    emitter = Emitter()
    for index, call in enumerate(calls):
        emitter.method(str(index), [call])
    buffer = emitter.program()

    def tried(first: int) -> Iterator[bool]:
        program = Runtime.get().load_program(buffer)
        for index in range(first, len(calls)):
            try:
                yield len(program.load_method(str(index)).execute([])) > 0
            except RuntimeError:
                yield False

    verdicts: list[bool] = []
    while len(verdicts) < len(calls):
        verdicts += [*in_child(tried(len(verdicts)), folder / "scratch"), False]
    return [call for call, ran in zip(calls, verdicts) if ran]


def agrees(found: torch.Tensor, wanted: torch.Tensor) -> bool:
    try:
        torch.testing.assert_close(found, wanted, equal_nan=True)
    except AssertionError:
        return False
    return True


def outcomes(calls: list[Call], folder: Path, etscope: str) -> Iterator[tuple[Call, str, str]]:
    """Runs the calls as one method, and replays that. Gives each one's outcome, with what etscope said."""
    buffer = Emitter().method("forward", calls).program()
    (folder / "model.pte").write_bytes(buffer)

    def logged() -> Iterator[torch.Tensor]:
        size = 2 * sum(result.nbytes + 64 for call in calls for result in call.results) + 64
        program = Runtime.get().load_program(buffer, enable_etdump=True, debug_buffer_size=size)
        results = program.load_method("forward").execute([])
        program.write_etdump_result_to_file(str(folder / "etdump.etdp"), str(folder / "debug_output.bin"))
        yield from results

    results = iter(in_child(logged(), folder / "scratch"))
    (folder / "scratch").unlink()
    replay = subprocess.run([etscope, "replay", folder, "--json", "--all"], capture_output=True, text=True, check=False)
    if not replay.stdout:
        sys.exit(f"etscope gave no report for {folder}: {replay.stderr}")
    report = json.loads(replay.stdout)
    suspects = {each["instruction"]: f"{each['cause']}: {each['evidence']}" for each in report["suspects"]}
    skipped = {each["instruction"]: each["reason"] for each in report["not_replayed"]}
    for index, call in enumerate(calls):
        right = False not in [agrees(next(results), wanted) for wanted in call.results]
        if index in suspects:
            yield call, "false alarm" if right else "bug found", suspects[index]
        elif index in skipped:
            yield call, "not judged", skipped[index]
        else:
            yield call, "healthy" if right else "passed, unlike PyTorch", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--etscope", default="build/release/bin/etscope")
    parser.add_argument("--samples", type=int, default=10, help="the most samples of one OpInfo in one dtype")
    parser.add_argument("--per-kernel", type=int, default=16, help="the most calls of a kernel as a step of other ops")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float16", "bfloat16", "int64", "uint8", "bool"])
    parser.add_argument("--ops", nargs="+", default=[], help="only these OpInfos")
    parser.add_argument("--keep", type=Path, help="a folder for the captures, each with a list of its calls")
    parser.add_argument(
        "--bugs", type=Path, help="a folder for one capture with the smallest case of each wrong kernel"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # for flatc

    tally: Counter[str] = Counter()
    kernels: set[str] = set()
    examples: dict[tuple[str, str], list[str]] = {}
    bugs: dict[str, list[Call]] = {}
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.dtypes:
            calls = collect(getattr(torch, name), options.samples, options.per_kernel, options.ops)
            for first in range(0, len(calls), PER_PROGRAM):
                folder = (options.keep or Path(temporary)) / f"{name}-{first // PER_PROGRAM}"
                folder.mkdir(parents=True, exist_ok=True)
                taken = runnable(calls[first : first + PER_PROGRAM], folder)
                tally["refused by the runtime"] += min(PER_PROGRAM, len(calls) - first) - len(taken)
                rows = []
                for index, (call, outcome, said) in enumerate(
                    outcomes(taken, folder, options.etscope) if taken else []
                ):
                    tally[outcome] += 1
                    kernels.add(call.kernel)
                    if outcome == "bug found":
                        bugs.setdefault(call.kernel, []).append(call)
                    examples.setdefault((outcome, call.kernel), []).append(f"{folder.name} #{index} {call} {said}")
                    rows.append(f"{folder.name} #{index}\t{outcome}\t{call.kernel}\t{call}\t{said}\n")
                (folder / "calls.txt").write_text("".join(rows))
    if options.bugs and bugs:
        options.bugs.mkdir(parents=True, exist_ok=True)
        smallest = [min(bugs[kernel], key=Call.weight) for kernel in sorted(bugs)]
        for call, outcome, said in outcomes(smallest, options.bugs, options.etscope):
            print(f"kept, {outcome}: {call.kernel} {call} {said}")
    for (outcome, kernel), each in sorted(examples.items()):
        if outcome != "healthy":
            print(f"{outcome}: {kernel}, {len(each)} times, as in {each[0]}")
    print(f"{tally.total()} calls; {len(kernels)} kernels ran")
    for outcome, count in tally.most_common():
        print(f"{count:6} {outcome}")
    return 1 if tally["false alarm"] or not kernels else 0


if __name__ == "__main__":
    sys.exit(main())
