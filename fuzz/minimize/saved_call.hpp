// What someone saved of a call that went wrong: any of its masks, boundaries and tensors.
#pragma once

#include <map>

#include <algorithm>
#include "core/cases/array.hpp"
#include "fuzz/explain/empty_rows.hpp"
#include "fuzz/explain/explanation.hpp"
#include "properties/declare/declaration.hpp"

namespace kernfuzz {

/// The options of `minimize` that name input, as typed. docs/minimize.md describes them.
struct Import {
  Names masks;
  Names true_means;  ///< This and the next two: one for all masks, or one for each.
  Names mask_values;
  Names mask_dims;
  Names cu_seqlens;  ///< This and the next: of the queries, and then perhaps of the keys.
  Names lengths;
  Names tensors;
  Names settings;
  std::string layout;
  int64_t heads = 0;
  int64_t tokens = 0;

  bool operator==(const Import&) const = default;
  bool empty() const {
    return masks.empty() && cu_seqlens.empty() && lengths.empty() && tensors.empty();
  }
};

/// An array, and what to call it.
struct NamedArray {
  std::string label;
  std::string format;  ///< Of its file.
  Array array;
  std::string name;  ///< The last part of its name, or else its file's stem, in lower case.

  /// "mask.pt: torch.save, bool 2x1x96x96"
  std::string text() const {
    return label + ": " + format + ", " +
           (array.typed ? std::string(name_of(array.element)) + " " : "") +
           (array.shape.empty() ? "scalar" : shape_text(array.shape));
  }
};

enum class MaskValues : uint8_t {
  boolean,
  infinite,  ///< Additive: 0 and -inf.
  finite,    ///< Additive: 0 and a mask-like number.
  bias,      ///< Additive, with other numbers too.
};

struct SavedMask {
  Array array;  ///< In the shape of its layer.
  MaskValues values = MaskValues::boolean;
  bool is_attention_mask = false;  ///< It is named so, as a tokenizer names its padding.
};

/// [B,H,Lq,Lk]. While it is being worked out, 0 stands for a size that is not known.
using ScoreShape = std::array<int64_t, 4>;

struct SavedCall {
  const Op* op = nullptr;
  Params params;  ///< With `cu_seqlens`, if it is packed.
  std::optional<DType> dtype;
  /// By their names in a case, in the shapes that the op's importer gives them.
  std::map<std::string, Array, std::less<>> tensors;

  ScoreShape scores{};  ///< Of an op that takes masks. If packed, [1,H,Tq,Tk].
  std::vector<SavedMask> masks;
  MaskStack stack;  ///< A layer for each of `masks`.
  MaskStructure structure;
  std::vector<EmptyRun> empty_runs;

  std::vector<Remark> reading;  ///< How the input was read, for people.
  Names paths;                  ///< Of the files, as `reading` has them.

  bool packed() const { return !params.cu_seqlens_q.empty(); }
  /// Whether no tensor of data has to be made up.
  bool has_own_data() const {
    return std::ranges::all_of(op->inputs, [&](const Input& input) {
      return input.role != Role::data || tensors.contains(input.name);
    });
  }
};

/// Throws InputError, with the file or flag and the cause.
SavedCall read_saved_call(const Import& import, const Declaration& declaration);
/// Only the structure and the empty rows of a case, with the `reading` that tells of them.
SavedCall masks_of(const Case& c);

}  // namespace kernfuzz
