// The storage of device allocations. Each lies alone between wide gaps, so that an overrun is
// out of bounds in every run, and does not land in whatever the host's heap put next to it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace kernfuzz::emulator {

struct ReturnToHeap {
  size_t capacity = 0;
  void operator()(std::byte* first) const;
};

using HeapBlock = std::unique_ptr<std::byte, ReturnToHeap>;

/// Starts at a page, and may hold an earlier block's bytes. Null if there is too little memory.
HeapBlock take_from_heap(size_t bytes, bool zeroed);
/// Whether it is in a block, a gap beside one, or a freed block that is kept for reuse.
bool is_in_heap(uint64_t address);

}  // namespace kernfuzz::emulator
