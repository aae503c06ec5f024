"""SmolLM2-135M-Instruct as ExecuTorch's own Llama, for real_models.py."""

import copy
import json
import resource
from pathlib import Path
from typing import Any

import etscope
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.examples.models.llama.llama_transformer import construct_transformer
from executorch.examples.models.llama.model_args import ModelArgs
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from huggingface_hub import hf_hub_download
from measuring import best_seconds
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES = {"dim": 576, "hidden_dim": 1536, "n_heads": 9, "n_kv_heads": 3, "vocab_size": 49152, "rope_theta": 1e5}
LAYERS, CONTEXT, PROMPT_TOKENS, NEW_TOKENS = 30, 128, 23, 32
CHAT = "<|im_start|>user\nTell me, in a few plain words, why the sky is blue today.<|im_end|>\n<|im_start|>assistant\n"
SHAPES = ({1: torch.export.Dim("tokens", max=CONTEXT - 1)}, {"input_pos": None})


def weights(layers: int) -> dict[str, torch.Tensor]:
    theirs = load_file(hf_hub_download(NAME, "model.safetensors"))
    in_layer = {f"attention.w{name}": f"self_attn.{name}_proj" for name in "qkvo"}
    in_layer |= {f"feed_forward.w{i}": f"mlp.{name}_proj" for i, name in enumerate(("gate", "down", "up"), 1)}
    in_layer |= {"attention_norm": "input_layernorm", "ffn_norm": "post_attention_layernorm"}
    names = {"tok_embeddings": "embed_tokens", "output": "embed_tokens", "norm": "norm"}
    names |= {f"layers.{i}.{own}": f"layers.{i}.{other}" for i in range(layers) for own, other in in_layer.items()}
    return {f"{own}.weight": theirs[f"model.{other}.weight"] for own, other in names.items()}


def llama(given: dict[str, torch.Tensor], context: int, **sizes: float) -> Any:
    arguments = ModelArgs(use_kv_cache=True, use_hf_rope=True, max_seq_len=context, max_context_len=context, **sizes)
    model = construct_transformer(arguments).eval()
    model.load_state_dict(given, strict=False)
    return model


def both_models() -> tuple[Any, Any]:
    """In float32, and as 8da4w in groups of 32."""
    model = llama(weights(LAYERS), CONTEXT, n_layers=LAYERS, enable_dynamic_shape=True, **SIZES)
    quantised = copy.deepcopy(model)
    quantize_(
        quantised, Int8DynamicActivationIntxWeightConfig(weight_dtype=torch.int4, weight_granularity=PerGroup(32))
    )
    return model, quantised


def inputs(tokens: torch.Tensor, position: torch.Tensor) -> tuple[Any, ...]:
    return tokens, {"input_pos": position}


def generate(model: Any, prompt: list[int], fed: torch.Tensor | None = None) -> torch.Tensor:
    """The logits of each step. It takes its own likeliest tokens, unless it is fed others."""
    logits = [model(*inputs(torch.tensor([prompt]), torch.tensor([0])))]
    for step in range(NEW_TOKENS - 1):
        token = logits[-1].argmax() if fed is None else fed[step]
        logits.append(model(*inputs(token.reshape(1, 1), torch.tensor([len(prompt) + step]))))
    return torch.cat(logits)


def note_peak(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "peak.json").write_text(json.dumps(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024))


def whole_smol(folder: Path | None) -> dict[str, float]:
    model, quantised = both_models()
    tokenizer = hf_hub_download(NAME, "tokenizer.json")
    prompt = Tokenizer.from_file(tokenizer).encode(CHAT).ids[-PROMPT_TOKENS:]
    if folder:
        options: dict[str, Any] = {"inputs": inputs, "dynamic_shapes": SHAPES, "tokenizer": tokenizer}
        etscope.record_generation(
            quantised, prompt, folder, XnnpackPartitioner(), reference=model, new_tokens=NEW_TOKENS, **options
        )
        note_peak(folder)
        return {}
    exact = generate(model, prompt)
    noise = generate(quantised, prompt, exact.argmax(-1)) - exact
    snr = float(20 * torch.log10(exact.norm() / noise.norm()))
    return {"float32": best_seconds(lambda: generate(model, prompt)), "snr": snr}


def export_alone(folder: Path | None) -> dict[str, float]:
    """The same export without etscope, for its memory."""
    _float, quantised = both_models()
    program = torch.export.export(quantised, inputs(torch.tensor([[1, 1]]), torch.tensor([0])), dynamic_shapes=SHAPES)
    config = EdgeCompileConfig(_check_ir_validity=False)
    lowered = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()], compile_config=config)
    if folder and lowered.to_executorch().buffer:
        note_peak(folder)
    return {}
