"""Measures etscope against its goals, whole process against whole process. docs/performance.md gives the method.

PEER_PYTHON names a Python that has the executorch package. CAPTURE names a MobileNetV2 capture; without it, that Python
records one. MODELS names a folder that keeps the other recordings from one run to the next.
The inputs take 16 GiB of the temporary folder at most.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import TESTS, Measured, measure, row
from whole_models import WholeModels

GIB = 1 << 30


class Bench(WholeModels):
    def against_peer(self, what: str, ours: Measured, goal: int, *words: object) -> None:
        row(what, ours.seconds, f"{ours.megabytes:.0f} MB")
        if self.peer:
            peer = measure(self.peer, "-W", "ignore", TESTS / "bench/peer.py", *words, turns=1)
            bare, times = float(peer.output.split()[-1]), peer.seconds / ours.seconds
            notes = f"{peer.megabytes:.0f} MB; {times:.0f}x ours, goal {goal}x; {bare:.2f} s without imports"
            row("  the Inspector", peer.seconds, f"{notes}, {bare / ours.seconds:.0f}x", times >= goal)

    def events(self) -> None:
        times = []
        for count, goal in ((100_000, 150), (1_000_000, 200)):
            capture = self.folder("a")
            self.write("events", capture, count)
            ours = measure(self.etscope, "ops", capture, "--json")
            self.against_peer(f"ops, {count:,} events", ours, goal, "ops", capture)
            times.append(ours.seconds)
        self.tenfold("events", *times)

    def mobilenet(self) -> None:
        whole = Path(os.environ["CAPTURE"]) if os.environ.get("CAPTURE") else self.scratch / "mobilenet"
        if not whole.exists() and self.peer:
            subprocess.run(
                [self.peer, "-B", TESTS / "tools/record_mobilenet.py", whole], check=True, capture_output=True
            )
        if not whole.exists():
            return print("There is no MobileNetV2 capture, so its rows are skipped. Set CAPTURE or PEER_PYTHON.")
        a, b = self.folder("a"), self.folder("b")
        for path in (a, b):
            shutil.copy(whole / "etdump.etdp", path)
        shutil.copy(whole / "debug_output.bin", a)
        self.write("disturb", a / "debug_output.bin", b / "debug_output.bin")
        ours = measure(self.etscope, "compare", a, b, "--json")
        self.against_peer("compare, two MobileNetV2 captures", ours, 60, "compare", a, b)
        empty, full = (measure(self.tools / "bench_window", *words).seconds for words in (["empty"], [a, b]))
        row(
            "the window's first picture of them",
            full,
            f"{full - empty:.2f} s after an empty one, goal 0.3 s",
            full - empty <= 0.3,
        )
        row("replay, MobileNetV2", measure(self.etscope, "replay", whole, turns=3).seconds)

    def tensors(self) -> None:
        a, b = self.scratch / "a.safetensors", self.scratch / "b.safetensors"
        times = []
        for dtype, size, goal in (
            ("F32", GIB // 10 >> 18 << 18, 0),
            ("F32", GIB, 2),
            ("F16", GIB, 3),
            ("BF16", GIB, 3),
            ("I8", GIB, 3),
        ):
            for seed, path in enumerate((a, b)):
                path.unlink(missing_ok=True)
                self.write("tensor", path, dtype, size, seed)
            read = measure(self.tools / "bench_files", "read", a, b).seconds
            times.append(measure(self.etscope, "compare", a, b, "--json").seconds)
            if goal:
                notes = f"{times[-1] / read:.2f}x a read of {1000 * read:.0f} ms, goal {goal}x"
                row(f"compare, two 1 GiB tensors, {dtype}", times[-1], notes, times[-1] <= goal * read)
        self.tenfold("bytes", *times[:2])
        a.unlink()
        b.unlink()

    def pair(self, ops: int, elements: int) -> list[Path]:
        sides = [self.folder("a"), self.folder("b")]
        for seed, path in enumerate(sides):
            self.write("ops", path, ops, elements, seed)
        return sides

    def ops(self) -> None:
        times = [measure(self.etscope, "compare", *self.pair(ops, 256), turns=3).seconds for ops in (5_000, 50_000)]
        row("compare, 5,000 small ops", times[0])
        self.tenfold("ops", *times)

    def buffers(self) -> None:
        sides = self.pair(512, 4 << 20)
        ours = measure(self.etscope, "compare", *sides, "--json", turns=1, heap=500_000_000)
        row(
            "compare, two 8 GiB buffers",
            ours.seconds,
            "with the heap limited to 500 MB",
            '"verdict": "fail"' in ours.output,
        )
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on that it is ignored
        child = subprocess.Popen([self.etscope, "compare", *sides], stdout=subprocess.DEVNULL)
        time.sleep(0.3)
        if child.poll() is not None:
            sys.exit("The comparison ended before it could be interrupted.")
        start = time.perf_counter()
        child.send_signal(signal.SIGINT)
        if child.wait() in (0, 1):
            sys.exit("Ctrl+C did not stop the comparison.")
        row("  from Ctrl+C to its end", time.perf_counter() - start)

    def matrix(self) -> None:
        names = ["runs/cnn-fp16", "runs/cnn-int8", "runs/cnn-vulkan", "runs/cnn-xnnpack", "runs/cnn-xnnpack-int8"]
        names += [
            "runs/cnn-xnnpack-per-op",
            "runs/cnn-vulkan-fp16",
            "faults/01",
            "faults/02",
            "faults/03",
            "runs/cnn-fp32",
        ]
        for models in (2, 20, 80):
            file = self.scratch / "matrix.yaml"
            captures = {name: str(TESTS / "data" / name) for name in names}
            file.write_text(json.dumps({"reference": names[-1], "models": {f"m{i}": captures for i in range(models)}}))
            ours = measure(self.etscope, "matrix", file, "--json", turns=1)
            row(
                f"matrix, {10 * models} cells",
                ours.seconds,
                f"{ours.megabytes:.0f} MB",
                ours.seconds < 5 if models == 20 else None,
            )

    def parts(self) -> None:
        for name in ("bench_core", "bench_window"):
            subprocess.run([self.tools / name], check=True)


def main() -> None:
    groups = ["events", "mobilenet", "tensors", "ops", "matrix", "parts", "buffers"]
    groups += ["resnet", "runner", "mobilenet_v3", "smol", "whisper", "scores", "cases", "kineto", "wide"]
    groups += ["whole_smol", "long_toy", "whisper_int8", "whisper_whole"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(groups))
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(groups):
        parser.error(f"no such group: {', '.join(unknown)}")
    os.environ.update(QT_QPA_PLATFORM="offscreen", QT_LOGGING_RULES="default.warning=false")
    with tempfile.TemporaryDirectory(prefix="etscope-bench-") as scratch:
        bench = Bench(arguments.build, Path(scratch))
        for group in arguments.groups or groups:
            getattr(bench, group)()


if __name__ == "__main__":
    main()
