#include "explain/mask_stack.hpp"

#include "oracles/oracle.hpp"

namespace kernfuzz {
namespace {

void add_band_layers(const Case& c, const AttentionMask& mask, std::span<const Sequence> sequences,
                     MaskStack& stack) {
  const Params& p = c.params;
  const int64_t batch = p.seqused_k.empty() ? 1 : std::ssize(sequences);
  const Shape shape{batch, 1, stack.queries, stack.keys};
  const auto ahead = [&](int64_t b, int64_t i, int64_t key) {
    return key - mask.diagonal({sequences[b], 0, i});
  };
  if (p.causal != Causal::none) {
    stack.layers.push_back(make_layer("causal masking", shape, [&](auto b, auto, auto i, auto key) {
      return ahead(b, i, key) <= 0;
    }));
  }
  if (p.window != Window{}) {
    stack.layers.push_back(make_layer("the window", shape, [&](auto b, auto, auto i, auto key) {
      return (p.window.left < 0 || -ahead(b, i, key) <= p.window.left) &&
             (p.window.right < 0 || ahead(b, i, key) <= p.window.right);
    }));
  }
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
