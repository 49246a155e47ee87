// SiLU and the sigmoid, with their slopes.
#pragma once

#include <cmath>

namespace kernfuzz::cpu {

/// Where exp(-g) overflows, this is rightly 0.
inline float sigmoid(float g) { return 1 / (1 + std::exp(-g)); }
inline float sigmoid_slope(float g) { return sigmoid(g) * sigmoid(-g); }

inline float silu(float g) { return g * sigmoid(g); }
inline float silu_slope(float g) { return sigmoid(g) * (1 + g * sigmoid(-g)); }

}  // namespace kernfuzz::cpu
