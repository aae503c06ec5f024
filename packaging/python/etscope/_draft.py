"""A hidden folder in which files are written, before they take their place."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ._command import EtscopeError


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turns a failure of the file system into an EtscopeError."""
    try:
        yield
    except OSError as error:
        raise EtscopeError(f"{path}: it cannot be written: {error.strerror or error}.") from error


def require_room(folder: Path) -> None:
    """Raises EtscopeError unless the folder can be written to, or can be made."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise EtscopeError(f"{nearest}: it is in the way, and is not a folder. Move it, or choose another place.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise EtscopeError(f"{nearest}: it is write-protected. Choose another place.")


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _lock(descriptor: int, draft: Path) -> bool:
    """Returns false if another writer has the draft, or has just removed it."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        pass  # Some network file systems have no locks.
    return draft.exists() and os.path.samestat(os.fstat(descriptor), draft.stat())


@contextmanager
def drafting(folder: Path, name: str) -> Iterator[Path]:
    """Gives an empty folder inside `folder`, and removes it afterwards, with any folders that were made in vain.

    Each `name` has one place for its draft. So a second writer is refused while the first one holds the lock there, and
    the next writer clears what a killed one left.
    """
    draft = folder / f".etscope-draft-{name}"
    with ExitStack() as cleanup:
        with writing_to(folder):
            for outer in reversed([folder, *folder.parents]):
                if not outer.exists():
                    cleanup.callback(_remove_if_empty, outer)
            draft.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(draft, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            cleanup.callback(os.close, descriptor)
            if not _lock(descriptor, draft):
                raise EtscopeError(f"{folder}: another recording is writing there. Wait, or choose another place.")
            cleanup.callback(shutil.rmtree, draft, ignore_errors=True)
            files = draft / "files"
            shutil.rmtree(files, ignore_errors=True)
            files.mkdir()
        yield files
