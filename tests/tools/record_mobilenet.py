"""Record torchvision's MobileNetV2 at 224x224 with every intermediate: record_mobilenet.py FOLDER

Needs the executorch and torchvision packages. The weights are random, so nothing is downloaded.
"""

import argparse
import math
import os
import sys
from pathlib import Path

import torch
import torchvision
from executorch.devtools import BundledProgram
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.devtools.bundled_program.serialize import (
    serialize_from_bundled_program_to_flatbuffer,
)
from executorch.devtools.etdump.serialize import deserialize_from_etdump_flatcc
from executorch.exir import to_edge_transform_and_lower
from executorch.exir.tensor import get_scalar_type
from executorch.extension.pybindings import portable_lib
from torch import nn

BUFFER_BYTES = 256 << 20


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


def used_bytes(dump: Path) -> int:
    """How much of the debug buffer the dump refers to."""
    end = 0
    for run in deserialize_from_etdump_flatcc(dump.read_bytes()).run_data:
        for event in run.events or []:
            if event.debug_event:
                value = event.debug_event.debug_entry
                for tensor in filter(None, value.tensor_list.tensors if value.tensor_list else [value.tensor]):
                    size = math.prod(tensor.sizes) * get_scalar_type(tensor.scalar_type).itemsize
                    end = max(end, tensor.offset + size)
    return end


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    # The serialisers look for flatc, which the wheel installs beside python.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    torch.manual_seed(0)
    model = build_model()
    inputs = (images(1),)
    program = to_edge_transform_and_lower(torch.export.export(model, inputs), generate_etrecord=True).to_executorch()
    with torch.no_grad():
        suite = MethodTestSuite("forward", [MethodTestCase(inputs, [model(*inputs)])])
    (folder / "model.bpte").write_bytes(serialize_from_bundled_program_to_flatbuffer(BundledProgram(program, [suite])))
    program.get_etrecord().save(str(folder / "etrecord.bin"))

    module = portable_lib._load_for_executorch_from_buffer(
        program.buffer, enable_etdump=True, debug_buffer_size=BUFFER_BYTES
    )
    module.forward(inputs)
    dump, buffer = folder / "etdump.etdp", folder / "debug_output.bin"
    module.write_etdump_result_to_file(str(dump), str(buffer))
    os.truncate(buffer, used_bytes(dump))


if __name__ == "__main__":
    main()
