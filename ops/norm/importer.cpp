// Makes cases of the saved tensors of a norm.
#include <fmt/format.h>
#include "core/base/error.hpp"
#include "ops/norm/hooks.hpp"
#include "ops/norm/quantize.hpp"
#include "ops/norm/stages.hpp"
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

int64_t saved_tokens(const Shape& cos, const Shape& x) {
  const int64_t tokens = cos.empty() || cos.back() == 0 ? 0 : element_count(cos) / cos.back();
  if (tokens == 0 || element_count(x) / x.back() % tokens != 0)
    reject("--tensors", "cos must have one row for each token, and x a run of rows for each");
  return tokens;
}

// A batch entry is what one row of a modulation or a rotation serves, or one image.
CallParts norm_parts(const SavedCall& call) {
  const Shape& shape = call.tensors.at("x").shape;
  int64_t batch = is_grouped(call.op) ? shape[0] : 1;
  for (const char* name : {"mod_scale", "mod_shift"}) {
    if (call.tensors.contains(name))
      batch = std::max<int64_t>(element_count(call.tensors.at(name).shape) / shape.back(), 1);
  }
  if (const auto cos = call.tensors.find("cos"); cos != call.tensors.end())
    batch = saved_tokens(cos->second.shape, shape);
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
    if (name == "cos" || name == "sin") {
      if (count % part.batches != 0) reject("--tensors", "sin must have the shape of cos");
      const int64_t pairs = count / part.batches;
      c.tensors[name] =
          load_tensor(array, dtype, {part.batch.count, pairs}, part.batch.first * pairs);
    }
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
  set_required_stages([&](std::string_view name) { return contains(d.required, name); }, c);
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
