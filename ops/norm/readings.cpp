#include <algorithm>
#include "core/cases/op.hpp"
#include "ops/norm/hooks.hpp"
#include "ops/norm/quantize.hpp"
#include "ops/norm/stages.hpp"
#include "oracles/rounding.hpp"

namespace kernfuzz {
namespace {

struct RowStatistics {
  double mean = 0;  ///< 0 for RMSNorm.
  double variance = 0;
  double count;
  double eps;

  double rstd() const { return 1 / std::sqrt(variance + eps); }
};

/// `input` is the case's `normalised_input`.
RowStatistics statistics_of(const Case& c, std::span<const double> input, int64_t row) {
  const Rows rows = rows_of(c);
  const auto value = [&](int64_t j) { return input[rows.at(row, j)]; };
  RowStatistics s{.count = static_cast<double>(rows.width), .eps = c.params.eps};
  for (int64_t j = 0; j < (is_centred(c.op) ? rows.width : 0); ++j) s.mean += value(j) / s.count;
  for (int64_t j = 0; j < rows.width; ++j)
    s.variance += (value(j) - s.mean) * (value(j) - s.mean) / s.count;
  return s;
}

/// How far from the variance E[x^2] - mean^2 may come out.
double one_pass_slip(const RowStatistics& s, const Precision& precision) {
  return kMargin * tree(static_cast<int64_t>(s.count), precision.lanes) * s.mean * s.mean;
}

/// `out` is what a constant row gives, plus a part in proportion to rstd. That holds through every
/// stage but the activation.
class Rescaler {
 public:
  Rescaler(Case c, const Precision& precision) : rows_(rows_of(c)) {
    drop_backward(c);
    drop_quantize(c);
    expected_ = run_oracle(c, precision);
    std::ranges::fill(c.at("x").values, 0.0F);
    drop_tensor(c, "residual");
    c.params.eps = 1;
    base_ = run_oracle(c, precision).outputs.at("out").value;
  }

  const Rows& rows() const { return rows_; }
  const Reference& out() const { return expected_.outputs.at("out"); }
  const Expected& expected() const { return expected_; }

  void rescale(int64_t row, double ratio) {
    Reference& rstd = expected_.outputs.at("rstd");
    for (std::vector<double>* numbers : {&rstd.value, &rstd.bound, &rstd.size})
      (*numbers)[row] *= ratio;
    Reference& out = expected_.outputs.at("out");
    for (int64_t j = 0; j < rows_.width; ++j) {
      const int64_t i = rows_.at(row, j);
      out.value[i] = base_[i] + ratio * (out.value[i] - base_[i]);
      out.bound[i] *= std::max(ratio, 1.0);
      out.size[i] *= std::max(ratio, 1.0);
    }
  }

  /// The ratio of rstd that best gives this row, by least squares.
  double fit(int64_t row, const Tensor& seen) const {
    double along = 0;
    double squares = 0;
    for (int64_t j = 0; j < rows_.width; ++j) {
      const int64_t i = rows_.at(row, j);
      along += (seen.values[i] - base_[i]) * (out().value[i] - base_[i]);
      squares += (out().value[i] - base_[i]) * (out().value[i] - base_[i]);
    }
    return squares > 0 ? along / squares : 1;
  }

