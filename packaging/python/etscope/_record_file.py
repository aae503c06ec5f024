"""Writes an ETRecord that ExecuTorch's own tools read too, in any release and for any number of methods."""

import json
import zipfile
from pathlib import Path
from typing import Any

from executorch.devtools.etrecord import ETRecord
from executorch.exir import ExecutorchProgramManager

from ._parts import EDGE_ENTRY, TRANSFORMED_ENTRY
from ._releases import RECORD_OF_METHODS, RELEASE
from ._watch import Lineage

# docs/formats.md describes it. ExecuTorch takes an entry for a graph unless its name has an ending such as this one.
_NOTES_ENTRY = "etscope_constants"
_NOTES_FORMAT = {"format": "etscope-export", "version": 1}


def save_record(
    path: Path, manager: ExecutorchProgramManager, lineage: Lineage, inputs: list[Any], notes: dict[str, Any]
) -> None:
    """`inputs` are those of the method forward, or else of the first."""
    record = ETRecord()
    record.add_exported_program(dict(lineage.originals))
    record.graph_map = {f"{TRANSFORMED_ENTRY}/{name}": graph for name, graph in (lineage.transformed or {}).items()}
    if RELEASE >= RECORD_OF_METHODS:
        record.edge_dialect_program = dict(lineage.edges)
    else:
        main = "forward" if "forward" in lineage.edges else next(iter(lineage.edges))
        record.edge_dialect_program = lineage.edges[main]
        for name, graph in lineage.edges.items() if list(lineage.edges) != ["forward"] else ():
            record.graph_map[f"{EDGE_ENTRY}/{name}"] = graph
    record.add_executorch_program(manager)
    record.update_representative_inputs(inputs)
    record.save(str(path))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(_NOTES_ENTRY, json.dumps({**_NOTES_FORMAT, "refusals": lineage.refusals, **notes}))
