"""Replaces the capture that etscope wrote into a folder, as a whole, and refuses to replace anything else.

The folder's list has the format that core/base/file_set.cpp gives a report's: a heading with the version, and then each
file's CRC-32, size and name.
"""

import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ._command import EtscopeError, PathLike
from ._draft import drafting, require_room, writing_to
from ._parts import TOKENIZER, Part, holds, part_of

LIST = ".etscope-capture"

HEADING = "etscope-files 1"
_CHUNK_BYTES = 1 << 20
# These parts come with a program, and not from a run of it.
_COMPANIONS = (Part.RECORD, Part.TAPS, Part.WEIGHTS)
# The program and then the dump arrive last, and they leave first. So a kill never leaves one without what it needs.
_ARRIVAL: dict[Part | None, int] = {Part.PROGRAM: 1, Part.DUMP: 2}


class PartialCapture(EtscopeError):
    """A recording stopped early, and what it wrote until then is kept as the capture."""


def line_of(path: Path) -> str:
    """The file's line in a list."""
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
        return f"{checksum:08x}-{file.tell()} {path.name}"


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _is_same_file(path: Path, other: Path | None) -> bool:
    return other is not None and path.exists() and path.samefile(other)


def _in_order_of_arrival(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: _ARRIVAL.get(part_of(path), 0))


class CaptureFolder:
    """The place of a new capture. `program`, `weights` and `tokenizer` are the files that the user gave for it."""

    def __init__(
        self,
        path: Path,
        program: PathLike | None = None,
        weights: PathLike | None = None,
        tokenizer: PathLike | None = None,
    ) -> None:
        for given in (program, weights, tokenizer):
            if given and not os.path.isfile(given):
                raise EtscopeError(f"{given}: there is no such file.")
        self.path = path
        self.weights = Path(weights) if weights else None
        self._program = Path(program) if program else None
        self._copies: dict[str, Path] = {}
        if self.weights:
            self._copies[self.weights.name] = self.weights
        if tokenizer:
            self._copies[TOKENIZER] = Path(tokenizer)

    def holds_program(self) -> bool:
        """Whether the program that the user gave is in this folder."""
        return any(_is_same_file(path, self._program) for path in self._entries())

    def inodes(self) -> set[int]:
        """Identifies the parts that are here now. A replacement changes them, even if the content is the same."""
        return {path.lstat().st_ino for path in self._entries() if part_of(path)}

    def check(self) -> None:
        """Raises EtscopeError if a capture cannot be put here. It changes nothing."""
        with writing_to(self.path):
            self._leaving(self._own())
        require_room(self.path)

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Gives a draft, whose files become the capture if the block ends well or raises PartialCapture."""
        with drafting(self.path, "capture") as scratch:
            draft = scratch / "new"
            draft.mkdir()
            try:
                yield draft
            except PartialCapture:
                self._commit(draft, scratch)
                raise
            self._commit(draft, scratch)

    def _entries(self) -> list[Path]:
        return sorted(self.path.iterdir()) if self.path.is_dir() else []

    def _listed(self) -> list[str]:
        path = self.path / LIST
        if not os.path.lexists(path):
            return []
        heading, *lines = os.fsdecode(path.read_bytes() if _is_plain_file(path) else b"").split("\n")
        if heading != HEADING:
            raise EtscopeError(f"{path}: this version of etscope did not write it. Move it, or choose another folder.")
        return lines

    def _own(self) -> dict[Path, str]:
        """The files that are still as the list describes them, with their lines."""
        listed = self._listed()
        names = {line.partition(" ")[2] for line in listed}
        lines = {path: line_of(path) for path in self._entries() if path.name in names and _is_plain_file(path)}
        return {path: line for path, line in lines.items() if line in listed}

    def _staying(self, own: dict[Path, str]) -> set[Path]:
        """The files that the user gave and that are already in place, with those that came with such a program."""
        entries = self._entries()
        staying = {path for path in entries if _is_same_file(path, self._copies.get(path.name))}
        if not self._program or not self.holds_program():
            return staying
        staying |= {path for path in entries if _is_same_file(path, self._program)}
        companions = {path for path in entries if part_of(path) in _COMPANIONS and path.name not in self._copies}
        # An earlier capture's ETRecord fits only the program that it was recorded with, which a bundle holds verbatim.
        programs = [path for path in own if part_of(path) is Part.PROGRAM]
        if not any(holds(path, self._program.read_bytes()) for path in programs):
            companions -= own.keys()
        return staying | companions

    def _leaving(self, own: dict[Path, str]) -> list[Path]:
        """The files to replace. Raises EtscopeError if another is in the way, or would pass for part of the capture."""
        staying = self._staying(own)
        for path in self._entries():
            if path in staying:
                continue
            if path in own:
                if not os.access(path, os.W_OK):
                    raise EtscopeError(f"{path}: it is write-protected. Remove it, or choose another folder.")
            elif part := part_of(path):
                raise self._refusal(path, f"would pass for the {part.value} of the new capture")
            elif path.name in self._copies:
                raise self._refusal(path, "is in the way")
        return [path for path in own if path not in staying]

    @staticmethod
    def _refusal(path: Path, harm: str) -> EtscopeError:
        return EtscopeError(
            f"{path}: it {harm}, and is not an unchanged file of an earlier recording. "
            "Move it, or choose another folder."
        )

    def _write_list(self, lines: Iterable[str], scratch: Path) -> None:
        (scratch / LIST).write_bytes(os.fsencode("".join(f"{line}\n" for line in [HEADING, *lines])))
        os.replace(scratch / LIST, self.path / LIST)

    def _commit(self, draft: Path, scratch: Path) -> None:
        with writing_to(self.path):
            for name, source in self._copies.items():
                if not _is_same_file(self.path / name, source):
                    shutil.copyfile(source, draft / name)
            new = {path: line_of(path) for path in sorted(draft.iterdir())}
            # The folder may have changed while the model was lowered.
            own = self._own()
            leaving = _in_order_of_arrival(self._leaving(own))
            for place in (self.path / path.name for path in new):
                if os.path.lexists(place) and place not in leaving:
                    raise self._refusal(place, "is in the way")

            # All old files leave before a new one arrives. Meanwhile the list has both, for a recording after a kill.
            (scratch / "old").mkdir()
            moves = [(path, scratch / "old" / path.name) for path in reversed(leaving)]
            moves += [(path, self.path / path.name) for path in _in_order_of_arrival(new)]
            self._write_list([*own.values(), *new.values()], scratch)
            _move_all(moves)
            kept = [line for path, line in own.items() if path not in leaving]
            self._write_list([*kept, *new.values()], scratch)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Moves each file, or after a failure moves them all back."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            os.replace(source, target)
    except BaseException:
        for source, target in reversed(begun):
            if not source.exists():
                os.replace(target, source)
        raise
