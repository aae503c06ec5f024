"""Cuts a group of ops out of an edge graph as a model of its own, and writes it down for a backend's authors."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves

from ._taps import TapPoints, dequantises, quantises

_SCRIPT = '''"""Lowers model.pt2, runs it, and holds its outputs against PyTorch's. Needs only the executorch package.

For a device, model.bpte is the lowered program with its inputs and expected outputs. The ops are:

{ops}
"""

from pathlib import Path

import executorch.kernels.quantized
import torch
{imports}
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from executorch.runtime import Runtime

# Give these the arguments that the whole model was lowered with.
partitioners = [{partitioners}]

program = torch.export.load(Path(__file__).with_name("model.pt2"))
inputs = program.example_inputs[0]
expected = program.module()(*inputs)
config = EdgeCompileConfig(_check_ir_validity=False)
lowered = to_edge_transform_and_lower(program, partitioner=partitioners, compile_config=config).to_executorch()
actual = Runtime.get().load_program(lowered.buffer).load_method("forward").execute(inputs)
torch.testing.assert_close(list(actual), list(expected))
'''


def _has_tensors(value: Any) -> bool:
    return any(isinstance(leaf, torch.Tensor) for leaf in tree_leaves(value))


def extract(
    edge: ExportedProgram, points: TapPoints, group: Sequence[Node], values: Mapping[Node, Any]
) -> ExportedProgram:
    """The ops that work out those points. Its example inputs are what `values` says that they read."""
    inside = {node for point in group for node in points.cone(point) if node.op == "call_function"}
    outputs = [point for point in group if not inside.issuperset(point.users)]
    # A quantised group keeps float inputs and outputs, as the model has, so that a backend sees the same patterns.
    outputs = [next(filter(dequantises, point.users), point) if quantises(point) else point for point in outputs]
    inside |= {source for point in group for source in points.before(point) if quantises(source)}.union(outputs)

    needed = set(outputs)
    for node in reversed(edge.graph.nodes):
        if node in needed and node in inside and _has_tensors(values[node]):
            needed.update(node.all_input_nodes)

    names = {spec.arg.name: spec.target for spec in edge.graph_signature.input_specs}
    graph = Graph()
    copies: dict[Node, Any] = {}
    held: dict[str, Any] = {}
    inputs: list[Any] = []
    for node in (node for node in edge.graph.nodes if node in needed):
        if not _has_tensors(values[node]):
            copies[node] = values[node]  # a size or a position
        elif node in inside:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].target, copies[node].meta = getattr(node.target, "_op", node.target), {}
        elif node in points.varying:
            with graph.inserting_before():
                copies[node] = graph.placeholder(node.name)
            inputs.insert(0, values[node].detach().clone())
        else:
            name = names.get(node.name) or node.name
            held[name] = values[node].detach().clone()
            copies[node] = graph.get_attr(name)
    graph.output(tuple(copies[node] for node in outputs))
    return torch.export.export(GraphModule(held, graph), tuple(inputs))


def write_script(program: ExportedProgram, partitioners: Sequence[Any], folder: Path) -> None:
    """Adds model.pt2, and reproduce.py, which fails on it."""
    torch.export.save(program, folder / "model.pt2")
    classes = [type(partitioner) for partitioner in partitioners]
    ops = []
    for node in (node for node in program.graph.nodes if node.op == "call_function"):
        arguments = [*map(str, node.args), *(f"{name}={value}" for name, value in node.kwargs.items())]
        line = f"{node.name} = {getattr(node.target, '__name__', node.target)}({', '.join(arguments)})"
        ops.append("    " + line.replace("\\", "\\\\").replace('"', "'"))
    script = _SCRIPT.format(
        ops="\n".join(ops),
        imports="\n".join(sorted({f"from {each.__module__} import {each.__name__}" for each in classes})),
        partitioners=", ".join(f"{each.__name__}()" for each in classes),
    )
    (folder / "reproduce.py").write_text(script, encoding="utf-8")
