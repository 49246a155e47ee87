// What the files of this op share. `op.cpp` puts them together.
#pragma once

#include "properties/generator.hpp"

namespace kernfuzz {

/// The entries of `part_lse` that are merged together: the splits of one token and head.
inline Rows split_rows(const Shape& part_lse) {
  const int64_t rows = part_lse[1] * part_lse[2];
  return {rows, part_lse[0], rows};
}
inline Rows split_rows(const Case& c) { return split_rows(c.at("part_lse").shape); }

/// For each entry of `part_lse`, whether its part saw any key.
std::vector<bool> live_parts(const Case& c);
/// The tokens and heads, as flat indices in `lse`, that have no live part.
Indices rows_with_no_part(const Case& c);

void draw_quantized_merge(Recipe& recipe, Case& c);

const Generator* merge_generator();
const Relations* merge_relations();
const Causes* merge_causes();

}  // namespace kernfuzz
