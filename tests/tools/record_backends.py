"""Record the captures of tests/data/cases that show a backend's own limits: record_backends.py tests/data/cases

Needs the executorch package, packaging/python on PYTHONPATH, and QNN's libraries on LD_LIBRARY_PATH with QNN_SDK_ROOT
set to the empty string. Qualcomm's licence lets no compiled graph be passed on, so those are zeroed.
"""

import argparse
import copy
from pathlib import Path

import etscope
import executorch.runtime  # noqa: F401  (loaded after QNN, XNNPACK runs float16 as float32)
import numpy as np
import torch
from executorch.backends.qualcomm.quantizer.quantizer import QnnQuantizer, QuantDtype
from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
from executorch.backends.qualcomm.utils.utils import (
    generate_htp_compiler_spec,
    generate_qnn_executorch_compiler_spec,
    to_edge_transform_and_lower_to_qnn,
)
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.exir._serialize._program import deserialize_pte_binary
from record_taps import record_fixture, strip_paths
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


class Cubes(nn.Module):
    """No shape tells the order of its axes. Its tanh stays on the CPU, and QNN pads its pool by an op of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(6, 6, 3, padding=1)
        self.second = nn.Conv2d(6, 6, 3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = (self.first(x).relu() + x).tanh()
        return nn.functional.max_pool2d(self.second(x).sigmoid(), 3, 2, 1)


class Rewritten(nn.Module):
    """QNN puts a prelu in place of its leaky_relu, and turns its channels first again for its tanh."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(6, 6, 3, padding=1)
        self.second = nn.Conv2d(6, 6, 3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.second(nn.functional.leaky_relu(self.first(x), 0.1)).tanh()
        return nn.functional.avg_pool2d(x, 3, 1, 1)


class DeadChannel(nn.Module):
    """One channel has a bias and all but no weights, as pruning and weight decay leave it."""

    def __init__(self) -> None:
        super().__init__()
        self.gate = nn.Conv2d(6, 6, 1)
        self.after = nn.Conv2d(6, 6, 1)
        self.gate.weight.data[2] *= 1e-9
        self.gate.bias.data[2] = 0.5

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.after(self.gate(x))


class Norm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.head = nn.Linear(16, 4)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-12))


