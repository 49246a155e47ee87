// The formulas of plain.cpp, for a pack of one row's elements at a time. Nothing is kept
// between the passes over a row, since computing it again is faster than reading it.
#include <algorithm>

#include "core/base/pack.hpp"
#include "oracles/norm/oracle.hpp"
#include "oracles/norm/residual_sum.hpp"
#include "oracles/rounding.hpp"

namespace kernfuzz {
namespace {

/// An input, which may be absent.
struct Source {
  const float* values = nullptr;
  int64_t count = 0;

  explicit Source(const Tensor* tensor) {
    if (tensor != nullptr)
      std::tie(values, count) = std::pair(tensor->values.data(), std::ssize(tensor->values));
  }
  explicit operator bool() const { return count > 0; }
  template <typename P>
  KERNFUZZ_INLINE P at(int64_t i) const {
    return count > 0 ? P::load(values + i, count - i) : P(0);
  }
};

/// An output, which may be absent. It has room for a pack past its end.
struct Sink {
  double* value = nullptr;
  double* bound = nullptr;
  double* size = nullptr;
  double e_chain = 0;  ///< If it sums over rows: the relative error of doing so.

  Sink() = default;
  Sink(Reference* output, int64_t terms) : e_chain(chain(terms)) {
    if (output == nullptr) return;
    value = output->value.data();
    bound = output->bound.data();
    size = output->size.data();
  }
  explicit operator bool() const { return value != nullptr; }

  /// Lanes past the row's end are overwritten by the next row.
  template <typename P>
  KERNFUZZ_INLINE void set(int64_t i, P term, P error, P magnitude) const {
    term.store(value + i);
    error.store(bound + i);
    magnitude.store(size + i);
  }
  KERNFUZZ_INLINE void set_one(int64_t i, double term, double error, double magnitude) const {
    std::tie(value[i], bound[i], size[i]) = std::tuple(term, error, magnitude);
  }
  template <typename P>
  KERNFUZZ_INLINE void reduce(int64_t i, typename P::Mask real, P term, P error,
                              P magnitude) const {
    if (value == nullptr) return;
    set(i, P::load(value + i) + P::where(real, term),
        P::load(bound + i) + P::where(real, error + e_chain * (abs(term) + error)),
        P::load(size + i) + P::where(real, magnitude));
  }
};

struct NormPlan {
  Source x, weight, bias, residual, mod_scale, mod_shift, grad_out, grad_residual_out;
  Sink out, residual_out, mean, rstd;
  Sink grad_x, grad_weight, grad_bias, grad_residual, grad_mod_scale, grad_mod_shift;
  Rows rows;
  int64_t groups;      ///< Rows after which the weight and bias repeat.
  int64_t batch_rows;  ///< Rows that share a modulation.
  bool centred;
  bool residual_is_copied;  ///< Its gradient may have passed through the case's dtype.
  double per_element;       ///< 1 / width
  double eps, offset, e_sum;
  double unit, floor;
  SumRounding sum;
  double unit_mid, floor_mid, limit_mid;
};

template <typename P>
class NormRow {
 public:
  KERNFUZZ_INLINE NormRow(const NormPlan& plan, int64_t r)
      : p_(plan),
        row_(r),
        first_(r * plan.rows.width),
        channel_(plan.groups > 1 ? r % plan.groups * plan.rows.width : 0),
        modulation_(plan.mod_scale || plan.mod_shift ? r / plan.batch_rows * plan.rows.width : 0) {}

  /// False if the row is extreme.
  KERNFUZZ_INLINE bool run() {
    if (!normalise()) return false;
    for (int64_t j = 0; j < width_; j += P::kLanes) {
      const Element e = element(j);
      const Affine y = forward(j, e);
      if (p_.grad_out) backward_to_h(j, e, y);
    }
    if (p_.grad_out) backward_to_x();
    return !any(peak_ > p_.limit_mid);
  }

 private:
  struct Element {
    typename P::Mask real;  ///< The lanes that lie within the row.
    P x, h, e_h, natural;
    P w, e_w, m, e_m;
  };
  struct Affine {
    P value, error, size;
  };
  struct Gradient {
    P g, gy, e_gy, t, e_t;
  };

  KERNFUZZ_INLINE P x_at(int64_t j) const {
    const P x = p_.x.at<P>(first_ + j);
    return p_.residual ? x + p_.residual.at<P>(first_ + j) : x;
  }
  KERNFUZZ_INLINE P e_x_of(P x) const { return p_.sum.unit * abs(x) + p_.sum.floor; }
  KERNFUZZ_INLINE P e_stored(P value) const { return p_.unit * abs(value) + p_.floor; }
  KERNFUZZ_INLINE double mean(P sums) const { return sums.sum() * p_.per_element; }

