// The kernel before a patch, as the baseline of a campaign on the patched one.
#pragma once

#include <map>
#include <mutex>
#include <span>

#include "fuzz/campaign/campaign_options.hpp"
#include "fuzz/campaign/side_failures.hpp"
#include "fuzz/guided/features.hpp"
#include "fuzz/guided/hints.hpp"
#include "fuzz/verify/accuracy.hpp"
#include "fuzz/verify/blame.hpp"

namespace kernfuzz {

/// What a campaign's outcome leaves out about a case that ran on both kernels.
struct PairRecord {
  Case c;
  PairVerdict both;  ///< Without the results.
  Accuracy accuracy;
  Features features;
  std::vector<Hint> hints;
};

class OldKernel : public Baseline {
 public:
  /// Each job of the campaign has its twin among `old_jobs`. `traced` are builds of the kernels
  /// that report their coverage. All must outlive it.
  OldKernel(const Target& before, const Target& after, std::span<const Target> traced,
            std::span<Job> old_jobs, std::span<Job> jobs, Seconds timeout)
      : before_(before),
        after_(after),
        traced_(traced),
        old_jobs_(old_jobs),
        jobs_(jobs),
        timeout_(timeout) {}

  Tester tester(Job& job) override { return pair_of(job).tester(); }
  Verdict try_case(Job& job, const FirstRun& run, const Familiar& is_familiar,
                   const StopSignals& stop) override;

  Pair pair_of(Job& job) const;
  void measure_accuracy_from_now(bool wanted) { measures_accuracy_ = wanted; }

  /// Of the round that has just ended, by the index of the case.
  std::map<int64_t, PairRecord> take_records(const std::function<bool()>& stop);
  /// A case for each symptom that the run as a whole has just shown to be the patch's doing, though
  /// no one case could: a shared fault has grown, or a lone failure has no like in the old kernel.
  /// From now on such a failure is `added`.
  std::vector<std::pair<Case, Symptom>> take_decided(bool is_last_round);
  /// Those that its own experiments and traced calls have met.
  std::vector<SideFailure> take_side_failures() { return side_failures_.take(); }

 private:
  /// One symptom over the whole run.
  struct Trend {
    Symptom symptom;
    Votes votes;
    std::optional<Case> example;  ///< The cheapest on which the patched kernel was worse.
    int64_t unclear = 0;          ///< Failures for which `blame_for` found no culprit.
    std::optional<Case> unclear_example;
    bool is_on_patch = false;
  };

  /// Marks as `moved` the failures that are not the patch's doing, or not yet. Returns the latter.
  Symptoms blame(const Pair& pair, const Case& c, const PairVerdict& both, Verdict& verdict,
                 const Familiar& is_familiar, const StopSignals& stop);
  void trace(Job& job, PairRecord& record);
  void keep_side_failure(const Pair& pair, const FailingCase& failing);
  void keep_unclear(const Case& c, const Symptoms& symptoms);
  Trend& trend_of(Symptom symptom);
  void add_to_trends(const PairRecord& record);

  const Target& before_;
  const Target& after_;
  std::span<const Target> traced_;
  std::span<Job> old_jobs_;
  std::span<Job> jobs_;
  Seconds timeout_;
  bool measures_accuracy_ = false;
  std::vector<Trend> trends_;  ///< They stand still within a round.
  SideFailures side_failures_;
  std::mutex mutex_;  ///< For what follows.
  std::map<int64_t, PairRecord> records_;
  std::vector<std::pair<Case, Symptom>> unclear_;
};

}  // namespace kernfuzz
