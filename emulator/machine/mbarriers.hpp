// mbarriers. Each phase has its own clock, so a wait learns only of the arrivals and copies of that
// barrier, up to that phase.
#pragma once

#include "emulator/machine/access.hpp"

namespace kernfuzz::emulator {

inline constexpr uint32_t kMbarrierBytes = 8;

/// One thread's use of an mbarrier. Its functions throw Stop. After any that releases, the warp
/// must tick.
class MbarrierUse {
 public:
  static void init(Warp& warp, const Instruction& at, const Access& access, int lane,
                   uint32_t count);

  /// `access` has selected the mbarrier's bytes.
  MbarrierUse(Warp& warp, const Instruction& at, const Access& access, int lane);

  /// It releases. Returns a token, whose low half is the count that was pending.
  uint64_t arrive(uint32_t count, bool drops);
  void expect_bytes(uint32_t bytes);
  /// The number that a copy has, if it is to complete in the present phase.
  uint32_t operation();
  /// It releases, as a copy ends after all that came before its start.
  void complete_bytes(uint32_t bytes);
  /// Each acquires, if the phase is complete.
  bool test_token(uint64_t token);
  bool test_parity(uint32_t parity);

 private:
  void complete_if_due();
  bool knows_complete(uint32_t phase);
  void acquire_phase(uint32_t phase);
  bool fail();

  Warp& warp_;
  Touch now_;
  Mbarrier& barrier_;
};

/// For a phase whose copies have not brought the bytes that it expects.
[[noreturn]] void stop_at_wrong_byte_count(const Warp& warp, const Mbarrier& barrier,
                                           std::string_view effect = "");
/// Call it when a block's last warp has exited. Throws Stop.
void check_byte_counts(const Warp& warp);

}  // namespace kernfuzz::emulator
