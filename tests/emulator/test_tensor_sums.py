"""The bits of tensor cores' sums, against their definition in FP64, where every step is exact.

Each kind of values reaches another path: the vectors, their limits, or the plain version.
"""

import os
import subprocess
import sys

import numpy as np
import pytest
from ptx import Form, vector
from tables import results_of

TILES = 48
# Fraction bits, and the least and greatest exponent of a normal number.
FORMATS = {
    "f16": (10, -14, 15),
    "bf16": (7, -126, 127),
    "tf32": (10, -126, 127),
    "f32": (23, -126, 127),
}
# The ranges of the exponents of A, B and C, each cut to what the format has.
EXPONENTS = {
    "usual": [(-3, 2), (-3, 2), (-3, 5)],
    "spread": [(-30, 15), (-30, 15), (-40, 30)],
    "weights": [(-140, 0), (-3, 2), (-20, 0)],
    "small": [(-56, -46), (-56, -46), (-100, -98)],
    "subnormal": [(-136, -120), (-3, 12), (-152, -120)],
    "large": [(44, 49), (44, 49), (90, 99)],
    "too_large": [(48, 66), (48, 66), (98, 127)],
}


def draw(rng, kind, shape, exponents):
    fraction, least, greatest = FORMATS[kind]
    powers = np.clip(rng.integers(*exponents, shape, endpoint=True), least - fraction, greatest)
    last_place = 2.0 ** (np.maximum(powers, least) - fraction)
    sizes = np.floor(rng.uniform(1, 2, shape) * 2.0**powers / last_place) * last_place
    density = rng.choice([1, 1, 1, 0.5, 0.05, 0], (TILES, 1, 1))
    return sizes * rng.choice([-1, 1], shape) * (rng.random(shape) < density)


def matrices(values, kind, columns):
    rng, depth = np.random.default_rng(1), 8 if kind == "tf32" else 16
    shapes = [(TILES, 16, depth), (TILES, depth, columns), (TILES, 16, columns)]
    kinds = [kind, kind, "f32"]
    if values == "full":  # Hopper's sum then passes 2^31.
        return [np.full(shape, 2 - 2.0 ** -FORMATS[k][0]) for shape, k in zip(shapes, kinds)]
    ranges = EXPONENTS.get(values, EXPONENTS["usual"])
    drawn = [draw(rng, *each) for each in zip(kinds, shapes, ranges)]
    for matrix in drawn if values == "not_finite" else []:
        places = rng.integers(matrix.size, size=TILES // 2)
        matrix.flat[places] = rng.choice([np.nan, np.inf, -np.inf], places.size)
    return drawn


def exponent_of(x, kind):
    return np.where(x == 0, -1000, np.maximum(np.frexp(x)[1] - 1, FORMATS[kind][1]))


def cut(x, last_place):
    return np.trunc(x / 2.0**last_place) * 2.0**last_place


@np.errstate(invalid="ignore", over="ignore")
def defined_sums(a, b, c, kind, arch):
    depth = a.shape[-1]
    block, bits, least = (depth, 25, -133) if arch == "sm_90" else (depth // 2, 24, -132)
    for first in range(0, depth, block):
        left, right = a[:, :, first : first + block, None], b[:, None, first : first + block]
        top = (exponent_of(left, kind) + exponent_of(right, kind)).max(2)
        last_place = np.maximum(np.maximum(top, exponent_of(c, "f32")), least) - bits
        total = cut(left * right, last_place[:, :, None]).sum(2) + cut(c, last_place) + 0.0
        c = (
            cut(total, np.maximum(exponent_of(total, "f32"), -126) - 23)
            .astype(np.float32)
            .astype(np.float64)
        )
    return c.astype(np.float32)


def words_of(lines, kind):
    """[tile, line, k] as [tile, lane, group of eight lines, half of k]."""
    if kind == "f16":
        codes = lines.astype(np.float16)
    else:
        codes = lines.astype(np.float32).view(np.uint32)
        # TF32 ignores its low bits.
        codes = (codes >> 16).astype(np.uint16) if kind == "bf16" else codes | 0x1555
    words = np.ascontiguousarray(codes).view(np.uint32).reshape(TILES, -1, 8, 2, 4)
    return words.transpose(0, 2, 4, 1, 3).reshape(TILES, 32, -1, 2)


def sums_in_lanes(c):
    pairs = c.astype(np.float32).reshape(TILES, 2, 8, -1, 4, 2)
    return pairs.transpose(0, 2, 4, 3, 1, 5).reshape(TILES, 32, -1)


def operands_of(a, b, c, kind):
    left = words_of(a, kind).swapaxes(2, 3).reshape(TILES, 32, -1)
    right = words_of(b.swapaxes(1, 2), kind).reshape(TILES, 32, -1)
    return np.concatenate([left, right, sums_in_lanes(c).view(np.uint32)], axis=-1)


def assert_same_bits(results, sums):
    wanted = sums_in_lanes(sums)
    bits = np.where(np.isnan(wanted), 0x7FFFFFFF, wanted.view(np.uint32))
    np.testing.assert_array_equal(results, bits)


@pytest.mark.parametrize("values", [*EXPONENTS, "full", "not_finite"])
@pytest.mark.parametrize("kind", ["f16", "bf16", "tf32"])
class TestSums:
    @pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
    def test_of_mma(self, values, kind, arch):
        a, b, c = matrices(values, kind, 8)
        body = f"""mma.sync.aligned.m16n8k{a.shape[-1]}.row.col.f32.{kind}.{kind}.f32
            {vector("d", 4)}, {vector("a", 4)}, {vector("a", 2, 4)}, {vector("a", 4, 6)};"""
        operands = operands_of(a, b, c, kind).reshape(-1, 10)
        results = results_of(Form("mma", body, "b32 " * 4, "b32 " * 10), operands, arch=arch)
        assert_same_bits(results.reshape(TILES, 32, 4), defined_sums(a, b, c, kind, arch))

    def test_of_wgmma_with_a_negated(self, values, kind):
        a, b, c = matrices(values, kind, 16)
        stores = "".join(f"st.shared.b32 [%word+{128 * i}], %a{4 + i};" for i in range(4))
        starts = "".join(f"mov.b32 %d{i}, %a{8 + i};" for i in range(8))
        # B's two halves of k lie 128 bytes apart, and its two groups of columns 256.
        body = f""".reg .b64 %b; mad.lo.u32 %word, %lane, 4, %tile; {stores} {starts}
            fence.proxy.async; bfe.u32 %word, %tile, 4, 14; cvt.u64.u32 %b, %word;
            or.b64 %b, %b, 0x1000080000; bar.sync 0; wgmma.fence.sync.aligned;
            wgmma.mma_async.sync.aligned.m64n16k{a.shape[-1]}.f32.{kind}.{kind} {vector("d", 8)},
                {vector("a", 4)}, %b, 1, -1, 1{"" if kind == "tf32" else ", 0"};
            wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"""
        operands = np.tile(operands_of(a, b, c, kind), (1, 4, 1)).reshape(-1, 16)
        form = Form("wgmma", body, "b32 " * 8, "b32 " * 16)
        results = results_of(form, operands, 128, arch="sm_90").reshape(TILES, 128, 8)
        assert_same_bits(results[:, 96:], defined_sums(-a, b, c, kind, "sm_90"))


def test_a_cpu_without_avx512_gives_the_same_bits():
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"{__file__}::TestSums"],
        env={**os.environ, "KERNFUZZ_EMULATOR_NO_AVX512": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout
