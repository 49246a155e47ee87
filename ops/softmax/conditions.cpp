// Conditions on a softmax case.
#include <algorithm>
#include "ops/shared/causal.hpp"
#include "ops/softmax/hooks.hpp"

namespace kernfuzz {
namespace {

Indices rows_with_no_logit(const Case& c) {
  const Rows rows = rows_of(c);
  const std::vector<bool> live = live_logits(c);
  Indices empty;
  for (int64_t row = 0; row < rows.count; ++row) {
    int64_t j = 0;
    while (j < rows.width && !live[rows.at(row, j)]) ++j;
    if (j == rows.width) empty.push_back(row);
  }
  return empty;
}

/// Queries less keys, if the case has a causal mask.
int64_t excess_queries(const Case& c) {
  const Shape& shape = c.at("x").shape;
  return c.params.causal == Causal::none ? 0 : shape[shape.size() - 2] - shape.back();
}

void make_square(Case& c) {
  const int64_t size = c.at("x").shape.back() + std::min<int64_t>(excess_queries(c), 0);
  c = resized(resized(c, "queries", size), "width", size);
}

void revive_last_logits(Case& c) {
  // Under a bottom-right mask, the first rows of a tall matrix have no entry to revive.
  if (c.params.causal == Causal::bottom_right && excess_queries(c) > 0) make_square(c);
  const Rows rows = rows_of(c);
  Tensor& x = c.at("x");
  for (const int64_t row : rows_with_no_logit(c)) {
    const int64_t i =
        rows.at(row, (c.params.causal == Causal::none ? rows.width : causal_keys(c, row)) - 1);
    if (x.values[i] == -INFINITY) x.values[i] = 0;
    const Shape index = unravel(i, x.shape);
    for (const char* name : {"mask", "bias"}) {
      if (!c.has(name)) continue;
      Tensor& tensor = c.at(name);
      const Shape strides = broadcast_strides(tensor.shape, index.size());
      int64_t entry = 0;
      for (size_t dim = 0; dim < index.size(); ++dim) entry += index[dim] * strides[dim];
      if (tensor.dtype == DType::boolean) tensor.values[entry] = 1;
      if (tensor.values[entry] == -INFINITY) tensor.values[entry] = 0;
    }
  }
}

// The same rows, as a matrix.
void move_axis_last(Case& c) {
  const Rows rows = rows_of(c);
  const Shape shape = c.at("x").shape;
  for (auto& [name, tensor] : c.tensors) {
    std::vector<float> full;
    for_each_position(
        shape, broadcast_strides(tensor.shape, shape.size()),
        [&full, &source = tensor](int64_t, int64_t i) { full.push_back(source.values[i]); });
    tensor = filled(tensor.dtype, {rows.count, rows.width}, 0);
    for (int64_t i = 0; i < std::ssize(full); ++i) {
      tensor.values[i] = full[rows.at(i / rows.width, i % rows.width)];
    }
  }
  c.params.axis = -1;
}

}  // namespace

Conditions softmax_conditions(const Op* /*op*/) {
  return {
      {"empty_row", "a row with every entry masked", Kind::structure,
       [](const Case& c) { return !rows_with_no_logit(c).empty(); }, revive_last_logits},
      {"infinite_logit", "a logit of -inf", Kind::structure,
       [](const Case& c) { return contains(c.at("x").values, -INFINITY); },
       [](Case& c) { std::ranges::replace(c.at("x").values, -INFINITY, 0.0F); }},
      {"mask"},
      alignment_condition(Causal::top_left),
      alignment_condition(Causal::bottom_right),
      causal_condition(),
      {.name = "unequal_lengths",
       .phrase = "a causal mask on matrices that are not square",
       .kind = Kind::limit,
       .holds = [](const Case& c) { return excess_queries(c) != 0; },
       .remove = make_square,
       .incidental = true},
      {"log"},
      {"axis", "an axis other than the last", Kind::feature,
       [](const Case& c) { return softmax_dim(c) + 1 != c.at("x").shape.size(); }, move_axis_last},
      offset_row(),
  };
}

}  // namespace kernfuzz
