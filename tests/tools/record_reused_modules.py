"""Record a tiny CNN that calls its modules more than once: record_reused_modules.py FOLDER

Its block calls one ReLU twice, as torchvision's ResNet does. The block itself is called twice in a row, and the stem
once for each input. Writes `portable`, and `int8` on XNNPACK. Needs the executorch package.
"""

import argparse
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import XNNPACKQuantizer, get_symmetric_quantization_config
from record_taps import record_fixture, strip_paths
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


class Block(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = torch.nn.Conv2d(4, 4, 3, padding=1, bias=False)
        self.conv2 = torch.nn.Conv2d(4, 4, (1, 3), padding=(0, 2), dilation=(1, 2), groups=2, bias=False)
        self.relu = torch.nn.ReLU()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.relu(self.conv1(x))
        return self.relu(self.conv2(y) + x)


class Reuses(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        convolution = torch.nn.Conv2d(2, 4, 5, stride=2, padding=2, bias=False)
        self.stem = torch.nn.Sequential(convolution, torch.nn.MaxPool2d(2))
        self.block = Block()

    def forward(self, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        x = self.stem(left)
        y = self.stem(right)
        for _ in range(2):
            x = self.block(x)
        return x + y


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.manual_seed(0)
    model = Reuses().eval()
    inputs = (torch.randn(1, 2, 16, 16), torch.randn(1, 2, 16, 16))
    quantiser = XNNPACKQuantizer().set_global(get_symmetric_quantization_config(is_per_channel=True))
    prepared = prepare_pt2e(torch.export.export(model, inputs).module(), quantiser)
    prepared(*inputs)
    record_fixture(model, inputs, folder / "portable")
    record_fixture(torch.export.export(convert_pt2e(prepared), inputs), inputs, folder / "int8", XnnpackPartitioner())
    for name in ("portable", "int8"):
        strip_paths(folder / name / "etrecord.bin")


if __name__ == "__main__":
    main()
