"""kernfuzz beside the yardstick, both measured in this run. docs/speed.md gives the method."""

from __future__ import annotations

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import torch
import yardstick
from yardstick import Example, Test

AXES = ("batch", "heads", "queries", "keys", "head_dim", "rows", "width")
MOST_TRIES = 2000
Report = dict[str, Any]


@dataclass(frozen=True)
class Bench:
    build: Path
    rounds: int
    examples: int
    each_dtype: bool

    def fuzz(self, *arguments: str | int) -> Report:
        """Each finding's case is read into its "case"."""
        with tempfile.TemporaryDirectory() as folder:
            command = [str(self.build / "bin/kernfuzz"), "fuzz", *map(str, arguments)]
            command += ["--python", sys.executable, "--json", "report.json"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            if done.returncode > 1:
                raise SystemExit(done.stderr)
            report: Report = json.loads(Path(folder, "report.json").read_text())
            for finding in report["findings"]:
                finding["case"] = json.loads(Path(folder, finding["case"]).read_text())
        return report


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Child processes stay on them too."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def print_row(measure: str, theirs: str, ours: str, ratios: Sequence[float]) -> None:
    spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    print(f"| {measure} | {theirs} | {ours} | {spread} |", flush=True)


def print_pairs(measure: str, unit: str, pairs: Sequence[tuple[float, float]]) -> None:
    """Each pair is the other side's figure and ours, from one round."""
    theirs, ours = (median(side) for side in zip(*pairs))
    digits = 0 if unit == "cases/s" else 1
    ratios = [b / a if unit == "cases/s" else a / b for a, b in pairs]
    print_row(measure, f"{theirs:,.{digits}f} {unit}", f"{ours:,.{digits}f} {unit}", ratios)


def their_rate(test: Test, start: int, count: int) -> tuple[float, list[Example]]:
    """Failures are passed over, so that no time goes on shrinking."""
    examples = []

    def body(example: Example) -> None:
        examples.append(example)
        with suppress(AssertionError):
            test.check(example)

    began = time.perf_counter()
    test.drive(body, start, count)
    return len(examples) / (time.perf_counter() - began), examples


def our_rate(bench: Bench, target: str, groups: list[list[Example]], laps: int, seed: int) -> float:
    """A run for each group: on each of its shapes `laps` times, in the dtypes that it has."""
    cases = seconds = 0.0
    for group in groups:
        shapes = [",".join(f"{a}={e[a]}" for a in AXES if a in e) for e in group]
        report = bench.fuzz(
            *(target, "--jobs", 1, "--seed", seed, "--cases", laps * len(group)),
            *("--dtype", ",".join({example["dtype"] for example in group})),
            *("--with", "backward", "--without", "packed,mixed_dtypes"),
            *(f"--shape={shape}" for shape in shapes),
        )
        cases += report["cases"] - report["refused"]
        seconds += report["seconds"]
    return cases / seconds


def rates(bench: Bench) -> None:
    for test, op, laps in [(yardstick.SDPA, "sdpa", 8), (yardstick.LAYER_NORM, "layer_norm", 30)]:
        pairs: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for seed in range(bench.rounds):
            theirs, examples = their_rate(test, seed, bench.examples)
            for target in (f"torch.{op}", f"pytorch.{op}"):
                ours = our_rate(bench, target, [examples], laps, seed)
                pairs[f"`{target}`"].append((theirs, ours))
            if bench.each_dtype:
                groups = [[e for e in examples if e["dtype"] == d] for d in yardstick.DTYPES]
                ours = our_rate(bench, f"torch.{op}", groups, laps, seed)
                pairs[f"`torch.{op}`, a run for each dtype"].append((theirs, ours))
        for name, measured in pairs.items():
            print_pairs(name, "cases/s", measured)


def autograd_ms(function: Callable[..., torch.Tensor]) -> float:
    q, k, v, grad_out = torch.randn(4, 1, 1, 512, 64, dtype=torch.float64)
    times = []
    for _ in range(40):
        began = time.perf_counter()
        yardstick.run(function, (q, k, v), grad_out)
        times.append(time.perf_counter() - began)
    return 1000 * median(times)


def oracle(bench: Bench) -> None:
    allowed = torch.ones(512, 512, dtype=torch.bool)
    references: dict[str, Callable[..., torch.Tensor]] = {
        "the yardstick's reference": lambda q, k, v: yardstick.attention(q, k, v, allowed),
        "`softmax(q @ k.mT / 8) @ v`": lambda q, k, v: (q @ k.mT / 8).softmax(-1) @ v,
        "fused SDPA": torch.nn.functional.scaled_dot_product_attention,
    }
    command = [str(bench.build / "bench/stages_bench"), "--benchmark_format=json"]
    command.append("--benchmark_filter=^oracle/attention/512x512x64")
    pairs: dict[str, list[tuple[float, float]]] = {name: [] for name in references}
    for _ in range(2 * bench.rounds - 1):
        report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        for name, function in references.items():
            pairs[name].append((autograd_ms(function), report["benchmarks"][0]["real_time"] / 1000))
    for name, measured in pairs.items():
        print_pairs(f"Oracle with bounds, against FP64 autograd of {name}", "ms", measured)


def their_finding(test: Test, start: int) -> tuple[float, int]:
    """The milliseconds to a shrunk example, and the elements of its first input."""
    failing = []

    def body(example: Example) -> None:
        failing.append(example)
        test.check(example)
        failing.pop()

    began = time.perf_counter()
    with suppress(AssertionError):
        test.drive(body, start, MOST_TRIES)
    if not failing:
        raise SystemExit(f"the yardstick found nothing with seed {start}")
    size = math.prod(failing[-1].get(axis, 1) for axis in AXES if axis != "keys")
    return 1000 * (time.perf_counter() - began), size


def our_finding(
    bench: Bench, arguments: list[str], needs: set[str], seed: int
) -> tuple[float, int]:
    def first_finding(cases: int) -> Report:
        report = bench.fuzz(*arguments, "--jobs", 1, "--seed", seed, "--cases", cases)
        found = [finding for finding in report["findings"] if needs & set(finding["needs"])]
        if not found:
            raise SystemExit(f"kernfuzz found nothing in {arguments[0]} with seed {seed}")
        first: Report = min(found, key=lambda finding: finding["seconds"])
        return first

    first = first_finding(MOST_TRIES)
    # A longer run may put a smaller case in its place, which that time does not pay for.
    tensors = first_finding(first["first_case"])["case"]["tensors"]
    size = max(math.prod(tensors[name]["shape"]) for name in ("q", "k", "x") if name in tensors)
    return 1000 * first["seconds"], size


def findings(bench: Bench) -> None:
    one_pass = ["faulty.one_pass_variance", "--dtype", "bf16"]
    for name, test, arguments, needs in [
        ("empty row", yardstick.EMPTY_ROW, ["torch.mha"], {"empty_row"}),
        ("one-pass variance", yardstick.ONE_PASS, one_pass, {"near_constant_row", "offset_row"}),
    ]:
        seeds = range(3 * bench.rounds)
        runs = [(their_finding(test, s), our_finding(bench, arguments, needs, s)) for s in seeds]
        print_pairs(f"To a shrunk finding: {name}", "ms", [(a[0], b[0]) for a, b in runs])
        print_pairs("Its size", "elements", [(a[1], b[1]) for a, b in runs])


def jobs(bench: Bench) -> None:
    def rate(target: str, count: int) -> float:
        report = bench.fuzz(target, "--jobs", count, "--seed", 1, "--cases", 20 * bench.examples)
        return float(report["cases"] / report["seconds"])

    for target in ("cpu.attention", "cpu.layer_norm"):
        pairs = []
        for _ in range(bench.rounds):
            # One job is fastest on one core, where no call has to wake another.
            with on_cores(1):
                alone = rate(target, 1)
            pairs.append((alone, rate(target, 2)))
        print_pairs(f"`{target}`: `--jobs 2` against `--jobs 1`", "cases/s", pairs)


PARTS = {"rates": rates, "oracle": oracle, "findings": findings, "jobs": jobs}


def main() -> None:
    parser = argparse.ArgumentParser(prog="ci/bench yardstick", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--only", action="append", choices=list(PARTS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--examples", type=int, default=1000, help="of the yardstick, in a round")
    parser.add_argument("--each-dtype", action="store_true", help="also with no change of dtype")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    bench = Bench(build, arguments.rounds, arguments.examples, arguments.each_dtype)
    torch.set_num_threads(1)
    # Lazy imports and first calls are start-up.
    for test in (yardstick.SDPA, yardstick.LAYER_NORM, yardstick.EMPTY_ROW):
        their_rate(test, 0, 10)
    print("| Measure | Other side | kernfuzz | Times better (least to most) |\n|---|---|---|---|")
    for name in arguments.only or PARTS:
        with on_cores(2 if name == "jobs" else 1):
            PARTS[name](bench)


if __name__ == "__main__":
    main()
