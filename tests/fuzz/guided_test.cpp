#include <set>

#include "fuzz/guided/case_bytes.hpp"
#include "fuzz/guided/features.hpp"
#include "fuzz/guided/hints.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

using GuidedInput = EveryOp;
RUN_FOR_EVERY_OP(GuidedInput);

TEST_P(GuidedInput, HoldsAnyCaseExactlyAndIsRefusedIfCutShort) {
  for (const Case& c : sample(150, 15)) {
    const std::string bytes = bytes_of_case(c);
    const std::optional<Case> back = case_of_bytes(domain, bytes);
    ASSERT_TRUE(back == c) << case_text(c);
    EXPECT_FALSE(case_of_bytes(domain, std::string_view(bytes).substr(0, bytes.size() - 1)));
  }
}

Case rows_of_width(int64_t width) {
  return case_from(R"("op": "rms_norm", "dtype": "fp32", "tensors": {"x": {"shape": [2, )" +
                   std::to_string(width) + "]}}");
}

TEST(GuidedFeatures, EachStepNearerTheBoundIsNewAndAFailureHasNone) {
  const Domain domain(full_declaration(op_named("rms_norm")));
  const Case c = rows_of_width(9);
  std::set<Feature> seen;
  for (const double share : {0.001, 0.01, 0.1, 0.3, 0.35, 0.9, 0.95, 1.5, 1.9}) {
    const size_t before = seen.size();
    for (const Feature f : features_of(domain, c, {.worst_share = share}, {})) seen.insert(f);
    EXPECT_GT(seen.size(), before) << share;
  }
  EXPECT_EQ(features_of(domain, c, {.failures = {Failure{}}}, {}), Features{});
}

TEST(GuidedHints, AConstantGoesWithTheSizeThatItWasComparedTo) {
  const Case c = rows_of_width(9);
  Trace trace;
  trace.comparisons[7] = {1237, 9};
  trace.comparisons[8] = {64, 11};
  const std::vector<Hint> hints = hints_in(c, trace);
  ASSERT_TRUE((hints == std::vector<Hint>{{"width", 1237}}));
  Draw draw{rc::Random(1)};
  const std::optional<Case> hinted = with_hint(Domain(full_declaration(c.op)), c, hints[0], draw);
  EXPECT_NEAR(hinted.value().at("x").shape[1], 1237, 1);
}

}  // namespace
}  // namespace kernfuzz
