"""Tensor maps from the driver, their copies, and wgmma on the tiles that those leave."""

import executor
import numpy as np
import pytest
from listing import assert_clean
from ptx import HEADER, TensorMap, vector
from tables import threads

BY_BYTES = "mbarrier::complete_tx::bytes"


def encode(array, box, swizzle=0, nan=0, sizes=None):
    """Axes are in NumPy's order. Returns the driver's error and the map."""
    executor.begin(arch="sm_90")
    result = executor.aligned(np.zeros(128, np.uint8))
    shape = (sizes or array.shape)[::-1], array.strides[-2::-1], box[::-1]
    tensor = TensorMap("f16", *shape, swizzle=swizzle, nan_fill=nan)
    return tensor.encode(executor.library(), array.ctypes.data, result), result


def run(body, maps, arrays, block=1):
    """%m0... are the maps' addresses, and %a0... the arrays'."""
    names = [*(f"m{i}" for i in range(len(maps))), *(f"a{i}" for i in range(len(arrays)))]
    text = f"""{HEADER} .extern .shared .align 1024 .b8 tile[];
        .entry k({", ".join(f".param .u64 {name}" for name in names)}) {{
        .reg .b64 %m<2>, %a<3>, %left, %right; .reg .b32 %t, %w, %d<32>; .reg .pred %p, %first;
        .shared .align 8 .b64 bar; mov.u32 %t, %tid.x; setp.eq.u32 %first, %t, 0;
        {"".join(f"ld.param.u64 %{name}, [{name}];" for name in names)}
        @%first mbarrier.init.shared.b64 [bar], 1; bar.sync 0; {body} ret; }}"""
    memory = {name: (array, executor.INPUT) for name, array in zip(names, [*maps, *arrays])}
    return executor.run(text, memory, block=block, shared=32768, arch="sm_90")


def load(corner, number=0, offset=0):
    place = f"[%m{number}, {{{', '.join(map(str, corner[::-1]))}}}]"
    copy = f"cp.async.bulk.tensor.{len(corner)}d.shared::cluster.global.{BY_BYTES}"
    return f"@%first {copy} [tile+{offset}], {place}, [bar];"


def wait(size):
    return f"""@%first mbarrier.arrive.expect_tx.shared.b64 _, [bar], {size};
        WAIT: mbarrier.try_wait.parity.shared.b64 %p, [bar], 0; @!%p bra WAIT;"""


def loaded(tensor, box, corner, **options):
    tile = executor.aligned(np.zeros(box, np.float16))
    body = f"""{load(corner)} {wait(tile.nbytes)}
        cp.async.bulk.global.shared::cta.bulk_group [%a1], [tile], {tile.nbytes};"""
    return tile, run(body, [encode(tensor, box, **options)[1]], [tensor, tile])


def counting(*shape):
    return executor.aligned(np.arange(1, np.prod(shape) + 1).reshape(shape), np.float16)


@pytest.mark.parametrize(("nan", "fill"), [(0, 0), (1, np.nan)])
def test_what_lies_outside_the_tensor_is_filled(nan, fill):
    tensor = counting(2, 3, 16)
    tile, report = loaded(tensor, (2, 5, 32), (1, -1, -8), nan=nan, sizes=(2, 3, 11))
    assert_clean(report)
    wanted = np.full((2, 5, 32), fill, np.float16)
    wanted[0, 1:4, 8:19] = tensor[1, :, :11]
    np.testing.assert_array_equal(tile, wanted)


def test_the_128_byte_swizzle_moves_each_chunk_by_its_row():
    tensor = counting(8, 64)
    tile, _ = loaded(tensor, (8, 64), (0, 0), swizzle=128)
    chunks = (tile[:, ::8] - tensor[:, :1]) // 8
    assert chunks.tolist() == [[column ^ row for column in range(8)] for row in range(8)]


@pytest.mark.parametrize(("reduction", "kept"), [("", 0), ("reduce.", 1)])
def test_a_store_stays_inside_the_tensor(reduction, kept):
    source, target = counting(4, 16), counting(4, 16)
    maps = [encode(source, (4, 16))[1], encode(target, (4, 16), sizes=(3, 13))[1]]
    store = f"cp.{reduction}async.bulk.tensor.2d.global.shared::cta{'.add' * kept}.bulk_group"
    assert_clean(
        run(f"{load((0, 0))} {wait(128)} {store} [%m1, {{8, 1}}], [tile];", maps, [source, target])
    )
    wanted = counting(4, 16)
    wanted[1:3, 8:13] = kept * wanted[1:3, 8:13] + source[:2, :5]
    np.testing.assert_array_equal(target, wanted)


