"""Seeded operands, as bits: each format's edges in pairs, near-cancellations, ties and noise."""

import itertools
import random
import zlib

import numpy as np
from ptx import FLOATS, bits_of

SMALL = {
    "pred": [0, 1],
    "lane": range(32),
    "offset": range(-33, 34),
    "byte": [*range(66), 127, 128, 255],
    "amount": [*range(66), 127, 128, 255, 256, 257, 2**16, 2**31, 2**32 - 1],
}


def integer_edges(bits):
    powers = [power for power in (7, 8, 15, 16, 23, 24, 31, 32, 53, 63) if power < bits]
    values = [0, 1, 2, -1, -2, *(2**power - less for power in powers for less in (0, 1))]
    return [value % 2**bits for value in [*values, -(2 ** (bits - 1)) + 1, -129]]


def float_edges(kind):
    exponent, fraction = FLOATS[kind]
    unit, bias = 1 << fraction, 2 ** (exponent - 1) - 1
    one, infinity, sign = bias * unit, (2 * bias + 1) * unit, unit << exponent
    sizes = [0, 1, unit - 1, unit, one - 1, one, one + unit // 2, infinity - 1, infinity]
    others = [one - unit, one + 1, unit + 1, infinity + unit // 2, infinity + 1, 2 * sign - 1]
    return [*sizes, *(size + sign for size in sizes), *others]


def sparse_bits(rng, count):
    """Often with a long run of zeros or ones at the end, as ties and near-ties have."""
    run = rng.randrange(count)
    bits = rng.getrandbits(count)
    return rng.choice([bits, bits >> run << run, bits | (2**run - 1), bits >> run << run | 1])


def float_in(rng, kind, low, high):
    """Of a size from 2^low to below 2^(high + 1), as far as the format reaches."""
    exponent, fraction = FLOATS[kind]
    field = min(max(rng.randint(low, high) + 2 ** (exponent - 1) - 1, 0), 2**exponent - 2)
    return (rng.getrandbits(1) << exponent | field) << fraction | sparse_bits(rng, fraction)


def any_float(rng, kind):
    bias = 2 ** (FLOATS[kind][0] - 1) - 1
    ranges = [(-2, 2), (-2, 2), (-12, 9), (-27, -12), (6, 16), (29, 32), (62, 64), (-bias, bias)]
    ranges += [(-bias, 2 - bias), (bias - 2, bias), (-151, -124), (125, 128)]
    return float_in(rng, kind, *rng.choice(ranges))


def edges_of(kind):
    if kind in SMALL:
        return list(SMALL[kind])
    if kind.endswith("x2"):
        halves = float_edges(kind[:-2])
        return [low | high << 16 for low, high in zip(halves, halves[7:] + halves[:7])]
    return float_edges(kind) if kind in FLOATS else integer_edges(bits_of(kind))


def any_value(rng, kind):
    if kind in SMALL or rng.random() < 0.1:
        return rng.choice(edges_of(kind))
    if kind.endswith("x2"):
        return any_float(rng, kind[:-2]) | any_float(rng, kind[:-2]) << 16
    if kind in FLOATS:
        return any_float(rng, kind)
    bits = bits_of(kind)
    return sparse_bits(rng, rng.choice([bits, rng.randint(1, bits)])) * rng.choice([1, -1])


def edge_rows(rng, kinds, count):
    pairs = list(itertools.product(*map(edges_of, kinds[:2])))
    rng.shuffle(pairs)
    rows = [[*pair, *(rng.choice(edges_of(kind)) for kind in kinds[2:])] for pair in pairs]
    del rows[count * 2 // 3 :]
    while len(rows) < count:
        row = [any_value(rng, kind) for kind in kinds]
        if len(kinds) > 1 and kinds[0] == kinds[1] not in SMALL and rng.random() < 0.15:
            row[1] = row[0] ^ rng.getrandbits(2) ^ rng.getrandbits(1) << bits_of(kinds[0]) - 1
        rows.append(row)
    return rows


def warp_rows(rng, kinds, count):
    """Each warp draws from a few values, so that lanes agree."""
    rows = []
    for _ in range(count // 32):
        few = [[any_value(rng, kind) for kind in kinds] for _ in range(rng.choice([1, 2, 5, 32]))]
        rows += rng.choices(few, k=32)
    return rows


def value_in(rng, kind, low, high, zeros=0.0, edges=0.0):
    if kind.endswith("x2"):
        halves = [value_in(rng, kind[:-2], low, high, zeros, edges) for _ in range(2)]
        return halves[0] | halves[1] << 16
    if kind in SMALL or rng.random() < edges:
        return rng.choice(edges_of(kind))
    if kind not in FLOATS:
        return rng.getrandbits(bits_of(kind))
    return 0 if rng.random() < zeros else float_in(rng, kind, low, high)


def ordinary_rows(rng, kinds, count):
    return [[value_in(rng, kind, -1, 0) for kind in kinds] for _ in range(count)]


def matrix_rows(rng, kinds, count):
    """Each warp has a range of exponents, a share of zeros and a share of edges."""
    regimes = [(-1, 0), (-6, 4), (-15, 7, 0.6), (-16, -9), (-2, 2, 0.3, 0.02), (-70, -60, 0.3)]
    regimes += [(-128, 10, 0.8), (58, 63), (-1, 0, 0.9), (-3, 3), (-128, -124, 0.3, 0.1)]
    return [
        [value_in(rng, kind, *regimes[row // 32 % len(regimes)]) for kind in kinds]
        for row in range(count)
    ]


def counting_rows(_rng, kinds, count):
    """Of b64, whose 16-bit parts all differ and rise by a fixed step."""
    parts = np.arange(count * len(kinds) * 4, dtype=np.uint16) * np.uint16(31)
    return parts.view(np.uint64).reshape(count, -1).tolist()


ROWS = {
    "edges": edge_rows,
    "warps": warp_rows,
    "ordinary": ordinary_rows,
    "matrices": matrix_rows,
    "counting": counting_rows,
}


def operands_key(form):
    """Forms with one key share their operands."""
    return " ".join([form.operands, str(form.rows), *form.inputs.split()])


def operands_of(form):
    kinds = form.inputs.split()
    rng = random.Random(zlib.crc32(operands_key(form).encode()))
    rows = ROWS[form.operands](rng, kinds, form.rows)
    sizes = [2 ** bits_of(kind) for kind in kinds]
    return np.array([[value % size for value, size in zip(row, sizes)] for row in rows], np.uint64)
