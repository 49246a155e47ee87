"""The CUDA targets on hardware, and the emulator against it."""

import json
import shutil
import sys
from functools import partial

from workbench import ROOT, Check, Skipped, last_line, needs_module, require, symptoms

FAULTS = ROOT / "kernels/faulty/cuda/faults"
TOY = ROOT / "tests/support/toy_kernels.cu"
KERNELS = ["attention", "softmax", "layer_norm", "rms_norm", "layer_norm_5120", "hopper_attention"]
KERNELS += ["hopper_rms_norm", "split_softmax", "nvfp4_layer_norm", "nvfp4_rms_norm"]
SANITIZERS = ["memcheck", "racecheck", "synccheck"]
LOAD_FAULTS, BUILD_TOY = "planted.load", "source.build"


def rms_norm_case(bench, width):
    case = {"format": 1, "op": "rms_norm", "dtype": "fp32", "tensors": {"x": {"shape": [2, width]}}}
    path = bench.folder / f"width-{width}.json"
    path.write_text(json.dumps(case))
    return path


def replay(bench, target, *more):
    return bench.kernfuzz("replay", target, *more, "--device=gpu").report


def needs_sanitizer():
    if not shutil.which("compute-sanitizer"):
        raise Skipped("there is no compute-sanitizer")


def needs_its_gpu(bench, target):
    if "hopper_" not in target:
        return
    _, text = bench.run(bench.prefix / "bin/kernfuzz", "targets", target, "--device=gpu")
    if "absent" in text:
        raise Skipped("the GPU is not an sm_90")


def load_faults(bench):
    """They are PTX alone, which the driver compiles once and then keeps."""
    replay(bench, "faulty.cuda_offset_in_32_bits", rms_norm_case(bench, 8), "--timeout=5m")
    return "the driver has compiled them"


def planted(fault, bench):
    """A race or an overread may do no harm on a GPU. Then a sanitizer gets the emulated case."""
    target = f"faulty.cuda_{fault.stem}"
    needs_its_gpu(bench, target)
    may_be_harmless = "\nat: " in fault.read_text()
    for cases in [150, 1500] if may_be_harmless else [150, 1500, 15_000]:
        # The time only cuts shrinking short, which restarts the worker after each sticky error.
        report = bench.fuzz(target, cases, f"--time={10 + cases // 200}s", seed=cases).report
        if report["findings"]:
            return f"found: {symptoms(report['findings'])}"
    require(may_be_harmless, f"not found in {report['cases']:,} cases")
    needs_sanitizer()
    findings = bench.fuzz(target, 5000, "--time=10s", device="emulated").report["findings"]
    require(findings, "neither the GPU nor the emulator found it")
    for tool in SANITIZERS:
        if replay(bench, target, findings[0]["case"], "--compute-sanitizer", tool)["findings"]:
            return f"found by the emulator, and confirmed by {tool}"
    raise Skipped(f"only the emulator sees it: {symptoms(findings)}")


def sticky_error(bench):
    faulty, sound = rms_norm_case(bench, 70), rms_norm_case(bench, 2)
    report = replay(bench, f"{TOY}:misaligned", faulty, sound)
    require(symptoms(report["findings"]) == "crash", "a misaligned load was no crash")
    require((len(report["findings"]), report["judged"]) == (1, 2), "the next case did not pass")
    return "a misaligned load is a finding, and the next case passes"


def sanitizer(tool, name, check, bench):
    needs_sanitizer()
    options = [rms_norm_case(bench, 70), "--compute-sanitizer", tool]
    require(not replay(bench, f"{TOY}:right", *options)["findings"], "it blames a right kernel")
    findings = replay(bench, f"{TOY}:{name}", *options)["findings"]
    require([f["check"] for f in findings] == [check], f"it found: {symptoms(findings)}")
    require(TOY.name in findings[0]["detail"], "the finding has no source line")
    return f"{check}, with its line"


