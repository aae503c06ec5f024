"""Record ExecuTorch captures from PyTorch, and compare them with the etscope program.

Recording needs the `record` extra, and imports PyTorch when it is first used. Comparing needs only the program.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ._command import EtscopeError, assert_close, compare, report

if TYPE_CHECKING:
    from ._capture import record
    from ._pytorch import record_pytorch

__all__ = ["EtscopeError", "assert_close", "compare", "record", "record_pytorch", "report"]

_LAZY = {"record": "._capture", "record_pytorch": "._pytorch"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'etscope' has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(_LAZY[name], __name__), name)
    except ModuleNotFoundError as error:
        raise EtscopeError(f"etscope.{name} needs {error.name}: pip install executorch safetensors") from error
