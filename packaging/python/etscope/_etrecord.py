"""Reads an ETRecord as data.

ExecuTorch's deserialiser trusts its input. It evaluates symbolic sizes as Python, pastes names into generated code,
imports the modules that a pytree names, and takes any attribute of torch for an op. So it is given only a graph whose
every string was checked here, and tensors that are already loaded.
"""

import dataclasses
import io
import json
import pickle
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from executorch.exir.serde import export_serialize, schema
from executorch.exir.serde.serialize import ExportedProgramDeserializer, GraphModuleDeserializer
from executorch.exir.serde.union import _Union
from torch.export import ExportedProgram

from ._command import EtscopeError, PathLike, first_line
from ._parts import EDGE_ENTRY, RECORD_MARKER

_INPUTS = "representative_inputs"
_TENSOR_SUFFIXES = ("_state_dict", "_constants", "_example_inputs")

# These fields are only compared, used as keys or quoted by repr(), so they may hold any text.
_FREE_TEXT = {"as_string", "as_strings", "parameter_name", "buffer_name", "tensor_constant_name", "opset_version"}
_KEPT_METADATA = ("debug_handle", "nn_module_stack", "stack_trace")

_SIZE_FUNCTIONS = (
    "Abs|And|CeilDiv|CeilToInt|CleanDiv|Eq|False|FloatTrueDiv|FloorDiv|FloorToInt|IntTrueDiv|Max|Min|Mod|Ne|Not|Or|"
    "PowByNatural|PythonMod|RoundToInt|ToFloat|True|TruncToInt|ceiling|floor"
)
# A symbolic size is made of symbols such as s0, numbers, those functions, and arithmetic.
_SIZE = re.compile(rf"(\b([su]\d+|\d+(\.\d+)?|{_SIZE_FUNCTIONS})\b|[-+*/%(), <>=&|~])+", re.ASCII)

_OP_NAME = re.compile(
    r"(torch\.ops|executorch\.exir\.dialects\.(edge|backend)\.ops)(\.\w+){2,3}|(torch|_operator)\.\w+"
)
_TENSOR_NAMESPACES = {"aten", "dim_order_ops", "executorch_prim", "llama", "prims", "quantized_decomposed", "torchao"}
# These are the ops of those namespaces that reach outside their tensors.
_OPS_WITH_EFFECTS = {"aten::from_file", "aten::_print"}
_HIGHER_ORDER_OPS = {"auto_functionalized", "auto_functionalized_v2", "cond", "map_impl", "scan", "while_loop"}


def _only_computes(name: str) -> bool:
    """Whether the name is of an op that this process has, and that does nothing but work out tensors or sizes."""
    if not _OP_NAME.fullmatch(name):
        return False
    op = GraphModuleDeserializer().deserialize_operator(name)
    if isinstance(op, torch._ops.HigherOrderOperator):
        return op.name() in _HIGHER_ORDER_OPS
    if op in export_serialize._SYM_INT_OPS | export_serialize._SYM_BOOL_OPS:
        return True
    if name.startswith("executorch."):
        op = getattr(op, "_op", None)
    if not isinstance(op, torch._ops.OpOverload) or op.namespace not in _TENSOR_NAMESPACES:
        return False
    # TorchScript's builtins, such as aten::save, are not in the dispatcher.
    return bool(torch._C._dispatch_has_kernel(op.name())) and op._schema.name not in _OPS_WITH_EFFECTS


def _check_string(field: str, text: str) -> None:
    if field in ("target", "as_operator"):
        if not _only_computes(text):
            raise ValueError(f"{text!r} is not a known op on tensors")
    elif field == "expr_str":
        if not _SIZE.fullmatch(text):
            raise ValueError(f"the size {text!r} is not plain arithmetic")
    elif text and not text.isidentifier():
        raise ValueError(f"{text!r} is not a plain name")


