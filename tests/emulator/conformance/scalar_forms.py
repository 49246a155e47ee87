"""Instructions that a thread runs alone. These are candidates: ptxas says which exist."""

from dataclasses import replace

from ptx import Form, bits_of, expand, instruction

INTEGER = "{u16,u32,u64,s16,s32,s64}"
BITS = "{b16,b32,b64}"
FLOAT = "{f16,f16x2,bf16,bf16x2,f32,f64}"
ROUNDING = "{,.rn,.rz,.rm,.rp}"
COMPARISON = "{eq,ne,lt,le,gt,ge,lo,ls,hi,hs,equ,neu,ltu,leu,gtu,geu,num,nan}"
COMPARED = "{b16,b32,b64,u16,u32,u64,s16,s32,s64,f16,f16x2,bf16,bf16x2,f32,f64}"
CONVERTED = "{u8,u16,u32,u64,s8,s16,s32,s64,f16,bf16,f32,f64}"

# Opcodes, the kinds of the result and of the operands. T is the opcode's last type, S the one
# before that, and W is twice as wide as T.
INTEGERS = [
    ("{add,sub}{,.sat}." + INTEGER, "T", "T T"),
    ("{mul.lo,mul.hi,div,rem,min,max}." + INTEGER, "T", "T T"),
    ("{mad.lo,mad.hi,mad.hi.sat,sad}." + INTEGER, "T", "T T T"),
    ("mul.wide.{u16,u32,s16,s32}", "W", "T T"),
    ("mad.wide.{u16,u32,s16,s32}", "W", "T T W"),
    ("mul24.{lo,hi}.{u32,s32}", "T", "T T"),
    ("mad24.{lo,hi,hi.sat}.{u32,s32}", "T", "T T T"),
    ("{abs,neg}." + INTEGER, "T", "T"),
    ("{add,min,max}{,.relu}.{u16x2,s16x2}", "b32", "b32 b32"),
    ("{min,max}.relu.s32", "T", "T T"),
    ("{dp4a,dp2a.lo,dp2a.hi}.{u32,s32}.{u32,s32}", "b32", "b32 b32 b32"),
]
LOGIC = [
    ("{and,or,xor}.{pred,b16,b32,b64}", "T", "T T"),
    ("{not,cnot}.{pred,b16,b32,b64}", "T", "T"),
    ("{shl,shr}.{b16,b32,b64,u16,u32,u64,s16,s32,s64}", "T", "T amount"),
    ("shf.{l,r}.{clamp,wrap}.b32", "T", "T T amount"),
    ("{popc,clz}.{b32,b64}", "u32", "T"),
    ("brev.{b32,b64}", "T", "T"),
    ("bfind{,.shiftamt}.{u32,u64,s32,s64}", "u32", "T"),
    ("fns.b32", "T", "T lane offset"),
    ("bfe.{u32,u64,s32,s64}", "T", "T byte byte"),
    ("bfi.{b32,b64}", "T", "T T byte byte"),
    ("szext.{clamp,wrap}.{u32,s32}", "T", "T amount"),
    ("bmsk.{clamp,wrap}.b32", "T", "amount amount"),
    ("prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16}", "b32", "b32 b32 b32"),
]
FLOATS = [
    ("{add,sub,mul}" + ROUNDING + "{,.ftz}{,.sat}." + FLOAT, "T", "T T"),
    ("{fma,mad}.{rn,rz,rm,rp}{,.ftz}{,.sat,.relu}." + FLOAT, "T", "T T T"),
    ("div.{approx,full,rn,rz,rm,rp}{,.ftz}.{f32,f64}", "T", "T T"),
    ("{abs,neg}{,.ftz}." + FLOAT, "T", "T"),
    ("{min,max}{,.ftz}{,.NaN}{,.xorsign.abs}." + FLOAT, "T", "T T"),
    ("{rcp,sqrt}.{approx,rn,rz,rm,rp}{,.ftz}.{f32,f64}", "T", "T"),
    ("{rsqrt,sin,cos,lg2,ex2,tanh}.approx{,.ftz}." + FLOAT, "T", "T"),
    ("copysign.{f32,f64}", "T", "T T"),
    ("testp.{finite,infinite,number,notanumber,normal,subnormal}.{f32,f64}", "pred", "T"),
]
COMPARISONS = [
    ("setp." + COMPARISON + "{,.ftz}." + COMPARED.replace("f16x2,bf16,bf16x2,", ""), "pred", "T T"),
    ("setp." + COMPARISON + "{,.ftz}.f16x2", "pred pred", "T T"),
    ("setp.{lt,neu}.{and,or,xor}.{s32,u64,f32,f64,f16x2}", "pred pred", "T T pred"),
    ("set." + COMPARISON + "{,.ftz}.{u16,u32,s32,f16,f16x2,f32}." + COMPARED, "S", "T T"),
    ("set.{lt,neu}.{and,or,xor}.{u32,f16,f16x2,f32}.{s32,f16,f16x2,f32,f64}", "S", "T T pred"),
    ("selp." + COMPARED, "T", "T T pred"),
    ("slct{,.ftz}." + COMPARED + ".{s32,f32}", "S", "S S T"),
]
CONVERSIONS = [
    (
        "cvt{,.rn,.rz,.rm,.rp,.rni,.rzi,.rmi,.rpi}{,.ftz}{,.sat}." + f"{CONVERTED}.{CONVERTED}",
        "S",
        "T",
    ),
    ("cvt.{rn,rz}{.relu,.satfinite,.relu.satfinite}.{f16,bf16}.f32", "S", "T"),
    ("cvt.{rn,rz}{,.relu}{,.satfinite}.{f16x2,bf16x2}.f32", "S", "T T"),
    ("cvt.{rna,rn,rz}{,.satfinite}{,.relu}.tf32.f32", "S", "T"),
    ("cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f32", "b16", "T T"),
    ("cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f16x2", "b16", "T"),
    ("cvt.rn{,.relu}.f16x2.{e4m3x2,e5m2x2}", "S", "b16"),
    ("cvt.pack.sat.{u16,s16}.s32", "b32", "s32 s32"),
    ("cvt.pack.sat.{u2,s2,u4,s4,u8,s8}.s32.b32", "b32", "s32 s32 b32"),
]
VIDEO = [
    ("v{add,sub,absdiff,min,max}.{u32,s32}.{u32,s32}.{u32,s32}{,.sat}", "b32", "b32 b32"),
    (
        "v{add,sub,avrg,absdiff,min,max}{2,4}.{u32.u32.u32,s32.s32.s32}{,.sat,.add}",
        "b32",
        "b32 b32 b32",
    ),
    ("vset{2,4}.{u32.u32,s32.s32}.{eq,ne,lt,le,gt,ge}{,.add}", "b32", "b32 b32 b32"),
]


