// What one instruction does with racy values, beyond what it does with uninitialised ones. That is
// only of concern while `Grid::racy` is set.
#pragma once

#include "emulator/machine/warp.hpp"

namespace kernfuzz::emulator {

/// What to change in the taint of an instruction's results, once it has run.
struct TaintChange {
  Taint guard;      ///< Lanes for which a race decides whether it runs.
  Mask masked = 0;  ///< Lanes in which a mask drops the racy operand.
};

/// Before it runs, and also if it has no active lane. Notes a racy value that steers it.
TaintChange check_racy_uses(Warp& warp, const Instruction& at, Mask active);
void change_taint(Warp& warp, const Instruction& at, TaintChange change);

}  // namespace kernfuzz::emulator
