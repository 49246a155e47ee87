// The tuned oracles against the plain ones, with each vector width that the machine has.
#include <cmath>

#include "core/base/pack.hpp"
#include "core/cases/axes.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

template <typename Check>
void at_each_width(Check check) {
  const int widest = vector_bytes();
  for (vector_bytes() = 16; vector_bytes() <= widest; vector_bytes() *= 2) check();
  vector_bytes() = widest;
}

bool is_close(double a, double b, double slack) {
  return a == b || std::abs(a - b) <= slack || (std::isnan(a) && std::isnan(b));
}

void expect_same_output(const Reference& tuned, const Reference& plain) {
  ASSERT_EQ(tuned.shape, plain.shape);
  ASSERT_EQ(tuned.value.size(), plain.value.size());
  ASSERT_EQ(tuned.empty, plain.empty);
  ASSERT_EQ(tuned.spare, plain.spare);
  for (size_t i = 0; i < plain.value.size(); ++i) {
    // Bounds are FP32 sums of positive terms.
    ASSERT_PRED3(is_close, tuned.bound[i], plain.bound[i], 1e-4 * plain.bound[i]) << i;
    if (std::isinf(plain.bound[i])) continue;
    ASSERT_PRED3(is_close, tuned.value[i], plain.value[i], 1e-5 * plain.bound[i]) << i;
    ASSERT_PRED3(is_close, tuned.size[i], plain.size[i], 1e-4 * (plain.size[i] + plain.bound[i]))
        << i;
  }
  ASSERT_EQ(tuned.low.size(), plain.low.size());
  for (size_t i = 0; i < plain.low.size(); ++i) {
    const double slack = 1e-6 * (plain.high[i] - plain.low[i]);
    ASSERT_PRED3(is_close, tuned.low[i], plain.low[i], slack) << i;
    ASSERT_PRED3(is_close, tuned.high[i], plain.high[i], slack) << i;
  }
  ASSERT_EQ(tuned.sums.size(), plain.sums.size());
  for (size_t i = 0; i < plain.sums.size(); ++i) {
    const SumRule& a = tuned.sums[i];
    const SumRule& b = plain.sums[i];
    ASSERT_EQ(std::tie(a.first, a.count, a.step), std::tie(b.first, b.count, b.step));
    ASSERT_PRED3(is_close, a.total, b.total, 1e-5 * b.bound) << i;
    ASSERT_PRED3(is_close, a.bound, b.bound, 1e-4 * b.bound) << i;
  }
}

/// Returns whether the tuned oracle computed it.
bool expect_same_answer(const Case& c, const Precision& precision, const Tensor* kernel_out) {
  const Expected plain =
      run_oracle(c, precision, {.kernel_out = kernel_out, .method = Method::plain});
  EXPECT_FALSE(plain.tuned);
  bool was_tuned = true;
  at_each_width([&] {
    const Expected tuned = run_oracle(c, precision, kernel_out);
    was_tuned = was_tuned && tuned.tuned;
    ASSERT_EQ(tuned.extreme.empty(), plain.extreme.empty()) << tuned.extreme << plain.extreme;
    ASSERT_EQ(tuned.outputs.size(), plain.outputs.size());
    for (const auto& [name, reference] : plain.outputs) {
      SCOPED_TRACE(name + " with vectors of " + std::to_string(vector_bytes()) + " bytes");
      expect_same_output(tuned.outputs.at(name), reference);
    }
  });
  return was_tuned;
}

Precision precision_number(int i) {
  return {i % 2 == 1, i % 3 == 1, i % 5 == 1 ? 32 : 8, static_cast<MatrixProduct>(i / 2 % 3)};
}

using TunedOracle = EveryOp;

TEST_P(TunedOracle, AgreesWithThePlainOneOnGeneratedCases) {
  for (const Inputs inputs : {Inputs::ordinary, Inputs::extreme}) {
    const rc::Gen<Case> generator = cases(domain, inputs);
    int tuned = 0;
    for (int i = 0; i < 600; ++i) {
      const Case c = domain.as_called(generator(rc::Random(i), i % 20 == 0 ? 80 : i % 60).value());
      const Results results = ideal_results(c);
      const Tensor* out = i % 4 == 0 ? nullptr : &results.outputs.at("out");
      tuned += expect_same_answer(c, precision_number(i), out) ? 1 : 0;
      ASSERT_FALSE(HasFailure()) << "case " << i << "\n" << case_text(c).substr(0, 2000);
    }
    EXPECT_GT(tuned, 200) << "the plain oracle was mostly compared with itself";
  }
}

INSTANTIATE_TEST_SUITE_P(Op, TunedOracle,
                         testing::Values(op_named("attention"), op_named("layer_norm"),
                                         op_named("rms_norm"), op_named("group_norm")),
                         [](const auto& op) { return std::string(name_of(op.param)); });

TEST(TunedAttention, AgreesAroundItsBlocksAndPanels) {
  for (const int64_t length : {2, 15, 16, 17, 47, 48, 49, 95, 96, 97, 193}) {
    for (const char* params : {"", R"("causal": "bottom_right")", R"("window": [20, 3])"}) {
      const Case c = case_from(fmt::format(R"("op": "attention", "dtype": "bf16", "params": {{{2}}},
          "tensors": {{"q": {{"shape": [1, 2, {0}, {1}]}}, "k": {{"shape": [1, 1, {1}, {1}]}},
                      "v": {{"shape": [1, 1, {1}, {0}]}}}})",
                                           length, length % 7 * 16 + 1 + length % 2, params));
      EXPECT_TRUE(expect_same_answer(c, {}, nullptr));
      ASSERT_FALSE(HasFailure()) << length << params;
    }
  }
}

TEST(TunedAttention, KeepsTheMagnitudeOfASubnormalKey) {
  EXPECT_TRUE(expect_same_answer(case_from(R"("op": "attention", "dtype": "bf16", "tensors": {
      "q": {"shape": [1, 1, 2, 1]}, "k": {"shape": [1, 1, 2, 1], "values": [1e-39, -2e-39]},
      "v": {"shape": [1, 1, 2, 1], "values": [1e6, -1e6]},
      "grad_out": {"shape": [1, 1, 2, 1], "values": [1e6, 1e6]}})"),
                                 {}, nullptr));
}

TEST(Packs, ExpAndTanhAreAsGoodAsTheLibrarys) {
  at_each_width([] {
    for (int i = -70'800; i < 70'900; i += 7) {
      const double x = i / 100.0;
      const auto [power, tangent] = vectorised([x](auto bytes) {
        return std::pair(exp(Pack<bytes>(x)).greatest(), tanh(Pack<bytes>(x / 64)).greatest());
      });
      ASSERT_NEAR(power / std::exp(x), 1, 0x1p-50) << x;
      ASSERT_NEAR(tangent, std::tanh(x / 64), 0x1p-51) << x;
    }
    EXPECT_EQ(vectorised([](auto bytes) { return exp(Pack<bytes>(-INFINITY)).sum(); }), 0);
    EXPECT_EQ(vectorised([](auto bytes) { return exp(Pack<bytes>(1e300)).sum(); }), INFINITY);
  });
}

}  // namespace
}  // namespace kernfuzz
