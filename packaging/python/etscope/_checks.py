"""The program's commands, as functions.

Options are the command's flags: `atol=1e-3`, `reference_run=2`, `no_suspects=True`; a list repeats a flag. Each function
raises EtscopeError where its command exits with 2.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from ._command import EtscopeError, PathLike, run, words_of
from ._result import Result, describe


def _ask(command: str, paths: list[PathLike | None], options: dict[str, Any]) -> Result:
    return Result(json.loads(run(command, paths, {**options, "json": True})), command, paths, options)


def figures(command: str, paths: list[PathLike | None], options: dict[str, Any]) -> dict[str, Any]:
    """The command's JSON, also where that has no verdict. Raises EtscopeError if it has no layers either."""
    answer: dict[str, Any] = json.loads(run(command, paths, {**options, "json": True}, statuses=(0, 1, 2)))
    if "layers" not in answer:
        raise EtscopeError(answer["error"])
    return answer


def check(capture: PathLike, **options: Any) -> Result:
    """Says all that is wrong with one capture, stage by stage: its outputs, each op and its quantisers."""
    return _ask("check", [capture], options)


def compare(reference: PathLike | None, target: PathLike, **options: Any) -> Result:
    """Returns what `etscope compare --json` prints. With no reference, the target's bundled outputs serve as one.

    Options are the command's flags: `atol=1e-3`, `reference_run=2`, `no_suspects=True`; a list repeats a flag.
    Numbers that are not finite are the strings "inf", "-inf" and "nan", which float() reads.
    Raises EtscopeError where the command exits with 2.
    """
    return _ask("verify" if reference is None else "compare", [reference, target], options)


def verify(capture: PathLike, **options: Any) -> Result:
    """Holds a capture's outputs against its bundled expected ones."""
    return _ask("verify", [capture], options)


def replay(capture: PathLike, **options: Any) -> Result:
    """Works out each op again from its logged inputs, and names those that gave something else."""
    return _ask("replay", [capture], options)


def quant(reference: PathLike | None, target: PathLike | None = None, **options: Any) -> Result:
    """Ranks the quantisers by their effect on the outputs. One capture will do; a float reference adds the weights."""
    return _ask("quant", [reference, target], options)


def profile(reference: PathLike | None, target: PathLike | None = None, **options: Any) -> Result:
    """Says where the time goes in one capture, layer by layer, or how it changed between two."""
    return _ask("profile", [reference, target], options)


def show(reference: PathLike | None, target: PathLike | None = None) -> "subprocess.Popen[bytes]":
    """Opens one capture or two in the window, and returns its process at once: wait() for it, or terminate() it."""
    for path in (reference, target):
        if path is not None and not os.path.exists(path):
            raise EtscopeError(f"{path}: there is no such file or folder.")
    return subprocess.Popen(words_of([], [reference, target], {}), stdin=subprocess.DEVNULL)


def report(reference: PathLike | None, target: PathLike, folder: PathLike, **options: Any) -> Path:
    """Writes a bug report with its pictures into `folder`, and returns the path of its report.md."""
    run("report", [reference, target], {**options, "output": os.path.abspath(folder)})
    return Path(folder) / "report.md"


def assert_close(
    reference: PathLike | None, target: PathLike, *, report_folder: PathLike | None = None, **options: Any
) -> Result:
    """Like compare(), but a failure raises an AssertionError that names the suspect and the path of a report.

    The report goes into `report_folder`, or else a new temporary folder, which is left in place.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    result = compare(reference, target, **options)
    if result["passed"]:
        return result
    lines = [result["summary"]]
    lines += [f"Suspect: {describe(suspect)}" for suspect in result["suspects"][:1]]
    try:
        folder = Path(report_folder or tempfile.mkdtemp(prefix="etscope-")).absolute()
        result.draw("report", output=folder)
        lines.append(f"Report: {folder / 'report.md'}")
    except EtscopeError as error:
        lines.append(f"No report could be written: {error}")
    raise AssertionError("\n".join(lines))
