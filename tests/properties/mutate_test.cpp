#include "properties/generate/mutate.hpp"

#include <algorithm>
#include <set>

#include "core/cases/schema.hpp"
#include "properties/shrink/shrink.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

using Mutator = EveryOp;

TEST_P(Mutator, GivesOtherCasesThatAreAdmittedBoundedAndSeldomExtreme) {
  Draw draw{rc::Random(1)};
  const std::vector<Case> parents = sample(25, 5);
  int made = 0;
  int extreme = 0;
  int unchanged = 0;
  for (Case c : parents) {
    for (int step = 0; step < 12 && bulk_of(c) < 0.02; ++step, ++made) {
      const Case next = step % 4 == 3 ? crossover(domain, c, draw.one_of(parents), draw)
                                      : mutate(domain, c, draw);
      ASSERT_TRUE(domain.admits(next)) << case_text(next);
      ASSERT_LE(bulk_of(next), 1);
      unchanged += next == c ? 1 : 0;
      extreme += bulk_of(next) < 0.02 && !run_oracle(next, {}).extreme.empty() ? 1 : 0;
      c = next;
    }
  }
  EXPECT_GT(made, 100);
  EXPECT_LT(extreme, made / 10);
  EXPECT_LT(unchanged, made / 20);
}

TEST_P(Mutator, LeadsFromOneTinyCaseToEveryFeatureAndToLargeSizes) {
  Draw draw{rc::Random(2)};
  std::vector<Case> kept{shrink(
      domain, sample(1, 0)[0], [](const Case& c) { return !c.forward_only(); },
      [] { return false; })};
  std::set<std::string> seen;
  double largest_bulk = 0;
  Names unseen = domain.declaration().takes;
  for (const std::string& name : impossible_conditions(GetParam())) std::erase(unseen, name);
  std::erase(unseen, "zero_size");  // no step empties a tensor
  for (int i = 0; i < 40000 && (!unseen.empty() || largest_bulk <= 0.25); ++i) {
    const Case c = mutate(domain, i % 4 == 0 ? kept.front() : draw.one_of(kept), draw);
    largest_bulk = std::max(largest_bulk, bulk_of(c));
    const size_t known = seen.size();
    if (bulk_of(c) > 0.002) continue;
    for (const std::string& name : domain.held(c)) {
      seen.insert(name);
      std::erase(unseen, name);
    }
    if (seen.size() > known) kept.push_back(c);
  }
  EXPECT_GT(largest_bulk, 0.25);
  EXPECT_EQ(unseen, Names{});
}

TEST_P(Mutator, RepeatsForASeed) {
  for (const Case& c : sample(10, 5)) {
    Draw one{rc::Random(3)};
    Draw two{rc::Random(3)};
    EXPECT_TRUE(mutate(domain, c, one) == mutate(domain, c, two));
  }
}

RUN_FOR_EVERY_OP(Mutator);

TEST(MutatorOnANarrowTarget, StaysInsideItEvenFromACaseOutside) {
  const Domain domain(
      parse_declaration(R"({"op": "attention", "dtypes": ["fp16"], "requires": ["packed"],
      "takes": ["causal_bottom_right", "window"], "sizes": {"head_dim": [8, 16]}})"));
  Draw draw{rc::Random(4)};
  std::set<int64_t> tokens;
  for (const char* file : {"attention/mha-empty-row.json", "attention/value-longer-than-key.json",
                           "layer_norm/near-constant-row.json"}) {
    const Case outsider = corpus_case(file);
    const Case start = mutate(domain, outsider, draw);
    ASSERT_TRUE(domain.admits(start)) << file;
    ASSERT_TRUE(domain.admits(crossover(domain, start, outsider, draw))) << file;
    for (int i = 0; i < 60; ++i) {
      const Case c = mutate(domain, start, draw);
      ASSERT_TRUE(domain.admits(c)) << case_text(c);
      tokens.insert(c.at("q").shape[0]);
    }
  }
  EXPECT_GT(tokens.size(), 8);
}

TEST(MutatorInFp16, RedrawsAGradientThatLossScalingKeepsTiny) {
  const Domain domain(parse_declaration(R"({"op": "rms_norm", "dtypes": ["fp16"], "backward": true,
      "sizes": {"rows": {"max": 4}, "width": {"max": 8}}})"));
  Case c = case_from(R"("op": "rms_norm", "dtype": "fp16", "tensors": {"x": {"shape": [2, 4]}})");
  Draw draw{rc::Random(6)};
  for (const float eps : {1e-12F, 1e-10F, 1e-9F, 1e-8F, 0.0F}) {
    c.params.eps = eps;
    for (int i = 0; i < 300; ++i) ASSERT_TRUE(domain.admits(mutate(domain, c, draw)));
  }
}

TEST(Crossover, JoinsTheValuesOfOneParentWithTheSizeOfTheOther) {
  const Domain domain(full_declaration(op_named("rms_norm")));
  const Case wide =
      case_from(R"("op": "rms_norm", "dtype": "fp32", "tensors": {"x": {"shape": [1, 37]}})");
  const Case sevens = case_from(R"("op": "rms_norm", "dtype": "fp32",
      "tensors": {"x": {"shape": [1, 2], "values": [7, 7]}})");
  Draw draw{rc::Random(5)};
  int joined = 0;
  for (int i = 0; i < 40; ++i)
    joined += crossover(domain, wide, sevens, draw).at("x").values == std::vector(37, 7.0F) ? 1 : 0;
  EXPECT_GT(joined, 2);
}

}  // namespace
}  // namespace kernfuzz
