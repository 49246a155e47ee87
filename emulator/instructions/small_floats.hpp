// The floats of eight bits or fewer. There are no branches that vector code cannot take.
#pragma once

#include "emulator/instructions/numbers.hpp"

namespace kernfuzz::emulator {

/// `kLargest` is the code of the greatest finite number. Any above it are NaN, but for E5M2's
/// infinity.
template <uint32_t kExponent, uint32_t kFraction, uint32_t kLargest>
struct SmallFloat {
  static constexpr uint32_t kSign = 1U << (kExponent + kFraction);
  static constexpr uint32_t kShift = 23 - kFraction;
  /// FP32's bias less this format's, in the place of FP32's exponent.
  static constexpr uint32_t kRebias = (128 - (1U << (kExponent - 1))) << 23U;
  static constexpr float kLeastNormal = std::bit_cast<float>(kRebias + (1U << 23U));
  static constexpr float kLeast = kLeastNormal / (1U << kFraction);
  /// Between two codes in a register.
  static constexpr uint32_t kStrideBits = kSign == 8 ? 4 : 8;

  /// It reads the low bits.
  static float widen(uint32_t code) {
    const uint32_t size = code & (kSign - 1);
    const uint32_t subnormal = bits_of(static_cast<float>(static_cast<int32_t>(size)) * kLeast);
    const uint32_t finite = size < 1U << kFraction ? subnormal : (size << kShift) + kRebias;
    const uint32_t special = kExponent == 5 && size == kLargest + 1 ? kExponentBits : ~kSignBit;
    return float_of((size > kLargest ? special : finite) | ((code & kSign) != 0 ? kSignBit : 0));
  }

  /// To nearest even, and at most the greatest. A format with no NaN gives that for one too.
  static uint32_t narrow(float x) {
    constexpr float kRounder = kLeast * 0x1p23F;  // its last place is that of a subnormal
    const uint32_t size = bits_of(x) & ~kSignBit;
    const uint32_t below_half = (1U << (kShift - 1)) - 1;
    const uint32_t normal = (size - kRebias + below_half + (size >> kShift & 1U)) >> kShift;
    const uint32_t subnormal = bits_of(float_of(size) + kRounder) - bits_of(kRounder);
    const uint32_t code = size < bits_of(kLeastNormal) ? subnormal : std::min(normal, kLargest);
    return size > kExponentBits ? kSign - 1 : code | (std::signbit(x) ? kSign : 0);
  }
};

using E4m3 = SmallFloat<4, 3, 0x7e>;
using E5m2 = SmallFloat<5, 2, 0x7b>;
using E2m3 = SmallFloat<2, 3, 0x1f>;
using E3m2 = SmallFloat<3, 2, 0x1f>;
using E2m1 = SmallFloat<2, 1, 0x7>;

}  // namespace kernfuzz::emulator
