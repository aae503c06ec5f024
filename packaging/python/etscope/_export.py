"""What the recorders do with a model and its inputs."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils._pytree import tree_leaves, tree_map_only

from ._command import EtscopeError

# One call's arguments: positional, by keyword, or a lone tensor. For several methods, a mapping of those by method.
Inputs: TypeAlias = Sequence[Any] | Mapping[str, Any] | torch.Tensor
Model: TypeAlias = torch.nn.Module | ExportedProgram


class Call(NamedTuple):
    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def _packed(tensor: torch.Tensor) -> torch.Tensor:
    """The runtime takes only contiguous and channels-last tensors, and a view would drag its whole storage along."""
    last = not tensor.is_contiguous() and tensor.is_contiguous(memory_format=torch.channels_last)
    return tensor.detach().clone(memory_format=torch.channels_last if last else torch.contiguous_format)


def _as_call(method: str, inputs: Inputs) -> Call:
    if isinstance(inputs, torch.Tensor):
        inputs = (inputs,)
    args, kwargs = ((), dict(inputs)) if isinstance(inputs, Mapping) else (tuple(inputs), {})
    return Call(method, *tree_map_only(torch.Tensor, _packed, (args, kwargs)))


def calls_of(steps: Sequence[Inputs], methods: str | Sequence[str]) -> list[Call]:
    """The calls in their order. Given a list of methods, each step maps some of those to their inputs."""
    if isinstance(methods, str):
        calls = [_as_call(methods, inputs) for inputs in steps]
    else:
        calls = []
        for step in steps:
            if not isinstance(step, Mapping) or not step or not step.keys() <= set(methods):
                raise EtscopeError(f"Give the inputs as a dict by method. The methods are {', '.join(methods)}.")
            calls += [_as_call(method, inputs) for method, inputs in step.items()]
    # Keywords take the order of the method's first call, since the exported method takes them by position.
    first = {call.method: call.kwargs for call in reversed(calls)}
    if any(call.kwargs.keys() != first[call.method].keys() for call in calls):
        raise EtscopeError("Every set of inputs must have the same keywords.")
    return [call._replace(kwargs={name: call.kwargs[name] for name in first[call.method]}) for call in calls]


def exported(model: Model, call: Call | None, dynamic_shapes: Any) -> ExportedProgram:
    if isinstance(model, ExportedProgram):
        return model
    if not isinstance(model, torch.nn.Module):
        raise EtscopeError(f"A model must be a torch.nn.Module or an ExportedProgram, not a {type(model).__name__}.")
    if call is None:
        raise EtscopeError("A method cannot be exported without inputs. Give some for each method.")
    if any(
        type(module).__name__.startswith(("Dropout", "BatchNorm")) and module.training for module in model.modules()
    ):
        raise EtscopeError("The model is in training mode, so no two runs would agree. Call model.eval() first.")
    # With gradients on, a cache that is written from a layer's output cannot be traced.
    with torch.no_grad():
        return torch.export.export(model, call.args, call.kwargs, dynamic_shapes=dynamic_shapes)


def exported_methods(
    model: Model | Mapping[str, Model], steps: Sequence[Inputs], dynamic_shapes: Any
) -> tuple[dict[str, ExportedProgram], list[Call]]:
    if not isinstance(model, Mapping):
        calls = calls_of(steps, "forward")
        return {"forward": exported(model, calls[0], dynamic_shapes)}, calls
    calls = calls_of(steps, list(model))
    first = {call.method: call for call in reversed(calls)}
    shapes = dynamic_shapes or {}
    return {name: exported(each, first.get(name), shapes.get(name)) for name, each in model.items()}, calls


def flat(values: Any) -> list[Any]:
    """The leaves, with each tensor cut loose from autograd and from the memory of any other."""
    return [leaf.detach().clone() if isinstance(leaf, torch.Tensor) else leaf for leaf in tree_leaves(values)]


def input_nodes(program: ExportedProgram) -> list[torch.fx.Node]:
    nodes = program.graph.find_nodes(op="placeholder")
    return [node for node, spec in zip(nodes, program.graph_signature.input_specs) if spec.kind == InputKind.USER_INPUT]


def in_order(tensor: torch.Tensor, order: Sequence[int]) -> torch.Tensor:
    """The same values, with their axes in that order in memory."""
    return torch.empty_permuted(tensor.shape, tuple(order), dtype=tensor.dtype).copy_(tensor)


def fitted(call: Call, program: ExportedProgram) -> list[Any]:
    """A call's inputs as the method takes them: flat, and in the memory order that it was exported for."""
    given, nodes = flat((call.args, call.kwargs)), input_nodes(program)
    if len(given) != len(nodes):
        raise EtscopeError(f"The model takes {len(nodes)} inputs, not {len(given)}.")
    for index, (value, node) in enumerate(zip(given, nodes)):
        wanted = node.meta.get("val")
        if not isinstance(wanted, torch.Tensor):
            continue
        if (
            not isinstance(value, torch.Tensor)
            or (value.dtype, value.dim()) != (wanted.dtype, wanted.dim())
            or any(isinstance(size, int) and size != actual for size, actual in zip(wanted.shape, value.shape))
        ):
            actual = f"{value.dtype} {list(value.shape)}" if isinstance(value, torch.Tensor) else repr(value)
            raise EtscopeError(f"The input {node.name} must be {wanted.dtype} {list(wanted.shape)}, not {actual}.")
        last = wanted.dim() == 4 and not wanted.is_contiguous()
        given[index] = value.contiguous(memory_format=torch.channels_last if last else torch.contiguous_format)
    return given


def modules_of(node: torch.fx.Node) -> list[str]:
    """The paths of the modules that the op was called in, outermost first."""
    return [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]


def is_in(node: torch.fx.Node, module: str) -> bool:
    # A ModuleList is never called, so it is only ever the start of a path.
    return any(path == module or path.startswith(module + ".") for path in modules_of(node))


@contextmanager
def flatc_on_path() -> Iterator[None]:
    """ExecuTorch's serialisers look for flatc on PATH; its wheel puts that beside python."""
    before = os.environ.get("PATH", "")
    os.environ["PATH"] = f"{before}{os.pathsep}{Path(sys.executable).parent}"
    try:
        yield
    finally:
        os.environ["PATH"] = before
