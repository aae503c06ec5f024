"""The wrappers of the program, on the sample."""

import shutil
import subprocess
import sys
from pathlib import Path

import etscope
import pytest

SAMPLE = Path(__file__).resolve().parents[4] / "resources" / "sample"
GOOD, FAULTY = SAMPLE / "cpu-fp32", SAMPLE / "device-fp16"


def test_compare_returns_the_verdict_and_the_suspect() -> None:
    result = etscope.compare(GOOD, FAULTY)
    assert (result["verdict"], result["passed"]) == ("fail", False)
    assert [(each["instruction"], each["cause"]) for each in result["suspects"]] == [(4, "channel")]


def test_options_become_flags() -> None:
    assert etscope.compare(GOOD, FAULTY, atol=1.0, rtol=None, all=False)["passed"]
    assert etscope.compare(GOOD, FAULTY, no_suspects=True, preset="backend")["suspects"] == []
    assert not {0, 1} & {op["target"] for op in etscope.compare(GOOD, FAULTY, unmatch=["0:0", "1:1"])["ops"]}


def test_check_gives_the_stages() -> None:
    assert etscope.check(GOOD)["passed"]
    result = etscope.check(FAULTY)
    assert [stage["name"] for stage in result["stages"] if stage["status"] == "fault"] == ["kernel"]
    assert result["suspects"][0]["stage"] == "kernel"


def test_a_result_draws_whatever_flags_it_was_asked_with() -> None:
    for result in (etscope.replay(FAULTY, reference=GOOD, min_judged=0.5), etscope.check(FAULTY, all=True, max_work=5)):
        assert (result.heatmap() or b"").startswith(b"\x89PNG")


def test_no_reference_means_the_bundled_outputs() -> None:
    assert etscope.compare(None, GOOD)["passed"]
    assert not etscope.compare(None, FAULTY)["passed"]


def test_a_path_is_never_taken_for_a_flag(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    shutil.copytree(GOOD, tmp_path / "--déjà vu")
    monkeypatch.chdir(tmp_path)
    assert etscope.compare(GOOD, "--déjà vu")["passed"]


def test_unusable_input_raises_with_the_cause(tmp_path: Path) -> None:
    with pytest.raises(etscope.EtscopeError, match="absent"):
        etscope.compare(GOOD, tmp_path / "absent")
    with pytest.raises(etscope.EtscopeError, match="--atoll"):
        etscope.compare(GOOD, GOOD, atoll=1)


def test_a_missing_program_says_how_to_name_it(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("ETSCOPE", str(tmp_path / "absent"))
    with pytest.raises(etscope.EtscopeError, match="set ETSCOPE"):
        etscope.compare(GOOD, GOOD)


def test_assert_close_writes_nothing_on_a_pass(tmp_path: Path) -> None:
    assert etscope.assert_close(GOOD, GOOD, report_folder=tmp_path / "report")["verdict"] == "pass"
    assert not (tmp_path / "report").exists()


@pytest.mark.parametrize("reference", [GOOD, None], ids=["capture", "bundle"])
def test_assert_close_names_the_suspect_and_the_report(reference: Path | None, tmp_path: Path) -> None:
    with pytest.raises(AssertionError) as raised:
        etscope.assert_close(reference, FAULTY, report_folder=tmp_path, atol=1e-4, all=True)
    assert "Suspect: #4 aten::convolution.out at " in str(raised.value)
    assert f"Report: {tmp_path / 'report.md'}" in str(raised.value)
    assert "block1.depthwise" in (tmp_path / "report.md").read_text(encoding="utf-8")
    assert list(tmp_path.rglob("*.png"))


def test_assert_close_still_fails_if_the_report_cannot_be_written(tmp_path: Path) -> None:
    (tmp_path / "file").touch()
    with pytest.raises(AssertionError, match="(?s)Suspect: #4.*No report could be written"):
        etscope.assert_close(GOOD, FAULTY, report_folder=tmp_path / "file")


def test_assert_close_accepts_an_expected_failure(tmp_path: Path) -> None:
    rules = tmp_path / "rules.yaml"
    rules.write_text("rules:\n  - {device: phone, action: expect-fail, reason: known}\n")
    assert etscope.assert_close(GOOD, FAULTY, rules=rules, device="phone")["verdict"] == "fail"


def test_importing_leaves_pytorch_alone() -> None:
    script = "import sys, etscope; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2]).strip() == b"False"
