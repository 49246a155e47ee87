// LayerNorm, RMSNorm and GroupNorm:
//   h = (x + residual - mean) rstd,  y = h (weight + offset) + bias,  out = y (1 + scale) + shift
// and residual_out = x + residual. stages.hpp has what may come before and after that.
#include <algorithm>

#include "oracles/norm/oracle.hpp"
#include "oracles/norm/residual_sum.hpp"
#include "oracles/norm/stages.hpp"
#include "oracles/rounding.hpp"

namespace kernfuzz {
namespace {

using std::abs;

/// The error of a value that cannot be recovered. Its cube still fits FP64.
constexpr double kLost = 1e60;

/// One element of a row, on its way forward and back.
struct Element {
  int64_t index;       ///< In x.
  int64_t channel;     ///< In weight and bias.
  int64_t modulation;  ///< In mod_scale and mod_shift.
  double x, e_x;
  double h, e_h;
  double w, e_w;
  double y, e_y, y_size;
  double m, e_m;          ///< 1 + mod_scale
  double t, e_t, t_size;  ///< The gradient of h.
};

double value_or_zero(const Tensor* tensor, int64_t i) {
  return tensor != nullptr ? tensor->values[i] : 0;
}

class NormOracle {
 public:
  NormOracle(const Case& c, const Precision& precision, const OracleRequest& request)
      : case_(c),
        stages_(c, precision, request, expected_),
        rows_(norm_rows(c)),
        centred_(is_centred(c.op)),
        e_sum_(tree(rows_.width, precision.lanes)),
        unit_mid_(unit_roundoff(precision.narrow_products ? c.dtype : DType::fp32)),
        floor_mid_(underflow(precision.narrow_products ? c.dtype : DType::fp32)),
        limit_mid_(largest(precision.narrow_products ? c.dtype : DType::fp32)),
        sum_(residual_sum_rounding(c, precision)),
        from_output_(precision.backward_from_output),
        row_(rows_.width) {}

  Expected run() && {
    for (int64_t r = 0; r < rows_.count; ++r) {
      load(r);
      normalise(r);
      for (Element& e : row_) forward(e);
      for (Element& e : std::span(row_).first(from_output_ ? row_.size() : 0)) recover(e);
      stages_.finish_row(r, out_);
      if (grad_out_ == nullptr) continue;
      for (Element& e : row_) backward_to_h(e);
      backward_to_x();
    }
    check_squares(expected_, case_,
                  {"x", "weight", "bias", "residual", "mod_scale", "mod_shift", "grad_out",
                   "grad_residual_out"});
    store_norm_outputs(case_, expected_);
    return std::move(expected_);
  }

 private:
  /// How many elements of x add to one element of this output.
  int64_t terms_of(const Reference& output) const {
    return std::ssize(x_.values) / std::max<int64_t>(std::ssize(output.value), 1);
  }

  template <typename Term>
  double mean(Term term) const {
    double sum = 0;
    for (const Element& e : row_) sum += term(e);
    return sum / static_cast<double>(rows_.width);
  }

  void load(int64_t r) {
    const int64_t channels = x_.shape[1];
    const int64_t positions = element_count(std::span(x_.shape).subspan(2));
    const Tensor* modulation = mod_scale_ != nullptr ? mod_scale_ : mod_shift_;
    const int64_t batch = modulation != nullptr ? r / (rows_.count / modulation->shape[0]) : 0;
    for (int64_t j = 0; j < rows_.width; ++j) {
      Element& e = row_[j];
      e.index = r * rows_.width + j;
      e.channel =
          x_.shape.size() == 2 && channels == rows_.width ? j : e.index / positions % channels;
      e.modulation = batch * rows_.width + j;
      const Bounded input = stages_.gated_sum(e.index, sum_at(e.index));
      e.x = input.value;
      e.e_x = input.error;
    }
  }

  Bounded sum_at(int64_t i) {
    const Bounded x = stages_.dropped(i);
    if (residual_ == nullptr && !has_dropout(case_)) return x;
    const double sum = x.value + value_or_zero(residual_, i);
    const double size = x.size + abs(value_or_zero(residual_, i));
    if (residual_ != nullptr) add_term(*residual_out_, i, sum, x.error + kUnit * abs(sum), size);
    extreme_if(expected_, abs(sum) > sum_.limit, "x + residual does not fit its dtype");
    return {sum, x.error + sum_.unit * abs(sum) + sum_.floor, size};
  }

