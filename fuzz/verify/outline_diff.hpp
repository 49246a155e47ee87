// What differs between two versions of a file, by statements, so that layout does not count.
#pragma once

#include "fuzz/verify/outline.hpp"

namespace kernfuzz {

/// It points into the outlines.
struct Hunk {
  std::span<const SourceStatement> removed;
  std::span<const SourceStatement> added;
};

std::vector<Hunk> hunks_between(const Outline& before, const Outline& after);
/// Whether half of the device code of the shorter is in the other too.
bool have_most_in_common(const Outline& before, const Outline& after);

/// The outermost function that a statement is part of; 0 if there is none.
size_t outer_function_of(const Outline& outline, const SourceStatement& statement);
/// The statements of each such function, joined.
std::map<size_t, std::string> function_texts_in(const Outline& outline);

}  // namespace kernfuzz
