#include "properties/declare/aim.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "core/base/error.hpp"
#include "core/cases/attention_shape.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

void narrow_axis(Declaration& d, const std::string& axis, SizeRule wanted, const char* option) {
  const SizeRule own = d.size_rule(axis);
  if (wanted.values.empty() && own.values.empty()) {
    wanted = {std::max(own.min, wanted.min), std::min(own.max, wanted.max),
              std::lcm(own.multiple_of, wanted.multiple_of)};
  } else {
    Indices values = wanted.values.empty() ? own.values : wanted.values;
    std::erase_if(values, [&](int64_t size) { return !own.allows(size) || !wanted.allows(size); });
    wanted = {.max = values.empty() ? -1 : SizeRule{}.max, .values = values};
  }
  if (!wanted.allows(wanted.snap(1))) reject(option, "it takes no such {}", axis);
  d.sizes[axis] = wanted;
}

/// Fills in the axes that a shape leaves out.
AxisSizes completed(AxisSizes shape, Op op) {
  if (op == Op::attention) {
    for (const auto& [axis, twin] :
         {std::pair{"keys", "queries"}, {"queries", "keys"}, {"value_dim", "head_dim"}}) {
      if (shape.contains(twin)) shape.try_emplace(axis, shape.at(twin));
    }
  }
  for (const std::string_view axis : schema_of(op).axis_names) {
    if (axis != "segments" && axis != "page_size") shape.try_emplace(std::string(axis), 1);
  }
  return shape;
}

void require(Declaration& d, const std::string& name, const char* option) {
  const auto condition = std::ranges::find(conditions_of(d.op), name, &Condition::name);
  const bool impossible = condition == conditions_of(d.op).end() ||
                          (condition->kind == Kind::feature && !d.can(name)) ||
                          (name == "backward" && d.gradients.empty());
  if (impossible) reject(option, "it does not take {}", name);
  d.required.push_back(name);
}

// Some sizes can be had only with a feature.
void require_implied_features(Declaration& d, const char* option) {
  const auto differ = [&](const char* a, const char* b) {
    const SizeRule first = d.size_rule(a);
    const SizeRule second = d.size_rule(b);
    return first.snap(kMaxElements) < second.snap(1) || second.snap(kMaxElements) < first.snap(1);
  };
  if (d.size_rule("head_group").snap(1) > 1) require(d, "gqa", option);
  if (d.size_rule("columns").snap(1) > 1) require(d, "axis", option);
  if (differ("queries", "keys")) require(d, "unequal_lengths", option);
  if (differ("head_dim", "value_dim")) require(d, "unequal_dims", option);
}

void check_limits(const Declaration& d, const char* option) {
  if (const double elements = least_elements(d); elements > kMaxElements) {
    reject(option,
           "a case would have {:.0f} elements, and holds at most {}; use fewer heads or "
           "rows, or a smaller batch",
           elements, kMaxElements);
  }
  const auto least = [&](const char* axis) {
    return static_cast<double>(d.size_rule(axis).snap(1));
  };
  const double scores =
      least("batch") * least("kv_heads") * least("head_group") * least("queries") * least("keys");
  if (d.op == Op::attention &&
      scores * (least("head_dim") + std::max(least("head_dim"), least("value_dim"))) >
          kMaxScoreTerms)
    reject(option, "a case would be too large: scores x (D + Dv) must not exceed 2^44");
}

Domain checked(Declaration d, const char* option) {
  require_implied_features(d, option);
  check_limits(d, option);
  return Domain(std::move(d));
}

}  // namespace

double least_elements(const Declaration& d) {
  const auto least = [&](std::string_view axis) {
    return static_cast<double>(d.size_rule(axis).snap(1));
  };
  if (d.op == Op::attention) {
    return least("batch") * least("kv_heads") *
           (least("head_group") * least("queries") + least("keys")) *
           (least("head_dim") + least("value_dim"));
  }
  double elements = 2;  // x and grad_out
  for (const std::string_view axis : schema_of(d.op).axis_names) elements *= least(axis);
  return elements;
}

std::vector<Domain> aimed_domains(const Domain& domain, const Aim& aim) {
  Declaration d = domain.declaration();
  const std::vector<std::string_view>& axes = schema_of(d.op).axis_names;
  if (!aim.dtypes.empty())
    std::erase_if(d.dtypes, [&](DType dtype) { return !contains(aim.dtypes, dtype); });
  if (d.dtypes.empty()) reject("--dtype", "it takes none of these");
  for (const auto& [axis, rule] : aim.sizes) {
    if (contains(axes, axis)) narrow_axis(d, axis, rule, "--size");
  }
  if (d.op == Op::attention && aim.sizes.contains("head_dim") && !aim.sizes.contains("value_dim"))
    narrow_axis(d, "value_dim", aim.sizes.at("head_dim"), "--size");
  for (const std::string& name : aim.without) {
    if (contains(d.required, name)) reject("--without", "it requires {}", name);
    std::erase(d.takes, name);
    d.excludes.push_back({name});
  }
  for (const std::string& name : aim.with) require(d, name, "--with");
  if (aim.shapes.empty()) return {checked(d, "--size")};

  std::vector<Domain> domains;
  for (const AxisSizes& shape : aim.shapes) {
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
