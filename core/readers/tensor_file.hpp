// Tensors from the files that people save: see docs/minimize.md. Nothing in a file is run.
#pragma once

#include <string>
#include <vector>

#include "core/cases/array.hpp"

namespace kernfuzz {

struct TensorFile {
  std::string path;           ///< Without any `:name`.
  std::string format;         ///< For people: "torch.save", "NumPy", "CSV" and so on.
  std::vector<Array> arrays;  ///< In the file's order. Nested names are dotted.
  /// For people: what was left out, such as a header row or a sparse tensor, and why.
  std::vector<std::string> notes;
  std::vector<std::string> left_out;  ///< The names of the tensors that could not be read.
  std::vector<Scalar> scalars;        ///< With `FILE:name`, only those beside that tensor.
};

/// `spec` is `FILE`, or `FILE:name` for only that tensor. The format is told by content. Throws
/// InputError with the file, the place and the cause. If `scalars_suffice`, it may have no array.
TensorFile read_tensor_file(const std::string& spec, bool scalars_suffice = false);

/// As `read_tensor_file`, from a file's bytes. Errors lack the path.
TensorFile parse_tensor_file(std::string bytes);

/// Numbers as people type or paste them: "0,5,5,133", "0 5", "[0, 5]" or "tensor([0, 5])". Throws
/// InputError with the place and the cause.
Array parse_typed_array(std::string_view text);

}  // namespace kernfuzz
