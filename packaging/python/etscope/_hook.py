"""Captures each program that an unchanged export lowers. docs/python.md says what it keeps."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from executorch.exir import ExecutorchProgramManager

from ._apart import apart, described
from ._command import EtscopeError, PathLike
from ._export import Call, flatc_on_path
from ._passes import PassCheck
from ._places import Places, say
from ._watch import Lineage, Watcher, lineage_of


@contextmanager
def _harmless() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except Exception as error:  # noqa: BLE001
        say(f"The capture is missing or not whole, and the export goes on. {described(error)}")


def _example_calls(lineage: Lineage) -> list[Call]:
    """One for each method that has example inputs, in the order in which the export lists them."""
    calls = []
    for method, edge in lineage.edges.items():
        if example := lineage.originals.get(method, edge).example_inputs:
            calls.append(Call(method, *example))
    if not calls:
        raise EtscopeError("The exported program has no example inputs.")
    return calls


def _write(manager: ExecutorchProgramManager, lineage: Lineage, path: Path, notes: dict[str, Any]) -> list[str]:
    """Runs apart from the export, and so may import kernels. Returns what the user should know."""
    from ._bundle import cases_of
    from ._capture import checked_folder, write_program
    from ._dump import Place, write_dump
    from ._logging import Kept
    from ._lowering import finished

    folder = checked_folder(path, manager, None, None)
    with warnings.catch_warnings(record=True) as warned, flatc_on_path(), folder.replacing() as draft:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", module="etscope")
        lowered = finished(manager, _example_calls(lineage), lineage)
        cases = cases_of(lowered)
        place = Place(draft, path, write_program(lowered, cases, draft, folder, **notes))
        remarks = [str(warning.message) for warning in warned]
        try:
            apart(lambda: write_dump(lowered, cases, place, repeats=1, buffer_bytes=None, kept=Kept()))
        except EtscopeError as error:
            remarks.append(f"The program was not run to its end. {error}")
    return remarks


@contextmanager
def watching(places: Places) -> Iterator[None]:
    def finish(manager: ExecutorchProgramManager) -> None:
        number = places.claim()
        path = places.path_of(number)
        notes = check.conclude() if places.passes else {}
        lineage = lineage_of(manager)
        if not lineage:
            return
        remarks = apart(lambda: _write(manager, lineage, path, notes))
        places.confirm(number)
        for remark in remarks:
            say(remark)
        say(f"The export is captured in {path}. Next: etscope check {path}")

    watcher = Watcher(finish, _harmless)
    check = PassCheck(watcher, _harmless)
    with ExitStack() as patches:
        with _harmless():
            patches.enter_context(watcher.active())
            if places.passes:
                patches.enter_context(check.active())
        yield


@contextmanager
def capture(folder: PathLike, *, passes: bool = False) -> Iterator[None]:
    """Captures the export that the block does, and changes nothing of it. A failure here is only printed.

    The first program that to_executorch() makes goes into `folder`, and later ones into its subfolders 2, 3 and so on.
    With `passes`, the graph is run after each stage and pass, to name the first that changes its outputs or raises.
    """
    with tempfile.TemporaryDirectory() as claims:
        places = Places(str(Path(folder).absolute()), claims, passes)
        with watching(places):
            yield
        with _harmless():
            places.finish()
