// Makes cases of saved logits and masks. With a mask, the logits are scores: [B,H,Lq,Lk].
#include "core/base/error.hpp"
#include "core/cases/saved_layout.hpp"
#include "ops/shared/saved_parts.hpp"
#include "ops/softmax/hooks.hpp"

namespace kernfuzz {
namespace {

void shape_logits(const SavedArrays& arrays, const Import& /*import*/, SavedCall& call) {
  check_activations(arrays, call);
  if (arrays.masks.empty()) return;
  for (auto& [name, array] : call.tensors) {
    if (array.shape.size() > 4)
      reject(arrays.tensors.at(name).label, "with a mask it may have at most 4 dimensions");
    array = unsqueezed(array, array.shape.size() == 3 ? 1 : 0, 4);
    std::ranges::copy(array.shape, call.scores.begin());
  }
}

void settle_softmax(const Declaration& /*declaration*/, SavedCall& call) {
  if (call.params.axis != -1 && !call.masks.empty())
    reject("--set", "with a mask, the softmax is along the last axis");
  for (int64_t& size : call.scores) size = std::max<int64_t>(size, 1);
  call.stack.queries = call.scores[2];
  call.stack.keys = call.scores[3];
}

// Along another axis than the last, rows are not neighbours, and under a causal mask their places
// count. The tensor then stays whole.
bool stays_whole(const SavedCall& call) {
  return call.params.axis != -1 || call.params.causal != Causal::none;
}

CallParts softmax_parts(const SavedCall& call) {
  return call.masks.empty() ? row_parts(call, 1, stays_whole(call)) : dense_parts(call);
}

Case masked_softmax_case(const Declaration& d, const SavedCall& call, const CallPart& part,
                         const Guess& guess, Recipe& recipe) {
  Case c{call.op, guess.dtype, call.params};
  const Shape shape{part.batch.count, part.heads.count, part.rows.count, call.scores[3]};
  for (const char* name : {"x", "grad_out"}) {
    c.tensors[name] = call.tensors.contains(name)
                          ? load_tensor(part_of_scores(call.tensors.at(name), part), c.dtype, shape)
                          : draw_tensor(recipe, c.dtype, shape, {-8, 8}, guess.hard);
    if (call.tensors.contains(name)) lay_out_like(call.tensors.at(name), c.at(name));
  }
  drop_strides_unless_taken(d, c);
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
  if (!c.has("bias") || d.can("bias")) return c;
  // The bias goes into x, which is scaled.
  for (float& value : c.at("bias").values) {
    if (std::isfinite(value))
      value = saturate(c.at("bias").dtype, value / static_cast<double>(c.params.scale.value_or(1)));
  }
  const Tensor bias = c.at("bias");
  add_to_bias(c, c.at("x"));
  c.at("x") = std::move(c.tensors.extract("bias").mapped());
  // Adding -inf to a NaN does not mask it.
  for_each_position(shape, broadcast_strides(bias.shape, 4), [&](int64_t i, int64_t from) {
    if (bias.values[from] == -INFINITY) c.at("x").values[i] = -INFINITY;
  });
  return c;
}

Case softmax_case(const Domain& domain, const SavedCall& call, const CallPart& part,
                  const Guess& guess, Recipe& recipe) {
  const Declaration& d = domain.declaration();
  return call.masks.empty() ? rows_case(d, call, part, stays_whole(call), guess, recipe)
                            : masked_softmax_case(d, call, part, guess, recipe);
}

void perhaps_take_logarithm(const Domain& /*domain*/, const SavedCall& call, Recipe& recipe,
                            Attempt& attempt) {
  if (!call.has_own_data() && recipe.use("log", 0.3)) attempt.c.params.log = true;
}

}  // namespace

const Importer* softmax_importer() {
  static const Importer hooks{.shape_tensors = shape_logits,
                              .settle = settle_softmax,
                              .parts = softmax_parts,
                              .case_of = softmax_case,
                              .vary = perhaps_take_logarithm,
                              .saved_conditions = {"mask", "bias", "infinite_logit"}};
  return &hooks;
}

}  // namespace kernfuzz
