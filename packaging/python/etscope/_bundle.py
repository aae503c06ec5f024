"""Makes a program's test cases: its inputs, and the outputs that PyTorch gives for them."""

import warnings
from typing import Any

import torch
from executorch.exir import schema
from executorch.exir.tensor import get_scalar_type

from ._bundle_file import Item, TestCase
from ._command import EtscopeError, first_line
from ._eager import Eager, written_by
from ._export import fitted, flat, in_order, input_nodes
from ._lowering import Lowered

# A method's name and its flat inputs.
Case = tuple[str, list[Any]]


def cases_of(lowered: Lowered) -> list[Case]:
    """Each input takes the memory order that the program plans for it, since the runtime copies bytes as they are."""
    cases = []
    for call in lowered.calls:
        plan, graph = lowered.plans[call.method], lowered.graphs.get(call.method)
        inputs = fitted(call, graph) if graph else flat((call.args, call.kwargs))
        if len(inputs) != len(plan.inputs):
            raise EtscopeError(f"The model takes {len(plan.inputs)} inputs, not {len(inputs)}.")
        for index, (value, planned) in enumerate(zip(inputs, (plan.values[each].val for each in plan.inputs))):
            if not isinstance(planned, schema.Tensor):
                continue
            dtype, rank = get_scalar_type(planned.scalar_type), len(planned.sizes)
            if not isinstance(value, torch.Tensor) or (value.dtype, value.dim()) != (dtype, rank):
                raise EtscopeError(f"Input {index} of {call.method} must be a {dtype} tensor of rank {rank}.")
            inputs[index] = in_order(value, planned.dim_order)
        cases.append((call.method, inputs))
    return cases


def _expected(lowered: Lowered, cases: list[Case]) -> list[list[Any]]:
    """PyTorch's outputs, as the runtime lists them: first the inputs that the method writes to."""
    expected: list[list[Any]] = []
    eager = Eager(written_by(lowered.edges.values()))
    for method, inputs in cases if lowered.graphs else []:
        try:
            outputs, after = eager.run(lowered.graphs[method], inputs)
        except (RuntimeError, IndexError, AssertionError) as error:
            # The runtime may well take what PyTorch refuses, or fail on it too, and either is worth a capture.
            reason = first_line(error)
            warnings.warn(
                f"From run {len(expected)} on there are no expected outputs: PyTorch says {reason}", stacklevel=2
            )
            break
        edge = lowered.edges[method]
        by_name = {node.name: value for node, value in zip(input_nodes(edge), after)}
        expected.append([by_name[name] for name in edge.graph_signature.user_inputs_to_mutate.values()] + outputs)
    return expected + [[]] * (len(cases) - len(expected))


def _items(plan: schema.ExecutionPlan, indices: list[int], values: list[Any]) -> list[Item]:
    return [Item(value, getattr(plan.values[index].val, "dim_order", ())) for value, index in zip(values, indices)]


def suites_of(lowered: Lowered, cases: list[Case]) -> dict[str, list[TestCase]]:
    """The test cases by method, in the order of their first calls, which is how a runner goes through them."""
    suites: dict[str, list[TestCase]] = {}
    for (method, inputs), outputs in zip(cases, _expected(lowered, cases)):
        plan = lowered.plans[method]
        if not all(isinstance(output, torch.Tensor) for output in outputs):
            outputs = []  # only tensors can be expected
        suites.setdefault(method, []).append((_items(plan, plan.inputs, inputs), _items(plan, plan.outputs, outputs)))
    return suites
