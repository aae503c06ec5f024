"""Python runs this at its start in each process of `python -m etscope export`. It waits for ExecuTorch to be imported.

That Python need not be the one in which etscope is installed.
"""

import importlib.machinery
import importlib.util
import os
import sys
from contextlib import ExitStack
from types import ModuleType
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_AWAITED = "executorch.exir"
# The package has another name here, so that it never stands in for one that the command imports itself.
_PACKAGE = "etscope_hook"
_until_exit = ExitStack()


def _execute(spec: Any) -> None:
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def _start_watching() -> None:
    try:
        _execute(importlib.util.spec_from_file_location(_PACKAGE, os.path.join(os.path.dirname(_HERE), "__init__.py")))
        places = importlib.import_module(f"{_PACKAGE}._places").Places.from_environment()
        _until_exit.enter_context(importlib.import_module(f"{_PACKAGE}._hook").watching(places))
    except Exception as error:  # noqa: BLE001
        print(f"etscope: This process cannot be captured, and the export goes on. {error!r}", file=sys.stderr)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != _AWAITED:
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_watch(module: ModuleType) -> None:
            execute(module)
            _start_watching()

        spec.loader.exec_module = execute_and_watch
        return spec


sys.meta_path.insert(0, _Finder())

# This file hides any other of its name.
_hidden = importlib.machinery.PathFinder.find_spec(__name__, [path for path in sys.path if path != _HERE])
if _hidden:
    _execute(_hidden)
