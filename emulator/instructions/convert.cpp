// cvt. Halves come and go by way of FP32, and integers by way of 32 or 64 bits.

#include "emulator/instructions/lanewise.hpp"
#include "emulator/instructions/numbers.hpp"

namespace kernfuzz::emulator {
namespace {

template <typename To, typename From>
To converted(From x) {
  return static_cast<To>(x);
}

uint32_t extend_low_bits(uint32_t x, const Mode& mode) {
  return extended(x, mode.type.bits, mode.type.is_signed());
}

uint64_t greatest_of(Type type) {
  return UINT64_MAX >> (64 - type.bits + (type.is_signed() ? 1 : 0));
}
int64_t least_of(Type type) {
  return type.is_signed() ? -static_cast<int64_t>(greatest_of(type)) - 1 : 0;
}

uint64_t clamp_integer(uint64_t x, const Mode& mode) {
  const auto with_sign = static_cast<int64_t>(x);
  if (mode.from.is_signed() && with_sign < 0) return std::max(with_sign, least_of(mode.type));
  return std::min(x, greatest_of(mode.type));
}

template <typename T>
T whole_number(T x, const Mode& mode) {
  if (mode.rounding == Rounding::nearest) return std::rint(x);
  if (mode.rounding == Rounding::zero) return std::trunc(x);
  return mode.rounding == Rounding::down ? std::floor(x) : std::ceil(x);
}

uint64_t whole_to_integer(double x, const Mode& mode) {
  const Type to = mode.type;
  if (std::isnan(x)) {
    const uint64_t top = uint64_t{1} << (to.bits - 1U);
    return mode.from != kF64 && to.bits != 64 ? 0 : (to.is_signed() ? 0 - top : top);
  }
  if (x <= static_cast<double>(least_of(to))) return least_of(to);
  if (x >= static_cast<double>(greatest_of(to))) return greatest_of(to);
  return x < 0 ? static_cast<int64_t>(x) : static_cast<uint64_t>(x);
}

// Each half of the integer is exact in FP64.
float integer_to_odd(uint64_t x, const Mode& mode) {
  const double high =
      0x1p32 * (mode.from.is_signed() ? static_cast<double>(static_cast<int64_t>(x) >> 32)
                                      : static_cast<double>(x >> 32U));
  const double low = static_cast<uint32_t>(x);
  return rounded_to_odd(high + low, low - ((high + low) - high));
}

float double_to_odd(double x) { return rounded_to_odd(x); }
float rectified(float x) { return std::signbit(x) && !std::isnan(x) ? 0 : x; }

// `op` is 1 if ties go away from zero. `sat` keeps the result finite.
uint32_t to_tf32(float x, const Mode& mode) {
  const uint32_t away = std::isfinite(x) ? bits_of(x) + 0x1000 : bits_of(x);
  const uint32_t even = mode.rounding == Rounding::zero ? bits_of(canonical(x)) : nearest_tf32(x);
  const uint32_t bits = (mode.op == 1 ? away : even) & ~0x1fffU;
  return mode.sat && std::isinf(float_of(bits)) ? bits - 0x2000 : bits;
}

template <typename Format>
struct Conversions {
  // `op` is how far the half is from the low bits.
  static float widen(uint32_t packed, const Mode& mode) {
    const uint32_t half = packed >> mode.op;
    return Format::widen(mode.ftz ? flushed_half<Format>(half) : half);
  }

  static uint32_t narrow_pair(float low, float high) {
    return Format::narrow(low) | Format::narrow(high) << 16U;
  }

  // The nearest, moved one place if it is on the wrong side. `sat` keeps the result finite.
  static uint32_t narrow_any(float x, const Mode& mode) {
    uint32_t half = Format::narrow(x);
    const bool away = mode.rounding == (std::signbit(x) ? Rounding::down : Rounding::up);
    const float size = std::abs(Format::widen(half));
    if (mode.rounding != Rounding::nearest && !away && size > std::abs(x)) --half;
    if (away && size < std::abs(x)) ++half;
    return mode.sat && (half & ~kHalfSignBit) == Format::kInfinity ? half - 1 : half;
  }

