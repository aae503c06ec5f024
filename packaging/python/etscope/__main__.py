"""python -m etscope export -o FOLDER -- COMMAND...: captures an export as it runs, unchanged."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from ._command import EtscopeError
from ._folder import CaptureFolder
from ._places import VARIABLE, Places, say

# What a shell gives for a command that it cannot start, and etscope for bad usage.
_NOT_STARTED, _BAD_USAGE = 127, 2


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m etscope")
    export = parser.add_subparsers(required=True, dest="job").add_parser(
        "export",
        help="capture an export as it runs",
        description="Runs an unchanged export, and captures each program that it lowers. It exits as the command does.",
    )
    export.add_argument("-o", "--folder", required=True, type=Path, help="where to write the capture")
    export.add_argument("--passes", action="store_true", help="name the first pass that changes the outputs or raises")
    export.add_argument("command", nargs="+", metavar="COMMAND", help="the export, after --")
    return parser.parse_args()


def _run(command: list[str], places: Places) -> int:
    """Returns the exit status, or the negative of a signal."""
    # Each Python that the command starts runs the sitecustomize there.
    paths = [str(Path(__file__).with_name("_startup")), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), VARIABLE: json.dumps(places)}
    with subprocess.Popen(command, env=environment, close_fds=False) as child:
        # The terminal sends Ctrl+C to the command too.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda number, _: child.send_signal(number))
        return child.wait()


def main() -> int:
    arguments = _arguments()
    try:
        CaptureFolder(arguments.folder).check()
    except EtscopeError as error:
        say(str(error))
        return _BAD_USAGE
    with tempfile.TemporaryDirectory() as claims:
        places = Places(str(arguments.folder.absolute()), claims, arguments.passes)
        try:
            status = _run(arguments.command, places)
        except OSError as error:
            say(f"{arguments.command[0]} cannot be started: {error.strerror}.")
            return _NOT_STARTED
        try:
            if status == 0:
                places.finish()
        except EtscopeError as error:
            say(str(error))
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    return status


if __name__ == "__main__":
    sys.exit(main())
