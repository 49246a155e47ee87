// On a nearly constant row, rounding may move the mean and rstd far. But it moves them alike for
// every element. With d = x - mean, and p for what storing x + residual in 16 bits adds to it:
//   h = a d + b + c p,                     where a is the kernel's rstd
//   grad_x = a (t - mean(t)) + A d + B + C p
// The backward pass may compute the statistics again, so it has numbers of its own.
#include "oracles/norm/shared_statistics.hpp"

#include <algorithm>
#include <numeric>

#include "oracles/norm/residual_sum.hpp"
#include "oracles/norm/stages.hpp"
#include "oracles/quantize.hpp"
#include "oracles/shared_terms.hpp"

namespace kernfuzz {
namespace {

using std::abs;

/// A row is narrowed if its statistics alone may move a normalised value by this much.
constexpr double kBlunt = 1.0 / 16;
/// Above the reciprocal root of any FP32 number but 0.
constexpr double kGreatestRstd = 0x1p76;

/// One element of a row. `e_d` is what it errs by alone.
struct Column {
  double d, e_d, p;
  double size;             ///< Of the input.
  double kept = 1;         ///< What dropout multiplies it by.
  double gain, gain_size;  ///< out = gain h + level
  double level, level_size;
  double reach;  ///< The most by which an underflow in a product is magnified in `out`.
};

class RowNarrower {
 public:
  RowNarrower(const Case& c, const Precision& precision, const OracleRequest& request,
              Expected& expected)
      : case_(c), precision_(precision), request_(request), expected_(expected) {
    if (has_dropout(c)) dropout_.emplace(c, request, x_.shape, unused_);
  }

  void narrow(int64_t r) {
    load(r);
    narrow_out();
    if (!case_.has("grad_out") || precision_.backward_from_output) return;
    narrow_gradient("grad_x");
    if (residual_ != nullptr) narrow_gradient("grad_residual");
  }

 private:
  static double at(const Tensor* tensor, int64_t i) {
    return tensor != nullptr ? tensor->values[i] : 0;
  }

  const Tensor* result(std::string_view name) const {
    const auto found = request_.kernel_outputs->find(name);
    return found != request_.kernel_outputs->end() ? &found->second : nullptr;
  }

  /// The one 16-bit dtype that the sum may be rounded to; empty if its rounding cannot be foreseen.
  std::optional<DType> stored_dtype() const {
    const DType other = residual_ != nullptr ? residual_->dtype : case_.dtype;
    const DType dtype = case_.dtype != DType::fp32 ? case_.dtype : other;
    const bool is_foreseen = dtype != DType::fp32 && (other == dtype || other == DType::fp32) &&
                             !precision_.exact_residual_sum && !precision_.truncates;
    return has_sum_ && is_foreseen ? std::optional(dtype) : std::nullopt;
  }

  /// Sets `d` to the input itself.
  void load_input(int64_t i, Column& e) const {
    if (dropout_) e.kept = dropout_->factor(i);
    const double x = x_.values[i] * e.kept;
    e.d = x + at(residual_, i);
    e.e_d = dropout_ ? (Dropout::kError + 2 * unit_mid_) * abs(x) + floor_mid_ : 0;
    e.size = abs(e.d);
    e.p = 0;
    if (stored_) {
      // Near a tie it may go either way.
      const double doubt = kMargin * (e.e_d + kUnit * abs(e.d));
      const double below = saturate(*stored_, e.d - doubt);
      const double above = saturate(*stored_, e.d + doubt);
      e.p = (below + above) / 2 - e.d;
      e.e_d += (above - below) / 2 + kUnit * abs(e.d);
    } else if (has_sum_) {
      e.e_d += sum_.unit * abs(e.d) + sum_.floor;
    }
    e.e_d += 2 * kUnit * abs(e.d) + kFlush;  // allows for x rstd - mean rstd
  }

