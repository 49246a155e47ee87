#include "cli/export/controls.hpp"

#include <algorithm>

#include "core/cases/fill.hpp"
#include "core/cases/schema.hpp"
#include "oracles/oracle.hpp"

namespace kernfuzz {
namespace {

// It is odd, so that hiding every other entry leaves some in each row, and the rows differ.
constexpr int64_t kFewEntries = 3;

bool holds_plain_numbers(const Input* input) {
  return input == nullptr || input->role == Role::data || input->role == Role::parameter;
}

/// The value by which the tensor hides entries, if it hides any.
std::optional<float> hiding_value(const Input* input, const Tensor& tensor) {
  if (input == nullptr || tensor.values.empty()) return std::nullopt;
  const float least = std::ranges::min(tensor.values);
  const bool hides = input->role == Role::mask ? least == 0
                     : input->content == Content::additive_mask
                         ? least <= -kMaskLike
                         : input->may_mask() && least == -INFINITY;
  return hides ? std::optional(least) : std::nullopt;
}

Case with_few_entries(const Domain& domain, Case c) {
  for (const Axis& axis : axes_of(c)) {
    const AxisInfo* info = find_axis(c.op, axis.name);
    if (info == nullptr || !info->is_tiled) continue;
    // A target may take only equal sizes for the two.
    Case larger = c;
    for (const std::string_view name : {axis.name, info->twin}) {
      const std::vector<Axis> axes = axes_of(larger);
      const auto found = std::ranges::find(axes, name, &Axis::name);
      if (found != axes.end() && found->size > 0 && found->size < kFewEntries)
        larger = resized(larger, name, kFewEntries);
    }
    if (domain.admits(larger)) c = std::move(larger);
  }
  return c;
}

void refill(Case& c) {
  store_broadcast_tensors(c);
  for (auto& [name, tensor] : c.tensors) {
    const Input* input = find_input(c.op, name);
    const std::optional<float> hidden = hiding_value(input, tensor);
    if (!hidden && !holds_plain_numbers(input)) continue;
    tensor.values = fixed_fill(name, tensor.dtype, tensor.shape).values;
    if (tensor.dtype == DType::boolean) std::ranges::fill(tensor.values, 1.0F);
    for (size_t i = 1; hidden && i < tensor.values.size(); i += 2) tensor.values[i] = *hidden;
  }
}

}  // namespace

bool hides_entries(const Case& c) {
  return c.params.causal != Causal::none || std::ranges::any_of(c.tensors, [&](const auto& entry) {
           return hiding_value(find_input(c.op, entry.first), entry.second).has_value();
         });
}

Case with_ordinary_values(Case c) {
  for (auto& [name, tensor] : c.tensors) {
    if (!holds_plain_numbers(find_input(c.op, name))) continue;
    const Tensor fill = fixed_fill(name, tensor.dtype, tensor.shape);
    for (size_t i = 0; i < tensor.values.size(); ++i) {
      if (tensor.values[i] == 0 || tensor.values[i] == 1) tensor.values[i] = fill.values[i];
    }
  }
  store_broadcast_tensors(c);
  return c;
}

std::vector<Case> ordinary_neighbours(const Domain& domain, const Case& c) {
  Case ordinary = with_few_entries(domain, c);
  refill(ordinary);
  if (!domain.admits(ordinary)) return {};
  std::vector<Case> cases{ordinary};
  for (const Condition& condition : domain.conditions()) {
    if (condition.kind == Kind::dtype || !condition.holds(ordinary)) continue;
    if (std::optional<Case> other = domain.without(ordinary, condition))
      cases.push_back(std::move(*other));
  }
  std::ranges::stable_partition(cases, hides_entries);
  return cases;
}

}  // namespace kernfuzz
