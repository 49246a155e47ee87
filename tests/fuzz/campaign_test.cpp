#include "fuzz/campaign/campaign.hpp"

#include <set>

#include "fuzz/campaign/catalog.hpp"
#include "fuzz/campaign/replay.hpp"
#include "fuzz/findings/corpus.hpp"
#include "fuzz/findings/known.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

class Fuzzing : public testing::Test {
 protected:
  TargetReport fuzz(const std::string& name, int64_t count, uint64_t seed = 1, size_t job_count = 1,
                    Seconds timeout = Seconds(60)) {
    std::vector<Job> jobs(job_count);
    targets = Catalog(KERNFUZZ_BUILD_DIR).resolve({KERNFUZZ_TOY_PLUGIN ":" + name}, jobs[0]);
    Campaign campaign(targets[0], {.seed = seed, .timeout = timeout});
    while (campaign.report().tally.cases() < count) campaign.run_round(jobs, count, {});
    return campaign.report();
  }

  std::vector<Target> targets;
};

/// "check output: need need" for each finding.
std::set<std::string> summary(const TargetReport& report) {
  std::set<std::string> lines;
  for (const Finding& finding : report.findings) {
    std::string line = std::string(name_of(finding.failure.symptom.check)) + " " +
                       finding.failure.symptom.output + ":";
    for (const Need& need : finding.analysis.needs) line += " " + need_id(need);
    lines.insert(line);
  }
  EXPECT_EQ(lines.size(), report.findings.size());
  return lines;
}

using Lines = std::set<std::string>;

TEST_F(Fuzzing, ACorrectKernelHasNoFinding) {
  const TargetReport report = fuzz("correct", 1500);
  EXPECT_EQ(summary(report), Lines{});
  EXPECT_GT(report.tally.judged, 1480);
}

TEST_F(Fuzzing, ACrashIsShrunkAndTheRunGoesOn) {
  const TargetReport report = fuzz("crashes", 200);
  ASSERT_EQ(summary(report), Lines{"crash : weight width>=5"});
  EXPECT_EQ(report.findings[0].smallest.at("x").shape, (Shape{1, 5}));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "last words", report.findings[0].failure.detail);
  EXPECT_GT(report.tally.judged - report.tally.failed, 150);
}

TEST_F(Fuzzing, ExitingAndThrowingAreCrashes) {
  EXPECT_EQ(summary(fuzz("exits", 50)), Lines{"crash : rows>=3"});
  EXPECT_EQ(summary(fuzz("throws", 20)), Lines{"crash :"});
}

TEST_F(Fuzzing, AHangIsShrunk) {
  EXPECT_EQ(summary(fuzz("hangs", 30, 1, 1, Seconds(1))), Lines{"timeout : rows>=3"});
}

TEST_F(Fuzzing, PoisonShowsWhatWasNotWritten) {
  EXPECT_EQ(summary(fuzz("skips_a_row", 600)), Lines{"unwritten out: rows>=7"});
  EXPECT_EQ(summary(fuzz("reads_scratch", 20)), Lines{"non_finite out:"});
}

TEST_F(Fuzzing, HarmToMemoryIsFound) {
  for (const char* name : {"writes_past_out", "reads_past_out", "reads_before_out"}) {
    EXPECT_EQ(summary(fuzz(name, 20)), Lines{"out_of_bounds out:"}) << name;
  }
  EXPECT_EQ(summary(fuzz("writes_in_a_gap", 200)), Lines{"out_of_bounds x: strides rows>=2"});
  EXPECT_EQ(summary(fuzz("overruns_scratch", 5)), Lines{"out_of_bounds scratch:"});
  EXPECT_EQ(summary(fuzz("changes_x", 5)), Lines{"input_modified x:"});
}

TEST_F(Fuzzing, EachRerunPropertyCatchesItsFault) {
  EXPECT_EQ(summary(fuzz("swallows_nan", 100)), Lines{"nan_propagates out:"});
  EXPECT_EQ(summary(fuzz("mixes_rows", 100)), Lines{"no_influence out: rows>=2"});
  EXPECT_EQ(summary(fuzz("trusts_scratch", 100)), Lines{"buffer_independence out:"});
  EXPECT_EQ(summary(fuzz("depends_on_the_batch", 100)), Lines{"batch_invariant out: rows>=2"});
  EXPECT_EQ(summary(fuzz("remembers_eps", 100)), Lines{"history_independence out:"});
  EXPECT_TRUE(summary(fuzz("drifts", 100)).contains("repeatable out:"));
}

