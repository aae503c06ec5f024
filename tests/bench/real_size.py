"""The benchmarks on models of real size. real_models.py records them, and is their peer."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from measuring import TESTS, Measured, Workshop, measure, row

GB = 1_000_000_000


class RealSize(Workshop):
    def in_pytorch(self, *words: object) -> str:
        command = [self.peer, "-B", "-W", "ignore", TESTS / "bench/real_models.py", *words]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(done.stderr)
        return done.stdout

    def recorded(self, model: str) -> Path | None:
        folder = Path(os.environ.get("MODELS") or self.scratch) / model
        if not self.peer:
            print(f"There is no peer, so the rows of {model} are skipped.")
            return None
        if not folder.exists():
            self.in_pytorch("record", model, unfinished := folder.with_suffix(".part"))
            unfinished.rename(folder)
            os.sync()
        return folder

    def peer_seconds(self, model: str) -> dict[str, float]:
        seconds: dict[str, float] = json.loads(self.in_pytorch("time", model).splitlines()[-1])
        return seconds

    def against(self, what: str, ours: Measured, peer: str, seconds: float, goal: float) -> None:
        notes = f"{ours.seconds / seconds:.2f}x {peer} of {1000 * seconds:.0f} ms, goal {goal:g}x"
        row(what, ours.seconds, notes, ours.seconds <= goal * seconds)

    def first_picture(self, *captures: Path) -> None:
        seconds = float(measure(self.tools / "bench_window", "verdict", *captures, turns=3).output)
        row("  the window's timeline and verdict", seconds, "goal 0.5 s", seconds <= 0.5)

    def resnet(self) -> None:
        if not (folder := self.recorded("resnet")):
            return
        peer = self.peer_seconds("resnet")
        for kind in ("float", "int8"):
            ours = measure(self.etscope, "replay", folder / kind)
            self.against(f"replay, ResNet-18, {kind}", ours, "a float64 pass", peer["float64"], 5)
        ours = measure(self.etscope, "quant", folder / "float", folder / "int8", turns=2)
        self.against("quant, ResNet-18", ours, "a leave-one-out", peer["leave-one-out"], 1)
        self.first_picture(folder / "float", folder / "int8")

    def runner(self) -> None:
        """The two take turns, so that both meet the same state of the machine."""
        if not (folder := self.recorded("resnet")):
            return
        turns, runs = 5, 50
        image, capture = self.scratch / "image.npy", self.scratch / "ran"
        save = "import numpy, sys; numpy.save(sys.argv[1], numpy.random.randn(1, 3, 224, 224).astype('float32'))"
        subprocess.run([str(self.peer), "-c", save, image], check=True)
        for kind in ("float", "int8"):
            ours, theirs = [], []
            for _ in range(turns):
                words = ["run", folder / kind, "--input", image, "-o", capture, "--repeats", runs, "--json"]
                ours.append(json.loads(measure(self.etscope, *words, turns=1).output)["speeds"][0]["median"] / 1e9)
                peer = measure(self.peer, TESTS / "bench/wheel_runtime.py", capture / "model.pte", image, runs, turns=1)
                theirs.append(float(peer.output))
            best = Measured(min(ours), 0, "")
            self.against(f"a run with no tracer, ResNet-18, {kind}", best, "the wheel's", min(theirs), 1.05)

    def mobilenet_v3(self) -> None:
        if folder := self.recorded("mobilenet_v3"):
            ours = measure(self.etscope, "quant", folder / "float", folder / "int8", turns=2, heap=GB)
            if "The simulation covers 64 runs" not in ours.output:
                sys.exit(f"quant left inputs out:\n{ours.output}")
            what = "quant, MobileNetV3, 64 inputs, in 1 GB of heap"
            self.against(what, ours, "float32 passes", self.peer_seconds("mobilenet_v3")["float32"], 30)

    def smol(self) -> None:
        if folder := self.recorded("smol"):
            ours = measure(self.etscope, "replay", folder, turns=3)
            self.against("replay, SmolLM2, 28 tokens", ours, "float64 steps", self.peer_seconds("smol")["float64"], 2)
            self.first_picture(folder)

    def whisper(self) -> None:
        if not (folder := self.recorded("whisper")):
            return
        capture, saved = folder / "capture", folder / "pytorch.safetensors"
        info, ours = (measure(self.etscope, command, capture) for command in ("info", "verify"))
        notes = f"{ours.seconds / info.seconds:.2f}x info, goal 3x or 0.3 s"
        row("verify, Whisper's encoder", ours.seconds, notes, ours.seconds <= max(3 * info.seconds, 0.3))
        read = measure(self.tools / "bench_files", "read", saved, capture / "debug_output.bin", turns=2).seconds
        budget = 3 * read + 5 * self.peer_seconds("whisper")["float64"]
        ours = measure(self.etscope, "compare", saved, capture, turns=2, heap=GB)
        self.against("compare with PyTorch's file, in 1 GB of heap", ours, "3 reads and 5 float64 passes", budget, 1)
        self.first_picture(saved, capture)

    def wide(self) -> None:
        if folder := self.recorded("wide"):
            ours = measure(self.etscope, "replay", folder, "--json", turns=1, heap=GB)
            result = json.loads(ours.output)
            notes = f"in 1 GB of heap; {result['judged']['work']:.0%} of the work judged"
            holds = result["passed"] and result["judged"]["work"] > 0.99
            row("replay, a 128,000 x 2,048 embedding", ours.seconds, notes, holds)
            self.first_picture(folder)

    def cases(self) -> None:
        if folder := self.recorded("cases"):
            few, many = (measure(self.etscope, "verify", folder / count).seconds for count in ("100", "1000"))
            row("verify, 100 runs of 100 cases", few)
            self.tenfold("runs and cases", few, many)
            self.first_picture(folder / "1000")

    def scores(self) -> None:
        a, b, copy = (self.folder(name) / "scores.safetensors" for name in "abc")
        for seed, path in enumerate((a, b)):
            self.write("scores", path, seed)
        shutil.copy(a, copy)  # cmp stops at the first difference
        os.sync()
        ours = measure(self.etscope, "compare", a, b, "--json")
        self.against("compare, float32 [2048, 65536]", ours, "cmp", measure("cmp", a, copy).seconds, 0.6)
        self.first_picture(a, b)

    def kineto(self) -> None:
        """The events of a small trace again and again, with the further arguments that Kineto gives each."""
        source = json.loads((TESTS / "data/traces/kineto.json").read_text())
        events = [event for event in source.pop("traceEvents") if isinstance(event.get("dur"), (int, float))]
        period = int(max(event["ts"] + event["dur"] for event in events) - min(event["ts"] for event in events)) + 10
        path = self.folder("a") / "trace.json"
        with path.open("w") as out:
            out.write(json.dumps(source)[:-1] + ',\n  "traceEvents": [')
            lap = 0
            while out.tell() < 213_000_000:
                for event in events:
                    further = {"External id": lap, "Record function id": 0, "Sequence number": lap, "Ev Idx": lap}
                    moved = event | {"ts": event["ts"] + 7e11 + lap * period, "args": further | event.get("args", {})}
                    if "correlation" in moved["args"]:
                        moved["args"]["correlation"] = int(moved["args"]["correlation"]) + 1000 * lap
                    out.write("\n  " + json.dumps(moved).replace(', "args"', ',\n    "args"') + ",")
                lap += 1
            out.write("{}]}")
        ours = measure(self.etscope, "ops", path, "--json", turns=3, heap=path.stat().st_size)
        peer = measure(sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", path, turns=1)
        self.against("ops, a Kineto trace, in its size of heap", ours, "Python's json.load", peer.seconds, 1)
        self.first_picture(path)
