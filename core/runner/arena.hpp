#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/cases/outputs.hpp"
#include "core/runner/call_layout.hpp"
#include "core/runner/channel.hpp"
#include "core/runner/machine_fault.hpp"

namespace kernfuzz {

/// Memory shared with a worker, which holds the tensors of one call, or those of a batch.
class Arena {
 public:
  Arena();

  int fd() const { return file_.get(); }
  size_t size() const { return mapping_.size(); }

  /// Makes it at least this large, or says what stands in the way.
  MachineFault reserve(int64_t bytes);
  /// Lets the next `reserve` make it smaller.
  void release() { is_oversized_ = true; }
  /// Writes the inputs, with masks in the case's encoding, and poisons everything else.
  void load(CallLayout& layout, const Case& called);
  /// Before each frame of requests.
  void clear_header();

  /// An element that still holds its poison reads as `kUnwrittenBits`, if the dtype has NaNs.
  Tensor read(const Slot& slot) const;
  /// After a call: each input that was changed, and each tensor that was written beside.
  std::vector<CallFault> find_damage(const CallLayout& layout) const;
  /// After a crash: the access to a guard page that caused it, if one did.
  std::optional<CallFault> find_guard_access(const CallLayout& layout) const;
  /// During a call: whether the worker has asked for the time that a first call may take.
  bool is_first_of_kind() const { return header().first_of_kind != 0; }
  /// The calls of the last frame that went well, and had no reply.
  size_t finished() const { return static_cast<size_t>(header().finished); }
  /// After a call: null unless the plugin is instrumented.
  const Trace* trace() const;

 private:
  const ArenaHeader& header() const { return *reinterpret_cast<ArenaHeader*>(mapping_.data()); }
  char* at(const Slot& slot, int64_t position) const {
    return mapping_.data() + (position + slot.shift);
  }
  void poison(const Slot& slot, bool is_overwritten);
  /// Its elements, side by side.
  std::string gathered(const Slot& slot) const;
  /// All that is watched for changes.
  std::string contents(const Slot& slot) const;
  /// The position of the first byte there that is not poison.
  std::optional<int64_t> find_write(const Slot& slot, Region region) const;

  Descriptor file_;
  Mapping mapping_;
  bool is_oversized_ = false;
};

/// Reads contiguous elements.
Tensor decode_tensor(const char* bytes, DType dtype, const Shape& shape);

}  // namespace kernfuzz
