"""What the benchmarks share: timing a process, printing a row, and a place for their inputs."""

import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]


@dataclass
class Measured:
    seconds: float
    megabytes: float
    output: str


def measure(*words: object, turns: int = 5, heap: int | None = None, whole: bool = False) -> Measured:
    """The best of several turns. With `heap`, the process gets no more than that many bytes of heap and stacks.

    Only the start of its output is kept, unless `whole`.
    """

    def limit() -> None:
        if heap:
            resource.setrlimit(resource.RLIMIT_DATA, (heap, heap))

    results = []
    for _ in range(turns):
        with tempfile.TemporaryFile("w+") as output:
            start = time.perf_counter()
            child = subprocess.Popen(list(map(str, words)), stdout=output, preexec_fn=limit if heap else None)  # noqa: PLW1509
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - start
            if os.waitstatus_to_exitcode(status) not in (0, 1):
                sys.exit(f"This failed: {words}")
            output.seek(0)
            results.append(Measured(seconds, usage.ru_maxrss * 1024 / 1e6, output.read(-1 if whole else 1 << 16)))
    return min(results, key=lambda result: result.seconds)


def peak_heap(*words: object) -> float:
    """The most megabytes of memory that no file stands behind, sampled every millisecond."""
    kilobytes = 0
    with subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:
            if sample := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text()):
                kilobytes = max(kilobytes, int(sample[1]))
            time.sleep(0.001)
    if child.returncode not in (0, 1):
        sys.exit(f"This failed: {words}")
    return kilobytes * 1024 / 1e6


def best_seconds(work: Callable[[], object], turns: int = 3) -> float:
    times = []
    for _ in range(turns):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def row(what: str, seconds: float, notes: str = "", holds: bool | None = None) -> None:
    verdict = "" if holds is None else "  [holds]" if holds else "  [MISSED]"
    print(f"{what:<44} {1000 * seconds:9.1f} ms  {notes}{verdict}", flush=True)


class Workshop:
    def __init__(self, build: Path, scratch: Path) -> None:
        self.etscope, self.tools, self.scratch = build / "bin/etscope", build / "tests", scratch
        self.peer: str | None = os.environ.get("PEER_PYTHON", sys.executable)
        probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('executorch'))"
        if subprocess.run([str(self.peer), "-c", probe], check=False).returncode != 0:
            print("The executorch package was not found, so the peer's rows are skipped. Set PEER_PYTHON.")
            self.peer = None

    def write(self, *words: object) -> None:
        subprocess.run([self.tools / "bench_files", *map(str, words)], check=True)
        os.sync()

    def folder(self, name: str) -> Path:
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        (self.scratch / name).mkdir()
        return self.scratch / name

    def tenfold(self, what: str, small: float, large: float) -> None:
        row(f"  ten times the {what}", large, f"{large / small:.1f}x the time, goal 12x", large <= 12 * small)
