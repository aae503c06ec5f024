"""Makes inner values of an edge graph into outputs, so that a delegate has to show them.

The graph is changed in place and never traced again, so each op keeps the name that it has without taps.
"""

import math
import operator
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import torch
from executorch.exir import pass_base
from executorch.exir.sym_util import eval_shape_upper_bound
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind, OutputSpec, TensorArgument
from torch.fx import Node
from torch.utils._pytree import tree_structure

from ._command import EtscopeError
from ._export import is_in
from ._releases import PASSES_ON_PROGRAMS, RELEASE

# Every op; names of modules and ops; or the JSON of a command, or one of its suspects.
Taps: TypeAlias = Literal[True] | str | Sequence[str] | Mapping[str, Any]

FORMAT = {"format": "etscope-taps", "version": 1}


def _kind(node: Node) -> str:
    schema = getattr(node.target, "_schema", None)
    return str(schema.name).rpartition("::")[2] if schema else ""


def quantises(node: Node) -> bool:
    return _kind(node).startswith(("quantize_per_", "quantize_affine"))


def dequantises(node: Node) -> bool:
    return _kind(node).startswith(("dequantize_per_", "dequantize_affine"))


def only_converts(node: Node) -> bool:
    """Whether the node is part of how values are quantised or handed on, and no op of the model itself."""
    return quantises(node) or dequantises(node) or "choose_qparams" in _kind(node) or node.target is operator.getitem


def op_of(value: Node) -> Node:
    """An op with several results has a getitem for each, and an ETRecord has no node for those."""
    return value.all_input_nodes[0] if value.target is operator.getitem else value


def _only_user(node: Node) -> Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


class TapPoints:
    """The values of a graph that can be outputs without changing which ops a backend takes.

    A quantised op is a pattern from dequantise ops to a quantise op, which a backend takes whole or not at all. Its
    value is therefore that of the quantise op. Values that depend on weights alone are no points either.
    """

    def __init__(self, program: ExportedProgram) -> None:
        signature = program.graph_signature
        written = set(signature.buffers_to_mutate.values())
        specs = zip(program.graph.find_nodes(op="placeholder"), signature.input_specs)
        self.varying = {node for node, spec in specs if spec.kind == InputKind.USER_INPUT or spec.target in written}
        self._dynamic: set[Node] = set()
        self.points: list[Node] = []
        for node in program.graph.nodes:
            if node.op != "call_function" or self.varying.isdisjoint(node.all_input_nodes):
                continue
            self.varying.add(node)
            # Dynamic quantisation chooses its parameters on the way, and belongs to the op that follows.
            if _kind(op_of(node)).startswith("choose_qparams") or (
                quantises(node) and not self._dynamic.isdisjoint(node.all_input_nodes)
            ):
                self._dynamic.add(node)
            elif self._is_point(node):
                self.points.append(node)
        self._points = set(self.points)

    def _is_point(self, node: Node) -> bool:
        value = node.meta.get("val")
        if not isinstance(value, torch.Tensor) or not node.users or dequantises(node):
            return False
        if "auto_functionalized" in str(op_of(node).target):  # the runtime writes these in place
            return False
        user = _only_user(node)
        if user and _kind(user) in ("relu", "hardtanh", "clamp") and any(map(dequantises, node.all_input_nodes)):
            user = _only_user(user)
        is_static = user is not None and quantises(user) and self.varying.isdisjoint(user.all_input_nodes[1:])
        return quantises(node) or not (is_static and len(node.users) == 1)

    def of(self, op: Node) -> list[Node]:
        """The points that show an op's result: its own values, or the nearest ones after them."""
        found, seen, pending = [], {op}, deque([op])
        while pending:
            node = pending.popleft()
            if node in self._points:
                found.append(node)
                continue
            users = [user for user in node.users if user not in seen]
            seen.update(users)
            pending.extend(users)
        return found

    def cone(self, point: Node) -> set[Node]:
        """The nodes that work out a point from the points before it, the method's inputs and the weights."""
        nodes, pending = {point}, [point]
        while pending:
            inner = [node for node in pending.pop().all_input_nodes if node not in self._points and node not in nodes]
            nodes.update(inner)
            pending.extend(inner)
        return nodes

    def before(self, point: Node) -> set[Node]:
        return {source for node in self.cone(point) for source in node.all_input_nodes} & self._points


def _names_in(taps: Taps) -> list[str]:
    if not isinstance(taps, Mapping):
        return [taps] if isinstance(taps, str) else [] if taps is True else list(taps)
    suspects = taps.get("suspects", [taps])
    names = [op["node"] for each in suspects for op in [each, *(each.get("candidates") or [])] if op.get("node")]
    if not names:
        raise EtscopeError("That result names no op inside a partition, so there is nothing to tap.")
    return names


def _by_halves(count: int) -> Iterator[int]:
    """The middle, then the middles of both halves, and so on: any start of this order is spread evenly."""
    pending = deque([(0, count)])
    while pending:
        begin, end = pending.popleft()
        if begin < end:
            middle = (begin + end) // 2
            yield middle
            pending.extend([(begin, middle), (middle + 1, end)])


def _size(node: Node) -> int:
    value = node.meta["val"]
    return int(math.prod(eval_shape_upper_bound(value.shape)) * value.dtype.itemsize)


_PassOnProgram: Any = pass_base.ExportedProgramPassBase if RELEASE >= PASSES_ON_PROGRAMS else object


class TapPass(_PassOnProgram):  # type: ignore[misc]
    """Taps one method. Afterwards `tapped` has the ops' names in the order of their outputs."""

    def __init__(self, taps: Taps, budget: int) -> None:
        self.everything = taps is True or taps == "all"
        self.names = [] if self.everything else _names_in(taps)
        self.budget = budget
        self.found: set[str] = set()
        self.tapped: list[str] = []
        self.left_out = 0

    def _wanted(self, program: ExportedProgram) -> list[Node]:
        points = TapPoints(program)
        ops = {node.name: node for node in program.graph.nodes if node.op == "call_function"}
        wanted = set(points.points) if self.everything else set()
        for name in self.names:
            named = [ops[name]] if name in ops else [node for node in ops.values() if is_in(node, name)]
            if named:
                self.found.add(name)
            for op in named:
                wanted.update(points.of(op))
        # An op is judged alone only if its inputs are known too.
        if not self.everything:
            wanted.update(before for point in list(wanted) for before in points.before(point))
        outputs = set(program.graph.output_node().all_input_nodes)
        return [point for point in points.points if point in wanted and point not in outputs]

    def call(self, exported_program: ExportedProgram) -> Any:
        wanted = self._wanted(exported_program)
        kept, room = set(), self.budget
        for index in _by_halves(len(wanted)):
            if _size(wanted[index]) <= room:
                kept.add(index)
                room -= _size(wanted[index])
        values = [wanted[index] for index in sorted(kept)]
        self.tapped, self.left_out = [op_of(value).name for value in values], len(wanted) - len(values)

        output, specs = exported_program.graph.output_node(), exported_program.graph_signature.output_specs
        output.args = ((*output.args[0], *values),)
        if "val" in output.meta:
            output.meta["val"] = (*output.meta["val"], *(value.meta["val"] for value in values))
        specs.extend(OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(value.name), None) for value in values)
        count = sum(spec.kind == OutputKind.USER_OUTPUT for spec in specs)
        exported_program.module_call_graph[0].signature.out_spec = tree_structure((0,) * count)
        return pass_base.ExportedProgramPassResult(exported_program, True)
