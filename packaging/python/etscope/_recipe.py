"""Quantises and exports a model, with some changes to what its quantiser would do.

This file needs PyTorch, torchao and ExecuTorch, and nothing else.
"""

import copy
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import executorch.kernels.quantized  # noqa: F401  (for the quantise ops that no backend takes)
import torch
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torchao.core.config import AOBaseConfig
from torchao.quantization import FqnToConfig, PerAxis, quantize_
from torchao.quantization.pt2e import MinMaxObserver, PerChannelMinMaxObserver
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer import (
    DerivedQuantizationSpec,
    QuantizationSpec,
    Quantizer,
    SharedQuantizationSpec,
)

Change: TypeAlias = Mapping[str, Any]
# Where a tensor is quantised: as a node's result, or on its way from one node into another.
Place: TypeAlias = Node | tuple[Node, Node]

_ANNOTATION = "quantization_annotation"
_LEAST_SCALE = 2**-20
_RESHAPES = {
    "alias",
    "clone",
    "contiguous",
    "dropout",
    "flatten",
    "permute",
    "reshape",
    "squeeze",
    "t",
    "transpose",
    "unsqueeze",
    "view",
}


class _FixedRange(MinMaxObserver):
    """Keeps its range, whatever the calibration shows it."""

    def __init__(self, low: float, high: float, **options: Any) -> None:
        super().__init__(**options)
        self.min_val.fill_(low)
        self.max_val.fill_(high)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return values


def _module_of(node: Node) -> str:
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    return paths[-1] if paths else ""


def _op_at(place: Place) -> Node:
    return place if isinstance(place, Node) else place[1]


def _tensor_at(place: Place) -> Node:
    return place if isinstance(place, Node) else place[0]


def _owner(tensor: Node) -> Node:
    """The op that gave a tensor its values, before it was reshaped."""
    while tensor.op == "call_function" and tensor.target.__name__.partition(".")[0].rstrip("_") in _RESHAPES:
        tensor = tensor.all_input_nodes[0]
    return tensor


