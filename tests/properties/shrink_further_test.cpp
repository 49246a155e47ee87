#include "properties/shrink/shrink_further.hpp"
#include <fmt/format.h>

#include "fuzz/campaign/catalog.hpp"
#include "fuzz/minimize/minimize.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

TEST(ShrinkingFurther, FindsTheLeastLengthOfOneResidue) {
  const Domain domain(full_declaration(op_named("rms_norm")));
  const Case c =
      case_from(R"("op": "rms_norm", "dtype": "fp32", "tensors": {"x": {"shape": [1, 993]}})");
  const auto fails = [](const Case& e) { return e.at("x").shape[1] % 97 == 23; };
  EXPECT_GT(shrink(domain, c, fails, [] { return false; }).at("x").shape[1], 23);
  EXPECT_EQ(shrink_further(domain, c, fails, [] { return false; }).at("x").shape[1], 23);
}

TEST(ShrinkingFurther, EndsWithShortDecimals) {
  const Domain domain(full_declaration(op_named("rms_norm")));
  const Case c = case_from(
      R"("op": "rms_norm", "dtype": "fp32", "tensors": {"x": {"shape": [1, 1], "values": [1.3000123]}})");
  const auto fails = [](const Case& e) { return std::abs(e.at("x").values[0] - 1.3F) < 2e-5; };
  EXPECT_EQ(number_text(shrink_further(domain, c, fails, [] { return false; }).at("x").values[0]),
            "1.3");
}

Finding minimum_of(Job& job, const Target& target, const Case& c) {
  return minimize(job, target, attempts_of(c), {}).report.findings.at(0);
}

/// The least width at which a row of two neighbouring BF16 values, at any level of the binade that
/// the corpus case is in, gives this symptom.
int64_t narrowest_by_brute_force(Job& job, const Target& target, Case c, const Symptom& symptom) {
  drop_backward(c);
  for (int64_t width = 2;; ++width) {
    Tensor& x = c.at("x") = {DType::bf16, {0, width}};
    for (int level = 128; level < 256; ++level) {
      for (const int64_t odd : {int64_t{0}, int64_t{1}, int64_t{2}, width - 2, width - 1}) {
        for (int64_t j = 0; j < width; ++j)
          x.values.push_back(static_cast<float>(level + (j < odd ? 0 : 1)) / 16);
        ++x.shape[0];
      }
    }
    if (job.run(target, c, Seconds(10)).find(symptom) != nullptr) return width;
  }
}

// In FP32 two elements are enough, so the hard search is that of a kernel that takes only BF16.
TEST(Minimizing, ANearConstantRowGetsWithinTwiceTheNarrowest) {
  const Catalog catalog(KERNFUZZ_BUILD_DIR);
  if (!exists(Path(KERNFUZZ_BUILD_DIR) / "lib/kernfuzz/faulty.so"))
    GTEST_SKIP() << "this build has no planted faults";
  Job job;
  Target target = catalog.resolve({"faulty.one_pass_variance"}, job).front();
  Declaration only_bf16 = target.domain.declaration();
  only_bf16.dtypes = {DType::bf16};
  target.domain = Domain(only_bf16);
  const Case c = corpus_case("layer_norm/near-constant-row.json");
  const Finding finding = minimum_of(job, target, c);
  const int64_t narrowest = narrowest_by_brute_force(job, target, c, finding.failure.symptom);
  RecordProperty("widths",
                 fmt::format("{} against {}", finding.smallest.at("x").shape[1], narrowest));
  EXPECT_LE(finding.smallest.at("x").shape[1], 2 * narrowest);
}

TEST(Minimizing, AFlakyFailureIsShrunkAndGivenItsRate) {
  Job job;
  const Target target =
      Catalog(KERNFUZZ_BUILD_DIR).resolve({KERNFUZZ_TOY_PLUGIN ":one_in_three"}, job).front();
  const Finding finding = minimum_of(
      job, target,
      case_from(R"("op": "rms_norm", "dtype": "fp32", "tensors": {"x": {"shape": [30, 40]}})"));
  EXPECT_TRUE(finding.flaky);
  EXPECT_EQ(finding.smallest.at("x").shape, (Shape{1, 5}));
  EXPECT_NEAR(3 * finding.failed_runs, finding.runs, 3);
}

}  // namespace
}  // namespace kernfuzz
