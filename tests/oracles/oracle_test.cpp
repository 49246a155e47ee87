#include <cmath>

#include "core/cases/fill.hpp"
#include "core/cases/schema.hpp"
#include "tests/support/fixtures.hpp"
#include "tests/support/naive.hpp"

namespace kernfuzz {
namespace {

/// Codes are steps, with no formula to compare; quantize_test.cpp has them.
class Oracle : public EveryOp {
 protected:
  Oracle() {
    Declaration declaration = domain.declaration();
    std::erase(declaration.takes, "quantize");
    domain = Domain(declaration);
  }
};

// The oracle must be far more exact than the kernels that it judges.
double tolerance(const Reference& reference, size_t i) {
  return std::min(1e-5 * reference.bound[i], 1e-7 * (reference.size[i] + 1e-30));
}

TEST_P(Oracle, MatchesTheFormulasInExtendedPrecision) {
  for (const Case& c : sample(400, 10)) {
    const Expected expected = run_oracle(c, {});
    for (const auto& [name, values] : naive_forward(c, widen(c))) {
      const Reference& reference = expected.outputs.at(name);
      ASSERT_EQ(reference.value.size(), values.size());
      for (size_t i = 0; i < values.size(); ++i) {
        const auto right = static_cast<double>(values[i].real());
        if (reference.value[i] == right) continue;
        ASSERT_NEAR(reference.value[i], right, tolerance(reference, i))
            << name << i << case_text(c);
      }
    }
  }
}

TEST_P(Oracle, GradientsMatchExactDerivativesOfTheFormulas) {
  constexpr long double kStep = 1e-200L;
  Names checked;
  for (const Case& generated : sample(300, 5)) {
    const Case c = domain.as_called(generated);
    const Expected expected = run_oracle(c, {});
    for (const std::string& name : c.call.gradients.value_or(Names{})) {
      const Reference& gradient = expected.outputs.at("grad_" + name);
      WideTensors inputs = widen(c);
      double slope = 0;
      double size = 0;
      for (size_t i = 0; i < gradient.value.size(); ++i) {
        const double direction = bell(split_mix(1, i));
        inputs[name][i] += Wide(0, kStep * direction);
        slope += gradient.value[i] * direction;
        size += gradient.size[i] * std::abs(direction);
      }
      long double right = 0;
      for (const auto& [output, values] : naive_forward(c, inputs)) {
        const Tensor* upstream = c.find("grad_" + output);
        for (size_t i = 0; upstream != nullptr && i < values.size(); ++i)
          right += upstream->values[i] * values[i].imag() / kStep;
      }
      ASSERT_NEAR(slope, static_cast<double>(right), 1e-8 * size + 1e-14 * peak(c.at("grad_out")))
          << name << case_text(c);
      if (slope != 0 && !contains(checked, name)) checked.push_back(name);
    }
  }
  for (const std::string& name : domain.declaration().gradients)
    EXPECT_TRUE(contains(checked, name)) << name;
}

double loss(const Case& c) {
  double sum = 0;
  for (const auto& [name, output] : run_oracle(c, {}).outputs) {
    const Tensor* upstream = c.find("grad_" + name);
    for (size_t i = 0; upstream != nullptr && i < output.value.size(); ++i)
      sum += std::isinf(output.value[i]) ? 0 : output.value[i] * upstream->values[i];
  }
  return sum;
}

TEST_P(Oracle, GradientsMatchFiniteDifferences) {
  constexpr float kStep = 0x1p-15F;  // the fixed fill is a multiple of it, so steps are exact
  int checked = 0;
  for (Case c : sample(100, 0)) {
    c.dtype = DType::fp32;
    c.params.eps = 0.25;
    for (auto& [name, tensor] : c.tensors) {
      if (tensor.dtype != DType::boolean) tensor = fixed_fill(name, DType::fp32, tensor.shape);
    }
    c = domain.as_called(c);
    const Expected expected = run_oracle(c, {});
    for (const std::string& name : c.call.gradients.value_or(Names{})) {
      std::vector<float>& values = c.at(name).values;
      for (size_t i = 0; i < values.size(); i += 1 + values.size() / 6, ++checked) {
        values[i] += kStep;
        const double above = loss(c);
        values[i] -= 2 * kStep;
        const double slope = (above - loss(c)) / (2 * kStep);
        values[i] += kStep;
        ASSERT_NEAR(expected.outputs.at("grad_" + name).value[i], slope,
                    1e-5 * (1 + std::abs(slope)))
            << name << i << case_text(c);
      }
    }
  }
  EXPECT_GT(checked, 200);
}

TEST_P(Oracle, BoundsAreNeverNaNEvenOnExtremeInput) {
  const rc::Gen<Case> generator = cases(domain, Inputs::extreme);
  int extreme = 0;
  for (int i = 0; i < 400; ++i) {
    const Expected expected = run_oracle(generator(rc::Random(i), 10).value(), {true, true, 1});
    extreme += expected.extreme.empty() ? 0 : 1;
    for (const auto& [name, reference] : expected.outputs) {
      for (const double bound : reference.bound) ASSERT_GT(bound, 0) << name << " of case " << i;
    }
  }
  EXPECT_GT(extreme, 5);
}

RUN_FOR_EVERY_OP(Oracle);

std::vector<double> right_answer(const std::string& file, const std::string& output) {
  return run_oracle(corpus_case(file), {}).outputs.at(output).value;
}

TEST(KnownAnswers, MatchTheNotesInTheCorpus) {
  using Values = std::vector<double>;
  EXPECT_EQ(right_answer("layer_norm/bias-gradient-stalls.json", "grad_bias"), (Values{300, 300}));
  EXPECT_EQ(right_answer("attention/causal-negative-scale.json", "out"), Values{1});
  EXPECT_EQ(right_answer("attention/empty-row-leak.json", "out"), (Values{0, 3}));
  EXPECT_EQ(right_answer("attention/finite-mask-gradient.json", "out"), Values{2});
  EXPECT_EQ(right_answer("attention/finite-mask-gradient.json", "grad_v"), (Values{0.5, 0.5}));
  EXPECT_EQ(right_answer("softmax/softmax-negative-logits.json", "out"), (Values{1, 0}));
  EXPECT_EQ(right_answer("softmax/softmax-negative-logits.json", "grad_x"), (Values{0, 0}));
}

TEST(KnownAnswers, AMaskedKeyMayHoldNaN) {
  const Expected expected = run_oracle(case_from(R"("op": "attention", "dtype": "fp32", "tensors": {
      "q": {"shape": [1, 1, 1, 1]}, "k": {"shape": [1, 1, 2, 1], "values": ["nan", 1]},
      "v": {"shape": [1, 1, 2, 1], "values": ["inf", 3]}, "key_mask": {"shape": [1, 2], "rows": ["01"]}})"),
                                       {});
  EXPECT_EQ(expected.extreme, "");
  EXPECT_EQ(expected.outputs.at("out").value[0], 3);
  EXPECT_EQ(expected.outputs.at("grad_k").value[0], 0);
}

TEST(KnownAnswers, LogitsThatAreAllMinusInfinityAreExtremeWithoutAMask) {
  const Case c = case_from(
      R"("op": "softmax", "dtype": "fp32", "tensors": {"x": {"shape": [1], "values": ["-inf"]}})");
  EXPECT_NE(run_oracle(c, {}).extreme, "");
}

TEST(SoftmaxOracle, ARowOfMinusInfinityIsPaddingOnlyIfItsMaskSaysSo) {
  const auto is_extreme = [](const std::string& mask) {
    const Case c = case_from(R"("op": "softmax", "dtype": "fp32", "tensors": {
        "x": {"shape": [2], "values": ["-inf", "-inf"]}, "mask": {"shape": [2], "rows": [")" +
                             mask + R"("]}})");
    return !run_oracle(c, {}).extreme.empty();
  };
  EXPECT_FALSE(is_extreme("00"));
  EXPECT_TRUE(is_extreme("01"));
}

}  // namespace
}  // namespace kernfuzz
