"""The benchmarks on whole language and speech models, each in a bounded heap."""

import json
import struct
from pathlib import Path
from typing import Any

from measuring import Measured, measure, peak_heap, row
from real_size import GB, RealSize

HEAP = 3 * GB // 2
STEPS = 32
TOY_STEPS = ("450", "4500")


def logged_bytes(reference: Path) -> int:
    """What PyTorch's file holds besides the weights."""
    with reference.open("rb") as file:
        header = json.loads(file.read(struct.unpack("<Q", file.read(8))[0]))
    spans = [entry["data_offsets"] for name, entry in header.items() if not name.startswith(("weights/", "__"))]
    return sum(end - start for start, end in spans)


class WholeModels(RealSize):
    def answer(self, *words: object, turns: int = 2) -> tuple[Measured, Any]:
        ours = measure(self.etscope, *words, "--json", turns=turns, heap=HEAP, whole=True)
        return ours, json.loads(ours.output)

    def whole_smol(self) -> None:
        if not (folder := self.recorded("whole_smol")) or not (alone := self.recorded("export_alone")):
            return
        reference, target = folder / "reference.safetensors", folder / "target"
        peak, own = (json.loads((each / "peak.json").read_text()) / GB for each in (folder, alone))
        disk = (logged_bytes(reference) + (target / "debug_output.bin").stat().st_size) / GB
        verdict = "holds" if peak - own <= 2 and disk <= 1 else "MISSED"
        print(
            f"record_generation, all of SmolLM2: {peak:.1f} GB beside the export's own {own:.1f}, goal 2 more; "
            f"{disk:.2f} GB of tensors on disk, goal 1  [{verdict}]"
        )
        peer = self.peer_seconds("whole_smol")
        ours, result = self.answer("replay", target)
        self.against("replay, all of SmolLM2", ours, "a float32 generation", peer["float32"], 5)
        row("  the same", ours.seconds, f"{result['judged']['work']:.0%} judged", result["judged"]["work"] >= 0.95)
        self.against("compare with PyTorch", self.answer("compare", reference, target)[0], "that", peer["float32"], 10)
        ours, result = self.answer("quant", reference, target, turns=1)
        self.against("quant", ours, "that", peer["float32"], 60)
        runs, snr = result["simulation"]["runs"], result["simulation"]["snr_db"]
        notes = f"{snr:.1f} dB over {runs} steps, and {peer['snr']:.1f} dB in PyTorch"
        row("  the same", ours.seconds, notes, runs == STEPS and abs(snr - peer["snr"]) <= 1)

    def long_toy(self) -> None:
        if folder := self.recorded("long_toy"):
            few, many = (measure(self.etscope, "check", folder / count, turns=2, heap=HEAP) for count in TOY_STEPS)
            row("check, 450 steps of a toy", few.seconds)
            self.tenfold("steps", few.seconds, many.seconds)
            for command, sides in (("check", 1), ("replay", 1), ("profile", 1), ("compare", 2)):
                small, large = (peak_heap(self.etscope, command, *[folder / count] * sides) for count in TOY_STEPS)
                print(f"  heap of {command}: {small:.1f} MB, and {large:.1f} MB for ten times the steps", flush=True)

    def whisper_int8(self) -> None:
        if folder := self.recorded("whisper_int8"):
            ours = self.answer("compare", folder / "pytorch.safetensors", folder / "capture")[0]
            peer = self.peer_seconds("whisper_int8")["float32"]
            self.against("compare, Whisper's encoder, dynamic int8", ours, "a float32 pass", peer, 10)

    def whisper_whole(self) -> None:
        if folder := self.recorded("whisper_whole"):
            ours, result = self.answer("check", folder, turns=1)
            is_clean = result["passed"] and all(finding["severity"] == "note" for finding in result["findings"])
            row("check, Whisper's encoder and cached decoder", ours.seconds, "clean", is_clean)
