// Steps that change sizes, dtypes, parameters and the call.
#include <algorithm>
#include <bit>
#include <cmath>

#include "core/cases/fill.hpp"
#include "core/cases/parameters.hpp"
#include "core/cases/schema.hpp"
#include "properties/generate/draw_call.hpp"
#include "properties/generate/mutate.hpp"
#include "properties/generate/mutate_steps.hpp"

namespace kernfuzz {
namespace {

int64_t small_move(Draw& draw) { return draw.one_of<int64_t>({-2, -1, -1, 1, 1, 2}); }

int64_t draw_new_size(Draw& draw, int64_t size, int64_t step, int64_t most) {
  switch (draw.weighted({3, 2, 3, 2, 2})) {
    case 0:
      return size + step * small_move(draw);
    case 1: {
      // At or beside the next multiple of a vector or tile width.
      const int64_t tile = int64_t{1} << draw.between(2, 8);
      return (size / tile + 1) * tile + draw.between(-1, 1);
    }
    case 2:
      return draw.length(std::min(most, 4 * size + 8));
    case 3:
      return size * draw.between(2, 8);
    default:
      return draw.length(most);
  }
}

// Stretching keeps each value's share of a row; the other ways keep one end as it is.
Indices draw_kept(Draw& draw, int64_t old_size, int64_t size) {
  Indices kept = index_range(0, size);
  const size_t way = draw.weighted({2, 1, 1});
  for (int64_t& i : kept) {
    i = way == 0 ? i * old_size / size
                 : std::clamp<int64_t>(way == 1 ? i : i + old_size - size, 0, old_size - 1);
  }
  return kept;
}

/// The axis that has the same size as this one, and that kernels often tie to it; or empty.
std::string_view equal_twin(const Case& c, const Axis& axis) {
  const std::string_view twin = twin_of(c.op, axis.name);
  return !twin.empty() && size_of(axes_of(c), twin) == axis.size ? twin : "";
}

/// An axis that no declaration can name counts as one of heads.
AxisInfo info_of(const Case& c, const Axis& axis) {
  const AxisInfo* info = find_axis(c.op, axis.name);
  return info != nullptr ? *info : AxisInfo{.usual_most = 70};
}

int64_t room_for(const Case& c, const Axis& axis, bool with_twin) {
  const double room = std::max(1 / std::max(bulk_of(c), 0x1p-18), 1.0);
  const bool squared = with_twin && info_of(c, axis).usual_most == 0;
  return static_cast<int64_t>(static_cast<double>(axis.size) * (squared ? std::sqrt(room) : room));
}

}  // namespace

int64_t moved_within(Draw& draw, int64_t value, int64_t least, int64_t most) {
  return draw.chance(0.6) ? std::clamp(value + small_move(draw), least, most)
                          : least + draw.cut(most - least);
}

void set_axis_size(Recipe& recipe, Case& c, const Axis& axis, int64_t size) {
  if (axis.size == 0) {
    fill_empty_axes(c);
    return;
  }
  const Declaration& d = recipe.declaration();
  const bool may_differ = d.can(info_of(c, axis).unequal);
  const std::string_view twin = may_differ && recipe.chance(0.4) ? "" : equal_twin(c, axis);
  size = std::clamp<int64_t>(size, 1, room_for(c, axis, !twin.empty()));
  const Indices kept = draw_kept(recipe, axis.size, d.size_rule(axis.name).snap(size));
  c = keep(c, axis, kept);
  if (!twin.empty()) c = keep(c, twin, kept);
}

void resize_an_axis(Recipe& recipe, Case& c) {
  const Axis axis = recipe.one_of(axes_of(c));
  const SizeRule rule = recipe.declaration().size_rule(axis.name);
  // Head sizes and counts of heads, groups and sequences stay near those of real models.
  const int64_t usual = info_of(c, axis).usual_most;
  const int64_t room = std::max<int64_t>(room_for(c, axis, false), 1);
  const int64_t most =
      usual == 0 ? room : std::min(room, std::max({usual, axis.size, 4 * rule.min}));
  const int64_t size =
      rule.values.empty() ? std::min(draw_new_size(recipe, axis.size, rule.multiple_of, most), most)
                          : recipe.one_of(rule.values);
  set_axis_size(recipe, c, axis, size);
}

void change_arrangement(Recipe& recipe, Case& c) {
  if (const auto rearrange = hooks_or_none(c.op->generator).rearrange) rearrange(recipe, c);
}

void change_a_dtype(Recipe& recipe, Case& c) {
  if (!recipe.use("mixed_dtypes", 0.2)) {
    change_dtype(c, recipe.dtype());
    return;
  }
  for (auto& [name, tensor] : c.tensors) {
    if (dtype_rule(c.op, name).kind == DTypeRule::Kind::case_or_fp32) convert(tensor, DType::fp32);
  }
}

void change_a_param(Recipe& recipe, Case& c) {
  std::vector<const Parameter*> parameters;
  std::vector<double> weights;
  for (const Parameter& parameter : c.op->parameters) {
    const bool is_feature = parameter.is_feature && !parameter.phrase.empty();
    if (!can_draw(parameter) || (is_feature && !recipe.declaration().can(parameter.name))) continue;
    if (!parameter.needs.empty() && !c.has(parameter.needs)) continue;
    parameters.push_back(&parameter);
    weights.push_back(parameter.weight);
  }
  if (!parameters.empty()) draw_parameter(recipe, *parameters[recipe.weighted(weights)], c);
}

void move_a_boundary(Recipe& recipe, Case& c) {
  if (const auto move = hooks_or_none(c.op->generator).move_boundary) move(recipe, c);
}

void change_the_call(Recipe& recipe, Case& c) {
  Case fresh = c;
  fresh.call = {};
  if (!c.has("grad_out"))
    fresh.tensors["grad_out"] =
        draw_normal(recipe, usual_dtype(c.op->outputs.front().dtype, c), out_shape(c));
  for (auto& [name, tensor] : fresh.tensors) {
    tensor.strides.clear();
    tensor.offset = 0;
  }
  draw_call(recipe, fresh);
  c = std::move(fresh);
}

}  // namespace kernfuzz