  static uint32_t narrow_any_pair(float low, float high, const Mode& mode) {
    return narrow_any(low, mode) | narrow_any(high, mode) << 16U;
  }

  static Handler narrowing(const Mode& mode) {
    return mode.rounding == Rounding::nearest && !mode.sat ? widely<&narrow_pair>()
                                                           : lanewise<&narrow_any_pair>;
  }
};

Handler narrowing_to(const Mode& mode) {
  return mode.type.kind == Kind::bfloat ? Conversions<Bf16>::narrowing(mode)
                                        : Conversions<Fp16>::narrowing(mode);
}

template <typename To>
Handler integer_to(Type from) {
  if (from.bits == 64)
    return from.is_signed() ? lanewise<converted<To, int64_t>> : lanewise<converted<To, uint64_t>>;
  return from.is_signed() ? lanewise<converted<To, int32_t>> : lanewise<converted<To, uint32_t>>;
}

uint32_t pack_integers(int32_t high, int32_t low, uint32_t rest, const Mode& mode) {
  const auto narrow = [&](int64_t x) {
    return extended(clamp_integer(x, mode), mode.type.bits, false);
  };
  return (rest << mode.type.bits | narrow(high)) << mode.type.bits | narrow(low);
}

void decode_packing(Decoder& d) {
  const uint8_t place = d.require_one({"u2", "s2", "u4", "s4", "u8", "s8", "u16", "s16"});
  const Type type{place % 2 == 1 ? Kind::integer : Kind::natural,
                  static_cast<uint8_t>(2U << (place / 2U))};
  d.require_one({"sat"});
  d.require_one({"s32"});
  const Value rest = d.take("b32") ? d.source(3, kB32) : d.constant(kB32, 0);
  d.emit(lanewise<pack_integers>, {d.destination(0, kB32)},
         {d.source(1, kB32), d.source(2, kB32), rest}, {.type = type, .from = {Kind::integer}});
}

class Conversion {
 public:
  explicit Conversion(Decoder& d)
      : d_(d),
        mode_{.ftz = d.take("ftz"),
              .sat = d.take("sat"),
              .type = d.take_type(),
              .from = d.take_type()},
        to_(mode_.type),
        from_(mode_.from) {
    whole_ = d.take_one({"rni", "rzi", "rmi", "rpi"});
    mode_.rounding =
        whole_ ? static_cast<Rounding>(*whole_) : d.take_rounding().value_or(Rounding::nearest);
  }

  // The last step writes the result itself, which saves a move.
  void emit() {
    const size_t steps = d_.translator().steps().size();
    const Value source = d_.source(1, from_);
    const Value result = to_.is_float() ? to_float(source) : to_integer(source);
    const Value destination = d_.destination(0, to_);
    std::vector<Step>& all = d_.translator().steps();
    if (all.size() > steps && all.back().destinations == Values{result}) {
      all.back().destinations = {destination};
    } else {
      d_.emit(move_of(to_), {destination}, {result});
    }
  }

 private:
  Value step(Handler run, Type type, Value x) { return d_.compute(run, type, {x}, mode_); }

  Value extend(Value x, Type type) {
    return type.bits < 32 ? d_.compute(lanewise<extend_low_bits>, kB32, {x}, {.type = type}) : x;
  }

  Value to_64_bits(Value x) {
    if (from_.bits == 64) return x;
    return step(resize_to(Width::wide, from_.is_signed()), kB64, extend(x, from_));
  }

  // As an FP32, unless it is an FP64.
  Value read_float(Value x) {
    if (from_.is_half()) x = half_to_float(d_, x, from_, false);
    if (from_ != kF64 && mode_.ftz) x = step(flush_subnormals(), kF32, x);
    if (!whole_) return x;
    return from_ == kF64 ? step(lanewise<whole_number<double>>, kF64, x)
                         : step(lanewise<whole_number<float>>, kF32, x);
  }

