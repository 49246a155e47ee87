#include "emulator/machine/heap.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <map>

namespace kernfuzz::emulator {
namespace {

constexpr size_t kGapBytes = size_t{1} << 20U;
constexpr size_t kSmallestBlock = 4096;
// New pages are slow, so smaller blocks are kept for reuse.
constexpr size_t kLargestKeptBlock = size_t{1} << 26U;
// So many of each size stay unused, which lets a use after free show as out of bounds.
constexpr size_t kQuarantinedBlocks = 8;
constexpr size_t kMostQuarantinedBytes = size_t{1} << 23U;
constexpr size_t kMostKeptBytesOfOneSize = size_t{1} << 25U;

std::deque<std::byte*>& free_blocks(size_t capacity) {
  static auto* const all = new std::map<size_t, std::deque<std::byte*>>;  // outlives every block
  return (*all)[capacity];
}

/// The size of each block with its gaps, by where the first gap starts.
std::map<uint64_t, size_t>& mappings() {
  static auto* const all = new std::map<uint64_t, size_t>;
  return *all;
}

}  // namespace

bool is_in_heap(uint64_t address) {
  const auto after = mappings().upper_bound(address);
  return after != mappings().begin() &&
         address - std::prev(after)->first < std::prev(after)->second;
}

void ReturnToHeap::operator()(std::byte* first) const {
  if (capacity <= kLargestKeptBlock &&
      free_blocks(capacity).size() * capacity < kMostKeptBytesOfOneSize) {
    free_blocks(capacity).push_back(first);
  } else {
    mappings().erase(reinterpret_cast<uint64_t>(first - kGapBytes / 2));
    munmap(first - kGapBytes / 2, capacity + kGapBytes);
  }
}

HeapBlock take_from_heap(size_t bytes, bool zeroed) {
  if (bytes > SIZE_MAX / 2) return nullptr;
  const bool is_kept = bytes <= kLargestKeptBlock;
  const size_t capacity = is_kept ? std::bit_ceil(std::max(bytes, kSmallestBlock)) : bytes;
  if (is_kept && free_blocks(capacity).size() >
                     std::min(kQuarantinedBlocks, kMostQuarantinedBytes / capacity)) {
    std::byte* first = free_blocks(capacity).front();
    free_blocks(capacity).pop_front();
    if (zeroed) std::memset(first, 0, bytes);
    return {first, {capacity}};
  }
  void* pages = mmap(nullptr, capacity + kGapBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  mappings()[reinterpret_cast<uint64_t>(pages)] = capacity + kGapBytes;
  // Or the system would back the gaps too, two megabytes at a time.
  if (is_kept) madvise(pages, capacity + kGapBytes, MADV_NOHUGEPAGE);
  return {static_cast<std::byte*>(pages) + kGapBytes / 2, {capacity}};
}

}  // namespace kernfuzz::emulator
