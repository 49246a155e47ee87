// Makes cases of the saved tensors of a norm.
#include <fmt/format.h>
#include "core/base/error.hpp"
#include "ops/norm/hooks.hpp"
#include "ops/norm/quantize.hpp"
#include "ops/shared/saved_parts.hpp"

namespace kernfuzz {
namespace {

void check_norm_tensors(const SavedArrays& arrays, const Import& /*import*/, SavedCall& call) {
  check_activations(arrays, call);
}

void state_params(const Declaration& declaration, SavedCall& call) {
  if (call.params.eps == kDefaultEps) call.params.eps = declaration.conventions.default_eps;
  const std::string groups =
      is_grouped(call.op) ? fmt::format(", groups {}", call.params.groups) : "";
  call.reading.push_back({"params", fmt::format("eps {}{} (see --set)", call.params.eps, groups)});
}

// A batch entry is what one row of a modulation serves, or one image.
CallParts norm_parts(const SavedCall& call) {
  const Shape& shape = call.tensors.at("x").shape;
  int64_t batch = is_grouped(call.op) ? shape[0] : 1;
  for (const char* name : {"mod_scale", "mod_shift"}) {
    if (call.tensors.contains(name))
      batch = std::max<int64_t>(element_count(call.tensors.at(name).shape) / shape.back(), 1);
  }
  return row_parts(call, batch, is_grouped(call.op));
}

Case norm_case(const Domain& domain, const SavedCall& call, const CallPart& part,
               const Guess& guess, Recipe& recipe) {
  const Declaration& d = domain.declaration();
  Case c = rows_case(d, call, part, is_grouped(call.op), guess, recipe);
  const Shape& saved_shape = call.tensors.at("x").shape;
  const int64_t width = saved_shape.back();
  for (const auto& [name, array] : call.tensors) {
    const DType dtype = dtype_for(d, c, name, array);
    const int64_t count = element_count(array.shape);
    if (name == "weight" || name == "bias") c.tensors[name] = load_tensor(array, dtype, {count});
    if (const Input* input = find_input(c.op, name);
        input != nullptr && input->content == Content::slopes)
      c.tensors[name] = load_tensor(array, dtype, {count});
    if (!name.starts_with("mod_")) continue;
    if (count != part.batches * width || element_count(saved_shape) % count != 0)
      reject("--tensors", "{} must have one row of {} for each batch entry", name, width);
    c.tensors[name] =
        load_tensor(array, dtype, {part.batch.count, width}, part.batch.first * width);
  }
  const Shape shape = shape_of_x(c);
  for (const char* name : {"weight", "bias"}) {
    if (!c.has(name) && shape.size() > 1 && contains(d.required, name))
      c.tensors[name] = filled(c.dtype, {shape[1]}, std::string_view(name) == "weight" ? 1 : 0);
  }
  add_required_quantize(d, c);
  return c;
}

}  // namespace

const Importer* norm_importer() {
  static const Importer hooks{.shape_tensors = check_norm_tensors,
                              .settle = state_params,
                              .parts = norm_parts,
                              .case_of = norm_case};
  return &hooks;
}

}  // namespace kernfuzz
