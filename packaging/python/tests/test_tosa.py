"""`etscope run --on tosa`, on Arm's real reference model."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("tosa_reference_model")
pytest.importorskip("ethosu.vela")

from ethos import Rsqrt, Twins, export
from models import ask

PACKAGE = Path(__file__).resolve().parents[1]


def run(program, folder, *more, python=sys.executable, path=PACKAGE):
    words = [os.environ.get("ETSCOPE", "etscope"), "run", program, "--on", "tosa", "-o", folder, *more]
    environment = {**os.environ, "ETSCOPE_PYTHON": str(python), "PYTHONPATH": str(path)}
    return subprocess.run(words, capture_output=True, text=True, check=False, env=environment)


def stages(result):
    return {stage["name"]: stage["status"] for stage in result["stages"]}


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    return export(Twins, tmp_path_factory.mktemp("twins"))


def test_partitions_of_one_shape_get_their_own_graphs(twins, tmp_path):
    done = run(twins, tmp_path)
    assert done.returncode == 0, done.stderr
    result = ask("check", tmp_path)
    assert result["verdict"] == "pass", result["summary"]
    assert (stages(result)["lowering"], stages(result)["kernel"]) == ("clear", "not-checked")
    assert "reference model" in json.loads((tmp_path / "run.json").read_text())["device"]["emulator"]


def test_a_coarse_table_is_the_lowerings_fault(tmp_path):
    done = run(export(Rsqrt, tmp_path / "export"), tmp_path / "tosa")
    assert done.returncode == 0, done.stderr
    suspects = ask("check", tmp_path / "tosa")["suspects"]
    assert [(each["node"], each["stage"]) for each in suspects] == [("aten_rsqrt_default", "lowering")]


def test_it_runs_without_the_record(twins, tmp_path):
    shutil.copytree(twins, tmp_path / "export", ignore=shutil.ignore_patterns("etrecord.bin"))
    assert run(tmp_path / "export", tmp_path / "bare").returncode == 0
    assert run(twins, tmp_path / "whole").returncode == 0
    assert b"tosa_rescale_default" in (tmp_path / "bare" / "etdump.etdp").read_bytes()
    assert (tmp_path / "bare" / "debug_output.bin").read_bytes() == (
        tmp_path / "whole" / "debug_output.bin"
    ).read_bytes()


def test_the_graphs_of_another_export_are_refused(twins, tmp_path):
    other = export(Twins, tmp_path / "other", seed=1)
    shutil.copy(twins / "model.bpte", other)
    (other / "etrecord.bin").unlink()
    done = run(other, tmp_path / "tosa")
    assert done.returncode == 2
    assert "The files are another export's" in done.stderr
    assert not (tmp_path / "tosa" / "etdump.etdp").exists()


def test_a_missing_package_is_named(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "empty"], check=True)
    python = tmp_path / "empty" / "bin" / "python"
    exported = PACKAGE.parents[1] / "tests" / "data" / "tosa" / "rsqrt"
    assert "pip install tosa-tools" in run(exported, tmp_path / "a", python=python).stderr
    assert "lacks etscope's Python package" in run(exported, tmp_path / "b", python=python, path="").stderr
    assert "ETSCOPE_PYTHON" in run(exported, tmp_path / "c", python=tmp_path / "none").stderr
