#include "verify/verifier.hpp"

#include <algorithm>

#include "cases/case_file.hpp"
#include "cases/error.hpp"
#include "cases/fill.hpp"
#include "properties/input_kinds.hpp"
#include "properties/mutate.hpp"
#include "verify/docket.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kLongestPairRound = 128;
// However short the time, this many cases are generated.
constexpr int64_t kOwedCases = 16;

Checks properties_due(int64_t index, const Case& c) {
  const bool small = bulk_of(c) < 1.0 / 32;
  if (index % (small ? 8 : 32) != 3) return {};
  Checks names = rerun_properties();
  if (index % 64 == 3 && small) names.emplace_back(Check::validates);
  return names;
}

class Verifier {
 public:
  Verifier(const Target& before, const Target& after, std::span<Job> before_jobs,
           std::span<Job> after_jobs, const VerifyOptions& options, const StopSignals& stop)
      : before_(before),
        after_(after),
        before_jobs_(before_jobs),
        after_jobs_(after_jobs),
        options_(options),
        stop_(stop),
        generators_{cases(before.domain), cases(after.domain)},
        docket_(pair_of(before_jobs.front()), stop.no_more_shrinking) {
    result_.seed = options.seed;
    for (TargetReport* report :
         {&result_.regressed, &result_.refused, &result_.surviving, &result_.shared})
      report->target = &after;
    result_.fixed.target = &before;
    if (options.count_kinds) result_.regressed.tally.reached.emplace();
  }

  void replay(const Path& path, bool claimed) {
    const CaseFile file = read_case_file(path);
    const Case& c = file.content;
    if (c.op != before_.domain.declaration().op && !claimed) return;
    const Pair pair = pair_of(before_jobs_.front());
    // Together the properties cost a dozen runs, which for a case of a model's size is a minute.
    Checks properties = rerun_properties();
    if (bulk_of(c) > 1 && !claimed)
      std::erase_if(properties, [&](Check own) {
        return !file.finding || file.finding->check != name_of(own);
      });
    Slot slot{docket_.try_case(pair, c, properties)};
    const Verdict& before = slot.trial.both.before;
    if (claimed && before.failures.empty()) {
      reject(path.string(), "--fixes needs a case that fails before the patch, but {} {}",
             before_.label, verdict_phrase(before));
    }
    if (claimed) {
      docket_.claim(slot.trial, path);
    } else if (!before.failures.empty()) {
      docket_.probes().add_focus(before.failures.front().symptom, {c});
    }
    survey(slot);
    result_.saved.push_back({path, docket_.file({&slot.trial}).front(), claimed});
    count(slot, result_.saved.back().change);
  }

  bool has_more() const {
    return next_index_ < options_.cases && (next_index_ < kOwedCases || !stop_.no_more_cases());
  }

  /// Within a round the findings stand still, so each case's fate depends on its number alone.
  void run_round() {
    const int64_t length = std::min(std::clamp(next_index_ / 2, kOwedCases, kLongestPairRound),
                                    options_.cases - next_index_);
    std::vector<std::optional<Slot>> slots(2 * length);
    in_parallel(before_jobs_, 2 * length, [&](Job& job, int64_t i) {
      const int64_t index = next_index_ + i / 2;
      if (index >= kOwedCases ? stop_.no_more_cases() : stop_.no_more_shrinking() && index > 1)
        return;
      slots[i] = i % 2 == 0 ? try_generated(pair_of(job), index) : try_probe(pair_of(job), index);
    });
    next_index_ += length;
    std::erase_if(slots, [&](const std::optional<Slot>& slot) {
      if (!slot) return true;
      ++(slot->probe ? result_.probes : result_.generated);
      // Extreme input was not asked for, so it neither passes nor fails.
      if (slot->trial.both.extreme()) ++changes(CaseChange::not_judged);
      return slot->trial.both.extreme();
    });
    std::vector<const PairTrial*> trials;
    trials.reserve(slots.size());
    for (const std::optional<Slot>& slot : slots) trials.push_back(&slot->trial);
    const std::vector<CaseChange> filed = docket_.file(trials);
    for (size_t i = 0; i < slots.size(); ++i) count(*slots[i], filed[i]);
  }

  int64_t cases_so_far() const { return result_.cases(); }

