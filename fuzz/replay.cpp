#include "fuzz/replay.hpp"

#include <algorithm>

#include "cases/case_file.hpp"
#include "fuzz/investigate.hpp"
#include "fuzz/known.hpp"
#include "properties/input_kinds.hpp"

namespace kernfuzz {
namespace {

// The symptom that the file was saved for, while that lasts; otherwise the first of the worst.
const Failure& main_failure(const Verdict& verdict, const CaseFile& file) {
  const Failure* saved =
      file.finding ? verdict.find_saved(file.finding->check, file.finding->output) : nullptr;
  if (saved != nullptr) return *saved;
  return *std::ranges::min_element(verdict.failures, {}, [](const Failure& failure) {
    return -info_of(failure.symptom.check).severity;
  });
}

/// One target, with the entries of the known list that still stand on it.
struct Replayer {
  Job& job;
  const Target& target;
  Seconds timeout;
  std::vector<Finding> standing;

  Runner runner() const {
    return
        [this](const Case& c, const Checks& checks) { return job.run(target, c, timeout, checks); };
  }

  std::optional<size_t> shrink_to_known(const Lead& lead) const {
    if (lead.c.expect_error || !resembles_known(standing, lead.failure.symptom))
      return std::nullopt;
    const Investigation result = investigate(job, target, lead, timeout, [] { return false; });
    if (!result.finding) return std::nullopt;
    return find_known(target.domain, standing, *result.finding, runner());
  }

  Finding finding_for(const CaseFile& file, const Verdict& verdict) const {
    Verdict open = verdict;
    std::erase_if(open.failures, [&](const Failure& failure) {
      return upstream_of(verdict, failure.symptom) != nullptr;
    });
    const Failure* shown = &main_failure(verdict, file);
    std::optional<size_t> entry;
    while (!standing.empty() && !open.failures.empty()) {
      const Triage result = triage(target.domain, standing, file.content, open, runner());
      if (!entry && !result.joined.empty()) entry = result.joined.front();
      if (!result.lead) break;
      const Symptom& symptom = result.lead->failure.symptom;
      entry = shrink_to_known(*result.lead);
      if (!entry) {
        shown = verdict.find(symptom);
        break;
      }
      std::erase_if(open.failures, [&](const Failure& other) { return other.symptom == symptom; });
    }
    Finding finding = describe_failure(file.content, verdict, *shown);
    if (entry) finding.known = standing[*entry].known;
    return finding;
  }
};

}  // namespace

Replay replay(Job& job, const std::vector<Target>& targets, const std::vector<Path>& files,
              Seconds timeout, const std::function<bool()>& stop, const KnownList& known) {
  // The first is about to be read anyway, and a pipe can be read only once.
  for (size_t i = 1; i < files.size(); ++i) {
    if (is_regular_file(files[i]) || !exists(files[i])) read_case_file(files[i]);
  }
  for (const Target& target : targets) check_known_list(known, target);
  Replay result;
  std::vector<Replayer> replayers;
  for (const Target& target : targets) {
    Replayer& replayer = replayers.emplace_back(Replayer{job, target, timeout});
    KnownReview review = review_known(known, target, replayer.runner());
    replayer.standing = std::move(review.standing);
    result.reports.push_back({.target = &target, .fixed = std::move(review.fixed)});
    result.reports.back().tally.reached.emplace();
  }
  for (const Path& path : files) {
    if (stop()) break;
    const CaseFile file = read_case_file(path);
    bool taken = false;
    for (size_t i = 0; i < targets.size(); ++i) {
      const Domain& domain = targets[i].domain;
      if (domain.declaration().op != file.content.op) continue;
      taken = true;
      TargetReport& report = result.reports[i];
      // Under a sanitizer each call takes seconds.
      const Checks properties = targets[i].sanitizer.empty() ? rerun_properties() : Checks{};
      const Verdict verdict = job.run(targets[i], file.content, timeout, properties);
      report.tally.add(verdict, verdict.refusal.empty() ? kinds_of(domain, file.content) : Names{},
                       traits_of(targets[i], file, verdict, properties));
      if (verdict.failures.empty()) continue;
      report.findings.push_back(replayers[i].finding_for(file, verdict));
      report.findings.back().path = path;
    }
    if (!taken) ++result.other_ops;
  }
  return result;
}

}  // namespace kernfuzz