  void load(int64_t r) {
    first_ = r * rows_.width;
    const int64_t positions = element_count(std::span(x_.shape).subspan(2));
    const int64_t first_channel = first_ / positions % x_.shape[1];
    const Tensor* modulation = mod_scale_ != nullptr ? mod_scale_ : mod_shift_;
    const int64_t batch = modulation != nullptr ? r / (rows_.count / modulation->shape[0]) : 0;
    const Reference* mean = is_centred(case_.op) ? &expected_.outputs.at("mean") : nullptr;
    double e_input = 0;
    for (int64_t j = 0; j < rows_.width; ++j) {
      Column& e = columns_[j];
      load_input(first_ + j, e);
      e_input = std::max(e_input, e.e_d + abs(e.p));
      e.d -= mean != nullptr ? mean->value[r] : 0;
      const int64_t channel = first_channel + (positions > 1 ? j / positions : j);
      const double w = weight_ != nullptr ? at(weight_, channel) + case_.params.weight_offset : 1;
      const double scale = at(mod_scale_, batch * rows_.width + j);
      const double shift = at(mod_shift_, batch * rows_.width + j);
      e.gain = w * (1 + scale);
      e.gain_size = abs(w) * (1 + abs(scale));
      e.reach = (1 + abs(w)) * (1 + abs(scale));
      e.level = at(bias_, channel) * (1 + scale) + shift;
      e.level_size = abs(at(bias_, channel)) * (1 + abs(scale)) + abs(shift);
    }
    // A standard deviation grows by no more than the error of the deviations.
    const Reference& rstd = expected_.outputs.at("rstd");
    e_centre_ = mean != nullptr ? kMargin * mean->bound[r] : 0;
    e_deviation_ = e_centre_ + kMargin * e_input;
    const double slip = kMargin * (tree(rows_.width, precision_.lanes) + 4 * kUnit);
    least_rstd_ = (1 - slip) / (1 / rstd.value[r] + e_deviation_);
    most_rstd_ = std::min({rstd.value[r] + kMargin * rstd.bound[r],
                           (1 + slip) / std::sqrt(case_.params.eps), kGreatestRstd});
  }

  template <typename Factor>
  std::vector<double> each(Factor factor) const {
    std::vector<double> values(columns_.size());
    for (int64_t j = 0; j < std::ssize(values); ++j) values[j] = factor(columns_[j], j);
    return values;
  }

  /// Errors that are relative to a product are taken from the result, which holds that product.
  /// `roundings` counts those in the dtype of the products.
  void add_own_errors(DType stored, int roundings, SharedRow& row) const {
    const double relative = roundings * unit_mid_ + 8 * kUnit;
    for (size_t j = 0; j < row.seen.size(); ++j) {
      const double result = abs(row.seen[j]) + (row.e_seen.empty() ? 0 : row.e_seen[j]);
      row.error[j] += (relative + unit_roundoff(stored)) * result + underflow(stored);
    }
  }

  void narrow_out() {
    constexpr int kRoundings = 6;
    Reference& out = expected_.outputs.at("out");
    const Tensor* results = result("out");
    if (results == nullptr) return;
    SharedRow row;
    DType stored = DType::fp32;
    if (is_quantized(case_)) {
      read_codes(case_, *request_.kernel_outputs, first_ / rows_.width, row.seen, row.e_seen);
    } else {
      const std::span seen = std::span(results->values).subspan(first_, rows_.width);
      row.seen.assign(seen.begin(), seen.end());
      // A declared `out_dtype` may be the narrower of the two.
      stored = std::ranges::max({case_.dtype, results->dtype}, {}, unit_roundoff);
    }
    row.base = each([](const Column& e, int64_t) { return e.level; });
    row.error = each([&](const Column& e, int64_t) {
      return (kRoundings * unit_mid_ + 8 * kUnit) * e.level_size +
             kRoundings * floor_mid_ * e.reach +
             (is_quantized(case_) ? 0 : underflow(results->dtype));
    });
    add_own_errors(stored, kRoundings, row);
    const auto e_factor = [&](const Column& e, int64_t) {
      // 1 + mod_scale may cancel, and then its rounding is not relative to the result.
      return e.gain_size * e.e_d +
             2 * kUnit * (e.gain_size - abs(e.gain)) * (abs(e.d) + e_deviation_);
    };
    row.terms.push_back({least_rstd_, most_rstd_,
                         each([](const Column& e, int64_t) { return e.gain * e.d; }),
                         each(e_factor)});
    add_term(row, e_centre_ * most_rstd_, [](const Column& e, int64_t) { return e.gain; });
    if (stored_) add_term(row, most_rstd_, [](const Column& e, int64_t) { return e.gain * e.p; });
    narrow_row(row, first_, out);
  }

  /// A term with exact factors, whose number may have either sign.
  template <typename Factor>
  void add_term(SharedRow& row, double most, Factor factor) const {
    if (most > 0) row.terms.push_back({-most, most, each(factor)});
  }

