"""Makes one mechanical change at a time to the built-in kernels, and counts how many `fuzz` finds.

docs/scorecard.md has the method.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from changed_kernels import CASES, ROOT, Workshop
from mutations import mutations_of

# An emulated case costs as much as ten on the CPU.
ONE_CUDA_MUTANT_IN = 12


@dataclass(frozen=True)
class Kernel:
    """One entry of the tables in kernels/faulty: an op, and the files that a fault may edit."""

    device: str
    op: str
    kernel_pass: str
    files: tuple[str, ...]

    def text_of(self, file: str) -> str:
        return (ROOT / "kernels" / self.device / file).read_text()


@dataclass(frozen=True)
class Mutant:
    kernel: Kernel
    file: str
    line: int
    old: str
    new: str

    def fault_file(self) -> str:
        return (
            f"op: {self.kernel.op}\npass: {self.kernel.kernel_pass}\nkind: mutant\n"
            "two_conditions: no\nneeds: unknown\ndescription: A mechanical change.\n\n"
            f"@@ in {self.file}\n{self.old}\n@@ becomes\n{self.new}\n@@ end\n"
        )

    def row(self) -> str:
        old, new = (
            text.split("\n")[-1].strip().replace("|", r"\|") for text in (self.old, self.new)
        )
        place = f"{self.kernel.device}.{self.kernel.op}"
        return f"| `{place}` | {self.file}:{self.line} | `{old}` | {f'`{new}`' if new else ''} |"


@dataclass
class Result:
    mutant: Mutant
    fate: str  # "found", "missed", "identical" or "invalid"
    findings: list[dict[str, Any]] = field(default_factory=list)
    worst_share: float = 0
    seconds: float = 0


def kernels_of(device: str) -> Iterator[Kernel]:
    folder = ROOT / "kernels/faulty" / ("cuda" if device == "cuda" else "")
    for kernel_pass in ("forward", "backward") if device == "cuda" else ("forward",):
        command = ["cmake", f"-Dpass={kernel_pass}", "-P", str(folder / "plant.cmake")]
        for line in subprocess.check_output(command, text=True).splitlines():
            _, op, *files = line.split()
            if all((ROOT / "kernels" / device / file).exists() for file in files):
                kept = tuple(file for file in files if not file.endswith("_checks.hpp"))
                yield Kernel(device, op, kernel_pass, kept)


def mutants(seed: int, devices: list[str]) -> Iterator[Mutant]:
    """In random order. Each change comes once, in one of the kernels that have its file."""
    draw = random.Random(seed)
    pools = {}
    for device in devices:
        kernels = list(kernels_of(device))
        pool = []
        for file in sorted({file for kernel in kernels for file in kernel.files}):
            users = [kernel for kernel in kernels if file in kernel.files]
            # Other kernels may use only a part of a file that is named for an op.
            users = [kernel for kernel in users if file.startswith(kernel.op)] or users
            text = users[0].text_of(file)
            for change in mutations_of(text):
                line = change.line_in(text)
                pool.append(Mutant(draw.choice(users), file, line, *change.as_edit(text)))
        draw.shuffle(pool)
        pools[device] = pool
    while all(pools.values()):
        device = "cuda" if draw.randrange(ONE_CUDA_MUTANT_IN) == 0 else "cpu"
        yield pools[device if device in pools else devices[0]].pop()


class Bench:
    def __init__(self, workshop: Workshop, seed: int, long_run: dict[str, int]) -> None:
        self.workshop, self.seed, self.long_run = workshop, seed, long_run
        self.hashing = threading.Lock()
        self.originals: dict[Kernel, tuple[list[str], Iterator[str]]] = {}

    def plugin_of(self, mutant: Mutant) -> Path | None:
        name = "mutant"
        if mutant.kernel.device == "cuda":
            name = "cuda_hopper_mutant" if mutant.kernel.op.startswith("hopper_") else "cuda_mutant"
        return self.workshop.plugin_of(mutant.fault_file(), name)

    def hashes(self, plugin: Path, kernel: Kernel) -> Generator[str, None, None]:
        # Another seed than the measured run's, so these are further cases.
        command = [f"{self.workshop.build}/bench/result_hashes", str(plugin), str(self.seed + 1)]
        command.append(str(self.long_run[kernel.device]))
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield from process.stdout or ()
            except GeneratorExit:
                process.kill()
                raise
        if process.returncode != 0:
            raise RuntimeError(f"the long run of {kernel.op} failed")

    def original_hash(self, mutant: Mutant, index: int) -> str:
        """The unchanged kernel is built in the same way, and run once, as far as it is needed."""
        with self.hashing:
            if mutant.kernel not in self.originals:
                plugin = self.plugin_of(
                    Mutant(mutant.kernel, mutant.file, 0, mutant.old, mutant.old)
                )
                if plugin is None:
                    raise RuntimeError(f"{mutant.kernel.op} does not build even unchanged")
                self.originals[mutant.kernel] = ([], self.hashes(plugin, mutant.kernel))
            known, rest = self.originals[mutant.kernel]
            while len(known) <= index:
                known.append(next(rest))
            return known[index]

    def is_identical(self, mutant: Mutant, plugin: Path) -> bool:
        with closing(self.hashes(plugin, mutant.kernel)) as own:
            return all(value == self.original_hash(mutant, i) for i, value in enumerate(own))

    def test(self, mutant: Mutant) -> Result:
        plugin = self.plugin_of(mutant)
        if plugin is None:
            self.original_hash(mutant, 0)  # which raises if the build itself is broken
            return Result(mutant, "invalid")
        start = time.monotonic()
        result = (
            Result(mutant, "identical")
            if self.is_identical(mutant, plugin)
            else self.fuzz(mutant, plugin)
        )
        result.seconds = round(time.monotonic() - start, 1)
        shutil.rmtree(plugin.parent)
        return result

    def fuzz(self, mutant: Mutant, plugin: Path) -> Result:
        try:
            report = self.workshop.fuzz(plugin, self.seed)
        except RuntimeError as error:
            raise RuntimeError(mutant.row()) from error
        fate = "found" if report["findings"] else "missed"
        return Result(mutant, fate, report["findings"], report["targets"][0]["worst_passing_share"])


def results_of(bench: Bench, source: Iterator[Mutant], count: int, jobs: int) -> Iterator[Result]:
    """In the order of `source`, until `count` of them are found or missed."""
    with ThreadPoolExecutor(jobs) as pool:
        pending: deque[Future[Result]] = deque()
        while count > 0:
            while len(pending) < min(count, 8 * jobs):
                pending.append(pool.submit(bench.test, next(source)))
            result = pending.popleft().result()
            count -= result.fate in ("found", "missed")
            yield result


def share_found(results: list[Result], title: str) -> float:
    fates = [result.fate for result in results]
    found, counted = fates.count("found"), fates.count("found") + fates.count("missed")
    findings = [finding for result in results for finding in result.findings]
    cases = sum(1 + len(finding.get("related", ())) for finding in findings)
    if counted > 0:
        print(
            f"{title}: {found} of {counted} mutants found ({found / counted:.1%}), as"
            f" {len(findings) / max(found, 1):.2f} findings and {cases / max(found, 1):.2f} saved"
            f" cases each. Left out: {fates.count('identical')} with the same bits,"
            f" and {fates.count('invalid')} that did not compile.\n"
        )
    return found / max(counted, 1)


def main() -> int:
    parser = argparse.ArgumentParser(prog="ci/bench mutants", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--count", type=int, default=300, help="of mutants that are not left out")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(2**31), help="default: fresh")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: both")
    parser.add_argument("--long-run", type=int, default=20_000, help="cases; a fifth for CUDA")
    parser.add_argument("--at-least", type=float, default=0.9, help="the share that passes")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--log", type=Path, default=os.devnull, help="a JSON line for each mutant")
    options = parser.parse_args()
    devices = [options.device] if options.device else ["cpu", "cuda"]
    long_run = {"cpu": options.long_run, "cuda": options.long_run // 5}
    print(f"Seed {options.seed}, {CASES:,} cases for each mutant.\n", flush=True)
    results = []
    with tempfile.TemporaryDirectory() as folder, options.log.open("w") as log:
        bench = Bench(Workshop(options.build.resolve(), Path(folder)), options.seed, long_run)
        source = mutants(options.seed, devices)
        for result in results_of(bench, source, options.count, options.jobs):
            results.append(result)
            entry = {**vars(result), "mutant": result.mutant.fault_file()}
            print(json.dumps(entry), file=log, flush=True)
    print("| Missed in | At | Was | Became | Worst error over bound |\n|---|---|---|---|---|")
    for result in results:
        if result.fate == "missed":
            print(f"{result.mutant.row()} {result.worst_share:.2f} |")
    print()
    for device in devices:
        share_found([r for r in results if r.mutant.kernel.device == device], f"{device}.*")
    return 0 if share_found(results, "In all") >= options.at_least else 1


if __name__ == "__main__":
    sys.exit(main())
