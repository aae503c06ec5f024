"""Write tensors in each format that can be a side of a comparison: make_tensor_fixtures.py FOLDER

Needs the executorch and safetensors packages, and packaging/python on PYTHONPATH. It writes:
  tensors/            one pair of values as .npy, .npz, .safetensors, three kinds of torch.save, raw bytes and ETRecord
  runs/small          a small network's capture, with PyTorch's own intermediates in small.safetensors
  runs/small-fp16-*   the same network in half precision, as a stock runtime logs it: portable, and through XNNPACK
"""

import argparse
import copy
import pickle
import shutil
import zipfile
from pathlib import Path

import etscope
import numpy as np
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.devtools import parse_etrecord
from make_arm_fixtures import load_models
from record_taps import record_fixture
from safetensors.torch import save_file


def write_tensors(folder: Path) -> None:
    """Element i of `a` is i / 8. In `out`, that at [0, 1, 2, 3] is larger by 0.5."""
    folder.mkdir(parents=True, exist_ok=True)
    a = torch.arange(120.0).reshape(1, 4, 5, 6) / 8
    b = torch.tensor([3, -1, 4])
    off = a.clone()
    off[0, 1, 2, 3] += 0.5
    np.save(folder / "ref.npy", a.numpy())
    np.save(folder / "out.npy", off.numpy())
    np.savez(folder / "ref.npz", b=b.numpy(), a=a.numpy())
    np.savez_compressed(folder / "out.npz", a=off.numpy(), b=b.numpy(), notes=np.array({"k": 1}, dtype=object))
    save_file({"a": off.bfloat16(), "b": b}, folder / "out.safetensors")
    torch.save((off.contiguous(memory_format=torch.channels_last),), folder / "out.pt")
    torch.save({"a": off, "b": b}, folder / "out-legacy.pt", _use_new_zipfile_serialization=False)
    (folder / "out.pickle").write_bytes(pickle.dumps([off, b]))
    (folder / "out.bin").write_bytes(off.numpy().tobytes())


def write_layers(folder: Path) -> None:
    """Each module's output, as a forward hook saves it. On the second device, those from mixer on are 10% too large."""
    names = ["stem", "blocks.0", "mixer", "blocks.1", "head"]
    for device, gain in (("cpu", 1.0), ("gpu", 1.1)):
        hidden = torch.arange(24.0).reshape(1, 4, 6).cos()
        tensors = {name: (hidden + at) * (gain if at >= 2 else 1) for at, name in enumerate(names)}
        torch.save(tensors, folder / f"layers-{device}.pt")
        save_file(tensors, folder / f"layers-{device}.safetensors")


def write_runs(folder: Path) -> None:
    model = load_models()["Residual"](2).eval()
    first, second = torch.randn(1, 2, 6, 6), torch.randn(1, 2, 6, 6)
    small = record_fixture(model, first, folder / "runs/small", more_inputs=[second])
    etscope.record_pytorch(model, first, folder / "tensors/small.safetensors", more_inputs=[second])
    record = parse_etrecord(str(small / "etrecord.bin"))
    record.update_reference_outputs({"forward": [[model(x).detach()] for x in (first, second)]})
    record.save(str(folder / "whole.bin"))
    # Its graphs are the capture's own, so only the entries that matter here are kept.
    with (
        zipfile.ZipFile(folder / "whole.bin") as whole,
        zipfile.ZipFile(folder / "tensors/outputs.etrecord", "w") as cut,
    ):
        for name in ("ETRECORD_V0", "reference_outputs"):
            cut.writestr(name, whole.read(name))
    (folder / "whole.bin").unlink()
    half = copy.deepcopy(model).half()
    for name, partitioner in (("portable", None), ("xnnpack", XnnpackPartitioner(per_op_mode=True))):
        made = record_fixture(
            half, first.half(), folder / f"runs/small-fp16-{name}", partitioner, more_inputs=[second.half()]
        )
        (made / "etrecord.bin").unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder
    torch.manual_seed(0)
    shutil.rmtree(folder / "tensors", ignore_errors=True)
    write_tensors(folder / "tensors")
    write_layers(folder / "tensors")
    write_runs(folder)


if __name__ == "__main__":
    main()
