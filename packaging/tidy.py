"""Runs clang-tidy on every C++ source:  tidy.py BUILD-FOLDER [SOURCE...]

Nearly all of clang-tidy's time goes on library headers, so sources with the same flags are checked in batches that read
them once. A batch that does not compile as one is split.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BATCH_SIZE = 12
DECLARED = re.compile(
    r"^(?:(?:class|struct|enum class|enum|using) (\w+)\b|\w[^(={\n]*[ *&](\w+)(?:\(| =|\{))", re.MULTILINE
)


@dataclass
class Source:
    path: Path
    flags: tuple[str, ...]
    moc_folders: list[str]
    private_names: set[str]
    alone: bool


def read_source(path: Path, command: str) -> Source:
    # Clang cannot read GCC's precompiled headers.
    words = shlex.split(re.sub(r" -Winvalid-pch -include \S+| -o \S+ -c \S+$", "", command))[1:]
    text = path.read_text()
    private = "".join(re.findall(r"^namespace \{$.*?^\}  // namespace$", text, re.MULTILINE | re.DOTALL))
    return Source(
        path,
        tuple(word for word in words if "_autogen" not in word),
        [word for word in words if "_autogen" in word],
        {kind or other for kind, other in DECLARED.findall(private)},
        "foreach_target.h" in text or "\nint main(" in text,
    )


def fits(source: Source, batch: list[Source]) -> bool:
    return len(batch) < BATCH_SIZE and not any(
        source.alone or other.alone or source.flags != other.flags or source.private_names & other.private_names
        for other in batch
    )


def findings(batch: list[Source], build: Path) -> str:
    path = batch[0].path
    if len(batch) > 1:
        path = build / "tidy" / "-".join(path.relative_to(ROOT).parts)
        path.parent.mkdir(exist_ok=True)
        lines = (
            f'#define main main{i}\n#include "{each.path}"  // NOLINT\n#undef main\n' for i, each in enumerate(batch)
        )
        path.write_text("".join(lines))
    flags = [*batch[0].flags, *(folder for each in batch for folder in each.moc_folders), "-Wno-shadow"]
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(path), "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return ""
    if len(batch) > 1 and (clash := re.search(r".*\[clang-diagnostic-error.*", result.stdout)):
        print(f"Splitting a batch: {clash[0]}", flush=True)
        return findings(batch[: len(batch) // 2], build) + findings(batch[len(batch) // 2 :], build)
    report = result.stdout or f"{path}: clang-tidy failed: {result.stderr}"
    print(report, flush=True)
    return report


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    commands = {
        Path(entry["file"]): entry["command"] for entry in json.loads((build / "compile_commands.json").read_text())
    }
    names = sys.argv[2:] or subprocess.check_output(["git", "ls-files", "*.cpp"], cwd=ROOT, text=True).splitlines()
    batches: list[list[Source]] = []
    for name in names:
        if ROOT / name not in commands:
            sys.exit(f"{name} is in no target, so its flags are not known.")
        source = read_source(ROOT / name, commands[ROOT / name])
        if batch := next((batch for batch in batches if fits(source, batch)), None):
            batch.append(source)
        else:
            batches.append([source])
    print(f"{len(names)} sources in {len(batches)} batches", flush=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        reports = list(pool.map(lambda batch: findings(batch, build), sorted(batches, key=len, reverse=True)))
    sys.exit(any(reports))


if __name__ == "__main__":
    main()
