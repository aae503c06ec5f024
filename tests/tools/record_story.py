"""Train a tiny language model on made-up sentences, and record one generation of it four times: record_story.py FOLDER

story-float     float32 on XNNPACK, with its tokenizer.json
story-window    the same, but the mask of layers.1 hides all but the last six tokens
story-4bit      4-bit weights, with 8-bit activations in the linear layers
story-astray    story-4bit as a plain .pte, fed other tokens from step 4 on

Needs the executorch, torchao and tokenizers packages.
"""

import argparse
import copy
import itertools
from pathlib import Path
from typing import Any

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import (
    XnnpackDynamicallyQuantizedPartitioner,
    XnnpackPartitioner,
)
from executorch.devtools.bundled_program.serialize import deserialize_from_flatbuffer_to_bundled_program
from executorch.exir import ExecutorchBackendConfig
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401  (registers torch.ops.llama)
from record_taps import etscope, record_fixture, strip_paths
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, IntxWeightOnlyConfig, quantize_
from torchao.quantization.granularity import PerGroup
from torchao.utils import unwrap_tensor_subclass

WIDTH, HEADS, CONTEXT = 32, 2, 20
HOMES = {"fox": "den", "owl": "tree", "crab": "shell", "bee": "hive", "frog": "pond", "mole": "hole"}
STORIES = [
    f"One day a {who} met a {whom}, and then the {who} {went} back to its {HOMES[who]}."
    for who, whom in itertools.permutations(HOMES, 2)
    for went in ("went", "ran", "crept")
]


class Attention(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.wq, self.wk, self.wv, self.wo = (torch.nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))
        self.register_buffer("keys", torch.zeros(1, CONTEXT, HEADS, WIDTH // HEADS))
        self.register_buffer("values", torch.zeros(1, CONTEXT, HEADS, WIDTH // HEADS))
        self.register_buffer("mask", torch.full((CONTEXT, CONTEXT), -1e4).triu(1))

    def forward(self, x: torch.Tensor, places: torch.Tensor, start: int | None) -> torch.Tensor:
        q, k, v = (layer(x).unflatten(2, (HEADS, -1)) for layer in (self.wq, self.wk, self.wv))
        if start is None:  # training needs no cache
            heads = (each.transpose(1, 2) for each in (q, k, v))
            y = torch.nn.functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2)
        else:
            torch.ops.llama.update_cache(k, self.keys, start)
            torch.ops.llama.update_cache(v, self.values, start)
            y = torch.ops.llama.custom_sdpa(q, self.keys, self.values, start, self.mask[places], 0, False)
        return self.wo(y.flatten(2))


class Layer(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm, self.ffn_norm = torch.nn.LayerNorm(WIDTH), torch.nn.LayerNorm(WIDTH)
        self.attention = Attention()
        self.feed_forward = torch.nn.Sequential(torch.nn.Linear(WIDTH, 64), torch.nn.ReLU(), torch.nn.Linear(64, WIDTH))

    def forward(self, x: torch.Tensor, places: torch.Tensor, start: int | None) -> torch.Tensor:
        x = x + self.attention(self.attention_norm(x), places, start)
        return x + self.feed_forward(self.ffn_norm(x))


class Story(torch.nn.Module):
    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.tok_embeddings = torch.nn.Embedding(tokens, WIDTH)
        self.positions = torch.nn.Embedding(CONTEXT, WIDTH)
        self.layers = torch.nn.ModuleList([Layer(), Layer()])
        self.norm = torch.nn.LayerNorm(WIDTH)
        self.output = torch.nn.Linear(WIDTH, tokens, bias=False)

    def forward(self, tokens: torch.Tensor, input_pos: torch.Tensor) -> torch.Tensor:
        start = None if self.training else input_pos[0].item()
        if start is not None:
            torch._check(start >= 0)
            torch._check(start < CONTEXT)
        places = input_pos + torch.arange(tokens.shape[1])
        x = self.tok_embeddings(tokens) + self.positions(places)
        for layer in self.layers:
            x = layer(x, places, start)
        return self.output(self.norm(x if self.training else x[:, -1]))


def train() -> tuple[Tokenizer, Story]:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.train_from_iterator(STORIES, trainers.BpeTrainer(special_tokens=["<|end|>"], show_progress=False))
    text = torch.tensor([tokenizer.encode(story).ids for story in STORIES])
    torch.manual_seed(0)
    model = Story(tokenizer.get_vocab_size())
    optimiser = torch.optim.AdamW(model.parameters(), 5e-3)
    for _ in range(200):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(text[:, :-1], torch.tensor([0])).mT, text[:, 1:]).backward()
        optimiser.step()
    return tokenizer, model.eval().requires_grad_(False)


def four_bit(model: Story) -> torch.nn.Module:
    model = copy.deepcopy(model)
    quantize_(model, IntxWeightOnlyConfig(torch.int4, PerGroup(32)), lambda _, name: name == "tok_embeddings")
    quantize_(model, Int8DynamicActivationIntxWeightConfig(weight_dtype=torch.int4, weight_granularity=PerGroup(32)))
    return unwrap_tensor_subclass(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    tokenizer, model = train()

    def record(name: str, module: Any, story: str, **options: Any) -> Path:
        tokens = tokenizer.encode(story).ids[:-1]
        steps = [(torch.tensor([tokens[:3]]), torch.tensor([0]))]
        steps += [(torch.tensor([[tokens[at]]]), torch.tensor([at])) for at in range(3, len(tokens))]
        capture = record_fixture(
            module,
            steps[0],
            folder / f"story-{name}",
            [XnnpackDynamicallyQuantizedPartitioner(), XnnpackPartitioner()],
            more_inputs=steps[1:],
            dynamic_shapes=({1: torch.export.Dim("length", max=8)}, None),
            **options,
        )
        strip_paths(capture / "etrecord.bin")
        return capture

    story = "One day a fox met a crab, and then the fox went back to its den."
    tokenizer.save(str(record("float", model, story) / "tokenizer.json"), pretty=False)
    windowed = copy.deepcopy(model)
    windowed.layers[1].attention.mask += torch.full((CONTEXT, CONTEXT), -1e4).tril(-6)
    record("window", windowed, story)
    fused = ExecutorchBackendConfig(do_quant_fusion_and_const_prop=True)
    record("4bit", four_bit(model), story, config=fused)
    astray = record("astray", four_bit(model), "One day a fox met a bee, and then the", config=fused)
    with etscope._export.flatc_on_path():
        bundle = deserialize_from_flatbuffer_to_bundled_program((astray / "model.bpte").read_bytes())
    (astray / "model.pte").write_bytes(bundle.program)
    (astray / "model.bpte").unlink()


if __name__ == "__main__":
    main()
