#include "properties/shrink/shrink.hpp"

#include <algorithm>

#include "core/cases/schema.hpp"
#include "oracles/attention/shape.hpp"
#include "properties/shrink/needs.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

using Predicate = std::function<bool(const Case&)>;

Case shrunk(const Domain& domain, const Case& c, const Predicate& fails) {
  return shrink(domain, c, fails, [] { return false; });
}

Names needs_of(const Domain& domain, const Case& c, const Predicate& fails) {
  Names ids;
  for (const Need& need : find_needs(domain, shrunk(domain, c, fails), c, fails).needs)
    ids.push_back(need_id(need));
  return ids;
}

using Shrinker = EveryOp;

TEST_P(Shrinker, TakesAnyCaseToASingleElementWhenEverythingFails) {
  for (const Case& c : sample(40, 25)) {
    const Case smallest = shrunk(domain, c, [&](const Case& candidate) {
      EXPECT_TRUE(domain.admits(candidate));
      return true;
    });
    EXPECT_LE(main_input(smallest).values.size(), 1) << case_text(smallest);
    EXPECT_EQ(smallest.dtype, DType::fp32);
    EXPECT_TRUE(smallest.forward_only());
  }
}

RUN_FOR_EVERY_OP(Shrinker);

TEST(Shrinking, AnEmptyRowIsTheOneNeedWhateverMadeIt) {
  const Domain domain(full_declaration(op_named("attention")));
  const Predicate fails = domain.condition("empty_row")->holds;
  int tried = 0;
  int exact = 0;
  for (int i = 0; i < 200; ++i) {
    const Case c = cases(domain)(rc::Random(i), 20).value();
    if (!fails(c)) continue;
    const AttentionShape shape = attention_shape(shrunk(domain, c, fails));
    EXPECT_LE(std::max(shape.queries, shape.keys), 2) << case_text(c);
    ++tried;
    exact += needs_of(domain, c, fails) == Names{"empty_row"} ? 1 : 0;
  }
  EXPECT_GT(tried, 30);
  EXPECT_GE(exact, 0.9 * tried);
}

const char* const kWideNorm =
    R"("op": "layer_norm", "dtype": "bf16", "params": {"eps": 1e-6}, "tensors": {
    "x": {"shape": [700, 40]}, "weight": {"shape": [40]}, "bias": {"shape": [40]}})";

TEST(Shrinking, FindsAThresholdExactly) {
  const Domain domain(full_declaration(op_named("layer_norm")));
  const Predicate fails = [](const Case& c) {
    return c.at("x").shape[0] > 256 && c.has("bias") && c.dtype != DType::fp32;
  };
  EXPECT_EQ(shrunk(domain, case_from(kWideNorm), fails).at("x").shape, (Shape{257, 1}));
  EXPECT_EQ(needs_of(domain, case_from(kWideNorm), fails), (Names{"bias", "16_bit", "rows>=257"}));
}

TEST(Shrinking, StaysWithinTheDeclaration) {
  const Domain domain(
      parse_declaration(R"({"op": "layer_norm", "dtypes": ["bf16"], "takes": ["bias"],
      "requires": ["weight"], "sizes": {"width": {"multiple_of": 8, "min": 16}}})"));
  const Case smallest = shrunk(domain, case_from(kWideNorm), [](const Case&) { return true; });
  EXPECT_EQ(smallest.at("x").shape, (Shape{1, 16}));
  EXPECT_TRUE(smallest.has("weight") && !smallest.has("bias"));
}

TEST(Shrinking, KeepsTheOneValueThatMattersAndShortensIt) {
  const Domain domain(full_declaration(op_named("layer_norm")));
  Case c = case_from(kWideNorm);
  c.at("x").values[12345] = 77.5;
  const Case smallest =
      shrunk(domain, c, [](const Case& e) { return std::ranges::max(e.at("x").values) > 50; });
  EXPECT_EQ(smallest.at("x").values, std::vector<float>{64});
}

TEST(Shrinking, WorksAsRapidCheckShrinking) {
  const auto fails = [](const Case& c) { return c.at("x").shape[1] >= 3; };
  const rc::Gen<Case> generator =
      rc::gen::suchThat(cases(Domain(full_declaration(op_named("rms_norm")))), fails);
  const Case smallest = rc::shrinkable::findLocalMin(generator(rc::Random(1), 30), fails).first;
  EXPECT_EQ(smallest.at("x").shape, (Shape{1, 3}));
}

}  // namespace
}  // namespace kernfuzz
