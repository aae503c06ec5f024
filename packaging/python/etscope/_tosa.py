"""What `etscope run --on tosa` needs of Arm's tools. It imports no PyTorch.

python -m etscope._tosa check            exits with 0 if the reference model can be imported
python -m etscope._tosa vela ARGUMENT... runs Vela
python -m etscope._tosa serve FOLDER     computes the runner's Ethos-U calls; each N.blob there has its graph in N.tosa

The runner's stand-in backend talks to `serve` over a socket, which is its standard input. A message is a count, and
then that many parts, each a length and its bytes. Counts and lengths have 64 bits, in this machine's byte order.

A request has the call's blob; one byte, which is 1 if inner tensors are wanted; and the memory of each argument,
outputs last. A reply has a part for each argument, which is empty for an input. Four parts follow for each inner
tensor: its name, ExecuTorch's number for its dtype in one byte, its sizes in 32 bits each, and its elements in row-
major order.
"""

import importlib
import math
import struct
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from ._tosa_graph import TosaGraph

_LENGTH = struct.Struct("=Q")
_SCALAR_TYPES = {"int8": 1, "int16": 2, "int32": 3, "bool": 11}


def _imported(names: Sequence[str], package: str) -> ModuleType:
    """The first of these modules that exists."""
    for name in names:
        try:
            return importlib.import_module(name)
        except ImportError as error:
            cause = error
    sys.exit(f"{sys.executable} cannot import {package} ({cause}). Install it: pip install {package}")


def _reference_model() -> ModuleType:
    # The module moved in the course of 2026.
    return _imported(["tosa_tools.tosa_reference_model", "tosa_reference_model"], "tosa-tools")


def _receive(stream: BinaryIO) -> list[bytes]:
    """Returns the parts of the next message, or none once the runner is gone."""
    header = stream.read(_LENGTH.size)
    count = _LENGTH.unpack(header)[0] if header else 0
    return [stream.read(_LENGTH.unpack(stream.read(_LENGTH.size))[0]) for _ in range(count)]


def _send(stream: BinaryIO, parts: list[bytes]) -> None:
    stream.write(_LENGTH.pack(len(parts)))
    for part in parts:
        stream.write(_LENGTH.pack(len(part)))
        stream.write(part)
    stream.flush()


def _compute(graph: "TosaGraph", arguments: list[bytes], wants_inner: bool) -> list[bytes]:
    """The reply to one request."""
    import numpy as np

    model = _reference_model()
    inputs = []
    for tensor, memory in zip(graph.inputs, arguments[: len(graph.inputs)], strict=True):
        inputs.append(np.frombuffer(memory, tensor.dtype).reshape(tensor.shape).copy())
    wanted = graph.outputs + (graph.inner() if wants_inner else [])
    results, status = model.run(graph.returning(wanted), inputs)
    if status != model.GraphStatus.TOSA_VALID:
        sys.exit(f"The TOSA reference model cannot run the graph on these inputs: it reports {status.name}.")
    reply = [b""] * len(inputs)
    for index, (tensor, result) in enumerate(zip(wanted, results, strict=True)):
        if tensor.dtype is None or result.nbytes != math.prod(tensor.shape) * np.dtype(tensor.dtype).itemsize:
            sys.exit(f"The TOSA reference model did not return all of {tensor.name}.")
        if index >= len(graph.outputs):
            sizes = struct.pack(f"={len(tensor.shape)}i", *tensor.shape)
            reply += [tensor.name.encode(), bytes([_SCALAR_TYPES[tensor.dtype]]), sizes]
        reply.append(result.tobytes())
    return reply


def _serve(folder: Path) -> None:
    from ._tosa_graph import TosaGraph

    graphs = {blob.read_bytes(): TosaGraph(blob.with_suffix(".tosa").read_bytes()) for blob in folder.glob("*.blob")}
    socket = sys.stdin.fileno()
    with open(socket, "rb", closefd=False) as requests, open(socket, "wb", closefd=False) as replies:
        while request := _receive(requests):
            blob, wants_inner, *arguments = request
            _send(replies, _compute(graphs[blob], arguments, wants_inner == b"\1"))


def main(arguments: list[str]) -> None:
    match arguments:
        case ["check"]:
            _reference_model()
        case ["vela", *flags]:
            sys.exit(_imported(["ethosu.vela.vela"], "ethos-u-vela").main(flags))
        case ["serve", folder]:
            _serve(Path(folder))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
