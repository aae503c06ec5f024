"""Hold the reproducer's NumPy ops against PyTorch's results in tests/data/ops/cases.json. test_reproducer runs this.

An op may refuse a form that it does not know, but it may not give a wrong result.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
# By ExecuTorch's codes.
DTYPES = dict(enumerate(["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]))
DTYPES |= {11: "bool", 15: "bfloat16"}
RTOL = ATOL = 1e-4

sys.dont_write_bytecode = True
sys.path.insert(0, str(ROOT / "resources/report"))
numpy_ops = importlib.import_module("numpy_ops")
reproduce = importlib.import_module("reproduce")


def decoded(value: Any) -> Any:
    if isinstance(value, dict):
        dtype = DTYPES.get(value["t"], "float")
        # The file has decimals, which a narrow dtype rounds.
        values = np.array(value["v"], dtype if dtype in ("float16", "float32") else float)
        return reproduce.in_dtype(values, dtype).reshape(value["s"])
    return [decoded(item) for item in value] if isinstance(value, list) else value


def is_right(name: str, case: dict[str, Any]) -> bool:
    tensors = case["args"] | {"out": case["results"][0]}
    call = numpy_ops.Call(
        {key: decoded(value) for key, value in case["args"].items()},
        [tuple(result["s"]) for result in case["results"]],
        {key: DTYPES.get(value["t"], "float") for key, value in tensors.items() if isinstance(value, dict)},
    )
    results = numpy_ops.numpy_version_of(case["op"], name)(call)
    for result, right in zip(results if isinstance(results, list) else [results], case["results"]):
        given = reproduce.in_dtype(np.asarray(result), DTYPES.get(right["t"], "float")).reshape(right["s"])
        if not np.allclose(given, decoded(right), RTOL, ATOL, equal_nan=True):
            return False
    return True


def main() -> int:
    passed: set[str] = set()
    counts = {"right": 0, "refused": 0, "wrong": 0}
    for case in json.loads((ROOT / "tests/data/ops/cases.json").read_text())["cases"]:
        name = case["op"].rpartition("::")[2].partition(".")[0]
        if name not in numpy_ops.OPS or case.get("edge"):
            continue
        try:
            outcome = "right" if is_right(name, case) else "wrong"
        except (numpy_ops.NotComputed, *reproduce.UNKNOWN_FORM):
            outcome = "refused"
        counts[outcome] += 1
        if outcome == "right":
            passed.add(name)
        elif outcome == "wrong":
            print("wrong:", case)
    untested = sorted(set(numpy_ops.OPS) - passed)
    print(f"{counts} in {len(passed)} ops. With no right case: {untested}")
    return 1 if counts["wrong"] or untested else 0


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        sys.exit(main())
