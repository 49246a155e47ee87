"""Hopper's bulk and tensor copies, and what the blocks of a cluster do to each other's memory."""

import itertools
import math

from ptx import ELEMENT_TYPES, SCRATCH_BYTES, Form, TensorMap, bits_of, expand

THREADS = 128
WORDS = SCRATCH_BYTES // 8 // THREADS
BY_BYTES = "mbarrier::complete_tx::bytes"
# %there is the thread's share of global memory and %here of shared memory, of {0} bytes each.
START = f""".shared .align 1024 .b8 box[{2 * SCRATCH_BYTES}]; .shared .align 8 .b64 bar;
    .reg .b64 %there, %map; .reg .b32 %here, %box, %bar; .reg .pred %p, %first;
    setp.eq.u32 %first, %thread, 0; @%first mbarrier.init.shared.b64 [bar], 1;
    mov.u32 %box, box; mov.u32 %bar, bar; add.u64 %map, %scratch, {SCRATCH_BYTES};
    mad.lo.u32 %here, %thread, {{0}}, %box; mad.wide.u32 %there, %thread, {{0}}, %scratch;"""
PUBLISH = "fence.acq_rel.gpu; fence.proxy.async; bar.sync 0;"
FINISH_STORE = "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; bar.sync 0;"
CLUSTER_BARRIER = "barrier.cluster.arrive; barrier.cluster.wait;"
PLACES = {"global": "%there", "shared": "%here"}


def await_bytes(count):
    return f"""@%first mbarrier.arrive.expect_tx.shared.b64 _, [bar], {count};
        WAIT: mbarrier.try_wait.parity.shared.b64 %p, [bar], 0; @!%p bra WAIT;"""


