// Chunks and block masks in a finding: as layers of its picture, and other ways to read them.
#include <algorithm>

#include "ops/attention/sparse.hpp"

namespace kernfuzz {
namespace {

void drop_partial_key_block(Case& c) {
  if (!c.has("block_mask") || attention_shape(c).keys % c.params.block_columns == 0) return;
  Tensor& blocks = c.at("block_mask");
  blocks.strides.clear();
  const int64_t columns = blocks.shape[3];
  for (int64_t i = columns - 1; i < std::ssize(blocks.values); i += columns) blocks.values[i] = 0;
}

Reading first_entry_for_all(size_t dim, std::string text) {
  return as_other_case("block_mask_shared", std::move(text), "", [dim](Case& c) {
    if (c.has("block_mask") && c.at("block_mask").shape[dim] > 1)
      c.at("block_mask") = take(c.at("block_mask"), dim, Indices{0});
  });
}

}  // namespace

void add_sparse_layers(const Case& c, const Indices& diagonals, MaskStack& stack) {
  const Params& p = c.params;
  if (p.chunk > 0) {
    stack.layers.push_back(
        make_layer("chunks", {std::ssize(diagonals), 1, stack.queries, stack.keys},
                   [&](auto b, auto, auto query, auto key) {
                     const KeyRange own = chunk_around(diagonals[b] + query, p.chunk);
                     return key >= own.first && key < own.last;
                   }));
  }
  const Tensor* blocks = c.find("block_mask");
  if (blocks == nullptr) return;
  const Shape& n = blocks->shape;
  stack.layers.push_back(
      make_layer("block_mask", {n[0], n[1], stack.queries, stack.keys},
                 [&](auto b, auto h, auto query, auto key) {
                   const int64_t row = (b * n[1] + h) * n[2] + query / p.block_rows;
                   return blocks->values[row * n[3] + key / p.block_columns] != 0;
                 }));
}

void add_block_readings(const Case& c, Readings& readings) {
  if (!c.has("block_mask")) return;
  readings.push_back(as_other_case("partial_block",
                                   "it skips the last block of keys unless that is whole",
                                   "Round the number of blocks up.", drop_partial_key_block));
  readings.push_back(first_entry_for_all(0, "every batch entry gets the first one's block mask"));
  readings.push_back(first_entry_for_all(1, "every head gets the first one's block mask"));
}

}  // namespace kernfuzz
