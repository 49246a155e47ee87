"""The emulator's speed and memory, with all checks on. docs/speed.md gives the method."""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import re
import resource
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
ATTENTION = "executor/attention/512x512x64/train"
CALLS = 8
PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Bench:
    build: Path
    rounds: int
    revision: str | None


def output_of(*command: str | Path, **variables: str) -> str:
    done = subprocess.run(
        command, stdout=subprocess.PIPE, text=True, env={**os.environ, **variables}, check=False
    )
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, command))} failed")
    return done.stdout.strip()


def stages(build: Path, pattern: str, *options: str) -> list[dict[str, Any]]:
    command = (f"--benchmark_filter={pattern}", "--benchmark_format=json", *options)
    report = output_of(build / "bench/stages_bench", *command)
    if not report:
        raise SystemExit(f"{build} has no benchmark {pattern}; it needs nvcc")
    runs: list[dict[str, Any]] = json.loads(report)["benchmarks"]
    for run in runs:
        if run.get("error_occurred"):
            raise SystemExit(f"{run['name']}: {run['error_message']}")
    return runs


def case_of(run: Mapping[str, Any]) -> str:
    return re.sub(r"^\w+/|/(iterations|manual_time).*", "", run["name"])


def calls(bench: Bench) -> None:
    print("| Call | Warp instructions | CPU time | Times the oracle's | Times the plain oracle's |")
    print("|---|---|---|---|---|")
    for run in stages(bench.build, "^executor/", f"--benchmark_repetitions={max(bench.rounds, 2)}"):
        if run.get("aggregate_name") == "median":
            print(
                f"| {case_of(run)} | {run['warp_instructions']:,.0f} "
                f"| {run['real_time'] / 1000:.2f} ms "
                f"| {run['vs_oracle']:.1f} | {run['vs_plain_oracle']:.2f} |"
            )


def memory(bench: Bench) -> None:
    print("| Call | Added to the worker's peak | Times the tensors' size |\n|---|---|---|")
    for run in stages(bench.build, "^executor_memory/"):
        print(
            f"| {case_of(run)} | {run['added_bytes'] / 2**20:.1f} MiB | {run['vs_tensors']:.1f} |"
        )


def print_times(rounds: Sequence[Mapping[str, float]], pairs: Sequence[tuple[str, str]]) -> None:
    """Each round has the milliseconds of every side."""
    print("| Side | CPU time | Beside | CPU time | Times faster (least to most) |")
    print("|---|---|---|---|---|")
    for pair in pairs:
        sides = (f"{side} | {median(times[side] for times in rounds):,.1f} ms" for side in pair)
        ratios = [times[pair[1]] / times[pair[0]] for times in rounds]
        spread = f"{median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"
        print(f"| {' | '.join(sides)} | {spread} |")


def seconds_of_children() -> float:
    """Only those that were waited for count. A worker's fork is an orphan by then."""
    with suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def worker_ms(build: Path, name: str) -> float:
    """The CPU time of a call in the worker. A short run tells what start-up takes."""

    def in_run_of(count: int) -> float:
        before = seconds_of_children()
        (run,) = stages(build, f"^{name}/manual_time", f"--benchmark_min_time={count}x")
        # The benchmark's own process spends its time in the oracles.
        return float(1000 * (seconds_of_children() - before) - count * run["cpu_time"] / 1000)

    longer, shorter = in_run_of(1 + CALLS), in_run_of(1)
    if longer - shorter < CALLS:
        raise SystemExit(f"the worker's time was not counted, in {build}")
    return (longer - shorter) / CALLS


def revision(bench: Bench) -> None:
    if bench.revision is None:
        raise SystemExit("name the revision, with --against")
    older = Path(output_of(ROOT / "ci/build-revision", bench.revision, "stages_bench"))
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans become our children
    sides = {
        "sm_80": (bench.build, ATTENTION),
        bench.revision: (older, ATTENTION),
        "sm_90": (bench.build, f"{ATTENTION}/sm_90"),
    }
    rounds = [{side: worker_ms(*how) for side, how in sides.items()} for _ in range(bench.rounds)]
    print_times(rounds, [("sm_80", bench.revision), ("sm_90", bench.revision)])


def triton(bench: Bench) -> None:
    python = output_of(ROOT / "ci/frameworks", "ttsem")
    path = os.pathsep.join(map(str, [bench.build / "lib/kernfuzz/python", ROOT]))

    def launch_ms(runner: str) -> float:
        script = ROOT / "bench/triton_launch.py"
        interprets = str(int(runner == "interpreter"))
        return float(
            output_of(python, "-B", script, runner, PYTHONPATH=path, TRITON_INTERPRET=interprets)
        )

    runners = ("emulator", "ttsem", "interpreter")
    rounds = [{runner: launch_ms(runner) for runner in runners} for _ in range(bench.rounds)]
    print_times(rounds, [("emulator", "ttsem"), ("emulator", "interpreter")])


PARTS = {"calls": calls, "memory": memory, "triton": triton, "revision": revision}


def main() -> None:
    parser = argparse.ArgumentParser(prog="ci/bench emulator", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--against", metavar="REVISION", help="also beside a build of this commit")
    parser.add_argument("--only", action="append", choices=list(PARTS))
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    bench = Bench(arguments.build.resolve(), arguments.rounds, arguments.against)
    for name in arguments.only or [n for n in PARTS if n != "revision" or bench.revision]:
        PARTS[name](bench)
        print(flush=True)


if __name__ == "__main__":
    main()
