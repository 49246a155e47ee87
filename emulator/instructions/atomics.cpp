// atom and red. Lanes take their turns in order, which is one of the orders that a GPU may choose.
#include <cstring>

#include "emulator/instructions/lanewise.hpp"
#include "emulator/instructions/numbers.hpp"
#include "emulator/machine/races.hpp"

namespace kernfuzz::emulator {
namespace {

enum class Atomic : uint8_t { add, min, max, inc, dec, bit_and, bit_or, bit_xor, exch, cas };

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

uint64_t atomic_result(uint64_t old, uint64_t b, uint64_t c, const Mode& mode, bool shared) {
  const uint64_t sign = mode.type.is_signed() ? uint64_t{1} << (mode.type.bits - 1U) : 0;
  switch (static_cast<Atomic>(mode.op)) {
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

template <typename T>
void run_atomic(Warp& warp, const Instruction& at, Mask active) {
  const Lanes<Stored<T>>& operands = lanes_of<Stored<T>>(warp, at.s(1));
  const Lanes<Stored<T>>& swapped = lanes_of<Stored<T>>(warp, at.s(at.sources - 1));
  for (Access access(warp, at, active, Verb::update, sizeof(T)); access.next();) {
    const Taint old_taint = access.taint_read(0, sizeof(T));
    Taint taint =
        taint_in(warp, at, at.s(1), active) | taint_in(warp, at, at.s(at.sources - 1), active);
    if (static_cast<Atomic>(at.mode.op) != Atomic::exch) taint = taint | old_taint;
    access.mark_written(0, sizeof(T), taint);
    Lanes<Stored<T>> olds{};
    Mask changing = 0;
    for_each_lane(access.lanes(), [&](int lane) {
      T old = 0;
      std::memcpy(&old, access.data(lane), sizeof(T));
      const auto result = static_cast<T>(atomic_result(old, static_cast<T>(operands[lane]),
                                                       swapped[lane], at.mode, access.is_shared()));
      if (at.mode.swaps_word) access.check_change(lane, old ^ result);
      std::memcpy(access.data(lane), &result, sizeof(T));
      olds[lane] = old;
      changing |= result != old ? kLaneBits[lane] : 0;
    });
    // It orders what follows it, but not itself.
    if (access.is_shared()) {
      check_shared_read(warp, at, access);
      check_shared_write(warp, at, access, changing, false);
    }
    changing == 0 && at.destinations != 0 ? poll(warp, access) : acquire(warp);
    if (access.is_shared()) release(warp);
    if (at.destinations == 0) continue;
    write_lanes(warp, at.d(), olds, access.lanes());
    // A lane may get back what another has just made of a racy operand.
    const bool passes_on = warp.grid->racy != nullptr && taint.lanes != 0;
    set_taint(warp, at.d(), passes_on ? Taint{kAllLanes, taint.origin} : old_taint, access.lanes());
  }
}

}  // namespace

void decode_atomic(Decoder& d) {
  d.take_strength();
  d.take_hints();
  d.take("noftz");
  Mode mode{
      .op = d.require_one({"add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas"}),
      .strong = true,
      .space = d.take_space(),
      .type = d.take_type()};
  const Type type = mode.type;
  if (type.width() < 16 || (type.is_float() && static_cast<Atomic>(mode.op) != Atomic::add &&
                            static_cast<Atomic>(mode.op) != Atomic::exch))
    d.unsupported();
  mode.swaps_word = static_cast<Atomic>(mode.op) == Atomic::cas && type.width() == 32;
  const size_t first = d.is("atom") ? 1 : 0;
  Values sources{d.source(first + 1, type)};
  if (static_cast<Atomic>(mode.op) == Atomic::cas) sources.push_back(d.source(first + 2, type));
  const Handler run = type.width() == 16   ? run_atomic<uint16_t>
                      : type.width() == 32 ? run_atomic<uint32_t>
                                           : run_atomic<uint64_t>;
  d.emit_access(run, d.is("atom") ? Values{d.destination(0, type)} : Values{},
                d.address(first, mode.space), sources, mode);
}

}  // namespace kernfuzz::emulator
