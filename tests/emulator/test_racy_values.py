"""A race is a finding if its value can reach an output, an address or a branch."""

import ctypes

import executor
import numpy as np
import pytest
from ptx import HEADER
from test_reports import COPY, KERNEL, NAME, USE_FIRST, WRITE, assert_placed, run

# The tile holds zeros, %p is false, and %one is true in the first warp.
START = """st.shared.u32 [%mine], 0; bar.sync 0; setp.eq.u32 %p, %t, 99; setp.lt.u32 %one, %t, 32;
"""
either_order = pytest.mark.parametrize("first", ["%one", "!%one"])


def second(first):
    return "%one" if first.startswith("!") else "!%one"


def racy_read(writer):
    """Leaves a racy 0 or 4 in %w of one warp, and a plain 0 in the other's."""
    return f"""{START} mov.u32 %w, 0; @{writer} st.shared.u32 [tile], 4; // here
        @{second(writer)} ld.shared.u32 %w, [tile];\n"""


def verdict(report):
    assert not {"fault", "unsupported"} & set(report), report
    return [key for key in ("races", "harmless_races") for _ in report.get(key, [])]


@either_order
@pytest.mark.parametrize(
    ("use", "reached"),
    [
        ("add.u32 %v, %w, 1;", "y"),
        ("selp.u32 %v, 1, %w, %p;", "y"),
        ("and.b32 %v, %w, 4;", "y"),
        ("and.b32 %v, %w, %w;", "y"),
        ("setp.eq.u32 %p, %w, 99; selp.u32 %v, 1, 2, %p;", "y"),
        ("setp.eq.u32 %p, %w, 99; @%p mov.u32 %v, 1;", "y"),
        ("setp.eq.u32 %p, %w, 99; vote.sync.ballot.b32 %v, %p, -1;", "y"),
        ("shfl.sync.bfly.b32 %v, %w, 1, 31, -1;", "y"),
        ("st.local.u32 [stack], %w; ld.local.u32 %v, [stack];", "y"),
        ("bar.sync 0; st.shared.u32 [%mine], %w; bar.sync 0; ld.shared.u32 %v, [%next];", "y"),
        ("red.global.add.u32 [%x], %w;", "x"),
        ("cvt.u64.u32 %at, %w; sub.u64 %at, %at, %at; add.u64 %x, %x, %at; ld.u32 %w, [%x];", "an"),
        ("cp.async.ca.shared.global [dynamic], [%x], 4, %w;", "an address"),
        ("setp.eq.u32 %p, %w, 99; @%p ld.global.u32 %w, [%x];", "the condition"),
        ("setp.eq.u32 %p, %w, 99; @%p bra END; END:", "a branch"),
        ("setp.eq.u32 %p, %w, 99; @%p exit;", "a branch"),
        ("shfl.sync.idx.b32 %w, %t, %w, 31, -1;", "an operand"),
        ("shr.u32 %w, %w, 8; bar.sync %w;", "an operand"),
    ],
)
def test_a_racy_value_that_is_used_is_a_finding_whichever_warp_runs_first(first, use, reached):
    body = racy_read(first) + use
    race = next(race for race in run(body, shared=16)["races"] if race["memory"] == "tile")
    assert_placed(race, body, "race")
    assert f"the racy value reaches {reached}" in race["message"]


@either_order
@pytest.mark.parametrize(
    "use",
    [
        "mul.f32 %w, %w, %w;",
        "selp.u32 %v, %w, 1, %p;",
        "mov.u32 %v, %w; mov.u32 %v, 1;",
        "and.b32 %v, %w, %v;",
        "or.b32 %v, -1, %w;",
        "@%p st.global.u32 [%y], %w;",
        "setp.eq.u32 %one, %w, 0; and.pred %p, %p, %one; @%p bra END; END:",
        "setp.eq.or.u32 %p, %w, 0, !%p; @%p st.global.u32 [%y], 1;",
        "bar.sync 0; st.shared.u32 [%mine], %w;" + WRITE + "ld.shared.u32 %v, [%mine];",
        "bar.sync 0; ld.shared.u32 %v, [tile];",
        "ld.shared.u32 %v, [tile+4];",
        "ld.local.u32 %v, [stack];",  # uninitialised, and not racy
    ],
)
def test_a_racy_value_that_is_dropped_is_only_listed(first, use):
    body = racy_read(first) + use
    report = run(body)
    assert verdict(report) == ["harmless_races"]
    assert_placed(report["harmless_races"][0], body, "race")


