#include "fuzz/replay.hpp"

#include <algorithm>

#include "cases/case_file.hpp"
#include "fuzz/investigate.hpp"
#include "properties/input_kinds.hpp"

namespace kernfuzz {
namespace {

// The symptom that the file was saved for, while that lasts; otherwise the first of the worst.
const Failure& main_failure(const Verdict& verdict, const CaseFile& file) {
  const Failure* saved =
      file.finding ? verdict.find({file.finding->check, file.finding->output}) : nullptr;
  if (saved != nullptr) return *saved;
  return *std::ranges::min_element(
      verdict.failures, {}, [](const Failure& failure) { return mildness(failure.symptom.check); });
}

}  // namespace

Replay replay(Job& job, const std::vector<Target>& targets, const std::vector<Path>& files,
              Seconds timeout, const std::function<bool()>& stop) {
  // The first is about to be read anyway, and a pipe can be read only once.
  for (size_t i = 1; i < files.size(); ++i) {
    if (is_regular_file(files[i]) || !exists(files[i])) read_case_file(files[i]);
  }
  Replay result;
  for (const Target& target : targets)
    result.reports.push_back({&target, {.reached = std::map<std::string, int64_t>{}}});
  for (const Path& path : files) {
    if (stop()) break;
    const CaseFile file = read_case_file(path);
    bool taken = false;
    for (TargetReport& report : result.reports) {
      if (report.target->domain.declaration().op != file.content.op) continue;
      taken = true;
      const Verdict verdict = job.run(*report.target, file.content, timeout, rerun_properties());
      report.tally.add(verdict, verdict.refusal.empty()
                                    ? kinds_of(report.target->domain, file.content)
                                    : Names{});
      if (verdict.failures.empty()) continue;
      report.findings.push_back(describe_failure(job, *report.target, file.content, verdict,
                                                 main_failure(verdict, file), timeout));
      report.findings.back().path = path;
    }
    if (!taken) ++result.other_ops;
  }
  return result;
}

}  // namespace kernfuzz
