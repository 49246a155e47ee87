#include "fuzz/explain/mask_structure.hpp"

#include "core/cases/schema.hpp"
#include "fuzz/explain/empty_rows.hpp"
#include "fuzz/explain/error_places.hpp"
#include "ops/attention/hooks.hpp"
#include "ops/attention/mask_forms.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

using Allows = std::function<bool(int64_t batch, int64_t query, int64_t key)>;

std::string described(int64_t batch, int64_t queries, int64_t keys, const Allows& allows) {
  const auto rule = [&](auto b, auto, auto i, auto j) { return allows(b, i, j); };
  return structure_text(
      find_structure({queries, keys, {make_layer("m", {batch, 1, queries, keys}, rule)}}));
}

TEST(MaskStructure, TheRulesThatMadeAMaskAreRecovered) {
  EXPECT_EQ(described(1, 9, 9, [](auto, auto, auto) { return true; }), "nothing is masked");
  EXPECT_EQ(
      described(3, 40, 40, [](auto b, auto i, auto j) { return j <= i && j >= (b == 1 ? 17 : 0); }),
      "causal, left padding 17 in batch 1");
  EXPECT_EQ(described(1, 4, 9, [](auto, auto i, auto j) { return j <= i + 5; }),
            "causal (bottom-right)");
  EXPECT_EQ(described(1, 4, 9, [](auto, auto i, auto j) { return j <= i; }), "causal (top-left)");
  EXPECT_EQ(described(1, 20, 20, [](auto, auto i, auto j) { return j <= i && j > i - 4; }),
            "causal with a window of 4 keys");
  EXPECT_EQ(described(1, 20, 20, [](auto, auto i, auto j) { return j <= i + 2 && j >= i - 3; }),
            "window [3, 2]");
  EXPECT_EQ(described(2, 9, 9, [](auto, auto i, auto j) { return i < 6 && j < 6; }),
            "right padding 3, 3 masked queries");
  EXPECT_EQ(described(1, 12, 12, [](auto, auto i, auto j) { return j <= i && (i < 5) == (j < 5); }),
            "causal, documents of 5 and 7 tokens");
  EXPECT_EQ(described(1, 9, 9, [](auto, auto i, auto j) { return j <= i && (i != 6 || j != 3); }),
            "causal, 1 entry masked by no simple rule");
}

TEST(MaskStructure, RestatingAMaskKeepsTheRightAnswerAndEveryEmptyRowIsFound) {
  const Domain domain(full_declaration(op_named("attention")));
  int restated = 0;
  for (int i = 0; i < 1500; ++i) {
    const Case c = cases(domain)(rc::Random(i), 15).value();
    if (is_packed(c) || is_paged(c) || c.at("q").values.empty()) continue;
    if (const std::optional<Case> other = with_structure_recovered(domain, c)) {
      ++restated;
      EXPECT_EQ(run_oracle(*other, {}).outputs.at("out").value,
                run_oracle(c, {}).outputs.at("out").value)
          << case_text(c);
    }
    if (c.has("bias")) continue;  // a stack takes a huge bias for a mask
    const MaskStack stack = stack_of(c);
    const AttentionMask mask(c);
    int64_t rows = 0;
    for (const EmptyRun& run : find_empty_runs(stack, find_structure(stack))) rows += run.count;
    EXPECT_EQ(
        rows * mask.shape().sequences * mask.shape().heads / (stack.extent(0) * stack.extent(1)),
        std::ssize(empty_rows(mask)))
        << case_text(c);
  }
  EXPECT_GT(restated, 30);
}

TEST(ErrorPlaces, TilesTailsAndSegmentsAreNamed) {
  const Case norm =
      case_from(R"("op": "rms_norm", "dtype": "fp32", "tensors": {"x": {"shape": [2, 35]}})");
  EXPECT_EQ(error_places(norm, "out", {2, 35}, {34, 69}), "2 of 70 elements: the last column");
  EXPECT_EQ(error_places(norm, "out", {2, 35}, index_range(16, 32)),
            "16 of 70 elements: row 0; columns 16 to 31 (one tile of 16)");
  EXPECT_EQ(error_places(norm, "grad_weight", {35}, {32, 33, 34}),
            "3 of 35 elements: columns 32 to 34 (the tail past a multiple of 8)");
  const Case packed = case_from(R"("op": "attention", "dtype": "fp32",
      "params": {"cu_seqlens_q": [0, 2, 5], "cu_seqlens_k": [0, 2, 2]},
      "tensors": {"q": {"shape": [7, 1, 1]}, "k": {"shape": [2, 1, 1]}, "v": {"shape": [2, 1, 1]}})");
  EXPECT_EQ(error_places(packed, "out", {7, 1, 1}, {2, 3, 4}),
            "3 of 7 elements: tokens 2 to 4 (in segment 1); only rows with no key");
  EXPECT_EQ(error_places(packed, "grad_q", {7, 1, 1}, {5, 6}),
            "2 of 7 elements: tokens 5 to 6 (spare tokens)");
}

}  // namespace
}  // namespace kernfuzz
