"""Our figures against those of the Inspector's calculate_numeric_gap.

The model is a small BERT with random weights. PRETRAINED may name a Hugging Face encoder to take instead.
"""

import math
import os
from pathlib import Path

import etscope
import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.devtools import Inspector
from transformers import AutoModel, BertConfig


def encoder() -> torch.nn.Module:
    torch.manual_seed(0)
    if name := os.environ.get("PRETRAINED"):
        return AutoModel.from_pretrained(name).eval()
    config = BertConfig(vocab_size=99, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64)
    return AutoModel.from_config(config).eval()


@pytest.mark.parametrize("delegated", [False, True], ids=["portable", "xnnpack"])
def test_snr_and_mse_are_the_inspectors(delegated: bool, tmp_path: Path) -> None:
    capture = etscope.record(
        encoder(), torch.arange(1, 90, 11)[None], tmp_path / "runtime", XnnpackPartitioner() if delegated else None
    )
    reference = etscope.record_pytorch(capture / "etrecord.bin", None, tmp_path / "pytorch.safetensors")
    ours: dict[int, list[tuple[float, float]]] = {}
    for op in etscope.compare(reference, capture)["ops"]:
        figures = [(float(each["mse"]), float(each["snr_db"])) for each in op["tensors"] if "mse" in each]
        ours.setdefault(op["target"], []).extend(figures)

    inspector = Inspector(
        etdump_path=str(capture / "etdump.etdp"),
        etrecord=str(capture / "etrecord.bin"),
        debug_buffer_path=str(capture / "debug_output.bin"),
    )
    mse, snr = (
        inspector.calculate_numeric_gap(name, reference_graph="edge_dialect_exported_program")
        for name in ("MSE", "SNR")
    )
    # A row does not name its instruction, but holds the very tensor that the instruction's event logged.
    events = [event for block in inspector.event_blocks for event in block.events]
    instructions = {id(value): event._instruction_id for event in events for value in event.debug_data or []}

    inexact = 0
    for logged, their_mse, their_snr in zip(mse["runtime_intermediate_output"], mse["gap"], snr["gap"], strict=True):
        instruction = instructions[id(logged[-1] if isinstance(logged, list | tuple) else logged)]
        if their_mse[-1] == 0:  # its SNR is then NaN for a tensor of zeros, where ours is infinite
            assert (0, math.inf) in ours[instruction]
        else:
            assert pytest.approx((their_mse[-1], their_snr[-1]), rel=1e-9, abs=0) in ours[instruction]
            inexact += 1
    print(f"{len(mse)} rows agree, of which {inexact} are not exact")
    assert inexact >= 3
