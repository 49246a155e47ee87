#include <algorithm>

#include "core/cases/axes.hpp"
#include "core/cases/schema.hpp"
#include "properties/generate/draw_call.hpp"
#include "properties/generate/draw_inputs.hpp"

namespace kernfuzz {
namespace {

// A permuted view, a slice of a larger tensor, or both.
Shape draw_strides(Draw& draw, const Shape& shape, bool inner) {
  const int64_t rank = std::ssize(shape);
  Indices order = index_range(0, rank);  // outermost first
  const int64_t movable = inner ? rank : rank - 1;
  const bool permuted = movable > 1 && draw.chance(0.6);
  if (permuted) {
    // One dimension moves inward, as in a transpose, [B,L,H,D] storage or channels-last.
    const int64_t from = movable > 2 && draw.chance(0.6) ? 1 : draw.between(0, movable - 2);
    std::rotate(order.begin() + from, order.begin() + from + 1, order.begin() + movable);
  }
  const int64_t gap_at =
      permuted && draw.chance(0.7) ? -1 : draw.between(0, std::max<int64_t>(movable - 1, 0));
  Shape strides(rank);
  int64_t stride = 1;
  for (int64_t i = rank - 1; i >= 0; --i) {
    if (i == gap_at && i < movable) stride += draw.one_of<int64_t>({1, 3, 8, stride, 2 * stride});
    strides[order[i]] = stride;
    stride *= std::max<int64_t>(shape[order[i]], 1);
  }
  return strides;
}

// An expanded view, such as the gradient of a sum.
void broadcast(Tensor& tensor, size_t dim) {
  if (tensor.shape[dim] < 2) return;
  Shape stored = tensor.shape;
  stored[dim] = 1;
  tensor = take(tensor, dim, Indices(tensor.shape[dim], 0));
  tensor.strides = contiguous_strides(stored);
  tensor.strides[dim] = 0;
}

void draw_layouts(Recipe& recipe, Case& c) {
  const bool inner = recipe.use("inner_strides", 0.45);
  const bool alike = recipe.chance(0.4);
  const uint64_t shared_seed = recipe.bits();
  for (auto& [name, tensor] : c.tensors) {
    if (!alike && recipe.chance(0.5)) continue;
    const int64_t dims = std::ssize(tensor.shape) - (inner ? 0 : 1);
    if (dims > 0 && recipe.chance(0.06)) {
      broadcast(tensor, recipe.between(0, dims - 1));
      continue;
    }
    Draw draw{rc::Random(alike ? shared_seed : recipe.bits())};
    tensor.strides = draw_strides(draw, tensor.shape, inner);
    if (tensor.strides == contiguous_strides(tensor.shape)) tensor.strides.clear();
  }
}

// One tensor is a slice of one that has more elements than 32 bits can count.
void draw_huge_stride(Recipe& recipe, Case& c) {
  Tensor& tensor =
      std::next(c.tensors.begin(), recipe.between(0, std::ssize(c.tensors) - 1))->second;
  if (tensor.shape.size() < 2) return;
  const size_t dim = recipe.between(0, std::ssize(tensor.shape) - 2);
  if (tensor.shape[dim] < 2 || tensor.shape[dim] > 64) return;
  Shape slice = tensor.shape;
  slice[dim] = 1;
  tensor.strides = contiguous_strides(slice);
  const int64_t reach = int64_t{1} << recipe.between(31, 32);
  tensor.strides[dim] = (reach / (tensor.shape[dim] - 1) / 1024 + 1) * 1024;
}

void draw_gradients(Recipe& recipe, Case& c) {
  Names possible = recipe.declaration().gradients;
  std::erase_if(possible, [&](const std::string& name) { return !c.has(name); });
  if (possible.empty() || c.forward_only() ||
      (recipe.chance(0.12) && !contains(recipe.declaration().required, "backward"))) {
    drop_backward(c);
    c.call.inference = recipe.use("inference", 0.4);
  } else if (possible.size() > 1 && recipe.use("some_gradients", 0.12)) {
    do {
      possible.erase(possible.begin() + recipe.between(0, std::ssize(possible) - 1));
    } while (possible.size() > 1 && recipe.chance(0.5));
    c.call.gradients = possible;
  }
}

void draw_other_upstream_gradients(Recipe& recipe, Case& c) {
  for (const Output& output : std::span(c.op->outputs).subspan(1)) {
    const std::string name(output.gradient);
    if (name.empty() || c.forward_only() || c.has(name) || !has_output(c, output) ||
        !recipe.use(name, 0.8))
      continue;
    c.tensors[name] = draw_tensor(recipe, usual_dtype(output.dtype, c), output_shape(c, output),
                                  ordinary_range(c, name), 0.3);
  }
}

}  // namespace

void draw_call(Recipe& recipe, Case& c) {
  const Declaration& d = recipe.declaration();
  draw_gradients(recipe, c);
  draw_other_upstream_gradients(recipe, c);
  if (has_mask(c)) {
    const MaskEncoding encoding = recipe.one_of(d.conventions.mask);
    if (encoding != d.conventions.mask.front()) c.call.mask_encoding = encoding;
  }
  for (const auto& [option, values] : d.options) {
    const std::string value = recipe.one_of(values);
    if (value != values.front()) c.call.options[option] = value;
  }
  if (recipe.use("strides", 0.25)) draw_layouts(recipe, c);
  if (recipe.use("huge_strides", 0.06)) draw_huge_stride(recipe, c);
  if (!recipe.use("offsets", 0.1)) return;
  for (auto& [name, tensor] : c.tensors)
    tensor.offset = recipe.one_of<int64_t>({0, 0, 1, 2, 3, 4, 8});
}

}  // namespace kernfuzz
