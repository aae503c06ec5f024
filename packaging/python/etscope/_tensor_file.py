"""Writes a .safetensors file one tensor at a time, so that the tensors need not be in memory together."""

import json
import shutil
import struct
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

# The header's length comes before it, and the data after it starts at a multiple of this.
_LENGTH = struct.Struct("<Q")


def _format_name(dtype: torch.dtype) -> str:
    empty = save({"tensor": torch.empty(0, dtype=dtype)})
    return str(json.loads(empty[_LENGTH.size :])["tensor"]["dtype"])


class TensorFile:
    """Each dtype has a part in `scratch`. The widest come first in the file, which keeps every tensor aligned."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._parts: dict[torch.dtype, dict[str, tuple[list[int], int]]] = {}

    def add(self, name: str, tensor: torch.Tensor) -> None:
        packed = tensor.detach().cpu().contiguous().reshape(-1)
        with (self._scratch / str(tensor.dtype)).open("ab") as part:
            if packed.numel():
                # A tensor of one element counts as contiguous whatever its stride is.
                part.write(packed.as_strided(packed.shape, [1]).view(torch.uint8).numpy().data)
        self._parts.setdefault(tensor.dtype, {})[name] = list(tensor.shape), packed.nbytes

    def save(self, path: Path, metadata: dict[str, str]) -> None:
        dtypes = sorted(self._parts, key=lambda dtype: -dtype.itemsize)
        header: dict[str, Any] = {"__metadata__": metadata}
        end = 0
        for dtype in dtypes:
            format_name = _format_name(dtype)
            for name, (shape, size) in self._parts[dtype].items():
                header[name] = {"dtype": format_name, "shape": shape, "data_offsets": [end, end + size]}
                end += size
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % _LENGTH.size)
        with path.open("wb") as file:
            file.write(_LENGTH.pack(len(text)) + text)
            for part in (self._scratch / str(dtype) for dtype in dtypes):
                with part.open("rb") as content:
                    shutil.copyfileobj(content, file)
                part.unlink()
