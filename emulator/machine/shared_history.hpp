// Who last wrote and read each word of a block's shared memory.
//
// Looking at each word is most of the cost of a load, and two things save it. A barrier of the
// whole block *settles* all that came before, which can then race with nothing; a range with only
// settled accesses needs no look. And reads are only listed, until a write comes that might race
// with them.
#pragma once

#include <cstring>

#include "emulator/machine/clocks.hpp"
#include "emulator/machine/shared_places.hpp"

namespace kernfuzz::emulator {

struct WordHistory {
  Touch write;
  std::array<Touch, 2> reads;  ///< The latest, and the latest by another warp than that.
};

/// Lanes of one instruction may each take a part of a word.
inline void record(Touch& held, Touch now) {
  if (now.bytes != 0xf && held.pc == now.pc && held.clock == now.clock &&
      warp_of(held) == warp_of(now))
    now.bytes |= held.bytes;
  held = now;
}

/// The touches of a warp's access.
struct Touches {
  Touch of_lane_0;
  bool is_one_threads;  ///< Its lanes are only the parts of what that thread asked for.

  /// Of a whole word. A thread's number is in the bits above `bytes`.
  Touch of(int lane) const {
    return std::bit_cast<Touch>((bits_of(of_lane_0) + (is_one_threads ? 0 : lane << 4U)) | 0xfU);
  }
};

/// A bit for each vector of shared memory.
class VectorMarks {
 public:
  void reset(size_t bytes) { bits_.assign(bytes / kVectorBytes / 64 + 1, 0); }
  void clear() { std::ranges::fill(bits_, 0); }
  /// From the first place to the last, with any gaps between.
  void mark(const SharedPlaces& places) {
    for_each_part(places, [&](size_t i, uint64_t part) { bits_[i] |= part; });
  }
  bool has_any(const SharedPlaces& places) const {
    uint64_t found = 0;
    for_each_part(places, [&](size_t i, uint64_t part) { found |= bits_[i] & part; });
    return found != 0;
  }

 private:
  template <typename Visit>
  static void for_each_part(const SharedPlaces& places, Visit visit) {
    const uint32_t first = places.first / kVectorBytes;
    const uint32_t last = (places.end - 1) / kVectorBytes;
    uint64_t part = ~uint64_t{0} << first % 64;
#pragma GCC unroll 1
    for (uint32_t i = first / 64; i < last / 64; ++i, part = ~uint64_t{0}) visit(i, part);
    visit(last / 64, part & ~uint64_t{0} >> (63 - last % 64));
  }

  std::vector<uint64_t> bits_;
};

class SharedHistory {
 public:
  /// Nothing has touched so many bytes. A barrier settles nothing if other blocks can reach them.
  void reset(size_t bytes, bool is_in_cluster);
  size_t word_count() const { return vectors_.size() * kVectorWords; }

  /// Every warp of the block now knows of all that any has done, but for copies that are under
  /// way, which `keep_unsettled` must then be told of.
  void settle();
  void keep_unsettled(const SharedPlaces& written) { written_.mark(written); }
  bool has_unsettled_write(const SharedPlaces& places) const { return written_.has_any(places); }

  void add_read(const SharedPlaces& places, Touches touches);
  /// Before a write. Returns whether all accesses to those places are settled. If not, their
  /// histories are up to date.
  bool begin_write(const SharedPlaces& places, Touches touches);

  /// Calls `visit(history, touch, lane)` for each history of those places. Those of the lanes that
  /// are `replacing` all that is known of a vector may be cleared first.
  template <typename Visit>
  [[gnu::always_inline]] void for_each(const SharedPlaces& places, Touches touches, Visit visit,
                                       Mask replacing = 0) {
    WordHistory* const vectors = vectors_.data();
    const uint32_t size = places.bytes;
    if (!places.are_vectors()) {
      for (Mask lanes = places.lanes; lanes != 0; lanes &= lanes - 1) {
        const int lane = std::countr_zero(lanes);
        const uint32_t start = places.starts[lane];
        Touch touch = touches.of(lane);
        touch.bytes = ((1U << std::min(size, kWordBytes)) - 1) << start % kWordBytes;
        for (uint32_t i = 0; i < size; i += kWordBytes) visit(split_word(start + i), touch, lane);
      }
      return;
    }
    for (Mask lanes = places.lanes; lanes != 0; lanes &= lanes - 1) {
      const int lane = std::countr_zero(lanes);
      WordHistory& all = vectors[places.starts[lane] / kVectorBytes];
      if (is_split(all)) [[unlikely]] {
        if ((replacing >> lane & 1U) == 0) {
          WordHistory* words = &words_[places.starts[lane] / kWordBytes];
          for (uint32_t i = 0; i < kVectorWords; ++i) visit(words[i], touches.of(lane), lane);
          if (are_alike(words)) all = words[0];
          continue;
        }
        all = {};
      }
      visit(all, touches.of(lane), lane);
    }
  }

 private:
  static constexpr uint32_t kVectorWords = kVectorBytes / kWordBytes;
  /// No access has these bits, since a copy that is under way is never strong.
  static constexpr uint64_t kSplit = ~uint64_t{0};

  struct Read {
    SharedPlaces places;
    Touches touches;
  };

  static bool is_split(const WordHistory& all) { return bits_of(all.write) == kSplit; }
  static bool are_alike(const WordHistory* words) {
    return bits_of(words[0].write) == bits_of(words[1].write) &&
           std::memcmp(words, words + 1, (kVectorWords - 1) * sizeof(WordHistory)) == 0;
  }
  WordHistory& split_word(uint32_t position) {
    WordHistory& all = vectors_[position / kVectorBytes];
    if (!is_split(all)) {
      std::fill_n(&words_[position / kVectorBytes * kVectorWords], kVectorWords, all);
      all.write = std::bit_cast<Touch>(kSplit);
    }
    return words_[position / kWordBytes];
  }
  void record_read(const SharedPlaces& places, Touches touches);
  void record_listed_reads();

  /// The four words of a vector share one history, until an access to a part of it splits them.
  std::vector<WordHistory> vectors_;
  std::vector<WordHistory> words_;  ///< Only those of split vectors mean anything.
  std::vector<Read> listed_;        ///< And not yet in the histories.
  VectorMarks written_;             ///< Where an access may be unsettled, as the next.
  VectorMarks read_;
  bool can_settle_ = true;
};

}  // namespace kernfuzz::emulator