  void narrow_gradient(std::string_view name) {
    const Tensor* seen = result(name);
    if (seen == nullptr) return;
    const float* g = &case_.at("grad_out").values[first_];
    const std::vector<double> t = each([&](const Column& e, int64_t j) { return g[j] * e.gain; });
    const std::vector<double> e_t = each([&](const Column& e, int64_t j) {
      return 4 * (unit_mid_ + kUnit) * abs(g[j]) * e.gain_size + 4 * floor_mid_ * e.reach;
    });
    const auto mean = [&](auto term) {
      const std::vector<double> terms = each(term);
      return std::accumulate(terms.begin(), terms.end(), 0.0) / static_cast<double>(terms.size());
    };
    const bool centred = is_centred(case_.op);
    const double level = centred ? mean([&](const Column&, int64_t j) { return t[j]; }) : 0;
    const double e_sum = tree(rows_.width, precision_.lanes);
    const double e_level =
        mean([&](const Column&, int64_t j) { return e_sum * abs(t[j]) + e_t[j]; });
    // A = -rstd^2 mean(t h)
    const double most_slope =
        kMargin * std::pow(most_rstd_, 3) * mean([&](const Column& e, int64_t j) {
          return (abs(t[j]) + e_t[j]) * (abs(e.d) + e_deviation_ + floor_mid_ / least_rstd_) +
                 kFlush;
        });
    const auto kept = [&](const Column& e) { return name == "grad_x" ? e.kept : 1; };
    const Tensor* skip = case_.find("grad_residual_out");
    SharedRow row;
    row.seen = each([&](const Column&, int64_t j) { return seen->values[first_ + j]; });
    row.base = each([&](const Column& e, int64_t j) { return kept(e) * at(skip, first_ + j); });
    // It may be stored in the case's dtype before the skip is added, and again before it is copied.
    row.error = each([&](const Column& e, int64_t j) {
      return 2 * unit_roundoff(case_.dtype) * (abs(row.seen[j]) + abs(row.base[j])) +
             kept(e) * (2 * underflow(case_.dtype) + kFlush * e.size);
    });
    add_own_errors(seen->dtype, 3, row);
    row.terms.push_back({least_rstd_, most_rstd_,
                         each([&](const Column& e, int64_t j) { return kept(e) * (t[j] - level); }),
                         each([&](const Column& e, int64_t j) {
                           return kept(e) * (e_t[j] + 4 * kUnit * abs(level));
                         })});
    add_term(row, most_slope, [&](const Column& e, int64_t) { return kept(e) * e.d; });
    row.terms.back().e_factor = each([&](const Column& e, int64_t) {
      return kept(e) * (e.e_d + (unit_mid_ + 2 * kUnit) * (abs(e.d) + e_deviation_) +
                        floor_mid_ / least_rstd_);
    });
    if (centred) {
      add_term(row, most_slope * e_centre_ + kMargin * most_rstd_ * e_level,
               [&](const Column& e, int64_t) { return kept(e); });
    }
    if (stored_) add_term(row, most_slope, [&](const Column& e, int64_t) { return kept(e) * e.p; });
    narrow_row(row, first_, expected_.outputs.find(name)->second);
  }

  const Case& case_;
  const Precision& precision_;
  const OracleRequest& request_;
  Expected& expected_;
  const Rows rows_ = norm_rows(case_);
  const Tensor& x_ = case_.at("x");
  const Tensor* weight_ = case_.find("weight");
  const Tensor* bias_ = case_.find("bias");
  const Tensor* residual_ = case_.find("residual");
  const Tensor* mod_scale_ = case_.find("mod_scale");
  const Tensor* mod_shift_ = case_.find("mod_shift");
  const bool has_sum_ = residual_ != nullptr || has_dropout(case_);
  const SumRounding sum_ = residual_sum_rounding(case_, precision_);
  const std::optional<DType> stored_ = stored_dtype();
  const double unit_mid_ = unit_roundoff(precision_.narrow_products ? case_.dtype : DType::fp32);
  const double floor_mid_ = underflow(precision_.narrow_products ? case_.dtype : DType::fp32);
  Expected unused_;
  std::optional<Dropout> dropout_;

  // Of the current row. The errors and ranges include the margin.
  std::vector<Column> columns_ = std::vector<Column>(rows_.width);
  int64_t first_ = 0;
  double e_centre_ = 0;
  double e_deviation_ = 0;
  double least_rstd_ = 0;
  double most_rstd_ = 0;
};

}  // namespace

void narrow_by_shared_statistics(const Case& c, const Precision& precision,
                                 const OracleRequest& request, Expected& expected) {
  const Rows rows = norm_rows(c);
  if (request.kernel_outputs == nullptr || !expected.extreme.empty() || rows.width < 2 ||
      has_activation(c) || c.has("gate") || c.has("cos"))
    return;
  const Reference& rstd = expected.outputs.at("rstd");
  const Reference* mean = is_centred(c.op) ? &expected.outputs.at("mean") : nullptr;
  std::optional<RowNarrower> narrower;
  for (int64_t r = 0; r < rows.count; ++r) {
    const double e_centre = mean != nullptr ? mean->bound[r] : 0;
    if (rstd.bound[r] / rstd.value[r] + e_centre * (rstd.value[r] + rstd.bound[r]) < kBlunt)
      continue;
    if (!narrower) narrower.emplace(c, precision, request, expected);
    narrower->narrow(r);
  }
}

}  // namespace kernfuzz
