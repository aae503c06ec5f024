"""Record torchvision's MobileNetV2 at 224x224 with every intermediate: record_mobilenet.py FOLDER

Needs the executorch and torchvision packages. The weights are random, so nothing is downloaded.
"""

import argparse
import math
import sys
from pathlib import Path

import torch
import torchvision
from torch import nn

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "packaging" / "python"))
import etscope


def images(count: int) -> torch.Tensor:
    coarse = nn.functional.interpolate(torch.randn(count, 3, 7, 7), size=224, mode="bilinear")
    return coarse + 0.5 * torch.randn(count, 3, 224, 224)


@torch.no_grad()
def build_model() -> nn.Module:
    """The default initialisation lets activations die away, so give it statistics like a trained model's."""
    model: nn.Module = torchvision.models.mobilenet_v2()
    for module in model.modules():
        if isinstance(module, (nn.Conv2d, nn.Linear)):
            module.weight.normal_(0, 1.4 / math.sqrt(module.weight[0].numel()))
        elif isinstance(module, nn.BatchNorm2d):
            module.weight.uniform_(0.6, 1.2)
            module.bias.normal_(0.5, 0.3)
            module.momentum = 1.0
    model.train()(images(8))
    return model.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.manual_seed(0)
    etscope.record(build_model(), images(1), folder)


if __name__ == "__main__":
    main()
