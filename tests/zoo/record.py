"""Records one model of the zoo on XNNPACK:  record.py ARCHITECTURE FORM FOLDER

The folder gets three views of one run, and `truth.json`. That has the SNR of the runtime's outputs against the float32
model in PyTorch, which is measured without etscope.
"""

import json
import os
import sys
from pathlib import Path

import architectures
import etscope
import numpy
import torch
from architectures import Example
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch import nn
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


def quantised(model: nn.Module, examples: list[Example], quantizer: xnnpack.XNNPACKQuantizer) -> nn.Module:
    prepared = prepare_pt2e(torch.export.export(model, examples[0]).module(), quantizer)
    for example in examples:
        prepared(*example)
    return convert_pt2e(prepared)


def in_form(form: str, model: nn.Module, examples: list[Example]) -> tuple[nn.Module, Example]:
    example = examples[0]
    match form:
        case "float32":
            return model, example
        case "float16":
            return model.half(), tuple(x.half() if x.is_floating_point() else x for x in example)
        case "int8":
            config = xnnpack.get_symmetric_quantization_config(is_per_channel=True)
            return quantised(model, examples, xnnpack.XNNPACKQuantizer().set_global(config)), example
        case "dynamic-int8":
            config = xnnpack.get_symmetric_quantization_config(is_per_channel=True, is_dynamic=True)
            quantizer = xnnpack.XNNPACKQuantizer().set_operator_type(torch.ops.aten.linear.default, config)
            return quantised(model, examples, quantizer), example
        case "8da4w":
            recipe = Int8DynamicActivationIntxWeightConfig(weight_dtype=torch.int4, weight_granularity=PerGroup(32))
            quantize_(model, recipe)
            return model, example
    raise ValueError(f"{form} is no form of the zoo")


def snr_db(reference: torch.Tensor, target: torch.Tensor) -> float:
    error = target.double() - reference.double()
    return float(20 * torch.log10(reference.double().norm() / error.norm()))


def record(architecture: str, form: str, folder: Path) -> None:
    model, examples = getattr(architectures, architecture)()
    wanted = torch.utils._pytree.tree_leaves(model.eval()(*examples[0]))
    model, example = in_form(form, model, examples)
    exported = torch.export.export(model, example)
    edge = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()], generate_etrecord=True)
    program = edge.to_executorch()
    full = etscope.record(program, example, folder / "with-etrecord")

    (folder / "no-etrecord").mkdir()
    for name in ("model.bpte", "etdump.etdp", "debug_output.bin"):
        os.link(full / name, folder / "no-etrecord" / name)

    bare = folder / "pte-only"
    bare.mkdir()
    (bare / "model.pte").write_bytes(program.buffer)
    outputs = Runtime.get().load_program(bare / "model.pte").load_method("forward").execute(example)
    numpy.savez(bare / "inputs.npz", *example)
    numpy.savez(bare / "outputs.npz", *outputs)
    (folder / "truth.json").write_text(json.dumps({"snr_db": min(map(snr_db, wanted, outputs))}))


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    record(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
