"""Record ExecuTorch captures from PyTorch, and compare them with the etscope program.

Recording needs the `record` extra, and imports PyTorch when it is first used. Comparing needs only the program.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ._checks import assert_close, check, compare, profile, quant, replay, report, show, verify
from ._command import EtscopeError
from ._result import Result

if TYPE_CHECKING:
    from ._bisect import Bisection, bisect
    from ._capture import record
    from ._generation import Generation, record_generation
    from ._pytorch import record_pytorch

__all__ = [
    "Bisection",
    "EtscopeError",
    "Generation",
    "Result",
    "assert_close",
    "bisect",
    "check",
    "compare",
    "profile",
    "quant",
    "record",
    "record_generation",
    "record_pytorch",
    "replay",
    "report",
    "show",
    "verify",
]

_LAZY = {
    "Bisection": "._bisect",
    "Generation": "._generation",
    "bisect": "._bisect",
    "record": "._capture",
    "record_generation": "._generation",
    "record_pytorch": "._pytorch",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'etscope' has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(_LAZY[name], __name__), name)
    except ModuleNotFoundError as error:
        raise EtscopeError(f"etscope.{name} needs {error.name}: pip install executorch safetensors") from error
