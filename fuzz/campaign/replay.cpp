#include "fuzz/campaign/replay.hpp"

#include <algorithm>

#include "core/cases/case_file.hpp"
#include "fuzz/findings/investigate.hpp"
#include "fuzz/findings/known.hpp"
#include "properties/declare/input_kinds.hpp"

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
class Replayer {
 public:
  Replayer(Job& job, const Target& target, Seconds timeout, const std::function<bool()>& stop)
      : target_(target), tester_(tester_for(job, target, timeout)), stop_(stop), report_{&target} {
    report_.tally.reached.emplace();
  }

  void review(const KnownList& known) {
    KnownReview review = review_known(known, target_, tester_, stop_);
    standing_ = std::move(review.standing);
    report_.fixed = std::move(review.fixed);
    report_.untested = std::move(review.untested);
    report_.notes = std::move(review.notes);
  }

  /// False if the file is of another op.
  bool run(const Path& path, const CaseFile& file) {
    if (target_.domain.declaration().op != file.content.op) return false;
    // Under a sanitizer each call takes seconds.
    const Checks properties = target_.sanitizer.empty() ? rerun_properties() : Checks{};
    const Verdict verdict = tester_.run(file.content, properties);
    report_.tally.add(verdict,
                      verdict.refusal.empty() ? kinds_of(target_.domain, file.content) : Names{},
                      traits_of(target_, file, verdict, properties));
    if (verdict.failures.empty()) return true;
    Finding& finding = report_.findings.emplace_back(finding_for(file, verdict));
    if (finding.smallest == file.content) finding.path = path;
    return true;
  }

  /// A known fault that has grown is a finding, even if none of the files has it.
  TargetReport finish() && {
    std::vector<Finding>& findings = report_.findings;
    for (const Finding& entry : standing_) {
      if (entry.has_grown() &&
          std::ranges::find(findings, entry.growth, &Finding::growth) == findings.end())
        findings.push_back(entry);
    }
    return std::move(report_);
  }

 private:
  /// Null if no entry accounts for it.
  const Finding* shrink_to_known(const FailingCase& failing) const {
    if (failing.c.expect_error || !resembles_known(standing_, failing.failure)) return nullptr;
    const std::optional<size_t> entry =
        find_known(tester_, standing_, investigate(tester_, failing, stop_).finding);
    return entry ? &standing_[*entry] : nullptr;
  }

  Finding finding_for(const CaseFile& file, const Verdict& verdict) const {
    Finding finding = describe_failure(file.content, verdict, main_failure(verdict, file));
    if (standing_.empty()) return finding;
    const Triage result = triage(tester_, standing_, file.content, verdict);
    std::vector<const Finding*> entries;
    entries.reserve(result.joined.size());
    for (const size_t i : result.joined) entries.push_back(&standing_[i]);
    for (const FailingCase& failing : result.unexplained) {
      entries.push_back(shrink_to_known(failing));
      if (entries.back() != nullptr) continue;
      // A removal may have brought out a failure that the file itself does not show.
      const Failure* shown = verdict.find(failing.failure.symptom);
      return shown != nullptr ? describe_failure(file.content, verdict, *shown)
                              : describe_failure(failing.c, failing.verdict, failing.failure);
    }
    const auto grown = std::ranges::find_if(entries, &Finding::has_grown);
    if (grown != entries.end()) finding.growth = (*grown)->growth;
    if (grown == entries.end() && !entries.empty()) finding.known = entries.front()->known;
    return finding;
  }

  const Target& target_;
  Tester tester_;
  const std::function<bool()>& stop_;
  std::vector<Finding> standing_;
  TargetReport report_;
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
  replayers.reserve(targets.size());
  for (const Target& target : targets) replayers.emplace_back(job, target, timeout, stop);
  try {
    for (Replayer& replayer : replayers) replayer.review(known);
    for (const Path& path : files) {
      if (stop()) break;
      const CaseFile file = read_case_file(path);
      bool taken = false;
      for (Replayer& replayer : replayers) taken = replayer.run(path, file) || taken;
      if (!taken) ++result.other_ops;
    }
  } catch (const TargetError& error) {
    result.error = error.what();
  }
  for (Replayer& replayer : replayers) result.reports.push_back(std::move(replayer).finish());
  return result;
}

}  // namespace kernfuzz
