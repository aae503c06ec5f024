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
    from ._hook import capture
    from ._pytorch import record_pytorch
    from ._recipe import cured
    from ._tune import tune
    from ._tuning import Tuning

__all__ = [
    "Bisection",
    "EtscopeError",
    "Generation",
    "Result",
    "Tuning",
    "assert_close",
    "bisect",
    "capture",
    "check",
    "compare",
    "cured",
    "profile",
    "quant",
    "record",
    "record_generation",
    "record_pytorch",
    "replay",
    "report",
    "show",
    "tune",
    "verify",
]

_LAZY = {
    "Bisection": "._bisect",
    "Generation": "._generation",
    "Tuning": "._tuning",
    "bisect": "._bisect",
    "capture": "._hook",
    "cured": "._recipe",
    "record": "._capture",
    "record_generation": "._generation",
    "record_pytorch": "._pytorch",
    "tune": "._tune",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'etscope' has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(_LAZY[name], __name__), name)
    except ModuleNotFoundError as error:
        raise EtscopeError(f"etscope.{name} needs {error.name}: pip install executorch safetensors") from error
