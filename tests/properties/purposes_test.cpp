#include <algorithm>
#include <set>

#include "core/cases/schema.hpp"
#include "oracles/attention/mask.hpp"
#include "properties/check/variants.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

Case drawn_for(const Domain& domain, Purpose purpose, int64_t number) {
  return case_of(domain, Inputs::ordinary, 1, {.number = number, .purpose = purpose});
}

TEST(Purposes, EachHasASteadyShareOnceTheSmallCasesAreOver) {
  std::map<Purpose, int64_t> counts;
  for (int64_t number = 0; number < 64; ++number)
    EXPECT_EQ(campaign_case(number).purpose, Purpose::usual);
  for (int64_t number = 1280; number < 2560; ++number) ++counts[campaign_case(number).purpose];
  EXPECT_EQ(counts[Purpose::model_like], 10);
  EXPECT_GE(counts[Purpose::tight], 150);
}

TEST(Purposes, InATightCaseTheTermsOfEveryGradientHardlyCancel) {
  const Domain domain(parse_declaration(R"({"op": "attention", "dtypes": ["bf16"],
      "backward": true, "takes": ["unequal_lengths"]})"));
  std::map<std::string, int64_t> longest;
  for (int64_t number = 0; number < 60; ++number) {
    const Case c = drawn_for(domain, Purpose::tight, number);
    const Expected expected = run_oracle(c, {});
    EXPECT_EQ(expected.extreme, "");
    const AttentionShape s = attention_shape(c);
    for (const auto& [name, output] : expected.outputs) {
      const int64_t terms = name == "out" || name == "grad_q" ? s.keys : s.queries;
      if (std::abs(output.value[0]) > output.size[0] / 8)
        longest[name] = std::max(longest[name], terms);
    }
  }
  for (const char* name : {"out", "grad_q", "grad_k", "grad_v"})
    EXPECT_GT(longest[name], 2048) << name;
}

TEST(Purposes, AModelLikeCaseKeepsToTheSizesThatATargetTakes) {
  const Domain domain(parse_declaration(R"({"op": "attention", "dtypes": ["fp16"],
      "takes": ["unequal_lengths", "gqa"],
      "sizes": {"head_dim": [128], "queries": {"max": 4}, "keys": {"max": 5000}}})"));
  std::set<int64_t> groups;
  for (int64_t number = 0; number < 12; ++number) {
    const AttentionShape s = attention_shape(drawn_for(domain, Purpose::model_like, number));
    EXPECT_GE(s.sequences * s.kv_heads * s.keys, 4095);
    groups.insert(s.heads / s.kv_heads);
  }
  EXPECT_GE(groups.size(), 4);
}

TEST(Purposes, OneLargeSizeThatATargetRequiresShortensTheOthers) {
  for (const auto& [op, rest] :
       {std::pair("softmax", R"("sizes": {"rows": [1024]})"),
        {"rms_norm", R"("sizes": {"rows": [16384]})"},
        {"attention", R"("takes": ["unequal_lengths"], "sizes": {"batch": [128]})"}}) {
    const Domain domain(
        parse_declaration(fmt::format(R"({{"op": "{}", "dtypes": ["fp32"], {}}})", op, rest)));
    for (int64_t number = 0; number < 6; ++number) {
      const Case c = drawn_for(domain, Purpose::model_like, number);
      for (const auto& [name, tensor] : c.tensors) EXPECT_LE(tensor.values.size(), 1U << 25U) << op;
    }
  }
}

TEST(Purposes, MalformedCallsHaveWrongCountsOfHeads) {
  const Domain domain(parse_declaration(R"({"op": "attention", "dtypes": ["fp32"],
      "sizes": {"kv_heads": [4]}})"));
  std::set<int64_t> counts;
  for (const Case& c : malformed_calls(drawn_for(domain, Purpose::usual, 0))) {
    if (c.at("k").shape == c.at("v").shape) counts.insert(c.at("k").shape[1]);
  }
  EXPECT_EQ(counts, (std::set<int64_t>{0, 3}));
}

}  // namespace
}  // namespace kernfuzz
