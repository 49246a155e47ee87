"""Compares the executor with public recordings of tensor cores, bit for bit.

They are the folder model_validation of north-numerical-computing/MATLAB-tensor-core, by Khattak and
Mikaitis. In GPU/FORMAT, line i of `a` and of `b` has K factors, and d = a . b + c. All are FP32
bits, those of `a` and `b` in hexadecimal and the others in binary.
"""

from pathlib import Path

import executor
import numpy as np
from ptx import Form, float_values, small_values, vector

ARCHITECTURES = {
    **dict.fromkeys(["A100", "A2"], "sm_80"),
    **dict.fromkeys(["Ada", "L40S"], "sm_89"),
    **dict.fromkeys(["H100", "H200"], "sm_90"),
    "B200": "sm_100",
}
# PTX's name and the bits of each format.
FORMATS = {
    "fp16": ("f16", 16),
    "bf16": ("bf16", 16),
    "tf32": ("tf32", 32),
    "E4M3": ("e4m3", 8),
    "E5M2": ("e5m2", 8),
}


def read(folder, pattern, base):
    (file,) = folder.glob(pattern)
    lines = file.read_text().splitlines()
    return np.array([[int(word, base) for word in line.split()] for line in lines], np.uint32)


def codes(bits, kind):
    values = bits.view(np.float32)
    if kind == "f16":
        return values.astype(np.float16).view(np.uint16)
    if kind[0] == "e":
        sizes = small_values(kind)[:128]
        found = np.searchsorted(sizes[np.isfinite(sizes)], np.abs(values))
        return (found | np.signbit(values) << 7).astype(np.uint8)
    return (bits >> 16).astype(np.uint16) if kind == "bf16" else bits


def halves_of(factors, kind):
    """Lane i has word i % 4 of each half of k. So all rows of A are alike, and all columns of B."""
    words = np.ascontiguousarray(codes(factors, kind)).view(np.uint32)
    words = np.pad(words, [(0, 0), (0, 8 - words.shape[1])])
    return np.tile(words[:, :4], 8), np.tile(words[:, 4:], 8)


def product(kind, bits, result, is_wgmma):
    """It reads A from %a0, B from %a4 and C from %a6, and writes D."""
    count, k = 4 if result == "f32" else 2, 256 // bits
    a, d = vector("a", 4), vector("d", count)
    types = f"{result}.{kind}.{kind}"
    body = f"mma.sync.aligned.m16n8k{k}.row.col.{types}.{result} {d}, {a}, {{%a4, %a5}}, "
    body += vector("a", count, 6) + ";"
    if is_wgmma:
        body = f""".reg .b64 %b; mad.lo.u32 %word, %lane, 4, %tile;
            st.shared.b32 [%word], %a4; st.shared.b32 [%word+128], %a5; fence.proxy.async;
            bfe.u32 %word, %tile, 4, 14; cvt.u64.u32 %b, %word; or.b64 %b, %b, 0x80000; bar.sync 0;
            wgmma.fence.sync.aligned;
            wgmma.mma_async.sync.aligned.m64n8k{k}.{types} {d}, {a}, %b, 0, 1, 1;
            wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"""
    return Form(types, body, "b32 " * count, "b32 " * (6 + count))


def emulate(folder, arch, result):
    """The FP32 bits of each d, or else why there are none."""
    kind, bits = FORMATS[folder.name]
    # Hopper's FP32 sums of FP8 were recorded with wgmma, and with no c.
    is_wgmma = arch == "sm_90" and bits == 8 and result == "f32"
    block = 128 if is_wgmma else 32
    (a_low, a_high), (b_low, b_high) = (halves_of(read(folder, f"{x}_*", 16), kind) for x in "ab")
    c = read(folder, "c_*", 2)
    if result == "f16":
        c = codes(c, "f16") * np.uint32(0x10001)
    form = product(kind, bits, result, is_wgmma)
    starts = [np.broadcast_to(c, a_low.shape)] * len(form.outputs.split())
    lanes = np.stack([a_low, a_low, a_high, a_high, b_low, b_high, *starts], axis=-1)
    operands = np.tile(lanes, (1, block // 32, 1)).reshape(-1, lanes.shape[-1])
    results, report = executor.run_form(form, operands, block, arch=arch)
    if obstacle := report.get("unsupported") or report.get("fault") or report.get("races"):
        return str(obstacle)
    return float_values(results[::block, 0], result)[:, 0].astype(np.float32).view(np.uint32)


def compare(root):
    """Prints a line for each file of results. Returns whether there are some, and all agree."""
    agreements = []
    for file in sorted(Path(root).glob("*/*/d_*.txt")):
        folder, gpu = file.parent, file.parts[-3]
        result = "f16" if file.stem.endswith("fp16") else "f32"
        name = f"{gpu} {folder.name} to {result}"
        if gpu not in ARCHITECTURES or folder.name not in FORMATS:
            print(f"{name}: left out, as it is not emulated")
            continue
        recorded = read(folder, file.name, 2)[:, 0]
        emulated = emulate(folder, ARCHITECTURES[gpu], result)
        if isinstance(emulated, str):
            print(f"{name}: {emulated}")
            agreements.append(False)
            continue
        same = np.count_nonzero(recorded == emulated)
        print(f"{name}: {same:,} of {recorded.size:,} have the same bits")
        agreements.append(same == recorded.size)
    if not agreements:
        print(f"{root} has no recordings, such as A100/fp16/d_A100_fp32.txt")
    return bool(agreements) and all(agreements)
