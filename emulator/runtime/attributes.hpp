// Figures of the emulated GPU that concern the host alone.
#pragma once

#include <cstddef>

namespace kernfuzz::emulator {

inline constexpr size_t kPitchAlignment = 512;

}  // namespace kernfuzz::emulator
