"""Compares the executor with a GPU, on every form of sm_80's instructions that ptxas accepts.

    python -m conformance record FILE     needs a GPU and ptxas, and no build of kernfuzz
    python -m conformance compare FILE    needs the build (KERNFUZZ_BUILD_DIR), and no GPU
    python -m conformance tensor-cores FOLDER    likewise, for public recordings of tensor cores

Run it with tests/emulator on PYTHONPATH. The last two exit with 1 if any result disagrees.
"""

import argparse
import collections
import lzma
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import executor
import numpy as np
from conformance import recording, tensor_cores
from conformance.agreement import agrees
from conformance.copy_forms import copy_forms
from conformance.fusion_forms import fusion_forms
from conformance.hardware import Gpu, compile_accepted
from conformance.operands import operands_key, operands_of
from conformance.scalar_forms import scalar_forms
from conformance.warp_forms import warp_forms
from conformance.wgmma_forms import wgmma_forms

BATCH = 200
COLUMNS = ("forms", "unsupported", "disagreeing", "results", "equal bits", "disagreements")


def candidates():
    return scalar_forms() | fusion_forms() | warp_forms() | wgmma_forms() | copy_forms()


def record(arguments):
    gpu = Gpu()
    made = recording.Recording(gpu.name, gpu.arch)
    batches = []
    for family, forms in candidates().items():
        chosen = [form for form in forms if arguments.only.search(f"{family} {form.name}")]
        batches += [(family, chosen[at : at + BATCH]) for at in range(0, len(chosen), BATCH)]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        compiled = pool.map(lambda batch: compile_accepted(batch[1], gpu.target), batches)
        try:
            for (family, _), (forms, image) in zip(batches, compiled):
                module = image and gpu.load(image)
                for index, form in enumerate(forms):
                    if (key := operands_key(form)) not in made.operands:
                        made.operands[key] = operands_of(form)
                    results = gpu.run(module, index, form, made.operands[key])
                    made.results.append((family, form, results))
        finally:
            recording.save(made, arguments.file)
            print(f"recorded {len(made.results)} forms on {gpu.name}")
    return 0


def show_disagreement(form, operands, hardware, emulated, same, examples):
    print(f"{form.name}: {np.count_nonzero(~same)} of {same.size} results disagree")
    for row in np.flatnonzero(~same.all(axis=1))[:examples]:
        given, theirs, ours = (
            " ".join(f"{bits:x}" for bits in side[row, :8])
            for side in (operands, hardware, emulated)
        )
        print(f"  row {row}: {given} gives {theirs} on the GPU, and {ours} here")


def nearest_emulated(arch):
    number = int(arch.removeprefix("sm_"))
    return f"sm_{max((known for known in (89, 90, 100) if known <= number), default=80)}"


def compare(arguments):
    recorded = recording.load(arguments.file)
    counts = collections.defaultdict(collections.Counter)
    for family, form, hardware in recorded.results:
        if not arguments.only.search(f"{family} {form.name}"):
            continue
        operands = recorded.operands[operands_key(form)]
        emulated, report = executor.run_form(form, operands, arch=nearest_emulated(recorded.arch))
        count = counts[family]
        count["forms"] += 1
        if "unsupported" in report:
            count["unsupported"] += 1
            print(f"{form.name}: unsupported: {report['unsupported']}")
            continue
        same = agrees(form, operands, hardware, emulated)
        count["results"] += same.size
        count["equal bits"] += np.count_nonzero(hardware == emulated)
        count["disagreements"] += np.count_nonzero(~same)
        faults = {"fault", "races", "harmless_races"} & set(report)
        count["disagreeing"] += bool(faults) or not same.all()
        if "fault" in report:
            print(f"{form.name}: {report['fault']['message']}")
        elif not same.all():
            show_disagreement(form, operands, hardware, emulated, same, arguments.examples)
    total = counts["all"] = sum(counts.values(), collections.Counter())
    print(f"\nagainst {recorded.device} ({recorded.arch})")
    print(" " * 12 + "".join(f"{column:>15}" for column in COLUMNS))
    for family, count in counts.items():
        print(f"{family:12}" + "".join(f"{count[column]:15,}" for column in COLUMNS))
    return 1 if total["disagreeing"] or not total["results"] else 0


def compare_tensor_cores(arguments):
    return 0 if tensor_cores.compare(arguments.file) else 1


def main(words=None):
    parser = argparse.ArgumentParser(
        "conformance", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    actions = {"record": record, "compare": compare, "tensor-cores": compare_tensor_cores}
    parser.add_argument("action", choices=actions)
    parser.add_argument("file")
    parser.add_argument("--only", type=re.compile, default="", help="a regex of 'FAMILY FORM'")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="for ptxas")
    parser.add_argument("--examples", type=int, default=2, help="rows to show for a form")
    arguments = parser.parse_args(words)
    try:
        return actions[arguments.action](arguments)
    except (OSError, RuntimeError, EOFError, lzma.LZMAError) as error:
        print(f"conformance: {error}", file=sys.stderr)
        return 3


if __name__ == "__main__":
    sys.exit(main())
