"""Export two tiny models for Ethos-U, and run them on Arm's reference model: make_tosa_fixtures.py FOLDER

Needs the executorch, ethos-u-vela and tosa-tools packages, etscope's Python package, and the program. It writes:
  twins/   int8, in two partitions that differ only in their weights
  rsqrt/   16 bits, with an rsqrt of values near 0, where its table is far off
Each is the export with its capture. unnamed/ has the dump of rsqrt/ from a run without the ETRecord.
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[2] / "packaging" / "python" / "tests"
sys.path.insert(0, str(TESTS))

from ethos import Rsqrt, Twins, export
from etscope._command import words_of


def hide_paths(record: Path) -> None:
    """Gives the stack traces the paths that the other test captures have."""
    with zipfile.ZipFile(record) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(record, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            if data.startswith(b"{"):
                data = data.replace(bytes(TESTS), b"/home/user/project")
                data = data.replace(os.fsencode(sys.prefix), b"/home/user/venv")
            archive.writestr(name, data)


def run(program: Path, folder: Path) -> None:
    command = words_of(["run"], [program], {"on": "tosa", "folder": folder})
    subprocess.run(command, check=True, env={**os.environ, "ETSCOPE_PYTHON": sys.executable})
    (folder / "runner.log").unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder.resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, model in {"twins": Twins, "rsqrt": Rsqrt}.items():
            export(model, Path(name))
            hide_paths(Path(name, "etrecord.bin"))
            run(Path(name), Path(name))
            for unused in [*Path(name).glob("**/*.csv"), *Path(name).glob(".*")]:
                unused.unlink()
            shutil.copytree(name, folder / name, dirs_exist_ok=True)
        Path("rsqrt", "etrecord.bin").unlink()
        run(Path("rsqrt"), Path("bare"))
        (folder / "unnamed").mkdir(exist_ok=True)
        shutil.copy(Path("bare", "etdump.etdp"), folder / "unnamed" / "rsqrt.etdp")


if __name__ == "__main__":
    main()
