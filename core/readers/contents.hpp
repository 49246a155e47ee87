// What the readers of all formats share. Their errors name the place and the cause, not the file.
#pragma once

#include <functional>
#include <vector>

#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "core/cases/array.hpp"

namespace kernfuzz {

inline constexpr int64_t kMaxArrayElements = int64_t{1} << 36U;
inline constexpr size_t kMaxArrayRank = 32;
inline constexpr size_t kMaxArraysInFile = size_t{1} << 17U;

/// Bytes, and what keeps them alive.
struct Held {
  std::shared_ptr<const void> owner;
  std::string_view bytes;

  Held part(std::string_view within) const { return {owner, within}; }
};

Held hold(std::string bytes);

/// A tensor that a file lists. It is loaded only if it is wanted.
struct Listed {
  std::string name;
  std::function<Array()> load;  ///< Throws InputError if it is damaged. Empty if it is refused.
  std::string refusal;          ///< Why a sound entry is of no use: "it is a sparse tensor".
};

struct Contents {
  std::string format;
  std::vector<Listed> tensors;
  std::vector<std::string> notes;
  std::vector<Scalar> scalars;

  /// Throws InputError past `kMaxArraysInFile`.
  void add(Listed tensor);
  /// Past `kMaxArraysInFile` it is left out, with a note.
  void add_scalar(Scalar scalar);
};

/// Throws InputError if a length is negative, or past the limits on rank and elements.
void expect_sane_shape(const Shape& shape);

/// A view of `storage` from element `offset` on. Throws InputError unless all of it lies within.
Array view_of(const Held& storage, Element element, Shape shape, Shape strides, int64_t offset = 0);

/// The element type that PyTorch, NumPy and JAX call "float32", "bfloat16", "bool" and so on.
std::optional<Element> element_named(std::string_view name);

/// A file's text as a message may show it: short, and with no control characters.
std::string excerpt(std::string_view text);

/// "outer.inner", or the one that is not empty.
std::string dotted(std::string_view outer, std::string_view inner);

/// Up to eight bytes as a little-endian number.
uint64_t little_endian(std::string_view bytes);

}  // namespace kernfuzz
