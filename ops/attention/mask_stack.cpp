// The masks of an attention case as layers, and what they say of its empty rows.
#include <fmt/format.h>
#include "fuzz/explain/empty_rows.hpp"
#include "ops/attention/hooks.hpp"
#include "ops/attention/sparse.hpp"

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
  add_sparse_layers(c, diagonals, stack);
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

/// The part of a ragged mask that one sequence uses.
Tensor corner_of(Tensor tensor, const Sequence& sequence) {
  tensor.strides.clear();
  tensor.shape.insert(tensor.shape.begin(), 4 - tensor.shape.size(), 1);
  if (tensor.shape[0] > 1) tensor = take(tensor, 0, Indices{sequence.index});
  return tensor.shape[2] > 1 ? take(tensor, 2, index_range(0, sequence.queries)) : tensor;
}

std::string empty_text(const Case& c) {
  if (!is_small_enough_to_stack(c)) return "";
  const std::vector<Query> rows = empty_rows(AttentionMask(c));
  if (rows.empty()) return "";
  const int64_t sequence = rows.front().sequence.index;
  const MaskStack stack = stack_of(c, sequence);
  const MaskStructure structure = find_structure(stack);
  return empty_runs_text(
      find_empty_runs(stack, structure), structure,
      is_ragged(c) ? fmt::format("{} {}", is_packed(c) ? "segment" : "batch", sequence) : "");
}

}  // namespace

bool is_small_enough_to_stack(const Case& c) {
  const AttentionShape s = attention_shape(c);
  int64_t copies = c.params.seqused_k.empty() || s.packed ? 1 : s.sequences;
  if (const Tensor* blocks = c.find("block_mask")) copies += blocks->shape[0] * blocks->shape[1];
  return static_cast<double>(copies * s.queries) * static_cast<double>(s.keys) <= 0x1p28;
}

MaskStack stack_of(const Case& c, int64_t sequence) {
  const AttentionMask mask(c);
  std::span<const Sequence> sequences = mask.sequences();
  if (sequences.empty()) return {};
  MaskStack stack{mask.shape().queries, mask.shape().keys};
  if (is_ragged(c)) {
    sequences = sequences.subspan(sequence, 1);
    stack = {sequences[0].queries, sequences[0].keys};
  }
  add_band_layers(c, mask, sequences, stack);
  for (const char* name : {"key_mask", "mask", "bias"}) {
    if (!c.has(name)) continue;
    stack.layers.push_back(layer_of(
        name, is_ragged(c) ? corner_of(c.at(name), sequences[0]) : c.at(name), stack.keys));
  }
  return stack;
}

std::vector<Remark> attention_mask_remarks(const Case& c, const Case* original) {
  std::vector<Remark> remarks;
  const bool dense =
      original != nullptr && !is_ragged(*original) && is_small_enough_to_stack(*original);
  if (const MaskStack stack = dense ? stack_of(*original) : MaskStack{}; !stack.layers.empty())
    remarks.push_back({"original", structure_text(find_structure(stack))});
  // Whether a row is padding shows only beside the other rows.
  const std::string own = empty_text(c);
  const std::string before = !own.empty() && original != nullptr ? empty_text(*original) : "";
  if (!own.empty())
    remarks.push_back({"empty", before.empty() ? own : "before shrinking, " + before});
  return remarks;
}

}  // namespace kernfuzz
