// Where the tensors of a call lie in the arena.
#pragma once

#include <string>
#include <vector>

#include "core/cases/outputs.hpp"

namespace kernfuzz {

/// Tensors start at multiples of this, and so mostly where those of the call before did.
inline constexpr int64_t kSlotBytes = int64_t{1} << 21;

/// Bytes `first` to `last` - 1 of the arena.
struct Region {
  int64_t first = 0;
  int64_t last = 0;
};

/// Where one tensor of a call lies in the arena.
struct Slot {
  std::string name;
  DType dtype;
  Shape shape;
  Shape strides;
  Region elements;  ///< From the first element to just past the last.
  Region pages;     ///< The worker can reach these, and nothing on either side.
  uint16_t poison;
  bool sparse;            ///< Its gaps are too large to poison, and hold zeros.
  bool in_place = false;  ///< It is an input or an output that has the memory of the other.
  int64_t shift = 0;      ///< From there to where the harness keeps it: the queue, in a batch.
  std::string loaded;     ///< Of an input: its bytes before the call.
};

struct CallLayout {
  std::vector<Slot> inputs;  ///< The case's tensors, and then its `integer_inputs`.
  std::vector<Slot> outputs;
  int64_t end = kSlotBytes;  ///< Of the last guard. The first slot has the header and the queue.
  int64_t queued_at = 0;

  int64_t page_bytes() const;
  /// Keeps its pages one after another from `position` on, and returns where they end.
  int64_t queue_at(int64_t position);
};

/// A tensor that is moved to end at a guard page keeps its address modulo `alignment`. Throws
/// InputError if one whose elements share bytes has strides or an offset.
CallLayout lay_out(const Case& called, const std::vector<OutputSpec>& outputs, MemorySetup setup,
                   int64_t alignment);

}  // namespace kernfuzz
