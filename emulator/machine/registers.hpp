// Reading and writing a warp's registers, and the taint in them.
#pragma once

#include <type_traits>

#include "emulator/machine/warp.hpp"

namespace kernfuzz::emulator {

/// What a lane of a register that holds a T is stored as.
template <typename T>
using Stored = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

/// Testing and setting bits through a table, a loop over lanes becomes vector code.
inline constexpr Lanes<Mask> kLaneBits = [] {
  Lanes<Mask> bits{};
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

template <typename Word = uint32_t>
const Lanes<Word>& lanes_of(const Warp& warp, Slot slot) {
  return *reinterpret_cast<const Lanes<Word>*>(warp.cell(slot));
}

inline Mask predicate_of(const Warp& warp, Slot slot) { return warp.cell(slot)->words[0]; }

void blend(Lanes<uint32_t>& to, const Lanes<uint32_t>& from, Mask active);
void blend(Lanes<uint64_t>& to, const Lanes<uint64_t>& from, Mask active);

template <typename Word>
void write_lanes(Warp& warp, Slot slot, const Lanes<Word>& values, Mask active) {
  auto& to = *reinterpret_cast<Lanes<Word>*>(warp.cell_to_write(slot));
  if (active == kAllLanes) {
    to = values;
  } else {
    blend(to, values, active);
  }
}

template <typename Word>
void broadcast(Warp& warp, Slot slot, Word value, Mask active) {
  Lanes<Word> values;
  values.fill(value);
  write_lanes(warp, slot, values, active);
}

inline void write_predicate(Warp& warp, Slot slot, Mask value, Mask active) {
  Mask& to = warp.cell_to_write(slot)->words[0];
  to = (to & ~active) | (value & active);
}

/// With its taint. The two have one width.
void copy_register(Warp& warp, Slot to, Slot from, Mask active);

/// Records "it VERB MEMORY that nothing had written" for `lane`, and returns that read's origin.
Origin note_uninitialised(Warp& warp, const Instruction& at, int lane, std::string_view verb,
                          std::string_view memory);

/// The taint in these lanes of a source.
inline Taint taint_in(Warp& warp, const Instruction& at, Slot slot, Mask lanes) {
  Taint taint{warp.taint[slot].lanes & lanes, warp.taint[slot].origin};
  if (taint.lanes != 0 && taint.origin == kNeverWritten)
    taint.origin = note_uninitialised(warp, at, first_lane(taint.lanes), "used", "a variable");
  return taint;
}

inline Taint operator|(Taint a, Taint b) {
  return {a.lanes | b.lanes, a.lanes != 0 ? a.origin : b.origin};
}

inline void set_taint(Warp& warp, Slot slot, Taint taint, Mask active) {
  if (warp.tainted_registers == 0 && taint.lanes == 0) return;
  Taint& held = warp.taint[slot];
  warp.tainted_registers -= held.lanes != 0 ? 1 : 0;
  held = Taint{taint.lanes & active, taint.origin} | Taint{held.lanes & ~active, held.origin};
  warp.tainted_registers += held.lanes != 0 ? 1 : 0;
}

inline bool has_tainted_operand(const Warp& warp, const Instruction& instruction) {
  if (warp.tainted_registers == 0) return false;
  Mask lanes = 0;
  for (int i = 0; i < instruction.destinations + instruction.sources; ++i)
    lanes |= warp.taint[instruction.operands[i]].lanes;
  return lanes != 0;
}

/// Taint in a lane of any source goes to that lane of each destination.
void spread_taint(Warp& warp, const Instruction& instruction, Mask active);

}  // namespace kernfuzz::emulator
