"""Lowers a model, runs it in ExecuTorch's own runtime, and writes the capture."""

import json
import os
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from executorch.exir import ExecutorchBackendConfig
from executorch.exir.serde.export_serialize import SerializeError

from ._bundle import Case, cases_of, suites_of
from ._bundle_file import bundle_bytes, bundled_size
from ._command import EtscopeError, PathLike, first_line
from ._dump import Place, write_dump
from ._export import Inputs, flatc_on_path
from ._folder import CaptureFolder
from ._logging import Kept
from ._lowering import Lowered, Recordable, lower
from ._parts import BUNDLE, PROGRAM, RECORD, TAPS
from ._record_file import save_record
from ._taps import FORMAT, Taps

TAP_BYTES = 256 << 20

# A FlatBuffer ends at 2 GiB, and a bundle is one.
_LARGEST_BUNDLE = 2**31 - 1


def _write_record(lowered: Lowered, cases: list[Case], path: Path, notes: dict[str, Any]) -> None:
    if not lowered.manager or not lowered.lineage:
        if lowered.manager:
            warnings.warn(
                "The capture has no ETRecord and no expected outputs. Lower with generate_etrecord=True to get them.",
                stacklevel=2,
            )
        return
    inputs = dict(reversed(cases)).get("forward", cases[0][1])
    try:
        save_record(path, lowered.manager, lowered.lineage, inputs, notes)
    except SerializeError as error:
        path.unlink(missing_ok=True)
        reason = first_line(error)
        warnings.warn(
            "The capture has no ETRecord, so its ops have no modules or source lines. ExecuTorch cannot save this "
            f"graph, as when a branch of torch.cond holds a Python scalar: {reason}",
            stacklevel=2,
        )


def _write_taps(lowered: Lowered, path: Path) -> None:
    methods = {}
    for method, names in lowered.taps.items():
        own = len(lowered.plans[method].outputs) - len(names)
        methods[method] = {"outputs": own, "taps": [{"output": at, "node": name} for at, name in enumerate(names, own)]}
    path.write_text(json.dumps({**FORMAT, "methods": methods}, indent=1) + "\n", encoding="utf-8")


def _write_weights(lowered: Lowered, draft: Path) -> Path | None:
    """Writes the weights that the program does not hold, and returns their file."""
    if not lowered.manager or not lowered.manager._tensor_data:
        return None
    lowered.manager.write_tensor_data_to_file(draft)
    first: str = next(iter(lowered.manager._tensor_data))
    return draft / (first.removesuffix(".ptd") + ".ptd")


def write_program(lowered: Lowered, cases: list[Case], draft: Path, folder: CaptureFolder, **notes: Any) -> Path | None:
    """Writes all that a capture has before it is run. Returns the file of weights that the program needs, if any."""
    suites = suites_of(lowered, cases)
    if bundled_size(lowered.buffer, suites) < _LARGEST_BUNDLE:
        (draft / BUNDLE).write_bytes(bundle_bytes(lowered.buffer, suites))
    else:
        warnings.warn("The program is too large to bundle, so it has no inputs or expected outputs.", stacklevel=2)
        if not folder.holds_program():
            (draft / PROGRAM).write_bytes(lowered.buffer)
    _write_record(lowered, cases, draft / RECORD, notes)
    if lowered.taps:
        _write_taps(lowered, draft / TAPS)
    return _write_weights(lowered, draft) or folder.weights


def write_capture(
    lowered: Lowered,
    folder: CaptureFolder,
    repeats: int,
    buffer_bytes: int | None = None,
    modules: Collection[str] | None = None,
    steps: Collection[int] | None = None,
) -> Path:
    """Writes a capture. With no repeats nothing is run, and with a buffer of 0 bytes no tensors are logged."""
    cases = cases_of(lowered)
    kept = Kept.of(lowered, len(cases) * (repeats or 1), modules, steps)
    with folder.replacing() as draft:
        weights = write_program(lowered, cases, draft, folder)
        if repeats:
            write_dump(lowered, cases, Place(draft, folder.path, weights), repeats, buffer_bytes, kept)
    return folder.path


def checked_folder(
    path: PathLike, model: Recordable, weights: PathLike | None, tokenizer: PathLike | None
) -> CaptureFolder:
    """Raises EtscopeError if the model's capture could not be put there."""
    program = model if isinstance(model, str | os.PathLike) else None
    folder = CaptureFolder(Path(path), program, weights, tokenizer)
    folder.check()
    return folder


def record(
    model: Recordable,
    inputs: Inputs,
    folder: PathLike,
    partitioner: Any = None,
    *,
    more_inputs: Sequence[Inputs] = (),
    tensors: bool = True,
    repeats: int = 1,
    run: bool = True,
    dynamic_shapes: Any = None,
    config: ExecutorchBackendConfig | None = None,
    buffer_bytes: int | None = None,
    taps: Taps | None = None,
    tap_bytes: int = TAP_BYTES,
    log_modules: Collection[str] | None = None,
    log_steps: Collection[int] | None = None,
    weights: PathLike | None = None,
    tokenizer: PathLike | None = None,
) -> Path:
    """Writes a whole capture into `folder`, and returns that: model.bpte, etrecord.bin, etdump.etdp, debug_output.bin.

    An unchanged capture that etscope wrote there is replaced. Any other dump, program or ETRecord there is an error.

    model         a module or an ExportedProgram, or a dict of those by method; or a program that is already lowered:
                  an EdgeProgramManager, an ExecutorchProgramManager or the path of a .pte file
    inputs        a tuple of positional arguments, a dict of keyword arguments, or one tensor; for several methods, a
                  dict of those by method
    partitioner   one or a list, such as XnnpackPartitioner(); none keeps every op on the portable kernels
    more_inputs   further test cases, which run in order, with the model's state carried from one to the next
    tensors       log every op's outputs; turn it off for true timings
    repeats       how often each case runs
    run           if false, only the program and the ETRecord are written, for a run on a device
    config        for to_executorch(), as dynamic_shapes is for torch.export.export()
    buffer_bytes  the size of the debug buffer, for a method whose loops repeat more than 64 times
    taps          inner values to make into outputs: "all", names of modules and ops, or a result of replay()
    tap_bytes     the most that a method's taps may hold in one run; if they hold more, an even spread is taken
    log_modules   keep only the tensors of these modules, and those that feed them
    log_steps     keep only the tensors of these runs, counted from 0; the others keep their outputs and timings
    weights       the .ptd file that goes with a .pte file
    tokenizer     a tokenizer.json to put in the capture, so that tokens are shown as text
    """
    if repeats < 1:
        raise EtscopeError("repeats must be 1 or more.")
    place = checked_folder(folder, model, weights, tokenizer)
    with flatc_on_path():
        lowered = lower(model, [inputs, *more_inputs], partitioner, dynamic_shapes, config, taps, tap_bytes)
    size = (buffer_bytes or None) if tensors else 0
    return write_capture(lowered, place, repeats if run else 0, size, log_modules, log_steps)
