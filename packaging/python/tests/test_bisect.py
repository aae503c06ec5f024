"""bisect, on real XNNPACK partitions whose backend is made to spoil its own copy of a weight."""

import random
import runpy

import etscope
import pytest
import torch
from etscope._eager import Eager, written_by
from etscope._lowering import lower
from etscope._reproducer import extract
from etscope._taps import TapPoints
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.devtools.bundled_program.serialize import deserialize_from_flatbuffer_to_bundled_program
from executorch.runtime import Runtime
from models import Cnn, Decoder, image, names, quantised, spoil_xnnpack

WEIGHT, CONV, RELU = "blocks.1.conv.weight", "aten_convolution_default_1", "aten_relu_default_1"


def device(folder):
    """Knows only the files, as a runner on a phone does."""
    bundle = deserialize_from_flatbuffer_to_bundled_program((folder / "model.bpte").read_bytes())
    program = Runtime.get().load_program(bytes(bundle.program), enable_etdump=True, debug_buffer_size=1 << 20)
    tensors = [value.val for value in bundle.method_test_suites[0].test_cases[0].inputs]
    inputs = [torch.frombuffer(bytearray(each.data), dtype=torch.float32).view(each.sizes) for each in tensors]
    program.load_method("forward").execute(inputs)
    program.write_etdump_result_to_file(str(folder / "etdump.etdp"), str(folder / "debug_output.bin"))


def test_a_healthy_model_takes_one_run(tmp_path):
    found = etscope.bisect(Cnn(), image(), XnnpackPartitioner(), tmp_path)
    assert (found.nodes, found.reproducer, len(found.runs)) == ([], None, 1)


@pytest.mark.parametrize("where", [{}, {"run": device}, {"on": "local"}], ids=["runtime", "function", "device"])
def test_a_fault_in_the_middle_takes_three_runs(where, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        spoil_xnnpack(patch, WEIGHT)
        found = etscope.bisect(Cnn(), image(), XnnpackPartitioner(), tmp_path, **where)
        assert (found.nodes, found.module, found.hidden_by_taps) == ([CONV], "blocks.1.conv", False)
        assert len(found.runs) <= 3
        assert names(found.reproducer) >= {"model.bpte", "model.pt2", "reproduce.py"}
        assert not etscope.verify(found.reproducer)["passed"]
        ops = torch.export.load(found.reproducer / "model.pt2").graph.nodes
        assert [str(node.target) for node in ops if node.op == "call_function"] == ["aten.convolution.default"]
        with pytest.raises(AssertionError, match="not close"):
            runpy.run_path(str(found.reproducer / "reproduce.py"))
    runpy.run_path(str(found.reproducer / "reproduce.py"))  # with the backend mended


def hide_from_program(monkeypatch):
    """Puts the healthy filter back once a program has run, so that its fault looks like a kernel's."""
    healthy = Cnn().get_parameter(WEIGHT)[1].detach().permute(1, 2, 0)

    def replay(capture, **options):
        program = capture / "model.bpte"
        program.write_bytes(program.read_bytes().replace((-healthy).numpy().tobytes(), healthy.numpy().tobytes()))
        return etscope.replay(capture, **options)

    monkeypatch.setattr("etscope._bisect.replay", replay)


def test_a_small_budget_takes_more_runs(tmp_path, monkeypatch):
    spoil_xnnpack(monkeypatch, WEIGHT)
    hide_from_program(monkeypatch)
    found = etscope.bisect(Cnn(), image(), XnnpackPartitioner(), tmp_path, tap_bytes=2048)
    assert found.nodes == [CONV]
    assert len(found.runs) > 3


def test_a_quantised_layer_is_one_op(tmp_path, monkeypatch):
    model = quantised(Cnn(), image())
    spoil_xnnpack(monkeypatch, "_frozen_param1")
    found = etscope.bisect(model, image(), XnnpackPartitioner(), tmp_path)
    assert (found.nodes, found.module) == ([CONV, RELU], "blocks.1")
    assert len(found.runs) <= 3
    assert etscope.replay(found.reproducer)["suspects"]


def test_a_fault_of_a_fusion_leads_to_the_fused_ops(tmp_path, monkeypatch):
    spoil_xnnpack(monkeypatch, WEIGHT, lambda conv: ["relu" in user.name for user in conv.users] == [True])
    hide_from_program(monkeypatch)
    found = etscope.bisect(Cnn(), image(), XnnpackPartitioner(), tmp_path)
    assert (found.nodes, found.module, found.hidden_by_taps) == ([CONV, RELU], "blocks.1", True)
    assert not etscope.verify(found.reproducer)["passed"]


def test_ops_that_are_not_delegated_alone_say_nothing_of_the_whole_model(tmp_path, monkeypatch):
    spoil_xnnpack(monkeypatch, WEIGHT)
    lowerings = []

    def only_the_first_is_delegated(graph, steps, **options):
        lowerings.append(graph)
        return lower(graph, steps, **(options if graph is lowerings[0] else {}))

    monkeypatch.setattr("etscope._bisect.lower", only_the_first_is_delegated)
    found = etscope.bisect(Cnn(), image(), XnnpackPartitioner(), tmp_path)
    assert (found.nodes, found.reproducer) == ([CONV], None)
    assert "the partitioner does not take it" in found.summary
    assert "only in the whole model" not in found.summary


@pytest.mark.parametrize("kind", ["quantised", "cache"])
def test_any_group_of_ops_computes_alone_what_it_does_in_the_model(kind):
    model, inputs = (Decoder(), (torch.tensor([[3]]), torch.tensor([2]))) if kind == "cache" else (Cnn(), (image(),))
    lowered = lower(model if kind == "cache" else quantised(model, *inputs), [inputs])
    edge, values, choose = lowered.edges["forward"], {}, random.Random(0)
    Eager(written_by([edge])).run(edge, list(inputs), values.__setitem__)
    points = TapPoints(edge)
    for _ in range(8):
        chosen = choose.sample(points.points, choose.randint(1, len(points.points)))
        group = [point for point in points.points if point in chosen]
        part = extract(edge, points, group, values)
        last = next(iter(group[-1].users)) if kind == "quantised" else group[-1]  # its dequantise op
        assert torch.equal(part.module()(*part.example_inputs[0])[-1], values[last])


def test_mistakes_are_named(tmp_path):
    with pytest.raises(etscope.EtscopeError, match="is no device"):
        etscope.bisect(Cnn(), image(), XnnpackPartitioner(), tmp_path / "first", on="phone")
    tmp_path /= "second"
    with pytest.raises(etscope.EtscopeError, match="must leave the dump"):
        etscope.bisect(Cnn(), image(), XnnpackPartitioner(), tmp_path, run=lambda folder: None)
    with pytest.raises(etscope.EtscopeError, match="new or empty folder"):
        etscope.bisect(Cnn(), image(), XnnpackPartitioner(), tmp_path)
