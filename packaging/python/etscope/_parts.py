"""Tells which files the etscope program would take for parts of a capture, as core/capture/discovery.cpp does."""

import enum
import mmap
import zipfile
from pathlib import Path

BUNDLE, PROGRAM = "model.bpte", "model.pte"
DUMP, BUFFER = "etdump.etdp", "debug_output.bin"
RECORD, TAPS, TOKENIZER = "etrecord.bin", "taps.json", "tokenizer.json"

# The entry that makes a zip file an ETRecord.
RECORD_MARKER = "ETRECORD_V0"
EDGE_ENTRY, TRANSFORMED_ENTRY = "edge_dialect_exported_program", "edge_after_transform"

# This much of a file shows its identifier, and whether it is text.
_HEAD_BYTES = 512
# A FlatBuffer has its identifier after the root's offset, and a dump may have its size before both.
_IDENTIFIER_AT, _PREFIXED_IDENTIFIER_AT = 4, 8
# Arm's runner prints a dump between these. A log from a Windows terminal is in UTF-16.
_LOG_MARKERS = [text.encode(code) for text in ("#[RUN THIS]", ">etdump.bin") for code in ("utf-8", "utf-16-le")]


class Part(enum.Enum):
    DUMP = "dump"
    BUFFER = "debug buffer"
    PROGRAM = "program"
    WEIGHTS = "weights"
    RECORD = "ETRecord"
    TAPS = "list of taps"


def holds(path: Path, content: bytes) -> bool:
    """Searches a file without loading all of it."""
    if path.stat().st_size == 0:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        return mapped.find(content) >= 0


def _is_record(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return RECORD_MARKER in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _by_content(path: Path) -> Part | None:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(b"ED00", _IDENTIFIER_AT) or head.startswith(b"ED00", _PREFIXED_IDENTIFIER_AT):
        return Part.DUMP
    if head.startswith((b"ET12", b"BP0"), _IDENTIFIER_AT):
        return Part.PROGRAM
    if head.startswith(b"FT01", _IDENTIFIER_AT):
        return Part.WEIGHTS
    if head.startswith(b"PK") and (RECORD_MARKER.encode() in head or _is_record(path)):
        return Part.RECORD
    if "etrecord" in path.name.lower() and b"\0" in head:
        return Part.RECORD
    if path.suffix.lower() in (".log", ".txt") and any(holds(path, marker) for marker in _LOG_MARKERS):
        return Part.DUMP
    return None


def _by_name(name: str) -> Part | None:
    if name.endswith(".etdp") or name == "etdump.bin":
        return Part.DUMP
    if name.startswith(("debug_output", "debug_buffer")) and name.endswith(".bin"):
        return Part.BUFFER
    if name.endswith((".pte", ".bpte")):
        return Part.PROGRAM
    if name.endswith(".ptd"):
        return Part.WEIGHTS
    return {RECORD: Part.RECORD, TAPS: Part.TAPS}.get(name)


def part_of(path: Path) -> Part | None:
    """A file goes by its content, and one that is damaged or cannot be read goes by its name."""
    try:
        part = _by_content(path) if path.is_file() else None
    except OSError:
        part = None
    return part or _by_name(path.name.lower())
