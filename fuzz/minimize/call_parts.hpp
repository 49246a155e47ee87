// A saved call is run a part at a time, since the whole may not fit in memory.
#pragma once

#include "fuzz/minimize/array_views.hpp"
#include "fuzz/minimize/saved_call.hpp"
#include "properties/declare/domain.hpp"
#include "properties/generate/draw.hpp"

namespace kernfuzz {

struct CallPart {
  Stretch batch;  ///< Or segments.
  Stretch heads;
  Stretch rows;         ///< Queries, or rows of `x` within each batch entry. Not used if packed.
  std::string name;     ///< Empty for the whole.
  int64_t batches = 1;  ///< How many batch entries `x` has in all.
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

CallParts parts_of(const SavedCall& call);

/// The choices that a saved call leaves open.
struct Guess {
  DType dtype;
  double hard = 0;  ///< The chance that a made-up tensor has values of a hard kind.
  int64_t head_dim = 8;
  int64_t spare_tokens = 0;
  bool restated = false;    ///< Causal masking and padding are told to the target as such.
  bool as_boolean = false;  ///< A finite mask value is taken for a true mask.
};

/// Throws InputError if the saved tensors do not make a case.
Case case_of(const Domain& domain, const SavedCall& call, const CallPart& part, const Guess& guess,
             Recipe& recipe);

}  // namespace kernfuzz
