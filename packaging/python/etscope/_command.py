"""Runs the etscope program."""

import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from typing import Any

PathLike = str | os.PathLike[str]


class EtscopeError(RuntimeError):
    """Input that cannot be used, or nothing to compare."""


def first_line(error: BaseException) -> str:
    """Returns the start of a library's message, which can hold a whole graph."""
    longest = 300
    return str(error).strip().partition("\n")[0][:longest]


def _program() -> str:
    # A notebook's kernel often runs without its environment's programs on PATH.
    users = sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user"))
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path(), users])
    found = shutil.which(os.environ.get("ETSCOPE", "etscope"), path=folders)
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


def words_of(command: Sequence[str], paths: Sequence[PathLike | None], options: dict[str, Any]) -> list[str]:
    # Absolute, so that no name is taken for a flag.
    return [_program(), *command, *(os.path.abspath(path) for path in paths if path is not None), *_flags(options)]


def run(
    command: str, paths: Sequence[PathLike | None], options: dict[str, Any], statuses: Sequence[int] = (0, 1)
) -> str:
    """Returns what the command prints. A check that fails is a result, and no error."""
    words = words_of([command], paths, options)
    # The device "tosa" calls back into this package.
    environment = {"ETSCOPE_PYTHON": sys.executable, **os.environ}
    done = subprocess.run(words, capture_output=True, encoding="utf-8", errors="replace", env=environment, check=False)
    if done.returncode not in statuses:
        raise EtscopeError(done.stderr.strip().removeprefix("etscope: ") or f"etscope ended with {done.returncode}.")
    return done.stdout
