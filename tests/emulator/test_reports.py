"""What the device reports, and where. In each body, `// here` marks the line to be named."""

import ctypes

import executor
import numpy as np
import pytest
from ptx import HEADER

# x and y hold 128 floats, for two blocks of 64 threads. %x, %y and %mine are a thread's own, and
# %next is its neighbour's in the tile. %one is true in thread 37 of block 1 alone.
KERNEL = """.const .align 4 .b8 constants[16];
.extern .shared .align 16 .b8 dynamic[];
.visible .entry _Z5scalePfS_(.param .u64 x, .param .u64 y) {
.reg .b64 %x, %y, %at; .reg .b32 %t, %i, %v, %w, %mine, %next; .reg .pred %one, %p;
.shared .align 16 .b8 tile[256]; .local .align 16 .b8 stack[16];
.loc 1 1 0
mov.u32 %t, %tid.x; mov.u32 %i, %ctaid.x; mad.lo.u32 %i, %i, 64, %t; setp.eq.u32 %one, %i, 101;
ld.param.u64 %x, [x]; mad.wide.u32 %x, %i, 4, %x; ld.param.u64 %y, [y]; mad.wide.u32 %y, %i, 4, %y;
mov.u32 %w, tile; mad.lo.u32 %mine, %t, 4, %w; xor.b32 %v, %t, 1; mad.lo.u32 %next, %v, 4, %w;
mov.u32 %v, 0;
BODY
st.global.u32 [%y], %v; ret; }
.file 1 "/src/scale.cu"
.file 2 "/cuda/include/cuda_fp16.hpp"
"""
NAME = "_Z5scalePfS_"
WRITE = "st.shared.u32 [%mine], %t;\n"
FAR = "xor.b32 %next, %mine, 128;"
USE_FIRST = "\nbar.sync 0; ld.shared.u32 %v, [tile];"
COPY = "cp.async.ca.shared.global [%mine], [%x], 4;"


def run(body, grid=2, block=64, kernel=KERNEL, x_role=executor.INPUT, **options):
    lines = [f".loc 1 {10 + index} 0\n{line}" for index, line in enumerate(body.splitlines())]
    x, y = (executor.aligned(np.ones(128, np.float32)) for _ in range(2))
    memory = {"x": (x, x_role), "y": (y, executor.OUTPUT)}
    text = HEADER + kernel.replace("BODY", "\n".join([*lines, ".loc 1 99 0"]))
    return executor.run(text, memory, grid, block, kernel=NAME, **options)


def assert_placed(fault, body, kind):
    lines = [10 + index for index, line in enumerate(body.splitlines()) if "// here" in line]
    assert (fault["kind"], fault["kernel"], fault["file"]) == (kind, "scale", "/src/scale.cu")
    assert fault["line"] in lines


@pytest.mark.parametrize(
    ("kind", "memory", "access"),
    [
        ("out_of_bounds", "x", "ld.global.u32 %v, [%x+108]"),
        ("out_of_bounds", "x", "ld.global.u8 %v, [%x+-405]"),
        ("out_of_bounds", "y", "st.u32 [%y+108], %v"),
        ("out_of_bounds", "y", "red.global.add.f32 [%y+108], %v"),
        ("out_of_bounds", "x", "cp.async.ca.shared.global [%mine], [%x+108], 4"),
        ("out_of_bounds", None, "ld.global.u32 %v, [0]"),
        ("out_of_bounds", None, "st.shared.u32 [%mine+108], %v"),
        ("out_of_bounds", None, "ld.shared.u32 %v, [dynamic+16]"),
        ("out_of_bounds", None, "cp.async.ca.shared.global [%mine+1024], [%x], 4"),
        ("out_of_bounds", None, "st.local.u32 [stack+16], %v"),
        ("out_of_bounds", None, "ld.const.u32 %v, [constants+16]"),
        ("misaligned", None, "ld.global.v2.u32 {%v, %w}, [%x]"),
        ("misaligned", None, "st.global.u16 [%y+1], %v"),
        ("misaligned", None, "st.shared.v4.u32 [%mine+4], {%v, %v, %v, %v}"),
        ("misaligned", None, "ld.local.u64 %at, [stack+4]"),
        ("misaligned", None, "atom.global.add.u64 %at, [%y], 1"),
        ("misaligned", None, "cp.async.cg.shared.global [tile], [%x], 16"),
        ("trap", None, "trap"),
    ],
)
def test_one_threads_fault_is_placed(kind, memory, access):
    body = f"mov.u32 %w, 0;\n@%one {access}; // here\ncp.async.wait_all;"
    fault = run(body, shared=16)["fault"]
    assert_placed(fault, body, kind)
    assert (fault["block"], fault["thread"]) == ([1, 0, 0], [37, 0, 0])
    assert memory is None or fault["memory"] == memory