  Comparison finish() {
    docket_.close(result_);
    result_.loosened = loosened_between(before_.domain.declaration(), after_.domain.declaration());
    return std::move(result_);
  }

 private:
  struct Slot {
    PairTrial trial;
    std::optional<Probe> probe;
    Accuracy accuracy;
    Names kinds;
  };

  Pair pair_of(Job& job) const {
    return {{before_, job, options_.timeout},
            {after_, after_jobs_[&job - before_jobs_.data()], options_.timeout}};
  }
  int64_t& changes(CaseChange change) { return result_.changes[static_cast<size_t>(change)]; }

  /// Also lets go of the results, of which a round would hold hundreds.
  void survey(Slot& slot) const {
    if (options_.count_kinds && slot.trial.both.after.refusal.empty())
      slot.kinds = kinds_of(after_.domain, slot.trial.c);
    slot.trial.both.before_results = slot.trial.both.after_results = {};
  }

  // Cases of the old declaration find new refusals, and those of the new one test what it adds.
  std::optional<Slot> try_generated(const Pair& pair, int64_t index) const {
    Case c = case_number(generators_[split_mix(0, index) % 2], options_.seed, index);
    if (index % 8 != 3 && docket_.is_costly(c)) return std::nullopt;
    const Checks properties = properties_due(index, c);
    Slot slot{docket_.try_case(pair, std::move(c), properties)};
    const PairVerdict& both = slot.trial.both;
    if (passes(both.before) && passes(both.after) && !both.extreme())
      slot.accuracy = measure_accuracy(pair, slot.trial.c, both);
    survey(slot);
    return slot;
  }

  std::optional<Slot> try_probe(const Pair& pair, int64_t index) const {
    if (docket_.probes().empty()) return std::nullopt;
    std::optional<Probe> probe = docket_.probes().draw(
        index % 4 == 0 ? after_.domain : before_.domain, split_mix(options_.seed, index));
    if (!probe) return std::nullopt;
    Checks properties = properties_due(index, probe->c);
    properties.push_back(probe->check);
    Slot slot{docket_.try_case(pair, probe->c, properties), std::move(probe)};
    survey(slot);
    return slot;
  }

  void count(const Slot& slot, CaseChange change) {
    ++changes(change);
    result_.regressed.tally.add(slot.trial.both.after, slot.kinds,
                                traits_of(after_.domain, slot.trial.c, slot.trial.both.after));
    add_accuracy(result_.accuracy, slot.accuracy);
    if (slot.probe) docket_.probes().learn(*slot.probe, slot.trial.both.before);
  }

  const Target& before_;
  const Target& after_;
  std::span<Job> before_jobs_;
  std::span<Job> after_jobs_;
  const VerifyOptions& options_;
  const StopSignals& stop_;
  std::array<rc::Gen<Case>, 2> generators_;
  Docket docket_;
  Comparison result_;
  int64_t next_index_ = 0;
};

}  // namespace

void expect_same_op(const Target& before, const Target& after) {
  const Op op = before.domain.declaration().op;
  if (op == after.domain.declaration().op) return;
  reject("--after", "{} is a kernel of {}, and {} one of {}", after.label,
         name_of(after.domain.declaration().op), before.label, name_of(op));
}

Comparison compare_targets(const Target& before, const Target& after, std::span<Job> before_jobs,
                           std::span<Job> after_jobs, const VerifyOptions& options,
                           const StopSignals& stop, const std::function<void(int64_t)>& on_round) {
  // A bad file is reported before any time is spent.
  for (const Path& path : options.corpus) read_case_file(path);
  Verifier verifier(before, after, before_jobs, after_jobs, options, stop);
  for (const Path& path : options.fixes) verifier.replay(path, true);
  for (const Path& path : options.corpus) {
    const auto is_same = [&](const Path& fix) {
      std::error_code ignored;
      return equivalent(fix, path, ignored);
    };
    if (std::ranges::none_of(options.fixes, is_same)) verifier.replay(path, false);
  }
  try {
    while (verifier.has_more()) {
      verifier.run_round();
      on_round(verifier.cases_so_far());
    }
  } catch (const InputError& error) {
    throw TargetError(error.what());  // a declaration contradicts itself
  }
  return verifier.finish();
}

}  // namespace kernfuzz