TEST_F(Fuzzing, AMalformedCallThatIsAcceptedIsSavedAsItWasMade) {
  const TargetReport report = fuzz("never_validates", 600);
  ASSERT_EQ(summary(report), Lines{"validates weight: weight width>=2"});
  const Case saved = parse_case_file(case_text(report.findings[0].repro())).content;
  EXPECT_NE(saved.at("weight").shape[0], saved.at("x").shape[1]);
  EXPECT_NE(Job().run(targets[0], saved, Seconds(60)).find({Check::validates, "weight"}), nullptr);
}

TEST_F(Fuzzing, WhatAMalformedCallBreaksIsReplacedWithoutLoadingThePluginAgain) {
  fuzz("harmed_by_long_weights", 0);
  Job job;
  const auto with_weight = [&](int64_t length) {
    Case c = case_from(R"("op": "rms_norm", "dtype": "fp32", "tensors": {"x": {"shape": [2, 4]}})");
    c.tensors["weight"] = filled(DType::fp32, {length}, 1);
    c = targets[0].domain.as_called(c);
    c.expect_error = length != 4;
    return job.subject(targets[0], Seconds(60)).call(c, {});
  };
  const std::string loaded_by = with_weight(3).refusal;
  ASSERT_TRUE(loaded_by.starts_with("loaded by ")) << loaded_by;
  const std::vector<float> right = with_weight(4).results.outputs.at("out").values;

  EXPECT_TRUE(with_weight(5).has_results());
  EXPECT_EQ(with_weight(4).results.outputs.at("out").values, right);
  EXPECT_TRUE(with_weight(6).fatal.value_or(CallFault{}).detail.find("signal 6") !=
              std::string::npos);
  EXPECT_EQ(with_weight(4).results.outputs.at("out").values, right);
  EXPECT_EQ(with_weight(3).refusal, loaded_by);
}

TEST_F(Fuzzing, OnlyAnUnfamiliarFailureOfTheNextCallCostsARestart) {
  fuzz("remembers_eps", 0);
  const Case c =
      case_from(R"("op": "rms_norm", "dtype": "fp32", "tensors": {"x": {"shape": [2, 4]}})");
  for (const bool familiar : {false, true}) {
    Job job;
    Subject subject = job.subject(targets[0], Seconds(60));
    int restarts = 0;
    subject.restart = [&restarts, restart = subject.restart] {
      ++restarts;
      restart();
    };
    subject.is_familiar = [&](const Case&, const Symptom&) { return familiar; };
    const Verdict verdict = examine(targets[0].domain, subject, c, {Check::history_independence});
    EXPECT_EQ(verdict.failures.empty(), familiar);
    EXPECT_EQ(restarts == 0, familiar);
  }
}

TEST_F(Fuzzing, AMergedFindingKeepsTheEarlierTime) {
  const Finding finding = fuzz("skips_a_row", 600).findings.at(0);
  for (const auto& [old_time, new_time] :
       {std::pair{2.0, 0.0}, {2.0, 3.0}, {3.0, 2.0}, {0.0, 2.0}}) {
    std::vector<Finding> findings{finding};
    findings[0].found_at = old_time;
    Finding fresh = finding;
    fresh.found_at = new_time;
    add_finding(targets[0].domain, findings, fresh);
    ASSERT_EQ(findings.size(), 1);
    EXPECT_EQ(findings[0].found_at, 2.0);
  }
}

TEST_F(Fuzzing, RefusalsAreNotPasses) {
  const TargetReport report = fuzz("refuses", 20);
  EXPECT_EQ(report.tally.judged, 0);
  EXPECT_EQ(report.tally.refusals.at("not today"), 20);
}

TEST_F(Fuzzing, AKernelThatFloodsItsOutputStillRuns) {
  EXPECT_EQ(fuzz("chatters", 20).tally.failed, 0);
}

