"""Which ExecuTorch is installed, and what that can do."""

import re
from importlib.metadata import version

from ._command import EtscopeError

VERSION = version("executorch")
RELEASE = tuple(int(number) for number in re.findall(r"\d+", VERSION)[:2])

# The first release with each of these.
SHARED_BUFFERS = (1, 1)
RECORD_OF_METHODS = (1, 2)
PASSES_ON_PROGRAMS = (1, 4)
EVENT_TRACER = (1, 6)


def require_release(first: tuple[int, int], what: str) -> None:
    if RELEASE < first:
        raise EtscopeError(f"executorch {VERSION} cannot {what}. That takes {first[0]}.{first[1]} or later.")
