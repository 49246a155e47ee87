"""Plants two faults in one kernel, and counts how often `fuzz` lists them as two findings.

docs/scorecard.md has the method.
"""

from __future__ import annotations

import argparse
import itertools
import os
import random
import secrets
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from changed_kernels import ROOT, Workshop


@dataclass(frozen=True)
class Fault:
    name: str
    op: str
    text: str
    causes: frozenset[str]


def faults_with_causes() -> list[Fault]:
    faults = []
    for line in (ROOT / "bench/causes.txt").read_text().splitlines():
        name, *causes = line.split()
        for file in (ROOT / "kernels/faulty").glob(f"*/{name}.fault"):
            text = file.read_text()
            if causes != ["-"] and not name.startswith(("cuda_", "narrow_")):
                faults.append(Fault(name, text.split()[1], text, frozenset(causes)))
    return faults


def fate_of(pair: tuple[Fault, Fault], findings: list[dict[str, Any]]) -> str:
    """A fault is known by its cause, so one that gets none cannot be placed."""
    groups = [{f["cause"] for f in (one, *one.get("related", ()))} for one in findings]
    first, second = ({i for i, group in enumerate(groups) if group & f.causes} for f in pair)
    if not first or not second:
        return "one cause, several findings" if len(findings) > 1 else "one cause, one finding"
    return "apart" if first.isdisjoint(second) else "nested"


def main() -> None:
    parser = argparse.ArgumentParser(prog="ci/bench pairs", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--count", type=int, default=100, help="of pairs that are tried")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(2**31), help="default: fresh")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    pairs = [
        (a, b)
        for a, b in itertools.combinations(faults_with_causes(), 2)
        if a.op == b.op and not a.causes & b.causes
    ]
    pairs = random.Random(options.seed).sample(pairs, min(options.count, len(pairs)))
    print(f"Seed {options.seed}.\n\n| Fault | Fault | Result |\n|---|---|---|", flush=True)
    fates: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        workshop = Workshop(options.build.resolve(), Path(folder))

        def test(pair: tuple[Fault, Fault]) -> str:
            a, b = pair
            plugin = workshop.plugin_of(a.text + "\n" + b.text[b.text.index("@@ in") :])
            if plugin is None:
                return "their edits collide"
            return fate_of(pair, workshop.fuzz(plugin, options.seed)["findings"])

        for (a, b), fate in zip(pairs, pool.map(test, pairs)):
            fates[fate] += 1
            if fate != "apart":
                print(f"| `{a.name}` | `{b.name}` | {fate} |", flush=True)
    print("\n" + "; ".join(f"{fate}: {count}" for fate, count in fates.most_common()))


if __name__ == "__main__":
    main()
