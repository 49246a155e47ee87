#include "fuzz/explain/observations.hpp"

#include <fmt/format.h>

#include <set>

#include "core/base/words.hpp"

namespace kernfuzz {
namespace {

/// The factor that takes the right values of the symptom's output to the kernel's, if one does so
/// for every element to within its bound.
std::optional<double> common_factor(const Lab& lab, const Case& c) {
  constexpr size_t kLeastDistinctValues = 4;
  const std::optional<Trial> trial = lab.observe(c);
  const std::string& name = lab.symptom().output;
  if (!trial || trial->output(name) == nullptr || trial->verdict.find(lab.symptom()) == nullptr)
    return std::nullopt;
  const Results& results = trial->reply.results;
  const std::vector<float>& values = trial->output(name)->values;
  Expected expected = expected_of(trial->called, lab.declared(), results);
  Reference& right = expected.outputs.at(name);
  double products = 0;
  double squares = 0;
  std::set<double> distinct;
  for (const int64_t i : wrong_elements(trial->called, lab.declared(), results, name)) {
    products += values[i] * right.value[i];
    squares += right.value[i] * right.value[i];
    distinct.insert(std::abs(right.value[i]));
  }
  const double factor = products / squares;
  if (distinct.size() < kLeastDistinctValues || !std::isfinite(factor)) return std::nullopt;
  for (double& value : right.value) value *= factor;
  for (double& bound : right.bound) bound *= std::max(std::abs(factor), 1.0);
  right.low.clear();
  right.high.clear();
  right.sums.clear();
  const Verdict scaled = judge(trial->called, lab.declared(), results, std::move(expected));
  return scaled.find(lab.symptom()) == nullptr ? std::optional(factor) : std::nullopt;
}

std::string factor_text(const Lab& lab, const Case* original) {
  if (lab.symptom().check != Check::mismatch) return "";
  // The shrunk case has too few values to tell a factor from any other error.
  std::optional<double> factor = original != nullptr ? common_factor(lab, *original) : std::nullopt;
  if (!factor) factor = common_factor(lab, with_plain_values(lab.smallest(), 1));
  if (!factor) return "";
  const std::string& name = lab.symptom().output;
  return *factor == 0 ? name + " is all zeros."
                      : fmt::format("{} is {:.3g} times the right value.", name, *factor);
}

std::string threshold_text(const Lab& lab) {
  constexpr int64_t kLeastThreshold = 8;
  const Case& c = lab.smallest();
  for (const Axis& axis : axes_of(c)) {
    if (axis.size < kLeastThreshold || !lab.passes(resized(c, axis.name, axis.size - 1))) continue;
    const auto fails_at = [&](int64_t size) { return lab.fails(resized(c, axis.name, size)); };
    if (!fails_at(axis.size + 1) || !fails_at(axis.size * 3 / 2) || fails_at(axis.size / 2))
      continue;
    return fmt::format("it starts at {} = {}: one fewer passes, and longer ones fail.", axis.name,
                       grouped(axis.size));
  }
  return "";
}

}  // namespace

std::string observation(const Lab& lab, const Case* original) {
  if (lab.trial() == nullptr) return "";
  const std::string threshold = threshold_text(lab);
  return threshold.empty() ? factor_text(lab, original) : threshold;
}

}  // namespace kernfuzz
