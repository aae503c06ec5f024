"""Run bare programs on the stock runtime, with and without taps: record_bare.py ETSCOPE

It renews the outputs of the folders under tests/data/cases/bare that have an inputs.npz, and of the sample `downloaded`.
Run it when `etscope tap` comes to choose other taps. Needs the executorch package.
"""

import argparse
import importlib
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from executorch.runtime import Runtime

ROOT = Path(__file__).resolve().parents[2]
SAMPLE = ROOT / "resources" / "sample"
KERNEL_LIBRARIES = ("executorch.kernels.quantized", "executorch.extension.llm.custom_ops.custom_ops")


def outputs_of(program: Path, runs: list[list[torch.Tensor]]) -> list[np.ndarray]:
    method = Runtime.get().load_program(program).load_method("forward")
    return [output.numpy().copy() for inputs in runs for output in method.execute(inputs)]


def tapped_outputs_of(etscope: Path, program: Path, runs: list[list[torch.Tensor]]) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([etscope, "tap", program, "-o", folder], check=True)
        return outputs_of(Path(folder) / "model.pte", runs)


def record_case(etscope: Path, folder: Path) -> None:
    program = folder / "model.pte"
    info = json.loads(subprocess.check_output([etscope, "info", program, "--json"]))
    count = len(info["methods"][0]["inputs"])
    inputs = [torch.from_numpy(array) for array in np.load(folder / "inputs.npz").values()]
    runs = [inputs[first : first + count] for first in range(0, len(inputs), count)]
    np.savez_compressed(folder / "outputs.npz", *outputs_of(program, runs))
    np.savez_compressed(folder / "tapped.npz", *tapped_outputs_of(etscope, program, runs))


def record_sample(etscope: Path) -> None:
    folder = SAMPLE / "downloaded"
    program = folder / "model.pte"
    image = torch.from_numpy(np.load(folder / "input0.npy")).contiguous(memory_format=torch.channels_last)
    np.save(folder / "output0.npy", outputs_of(program, [[image]])[0])
    np.savez_compressed(folder / "tapped.npz", *tapped_outputs_of(etscope, program, [[image]]))
    try:
        outputs_of(program, [[image.repeat(1, 1, 2, 2).contiguous(memory_format=torch.channels_last)]])
    except RuntimeError as error:
        (folder / "crash.txt").write_text(f"RuntimeError: {error}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("etscope", type=Path)
    etscope = parser.parse_args().etscope
    for library in KERNEL_LIBRARIES:
        importlib.import_module(library)
    for inputs in sorted((ROOT / "tests" / "data" / "cases" / "bare").glob("*/inputs.npz")):
        record_case(etscope, inputs.parent)
    record_sample(etscope)


if __name__ == "__main__":
    main()