@pytest.mark.parametrize(
    "body",
    [
        WRITE + FAR + "ld.shared.u32 %v, [%next];",
        "and.b32 %w, %t, 1; setp.eq.u32 %p, %w, 0; @%p bra EVEN;\n"
        + WRITE
        + "bra END;\nEVEN: ld.shared.u32 %v, [%next];\nEND:",
        WRITE + "bar.warp.sync -1;" + FAR + "ld.shared.u32 %v, [%next];",
        WRITE + "bar.sync 0;" + FAR + "ld.shared.u32 %v, [%next];\nst.shared.u32 [%mine], -1;",
        "st.shared.u32 [tile], %t;" + USE_FIRST,
        "setp.eq.u32 %p, %t, 0; @%p st.shared.u32 [tile], 0;\nred.shared.add.u32 [tile], 1;"
        + USE_FIRST,
        COPY + "cp.async.commit_group; bar.sync 0;\nld.shared.u32 %v, [%mine];",
        COPY + "cp.async.commit_group; cp.async.wait_group 1;\nld.shared.u32 %v, [%mine];",
        COPY + "cp.async.wait_group 0;\nld.shared.u32 %v, [%mine];",
        COPY + "cp.async.wait_all;\n" + FAR + "ld.shared.u32 %v, [%next];",
    ],
)
def test_a_race_is_placed_at_one_of_its_accesses(body):
    (fault,) = run(body)["races"]
    marked = f"{body}\n".replace("\n", "// here\n")
    assert_placed(fault, marked, "race")
    assert fault["block"] == [0, 0, 0]


@pytest.mark.parametrize(
    "body",
    [
        "ld.global.u32 %v, [%x]; @%one ld.global.u32 %v, [%x+104];",
        "setp.eq.u32 %p, %i, 500; @%p ld.global.u32 %v, [%x+100001];",
        WRITE + "ld.shared.u32 %v, [%mine];",
        WRITE + "ld.shared.u32 %v, [%next];",  # a converged warp runs in step
        WRITE + "bar.sync 0;" + FAR + "ld.shared.u32 %v, [%next]; ld.shared.u32 %v, [tile];",
        WRITE + "bar.warp.sync -1; ld.shared.u32 %v, [%next]; bar.warp.sync -1;" + WRITE,
        WRITE + "bar.sync 0; red.shared.add.u32 [tile], 1; bar.sync 0; ld.shared.u32 %v, [tile];",
        "mov.u32 %w, tile; add.u32 %w, %w, %t; st.shared.u8 [%w], %t; ld.shared.u8 %v, [%w];",
        "st.shared.u32 [tile], 7; bar.sync 0; ld.shared.u32 %v, [tile];",
        COPY
        + "cp.async.wait_all; ld.shared.u32 %v, [%mine]; bar.sync 0; ld.shared.u32 %v, [%next];",
        # Uninitialised data that is loaded and then not used.
        "ld.shared.u32 %w, [%mine]; add.f32 %w, %w, %w;",
        "ld.shared.u32 %w, [%mine]; setp.lt.u32 %p, %t, 64; selp.b32 %v, %t, %w, %p;",
        "ld.local.u32 %v, [stack]; st.global.u32 [%y], %v; mov.u32 %v, 1;",
        "mov.u32 %v, %t; setp.ne.u32 %p, %t, 5; @!%p ld.shared.u32 %v, [tile];"
        "shfl.sync.idx.b32 %v, %v, 4, 31, -1;",
    ],
)
def test_a_look_alike_is_not_reported(body):
    report = run(body)
    assert not {"fault", "races", "harmless_races", "uninitialised", "unsupported"} & set(report), (
        report
    )
    assert report["counts"]["launches"] == 1


@pytest.mark.parametrize(
    "body",
    [
        "@%one ld.shared.u32 %v, [%mine]; // here\nadd.f32 %v, %v, 0f3F800000;",
        "@%one ld.local.u32 %v, [stack+4]; // here\nshfl.sync.bfly.b32 %v, %v, 1, 31, -1;",
        "@%one ld.global.u32 %v, [%y]; // here\nadd.f32 %v, %v, %v;",
        "@%one ld.global.u32 %v, [%x]; // here\nst.shared.u32 [%mine], %v; bar.sync 0;\n"
        "ld.shared.u32 %v, [%next];",
    ],
)
def test_uninitialised_data_in_an_output_is_placed_where_it_was_read(body):
    report = run(body, x_role=executor.SCRATCH)
    assert "fault" not in report
    assert_placed(report["uninitialised"], body, "uninitialised")
    assert report["uninitialised"]["thread"] == [37, 0, 0]


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (
            "barrier_divergence",
            "@%one bra OTHER;\nbar.sync 0; // here\nbra END;\nOTHER: bar.sync 1; // here\nEND:",
        ),
        ("barrier_divergence", "@%one bra END;\nbar.sync 0; // here\nEND: bar.sync 0; // here"),
        ("barrier_divergence", "shr.u32 %w, %t, 5;\nbar.sync %w, 64; // here"),
        ("endless_loop", "AGAIN: @%one bra AGAIN; // here"),
        (
            "endless_loop",
            "AGAIN: ld.volatile.global.u32 %v, [%x]; setp.ne.u32 %p, %v, 0; @%p bra AGAIN; // here",
        ),
    ],
)
def test_a_kernel_that_cannot_finish_is_placed(kind, body):
    assert_placed(run(body, warp_budget=20_000)["fault"], body, kind)


