"""Caches, lowered programs, several methods, generations, and logging only a part."""

import json

import etscope
import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.devtools.etdump.serialize import deserialize_from_etdump_flatcc
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.runtime import Runtime
from models import Cnn, Decoder, ask, image, names
from safetensors import safe_open
from torchao.quantization import IntxWeightOnlyConfig, PerGroup, quantize_

ANY_LENGTH = ({1: torch.export.Dim("length", max=15)}, None)
WHOLE = {"model.bpte", "etrecord.bin", "etdump.etdp", "debug_output.bin"}


def step(tokens, position):
    return torch.tensor([tokens]), torch.tensor([position])


STEPS = [step([token], at) for at, token in enumerate([3, 1, 4])]


def verdicts(result):
    return [run["verdict"] for run in result["runs"]]


def greedy(prompt, count):
    model, tokens = Decoder(), list(prompt)
    with torch.no_grad():
        tokens.append(int(model(*step(tokens, 0)).argmax()))
        while len(tokens) < len(prompt) + count:
            tokens.append(int(model(*step(tokens[-1:], len(tokens) - 1)).argmax()))
    return tokens


def edge(**options):
    with torch.no_grad():
        program = torch.export.export(Decoder(), STEPS[0])
    return to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()], **options)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    path = tmp_path_factory.mktemp("decoder") / "pytorch.safetensors"
    return etscope.record_pytorch(Decoder(), STEPS[0], path, more_inputs=STEPS[1:])


def test_a_cache_carries_over_and_the_model_keeps_its_own(reference, tmp_path):
    model = Decoder()
    etscope.record(model, STEPS[0], tmp_path, XnnpackPartitioner(), more_inputs=STEPS[1:])
    assert not model.cache.any()
    assert verdicts(etscope.verify(tmp_path)) == verdicts(etscope.compare(reference, tmp_path)) == ["pass"] * 3
    with safe_open(reference, "pt") as file, torch.no_grad():
        last = [model(*each) for each in STEPS][-1]
        torch.testing.assert_close(file.get_tensor("2/aten_addmm_default_1"), last)


@pytest.mark.parametrize("stage", ["edge", "edge with a record", "executorch"])
def test_a_lowered_program_gives_a_whole_capture(stage, reference, tmp_path):
    program = edge(generate_etrecord=stage != "edge")
    program = program.to_executorch() if stage == "executorch" else program
    for folder in (tmp_path / "first", tmp_path / "again"):
        assert names(etscope.record(program, STEPS[0], folder, more_inputs=STEPS[1:])) == WHOLE
        assert verdicts(etscope.verify(folder)) == verdicts(etscope.compare(reference, folder)) == ["pass"] * 3


def test_a_program_without_its_graph_still_runs(reference, tmp_path):
    program = edge(constant_methods={"get_max_seq_len": 16}).to_executorch()
    program.save(str(tmp_path / "given.pte"))
    with pytest.warns(UserWarning, match="generate_etrecord=True"):
        from_memory = etscope.record(program, STEPS[0], tmp_path / "memory", more_inputs=STEPS[1:])
    from_file = etscope.record(tmp_path / "given.pte", STEPS[0], tmp_path / "file", more_inputs=STEPS[1:])
    for capture in (from_memory, from_file):
        assert names(capture) == WHOLE - {"etrecord.bin"}
        assert verdicts(etscope.compare(reference, capture)) == ["pass"] * 3
    with pytest.raises(etscope.EtscopeError, match="too late for partitioner and taps"):
        etscope.record(program, STEPS[0], from_file, XnnpackPartitioner(), taps="all")
    with pytest.raises(etscope.EtscopeError, match="model.bpte: it is not an ExecuTorch program"):
        etscope.record(from_file / "model.bpte", STEPS[0], from_memory)
    with pytest.raises(etscope.EtscopeError, match="Input 0 of forward must be a torch.int64 tensor of rank 2"):
        etscope.record(program, (torch.ones(1, 1), STEPS[0][1]), from_file)


def test_external_weights_go_into_the_capture(tmp_path):
    config = ExecutorchBackendConfig(external_constants=True)
    capture = etscope.record(Cnn(), image(), tmp_path / "module", config=config)
    (weights,) = capture.glob("*.ptd")
    assert etscope.verify(capture)["passed"]
    program = to_edge_transform_and_lower(torch.export.export(Cnn(), (image(),))).to_executorch(config)
    program.save(str(tmp_path / "given.pte"))
    from_file = etscope.record(tmp_path / "given.pte", image(), tmp_path / "file", weights=weights)
    assert weights.name in names(from_file)
    assert etscope.compare(capture, from_file, atol=0, rtol=0)["passed"]


