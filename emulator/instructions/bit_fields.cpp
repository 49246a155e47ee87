// popc, clz, bfind, brev, bfe, bfi, prmt, bmsk, szext and fns.
#include <algorithm>

#include "emulator/instructions/lanewise.hpp"

namespace kernfuzz::emulator {
namespace {

template <typename T>
constexpr uint32_t kBitsIn = 8 * sizeof(T);

template <typename T>
T low_bits(uint32_t count) {
  return count < kBitsIn<T> ? (T{1} << count) - 1 : ~T{0};
}

struct CountOnes {
  template <typename T>
  static uint32_t of(T a) {
    return std::popcount(a);
  }
};
struct CountLeadingZeros {
  template <typename T>
  static uint32_t of(T a) {
    return std::countl_zero(a);
  }
};

// `op` is 1 for the shift that would bring the bit to the top.
struct FindTopBit {
  template <typename T>
  static uint32_t of(T a, const Mode& mode) {
    if (mode.type.is_signed() && a >> (kBitsIn<T> - 1) != 0) a = ~a;
    const uint32_t zeros = std::countl_zero(a);
    return a == 0 ? UINT32_MAX : (mode.op == 1 ? zeros : kBitsIn<T> - 1 - zeros);
  }
};

struct Reverse {
  template <typename T>
  static T of(T a) {
    T reversed = 0;
    for (uint32_t i = 0; i < kBitsIn<T>; ++i) reversed = reversed << 1U | (a >> i & 1U);
    return reversed;
  }
};

struct Extract {
  template <typename T>
  static T of(T a, uint32_t first, uint32_t length, const Mode& mode) {
    first &= 0xff;
    length &= 0xff;
    const uint32_t taken = first < kBitsIn<T> ? std::min(length, kBitsIn<T> - first) : 0;
    const uint32_t top = std::min(first + length - 1, kBitsIn<T> - 1);
    const bool negative = mode.type.is_signed() && length != 0 && (a >> top & 1U) != 0;
    return (a >> first % kBitsIn<T> & low_bits<T>(taken)) | (negative ? ~low_bits<T>(taken) : 0);
  }
};

struct Insert {
  template <typename T>
  static T of(T field, T into, uint32_t first, uint32_t length) {
    first &= 0xff;
    if (first >= kBitsIn<T>) return into;
    const T place = low_bits<T>(length & 0xff) << first;
    return (into & ~place) | (field << first & place);
  }
};

// Each digit of `choice` picks one of the eight bytes, or with its top bit that byte's sign.
uint32_t permute(uint32_t a, uint32_t b, uint32_t choice) {
  const auto pick = [&](uint32_t i) {
    const uint32_t digit = choice >> (4 * i);
    const uint32_t byte = ((digit & 4U) != 0 ? b : a) >> (8 * (digit & 3U)) & 0xffU;
    return ((digit & 8U) != 0 ? (byte >> 7U) * 0xff : byte) << (8 * i);
  };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

uint32_t choice_in_mode(uint32_t selector, const Mode& mode) {
  static constexpr std::array<std::array<uint16_t, 4>, 6> kChoices{{
      {0x3210, 0x4321, 0x5432, 0x6543},  // f4e
      {0x5670, 0x6701, 0x7012, 0x0123},  // b4e
      {0x0000, 0x1111, 0x2222, 0x3333},  // rc8
      {0x3210, 0x3211, 0x3222, 0x3333},  // ecl
      {0x0000, 0x1110, 0x2210, 0x3210},  // ecr
      {0x1010, 0x3232, 0x1010, 0x3232},  // rc16
  }};
  return kChoices[mode.op][selector & 3U];
}

// In these two, `sat` clamps and otherwise amounts wrap.
uint32_t bit_mask(uint32_t first, uint32_t length, const Mode& mode) {
  if (mode.sat && first >= 32) return 0;
  return low_bits<uint32_t>(mode.sat ? length : length % 32) << first % 32;
}

uint32_t extend_from(uint32_t a, uint32_t bits, const Mode& mode) {
  if (mode.sat && bits >= 32) return a;
  return bits % 32 == 0 ? 0 : extended(a, bits % 32, mode.type.is_signed());
}

uint32_t find_nth_bit(uint32_t mask, uint32_t base, int32_t offset) {
  if (offset == 0) return base < 32 && has_lane(mask, base) ? base : UINT32_MAX;
  int64_t left = std::abs(int64_t{offset});
  for (uint32_t place = base; place < 32; place += offset > 0 ? 1 : -1) {
    if (has_lane(mask, place) && --left == 0) return place;
  }
  return UINT32_MAX;
}

void decode_permute(Decoder& d) {
  Value choice = d.source(3, kB32);
  if (const auto way = d.take_one({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}))
    choice = d.compute(lanewise<choice_in_mode>, kB32, {choice}, {.op = *way});
  d.emit(lanewise<permute>, {d.destination(0, kB32)},
         {d.source(1, kB32), d.source(2, kB32), choice});
}

}  // namespace

void decode_bit_field(Decoder& d) {
  const Type type = d.take_type();
  if (type.bits < 32) d.unsupported();
  if (d.is("popc") || d.is("clz")) {
    d.emit(d.is("popc") ? for_width<CountOnes>(type) : for_width<CountLeadingZeros>(type),
           {d.destination(0, kB32)}, {d.source(1, type)});
  } else if (d.is("bfind")) {
    d.emit(for_width<FindTopBit>(type), {d.destination(0, kB32)}, {d.source(1, type)},
           {.op = d.take("shiftamt"), .type = type});
  } else if (d.is("brev")) {
    d.emit_uniform(for_width<Reverse>(type), type, 1);
  } else if (d.is("bfe")) {
    d.emit(for_width<Extract>(type), {d.destination(0, type)},
           {d.source(1, type), d.source(2, kB32), d.source(3, kB32)}, {.type = type});
  } else if (d.is("bfi")) {
    d.emit(for_width<Insert>(type), {d.destination(0, type)},
           {d.source(1, type), d.source(2, type), d.source(3, kB32), d.source(4, kB32)});
  } else if (d.is("prmt")) {
    decode_permute(d);
  } else if (type.bits != 32) {
    d.unsupported();
  } else if (d.is("fns")) {
    d.emit_uniform(lanewise<find_nth_bit>, type, 3);
  } else {
    d.emit_uniform(d.is("bmsk") ? lanewise<bit_mask> : lanewise<extend_from>, type, 2,
                   {.sat = d.require_one({"wrap", "clamp"}) == 1});
  }
}

}  // namespace kernfuzz::emulator
