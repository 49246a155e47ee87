// The shapes of a block mask, and how it follows a change of sizes.
#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "core/cases/schema.hpp"
#include "ops/attention/sparse.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kRows = 2;
constexpr size_t kColumns = 3;

int64_t& block_size(Case& c, size_t dim) {
  return dim == kRows ? c.params.block_rows : c.params.block_columns;
}

/// Keeps these offsets within every block, so that the mask itself stays as it is.
template <size_t kDim>
void resize_blocks(Case& c, const Indices& offsets) {
  const AttentionShape s = attention_shape(c);
  const int64_t length = kDim == kRows ? s.queries : s.keys;
  Indices kept;
  for (int64_t first = 0; first < length; first += block_size(c, kDim)) {
    for (size_t i = 0; i < offsets.size(); ++i) {
      // The last block may be short, and must not vanish.
      if (i == 0 || first + offsets[i] < length)
        kept.push_back(std::min(first + offsets[i], length - 1));
    }
  }
  Tensor blocks = std::move(c.tensors.extract("block_mask").mapped());
  c = keep(c, kDim == kRows ? "queries" : "keys", kept);
  c.tensors["block_mask"] = std::move(blocks);
  block_size(c, kDim) = std::ssize(offsets);
}

}  // namespace

void check_sparse_masks(const Case& c, const AttentionShape& s) {
  const Params& p = c.params;
  if (p.chunk < 0 || p.chunk > kMaxElements)
    reject("params.chunk", "is {}; it must be a count of keys, or 0 for no chunks", p.chunk);
  if (p.diagonal == kBottomRight && p.causal == Causal::top_left)
    reject("params.diagonal", "is bottom_right, but the causal mask is top_left");
  if (!c.has("block_mask")) {
    if (p.block_rows != 0 || p.block_columns != 0)
      reject("params", "block_rows and block_columns need the tensor block_mask");
    return;
  }
  if (is_ragged(c)) reject("tensors.block_mask", "packed and paged attention do not take it");
  const auto [least, most] = std::minmax(p.block_rows, p.block_columns);
  if (least < 1 || most > kMaxElements)
    reject("params", "block_mask needs block_rows and block_columns, each from 1 to {}",
           kMaxElements);
  const Shape& shape = c.at("block_mask").shape;
  const Shape whole{s.sequences, s.heads, blocks_in(s.queries, p.block_rows),
                    blocks_in(s.keys, p.block_columns)};
  if (shape.size() != 4 || shape[kRows] != whole[kRows] || shape[kColumns] != whole[kColumns]) {
    reject(
        "tensors.block_mask",
        "shape is {}, but must be {}, with an entry for each block; its first two sizes may be 1",
        shape, whole);
  }
  expect_broadcast(c, "block_mask", whole);
}

void add_block_axes(const Case& c, std::vector<Axis>& axes) {
  if (!c.has("block_mask")) return;
  add_uses(axes[0], c, {"block_mask"}, 0, 4);
  add_uses(axes[1], c, {"block_mask"}, 1, 4, 1, axes[2].size);
  add_uses(axes[2], c, {"block_mask"}, 1, 4, axes[1].size);
  // An empty axis is filled in through its uses. Otherwise `resample_blocks` follows it.
  for (const size_t dim : {kRows, kColumns}) {
    if (axes[dim + 1].size == 0) add_uses(axes[dim + 1], c, {"block_mask"}, dim, 4);
  }
  axes.push_back({"block_rows", c.params.block_rows, {}, resize_blocks<kRows>});
  axes.push_back({"block_columns", c.params.block_columns, {}, resize_blocks<kColumns>});
}

void resample_blocks(Case& c, size_t dim, const Indices& kept) {
  if (!c.has("block_mask")) return;
  const int64_t size = block_size(c, dim);
  Indices blocks;
  for (int64_t first = 0; first < std::ssize(kept); first += size)
    blocks.push_back(kept[first] / size);
  c.at("block_mask") = take(c.at("block_mask"), dim, blocks);
}

void add_sparse_simplifications(const Case& c, std::vector<Change>& changes) {
  const Params& p = c.params;
  for (const int64_t chunk : {int64_t{1}, int64_t{2}, p.chunk / 2, p.chunk - 1}) {
    if (chunk > 0 && chunk < p.chunk)
      changes.emplace_back([=](Case& e) { e.params.chunk = chunk; });
  }
  // Both sides at once, for a target that takes only equal lengths.
  for (const int64_t size : {int64_t{1}, int64_t{2}, p.block_rows / 2}) {
    if (size < 1 || size >= p.block_rows || p.block_rows != p.block_columns) continue;
    changes.emplace_back([offsets = index_range(0, size)](Case& e) {
      resize_blocks<kRows>(e, offsets);
      resize_blocks<kColumns>(e, offsets);
    });
  }
}

}  // namespace kernfuzz
