"""Which files of a folder the package takes for its own, through an export that lowers nothing."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]
LIST = ".etscope-capture"
# A runner's log, cut down to the lines that mark its dump.
LOG = '#[RUN THIS]\necho "AAAAAAAAAABFRDAw" | base64 -d >etdump.bin\n'


def export(folder, script="pass"):
    command = [sys.executable, "-m", "etscope", "export", "-o", folder, "--", sys.executable, "-c", script]
    return subprocess.run(command, cwd=TESTS.parent, capture_output=True, text=True, check=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def refused(folder, name):
    before = contents(folder)
    done = export(folder, "print('ran')")
    assert (done.returncode, done.stdout) == (2, "")
    assert f"{name}: " in done.stderr and "Move it, or choose another" in done.stderr
    assert contents(folder) == before


@pytest.fixture
def earlier(tmp_path):
    return shutil.copytree(TESTS / "data/capture-list-1", tmp_path / "capture")


def test_a_list_of_version_1_is_still_read(earlier):
    assert contents(earlier).keys() == {LIST, "etdump.etdp", "my weights.ptd"}
    (earlier / "notes.txt").write_text("mine")
    assert export(earlier).returncode == 0
    assert contents(earlier).keys() - {LIST} == {"notes.txt"}


def test_an_export_that_fails_keeps_the_earlier_capture(earlier):
    before = contents(earlier)
    assert export(earlier, "raise SystemExit(7)").returncode == 7
    assert contents(earlier) == before


def test_a_list_of_another_version_is_refused(earlier):
    (earlier / LIST).write_text((earlier / LIST).read_text().replace("etscope-files 1", "etscope-files 2"))
    refused(earlier, LIST)


@pytest.mark.parametrize("name", ["cut.etdp", "debug_buffer.bin", "other.pte", "other.ptd", "taps.json"])
def test_a_foreign_part_is_known_by_its_name(name, tmp_path):
    (tmp_path / name).write_bytes(b"cut")
    refused(tmp_path, name)


def test_a_record_whose_marker_comes_last_is_known(tmp_path):
    with zipfile.ZipFile(tmp_path / "graphs.zip", "w") as archive:
        archive.writestr("graph", bytes(4096))
        archive.writestr("ETRECORD_V0", "")
    refused(tmp_path, "graphs.zip")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_log_with_a_dump_is_a_dump(encoding, tmp_path):
    (tmp_path / "serial.log").write_text(LOG, encoding=encoding)
    refused(tmp_path, "serial.log")
