"""Hopper's warpgroup products: how they add, and where a descriptor makes them read."""

import itertools

from conformance.warp_forms import element_bits, register_kind, types_of
from ptx import Form, expand, vector

WARPGROUP = 128
TILE_BYTES, RIGHT_TILE = 40960, 16384
SWIZZLE_MODES = {0: 0, 128: 1, 64: 2, 32: 3}
# The bits to keep and to set in a random word, so that its numbers are finite and near 1.
TAME = {
    "f16": (0x8FFF8FFF, 0x30003000),
    "bf16": (0x81FF81FF, 0x3E003E00),
    "tf32": (0x81FFFFFF, 0x3E000000),
    "e4m3": (0xBFBFBFBF, 0),
    "e5m2": (0xBFBFBFBF, 0),
    "s8": (0xFFFFFFFF, 0),
}
TYPES = expand(
    "{f16,f32}.f16.f16",
    "f32.{bf16.bf16,tf32.tf32}",
    "{f16,f32}.{e4m3,e5m2}.{e4m3,e5m2}",
    "{,satfinite.}s32.{s8,u8}.{s8,u8}",
)


def descriptor(name, offset, leading, stride, swizzle=0, base=0):
    """Declares %name for the tile at `offset` from %start."""
    layout = SWIZZLE_MODES[swizzle] << 62 | base << 49 | stride // 16 << 32 | leading // 16 << 16
    return f""".reg .b64 %{name}; add.u32 %word, %start, {offset}; bfe.u32 %word, %word, 4, 14;
        cvt.u64.u32 %{name}, %word; or.b64 %{name}, %{name}, {layout:#x};"""


def product(types, n, operands):
    k = 256 // element_bits(types_of("." + types)[1])
    return f"""fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n{n}k{k}.{types} {operands};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"""


def signs_and_transposes(kind, signs="1, 1", transposes="0"):
    if kind in ("s8", "u8"):
        return ""
    return f", {signs}, {transposes}" if element_bits(kind) == 16 else f", {signs}"


def sums():
    """A is in %a0 to %a3, each thread stores %a4 as a part of B, and C follows."""
    for types in TYPES:
        result, left, right = types_of("." + types)
        count = 2 if result == "f16" else 4
        inputs = [register_kind(left)] * 4 + [register_kind(right)]
        inputs += [register_kind(result)] * count
        # Random FP8 codes make most sums NaN.
        for keep in [0xFFFFFFFF, 0xBFBFBFBF] if left[0] == "e" else [0xFFFFFFFF]:
            body = "".join(f"and.b32 %a{i}, %a{i}, {keep:#x};" for i in range(5))
            body += "".join(f"mov.b32 %d{i}, %a{5 + i};" for i in range(count))
            body += """.reg .b32 %start; mov.b32 %start, %tile;
                mad.lo.u32 %word, %thread, 4, %tile; st.shared.b32 [%word], %a4;"""
            operands = f"{vector('d', count)}, {vector('a', 4)}, %b, 1{signs_and_transposes(left)}"
            body += descriptor("b", 0, 128, 256) + product(types, 8, operands)
            name = f"wgmma.{types} of the bits {keep:#x}"
            outputs = " ".join(inputs[5:])
            yield Form(name, body, outputs, " ".join(inputs), "matrices", 2816, WARPGROUP)


def random_tiles(kind):
    """Fills shared memory from each thread's seed, %a0, and declares its address as %start."""
    keep, ones = TAME[kind]
    return f""".shared .align 1024 .b8 tiles[{TILE_BYTES}]; .reg .b32 %start, %at; .reg .pred %p;
        mov.u32 %start, tiles; shl.b32 %at, %thread, 2;
        FILL: mad.lo.u32 %a0, %a0, 1664525, 1013904223; shr.u32 %word, %a0, 15;
        xor.b32 %word, %word, %a0; lop3.b32 %d0, %word, {keep:#x}, {ones:#x}, 0xEA;
        add.u32 %word, %start, %at; st.shared.b32 [%word], %d0;
        add.u32 %at, %at, {4 * WARPGROUP}; setp.lt.u32 %p, %at, {TILE_BYTES}; @%p bra FILL;"""


def layout_form(kind, n, swizzle, offset=0, base=0, transposes="0, 0", signs="1, 1"):
    """Both factors are in shared memory. %d0 is a hash of the thread's sums, in their order."""
    types = f"{'s32' if kind == 's8' else 'f32'}.{kind}.{kind}"
    operands = f"{vector('sum', n // 2)}, %left, %right, 0"
    body = random_tiles(kind) + f".reg .b32 %sum<{n // 2}>;"
    for name, start in [("left", 0), ("right", RIGHT_TILE)]:
        body += descriptor(name, start + offset, 2048, 1024, swizzle, base)
    body += product(types, n, operands + signs_and_transposes(kind, signs, transposes))
    body += "".join(f"mad.lo.u32 %d0, %d0, 31, %sum{i};" for i in range(n // 2))
    name = (
        f"wgmma.n{n}.{types} with swizzle {swizzle}, offset {offset}, base {base},"
        f" transposes {transposes} and signs {signs}"
    )
    return Form(name, body, "b32", "b32", "ordinary", WARPGROUP, WARPGROUP)


def layouts():
    for swizzle in SWIZZLE_MODES:
        for kind, n in itertools.product(TAME, [8, 24, 128]):
            yield layout_form(kind, n, swizzle)
        for transposes, n in itertools.product(["0, 1", "1, 0", "1, 1"], [8, 24, 64, 128]):
            yield layout_form("f16", n, swizzle, transposes=transposes)
        for offset, transposes in itertools.product([32, 96, 128, 384], ["0, 0", "1, 1"]):
            yield layout_form("bf16", 64, swizzle, offset, transposes=transposes)
        if swizzle:
            for base in (1, 3):
                yield layout_form("bf16", 64, swizzle, 128 * base, base)
    for signs in ["-1, 1", "1, -1", "-1, -1"]:
        yield layout_form("f16", 8, 0, signs=signs)


def wgmma_forms():
    return {"wgmma": [*sums(), *layouts()]}
