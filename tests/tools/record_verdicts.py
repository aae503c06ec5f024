"""Record healthy captures that a careless verdict blames: record_verdicts.py FOLDER

Writes residue, whose output should be zero, and other-weights-float and other-weights-int8, which differ by a weight that
is a few per cent off and not by its quantiser. Needs the executorch package.
"""

import argparse
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from record_costly_layers import quantised
from record_taps import record_fixture, strip_paths


class Residue(torch.nn.Module):
    """The mean of what a layer norm gives, which is zero but for rounding."""

    def __init__(self) -> None:
        super().__init__()
        self.fc = torch.nn.Linear(16, 24)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.layer_norm(self.fc(x), (24,)).mean(-1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.manual_seed(0)
    x = torch.randn(16, 16)
    record_fixture(Residue().eval(), x, folder / "residue")

    model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 8)).eval()
    record_fixture(quantised(model, x), x, folder / "other-weights-int8", XnnpackPartitioner())
    with torch.no_grad():
        model[0].weight *= 1 + 0.06 * torch.randn_like(model[0].weight)
    record_fixture(model, x, folder / "other-weights-float")
    for name in ("residue", "other-weights-int8", "other-weights-float"):
        strip_paths(folder / name / "etrecord.bin")


if __name__ == "__main__":
    main()