  KERNFUZZ_INLINE bool normalise() {
    P sum, size, e_sum, e_squares, peak;
    for (int64_t j = 0; (p_.centred || p_.residual) && j < width_; j += P::kLanes) {
      const auto real = P::first_lanes(width_ - j);
      const P x = P::where(real, x_at(j));
      sum += x;
      size += abs(x);
      e_sum += p_.e_sum * abs(x);
      if (!p_.residual) continue;
      p_.residual_out.set(first_ + j, x, kUnit * abs(x),
                          abs(p_.x.at<P>(first_ + j)) + abs(p_.residual.at<P>(first_ + j)));
      const P e_x = P::where(real, e_x_of(x));
      e_sum += e_x;
      e_squares += e_x * e_x;
      peak = max(peak, abs(x));
    }
    if (p_.centred) {
      centre_ = sum.sum() / static_cast<double>(width_);  // exact, if the row is constant
      e_centre_ = mean(e_sum) + kFlush;
      p_.mean.set_one(row_, centre_, e_centre_, mean(size));
    }
    P squares;
    for (int64_t j = 0; j < width_; j += P::kLanes) {
      const P deviation = P::where(P::first_lanes(width_ - j), x_at(j) - centre_);
      squares += deviation * deviation;
    }
    const double var = mean(squares);
    const double e_spread = e_centre_ + (p_.residual ? std::sqrt(mean(e_squares)) : 0);
    const double e_var = p_.e_sum * var + e_spread * (e_spread + 2 * std::sqrt(var)) + kFlush;
    r_ = 1 / std::sqrt(var + p_.eps);
    const double r_high = std::min(1 / std::sqrt(std::max(var - e_var, 0.0) + p_.eps), kUnbounded);
    e_r_ = std::max(r_high - r_, r_ - 1 / std::sqrt(var + e_var + p_.eps)) + 4 * kUnit * r_;
    p_.rstd.set_one(row_, r_, e_r_, r_);
    return var + p_.eps >= 0x1p-80 && !any(peak > p_.sum.limit);
  }

  KERNFUZZ_INLINE Element element(int64_t j) const {
    Element e{P::first_lanes(width_ - j), x_at(j)};
    P e_input = e_centre_ + 2 * kUnit * abs(e.x);
    if (p_.residual) e_input += e_x_of(e.x);
    e.h = (e.x - centre_) * r_;
    e.e_h =
        e_input * (r_ + e_r_) + abs(e.x - centre_) * e_r_ + p_.unit_mid * abs(e.h) + p_.floor_mid;
    e.natural = max(abs(e.h), 1);
    e.w = p_.weight ? p_.weight.at<P>(channel_ + j) + p_.offset : 1;
    e.e_w = (p_.offset != 0 ? p_.unit_mid : 0) * abs(e.w);
    e.m = 1;
    if (!p_.mod_scale) return e;
    e.m += p_.mod_scale.at<P>(modulation_ + j);
    e.e_m = p_.unit_mid * abs(e.m) + kUnit * abs(e.m - 1);
    return e;
  }

  KERNFUZZ_INLINE Affine forward(int64_t j, const Element& e) {
    const P bias = p_.bias.at<P>(channel_ + j);
    const P product = abs(e.h * e.w);
    Affine y{e.h * e.w + bias,
             e.e_h * abs(e.w) + (abs(e.h) + e.e_h) * e.e_w + 2 * kUnit * (product + abs(bias)),
             e.natural * abs(e.w) + abs(bias)};
    if (p_.bias) y.error += p_.unit_mid * product + p_.floor_mid;
    if (!p_.mod_scale && !p_.mod_shift) {
      p_.out.set(first_ + j, y.value, y.error, y.size);
      return y;
    }
    y.error += p_.unit_mid * abs(y.value) + p_.floor_mid;
    peak_ = max(peak_, P::where(e.real, y.size));
    const P shift = p_.mod_shift.at<P>(modulation_ + j);
    const P error = y.error * abs(e.m) + (abs(y.value) + y.error) * e.e_m + p_.floor_mid +
                    (p_.unit_mid + 2 * kUnit) * abs(y.value * e.m) + 2 * kUnit * abs(shift);
    p_.out.set(first_ + j, y.value * e.m + shift, error, y.size * abs(e.m) + abs(shift));
    return y;
  }

