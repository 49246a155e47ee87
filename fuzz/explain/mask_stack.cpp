#include "fuzz/explain/mask_stack.hpp"
#include <algorithm>

namespace kernfuzz {

const uint8_t* MaskLayer::row(int64_t batch, int64_t head, int64_t query) const {
  const auto at = [&](size_t dim, int64_t index) { return shape[dim] == 1 ? 0 : index; };
  return allowed.data() +
         ((at(0, batch) * shape[1] + at(1, head)) * shape[2] + at(2, query)) * shape[3];
}

int64_t MaskStack::extent(size_t dim) const {
  int64_t size = 1;
  for (const MaskLayer& layer : layers) size = std::max(size, layer.shape[dim]);
  return size;
}

void MaskStack::read_row(int64_t batch, int64_t head, int64_t query, Flags& row) const {
  row.assign(keys, 1);
  for (const MaskLayer& layer : layers) {
    std::transform(row.begin(), row.end(), layer.row(batch, head, query), row.begin(),
                   std::bit_and<uint8_t>());
  }
}

void MaskStack::add_band(std::string name, Window window, const Indices& diagonals) {
  const auto allows = [&](auto b, auto, auto i, auto key) {
    const int64_t ahead = key - i - diagonals[b];
    return (window.left < 0 || -ahead <= window.left) &&
           (window.right < 0 || ahead <= window.right);
  };
  layers.push_back(make_layer(std::move(name), {std::ssize(diagonals), 1, queries, keys}, allows));
}

}  // namespace kernfuzz
