// cvt to and from pairs of FP8, FP6, FP4 and E8M0. Of two sources, the first goes to the high bits.
#include "emulator/instructions/lanewise.hpp"
#include "emulator/instructions/small_floats.hpp"

namespace kernfuzz::emulator {
namespace {

float after_relu(float x, const Mode& mode) {
  return mode.relu && std::signbit(x) && !std::isnan(x) ? 0 : x;
}

template <typename Format>
struct SmallPairs {
  static uint32_t narrow(float high, float low, const Mode& mode) {
    return Format::narrow(after_relu(high, mode)) << Format::kStrideBits |
           Format::narrow(after_relu(low, mode));
  }

  static uint32_t widen(uint32_t pair, const Mode& mode) {
    return Fp16::narrow(after_relu(Format::widen(pair >> Format::kStrideBits), mode)) << 16U |
           Fp16::narrow(after_relu(Format::widen(pair), mode));
  }
};

/// E8M0 is an exponent alone: code c is 2^(c - 127), and 255 is NaN.
struct ScalePairs {
  static constexpr uint32_t kNan = 255;

  static uint32_t narrow_one(float x, const Mode& mode) {
    const uint32_t size = bits_of(x) & ~kSignBit;
    const bool goes_up = mode.rounding == Rounding::up && size > bits_of(0x1p-127F);
    const uint32_t code = (size + (goes_up ? (1U << 23U) - 1 : 0)) >> 23U;
    return size > kExponentBits ? kNan : std::min(code, mode.sat ? kNan - 1 : kNan);
  }

  static uint32_t narrow(float high, float low, const Mode& mode) {
    return narrow_one(high, mode) << 8U | narrow_one(low, mode);
  }

  static uint32_t widen_one(uint32_t code) {
    return code == kNan ? kHalfNan : (code == 0 ? Bf16::narrow(0x1p-127F) : code << 7U);
  }

  static uint32_t widen(uint32_t pair) {
    return widen_one(pair >> 8U & 0xffU) << 16U | widen_one(pair & 0xffU);
  }
};

struct PairFormat {
  std::string_view name;
  Handler narrow;
  Handler widen;
};

template <typename Pairs>
constexpr PairFormat pair_format(std::string_view name) {
  return {name, lanewise<&Pairs::narrow>, lanewise<&Pairs::widen>};
}

constexpr std::array kPairFormats{
    pair_format<SmallPairs<E4m3>>("e4m3x2"), pair_format<SmallPairs<E5m2>>("e5m2x2"),
    pair_format<SmallPairs<E2m3>>("e2m3x2"), pair_format<SmallPairs<E3m2>>("e3m2x2"),
    pair_format<SmallPairs<E2m1>>("e2m1x2"), pair_format<ScalePairs>("ue8m0x2")};

void decode_pair_conversion(Decoder& d, const PairFormat& format) {
  const bool is_scale = format.name == "ue8m0x2";
  const bool widens = d.ends_with(format.name);
  d.take(format.name);
  const Type wide = d.take_type();
  const Mode mode{.rounding = d.take_rounding().value_or(Rounding::down),
                  .sat = d.take("satfinite"),
                  .relu = !is_scale && d.take("relu")};
  const bool is_directed = mode.rounding == Rounding::zero || mode.rounding == Rounding::up;
  if (is_scale && !widens ? !is_directed : mode.rounding != Rounding::nearest) d.unsupported();
  const Value to = d.destination(0, kB32);
  if (widens) {
    if (wide != Type{is_scale ? Kind::bfloat : Kind::floating, 16, 2}) d.unsupported();
    d.emit(format.widen, {to}, {d.source(1, kB32)}, mode);
  } else if (wide == kF32) {
    d.emit(format.narrow, {to}, {d.source(1, kF32), d.source(2, kF32)}, mode);
  } else {
    if (!wide.is_half() || wide.count != 2) d.unsupported();
    const Value pair = d.source(1, wide);
    d.emit(format.narrow, {to},
           {half_to_float(d, pair, wide, true), half_to_float(d, pair, wide, false)}, mode);
  }
}

}  // namespace

bool decode_small_conversion(Decoder& d) {
  const auto* format =
      std::ranges::find_if(kPairFormats, [&](const PairFormat& one) { return d.has(one.name); });
  if (format != kPairFormats.end()) decode_pair_conversion(d, *format);
  return format != kPairFormats.end();
}

}  // namespace kernfuzz::emulator