  KERNFUZZ_INLINE Gradient gradient(int64_t j, const Element& e) const {
    Gradient d{P::where(e.real, p_.grad_out.at<P>(first_ + j))};
    d.gy = d.g * e.m;
    if (p_.mod_scale) d.e_gy = abs(d.g) * e.e_m + p_.unit_mid * abs(d.gy) + p_.floor_mid;
    d.t = d.gy * e.w;
    d.e_t = P::where(e.real,
                     d.e_gy * abs(e.w) + abs(d.gy) * e.e_w + p_.unit_mid * abs(d.t) + p_.floor_mid);
    return d;
  }

  KERNFUZZ_INLINE void backward_to_h(int64_t j, const Element& e, const Affine& y) {
    const Gradient d = gradient(j, e);
    p_.grad_mod_shift.reduce(modulation_ + j, e.real, d.g, P(0), abs(d.g));
    if (p_.grad_mod_scale) {
      p_.grad_mod_scale.reduce(modulation_ + j, e.real, d.g * y.value,
                               abs(d.g) * (y.error + p_.unit_mid * abs(y.value)) + p_.floor_mid,
                               abs(d.g) * y.size);
    }
    p_.grad_bias.reduce(channel_ + j, e.real, d.gy, d.e_gy, abs(d.gy));
    p_.grad_weight.reduce(
        channel_ + j, e.real, d.gy * e.h,
        abs(d.gy) * (e.e_h + p_.unit_mid * abs(e.h)) + d.e_gy * (abs(e.h) + e.e_h) + p_.floor_mid,
        abs(d.gy) * e.natural);
    peak_ = max(peak_, max(abs(d.gy), abs(d.t)) * e.natural);
    slope_ += d.t * e.h;
    slope_size_ += abs(d.t) * e.natural;
    e_slope_ += abs(d.t) * (e.e_h + p_.e_sum * abs(e.h)) + d.e_t * (abs(e.h) + e.e_h);
    level_ += d.t;
    e_level_ += p_.e_sum * abs(d.t) + d.e_t;
  }

  KERNFUZZ_INLINE void backward_to_x() const {
    const double slope = mean(slope_);
    const double slope_size = mean(slope_size_);
    const double e_slope = r_ * kFlush + mean(e_slope_);
    const double level = p_.centred ? mean(level_) : 0;
    const double e_level = p_.centred ? mean(e_level_) : 0;
    for (int64_t j = 0; j < width_; j += P::kLanes) {
      const Element e = element(j);
      const Gradient d = gradient(j, e);
      const P inner = d.t - level - e.h * slope;
      const P e_inner = 4 * kUnit * abs(d.t) + d.e_t + e_level + e.e_h * std::abs(slope) +
                        (abs(e.h) + e.e_h) * e_slope;
      P value = r_ * inner;
      P error = (r_ + e_r_) * e_inner + e_r_ * abs(inner) + kFlush * abs(e.x);
      P size = r_ * (abs(d.t) + e.natural * slope_size);
      if (p_.grad_residual_out) {
        const P skip = p_.grad_residual_out.at<P>(first_ + j);
        error += P::where(!equal(skip, 0), e_stored(abs(value) + error + abs(skip)));
        value += skip;
        size += abs(skip);
      }
      p_.grad_x.set(first_ + j, value, error, size);
      if (!p_.grad_residual) continue;
      p_.grad_residual.set(first_ + j, value,
                           p_.residual_is_copied ? error + e_stored(value) : error, size);
    }
  }

  const NormPlan& p_;
  const int64_t width_ = p_.rows.width;
  const int64_t row_;
  const int64_t first_;
  const int64_t channel_;
  const int64_t modulation_;
  double centre_ = 0, e_centre_ = 0;
  double r_ = 0, e_r_ = 0;
  P peak_;  ///< Of the products.
  P slope_, slope_size_, e_slope_, level_, e_level_;
};

/// A GroupNorm's weight or bias, and its gradient, with an entry for each position.
class PerPosition {
 public:
  PerPosition(const Tensor* parameter, Reference* gradient, int64_t positions)
      : parameter_(parameter), gradient_(gradient), positions_(positions) {
    if (positions == 1 || parameter == nullptr) return;
    for (const float value : parameter->values)
      spread_.values.insert(spread_.values.end(), positions, value);
    parameter_ = &spread_;
    if (gradient == nullptr) return;
    sums_ = zero_output(gradient->dtype, {std::ssize(spread_.values)});
    set_slack(sums_, kWidestPack);
  }

  Source source() const { return Source(parameter_); }
  Sink sink(int64_t terms) { return {sums_.value.empty() ? gradient_ : &sums_, terms}; }

