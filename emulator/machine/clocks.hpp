// The order of what a cluster's warps do. Without clusters, each block is one.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "emulator/limits.hpp"

namespace kernfuzz::emulator {

/// A vector clock: for each warp of the cluster, up to when its accesses are known to have
/// happened. In a kernel that uses the async proxy, as many again follow: up to when they are known
/// to have come before a proxy fence.
using Clocks = std::vector<uint32_t>;

inline void join(Clocks& into, const Clocks& from) {
  if (into.size() < from.size()) into.resize(from.size());
  for (size_t i = 0; i < from.size(); ++i) into[i] = std::max(into[i], from[i]);
}

inline constexpr uint32_t kMaxThreadsPerCluster = 1U << 13U;
/// The clock of a cp.async that has not been waited for.
inline constexpr uint32_t kUnderWay = (1U << 25U) - 1;
/// A warp's clock stops here. The values up to kUnderWay are the numbers of `Operations`.
inline constexpr uint32_t kLastClock = kUnderWay - (1U << 22U);

/// One access to a 4-byte word of shared memory. All zero is none.
struct Touch {
  uint64_t bytes : 4;    ///< A bit for each.
  uint64_t thread : 13;  ///< Counts through the cluster, in whole warps.
  uint64_t strong : 1;
  uint64_t pc : 21;
  uint64_t clock : 25;  ///< Its warp's; or the number of its operation.
};

inline uint64_t bits_of(Touch touch) { return std::bit_cast<uint64_t>(touch); }
inline uint32_t warp_of(Touch touch) { return touch.thread / kWarpSize; }
inline bool is_of_operation(Touch touch) {
  return touch.clock > kLastClock && touch.clock != kUnderWay;
}

/// Hopper's asynchronous work: the copies of one phase of an mbarrier, a group of bulk stores, or a
/// group of wgmmas. Its data moves at once, but for each warp it is in flight until that warp is
/// ordered after a wait for it. So a missing wait shows in any order of warps.
class Operations {
 public:
  /// Returns its number, which is never 0. Throws Unsupported if there are too many.
  uint32_t start() {
    if (kLastClock + ++started_ == kUnderWay)
      throw Unsupported("room for so many asynchronous operations in one block");
    if (waits_.size() < started_) waits_.emplace_back();
    return kLastClock + started_;
  }

  /// `clock` must be one that no other warp knows of yet. Then what is noted now changes nothing
  /// for the past, and a second run can ask about waits that it has yet to come to.
  void note_wait(uint32_t operation, uint32_t warp, uint32_t clock) {
    std::vector<Wait>& waits = waits_[operation - kLastClock - 1];
    if (std::ranges::find(waits, warp, &Wait::warp) == waits.end()) waits.push_back({warp, clock});
  }

  bool has_ended(uint32_t operation, const Clocks& known) const {
    return std::ranges::any_of(waits_[operation - kLastClock - 1],
                               [&](Wait wait) { return known[wait.warp] >= wait.clock; });
  }

  /// Before the same blocks run again.
  void rewind() { started_ = 0; }

 private:
  struct Wait {
    uint32_t warp;
    uint32_t clock;
  };

  std::vector<std::vector<Wait>> waits_;
  uint32_t started_ = 0;
};

}  // namespace kernfuzz::emulator
