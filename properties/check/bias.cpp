#include "properties/check/bias.hpp"
#include <fmt/format.h>
#include <algorithm>
#include "core/cases/parameters.hpp"
#include "core/cases/schema.hpp"
#include "oracles/dropout.hpp"
#include "properties/check/rerun_judge.hpp"
#include "properties/check/variants.hpp"
#include "properties/declare/out_dtype.hpp"

namespace kernfuzz {
namespace {

/// In unit roundoffs. Truncation is 0.72 of them on average, and rounding to nearest 0.
constexpr double kBiasThreshold = 0.3;
/// With so many elements, the mean error of a draw is good to about a tenth of that.
constexpr int64_t kProbeElements = 256;
constexpr size_t kMostProbeElements = 1 << 18;

/// An output's mean error, relative to the right values. Each is a least-squares fit.
struct Bias {
  double along = 0;   ///< result = (1 + along) x right
  double offset = 0;  ///< result = right + offset x |right|
};

/// Counts from the nearest number of the dtype, so that the last rounding adds no bias of its own.
Bias bias_of(const OutputRule& rule, const Tensor& result) {
  const Reference& right = rule.reference();
  const double unit = unit_roundoff(right.dtype);
  Bias sums;
  double weights = 0;
  for (int64_t i = 0; i < std::ssize(result.values); ++i) {
    const double size = right.size[i];
    const double value = right.value[i] / size;
    // Cancellation magnifies the biases of FP32, which are allowed; so does underflow.
    if (!(std::abs(value) >= 1.0 / 64 && right.bound[i] <= 16 * unit * size) || rule.undefined(i) ||
        !std::isfinite(right.value[i]))
      continue;
    const double error = (double{result.values[i]} - round_to(right.dtype, right.value[i])) / size;
    sums.along += error * value;
    sums.offset += error * std::abs(value);
    weights += value * value;
  }
  return weights > 0 ? Bias{sums.along / weights, sums.offset / weights} : Bias{};
}

/// A constant, such as a scale, that a declared step rounds to the dtype is off by the same amount
/// in every element.
double bias_allowed(const Precision& p, const Case& c, DType dtype) {
  const bool has_factor = has_dropout(c) || find_parameter(c.op, "scale") != nullptr;
  const auto constants =
      std::ranges::count(std::array{p.narrow_scaled_q, p.narrow_scaled_k, p.narrow_scores,
                                    p.narrow_products && has_factor},
                         true);
  // A gradient of attention comes through three truncations.
  const double units = kBiasThreshold + static_cast<double>(constants) + (p.truncates ? 3 : 0);
  // Tensor cores truncate their FP32 sums.
  int64_t longest = 0;
  for (const Axis& axis : axes_of(c)) longest = std::max(longest, axis.size);
  return units * std::max(unit_roundoff(dtype), unit_roundoff(c.dtype)) + 2 * p.exp_error +
         static_cast<double>(longest) * unit_roundoff(DType::fp32);
}

/// One output, which has been past the threshold on one side in every draw so far.
struct Suspect {
  std::string output;
  double Bias::* direction;
  double sign;
  double allowed;
  double total = 0;  ///< Over the draws.
};

using Biases = std::map<std::string, Bias>;

Biases biases_of(const Declaration& declaration, Expected expected, const Results& results) {
  Biases biases;
  for (auto& [name, reference] : in_written_dtypes(declaration, std::move(expected)).outputs) {
    const auto result = results.outputs.find(name);
    if (result != results.outputs.end() && is_float(reference.dtype) &&
        reference.dtype != DType::fp32)
      biases[name] =
          bias_of(OutputRule(declaration.conventions, std::move(reference), false), result->second);
  }
  return biases;
}

/// In the order of the outputs, so that the first is the nearest to the cause.
std::vector<Suspect> all_suspects(const Declaration& declaration, const Case& called) {
  std::vector<Suspect> suspects;
  for (const OutputSpec& spec : output_specs(called, declaration)) {
    if (!is_float(spec.dtype) || spec.dtype == DType::fp32) continue;
    const double allowed = bias_allowed(declaration.precision, called, spec.dtype);
    for (const auto direction : {&Bias::along, &Bias::offset}) {
      for (const double sign : {-1, 1}) suspects.push_back({spec.name, direction, sign, allowed});
    }
  }
  return suspects;
}

std::string bias_text(const Suspect& suspect) {
  const double mean = suspect.total / kBiasDraws;
  const std::string what = suspect.direction == &Bias::along
                               ? fmt::format("{:.4f} times the right value", 1 + mean)
                               : fmt::format("too {} by {:.2g}% of its magnitude",
                                             mean < 0 ? "low" : "high", 100 * std::abs(mean));
  return fmt::format(
      "on average {} is {}, and rounding explains {:.2g}%\n"
      "it errs that way on all {} draws of random values, though each element is within its bound",
      suspect.output, what, 100 * suspect.allowed, kBiasDraws);
}

/// Repeats independent entries, such as rows, which leaves each one's arithmetic as it is.
Case with_enough_elements(const Domain& domain, Case c) {
  for (const Axis& axis : axes_of(c)) {
    const int64_t elements = element_count(out_shape(c));
    if (elements >= kProbeElements) break;
    if (!is_independent(c.op, axis)) continue;
    const int64_t wanted = axis.size * ((kProbeElements + elements - 1) / elements);
    Case larger = resized(c, axis.name, domain.declaration().size_rule(axis.name).snap(wanted));
    if (element_count(out_shape(larger)) > elements && domain.admits(larger)) c = std::move(larger);
  }
  return c;
}

/// Small values give the terms of a softmax like weights. Otherwise the greatest, which is exactly
/// 1 and has no error, would hide the errors of the rest.
Case with_mild_values(const Case& probe, int draw) {
  Case c = with_plain_values(probe, draw);
  for (const Input& input : c.op->inputs) {
    if (input.role == Role::data) scale_by_power_of_two(c.at(std::string(input.name)), -1);
  }
  return c;
}

bool is_small_enough_to_probe(const Case& c) {
  size_t elements = 0;
  for (const auto& [name, tensor] : c.tensors) elements += tensor.values.size();
  return elements <= kMostProbeElements;
}

}  // namespace

std::optional<Case> bias_probe(const Domain& domain, const Case& c) {
  // In FP32 the bounds are tight enough to show any bias that matters. An FP16 accumulator may
  // truncate as often as it likes.
  if (c.dtype == DType::fp32 || domain.declaration().precision.narrow_accumulator ||
      element_count(out_shape(c)) == 0 || !is_small_enough_to_probe(c))
    return std::nullopt;
  for (const auto& [name, tensor] : c.tensors) {
    if (!is_float(tensor.dtype) && tensor.dtype != DType::boolean) return std::nullopt;
  }
  // An unusual number, such as a scale of 0, can make some step give the same result on every
  // draw. The rounding of that result is then a bias, and no fault.
  std::optional<Case> probe = c;
  for (const Parameter& parameter : c.op->parameters) {
    const Condition* condition = domain.condition(parameter.name);
    if (probe && condition != nullptr && real_value(parameter, probe->params))
      probe = domain.without(*probe, *condition);
  }
  if (probe) probe = with_enough_elements(domain, std::move(*probe));
  return probe && is_small_enough_to_probe(*probe) ? probe : std::nullopt;
}

void check_bias(const Domain& domain, const Subject& subject, const Case& c, Verdict& verdict) {
  const std::optional<Case> probe = bias_probe(domain, c);
  if (!probe) return;
  const Declaration& declaration = domain.declaration();
  std::vector<Suspect> suspects = all_suspects(declaration, domain.as_called(*probe));
  for (int draw = 1; draw <= kBiasDraws && !suspects.empty(); ++draw) {
    Case drawn = with_mild_values(*probe, draw);
    if ((subject.stop && subject.stop()) || !domain.objection(drawn).empty()) return;
    const Case called = domain.as_called(drawn);
    const Reply reply = subject.call(called, {});
    if (!reply.refusal.empty() && reply.faults.empty()) return;
    Expected expected =
        reply.has_results() ? expected_of(called, declaration, reply.results) : Expected{};
    if (!expected.extreme.empty()) return;
    if (!reply.has_results() || !reply.faults.empty() ||
        !judge(called, declaration, reply.results, expected).failures.empty()) {
      verdict.other_failing_case = std::make_shared<Case>(std::move(drawn));
      return;
    }
    const Biases biases = biases_of(declaration, std::move(expected), reply.results);
    const auto bias = [&](const Suspect& s) { return biases.at(s.output).*s.direction; };
    std::erase_if(suspects, [&](const Suspect& s) { return !(s.sign * bias(s) > s.allowed); });
    for (Suspect& suspect : suspects) suspect.total += bias(suspect);
  }
  if (!suspects.empty())
    add_failure(verdict,
                Failure{{Check::unbiased, suspects.front().output}, bias_text(suspects.front())});
}

}  // namespace kernfuzz
