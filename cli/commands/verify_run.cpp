#include "cli/commands/verify_run.hpp"
#include <unistd.h>
#include <deque>
#include <limits>
#include <utility>
#include "cli/commands/commands.hpp"
#include "cli/commands/deadline.hpp"
#include "cli/commands/recorded_shapes.hpp"
#include "cli/commands/verify_sides.hpp"
#include "cli/report/several_comparisons.hpp"
#include "cli/report/text.hpp"
#include "core/base/error.hpp"
#include "core/base/lists.hpp"
#include "fuzz/campaign/explain_findings.hpp"
#include "fuzz/findings/corpus.hpp"
#include "fuzz/verify/changed_lines.hpp"
#include "fuzz/verify/speed_plan.hpp"
#include "fuzz/verify/survival.hpp"

namespace kernfuzz {
namespace {

// Failures that are in hand when the time is up, or at Ctrl-C, get this long to shrink.
constexpr Seconds kTimeToWindUp{5};

VerifyOptions verify_options(const VerifyArguments& a) {
  VerifyOptions options = a.options;
  options.cases = a.cases.value_or(std::numeric_limits<int64_t>::max());
  options.count_kinds = a.reports.has_html();
  options.fixes.assign(a.fixes.begin(), a.fixes.end());
  const std::string folder = a.corpus.empty() ? "corpus" : a.corpus;
  if (std::error_code error; std::filesystem::is_directory(folder, error))
    options.corpus = case_files_in({folder});
  std::erase_if(options.corpus, [&](const Path& file) { return a.reports.writes(file); });
  return options;
}

bool was_interrupted() { return interrupted_at().has_value(); }

void show_verify_status(const std::string& line) {
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\x1b[K{}", line);
}

/// The explanation comes first, and then what the comparison has remarked.
void explain_compared(Job& job, Seconds timeout, const std::function<bool()>& hurry,
                      Comparison& c) {
  const std::array own{&c.regressed, &c.surviving, &c.shared};
  std::array explained{c.regressed, c.surviving, c.shared};
  explain_findings(job, explained, timeout, hurry);
  for (size_t i = 0; i < own.size(); ++i) {
    for (size_t j = 0; j < own[i]->findings.size(); ++j) {
      std::ranges::move(own[i]->findings[j].explanation.remarks,
                        std::back_inserter(explained[i].findings[j].explanation.remarks));
    }
    *own[i] = std::move(explained[i]);
  }
}

void save_compared(Corpus& corpus, Comparison& c) {
  try {
    corpus.save({&c.regressed, &c.refused, &c.surviving, &c.shared, &c.fixed});
  } catch (const InputError& error) {
    complain(error.what());  // a finding that is not saved is printed whole
  }
}

/// All but whether the changed lines were tested. The result refers to `sides`.
Comparison compare_sides(const VerifyArguments& a, Sides& sides, Corpus& corpus, Outcome& outcome) {
  VerifyOptions options = verify_options(a);
  std::vector<Job>& before_jobs = sides.before_jobs;
  std::vector<Job>& after_jobs = sides.after_jobs;
  NamedTarget& before = sides.before;
  NamedTarget& after = sides.after;
  expect_same_op(before.target, after.target);
  if (a.max_slowdown && (before.target.emulated() || after.target.emulated()))
    throw TargetError("--max-slowdown needs a GPU: emulation says nothing of speed");
  const std::vector<Target> traced =
      traced_builds(a, before.target, after.target, after_jobs.front());
  std::vector<Workload> workloads;
  if (!a.no_speed) workloads = workloads_for(before.target, after.target, a.shapes);
  for (const Workload& workload : workloads) options.timed.push_back(workload.c);
  if (!a.shapes_file.empty()) {
    options.aimed = recorded_domains(after.target, read_recorded_shapes(a.shapes_file), {},
                                     2 * a.jobs, outcome);
  }

  catch_interrupts();
  const auto start = Clock::now();
  // Saved cases are replayed whole, and the time is for the cases after them.
  Deadline deadline(std::nullopt, kTimeToWindUp);
  bool has_replayed = false;
  Comparison result = compare_targets({before.target, after.target, traced}, before_jobs,
                                      after_jobs, options, deadline.signals(), [&](int64_t cases) {
                                        if (!std::exchange(has_replayed, true))
                                          deadline = {a.time, kTimeToWindUp};
                                        show_verify_status(counted(cases, "case"));
                                      });
  result.out_of_time = deadline.is_over() && result.generated < options.cases;
  add_unreached_shapes(after.target, std::ssize(options.aimed), (result.generated + 1) / 2,
                       result.out_of_time, outcome);
  save_compared(corpus, result);
  explain_compared(after_jobs.front(), options.timeout, deadline.signal_for_next_stage(), result);
  before_jobs.clear();
  after_jobs.clear();
  show_verify_status("timing");
  if (!a.no_speed && result.untested.empty())
    result.speed = speed_of(before.target, after.target, workloads, a.rounds, options.timeout,
                            was_interrupted);
  show_verify_status("");
  add_failures_in_timing(result);
  if (!result.speed.lost_calls.empty()) save_compared(corpus, result);
  result.before_name = before.name;
  result.after_name = after.name;
  result.max_slowdown = a.max_slowdown;
  result.seconds = Seconds(Clock::now() - start).count();
  result.interrupted = was_interrupted();
  return result;
}

/// The comparisons of one run: of each target, on each GPU that the patch needs.
struct VerifyRun {
  Corpus corpus;
  Outcome outcome;
  std::deque<Sides> pairs;
  std::vector<Compared> results;  ///< They refer to the pairs.
  UntestedChanges untested;
  /// The arguments of each comparison whose kernels may run on other GPUs too, and its first.
  std::vector<std::pair<VerifyArguments, const Target*>> portable;

  /// Compares the last pair.
  void compare(const VerifyArguments& a) {
    Sides& sides = pairs.back();
    // A kernel that another target of the file launches is not listed as never launched.
    const Sides& first =
        *std::ranges::find(pairs, sides.after.target.device.arch,
                           [](const Sides& some) { return some.after.target.device.arch; });
    sides.before.target.log = first.before.target.log;
    sides.after.target.log = first.after.target.log;
    Comparison comparison = compare_sides(a, sides, corpus, outcome);
    const Outcome own = outcome_of(comparison);
    results.push_back({std::move(comparison), own});
    merge(untested, untested_changes(sides.before, sides.after));
  }

  void compare_first(VerifyArguments a) {
    a.options.fixes_may_pass = may_choose_architectures(a, pairs.back());
    if (a.options.fixes_may_pass) portable.emplace_back(a, &pairs.back().after.target);
    compare(a);
  }

  void compare_if_needed(VerifyArguments a, const std::string& arch,
                         const UntestedChanges& so_far) {
    a.target_options.python.arch = arch;
    a.max_slowdown.reset();
    Names* complaints = &outcome.notes;  // until it is known to be needed
    try {
      const Sides& sides = pairs.emplace_back(a, outcome);
      if (!is_needed(uncompiled_changes(sides.before, sides.after), so_far))
        return pairs.pop_back();
      complaints = &outcome.untested;
      compare(a);
    } catch (const TargetError& error) {
      add_once(*complaints, fmt::format("the patch was not tested on {}: {}", arch, error.what()));
    }
  }

  void compare_on_other_gpus() {
    Names architectures = emulated_architectures();
    // Code that tells sm_89 from sm_80 is rare, and each try costs two builds.
    std::ranges::stable_partition(architectures, [](const auto& arch) { return arch != "sm_89"; });
    for (const std::string& arch : architectures) {
      const UntestedChanges so_far = untested;
      if (!may_need_other_builds(so_far)) return;
      for (const auto& [a, first] : portable) {
        if (was_interrupted()) return add_once(outcome.untested, "it was interrupted");
        if (arch != first->device.arch &&
            (first->architectures.empty() || contains(first->architectures, arch)))
          compare_if_needed(a, arch, so_far);
      }
    }
  }

  /// Throws InputError for a case to fix that failed on no GPU.
  void check_fixes() const {
    for (const auto& fix : results.front().comparison.unfounded_fixes) {
      const auto shows_nothing = [&](const Compared& some) {
        return some.comparison.unfounded_fixes.contains(fix.first);
      };
      if (std::ranges::all_of(results, shows_nothing)) reject(fix.first.string(), "{}", fix.second);
    }
  }
};

}  // namespace

int run_comparisons(VerifyArguments a, Outcome begun) {
  // Without --corpus, nothing is written in the user's tree.
  VerifyRun run{Corpus(a.corpus.empty() ? cache_root() / "verify" : Path(a.corpus)),
                std::move(begun)};
  const Sides& all = run.pairs.emplace_back(a, run.outcome);
  const bool has_several = all.before_names.size() > 1 || all.after_names.size() > 1;
  if (has_several) {
    std::vector<VerifyArguments> each = for_each_target(a, all, run.outcome);
    run.pairs.clear();
    for (VerifyArguments& own : each) {
      if (was_interrupted()) break;
      run.pairs.emplace_back(own, run.outcome);
      run.compare_first(own);
    }
    if (run.results.size() < each.size()) add_once(run.outcome.untested, "it was interrupted");
  } else {
    run.compare_first(a);
  }
  run.compare_on_other_gpus();
  if (!a.fixes.empty()) run.check_fixes();
  if (has_several || run.results.size() > 1) {
    std::ranges::move(sentences_of(run.untested), std::back_inserter(run.outcome.untested));
    return a.reports.publish(run.results, outcome_of(run.results, run.outcome));
  }
  Comparison& result = run.results.front().comparison;
  std::ranges::move(sentences_of(run.untested), std::back_inserter(result.untested));
  return a.reports.publish(result, outcome_of(result, run.outcome));
}

}  // namespace kernfuzz
