"""Writes the FlatBuffer of a bundled program, which schema/bundle.fbs describes.

ExecuTorch's own writer spells out each byte of the program in JSON, and makes every tensor contiguous.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import flatbuffers
import torch
from executorch.exir.tensor import scalar_type_enum

from ._command import EtscopeError

_IDENTIFIER, _VERSION = b"BP08", 2
_PROGRAM_ALIGNMENT, _TENSOR_ALIGNMENT = 32, 16
# The members of the union Content.
_DENSE, _INTEGER, _FLAG, _REAL = 1, 2, 3, 4
_OFFSET_BYTES = 4
# What a value takes besides its elements, at most.
_BYTES_OF_TABLES = 256


class Item(NamedTuple):
    value: Any
    order: Sequence[int]
    """The order of a tensor's axes in memory."""


# A case's inputs, and its expected outputs.
TestCase = tuple[list[Item], list[Item]]
_Field = tuple[Callable[[int, Any, Any], None], Any]


class _Writer:
    def __init__(self, size: int) -> None:
        self.out = flatbuffers.Builder(size)
        self.out.ForceDefaults(True)

    def table(self, *fields: _Field) -> int:
        self.out.StartObject(len(fields))
        for slot, (prepend, value) in enumerate(fields):
            prepend(slot, value, 0)
        return int(self.out.EndObject())

    def link(self, offset: int) -> _Field:
        return self.out.PrependUOffsetTRelativeSlot, offset

    def vector(self, prepend: Callable[[int], None], items: Sequence[int]) -> _Field:
        """Writes a vector of offsets or of 32-bit integers."""
        self.out.StartVector(_OFFSET_BYTES, len(items), _OFFSET_BYTES)
        for item in reversed(items):
            prepend(item)
        return self.link(self.out.EndVector())

    def tables(self, offsets: Sequence[int]) -> _Field:
        return self.vector(self.out.PrependUOffsetTRelative, offsets)

    def blob(self, content: bytes, alignment: int) -> _Field:
        self.out.Prep(alignment, len(content))
        return self.link(self.out.CreateByteVector(content))

    def tensor(self, value: torch.Tensor, order: Sequence[int]) -> int:
        laid_out = value.permute(*order) if order else value
        data = laid_out.contiguous().flatten().view(torch.uint8).numpy().tobytes() if value.numel() else b""
        return self.table(
            (self.out.PrependInt8Slot, int(scalar_type_enum(value.dtype))),
            self.vector(self.out.PrependInt32, value.shape),
            self.blob(data, _TENSOR_ALIGNMENT),
            self.blob(bytes(order), 1),
        )

    def item(self, item: Item) -> int:
        scalars = {
            bool: (_FLAG, self.out.PrependBoolSlot),
            int: (_INTEGER, self.out.PrependInt64Slot),
            float: (_REAL, self.out.PrependFloat64Slot),
        }
        if isinstance(item.value, torch.Tensor):
            kind, content = _DENSE, self.tensor(*item)
        elif type(item.value) in scalars:
            kind, prepend = scalars[type(item.value)]
            content = self.table((prepend, item.value))
        else:
            raise EtscopeError(f"A bundled input must be a tensor, a bool, an int or a float, not {item.value!r}.")
        return self.table((self.out.PrependUint8Slot, kind), self.link(content))

    def suite(self, method: str, cases: Sequence[TestCase]) -> int:
        written = [self.table(*(self.tables([self.item(item) for item in items]) for items in case)) for case in cases]
        return self.table(self.link(self.out.CreateString(method)), self.tables(written))


def bundled_size(program: bytes, suites: Mapping[str, Sequence[TestCase]]) -> int:
    """The most that the file takes."""
    items = [item for cases in suites.values() for case in cases for side in case for item in side]
    return len(program) + sum(getattr(item.value, "nbytes", 0) + _BYTES_OF_TABLES for item in items) + _BYTES_OF_TABLES


def bundle_bytes(program: bytes, suites: Mapping[str, Sequence[TestCase]]) -> memoryview:
    writer = _Writer(bundled_size(program, suites))
    content = writer.blob(program, _PROGRAM_ALIGNMENT)
    written = writer.tables([writer.suite(method, cases) for method, cases in suites.items()])
    writer.out.Finish(writer.table((writer.out.PrependUint32Slot, _VERSION), written, content), _IDENTIFIER)
    return memoryview(writer.out.Bytes)[writer.out.Head() :]
