#include "oracles/dropout.hpp"

#include "core/cases/fill.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

/// Element i is kept if random number `counter(i)` is at least p.
template <typename Counter>
Tensor drawn_mask(const Shape& shape, double p, uint64_t seed, Counter counter) {
  Tensor mask = filled(DType::boolean, shape, 0);
  for (size_t i = 0; i < mask.values.size(); ++i)
    mask.values[i] = static_cast<double>(split_mix(seed, counter(i))) * 0x1p-64 >= p ? 1 : 0;
  return mask;
}

std::string flaw_of(const Tensor& mask, double p, const Precision& precision = {}) {
  const Reference all_count{.bound = std::vector<double>(mask.values.size())};
  const std::optional<MaskFlaw> flaw = mask_flaw(all_count, mask, p, precision);
  if (!flaw) return "none";
  double kept = 0;
  for (const int64_t i : flaw->count.elements) kept += mask.values[i];
  EXPECT_GT(std::abs(kept - flaw->count.expected), flaw->count.tolerance) << flaw->detail;
  return flaw->kind == MaskFlaw::Kind::share ? "share" : "repeats";
}

TEST(DropoutMask, FairOnesPassAtEverySizeAndChance) {
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    const double p = std::array{0.001, 0.1, 0.5, 0.99}[seed % 4];
    const Shape shape{static_cast<int64_t>(seed % 37), static_cast<int64_t>(1 + seed % 53)};
    ASSERT_EQ(flaw_of(drawn_mask(shape, p, split_mix(7, seed), std::identity()), p), "none")
        << seed;
  }
}

TEST(DropoutMask, OneThatRepeatsByRowHeadOrTileFails) {
  const Shape shape{8, 16, 64};
  for (const size_t period : {16, 64, 4 * 64, 16 * 64}) {
    const auto counter = [period](size_t i) { return i % period; };
    EXPECT_EQ(flaw_of(drawn_mask(shape, 0.25, 1, counter), 0.25), "repeats") << period;
  }
}

TEST(DropoutMask, TwoRowsMayHaveEqualSeedsByChance) {
  const auto second_as_first = [](size_t i) { return i < 2 * 4096 ? i % 4096 : i; };
  EXPECT_EQ(flaw_of(drawn_mask({4, 4096}, 0.5, 1, second_as_first), 0.5), "none");
}

TEST(DropoutMask, AShareThatIsOffByOneLevelPassesOnlyIfDeclared) {
  const Tensor mask = drawn_mask({64, 1024}, 1.0 / 256, 1, std::identity());
  EXPECT_EQ(flaw_of(mask, 0.0001), "share");
  EXPECT_EQ(flaw_of(mask, 0.0001, {.dropout_levels = 256}), "none");
  EXPECT_EQ(flaw_of(mask, 0.02, {.dropout_levels = 256}), "share");
}

TEST(DropoutMask, TheOracleFollowsTheKernels) {
  const Case c = case_from(R"("op": "rms_norm", "dtype": "fp32", "params": {"dropout_p": 0.75},
      "tensors": {"x": {"shape": [1, 2], "values": [1, 2]},
                  "residual": {"shape": [1, 2], "values": [10, 20]}})");
  const Tensors outputs{{"dropout_mask", {DType::boolean, {1, 2}, {0, 1}}}};
  const Expected expected = run_oracle(c, {}, {.kernel_outputs = &outputs});
  EXPECT_EQ(expected.outputs.at("residual_out").value, (std::vector<double>{10, 28}));
  EXPECT_EQ(expected.outputs.at("grad_x").value[0], 0);
}

}  // namespace
}  // namespace kernfuzz
