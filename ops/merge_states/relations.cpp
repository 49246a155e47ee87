// Which parts reach which results, and the ways to get a call of merge_states wrong.
#include "properties/relations.hpp"
#include "ops/merge_states/hooks.hpp"
#include "ops/shared/quantize.hpp"
#include "properties/check/variants.hpp"

namespace kernfuzz {
namespace {

int64_t head_dim_of(const Case& c) { return c.at("parts").shape.back(); }

std::vector<ValuesInUse> parts_in_use(const Case& c) {
  return {{"parts", live_parts(c), static_cast<size_t>(head_dim_of(c))}};
}

// A kernel may skip a part whose weight is 0, so this takes the heaviest of the last row with any.
std::optional<Dependence> heaviest_part(const Case& c) {
  if (!can_give_nan(c)) return std::nullopt;
  const Rows rows = split_rows(c);
  const std::vector<float>& part_lse = c.at("part_lse").values;
  for (int64_t row = rows.count - 1; row >= 0; --row) {
    const int64_t split = std::ranges::max(index_range(0, rows.width), {},
                                           [&](int64_t s) { return part_lse[rows.at(row, s)]; });
    if (part_lse[rows.at(row, split)] != -INFINITY)
      return Dependence{rows.at(row, split) * head_dim_of(c), row * head_dim_of(c)};
  }
  return std::nullopt;
}

void add_merge_mistakes(const Case& c, std::vector<Case>& calls) {
  for (const size_t dim : {0, 1, 2}) add_resized(calls, c, "part_lse", dim);
  add_scale_mistakes(c, calls);
}

Indices undefined_in_empty_rows(const Case& c, const Output& output,
                                const Conventions& conventions) {
  if (output.is_lse) return rows_with_no_part(c);
  Indices elements;
  for (const int64_t row :
       conventions.empty_row == EmptyRow::undefined ? rows_with_no_part(c) : Indices{}) {
    for (int64_t d = 0; d < head_dim_of(c); ++d) elements.push_back(row * head_dim_of(c) + d);
  }
  return elements;
}

}  // namespace

const Relations* merge_relations() {
  static const Relations hooks{.values_in_use = parts_in_use,
                               .dependence = heaviest_part,
                               .mistakes = add_merge_mistakes,
                               .undefined = undefined_in_empty_rows};
  return &hooks;
}

}  // namespace kernfuzz
