#include <algorithm>
#include <set>

#include "core/base/error.hpp"
#include "core/cases/schema.hpp"
#include "oracles/attention/mask.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

using Generators = EveryOp;

TEST_P(Generators, ReachEveryConditionAndEachCanBeRemoved) {
  std::map<std::string, std::pair<int, int>> removed_of_held;
  for (const Case& c : sample(1200, 12)) {
    ASSERT_TRUE(domain.admits(c)) << case_text(c);
    for (const std::string& name : domain.held(c)) {
      auto& [removed, held] = removed_of_held[name];
      if (held == 100) continue;
      ++held;
      if (domain.without(c, *domain.condition(name))) ++removed;
    }
  }
  const Names impossible = impossible_conditions(GetParam());
  for (const Condition& condition : domain.conditions()) {
    if (contains(impossible, condition.name)) continue;
    const auto [removed, held] = removed_of_held[condition.name];
    EXPECT_GT(held, 2) << condition.name;
    EXPECT_GE(removed, 0.8 * held) << condition.name;
  }
}

TEST_P(Generators, OrdinaryInputIsSeldomExtreme) {
  const auto is_extreme = [](const Case& c) { return !run_oracle(c, {}).extreme.empty(); };
  EXPECT_LT(std::ranges::count_if(sample(500, 20), is_extreme), 15);
}

TEST_P(Generators, ASeedAndANumberFixACaseAndTheFirstAreSmall) {
  const rc::Gen<Case> generator = cases(domain);
  for (int64_t i = 0; i < 20; ++i) {
    const Case c = case_number(generator, 7, i);
    EXPECT_TRUE(c == case_number(cases(domain), 7, i));
    EXPECT_FALSE(c == case_number(generator, 8, i));
    EXPECT_LT(main_input(c).values.size(), 2000);
  }
}

RUN_FOR_EVERY_OP(Generators);

TEST(AttentionGenerator, ReachesTheHardMasksAndBoundaries) {
  const rc::Gen<Case> generator = cases(Domain(full_declaration(op_named("attention"))));
  std::set<std::string> seen;
  const auto note = [&](const char* what, bool holds) { seen.insert(holds ? what : "(other)"); };
  for (int i = 0; i < 3000; ++i) {
    const Case c = generator(rc::Random(i), 15).value();
    const auto has_empty_row = [](const Case& of) {
      return !empty_rows(AttentionMask(of)).empty();
    };
    if (c.has("key_mask") && c.params.causal != Causal::none && !c.at("key_mask").values.empty()) {
      Case only_causal = c;
      Case only_padding = c;
      only_causal.tensors.erase("key_mask");
      only_padding.params.causal = Causal::none;
      note("empty by two masks",
           has_empty_row(c) && !has_empty_row(only_causal) && !has_empty_row(only_padding));
      note("left padding", c.at("key_mask").values.front() < c.at("key_mask").values.back());
      note("right padding", c.at("key_mask").values.front() > c.at("key_mask").values.back());
    }
    const AttentionMask mask(c);
    mask.for_each_query(
        [&](const Query& query) { note("a masked leading tile", mask.first_key(query) >= 16); });
    for (const Sequence& s :
         is_packed(c) && c.params.seqused_k.empty() ? mask.sequences() : std::vector<Sequence>{}) {
      const bool last = s.index + 1 == mask.shape().sequences;
      note(s.index == 0 ? "empty first" : (last ? "empty last" : "empty middle"),
           s.queries + s.keys == 0);
      note("no queries", s.queries == 0 && s.keys > 0);
      note("no keys", s.queries > 0 && s.keys == 0);
    }
  }
  EXPECT_EQ(seen,
            (std::set<std::string>{"(other)", "a masked leading tile", "empty by two masks",
                                   "empty first", "empty last", "empty middle", "left padding",
                                   "no keys", "no queries", "right padding"}));
}

TEST(NormGenerator, ReachesRowsWithinUlpsOfConstantAtModelWidths) {
  const rc::Gen<Case> generator =
      cases(Domain(parse_declaration(R"({"op": "layer_norm", "dtypes": ["bf16"]})")));
  std::set<int> magnitudes;
  for (int i = 0; i < 1500; ++i) {
    const Tensor x = generator(rc::Random(i), 60).value().at("x");
    const auto [least, most] = std::ranges::minmax(std::span(x.values).first(x.shape[1]));
    const bool near_constant = least < most && most - least <= 2 * ulp(DType::bf16, most);
    if (near_constant && x.shape[1] >= 512 && x.shape[1] % 128 == 0)
      magnitudes.insert(std::ilogb(most));
  }
  EXPECT_GE(magnitudes.size(), 3);
}

TEST(NarrowTarget, GetsOnlyWhatItTakesAndStillSomeVariety) {
  const Domain domain(
      parse_declaration(R"({"op": "attention", "dtypes": ["fp16"], "requires": ["packed"],
      "takes": ["causal_bottom_right", "gqa", "window"], "excludes": [["window", "gqa"]],
      "sizes": {"head_dim": [64, 128]}, "conventions": {"spare_tokens": "refused"}})"));
  std::set<int64_t> tokens;
  for (int i = 0; i < 200; ++i) {
    const Case c = case_number(cases(domain), 1, i);
    const AttentionShape s = attention_shape(c);
    ASSERT_TRUE(is_packed(c) && c.dtype == DType::fp16 && c.forward_only() && !c.params.scale);
    ASSERT_TRUE((s.head_dim == 64 || s.head_dim == 128) && s.value_dim == s.head_dim);
    ASSERT_TRUE(c.params.cu_seqlens_q == c.params.cu_seqlens_k &&
                c.params.cu_seqlens_q.back() == s.queries);
    ASSERT_TRUE(c.params.window == Window{} || s.heads == s.kv_heads);
    tokens.insert(s.queries);
  }
  EXPECT_GT(tokens.size(), 15);
}

TEST(NarrowTarget, ThatContradictsItselfIsAnError) {
  const Domain domain(
      parse_declaration(R"({"op": "softmax", "dtypes": ["fp32"], "excludes": [["fp32"]]})"));
  EXPECT_THROW(case_number(cases(domain), 1, 0), InputError);
}

}  // namespace
}  // namespace kernfuzz
