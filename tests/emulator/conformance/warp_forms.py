"""Instructions that a warp runs together. These are candidates: ptxas says which exist."""

import re

from ptx import Form, bits_of, expand, instruction, registers, vector

ALL = "0xffffffff"
ELEMENT_BITS = {"tf32": 32, "b1": 1, "e4m3": 8, "e5m2": 8}


def exchanges():
    for opcode in expand("shfl.sync.{up,down,bfly,idx}.b32"):
        yield instruction(opcode, "b32 pred", "b32 amount b32", ALL)
    for opcode in expand("vote.sync.{all,any,uni}.pred", "vote.sync.ballot.b32"):
        yield instruction(opcode, opcode.split(".")[-1], "pred", ALL, operands="warps")
    for opcode in expand("match.{any,all}.sync.{b32,b64}"):
        outputs = "b32 pred" if "all" in opcode else "b32"
        yield instruction(opcode, outputs, opcode[-3:], ALL, operands="warps")
    for opcode in expand("redux.sync.{add,min,max,and,or,xor}.{u32,s32,b32}"):
        yield instruction(opcode, "b32", "b32", ALL, operands="warps")
    yield instruction("movmatrix.sync.aligned.m8n8.trans.b16", "b32", "b32", rows=32)


def element_bits(kind):
    return ELEMENT_BITS.get(kind) or int(re.search(r"\d+", kind)[0])


def register_kind(kind):
    return {16: kind + "x2", 32: kind, 64: kind}.get(element_bits(kind), "b32")


