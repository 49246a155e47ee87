#include "ops/shared/saved_parts.hpp"

namespace kernfuzz {
namespace {

/// Replaces each entry of the case's bias by `combine(entry, that of other)`. The bias grows to the
/// shape that both broadcast to.
template <typename Combine>
void combine_with_bias(Case& c, const Tensor& other, Combine combine) {
  Tensor old = std::move(c.at("bias"));
  old.shape.insert(old.shape.begin(), 4 - old.shape.size(), 1);
  Shape shape(4);
  for (size_t dim = 0; dim < 4; ++dim) shape[dim] = std::max(old.shape[dim], other.shape[dim]);
  Tensor& bias = c.at("bias") = filled(old.dtype, shape, 0);
  for_each_position(shape, broadcast_strides(old.shape, 4),
                    [&](int64_t i, int64_t from) { bias.values[i] = old.values[from]; });
  for_each_position(shape, broadcast_strides(other.shape, 4), [&](int64_t i, int64_t from) {
    bias.values[i] = combine(bias.values[i], other.values[from]);
  });
}

}  // namespace

Array part_of_scores(const Array& array, const CallPart& part) {
  return sliced(sliced(sliced(array, 0, part.batch), 1, part.heads), 2, part.rows);
}

MaskStack split_masks(const SavedCall& call, const CallPart& part, bool as_boolean, Case& c) {
  MaskStack stack{part.rows.count, call.stack.keys};
  for (size_t i = 0; i < call.masks.size(); ++i) {
    const SavedMask& mask = call.masks[i];
    if (mask.values == MaskValues::bias || (mask.values == MaskValues::finite && !as_boolean)) {
      const Array view = part_of_scores(mask.array, part);
      add_to_bias(c, load_tensor(view, c.dtype, view.shape));
      continue;
    }
    const MaskLayer& layer = call.stack.layers[i];
    const auto size = [&](size_t dim, Stretch stretch) {
      return layer.shape[dim] == 1 ? 1 : stretch.count;
    };
    MaskLayer& cut = stack.layers.emplace_back(MaskLayer{
        layer.name, {size(0, part.batch), size(1, part.heads), size(2, part.rows), stack.keys}});
    for (int64_t m = 0; m < cut.shape[0] * cut.shape[1]; ++m) {
      const uint8_t* first = layer.row(part.batch.first + m / cut.shape[1],
                                       part.heads.first + m % cut.shape[1], part.rows.first);
      cut.allowed.insert(cut.allowed.end(), first, first + cut.shape[2] * stack.keys);
    }
  }
  return stack;
}

// Adding -inf would not do: it leaves +inf and NaN unmasked.
void mask_in_bias(Case& c, const Tensor& mask) {
  c.tensors.try_emplace("bias", filled(c.dtype, {1}, 0));
  combine_with_bias(c, mask,
                    [](float bias, float allowed) { return allowed != 0 ? bias : -INFINITY; });
}

void add_to_bias(Case& c, const Tensor& addend) {
  if (c.tensors.try_emplace("bias", addend).second) return;
  const DType dtype = c.at("bias").dtype;
  combine_with_bias(c, addend,
                    [&](double bias, double term) { return round_to(dtype, bias + term); });
}

Tensor joined_mask(const MaskStack& stack) {
  Tensor mask{DType::boolean, {stack.extent(0), stack.extent(1), stack.extent(2), stack.keys}};
  mask.values.reserve(element_count(mask.shape));
  Flags row;
  for (int64_t m = 0; m < mask.shape[0] * mask.shape[1]; ++m) {
    for (int64_t i = 0; i < mask.shape[2]; ++i) {
      stack.read_row(m / mask.shape[1], m % mask.shape[1], i, row);
      mask.values.insert(mask.values.end(), row.begin(), row.end());
    }
  }
  return mask;
}

}  // namespace kernfuzz
