from tables import threads

LANES = range(32)
FUNCTIONS = """
.func (.param .b32 result) twice(.param .b32 x) {
    .reg .b32 %x; ld.param.b32 %x, [x]; add.u32 %x, %x, %x; st.param.b32 [result], %x; ret; }
.func (.param .b32 result) negated(.param .b32 x) {
    .reg .b32 %x; ld.param.b32 %x, [x]; neg.s32 %x, %x; st.param.b32 [result], %x; ret; }
.func (.reg .b32 %sum) plus(.reg .b32 %x, .reg .b32 %y) { add.u32 %sum, %x, %y; ret; }
.func (.param .b32 result) triangle(.param .b32 n) {
    .local .align 4 .b8 kept[4]; .reg .b32 %n, %rest; .reg .pred %done;
    ld.param.b32 %n, [n]; st.local.b32 [kept], %n; st.param.b32 [result], 0;
    setp.eq.u32 %done, %n, 0; @%done ret;
    sub.u32 %n, %n, 1;
    { .param .b32 argument; .param .b32 value; st.param.b32 [argument], %n;
      call (value), triangle, (argument); ld.param.b32 %rest, [value]; }
    ld.local.b32 %n, [kept]; add.u32 %n, %n, %rest; st.param.b32 [result], %n; ret; }
.func fill(.param .b64 pointer) {
    .reg .b64 %at; ld.param.b64 %at, [pointer]; st.u32 [%at], 42; ret; }
"""


def call(target, prototype=""):
    return f"""{{ .param .b32 argument; .param .b32 value; st.param.b32 [argument], %a0;
        call (value), {target}, (argument){prototype}; ld.param.b32 %d0, [value]; }}"""


def test_lanes_leave_a_loop_one_by_one_and_meet_again():
    sums, neighbours = threads(
        """.reg .pred %p; mov.u32 %d0, 0; mov.u32 %word, 0;
        LOOP: setp.ge.u32 %p, %word, %lane; @%p bra DONE;
        add.u32 %word, %word, 1; add.u32 %d0, %d0, %word; bra LOOP;
        DONE: shfl.sync.bfly.b32 %d1, %d0, 1, 31, -1;""",
        "b32 b32",
    )
    assert sums == [lane * (lane + 1) // 2 for lane in LANES]
    assert neighbours == [sums[lane ^ 1] for lane in LANES]


def test_a_shuffle_waits_for_a_cold_block_that_lies_after_it():
    body = """.reg .pred %p; mov.u32 %word, 1; setp.eq.u32 %p, %lane, 9; @%p bra COLD;
        JOIN: shfl.sync.idx.b32 %d0, %word, 9, 31, -1; bra END;
        COLD: mov.u32 %word, 2; bra JOIN;
        END:"""
    assert threads(body) == [2] * 32


def test_a_branch_table_sends_lanes_apart():
    body = """rem.u32 %word, %lane, 3; TARGETS: .branchtargets A, B, C; brx.idx %word, TARGETS;
        A: mov.u32 %d0, 10; bra END; B: mov.u32 %d0, 20; bra END; C: mov.u32 %d0, 30; END:"""
    assert threads(body) == [10 + 10 * (lane % 3) for lane in LANES]


def test_a_lane_that_exits_does_no_more():
    body = ".reg .pred %p; mov.u32 %d0, 5; setp.lt.u32 %p, %lane, 4; @!%p exit;"
    assert threads(body) == [5] * 4 + [0] * 28


def test_a_scope_has_its_own_registers_and_labels():
    scope = "{ .reg .b32 %t; mov.u32 %t, 100; bra L; mov.u32 %t, 0; L: add.u32 %d0, %d0, %t; }"
    body = f".reg .b32 %t; mov.u32 %t, 1; mov.u32 %d0, 0; {scope} {scope} add.u32 %d0, %d0, %t;"
    assert threads(body) == [201] * 32


def test_calls_pass_parameters_and_registers():
    body = call("twice") + "call.uni (%d0), plus, (%d0, %lane);"
    assert threads(body, module=FUNCTIONS) == [3 * lane for lane in LANES]


def test_each_level_of_a_recursion_has_its_own_frame():
    body = "and.b32 %a0, %a0, 7;" + call("triangle")
    assert threads(body, module=FUNCTIONS) == [n * (n + 1) // 2 for n in range(8)] * 4


def test_a_callee_writes_its_callers_local_memory():
    body = """.local .align 4 .b8 mine[4]; .reg .b64 %at; cvta.local.u64 %at, mine;
        { .param .b64 argument; st.param.b64 [argument], %at; call fill, (argument); }
        ld.local.u32 %d0, [mine];"""
    assert threads(body, module=FUNCTIONS) == [42] * 32


def test_lanes_call_different_functions_through_a_pointer():
    body = """.reg .b64 %f; .reg .pred %p; setp.lt.u32 %p, %lane, 16;
        mov.u64 %f, twice; @%p mov.u64 %f, negated;
        shape: .callprototype (.param .b32 _) _ (.param .b32 _);"""
    wanted = [-lane % 2**32 if lane < 16 else 2 * lane for lane in LANES]
    assert threads(body + call("%f", ", shape"), module=FUNCTIONS) == wanted


def test_a_vector_register_is_used_whole_and_in_parts():
    module = """.func (.reg .v2 .u16 out) turn(.reg .v2 .u16 in) {
        mov.v2.u16 out, in; mov.v2.u16 out, {out.y, out.r}; ret; }"""
    body = """.reg .v2 .u16 %v<2>; .local .align 4 .b8 kept[4];
        mov.b32 %v0, %lane; mov.u16 %v0.y, 7; call (%v1), turn, (%v0);
        st.local.v2.u16 [kept], %v1; ld.local.u32 %d0, [kept];"""
    assert threads(body, module=module) == [lane << 16 | 7 for lane in LANES]
