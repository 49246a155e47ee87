// Large attention cases, of which only a sample is computed. A low limit stands in for their size.
#include "oracles/attention/mask.hpp"
#include "properties/check/checks.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

TEST(Sampling, APerfectKernelPassesAndWhatIsComputedIsExact) {
  Declaration declaration = full_declaration(op_named("attention"));
  declaration.sample_above = 100;
  const Domain domain(declaration);
  const rc::Gen<Case> generator = cases(domain);
  int sampled = 0;
  for (int i = 0; i < 600; ++i) {
    const Case c = domain.as_called(generator(rc::Random(i), 50).value());
    const Expected whole = run_oracle(c, {});
    const Expected part = run_oracle(c, {}, OracleRequest{.sample_above = 100});
    for (const auto& [name, reference] : part.outputs) {
      const Reference& right = whole.outputs.at(name);
      int64_t unknown = 0;
      for (size_t j = 0; j < right.value.size(); ++j) {
        unknown += std::isinf(reference.bound[j]) ? 1 : 0;
        if (std::isinf(reference.bound[j]) || reference.value[j] == right.value[j]) continue;
        ASSERT_NEAR(reference.value[j], right.value[j], 1e-5 * right.bound[j]) << name << i;
        ASSERT_NEAR(reference.bound[j], right.bound[j], 1e-4 * right.bound[j]) << name << i;
      }
      ASSERT_LE(reference.skipped, unknown) << name << i;
      // The cheap checks may only be looser than the exact ones.
      for (size_t j = 0; j < right.low.size(); ++j) {
        const double slack = 1e-6 * (right.high[j] - right.low[j]);
        ASSERT_LE(reference.low[j], right.low[j] + slack) << i;
        ASSERT_GE(reference.high[j], right.high[j] - slack) << i;
      }
      for (size_t j = 0; j < right.sums.size(); ++j)
        ASSERT_GE(reference.sums[j].bound, 0.9999 * right.sums[j].bound) << i;
    }
    const Verdict verdict = judge(c, declaration, ideal_results(c));
    ASSERT_TRUE(verdict.failures.empty()) << i << verdict.failures.front().detail;
    sampled += verdict.skipped > 0 ? 1 : 0;
  }
  EXPECT_GT(sampled, 150);
}

/// Two packed segments of 300 and 200 tokens, in 8 heads.
class SampledCase : public testing::Test {
 protected:
  SampledCase() { declaration.sample_above = 150'000; }

  Verdict verdict_with(const std::string& output, int64_t token, int64_t head, float value) const {
    Results results = ideal;
    results.outputs.at(output).values[(token * 8 + head) * 4] = value;
    return judge(c, declaration, results);
  }

  int heads_that_show(const std::string& output, int64_t token) const {
    int heads = 0;
    for (int64_t head = 0; head < 8; ++head) {
      const float right = ideal.outputs.at(output).values[(token * 8 + head) * 4];
      heads +=
          verdict_with(output, token, head, right + 0.01F).find({Check::mismatch, output}) ? 1 : 0;
    }
    return heads;
  }

  Declaration declaration = full_declaration(op_named("attention"));
  Case c = Domain(declaration).as_called(case_from(R"("op": "attention", "dtype": "fp32",
      "params": {"cu_seqlens_q": [0, 300, 500], "cu_seqlens_k": [0, 300, 500]}, "tensors": {
      "q": {"shape": [500, 8, 4]}, "k": {"shape": [500, 8, 4]}, "v": {"shape": [500, 8, 4]}})"));
  Results ideal = ideal_results(c);
};

TEST_F(SampledCase, EachElementIsCountedAsJudgedOrAsSkipped) {
  const Verdict verdict = judge(c, declaration, ideal);
  EXPECT_EQ(verdict.elements + verdict.skipped, 500 * 8 * (4 * 4 + 1));
  EXPECT_GT(verdict.skipped, verdict.elements);
  EXPECT_EQ(verdict.ill_conditioned, 0);
}

TEST_F(SampledCase, TheEdgesOfSegmentsAndTilesAreJudged) {
  for (const int64_t token : {0, 299, 300, 499}) EXPECT_EQ(heads_that_show("out", token), 8);
  for (const int64_t token : {63, 64, 255, 256, 363, 364})
    EXPECT_GE(heads_that_show("grad_q", token), 2) << token;
}

TEST_F(SampledCase, EveryRowHasTheCheapChecks) {
  for (int64_t head = 0; head < 8; ++head) {
    EXPECT_NE(verdict_with("out", 100, head, 5).find({Check::mismatch, "out"}), nullptr);
    EXPECT_NE(verdict_with("grad_v", 100, head, 5).find({Check::mismatch, "grad_v"}), nullptr);
    for (const char* output : {"out", "grad_q", "grad_k", "grad_v"})
      EXPECT_NE(verdict_with(output, 100, head, NAN).find({Check::non_finite, output}), nullptr);
  }
}

TEST_F(SampledCase, AFewRowsWithAGradientMakeEveryKeysGradientExact) {
  std::vector<float>& grad_out = c.at("grad_out").values;
  std::fill(grad_out.begin() + 8 * 4 * 10, grad_out.end(), 0.0F);
  ideal = ideal_results(c);
  EXPECT_EQ(heads_that_show("grad_k", 100), 8);
}

TEST(Sampling, AnOverflowOutsideTheSampleIsNoFinding) {
  Declaration declaration = full_declaration(op_named("attention"));
  declaration.sample_above = 20'000;
  Case c =
      Domain(declaration).as_called(case_from(R"("op": "attention", "dtype": "fp16", "tensors": {
      "q": {"shape": [1, 8, 100, 1]}, "k": {"shape": [1, 8, 100, 1]}, "v": {"shape": [1, 8, 100, 1]}})"));
  for (int64_t head = 0; head < 8; ++head) {
    Case large = c;
    std::fill_n(&large.at("grad_out").values[head * 100], 100, 60'000.0F);
    const Results results = ideal_results(large);
    ASSERT_FALSE(all_finite(results.outputs.at("grad_v")));
    EXPECT_TRUE(judge(large, declaration, results).failures.empty()) << head;
  }
}

}  // namespace
}  // namespace kernfuzz
