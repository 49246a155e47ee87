"""FP8 and FP4, which NumPy lacks. Their elements are held as their bits."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import BadResult

# The name of each in PyTorch and ml_dtypes. PyTorch's FP4 has "_x2" after it.
LIBRARY_NAMES = {
    "fp8_e4m3": "float8_e4m3fn",
    "fp8_e5m2": "float8_e5m2",
    "fp8_e8m0": "float8_e8m0fnu",
    "fp4_e2m1": "float4_e2m1fn",
}
# Bits of the exponent and of the fraction, and the greatest finite code.
_FORMATS = {"fp8_e4m3": (4, 3, 0x7E), "fp8_e5m2": (5, 2, 0x7B), "fp4_e2m1": (2, 1, 7)}


def stored_shape(dtype: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Two elements of FP4 share a byte, the first in its low bits."""
    return (*shape[:-1], shape[-1] // 2) if dtype == "fp4_e2m1" else shape


def is_stored_as_bits(name: str, given: str, dtype: str) -> bool:
    """Whether the result `name`, in a library's dtype `given`, is the bytes of `dtype` already.

    Otherwise it holds the codes as numbers. Raises BadResult for codes of another format.
    """
    given = given.rpartition(".")[2]
    if dtype not in LIBRARY_NAMES or given == LIBRARY_NAMES["fp4_e2m1"]:  # that one is not packed
        return False
    if given.removesuffix("_x2") in (LIBRARY_NAMES[dtype], "uint8"):
        return True
    if given.startswith(("float8", "float4", "int8")):
        raise BadResult(f"{name} is {given}, not {LIBRARY_NAMES[dtype]}")
    return False


@cache
def _ladder(dtype: str) -> NDArray[Any]:
    """The value of each code with no sign, as if the greatest ones were finite too."""
    if dtype == "fp8_e8m0":
        return np.ldexp(1.0, np.arange(256) - 127)
    exponent_bits, fraction_bits, _ = _FORMATS[dtype]
    codes = np.arange(1 << (exponent_bits + fraction_bits))
    binade = np.maximum((codes >> fraction_bits) - 1, 0)
    least = 2 - (1 << (exponent_bits - 1)) - fraction_bits
    values: NDArray[Any] = np.ldexp(1.0 * codes - (binade << fraction_bits), binade + least)
    return values


def decode(stored: NDArray[Any], dtype: str) -> NDArray[Any]:
    values = _ladder(dtype).copy()
    if dtype == "fp8_e8m0":
        values[-1] = np.nan
    else:
        values[_FORMATS[dtype][2] + 1 :] = np.nan
        if dtype == "fp8_e5m2":
            values[0x7C] = np.inf
        values = np.concatenate([values, -values])
    if dtype == "fp4_e2m1":
        shape = (*stored.shape[:-1], 2 * stored.shape[-1])
        stored = np.stack([stored & 15, stored >> 4], -1).reshape(shape)
    decoded: NDArray[Any] = values.astype(np.float32)[stored]
    return decoded


def encode(values: NDArray[Any], dtype: str) -> NDArray[Any]:
    """To the nearest, with ties to even, as a cast does. Only FP4 saturates."""
    ladder, values = _ladder(dtype), values.astype(np.float64)
    ties, magnitudes = (ladder[:-1] + ladder[1:]) / 2, np.abs(values)
    below, above = np.searchsorted(ties, magnitudes), np.searchsorted(ties, magnitudes, "right")
    codes = np.where(below % 2 == 0, below, above)
    if dtype == "fp8_e5m2":
        codes = np.where(np.isnan(values), 0x7F, np.minimum(codes, 0x7C))
    if dtype != "fp8_e8m0":
        codes += np.signbit(values) * len(ladder)
    if dtype == "fp4_e2m1":
        codes = codes[..., ::2] | codes[..., 1::2] << 4
    return codes.astype(np.uint8)
