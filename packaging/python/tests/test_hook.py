"""Capturing an export that knows nothing of etscope. These tests run on every release of ExecuTorch from 1.0 on."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import etscope
import pytest
import torch
from etscope import _releases
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.devtools.etrecord import parse_etrecord
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge, to_edge_transform_and_lower
from executorch.exir.dialects._ops import ops
from executorch.exir.pass_base import ExportPass
from torch import nn

UNCHECKED = EdgeCompileConfig(_check_ir_validity=False)
SCRIPT = """
import sys, torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.LayerNorm(8), torch.nn.Linear(8, 4)).eval()
program = torch.export.export(model, (torch.randn(2, 8),))
lowered = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch()
open(sys.argv[1], "wb").write(lowered.buffer)
print(torch.rand(1), "executorch.kernels.quantized" in sys.modules)
sys.exit(int(sys.argv[2]))
"""


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.pool = nn.Conv2d(2, 4, 3), nn.AvgPool2d(3, 1, 1)

    def forward(self, x):
        return self.pool(self.conv(x).sigmoid())


class Harmless(ExportPass):
    pass


class TanhForSigmoid(ExportPass):
    def call_operator(self, op, *rest):
        return super().call_operator(ops.edge.aten.tanh.default if op == ops.edge.aten.sigmoid.default else op, *rest)


class Raising(ExportPass):
    def call(self, graph_module):
        raise ValueError("no such pattern")


def exported():
    return torch.export.export(Net().eval(), (torch.randn(1, 2, 24, 24),))


def lowered(*passes):
    partitioners = [XnnpackPartitioner()]
    return to_edge_transform_and_lower(
        exported(), passes or None, partitioners, compile_config=UNCHECKED
    ).to_executorch()


def python(*words, cwd):
    paths = [str(Path(etscope.__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    environment["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    return subprocess.run(
        [sys.executable, *words], cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )


def hooked(*words, cwd):
    return python("-m", "etscope", "export", "-o", "capture", "--", sys.executable, *words, cwd=cwd)


def notes_of(folder):
    with zipfile.ZipFile(folder / "etrecord.bin") as archive:
        return json.loads(archive.read("etscope_constants"))


def assert_clean(folder):
    result = etscope.check(folder)
    assert result["passed"], result["summary"]
    assert result["judged"]["work"] > 0.95
    assert [finding for finding in result["findings"] if finding["severity"] != "note"] == []


@pytest.fixture(autouse=True)
def flatc(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{Path(sys.executable).parent}")


def test_a_script_writes_and_prints_and_exits_as_it_does_alone(tmp_path):
    alone = python("-c", SCRIPT, "alone.pte", "3", cwd=tmp_path)
    watched = hooked("-c", SCRIPT, "watched.pte", "3", cwd=tmp_path)
    assert (watched.returncode, watched.stdout) == (alone.returncode, alone.stdout) and alone.returncode == 3
    assert (tmp_path / "watched.pte").read_bytes() == (tmp_path / "alone.pte").read_bytes()
    assert (tmp_path / "alone.pte").read_bytes() in (tmp_path / "capture/model.bpte").read_bytes()
    assert_clean(tmp_path / "capture")
    assert parse_etrecord(str(tmp_path / "capture/etrecord.bin")).edge_dialect_program is not None

    # An export that makes nothing must not leave the last one's capture to be checked in its place.
    assert "Nothing was captured" in hooked("-c", "pass", cwd=tmp_path).stderr
    assert not (tmp_path / "capture/model.bpte").exists()


def test_a_signal_and_another_sitecustomize_go_through(tmp_path, monkeypatch):
    assert hooked("-c", "import os; os.kill(os.getpid(), 15)", cwd=tmp_path).returncode == -signal.SIGTERM
    (tmp_path / "sitecustomize.py").write_text("import builtins; builtins.mine = 'ran'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert hooked("-c", "print(mine)", cwd=tmp_path).stdout == "ran\n"


def test_each_program_gets_a_folder_however_it_is_lowered(tmp_path):
    with etscope.capture(tmp_path):
        first = lowered()
        to_edge(exported()).transform([Harmless()]).to_backend(XnnpackPartitioner()).to_executorch()
        to_edge({"left": exported(), "right": torch.export.export(nn.Tanh(), (torch.randn(9),))}).to_executorch()
    assert first.buffer == lowered().buffer
    for folder in (tmp_path, tmp_path / "2", tmp_path / "3"):
        assert_clean(folder)
    with etscope.capture(tmp_path):
        lowered()
    assert [path.parent for path in tmp_path.rglob("model.bpte")] == [tmp_path]


def test_a_failure_or_a_crash_of_ours_leaves_the_export_whole(tmp_path, monkeypatch, capfd):
    (tmp_path / "model.pte").write_bytes(b"mine")
    with etscope.capture(tmp_path):
        assert lowered().buffer
    assert "would pass for the program" in capfd.readouterr().err
    monkeypatch.setattr("etscope._hook._write", lambda *given: os.abort())
    with etscope.capture(tmp_path / "other"):
        assert lowered().buffer
    assert "It crashed" in capfd.readouterr().err
    assert (tmp_path / "model.pte").read_bytes() == b"mine"


def test_a_pass_that_changes_a_weight_in_place_does_not_change_the_expected_outputs(tmp_path):
    with etscope.capture(tmp_path):
        edge = to_edge(exported())
        edge.exported_program().state_dict["conv.weight"].data.neg_()
        edge.transform([Harmless()]).to_executorch()
    assert not etscope.verify(tmp_path)["passed"]


def test_the_partitioners_reason_is_kept(tmp_path):
    with etscope.capture(tmp_path):
        lowered()
    assert any("padding" in reason for each in notes_of(tmp_path)["refusals"]["forward"].values() for reason in each)


@pytest.mark.parametrize("stage", ["transform", "to_executorch"])
def test_the_first_pass_that_changes_the_outputs_is_named(stage, tmp_path):
    passes = [Harmless(), TanhForSigmoid(), Harmless()]
    with etscope.capture(tmp_path, passes=True):
        if stage == "transform":
            lowered(*passes)
        else:
            to_edge(exported()).to_executorch(ExecutorchBackendConfig(passes=passes))
    assert "TanhForSigmoid is the first step that changes the outputs" in etscope.check(tmp_path)["summary"]


def test_a_pass_that_raises_is_named_and_harmless_ones_are_not(tmp_path, capfd):
    with pytest.raises(Exception, match="Raising"), etscope.capture(tmp_path, passes=True):
        lowered(Harmless(), Raising())
    assert "Raising raises: ValueError: no such pattern" in capfd.readouterr().err
    with etscope.capture(tmp_path, passes=True):
        lowered(Harmless())
    assert notes_of(tmp_path)["first_pass"] is None


@pytest.mark.skipif(torch.__version__ < "2.10", reason="this PyTorch cannot export an LSTM")
def test_an_op_with_several_results_may_be_decomposed_with_other_rounding(tmp_path):
    with etscope.capture(tmp_path, passes=True):
        program = torch.export.export(nn.LSTM(8, 16, batch_first=True).eval(), (torch.randn(1, 5, 8),))
        to_edge(program, compile_config=UNCHECKED).to_executorch()
    assert notes_of(tmp_path)["first_pass"] is None


def test_record_works_and_says_what_this_release_cannot_do(tmp_path):
    x = torch.randn(1, 2, 24, 24)
    reference = etscope.record_pytorch(Net().eval(), x, tmp_path / "pytorch.safetensors")
    capture = etscope.record(Net().eval(), x, tmp_path / "capture", XnnpackPartitioner(), more_inputs=[2 * x])
    assert_clean(capture)
    assert etscope.compare(reference, capture)["passed"]
    assert (capture / "run.json").exists() == (_releases.RELEASE < _releases.EVENT_TRACER)
    timed = etscope.record(Net().eval(), x, tmp_path / "timed", tensors=False, repeats=30)
    assert etscope.profile(timed)["layers"]
    if _releases.RELEASE < _releases.PASSES_ON_PROGRAMS:
        with pytest.raises(etscope.EtscopeError, match="cannot add taps .* 1.4 or later"):
            etscope.record(Net().eval(), x, tmp_path / "tapped", XnnpackPartitioner(), taps="all")


@pytest.mark.skipif(_releases.RELEASE < _releases.EVENT_TRACER, reason="etscope's runner lacks the llama:: ops")
def test_export_llm(tmp_path):
    sizes = {"dim": 64, "hidden_dim": 128, "n_heads": 4, "n_kv_heads": 2, "n_layers": 2, "vocab_size": 256}
    (tmp_path / "params.json").write_text(json.dumps(sizes))
    from executorch.examples.models.llama.llama_transformer import construct_transformer
    from executorch.examples.models.llama.model_args import ModelArgs

    torch.manual_seed(0)
    torch.save(construct_transformer(ModelArgs(**sizes)).state_dict(), tmp_path / "weights.pth")
    words = "-m executorch.extension.llm.export.export_llm base.params=params.json base.checkpoint=weights.pth"
    words += " model.use_kv_cache=True model.use_sdpa_with_kv_cache=True backend.xnnpack.enabled=True"
    words += " quantization.qmode=8da4w quantization.group_size=32 export.output_name="
    assert python(*f"{words}alone.pte".split(), cwd=tmp_path).returncode == 0
    assert hooked(*f"{words}watched.pte".split(), cwd=tmp_path).returncode == 0
    assert (tmp_path / "watched.pte").read_bytes() == (tmp_path / "alone.pte").read_bytes()
    assert_clean(tmp_path / "capture")


@pytest.mark.skipif(not importlib.util.find_spec("optimum"), reason="it needs optimum-executorch")
def test_optimum_exports_whisper(tmp_path):
    words = "-m optimum.commands.optimum_cli export executorch --model openai/whisper-tiny --recipe xnnpack"
    words += " --task automatic-speech-recognition --output_dir "
    assert python(*f"{words}alone".split(), cwd=tmp_path).returncode == 0
    assert hooked(*f"{words}watched".split(), cwd=tmp_path).returncode == 0
    assert (tmp_path / "watched/model.pte").read_bytes() == (tmp_path / "alone/model.pte").read_bytes()
    assert_clean(tmp_path / "capture")
