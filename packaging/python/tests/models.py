"""Small models and helpers that several test files use."""

import copy
import json
import os
import subprocess

import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import XNNPACKQuantizer, get_symmetric_quantization_config
from executorch.backends.xnnpack.xnnpack_preprocess import XnnpackBackend
from executorch.extension.pybindings import portable_lib
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


class Block(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv = nn.Conv2d(channels, 4, 3, padding=1)
        self.act = nn.ReLU()

    def forward(self, x):
        return self.act(self.conv(x))


class Cnn(nn.Module):
    """XNNPACK takes it as one partition."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.blocks = nn.ModuleList([Block(3), Block(4), Block(4)])
        self.head = nn.Conv2d(4, 5, 1)
        self.eval()

    def forward(self, x):
        x = self.blocks[0](x)
        return self.head(self.blocks[2](self.blocks[1](x) + x))


class Decoder(nn.Module):
    """A language model whose cache is written from a layer's output."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed = nn.Embedding(11, 8)
        self.value = nn.Linear(8, 8)
        self.output = nn.Linear(8, 11)
        self.register_buffer("cache", torch.zeros(1, 16, 8))

    def forward(self, tokens, position):
        x = self.embed(tokens)
        self.cache[:, position + torch.arange(tokens.shape[1])] = self.value(x)
        return self.output(x[:, -1] + self.cache.sum(1).sin())


def image(seed=1, batch=1):
    return 2 * torch.randn(batch, 3, 8, 8, generator=torch.Generator().manual_seed(seed))


def quantised(model, x, dynamic=False):
    config = get_symmetric_quantization_config(is_per_channel=True, is_dynamic=dynamic)
    prepared = prepare_pt2e(torch.export.export(model, (x,)).module(), XNNPACKQuantizer().set_global(config))
    prepared(x)
    return torch.export.export(convert_pt2e(prepared), (x,))


def spoil_xnnpack(monkeypatch, weight, when=lambda op: True):
    """Makes the real backend negate a filter of that weight in its own copy, if when(the weight's user) holds."""
    healthy = XnnpackBackend.preprocess

    def faulty(program, specs):
        program = copy.deepcopy(program)
        for node, spec in zip(program.graph.nodes, program.graph_signature.input_specs):
            if spec.target == weight and when(next(iter(node.users))):
                {**program.state_dict, **program.constants}[weight].data[1].neg_()
        return healthy(program, specs)

    monkeypatch.setattr(XnnpackBackend, "preprocess", staticmethod(faulty))


def run_bundle(folder, case=0):
    """Returns the outputs through ExecuTorch's own verifier, which a device's runner uses too. A mismatch raises."""
    bundle = portable_lib._load_bundled_program_from_buffer((folder / "model.bpte").read_bytes())
    return [each.clone() for each in bundle.verify_result_with_bundled_expected_output("forward", case, 1e-4, 1e-4)]


def ask(command, capture, *more):
    words = [os.environ.get("ETSCOPE", "etscope"), command, str(capture), *map(str, more), "--json"]
    return json.loads(subprocess.run(words, capture_output=True, check=False).stdout)


def names(folder):
    """The names in the folder, apart from that of a capture's list of files."""
    return {path.name for path in folder.iterdir()} - {".etscope-capture"}
