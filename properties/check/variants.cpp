#include "properties/check/variants.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/cases/fill.hpp"
#include "core/cases/schema.hpp"
#include "oracles/oracle.hpp"
#include "properties/relations.hpp"

namespace kernfuzz {
namespace {

// It fits FP16, and its products fit FP32.
constexpr float kLargeFiller = 4096;

/// Spoils each run of `width` values that is not in use.
void spoil(Case& c, const std::string& name, const std::vector<bool>& in_use, size_t width,
           bool with_nan) {
  // Each has its own, or spoiling could make two inputs equal, which is another kind of case.
  const Input* input = find_input(c.op, name);
  float filler = kLargeFiller -
                 (input != nullptr ? 32.0F * static_cast<float>(input - c.op->inputs.data()) : 0);
  Tensor& tensor = c.at(name);
  // An 8-bit code has less room, and its scale is still to come.
  if (!is_float(tensor.dtype)) filler = saturate(tensor.dtype, filler / 32);
  with_nan = with_nan && has_nan(tensor.dtype);
  for (size_t i = 0; i < tensor.values.size(); ++i) {
    if (!in_use[i / width]) tensor.values[i] = with_nan ? NAN : (i % 3 == 2 ? -filler : filler);
  }
}

Case forward_only(Case c) {
  drop_backward(c);
  return c;
}

/// The case with each value replaced by the bits of its own index, so that a cut shows what it
/// kept.
Case numbered(Case c) {
  c.tensors["grad_out"] = filled(c.dtype, out_shape(c), 0);
  for (auto& [name, tensor] : c.tensors) {
    for (uint32_t i = 0; i < tensor.values.size(); ++i) tensor.values[i] = std::bit_cast<float>(i);
  }
  return c;
}

}  // namespace

std::optional<Case> with_hidden_values_spoiled(const Case& c, bool with_nan) {
  const auto values_in_use = hooks_or_none(c.op->relations).values_in_use;
  if (values_in_use == nullptr) return std::nullopt;
  std::optional<Case> result;
  for (const auto& [name, in_use, width] : values_in_use(c)) {
    if (!contains(in_use, false)) continue;
    if (!result) result = c;
    spoil(*result, name, in_use, width, with_nan);
  }
  if (result) store_broadcast_tensors(*result);
  return result;
}

std::optional<Entry> pick_entry(const Case& c, bool last, bool with_nan) {
  const std::vector<Axis> axes = axes_of(c);
  const auto axis =
      std::ranges::find_if(axes, [&](const Axis& own) { return is_independent(c.op, own); });
  if (axis == axes.end() || axis->size < 2) return std::nullopt;
  const Indices index{last ? axis->size - 1 : 0};
  Entry entry{keep(forward_only(c), axis->name, index), {}, forward_only(c)};
  const Case own = keep(numbered(c), axis->name, index);
  for (const float bits : own.at("grad_out").values)
    entry.out.push_back(std::bit_cast<uint32_t>(bits));
  for (const Input& input : c.op->inputs) {
    if (input.role != Role::data) continue;
    const std::string name(input.name);
    std::vector<bool> in_use(c.at(name).values.size());
    for (const float bits : own.at(name).values) in_use[std::bit_cast<uint32_t>(bits)] = true;
    spoil(entry.crowded, name, in_use, 1, with_nan);
  }
  store_broadcast_tensors(entry.crowded);
  return entry;
}

std::optional<Infected> with_live_nan(const Case& c) {
  const auto find = hooks_or_none(c.op->relations).dependence;
  const std::optional<Dependence> dependence = find != nullptr ? find(c) : std::nullopt;
  if (!dependence) return std::nullopt;
  Infected result{forward_only(c), dependence->output};
  result.c.at(std::string(c.op->inputs.front().name)).values[dependence->input] = NAN;
  store_broadcast_tensors(result.c);
  return result;
}

Case with_plain_values(Case c, uint64_t seed) {
  store_broadcast_tensors(c);
  for (auto& [name, tensor] : c.tensors) {
    const Input* input = find_input(c.op, name);
    const Content content = input != nullptr ? input->content : Content::numbers;
    if (tensor.dtype == DType::boolean || content == Content::slopes) continue;
    // Codes keep their magnitude, which their scale makes up for.
    const double spread = is_float(tensor.dtype) ? 1 : std::max(peak(tensor) / 4, 1.0);
    const bool may_mask = input != nullptr && input->may_mask();
    const double masked = content == Content::additive_mask ? -kMaskLike : -INFINITY;
    for (size_t i = 0; i < tensor.values.size(); ++i) {
      if (may_mask && tensor.values[i] <= masked) continue;
      tensor.values[i] =
          saturate(tensor.dtype, spread * bell(split_mix(hash_text(name) + seed, i)));
    }
  }
  return c;
}

Case with_other_layout(Case c) {
  const bool contiguous = std::ranges::all_of(
      c.tensors, [](const auto& entry) { return entry.second.strides.empty(); });
  for (auto& [name, tensor] : c.tensors) {
    Shape padded = tensor.shape;
    padded.back() += 8;
    tensor.strides = contiguous && padded.size() > 1 ? contiguous_strides(padded) : Shape{};
  }
  return c;
}

Case lookalike(const Domain& domain, Case c) {
  const auto change = [&](const std::function<void(Case&)>& edit) {
    Case changed = c;
    edit(changed);
    if (domain.admits(changed)) c = std::move(changed);
  };
  change([](Case& e) { e = with_other_layout(e); });
  change([](Case& e) {
    for (auto& [name, tensor] : e.tensors) std::ranges::reverse(tensor.values);
  });
  for (const auto other_setting : hooks_or_none(c.op->relations).other_settings)
    change(other_setting);
  return c;
}

void add_malformed(std::vector<Case>& calls, Case c, const std::function<void(Case&)>& mistake) {
  mistake(c);
  c.expect_error = true;
  if (is_valid(c) && !malformation(c).empty()) calls.push_back(std::move(c));
}

void add_resized(std::vector<Case>& calls, const Case& c, const std::string& name, size_t dim) {
  if (!c.has(name) || c.at(name).shape[dim] < 2) return;
  const int64_t size = c.at(name).shape[dim];
  for (const int64_t wrong : {size + 1, size - 1}) {
    Indices kept = index_range(0, std::min(size, wrong));
    kept.resize(wrong, 0);
    if (wrong > 1)
      add_malformed(calls, c, [&](Case& m) { m.at(name) = take(m.at(name), dim, kept); });
  }
}

std::vector<Case> malformed_calls(const Case& c) {
  std::vector<Case> calls;
  // With nothing to compute, a library may return before it looks.
  if (std::ranges::any_of(c.tensors, [](const auto& entry) { return entry.second.values.empty(); }))
    return calls;
  if (const auto mistakes = hooks_or_none(c.op->relations).mistakes) mistakes(c, calls);
  return calls;
}

}  // namespace kernfuzz
