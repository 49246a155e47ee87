// Failures that a campaign's own experiments meet, and experiments that it has no time for.
#include <cstdlib>

#include "fuzz/campaign/campaign.hpp"
#include "fuzz/campaign/catalog.hpp"
#include "fuzz/findings/known.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

/// The gate plugin counts its calls in the working folder.
class Experiments : public testing::Test {
 protected:
  void SetUp() override { current_path(folder_.path()); }
  void TearDown() override {
    current_path(home_);
    unsetenv("GATE_NEW");
  }

  const Target& gate_with(const char* faults) {
    setenv("GATE_NEW", faults, 1);
    targets_ =
        Catalog(KERNFUZZ_BUILD_DIR).resolve({KERNFUZZ_BUILD_DIR "/tests/gate.so:new"}, jobs[0]);
    return targets_[0];
  }

  std::vector<Job> jobs = std::vector<Job>(1);
  KnownEntry entry{
      .target = "*",
      .symptoms = {{Check::mismatch, "out"}},
      .needs = {{"width", 2}},
      .reason = "accepted",
      .content =
          case_from(R"("op": "rms_norm", "dtype": "fp32", "tensors": {"x": {"shape": [1, 4]}})")};

 private:
  Path home_ = std::filesystem::current_path();
  TemporaryFolder folder_;
  std::vector<Target> targets_;
};

TEST_F(Experiments, AFailureMetWhileAnotherIsFollowedUpIsFollowedUpToo) {
  Campaign campaign(gate_with("nan_once=1"), {});
  std::vector<Finding>& findings = campaign.report().findings;
  entry.flaky = true;
  findings.push_back(as_listed(entry));
  // The known fault takes this failure, once a rerun has shown that it does not repeat. That rerun
  // gives the NaN.
  const Failure known{entry.symptoms.front()};
  campaign.pursue_side_failures(jobs[0], {{{entry.content, {.failures = {known}}, known}, false}},
                                {});
  ASSERT_EQ(findings.size(), 2);
  EXPECT_EQ(findings[1].failure.symptom.check, Check::non_finite);
  EXPECT_FALSE(findings[1].known);
}

TEST_F(Experiments, TwoSymptomsThatBringEachOtherOutAreEachShrunkOnce) {
  // The one element is NaN with a weight, and a wrong number without.
  Campaign campaign(gate_with("weight_nan gross_at=1"), {});
  const Case c = case_from(R"("op": "rms_norm", "dtype": "fp32", "tensors": {
      "x": {"shape": [1, 1], "values": [1]}, "weight": {"shape": [1], "values": [1]}})");
  const auto add = [&](Check check, const Need& need) -> Finding& {
    Finding finding = finding_of(c, {}, {.symptom = {check, "out"}, .excess = 1});
    finding.analysis.needs = {need};
    return campaign.report().findings.emplace_back(std::move(finding));
  };
  add(Check::non_finite, {"weight"});  // faint, so this case is a better repro
  add(Check::mismatch, {"width", 2});  // makes the wrong number familiar, but does not explain it
  add(Check::non_finite, {"rows", 9}).known = "accepted";  // so a NaN is triaged even when late
  int asked = 0;
  const std::array given{GivenCase{c}};
  campaign.run_given(
      jobs, given,
      {.no_more_shrinking = [] { return true; }, .no_more_calls = [&] { return ++asked > 100; }});
  EXPECT_LT(asked, 100);
}

TEST_F(Experiments, AKnownCaseThatThereWasNoTimeToTriageIsUntested) {
  const KnownList list{entry};
  Campaign campaign(gate_with("last=1.01"), {.known = &list});
  const auto always = [] { return true; };
  campaign.run_round(jobs, 1, {always, always, always});
  ASSERT_EQ(campaign.report().untested.size(), 1);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "fail only as they are listed",
                      campaign.report().untested[0]);
}

}  // namespace
}  // namespace kernfuzz
