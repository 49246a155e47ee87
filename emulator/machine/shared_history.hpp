// Who last wrote and read each word of a block's shared memory.
#pragma once

#include <array>
#include <bit>
#include <cstring>

#include "emulator/machine/clocks.hpp"

namespace kernfuzz::emulator {

inline constexpr uint32_t kWordBytes = 4;

struct WordHistory {
  Touch write;
  std::array<Touch, 2> reads;  ///< The latest, and the latest by another warp than that.
};

/// Tiles move 16 bytes at a time. So the four words of such a vector share one history, until an
/// access to a part of it splits them.
class SharedHistory {
 public:
  static constexpr uint32_t kVectorBytes = 16;
  static constexpr uint32_t kVectorWords = kVectorBytes / kWordBytes;

  /// Nothing has touched so many bytes.
  void reset(size_t bytes) {
    vectors_.resize((bytes + kVectorBytes - 1) / kVectorBytes);
    if (bytes > 0) std::memset(vectors_.data(), 0, vectors_.size() * sizeof(WordHistory));
    if (words_.size() < word_count()) words_.resize(word_count());
  }
  size_t word_count() const { return vectors_.size() * kVectorWords; }

  /// Of the word that has that byte.
  WordHistory& word(uint64_t position) {
    WordHistory& all = vectors_[position / kVectorBytes];
    if (!is_split(all)) {
      std::fill_n(&words_[position / kVectorBytes * kVectorWords], kVectorWords, all);
      all.write = std::bit_cast<Touch>(kSplit);
    }
    return words_[position / kWordBytes];
  }

  /// Calls `visit(history)` for each history of the vector that starts at that byte.
  template <typename Visit>
  [[gnu::always_inline]] void visit_vector(uint64_t position, Visit visit) {
    WordHistory& all = vectors_[position / kVectorBytes];
    if (!is_split(all)) [[likely]]
      return visit(all);
    WordHistory* words = &words_[position / kWordBytes];
    for (uint32_t i = 0; i < kVectorWords; ++i) visit(words[i]);
    if (bits_of(words[0].write) == bits_of(words[1].write) &&
        std::memcmp(words, words + 1, (kVectorWords - 1) * sizeof(WordHistory)) == 0)
      all = words[0];
  }

 private:
  /// No access has these bits, since a copy that is under way is never strong.
  static constexpr uint64_t kSplit = ~uint64_t{0};

  static bool is_split(const WordHistory& all) { return bits_of(all.write) == kSplit; }

  std::vector<WordHistory> vectors_;
  std::vector<WordHistory> words_;  ///< Only those of split vectors mean anything.
};

}  // namespace kernfuzz::emulator
