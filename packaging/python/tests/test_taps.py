"""Taps, on real XNNPACK partitions."""

import json
import zipfile

import etscope
import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.devtools import parse_etrecord
from models import Cnn, Decoder, ask, image, names, quantised, run_bundle
from torch import nn

CONV, RELU = "aten_convolution_default", "aten_relu_default"


def tapped(folder):
    return [tap["node"] for tap in json.loads((folder / "taps.json").read_text())["methods"]["forward"]["taps"]]


def instructions(folder):
    return [op["name"] for op in ask("ops", folder)["ops"]]


def graph_of(folder):
    return json.loads(zipfile.ZipFile(folder / "etrecord.bin").read("edge_dialect_exported_program/forward"))[
        "graph_module"
    ]


def test_every_op_becomes_an_output_after_the_models_own(tmp_path):
    model, x = Cnn(), image()
    plain = etscope.record(model, x, tmp_path / "plain", XnnpackPartitioner())
    capture = etscope.record(model, x, tmp_path / "tapped", XnnpackPartitioner(), taps="all")
    ops = [CONV, RELU, f"{CONV}_1", f"{RELU}_1", "aten_add_tensor", f"{CONV}_2", f"{RELU}_2"]
    taps = [{"output": index, "node": name} for index, name in enumerate(ops, 1)]
    assert json.loads((capture / "taps.json").read_text()) == {
        "format": "etscope-taps",
        "version": 1,
        "methods": {"forward": {"outputs": 1, "taps": taps}},
    }
    assert instructions(capture) == instructions(plain) == ["XnnpackBackend"]
    assert graph_of(capture)["graph"]["nodes"][-1]["name"] == f"{CONV}_3"
    assert [n["name"] for n in graph_of(capture)["graph"]["nodes"]] == [
        n["name"] for n in graph_of(plain)["graph"]["nodes"]
    ]
    specs = graph_of(capture)["signature"]["output_specs"]
    assert [spec["user_output"]["arg"]["as_tensor"]["name"] for spec in specs[1:]] == ops
    assert parse_etrecord(str(capture / "etrecord.bin")).edge_dialect_program
    values = run_bundle(capture)
    torch.testing.assert_close(values[:3], [model(x), model.blocks[0].conv(x), model.blocks[0](x)])
    assert etscope.replay(capture)["suspects"] == []


@pytest.mark.parametrize(
    "taps",
    [
        "blocks.1",
        [f"{CONV}_1", "blocks.1.act"],
        {"suspects": [{"node": None, "candidates": [{"node": f"{CONV}_1"}, {"node": f"{RELU}_1"}]}]},
    ],
    ids=["module", "names", "result"],
)
def test_chosen_ops_are_tapped_with_their_inputs(taps, tmp_path):
    etscope.record(Cnn(), image(), tmp_path, XnnpackPartitioner(), taps=taps, run=False)
    assert tapped(tmp_path) == [RELU, f"{CONV}_1", f"{RELU}_1"]


def test_a_budget_spreads_the_taps(tmp_path):
    with pytest.warns(UserWarning, match="3 of 7 values are tapped"):
        etscope.record(Cnn(), image(), tmp_path, XnnpackPartitioner(), taps="all", tap_bytes=3 * 1024 + 1023)
    assert tapped(tmp_path) == [RELU, f"{RELU}_1", f"{CONV}_2"]


def test_a_quantised_model_is_tapped_at_its_quantise_ops(tmp_path):
    model = quantised(Cnn(), image())
    plain = etscope.record(model, image(), tmp_path / "plain", XnnpackPartitioner())
    capture = etscope.record(model, image(), tmp_path / "tapped", XnnpackPartitioner(), taps="all")
    assert instructions(capture) == ["XnnpackBackend"]
    assert len(tapped(capture)) == 6  # the input, three blocks, the sum and the head
    assert all("_quantize_per_tensor" in name for name in tapped(capture))
    for run in etscope.verify(capture, atol=1)["runs"]:
        assert all(output["max_abs"] <= 1 for output in run["outputs"])
    assert etscope.compare(plain, capture)["runs"][0]["outputs"][0]["max_abs"] == 0
    assert etscope.replay(capture)["suspects"] == []


def test_dynamic_quantisation_stays_whole(tmp_path):
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(8, 8), nn.Sigmoid(), nn.Linear(8, 4)), torch.randn(2, 8)
    etscope.record(quantised(model, x, dynamic=True), x, tmp_path, XnnpackPartitioner(), taps="all")
    assert tapped(tmp_path) == ["aten_linear_default", "aten_sigmoid_default"]
    assert instructions(tmp_path) == ["XnnpackBackend"]


def test_an_op_with_several_results_is_named_itself(tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 2, 1)).eval()
    etscope.record(model, image(), tmp_path, XnnpackPartitioner(), taps="all")
    assert tapped(tmp_path) == [CONV, "aten__native_batch_norm_legit_no_training_default", RELU]
    assert instructions(tmp_path) == ["XnnpackBackend"]
    assert len(run_bundle(tmp_path)) == 4


def test_a_model_with_a_cache_can_be_tapped(tmp_path):
    steps = [(torch.tensor([[3 + at]]), torch.tensor([at])) for at in range(3)]
    etscope.record(Decoder(), steps[0], tmp_path, XnnpackPartitioner(), more_inputs=steps[1:], taps="all")
    assert "aten_linear_default" in tapped(tmp_path)
    assert [run["verdict"] for run in etscope.verify(tmp_path)["runs"]] == ["pass"] * 3


def test_a_capture_without_taps_does_not_inherit_them(tmp_path):
    etscope.record(Cnn(), image(), tmp_path, taps="all", run=False)
    etscope.record(Cnn().head, torch.ones(1, 4, 2, 2), tmp_path, run=False)
    assert names(tmp_path) == {"model.bpte", "etrecord.bin"}


def test_what_cannot_be_tapped_is_named(tmp_path):
    with pytest.raises(etscope.EtscopeError, match="no module or op named block,"):
        etscope.record(Cnn(), image(), tmp_path, taps=["head", "block"])
    with pytest.raises(etscope.EtscopeError, match="nothing to tap"):
        etscope.record(Cnn(), image(), tmp_path, taps={"suspects": []})
    assert names(tmp_path) == set()
