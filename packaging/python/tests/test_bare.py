"""Programs that `etscope tap` rewrote, on the stock runtime."""

import json
from dataclasses import asdict

import etscope
import numpy as np
import pytest
import torch
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.backends.vulkan.serialization.vulkan_graph_serialize import (
    extract_vk_flatbuffer,
    flatbuffer_to_vk_graph,
)
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.runtime import Runtime
from models import Cnn, ask, image, quantised
from torch import nn


class Twins(nn.Module):
    """Its two partitions compile to one blob, which the program holds once."""

    def forward(self, x):
        x = torch.cumsum((x + x).sigmoid(), 1)
        return torch.cumsum((x + x).sigmoid(), 1)


def lowered(folder, exported, partitioner=None):
    path = folder / "plain.pte"
    edge = to_edge_transform_and_lower(exported, partitioner=[partitioner] if partitioner else [])
    path.write_bytes(edge.to_executorch().buffer)
    return path


def outputs_of(program, inputs):
    return [each.clone() for each in Runtime.get().load_program(program).load_method("forward").execute(inputs)]


def export(kind):
    """The exported model, and inputs for it."""
    model, x = Cnn().eval(), image()
    if kind == "int8":
        return quantised(model, x), x
    if kind == "float16":
        return torch.export.export(model.half(), (x.half(),)), x.half()
    if kind == "channels-last":
        x = x.contiguous(memory_format=torch.channels_last)
    if kind == "dynamic":
        batch = {0: torch.export.Dim("batch", max=5)}
        return torch.export.export(model, (x.repeat(2, 1, 1, 1),), dynamic_shapes=(batch,)), x.repeat(4, 1, 1, 1)
    return torch.export.export(Twins() if kind == "twins" else model, (x,)), x


@pytest.mark.parametrize("kind", ["portable", "float32", "float16", "int8", "channels-last", "dynamic", "twins"])
def test_taps_leave_the_outputs_alone_and_agree_with_the_simulation(tmp_path, kind):
    exported, x = export(kind)
    plain = lowered(tmp_path, exported, None if kind == "portable" else XnnpackPartitioner())
    taps = ask("tap", plain, "-o", tmp_path / "tapped")["taps"]
    outputs = outputs_of(tmp_path / "tapped" / "model.pte", [x])
    assert len(outputs) == 1 + len(taps) > 4
    assert torch.equal(outputs[0], outputs_of(plain, [x])[0])
    np.savez(tmp_path / "outputs.npz", *[each.numpy() for each in outputs])
    result = etscope.check(tmp_path / "tapped", output=tmp_path / "outputs.npz")
    assert {stage["name"]: stage["status"] for stage in result["stages"]}["kernel"] == "clear"
    assert result["judged"]["work"] > 0.99


def test_a_vulkan_graph_changes_only_in_its_outputs_and_their_memory(tmp_path):
    plain = lowered(tmp_path, torch.export.export(Cnn().eval(), (image(),)), VulkanPartitioner())
    ask("tap", plain, "-o", tmp_path / "tapped")

    def graph_and_arguments(path):
        program = deserialize_pte_binary(path.read_bytes()).program
        plan = program.execution_plan[0]
        blob = program.backend_delegate_data[plan.delegates[0].processed.index].data
        graph = json.loads(json.dumps(asdict(flatbuffer_to_vk_graph(extract_vk_flatbuffer(blob)))))
        return graph, plan.chains[0].instructions[0].instr_args.args

    before, _ = graph_and_arguments(plain)
    after, arguments = graph_and_arguments(tmp_path / "tapped" / "model.pte")
    added = after["output_ids"][len(before["output_ids"]) :]
    assert len(added) > 2
    assert len(arguments) == len(after["input_ids"]) + len(after["output_ids"])
    before["output_ids"] += added
    for value in added:
        before["values"][value]["value"]["mem_obj_id"] = -1
    assert after == before
