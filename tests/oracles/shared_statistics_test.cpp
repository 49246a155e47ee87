// Rows that are ill-conditioned element by element, but not as a whole.
#include <functional>

#include "core/cases/fill.hpp"
#include "properties/check/checks.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kRowWidth = 8192;

/// A BF16 LayerNorm of one row, and a kernel whose statistics and input may be off.
struct SharedRowCase {
  /// The row is 1024, but for a few elements that are one step higher.
  explicit SharedRowCase(bool with_residual = false) {
    c.params.eps = 1e-8F;
    Tensor& x = c.tensors["x"] = filled(DType::bf16, {1, kRowWidth}, 1024);
    for (const int64_t j : {5, 700, 4000}) x.values[j] = 1032;
    c.tensors["grad_out"] = bell_tensor(1, DType::bf16, x.shape, 1);
    if (with_residual) c.tensors["residual"] = bell_tensor(2, DType::bf16, x.shape, 2);
  }

  std::vector<double> input(bool rounded) const {
    std::vector<double> sum(c.at("x").values.begin(), c.at("x").values.end());
    for (int64_t j = 0; c.has("residual") && j < kRowWidth; ++j) {
      sum[j] += c.at("residual").values[j];
      if (rounded) sum[j] = round_to(DType::bf16, sum[j]);
    }
    return sum;
  }

  /// The variance is taken about the shifted mean, as a kernel would.
  Results results(double mean_shift, bool round_for_statistics = false,
                  bool round_elements = false) const {
    const std::vector<double> s = input(round_for_statistics);
    const auto mean_of = [](const std::function<double(int64_t)>& term) {
      double sum = 0;
      for (int64_t j = 0; j < kRowWidth; ++j) sum += term(j);
      return sum / kRowWidth;
    };
    const double mean = mean_of([&](int64_t j) { return s[j]; }) + mean_shift;
    const double variance = mean_of([&](int64_t j) { return std::pow(s[j] - mean, 2); });
    const double rstd = 1 / std::sqrt(variance + c.params.eps);
    std::vector<double> h = input(round_elements);
    for (double& value : h) value = (value - mean) * rstd;
    const std::vector<float>& g = c.at("grad_out").values;
    const double level = mean_of([&](int64_t j) { return g[j]; });
    const double slope = mean_of([&](int64_t j) { return g[j] * h[j]; });
    Tensor out = c.at("x");
    Tensor grad_x = c.at("x");
    for (int64_t j = 0; j < kRowWidth; ++j) {
      out.values[j] = round_to(DType::bf16, h[j]);
      grad_x.values[j] = round_to(DType::bf16, rstd * (g[j] - level - h[j] * slope));
    }
    Results all{{{"out", out}, {"grad_x", grad_x}}};
    if (c.has("residual")) all.outputs["grad_residual"] = grad_x;
    return all;
  }

  Verdict verdict_on(const Results& seen) const {
    return judge(domain.as_called(c), domain.declaration(), seen);
  }
  Verdict verdict_one_by_one(const Results& seen) const {
    const Case called = domain.as_called(c);
    return judge(called, domain.declaration(), seen, run_oracle(called, {}));
  }

  Domain domain{parse_declaration(
      R"({"op": "layer_norm", "dtypes": ["bf16"], "backward": true, "takes": ["residual"]})")};
  Case c{op_named("layer_norm"), DType::bf16};
};

TEST(SharedStatistics, AnyMeanThatRoundingExplainsPassesAndIsJudged) {
  const SharedRowCase row;
  for (const double shift : {0.0, 0.03, -0.06}) {
    EXPECT_TRUE(row.verdict_one_by_one(row.results(shift)).vacuous());
    const Verdict verdict = row.verdict_on(row.results(shift));
    EXPECT_TRUE(verdict.failures.empty()) << verdict.failures.front().detail;
    EXPECT_LT(verdict.ill_conditioned, 8) << shift;
  }
}

TEST(SharedStatistics, ZerosAreNoAnswer) {
  const SharedRowCase row;
  for (const std::string name : {"out", "grad_x"}) {
    Results zeros = row.results(0);
    std::ranges::fill(zeros.outputs[name].values, 0.0F);
    EXPECT_TRUE(row.verdict_one_by_one(zeros).failures.empty());
    EXPECT_EQ(row.verdict_on(zeros).symptoms(), (Symptoms{{Check::mismatch, name}}));
  }
}

TEST(SharedStatistics, OneElementMayNotDisagreeWithItsRow) {
  for (const bool with_residual : {false, true}) {
    const SharedRowCase row(with_residual);
    for (const std::string name : {"out", "grad_x"}) {
      Results seen = row.results(0.03);
      float& value = seen.outputs[name].values[77];
      value = round_to(DType::bf16, value + (name == "out" || with_residual ? 0.3 : 2));
      EXPECT_TRUE(row.verdict_one_by_one(seen).failures.empty()) << name;
      const Verdict verdict = row.verdict_on(seen);
      ASSERT_EQ(verdict.symptoms(), (Symptoms{{Check::mismatch, name}})) << with_residual;
      EXPECT_PRED_FORMAT2(testing::IsSubstring, "[0,77]", verdict.failures[0].detail);
      EXPECT_PRED_FORMAT2(testing::IsSubstring, "to agree with", verdict.failures[0].detail);
    }
  }
}

TEST(SharedStatistics, TheSumMayBeRoundedForTheStatisticsTheElementsOrBoth) {
  const SharedRowCase row(true);
  for (const bool statistics : {false, true}) {
    for (const bool elements : {false, true}) {
      const Verdict verdict = row.verdict_on(row.results(0.03, statistics, elements));
      EXPECT_TRUE(verdict.failures.empty()) << verdict.failures.front().detail;
      EXPECT_FALSE(verdict.vacuous());
    }
  }
}

}  // namespace
}  // namespace kernfuzz