def from_table(table, **options):
    for pattern, outputs, inputs in table:
        for opcode in expand(pattern):
            before, last = opcode.split(".")[-2:]
            letters = {"T": last, "S": before, "W": f"{last[0]}{2 * bits_of(last)}"}
            kinds = [
                " ".join(letters.get(kind, kind) for kind in side.split())
                for side in (outputs, inputs)
            ]
            yield instruction(opcode, *kinds, **options)


def carries():
    """The carry goes in through %a3 and comes out through %d1."""
    opcodes = expand("{add.cc,addc,addc.cc,sub.cc,subc,subc.cc}.{u32,s32,u64,s64}")
    opcodes += expand("{mad,madc}.{lo,hi}{,.cc}.{u32,s32,u64,s64}")
    for opcode in opcodes:
        kind, third = opcode[-3:], ", %a2" if opcode.startswith("mad") else ""
        family = "sub" if opcode.startswith("sub") else "add"
        body = (
            f"{family}.cc.u32 %word, %a3, 0x80000000; {opcode} %d0, %a0, %a1{third};"
            f"{family}c.u32 %d1, 0, 0;"
        )
        if opcode.startswith("madc") or ".cc" in opcode or third == "":
            yield Form(f"{opcode} with carry", body, f"{kind} u32", f"{kind} {kind} {kind} u32")
    # Only the opposite operation can tell a carry from the absence of a borrow.
    for first, second in [("sub", "add"), ("add", "sub")]:
        body = f"{first}.cc.u32 %d0, %a0, %a1; {second}c.u32 %d1, 0, 0;"
        yield Form(f"{second}c after {first}.cc", body, "u32 u32", "u32 u32")