 private:
  Rows rows_;
  Expected expected_;
  std::vector<double> base_;
};

Reading as_other_rstd(std::string id, std::string text, double (*rstd)(const RowStatistics&)) {
  return {std::move(id), std::move(text), "",
          [rstd](const Case& c, const Precision& precision) -> std::optional<Expected> {
            if (has_activation(c)) return std::nullopt;
            Rescaler rescaler(c, precision);
            const std::vector<double> input = normalised_input(c);
            for (int64_t row = 0; row < rescaler.rows().count; ++row) {
              const RowStatistics s = statistics_of(c, input, row);
              if (!std::isfinite(rstd(s) / s.rstd())) return std::nullopt;
              rescaler.rescale(row, rstd(s) / s.rstd());
            }
            Expected expected = rescaler.expected();
            if (is_quantized(c)) quantize_output(c, precision, nullptr, expected);
            return expected;
          }};
}

/// One output as `rewrite` leaves it. The reading says nothing of the others.
Reading as_other_output(std::string id, std::string text, const std::string& name,
                        void (*rewrite)(const Case&, Reference&)) {
  return {std::move(id), std::move(text), "",
          [=](const Case& c, const Precision& precision) -> std::optional<Expected> {
            Expected expected = run_oracle(c, precision);
            std::erase_if(expected.outputs,
                          [&](const auto& output) { return output.first != name; });
            if (expected.outputs.empty()) return std::nullopt;
            rewrite(c, expected.outputs.at(name));
            return expected;
          }};
}

void take_values(const Tensor& tensor, Reference& output) {
  output.value.assign(tensor.values.begin(), tensor.values.end());
}

void add_residual_readings(Readings& readings) {
  readings.push_back(as_other_output(
      "residual_not_added", "it returns the residual as it was given, and not x + residual",
      "residual_out",
      [](const Case& c, Reference& output) { take_values(c.at("residual"), output); }));
  readings.push_back(
      as_other_output("residual_not_added", "it returns x, and not x + residual", "residual_out",
                      [](const Case& c, Reference& output) { take_values(c.at("x"), output); }));
  readings.push_back(as_other_case(
      "residual_gradient_through_norm",
      "it adds grad_residual_out to grad_out, and not to the gradient of x + residual", "",
      [](Case& e) {
        if (!e.has("grad_residual_out")) return;
        store_broadcast_tensors(e);
        std::vector<float>& values = e.at("grad_out").values;
        for (size_t i = 0; i < values.size(); ++i) values[i] += e.at("grad_residual_out").values[i];
        drop_tensor(e, "grad_residual_out");
      }));
}

/// Libraries save other things than rstd for the backward pass: its inverse, or the variance.
template <int kPower>
void raise_rstd(const Case& /*c*/, Reference& rstd) {
  for (size_t i = 0; i < rstd.value.size(); ++i) {
    const double raised = std::pow(rstd.value[i], kPower);
    rstd.bound[i] *= std::abs(kPower) * raised / rstd.value[i];
    rstd.value[i] = rstd.size[i] = raised;
  }
}

void take_variance(const Case& c, Reference& rstd) {
  raise_rstd<-2>(c, rstd);
  for (double& value : rstd.value) value -= c.params.eps;
}

std::optional<Expected> residual_from_out(const Case& c, const Precision& precision) {
  if (!c.has("residual")) return std::nullopt;
  Expected expected = run_oracle(c, precision);
  const Reference& out = expected.outputs.at("out");
  Reference& sum = expected.outputs.at("residual_out");
  for (size_t i = 0; i < sum.value.size(); ++i) {
    sum.value[i] = out.value[i] + c.at("residual").values[i];
    sum.size[i] = out.size[i] + std::abs(c.at("residual").values[i]);
    sum.bound[i] = out.bound[i] + unit_roundoff(sum.dtype) * sum.size[i];
  }
  return expected;
}

}  // namespace

Readings norm_readings(const Declaration& declaration, const Case& c) {
  Readings readings{
      as_other_rstd("unbiased_variance", "it divides the variance by n - 1, not n",
                    [](const RowStatistics& s) {
                      return 1 /
                             std::sqrt(s.variance * s.count / std::max(s.count - 1, 1.0) + s.eps);
                    }),
      as_other_rstd("eps_outside_root", "it adds eps to the root, not under it",
                    [](const RowStatistics& s) { return 1 / (std::sqrt(s.variance) + s.eps); }),
      as_other_rstd(
          "eps_as_floor", "it takes the greater of the variance and eps, not their sum",
          [](const RowStatistics& s) { return 1 / std::sqrt(std::max(s.variance, s.eps)); }),
      as_other_rstd("no_eps", "it adds no eps",
                    [](const RowStatistics& s) { return 1 / std::sqrt(s.variance); }),
      as_other_rstd("variance_as_zero", "it takes the variance to be 0",
                    [](const RowStatistics& s) { return 1 / std::sqrt(s.eps); })};
  readings.push_back(as_other_output("other_statistic",
                                     "it returns sqrt(variance + eps), and not its inverse", "rstd",
                                     raise_rstd<-1>));
  readings.push_back(as_other_output("other_statistic", "it returns variance + eps, and not rstd",
                                     "rstd", raise_rstd<-2>));
  readings.push_back(as_other_output("other_statistic", "it returns the variance, and not rstd",
                                     "rstd", take_variance));
  readings.push_back(
      as_other_case("other_eps", "it uses an eps of 1e-6, whatever the case has",
                    R"(Pass eps on, or declare "conventions": {"default_eps": 1e-6} )"
                    "(--declare conventions.default_eps=1e-6).",
                    [](Case& e) { e.params.eps = 1e-6F; }));
  if (is_grouped(c.op)) return readings;
  if (const auto out = declaration.in_place.find("out");
      out != declaration.in_place.end() && out->second == "x") {
    readings.push_back({"overwritten_input",
                        "it adds x to the residual after it has written out over x",
                        "Store residual_out first.", residual_from_out});
  }
  add_quantize_readings(c, readings);
  if (c.has("residual")) add_residual_readings(readings);
  add_stage_readings(c, readings);
  const Op* other =
      &*std::ranges::find(all_ops(), is_centred(c.op) ? "rms_norm" : "layer_norm", &Op::name);
  readings.push_back(as_other_case(
      "other_norm", is_centred(c.op) ? "it does not subtract the mean" : "it subtracts the mean",
      std::string(R"(If so, declare "op": ")") + std::string(name_of(other)) + "\".",
      [other](Case& e) { e.op = other; }));
  readings.push_back(
      as_other_case("weight_plus_one", "it multiplies by 1 + weight",
                    R"(If so, list "weight_offset" under "requires" )"
                    "(--declare requires+=weight_offset).",
                    [](Case& e) { e.params.weight_offset += e.has("weight") ? 1 : 0; }));
  return readings;
}

bool fits_one_pass_variance(const Case& called, const Precision& precision, const Tensor& out) {
  if (is_quantized(called)) return false;  // codes are too coarse to tell the variance
  if (has_activation(called)) return false;
  Rescaler rescaler(called, precision);
  const std::vector<double> input = normalised_input(called);
  const Rows rows = rescaler.rows();
  for (int64_t row = 0; row < rows.count; ++row) {
    const RowStatistics s = statistics_of(called, input, row);
    const double slip = one_pass_slip(s, precision);
    const double least = s.variance + s.eps - slip;
    const double fitted = rescaler.fit(row, out);
    if (!std::isfinite(fitted) || !std::isfinite(out.values[rows.at(row, 0)])) {
      if (least > 0) return false;
      continue;
    }
    rescaler.rescale(row, std::clamp(fitted, 1 / std::sqrt(s.variance + s.eps + slip) / s.rstd(),
                                     least > 0 ? 1 / std::sqrt(least) / s.rstd() : kUnbounded));
    for (int64_t j = 0; j < rows.width; ++j) {
      const int64_t i = rows.at(row, j);
      if (!(std::abs(out.values[i] - rescaler.out().value[i]) <= kMargin * rescaler.out().bound[i]))
        return false;
    }
  }
  return true;
}

bool fits_one_pass_rstd(const Case& called, const Precision& precision, const Tensor& rstd) {
  Reference squared = run_oracle(called, precision).outputs.at("rstd");
  raise_rstd<-2>(called, squared);
  const Rows rows = rows_of(called);
  const std::vector<double> input = normalised_input(called);
  for (int64_t row = 0; row < rows.count; ++row) {
    const double slip = one_pass_slip(statistics_of(called, input, row), precision);
    const double seen = std::isnan(rstd.values[row]) ? 0 : std::pow(rstd.values[row], -2);
    if (std::abs(seen - squared.value[row]) > slip + kMargin * squared.bound[row]) return false;
  }
  return true;
}

}  // namespace kernfuzz