class _Annotations:
    """What a quantiser has asked for in a graph."""

    def __init__(self, model: GraphModule) -> None:
        self.nodes = [node for node in model.graph.nodes if _ANNOTATION in node.meta]
        self.modules = {_module_of(node) for node in model.graph.nodes}
        self.specs: dict[Place, Any] = {}
        for node in self.nodes:
            annotation = node.meta[_ANNOTATION]
            self.specs.update({(tensor, node): spec for tensor, spec in annotation.input_qspec_map.items() if spec})
            if annotation.output_qspec:
                self.specs[node] = annotation.output_qspec
        self.constants = {node for node in model.graph.nodes if node.op == "get_attr"}
        for node in model.graph.nodes:
            if node.op == "call_function" and self.constants.issuperset(node.all_input_nodes):
                self.constants.add(node)

    def put(self, place: Place, spec: Any) -> None:
        self.specs[place] = spec
        if isinstance(place, Node):
            place.meta[_ANNOTATION].output_qspec = spec
        else:
            place[1].meta[_ANNOTATION].input_qspec_map[place[0]] = spec

    def root(self, place: Place) -> Place:
        """The place whose parameters this one shares, or itself."""
        while isinstance(spec := self.specs.get(place), SharedQuantizationSpec):
            place = spec.edge_or_node
        return place

    def static_activations(self) -> list[list[Place]]:
        """In the order of the graph, the places that one observer serves."""
        group_of: dict[Node, list[Place]] = {}
        groups: list[list[Place]] = []
        for place in self.specs:
            root = self.root(place)
            spec, tensor = self.specs.get(root), _tensor_at(place)
            if spec is None or getattr(spec, "is_dynamic", False) or tensor in self.constants:
                continue
            group = group_of.get(_tensor_at(root)) or group_of.get(tensor)
            if group is None:
                groups.append(group := [])
            elif (earlier := group_of.get(tensor, group)) is not group:
                group.extend(earlier)
                group_of.update(dict.fromkeys(map(_tensor_at, earlier), group))
                earlier.clear()
            group.append(place)
            group_of[tensor] = group
        return [group for group in groups if group]

    def set_range(self, change: Change) -> None:
        def is_meant(group: list[Place]) -> bool:
            owner = _owner(_tensor_at(group[0]))
            if owner.op == "placeholder":
                return "input" in change
            return _module_of(owner) == change.get("module")

        groups = list(filter(is_meant, self.static_activations()))
        index = change["input"] if "input" in change else change.get("activation", 0)
        if index >= len(groups):
            raise ValueError(f"The quantiser leaves no such tensor to change: {dict(change)}")
        low, high = change["range"]
        observer = _FixedRange.with_args(low=low, high=high, eps=_LEAST_SCALE)
        for place in groups[index]:
            if isinstance(spec := self.specs[place], QuantizationSpec):
                self.put(place, dataclasses.replace(spec, observer_or_fake_quant_ctr=observer))

    def change_weights(self, change: Change) -> None:
        own = [place for place in self.specs if _module_of(_op_at(place)) == change["module"]]
        weights = [place for place in own if _tensor_at(place) in self.constants]
        if not weights:
            raise ValueError(f"The quantiser leaves no such weight to change: {dict(change)}")
        for place in weights:
            spec = self.specs[place]
            if change["action"] == "quantise-per-channel" and isinstance(
                spec, QuantizationSpec | DerivedQuantizationSpec
            ):
                spec = dataclasses.replace(spec, qscheme=torch.per_channel_symmetric, ch_axis=spec.ch_axis or 0)
            if isinstance(spec, QuantizationSpec):
                if change["action"] == "set-bits":
                    largest = 2 ** (change["bits"] - 1) - 1
                    spec = dataclasses.replace(spec, quant_min=-largest, quant_max=largest)
                by_channel = spec.qscheme in (torch.per_channel_symmetric, torch.per_channel_affine)
                observer = PerChannelMinMaxObserver if by_channel else MinMaxObserver
                spec = dataclasses.replace(spec, observer_or_fake_quant_ctr=observer.with_args(eps=_LEAST_SCALE))
            self.put(place, spec)

    def _with_followers(self, floated: set[Node]) -> set[Node]:
        """Adds the ops that are fused with those, and the ones that only take their parameters from them."""
        places: dict[Node, list[Place]] = {node: [] for node in self.nodes}
        for place in self.specs:
            places[_op_at(place)].append(place)
        fused = [
            {node, user}
            for node in self.nodes
            for user in node.users
            if node not in self.constants
            and user in places
            and node not in self.specs
            and (node, user) not in self.specs
        ]
        while True:
            more = {node for pair in fused if pair & floated for node in pair}
            for node, own in places.items():
                if own and all(_op_at(self.root(place)) in floated for place in own):
                    more.add(node)
            if more <= floated:
                return floated
            floated = floated | more

    def leave_in_float(self, modules: set[str]) -> None:
        floated = self._with_followers({node for node in self.nodes if _module_of(node) in modules})
        roots = {place: self.root(place) for place in self.specs}
        # Where the place that others share with goes, the first of them takes over.
        heirs: dict[Place, Place] = {}
        for place, root in roots.items():
            if _op_at(place) in floated or root == place:
                continue
            heir = heirs.setdefault(root, place) if _op_at(root) in floated else root
            self.put(place, self.specs.get(root) if heir == place else SharedQuantizationSpec(heir))
        for node in floated:
            del node.meta[_ANNOTATION]


