"""What tune() tried, and the files that it leaves."""

import csv
import inspect
import io
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _recipe
from ._command import EtscopeError
from ._draft import drafting, require_room, writing_to
from ._folder import HEADING, line_of

PROGRAM = "model.pte"
RECIPE = "recipe.py"
TABLE = "trials.csv"
_LIST = ".etscope-tuning"

_RECIPE_END = '''

CHANGES = [
{changes}]


def export(model: torch.nn.Module, calibration: Sequence[Any], quantizer: Any, partitioner: Any) -> bytes:
    """Gives the content of model.pte again, from the arguments that it was tuned with."""
    return lowered(quantised(model, calibration, cured(quantizer, CHANGES)), partitioner)
'''


@dataclass
class Trial:
    """One export. A figure that was not measured is None."""

    name: str
    changes: list[dict[str, Any]]
    size: int
    seconds: float | None
    metric: float
    # "runtime", or "PyTorch" where this executorch package cannot run the backend.
    measured_on: str
    # The share of the multiply-adds that are quantised.
    quantised: float | None = None


@dataclass
class Tuning:
    """`chosen` is the trial in the folder: the one that meets the goal, or else the one that came nearest."""

    folder: Path
    trials: list[Trial]
    chosen: Trial
    max_drop: float

    @property
    def drop(self) -> float:
        return self.trials[0].metric - self.chosen.metric

    @property
    def met(self) -> bool:
        return is_within(self.drop, self.max_drop)

    @property
    def summary(self) -> str:
        figures = f"{self.chosen.metric:.4g} against {self.trials[0].metric:.4g} in float"
        where = "" if self.chosen.measured_on == "runtime" else ", as simulated in PyTorch"
        if self.met:
            return f"The goal is met: {self.folder / PROGRAM} gives {figures}{where}."
        return (
            f"The goal of a drop within {self.max_drop:g} is not met: {self.folder / PROGRAM} gives {figures}{where}."
        )

    def rows(self) -> list[list[str]]:
        rows = [["trial", "changes", "bytes", "milliseconds", "quantised MACs", "metric", "measured on", "chosen"]]
        for trial in self.trials:
            time = "" if trial.seconds is None else f"{1000 * trial.seconds:.3g}"
            share = "" if trial.quantised is None else f"{trial.quantised:.1%}"
            figures = [str(len(trial.changes)), str(trial.size), time, share, f"{trial.metric:.4g}"]
            rows.append([trial.name, *figures, trial.measured_on, "yes" if trial is self.chosen else ""])
        return rows

    def __str__(self) -> str:
        rows = self.rows()
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([self.summary, "", *lines])


def is_within(drop: float, max_drop: float) -> bool:
    # One answer in a hundred is a drop of 0.01, whatever the subtraction made of it.
    return round(drop, 12) <= max_drop


def require_replaceable(folder: Path) -> None:
    """Raises EtscopeError if a file would be lost that tune() did not write, or that was changed since."""
    require_room(folder)
    listed = (folder / _LIST).read_text(encoding="utf-8").splitlines() if (folder / _LIST).is_file() else []
    for path in (folder / name for name in (PROGRAM, RECIPE, TABLE)):
        if os.path.lexists(path) and not (path.is_file() and line_of(path) in listed):
            raise EtscopeError(f"{path}: it is not as etscope.tune wrote it. Move it, or choose another folder.")


def write(tuning: Tuning, program: bytes) -> None:
    changes = "".join(f"    {json.dumps(change, ensure_ascii=False)},\n" for change in tuning.chosen.changes)
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows(tuning.rows())
    require_replaceable(tuning.folder)
    with drafting(tuning.folder, "tuning") as draft, writing_to(tuning.folder):
        (draft / PROGRAM).write_bytes(program)
        (draft / RECIPE).write_text(inspect.getsource(_recipe) + _RECIPE_END.format(changes=changes), encoding="utf-8")
        (draft / TABLE).write_text(table.getvalue(), encoding="utf-8")
        names = [RECIPE, TABLE, PROGRAM]
        (draft / _LIST).write_text(
            "\n".join([HEADING, *(line_of(draft / name) for name in names), ""]), encoding="utf-8"
        )
        for name in [*names, _LIST]:
            os.replace(draft / name, tuning.folder / name)