@either_order
@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ("", "races"),
        ("@FIRST st.shared.u32 [tile], 3;", "races"),
        ("bar.sync 0; @FIRST st.shared.u8 [tile+1], 3;", "races"),
        ("bar.sync 0; @FIRST st.shared.u32 [tile], 3;", "harmless_races"),
        ("bar.sync 0; @FIRST st.shared.u32 [tile], 2;", "harmless_races"),
    ],
)
def test_what_two_writes_leave_is_racy_until_it_is_overwritten_in_order(first, then, expected):
    writes = f"@{first} st.shared.u32 [tile], 1; @{second(first)} st.shared.u32 [tile], 2;"
    assert verdict(run(START + writes + then.replace("FIRST", first) + USE_FIRST)) == [expected]


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ("ld.shared.u32 %w, [%mine]; cp.async.wait_all;", "harmless_races"),
        (WRITE + "cp.async.wait_all;", "races"),
        (WRITE + "bar.sync 0; st.shared.u32 [%mine], 7;", "races"),
        (WRITE + "cp.async.wait_all; st.shared.u32 [%mine], 7;", "harmless_races"),
    ],
)
def test_a_copy_may_land_at_any_time_before_its_wait(then, expected):
    assert verdict(run(COPY + then + "ld.shared.u32 %v, [%mine];")) == [expected]


def test_a_harmless_race_does_not_hide_another_on_its_variable():
    body = racy_read("%one").replace("// here", "") + "bar.sync 0;\n"
    body += "@%one ld.shared.u32 %v, [tile+8];\n@!%one st.shared.u32 [tile+8], 1; // here"
    report = run(body)
    assert verdict(report) == ["races"]
    assert_placed(report["races"][0], body, "race")


def test_each_variable_has_its_own_verdict():
    report = run("st.shared.u32 [dynamic], %t; st.shared.u32 [tile], %t;" + USE_FIRST, shared=16)
    found = [race["memory"] for key in ("races", "harmless_races") for race in report[key]]
    assert found == ["tile", "dynamic"]


def test_a_race_that_matters_only_in_a_later_block_is_a_finding():
    report = run(racy_read("!%one") + "setp.ge.u32 %p, %i, 64; @%p mov.u32 %v, %w;")
    assert verdict(report) == ["races"]
    assert report["races"][0]["block"] == [1, 0, 0]


def run_on(x, body, launches=1):
    y = executor.aligned(np.zeros(128, np.uint32))
    executor.begin()
    executor.add_memory("x", x, executor.INPUT)
    executor.add_memory("y", y, executor.OUTPUT)
    library = executor.library()
    module = library.kfemu_load((HEADER + KERNEL.replace("BODY", body)).encode())
    pointers = [ctypes.c_uint64(array.ctypes.data) for array in (x, y)]
    arguments = (ctypes.c_void_p * 2)(*map(ctypes.addressof, pointers))
    grid, block = ((ctypes.c_uint32 * 3)(size, 1, 1) for size in (2, 64))
    for _ in range(launches):
        library.kfemu_launch(module, NAME.encode(), grid, block, 0, arguments)
    return y, executor.end()


@pytest.mark.parametrize(
    "count",
    [
        "ld.global.u32 %v, [%x]; add.u32 %i, %v, 1; st.global.u32 [%x], %i;",
        "atom.global.add.u32 %v, [%x], 1;",
    ],
)
@pytest.mark.parametrize(("used_at", "expected"), [(299, "races"), (300, "harmless_races")])
def test_following_a_race_leaves_memory_as_one_run_does_in_any_number_of_launches(
    count, used_at, expected
):
    x = executor.aligned(np.zeros(128, np.uint32))
    use = f"setp.eq.u32 %p, %v, {used_at}; @%p add.u32 %v, %v, %w;"
    _, report = run_on(x, racy_read("!%one") + count + use, launches=300)
    assert verdict(report) == [expected]
    assert (x == 300).all()
    assert report["counts"]["launches"] == 300


@pytest.mark.parametrize(
    ("use", "expected"), [("", "harmless_races"), ("mov.u32 %v, %w;", "races")]
)
def test_blocks_that_wait_for_each_other_are_followed_together(use, expected):
    meet = """ld.param.u64 %at, [x]; red.global.add.u32 [%at], 1;
        WAIT: ld.volatile.global.u32 %v, [%at]; setp.lt.u32 %p, %v, 128; @%p bra WAIT;"""
    x = executor.aligned(np.zeros(128, np.uint32))
    y, report = run_on(x, racy_read("!%one") + meet + use)
    assert verdict(report) == [expected]
    assert x[0] == 128
    assert use or (y == 128).all()
