"""Runs the etscope program."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]


class EtscopeError(RuntimeError):
    """Input that cannot be used, or nothing to compare."""


def _program() -> str:
    found = shutil.which(os.environ.get("ETSCOPE", "etscope"))
    if not found:
        raise EtscopeError("The etscope program was not found. Put it on PATH, or set ETSCOPE to its path.")
    return found


def _flags(options: dict[str, Any]) -> list[str]:
    flags = []
    for name, given in options.items():
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is True:
                flags.append(flag)
            elif value is not None and value is not False:
                flags.append(f"{flag}={value}")
    return flags


def _run(command: str, paths: list[PathLike | None], options: dict[str, Any]) -> str:
    # Absolute, so that no name is taken for a flag.
    words = [_program(), command, *(os.path.abspath(path) for path in paths if path is not None), *_flags(options)]
    done = subprocess.run(words, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if done.returncode not in (0, 1):
        raise EtscopeError(done.stderr.strip().removeprefix("etscope: ") or f"etscope ended with {done.returncode}.")
    return done.stdout


def compare(reference: PathLike | None, target: PathLike, **options: Any) -> dict[str, Any]:
    """Returns what `etscope compare --json` prints. With no reference, the target's bundled outputs serve as one.

    Options are the command's flags: `atol=1e-3`, `reference_run=2`, `no_suspects=True`; a list repeats a flag.
    Numbers that are not finite are the strings "inf", "-inf" and "nan", which float() reads.
    Raises EtscopeError where the command exits with 2.
    """
    command = "verify" if reference is None else "compare"
    result: dict[str, Any] = json.loads(_run(command, [reference, target], {**options, "json": True}))
    return result


def report(reference: PathLike | None, target: PathLike, folder: PathLike, **options: Any) -> Path:
    """Writes a bug report with its pictures into `folder`, and returns the path of its report.md."""
    _run("report", [reference, target], {**options, "output": os.path.abspath(folder)})
    return Path(folder) / "report.md"


def _replay_suspects(capture: PathLike) -> list[dict[str, Any]]:
    """Bundled outputs cannot say which op went wrong, but replay may."""
    try:
        suspects: list[dict[str, Any]] = json.loads(_run("replay", [capture], {"json": True}))["suspects"]
    except EtscopeError:
        return []
    return suspects


def assert_close(
    reference: PathLike | None, target: PathLike, *, report_folder: PathLike | None = None, **options: Any
) -> dict[str, Any]:
    """Like compare(), but a failure raises an AssertionError that names the suspect and the path of a report.

    The report goes into `report_folder`, or else a new temporary folder, which is left in place.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    result = compare(reference, target, **options)
    if result["passed"]:
        return result
    lines = [result["summary"]]
    drawn = {name: value for name, value in options.items() if name not in ("no_suspects", "save_tensors", "all")}
    suspects = result.get("suspects", [])
    if reference is None and not suspects:
        suspects = _replay_suspects(target)
        drawn["replay"] = bool(suspects)
    for suspect in suspects[:1]:
        source = suspect.get("source")
        where = f" at {source['file']}:{source['line']}" if source else ""
        lines.append(f"Suspect: #{suspect['instruction']} {suspect['name']}{where} ({suspect['cause']})")
    try:
        folder = report_folder or tempfile.mkdtemp(prefix="etscope-")
        lines.append(f"Report: {report(reference, target, folder, **drawn)}")
    except EtscopeError as error:
        lines.append(f"No report could be written: {error}")
    raise AssertionError("\n".join(lines))
