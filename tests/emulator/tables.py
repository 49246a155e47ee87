"""Tables of instructions, with rows such as `add.sat.s32 2^31-1 1 -> 2^31-1`.

A value is a Python expression, with ^ for a power. In a float's, `tiny`, `normal` and `huge` are
the format's least subnormal, least normal and greatest number, and `ulp` is the gap above 1.
LOW:HIGH fills a packed register, and #HEX gives the bits themselves.
"""

import functools
import math

import numpy as np
import pytest
from conformance.agreement import agrees
from conformance.scalar_forms import scalar_forms
from executor import run_form
from ptx import FLOATS, Form, bits_of, float_values, is_float


@functools.cache
def forms():
    """The conformance check's tables know each opcode's kinds of operand."""
    return {form.name: form for family in scalar_forms().values() for form in family}


def float_bits(value, kind):
    with np.errstate(over="ignore"):
        if kind == "f64":
            return np.float64(value).view(np.uint64)
        if kind == "f16":
            return np.float16(value).view(np.uint16)
        return np.float32(value).view(np.uint32) >> (16 if kind == "bf16" else 0)


def parse(text, kind, exact=True):
    if text.startswith("#"):
        return int(text[1:], 16)
    if ":" in text:
        low, high = (parse(half, kind[:-2], exact) for half in text.split(":"))
        return low | high << 16
    expression = text.replace("^", "**")
    if not is_float(kind):
        return eval(expression, {}) % 2 ** bits_of(kind)
    exponent, fraction = FLOATS[kind]
    ulp, normal = 2.0**-fraction, 2.0 ** (2 - 2 ** (exponent - 1))
    names = {"ulp": ulp, "normal": normal, "tiny": normal * ulp, "huge": (2 - ulp) * 2 / normal}
    value = eval(expression, vars(math) | names)
    bits = int(float_bits(value, kind))
    assert not exact or math.isnan(value) or float_values(bits, kind) == value, f"{text} is inexact"
    return bits


def results_of(form, operands, block=32, **options):
    """For a form that must run to its end with no report."""
    results, report = run_form(form, operands, block, **options)
    assert not {"fault", "races", "harmless_races", "unsupported"} & set(report), report
    return results


def threads(body, outputs="b32", block=32, grid=1, **options):
    """What each thread leaves in %d0, %d1..., by output. %a0 is its number in the grid."""
    operands = np.arange(block * grid, dtype=np.uint64)[:, None]
    results = results_of(Form("test", body, outputs, "b32"), operands, block, **options).T.tolist()
    return results if len(results) > 1 else results[0]


def check(form, given, wanted, **options):
    operands = [[parse(*pair) for pair in zip(given, form.inputs.split(), strict=True)]] * 32
    exact = "approx" not in form.name and "full" not in form.name
    pairs = zip(wanted, form.outputs.split(), strict=True)
    expected = np.array([[parse(text, kind, exact) for text, kind in pairs]] * 32, np.uint64)
    results = results_of(form, operands, **options)
    same = agrees(form, np.array(operands, np.uint64), expected, results)
    if all(text.startswith("#") for text in wanted):
        same = expected == results
    assert same.all(), f"it gave {[hex(bits) for bits in results[0]]}"


def table(text):
    """A test of each row. A name of several words ends with a bar."""
    rows = [" ".join(row.split()) for row in text.strip().splitlines()]

    @pytest.mark.parametrize("row", [row for row in rows if row and not row.startswith("//")])
    def test(row):
        name, rest = row.split(" | " if " | " in row else " ", 1)
        given, wanted = (side.split() for side in rest.split("->"))
        check(forms()[name], given, wanted)

    return test
