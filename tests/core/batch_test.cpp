// A call in a batch must fare as it does alone.
#include "fuzz/campaign/catalog.hpp"
#include "fuzz/findings/triage.hpp"
#include "tests/support/fixtures.hpp"

namespace kernfuzz {
namespace {

class Batches : public testing::Test {
 protected:
  const Target& load(const std::string& name) {
    targets = Catalog(KERNFUZZ_BUILD_DIR).resolve({KERNFUZZ_TOY_PLUGIN ":" + name}, job);
    return targets.front();
  }

  /// Of all sizes, so that some fill the queue and some are too large for it.
  std::vector<PlannedCall> planned(int count) const {
    const Domain& domain = targets.front().domain;
    const rc::Gen<Case> generator = cases(domain);
    std::vector<PlannedCall> calls(count);
    for (int i = 0; i < count; ++i) {
      Case c = generator(rc::Random(i), i % 4 == 0 ? 100 : 5).value();
      if (i == count / 2) c = rows_of_width(200, 200);
      calls[i] = {domain.as_called(c), {.guard_after = i % 3 == 0, .finite_poison = i % 5 == 0}};
    }
    return calls;
  }

  Case rows_of_width(int rows, int width) const {
    return targets.front().domain.as_called(case_from(fmt::format(
        R"("op": "rms_norm", "dtype": "fp32", "tensors": {{"x": {{"shape": [{}, {}]}}}})", rows,
        width)));
  }

  Job job;
  std::vector<Target> targets;
};

/// All that a verdict can depend on.
std::string fate_of(const Reply& reply) {
  if (reply.fatal) return std::string(name_of(reply.fatal->check)) + ": " + reply.fatal->detail;
  std::string text = reply.refusal;
  for (const CallFault& fault : reply.faults) text += fault.detail;
  for (const auto& [name, tensor] : reply.results.outputs) {
    const std::string_view bytes(reinterpret_cast<const char*>(tensor.values.data()),
                                 tensor.values.size() * sizeof(float));
    text += fmt::format("{} {:x}", name, std::hash<std::string_view>{}(bytes));
  }
  return text;
}

TEST_F(Batches, EachCallFaresAsItDoesAlone) {
  for (const char* name :
       {"correct", "crashes", "exits", "refuses", "skips_a_row", "reads_scratch", "reads_past_out",
        "writes_past_out", "writes_in_a_gap", "overruns_scratch", "changes_x", "in_place",
        "in_place_writes_after_a_row", "in_place_changes_weight"}) {
    const Subject subject = job.subject(load(name), Seconds(60));
    const std::vector<PlannedCall> calls = planned(name == std::string("correct") ? 400 : 24);
    const std::vector<Reply> replies = subject.call_all(calls);
    ASSERT_EQ(replies.size(), calls.size()) << name;
    for (size_t i = 0; i < calls.size(); ++i) {
      EXPECT_EQ(fate_of(replies[i]), fate_of(subject.call(calls[i].called, calls[i].setup)))
          << name << ", call " << i;
    }
  }
}

TEST_F(Batches, CallsThatGoWellShareAReply) {
  const std::vector<Reply> replies =
      job.subject(load("correct"), Seconds(60)).call_all(planned(400));
  EXPECT_TRUE(std::ranges::any_of(replies, [](const Reply& reply) { return !reply.seconds; }));
}

TEST_F(Batches, AHangIsPutDownToItsOwnCallAndAStopLeavesOutTheRest) {
  const Target& target = load("hangs");
  const std::vector called{rows_of_width(1, 4), rows_of_width(2, 4), rows_of_width(3, 4),
                           rows_of_width(1, 4)};
  const std::vector<Reply> replies = job.call_all(target, called, Seconds(1), {});
  ASSERT_EQ(replies.size(), 4);
  for (size_t i = 0; i < replies.size(); ++i)
    EXPECT_EQ(fate_of(replies[i]).starts_with("timeout"), i == 2) << i;
  EXPECT_EQ(
      job.call_all(target, std::span(called).subspan(2), Seconds(1), [] { return true; }).size(),
      1);
}

TEST_F(Batches, RemovalsThatWereTriedBeforehandSpareTriageItsRuns) {
  const Target& target = load("two_faults");
  Case c = rows_of_width(2, 4);
  c.tensors["weight"] = filled(DType::fp32, {4}, 1);
  int runs = 0;
  Tester tester = tester_for(job, target, Seconds(60));
  tester.examine = [&](const Case& changed, const Checks& properties, Seconds timeout) {
    ++runs;
    return job.run(target, changed, timeout, properties);
  };
  const Verdict verdict = tester.run(c, {});
  ASSERT_FALSE(verdict.failures.empty());
  // Only the first of these is its cause.
  for (const Need& need : {Need{"weight"}, Need{"rows", 2}}) {
    std::vector<Finding> findings{finding_of(c, verdict, verdict.failures.front())};
    findings[0].analysis.needs = {need};
    std::vector<Removal> removals = first_removals(target.domain, findings, c, verdict);
    ASSERT_EQ(removals.size(), 1);
    removals[0].verdict = tester.run(removals[0].changed, {});
    runs = 0;
    const Triage result = triage(tester, findings, c, verdict, removals);
    EXPECT_EQ(runs, 0);
    EXPECT_EQ(result.joined.size(), need.is_size() ? 0 : 1);
    EXPECT_EQ(result.unexplained.size(), need.is_size() ? 1 : 0);
  }
}

}  // namespace
}  // namespace kernfuzz