class _CuredQuantizer(Quantizer):
    def __init__(self, quantizer: Quantizer, changes: Sequence[Change]) -> None:
        super().__init__()
        self._quantizer = quantizer
        self._changes = changes

    def transform_for_annotation(self, model: GraphModule) -> GraphModule:
        return self._quantizer.transform_for_annotation(model)

    def annotate(self, model: GraphModule) -> GraphModule:
        model = self._quantizer.annotate(model) or model
        annotations = _Annotations(model)
        floated = set()
        for change in self._changes:
            if change.get("module", "") not in annotations.modules:
                raise ValueError(f"The model has no module with ops of its own for this change: {dict(change)}")
            if change["action"] == "leave-in-float":
                floated.add(change["module"])
                continue
            # An index counts what is still quantised when its change is made.
            annotations.leave_in_float(floated)
            annotations = _Annotations(model)
            if change["action"] == "set-range":
                annotations.set_range(change)
            else:
                annotations.change_weights(change)
        annotations.leave_in_float(floated)
        return model

    def validate(self, model: GraphModule) -> None:
        self._quantizer.validate(model)

    def prepare_obs_or_fq_callback(self, model: GraphModule, observers: Any) -> None:
        self._quantizer.prepare_obs_or_fq_callback(model, observers)


def _cured_config(config: AOBaseConfig, changes: Sequence[Change]) -> FqnToConfig:
    configs = dict(config.fqn_to_config) if isinstance(config, FqnToConfig) else {"_default": config}
    for change in changes:
        if change["action"] == "set-range":
            raise ValueError(f"A scheme of torchao has no static range to set: {dict(change)}")
        own = configs.get(change["module"], configs.get("_default"))
        if change["action"] == "leave-in-float":
            own = None
        elif own is not None and change["action"] != "refit-weights":
            # Backends take groups only of 4 bits.
            granularity = "weight_granularity" if hasattr(own, "weight_granularity") else "granularity"
            own = dataclasses.replace(own, **{granularity: PerAxis(0)})
            if change["action"] == "set-bits":
                own = dataclasses.replace(own, weight_dtype=getattr(torch, f"int{change['bits']}"))
        configs[change["module"]] = own
    return FqnToConfig(configs)


def cured(quantizer: Quantizer | AOBaseConfig, changes: Iterable[Change]) -> Quantizer | FqnToConfig:
    """Returns a quantiser that does what the given one does, but for these changes, which are made in their order.

    A PT2E quantiser gives one for prepare_pt2e(). A config of torchao gives one for quantize_(..., filter_fn=None).
    """
    changes = list(changes)
    actions = ("leave-in-float", "set-range", "quantise-per-channel", "set-bits", "refit-weights")
    for change in changes:
        if change.get("action") not in actions:
            raise ValueError(f"The action of a change must be one of {', '.join(actions)}: {dict(change)}")
    if isinstance(quantizer, AOBaseConfig):
        return _cured_config(quantizer, changes)
    return _CuredQuantizer(quantizer, changes)


def arguments_of(inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """One call's inputs are a tensor, a tuple of positional arguments or a dict of keywords."""
    if isinstance(inputs, Mapping):
        return (), dict(inputs)
    return ((inputs,) if isinstance(inputs, torch.Tensor) else tuple(inputs)), {}


@torch.no_grad()
def quantised(
    model: torch.nn.Module, calibration: Sequence[Any], quantizer: Quantizer | AOBaseConfig
) -> ExportedProgram:
    """The model itself is left as it is."""
    model = copy.deepcopy(model)
    example = arguments_of(calibration[0])
    if isinstance(quantizer, AOBaseConfig):
        quantize_(model, quantizer, filter_fn=None)
        return torch.export.export(model, *example)
    prepared = prepare_pt2e(torch.export.export(model, *example).module(), quantizer)
    for args, kwargs in map(arguments_of, calibration):
        prepared(*args, **kwargs)
    return torch.export.export(convert_pt2e(prepared), *example)


@torch.no_grad()
def lowered(program: ExportedProgram, partitioner: Any) -> bytes:
    """The content of a .pte file."""
    partitioners = list(partitioner) if isinstance(partitioner, list | tuple) else [partitioner] if partitioner else []
    config = EdgeCompileConfig(_check_ir_validity=False)
    return bytes(
        to_edge_transform_and_lower(program, partitioner=partitioners, compile_config=config).to_executorch().buffer
    )
