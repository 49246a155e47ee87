"""The values of the codes of FP8 and FP4."""

import math
from typing import Any

# An exported test has its own definitions of these.
bytes_of: Any = None
values_of: Any = None

# == small_formats
# Each dtype is DLPack's code, and its bits.
INT8, FP8_E4M3, FP8_E5M2, FP8_E8M0, FP4_E2M1 = (0, 8), (10, 8), (12, 8), (14, 8), (17, 4)


def codes(fraction_bits: int, least: int, finite: int, *others: float) -> list[float]:
    """The value of each code of a small format. Its least number is 2^least."""
    binades = [max((code >> fraction_bits) - 1, 0) for code in range(finite)]
    values = [math.ldexp(i - (n << fraction_bits), n + least) for i, n in enumerate(binades)]
    return [sign * value for sign in (1, -1) for value in (*values, *others)]


CODES = {
    FP8_E4M3: codes(3, -9, 127, math.nan),
    FP8_E5M2: codes(2, -16, 124, math.inf, *[math.nan] * 3),
    FP8_E8M0: [*(2.0 ** (code - 127) for code in range(255)), math.nan],
    FP4_E2M1: codes(1, -1, 8),
}


# == code_values
def code_values(tensor: Any, dtype: tuple[int, int]) -> list[float]:
    """The tensor holds the codes' bytes, or else numbers that round to codes."""
    if dtype == INT8:
        return [round(value) if math.isfinite(value) else value for value in values_of(tensor)]
    table, name = CODES[dtype], str(tensor.dtype)
    if name.endswith(("uint8", "_x2")):  # The first of two in a byte has its low bits.
        shifts = range(0, 8, dtype[1])
        return [
            table[(byte >> shift) % len(table)] for byte in bytes_of(tensor) for shift in shifts
        ]
    finite = [(code % 2, value) for code, value in enumerate(table) if math.isfinite(value)]
    return [
        min((abs(value - v), odd, v) for odd, v in finite)[2] if math.isfinite(value) else value
        for value in values_of(tensor)
    ]
