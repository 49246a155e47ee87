// The arithmetic of atom, red and the bulk reductions.
#pragma once

#include "emulator/program/decoder.hpp"

namespace kernfuzz::emulator {

enum class Atomic : uint8_t { add, min, max, inc, dec, bit_and, bit_or, bit_xor, exch, cas };

/// Takes the modifier, and returns it as the `op` of a Mode.
uint8_t take_atomic(Decoder& d);
/// Whether that operation exists for the Mode's type.
bool is_valid_atomic(const Mode& mode);
/// What memory holds afterwards. Only a compare-and-swap has a `c`.
uint64_t atomic_result(uint64_t old, uint64_t b, uint64_t c, const Mode& mode, bool shared);

}  // namespace kernfuzz::emulator
