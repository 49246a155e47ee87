// The state of a launch: its grid, the clusters that are resident, their blocks, and their warps.
#pragma once

#include <bit>
#include <map>

#include "emulator/machine/async_state.hpp"
#include "emulator/machine/shared_history.hpp"
#include "emulator/machine/undo_log.hpp"
#include "emulator/program/kernel.hpp"

namespace kernfuzz::emulator {

inline constexpr uint32_t kMaxWarps = kMaxThreadsPerBlock / kWarpSize;
inline constexpr uint32_t kWarpgroupWarps = 4;
inline constexpr uint32_t kBarriers = 16;
inline constexpr uint32_t kPollsBeforeYielding = 64;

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

/// Lanes of a warp that are at one instruction.
struct Group {
  uint32_t pc = 0;
  Mask lanes = 0;
  bool gathering = false;  ///< They wait there for other lanes.
};

struct Block;
struct Cluster;
struct Grid;
struct RaceLog;
class GlobalRaces;
class RacyValues;

struct Warp {
  std::vector<Cell> cells;  ///< By slot, as the next.
  std::vector<Taint> taint;
  uint64_t constants_of = 0;  ///< The serial number of the kernel whose constants `cells` has.
  uint32_t tainted_registers = 0;
  bool awaits_products = false;  ///< Some of its registers wait for a wgmma.
  Mask alive = 0;
  Mask group = 0;      ///< Those running now.
  uint32_t index = 0;  ///< In its block.
  uint32_t id = 0;     ///< In its cluster.
  uint32_t polls = 0;  ///< Looks at memory that another thread is to change, since it last yielded.
  bool polled_global = false;
  bool yields = false;        ///< It has just found an mbarrier's phase incomplete.
  uint32_t failed_waits = 0;  ///< In a row; they are for `mbarrier`, at `failed_wait`.
  const Mbarrier* mbarrier = nullptr;
  Touch failed_wait{};
  Block* block = nullptr;
  Grid* grid = nullptr;

  std::vector<Group> groups;
  Mask spun = 0;
  const Instruction* barrier = nullptr;  ///< That it waits at.
  const Instruction* meeting = nullptr;  ///< That the one now running is a passing copy of.
  uint32_t votes = 0;                    ///< At its last barrier, of `voters` threads.
  uint32_t voters = 0;
  Clocks clocks;
  uint32_t cluster_arrivals = 0;
  uint32_t cluster_waits = 0;
  uint32_t last_arrival = 0;  ///< Its own clock, at its last barrier.
  std::vector<AsyncCopies> copies;
  Lanes<uint32_t> committed{};         ///< Groups of copies.
  std::vector<BulkGroup> bulk_groups;  ///< That have not been waited for.
  Lanes<uint32_t> bulk_committed{};
  WarpProducts products;

  std::array<Lanes<uint32_t>, 3> thread_indices{};
  Dim3 indexed_for{};            ///< The block size that those are for.
  std::vector<std::byte> local;  ///< One lane's after another's.
  std::vector<Origin> local_shadow;

  const Cell* cell(Slot slot) const { return &cells[slot]; }
  Cell* cell_to_write(Slot slot) { return &cells[slot]; }
  uint32_t pc_of(const Instruction& at) const;
  /// Accesses before and after this count as ordered, whichever of its lanes made them.
  void tick() { clocks[id] += clocks[id] < kLastClock ? 1 : 0; }
  uint32_t clock() const { return clocks[id]; }
  /// Of no byte: it only says who was where, and when.
  Touch moment(const Instruction& at, int lane) const {
    return {0, id * kWarpSize + lane, 0, pc_of(at), clock()};
  }
};

struct Barrier {
  uint32_t arrived = 0;   ///< Warps.
  uint32_t expected = 0;  ///< 0 for all.
  Mask waiting = 0;       ///< A bit for each warp.
  uint32_t votes = 0;
  uint32_t voters = 0;
  const Instruction* first = nullptr;
  Clocks clocks;

