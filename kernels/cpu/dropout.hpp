// Dropout from a counter-based generator, so that a backward pass can draw the same mask again.
#pragma once

#include <cstdint>

namespace kernfuzz::cpu {

/// In [0, 1). It is MurmurHash3's finaliser, twice.
inline float uniform_at(uint64_t seed, uint64_t counter) {
  const auto mix = [](uint64_t bits) {
    bits = (bits ^ (bits >> 33U)) * 0xff51afd7ed558ccd;
    bits = (bits ^ (bits >> 33U)) * 0xc4ceb9fe1a85ec53;
    return bits ^ (bits >> 33U);
  };
  return static_cast<float>(mix(mix(counter + 1) + seed) >> 40U) * 0x1p-24F;
}

/// 0 for an element that is dropped, and otherwise 1 / (1 - p).
inline float dropout_factor(float p, uint64_t seed, int64_t counter) {
  const bool kept = uniform_at(seed, counter) >= p;
  return kept ? 1 / (1 - p) : 0;
}

}  // namespace kernfuzz::cpu
