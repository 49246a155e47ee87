// add, sub, mul, mad, div, rem, abs, neg, min, max, their carrying forms, sad and dot products.
#include <algorithm>

#include "emulator/instructions/lanewise.hpp"

namespace kernfuzz::emulator {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Natural128 = unsigned __int128;

/// Holds the product of two T's.
template <typename T>
using Doubled =
    std::conditional_t<std::is_signed_v<T>,
                       std::conditional_t<sizeof(T) == 8, Int128,
                                          std::conditional_t<sizeof(T) == 4, int64_t, int32_t>>,
                       std::conditional_t<sizeof(T) == 8, Natural128,
                                          std::conditional_t<sizeof(T) == 4, uint64_t, uint32_t>>>;

struct MultiplyAdd {
  template <typename T>
  static T of(T a, T b, T c) {
    return a * b + c;
  }
};
struct MultiplyHigh {
  template <typename T>
  static T of(T a, T b) {
    return static_cast<T>(Doubled<T>{a} * b >> (8 * sizeof(T)));
  }
};
struct MultiplyWide {
  template <typename T>
  static Stored<Doubled<T>> of(T a, T b) {
    return static_cast<Stored<Doubled<T>>>(Doubled<T>{a} * b);
  }
};
struct Least {
  template <typename T>
  static T of(T a, T b) {
    return a < b ? a : b;
  }
};
struct Most {
  template <typename T>
  static T of(T a, T b) {
    return a > b ? a : b;
  }
};
struct Distance {
  template <typename T>
  static Stored<T> of(T a, T b) {
    return a > b ? to_stored(a) - to_stored(b) : to_stored(b) - to_stored(a);
  }
};

// Division by zero gives all ones on a GPU. FP64 divides 32-bit integers exactly enough.
struct Quotient {
  template <typename T>
  static Stored<T> of(T a, T b) {
    if (b == 0) return ~Stored<T>{0};
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return 0 - to_stored(a);
    if constexpr (sizeof(T) == 8) return a / b;
    return to_stored(static_cast<T>(static_cast<double>(a) / static_cast<double>(b)));
  }
};
struct Remainder {
  template <typename T>
  static Stored<T> of(T a, T b) {
    return b == 0 ? ~Stored<T>{0} : to_stored(a) - Quotient::of(a, b) * to_stored(b);
  }
};

struct CarryOut {
  template <typename T>
  static uint32_t of(T a, T b, uint32_t carry) {
    return static_cast<uint32_t>((Doubled<T>{a} + b + carry) >> (8 * sizeof(T)));
  }
};
// A GPU adds the complement, so its flag is set when nothing is borrowed. An addc can tell.
struct CarryOfDifference {
  template <typename T>
  static uint32_t of(T a, T b, uint32_t borrow) {
    return Doubled<T>{a} < Doubled<T>{b} + borrow ? 0 : 1;
  }
};

uint32_t borrow_of(uint32_t flag) { return flag ^ 1U; }

int32_t saturating_sum(int32_t a, int32_t b, const Mode& mode) {
  const int64_t sum = mode.negate_addend ? int64_t{a} - b : int64_t{a} + b;
  return static_cast<int32_t>(std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX));
}

// `op` is 1 for the high 32 bits of the 48.
uint32_t multiply_24(uint32_t a, uint32_t b, const Mode& mode) {
  const auto factor = [&](uint32_t x) {
    return int64_t{static_cast<int32_t>(extended(x, 24, mode.type.is_signed()))};
  };
  return static_cast<uint32_t>(factor(a) * factor(b) >> (mode.op * 16));
}

// `a` has two or four parts, and `op` is the first byte of `b` that they meet.
uint32_t dot_product(uint32_t a, uint32_t b, uint32_t sum, const Mode& mode) {
  for (uint32_t i = 0; i * mode.type.bits < 32; ++i) {
    sum += extended(a >> (i * mode.type.bits), mode.type.bits, mode.type.is_signed()) *
           extended(b >> (8 * (i + mode.op)), 8, mode.from.is_signed());
  }
  return sum;
}

