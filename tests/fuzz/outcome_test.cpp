#include "fuzz/campaign/outcome.hpp"

#include <gtest/gtest.h>

namespace kernfuzz {
namespace {

struct OutcomeOfATally : testing::Test {
  Target target{.label = "k", .domain = Domain(full_declaration(op_named("softmax")))};
  TargetReport report{&target};

  void add(int count, const Verdict& verdict, const std::string& dtype = "fp32") {
    for (int i = 0; i < count; ++i) report.tally.add(verdict, {}, {{dtype}});
  }
  Outcome outcome() const {
    Outcome result;
    add_gaps(report, result);
    add_remarks(report, result);
    return result;
  }
};

TEST_F(OutcomeOfATally, ThreeQuartersMayGoUnjudgedAndNoMore) {
  add(1, {});
  add(3, {.refusal = "no"});
  EXPECT_EQ(outcome().exit_code(), 0);
  add(1, {.elements = 1, .ill_conditioned = 1});
  EXPECT_EQ(outcome().exit_code(), 3);
}

TEST_F(OutcomeOfATally, OneIllConditionedCaseOfADtypeIsChanceAndManyAreNot) {
  add(20, {});
  add(1, {.elements = 1, .ill_conditioned = 1}, "bf16");
  EXPECT_EQ(outcome().exit_code(), 0);
  add(9, {.elements = 1, .ill_conditioned = 1}, "bf16");
  EXPECT_EQ(outcome().exit_code(), 3);
}

TEST_F(OutcomeOfATally, CasesOverAUlimitAndStallsAreOnlyNoted) {
  add(1, {});
  add(9, {.refusal = "too large", .over_limit = true});
  *target.stalls = 2;
  EXPECT_EQ(outcome().exit_code(), 0);
  ASSERT_EQ(outcome().notes.size(), 2U);
  EXPECT_TRUE(outcome().notes[0].starts_with("left out 9 huge cases"));
}

TEST_F(OutcomeOfATally, WhatAReportLeftUntestedMakesItIncomplete) {
  add(1, {});
  report.untested = {"the case of a known entry was refused"};
  EXPECT_EQ(outcome().status(), Outcome::Status::incomplete);
}

}  // namespace
}  // namespace kernfuzz
