// The masks on the scores of one call, kept apart, at a byte for each entry.
#pragma once

#include <string>
#include <vector>
#include "core/cases/axes.hpp"
#include "core/cases/rows.hpp"

namespace kernfuzz {

/// Each is 0 or 1.
using Flags = std::vector<uint8_t>;

struct MaskLayer {
  std::string name;  ///< For people.
  Shape shape;       ///< [B,H,Lq,Lk]. Any of the first three may be 1, to broadcast.
  Flags allowed;

  const uint8_t* row(int64_t batch, int64_t head, int64_t query) const;
};

/// A query sees the keys that every layer allows.
struct MaskStack {
  int64_t queries = 0;
  int64_t keys = 0;
  std::vector<MaskLayer> layers;

  /// The greatest size that a layer has along dimension 0 or 1.
  int64_t extent(size_t dim) const;
  void read_row(int64_t batch, int64_t head, int64_t query, Flags& row) const;
  /// Adds a layer that allows `window` around a diagonal. `diagonals` has the first query's own
  /// key, for each batch entry or once for all.
  void add_band(std::string name, Window window, const Indices& diagonals);
};

/// A layer of this shape, from `allows(batch, head, query, key)`.
template <typename Allows>
MaskLayer make_layer(std::string name, const Shape& shape, Allows allows) {
  MaskLayer layer{std::move(name), shape, Flags(element_count(shape))};
  uint8_t* next = layer.allowed.data();
  for (int64_t row = 0; row < shape[0] * shape[1] * shape[2]; ++row) {
    const int64_t matrix = row / shape[2];
    for (int64_t key = 0; key < shape[3]; ++key)
      *next++ = allows(matrix / shape[1], matrix % shape[1], row % shape[2], key) ? 1 : 0;
  }
  return layer;
}

}  // namespace kernfuzz
