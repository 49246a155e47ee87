"""Races in global memory. y has a word for each thread, and then some for flags."""

import numpy as np
import pytest
from listing import Listing, assert_clean, assert_found, faults_of

REGISTERS = ".reg .b32 %i, %unused; .reg .b64 %mine; .reg .pred %leads, %inner;"
START = """mov.u32 %w, %ntid.x; mad.lo.u32 %i, %block, %w, %t; mad.wide.u32 %mine, %i, 4, %y;
    add.u32 %v, %i, 1; setp.eq.u32 %leads, %block, 0; setp.lt.u32 %inner, %i, 255; """
LAST_BLOCK_SUMS = """st.global.b32 [%mine], %v; // write
    bar.sync 0; @!%first ret; membar.gl; atom.global.add.u32 %w, [%x], 1;
    setp.ne.u32 %p, %w, 3; @%p ret; ld.global.b32 %v, [%y+4]; st.global.b32 [%y+1024], %v;"""
READS_FIRST = """st.b32 [%mine], %v; // write
    ld.b32 %v, [%y]; @!%first st.b32 [%mine], %v;"""
LOCK = """@!%first ret;
    LOCK: atom.global.cas.b32 %w, [%x], 0, 1; setp.ne.u32 %p, %w, 0; @%p bra LOCK;
    ld.global.b32 %w, [%x+4]; add.u32 %w, %w, %v; st.global.b32 [%x+4], %w; // write
    membar.gl; st.global.b32 [%x], 0;"""


def run(body, edits=(), grid=4):
    listing = Listing(REGISTERS, START + body)
    memory = np.zeros(2, np.uint32), np.zeros(260, np.uint32)
    return listing, *listing.run(*memory, edits, "sm_80", grid=grid, block=256 // grid)


@pytest.mark.parametrize("grid", [1, 2, 4])
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("@%inner st.global.b32 [%y], %v; // write", "wrote with no"),
        (READS_FIRST, "read with"),
        ("ld.global.b32 %w, [%mine+4];\nadd.u32 %v, %v, %w; st.b32 [%mine], %v; // write", "read"),
        (
            "setp.eq.u32 %p, %i, 0; @%p st.b32 [%y], 0; // write\natom.add.u32 %unused, [%y], %v;",
            "wrote with no",
        ),
        ("red.add.u32 [%y], 1; // write\nld.b32 %v, [%y]; st.b32 [%mine+4], %v;", "read with no"),
    ],
    ids=["two writes", "read after", "read before", "total cleared", "total read"],
)
def test_a_race_is_found_at_its_write(body, words, grid):
    listing, _, report = run(body, grid=grid)
    assert_found(report, [listing.line("write")], words)
    assert faults_of(report)[0]["memory"] == "y"


def test_a_barrier_orders_a_block_and_not_a_grid():
    body = READS_FIRST.replace("ld.b32", "bar.sync 0; ld.b32")
    assert_clean(run(body, grid=1)[2])
    listing, _, report = run(body)
    assert_found(report, [listing.line("write")], "which block (1,0,0)'s thread")


@pytest.mark.parametrize(
    "body",
    [
        LAST_BLOCK_SUMS,
        LOCK,
        "st.global.b32 [%y], 7; ld.global.b32 %v, [%y]; st.global.b32 [%mine+4], %v;",
        "atom.global.add.u32 %unused, [%x], %v; red.global.add.u32 [%x], %v;",
        "mad.wide.u32 %at, %i, 1, %y; st.global.b8 [%at], %v;",
        "ld.global.b32 %w, [%x]; setp.gt.u32 %p, %v, %w; @%p red.global.max.u32 [%x], %v;",
        """ld.global.b64 %at, [%x]; SWAP: add.u64 %mine, %at, 1;
        atom.global.cas.b64 %mine, [%x], %at, %mine; setp.ne.u64 %p, %mine, %at;
        mov.b64 %at, %mine; @%p bra SWAP;""",
        # Block 0 waits for a later one.
        """@%leads bra WAIT; st.global.b32 [%mine], %v; bar.sync 0;
        @%first red.release.gpu.global.add.u32 [%x], 1; ret;
        WAIT: ld.acquire.gpu.global.b32 %w, [%x]; setp.lt.u32 %p, %w, 3; @%p bra WAIT;
        ld.global.b32 %v, [%mine+512]; st.global.b32 [%mine], %v;""",
    ],
    ids=["last block", "lock", "one value", "sums", "bytes", "max", "swaps", "semaphore"],
)
def test_what_is_no_race(body):
    assert_clean(run(body)[2])


@pytest.mark.parametrize(
    ("body", "edits"),
    [
        (LOCK, {"atom.global.cas.b32 %w, [%x], 0, 1;": "mov.b32 %w, 0;", "membar.gl;": ""}),
        (
            LAST_BLOCK_SUMS,
            {
                "st.global.b32 [%mine], %v;": "@%first atom.add.u32 %w,[%x],1; st.b32 [%mine],1;",
                "membar.gl; atom.global.add.u32 %w, [%x], 1;": "",
            },
        ),
    ],
    ids=["no lock", "counted before written"],
)
def test_a_broken_protocol_is_a_race(body, edits):
    listing, _, report = run(body, edits)
    assert_found(report, [listing.line("write")], "with no fence or flag between")


def test_a_racy_value_that_is_dropped_is_harmless_and_leaves_memory_as_one_run_does():
    _, y, report = run("""ld.global.v2.b32 {%w, %i}, [%y]; ld.global.b32 %i, [%mine];
        selp.b32 %w, %w, 0, %leads; selp.b32 %w, 0, %w, %leads; add.u32 %v, %v, %w;
        add.u32 %v, %v, %i; st.global.b32 [%mine], %v;""")
    assert not faults_of(report)
    assert [race["memory"] for race in report["harmless_races"]] == ["y"]
    assert y[:256].tolist() == list(range(1, 257))


def test_reads_of_words_that_another_block_has_read_take_no_room():
    """More reads than a launch has records for come before the race."""
    listing = Listing(
        "",
        """mul.lo.u32 %w, %block, 2200000;
        MORE: ld.global.u32 %v, [%y]; setp.gt.s32 %p, %w, 0; sub.s32 %w, %w, 1; @%p bra MORE;
        st.global.u32 [%y+4], %block; // write""",
    )
    zeros = np.zeros(2, np.uint32)
    report = listing.run(zeros, zeros, grid=2, block=1, warp_budget=10**8)[1]
    assert_found(report, [listing.line("write")], "with no fence or flag between")
