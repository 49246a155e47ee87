// Makes a case of one part of a saved call.
#include "core/base/error.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/minimize/call_parts.hpp"
#include "fuzz/minimize/mask_forms.hpp"
#include "fuzz/minimize/packed_scaling.hpp"
#include "properties/generate/draw_ops.hpp"
#include "properties/generate/draw_values.hpp"

namespace kernfuzz {
namespace {

/// Only data must be in the case's dtype.
DType dtype_for(const Declaration& declaration, const Case& c, const std::string& name,
                const Array& array) {
  if (name == "alibi_slopes" || name == "sinks") return DType::fp32;
  const Input* input = find_input(c.op, name);
  const bool free =
      input != nullptr && input->role != Role::data && declaration.can("mixed_dtypes");
  return free && array.typed && array.element == Element::f32 ? DType::fp32 : c.dtype;
}

Array part_of_scores(const Array& array, const CallPart& part) {
  return sliced(sliced(sliced(array, 0, part.batch), 1, part.heads), 2, part.rows);
}

/// Puts the additive masks that are not plain -inf into the case's `bias`, and returns the others.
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

/// Some tokens of a [1,H,T,D] array, as [T,H,D].
Tensor load_tokens(const Array& array, DType dtype, const PackedSide& side) {
  Array view = transposed(array, 1, 2);
  view.shape.erase(view.shape.begin());
  view.strides.erase(view.strides.begin());
  if (side.tokens.size() == 1) return load_tensor(sliced(view, 0, side.tokens.front()), dtype);
  Tensor tensor{dtype, {side.count, view.shape[1], view.shape[2]}};
  const int64_t width = view.shape[1] * view.shape[2];
  for (const Stretch tokens : side.tokens) {
    const Tensor piece = load_tensor(view, dtype, {tokens.count * width}, tokens.first * width);
    tensor.values.insert(tensor.values.end(), piece.values.begin(), piece.values.end());
  }
  return tensor;
}

int64_t saved_size(const SavedCall& call, std::initializer_list<const char*> names, size_t dim,
                   int64_t otherwise) {
  for (const char* name : names) {
    if (call.tensors.contains(name)) return call.tensors.at(name).shape[dim];
  }
  return otherwise;
}

Case attention_inputs(const Declaration& d, const SavedCall& call, const CallPart& part,
                      const Guess& guess, Recipe& recipe) {
  Case c{Op::attention, guess.dtype, call.params};
  const int64_t all_kv_heads = saved_size(call, {"k", "v"}, 1, call.scores[1]);
  const int64_t group = call.scores[1] / all_kv_heads;
  const Stretch kv_heads{part.heads.first / group, std::max<int64_t>(part.heads.count / group, 1)};
  PackedSide queries{.count = part.rows.count};
  PackedSide keys{.count = call.scores[3]};
  if (c.packed()) {
    const std::pair totals(call.scores[2], call.scores[3]);
    std::tie(queries, keys) = scaled_segments(call.params, part.batch, part.tile,
                                              part.spare ? std::optional(totals) : std::nullopt);
    c.params.cu_seqlens_q = queries.ends;
    c.params.cu_seqlens_k = keys.ends;
  }
  const int64_t head_dim = saved_size(call, {"q", "k", "v", "grad_out"}, 3,
                                      d.size_rule("head_dim").snap(guess.head_dim));
  draw_attention_values(recipe,
                        {c.packed(), part.batch.count, part.heads.count, kv_heads.count,
                         queries.count + guess.spare_tokens, keys.count + guess.spare_tokens,
                         head_dim, saved_size(call, {"v", "grad_out"}, 3, head_dim)},
                        guess.hard, c);
  for (const auto& [name, array] : call.tensors) {
    const DType dtype = dtype_for(d, c, name, array);
    if (array.shape.size() != 4) {
      c.tensors[name] = load_tensor(sliced(array, 0, part.heads), dtype);
      continue;
    }
    const bool of_keys = name == "k" || name == "v";
    const Array view = sliced(array, 1, of_keys ? kv_heads : part.heads);
    const Stretch rows = of_keys ? Stretch{0, keys.count} : part.rows;
    c.tensors[name] = c.packed() ? load_tokens(view, dtype, of_keys ? keys : queries)
                                 : load_tensor(sliced(sliced(view, 2, rows), 0, part.batch), dtype);
  }
  return c;
}

void drop_strides_unless_taken(const Declaration& declaration, Case& c) {
  for (auto& [name, tensor] : c.tensors) {
    const bool inner = !tensor.strides.empty() && tensor.strides.back() != 1;
    if (!declaration.can(inner ? "inner_strides" : "strides")) tensor.strides.clear();
  }
}

Case attention_case(const Domain& domain, const SavedCall& call, const CallPart& part,
                    const Guess& guess, Recipe& recipe) {
  const Declaration& d = domain.declaration();
  Case c = attention_inputs(d, call, part, guess, recipe);
  drop_strides_unless_taken(d, c);
  if (c.packed() && !d.can("packed") && part.batch.count == 1)
    domain.condition("packed")->remove(c);
  if (call.masks.empty()) return c;
  const MaskStack stack = split_masks(call, part, guess.as_boolean || !d.can("bias"), c);
  if (stack.layers.empty()) return c;
  const bool additive = std::ranges::any_of(
      call.masks, [](const SavedMask& mask) { return mask.values != MaskValues::boolean; });
  if (additive && contains(std::span(d.conventions.mask).subspan(1), MaskEncoding::additive))
    c.call.mask_encoding = MaskEncoding::additive;
  std::optional<Case> apart;
  if (!guess.restated) apart = with_masks_apart(d, c, stack);
  if (apart && domain.admits(*apart)) return std::move(*apart);
  if (std::optional<Case> restated = with_masks_restated(domain, c, stack))
    return std::move(*restated);
  return apart ? std::move(*apart) : with_masks_apart(d, c, stack);
}

Case masked_softmax_case(const Declaration& d, const SavedCall& call, const CallPart& part,
                         const Guess& guess, Recipe& recipe) {
  Case c{Op::softmax, guess.dtype, call.params};
  const Shape shape{part.batch.count, part.heads.count, part.rows.count, call.scores[3]};
  for (const char* name : {"x", "grad_out"}) {
    c.tensors[name] = call.tensors.contains(name)
                          ? load_tensor(part_of_scores(call.tensors.at(name), part), c.dtype, shape)
                          : draw_tensor(recipe, c.dtype, shape, {-8, 8}, guess.hard);
  }
  const MaskStack stack = split_masks(call, part, guess.as_boolean, c);
  if (!stack.layers.empty()) {
    Tensor mask = joined_mask(stack);
    if (d.can("mask")) {
      c.tensors["mask"] = std::move(mask);
    } else {
      mask.dtype = c.dtype;
      for (float& value : mask.values) value = value != 0 ? 0 : -INFINITY;
      add_to_bias(c, mask);
    }
  }
  if (!c.has("bias")) return c;
  const Tensor bias = c.at("bias");
  add_to_bias(c, c.at("x"));
  c.at("x") = std::move(c.tensors.extract("bias").mapped());
  // Adding -inf to a NaN does not mask it.
  for_each_position(shape, broadcast_strides(bias.shape, 4), [&](int64_t i, int64_t from) {
    if (bias.values[from] == -INFINITY) c.at("x").values[i] = -INFINITY;
  });
  return c;
}

Case row_case(const Declaration& d, const SavedCall& call, const CallPart& part, const Guess& guess,
              Recipe& recipe) {
  Case c{call.op, guess.dtype, call.params};
  const Shape& saved_shape = call.tensors.at("x").shape;
  const int64_t width = saved_shape.back();
  const bool keeps_shape = c.op == Op::group_norm || c.params.axis != -1;
  Shape shape = keeps_shape ? saved_shape : Shape{part.batch.count * part.rows.count, width};
  if (keeps_shape) shape[0] = part.batch.count;
  for (const auto& [name, array] : call.tensors) {
    const DType dtype = dtype_for(d, c, name, array);
    const int64_t count = element_count(array.shape);
    if (name == "weight" || name == "bias") {
      c.tensors[name] = load_tensor(array, dtype, {count});
    } else if (name.starts_with("mod_")) {
      if (count != part.batches * width || element_count(saved_shape) % count != 0)
        reject("--tensors", "{} must have one row of {} for each batch entry", name, width);
      c.tensors[name] =
          load_tensor(array, dtype, {part.batch.count, width}, part.batch.first * width);
    } else if (array.shape != saved_shape) {
      reject("--tensors", "{} must have the shape of x", name);
    } else {
      const int64_t first = part.batch.first * (count / part.batches) + part.rows.first * width;
      c.tensors[name] = shape == saved_shape ? load_tensor(array, dtype)
                                             : load_tensor(array, dtype, shape, first);
    }
  }
  if (!c.has("grad_out"))
    c.tensors["grad_out"] = draw_tensor(recipe, c.dtype, shape, {-8, 3}, guess.hard);
  for (const char* name : {"weight", "bias"}) {
    if (!c.has(name) && shape.size() > 1 && contains(d.required, name))
      c.tensors[name] = filled(c.dtype, {shape[1]}, std::string_view(name) == "weight" ? 1 : 0);
  }
  drop_strides_unless_taken(d, c);
  return c;
}

}  // namespace

Case case_of(const Domain& domain, const SavedCall& call, const CallPart& part, const Guess& guess,
             Recipe& recipe) {
  Case c = call.op == Op::attention ? attention_case(domain, call, part, guess, recipe)
                                    : (call.masks.empty() ? row_case : masked_softmax_case)(
                                          domain.declaration(), call, part, guess, recipe);
  try {
    validate(c);
  } catch (const InputError& error) {
    reject("the input", "it does not make a call of {}: {}", name_of(call.op), error.what());
  }
  return c;
}

}  // namespace kernfuzz