def fragment(kind, elements):
    """The kinds of the registers in which each lane holds its share of `elements`."""
    register = register_kind(kind)
    return [register] * max(1, elements * element_bits(kind) // 32 // bits_of(register))


def shape_of(opcode):
    return map(int, re.search(r"m(\d+)n(\d+)k(\d+)", opcode).groups())


def types_of(opcode):
    return re.findall(r"\.(f16|bf16|tf32|f32|f64|s32|[su][48]|b1|e4m3|e5m2)(?=\.|$)", opcode)


def mma():
    shapes = "mma.sync.aligned.{m8n8k4,m16n8k4,m16n8k8,m16n8k16}"
    for opcode in expand(
        shapes + ".{row,col}.{row,col}.{f16,f32}.f16.f16.{f16,f32}",
        shapes + ".row.col.f32.{bf16.bf16,tf32.tf32}.f32",
        shapes + ".row.col{,.rz,.rm,.rp}.f64.f64.f64.f64",
        "mma.sync.aligned.{m16n8k16,m16n8k32}.row.col.f32.{e4m3,e5m2}.{e4m3,e5m2}.f32",
        "mma.sync.aligned.{m16n8k16,m16n8k32}.row.col.f16.{e4m3,e5m2}.{e4m3,e5m2}.f16",
        "mma.sync.aligned.{m8n8k16,m16n8k16,m16n8k32}.row.col{,.satfinite}.s32.{s8,u8}.{s8,u8}.s32",
        "mma.sync.aligned.{m8n8k32,m16n8k32,m16n8k64}.row.col{,.satfinite}.s32.{s4,u4}.{s4,u4}.s32",
        "mma.sync.aligned.{m8n8k128,m16n8k128,m16n8k256}.row.col.s32.b1.b1.s32.{xor,and}.popc",
    ):
        m, n, k = shape_of(opcode)
        kinds = types_of(opcode)
        products = 4 if (m, k, kinds[1]) == (8, 4, "f16") else 1
        sizes = [products * size for size in (m * n, m * k, k * n, m * n)]
        d, a, b, c = map(fragment, kinds, sizes)
        operands = [vector("d", len(d)), vector("a", len(a)), vector("a", len(b), len(a))]
        operands.append(vector("a", len(c), len(a + b)))
        body = f"{opcode} {', '.join(operands)};"
        rows = 4096 if m == 16 and kinds[0] != "s32" else 512
        yield Form(opcode, body, " ".join(d), " ".join(a + b + c), "matrices", rows)


def to_tile(kinds, first=0, offset=0):
    """Stores operands in the tile, each lane's side by side."""
    size = bits_of(kinds[0]) // 8
    stores = [
        f"st.shared.b{8 * size} [%word+{offset + size * index}], %a{first + index};"
        for index in range(len(kinds))
    ]
    return f"mad.lo.u32 %word, %lane, {size * len(kinds)}, %tile; {' '.join(stores)} bar.sync 0;"


def from_tile(kinds, offset=0):
    size = bits_of(kinds[0]) // 8
    loads = [
        f"ld.shared.b{8 * size} %d{index}, [%word+{offset + size * index}];"
        for index in range(len(kinds))
    ]
    return f"bar.sync 0; mad.lo.u32 %word, %lane, {size * len(kinds)}, %tile; {' '.join(loads)}"


def ldmatrix():
    for opcode in expand("ldmatrix.sync.aligned.m8n8.{x1,x2,x4}{,.trans}.shared.b16"):
        count = int(re.search(r"\.x(\d)", opcode)[1])
        body = f"""{to_tile(["b32"] * 4)} mad.lo.u32 %word, %a4, 16, %tile;
            {opcode} {vector("d", count)}, [%word];"""
        yield Form(opcode, body, "b32 " * count, "b32 b32 b32 b32 lane", "matrices", 64)


def stmatrix():
    for opcode in expand("stmatrix.sync.aligned.m8n8.{x1,x2,x4}{,.trans}.shared.b16"):
        count = int(re.search(r"\.x(\d)", opcode)[1])
        body = f"""{to_tile(["b32"] * 4, 4)} xor.b32 %word, %lane, 5;
            mad.lo.u32 %word, %word, 16, %tile; {opcode} [%word], {vector("a", count)};
            {from_tile(["b32"] * 4)}"""
        yield Form(opcode, body, "b32 " * 4, "b32 " * 8, "matrices", 32)


def wmma_fragment(matrix, shape, kind):
    """The kinds of a fragment's registers, and of the matrix's own share for each lane."""
    m, n, k = shape_of(shape)
    share = fragment(kind, {"a": m * k, "b": k * n}.get(matrix, m * n))
    return (share[:1] * 8 if kind == "f16" and matrix in "ab" else share), share


def wmma_layouts():
    """The ISA leaves these open, yet kernels that index fragments rely on them."""
    for text in expand(
        "{a,b} {row,col} {m16n16k16,m8n32k16,m32n8k16} {f16,bf16,s8,u8}",
        "{c,d} {row,col} {m16n16k16,m8n32k16,m32n8k16} {f16,f32,s32}",
        "{a,b} {row,col} m16n16k8 tf32",
        "{c,d} {row,col} {m16n16k8 f32,m8n8k32 s32,m8n8k128 s32}",
        "{a,b,c,d} {row,col} m8n8k4 f64",
        "{a row,b col} {m8n8k32 s4,m8n8k32 u4,m8n8k128 b1}",
    ):
        matrix, layout, shape, kind = text.split()
        held, share = wmma_fragment(matrix, shape, kind)
        words = [f"b{bits_of(share[0])}"]
        tail = f".sync.aligned.{layout}.{shape}.shared.{kind}"
        if matrix == "d":
            opcode, outputs, inputs = "wmma.store.d" + tail, share, held
            body = f"{opcode} [%tile], {vector('a', len(held))}; {from_tile(share)}"
        else:
            opcode, outputs, inputs = f"wmma.load.{matrix}" + tail, held, share
            body = f"{to_tile(share)} {opcode} {vector('d', len(held))}, [%tile];"
        kinds = [" ".join(words * len(side)) for side in (outputs, inputs)]
        yield Form(opcode, body, *kinds, "matrices", 32)


def wmma_product(opcode):
    """Loads three matrices, multiplies and stores, so that no fragment's layout matters."""
    layouts = [*re.findall(r"\.(row|col)", opcode), "row"]
    shape, kinds = re.search(r"m\d+n\d+k\d+", opcode)[0], types_of(opcode)
    d, *kinds = kinds if len(kinds) == 4 else (kinds[0], "f16", "f16", kinds[1])
    lines, inputs, fragments = [], [], []
    for index, (matrix, kind, layout) in enumerate(zip("abc", kinds, layouts)):
        held, share = wmma_fragment(matrix, shape, kind)
        fragments.append(vector(f"f{matrix}", len(held)))
        lines += [
            f".reg .b{bits_of(held[0])} {registers(f'f{matrix}', len(held))};",
            to_tile(share, len(inputs), 1024 * index),
            f"wmma.load.{matrix}.sync.aligned.{layout}.{shape}.shared.{kind} {fragments[-1]},"
            f" [%tile+{1024 * index}];",
        ]
        inputs += share
    held, share = wmma_fragment("d", shape, d)
    result = vector("fd", len(held))
    lines += [
        f".reg .b{bits_of(held[0])} {registers('fd', len(held))};",
        f"{opcode} {result}, {', '.join(fragments)};",
        f"wmma.store.d.sync.aligned.row.{shape}.shared.{d} [%tile+3072], {result};",
        from_tile(share, 3072),
    ]
    return Form(opcode, "\n".join(lines), " ".join(share), " ".join(inputs), "matrices", 256)


def wmma_products():
    start, layouts = "wmma.mma.sync.aligned", ".{row,col}.{row,col}"
    opcodes = expand(
        start + layouts + ".{m16n16k16,m8n32k16,m32n8k16}.{f16.f16,f16.f32,f32.f16,f32.f32}",
        start + layouts + ".{m16n16k16,m8n32k16,m32n8k16}.f32.bf16.bf16.f32",
        start + layouts + ".{m16n16k16,m8n32k16,m32n8k16}.s32.{s8.s8,u8.u8}.s32{,.satfinite}",
        start + layouts + ".m16n16k8.f32.tf32.tf32.f32",
        start + layouts + ".m8n8k4{,.rz,.rm,.rp}.f64.f64.f64.f64",
        start + ".row.col.m8n8k32.s32.{s4.s4,u4.u4}.s32{,.satfinite}",
        "wmma.mma.{xor,and}.popc.sync.aligned.row.col.m8n8k128.s32.b1.b1.s32",
    )
    return map(wmma_product, opcodes)


def warp_forms():
    return {
        "warp": list(exchanges()),
        "mma": [*mma(), *ldmatrix(), *stmatrix()],
        "wmma": [*wmma_layouts(), *wmma_products()],
    }
