#include "properties/check/checks.hpp"

#include <algorithm>
#include <numbers>

#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

using Judging = EveryOp;

TEST_P(Judging, APerfectKernelPasses) {
  for (const Case& c : sample(500, 20)) {
    const Case called = domain.as_called(c);
    const Verdict verdict = judge(called, domain.declaration(), ideal_results(called));
    ASSERT_TRUE(verdict.failures.empty()) << verdict.failures.front().detail << case_text(c);
  }
}

TEST_P(Judging, ZerosAndReversedOutputsNearlyAlwaysFail) {
  std::map<std::string, std::pair<int, int>> caught_of_tried;
  for (const Case& c : sample(300, 20)) {
    const Case called = domain.as_called(c);
    const Results ideal = ideal_results(called);
    for (const auto& [name, tensor] : ideal.outputs) {
      Results zeros = ideal;
      Results reversed = ideal;
      std::ranges::fill(zeros.outputs[name].values, 0.0F);
      std::ranges::reverse(reversed.outputs[name].values);
      for (const Results* wrong : {&zeros, &reversed}) {
        if (wrong->outputs.at(name) == tensor) continue;
        caught_of_tried[name].first +=
            judge(called, domain.declaration(), *wrong).failures.empty() ? 0 : 1;
        ++caught_of_tried[name].second;
      }
    }
  }
  for (const auto& [name, counts] : caught_of_tried)
    EXPECT_GT(counts.first, 0.75 * counts.second) << name;
}

RUN_FOR_EVERY_OP(Judging);

/// A perfect kernel's results on one case, to be spoiled.
struct JudgedCase {
  JudgedCase(const Case& c, const std::string& declared)
      : domain(parse_declaration(R"({"op": ")" + std::string(name_of(c.op)) +
                                 R"(", "dtypes": ["fp32"], "backward": true)" + declared + "}")),
        called(domain.as_called(c)),
        results(ideal_results(called)) {}

  /// "check output" of the first failure, once an output holds these values.
  std::string with(const std::string& output, std::vector<float> values) const {
    Results spoiled = results;
    spoiled.outputs.at(output).values = std::move(values);
    const Verdict verdict = judge(called, domain.declaration(), spoiled);
    return verdict.failures.empty() ? "pass"
                                    : std::string(name_of(verdict.failures[0].symptom.check)) +
                                          " " + verdict.failures[0].symptom.output;
  }

  Domain domain;
  Case called;
  Results results;
};

const auto unwritten = std::bit_cast<float>(kUnwrittenBits);

TEST(Judge, TellsTheKindsOfFailureApart) {
  const JudgedCase trial(corpus_case("attention/empty-row-leak.json"), "");
  EXPECT_EQ(trial.with("out", {0, 3}), "pass");
  EXPECT_EQ(trial.with("out", {2, 3}), "mismatch out");
  EXPECT_EQ(trial.with("out", {0, 3.0001F}), "mismatch out");
  EXPECT_EQ(trial.with("out", {NAN, 3}), "non_finite out");
  EXPECT_EQ(trial.with("out", {0, INFINITY}), "non_finite out");
  EXPECT_EQ(trial.with("out", {unwritten, 3}), "unwritten out");
}

TEST(Judge, AnUndefinedRowMayHoldAnythingButItsGradientsMayNot) {
  const JudgedCase trial(corpus_case("attention/empty-row-leak.json"),
                         R"(, "conventions": {"empty_row": "undefined"})");
  EXPECT_EQ(trial.called.at("grad_out").values[0], 0);
  EXPECT_EQ(trial.with("out", {NAN, 3}), "pass");
  EXPECT_EQ(trial.with("out", {0, NAN}), "non_finite out");
  EXPECT_EQ(trial.with("grad_q", {NAN, 0}), "non_finite grad_q");
}

TEST(Judge, FollowsTheDeclaredLse) {
  Case c = corpus_case("attention/empty-row-leak.json");
  c.at("q").values = c.at("k").values = {1, 1};
  const JudgedCase usual(c, R"(, "lse": true)");
  EXPECT_EQ(usual.with("lse", {-INFINITY, 1}), "pass");
  EXPECT_EQ(usual.with("lse", {0, 1}), "mismatch lse");
  EXPECT_EQ(usual.with("lse", {INFINITY, 1}), "non_finite lse");
  const JudgedCase other(c,
                         R"(, "lse": true, "conventions": {"empty_lse": "inf", "lse_base": "2"})");
  EXPECT_EQ(other.with("lse", {INFINITY, std::numbers::log2e_v<float>}), "pass");
  EXPECT_EQ(other.with("lse", {INFINITY, 1}), "mismatch lse");
}

TEST(Judge, SpareTokensAreZeroUnlessDeclaredUntouched) {
  const Case c = case_from(R"("op": "attention", "dtype": "fp32",
      "params": {"cu_seqlens_q": [0, 1], "cu_seqlens_k": [0, 1]},
      "tensors": {"q": {"shape": [2, 1, 1]}, "k": {"shape": [2, 1, 1]}, "v": {"shape": [2, 1, 1]}})");
  EXPECT_EQ(JudgedCase(c, "").with("grad_k", {0, unwritten}), "unwritten grad_k");
  EXPECT_EQ(JudgedCase(c, R"(, "conventions": {"spare_tokens": "untouched"})")
                .with("grad_k", {0, unwritten}),
            "pass");
}

TEST(Judge, WeightsMustSumToOneWhereTheBoundIsInfinite) {
  const JudgedCase trial(corpus_case("attention/finite-mask-gradient.json"), "");
  EXPECT_EQ(trial.with("grad_v", {0.25, 0.75}), "pass");
  EXPECT_EQ(trial.with("grad_v", {1, 1}), "weights_sum_to_one grad_v");
  EXPECT_EQ(trial.with("out", {4}), "weights_sum_to_one out");
  EXPECT_EQ(judge(trial.called, trial.domain.declaration(), trial.results).ill_conditioned, 3);
}

TEST(Judge, AVarianceClampedAtZeroFailsWith32Lanes) {
  Case c = corpus_case("layer_norm/near-constant-row.json");
  c.call.gradients = Names{};
  std::vector<float> clamped;
  const double mean = (2 * 15.6875 + 5118 * 15.75) / 5120;
  for (const float x : c.at("x").values)
    clamped.push_back(round_to(DType::bf16, (x - mean) / std::sqrt(1e-6)));
  EXPECT_EQ(JudgedCase(c, "").with("out", clamped), "pass");
  EXPECT_EQ(JudgedCase(c, R"(, "precision": {"lanes": 32})").with("out", clamped), "mismatch out");
}

TEST(Judge, ExtraResultsMustBeFinite) {
  JudgedCase trial(corpus_case("attention/empty-row-leak.json"), "");
  trial.results.extras["grad_projection"] = {DType::fp32, {2}, {1, NAN}};
  EXPECT_EQ(trial.with("out", {0, 3}), "non_finite grad_projection");
}

}  // namespace
}  // namespace kernfuzz
