"""Runs a program for its dump: in the executorch package's own runtime, or else with etscope's runner."""

import warnings
from pathlib import Path
from typing import NamedTuple

from ._bundle import Case
from ._command import EtscopeError, run
from ._folder import PartialCapture
from ._logging import Kept, can_be_thinned, thin
from ._lowering import Lowered
from ._parts import BUFFER, BUNDLE, DUMP
from ._releases import EVENT_TRACER, RELEASE, VERSION
from ._runtime import execute, logged_bytes

# The package's runtime holds its whole debug buffer in memory, while the runner streams its tensors to disk.
LARGEST_BUFFER = 1 << 30

# `etscope run` lists its files in this. Here they go into the list of the recording instead.
_RUNNERS_LIST = ".etscope-run"
_DAY_IN_SECONDS = 86_400


class Place(NamedTuple):
    draft: Path
    folder: Path
    """Where the draft's files will go."""
    weights: Path | None


def _with_runner(methods: list[str], place: Place, repeats: int, logs_tensors: bool, kept: Kept) -> str:
    """Runs the bundled cases, one for each of `methods`. Returns why the runner cannot, or nothing if it did."""
    if not (place.draft / BUNDLE).exists():
        return "The program is too large to bundle."
    draft = place.draft.absolute()
    options = {
        "folder": draft,
        "order": methods * (repeats if logs_tensors else 1),
        "data": place.weights and place.weights.absolute(),
        "timeout": _DAY_IN_SECONDS,
        "repeats": 0 if logs_tensors else len(methods) * repeats,
    }
    if logs_tensors and (kept.steps is None or kept.steps):
        options["keep_op"] = sorted(set().union(*(kept.ops or {}).values()))
        options["keep_run"] = sorted(kept.steps or ())
    else:
        options["outputs_only"] = True
    try:
        run("run", [draft / BUNDLE], options)
    except EtscopeError as error:
        reason = str(error).replace(str(draft), str(place.folder))
        if (draft / DUMP).exists():
            raise PartialCapture(f"{reason} The capture in {place.folder} has all that ran.") from error
        return reason
    finally:
        (draft / _RUNNERS_LIST).unlink(missing_ok=True)
    return ""


def write_dump(
    lowered: Lowered, cases: list[Case], place: Place, repeats: int, buffer_bytes: int | None, kept: Kept
) -> None:
    """With a buffer of 0 bytes no tensors are logged. Raises PartialCapture if the dump is missing or not whole."""
    methods = [method for method, _ in cases]
    size = logged_bytes(lowered, cases) * repeats if buffer_bytes is None else buffer_bytes
    is_traced = RELEASE >= EVENT_TRACER
    if not is_traced or (buffer_bytes is None and size > LARGEST_BUFFER):
        refusal = _with_runner(methods, place, repeats, size > 0, kept)
        if not refusal:
            return
        if not is_traced:
            raise PartialCapture(
                f"There is no dump, since executorch {VERSION} has no event tracer and etscope's runner cannot take its "
                f"place. The program and its ETRecord are in {place.folder}. {refusal}"
            )
    execute(lowered, cases * repeats, place.draft, place.folder, size, place.weights)
    if size and can_be_thinned(lowered.plans.values()):
        thin(place.draft / DUMP, place.draft / BUFFER, lambda run, at: kept.has(run, methods[run % len(methods)], at))
    elif size and kept != Kept():
        warnings.warn("Every tensor is kept, since a dump of float16 or bfloat16 needs its whole buffer.", stacklevel=2)
