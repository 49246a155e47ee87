// Finds races in global memory, within one launch.
//
// Within a cluster, accesses are ordered by its vector clocks. Beyond that, an access comes before
// all that another block does once the first block has signalled and the second has listened. A
// signal is a fence or any strong write, and to listen is a fence, a strong read, or an atomic
// whose result is used. That is more order than a GPU promises, so no protocol is mistaken for a
// race.
#pragma once

#include "emulator/machine/access.hpp"
#include "emulator/machine/global_history.hpp"

namespace kernfuzz::emulator {

/// The reads that raced with a write. Whether they matter takes a second run.
struct RacyReads {
  struct Read {
    Origin race = 0;
    std::map<uint64_t, uint32_t> bytes;  ///< By the address of a word, a bit for each.
  };

  std::vector<Fault> races;                    ///< Race i has the origin i + 1.
  std::unordered_map<uint64_t, Read> by_time;  ///< By the count of global accesses.
};

class GlobalRaces {
 public:
  /// It clears the history.
  explicit GlobalRaces(GlobalHistory& history);

  /// Before the lanes that `access` has selected read or write.
  void note(const Warp& warp, const Instruction& at, const Access& access, const Region& region,
            Verb verb);
  void note_fence(const Warp& warp);
  /// Judges the last write. Call it before asking for the results.
  void settle();

  /// The first of each region, of two writes that leave different values.
  const std::vector<Fault>& clashing_writes() const { return clashing_writes_; }
  const RacyReads& racy_reads() const { return racy_reads_; }
  /// False if the launch went past what is kept. It cannot be run again then.
  bool is_complete() const { return is_complete_; }

 private:
  /// A warp's access.
  struct Record {
    Touch touch;  ///< Of its lane 0.
    uint64_t cluster;
    Dim3 block;
    uint64_t signals;  ///< How many signals and listenings came before it.
    uint64_t time;     ///< The count of global accesses.
  };
  /// `signals` at a cluster's last of each.
  struct Contact {
    uint64_t signalled = 0;
    uint64_t listened = 0;
  };
  /// A write that is not ordered after an earlier access. It races if it changes those bytes.
  struct Suspect {
    const Region* region;
    uint64_t word;
    uint32_t bytes;
    std::array<std::byte, sizeof(uint32_t)> before;
    GlobalTouch write;
    GlobalTouch earlier;
    bool earlier_writes;
  };

  void note_contact(const Warp& warp, bool signals, bool listens);
  bool comes_before(const Warp& warp, GlobalTouch earlier) const;
  /// Returns whether the history keeps it.
  bool note_read(const Warp& warp, const Region& region, uint64_t word, GlobalWord& history,
                 GlobalTouch now);
  void note_write(const Warp& warp, const Region& region, uint64_t word, GlobalWord& history,
                  GlobalTouch now);
  void suspect(const Region& region, uint64_t word, GlobalTouch now, GlobalTouch earlier,
               bool earlier_writes);
  void add_racy_read(const Region& region, uint64_t word, uint32_t bytes, GlobalTouch write,
                     GlobalTouch read);
  const Instruction& instruction_of(GlobalTouch touch) const;
  Fault race_at(const Region& region, GlobalTouch write, GlobalTouch other,
                bool other_writes) const;

  GlobalHistory& history_;
  const Grid* grid_ = nullptr;
  std::vector<Record> records_;
  uint64_t signals_ = 0;
  std::unordered_map<uint64_t, Contact> contacts_;  ///< By cluster.
  std::vector<Suspect> suspects_;
  std::vector<Fault> clashing_writes_;
  RacyReads racy_reads_;
  size_t racy_words_ = 0;
  std::map<std::tuple<const Region*, uint32_t, uint32_t>, Origin>
      origins_;  ///< By the source lines.
  bool is_complete_ = true;
};

}  // namespace kernfuzz::emulator
