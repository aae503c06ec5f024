"""Keeps each partitioner's reasons for leaving an op to the runtime's own kernels."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from executorch.exir.backend import utils
from executorch.exir.backend.canonical_partitioners.config_partitioner import (
    ConfigerationBasedPartitioner,
    format_target_name,
)
from torch.export import ExportedProgram
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner

# By method, and by the debug handle of an op.
Refusals = dict[str, dict[int, list[str]]]

_LONGEST_REASON = 300


class _Listener:
    def __init__(self, programs: Mapping[str, ExportedProgram], refusals: Refusals) -> None:
        self._refusals = refusals
        # A partitioner works on a copy of the graph, and handles count from 1 in each method.
        self._methods: dict[tuple[str, int], list[str]] = {}
        for method, program in programs.items():
            for node in program.graph.nodes:
                self._methods.setdefault((node.name, node.meta.get("debug_handle")), []).append(method)
        self._programs = programs
        self._logged: list[str] | None = None

    def note(self, node: Any, reason: str) -> None:
        if not isinstance(node, torch.fx.Node) or not (handle := node.meta.get("debug_handle")):
            return
        methods = self._methods.get((node.name, handle), [])
        for method in methods if len(methods) == 1 else self._with_the_same_ends(methods, node.graph):
            reasons = self._refusals.setdefault(method, {}).setdefault(handle, [])
            text = " ".join(str(reason).split())[:_LONGEST_REASON].rstrip(".")
            if text not in reasons:
                reasons.append(text)

    def _with_the_same_ends(self, methods: list[str], graph: torch.fx.Graph) -> list[str]:
        def inputs_of(each: torch.fx.Graph) -> list[str]:
            return [f"{node.name} {node.meta.get('val')}" for node in each.find_nodes(op="placeholder")]

        return [method for method in methods if inputs_of(self._programs[method].graph) == inputs_of(graph)]

    def reporting(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps the reporters of XNNPACK and Arm, which hand over a node and a reason."""

        def report(reporter: Any, node: torch.fx.Node, reason: str) -> Any:
            self.note(node, reason)
            return method(reporter, node, reason)

        return report

    def matching(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps a partitioner with a table of ops, which says nothing of those that are not in it."""

        def match(partitioner: Any, program: ExportedProgram, *args: Any, **kwargs: Any) -> Any:
            for node in program.graph.nodes:
                name = getattr(node.target, "__name__", "")
                if (
                    node.op == "call_function"
                    and format_target_name(name) not in partitioner.target_partitioner_configs
                ):
                    self.note(node, f"{type(partitioner).__name__} has no rule for this op")
            return method(partitioner, program, *args, **kwargs)

        return match

    def logging(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def log(logger: logging.Logger, message: Any, *args: Any, **kwargs: Any) -> Any:
            if self._logged is not None and isinstance(message, str):
                self._logged.append(" ".join([message, *map(str, args)]))
            # So that the record names the partitioner as its source.
            return method(logger, message, *args, **{**kwargs, "stacklevel": kwargs.get("stacklevel", 1) + 1})

        return log

    def asking(self, method: Callable[..., bool]) -> Callable[..., bool]:
        """Wraps any other partitioner. What it logs while it refuses a node is its reason, at any level of logging."""

        def is_supported(partitioner: Any, node: torch.fx.Node) -> bool:
            logged = self._logged = []
            try:
                answer = method(partitioner, node)
            finally:
                self._logged = None
            for message in [] if answer else logged:
                self.note(node, message)
            return answer

        return is_supported


@contextmanager
def noting_refusals(programs: Mapping[str, ExportedProgram], refusals: Refusals) -> Iterator[None]:
    """Adds to `refusals` what partitioners say of those graphs' nodes meanwhile."""
    listener = _Listener(programs, refusals)
    wrappers: list[tuple[type, str, Callable[[Any], Any]]] = [
        (utils.WhyNoPartition, "__call__", listener.reporting),
        (utils.WhyNoPartitionReporter, "report_reject", listener.reporting),
        (ConfigerationBasedPartitioner, "get_matched_nodes_from_configs", listener.matching),
        (CapabilityBasedPartitioner, "_is_node_supported", listener.asking),
        *((logging.Logger, level, listener.logging) for level in ("debug", "info", "warning")),
    ]
    with ExitStack() as patches:
        for owner, name, wrap in wrappers:
            if hasattr(owner, name):
                patches.enter_context(patch.object(owner, name, wrap(getattr(owner, name))))
        yield
