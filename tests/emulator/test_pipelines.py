"""A warp-specialised pipeline as Hopper's kernels have it, right and with each typical fault."""

import numpy as np
import pytest
from listing import Listing, assert_clean, assert_found

# One warpgroup copies three tiles of B through one stage. The other multiplies each by ones.
PIPELINE = Listing(
    """.shared .align 128 .b8 tile[256]; .shared .align 128 .b8 sums[2048];
    .shared .align 8 .b64 full, empty, spare;
    .reg .b32 %i, %phase, %ones, %mine, %d<4>; .reg .b64 %b; .reg .pred %leads;""",
    """@%first mbarrier.init.shared.b64 [full], 1; @%first mbarrier.init.shared.b64 [empty], 1;
    @%first mbarrier.init.shared.b64 [spare], 1; fence.mbarrier_init.release.cluster;
    bar.sync 0;
    and.b32 %v, %t, 127; setp.eq.u32 %leads, %v, 0; mov.u32 %w, sums; mad.lo.u32 %mine, %v, 16, %w;
    mov.u32 %i, 0; shr.u32 %v, %t, 7; setp.eq.u32 %p, %v, PRODUCER; @%p bra PRODUCE;
    setmaxnreg.inc.sync.aligned.u32 240; mov.u32 %ones, 0x3c003c00;
    mov.u32 %w, tile; bfe.u32 %w, %w, 4, 14; cvt.u64.u32 %b, %w; or.b64 %b, %b, 0x80000;
    NEXT: and.b32 %phase, %i, 1;
    FULL: mbarrier.try_wait.parity.shared.b64 %p, [full], %phase; @!%p bra FULL; // full
    setp.ne.u32 %p, %i, 0; wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%d0, %d1, %d2, %d3}, OPERANDS; // product
    wgmma.commit_group.sync.aligned; mov.b32 %w, %d0;
    wgmma.wait_group.sync.aligned 0; @%leads mbarrier.arrive.shared.b64 _, [empty];
    add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 3; @%p bra NEXT;
    st.shared.v4.b32 [%mine], {%w, %d1, %d2, %d3}; // stage
    fence.proxy.async.shared::cta; bar.sync 1, 128;
    @%leads cp.async.bulk.global.shared::cta.bulk_group [%y], [sums], 2048; // store
    cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; bar.sync 2, 128;
    st.shared.b32 [%mine], 0; ret; // reuse
    PRODUCE: setmaxnreg.dec.sync.aligned.u32 24;
    and.b32 %v, %t, 96; setp.ne.u32 %p, %v, 0; @%p ret; elect.sync _|%p, -1; @!%p ret;
    AGAIN: not.b32 %phase, %i; and.b32 %phase, %phase, 1; mad.wide.u32 %at, %i, 256, %x;
    EMPTY: mbarrier.try_wait.parity.shared.b64 %p, [empty], %phase; @!%p bra EMPTY; // empty
    mbarrier.arrive.expect_tx.shared.b64 _, [full], 256; // expect
    cp.async.bulk.shared::cluster.global.COMPLETES [tile], [%at], 256, [full]; // load
    add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 3; @%p bra AGAIN;""",
)
TILES = np.random.default_rng(1).integers(-9, 10, (3, 2, 8, 8)).astype(np.float16)
RELEASE = "@%leads mbarrier.arrive.shared.b64 _, [empty];"
WAIT = "wgmma.wait_group.sync.aligned 0;"


def run(producer, edits=(), **options):
    words = {
        "PRODUCER": str(producer),
        "OPERANDS": "{%ones, %ones, %ones, %ones}, %b, %p, 1, 1, 0",
        "COMPLETES": "mbarrier::complete_tx::bytes",
    }
    return PIPELINE.run(TILES, np.zeros((128, 4), np.float32), {**dict(edits), **words}, **options)


@pytest.fixture(params=[0, 1], ids=["producer first", "producer last"])
def producer(request):
    return request.param


def test_the_pipeline_is_right(producer):
    sums, report = run(producer, block=256)
    assert_clean(report)
    columns = TILES.sum(axis=(0, 1, 3)).reshape(4, 2)
    np.testing.assert_array_equal(sums, np.tile(columns, (32, 2)))


