#include "fuzz/campaign/compile_budget.hpp"

#include <gtest/gtest.h>

#include <set>

#include "properties/declare/declaration.hpp"

namespace kernfuzz {
namespace {

// How many of 12,800 cases are new, if a case's specialisation is its number modulo `kinds`.
int64_t new_cases_among(int64_t kinds) {
  CompileBudget budget;
  std::set<int64_t> compiled;
  int64_t count = 0;
  for (int64_t first = 0; first < 12'800; first += 16) {
    const int64_t before = std::ssize(compiled);
    for (const CaseId& id : budget.plan_round({}, first, 16)) {
      if (kinds > 0) compiled.insert(id.number % kinds);
      count += id.variation == 0 ? 1 : 0;
    }
    budget.charge(std::ssize(compiled) - before);
  }
  return count;
}

TEST(CompileBudget, OnlyATargetThatKeepsCompilingRepeatsItsShapes) {
  EXPECT_EQ(new_cases_among(0), 12'800);
  EXPECT_GT(new_cases_among(30), 12'700);
  // The least is one in each round.
  EXPECT_LT(new_cases_among(INT64_MAX), 850);
}

TEST(CompileBudget, AVariationHasTheSameCallAndOtherValues) {
  const Domain domain(parse_declaration(R"({"op": "attention", "dtypes": ["fp32", "bf16"],
      "backward": true, "takes": ["strides", "offsets", "gqa", "scale", "mask", "packed"]})"));
  for (int64_t number = 0; number < 50; ++number) {
    const Case plain = case_of(domain, Inputs::ordinary, 1, {number});
    EXPECT_TRUE(plain == case_number(cases(domain), 1, number));
    Case varied = case_of(domain, Inputs::ordinary, 1, {number, 7});
    EXPECT_FALSE(varied == plain);
    for (auto& [name, tensor] : varied.tensors) tensor.values = plain.at(name).values;
    EXPECT_TRUE(varied == plain) << number;
  }
}

}  // namespace
}  // namespace kernfuzz
