"""The folders into which the programs of one export go, whichever of its processes lowers them."""

import itertools
import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from ._folder import LIST, CaptureFolder

# Tells the Python processes of a command what to capture.
VARIABLE = "ETSCOPE_CAPTURE"


def say(message: str) -> None:
    print(f"etscope: {message}", file=sys.stderr, flush=True)


class Places(NamedTuple):
    """The first program goes into `folder`, and later ones into its subfolders 2, 3 and so on."""

    folder: str
    claims: str
    """An empty folder, which gets a file for each program. That holds something once the program is captured."""
    passes: bool

    @staticmethod
    def from_environment() -> "Places":
        return Places(*json.loads(os.environ[VARIABLE]))

    def path_of(self, number: int) -> Path:
        return Path(self.folder) if number == 1 else Path(self.folder, str(number))

    def claim(self) -> int:
        number = 1
        while True:
            try:
                Path(self.claims, str(number)).touch(exist_ok=False)
            except FileExistsError:
                number += 1
            else:
                return number

    def confirm(self, number: int) -> None:
        Path(self.claims, str(number)).write_text("captured")

    def finish(self) -> None:
        """Once the export has ended well: removes the captures of an earlier one, which would pass for its own."""
        claims = {int(path.name): path.stat().st_size > 0 for path in Path(self.claims).iterdir()}
        if not claims:
            say("Nothing was captured, since no program was lowered with to_executorch().")
        for number in itertools.count(1):
            path = self.path_of(number)
            if number > max(claims, default=1) and not (path / LIST).exists():
                return
            if not claims.get(number) and (path / LIST).exists():
                with CaptureFolder(path).replacing():
                    say(f"The capture of an earlier export is removed from {path}.")