@pytest.mark.parametrize(
    ("edits", "line", "words"),
    [
        ({"[full], 256;": "[full], 512;"}, "expect", "expects 512 bytes in phase 0, and copies"),
        ({"[full], 256;": "[full], 128;"}, "expect", "expects 128 bytes in phase 0, and copies"),
        ({"%p, [full], %phase": "%p, [spare], %phase"}, "full|empty", "lacks 1 of its 1 arrival"),
        ({"%p, [full], %phase": "%p, [spare], 1"}, "load", "was waited for"),
        ({"NEXT: and.b32 %phase, %i, 1;": "NEXT: mov.u32 %phase, 0;"}, "load", "waited"),
        ({"%p, [empty], %phase": "%p, [spare], 1"}, "load", "was waited for"),
        ({"[empty], 1;": "[empty], 2;"}, "full|empty", "of an mbarrier, which lacks 1"),
        ({WAIT + " " + RELEASE: RELEASE + WAIT}, "load", "before the wgmma that reads it"),
        ({WAIT: "wgmma.wait_group.sync.aligned 1;"}, "stage", "a result of the wgmma at k.cu:11"),
        ({"fence.proxy.async.shared::cta;": ""}, "stage", "with no fence.proxy.async"),
        ({"async.shared::cta;": "async.global;"}, "stage", "with no fence.proxy.async"),
        ({"bar.sync 1, 128;": ""}, "stage|reuse", "it wrote a part of shared memory"),
        ({"wait_group.read 0": "wait_group.read 1"}, "reuse", "before the asynchronous copy from"),
        ({"bar.sync 2, 128;": ""}, "reuse", "before the asynchronous copy from"),
        ({"bar.sync 0;": ""}, "full|empty", "no barrier since its init"),
        ({"[sums], 2048": "[sums], 2040"}, "store", "not a multiple of 16"),
        ({"%at, %i, 256": "%at, %i, 272"}, "load", "past the end of x"),
    ],
)
def test_a_fault_is_found_at_its_line(producer, edits, line, words):
    _, report = run(producer, edits, block=256)
    assert_found(report, [PIPELINE.line(name) for name in line.split("|")], words)


def test_a_line_that_only_hints_counts_as_reached():
    listing = Listing("", "fence.mbarrier_init.release.cluster;\nprefetch.global.L2 [%x];\n")
    _, report = listing.run(np.zeros(1), np.zeros(1), scope=b"hints")
    assert report["lines"][0]["reached"][:2] == [1, 2]


def test_a_proxy_fence_may_follow_the_barrier(producer):
    fence, barrier = "fence.proxy.async.shared::cta;", "bar.sync 1, 128;"
    assert_clean(run(producer, {f"{fence} {barrier}": barrier + fence}, block=256)[1])


def test_a_parity_does_not_vouch_for_a_phase_that_it_could_have_missed():
    """Warp 1 waits for the third phase alone, and would as well have passed at the first."""
    listing = Listing(
        ".shared .align 8 .b64 bar; .shared .b32 value;",
        """@%first mbarrier.init.shared.b64 [bar], 1; bar.sync 0; setp.lt.u32 %p, %t, 32;
        @!%p bra WAIT; @%first mbarrier.arrive.shared.b64 _, [bar];
        @%first mbarrier.arrive.shared.b64 _, [bar];
        st.shared.b32 [value], 1; // write
        @%first mbarrier.arrive.shared.b64 _, [bar]; ret;
        WAIT: mbarrier.try_wait.parity.shared.b64 %p, [bar], 0; @!%p bra WAIT;
        ld.shared.b32 %v, [value]; st.global.b32 [%y], %v;""",
    )
    _, report = listing.run(np.zeros(1), np.zeros(1, np.uint32), block=64)
    assert_found(report, [listing.line("write")], "read with no barrier between")


@pytest.mark.parametrize(("arch", "what"), [("sm_80", "a bulk copy"), ("sm_100", "wgmma")])
def test_another_gpu_says_which_it_needs(arch, what):
    _, report = run(0, block=256, arch=arch)
    assert f"{what} on {arch} (it needs --arch sm_90)" in report["unsupported"]


def test_a_warp_may_count_twice_at_a_barrier_after_others_have_exited():
    """As in FlashAttention's epilogue, where the warp that stores the tile waits for all."""
    listing = Listing(
        ".shared .b32 value;",
        """setp.ge.u32 %p, %t, 64; @%p ret; bar.sync 1, 64; setp.lt.u32 %p, %t, 32;
        @!%p st.shared.b32 [value], 7; bar.arrive 1, 96; @!%p ret;
        bar.sync 1, 96; ld.shared.b32 %v, [value]; st.global.b32 [%y], %v;""",
    )
    y, report = listing.run(np.zeros(1), np.zeros(1, np.uint32), block=96)
    assert_clean(report)
    assert y[0] == 7
