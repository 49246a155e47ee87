#include "emulator/instructions/reductions.hpp"

#include "emulator/instructions/lanewise.hpp"
#include "emulator/instructions/numbers.hpp"

namespace kernfuzz::emulator {
namespace {

template <typename Format>
uint32_t sum_of_halves(uint32_t a, uint32_t b) {
  return fused_half<Format>(Format::widen(a), 1, Format::widen(b)) |
         fused_half<Format>(Format::widen(a >> 16U), 1, Format::widen(b >> 16U)) << 16U;
}

// An FP32 sum flushes subnormals in global memory, and keeps them in shared.
uint64_t atomic_sum(uint64_t old, uint64_t b, Type type, bool shared) {
  if (type == kF64) return to_stored(std::bit_cast<double>(old) + std::bit_cast<double>(b));
  if (type == kF32 && shared) return bits_of(canonical(float_of(old) + float_of(b)));
  if (type == kF32)
    return bits_of(canonical(flushed(flushed(float_of(old)) + flushed(float_of(b)))));
  if (!type.is_half()) return old + b;
  return type.kind == Kind::bfloat ? sum_of_halves<Bf16>(old, b) : sum_of_halves<Fp16>(old, b);
}

template <typename Format>
uint32_t extreme_of_halves(uint32_t a, uint32_t b, bool greatest) {
  const auto of_one = [&](uint32_t shift) {
    const float x = Format::widen(a >> shift);
    const float y = Format::widen(b >> shift);
    return Format::narrow(greatest ? greater(x, y) : lesser(x, y)) << shift;
  };
  return of_one(0) | of_one(16);
}

}  // namespace

uint8_t take_atomic(Decoder& d) {
  return d.require_one({"add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas"});
}

bool is_valid_atomic(const Mode& mode) {
  const auto op = static_cast<Atomic>(mode.op);
  const Type type = mode.type;
  if (type.width() < 16 || (type.count == 2 && !type.is_half())) return false;
  return !type.is_float() || op == Atomic::add || op == Atomic::exch ||
         (type.is_half() && (op == Atomic::min || op == Atomic::max));
}

uint64_t atomic_result(uint64_t old, uint64_t b, uint64_t c, const Mode& mode, bool shared) {
  const uint64_t sign = mode.type.is_signed() ? uint64_t{1} << (mode.type.bits - 1U) : 0;
  const auto op = static_cast<Atomic>(mode.op);
  if (mode.type.is_half() && (op == Atomic::min || op == Atomic::max)) {
    return mode.type.kind == Kind::bfloat ? extreme_of_halves<Bf16>(old, b, op == Atomic::max)
                                          : extreme_of_halves<Fp16>(old, b, op == Atomic::max);
  }
  switch (op) {
    case Atomic::add:
      return atomic_sum(old, b, mode.type, shared);
    case Atomic::min:
      return (old ^ sign) < (b ^ sign) ? old : b;
    case Atomic::max:
      return (old ^ sign) > (b ^ sign) ? old : b;
    case Atomic::inc:
      return old >= b ? 0 : old + 1;
    case Atomic::dec:
      return old == 0 || old > b ? b : old - 1;
    case Atomic::bit_and:
      return old & b;
    case Atomic::bit_or:
      return old | b;
    case Atomic::bit_xor:
      return old ^ b;
    case Atomic::exch:
      return b;
    case Atomic::cas:
      return old == b ? c : old;
  }
  return old;
}

}  // namespace kernfuzz::emulator
