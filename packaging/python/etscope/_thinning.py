"""Chooses the results that PyTorch's file leaves out, as core/devices/thinning.cpp does for a run."""

from collections.abc import Collection

import torch

# This much is kept of the results that follow from weights or from a whole cache.
ALLOWANCE = 128 << 20
# A smaller tensor saves too little.
_LEAST_BYTES = 4 << 10
_CACHE_WRITES = ("index_put", "slice_scatter", "update_cache")


def _writes_cache(node: torch.fx.Node, at_hand: Collection[torch.fx.Node]) -> bool:
    # A custom op that writes to its argument is wrapped, and is then the wrapper's first argument.
    is_wrapper = isinstance(node.target, torch._ops.HigherOrderOperator)
    op = str(node.args[0] if is_wrapper else node.target)
    return any(name in op for name in _CACHE_WRITES) and (is_wrapper or node.args[0] in at_hand)


class Thinning:
    def __init__(self, graph: torch.fx.Graph, stored: Collection[str]) -> None:
        """`stored` has the names of the graph's weights and buffers."""
        self.names: set[str] = set()
        self.bytes = 0
        self._allowance = ALLOWANCE
        self._derivable = {node for node in graph.find_nodes(op="placeholder") if node.name in stored}
        for node in graph.nodes:
            sources = node.all_input_nodes
            if node.op != "call_function" or not sources:
                continue
            if self._derivable.issuperset(sources) or _writes_cache(node, self._derivable):
                self._derivable.add(node)

    def leaves_out(self, node: torch.fx.Node, value: torch.Tensor) -> bool:
        if node not in self._derivable or value.nbytes < _LEAST_BYTES:
            return False
        # The file keeps no shape of what is left out, so the graph must have it.
        if not all(isinstance(size, int) for size in node.meta["val"].shape):
            return False
        self._allowance -= value.nbytes
        if self._allowance >= 0:
            return False
        self.names.add(node.name)
        self.bytes += value.nbytes
        return True
