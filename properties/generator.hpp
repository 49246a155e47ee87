// An op's hooks for making and changing cases. What a missing one would do follows from the schema.
#pragma once

#include <functional>
#include "core/cases/rows.hpp"
#include "properties/declare/conditions.hpp"
#include "properties/generate/draw.hpp"

namespace kernfuzz {

/// Magnitudes from 2^least to 2^most.
struct Exponents {
  int least;
  int most;
};

using Change = std::function<void(Case&)>;
/// Takes one trait of a case: its kind, and a few small numbers.
using AddTrait = std::function<void(std::string_view, std::initializer_list<int64_t>)>;

struct Generator {
  /// A contiguous case with `grad_out` and a default `call`. If null: `draw_from_schema`.
  Case (*draw)(Recipe&) = nullptr;
  /// The op's own conditions. One that has only a name stands for the schema's, to set its place.
  Conditions (*conditions)(const Op*) = nullptr;

  // For mutation. Each is given a valid case, which it may leave invalid.

  /// The magnitudes that `draw` gives a tensor of ordinary input.
  Exponents (*ordinary_range)(const Case&, std::string_view tensor) = nullptr;
  /// How the op reduces its first input. If null: along its last dimension.
  Rows (*rows)(const Case&) = nullptr;
  /// Whether a row that is masked throughout is ordinary input. If null, it is.
  bool (*may_mask_a_row)(const Case&) = nullptr;
  /// An optional input that suits the case. If null, it has the shape of its `dims`.
  Tensor (*draw_optional)(Recipe&, const Case&, const Input&) = nullptr;
  /// To another layout of the same numbers.
  void (*rearrange)(Recipe&, Case&) = nullptr;
  /// Moves the end of a window or of a sequence.
  void (*move_boundary)(Recipe&, Case&) = nullptr;
  /// What makes a case worth keeping in guided fuzzing, besides its conditions, sizes and values.
  void (*traits)(const Case&, const AddTrait&) = nullptr;

  // For shrinking.

  /// Changes that may make the case simpler, besides those of sizes, conditions and values.
  std::vector<Change> (*simplifications)(const Case&) = nullptr;
  /// What adds to the size of a case, and is no element of its tensors.
  int64_t (*size_beside_tensors)(const Case&) = nullptr;
};

}  // namespace kernfuzz
