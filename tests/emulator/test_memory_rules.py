"""Rules of a GPU's memory that plain bounds and alignment do not give."""

import ctypes

import executor
import numpy as np
import pytest
from ptx import HEADER, vector


def run(body, before="", array=None, **options):
    array = executor.aligned(np.zeros(1024, np.uint32)) if array is None else array
    text = f"""{before} .visible .entry k(.param .u64 x) {{
        .reg .b64 %x; .reg .b32 %r<9>; .reg .pred %p; ld.param.u64 %x, [x]; {body} ret; }}"""
    report = executor.run(HEADER + text, {"x": (array, executor.UNKNOWN)}, **options)
    assert "unsupported" not in report, report
    return report


def shared(name, alignment, size):
    return f".shared .align {alignment} .b8 {name}[{size}];"


# The offsets are those in the machine code of ptxas 13.0 for sm_80.
@pytest.mark.parametrize(
    ("before", "inside", "offsets"),
    [
        ("", shared("a", 4, 12) + shared("b", 4, 512), {"a": 0, "b": 12}),
        ("", shared("a", 4, 12) + shared("b", 16, 32), {"b": 16, "a": 0}),
        ("", shared("a", 1, 3) + shared("b", 2, 6), {"a": 0, "b": 4}),
        ("", shared("a", 4, 20) + shared("unused", 4, 8) + shared("b", 4, 4), {"a": 0, "b": 20}),
        (shared("b", 4, 12), shared("a", 4, 20), {"b": 20, "a": 0}),
        (".visible " + shared("b", 4, 12), shared("a", 4, 20), {"a": 12, "b": 0}),
        (".extern " + shared("b", 4, ""), shared("a", 4, 12), {"b": 16, "a": 0}),
        (".extern " + shared("b", 64, ""), shared("a", 4, 12), {"b": 64, "a": 0}),
    ],
)
def test_shared_variables_are_aligned_as_ptxas_packs_them(before, inside, offsets):
    x = executor.aligned(np.zeros(2, np.uint32))
    stores = "".join(
        f"mov.u32 %r0, {name}; st.global.u32 [%x+{4 * i}], %r0;" for i, name in enumerate(offsets)
    )
    run(inside + stores, before, array=x)
    assert list(x % 1024) == list(offsets.values())


@pytest.mark.parametrize(
    ("size", "access", "kind"),
    [
        (12, "ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [b];", "misaligned"),
        (16, "ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [b];", None),
        (12, "ld.shared.u32 %r0, [b+60];", None),
        (12, "ld.shared.u32 %r0, [b+64];", "out_of_bounds"),
        (12, "ld.shared.u32 %r0, [b+-4];", "out_of_bounds"),
    ],
)
def test_a_packed_variable_keeps_its_own_bounds(size, access, kind):
    body = shared("a", 4, size) + shared("b", 4, 64) + "st.shared.u32 [a], 1;" + access
    assert run(body).get("fault", {}).get("kind") == kind


LOAD = f"wmma.load.a.sync.aligned.row.m16n16k16.global.f16 {vector('r', 8)}, [%x+OFFSET], STRIDE;"
STORE = f"wmma.store.d.sync.aligned.col.m16n16k16.global.f32 [%x+OFFSET], {vector('r', 8)}, STRIDE;"


@pytest.mark.parametrize(
    ("access", "offset", "stride", "complaint"),
    [
        (LOAD, 32, 24, None),
        (LOAD, 0, 17, "a stride of 17 elements"),
        (LOAD, 0, 20, "a stride of 20 elements"),
        (LOAD, 8, 16, "8 bytes past a multiple of 32"),
        (STORE, 32, 20, None),
        (STORE, 0, 18, "a stride of 18 elements"),
        (STORE, 4, 16, "4 bytes past a multiple of 32"),
    ],
)
def test_wmma_needs_an_aligned_matrix_and_stride(access, offset, stride, complaint):
    fault = run(access.replace("OFFSET", str(offset)).replace("STRIDE", str(stride))).get("fault")
    assert (fault and fault["kind"]) == (complaint and "misaligned")
    assert not complaint or complaint in fault["message"]


def swap(offset, flipped):
    return f"""ld.global.u32 %r0, [%x+{offset}]; mov.u32 %r1, %r0;
        AGAIN: xor.b32 %r2, %r1, {flipped}; atom.global.cas.b32 %r3, [%x+{offset}], %r1, %r2;
        setp.ne.u32 %p, %r3, %r1; mov.u32 %r1, %r3; @%p bra AGAIN;"""


@pytest.mark.parametrize(
    ("first", "body", "expected"),
    [
        (0, swap(4, 0x0001), [0, 0, 1, 0]),
        (1, swap(-2, 0x10000), [0, 1, 0, 0]),
        (0, swap(4, 0x10000), None),
        (1, swap(-2, 0x0001), None),
        (0, swap(8, 0), None),
        (0, "ld.global.u32 %r5, [%x+4];" + swap(0, 1), None),
        (0, "red.global.add.u32 [%x+4], 1;", None),
    ],
)
def test_a_swap_may_reach_outside_a_tensor_if_it_keeps_those_bytes(first, body, expected):
    halves = executor.aligned(np.zeros(4, np.uint16))
    report = run(body, array=halves[first : first + 3], block=1)
    assert report.get("fault", {}).get("kind") == (None if expected else "out_of_bounds")
    assert not expected or list(halves) == expected


def test_the_load_before_a_swap_does_not_race_with_other_swaps():
    start = "mov.u32 %r4, %tid.x; st.shared.u32 [s], 0; bar.sync 0;"
    loop = swap(0, "%r4").replace("global", "shared").replace("%x", "s").replace("xor.b", "add.u")
    report = run(shared("s", 4, 4) + start + loop, block=64)
    assert not {"fault", "races", "harmless_races"} & set(report), report


@pytest.mark.parametrize("argument", ["host", "device", "freed"])
def test_only_an_argument_that_points_to_host_memory_is_called_a_host_pointer(argument):
    executor.begin()
    library, one = executor.library(), (ctypes.c_uint32 * 3)(1, 1, 1)
    host, pointer = np.zeros(128, np.uint8), ctypes.c_uint64(0)
    assert library.cudaMalloc(ctypes.byref(pointer), ctypes.c_size_t(128)) == 0
    # From the device's pointer, a wild index leads into the host's memory.
    index = host.ctypes.data - pointer.value if argument == "device" else 64
    if argument != "device":
        assert library.cudaFree(pointer) == 0
    if argument == "host":
        pointer.value = host.ctypes.data
    text = f""".visible .entry k(.param .u64 x) {{ .reg .b64 %x; .reg .b32 %v;
        ld.param.u64 %x, [x]; add.s64 %x, %x, {index}; ld.global.u8 %v, [%x]; ret; }}"""
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(pointer))
    library.kfemu_launch(library.kfemu_load((HEADER + text).encode()), b"k", one, one, 0, arguments)
    fault = executor.end()["fault"]
    assert fault["kind"] == "out_of_bounds"
    assert ("host pointer" in fault["message"]) == (argument == "host")
