#include "properties/shrink/edits.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/cases/axes.hpp"
#include "core/cases/parameters.hpp"
#include "core/cases/schema.hpp"
#include "properties/generator.hpp"

namespace kernfuzz {
namespace {

// A long axis or tensor is probed at this many places for each size of chunk.
constexpr int64_t kProbes = 8;

struct Span {
  int64_t first;
  int64_t last;
};

/// Chunks of [0, size) of one length, from the end backwards, with both ends among them.
std::vector<Span> chunks(int64_t size, int64_t length, int64_t most) {
  const int64_t count = (size + length - 1) / length;
  const int64_t probes = std::min(count, most);
  std::vector<Span> spans;
  for (int64_t probe = probes - 1; probe >= 0; --probe) {
    const int64_t first =
        probes == 1 ? 0 : std::min(probe * (count - 1) / (probes - 1) * length, size - length);
    spans.push_back({first, first + length});
  }
  return spans;
}

int64_t power_of_two_below(int64_t size) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size - 1)));
}

/// Keeps `span` of an axis, or else drops it; and does the same to the axis's twin, if asked.
Edit cut(size_t axis_index, Span span, bool keep_span, std::string_view twin) {
  return [=](const Case& c) {
    const Axis axis = axes_of(c)[axis_index];
    Indices kept = index_range(0, axis.size);
    std::erase_if(kept, [&](int64_t i) { return (i >= span.first && i < span.last) != keep_span; });
    const Case result = keep(c, axis, kept);
    return twin.empty() ? result : keep(result, twin, kept);
  };
}

float rounded_to_bits(DType dtype, float value, int bits) {
  if (!std::isfinite(value) || value == 0) return value == 0 ? 0 : value;
  const int shift = bits - 1 - std::ilogb(value);
  return saturate(dtype,
                  std::ldexp(std::round(std::ldexp(static_cast<double>(value), shift)), -shift));
}

using ValueEdit = std::function<float(float)>;

Edit change_values(const std::string& name, Span span, const ValueEdit& change) {
  return [=](const Case& c) -> std::optional<Case> {
    const auto values = std::span(c.at(name).values).subspan(span.first, span.last - span.first);
    if (std::ranges::all_of(values, [&](float value) { return change(value) == value; }))
      return std::nullopt;
    Case result = c;
    std::ranges::transform(values, result.at(name).values.begin() + span.first, change);
    return result;
  };
}

ValueEdit set_to(float constant) {
  return [constant](float) { return constant; };
}

std::vector<ValueEdit> simplifications(const Tensor& tensor) {
  if (tensor.dtype == DType::boolean) return {set_to(1)};
  const DType dtype = tensor.dtype;
  std::vector<ValueEdit> changes{set_to(0), set_to(1),
                                 [](float value) { return std::abs(value) < 1024 ? 0 : value; },
                                 [](float value) { return std::round(value) + 0.0F; }};
  for (const int bits : {1, 2, 4, 7, 11, 16}) {
    changes.emplace_back([=](float value) { return rounded_to_bits(dtype, value, bits); });
  }
  return changes;
}

void add_tensor_edits(const std::string& name, const Tensor& tensor, Edits& edits) {
  const int64_t count = std::ssize(tensor.values);
  if (count == 0) return;
  for (const ValueEdit& change : simplifications(tensor))
    edits.push_back(change_values(name, {0, count}, change));
  for (const float sample : {tensor.values.front(), tensor.values.back()}) {
    edits.push_back(change_values(name, {0, count}, set_to(sample)));
  }
  for (const int exponent : {-16, 16, -4, 4, -1, 1}) {
    edits.emplace_back([=](Case c) {
      scale_by_power_of_two(c.at(name), exponent);
      return c;
    });
  }
}

void add_chunk_edits(const std::string& name, const Tensor& tensor, Edits& edits) {
  const int64_t count = std::ssize(tensor.values);
  const std::vector<ValueEdit> changes = simplifications(tensor);
  // Single values are worth the runs only where a person will read them.
  const int64_t shortest = count <= 32 ? 1 : count / kProbes;
  for (int64_t length = count > 1 ? power_of_two_below(count) : 0; length >= shortest;
       length /= 2) {
    for (const Span span : chunks(count, length, 32)) {
      for (size_t i = 0; i < (length == 1 ? changes.size() : std::min<size_t>(changes.size(), 2));
           ++i) {
        edits.push_back(change_values(name, span, changes[i]));
      }
    }
  }
}

template <typename Mutate>
void add_edit(Edits& edits, const Mutate& mutate) {
  edits.emplace_back([mutate](Case c) {
    mutate(c);
    return c;
  });
}

