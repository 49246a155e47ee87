#include "fuzz/explain/mask_stack.hpp"

#include "oracles/oracle.hpp"

namespace kernfuzz {
namespace {

void add_band_layers(const Case& c, const AttentionMask& mask, std::span<const Sequence> sequences,
                     MaskStack& stack) {
  const Params& p = c.params;
  const int64_t batch = p.seqused_k.empty() ? 1 : std::ssize(sequences);
  Indices diagonals;
  for (const Sequence& sequence : sequences.first(batch))
    diagonals.push_back(mask.diagonal({sequence, 0, 0}));
  if (p.causal != Causal::none) stack.add_band("causal masking", {.right = 0}, diagonals);
  if (p.window != Window{}) stack.add_band("the window", p.window, diagonals);
  if (!p.seqused_k.empty()) {
    stack.layers.push_back(
        make_layer("seqused_k", {batch, 1, 1, stack.keys},
                   [&](auto b, auto, auto, auto key) { return key < sequences[b].keys; }));
  }
}

MaskLayer layer_of(const std::string& name, const Tensor& tensor, int64_t keys) {
  Shape shape = tensor.shape;
  shape.insert(shape.begin() + (name == "key_mask" ? 1 : 0), 4 - shape.size(), 1);
  const Shape strides = broadcast_strides(shape, 4);
  shape[3] = keys;
  return make_layer(name, shape, [&](auto b, auto h, auto i, auto key) {
    const float value =
        tensor.values[b * strides[0] + h * strides[1] + i * strides[2] + key * strides[3]];
    return tensor.dtype == DType::boolean ? value != 0 : !(value <= -kMaskLike);
  });
}

}  // namespace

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

bool is_small_enough_to_stack(const Case& c) {
  const AttentionShape s = attention_shape(c);
  const int64_t copies = c.params.seqused_k.empty() || s.packed ? 1 : s.sequences;
  return static_cast<double>(copies * s.queries) * static_cast<double>(s.keys) <= 0x1p28;
}

MaskStack stack_of(const Case& c, int64_t sequence) {
  const AttentionMask mask(c);
  std::span<const Sequence> sequences = mask.sequences();
  if (sequences.empty()) return {};
  MaskStack stack{mask.shape().queries, mask.shape().keys};
  if (c.packed() || c.paged()) {
    sequences = sequences.subspan(sequence, 1);
    stack = {sequences[0].queries, sequences[0].keys};
  }
  add_band_layers(c, mask, sequences, stack);
  for (const char* name : {"key_mask", "mask", "bias"}) {
    if (c.has(name)) stack.layers.push_back(layer_of(name, c.at(name), stack.keys));
  }
  return stack;
}

}  // namespace kernfuzz
