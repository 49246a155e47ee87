"""What differs between the emulated GPUs, but for Hopper's asynchronous instructions."""

import numpy as np
import pytest
from conformance import tensor_cores
from executor import run, run_form
from ptx import HEADER, instruction
from tables import check, threads

GPUS = [
    ("sm_80", "A100", 108, 163),
    ("sm_89", "L40S", 142, 99),
    ("sm_90", "H100", 132, 227),
    ("sm_100", "B200", 148, 227),
]


@pytest.mark.parametrize(("arch", "name", "multiprocessors", "shared_kib"), GPUS)
def test_each_gpu_has_its_own_limits(arch, name, multiprocessors, shared_kib):
    assert set(threads("mov.u32 %d0, %nsmid;", arch=arch)) == {multiprocessors}
    idle = HEADER + ".entry k() { ret; }"
    fits, overflows = (run(idle, {}, shared=shared_kib * 1024 + more, arch=arch) for more in (0, 1))
    assert (fits["device"]["name"], "fault" in fits) == (f"emulated {name}", False)
    assert f"the limit is {shared_kib * 1024}" in overflows["fault"]["message"]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (".entry k() .blocksareclusters { ret; }", "the directive .blocksareclusters, on k"),
        (".global .novel .b32 x; .entry k() { ret; }", "the directive .novel"),
        (".entry k() { tcgen05.fence::before_thread_sync; }", "it is sm_100's own"),
        (".entry k() .maxnreg 32 .minnctapersm 2 { ret; }", ""),
    ],
)
def test_nothing_is_dropped_silently(text, wanted):
    unsupported = run(HEADER + text, {}, arch="sm_100").get("unsupported", "")
    assert wanted in unsupported
    assert bool(wanted) == bool(unsupported)


def test_an_empty_kernel_for_a_later_gpu_is_not_taken_for_this_ones():
    empty = ".version 8.8\n.target sm_120\n.address_size 64\n.entry k() { ret; }"
    assert "is for sm_120 and is empty" in run(empty, {}, arch="sm_90")["unsupported"]


@pytest.mark.parametrize(
    ("opcode", "outputs", "inputs", "given", "wanted"),
    [
        ("cvt.rn.satfinite.e4m3x2.f32", "b16", "f32 f32", "inf -2^-9", "#7e81"),
        ("cvt.rn.satfinite.relu.e5m2x2.f32", "b16", "f32 f32", "-1 nan", "#007f"),
        ("cvt.rn.satfinite.e2m1x2.f32", "b16", "f32 f32", "2.5 -5", "#4e"),
        ("cvt.rn.relu.f16x2.e4m3x2", "f16x2", "b16", "#b87e", "448:0"),
        ("cvt.rp.ue8m0x2.bf16x2", "b16", "bf16x2", "1:3", "#817f"),
        ("cvt.rn.tf32.f32", "f32", "f32", "1+2^-11", "1"),
        ("cvt.rz.tf32.f32", "f32", "f32", "2-ulp", "2-2^-10"),
        ("max.f32", "f32", "f32 f32 f32", "1 nan 3", "3"),
        (
            "add.rp.f32x2",
            "b64",
            "b64 b64",
            "#3f80000040000000 #140000000",
            "#3f80000140800000",
        ),
    ],
)
def test_an_instruction(opcode, outputs, inputs, given, wanted):
    check(instruction(opcode, outputs, inputs), given.split(), [wanted], arch="sm_100")


def record(folder, factors, start, result):
    """One sum of E4M3 products, as the public recordings hold it."""
    folder.mkdir(parents=True)
    lines = {"a_": (factors, "08x"), "b_": (factors, "08x"), "c_": ([start], "032b")}
    for name, (values, form) in {**lines, "d_fp32": ([result], "032b")}.items():
        bits = np.array(values, np.float32).view(np.uint32)
        (folder / f"{name}.txt").write_text(" ".join(format(word, form) for word in bits) + "\n")


@pytest.mark.parametrize(
    ("gpu", "result", "agrees"),
    [
        ("Ada", 2 + 2**-12, True),  # 13 bits below the largest product
        ("Ada", 2 + 2**-12 + 2**-14, False),
        ("B200", 2 + 2**-12 + 2**-14, True),
    ],
)
def test_recordings_of_fp8_sums_are_compared(tmp_path, gpu, result, agrees):
    record(tmp_path / gpu / "E4M3", [1, 2**-6, 2**-7] + [0] * 29, 1, result)
    assert tensor_cores.compare(tmp_path) == agrees


def test_a_folder_with_no_recordings_does_not_pass(tmp_path):
    assert not tensor_cores.compare(tmp_path)


def test_an_a100_has_no_fp8_products():
    form = tensor_cores.product("e4m3", 8, "f32", is_wgmma=False)
    _, report = run_form(form, np.zeros((32, 10)))
    assert "mma in FP8 on sm_80 (it needs --arch sm_89)" in report["unsupported"]