void add_window_edits(const Case& c, Edits& edits) {
  for (const WindowSide& side : window_sides(c.op)) {
    const int64_t reach = side.of(c.params);
    for (const int64_t smaller : {int64_t{-1}, int64_t{0}, reach / 2, reach - 1}) {
      if (smaller < reach && smaller >= -1)
        add_edit(edits, [=](Case& e) { side.of(e.params) = smaller; });
    }
  }
}

}  // namespace

std::string_view leading_twin(const Op* op, std::string_view axis) {
  const AxisInfo* info = find_axis(op, axis);
  return info != nullptr && !info->twin.empty() && find_axis(op, info->twin) > info ? info->twin
                                                                                    : "";
}

// A value that is only a matter of degree has a usual one to go back to, which is simpler yet.
std::optional<float> shrinkable_value(const Parameter& parameter, const Params& params) {
  return parameter.is_feature && is_set(parameter, params) ? real_value(parameter, params)
                                                           : std::nullopt;
}

int64_t reading_cost(float value) {
  if (value == 0) return std::signbit(value) ? 1 : 0;
  if (!std::isfinite(value)) return std::isnan(value) ? 4 : 2;
  const int fraction_bits = 23 - std::countr_zero(std::bit_cast<uint32_t>(value) | 0x800000U);
  const int exponent = std::ilogb(value);
  return 1 + 2 * fraction_bits + (exponent < 0 ? -2 * exponent : exponent) + (value < 0 ? 1 : 0);
}

Edits size_edits(const Domain& domain, const Case& c) {
  const std::vector<Axis> axes = axes_of(c);
  std::vector<std::pair<int64_t, Edit>> ranked;  // by how little of its axis an edit keeps
  for (size_t a = 0; a < axes.size(); ++a) {
    const int64_t size = axes[a].size;
    if (size < 2) continue;
    const auto add = [&](Span span, bool keep_span) {
      const int64_t kept = keep_span ? span.last - span.first : size - (span.last - span.first);
      const std::string_view twin = leading_twin(c.op, axes[a].name);
      if (!twin.empty() && size_of(axes, twin) == size) {
        ranked.emplace_back(kept * 4096 / size, cut(a, span, keep_span, twin));
      }
      ranked.emplace_back(kept * 4096 / size, cut(a, span, keep_span, ""));
    };
    const SizeRule rule = domain.declaration().size_rule(axes[a].name);
    for (const int64_t allowed : {rule.snap(1), rule.snap(size - 1)}) {
      if (allowed > 1 && allowed < size) add({0, allowed}, true);
    }
    for (int64_t length = power_of_two_below(size); length > 0; length /= 2) {
      // A failure need not be monotonic in size, so try short pieces as well as small cuts.
      for (const Span span : chunks(size, length, size <= 16 ? size : 2)) add(span, true);
      for (const Span span : chunks(size, length, size <= 32 ? size : kProbes)) add(span, false);
    }
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<int64_t, Edit>::first);
  Edits edits;
  for (auto& [rank, edit] : ranked) edits.push_back(std::move(edit));
  return edits;
}

Edits condition_edits(const Domain& domain, const Case& c) {
  Edits edits;
  // The general ones come last in the list, and take the most with them.
  for (const Condition& condition : domain.conditions()) {
    if (!condition.holds(c)) continue;
    edits.insert(edits.begin(), [&](const Case& from) { return domain.without(from, condition); });
  }
  for (const auto& [name, tensor] : c.tensors) {
    if (!tensor.strides.empty())
      add_edit(edits, [name = name](Case& e) { e.at(name).strides.clear(); });
    if (tensor.offset != 0) add_edit(edits, [name = name](Case& e) { e.at(name).offset = 0; });
  }
  return edits;
}

Edits param_edits(const Domain& /*domain*/, const Case& c) {
  Edits edits;
  for (const int bits : {0, 1, 3, 8}) {
    const auto simple = [bits](float value) {
      return bits == 0 ? std::copysign(1.0F, value) : rounded_to_bits(DType::fp32, value, bits);
    };
    for (const Parameter& parameter : c.op->parameters) {
      const std::optional<float> value = shrinkable_value(parameter, c.params);
      if (value)
        add_edit(edits, [&parameter, to = simple(*value)](Case& e) {
          set_number(parameter, e.params, to);
        });
    }
  }
  add_window_edits(c, edits);
  if (const auto own = hooks_or_none(c.op->generator).simplifications) {
    for (const Change& change : own(c)) add_edit(edits, change);
  }
  return edits;
}

Edits value_edits(const Domain& /*domain*/, const Case& c) {
  Edits edits;
  for (const auto& [name, tensor] : c.tensors) add_tensor_edits(name, tensor, edits);
  for (const auto& [name, tensor] : c.tensors) add_chunk_edits(name, tensor, edits);
  return edits;
}

}  // namespace kernfuzz
