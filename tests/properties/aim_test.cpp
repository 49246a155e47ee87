#include "properties/declare/aim.hpp"

#include <set>

#include "core/base/error.hpp"
#include "oracles/attention/shape.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

std::vector<Case> aimed_cases(const Op* op, const Aim& aim, size_t shape = 0) {
  const Domain whole(full_declaration(op));
  const Domain domain = aimed_domains(whole, aim).at(shape);
  std::vector<Case> result;
  for (int i = 0; i < 200; ++i) {
    result.push_back(case_of(domain, Inputs::ordinary, 1, {i}));
    EXPECT_TRUE(whole.admits(result.back()));
  }
  return result;
}

std::string obstacle(const std::string& declared, const Aim& aim) {
  try {
    aimed_domains(
        Domain(parse_declaration(R"({"op": "attention", "dtypes": ["fp16"])" + declared + "}")),
        aim);
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

TEST(Aim, CasesKeepToItsDtypesSizesAndConditions) {
  std::set<int64_t> keys;
  std::set<int64_t> dims;
  for (const Case& c : aimed_cases(
           op_named("attention"), {.dtypes = {DType::bf16},
                                   .sizes = {{"keys", {30, 90}}, {"head_dim", {.values = {8, 24}}}},
                                   .with = {"backward", "empty_row"},
                                   .without = {"strides", "causal"}})) {
    const AttentionShape s = attention_shape(c);
    keys.insert(s.keys);
    dims.insert({s.head_dim, s.value_dim});
    EXPECT_EQ(c.dtype, DType::bf16);
    EXPECT_FALSE(c.forward_only());
    EXPECT_EQ(c.params.causal, Causal::none);
    EXPECT_TRUE(c.at("q").strides.empty());
  }
  EXPECT_EQ(dims, (std::set<int64_t>{8, 24}));
  EXPECT_GE(*keys.begin(), 30);
  EXPECT_LE(*keys.rbegin(), 90);
  EXPECT_GT(keys.size(), 10);
}

TEST(Aim, AShapeIsMetExactlyInEveryLayout) {
  const Aim aim{.shapes = {{{"rows", 3}, {"width", 7}},
                           {{"kv_heads", 2}, {"head_group", 3}, {"queries", 37}, {"head_dim", 5}}}};
  std::set<std::pair<bool, bool>> layouts;
  for (const Case& c : aimed_cases(op_named("attention"), aim)) {
    const AttentionShape s = attention_shape(c);
    EXPECT_EQ((Shape{s.heads, s.kv_heads, s.queries, s.keys, s.head_dim, s.value_dim}),
              (Shape{6, 2, 37, 37, 5, 5}));
    layouts.emplace(is_packed(c) && s.sequences > 1, is_paged(c));
  }
  EXPECT_EQ(layouts.size(), 4);
  for (const Case& c : aimed_cases(op_named("rms_norm"), aim))
    EXPECT_EQ(c.at("x").shape, (Shape{3, 7}));
}

TEST(Aim, OneThatLeavesNoCaseSaysWhy) {
  EXPECT_EQ(obstacle("", {.dtypes = {DType::fp32}}), "--dtype: it takes none of these");
  EXPECT_EQ(obstacle(R"(, "sizes": {"head_dim": [64, 128]})", {.sizes = {{"head_dim", {1, 32}}}}),
            "--size: it takes no such head_dim");
  EXPECT_EQ(obstacle(R"(, "sizes": {"keys": {"multiple_of": 8}})", {.sizes = {{"keys", {9, 15}}}}),
            "--size: it takes no such keys");
  EXPECT_EQ(obstacle("", {.shapes = {{{"head_group", 4}}}}), "--shape: it does not take gqa");
  EXPECT_EQ(obstacle("", {.with = {"backward"}}), "--with: it does not take backward");
  EXPECT_EQ(obstacle("", {.shapes = {{{"queries", 1 << 22}, {"head_dim", 8}}}}),
            "--shape: a case would be too large: the product of its sizes must not exceed 2^43");
}

}  // namespace
}  // namespace kernfuzz