def wide_registers():
    """A cvt or a load fills a wider register with the sign or with zeros."""
    for opcode in expand("cvt{,.sat,.rzi}.{u8,s8,u16,s16,u32,s32}.{u8,s8,s16,u32,s64,f32}"):
        source = "f32" if opcode.endswith("f32") else "b64"
        yield replace(instruction(opcode, "b64", source), name=f"{opcode} in wide registers")
    for space, kind, register in (
        text.split() for text in expand("{global,shared} {u,s,b}{8,16,32} {b32,b64}")
    ):
        body = f"""{slot_address(space)} st.{space}.b64 [%slot], %a0;
            ld.{space}.{kind} %d0, [%slot]; st.{space}.{kind} [%slot+4], %d0;
            ld.{space}.b64 %d1, [%slot];"""
        yield Form(f"ld.{space}.{kind} into {register}", body, f"{register} b64", "b64", rows=64)


def slot_address(space):
    """Declares %slot, the address of 16 bytes that are the thread's own."""
    base = "cvt.u64.u32 %slot, %tile;" if "shared" in space else "mov.u64 %slot, %scratch;"
    generic = "cvta.shared.u64 %slot, %slot;" if space == "generic shared" else ""
    return f".reg .b64 %slot; {base} {generic} mad.wide.u32 %slot, %lane, 16, %slot;"


def atomics():
    operations = expand(
        "{and,or,xor,exch,cas}." + BITS,
        "{add,inc,dec,min,max}.{u32,s32,u64,s64,f32,f64}",
        "add.noftz.{f16,f16x2,bf16,bf16x2}",
    )
    for operation in operations:
        kind = operation.split(".")[-1]
        for space in ("global", "shared", "generic global", "generic shared"):
            dot = "" if " " in space else "." + space
            store = f"{slot_address(space)} st{dot}.b{bits_of(kind)} [%slot], %a0;"
            load = f"ld.volatile{dot}.b{bits_of(kind)} %d0, [%slot];"
            operands = "%a1, %a2" if "cas" in operation else "%a1"
            body = f"{store} atom{dot}.{operation} %d1, [%slot], {operands}; {load}"
            inputs = f"{kind} " * (2 + ("cas" in operation))
            yield Form(f"atom.{operation} in {space}", body, f"{kind} {kind}", inputs)
            body = f"{store} red{dot}.{operation} [%slot], %a1; {load}"
            yield Form(f"red.{operation} in {space}", body, kind, inputs)


def scalar_forms():
    tables = [f"{table:#x}" for table in (*range(0, 256, 9), 0x80, 0x96, 0xCA, 0xE8, 0xFF)]
    return {
        "integer": [*from_table(INTEGERS), *carries()],
        "logic": [
            *from_table(LOGIC),
            *(instruction("lop3.b32", "b32", "b32 b32 b32", table, rows=64) for table in tables),
        ],
        "float": list(from_table(FLOATS, rows=4096)),
        "comparison": list(from_table(COMPARISONS)),
        "conversion": [*from_table(CONVERSIONS), *wide_registers()],
        "atomic": list(atomics()),
        "video": list(from_table(VIDEO, rows=256)),
    }