def test_methods_share_their_cache(tmp_path):
    model = Decoder()
    methods = {"prefill": model, "decode": model}
    first, more = {"prefill": step([3, 1, 4], 0)}, [{"decode": step([1], 3)}, {"decode": step([5], 4)}]
    capture = etscope.record(methods, first, tmp_path / "runtime", XnnpackPartitioner(), more_inputs=more)
    assert [run["method"] for run in ask("info", capture)["runs"]] == ["prefill", "decode", "decode"]
    assert verdicts(etscope.verify(capture)) == ["pass"] * 3
    file = etscope.record_pytorch(methods, first, tmp_path / "decode.safetensors", more_inputs=more, method="decode")
    with safe_open(file, "pt") as content, torch.no_grad():
        last = [model(*inputs) for each in (first, *more) for inputs in each.values()][-1]
        torch.testing.assert_close(content.get_tensor("1/aten_addmm_default_1"), last)
    with pytest.raises(etscope.EtscopeError, match="The methods are prefill, decode"):
        etscope.record(methods, STEPS[0], tmp_path)


@pytest.mark.parametrize(("shapes", "runs"), [(None, 6), (ANY_LENGTH, 4)], ids=["static", "dynamic"])
def test_a_generation_is_greedy_and_both_sides_agree(shapes, runs, tmp_path):
    (tmp_path / "given.json").write_text(json.dumps({"model": {"vocab": {"abcdefghijk"[i]: i for i in range(11)}}}))
    options = {"new_tokens": 4, "dynamic_shapes": shapes, "tokenizer": tmp_path / "given.json"}
    generation = etscope.record_generation(Decoder(), [3, 1, 4], tmp_path, XnnpackPartitioner(), **options)
    assert generation.tokens == greedy([3, 1, 4], 4)
    result = etscope.compare(generation.reference, generation.target)
    assert verdicts(result) == ["pass"] * runs
    chosen = [step["target"]["choices"][0]["text"] for step in result["tokens"]["steps"]]
    assert chosen[-4:] == ["abcdefghijk"[token] for token in generation.tokens[3:]]
    assert names(generation.target) == WHOLE | {"tokenizer.json"}


def test_a_target_that_would_drift_is_fed_the_references_tokens(tmp_path):
    target = Decoder()
    target.output.weight.data.neg_()
    tokens = greedy([3], 5)
    generation = etscope.record_generation(target, [3], tmp_path, reference=Decoder(), new_tokens=9, stop=tokens[-1:])
    assert generation.tokens == tokens[: tokens.index(tokens[-1], 1) + 1]
    result = etscope.compare(generation.reference, generation.target)
    assert verdicts(result) == ["fail"] * (len(generation.tokens) - 1)
    assert {suspect["module"] for suspect in result["suspects"]} == {"output"}
    assert "different-inputs" not in [finding["code"] for finding in result["findings"]]


def test_limits_on_the_logits_gate_a_generation(tmp_path):
    target = Decoder()
    target.output.weight.data.mul_(1.05)
    sides = etscope.record_generation(target, [3], tmp_path, reference=Decoder(), new_tokens=5)[:2]
    result = etscope.compare(*sides)
    most = result["tokens"]["max_kl"]
    assert not result["passed"] and result.table("tokens.steps")["kl"].max() == most
    etscope.assert_close(*sides, max_kl=1.01 * most, min_top1=result["tokens"]["top1"])
    with pytest.raises(AssertionError, match="first in step .* KL is"):
        etscope.assert_close(*sides, max_kl=0.99 * most, report_folder=tmp_path / "report")
    assert (tmp_path / "report" / "tokens.png").exists()