  /// It keeps the memory of its clocks.
  void reset() {
    clocks.clear();
    *this = {.clocks = std::move(clocks)};
  }
};

struct Block {
  Dim3 index{};
  uint64_t number = 0;      ///< Counts through the grid.
  std::vector<Warp> warps;  ///< The launch uses the first `Grid::warps_per_block`.
  uint32_t warps_alive = 0;
  std::array<Barrier, kBarriers> barriers;
  /// Two instructions at which different warps once met for the whole block's barrier.
  std::array<const Instruction*, 2> mismatched{};
  Clocks exited;
  Cluster* cluster = nullptr;
  uint32_t rank = 0;          ///< In its cluster.
  std::vector<Touch> visits;  ///< The last by each warp of another block, at each instruction.
  std::array<Warpgroup, kMaxWarps / kWarpgroupWarps> warpgroups;
  std::map<uint64_t, Mbarrier> mbarriers;  ///< By their places in `shared`.
  std::vector<std::byte> shared;
  std::vector<Origin> shadow;
  SharedHistory history;
};

/// barrier.cluster.
struct ClusterBarrier {
  uint32_t missing = 0;  ///< Warps.
  uint32_t completed = 0;
  Clocks arrived;
  Clocks opened;  ///< `arrived`, when it last completed.
  std::vector<Warp*> waiting;
};

struct Cluster {
  Dim3 index{};
  std::vector<Block> blocks;  ///< The launch uses the first `Grid::blocks_per_cluster`.
  uint32_t warps_alive = 0;
  Clocks released;  ///< By fences and by strong writes.
  ClusterBarrier barrier;
  uint64_t failed_waits = 0;  ///< Accesses to mbarriers that found a phase incomplete.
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
  uint32_t blocks_per_cluster = 0;
  Operations* operations = nullptr;  ///< Of the clusters that are resident.
  std::vector<uint64_t> visits;      ///< Of each basic block.
  uint64_t next_check = 0;           ///< In warp instructions, as the next.
  uint64_t deadline = 0;

  std::array<Region*, 8> recent_regions{};  ///< They save most searches of `memory`.
  size_t searches = 0;

  std::vector<bool> raced;              ///< For each shared variable: `races` has one on it.
  RaceLog* race_log = nullptr;          ///< Of the blocks that are resident, as the next.
  UndoLog* undo_log = nullptr;          ///< Null if the kernel has no shared memory.
  GlobalRaces* global_races = nullptr;  ///< Of the whole launch.
  /// Set in place of those three while blocks that raced run again.
  RacyValues* racy = nullptr;

  uint32_t warps_per_cluster() const { return blocks_per_cluster * warps_per_block; }
  uint64_t clusters() const { return volume(launch.grid) / blocks_per_cluster; }
};

/// The warp, of this one's cluster, that made an access.
inline const Warp& maker_of(const Warp& warp, Touch touch) {
  const uint32_t per_block = warp.grid->warps_per_block;
  return warp.block->cluster->blocks[warp_of(touch) / per_block].warps[warp_of(touch) % per_block];
}

inline uint32_t Warp::pc_of(const Instruction& at) const { return &at - grid->kernel.code.data(); }

inline int first_lane(Mask lanes) { return std::countr_zero(lanes); }
inline bool has_lane(Mask lanes, uint32_t lane) { return (lanes >> lane & 1U) != 0; }

template <typename Visit>
void for_each_lane(Mask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(first_lane(lanes));
}

/// Of item `number` among so many, where x counts fastest.
inline Dim3 index_among(const Dim3& sizes, uint64_t number) {
  return {static_cast<uint32_t>(number % sizes[0]),
          static_cast<uint32_t>(number / sizes[0] % sizes[1]),
          static_cast<uint32_t>(number / sizes[0] / sizes[1])};
}

}  // namespace kernfuzz::emulator
