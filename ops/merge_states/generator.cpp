// How a case of merge_states is generated, and the conditions on it.
#include <algorithm>
#include "ops/merge_states/hooks.hpp"
#include "ops/shared/quantize.hpp"
#include "properties/generate/draw_inputs.hpp"

namespace kernfuzz {
namespace {

Exponents merge_range(const Case& c, std::string_view name) {
  const int room = c.dtype == DType::fp16 ? 5 : 16;
  if (name == "part_lse") return {-4, 8};
  if (name == "given_scale") return {-12, 2};
  return {-2 * room, name == "parts" ? room : room / 2};
}

// Splits are empty as keys are masked: past the end of a short sequence, or outside a window.
void draw_empty_parts(Recipe& recipe, Tensor& part_lse) {
  const Rows rows = split_rows(part_lse.shape);
  const float empty = recipe.chance(0.9) ? -INFINITY : draw_mask_value(recipe, DType::fp32);
  const std::vector<float> live = draw_mask(recipe, 1, rows.count, rows.width);
  for (int64_t row = 0; row < rows.count; ++row) {
    const auto first = live.begin() + row * rows.width;
    // A finite number says that a part is empty only beside a part that is not.
    if (std::isfinite(empty) && std::count(first, first + rows.width, 1.0F) == 0) continue;
    for (int64_t split = 0; split < rows.width; ++split) {
      if (first[split] == 0) part_lse.values[rows.at(row, split)] = empty;
    }
  }
}

Case draw_merge(Recipe& recipe) {
  Case c = draw_from_schema(recipe);
  // The weights come from how the LSEs of one row differ, so patterns run along the splits.
  Tensor& part_lse = c.at("part_lse");
  part_lse = draw_rows(recipe, DType::fp32, part_lse.shape, split_rows(c),
                       merge_range(c, "part_lse"), 0.5);
  if (recipe.sometimes(0.45)) draw_empty_parts(recipe, part_lse);
  return c;
}

/// The rows whose first part is empty, and another is not.
Indices rows_that_start_empty(const Case& c) {
  const std::vector<bool> live = live_parts(c);
  const Indices empty = rows_with_no_part(c);
  Indices rows = index_range(0, split_rows(c).count);
  std::erase_if(rows,
                [&](int64_t row) { return live[row] || std::ranges::binary_search(empty, row); });
  return rows;
}

/// It holds if `find` gives any row, and is removed by making the first part of each live.
Condition first_part_condition(std::string name, std::string phrase, Kind kind,
                               Indices (*find)(const Case&)) {
  return {std::move(name), std::move(phrase), kind,
          [find](const Case& c) { return !find(c).empty(); },
          [find](Case& c) {
            for (const int64_t row : find(c)) c.at("part_lse").values[row] = 0;
          }};
}

Conditions merge_conditions(const Op* /*op*/) {
  Conditions conditions{
      first_part_condition("empty_row", "a row whose every part is empty", Kind::structure,
                           rows_with_no_part),
      first_part_condition("first_part_empty", "a row whose first part is empty", Kind::values,
                           rows_that_start_empty),
      {"empty_part", "a part with an LSE of -inf", Kind::structure,
       [](const Case& c) { return contains(c.at("part_lse").values, -INFINITY); },
       [](Case& c) { std::ranges::replace(c.at("part_lse").values, -INFINITY, 0.0F); }}};
  conditions[1].incidental = true;  // or a live first split could never be cut
  std::ranges::move(given_scale_conditions(), std::back_inserter(conditions));
  return conditions;
}

}  // namespace

std::vector<bool> live_parts(const Case& c) {
  std::vector<bool> live;
  for (const float lse : c.at("part_lse").values) live.push_back(lse != -INFINITY);
  return live;
}

Indices rows_with_no_part(const Case& c) {
  const Rows rows = split_rows(c);
  const std::vector<float>& part_lse = c.at("part_lse").values;
  Indices empty;
  for (int64_t row = 0; row < rows.count; ++row) {
    int64_t split = 0;
    while (split < rows.width && part_lse[rows.at(row, split)] == -INFINITY) ++split;
    if (split == rows.width) empty.push_back(row);
  }
  return empty;
}

void draw_quantized_merge(Recipe& recipe, Case& c) {
  draw_given_quantize(recipe, peak(c.at("parts")), c);
}

const Generator* merge_generator() {
  static const Generator hooks{
      .draw = draw_merge, .conditions = merge_conditions, .ordinary_range = merge_range};
  return &hooks;
}

}  // namespace kernfuzz
