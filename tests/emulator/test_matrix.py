"""Fragments are filled and read by the ISA's formulas, with g = lane / 4 and t = lane % 4."""

import functools

import numpy as np
import pytest
from conformance.warp_forms import element_bits, shape_of, types_of, warp_forms
from ptx import FLOATS, float_values
from tables import float_bits, results_of


def sum_of(i, g, t):
    return g + 8 * (i // 2), 2 * t + i % 2


# For each shape and type, the row and column of element i of A, and of B.
HALVES = (
    lambda i, g, t: (g + 8 * (i // 2 % 2), 2 * t + i % 2 + 8 * (i // 4)),
    lambda i, g, t: (2 * t + i % 2 + 8 * (i // 2), g),
)
WORDS = (lambda i, g, t: (g + 8 * (i % 2), t + 4 * (i // 2)), lambda i, g, t: (t + 4 * i, g))
BYTES = (
    lambda i, g, t: (g + 8 * (i // 4 % 2), 4 * t + i % 4 + 16 * (i // 8)),
    lambda i, g, t: (4 * t + i % 4 + 16 * (i // 4), g),
)
PRODUCTS = {
    "m16n8k8.row.col.f32.f16.f16.f32": HALVES,
    "m16n8k8.row.col.f16.f16.f16.f16": HALVES,
    "m16n8k8.row.col.f32.bf16.bf16.f32": HALVES,
    "m16n8k16.row.col.f32.f16.f16.f32": HALVES,
    "m16n8k16.row.col.f16.f16.f16.f16": HALVES,
    "m16n8k16.row.col.f32.bf16.bf16.f32": HALVES,
    "m16n8k4.row.col.f32.tf32.tf32.f32": WORDS,
    "m16n8k8.row.col.f32.tf32.tf32.f32": WORDS,
    "m8n8k4.row.col.f64.f64.f64.f64": WORDS,
    "m8n8k16.row.col.s32.s8.s8.s32": BYTES,
    "m16n8k16.row.col.s32.u8.s8.s32": BYTES,
    "m16n8k32.row.col.s32.s8.u8.s32": BYTES,
}


@functools.cache
def forms():
    return {form.name: form for family in warp_forms().values() for form in family}


def shares(matrix, place):
    """Each lane's elements, in order."""
    count = matrix.size // 32
    return [[matrix[place(i, *divmod(lane, 4))] for i in range(count)] for lane in range(32)]


def packed(lanes, kind):
    width = element_bits(kind)
    step = max(1, 32 // width)

    def bits(value):
        return int(float_bits(value, kind)) if kind in FLOATS else int(value) % 2**width

    def register(values):
        return sum(bits(value) << width * index for index, value in enumerate(values))

    rows = [[register(row[at : at + step]) for at in range(0, len(row), step)] for row in lanes]
    return np.array(rows, np.uint64)


def small_matrices(opcode, kinds):
    """A, B and C of integers so small that every sum is exact."""
    m, n, k = shape_of(opcode)
    rng, shapes = np.random.default_rng(1), [(m, k), (k, n), (m, n)]
    return [rng.integers(0 if kind[0] == "u" else -7, 8, s) for kind, s in zip(kinds, shapes)]


def multiply(name, matrices, **options):
    places, kinds = (*PRODUCTS[name], sum_of), types_of(name)[1:]
    operands = [packed(shares(*pair), kind) for *pair, kind in zip(matrices, places, kinds)]
    return results_of(forms()["mma.sync.aligned." + name], np.hstack(operands), **options)


@pytest.mark.parametrize("name", PRODUCTS)
def test_mma_fragments(name):
    d, *kinds = types_of(name)
    a, b, c = small_matrices(name, kinds)
    np.testing.assert_array_equal(multiply(name, (a, b, c)), packed(shares(a @ b + c, sum_of), d))


@pytest.mark.parametrize(
    ("products", "start", "ampere", "hopper"),
    [
        # Terms are cut to 24 bits below the largest, or to 25; the sum is then cut to a float.
        ([2**-24] * 2, 1, 1 + 2**-23, 1 + 2**-23),
        ([2**-25] * 4, 1, 1, 1 + 2**-23),
        ([2**-26] * 8, 1, 1, 1),
        ([2**-24] * 3, 1, 1 + 2**-23, 1 + 2**-23),
        ([-(2**-24)] * 3, -1, -1 - 2**-23, -1 - 2**-23),
        # Ampere adds eight products at a time, and Hopper sixteen.
        ([2**-24] + [0] * 7 + [2**-24], 1, 1, 1 + 2**-23),
    ],
)
@pytest.mark.parametrize("kind", ["f16", "bf16"])
def test_tensor_cores_truncate(kind, products, start, ampere, hopper):
    a, b, c = np.zeros((16, 16)), np.full((16, 8), 2.0**-13), np.full((16, 8), float(start))
    a[0, : len(products)] = np.array(products) * 2**13
    name = f"m16n8k16.row.col.f32.{kind}.{kind}.f32"
    sums = [multiply(name, (a, b, c), arch=arch)[0, 0] for arch in ("sm_80", "sm_90")]
    assert float_values(sums, "f32").ravel().tolist() == [ampere, hopper]


@pytest.mark.parametrize("transposed", ["", ".trans"])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_ldmatrix_takes_a_row_from_each_lanes_address(count, transposed):
    tile, rows = np.arange(256).reshape(32, 8), np.random.default_rng(2).permutation(32)
    operands = np.hstack([packed(tile, "u16"), rows[:, None].astype(np.uint64)])
    form = forms()[f"ldmatrix.sync.aligned.m8n8.x{count}{transposed}.shared.b16"]
    matrices = [m.T if transposed else m for m in tile[rows].reshape(4, 8, 8)[:count]]
    wanted = np.hstack([packed(shares(matrix, sum_of), "u16") for matrix in matrices])
    np.testing.assert_array_equal(results_of(form, operands), wanted)


def test_movmatrix_transposes():
    matrix = np.arange(64).reshape(8, 8)
    given, wanted = (packed(shares(side, sum_of), "u16") for side in (matrix, matrix.T))
    form = forms()["movmatrix.sync.aligned.m8n8.trans.b16"]
    np.testing.assert_array_equal(results_of(form, given), wanted)


@pytest.mark.parametrize("layouts", ["row.row", "row.col", "col.row", "col.col"])
@pytest.mark.parametrize(
    "name",
    [
        "m16n16k16.f32.f32",
        "m16n16k16.f16.f16",
        "m8n32k16.f32.f16",
        "m32n8k16.f16.f32",
        "m16n16k16.f32.bf16.bf16.f32",
        "m32n8k16.f32.bf16.bf16.f32",
        "m16n16k8.f32.tf32.tf32.f32",
        "m8n32k16.s32.s8.s8.s32",
        "m8n8k4.f64.f64.f64.f64",
    ],
)
def test_wmma_multiplies_matrices_in_memory(name, layouts):
    d, *kinds = types_of(name)
    kinds = kinds if len(kinds) == 3 else ["f16", "f16", *kinds]
    a, b, c = small_matrices(name, kinds)
    stored = [m.T if way == "col" else m for m, way in zip((a, b, c), [*layouts.split("."), ""])]
    operands = np.hstack([packed(m.reshape(32, -1), kind) for m, kind in zip(stored, kinds)])
    results = results_of(forms()[f"wmma.mma.sync.aligned.{layouts}.{name}"], operands)
    np.testing.assert_array_equal(results, packed((a @ b + c).reshape(32, -1), d))
