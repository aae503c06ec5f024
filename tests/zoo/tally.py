"""Runs `etscope check` on pretrained models, and counts its wrong verdicts:  tally.py ETSCOPE FOLDER [ARCHITECTURE...]

Recordings are kept in the folder, and only those that it lacks are made. It exits with 1 if a verdict is wrong.
"""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent

REDUCED_FORMS = {
    "resnet18": "int8",
    "mobilenet_v3": "int8",
    "convnext": "float16",
    "dinov2": "dynamic-int8",
    "detr": "float16",
    "minilm": "dynamic-int8",
    "distilgpt2": "float16",
    "t5": "8da4w",
    "whisper_encoder": "8da4w",
    "wav2vec2": "dynamic-int8",
    "speaker_lstm": "float16",
}

# What `check` is given in each view of a recording, from within the view's folder.
VIEWS = {
    "with-etrecord": ["."],
    "no-etrecord": ["."],
    "pte-only": ["model.pte", "--input", "inputs.npz", "--output", "outputs.npz"],
}

# Outputs that are further than this from the float32 model's deserve an alarm; see docs/verdicts.md.
FLOOR_DB = 20


def recorded(etscope: Path, folder: Path, architecture: str, form: str) -> Path:
    recording = folder / f"{architecture}-{form}"
    if (recording / "truth.json").exists():
        return recording
    shutil.rmtree(recording, ignore_errors=True)
    environment = os.environ | {"ETSCOPE": str(etscope), "PYTHONPATH": str(HERE.parents[1] / "packaging/python")}
    command = [sys.executable, "-B", str(HERE / "record.py"), architecture, form, str(recording)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{recording.name} cannot be recorded:\n{done.stderr}")
    return recording


def outcome(result: dict[str, Any], snr_db: float) -> str:
    """No fault is planted, so only a real loss of accuracy earns an alarm, and nothing but quantisers may be blamed."""
    verdict = result.get("verdict")
    is_poor = not snr_db >= FLOOR_DB
    if verdict == "pass" and not is_poor:
        return "right pass"
    if verdict == "pass":
        # No file of a recording holds the floats of quantised weights, so their cost can only be estimated.
        (stage,) = (stage for stage in result["stages"] if stage["name"] == "quantisation")
        return "missed loss" if stage["status"] == "clear" else "loss estimated"
    if verdict != "fail":
        return "no verdict"
    blames_others = any(suspect["stage"] != "quantisation" for suspect in result["suspects"])
    return "right alarm" if is_poor and not blames_others else "false alarm"


def main(etscope: Path, folder: Path, architectures: list[str]) -> int:
    counts: dict[str, Counter[str]] = {view: Counter() for view in VIEWS}
    judged: dict[str, list[float]] = {view: [] for view in VIEWS}
    for architecture in architectures or REDUCED_FORMS:
        for form in ("float32", REDUCED_FORMS[architecture]):
            recording = recorded(etscope, folder, architecture, form)
            snr_db = json.loads((recording / "truth.json").read_text())["snr_db"]
            print(f"{recording.name}, {snr_db:.1f} dB from the float32 model")
            for view, words in VIEWS.items():
                command = [str(etscope), "check", *words, "--json"]
                done = subprocess.run(command, cwd=recording / view, stdout=subprocess.PIPE, check=False)
                result = json.loads(done.stdout)
                found = outcome(result, snr_db)
                work = (result.get("judged") or {}).get("work") or 0
                counts[view][found] += 1
                judged[view].append(work)
                print(f"  {view:14} {found:14} {work:.0%} of the work judged", flush=True)
                if found != "right pass":
                    print(f"    {result.get('summary') or result['error']}")
    print()
    for view, count in counts.items():
        tally = ", ".join(f"{found}: {times}" for found, times in sorted(count.items()))
        print(f"{view:14} {tally}; least work judged: {min(judged[view]):.1%}")
    return int(any(count["false alarm"] or count["missed loss"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), sys.argv[3:]))
