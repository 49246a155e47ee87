#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cases/outputs.hpp"
#include "runner/channel.hpp"

namespace kernfuzz {

/// Bytes `first` to `last` - 1 of the arena.
struct Region {
  int64_t first = 0;
  int64_t last = 0;
};

/// Where one tensor of a call lies in the arena.
struct Slot {
  std::string name;
  std::string_view dtype;  ///< A DType's name, or "int32".
  int64_t element_bytes;
  Shape shape;
  Shape strides;
  Region elements;  ///< From the first element to just past the last.
  Region pages;     ///< The worker can reach these, and nothing on either side.
  uint16_t poison;
  bool sparse;  ///< Its gaps are too large to poison, and hold zeros.
};

/// Memory shared with a worker, which holds the tensors of one call at a time.
class Arena {
 public:
  Arena();

  int fd() const { return file_.get(); }
  size_t size() const { return mapping_.size(); }

  /// Writes the inputs, with masks in the case's encoding, and poisons everything else. A tensor
  /// that is moved to end at a guard page keeps its address modulo `alignment`.
  void load(const Case& called, const std::vector<OutputSpec>& outputs, MemorySetup setup,
            int64_t alignment = 1);
  const std::vector<Slot>& inputs() const { return inputs_; }
  const std::vector<Slot>& outputs() const { return outputs_; }

  /// An element that still holds its poison reads as `kUnwrittenBits`.
  Tensor read(const Slot& slot, DType dtype) const;
  /// After a call: a changed input, or a write beside a tensor.
  std::optional<Mishap> find_damage() const;
  /// After a crash: the access to a guard page that caused it, if one did.
  std::optional<Mishap> find_stray_access() const;
  /// During a call: whether the worker has asked for the time that a first call may take.
  bool is_first_of_kind() const;
  /// After a call: null unless the plugin is instrumented.
  const Trace* trace() const;

 private:
  Slot allocate(std::string name, std::string_view dtype, int64_t element_bytes, const Tensor& like,
                uint16_t poison);
  void store(const std::string& name, const Tensor& tensor);
  void store(const std::string& name, Shape shape, const std::vector<int32_t>& integers);
  void release(Region region);
  std::string contents(const Slot& slot) const;

  Descriptor file_;
  Mapping mapping_;
  MemorySetup setup_;
  int64_t alignment_ = 1;
  int64_t used_ = 0;
  std::vector<Slot> inputs_;
  std::vector<Slot> outputs_;
  std::vector<std::string> before_;  ///< The `contents` of each input, as loaded.
};

/// Reads contiguous elements.
Tensor decode_tensor(const char* bytes, DType dtype, const Shape& shape);

}  // namespace kernfuzz