def test_a_kernel_can_change_a_map():
    tensor, tile = counting(4, 16), executor.aligned(np.zeros((2, 16), np.float16))
    body = f"""tensormap.replace.tile.global_stride.global.b1024.b64 [%m0], 0, 64;
        tensormap.replace.tile.box_dim.global.b1024.b32 [%m0], 1, 2;
        fence.proxy.tensormap::generic.acquire.gpu [%m0], 128; {load((0, 0))} {wait(64)}
        cp.async.bulk.global.shared::cta.bulk_group [%a1], [tile], 64;"""
    assert_clean(run(body, [encode(tensor, (4, 16))[1]], [tensor, tile]))
    np.testing.assert_array_equal(tile, tensor[::2])


@pytest.mark.parametrize(
    ("corner", "options", "words"),
    [
        ((0, 4), {}, "must be at multiples of 16 bytes"),
        ((0,), {}, "1 coordinate for a tensor map of rank 2"),
        ((2, 0), {"sizes": (8, 16)}, "past the end of a0"),
    ],
)
def test_a_wrong_box_is_a_fault(corner, options, words):
    assert words in loaded(counting(4, 16), (4, 16), corner, **options)[1]["fault"]["message"]


@pytest.mark.parametrize(
    ("columns", "box", "swizzle"),
    [(12, (2, 8), 0), (16, (2, 4), 0), (16, (257, 8), 0), (64, (2, 64), 64)],
)
def test_the_driver_refuses_what_cuda_does(columns, box, swizzle):
    assert encode(counting(2, columns), box, swizzle)[0] == 1


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize(("span", "mode"), [(32, 3), (64, 2), (128, 1)])
def test_wgmma_reads_the_tiles_that_a_copy_swizzled(span, mode, transposed):
    depth, n = span // 2, span // 2
    rng = np.random.default_rng(span)
    a, b = (rng.integers(-4, 5, shape) for shape in [(64, depth), (depth, n)])
    left, right = (executor.aligned(m, np.float16) for m in (a, b if transposed else b.T))
    sums = executor.aligned(np.zeros((128, n // 2), np.float32))
    layout = mode << 62 | 8 * span // 16 << 32
    body = f"""{load((0, 0))} {load((0, 0), 1, 8192)} {wait(left.nbytes + right.nbytes)}
        mov.u32 %w, tile; bfe.u32 %w, %w, 4, 14; cvt.u64.u32 %left, %w;
        or.b64 %left, %left, {layout}; add.u64 %right, %left, 512; wgmma.fence.sync.aligned;"""
    for k in range(0, depth, 16):
        body += f"""wgmma.mma_async.sync.aligned.m64n{n}k16.f32.f16.f16 {vector("d", n // 2)},
            %left, %right, {int(k > 0)}, -1, 1, 0, {transposed};
            add.u64 %left, %left, 2; add.u64 %right, %right, {span if transposed else 2};"""
    body += f"""wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
        mad.wide.u32 %a2, %t, {2 * n}, %a2;"""
    body += "".join(f"st.global.b32 [%a2+{4 * i}], %d{i};" for i in range(n // 2))
    maps = [encode(matrix, matrix.shape, span)[1] for matrix in (left, right)]
    assert_clean(run(body, maps, [left, right, sums], block=128))
    # By warp, g, t, group of columns, half of the rows and column.
    matrix = sums.reshape(4, 8, 4, n // 8, 2, 2).transpose(0, 4, 1, 3, 2, 5).reshape(64, n)
    np.testing.assert_array_equal(matrix, -a @ b)


@pytest.mark.parametrize("way", ["", ".trans"])
def test_stmatrix_is_the_reverse_of_ldmatrix(way):
    body = f"""mad.lo.u32 %word, %lane, 16, %tile; add.u32 %d0, %a0, 0x70000;
        stmatrix.sync.aligned.m8n8.x2{way}.shared.b16 [%word], {{%a0, %d0}};
        ldmatrix.sync.aligned.m8n8.x2{way}.shared.b16 {{%d0, %d1}}, [%word];"""
    assert threads(body, "b32 b32") == [list(range(32)), list(range(0x70000, 0x70020))]


def test_a_vector_of_atomics_adds_each_element():
    body = """st.global.v2.f32 [%scratch], {1.0, 2.0}; bar.sync 0;
        red.global.add.v2.f32 [%scratch], {1.0, 0.5}; bar.sync 0;
        ld.global.v2.f32 {%d0, %d1}, [%scratch];"""
    sums = np.array(threads(body, "f32 f32"), np.uint32).view(np.float32)
    assert sums[:, 0].tolist() == [33, 18]
