"""Does work in a copy of this process, so that nothing that it changes, imports or crashes on touches the original."""

import json
import os
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable
from typing import Any

import torch

from ._command import EtscopeError, first_line


def described(error: BaseException) -> str:
    line = first_line(error)
    return line if isinstance(error, EtscopeError) else f"{type(error).__name__}: {line}".removesuffix(": ")


def apart(work: Callable[[], Any]) -> Any:
    """Returns what `work` does, which must be JSON. Raises EtscopeError if it raises or crashes.

    What it prints is dropped, since the export's own output must stay as it is.
    """
    sys.stdout.flush()
    sys.stderr.flush()
    with tempfile.TemporaryFile("w+") as answer, warnings.catch_warnings():
        # Python warns of any fork in a process that has threads.
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
        if child == 0:
            try:
                _answer(work, answer)
            finally:
                os._exit(0)
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        except KeyboardInterrupt:
            os.kill(child, signal.SIGKILL)
            raise
        answer.seek(0)
        text = answer.read()
    if status or not text:
        raise EtscopeError(f"It crashed ({signal.strsignal(-status) if status < 0 else status}).")
    result = json.loads(text)
    if "error" in result:
        raise EtscopeError(result["error"])
    return result["value"]


def _answer(work: Callable[[], Any], answer: Any) -> None:
    silence = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(silence, stream)
    sys.stdout = sys.stderr = os.fdopen(silence, "w")
    # The threads of OpenMP are not copied, and waiting for them would never end.
    torch.set_num_threads(1)
    try:
        result = {"value": work()}
    except Exception as error:  # noqa: BLE001
        result = {"error": str(error) if isinstance(error, EtscopeError) else described(error)}
    json.dump(result, answer)
    answer.flush()