  void add_up_positions() {
    const auto add_up = [&](const std::vector<double>& parts, std::vector<double>& totals) {
      for (size_t channel = 0; channel < totals.size(); ++channel) {
        double total = 0;
#pragma omp simd reduction(+ : total)
        for (int64_t i = 0; i < positions_; ++i) total += parts[channel * positions_ + i];
        totals[channel] = total;
      }
    };
    if (sums_.value.empty()) return;
    add_up(sums_.value, gradient_->value);
    add_up(sums_.bound, gradient_->bound);
    add_up(sums_.size, gradient_->size);
  }

 private:
  const Tensor* parameter_;
  Reference* gradient_;
  int64_t positions_;
  Tensor spread_;
  Reference sums_;
};

/// Adds the outputs, but for the gradients of `weight` and `bias`.
NormPlan plan_of(const Case& c, const Precision& precision, PerPosition& weight, PerPosition& bias,
                 Expected& expected) {
  const Tensor& x = c.at("x");
  const Rows rows = norm_rows(c);
  const int64_t count = std::ssize(x.values);
  const Tensor* modulation = c.has("mod_scale") ? c.find("mod_scale") : c.find("mod_shift");
  const int64_t batch_rows = rows.count / (modulation != nullptr ? modulation->shape[0] : 1);
  const DType mid = precision.narrow_products ? c.dtype : DType::fp32;
  return {
      .x = Source(&x),
      .weight = weight.source(),
      .bias = bias.source(),
      .residual = Source(c.find("residual")),
      .mod_scale = Source(c.find("mod_scale")),
      .mod_shift = Source(c.find("mod_shift")),
      .grad_out = Source(c.find("grad_out")),
      .grad_residual_out = Source(c.find("grad_residual_out")),
      .out = {&add_output(expected, "out", c.dtype, x.shape), 1},
      .residual_out = {c.has("residual")
                           ? &add_output(expected, "residual_out", c.at("residual").dtype, x.shape)
                           : nullptr,
                       1},
      .mean = {is_centred(c.op) ? &add_output(expected, "mean", DType::fp32, statistics_shape(c))
                                : nullptr,
               1},
      .rstd = {&add_output(expected, "rstd", DType::fp32, statistics_shape(c)), 1},
      .grad_x = {add_gradient(expected, c, "x"), 1},
      .grad_weight = weight.sink(count / x.shape[1]),
      .grad_bias = bias.sink(count / x.shape[1]),
      .grad_residual = {add_gradient(expected, c, "residual"), 1},
      .grad_mod_scale = {add_gradient(expected, c, "mod_scale"), batch_rows},
      .grad_mod_shift = {add_gradient(expected, c, "mod_shift"), batch_rows},
      .rows = rows,
      .groups = c.params.groups,
      .batch_rows = batch_rows,
      .centred = is_centred(c.op),
      .residual_is_copied = c.has("residual") && c.at("residual").dtype != c.dtype,
      .per_element = 1 / static_cast<double>(rows.width),
      .eps = c.params.eps,
      .offset = c.params.weight_offset,
      .e_sum = tree(rows.width, precision.lanes),

      .unit = unit_roundoff(c.dtype),
      .floor = underflow(c.dtype),
      .sum = residual_sum_rounding(c, precision),
      .unit_mid = unit_roundoff(mid),
      .floor_mid = underflow(mid),
      .limit_mid = largest(mid)};
}

}  // namespace

std::optional<Expected> tuned_norm_oracle(const Case& c, const Precision& precision) {
  const Tensor& x = c.at("x");
  const auto is_ordinary = [](const auto& entry) { return all_below(entry.second, kMaxSquared); };
  if (x.values.empty() || !std::ranges::all_of(c.tensors, is_ordinary)) return std::nullopt;
  if (precision.backward_from_output && c.has("grad_out")) return std::nullopt;
  const int64_t positions = element_count(std::span(x.shape).subspan(2));

  Expected expected{.tuned = true};
  PerPosition weight(c.find("weight"), add_gradient(expected, c, "weight"), positions);
  PerPosition bias(c.find("bias"), add_gradient(expected, c, "bias"), positions);
  const NormPlan plan = plan_of(c, precision, weight, bias, expected);
  for (auto& [name, output] : expected.outputs) set_slack(output, kWidestPack);
  const bool ordinary = vectorised([plan](auto bytes) {
    for (int64_t r = 0; r < plan.rows.count; ++r) {
      if (!NormRow<Pack<bytes>>(plan, r).run()) return false;
    }
    return true;
  });
  if (!ordinary) return std::nullopt;
  for (auto& [name, output] : expected.outputs) set_slack(output, 0);
  weight.add_up_positions();
  bias.add_up_positions();
  store_norm_outputs(c, expected);
  return expected;
}

}  // namespace kernfuzz