def tensor_form(opcode, tensor, corner, offset=0):
    """Both memories are filled with numbers that tell their place. It gives the one written."""
    body = START.format(8 * WORDS)
    for i in range(WORDS):
        body += f"""st.global.b64 [%there+{8 * i}], %a{i};
            not.b64 %a{i}, %a{i}; st.shared.b64 [%here+{8 * i}], %a{i};"""
    place = f"[%map, {{{', '.join(map(str, corner))}}}]"
    copy = f"{PUBLISH} @%first cp.async.bulk.tensor.{len(corner)}d"
    if opcode == "load":
        elements = math.prod(-(-size // step) for size, step in zip(tensor.box, tensor.all_steps))
        body += f"{copy}.shared::cluster.global.{BY_BYTES} [%box+{offset}], {place}, [%bar];"
        body += await_bytes(elements * bits_of_element(tensor.kind) // 8)
    else:
        body += f"{copy}.global.shared::cta.bulk_group {place}, [%box+{offset}]; {FINISH_STORE}"
    space = "shared" if opcode == "load" else "global"
    body += "".join(f"ld.{space}.b64 %d{i}, [{PLACES[space]}+{8 * i}];" for i in range(WORDS))
    words = "b64 " * WORDS
    name = f"tensor {opcode} at {corner} and byte {offset} of {tensor}"
    return Form(name, body, words, words, "counting", THREADS, THREADS, tensor_map=tensor)


def bits_of_element(kind):
    return 8 if kind == "u8" else bits_of(kind)


def swizzled_copies():
    for opcode, swizzle in itertools.product(["load", "store"], [0, 32, 64, 128]):
        tensor = TensorMap("u16", (61, 30), (128,), ((swizzle or 48) // 2, 11), swizzle=swizzle)
        corners = [(0, 0), (8, 3), (48, 24), (64, 30)] + [(-8, -2)] * (opcode == "load")
        for corner in corners:
            yield tensor_form(opcode, tensor, corner)
        for offset in (128, 256, 640):
            yield tensor_form(opcode, tensor, (0, 0), offset)
        for narrow in (16, 32, 64):
            if narrow < swizzle:
                yield tensor_form(opcode, tensor._replace(box=(narrow // 2, 11)), (0, 0))


def shaped_copies():
    for opcode in ("load", "store"):
        for rank in range(1, 6):
            sizes, box = (13, 3, 2, 3, 2)[:rank], (8, 2, 2, 3, 2)[:rank]
            tensor = TensorMap("u32", sizes, (64, 256, 512, 2048)[: rank - 1], box)
            yield tensor_form(opcode, tensor, (8, 2, 0, 1, 1)[:rank])
        tensor = TensorMap("u16", (32, 7, 5), (64, 512), (16, 5, 4), (1, 2, 3))
        yield tensor_form(opcode, tensor, (8, 3, 1))
    for kind in ELEMENT_TYPES:
        width = 512 // bits_of_element(kind)
        tensor = TensorMap(kind, (width - 1, 64), (64,), (width, 64), nan_fill="f" in kind)
        yield tensor_form("load", tensor, (0, -1))


def reduction_form(name, copy, kind, rows, **options):
    """Reduces %a1, in shared memory, into %a0 in global memory."""
    bits = bits_of(kind)
    body = f"""{START.format(bits // 8)} st.global.b{bits} [%there], %a0;
        st.shared.b{bits} [%here], %a1; {PUBLISH} @%first {copy}; {FINISH_STORE}
        ld.global.b{bits} %d0, [%there];"""
    return Form(name, body, kind, f"{kind} {kind}", "edges", rows, THREADS, **options)


def bulk_reductions():
    for operation in expand(
        "{and,or,xor}.{b32,b64}",
        "{add,inc,dec,min,max}.{u32,s32,u64,s64,f16,bf16,f32,f64}",
        "add.noftz.{f16,bf16}",
    ):
        kind = operation.split(".")[-1]
        opcode = f"cp.reduce.async.bulk.global.shared::cta.bulk_group.{operation}"
        copy = f"{opcode} [%scratch], [%box], {THREADS * bits_of(kind) // 8}"
        yield reduction_form(opcode, copy, kind, 1024)


def tensor_reductions():
    """The type is the map's, so ptxas cannot refuse one. These are the ISA's."""
    for operation, kind in map(
        str.split,
        expand(
            "add {u32,s32,u64,f32,f16,bf16}",
            "{min,max} {u32,s32,u64,s64,f16,bf16}",
            "{inc,dec} u32",
            "{and,or,xor} {u32,u64}",
        ),
    ):
        opcode = f"cp.reduce.async.bulk.tensor.1d.global.shared::cta.{operation}.bulk_group"
        tensor = TensorMap(kind, (THREADS,), (), (THREADS,))
        copy = f"{opcode} [%map, {{0}}], [%box]"
        yield reduction_form(f"{opcode} in {kind}", copy, kind, THREADS, tensor_map=tensor)


def cluster_form(name, work):
    """In clusters of four. %next and %signal are %here and the barrier, in the next block."""
    body = f"""{START.format(4)} .reg .b32 %rank, %next, %signal;
        st.shared.b32 [%here], %a0; st.global.b32 [%there], %a1;
        mov.u32 %rank, %cluster_ctarank; add.u32 %word, %rank, 1; and.b32 %word, %word, 3;
        mapa.shared::cluster.u32 %next, %here, %word; mapa.shared::cluster.u32 %signal, %bar, %word;
        mov.b32 %d1, 0; {PUBLISH} {CLUSTER_BARRIER} {work} {CLUSTER_BARRIER}
        ld.shared.b32 %d0, [%here];"""
    directives = ".explicitcluster .reqnctapercluster 4, 1, 1"
    return Form(name, body, "b32 b32", "b32 b32", "ordinary", 256, directives=directives)


def cluster_exchanges():
    to_next = f"shared::cluster.{BY_BYTES}"
    arrived = await_bytes(128)
    works = {
        "ld.shared::cluster": "ld.shared::cluster.b32 %d1, [%next];",
        "st.shared::cluster": "st.shared::cluster.b32 [%next], %a1;",
        "atom.shared::cluster": "atom.shared::cluster.add.u32 %d1, [%next], %a1;",
        "getctarank": "getctarank.shared::cluster.u32 %d1, %next;",
        "st.async": f"st.async.{to_next}.b32 [%next], %a1, [%signal]; {arrived}",
        "red.async": f"""red.async.relaxed.cluster.{to_next}.max.s32 [%next], %a1, [%signal];
            {arrived}""",
        "cp.async.bulk with multicast": f"""setp.eq.and.u32 %p, %rank, 2, %first;
            @%p cp.async.bulk.shared::cluster.global.{BY_BYTES}.multicast::cluster
            [%box], [%scratch], 128, [%bar], 15; {arrived}""",
        "cp.async.bulk to another block": f"""add.u32 %next, %next, 128;
            @%first cp.async.bulk.shared::cluster.shared::cta.{BY_BYTES}
            [%next], [%box], 128, [%signal]; {arrived} ld.shared.b32 %d1, [%here+128];""",
        "elect.sync": "elect.sync %d1|%p, 0xffffffff; @%p add.u32 %d1, %d1, 100;",
    }
    for register in expand("%{clusterid,nclusterid,cluster_ctaid,cluster_nctaid}.{x,y}"):
        works[register] = f"mov.u32 %d1, {register};"
    return itertools.starmap(cluster_form, works.items())


def copy_forms():
    return {
        "cluster": list(cluster_exchanges()),
        "bulk": list(bulk_reductions()),
        "tensor": [*swizzled_copies(), *shaped_copies(), *tensor_reductions()],
    }
