#include "core/cases/schema.hpp"
#include "core/runner/compile.hpp"
#include "properties/check/examine.hpp"
#include "properties/check/variants.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

using RerunProperties = EveryOp;

TEST_P(RerunProperties, APerfectKernelHasThemAll) {
  Declaration declaration = domain.declaration();
  declaration.promises = {"repeatable", "batch_invariant", "validates"};
  domain = Domain(declaration);
  int refused = 0;
  const auto perfect = [&](const Case& called, MemorySetup) -> Reply {
    if (!called.expect_error) return {.results = ideal_results(called)};
    ++refused;
    return {.refusal = malformation(called)};
  };
  Checks properties = rerun_properties();
  properties.emplace_back(Check::validates);
  for (const Case& c : sample(300, 10)) {
    const Verdict verdict = examine(domain, {perfect, [] {}}, c, properties);
    ASSERT_TRUE(verdict.failures.empty()) << verdict.failures[0].detail << case_text(c);
  }
  EXPECT_GT(refused, 50);
}

RUN_FOR_EVERY_OP(RerunProperties);

TEST(Variants, SpoilOnlyWhatNoQuerySees) {
  const Case spoiled =
      with_hidden_values_spoiled(corpus_case("attention/empty-row-leak.json"), true).value();
  EXPECT_TRUE(std::isnan(spoiled.at("v").values[0]));
  EXPECT_EQ(spoiled.at("v").values[1], 3);
  EXPECT_FALSE(
      with_hidden_values_spoiled(corpus_case("attention/finite-mask-gradient.json"), true));
}

TEST(Variants, AKernelThatIgnoresStridesFailsInTheReplayOfAContiguousCase) {
  const Domain domain(full_declaration(op_named("softmax")));
  const auto confused = [](Case called, MemorySetup) -> Reply {
    if (!called.at("x").strides.empty()) called.at("x").values[0] += 1;
    return {.results = ideal_results(called)};
  };
  const Case c =
      case_from(R"("op": "softmax", "dtype": "fp32", "tensors": {"x": {"shape": [2, 2]}})");
  EXPECT_NE(examine(domain, {confused, [] {}}, c, rerun_properties())
                .find({Check::layout_independence, "out"}),
            nullptr);
}

TEST(Depfile, KeepsEscapedCharactersInNames) {
  EXPECT_EQ(parse_depfile("object: my\\ kernel.cpp \\\n a\\#b.h  c$$d.h\n"),
            (Names{"my kernel.cpp", "a#b.h", "c$d.h"}));
}

}  // namespace
}  // namespace kernfuzz
