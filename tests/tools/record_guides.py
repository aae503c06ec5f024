"""Record the samples of the guides on a wrong model and a slow one, each with its cure: record_guides.py FOLDER

Nothing is planted: the runtime's own flip misreads a channels-last tensor. Needs the executorch package.
"""

import argparse
import sys
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from record_taps import record_fixture, strip_paths

ROOT = Path(__file__).resolve().parents[2]
SAMPLE = ROOT / "resources" / "sample"
sys.path.insert(0, str(SAMPLE))
from guide_models import CuredMirror, Denoiser, Mirror, Selfie


def picture() -> torch.Tensor:
    """An orange disc to the left, over a green ramp and blue stripes."""
    rows, columns = torch.meshgrid(torch.arange(32.0), torch.arange(32.0), indexing="ij")
    disc = ((rows - 13) ** 2 + (columns - 10) ** 2 < 50).float()
    channels = [20 + 235 * disc, 3 * columns + 120 * disc, (1 - disc) * (60 + 140 * (rows > 24))]
    return torch.stack(channels)[None].contiguous(memory_format=torch.channels_last)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    made = []
    for name, mirror in (("selfie", Mirror()), ("selfie-cured", CuredMirror())):
        torch.manual_seed(0)
        made.append(record_fixture(Selfie(mirror).eval(), picture(), folder / name, XnnpackPartitioner()))

    model, image = Denoiser().eval(), torch.rand(1, 3, 32, 32)
    made.append(record_fixture(model, image, folder / "denoiser", XnnpackPartitioner(), tensors=False, repeats=30))
    torch.nn.utils.parametrize.remove_parametrizations(model.conv2, "weight")
    cured = folder / "denoiser-cured"
    made.append(record_fixture(model, image, cured, XnnpackPartitioner(), tensors=False, repeats=30))
    for capture in made:
        strip_paths(capture / "etrecord.bin", SAMPLE)


if __name__ == "__main__":
    main()