def _vet(value: Any, field: str = "") -> None:
    """Drops what running the graph does not need, and raises ValueError for any other string that could be code."""
    if field in _FREE_TEXT:
        return
    if isinstance(value, str):
        _check_string(field, value)
    elif isinstance(value, _Union):
        _vet(value.value, str(value.type))
    elif isinstance(value, list):
        for item in value:
            _vet(item, field)
    elif isinstance(value, dict):
        for key, item in value.items():
            _check_string("expr_str" if field == "range_constraints" else "name", key)
            _vet(item, field)
    elif isinstance(value, schema.Node):
        value.metadata = {key: str(value.metadata[key]) for key in _KEPT_METADATA if key in value.metadata}
        _vet_fields(value, but="metadata")
    elif isinstance(value, schema.GraphModule):
        value.module_call_graph = []
        _vet_fields(value)
    elif dataclasses.is_dataclass(value):
        _vet_fields(value)


def _vet_fields(value: Any, but: str = "") -> None:
    for field in dataclasses.fields(value):
        if field.name != but:
            _vet(getattr(value, field.name), field.name)


def _tensors(archive: zipfile.ZipFile, entry: str) -> Any:
    """Loads tensors, numbers and their containers. A pickle that names any other class or function is refused."""
    content = archive.read(entry)
    try:
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True) if content else {}
    except pickle.UnpicklingError:
        # PyTorch's own message advises a full unpickle.
        raise ValueError(f"{entry!r} holds something other than tensors") from None


def _program(archive: zipfile.ZipFile, entry: str) -> ExportedProgram:
    graph = export_serialize._dict_to_dataclass(schema.ExportedProgram, json.loads(archive.read(entry)))
    _vet(graph)
    state, constants = (dict(_tensors(archive, entry + suffix)) for suffix in ("_state_dict", "_constants"))
    return ExportedProgramDeserializer().deserialize(graph, state, constants)


def _graph_entries(archive: zipfile.ZipFile) -> dict[str, str]:
    """The entry of each method's edge graph. An older record has one graph, which names no method."""
    names = [name for name in archive.namelist() if not name.endswith(_TENSOR_SUFFIXES)]
    by_method = {name.removeprefix(f"{EDGE_ENTRY}/"): name for name in names if name.startswith(f"{EDGE_ENTRY}/")}
    if len(by_method) == 1:
        return {"forward": next(iter(by_method.values()))}
    return by_method or ({"forward": EDGE_ENTRY} if EDGE_ENTRY in names else {})


@contextmanager
def _opened(path: PathLike) -> Iterator[zipfile.ZipFile]:
    """Turns whatever goes wrong in reading into an EtscopeError, since a damaged file can raise nearly anything."""
    try:
        with zipfile.ZipFile(path) as archive:
            if RECORD_MARKER not in archive.namelist():
                raise zipfile.BadZipFile(f"There is no {RECORD_MARKER}")
            yield archive
    except OSError as error:
        raise EtscopeError(f"{path}: {error.strerror or error}.") from error
    except zipfile.BadZipFile as error:
        raise EtscopeError(f"{path}: it is not an ETRecord, or it is damaged.") from error
    except Exception as error:
        reason = first_line(error)
        raise EtscopeError(
            f"{path}: it cannot be read as data: {reason}. Give record_pytorch the model or its ExportedProgram."
        ) from error


def edge_programs(path: PathLike) -> dict[str, ExportedProgram]:
    """The edge graph of each method. A record's only method is called forward."""
    with _opened(path) as archive:
        return {method: _program(archive, entry) for method, entry in _graph_entries(archive).items()}


def own_inputs(path: PathLike, method: str) -> Any:
    """The record's representative inputs, or else those that the method was exported with. It may have neither."""
    with _opened(path) as archive:
        if method == "forward" and _INPUTS in archive.namelist() and (inputs := _tensors(archive, _INPUTS)):
            return inputs
        return _tensors(archive, _graph_entries(archive)[method] + "_example_inputs") or ()
