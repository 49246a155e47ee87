"""Clusters of two blocks, and each other's shared memory."""

import numpy as np
import pytest
from listing import Listing, assert_clean, assert_found

DECLARATIONS = """.shared .align 128 .b32 tile[64]; .shared .align 8 .b64 bar;
    .reg .b32 %rank, %other, %mine, %theirs, %their_bar;"""
START = """mov.u32 %rank, %cluster_ctarank; xor.b32 %other, %rank, 1; mov.u32 %w, tile;
    mad.lo.u32 %mine, %t, 4, %w; mapa.shared::cluster.u32 %theirs, %mine, %other;
    mov.u32 %w, bar; mapa.shared::cluster.u32 %their_bar, %w, %other;
    mad.lo.u32 %v, %block, 64, %t; mad.wide.u32 %y, %v, 4, %y;
"""
MEET = "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;"
EXPECT = f"""@%first mbarrier.init.shared.b64 [bar], 1; {MEET}
    @%first mbarrier.arrive.expect_tx.shared.b64 _, [bar], 256;
"""
RECEIVE = """
    WAIT: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 %p, [bar], 0; @!%p bra WAIT;
    ld.shared.b32 %v, [%mine]; st.global.b32 [%y], %v; // read
"""
BY_BYTES = "mbarrier::complete_tx::bytes"
NUMBERS = np.arange(256, dtype=np.uint32)
SWAPPED = NUMBERS.reshape(2, 2, 64)[:, ::-1].ravel()


def in_pairs(body):
    return Listing(DECLARATIONS, START + body, ".reqnctapercluster 2 .explicitcluster")


def run(listing, edits=(), grid=4, **options):
    return listing.run(NUMBERS, 0 * NUMBERS, edits, grid=grid, block=64, **options)


READS = in_pairs(f"""st.shared.b32 [%mine], %v; // write
    {MEET} ld.shared::cluster.b32 %v, [%theirs]; // read
    st.global.b32 [%y], %v; barrier.cluster.arrive; barrier.cluster.wait;""")
SENDS = in_pairs(f"""{EXPECT}
    st.async.shared::cluster.{BY_BYTES}.b32 [%theirs], %v, [%their_bar]; // send{RECEIVE}""")
COPIES = in_pairs(
    f"""{EXPECT} mov.u32 %w, tile; mad.lo.u32 %w, %rank, 128, %w;
    mad.wide.u32 %x, %block, 128, %x;
    @%first cp.async.bulk.shared::cluster.global.{BY_BYTES}.multicast::cluster
    [%w], [%x], 128, [bar], 3;{RECEIVE}""".replace("::cluster\n", "::cluster ")
)


@pytest.mark.parametrize(
    ("listing", "wanted"),
    [
        (READS, SWAPPED),
        (SENDS, SWAPPED),
        (COPIES, NUMBERS.reshape(4, 64)[[0, 0, 1, 1]].ravel()),
    ],
)
def test_blocks_exchange_values(listing, wanted):
    y, report = run(listing)
    assert_clean(report)
    np.testing.assert_array_equal(y, wanted)


@pytest.mark.parametrize(
    ("listing", "edits", "line", "words"),
    [
        (READS, {MEET: "bar.sync 0;"}, "write", "read with no barrier between"),
        (READS, {"barrier.cluster.arrive; barrier.cluster.wait;": ""}, "read", "before it exits"),
        (READS, {"%other, %rank, 1": "%other, %rank, 2"}, "read", "its cluster does not have"),
        (READS, {"[%theirs]": "[%theirs+4]"}, "read", "past the end of shared memory"),
        (SENDS, {"@!%p bra WAIT;": ""}, "send", "before it exits"),
        (SENDS, {MEET: "bar.sync 0;"}, "send", "its init"),
    ],
)
def test_a_fault_is_found_at_its_line(listing, edits, line, words):
    assert_found(run(listing, edits)[1], [listing.line(line)], words)


def test_a_block_knows_its_place():
    listing = Listing(
        ".reg .b32 %r<4>;",
        """mov.u32 %v, %ctaid.y; mad.lo.u32 %v, %v, 4, %block; mad.wide.u32 %y, %v, 16, %y;
        mov.u32 %r0, %clusterid.x; mov.u32 %r1, %cluster_ctaid.y; mov.u32 %r2, %cluster_ctarank;
        mov.u32 %r3, %nclusterid.x; st.global.v4.b32 [%y], {%r0, %r1, %r2, %r3};""",
        ".reqnctapercluster 2, 3",
    )
    places, _ = listing.run(NUMBERS, np.zeros((3, 4, 4), np.uint32), grid=(4, 3))
    wanted = [[[x // 2, y, 2 * y + x % 2, 2] for x in range(4)] for y in range(3)]
    assert places.tolist() == wanted


def test_a_launch_must_suit_its_clusters():
    assert "not a whole number of clusters" in run(READS, grid=3)[1]["fault"]["message"]
    assert "needs --arch sm_90" in run(READS, arch="sm_89")[1]["unsupported"]
    without_size = Listing("", "", ".explicitcluster")
    assert "needs a cluster size" in run(without_size)[1]["fault"]["message"]
