"""A recorder replaces only what etscope wrote, as a whole, and otherwise refuses."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import etscope
import pytest
import torch
from etscope import _capture, _dump
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from models import Cnn, Decoder, ask, image, names
from safetensors.torch import load_file, save_file
from torch import nn

LIST = ".etscope-capture"
WHOLE = {"model.bpte", "etrecord.bin", "etdump.etdp", "debug_output.bin"}
X = torch.arange(4.0)
EXTERNAL = ExecutorchBackendConfig(external_constants=True)


class NeverRun(nn.Module):
    def forward(self, *inputs):
        pytest.fail("The model was run before the refusal.")


class Broken(nn.Module):
    def forward(self, tokens, position):
        return tokens.float().exp().index_select(0, position + 5)


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def refused(folder, message, call):
    before = contents(folder)
    with pytest.raises(etscope.EtscopeError, match=message):
        call()
    assert contents(folder) == before


def refused_to_record(folder, name):
    refused(folder, f"{name}: .*Move it, or choose another", lambda: etscope.record(NeverRun(), X, folder))


def codes(capture):
    return [finding["code"] for finding in ask("info", capture)["findings"]]


def lowered(module):
    return to_edge_transform_and_lower(torch.export.export(module, (X,)), generate_etrecord=True).to_executorch()


def save_program(program, folder):
    (folder / "model.pte").write_bytes(program.buffer)
    return folder / "model.pte"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return etscope.record(nn.Tanh(), X, tmp_path_factory.mktemp("tanh"))


@pytest.fixture
def earlier(original, tmp_path):
    return shutil.copytree(original, tmp_path / "capture")


@pytest.fixture(scope="module")
def sigmoid():
    return lowered(nn.Sigmoid())


def test_a_capture_is_replaced_as_a_whole_and_other_files_stay(tmp_path):
    folder = tmp_path / "capture"
    (tmp_path / "words.json").write_text("{}")
    etscope.record(Cnn(), image(), folder, config=EXTERNAL, taps="all", tokenizer=tmp_path / "words.json")
    assert len(names(folder) - WHOLE) == len(["weights", "taps", "tokenizer"])
    others = {"notes.txt": b"mine", "etrecord-notes.md": b"mine", "input.raw": bytes(range(256)), "empty.log": b""}
    for name, content in others.items():
        (folder / name).write_bytes(content)
    etscope.record(nn.Tanh(), X, folder, run=False)
    assert names(folder) == {"model.bpte", "etrecord.bin", *others}
    assert others.items() <= contents(folder).items()


def test_the_list_does_not_disturb_the_program(earlier):
    (earlier / "debug_output.bin").rename(earlier / "values")
    with_list = ask("info", earlier)
    assert "buffer-guessed" in codes(earlier)
    (earlier / LIST).unlink()
    assert ask("info", earlier) == with_list


def test_a_list_cannot_name_a_file_elsewhere(earlier, tmp_path):
    shutil.copy(earlier / "etdump.etdp", tmp_path)
    (line,) = [line for line in (earlier / LIST).read_text().splitlines() if line.endswith("etdp")]
    with (earlier / LIST).open("a") as file:
        print(line.replace(" ", " ../"), file=file)
    etscope.record(nn.Tanh(), X, earlier, run=False)
    assert (tmp_path / "etdump.etdp").exists()


def test_a_devices_dump_is_the_users(original, tmp_path):
    etscope.record(nn.Tanh(), X, tmp_path, run=False)
    shutil.copy(original / "etdump.etdp", tmp_path)
    refused_to_record(tmp_path, "etdump.etdp")


@pytest.mark.parametrize("name", sorted(WHOLE))
def test_a_changed_file_is_the_users(name, earlier):
    content = bytearray((earlier / name).read_bytes())
    content[-1] ^= 1
    (earlier / name).write_bytes(content)
    refused_to_record(earlier, name)


@pytest.mark.parametrize("name", ["etdump.etdp", "model.bpte", "etrecord.bin"])
def test_a_foreign_part_is_known_by_its_content(name, earlier):
    shutil.copy(earlier / name, earlier / "from-the-phone")
    refused_to_record(earlier, "from-the-phone")


def test_nothing_is_written_through_a_link_or_over_a_file(earlier, tmp_path):
    (earlier / "model.bpte").rename(tmp_path / "moved")
    (earlier / "model.bpte").symlink_to(tmp_path / "moved")
    refused_to_record(earlier, "model.bpte")
    refused(tmp_path, "moved: .* not a folder", lambda: etscope.record(NeverRun(), X, tmp_path / "moved/capture"))


def test_a_dump_that_comes_during_the_recording_is_kept(sigmoid, tmp_path, monkeypatch):
    monkeypatch.setattr(_dump, "thin", lambda *given: (tmp_path / "etdump.etdp").write_bytes(b"mine"))
    with pytest.raises(etscope.EtscopeError, match="etdump.etdp: it would pass for the dump"):
        etscope.record(sigmoid, X, tmp_path)
    assert contents(tmp_path) == {"etdump.etdp": b"mine"}


def test_a_program_is_recorded_in_its_own_folder(sigmoid, tmp_path):
    program = save_program(sigmoid, tmp_path)
    sigmoid.get_etrecord().save(tmp_path / "etrecord.bin")
    given = contents(tmp_path)
    for _ in range(2):
        assert names(etscope.record(program, X, tmp_path)) == WHOLE | {"model.pte"}
        assert given.items() <= contents(tmp_path).items()
        assert codes(tmp_path) == ["logging-overhead"]
    refused_to_record(tmp_path, "etrecord.bin")


def test_an_earlier_etrecord_stays_only_with_its_program(sigmoid, earlier):
    program = save_program(sigmoid, earlier)
    assert "etrecord.bin" not in names(etscope.record(program, X, earlier))
    program.unlink()
    etscope.record(sigmoid, X, earlier, run=False)
    assert "etrecord.bin" in names(etscope.record(save_program(sigmoid, earlier), X, earlier))


@pytest.mark.filterwarnings("ignore:The program is too large")
def test_a_program_too_large_to_bundle_does_not_outlive_its_capture(sigmoid, earlier, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_capture, "_LARGEST_BUNDLE", 0)
        for model in (sigmoid, earlier / "model.pte"):
            assert names(etscope.record(model, X, earlier)) == WHOLE - {"model.bpte"} | {"model.pte"}
    assert names(etscope.record(sigmoid, X, earlier)) == WHOLE


def test_a_copy_does_not_replace_the_users_file(sigmoid, earlier, tmp_path):
    (earlier / "tokenizer.json").write_text("mine")
    (tmp_path / "other.json").write_text("other")
    refused(
        earlier,
        "tokenizer.json: it is in the way",
        lambda: etscope.record(NeverRun(), X, earlier, tokenizer=tmp_path / "other.json"),
    )
    for tokenizer in (earlier / "tokenizer.json", None):
        etscope.record(sigmoid, X, earlier, tokenizer=tokenizer)
        assert (earlier / "tokenizer.json").read_text() == "mine"


def test_weights_may_come_from_the_capture_that_is_replaced(tmp_path):
    program = to_edge_transform_and_lower(torch.export.export(Cnn(), (image(),)), generate_etrecord=True)
    program = program.to_executorch(EXTERNAL)
    capture = etscope.record(program, image(), tmp_path / "capture")
    (weights,) = capture.glob("*.ptd")
    content = weights.read_bytes()
    etscope.record(save_program(program, tmp_path), image(), capture, weights=weights)
    assert weights.read_bytes() == content
    assert names(etscope.record(nn.Tanh(), X, capture)) == WHOLE


def test_a_failure_at_any_move_leaves_the_earlier_capture(sigmoid, earlier, monkeypatch):
    before, replace = contents(earlier), os.replace
    del before[LIST]
    # The list moves first, and then each old and each new file.
    for failing in range(1 + 2 * len(WHOLE)):
        calls = iter(range(100))

        def fallible(source, target, calls=calls, failing=failing):
            if next(calls) == failing:
                raise OSError(28, "No space left on device")
            replace(source, target)

        monkeypatch.setattr(os, "replace", fallible)
        with pytest.raises(etscope.EtscopeError, match="cannot be written: No space"):
            etscope.record(sigmoid, X, earlier)
        assert {name: content for name, content in contents(earlier).items() if name != LIST} == before


def test_a_kill_at_any_move_leaves_no_mix(sigmoid, earlier, tmp_path, monkeypatch):
    old, replace, stages = contents(earlier), os.replace, []

    def watched(source, target):
        replace(source, target)
        stages.append(shutil.copytree(earlier, tmp_path / f"stage-{len(stages)}"))

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", watched)
        new = contents(etscope.record(sigmoid, 2 * X, earlier))
    assert len(stages) > 2 * len(WHOLE)
    for stage in stages:
        parts = {name: content for name, content in contents(stage).items() if name in WHOLE}
        assert parts.items() <= old.items() or parts.items() <= new.items()
        assert "etdump.etdp" not in parts or parts.keys() == WHOLE
        assert names(etscope.record(sigmoid, X, stage)) == WHOLE


def test_the_draft_of_a_killed_recording_is_ignored_and_then_removed(sigmoid, earlier):
    before = ask("info", earlier)
    script = (
        "import os, signal, sys, torch, etscope, etscope._dump\n"
        "etscope._dump.thin = lambda *given: os.kill(os.getpid(), signal.SIGKILL)\n"
        "etscope.record(torch.nn.ReLU(), torch.ones(2), sys.argv[1])"
    )
    done = subprocess.run([sys.executable, "-c", script, earlier], cwd=Path(__file__).parents[1], check=False)
    assert done.returncode == -signal.SIGKILL
    assert names(earlier) > WHOLE
    assert ask("info", earlier) == before
    assert names(etscope.record(sigmoid, X, earlier)) == WHOLE


def test_two_recordings_do_not_share_a_folder(sigmoid, tmp_path, monkeypatch):
    def second(*given):
        refused(tmp_path, "another recording is writing", lambda: etscope.record(sigmoid, X, tmp_path, run=False))

    monkeypatch.setattr(_dump, "thin", second)
    assert names(etscope.record(sigmoid, X, tmp_path)) == WHOLE


def test_an_interrupt_leaves_no_new_folder(sigmoid, tmp_path, monkeypatch):
    monkeypatch.setattr(_dump, "thin", lambda *given: signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt):
        etscope.record(sigmoid, X, tmp_path / "new/capture")
    assert names(tmp_path) == set()


def test_pytorchs_file_replaces_only_its_like(earlier):
    path = etscope.record_pytorch(nn.Tanh(), X, earlier / "pytorch.safetensors")
    etscope.record_pytorch(nn.Tanh(), 2 * X, path)
    assert torch.equal(load_file(path)["0/aten_tanh_default"], (2 * X).tanh())
    assert names(earlier) == WHOLE | {path.name}
    save_file({"weight": X}, earlier / "model.safetensors", {"format": "pt"})
    (earlier / "link").symlink_to(path)
    (earlier / "folder").mkdir()
    for name in ("model.safetensors", "etdump.etdp", "link", "folder"):
        message = f"{name}: it is in the way.*Move it"
        refused(earlier, message, lambda name=name: etscope.record_pytorch(NeverRun(), X, earlier / name))


@pytest.fixture(scope="module")
def first_generation(tmp_path_factory):
    return etscope.record_generation(Decoder(), [3], tmp_path_factory.mktemp("chat"), new_tokens=2).target.parent


@pytest.fixture
def chat(first_generation, tmp_path):
    return shutil.copytree(first_generation, tmp_path / "chat")


@pytest.mark.parametrize("name", ["reference.safetensors", "target/etdump.etdp"])
def test_a_generation_checks_both_sides_first(name, chat):
    (chat / name).write_bytes(b"mine")
    refused(chat, f"{name}: .*Move it", lambda: etscope.record_generation(NeverRun(), [3], chat))


def test_a_generation_replaces_both_sides_or_neither(chat, monkeypatch):
    refused(chat, "cannot be tapped", lambda: etscope.record_generation(Decoder(), [4], chat, taps=["absent"]))
    meanwhile = []
    monkeypatch.setattr(_dump, "thin", lambda *given: meanwhile.extend(names(chat)))
    generation = etscope.record_generation(Decoder(), [4, 1], chat, new_tokens=2)
    assert "reference.safetensors" not in meanwhile
    assert names(chat) == {"reference.safetensors", "target"}
    assert [run["verdict"] for run in etscope.compare(*generation[:2])["runs"]] == ["pass"] * 3


@pytest.mark.filterwarnings("ignore:From run 0 on")
def test_a_generation_whose_kernel_fails_keeps_its_own_reference(chat):
    with pytest.raises(etscope.EtscopeError, match="Run 0 failed.*chat/target has all that ran"):
        etscope.record_generation(Broken(), [7], chat, reference=Decoder(), new_tokens=1)
    assert load_file(chat / "reference.safetensors")["0/tokens"].tolist() == [[7]]
    assert "incomplete-run" in codes(chat / "target")