def verify_patch(bench):
    options = ["--before=faulty.cuda_one_pass_variance", "--device=gpu", "--cases=100", "--seed=1"]
    options += ["--jobs=1", "--fixes", ROOT / "corpus/layer_norm/near-constant-row.json"]
    clamp = "--after=faulty.cuda_one_pass_variance_clamped"
    require(bench.kernfuzz("verify", *options, clamp, "--no-speed").code == 1, "the clamp passed")
    centred = bench.kernfuzz("verify", *options, "--after=cuda.layer_norm_5120", "--rounds=30")
    require(centred.code == 0, f"the centred variance was rejected: {centred.report['reasons']}")
    speed = centred.report["speed"]
    require(speed, "nothing was timed")
    slowest = max(speed, key=lambda shape: shape["after_seconds"])
    require(0 < slowest["after_seconds"] < 0.1, f"{slowest['after_seconds']} s is no GPU's time")
    return "rejects the clamp, accepts centring; {}: {:.0f} us, then {:.0f} us".format(
        slowest["shape"], 1e6 * slowest["before_seconds"], 1e6 * slowest["after_seconds"]
    )


def against_emulator(kernel, bench):
    needs_its_gpu(bench, f"cuda.{kernel}")
    sides = ["--before-device=gpu", "--after-device=emulated"]
    options = ["--cases=300", "--seed=1", "--jobs=1", "--no-speed"]
    report = bench.kernfuzz("verify", f"cuda.{kernel}", *sides, *options).report
    for key, where in [("findings", "the emulator"), ("fixed", "the GPU"), ("shared", "both")]:
        require(not report[key], f"it fails on {where}: {symptoms(report[key])}")
    require(report["accuracy"], "no output was compared")
    for output in report["accuracy"]:
        least, most = sorted(output[side]["mean_share"] for side in ("before", "after"))
        require(most <= 2 * least, f"the mean errors of {output['output']} differ twofold")
    same = min(output["bit_identical_elements"] for output in report["accuracy"])
    return f"{report['cases']:,} cases; at least {same:.1%} of each output has the same bits"


def instructions(bench):
    command = [sys.executable, "-m", "conformance"]
    path = {"PYTHONPATH": str(ROOT / "tests/emulator")}
    bench.succeed(*command, "record", "hardware.xz", "--jobs=4", **path)
    return last_line(bench.succeed(*command, "compare", "hardware.xz", **path))


def program(source, bench):
    """The tests of the stand-in runtime, on the real one."""
    built = bench.scratch / source.stem
    bench.succeed("nvcc", "-std=c++17", "-arch=sm_80", source, "-o", built)
    bench.succeed(built)
    return "it passes on the real runtime too"


def worker_tests(bench):
    needs_module("pytest")
    tests = ROOT / "tests/core/test_cuda_devices.py"
    # GoogleTest need not be there.
    options = ["-q", "-p", "no:cacheprovider", "-k", "not gtest"]
    code, text = bench.run(sys.executable, "-m", "pytest", *options, tests)
    require(code == 0, last_line(text))
    return last_line(text)


def clean(target, cases):
    def check(bench):
        needs_its_gpu(bench, target)
        return bench.expect_nothing_new(target, cases)

    return check


def first():
    return [Check(LOAD_FAULTS, load_faults), Check(BUILD_TOY, clean(f"{TOY}:right", 300))]


def checks():
    programs = sorted(ROOT.glob("tests/emulator/cuda/*.cu"))
    faults = sorted(FAULTS.glob("*.fault"))
    return [
        Check("emulator.instructions", instructions),
        Check("worker", worker_tests),
        *(Check(f"cuda.{kernel}", clean(f"cuda.{kernel}", 2000)) for kernel in KERNELS),
        *(Check(f"emulator.{kernel}", partial(against_emulator, kernel)) for kernel in KERNELS),
        *(Check(f"emulator.{source.stem}", partial(program, source)) for source in programs),
        Check("verify", verify_patch, LOAD_FAULTS),
        Check("sticky_error", sticky_error, BUILD_TOY),
        Check(
            "memcheck", partial(sanitizer, "memcheck", "two_overruns", "out_of_bounds"), BUILD_TOY
        ),
        Check("racecheck", partial(sanitizer, "racecheck", "race", "race"), BUILD_TOY),
        *(Check(f"planted.{f.stem}", partial(planted, f), LOAD_FAULTS) for f in faults),
    ]
