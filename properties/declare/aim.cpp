#include "properties/declare/aim.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

void narrow_axis(Declaration& d, std::string_view axis, const SizeRule& wanted,
                 const char* option) {
  const SizeRule both = intersection(wanted, d.size_rule(axis));
  if (!both.allows(both.snap(1))) reject(option, "it takes no such {}", axis);
  d.sizes[std::string(axis)] = both;
}

/// Models are described by sizes, such as their heads, that are a product of two axes.
AxisSizes factored(AxisSizes shape, const Op* op) {
  for (auto first = op->axes.begin(); first != op->axes.end(); ++first) {
    const auto product = shape.extract(std::string(first->factor_of));
    if (!product) continue;
    const std::string second(
        std::ranges::find(first + 1, op->axes.end(), first->factor_of, &AxisInfo::factor_of)->name);
    const int64_t size = product.mapped();
    const int64_t given = shape.contains(second) ? shape.at(second) : 1;
    const int64_t outer =
        shape.try_emplace(std::string(first->name), std::max<int64_t>(size / given, 1))
            .first->second;
    if (outer * shape.try_emplace(second, size / outer).first->second != size)
      reject("--shape", "the {} {} are not {} times a whole {}", size, product.key(), first->name,
             second);
  }
  return shape;
}

/// Fills in the axes that a shape leaves out.
AxisSizes completed(const AxisSizes& given, const Op* op) {
  AxisSizes shape = given;
  for (const AxisInfo& axis : op->axes) {
    const auto twin = given.find(axis.twin);
    if (!axis.is_ragged)
      shape.try_emplace(std::string(axis.name), twin != given.end() ? twin->second : 1);
  }
  return shape;
}

void require(Declaration& d, std::string_view name, const char* option) {
  const Conditions conditions = conditions_of(d.op);
  auto condition = std::ranges::find(conditions, name, &Condition::name);
  while (condition != conditions.end() && condition->kind == Kind::feature &&
         !d.can(condition->name))
    condition = std::ranges::find(conditions, condition->implied_by, &Condition::name);
  if (condition == conditions.end() || (name == "backward" && d.gradients.empty()))
    reject(option, "it does not take {}", name);
  d.required.push_back(condition->name);
}

// Some sizes can be had only with a feature.
void require_implied_features(Declaration& d, const char* option) {
  for (const AxisInfo& axis : d.op->axes) {
    const int64_t least = d.size_rule(axis.name).snap(1);
    if (least > 1 && !axis.more_needs.empty()) require(d, axis.more_needs, option);
    if (!axis.twin.empty() && least > d.size_rule(axis.twin).snap(kMaxElements))
      require(d, axis.unequal, option);
  }
}

void check_limits(const Declaration& d, const char* option) {
  if (const double elements = least_elements(d); elements > kMaxElements) {
    reject(option,
           "a case would have {:.0f} elements, and holds at most {}; use fewer heads or "
           "rows, or a smaller batch",
           elements, kMaxElements);
  }
  std::vector<Axis> least;
  least.reserve(d.op->axes.size());
  for (const AxisInfo& axis : d.op->axes)
    least.push_back({axis.name, d.size_rule(axis.name).snap(1)});
  if (work_of(d.op, least) > kMaxWork)
    reject(option, "a case would be too large: the product of its sizes must not exceed 2^43");
}

Domain checked(Declaration d, const char* option) {
  require_implied_features(d, option);
  check_limits(d, option);
  return Domain(std::move(d));
}

}  // namespace

double least_elements(const Declaration& d) {
  const auto elements_of = [&](const Words& dims) {
    double elements = 1;
    for (const std::string_view axis : dims)
      elements *= static_cast<double>(d.size_rule(axis).snap(1));
    return elements;
  };
  double elements = elements_of(d.op->outputs.front().dims);  // of grad_out
  for (const Input& input : d.op->inputs)
    elements += input.role == Role::data ? elements_of(input.dims) : 0;
  return elements;
}

std::vector<Domain> aimed_domains(const Domain& domain, const Aim& aim) {
  Declaration d = domain.declaration();
  const Words axes = axis_names(d.op);
  if (!aim.dtypes.empty())
    std::erase_if(d.dtypes, [&](DType dtype) { return !contains(aim.dtypes, dtype); });
  if (d.dtypes.empty()) reject("--dtype", "it takes none of these");
  for (const auto& [axis, rule] : aim.sizes) {
    if (contains(axes, axis)) narrow_axis(d, axis, rule, "--size");
  }
  for (const AxisInfo& axis : d.op->axes) {
    const auto twin = aim.sizes.find(axis.twin);
    if (axis.follows_twin && twin != aim.sizes.end() && !aim.sizes.contains(axis.name))
      narrow_axis(d, axis.name, twin->second, "--size");
  }
  for (const std::string& name : aim.without) {
    if (contains(d.required, name)) reject("--without", "it requires {}", name);
    std::erase(d.takes, name);
    d.excludes.push_back({name});
  }
  for (const std::string& name : aim.with) require(d, name, "--with");
  if (aim.shapes.empty()) return {checked(d, "--size")};

  std::vector<Domain> domains;
  for (const AxisSizes& given : aim.shapes) {
    const AxisSizes shape = factored(given, d.op);
    if (!std::ranges::all_of(shape, [&](const auto& size) { return contains(axes, size.first); }))
      continue;
    Declaration shaped = d;
    for (const auto& [axis, size] : completed(shape, d.op)) {
      // An axis that the shape leaves out may have a range, or a least size, of its own.
      const bool is_free = size == 1 && !shape.contains(axis) &&
                           (aim.sizes.contains(axis) || !d.size_rule(axis).allows(1));
      if (!is_free) narrow_axis(shaped, axis, {.values = {size}}, "--shape");
    }
    domains.push_back(checked(std::move(shaped), "--shape"));
  }
  if (domains.empty())
    reject("--shape", "none has only the axes of {}: {}", name_of(d.op), fmt::join(axes, ", "));
  return domains;
}

}  // namespace kernfuzz
