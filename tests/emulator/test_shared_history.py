"""What a barrier of the whole block lets the emulator forget, and what it must not."""

import numpy as np
import pytest
from listing import Listing, assert_clean, assert_found

# Each thread has 16 bytes at %own, and %other are those of a thread in the next of three warps.
START = """.reg .b32 %own, %other, %a, %b, %c, %warp; mov.u32 %v, tile; shr.u32 %warp, %t, 5;
    mad.lo.u32 %own, %t, 16, %v; add.u32 %w, %t, 32; rem.u32 %w, %w, 96;
    mad.lo.u32 %other, %w, 16, %v; mad.wide.u32 %x, %t, 16, %x; mad.wide.u32 %y, %t, 4, %y;
    st.shared.v4.u32 [%own], {0, 0, 0, 0}; bar.sync 0;"""
WRITES = {
    "vector": "st.shared.v4.u32 [%own], {1, 2, 3, 4};",
    "word": "st.shared.u32 [%own+4], 2;",
    "byte": "st.shared.u8 [%own+5], 2;",
    "copy": "cp.async.cg.shared.global [%own], [%x], 16; cp.async.wait_all;",
}
READS = {
    "vector": "ld.shared.v4.u32 {%a, %v, %b, %c}, [%other];",
    "word": "ld.shared.u32 %v, [%other+4];",
}
PARTIAL_BARRIERS = [
    "",
    "setp.lt.u32 %p, %warp, 2; @%p bar.sync 1, 64;",
    "setp.lt.u32 %p, %warp, 2; @%p bar.arrive 1, 96; @!%p bar.sync 1, 96;",
]


def run(body):
    listing = Listing(".shared .align 16 .b8 tile[1552];", f"{START}\n{body}\nst.u32 [%y], %v;")
    x = np.arange(1, 385, dtype=np.uint32)
    return listing, listing.run(x, np.zeros(96, np.uint32), block=96)[1]


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("read", READS.values(), ids=READS)
@pytest.mark.parametrize("order", ["{0} // write\n{2}\n{1}", "{1}\n{2}\n{0} // write"])
def test_only_a_barrier_that_all_warps_wait_at_settles_an_access(write, read, order):
    for barrier in ("bar.sync 0;", "bar.sync 1, 96;"):
        assert_clean(run(order.format(write, read, barrier))[1])
    for barrier in PARTIAL_BARRIERS:
        listing, report = run(order.format(write, read, barrier))
        assert_found(report, [listing.line("write")], "with no barrier between")


def test_a_copy_stays_under_way_through_any_number_of_barriers():
    listing, report = run(
        f"""cp.async.cg.shared.global [%own], [%x], 16; bar.sync 0; bar.sync 0;
        {READS["vector"]} // read"""
    )
    assert_found(report, [listing.line("read")], "before the asynchronous copy")


def test_two_lanes_that_copy_to_one_place_race():
    listing, report = run(
        f"""and.b32 %own, %own, -32; cp.async.cg.shared.global [%own], [%x], 16; // copy
        cp.async.wait_all; bar.sync 0; {READS["vector"]}"""
    )
    races = report.get("races", []) + report.get("harmless_races", [])
    assert [race["line"] for race in races] == [listing.line("copy")]


def test_a_read_is_remembered_after_thousands_of_others():
    listing, report = run(
        f"""setp.eq.u32 %p, %warp, 0; @%p {READS["word"]} mov.u32 %c, 0;
        MORE: ld.shared.u32 %a, [tile+1536]; add.u32 %c, %c, 1;
        setp.lt.u32 %p, %c, 1500; @%p bra MORE;
        setp.eq.u32 %p, %warp, 1; @%p {WRITES["vector"]} // write"""
    )
    assert_found(report, [listing.line("write")], "read with no barrier between")
