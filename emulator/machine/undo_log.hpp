// Lets blocks run a second time from the global memory that they first saw.
#pragma once

#include <vector>

#include "emulator/machine/global_memory.hpp"

namespace kernfuzz::emulator {

/// It keeps old bytes only of regions that have been read. A write to any other needs no undoing,
/// since the second run makes it again before it reads there. So most kernels log nothing.
class UndoLog {
 public:
  void clear();
  void note_read(const Region* region) {
    if (!has_read(region)) read_.push_back(region);
  }
  bool has_read(const Region* region) const {
    for (const Region* one : read_) {
      if (one == region) return true;
    }
    return false;
  }
  /// Before these bytes are written.
  void save(std::byte* first, size_t bytes);
  /// False if the blocks wrote more than the log may hold.
  bool is_complete() const;
  void undo() const;

 private:
  std::vector<const Region*> read_;
  std::vector<std::span<std::byte>> places_;
  std::vector<std::byte> old_bytes_;
};

}  // namespace kernfuzz::emulator
