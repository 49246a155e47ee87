#include "oracles/rounding.hpp"

#include <algorithm>

#include "core/base/pack.hpp"

namespace kernfuzz {

Reference zero_output(DType dtype, const Shape& shape) {
  Reference output{dtype, shape};
  const int64_t count = element_count(shape);
  for (std::vector<double>* part : {&output.value, &output.bound, &output.size}) {
    part->reserve(count + kWidestPack);
    part->resize(count);
  }
  return output;
}

void set_slack(Reference& output, int64_t elements) {
  const int64_t count = element_count(output.shape);
  for (std::vector<double>* part : {&output.value, &output.bound, &output.size})
    part->resize(count + elements);
}

Reference& add_output(Expected& expected, std::string_view name, DType dtype, const Shape& shape) {
  return expected.outputs[std::string(name)] = zero_output(dtype, shape);
}

Reference* add_gradient(Expected& expected, const Case& c, std::string_view name) {
  const Tensor* input = c.find(name);
  if (input == nullptr || !c.has("grad_out")) return nullptr;
  return &add_output(expected, "grad_" + std::string(name), input->dtype, input->shape);
}

bool store(Reference& output, int64_t terms) {
  const double unit = unit_roundoff(output.dtype);
  const double floor = underflow(output.dtype) + static_cast<double>(terms) * kFlush;
  const double limit = largest(output.dtype);
  const double* values = output.value.data();
  const double* sizes = output.size.data();
  double* bounds = output.bound.data();
  return vectorised([=, count = std::ssize(output.value)](auto /*bytes*/) {
    int64_t misfits = 0;
#pragma omp simd reduction(+ : misfits)
    for (int64_t i = 0; i < count; ++i) {
      const double magnitude = std::abs(values[i]);
      const double bound = bounds[i] + unit * (magnitude + bounds[i]) + floor;
      const bool is_finite = bound < 0x1p128;
      const bool size_fits = sizes[i] <= limit;
      const bool result_fits = magnitude + (is_finite ? kMargin * bound : 0) <= limit;
      bounds[i] = is_finite ? bound : INFINITY;
      misfits += size_fits && result_fits ? 0 : 1;
    }
    return misfits == 0;
  });
}

void store_or_extreme(Expected& expected, Reference* output, int64_t terms) {
  if (output == nullptr) return;
  extreme_if(expected, !store(*output, terms), "a result is not finite, or may not fit its dtype");
}

void check_squares(Expected& expected, const Case& c,
                   std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const Tensor* tensor = c.find(name);
    extreme_if(expected, tensor != nullptr && peak(*tensor) > kMaxSquared,
               "a sum of squares may not fit FP32");
  }
}

void softmax_weights(std::span<const double> scores, double shift, std::span<double> e_scores,
                     double e_sum, Weights& result) {
  const size_t n = scores.size();
  result.w.resize(n);
  result.e_w.resize(n);
  const double top = std::ranges::max(scores);
  double sum = 0;
  for (size_t j = 0; j < n; ++j) sum += result.w[j] = std::exp(scores[j] - top);
  const double log_sum = std::log(sum);
  result.lse = shift + top + log_sum;

  // A score's error is exponentiated, not linearised: large scores make it exceed 1.
  double sum_low = 0;
  double sum_high = 0;
  double worst = 0;
  for (size_t j = 0; j < n; ++j) {
    const double w = result.w[j] /= sum;
    const double e = e_scores[j] +=
        4 * kUnit * (std::abs(shift + scores[j]) + std::abs(result.lse) + 2);
    const bool small = e < 0x1p-8;  // then 1 - e <= exp(-e), and exp(e) <= 1 + e + e^2
    sum_low += w * (small ? 1 - e : std::exp(-e));
    sum_high += result.e_w[j] =
        small ? w * (1 + e + e * e) : std::exp(scores[j] - top - log_sum + e);
    worst = std::max(worst, e);
  }
  result.e_lse = std::min(worst, std::max(std::log(sum_high), -std::log(sum_low))) + e_sum +
                 4 * kUnit * (std::abs(result.lse) + 2);

  const double widen = (1 + e_sum) / std::max(sum_low, 1e-300);
  bool no_digit_left = false;
  for (size_t j = 0; j < n; ++j) {
    result.e_w[j] = result.e_w[j] * widen - result.w[j] + kFlush;
    no_digit_left = no_digit_left || !(result.e_w[j] <= 1);
  }
  // Weights recomputed from the LSE are not capped at 1.
  if (no_digit_left) std::ranges::fill(result.e_w, kUnbounded);
}

double lse_slack(double lse, double shift, int64_t terms) {
  const double magnitude = std::abs(lse - shift) + std::min(std::abs(shift), kMaskLike);
  return std::min(std::expm1(4 * kUnit * (magnitude + 2 + std::log(static_cast<double>(terms)))),
                  kUnbounded);
}

}  // namespace kernfuzz
