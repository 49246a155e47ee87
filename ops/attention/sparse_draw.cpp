// How chunks, block masks and the diagonal are generated and mutated.
#include <algorithm>

#include "ops/attention/sparse.hpp"
#include "properties/generate/draw_values.hpp"
#include "properties/generate/mutate_steps.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kMostBlocks = 1 << 22;

/// Usually one that cuts the length in several pieces, and sometimes one just past it.
int64_t draw_piece(Recipe& recipe, int64_t length) {
  return recipe.length(recipe.chance(0.8) ? length / 2 + 1 : length + 2);
}

void draw_chunk(Recipe& recipe, Case& c) {
  int64_t longest = 1;
  const AttentionMask mask(c);
  for (const Sequence& s : mask.sequences()) longest = std::max(longest, s.keys);
  c.params.chunk = draw_piece(recipe, longest);
}

int64_t draw_block_size(Recipe& recipe, std::string_view axis, int64_t length, int64_t like) {
  const SizeRule rule = recipe.declaration().size_rule(axis);
  if (like > 0 && rule.allows(like) && recipe.chance(0.5)) return like;
  if (!rule.values.empty()) return recipe.one_of(rule.values);
  return rule.snap(draw_piece(recipe, std::min<int64_t>(length, 512)));
}

// A kernel walks a list of each row's live blocks, so its edges are lists that are empty, that have
// one block, and that lack the first or the last.
void thin_out(Recipe& recipe, Tensor& blocks) {
  const int64_t columns = blocks.shape[3];
  const double share = recipe.one_of({0.2, 0.5, 0.8});
  const double empty = recipe.one_of({0.0, 0.0, 0.3});
  for (auto row = blocks.values.begin(); row != blocks.values.end(); row += columns) {
    if (recipe.chance(empty)) continue;
    std::generate_n(row, columns, [&] { return recipe.chance(share) ? 1.0F : 0.0F; });
    row[recipe.between(0, columns - 1)] = 1;
  }
}

void draw_block_mask(Recipe& recipe, Case& c) {
  if (is_ragged(c)) return;
  const AttentionShape s = attention_shape(c);
  Params& p = c.params;
  p.block_rows = draw_block_size(recipe, "block_rows", s.queries, 0);
  p.block_columns = draw_block_size(recipe, "block_columns", s.keys, p.block_rows);
  Shape shape{1, 1, blocks_in(s.queries, p.block_rows), blocks_in(s.keys, p.block_columns)};
  if (recipe.use("batched_mask", 0.6) &&
      element_count(shape) * s.sequences * s.heads <= kMostBlocks) {
    shape[0] = recipe.chance(0.7) ? s.sequences : 1;
    shape[1] = recipe.chance(0.7) ? s.heads : 1;
  }
  Tensor& blocks = c.tensors["block_mask"] = filled(DType::boolean, shape, 0);
  if (blocks.values.empty()) return;
  if (recipe.chance(0.6)) return thin_out(recipe, blocks);
  blocks.values = draw_mask(recipe, shape[0] * shape[1], shape[2], shape[3]);
}

}  // namespace

void draw_sparse_masks(Recipe& recipe, Case& c) {
  if (recipe.use("chunk", 0.3)) draw_chunk(recipe, c);
  if (recipe.use("block_mask", 0.4)) draw_block_mask(recipe, c);
  const bool is_required = contains(recipe.declaration().required, "diagonal");
  if ((is_required || has_free_diagonal(c)) && recipe.use("diagonal", 0.6))
    c.params.diagonal = kBottomRight;
}

bool mutate_sparse_masks(Recipe& recipe, Case& c) {
  Params& p = c.params;
  if (recipe.use("chunk", 0.3)) {
    if (p.chunk == 0) draw_chunk(recipe, c);
    p.chunk = moved_within(recipe, p.chunk, 1, std::max(p.chunk, attention_shape(c).keys + 1));
  } else if (recipe.use("block_mask", 0.3)) {
    draw_block_mask(recipe, c);
  } else if (recipe.use("diagonal", 0.2)) {
    p.diagonal = kBottomRight - p.diagonal;
  } else {
    return false;
  }
  return true;
}

}  // namespace kernfuzz
