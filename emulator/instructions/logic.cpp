// and, or, xor, not, cnot, lop3 and shifts.
#include "emulator/instructions/lanewise.hpp"

namespace kernfuzz::emulator {
namespace {

struct And {
  template <typename T>
  static T of(T a, T b) {
    return a & b;
  }
};
struct Or {
  template <typename T>
  static T of(T a, T b) {
    return a | b;
  }
};
struct Xor {
  template <typename T>
  static T of(T a, T b) {
    return a ^ b;
  }
};
struct IsZero {
  template <typename T>
  static T of(T a) {
    return a == 0 ? 1 : 0;
  }
};

// A shift by more than the width is a shift by the width.
struct ShiftLeft {
  template <typename T>
  static T of(T a, uint32_t by) {
    return by < 8 * sizeof(T) ? a << by : 0;
  }
};
struct ShiftRight {
  template <typename T>
  static T of(T a, uint32_t by) {
    constexpr uint32_t kLast = 8 * sizeof(T) - 1;
    const auto shifted = static_cast<T>(a >> (by < kLast ? by : kLast));
    return std::is_signed_v<T> || by <= kLast ? shifted : 0;
  }
};

// `op` is 1 to shift right, and `sat` clamps the amount.
uint32_t funnel_shift(uint32_t low, uint32_t high, uint32_t by, const Mode& mode) {
  by = mode.sat ? (by < 32 ? by : 32) : by % 32;
  return static_cast<uint32_t>((uint64_t{high} << 32U | low) >> (mode.op == 1 ? by : 32 - by));
}

uint32_t look_up_bits(uint32_t a, uint32_t b, uint32_t c, const Mode& mode) {
  const auto choose = [](uint32_t by, uint32_t no, uint32_t yes) {
    return (by & yes) | (~by & no);
  };
  const auto by_c = [&](uint32_t row) {
    return choose(c, 0 - (mode.op >> row & 1U), 0 - (mode.op >> (row + 1) & 1U));
  };
  return choose(a, choose(b, by_c(0), by_c(2)), choose(b, by_c(4), by_c(6)));
}

template <typename Op>
void combine_predicates(Warp& warp, const Instruction& at, Mask active) {
  write_predicate(warp, at.d(), Op::of(predicate_of(warp, at.s(0)), predicate_of(warp, at.s(1))),
                  active);
}

void invert_predicate(Warp& warp, const Instruction& at, Mask active) {
  write_predicate(warp, at.d(), ~predicate_of(warp, at.s()), active);
}

template <typename Op>
Handler bitwise(Type type) {
  return type == kPred ? combine_predicates<Op> : for_width<Op>(type);
}

}  // namespace

Handler negate_predicate() { return invert_predicate; }
Handler shift_right_of(Type type) { return for_integer<ShiftRight>(type); }

Handler logic_of(uint8_t op, Type type) {
  return op == 0 ? bitwise<And>(type) : (op == 1 ? bitwise<Or>(type) : bitwise<Xor>(type));
}

Masking masking_of(uint8_t op) {
  return op == 0 ? Masking::by_zeros : (op == 1 ? Masking::by_ones : Masking::none);
}

void decode_logic(Decoder& d) {
  const Type type = d.take_type();
  if (d.is("and") || d.is("or") || d.is("xor")) {
    const uint8_t op = d.is("and") ? 0 : (d.is("or") ? 1 : 2);
    d.emit_uniform(logic_of(op, type), type, 2).instruction.masking = masking_of(op);
  } else if (d.is("not")) {
    d.emit(bitwise<Xor>(type), {d.destination(0, type)},
           {d.source(1, type), d.constant(type, UINT64_MAX)});
  } else if (d.is("cnot")) {
    d.emit_uniform(for_integer<IsZero>(type), type, 1);
  } else if (d.is("shl") || d.is("shr")) {
    d.emit(d.is("shl") ? for_width<ShiftLeft>(type) : shift_right_of(type),
           {d.destination(0, type)}, {d.source(1, type), d.source(2, kB32)});
  } else if (d.is("shf")) {
    d.emit_uniform(lanewise<funnel_shift>, kB32, 3,
                   {.op = d.require_one({"l", "r"}), .sat = d.require_one({"wrap", "clamp"}) == 1});
  } else {
    d.emit(lanewise<look_up_bits>, {d.destination(0, kB32)},
           {d.source(1, kB32), d.source(2, kB32), d.source(3, kB32)},
           {.op = static_cast<uint8_t>(d.immediate(4))});
  }
}

}  // namespace kernfuzz::emulator