@pytest.mark.parametrize(
    "launch",
    [
        {"grid": 0},
        {"grid": (1, 65536)},
        {"grid": 2**31},
        {"block": (32, 33)},
        {"block": (1, 1, 65)},
        {"shared": 163 * 1024},
        {"kernel": KERNEL.replace(") {", ") .maxntid 32, 1, 1 {")},
        {"kernel": KERNEL.replace(") {", ") .reqntid 128 {")},
    ],
)
def test_a_launch_beyond_an_a100s_limits_is_invalid(launch):
    report = run("", **launch)
    assert (report["fault"]["kind"], report["fault"]["kernel"]) == ("invalid_launch", "scale")
    assert report["counts"]["warp_instructions"] == 0


def test_a_fault_in_an_inlined_header_is_placed_at_its_caller():
    inlined = ".loc 2 500 3, function_name $L__info_string0, inlined_at 1 10 0\n"
    fault = run("BODY", kernel=KERNEL.replace("BODY", f".loc 1 10 0\n{inlined}trap;"))["fault"]
    assert (fault["file"], fault["line"]) == ("/src/scale.cu", 10)


def test_an_unsupported_instruction_is_named_and_not_blamed_on_the_kernel():
    report = run("mov.u32 %v, 1;\ntex.1d.v4.u32.s32 {%v, %v, %v, %v}, [%at, {%t}];")
    assert "fault" not in report
    assert "tex.1d" in report["unsupported"]
    assert "scale.cu:11" in report["unsupported"]


@pytest.mark.parametrize(
    "body",
    [
        "add.u32 %v, %v;",
        "add.u32 %v, %v, %undeclared;",
        "add.q7 %v, %v, %v;",
        "add.strange.u32 %v, %v, %v;",
        "add.u32 %v, %v.b1, %v;",
        "bra NOWHERE;",
        "ld.global.v4.u32 {%v, %w}, [%x];",
        "ld.global.u32 %v, [%x;",
        "call missing;",
        "{ { {",
        '.pragma "never closed',
        "\xe9\x01 %v;",
    ],
)
def test_malformed_ptx_is_refused(body):
    report = run(body)
    assert "fault" not in report
    assert report["unsupported"]


def test_a_report_is_json_whatever_a_files_name():
    text = (HEADER + KERNEL.replace("BODY", "trap;")).encode().replace(b"src", b"\xff\t\xc3\xa9")
    memory = {name: (executor.aligned(np.ones(1)), executor.INPUT) for name in "xy"}
    fault = executor.run(text, memory, kernel=NAME)["fault"]
    assert fault["file"] == "/\ufffd\t\xe9/scale.cu"


def test_a_missing_kernel_is_named():
    assert "absent" in executor.run(HEADER, {}, kernel="absent")["unsupported"]


def test_counts_lines_and_coverage():
    counters = (ctypes.c_uint8 * 4096)()
    body = "setp.eq.u32 %p, %i, 500; @!%p bra END;\nmov.u32 %v, 1;\nEND: " + WRITE
    report = run(body, scope=b"new", counters=ctypes.addressof(counters), counter_count=4096)
    assert report["lines"] == [
        {"file": "/src/scale.cu", "code": [1, 10, 11, 12, 99], "reached": [1, 10, 12, 99]}
    ]
    assert report["counts"]["global_accesses"] == report["counts"]["shared_accesses"] == 4
    assert report["device"] == {"name": "emulated A100", "arch": "sm_80"}
    assert any(counters)


