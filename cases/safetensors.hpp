// The safetensors format: a 64-bit little-endian length, a JSON header of that length, and data.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cases/tensor.hpp"

namespace kernfuzz {

/// Values in row-major order; strides and offsets are not stored.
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
void expect_whole(const StoredTensor& stored, int element_bytes);

/// Reads one F32, F16, BF16 or BOOL tensor from the bytes of a file. Throws InputError.
Tensor read_safetensor(std::string_view bytes, std::string_view name);

}  // namespace kernfuzz
