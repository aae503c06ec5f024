"""Write the programs of tests/data/cases/exports, which the tests run for themselves:  record_exports.py FOLDER

Needs the executorch package.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import etscope
import torch
from etscope import _thinning
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.dialects._ops import ops
from executorch.exir.pass_base import ExportPass
from record_taps import record_fixture, strip_paths
from torch import nn

WORDS, WIDTH, POSITIONS = 12, 32, 48


class Chat(nn.Module):
    """One head of attention over a cache. The cache and the weight of `value` are large enough to be left out."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.value = nn.Linear(WIDTH, WIDTH)
        self.output = nn.Linear(WIDTH, WORDS)
        self.cache = nn.Buffer(torch.zeros(1, POSITIONS, WIDTH))

    def forward(self, tokens: torch.Tensor, position: torch.Tensor) -> Any:
        x = self.embed(tokens)
        self.cache[:, position + torch.arange(tokens.shape[1])] = self.value(x)
        scores = x[:, -1:] @ (self.cache * WIDTH**-0.5).transpose(1, 2)
        return self.output(scores.softmax(-1) @ self.cache)[:, 0]


class TanhForSigmoid(ExportPass):  # type: ignore[misc]
    def call_operator(self, op: Any, *rest: Any) -> Any:
        return super().call_operator(ops.edge.aten.tanh.default if op == ops.edge.aten.sigmoid.default else op, *rest)


def step(tokens: list[int], position: int) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.tensor([tokens]), torch.tensor([position])


def record_chats(folder: Path) -> None:
    model = Chat().eval()
    first, *rest = [step([at % WORDS], at) for at in range(8)]
    record_fixture(model, first, folder / "chat", more_inputs=rest, run=False)
    _thinning.ALLOWANCE = 0
    etscope.record_pytorch(model, first, folder / "chat.safetensors", more_inputs=rest)
    methods, prompt = {"prefill": model, "decode": model}, {"prefill": step([3, 1, 4], 0)}
    more = {"more_inputs": [{"decode": step([token], at)} for at, token in enumerate([1, 5, 9], 3)], "run": False}
    record_fixture(methods, prompt, folder / "shared-cache", **more)
    record_fixture(methods, prompt, folder / "own-caches", config=ExecutorchBackendConfig(), **more)


def record_spoiling_pass(folder: Path) -> None:
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.Sigmoid(), nn.AvgPool2d(3, 1, 1)).eval()
    program = torch.export.export(model, (torch.randn(1, 2, 24, 24),))
    with tempfile.TemporaryDirectory() as scratch:
        with etscope.capture(scratch, passes=True):
            to_edge_transform_and_lower(program, [TanhForSigmoid()], [XnnpackPartitioner()]).to_executorch()
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("model.bpte", "etrecord.bin"):
            shutil.copy(Path(scratch, name), folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.manual_seed(0)
    record_chats(folder)
    record_spoiling_pass(folder / "spoiling-pass")
    for record in folder.glob("*/etrecord.bin"):
        strip_paths(record)
    # The stack traces keep their length, since the file's header has its own.
    reference = folder / "chat.safetensors"
    content = reference.read_bytes()
    for path in (Path(torch.__file__).parents[1], Path(__file__).resolve().parent):
        content = content.replace(bytes(path), b"/home/user".ljust(len(bytes(path)), b"/"))
    reference.write_bytes(content)


if __name__ == "__main__":
    main()
