// The cases that might show what went wrong in a saved call.
#pragma once

#include <functional>

#include "core/cases/check.hpp"
#include "fuzz/minimize/saved_call.hpp"
#include "properties/declare/domain.hpp"

namespace kernfuzz {

struct Attempt {
  Case c;
  std::string origin;  ///< Which part of the input it is, and what was made up.
  Checks properties;
  /// Its values are the user's own, so it counts even if it is extreme.
  bool given = false;
  /// It was made unusual in ways of its own, so it counts only if its failure needs the masks.
  bool must_need_masks = false;
  /// Other attempts have all its parts, so nothing goes untested if the target declares that it
  /// takes no such call.
  bool repeats_parts = false;
};

/// A fixed sequence, with the likeliest and cheapest attempts first.
struct Attempts {
  int64_t count = 0;
  std::function<Attempt(int64_t)> at;
  /// This many at the start are the input, or its parts. The others are variants of it.
  int64_t faithful = 0;
  Names left_out;       ///< For people: what of the input no attempt has.
  bool all_run = true;  ///< Each of the user's own values is in some attempt.
  Names real_tensors;   ///< Those of an attempt that hold the user's own values.
};

/// Single batch entries and heads come before the whole. What the call lacks is first plain, and
/// then drawn at random, `variants` times. Both arguments must outlive the result.
Attempts attempts_of(const Domain& domain, const SavedCall& call, uint64_t seed, int64_t variants);
/// `c` must outlive the result.
Attempts attempts_of(const Case& c);

}  // namespace kernfuzz
