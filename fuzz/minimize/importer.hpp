// An op's hooks for making cases of a saved call. That is run a part at a time, since the whole may
// not fit in memory.
#pragma once

#include "core/cases/array_views.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/minimize/attempts.hpp"
#include "fuzz/minimize/saved_settings.hpp"
#include "properties/generate/draw.hpp"

namespace kernfuzz {

/// What the files hold, sorted by role.
struct SavedArrays {
  std::vector<NamedArray> masks;
  std::vector<NamedArray> cu_seqlens;
  std::vector<NamedArray> lengths;
  std::map<std::string, NamedArray> tensors;  ///< By their names in a case.
  std::map<std::string, NamedArray> lists;    ///< Other parameters that are lists, likewise.
  std::vector<SavedSetting> settings;
};

struct CallPart {
  Stretch batch;  ///< Or segments.
  Stretch heads;
  Stretch rows;         ///< Queries, or rows within each batch entry. Not used if packed.
  std::string name;     ///< Empty for the whole.
  int64_t batches = 1;  ///< How many batch entries there are in all.
  int64_t tile = 0;     ///< If not 0, its segments are shortened; see `scaled_lengths`.
  bool spare = false;   ///< It has the spare tokens of a packed call.

  /// Whether what it adds to the other parts is how batch entries, segments or heads lie together.
  bool combines() const { return batch.count > 1 || heads.count > 1; }
};

struct CallParts {
  std::vector<CallPart> faithful;  ///< Between them they are the call. The likeliest come first.
  std::vector<CallPart> quick;     ///< Small enough to run hundreds of times.
  Names left_out;                  ///< For people: what is too large to run as it is.
  bool all_run = true;             ///< Each query or row is in some part, with all its keys.
};

/// The choices that a saved call leaves open.
struct Guess {
  DType dtype;
  double hard = 0;  ///< The chance that a made-up tensor has values of a hard kind.
  int64_t head_dim = 8;
  int64_t spare_tokens = 0;
  bool restated = false;    ///< Causal masking and padding are told to the target as such.
  bool as_boolean = false;  ///< A finite mask value is taken for a true mask.
};

/// With no hooks, the saved tensors must have the shapes of a case, and are run whole. A hook
/// throws InputError for input that it cannot use.
struct Importer {
  // Reading, in this order. Each adds to the call, and says there how it read its input.

  /// Brings `call.tensors` into the op's shapes, and sets what they tell of `call.scores`.
  void (*shape_tensors)(const SavedArrays&, const Import&, SavedCall& call) = nullptr;
  /// If null, the op takes no boundaries of packed sequences.
  void (*read_boundaries)(const SavedArrays&, const Import&, SavedCall&) = nullptr;
  /// After the masks: makes it all agree.
  void (*settle)(const Declaration&, SavedCall&) = nullptr;

  CallParts (*parts)(const SavedCall&) = nullptr;
  /// The result need not be valid.
  Case (*case_of)(const Domain&, const SavedCall&, const CallPart&, const Guess&,
                  Recipe&) = nullptr;
  /// A valid case as one with the same right answer that the target takes, if there is such a one.
  Case (*in_a_form_taken)(const Domain&, Case) = nullptr;
  /// Draws settings that the call may have had, and that were not saved.
  void (*vary)(const Domain&, const SavedCall&, Recipe&, Attempt&) = nullptr;

  /// The masks of a case, unless they are too large or have no one shape.
  std::optional<MaskStack> (*masks_of)(const Case&) = nullptr;
  /// The case with its dense mask as the rules that made it; empty if there is nothing to gain.
  std::optional<Case> (*with_structure_recovered)(const Domain&, Case) = nullptr;
  /// The conditions that saved masks and boundaries bring. Without them, a case has neither.
  Words saved_conditions;
};

/// The dtype in a case of a saved tensor. One that was saved in FP32 stays so, if the target can
/// take it.
inline DType dtype_for(const Declaration& declaration, const Case& c, std::string_view name,
                       const Array& array) {
  const DTypeRule& rule = dtype_rule(c.op, name);
  if (rule.kind == DTypeRule::Kind::declared && array.typed) {
    // Codes stay codes, even for a target that then does not take them.
    const DType saved =
        array.element == Element::i8 ? DType::int8 : dtype_of(array.element).value_or(c.dtype);
    const auto listed = declaration.input_dtypes.find(rule.input);
    const bool is_listed =
        listed != declaration.input_dtypes.end() && contains(listed->second, saved);
    if (is_listed || (!is_float(saved) && saved != DType::boolean)) return saved;
  }
  const bool is_free =
      rule.kind == DTypeRule::Kind::case_or_fp32 || rule.kind == DTypeRule::Kind::any_float;
  const bool stays =
      is_free && declaration.can("mixed_dtypes") && array.typed && array.element == Element::f32;
  return stays ? DType::fp32 : usual_dtype(rule, c);
}

inline void drop_strides_unless_taken(const Declaration& declaration, Case& c) {
  for (auto& [name, tensor] : c.tensors) {
    const bool inner = !tensor.strides.empty() && tensor.strides.back() != 1;
    if (!declaration.can(inner ? "inner_strides" : "strides")) tensor.strides.clear();
  }
}

}  // namespace kernfuzz
