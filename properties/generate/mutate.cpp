#include "properties/generate/mutate.hpp"

#include <algorithm>
#include <functional>

#include "core/cases/input_views.hpp"
#include "core/cases/kernel_inputs.hpp"
#include "core/cases/parameters.hpp"
#include "core/cases/schema.hpp"
#include "properties/generate/generators.hpp"
#include "properties/generate/mutate_steps.hpp"

namespace kernfuzz {
namespace {

constexpr int kTriesForAStep = 24;
constexpr int kFreshCaseSize = 20;

using MutationStep = std::function<void(Recipe&, Case&)>;

void remove_a_condition(Recipe& recipe, const Domain& domain, Case& c) {
  const Condition* first = domain.conditions().data();
  const int64_t count = std::ssize(domain.conditions());
  const int64_t start = recipe.between(0, count - 1);
  for (int64_t i = 0; i < count; ++i) {
    const Condition& condition = first[(start + i) % count];
    if (!condition.holds(c)) continue;
    condition.remove(c);
    return;
  }
}

void any_step(Recipe& recipe, const Domain& domain, Case& c) {
  constexpr std::array kSteps{resize_an_axis, change_some_values, change_a_dtype,
                              add_a_tensor,   change_a_param,     move_a_boundary,
                              change_a_mask,  change_the_call,    change_arrangement};
  const size_t step = recipe.weighted({10, 10, 2, 3, 3, 3, 4, 3, 0.5, 2});
  if (step < kSteps.size()) {
    kSteps[step](recipe, c);
  } else {
    remove_a_condition(recipe, domain, c);
  }
}

/// Makes the rest of the case agree with what a step changed.
void repair(Case& c) {
  settle(c);
  if (!is_valid(c)) store_broadcast_tensors(c);
  if (!has_mask(c)) c.call.mask_encoding.reset();
}

/// Empty if no try gave another case within the domain and the bounds.
std::optional<Case> take_step(const Domain& domain, const Case& c, Draw& draw,
                              const MutationStep& step) {
  const double most_bulk = std::max(bulk_of(c), 1.0);
  const int most_overshoot = overshoot_of(c);
  for (int attempt = 0; attempt < kTriesForAStep; ++attempt) {
    Recipe recipe(rc::Random(draw.bits()), domain.declaration(), 0, false);
    Case next = c;
    step(recipe, next);
    repair(next);
    if (next == c || !is_valid(next) || bulk_of(next) > most_bulk) continue;
    if (overshoot_of(next) > most_overshoot) {
      rein_in(next);
      settle(next);
    }
    if (next != c && domain.objection(next).empty()) return next;
  }
  return std::nullopt;
}

bool can_start_from(const Domain& domain, const Case& c) {
  return c.op == domain.declaration().op && !c.expect_error;
}

Case fresh_case(const Domain& domain, Draw& draw) {
  return cases(domain)(rc::Random(draw.bits()), kFreshCaseSize).value();
}

/// `donor` stretched or squeezed to a shape. The two are aligned at their last dimensions.
Tensor stretched(Tensor donor, const Shape& shape, DType dtype) {
  donor.strides.clear();
  while (donor.shape.size() > shape.size()) {
    donor.shape[1] *= donor.shape[0];
    donor.shape.erase(donor.shape.begin());
  }
  donor.shape.insert(donor.shape.begin(), shape.size() - donor.shape.size(), 1);
  // Squeezing first keeps what lies between small.
  for (const bool squeeze : {true, false}) {
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] == donor.shape[dim] || (shape[dim] < donor.shape[dim]) != squeeze) continue;
      Indices indices = index_range(0, shape[dim]);
      for (int64_t& index : indices) index = index * donor.shape[dim] / shape[dim];
      donor = take(donor, dim, indices);
    }
  }
  convert(donor, dtype);
  return donor;
}

void graft_tensor(Recipe& recipe, const Case& other, Case& c) {
  const auto& [name, donor] =
      *std::next(other.tensors.begin(), recipe.between(0, std::ssize(other.tensors) - 1));
  if (donor.values.empty()) return;
  if (c.has(name)) {
    Tensor& own = c.at(name);
    own.values = stretched(donor, own.shape, own.dtype).values;
  } else if (const Input* input = find_input(c.op, name)) {
    const Shape shape = draw_optional(recipe, c, *input).shape;
    const bool own_dtype = donor.dtype != other.dtype || input->dtype.is_own();
    c.tensors[name] = stretched(donor, shape, own_dtype ? donor.dtype : c.dtype);
  }
}

void graft_params(Recipe& recipe, const Params& other, Case& c) {
  for (const Parameter& parameter : c.op->parameters) {
    if (is_list(parameter) || parameter.shapes_the_case ||
        !(parameter.needs.empty() || c.has(parameter.needs)))
      continue;
    if (recipe.chance(0.5)) copy_value(parameter, other, c.params);
  }
}

void graft(Recipe& recipe, const Case& other, Case& c) {
  switch (recipe.weighted({4, 3, 2, 1, 1})) {
    case 0:
      graft_tensor(recipe, other, c);
      break;
    case 1: {
      const Axis axis = recipe.one_of(axes_of(c));
      set_axis_size(recipe, c, axis, size_of(axes_of(other), axis.name));
      break;
    }
    case 2:
      graft_params(recipe, other.params, c);
      break;
    case 3:
      change_dtype(c, other.dtype);
      break;
    default:
      c.call.options = other.call.options;
      c.call.mask_encoding = other.call.mask_encoding;
  }
}

/// One step, and then more, each with this chance.
std::optional<Case> walk(const Domain& domain, const Case& c, Draw& draw, double again,
                         const MutationStep& step) {
  std::optional<Case> result = take_step(domain, c, draw, step);
  while (result && draw.chance(again)) {
    std::optional<Case> next = take_step(domain, *result, draw, step);
    if (!next) break;
    result = std::move(next);
  }
  if (result) result->note.clear();
  return result;
}

}  // namespace

double bulk_of(const Case& c) {
  constexpr double kMostElements = 0x1p18;
  constexpr double kMostWork = 0x1p23;
  double bulk = 0;
  for (const auto& [name, tensor] : c.tensors)
    bulk = std::max(bulk, static_cast<double>(tensor.values.size()) / kMostElements);
  if (c.expect_error) return bulk;
  // An empty sequence holds no element, but costs a little.
  for (const IntegerInput& list : integer_inputs(c))
    bulk = std::max(bulk, 64 * static_cast<double>(list.shape[0]) / kMostElements);
  return std::max(bulk, work_of(c.op, axes_of(c)) / kMostWork);
}

Case mutate(const Domain& domain, const Case& c, Draw& draw) {
  const auto step = [&](Recipe& recipe, Case& next) { any_step(recipe, domain, next); };
  std::optional<Case> result =
      can_start_from(domain, c) ? walk(domain, c, draw, 0.5, step) : std::nullopt;
  return result ? std::move(*result) : fresh_case(domain, draw);
}

Case crossover(const Domain& domain, const Case& c, const Case& other, Draw& draw) {
  const auto step = [&](Recipe& recipe, Case& next) { graft(recipe, other, next); };
  std::optional<Case> result = can_start_from(domain, c) && can_start_from(domain, other)
                                   ? walk(domain, c, draw, 0.6, step)
                                   : std::nullopt;
  return result ? std::move(*result) : mutate(domain, c, draw);
}

}  // namespace kernfuzz
