"""Time one small CNN on XNNPACK, with one layer after another made costly: record_costly_layers.py FOLDER

Each capture is named after the layer whose kernel is 13 x 13; the others' are 3 x 3 or 1 x 1. The two branches give
the same shape, and the one with `right` is quantised. Needs the executorch package.
"""

import argparse
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import XNNPACKQuantizer, get_symmetric_quantization_config
from record_taps import record_fixture, strip_paths
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


class Branches(torch.nn.Module):
    def __init__(self, costly: str) -> None:
        super().__init__()
        for name in ("stem", "squeeze", "left", "right", "last"):
            size = 13 if name == costly else 1 if name == "squeeze" else 3
            self.add_module(name, torch.nn.Conv2d(4, 4, size, padding=size // 2))
        self.head = torch.nn.Linear(4, 5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.get_submodule("squeeze")(torch.relu(self.get_submodule("stem")(x)))
        x = torch.relu(self.get_submodule("left")(x) + self.get_submodule("right")(x))
        return self.head(self.get_submodule("last")(x).mean((2, 3), keepdim=True).flatten(1))


def quantised(model: torch.nn.Module, image: torch.Tensor) -> torch.export.ExportedProgram:
    quantiser = XNNPACKQuantizer().set_global(get_symmetric_quantization_config(is_per_channel=True))
    prepared = prepare_pt2e(torch.export.export(model, (image,)).module(), quantiser)
    prepared(image)
    return torch.export.export(convert_pt2e(prepared), (image,))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.manual_seed(0)
    image = torch.randn(1, 4, 32, 32)
    for costly in ("stem", "squeeze", "left", "right", "last"):
        model = Branches(costly).eval()
        program = quantised(model, image) if costly == "right" else model
        record_fixture(program, image, folder / costly, XnnpackPartitioner(), tensors=False, repeats=12)
        strip_paths(folder / costly / "etrecord.bin")


if __name__ == "__main__":
    main()
