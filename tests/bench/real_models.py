"""Records the models of real size, and times PyTorch on the same work, with two threads.

real_models.py record MODEL FOLDER | real_models.py time MODEL

Needs executorch, timm and transformers. ResNet-18, MobileNetV3, SmolLM2 and Whisper have their pretrained weights,
which are downloaded. The inputs are made up.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from measuring import best_seconds
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "packaging" / "python"))
import etscope
import smol_model
import whisper_methods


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
    model = smol_model.llama(weights, 64, **sizes)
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
    return decoder(folder, 28, smol_model.weights(4), n_layers=4, **smol_model.SIZES)


def long_toy(folder: Path | None) -> dict[str, float]:
    sizes = {"dim": 32, "hidden_dim": 64, "n_layers": 2, "n_heads": 2, "n_kv_heads": 2, "vocab_size": 128}
    model = smol_model.llama({}, 64, **sizes)
    for count in (450, 4500) if folder else ():
        first, *rest = [(torch.randint(128, (1, 1)), {"input_pos": torch.tensor([at % 64])}) for at in range(count)]
        etscope.record(model, first, Path(f"{folder}/{count}"), XnnpackPartitioner(), more_inputs=rest)
    return {}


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
    model, x = WhisperEncoder().eval(), whisper_methods.features()
    if folder:
        etscope.record(model, x, folder / "capture")
        etscope.record_pytorch(model, x, folder / "pytorch.safetensors")
        return {}
    model, x = model.double(), x.double()
    return {"float64": best_seconds(lambda: model(x))}


def whisper_int8(folder: Path | None) -> dict[str, float]:
    model, x = WhisperEncoder().eval(), whisper_methods.features()
    if not folder:
        return {"float32": best_seconds(lambda: model(x))}
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True, is_dynamic=True)
    quantizer = xnnpack.XNNPACKQuantizer().set_operator_type(torch.ops.aten.linear.default, config)
    prepared = prepare_pt2e(torch.export.export(model, (x,)).module(), quantizer)
    prepared(x)
    etscope.record(torch.export.export(convert_pt2e(prepared), (x,)), x, folder / "capture", XnnpackPartitioner())
    etscope.record_pytorch(model, x, folder / "pytorch.safetensors")
    return {}


def whisper_whole(folder: Path | None) -> dict[str, float]:
    methods, (first, *rest) = whisper_methods.transcription(8)
    if folder:
        etscope.record(methods, first, folder, XnnpackPartitioner(), more_inputs=rest)
    return {}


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
    models = (resnet, mobilenet_v3, smol, long_toy, wide, whisper, whisper_int8, whisper_whole, cases)
    model = {each.__name__: each for each in (*models, smol_model.whole_smol, smol_model.export_alone)}[sys.argv[2]]
    print(json.dumps(model(Path(sys.argv[3]) if sys.argv[1] == "record" else None)))


if __name__ == "__main__":
    main()
