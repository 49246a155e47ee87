"""Small kernels around a few instructions, and the number formats of their operands."""

import ctypes
import itertools
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

HEADER = ".version 8.1\n.target sm_80\n.address_size 64\n"
SCRATCH_BYTES = 4096
# The bits of the exponent and of the fraction.
FLOATS = {"f16": (5, 10), "bf16": (8, 7), "tf32": (8, 23), "f32": (8, 23), "f64": (11, 52)}


def expand(*patterns):
    """Braces as in a shell: "add{,.sat}.s32" gives "add.s32" and "add.sat.s32"."""
    texts = []
    for pattern in patterns:
        parts = re.split(r"\{([^{}]*)\}", pattern)
        choices = [part.split(",") if index % 2 else [part] for index, part in enumerate(parts)]
        texts += ["".join(choice) for choice in itertools.product(*choices)]
    return texts


def aligned(values, dtype=None):
    """A copy that starts at a multiple of 256 bytes, with room on both sides."""
    values = np.asarray(values, dtype)
    room = np.zeros(values.nbytes + 1024, np.uint8)
    first = 256 + -room.ctypes.data % 256
    array = room[first : first + values.nbytes].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


def bits_of(kind):
    """The width of the register for an operand. A kind without a figure, as "lane", has 32."""
    if kind == "pred":
        return 1
    figures = re.search(r"(\d+)(x2)?$", kind)
    return max(16, int(figures[1]) * (2 if figures[2] else 1)) if figures else 32


def float_values(bits, kind):
    """An array of float64 with a last axis for the one or two numbers in each register."""
    bits = np.asarray(bits, np.uint64)[..., None]
    if kind.endswith("x2"):
        bits, kind = bits >> np.array([0, 16], np.uint64), kind[:-2]
    with np.errstate(invalid="ignore"):
        if kind == "f64":
            return bits.copy().view(np.float64)
        if kind == "f16":
            return bits.astype(np.uint16).view(np.float16).astype(np.float64)
        words = bits.astype(np.uint32) << np.uint32(16 if kind == "bf16" else 0)
        return words.view(np.float32).astype(np.float64)


def small_values(kind):
    """The number that each code of a format such as "e4m3" stands for."""
    exponent, fraction = int(kind[1]), int(kind[3])
    power, digits = np.divmod(np.arange(1 << exponent + fraction), 1 << fraction)
    bias = 2 ** (exponent - 1) - 1
    sizes = ((power > 0) + digits / 2**fraction) * 2.0 ** (np.maximum(power, 1) - bias)
    if kind == "e4m3":
        sizes[-1] = np.nan
    if kind == "e5m2":
        sizes[-4:] = np.inf, np.nan, np.nan, np.nan
    return np.concatenate([sizes, -sizes])


def is_float(kind):
    return kind.removesuffix("x2") in FLOATS


# As CUtensorMapDataType numbers them.
ELEMENT_TYPES = ["u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16"]
ELEMENT_TYPES += ["ftz.f32", "tf32", "ftz.tf32"]


class TensorMap(NamedTuple):
    """The innermost axis is first, and has no stride. Strides and the swizzle are in bytes."""

    kind: str
    sizes: tuple
    strides: tuple
    box: tuple
    steps: tuple = ()
    swizzle: int = 0
    nan_fill: bool = False

    @property
    def all_steps(self):
        return self.steps or [1] * len(self.sizes)

    def encode(self, driver, address, into):
        """Writes it to an aligned array of 128 bytes, and returns the driver's error."""
        wide, narrow = ctypes.c_uint64 * len(self.sizes), ctypes.c_uint32 * len(self.sizes)
        return driver.cuTensorMapEncodeTiled(
            *(ctypes.c_void_p(into.ctypes.data), ELEMENT_TYPES.index(self.kind), len(self.sizes)),
            *(ctypes.c_void_p(address), wide(*self.sizes), wide(*self.strides)),
            *(narrow(*self.box), narrow(*self.all_steps), 0),
            *([0, 32, 64, 128].index(self.swizzle), 0, self.nan_fill),
        )


@dataclass(frozen=True)
class Form:
    """Instructions that each thread runs on one row of operands.

    `body` reads %a0, %a1... and writes %d0, %d1..., whose kinds `inputs` and `outputs` list. It may
    use %lane, %thread (in the block), and the block's own memory: `tile` in shared memory, whose
    address is %tile, and %scratch in global memory. A `tensor_map` describes the first block's
    %scratch, and lies after the last block's.
    """

    name: str
    body: str
    outputs: str
    inputs: str
    operands: str = "edges"
    rows: int = 1024
    block: int = 32
    directives: str = ""
    tensor_map: TensorMap | None = None

    def kernel(self, name):
        inputs, outputs = self.inputs.split(), self.outputs.split()
        sizes = 8 * len(inputs), 8 * len(outputs), SCRATCH_BYTES
        lines = [_PROLOGUE.format(name, *sizes, self.directives)]
        for letter, kinds in (("a", inputs), ("d", outputs)):
            for index, kind in enumerate(kinds):
                register = "pred" if kind == "pred" else f"b{bits_of(kind)}"
                lines.append(f".reg .{register} %{letter}{index};")
        for index, kind in enumerate(inputs):
            place = f"[%in+{8 * index}]"
            if kind == "pred":
                lines.append(f"ld.global.b32 %word, {place}; setp.ne.b32 %a{index}, %word, 0;")
            else:
                lines.append(f"ld.global.b{bits_of(kind)} %a{index}, {place};")
        lines.append(self.body)
        for index, kind in enumerate(outputs):
            place = f"[%out+{8 * index}]"
            if kind == "pred":
                lines.append(f"selp.b32 %word, 1, 0, %d{index}; st.global.b32 {place}, %word;")
            else:
                lines.append(f"st.global.b{bits_of(kind)} {place}, %d{index};")
        return "\n".join([*lines, "ret;\n}\n"])


_PROLOGUE = """.visible .entry {0}(.param .u64 in, .param .u64 out, .param .u64 scratch) {4} {{
.reg .b64 %in, %out, %scratch; .reg .b32 %row, %lane, %thread, %block, %word, %tile;
.shared .align 128 .b8 tile[{3}];
mov.u32 %thread, %tid.x; mov.u32 %block, %ctaid.x; mov.u32 %word, %ntid.x; mov.u32 %tile, tile;
and.b32 %lane, %thread, 31; mad.lo.u32 %row, %block, %word, %thread;
ld.param.u64 %in, [in]; ld.param.u64 %out, [out]; ld.param.u64 %scratch, [scratch];
mad.wide.u32 %in, %row, {1}, %in; mad.wide.u32 %out, %row, {2}, %out;
mad.wide.u32 %scratch, %block, {3}, %scratch;"""


def registers(letter, count, first=0):
    return ", ".join(f"%{letter}{first + index}" for index in range(count))


def vector(letter, count, first=0):
    return "{" + registers(letter, count, first) + "}"


def instruction(opcode, outputs, inputs, last="", **options):
    """One instruction. Two outputs are written as d|p, and `last` is a further operand."""
    targets = registers("d", len(outputs.split())).replace(", ", "|")
    operands = ", ".join(filter(None, [targets, registers("a", len(inputs.split())), last]))
    name = f"{opcode} {last}".strip()
    return Form(name, f"{opcode} {operands};", outputs, inputs, **options)
