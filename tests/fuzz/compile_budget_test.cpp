#include "fuzz/campaign/compile_budget.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <map>
#include <numeric>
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

// How many of 2,000 cases are resized, if each new case compiles, and so does each that is resized
// more than `free`.
std::map<Resize, int64_t> resized_if(Resize free) {
  CompileBudget budget;
  std::map<Resize, int64_t> counts;
  for (int64_t first = 0; first < 2000; first += 50) {
    int64_t compiled = 0;
    for (const CaseId& id : budget.plan_round({}, first, 50)) {
      compiled += id.variation == 0 || id.resize > free ? 1 : 0;
      ++counts[id.resize];
    }
    budget.charge(compiled);
  }
  return counts;
}

TEST(CompileBudget, SizesVaryAsFarAsThatNeedsNoCompiling) {
  EXPECT_GT(resized_if(Resize::all_axes)[Resize::all_axes], 1700);
  EXPECT_GT(resized_if(Resize::independent_axes)[Resize::independent_axes], 1700);
  EXPECT_LT(resized_if(Resize::independent_axes)[Resize::all_axes], 10);
  EXPECT_GT(resized_if(Resize::none)[Resize::none], 1980);
}

TEST(CompileBudget, AResizedCaseKeepsWhatACompilerSpecialisesOn) {
  const Domain domain(parse_declaration(R"({"op": "rms_norm", "dtypes": ["fp32"]})"));
  const auto kind_of = [](int64_t width) {
    return std::pair(std::bit_ceil(static_cast<uint64_t>(width)), std::gcd(width, 16));
  };
  int64_t changed = 0;
  for (int64_t number = 1000; number < 1200; ++number) {
    const Shape plain = case_of(domain, Inputs::ordinary, 1, {number}).at("x").shape;
    const CaseId id{.number = number, .variation = 7, .resize = Resize::all_axes};
    const Shape cut = case_of(domain, Inputs::ordinary, 1, id).at("x").shape;
    EXPECT_EQ(kind_of(cut[1]), kind_of(plain[1]));
    EXPECT_EQ(cut[0] == 1, plain[0] == 1);
    changed += cut != plain ? 1 : 0;
  }
  EXPECT_GT(changed, 50);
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
