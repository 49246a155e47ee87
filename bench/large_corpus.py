"""Times the corpus commands on 1,000 and on 10,000 saved findings."""

from __future__ import annotations

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

SIZES = (1_000, 10_000)
COMMANDS = {
    "merge": ["merge", "found", "--corpus", "merged"],
    "prune": ["prune", "found", "--dry-run"],
    "accept": ["accept", "found", "--known", "known.json", "--reason", "a benchmark"],
}


def write_findings(folder: Path, count: int) -> None:
    """Each case differs, and each fault has two of them, so half are kept."""
    folder.mkdir()
    for i in range(count):
        finding = {"target": "kernel", "check": "mismatch", "output": "out"}
        behaviour = {"cases": 1, "symptoms": []}
        case = {
            "format": 1,
            "op": "rms_norm",
            "dtype": "fp32",
            "tensors": {"x": {"shape": [1, 2], "values": [1, i]}},
            "finding": {**finding, "needs": [f"option_{i // 2}"], "behaviour": behaviour},
        }
        (folder / f"{i}.json").write_text(json.dumps(case))


def cpu_seconds(command: list[str], folder: str) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return used() - before


def main() -> None:
    seconds: dict[str, list[float]] = {name: [] for name in COMMANDS}
    for count in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            write_findings(Path(folder, "found"), count)
            for name, arguments in COMMANDS.items():
                seconds[name].append(cpu_seconds([sys.argv[1], "corpus", *arguments], folder))
    print("| Command | 1,000 cases | 10,000 cases | Ratio |\n|---|---|---|---|")
    for name, (few, many) in seconds.items():
        print(f"| `{name}` | {few:.2f} s | {many:.2f} s | {many / few:.1f} |")


if __name__ == "__main__":
    main()