  // The variance may err by the mean's error times the spread, as in two passes or Welford's
  // method, but never by the square of the mean, as in E[x^2] - mean^2.
  void normalise(int64_t r) {
    const double centre = centred_ ? mean([](const Element& e) { return e.x; }) : 0;
    const double e_centre =
        centred_ ? mean([&](const Element& e) { return e_sum_ * abs(e.x) + e.e_x; }) + kFlush : 0;
    const double var = mean([&](const Element& e) { return (e.x - centre) * (e.x - centre); });
    const double e_spread =
        e_centre + std::sqrt(mean([](const Element& e) { return e.e_x * e.e_x; }));
    const double e_var = e_sum_ * var + e_spread * (e_spread + 2 * std::sqrt(var)) + kFlush;
    const double eps = case_.params.eps;
    extreme_if(expected_, var + eps < 0x1p-80, "the cube of rstd does not fit FP32");
    r_ = 1 / std::sqrt(var + eps);
    const double r_high = std::min(1 / std::sqrt(std::max(var - e_var, 0.0) + eps), kUnbounded);
    e_r_ = std::max(r_high - r_, r_ - 1 / std::sqrt(var + e_var + eps)) + 4 * kUnit * r_;
    if (centred_)
      add_term(*mean_, r, centre, e_centre, mean([](const Element& e) { return abs(e.x); }));
    add_term(rstd_, r, r_, e_r_, r_);
    for (Element& e : row_) {
      e.h = (e.x - centre) * r_;
      // 2u|x| allows for x rstd - mean rstd.
      e.e_h = (e_centre + e.e_x + 2 * kUnit * abs(e.x)) * (r_ + e_r_) + abs(e.x - centre) * e_r_ +
              unit_mid_ * abs(e.h) + floor_mid_;
    }
  }

  // In a size, a normalised value counts as at least 1, its natural magnitude.
  static double natural(const Element& e) { return std::max(abs(e.h), 1.0); }

  void forward(Element& e) {
    const double offset = case_.params.weight_offset;
    const double bias = value_or_zero(bias_, e.channel);
    e.w = weight_ != nullptr ? weight_->values[e.channel] + offset : 1;
    e.e_w = offset != 0 ? unit_mid_ * abs(e.w) : 0;
    e.y = e.h * e.w + bias;
    e.y_size = natural(e) * abs(e.w) + abs(bias);
    e.e_y =
        e.e_h * abs(e.w) + (abs(e.h) + e.e_h) * e.e_w + 2 * kUnit * (abs(e.h * e.w) + abs(bias));
    if (bias_ != nullptr) e.e_y += unit_mid_ * abs(e.h * e.w) + floor_mid_;
    e.m = 1 + value_or_zero(mod_scale_, e.modulation);
    e.e_m = mod_scale_ != nullptr ? unit_mid_ * abs(e.m) + kUnit * abs(e.m - 1) : 0;
    if (mod_scale_ == nullptr && mod_shift_ == nullptr) {
      add_term(out_, e.index, e.y, e.e_y, e.y_size);
      return;
    }
    e.e_y += unit_mid_ * abs(e.y) + floor_mid_;
    extreme_if(expected_, e.y_size > limit_mid_, "a product does not fit its dtype");
    const double shift = value_or_zero(mod_shift_, e.modulation);
    const double error = e.e_y * abs(e.m) + (abs(e.y) + e.e_y) * e.e_m + floor_mid_ +
                         (unit_mid_ + 2 * kUnit) * abs(e.y * e.m) + 2 * kUnit * abs(shift);
    add_term(out_, e.index, e.y * e.m + shift, error, e.y_size * abs(e.m) + abs(shift));
  }

  // y = (out - shift) / (1 + scale) and h = (y - bias) / weight, from the stored output. So its
  // rounding is magnified by a small weight, and a weight of 0 leaves nothing of h.
  void recover(Element& e) const {
    const auto e_quotient = [](double value, double e_above, double below, double e_below) {
      const double least = abs(below) - e_below;
      return least > 0 ? std::min((e_above + abs(value) * e_below) / least, kLost) : kLost;
    };
    const double e_out = out_.bound[e.index];
    const double e_stored = e_out +
                            unit_roundoff(case_.dtype) * (abs(out_.value[e.index]) + e_out) +
                            underflow(case_.dtype);
    e.e_y = e_quotient(e.y, e_stored, e.m, e.e_m) + 2 * kUnit * abs(e.y);
    e.e_h = e_quotient(e.h, e.e_y, e.w, e.e_w) + 2 * kUnit * abs(e.h);
  }

  /// Adds a term to a gradient that sums over rows, in one FP32 chain.
  void reduce(Reference* gradient, int64_t i, double value, double error, double size) const {
    if (gradient == nullptr) return;
    add_term(*gradient, i, value, error + chain(terms_of(*gradient)) * (abs(value) + error), size);
  }

