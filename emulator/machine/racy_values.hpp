// Follows the values that the races on one shared variable, or those on global memory,
// leave uncertain.
//
// A read may have run before the write that it races with, so blocks that raced are run again, in
// the same order, with their racing writes known. In that run a taint means "racy" and not
// "uninitialised", and its origin is the number of a race. It spreads by the same rules.
#pragma once

#include "emulator/machine/global_races.hpp"
#include "emulator/machine/race_log.hpp"

namespace kernfuzz::emulator {

class RacyValues {
 public:
  RacyValues(const RaceLog& log, size_t variable) : log_(log), variable_(variable) {}
  RacyValues(const RaceLog& log, const RacyReads& reads)
      : log_(log), variable_(SIZE_MAX), global_reads_(&reads), races_(reads.races) {}

  /// The lanes that could find other values in `count` bytes from byte `first` of their access.
  Taint read(const Warp& warp, const Instruction& at, const Access& access, uint32_t first,
             uint32_t count);
  /// After a write to shared memory. The arguments are those of `check_shared_write`.
  void write(const Warp& warp, const Instruction& at, const Access& access, Mask changing,
             bool asynchronous);
  /// The taint for what `lane` wrote, while another lane wrote another value there.
  Taint clash_of_lanes(const Warp& warp, const Instruction& at, const Access& access, int lane);
  void finish_copy(const Warp& warp, const AsyncCopy& copy);

  /// If `taint` has any lane, its race matters. `use` is "an address", for example.
  void reach(const Warp& warp, const Instruction& at, Taint taint, std::string_view use);
  /// The first race whose value was used.
  const std::optional<Fault>& harmful_race() const { return harmful_; }

 private:
  /// A write that a later read may see, as no write that is ordered after it has replaced it.
  struct VisibleWrite {
    Touch touch;
    uint32_t value;
    uint32_t copy_group;
    bool changed;           ///< The word held something else before.
    uint8_t contested = 0;  ///< Its bytes to which a racing write gave other values.
    Origin race = 0;        ///< With that write.
  };

  Taint read_global(const Warp& warp, const Access& access, uint32_t first, uint32_t count) const;
  Origin race_of_read(const Warp& warp, const Access& access, uint64_t word, Touch now);
  void add_write(const Warp& warp, const Access& access, uint64_t word, const VisibleWrite& now);
  template <typename Describe>
  Origin origin_for(const Warp& warp, uint32_t pc, uint32_t other_pc, Describe describe);

  const RaceLog& log_;
  size_t variable_;
  const RacyReads* global_reads_ = nullptr;
  std::unordered_map<uint64_t, std::vector<VisibleWrite>> visible_;  ///< By `word_key`.
  std::map<std::pair<uint32_t, uint32_t>, Origin> origins_;          ///< By the source lines.
  std::vector<Fault> races_;  ///< Race i has the origin i + 1.
  std::optional<Fault> harmful_;
};

}  // namespace kernfuzz::emulator