@pytest.mark.parametrize(("blocks", "kind"), [(108 * 3, None), (108 * 3 + 1, "endless_loop")])
def test_blocks_can_wait_for_each_other_only_if_all_fit_on_the_device(blocks, kind):
    # Four times 41 KB would fill a multiprocessor, but each block also takes a reserved kilobyte.
    text = f""".visible .entry k(.param .u64 count) {{
        .reg .b64 %at; .reg .b32 %seen; .reg .pred %p;
        ld.param.u64 %at, [count]; atom.global.add.u32 %seen, [%at], 1;
        WAIT: ld.volatile.global.u32 %seen, [%at]; setp.lt.u32 %p, %seen, {blocks}; @%p bra WAIT;
        ret; }}"""
    memory = {"count": (executor.aligned([0], np.uint32), executor.INPUT)}
    report = executor.run(HEADER + text, memory, blocks, 1, shared=41 * 1024)
    assert "unsupported" not in report
    assert report.get("fault", {}).get("kind") == kind


def test_a_long_kernel_gives_heartbeats():
    beats = []
    heartbeat = ctypes.CFUNCTYPE(None)(lambda: beats.append(1))
    run("AGAIN: bra AGAIN;", warp_budget=10_000_000, heartbeat=heartbeat)
    assert beats


@pytest.mark.parametrize("writer", [0, 32])
def test_a_race_is_put_at_its_write_whichever_warp_runs_first(writer):
    body = f"""setp.eq.u32 %p, %t, {writer}; @%p st.shared.u32 [tile], 7; // here
        setp.eq.u32 %p, %t, {32 - writer}; @%p ld.shared.u32 %v, [tile];"""
    (fault,) = run(body)["races"]
    assert_placed(fault, body, "race")
    assert fault["thread"] == [writer, 0, 0]
    assert f"thread ({32 - writer},0,0) at scale.cu:11 read" in fault["message"]


def sum_of_squares(first):
    """Of `first` / 7 in lane 0 and 3 / 7 in lane 16, into %v. The first step is fused."""
    steps = "".join(
        f"shfl.sync.bfly.b32 %w, %v, {gap}, 31, -1; add.f32 %v, %v, %w;" for gap in (8, 4, 2, 1)
    )
    return f"""and.b32 %w, %t, 31; setp.eq.u32 %p, %w, 16; selp.u32 %i, 3, 0, %p;
        setp.eq.u32 %p, %w, 0; selp.u32 %i, {first}, %i, %p;
        cvt.rn.f32.u32 %i, %i; div.rn.f32 %i, %i, 0f40E00000; mul.rn.f32 %v, %i, %i;
        shfl.sync.bfly.b32 %w, %v, 16, 31, -1; fma.rn.f32 %v, %i, %i, %w; {steps}\n"""


def test_all_lanes_may_store_a_total_that_each_has_rounded_in_its_own_way():
    # This one stops only if a lane's total differs from that of the lane 16 away.
    probe = "shfl.sync.bfly.b32 %w, %v, 16, 31, -1; setp.ne.u32 %p, %v, %w; @%p trap;"
    uneven = [n for n in range(1, 20) if "fault" in run(sum_of_squares(n) + probe)]
    assert uneven
    for first in uneven:
        report = run(sum_of_squares(first) + "mov.b32 %w, %v; st.shared.u32 [tile], %w;")
        assert not {"fault", "races", "harmless_races", "unsupported"} & set(report), report


@pytest.mark.parametrize(
    ("body", "block"),
    [
        (sum_of_squares(1) + "st.shared.u32 [tile], %i; // here", 32),
        (sum_of_squares(1) + "mul.f32 %v, %v, %i; st.shared.u32 [tile], %v; // here", 32),
        (sum_of_squares("%t") + "st.shared.u32 [tile], %v; // here", 64),
        ("shfl.sync.bfly.b32 %v, %t, 1, 31, -1; st.shared.u32 [tile], %v; // here", 32),
    ],
    ids=["a term", "a lane's own multiple", "the totals of two warps", "nothing is combined"],
)
def test_other_values_of_a_reduction_race_for_one_place(body, block):
    assert_placed(run(body + USE_FIRST, block=block)["races"][0], body, "race")


def test_each_variable_has_one_race_and_a_later_fault_is_still_seen():
    body = "st.shared.u32 [tile], %t; st.shared.u32 [dynamic], %t;\n" * 2 + "@%one trap; // here"
    report = run(body, shared=16)
    assert [race["memory"] for race in report["races"]] == ["tile", "dynamic"]
    assert_placed(report["fault"], body, "trap")


ASSERTION = "{ .param .b64 text; st.param.b64 [text], 0; call __assertfail, (text); }"


@pytest.mark.parametrize(("body", "code"), [(ASSERTION, 710), ("trap;", 719)])
def test_an_assertion_is_a_trap_with_an_error_code_of_its_own(body, code):
    report = run(body, kernel=".extern .func __assertfail(.param .b64 text);\n" + KERNEL)
    assert report["fault"]["kind"] == "trap"
    assert executor.library().cudaDeviceSynchronize() == code