def test_only_chosen_modules_and_steps_keep_their_tensors(tmp_path):
    cases = {"more_inputs": [image(2), image(3)]}
    chosen = {"log_modules": ["blocks.2"], "log_steps": [1], **cases}
    whole = etscope.record(Cnn(), image(), tmp_path / "whole", **cases)
    part = etscope.record(Cnn(), image(), tmp_path / "part", **chosen)
    # The sum that feeds the block, the block's two ops, and each run's output, after the padding that aligns them.
    assert (part / "debug_output.bin").stat().st_size - (3 * 1024 + 3 * 1280) in range(64)
    assert {op["count"] for op in ask("ops", part)["ops"]} == {3}
    assert verdicts(etscope.verify(part)) == ["pass"] * 3
    result = etscope.compare(whole, part, run=1)
    compared = {op["target"]: each for op in result["ops"] for each in op["tensors"] if each["status"] == "compared"}
    assert {4, 5, 6} <= compared.keys() <= {4, 5, 6, 7}
    assert {tensor["max_abs"] for tensor in compared.values()} == {0}
    blocks = deserialize_from_etdump_flatcc((part / "etdump.etdp").read_bytes()).run_data  # ExecuTorch's own reader
    assert [sum(bool(event.debug_event) for event in block.events) for block in blocks[-3:]] == [1, 4, 1]

    with safe_open(etscope.record_pytorch(Cnn(), image(), tmp_path / "part.safetensors", **chosen), "pt") as file:
        ends = {f"{run}/{name}" for run in range(3) for name in ("x", "aten_convolution_default_3")}
        inner = {"1/aten_add_tensor", "1/aten_convolution_default_2", "1/aten_relu_default_2"}
        assert {key for key in file.keys() if not key.startswith("weights/")} == ends | inner  # noqa: SIM118
    with pytest.raises(etscope.EtscopeError, match="no module named block,"):
        etscope.record(Cnn(), image(), tmp_path, log_modules=["block"])
    with pytest.raises(etscope.EtscopeError, match="the steps are 0 to 0"):
        etscope.record(Cnn(), image(), tmp_path, log_steps=[1])


def test_the_buffer_follows_the_sizes_that_are_run(tmp_path, monkeypatch):
    asked, load = [], Runtime.load_program
    monkeypatch.setattr(Runtime, "load_program", lambda *args, **named: asked.append(named) or load(*args, **named))
    shapes = {"x": {0: torch.export.Dim("batch", max=2000)}}
    etscope.record(Cnn(), image(batch=2), tmp_path, more_inputs=[image(batch=9)], dynamic_shapes=shapes)
    assert asked[0]["debug_buffer_size"] < 1 << 20  # at their upper bounds, the tensors take 39 MB
    assert verdicts(etscope.verify(tmp_path)) == ["pass"] * 2


def test_a_log_too_large_for_memory_is_made_by_the_runner(tmp_path, monkeypatch):
    monkeypatch.setattr("etscope._dump.LARGEST_BUFFER", 0)
    methods = dict.fromkeys(["prefill", "decode"], Decoder())
    first, more = {"prefill": step([3, 1, 4], 0)}, [{"decode": step([1], 3)}, {"prefill": step([5, 9, 2], 4)}]
    for _ in range(2):
        capture = etscope.record(methods, first, tmp_path, XnnpackPartitioner(), more_inputs=more, log_steps=[0, 1])
    assert names(capture) == WHOLE | {"run.json", "runner.log"}
    assert [run["method"] for run in ask("info", capture)["runs"]] == ["prefill", "decode", "prefill"]
    assert verdicts(etscope.check(capture)) == ["pass"] * 3


def test_pytorchs_file_leaves_out_turned_weights_beyond_their_allowance(tmp_path, monkeypatch):
    model, x = torch.nn.Linear(64, 64), torch.randn(2, 64)
    monkeypatch.setattr("etscope._thinning.ALLOWANCE", model.weight.nbytes)
    reference = etscope.record_pytorch(model, x, tmp_path / "pytorch.safetensors", more_inputs=[2 * x, 3 * x])
    with safe_open(reference, "pt") as file:
        assert [key for key in file.keys() if "permute" in key] == ["0/aten_permute_copy_default"]  # noqa: SIM118
    result = etscope.compare(reference, etscope.record(model, x, tmp_path / "capture", more_inputs=[2 * x, 3 * x]))
    assert result["passed"] and "left out 32" in str(result["findings"])


def test_a_four_bit_embedding_needs_no_config(tmp_path):
    model = torch.nn.Sequential(torch.nn.Embedding(16, 64), torch.nn.Linear(64, 4))
    config = IntxWeightOnlyConfig(weight_dtype=torch.int4, granularity=PerGroup(32))
    quantize_(model, config, lambda module, _: isinstance(module, torch.nn.Embedding))
    assert etscope.verify(etscope.record(model, torch.tensor([[3, 1]]), tmp_path, XnnpackPartitioner()))["passed"]
