// The safetensors format: a 64-bit little-endian length, a JSON header of that length, and data.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/cases/tensor.hpp"

namespace kernfuzz {

/// Values go in row-major order; strides and offsets are not stored.
class SafetensorsWriter {
 public:
  void add(const std::string& name, const Tensor& tensor);
  void add(const std::string& name, const Shape& shape, const std::vector<int32_t>& values);
  void add(const std::string& name, const Shape& shape, const std::vector<double>& values);
  std::string bytes(const std::map<std::string, std::string>& metadata = {}) const;

 private:
  struct Entry {
    std::string name;
    std::string_view dtype;
    Shape shape;
    std::string data;
  };

  /// Widest first, so that every tensor is aligned to its element size.
  std::multimap<size_t, Entry, std::greater<>> entries_;
};

std::string write_safetensors(const Tensors& tensors);

/// What the header says of one tensor.
struct StoredTensor {
  std::string name;
  std::string dtype;  ///< As the format spells it: "F32", "BOOL" and so on.
  Shape shape;
  std::string_view bytes;  ///< Within the file's.
};

/// In the header's order. Throws InputError.
std::vector<StoredTensor> list_safetensors(std::string_view bytes);
/// Throws InputError unless the tensor's bytes are as many as its shape needs.
void expect_whole(const StoredTensor& stored, double element_bytes);

/// Reads one tensor, of a dtype that a case may hold, from the bytes of a file. Throws InputError.
Tensor read_safetensor(std::string_view bytes, std::string_view name);

}  // namespace kernfuzz