TEST_F(Fuzzing, AFailureThatDoesNotRepeatIsKeptAndMarked) {
  const TargetReport report = fuzz("flaky", 20);
  ASSERT_EQ(report.findings.size(), 1);
  EXPECT_TRUE(report.findings[0].flaky);
}

TEST_F(Fuzzing, AFrequentFaultDoesNotHideARareOneInTheSameOutput) {
  for (uint64_t seed = 1; seed <= 3; ++seed) {
    const TargetReport report = fuzz("two_faults", 1000, seed);
    EXPECT_EQ(summary(report), (Lines{"mismatch out: weight", "mismatch out: strides rows>=21"}));
    EXPECT_LT(report.tally.failed, 350) << "most cases have a weight, unless they are steered";
  }
}

TEST_F(Fuzzing, JobsChangeNothing) {
  const TargetReport one = fuzz("two_faults", 700, 5, 1);
  const TargetReport three = fuzz("two_faults", 700, 5, 3);
  EXPECT_EQ(one.tally.elements, three.tally.elements);
  ASSERT_EQ(one.findings.size(), three.findings.size());
  for (size_t i = 0; i < one.findings.size(); ++i) {
    EXPECT_EQ(case_text(one.findings[i].smallest), case_text(three.findings[i].smallest));
    EXPECT_EQ(one.findings[i].failures, three.findings[i].failures);
  }
}

TEST_F(Fuzzing, SavedFindingsReplayAndSupersededOnesGo) {
  const TemporaryFolder folder;
  TargetReport report = fuzz("two_faults", 1000);
  Corpus corpus(folder.path());
  corpus.save({&report});
  const std::vector<Path> files = case_files_in({folder.path()});
  ASSERT_EQ(files.size(), 2);
  Job job;
  EXPECT_EQ(
      replay(job, targets, files, Seconds(60), [] { return false; }).reports[0].findings.size(), 2);

  TargetReport again = report;
  again.findings.pop_back();
  again.findings[0].path.clear();
  Corpus(folder.path()).save({&again});
  EXPECT_EQ(case_files_in({folder.path()}), files)
      << "another run adds no twin, and removes nothing";
  corpus.save({&again});
  EXPECT_EQ(case_files_in({folder.path()}), std::vector{again.findings[0].path});
}

TEST_F(Fuzzing, AFileThatAnotherRunCountsOnIsNotRemoved) {
  const TemporaryFolder folder;
  TargetReport first = fuzz("throws", 5);
  TargetReport second = first;
  Corpus corpus(folder.path());
  corpus.save({&first});
  Corpus(folder.path()).save({&second});
  first.findings.clear();
  corpus.save({&first});
  EXPECT_EQ(case_files_in({folder.path()}), std::vector{second.findings.at(0).path});
}

TEST_F(Fuzzing, AKnownFaultMayVaryByChanceButMayNotWiden) {
  const Domain domain(full_declaration(op_named("rms_norm")));
  const auto needing = [](Needs needs) {
    Finding finding = finding_of(case_from(R"("op": "rms_norm", "dtype": "bf16", "tensors": {
                                     "x": {"shape": [40, 2], "strides": [4, 1]}})"),
                                 {}, {{Check::mismatch, "out"}});
    finding.analysis.needs = std::move(needs);
    finding.known = "accepted";
    return finding;
  };
  const std::array known{needing({{"strides"}, {"bf16"}, {"rows", 40}})};
  const auto always = [&](const Verdict& verdict) {
    return Tester{&domain, Seconds(1), [verdict](auto&&...) { return verdict; }, [] {}};
  };
  const Tester passes = always({});
  const Finding variant = needing({{"strides"}, {"fp16"}, {"rows", 12}});
  EXPECT_EQ(find_known(passes, known, variant), 0);
  EXPECT_FALSE(find_known(always({{known[0].failure}}), known, variant))
      << "the entry's case needs less by now";
  EXPECT_FALSE(find_known(passes, known, needing({{"strides"}, {"rows", 9}})));
  EXPECT_FALSE(find_known(passes, known, needing({{"bf16"}, {"rows", 40}})));
}

}  // namespace
}  // namespace kernfuzz
