// Tells a running sum that is kept in 16 bits, with no other dtype to compare with.
#include <fmt/format.h>
#include <numeric>
#include "core/base/words.hpp"
#include "fuzz/explain/causes.hpp"

namespace kernfuzz {
namespace {

/// The factor by which the symptom's output is off, as a whole; empty if that is no positive
/// number.
std::optional<double> overall_factor(const Lab& lab, const Case& c) {
  const std::optional<Trial> trial = lab.observe(c);
  const std::string& name = lab.symptom().output;
  if (!trial || trial->output(name) == nullptr || trial->verdict.failures.empty() ||
      !trial->verdict.extreme.empty())
    return std::nullopt;
  const std::vector<double> right =
      expected_of(trial->called, lab.declared(), trial->reply.results).outputs.at(name).value;
  const std::vector<float>& values = trial->output(name)->values;
  const double factor = std::inner_product(right.begin(), right.end(), values.begin(), 0.0) /
                        std::inner_product(right.begin(), right.end(), right.begin(), 0.0);
  return factor > 0 && std::isfinite(factor) ? std::optional(factor) : std::nullopt;
}

/// With zeros in all entries of the axis but one.
Case with_one_entry(Case c, std::string_view name, int64_t entry) {
  store_broadcast_tensors(c);
  const std::vector<Axis> axes = axes_of(c);
  const Axis& axis = *std::ranges::find(axes, name, &Axis::name);
  for (const AxisUse& use : axis.uses) {
    Tensor& tensor = c.at(use.tensor);
    const int64_t step = use.inner * element_count(std::span(tensor.shape).subspan(use.dim + 1));
    for (int64_t i = 0; tensor.dtype != DType::boolean && i < std::ssize(tensor.values); ++i) {
      if (i / step % axis.size != entry) tensor.values[i] = 0;
    }
  }
  return c;
}

/// A running sum of equal terms stalls once a term is below half its last bit. Whether the kernel
/// behaves so over `length` entries: it is right on two, counts an entry wherever it lies, and
/// falls behind as more are added.
bool stalls(const Lab& lab, std::string_view axis, int64_t length) {
  // Twice the terms halve the share that is counted. A norm takes the root of its sum.
  constexpr double kLeastStep = 0.25;
  constexpr int64_t kMostElements = 1 << 25;
  const Case one = with_plain_values(keep(lab.smallest(), axis, {0}), 1);
  int64_t elements = 0;
  for (const auto& [name, tensor] : one.tensors) elements += std::ssize(tensor.values);
  if (2 * length * elements > kMostElements) return false;
  const Case many = resized(one, axis, length);
  const std::optional<double> factor = overall_factor(lab, many);
  if (!factor || std::abs(std::log(*factor)) < kLeastStep) return false;
  const std::optional<double> longer = overall_factor(lab, resized(one, axis, 2 * length));
  const auto counts = [&](int64_t entry) { return lab.passes(with_one_entry(many, axis, entry)); };
  return longer && std::abs(std::log(*longer)) > std::abs(std::log(*factor)) + kLeastStep &&
         lab.passes(resized(one, axis, 2)) &&
         std::ranges::all_of(std::array<int64_t, 3>{0, length / 2, length - 1}, counts);
}

}  // namespace

MaybeCause narrow_sum(const Lab& lab) {
  const Case& c = lab.smallest();
  const Failure* failure = lab.trial()->verdict.find(lab.symptom());
  if (failure == nullptr || (failure->error == 0 && !failure->is_overflow) || !lab.holds("16_bit"))
    return std::nullopt;
  if (contains(lab.declared().dtypes, DType::fp32) && !lab.cured_without("16_bit"))
    return std::nullopt;
  const double unit = unit_roundoff(c.dtype);
  // The longer one stalls a sum that takes its terms a tile at a time.
  constexpr int64_t kLongest = 1 << 16;
  for (const Axis& axis : axes_of(c)) {
    const bool may_be_rounding = failure->is_overflow
                                     ? c.dtype == DType::fp16
                                     : failure->error <= 2 * static_cast<double>(axis.size) * unit;
    if (axis.size < 2 || !may_be_rounding) continue;
    for (const int64_t length : {static_cast<int64_t>(4 / unit), kLongest}) {
      if (!stalls(lab, axis.name, length)) continue;
      return Cause{
          "narrow",
          fmt::format("a running sum over {} is kept in 16 bits: each term counts by itself, "
                      "but a sum of {} equal ones has stopped growing. Keep it in FP32.",
                      axis.name, grouped(length))};
    }
  }
  return std::nullopt;
}

}  // namespace kernfuzz