  Value to_integer(Value x) {
    if (from_.is_float()) {
      x = read_float(x);
      if (from_ != kF64) x = step(lanewise<converted<double, float>>, kF64, x);
      x = step(lanewise<whole_to_integer>, kB64, x);
    } else if (mode_.sat) {
      x = step(lanewise<clamp_integer>, kB64, to_64_bits(x));
    } else if (to_.bits == 64) {
      return to_64_bits(x);
    } else if (from_.bits < 64) {
      return extend(to_.bits > from_.bits ? extend(x, from_) : x, to_);
    }
    return to_.bits == 64 ? x : extend(step(resize_to(Width::narrow, false), kB32, x), to_);
  }

  Value rounded(Handler run, Type type, Value x) {
    const Value result = step(run, type, x);
    round_as(d_.translator().steps().back(), mode_.rounding);
    return result;
  }

  // As the result's type, but FP32 in place of a narrower one.
  Value widely(Value x) {
    if (!from_.is_float()) {
      if (to_.is_half()) return step(lanewise<integer_to_odd>, kF32, to_64_bits(x));
      return rounded(to_ == kF64 ? integer_to<double>(from_) : integer_to<float>(from_), to_,
                     extend(x, from_));
    }
    x = read_float(x);
    if (to_ == kF64) return from_ == kF64 ? x : step(lanewise<converted<double, float>>, kF64, x);
    if (from_ != kF64) return x;
    if (to_.is_half()) return step(lanewise<double_to_odd>, kF32, x);
    x = rounded(lanewise<converted<float, double>>, kF32, x);
    return mode_.ftz ? step(flush_subnormals(), kF32, x) : x;
  }

  Value to_float(Value x) {
    const Type wide = to_ == kF64 ? kF64 : kF32;
    const bool relu = d_.take("relu");
    const auto prepared = [&](Value source) {
      source = widely(source);
      if (mode_.sat) source = step(saturate_of(wide), wide, source);
      return relu ? step(lanewise<rectified>, kF32, source) : source;
    };
    x = prepared(x);
    if (to_ == wide) return x;
    Mode narrowing{.rounding = mode_.rounding, .sat = d_.take("satfinite"), .type = to_};
    if (to_.kind == Kind::tf32) {
      narrowing.op = d_.take("rna") ? 1 : 0;
      return d_.compute(lanewise<to_tf32>, kB32, {x}, narrowing);
    }
    const Values halves =
        to_.count == 2 ? Values{prepared(d_.source(2, from_)), x} : Values{x, d_.constant(kF32, 0)};
    return d_.compute(narrowing_to(narrowing), kB32, halves, narrowing);
  }

  Decoder& d_;
  Mode mode_;
  Type to_;
  Type from_;
  std::optional<uint8_t> whole_;
};

}  // namespace

Handler resize_to(Width width, bool is_signed) {
  if (width == Width::narrow) return lanewise<converted<uint32_t, uint64_t>>;
  return is_signed ? lanewise<converted<int64_t, int32_t>>
                   : lanewise<converted<uint64_t, uint32_t>>;
}

Value half_to_float(Decoder& d, Value packed, Type type, bool high, bool ftz) {
  return d.compute(type.kind == Kind::bfloat ? lanewise<&Conversions<Bf16>::widen>
                                             : lanewise<&Conversions<Fp16>::widen>,
                   kF32, {packed}, {.op = static_cast<uint8_t>(high ? 16 : 0), .ftz = ftz});
}

void floats_to_halves(Decoder& d, Value to, Type type, Value low, std::optional<Value> high) {
  d.emit(narrowing_to({.type = type}), {to}, {low, high.value_or(d.constant(kF32, 0))});
}

void decode_conversion(Decoder& d) {
  if (d.take("pack")) return decode_packing(d);
  if (decode_small_conversion(d)) return;
  if (d.has("pred") || d.has("f32x2") || d.has("e4m3") || d.has("e5m2") || d.last_type().count == 2)
    d.unsupported();
  Conversion(d).emit();
}

}  // namespace kernfuzz::emulator
