#include "properties/declare/input_kinds.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

struct SizeRange {
  int64_t least;
  int64_t most;
  const char* phrase;
};

constexpr std::array<SizeRange, 5> kSizeRanges{{{1, 1, "1"},
                                                {2, 16, "2-16"},
                                                {17, 256, "17-256"},
                                                {257, 4096, "257-4096"},
                                                {4097, kMaxElements, "4097+"}}};

std::string size_kind_id(std::string_view axis, const SizeRange& range) {
  return fmt::format("{}:{}", axis, range.phrase);
}

bool takes_condition(const Declaration& d, const Condition& condition) {
  if (contains(d.excludes, Names{condition.name})) return false;
  if (condition.kind == Kind::feature) return d.can(condition.name);
  if (condition.kind == Kind::dtype) {
    return std::ranges::any_of(d.dtypes, [&](DType t) { return name_of(t) == condition.name; });
  }
  if (condition.name == "16_bit") return d.dtypes != std::vector{DType::fp32};
  if (condition.name == "backward") return !d.gradients.empty();
  if (condition.name == "mask_encoding") return d.conventions.mask.size() > 1;
  return true;
}

bool takes_sizes(const Declaration& d, const AxisInfo& axis, const SizeRange& range) {
  const auto is_taken = [&](std::string_view feature) { return d.can(feature); };
  if (!axis.needs.empty() && std::ranges::none_of(axis.needs, is_taken)) return false;
  if (!axis.more_needs.empty() && !d.can(axis.more_needs) && range.least > 1) return false;
  const int64_t size = d.size_rule(axis.name).snap(range.most);
  return size >= range.least && size <= range.most;
}

}  // namespace

std::vector<InputKind> input_kinds(const Domain& domain) {
  const Declaration& d = domain.declaration();
  std::vector<InputKind> kinds;
  for (const Condition& condition : domain.conditions())
    kinds.push_back({condition.name, "", condition.phrase, takes_condition(d, condition)});
  for (const AxisInfo& axis : d.op->axes) {
    for (const SizeRange& range : kSizeRanges) {
      kinds.push_back({size_kind_id(axis.name, range), std::string(axis.name), range.phrase,
                       takes_sizes(d, axis, range)});
    }
  }
  return kinds;
}

Names kinds_of(const Domain& domain, const Case& c) {
  if (c.expect_error) return {};
  Names ids = domain.held(c);
  const std::vector<Axis> axes = axes_of(c);
  for (const std::string_view axis : axis_names(c.op)) {
    if (std::ranges::find(axes, axis, &Axis::name) == axes.end()) continue;
    const int64_t size = size_of(axes, axis);
    for (const SizeRange& range : kSizeRanges) {
      if (size >= range.least && size <= range.most) ids.push_back(size_kind_id(axis, range));
    }
  }
  return ids;
}

}  // namespace kernfuzz
