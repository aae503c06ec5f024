"""Runs clang-tidy on every C++ source:  tidy.py BUILD-FOLDER [WORD...]

Nearly all of clang-tidy's time goes on library headers, so it checks the build's own units, each of which holds a whole
target. With words, only the units that hold a source whose path has one of them.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GCC_ONLY = "-fvect-cost-model=dynamic"  # clang stops at a flag that it does not know
# GCC 12's own library calls functions that it marks as deprecated. The compiler still warns of any that we call.
# RapidJSON 1.1 has an invalid member that nothing uses, so templates are parsed only when they are instantiated.
# Clang 22 refuses headers that were precompiled at another level of optimisation.
FLAGS = [
    "-O0",
    "-Wno-unknown-warning-option",
    "-Wno-deprecated-declarations",
    "-fdelayed-template-parsing",
    "-Wno-delayed-template-parsing-in-cxx20",
]


def sources_of(unit: Path) -> set[Path]:
    if unit.parent.name != "Unity":
        return {unit}
    return {Path(name) for name in re.findall(r'^#include "(.+)"', unit.read_text(), re.MULTILINE)}


def for_linter(entry: dict[str, str]) -> dict[str, str]:
    """The build's command, with the linter's own version of Clang and of the precompiled headers."""
    words = [word.replace(".hxx.pch", ".hxx.tidy.pch") for word in shlex.split(entry["command"]) if word != GCC_ONLY]
    return entry | {"command": shlex.join(["clang++-22", *words[1:], *FLAGS])}


def precompile(entry: dict[str, str]) -> None:
    subprocess.run(shlex.split(entry["command"]), cwd=entry["directory"], check=True)


def findings(unit: Path, build: Path) -> str:
    command = ["clang-tidy-22", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", "-p", str(build), str(unit)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return ""
    report = result.stdout or f"{unit}: clang-tidy failed: {result.stderr}"
    print(report, flush=True)
    return report


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    names = subprocess.check_output(["git", "ls-files", "*.cpp"], cwd=ROOT, text=True).splitlines()
    wanted = {ROOT / name for name in names if len(sys.argv) == 2 or any(word in name for word in sys.argv[2:])}
    commands = [for_linter(entry) for entry in json.loads((build / "compile_commands.json").read_text())]
    (build / "tidy").mkdir(exist_ok=True)
    (build / "tidy/compile_commands.json").write_text(json.dumps(commands))
    units = {Path(entry["file"]): sources_of(Path(entry["file"])) & wanted for entry in commands}
    if missing := wanted.difference(*units.values()):
        sys.exit(f"{min(missing)} is in no target, so its flags are not known.")
    chosen = sorted((unit for unit in units if units[unit]), key=lambda unit: len(units[unit]), reverse=True)
    print(f"{len(wanted)} sources in {len(chosen)} units", flush=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(precompile, [entry for entry in commands if "-emit-pch" in entry["command"]]))
        reports = list(pool.map(lambda unit: findings(unit, build / "tidy"), chosen))
    sys.exit(any(reports))


if __name__ == "__main__":
    main()
