// Steps that change values and masks, and the magnitudes that they keep to.
#include <algorithm>
#include <cmath>
#include <functional>

#include "core/cases/fill.hpp"
#include "core/cases/schema.hpp"
#include "properties/declare/conditions.hpp"
#include "properties/generate/mutate_steps.hpp"

namespace kernfuzz {
namespace {

Content content_of(const Case& c, std::string_view name) {
  const Input* input = find_input(c.op, name);
  return input != nullptr ? input->content : Content::numbers;
}

bool may_hold_a_mask(const Case& c, std::string_view name) {
  const Input* input = find_input(c.op, name);
  return input != nullptr && input->may_mask();
}

/// Whether this is a number, and not -inf or what stands in for it.
bool is_plain_value(float value, bool among_masks) {
  return std::isfinite(value) && !(among_masks && value <= -9984);  // -1e4, in BF16
}

double plain_peak(const Case& c, const std::string& name) {
  const bool among_masks = may_hold_a_mask(c, name);
  float greatest = 0;
  for (const float value : c.at(name).values) {
    if (is_plain_value(value, among_masks)) greatest = std::max(greatest, std::abs(value));
  }
  return greatest;
}

// Patterns such as a bell shape or a ramp reach four times their scale.
int tensor_overshoot(const Case& c, const std::string& name) {
  const double greatest = c.at(name).dtype == DType::boolean ? 0 : plain_peak(c, name);
  return greatest == 0 ? 0 : std::max(std::ilogb(greatest) - 1 - ordinary_range(c, name).most, 0);
}

Rows rows_in(const Case& c, const Tensor& tensor) {
  const auto rows = hooks_or_none(c.op->generator).rows;
  if (rows != nullptr && tensor.shape == main_input(c).shape) return rows(c);
  return {std::ssize(tensor.values) / tensor.shape.back(), tensor.shape.back(), 1};
}

/// Entries first, ..., last - 1 of `count`: all of them, one, or those on one side of a cut.
std::pair<int64_t, int64_t> draw_range(Draw& draw, int64_t count, double all) {
  if (draw.chance(all)) return {0, count};
  const int64_t cut = draw.cut(count - 1);
  return draw.one_of<std::pair<int64_t, int64_t>>({{cut, cut + 1}, {0, cut + 1}, {cut, count}});
}

struct RowLevel {
  double mean = 0;
  double spread = 0;  ///< The mean distance from the mean.
};

/// Gives an entry's new value. `bits` are random, and its own.
using ValueChange = std::function<double(double value, RowLevel row, uint64_t bits)>;

ValueChange draw_value_change(Recipe& recipe, const Case& c, const std::string& name) {
  const DType dtype = c.at(name).dtype;
  const Exponents range = ordinary_range(c, name);
  const double magnitude = recipe.magnitude(range.least, range.most);
  const double sign = recipe.sign();
  switch (recipe.weighted({2, 2, 2, 3, 2, 2})) {
    case 0: {  // a little larger or smaller
      const double factor = recipe.chance(0.2) ? -1 : recipe.magnitude(-3, 3);
      return [=](double value, RowLevel, uint64_t) { return value * factor; };
    }
    case 1: {  // any ordinary magnitude
      const double greatest = plain_peak(c, name);
      const int exponent = greatest == 0 ? 0 : std::ilogb(magnitude) - std::ilogb(greatest);
      return [=](double value, RowLevel, uint64_t) { return std::ldexp(value, exponent); };
    }
    case 2: {  // another level, with the same spread
      const double level = recipe.chance(0.2) ? 0 : sign * magnitude;
      return [=](double value, RowLevel row, uint64_t) { return value - row.mean + level; };
    }
    case 3: {  // another spread, at the same level
      const double factor =
          recipe.chance(0.5) ? recipe.magnitude(-2, 2) : recipe.magnitude(-10, 10);
      return [=](double value, RowLevel row, uint64_t) {
        return row.mean + (value - row.mean) * factor;
      };
    }
    case 4: {  // a few ulps
      const int64_t most = recipe.logarithmic(64);
      const auto one_in = recipe.one_of<uint64_t>({1, 2, 16});
      return [=](double value, RowLevel, uint64_t bits) {
        const double steps = std::round(bell(bits) * static_cast<double>(most));
        return split_mix(bits, 0) % one_in == 0 ? value + steps * ulp(dtype, value) : value;
      };
    }
    default: {  // noise, which also tells apart the entries that resizing repeated
      const double share = recipe.magnitude(-12, 1);
      return [=](double value, RowLevel row, uint64_t bits) {
        const double scale = row.spread > 0 ? row.spread : share * std::abs(row.mean);
        return value + bell(bits) * (scale > 0 ? scale : 1);
      };
    }
  }
}

RowLevel level_of(const std::vector<float*>& entries) {
  const auto count = static_cast<double>(entries.size());
  RowLevel level;
  for (const float* entry : entries) level.mean += *entry / count;
  for (const float* entry : entries) level.spread += std::abs(*entry - level.mean) / count;
  // The sums round, and a constant row must have no spread.
  if (level.spread < 0x1p-40 * std::abs(level.mean)) level.spread = 0;
  return level;
}

Names names_where(const Case& c, const std::function<bool(const std::string&)>& test) {
  Names names;
  for (const auto& [name, tensor] : c.tensors) {
    if (!tensor.values.empty() && test(name)) names.push_back(name);
  }
  return names;
}

}  // namespace

int overshoot_of(const Case& c) {
  int most = 0;
  for (const auto& [name, tensor] : c.tensors) most = std::max(most, tensor_overshoot(c, name));
  return most;
}

void rein_in(Case& c) {
  for (auto& [name, tensor] : c.tensors) {
    const int overshoot = tensor_overshoot(c, name);
    if (overshoot == 0) continue;
    const bool among_masks = may_hold_a_mask(c, name);
    for (float& value : tensor.values) {
      if (is_plain_value(value, among_masks))
        value = saturate(tensor.dtype, std::ldexp(value, -overshoot));
    }
  }
}

void change_some_values(Recipe& recipe, Case& c) {
  Names names =
      names_where(c, [&](const std::string& name) { return c.at(name).dtype != DType::boolean; });
  if (names.empty()) return;
  // Where there is one tensor of data, it decides most of what a kernel does.
  const std::string main(c.op->inputs.front().name);
  if (std::ranges::count(c.op->inputs, Role::data, &Input::role) == 1 && contains(names, main))
    names.insert(names.end(), names.size(), main);
  const std::string name = recipe.one_of(names);
  Tensor& tensor = c.at(name);
  const Rows rows = rows_in(c, tensor);
  const auto [first, last] = draw_range(recipe, rows.count, 0.6);
  std::optional<Tensor> fresh;
  if (recipe.chance(0.25))
    fresh = draw_rows(recipe, tensor.dtype, tensor.shape, rows, ordinary_range(c, name), 0.6);
  const ValueChange change = draw_value_change(recipe, c, name);
  const uint64_t seed = recipe.bits();
  const bool among_masks = may_hold_a_mask(c, name);
  const bool are_slopes = content_of(c, name) == Content::slopes;
  std::vector<float*> entries;
  for (int64_t row = first; row < last; ++row) {
    entries.clear();
    for (int64_t j = 0; j < rows.width; ++j) {
      float& value = tensor.values[rows.at(row, j)];
      if (is_plain_value(value, among_masks)) entries.push_back(&value);
    }
    const RowLevel level = level_of(entries);
    for (float* entry : entries) {
      const int64_t i = entry - tensor.values.data();
      *entry = fresh ? fresh->values[i]
                     : saturate(tensor.dtype, change(*entry, level, split_mix(seed, i)));
      if (are_slopes) *entry = std::abs(*entry);
    }
  }
}

void change_a_mask(Recipe& recipe, Case& c) {
  const Names names = names_where(c, [&](const std::string& name) {
    return c.at(name).dtype == DType::boolean || may_hold_a_mask(c, name);
  });
  if (names.empty()) return;
  const std::string name = recipe.one_of(names);
  Tensor& tensor = c.at(name);
  const bool boolean = tensor.dtype == DType::boolean;
  const Rows rows = rows_in(c, tensor);
  const auto [first_row, last_row] = draw_range(recipe, rows.count, 0.4);
  auto [first, last] = draw_range(recipe, rows.width, 0.2);
  const size_t action = recipe.weighted({3, 2, 2});  // mask, allow, or move the pattern by one
  float masked = 0;
  if (!boolean) masked = recipe.chance(0.6) ? -INFINITY : draw_mask_value(recipe, tensor.dtype);
  const auto may_mask_a_row = hooks_or_none(c.op->generator).may_mask_a_row;
  if (may_mask_a_row != nullptr && !may_mask_a_row(c) && last - first == rows.width && action == 0)
    --last;
  const int64_t shift = recipe.chance(0.5) ? 1 : -1;
  const std::vector<float> old = tensor.values;
  for (int64_t row = first_row; row < last_row; ++row) {
    for (int64_t j = action == 2 ? 0 : first; j < (action == 2 ? rows.width : last); ++j) {
      float& value = tensor.values[rows.at(row, j)];
      if (action == 0) value = masked;
      if (action == 1 && (boolean || !is_plain_value(value, true))) value = boolean ? 1 : 0;
      if (action == 2) value = old[rows.at(row, std::clamp<int64_t>(j + shift, 0, rows.width - 1))];
    }
  }
}

void add_a_tensor(Recipe& recipe, Case& c) {
  std::vector<Input> inputs = c.op->inputs;
  std::erase_if(inputs, [&](const Input& input) {
    return input.role == Role::data || !recipe.declaration().can(input.name);
  });
  if (inputs.empty()) return;
  const Input input = recipe.one_of(inputs);
  c.tensors[std::string(input.name)] = draw_optional(recipe, c, input);
}

}  // namespace kernfuzz
