// For each word of global memory that a launch writes: who wrote and read it, and what it held.
#pragma once

#include <memory>
#include <unordered_map>

#include "emulator/machine/global_memory.hpp"

namespace kernfuzz::emulator {

/// One thread's access to a 4-byte word. All zero is none.
struct GlobalTouch {
  uint32_t bytes : 4;  ///< A bit for each.
  uint32_t lane : 5;
  uint32_t access : 23;  ///< The number of its warp's access.
};

struct GlobalWord {
  GlobalTouch write;
  GlobalTouch read;
};

/// It is kept by pages, so its size follows what a launch touches and not what is allocated.
class GlobalHistory {
 public:
  static constexpr uint64_t kPageBytes = 4096;

  /// Before a launch. A few pages are kept for reuse.
  void clear();
  /// Whether the launch has touched so much that no more is kept.
  bool is_full() const;
  bool has_page_of(const Region& region) const;
  /// The word that holds that address, followed by the rest of its page.
  GlobalWord* words_at(const Region& region, uint64_t address) {
    if (last_ == nullptr || last_->region != &region || last_->number != address / kPageBytes)
      last_ = &page_at(region, address / kPageBytes);
    return &last_->words[address % kPageBytes / sizeof(uint32_t)];
  }
  /// A bit for each byte of that word which is not what it was before the launch.
  uint32_t changed_bytes(const Region& region, uint64_t word);
  /// Puts back all that the launch has written.
  void restore() const;

 private:
  struct Page {
    const Region* region;
    uint64_t number;
    std::array<GlobalWord, kPageBytes / sizeof(uint32_t)> words;
    std::array<std::byte, kPageBytes> original;

    /// Two regions may share a page. This is its own region's part.
    std::span<std::byte> memory() const;
  };

  Page& page_at(const Region& region, uint64_t number);

  std::vector<std::unique_ptr<Page>> pages_;
  size_t used_ = 0;
  std::vector<const Region*> regions_;
  std::unordered_multimap<uint64_t, Page*> by_number_;
  Page* last_ = nullptr;
};

}  // namespace kernfuzz::emulator
