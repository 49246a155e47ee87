#include "properties/generate/draw_inputs.hpp"
#include <algorithm>
#include "core/cases/dims.hpp"
#include "core/cases/parameters.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

/// An empty tensor, if the target takes one, is empty along an independent axis.
std::map<std::string_view, int64_t> draw_sizes(Recipe& recipe, const Op* op) {
  constexpr int64_t kMostLength = 1 << 16;
  std::vector<SizeWish> wishes;
  Words independent;
  for (const AxisInfo& axis : op->axes) {
    wishes.push_back({axis.name, axis.usual_most > 0 ? axis.usual_most : kMostLength,
                      axis.is_independent ? 0.3 : 0});
    if (axis.is_independent) independent.push_back(axis.name);
  }
  const Shape drawn = recipe.sizes(wishes, 6, 18);
  std::map<std::string_view, int64_t> sizes;
  for (size_t i = 0; i < drawn.size(); ++i) sizes[wishes[i].axis] = drawn[i];
  if (!independent.empty() && recipe.use("zero_size", 0.01)) sizes[independent.front()] = 0;
  return sizes;
}

}  // namespace

Case draw_from_schema(Recipe& recipe) {
  Case c{recipe.declaration().op, recipe.dtype()};
  const std::map<std::string_view, int64_t> sizes = draw_sizes(recipe, c.op);
  for (const Input& input : c.op->inputs) {
    if (input.role != Role::data && !recipe.use(input.name, 0.4)) continue;
    Shape shape;
    for (const std::string_view axis : input.dims) shape.push_back(sizes.at(axis));
    Tensor& tensor = c.tensors[std::string(input.name)] = draw_input(recipe, c, input, shape);
    if (input.dtype.kind == DTypeRule::Kind::case_or_fp32 && recipe.use("mixed_dtypes", 0.2))
      convert(tensor, DType::fp32);
  }
  c.tensors["grad_out"] = draw_tensor(recipe, usual_dtype(c.op->outputs.front().dtype, c),
                                      out_shape(c), ordinary_range(c, "grad_out"), 0.3);
  for (const Parameter& parameter : c.op->parameters) {
    const bool is_feature = parameter.is_feature && !parameter.phrase.empty();
    if (can_draw(parameter) && (parameter.needs.empty() || c.has(parameter.needs)) &&
        (is_feature ? recipe.use(parameter.name, 0.3) : recipe.sometimes(0.3)))
      draw_parameter(recipe, parameter, c);
  }
  return c;
}

Exponents ordinary_range(const Case& c, std::string_view tensor) {
  const auto own = hooks_or_none(c.op->generator).ordinary_range;
  return own != nullptr ? own(c, tensor) : Exponents{-8, 4};
}

Tensor draw_input(Recipe& recipe, const Case& c, const Input& input, const Shape& shape,
                  bool as_matrices) {
  if (input.role == Role::mask) {
    if (element_count(shape) == 0) return filled(DType::boolean, shape, 1);
    const int64_t rows = as_matrices ? shape[shape.size() - 2] : 1;
    return {DType::boolean, shape,
            draw_mask(recipe, element_count(shape) / rows / shape.back(), rows, shape.back())};
  }
  const Exponents range = ordinary_range(c, input.name);
  Tensor tensor = draw_tensor(recipe, usual_dtype(input.dtype, c), shape, range, 0.3);
  if (input.content != Content::slopes) return tensor;
  for (float& slope : tensor.values)
    slope = saturate(tensor.dtype, recipe.magnitude(range.least, range.most));
  return tensor;
}

Tensor draw_optional(Recipe& recipe, const Case& c, const Input& input) {
  const auto own = hooks_or_none(c.op->generator).draw_optional;
  return own != nullptr ? own(recipe, c, input)
                        : draw_input(recipe, c, input, shape_of_dims(c, input.dims));
}

bool can_draw(const Parameter& parameter) {
  return parameter.draw != nullptr || !parameter.interesting.empty() || has_type<bool>(parameter) ||
         has_type<Causal>(parameter) || !parameter.choices.empty();
}

void draw_parameter(Recipe& recipe, const Parameter& parameter, Case& c) {
  if (parameter.draw != nullptr) {
    parameter.draw(recipe, c);
  } else if (const auto* causal = std::get_if<Causal Params::*>(&parameter.field)) {
    c.params.** causal = static_cast<Causal>(recipe.between(0, std::ssize(kCausalNames) - 1));
  } else if (!parameter.choices.empty()) {
    set_number(parameter, c.params,
               static_cast<double>(recipe.between(0, std::ssize(parameter.choices) - 1)));
  } else if (const auto* flag = std::get_if<bool Params::*>(&parameter.field)) {
    c.params.** flag = !(c.params.**flag);
  } else {
    set_number(parameter, c.params, recipe.one_of(parameter.interesting));
  }
}

}  // namespace kernfuzz
