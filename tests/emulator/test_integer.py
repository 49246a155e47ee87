from tables import table, threads

test_sums = table("""
    add.s32        2^31-1 1   -> -2^31
    add.sat.s32    2^31-1 1   -> 2^31-1
    add.sat.s32    -2^31 -1   -> -2^31
    sub.sat.s32    0 -2^31    -> 2^31-1
    sub.u16        1 2        -> 65535
    add.u64        2^32-1 1   -> 2^32
    sad.s32        -5 3 10    -> 18
    sad.u16        3 65535 1  -> 65533
    abs.s16        -7         -> 7
    abs.s32        -2^31      -> -2^31
    neg.s64        2^40       -> -2^40
    min.s32        -1 1       -> -1
    min.u32        -1 1       -> 1
    max.s16        -1 1       -> 1
    max.u64        -1 1       -> -1
""")

test_products = table("""
    mul.lo.s32        65537 65537        -> 131073
    mul.hi.u32        -1 -1              -> 2^32-2
    mul.hi.s32        -1 -1              -> 0
    mul.hi.s16        -2^15 2            -> -1
    mul.hi.u64        -1 3               -> 2
    mul.hi.s64        -2^63 2^62         -> -2^61
    mul.wide.s16      -300 300           -> -90000
    mul.wide.u32      -1 2               -> 2^33-2
    mul.wide.s32      -1 2               -> -2
    mad.lo.s64        2^32 2^32 5        -> 5
    mad.hi.u32        2^31 6 4           -> 7
    mad.hi.sat.s32    2^30 8 2^31-1      -> 2^31-1
    mad.wide.s32      -2^31 2 1          -> 1-2^32
    mul24.lo.u32      2^24+3 5           -> 15
    mul24.lo.s32      2^24-1 5           -> -5
    mul24.hi.u32      2^23 2^23          -> 2^30
    mad24.hi.s32      2^23 2^16 1        -> 1-2^23
    mad24.hi.sat.s32  2^22 2^22 2^31-1   -> 2^31-1
    dp4a.u32.u32      #ff030201 #01010101 10  -> 271
    dp4a.s32.u32      #ff030201 #02010101 10  -> 14
    dp2a.lo.s32.s32   #ffff0002 #7f7f03fe 1   -> -6
    dp2a.hi.u32.u32   #ffff0002 #01037f7f 1   -> 65542
""")

test_quotients = table("""
    div.s32   -7 2       -> -3
    div.u32   -7 2       -> 2^31-4
    div.s32   -2^31 -1   -> -2^31
    div.s64   -2^63 -1   -> -2^63
    div.u16   65535 256  -> 255
    rem.s32   -7 2       -> -1
    rem.s32   7 -2       -> 1
    rem.s64   -2^63 -1   -> 0
    rem.u64   -1 10      -> 5
""")

# The last operand sets the carry if it is 2^31 or more, and the borrow if it is less. The last
# result is the carry, or minus the borrow.
test_carries = table("""
    add.cc.u32 with carry     | -1 1 0 0       -> 0 1
    add.cc.u64 with carry     | -2 1 0 2^31    -> -1 0
    addc.u32 with carry       | 1 2 0 2^31     -> 4 1
    addc.cc.u32 with carry    | -1 0 0 2^31    -> 0 1
    addc.cc.u64 with carry    | -1 -1 0 2^31   -> -1 1
    sub.cc.u32 with carry     | 1 2 0 2^31     -> -1 -1
    subc.cc.u32 with carry    | 2 2 0 0        -> -1 -1
    subc.cc.u64 with carry    | 3 2 0 0        -> 0 0
    mad.lo.cc.u32 with carry  | 2^16 2^15 2^31 0     -> 0 1
    madc.hi.cc.u32 with carry | -1 -1 1 2^31   -> 0 1
""")


def test_a_subtraction_sets_the_carry_when_it_does_not_borrow():
    assert threads("sub.cc.u32 %d0, %lane, 16; addc.u32 %d0, 0, 0;") == [0] * 16 + [1] * 16
    assert threads("add.cc.u32 %d0, %lane, -16; subc.u32 %d0, 5, 0;") == [4] * 16 + [5] * 16
