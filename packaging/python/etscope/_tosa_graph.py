"""Reads the tensors of a TOSA graph, and makes inner ones into outputs.

The reference model can print every tensor as text, which is slow to write and to parse. As outputs they come as bytes.
"""

import struct
from dataclasses import dataclass

from flatbuffers.table import Table

# The positions of the fields that are read, in their tables.
_GRAPH_REGIONS = 1
_REGION_BLOCKS = 1
_BLOCK_NAME, _BLOCK_OPERATORS, _BLOCK_TENSORS, _BLOCK_INPUTS, _BLOCK_OUTPUTS = range(5)
_OPERATOR_INPUTS = 3
_OPERATOR_OUTPUTS = 4
_TENSOR_NAME, _TENSOR_SHAPE, _TENSOR_TYPE = range(3)

_WORD = struct.Struct("<I")

# NumPy's dtype for each of TOSA's types that an Ethos-U works in. The reference model cannot return 48 bits.
_DTYPES = {1: "bool", 3: "int8", 4: "int16", 5: "int32"}


@dataclass(frozen=True)
class TosaTensor:
    name: str
    shape: tuple[int, ...]
    dtype: str | None
    """None for a type that cannot be passed in or out."""


def _place(table: Table, field: int) -> int:
    """Where a field lies, from the start of its table; 0 if it is absent."""
    return table.Offset(4 + 2 * field)


def _items(table: Table, field: int) -> range:
    """Where each item of a vector of words lies in the file."""
    place = _place(table, field)
    if not place:
        return range(0)
    return range(table.Vector(place), table.Vector(place) + _WORD.size * table.VectorLen(place), _WORD.size)


def _tables(table: Table, field: int) -> list[Table]:
    return [Table(table.Bytes, table.Indirect(item)) for item in _items(table, field)]


def _texts(table: Table, field: int) -> list[str]:
    return [table.String(item).decode() for item in _items(table, field)]


def _text(table: Table, field: int) -> str:
    place = _place(table, field)
    return table.String(table.Pos + place).decode() if place else ""


def _tensor(table: Table) -> TosaTensor:
    shape = tuple(_WORD.unpack_from(table.Bytes, item)[0] for item in _items(table, _TENSOR_SHAPE))
    place = _place(table, _TENSOR_TYPE)
    code = _WORD.unpack_from(table.Bytes, table.Pos + place)[0] if place else 0
    return TosaTensor(_text(table, _TENSOR_NAME), shape, _DTYPES.get(code))


class TosaGraph:
    """The main block of a serialised graph."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        root = Table(data, _WORD.unpack_from(data)[0])
        blocks = [block for region in _tables(root, _GRAPH_REGIONS) for block in _tables(region, _REGION_BLOCKS)]
        self._block = next((block for block in blocks if _text(block, _BLOCK_NAME) == "main"), blocks[0])
        self._tensors = {tensor.name: tensor for tensor in map(_tensor, _tables(self._block, _BLOCK_TENSORS))}
        self.inputs = [self._tensors[name] for name in _texts(self._block, _BLOCK_INPUTS)]
        self.outputs = [self._tensors[name] for name in _texts(self._block, _BLOCK_OUTPUTS)]

    def inner(self) -> list[TosaTensor]:
        """The tensors that depend on an input and are no outputs, in the order of their operators."""
        varying = {tensor.name for tensor in self.inputs}
        found: list[TosaTensor] = []
        for operator in _tables(self._block, _BLOCK_OPERATORS):
            if varying.isdisjoint(_texts(operator, _OPERATOR_INPUTS)):
                continue
            results = _texts(operator, _OPERATOR_OUTPUTS)
            varying.update(results)
            found += [self._tensors[name] for name in results if name in self._tensors]
        return [tensor for tensor in found if tensor.dtype and tensor not in self.outputs]

    def returning(self, outputs: list[TosaTensor]) -> bytes:
        """The same graph with these outputs. Their list goes at the end, since offsets only point forwards."""
        data = bytearray(self.data)
        data += bytes(-len(data) % _WORD.size)
        field = self._block.Pos + _place(self._block, _BLOCK_OUTPUTS)
        _WORD.pack_into(data, field, len(data) - field)
        data += _WORD.pack(len(outputs))
        item = len(data)
        data += bytes(_WORD.size * len(outputs))
        for tensor in outputs:
            _WORD.pack_into(data, item, len(data) - item)
            item += _WORD.size
            name = tensor.name.encode()
            data += _WORD.pack(len(name)) + name + bytes(_WORD.size - len(name) % _WORD.size)
        return bytes(data)