class Scatter(nn.Module):
    """Writing into integers truncates, and the decomposition of select_scatter does not."""

    def __init__(self) -> None:
        super().__init__()
        self.locate = nn.Linear(8, 6)

    def forward(self, x: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
        return torch.select_scatter(grid, self.locate(x) * 5, 0, 1) * 0.25


class Prompted(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(32, 8)
        self.head = nn.Linear(8, 32)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.head(self.embedding(tokens).cumsum(1).tanh())


class Masked(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = Prompted()

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return (self.body(tokens) * mask.unsqueeze(-1)).sum(1)


class Softplus(nn.Module):
    """XNNPACK's log makes a number of the infinity that exp gives."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(16, 16, bias=False)
        self.head = nn.Linear(16, 4)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(torch.log(1 + torch.exp(self.first(x))))


def record_on_qnn(model: nn.Module, dtype: QuantDtype | None, folder: Path) -> None:
    inputs = (torch.randn(1, 6, 6, 6),)
    lowered = model.eval()
    if dtype is not None:
        quantiser = QnnQuantizer()
        quantiser.set_default_quant_config(dtype, is_conv_per_channel=True)
        prepared = prepare_pt2e(torch.export.export(model, inputs).module(check_guards=False), quantiser)
        prepared(*inputs)
        lowered = convert_pt2e(prepared)
    options = generate_htp_compiler_spec(use_fp16=dtype is None)
    spec = generate_qnn_executorch_compiler_spec(QcomChipset.SM8650, options, dump_intermediate_outputs=True)
    on_cpu = {"aten.tanh.default"} if isinstance(model, Cubes) else set()
    program = to_edge_transform_and_lower_to_qnn(
        lowered, inputs, spec, skip_node_op_set=on_cpu, generate_etrecord=True
    ).to_executorch()
    record_fixture(program, inputs, folder, None, buffer_bytes=1 << 20)
    etscope.record_pytorch(model, inputs, folder / "pytorch.safetensors")
    bundle = (folder / "model.bpte").read_bytes()
    stored = deserialize_pte_binary(bytes(program.buffer))
    assert stored.named_data is None or not stored.named_data.buffers
    for blob in stored.program.backend_delegate_data:
        assert bytes(blob.data) in bundle
        bundle = bundle.replace(bytes(blob.data), bytes(len(blob.data)))
    (folder / "model.bpte").write_bytes(bundle)


def record_underflow(folder: Path) -> None:
    model = Norm().eval()
    x = torch.randn(4, 16) * torch.tensor([[1], [1e-4], [1], [1]])
    record_fixture(copy.deepcopy(model).half(), x.half(), folder, XnnpackPartitioner())
    etscope.record_pytorch(model, x, folder / "pytorch.safetensors")


def record_scatter(folder: Path) -> None:
    model, inputs = Scatter().eval(), (torch.randn(8), torch.arange(18).view(3, 6))
    record_fixture(model, inputs, folder, XnnpackPartitioner())
    etscope.record_pytorch(model, inputs, folder / "pytorch.safetensors")


def record_prompts(folder: Path) -> None:
    model, tokens = Prompted().eval(), torch.tensor([[1, 17, 5, 23, 30]])
    shapes = ({1: torch.export.Dim("length", min=2, max=16)},)
    graph = torch.export.export(model, (tokens,), dynamic_shapes=shapes)
    folder.mkdir(exist_ok=True)
    program = to_edge_transform_and_lower(graph, partitioner=[XnnpackPartitioner()]).to_executorch()
    (folder / "model.pte").write_bytes(program.buffer)
    etscope.record_pytorch(model, tokens, folder / "pytorch.safetensors", dynamic_shapes=shapes)
    np.save(folder / "tokens.npy", tokens.numpy())
    prompts = {"lost": tokens[:, 1:], "doubled": torch.cat([tokens[:, :1], tokens], 1), "other": tokens[:, :-1] + 1}
    for name, prompt in prompts.items():
        np.save(folder / f"{name}.npy", model(prompt).detach().numpy())


def record_masked_prompts(folder: Path) -> None:
    def padded(*tokens: int) -> tuple[torch.Tensor, torch.Tensor]:
        ids = torch.tensor([[*tokens] + [0] * (8 - len(tokens))])
        return ids, (ids != 0).long()

    model, inputs = Masked().eval(), padded(1, 17, 5, 23, 30)
    folder.mkdir(exist_ok=True)
    program = to_edge_transform_and_lower(torch.export.export(model, inputs)).to_executorch()
    (folder / "model.pte").write_bytes(program.buffer)
    np.savez(folder / "meant.npz", *inputs)
    for name, given in {"lost": padded(17, 5, 23, 30), "doubled": padded(1, 1, 17, 5, 23, 30)}.items():
        np.save(folder / f"{name}.npy", model(*given).detach().numpy())


def record_softplus(folder: Path) -> None:
    model, x = Softplus().eval(), 9 * torch.randn(8, 16)
    record_fixture(copy.deepcopy(model).half(), x.half(), folder, XnnpackPartitioner())
    etscope.record_pytorch(model, x, folder / "pytorch.safetensors")


def strip_paths_of_pytorch(file: Path) -> None:
    """The header of a .safetensors is JSON, after eight bytes that give its length."""
    content = file.read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    header = content[8:end].replace(bytes(Path(torch.__file__).parents[1]), b"/home/user/venv/site-packages")
    header = header.replace(bytes(Path(__file__).resolve().parent), b"/home/user/project").rstrip()
    header += b" " * (-len(header) % 8)
    file.write_bytes(len(header).to_bytes(8, "little") + header + content[end:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    cases = parser.parse_args().folder
    recorders = {
        "devices/qnn-split-fp16": lambda folder: record_on_qnn(Cubes(), None, folder),
        "devices/qnn-split-8a8w": lambda folder: record_on_qnn(Cubes(), QuantDtype.use_8a8w, folder),
        "devices/qnn-split-16a8w": lambda folder: record_on_qnn(Cubes(), QuantDtype.use_16a8w, folder),
        "devices/qnn-rewritten-fp16": lambda folder: record_on_qnn(Rewritten(), None, folder),
        "devices/qnn-rewritten-8a8w": lambda folder: record_on_qnn(Rewritten(), QuantDtype.use_8a8w, folder),
        "devices/qnn-full-bias": lambda folder: record_on_qnn(DeadChannel(), QuantDtype.use_16a8w, folder),
        "users/half-underflow": record_underflow,
        "users/scatter-original": record_scatter,
        "users/shifted-prompts": record_prompts,
        "users/masked-prompts": record_masked_prompts,
        "users/half-softplus": record_softplus,
    }
    for name, record in recorders.items():
        torch.manual_seed(0)
        record(cases / name)
        if (cases / name / "pytorch.safetensors").exists():
            strip_paths_of_pytorch(cases / name / "pytorch.safetensors")
        if (cases / name / "etrecord.bin").exists():
            strip_paths(cases / name / "etrecord.bin")


if __name__ == "__main__":
    main()