void emit_sum(Decoder& d, Type type, Value a, Value b, bool subtracts) {
  const bool carries_in = d.is("addc") || d.is("subc") || d.is("madc");
  const Handler sum = subtracts ? for_width<Subtract>(type) : for_width<Add>(type);
  if (d.take("sat")) {
    if (type != Type{Kind::integer, 32}) d.unsupported();
    d.emit(lanewise<saturating_sum>, {d.destination(0, type)}, {a, b},
           {.negate_addend = subtracts});
    return;
  }
  const Value flag = d.translator().carry();
  const Handler read_flag = subtracts ? lanewise<borrow_of> : move_of(kB32);
  const Value carry = carries_in ? d.compute(read_flag, kB32, {flag}) : d.constant(kB32, 0);
  if (d.take("cc"))
    d.emit(subtracts ? for_width<CarryOfDifference>(type) : for_width<CarryOut>(type), {flag},
           {a, b, carry});
  if (carries_in) {
    a = d.compute(sum, type, {a, b});
    b = type.bits == 64 ? d.compute(resize_to(Width::wide, false), type, {carry}) : carry;
  }
  d.emit(sum, {d.destination(0, type)}, {a, b});
}

void decode_product(Decoder& d, Type type) {
  const uint8_t part = d.require_one({"lo", "hi", "wide"});
  if (part == 2 && type.bits == 64) d.unsupported();
  const Type result = part == 2 ? Type{type.kind, static_cast<uint8_t>(2 * type.bits)} : type;
  Handler multiply = part == 0   ? for_width<Multiply>(type)
                     : part == 1 ? for_integer<MultiplyHigh>(type)
                                 : for_integer<MultiplyWide>(type);
  if (d.is("mul24") || d.is("mad24")) multiply = lanewise<multiply_24>;
  const Mode mode{.op = part, .type = type};
  if (d.is("mad") && part == 0 && !d.has("cc")) {
    d.emit_uniform(for_width<MultiplyAdd>(type), type, 3);
  } else if (d.is("mul") || d.is("mul24")) {
    d.emit(multiply, {d.destination(0, result)}, {d.source(1, type), d.source(2, type)}, mode);
  } else {
    const Value product = d.compute(multiply, result, {d.source(1, type), d.source(2, type)}, mode);
    emit_sum(d, result, product, d.source(3, result), false);
  }
}

void decode_dot_product(Decoder& d, Type type) {
  Mode mode{.type = {type.kind, 8}, .from = d.take_type()};
  if (d.is("dp2a")) {
    mode.op = 2 * d.require_one({"lo", "hi"});
    mode.type.bits = 16;
  }
  d.emit(lanewise<dot_product>, {d.destination(0, kB32)},
         {d.source(1, kB32), d.source(2, kB32), d.source(3, kB32)}, mode);
}

}  // namespace

void decode_integer(Decoder& d) {
  const Type type = d.take_type();
  if (type.is_float() || type.bits < 16) d.unsupported();
  if (d.is("add") || d.is("addc") || d.is("sub") || d.is("subc")) {
    emit_sum(d, type, d.source(1, type), d.source(2, type), d.is("sub") || d.is("subc"));
  } else if (d.is("mul") || d.is("mad") || d.is("madc") || d.is("mul24") || d.is("mad24")) {
    decode_product(d, type);
  } else if (d.is("dp4a") || d.is("dp2a")) {
    decode_dot_product(d, type);
  } else if (d.is("min") || d.is("max")) {
    d.emit_uniform(d.is("min") ? for_integer<Least>(type) : for_integer<Most>(type), type, 2);
  } else if (d.is("div") || d.is("rem")) {
    d.emit_uniform(d.is("div") ? for_integer<Quotient>(type) : for_integer<Remainder>(type), type,
                   2);
  } else if (d.is("neg") || d.is("abs")) {
    d.emit(d.is("neg") ? for_width<Subtract>(type) : for_integer<Distance>(type),
           {d.destination(0, type)}, {d.constant(type, 0), d.source(1, type)});
  } else if (d.is("sad")) {
    const Value distance =
        d.compute(for_integer<Distance>(type), type, {d.source(1, type), d.source(2, type)});
    emit_sum(d, type, distance, d.source(3, type), false);
  } else {
    d.unsupported();
  }
}

}  // namespace kernfuzz::emulator
