"""Record a tiny CNN on XNNPACK, healthy and with a fault inside its partition: record_taps.py FOLDER

Writes tapped-healthy, tapped-faulty and untapped-faulty. In the faulty ones, one filter of conv2 is negated in the
delegate's own copy of the weights, and not in the ETRecord. Needs the executorch package.
"""

import argparse
import copy
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.xnnpack_preprocess import XnnpackBackend

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "packaging" / "python"))
import etscope

TOOLS = Path(__file__).absolute().parent


class Tiny(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = torch.nn.Conv2d(3, 4, 3, padding=1)
        self.conv2 = torch.nn.Conv2d(4, 4, 3, padding=1)
        self.conv3 = torch.nn.Conv2d(4, 6, 3, padding=1)
        self.head = torch.nn.Linear(6, 5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = torch.relu(self.conv1(x))
        x = torch.relu(self.conv2(x)) + x
        x = torch.max_pool2d(x, 2)
        x = torch.sigmoid(self.conv3(x))
        return self.head(x.mean((2, 3), keepdim=True).flatten(1))


def record_fixture(model: Any, inputs: Any, folder: Path, partitioner: Any = None, **options: Any) -> Path:
    """Records over a kept capture. That is edited after recording, so etscope.record would refuse to replace it."""
    with tempfile.TemporaryDirectory() as scratch:
        capture = etscope.record(model, inputs, Path(scratch) / "capture", partitioner, **options)
        shutil.copytree(capture, folder, ignore=shutil.ignore_patterns(".etscope-*"), dirs_exist_ok=True)
    return folder


def strip_paths(record: Path, project: Path = TOOLS) -> None:
    """Takes this machine's folders out of the stack traces, and deflates the record."""
    with zipfile.ZipFile(record) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(record, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            content = content.replace(bytes(Path(torch.__file__).parents[1]), b"/home/user/venv/site-packages")
            archive.writestr(name, content.replace(bytes(project), b"/home/user/project"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.manual_seed(0)
    model, (first, second) = Tiny().eval(), 3 * torch.randn(2, 1, 3, 8, 8)
    healthy = XnnpackBackend.preprocess

    def faulty(program: torch.export.ExportedProgram, specs: Any) -> Any:
        program = copy.deepcopy(program)
        program.state_dict["conv2.weight"].data[1].neg_()
        return healthy(program, specs)

    record_fixture(model, first, folder / "tapped-healthy", XnnpackPartitioner(), more_inputs=[second], taps="all")
    with mock.patch.object(XnnpackBackend, "preprocess", staticmethod(faulty)):
        record_fixture(model, first, folder / "tapped-faulty", XnnpackPartitioner(), more_inputs=[second], taps="all")
        record_fixture(model, first, folder / "untapped-faulty", XnnpackPartitioner(), more_inputs=[second])
    for name in ("tapped-healthy", "tapped-faulty", "untapped-faulty"):
        strip_paths(folder / name / "etrecord.bin")


if __name__ == "__main__":
    main()
