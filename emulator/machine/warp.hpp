// The state of a launch: its grid, the blocks that are resident, and their warps.
#pragma once

#include <bit>

#include "emulator/machine/undo_log.hpp"
#include "emulator/program/kernel.hpp"

namespace kernfuzz::emulator {

inline constexpr uint32_t kMaxWarps = kMaxThreadsPerBlock / kWarpSize;
inline constexpr uint32_t kBarriers = 16;

/// Thrown to end a launch.
struct Stop {
  Fault fault;
};

/// Lanes of a register that were computed from uninitialised data.
struct Taint {
  Mask lanes = 0;
  Origin origin = 0;
};

/// The reads of uninitialised data in a call, one for each source line. Read i has origin i + 1.
struct UninitialisedReads {
  std::vector<const Site*> sites;  ///< Null for a read by the host.
  std::vector<Fault> faults;

  /// The origin of read `index`. If that is the next one, it is added as `describe()` at `site`.
  /// Once the origins have run out, a new read gets the last of them.
  template <typename Describe>
  Origin origin_of(size_t index, const Site* site, Describe describe) {
    if (index + 1 == kNeverWritten) return index;
    if (index == faults.size()) {
      sites.push_back(site);
      faults.push_back(describe());
    }
    return index + 1;
  }
};

/// A vector clock: for each warp of the block, up to when its accesses are known to have happened.
using Clocks = std::array<uint32_t, kMaxWarps>;

/// One access to a 4-byte word of shared memory. All zero is none.
struct Touch {
  uint64_t bytes : 4;  ///< A bit for each.
  uint64_t thread : 10;
  uint64_t strong : 1;
  uint64_t pc : 21;
  uint64_t clock : 28;
};

struct WordHistory {
  Touch write;
  std::array<Touch, 2> reads;  ///< The latest, and the latest by another warp than that.
};

/// A cp.async that has not been waited for.
struct AsyncCopy {
  uint32_t start;
  uint8_t bytes;
  uint8_t lane;
  uint32_t group;
};

/// Lanes of a warp that are at one instruction.
struct Group {
  uint32_t pc = 0;
  Mask lanes = 0;
  bool gathering = false;  ///< They wait there for other lanes.
};

struct Block;
struct Grid;
struct RaceLog;
class RacyValues;

struct Warp {
  const Cell* constant_cells = nullptr;  ///< Of the first `constants` slots.
  std::vector<Cell> cells;               ///< Of the other slots.
  std::vector<Taint> taint;              ///< By slot.
  uint32_t constants = 0;
  uint32_t tainted_registers = 0;
  Mask alive = 0;
  Mask group = 0;  ///< Those running now.
  uint32_t index = 0;
  uint32_t polls = 0;  ///< Looks at memory that another thread is to change, since it last yielded.
  bool polled_global = false;
  Block* block = nullptr;
  Grid* grid = nullptr;

  std::vector<Group> groups;
  Mask spun = 0;
  const Instruction* barrier = nullptr;  ///< That it waits at.
  const Instruction* meeting = nullptr;  ///< That the one now running is a passing copy of.
  uint32_t votes = 0;                    ///< At its last barrier, of `voters` threads.
  uint32_t voters = 0;
  Clocks clocks{};
  uint32_t last_arrival = 0;  ///< Its own clock, at its last barrier.
  std::vector<AsyncCopy> copies;
  Lanes<uint32_t> committed{};  ///< Groups of copies.

  std::array<Lanes<uint32_t>, 3> thread_indices{};
  Dim3 indexed_for{};            ///< The block size that those are for.
  std::vector<std::byte> local;  ///< One lane's after another's.
  std::vector<Origin> local_shadow;

  const Cell* cell(Slot slot) const {
    return slot < constants ? constant_cells + slot : cells.data() + (slot - constants);
  }
  Cell* cell_to_write(Slot slot) { return &cells[slot - constants]; }
  uint32_t pc_of(const Instruction& at) const;
  /// Accesses before and after this count as ordered, whichever of its lanes made them.
  void tick() { ++clocks[index]; }
};

struct Barrier {
  uint32_t arrived = 0;   ///< Warps.
  uint32_t expected = 0;  ///< 0 for all.
  Mask waiting = 0;       ///< A bit for each warp.
  uint32_t votes = 0;
  uint32_t voters = 0;
  Clocks clocks{};
  const Instruction* first = nullptr;
};

struct Block {
  Dim3 index{};
  uint64_t number = 0;      ///< Counts through the grid.
  std::vector<Warp> warps;  ///< The launch uses the first `Grid::warps_per_block`.
  uint32_t warps_alive = 0;
  std::array<Barrier, kBarriers> barriers;
  /// Two instructions at which different warps once met for the whole block's barrier.
  std::array<const Instruction*, 2> mismatched{};
  Clocks exited{};
  Clocks released{};  ///< By fences and by strong writes.
  std::vector<std::byte> shared;
  std::vector<Origin> shadow;
  std::vector<WordHistory> history;
};

struct Grid {
  const DeviceModel& model;
  const Kernel& kernel;
  const Launch& launch;
  const Options& options;
  GlobalMemory& memory;
  UninitialisedReads& uninitialised_reads;
  Counts& counts;
  std::vector<Fault>& races;  ///< Of the whole call, as the next.
  std::vector<Fault>& harmless_races;
  uint64_t workspace = 0;  ///< For the grid's barrier, in a cooperative launch.
  uint32_t threads_per_block = 0;
  uint32_t warps_per_block = 0;
  std::vector<uint64_t> visits;  ///< Of each basic block.
  uint64_t next_check = 0;       ///< In warp instructions, as the next.
  uint64_t deadline = 0;

  std::vector<bool> raced;      ///< For each shared variable: `races` has one on it.
  RaceLog* race_log = nullptr;  ///< Of the blocks that are resident, as the next.
  UndoLog* undo_log = nullptr;  ///< Null if the kernel has no shared memory.
  /// Set in place of those two while blocks that raced run again.
  RacyValues* racy = nullptr;
};

inline uint32_t Warp::pc_of(const Instruction& at) const { return &at - grid->kernel.code.data(); }

inline int first_lane(Mask lanes) { return std::countr_zero(lanes); }
inline bool has_lane(Mask lanes, uint32_t lane) { return (lanes >> lane & 1U) != 0; }

template <typename Visit>
void for_each_lane(Mask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(first_lane(lanes));
}

/// `thread` counts through the block.
inline Dim3 thread_index(const Dim3& block, uint32_t thread) {
  return {thread % block[0], thread / block[0] % block[1], thread / block[0] / block[1]};
}

}  // namespace kernfuzz::emulator
