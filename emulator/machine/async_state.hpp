// What is kept of mbarriers, and of the asynchronous work that a warp has yet to wait for.
#pragma once

#include <array>

#include "emulator/machine/clocks.hpp"
#include "emulator/machine/shared_places.hpp"

namespace kernfuzz::emulator {

/// A cp.async that has not been waited for.
struct AsyncCopy {
  uint32_t start;
  uint8_t bytes;
  uint8_t lane;
  uint32_t group;
};

/// The same of all the lanes that one instruction started copies for.
struct AsyncCopies {
  SharedPlaces places;  ///< Of the lanes that are left.
  Lanes<uint32_t> groups;
};

/// One thread's bulk stores between two commits.
struct BulkGroup {
  int lane;
  uint32_t number;
  uint32_t operation;
};

/// The wgmmas of a warpgroup between two commits.
struct ProductGroup {
  uint32_t operation = 0;  ///< 0 if there are none.
  Clocks clocks;           ///< Of the four warps, when they committed it.
};

/// A register that a wgmma writes, or a copy of one.
struct AwaitedResult {
  uint32_t group = 0;  ///< Counts the warp's groups from 1.
  uint32_t pc = 0;
};

struct WarpProducts {
  std::vector<ProductGroup> committed;  ///< And not yet waited for, the oldest first.
  uint32_t finished = 0;
  uint32_t latest = 0;                 ///< The last group that has a wgmma.
  std::vector<AwaitedResult> results;  ///< By slot.
};

struct Warpgroup {
  ProductGroup open;
  uint32_t committers = 0;
};

struct MbarrierPhase {
  Clocks clocks;           ///< Of its arrivals, and of those of the phases before it.
  uint32_t operation = 0;  ///< Its copies; 0 if it has none.
};

struct Mbarrier {
  Touch init{};
  uint32_t expected = 0;  ///< Arrivals, as the next.
  uint32_t pending = 0;
  uint64_t expected_bytes = 0;  ///< In this phase, as the next.
  uint64_t copied_bytes = 0;
  Touch expectation{};  ///< The last expect_tx, or else the init.
  uint32_t completed = 0;
  std::array<MbarrierPhase, 4> phases;  ///< The present one and the last three.

  MbarrierPhase& phase(uint32_t number) { return phases[number % phases.size()]; }
};

}  // namespace kernfuzz::emulator
