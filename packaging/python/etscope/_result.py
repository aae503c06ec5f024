"""A command's JSON, which also gives its tables to pandas and draws itself in a notebook."""

import base64
import html
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ._command import EtscopeError, PathLike, run

_NOT_FINITE = ("inf", "-inf", "nan")
_ROWS_SHOWN = 5
_COLUMNS = {
    "quant": ["module", "node", "kind", "cause", "gain_db"],
    "profile": ["instruction", "name", "module", "backend", "share"],
}


def describe(suspect: Mapping[str, Any]) -> str:
    instruction, source = suspect.get("instruction"), suspect.get("source")
    words = [f"#{instruction}" if instruction is not None else None, suspect.get("name")]
    if suspect.get("node") != suspect.get("name"):
        words.append(suspect.get("node"))
    words += [source and f"at {source['file']}:{source['line']}", f"({suspect['cause']})"]
    return " ".join(filter(None, words))


def _flattened(row: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    cells = {}
    for name, value in row.items():
        cells.update(_flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value})
    return cells


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) for row in value)


def _tag(name: str, text: Any) -> str:
    shown = f"{text:.4g}" if isinstance(text, float) else "" if text is None else str(text)
    return f"<{name}>{html.escape(shown)}</{name}>"


class Result(dict[str, Any]):
    """The object that a command prints with --json."""

    def __init__(
        self,
        fields: Any = (),
        command: str = "",
        paths: Sequence[PathLike | None] = (),
        options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(fields)
        self._command = command
        self._paths = [os.path.abspath(path) for path in paths if path is not None]
        self._options = dict(options or {})

    def table(self, name: str) -> Any:
        """A list of the JSON as a pandas DataFrame, such as "suspects" or "layers".

        "ops.tensors" has a row for each entry of the inner list, with the fields of its op. A nested field is a column
        such as "source.line", and an inner field whose name is taken is one such as "outputs.verdict".
        """
        try:
            import pandas
        except ModuleNotFoundError as error:
            raise EtscopeError("Result.table needs pandas: pip install pandas") from error
        outer, *inner = name.split(".")
        table = self.get(outer)
        if isinstance(table, dict) and inner:  # such as "tokens.steps"
            table = table.get(inner.pop(0))
        if not _is_table(table):
            tables = ", ".join(key for key, value in self.items() if _is_table(value))
            raise EtscopeError(f"This result has no table named {outer}. It has {tables}.")
        rows = [_flattened(row) for row in table or []]
        for part in inner:
            if rows and not any(_is_table(row.get(part)) for row in rows):
                raise EtscopeError(f"This result has no table named {name}.")
            rows = [
                {key: value for key, value in row.items() if key != part}
                | {f"{part}.{key}" if key in row else key: value for key, value in _flattened(entry).items()}
                for row in rows
                for entry in row.get(part) or []
            ]
        # A module may be called "nan", so a column is one of numbers only if it holds no other text.
        text = {
            key for row in rows for key, value in row.items() if isinstance(value, str) and value not in _NOT_FINITE
        }
        text |= {"cause", "module", "name", "node", "text"}
        return pandas.DataFrame(
            [{k: float(v) if isinstance(v, str) and k not in text else v for k, v in row.items()} for row in rows]
        )

    def draw(self, command: str, **options: Any) -> None:
        """Runs `screenshot` or `report` on this result. A workspace tells it what was asked."""
        with tempfile.TemporaryDirectory() as folder:
            workspace = Path(folder) / "result.etscope"
            run(self._command, self._paths, {**self._options, "save_workspace": workspace})
            run(command, [workspace], options)

    def heatmap(self) -> bytes | None:
        """The likeliest suspect's heatmap as a PNG, or None if there is no suspect."""
        if not self.get("suspects") or not self._paths:
            return None
        suspect = self["suspects"][0]
        op = suspect.get("node") or suspect.get("instruction")
        if op is not None and suspect.get("method"):
            op = f"{suspect['method']}#{op}"
        with tempfile.TemporaryDirectory() as folder:
            picture = Path(folder) / "heatmap.png"
            self.draw("screenshot", view="heatmap", size="900x500", op=op, output=picture)
            return picture.read_bytes()

    def _repr_html_(self) -> str:
        parts = [_tag("h4", str(self.get("verdict") or self._command).upper())]
        parts += [_tag("p", self["summary"])] if self.get("summary") else []
        for suspect in self.get("suspects", [])[:_ROWS_SHOWN]:
            module = f" in {suspect['module']}" if suspect.get("module") else ""
            parts.append(_tag("p", f"Suspect{module}: {describe(suspect)}"))
        if columns := _COLUMNS.get(self._command):
            rows = [[_tag("th", name) for name in columns]]
            rows += [[_tag("td", layer.get(name)) for name in columns] for layer in self["layers"][:_ROWS_SHOWN]]
            parts.append("<table>" + "".join(f"<tr>{''.join(row)}</tr>" for row in rows) + "</table>")
        parts += [_tag("p", advice["message"]) for advice in self.get("advice", [])[:_ROWS_SHOWN]]
        try:
            if picture := self.heatmap():
                source = "data:image/png;base64," + base64.b64encode(picture).decode()
                parts.append(f'<img alt="The heatmap of the suspect" src="{source}">')
        except EtscopeError as error:
            parts.append(_tag("p", f"No heatmap could be drawn: {error}"))
        return "<div>" + "\n".join(parts) + "</div>"