  void backward_to_h(Element& e) {
    const auto [g, e_g, g_size] = stages_.upstream(e.index);
    reduce(grad_mod_shift_, e.modulation, g, e_g, g_size);
    reduce(grad_mod_scale_, e.modulation, g * e.y,
           abs(g) * (e.e_y + unit_mid_ * abs(e.y)) + e_g * (abs(e.y) + e.e_y) + floor_mid_,
           g_size * e.y_size);
    const double gy = g * e.m;
    const double gy_size = g_size * abs(e.m);
    const double e_gy =
        e_g * (abs(e.m) + e.e_m) +
        (mod_scale_ != nullptr ? abs(g) * e.e_m + unit_mid_ * abs(gy) + floor_mid_ : 0);
    reduce(grad_bias_, e.channel, gy, e_gy, gy_size);
    reduce(grad_weight_, e.channel, gy * e.h,
           abs(gy) * (e.e_h + unit_mid_ * abs(e.h)) + e_gy * (abs(e.h) + e.e_h) + floor_mid_,
           gy_size * natural(e));
    e.t = gy * e.w;
    e.t_size = gy_size * abs(e.w);
    e.e_t = e_gy * abs(e.w) + abs(gy) * e.e_w + unit_mid_ * abs(e.t) + floor_mid_;
    extreme_if(expected_, std::max(abs(gy), abs(e.t)) * natural(e) > limit_mid_,
               "a product does not fit its dtype");
  }

  // grad_x = rstd (t - mean(t) - h mean(t h)) + grad_residual_out
  void backward_to_x() {
    const double slope = mean([](const Element& e) { return e.t * e.h; });
    const double slope_size = mean([](const Element& e) { return e.t_size * natural(e); });
    // r * kFlush: some kernels add up t x, and scale it afterwards.
    const double e_slope =
        r_ * kFlush + mean([&](const Element& e) {
          return abs(e.t) * (e.e_h + e_sum_ * abs(e.h)) + e.e_t * (abs(e.h) + e.e_h);
        });
    const double level = centred_ ? mean([](const Element& e) { return e.t; }) : 0;
    const double e_level =
        centred_ ? mean([&](const Element& e) { return e_sum_ * abs(e.t) + e.e_t; }) : 0;
    const double unit = unit_roundoff(case_.dtype);
    for (const Element& e : row_) {
      const double inner = e.t - level - e.h * slope;
      const double e_inner = 4 * kUnit * abs(e.t) + e.e_t + e_level + e.e_h * abs(slope) +
                             (abs(e.h) + e.e_h) * e_slope;
      const double skip = value_or_zero(grad_residual_out_, e.index);
      auto [value, error, size] = stages_.back_to_sum(
          e.index, {r_ * inner, (r_ + e_r_) * e_inner + e_r_ * abs(inner) + kFlush * abs(e.x),
                    r_ * (e.t_size + natural(e) * slope_size)});
      // Where the add is not fused, each of its two terms has been stored in the case's dtype.
      if (skip != 0) error += unit * (abs(value) + error + abs(skip)) + underflow(case_.dtype);
      value += skip;
      size += abs(skip);
      const Bounded to_x = stages_.back_to_x(e.index, {value, error, size});
      add_term(*grad_x_, e.index, to_x.value, to_x.error, to_x.size);
      if (grad_residual_ == nullptr) continue;
      // The residual's gradient is that of x, perhaps as stored in a narrower dtype.
      const double e_copy = unit * abs(value) + underflow(case_.dtype);
      add_term(*grad_residual_, e.index, value,
               error + (residual_->dtype != case_.dtype ? e_copy : 0), size);
    }
  }

  const Case& case_;
  const Tensor& x_ = case_.at("x");
  const Tensor* weight_ = case_.find("weight");
  const Tensor* bias_ = case_.find("bias");
  const Tensor* residual_ = case_.find("residual");
  const Tensor* mod_scale_ = case_.find("mod_scale");
  const Tensor* mod_shift_ = case_.find("mod_shift");
  const Tensor* grad_out_ = case_.find("grad_out");
  const Tensor* grad_residual_out_ = case_.find("grad_residual_out");

  Expected expected_;
  Reference& out_ = add_output(expected_, "out", case_.dtype, x_.shape);
  Reference* residual_out_ =
      residual_ != nullptr ? &add_output(expected_, "residual_out", residual_->dtype, x_.shape)
                           : nullptr;
  Reference* mean_ = is_centred(case_.op)
                         ? &add_output(expected_, "mean", DType::fp32, statistics_shape(case_))
                         : nullptr;
  Reference& rstd_ = add_output(expected_, "rstd", DType::fp32, statistics_shape(case_));
  Reference* grad_x_ = add_gradient(expected_, case_, "x");
  Reference* grad_weight_ = add_gradient(expected_, case_, "weight");
  Reference* grad_bias_ = add_gradient(expected_, case_, "bias");
  Reference* grad_residual_ = add_gradient(expected_, case_, "residual");
  Reference* grad_mod_scale_ = add_gradient(expected_, case_, "mod_scale");
  Reference* grad_mod_shift_ = add_gradient(expected_, case_, "mod_shift");
  NormStages stages_;

  Rows rows_;
  bool centred_;
  double e_sum_;
  double unit_mid_;
  double floor_mid_;
  double limit_mid_;
  SumRounding sum_;
  bool from_output_;
  std::vector<Element> row_;
  double r_ = 0;
  double e_r_ = 0;
};

}  // namespace

Expected plain_norm_oracle(const Case& c, const Precision& precision,
                           const OracleRequest& request) {
  return NormOracle(c, precision, request).run();
}

}  // namespace kernfuzz
