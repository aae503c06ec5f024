"""Records the models of real size, and times PyTorch on the same work, with two threads.

real_models.py record MODEL FOLDER | real_models.py time MODEL

Needs executorch, timm and transformers. ResNet-18, MobileNetV3, SmolLM2 and Whisper have their pretrained weights,
which are downloaded. The inputs are made up.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "packaging" / "python"))
import etscope


def best_seconds(work: Callable[[], object], turns: int = 3) -> float:
    times = []
    for _ in range(turns):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def image() -> torch.Tensor:
    coarse = nn.functional.interpolate(torch.randn(1, 3, 7, 7), size=224, mode="bilinear")
    return coarse + 0.3 * torch.randn(1, 3, 224, 224)


class LeavingOut(torch.fx.Interpreter):
    """Runs a quantised graph with one tensor left in float."""

    def __init__(self, module: torch.fx.GraphModule, left: torch.fx.Node) -> None:
        super().__init__(module)
        self.left = left

    def run_node(self, node: torch.fx.Node) -> Any:
        if node is self.left or (node.args and node.args[0] is self.left and "dequantize" in str(node.target)):
            return self.env[node.args[0]]
        return super().run_node(node)


def calibrated(model: nn.Module, samples: list[torch.Tensor]) -> torch.fx.GraphModule:
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True)
    quantizer = xnnpack.XNNPACKQuantizer().set_global(config)
    prepared = prepare_pt2e(torch.export.export(model, (samples[0],)).module(), quantizer)
    for sample in samples:
        prepared(sample)
    return prepared


def pretrained(name: str) -> nn.Module:
    import timm

    model: nn.Module = timm.create_model(name, pretrained=True)
    return model.eval()


def mobilenet_v3(folder: Path | None) -> dict[str, float]:
    model = pretrained("mobilenetv3_small_100.lamb_in1k")
    first, *rest = images = [image() for _ in range(64)]
    if not folder:
        return {"float32": best_seconds(lambda: [model(x) for x in images])}
    quantised = torch.export.export(convert_pt2e(calibrated(model, [image() for _ in images])), (first,))
    etscope.record(model, first, folder / "float", XnnpackPartitioner())
    etscope.record(quantised, first, folder / "int8", XnnpackPartitioner(), more_inputs=rest)
    return {}


def resnet(folder: Path | None) -> dict[str, float]:
    model, x = pretrained("resnet18.a1_in1k"), image()
    prepared = calibrated(model, [x] + [image() for _ in range(7)])
    if folder:
        etscope.record(model, x, folder / "float", XnnpackPartitioner())
        etscope.record(torch.export.export(convert_pt2e(prepared), (x,)), x, folder / "int8", XnnpackPartitioner())
        return {}
    # The weights keep their floats, so that each can be left out too.
    graph = convert_pt2e(prepared, fold_quantize=False)
    quantisers = [node for node in graph.graph.nodes if "quantized_decomposed.quantize" in str(node.target)]
    leaving = best_seconds(lambda: [LeavingOut(graph, node).run(x) for node in quantisers], turns=2)
    model, x = model.double(), x.double()
    return {"leave-one-out": leaving, "float64": best_seconds(lambda: model(x), turns=5)}


def decoder(folder: Path | None, steps: int, weights: dict[str, torch.Tensor], **sizes: float) -> dict[str, float]:
    """ExecuTorch's own Llama with a cache, fed one token a run."""
    from executorch.examples.models.llama.llama_transformer import construct_transformer
    from executorch.examples.models.llama.model_args import ModelArgs

    arguments = ModelArgs(use_kv_cache=True, use_hf_rope=True, max_seq_len=64, max_context_len=64, **sizes)
    model = construct_transformer(arguments).eval()
    model.load_state_dict(weights, strict=False)
    inputs = [(torch.randint(100, 20_000, (1, 1)), {"input_pos": torch.tensor([step])}) for step in range(steps)]
    if not folder:
        model = model.double()
        return {"float64": best_seconds(lambda: [model(*step) for step in inputs])}
    from executorch.examples.models.llama.source_transformation import custom_kv_cache, sdpa
    from executorch.extension.pybindings import portable_lib  # noqa: F401 (the custom ops need it loaded)

    model = sdpa.replace_sdpa_with_custom_op(custom_kv_cache.replace_kv_cache_with_custom_kv_cache(model))
    etscope.record(
        torch.export.export(model, inputs[0]), inputs[0], folder, XnnpackPartitioner(), more_inputs=inputs[1:]
    )
    return {}


def smol(folder: Path | None) -> dict[str, float]:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    theirs = load_file(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors"))
    in_layer = {f"attention.w{name}": f"self_attn.{name}_proj" for name in "qkvo"}
    in_layer |= {f"feed_forward.w{i}": f"mlp.{name}_proj" for i, name in enumerate(("gate", "down", "up"), 1)}
    in_layer |= {"attention_norm": "input_layernorm", "ffn_norm": "post_attention_layernorm"}
    names = {"tok_embeddings": "embed_tokens", "output": "embed_tokens", "norm": "norm"}
    names |= {f"layers.{i}.{own}": f"layers.{i}.{other}" for i in range(4) for own, other in in_layer.items()}
    weights = {f"{own}.weight": theirs[f"model.{other}.weight"] for own, other in names.items()}
    sizes = {"dim": 576, "hidden_dim": 1536, "n_heads": 9, "n_kv_heads": 3, "vocab_size": 49152, "rope_theta": 1e5}
    return decoder(folder, 28, weights, n_layers=4, **sizes)


def wide(folder: Path | None) -> dict[str, float]:
    return decoder(folder, 2, {}, dim=2048, hidden_dim=2048, n_layers=1, n_heads=32, n_kv_heads=8, vocab_size=128_000)


class WhisperEncoder(nn.Module):
    def __init__(self) -> None:
        from transformers import WhisperModel

        super().__init__()
        self.encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.encoder(features).last_hidden_state


def whisper(folder: Path | None) -> dict[str, float]:
    from transformers import WhisperFeatureExtractor

    t = torch.arange(16000 * 30) / 16000
    sound = 0.3 * torch.sin(2 * torch.pi * (200 + 10 * t) * t) * torch.sin(3 * t) + 0.02 * torch.randn_like(t)
    x = WhisperFeatureExtractor()(sound.numpy(), sampling_rate=16000, return_tensors="pt").input_features
    model = WhisperEncoder().eval()
    if folder:
        etscope.record(model, x, folder / "capture")
        etscope.record_pytorch(model, x, folder / "pytorch.safetensors")
        return {}
    model, x = model.double(), x.double()
    return {"float64": best_seconds(lambda: model(x))}


def cases(folder: Path | None) -> dict[str, float]:
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(196, 10)).eval()
    for count in (100, 1000) if folder else ():
        first, *rest = [(torch.randn(1, 1, 16, 16),) for _ in range(count)]
        etscope.record(model, first, Path(f"{folder}/{count}"), more_inputs=rest)
    return {}


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(2)
    torch.set_grad_enabled(False)
    model = {each.__name__: each for each in (resnet, mobilenet_v3, smol, wide, whisper, cases)}[sys.argv[2]]
    print(json.dumps(model(Path(sys.argv[3]) if sys.argv[1] == "record" else None)))


if __name__ == "__main__":
    main()
