#include "properties/check/bias.hpp"

#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

const Case& small_softmax() {
  static const Case c =
      case_from(R"("op": "softmax", "dtype": "bf16", "tensors": {"x": {"shape": [1, 8]}})");
  return c;
}

struct BiasRun {
  Verdict verdict;
  int calls = 0;
};

/// Of a kernel that stores `store(right value, call number)` in one output.
BiasRun run_with_store(const std::string& output, const std::string& precision,
                       const std::function<double(double, int)>& store) {
  const Domain domain(parse_declaration(
      R"({"op": "softmax", "dtypes": ["bf16"], "backward": true, "precision": {)" + precision +
      "}}"));
  BiasRun run;
  const auto kernel = [&](const Case& called, MemorySetup) -> Reply {
    Results results = ideal_results(called);
    const std::vector<double> right = run_oracle(called, {}).outputs.at(output).value;
    for (size_t i = 0; i < right.size(); ++i)
      results.outputs.at(output).values[i] = round_to(DType::bf16, store(right[i], run.calls));
    ++run.calls;
    return {.results = results};
  };
  run.verdict = examine(domain, {kernel, [] {}}, small_softmax(), {Check::unbiased});
  return run;
}

double in_steps(double value, double (*whole)(double)) {
  return whole(value / ulp(DType::bf16, value)) * ulp(DType::bf16, value);
}
double truncated(double value, int /*call*/) { return in_steps(value, std::trunc); }

TEST(Bias, ARightKernelCostsOneCall) {
  const BiasRun run = run_with_store("out", "", [](double value, int) { return value; });
  EXPECT_TRUE(run.verdict.failures.empty());
  EXPECT_EQ(run.calls, 2);
}

TEST(Bias, TruncationIsFoundUnlessItIsDeclared) {
  const Verdict verdict = run_with_store("out", "", truncated).verdict;
  ASSERT_EQ(verdict.symptoms(), (Symptoms{{Check::unbiased, "out"}}));
  EXPECT_NE(verdict.failures[0].detail.find("out is 0.997"), std::string::npos)
      << verdict.failures[0].detail;
  EXPECT_TRUE(
      run_with_store("out", R"("rounding": "toward_zero")", truncated).verdict.failures.empty());
}

TEST(Bias, SoIsRoundingDownOfValuesOfBothSigns) {
  const auto down = [](double value, int) { return in_steps(value, std::floor); };
  const Verdict verdict = run_with_store("grad_x", "", down).verdict;
  ASSERT_EQ(verdict.symptoms(), (Symptoms{{Check::unbiased, "grad_x"}}));
  EXPECT_NE(verdict.failures[0].detail.find("too low"), std::string::npos);
}

TEST(Bias, OneDrawThatIsRightClearsAKernel) {
  const auto all_but_last = [](double value, int call) {
    return call == kBiasDraws ? value : truncated(value, call);
  };
  const BiasRun run = run_with_store("out", "", all_but_last);
  EXPECT_TRUE(run.verdict.failures.empty());
  EXPECT_EQ(run.calls, 1 + kBiasDraws);
}

TEST(Bias, ADrawThatIsPastItsBoundIsAFailingCaseOfItsOwn) {
  const Verdict verdict = run_with_store("out", "", [](double value, int call) {
                            return call == 0 ? value : value / 2;
                          }).verdict;
  EXPECT_TRUE(verdict.failures.empty());
  EXPECT_NE(verdict.other_failing_case, nullptr);
}

}  // namespace
}  // namespace kernfuzz
