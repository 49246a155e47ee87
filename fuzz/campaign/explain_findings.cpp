#include "fuzz/campaign/explain_findings.hpp"

#include "fuzz/campaign/tester.hpp"
#include "fuzz/explain/explain.hpp"

namespace kernfuzz {
namespace {

// In the units of `cost_of`: about three seconds.
constexpr int64_t kExplainBudget = 100'000'000;
// For kernels that are far slower than their cases suggest, as when each shape is compiled.
constexpr Seconds kLongestExplanation{10};
constexpr Seconds kLongestExplanations{30};
constexpr Seconds kInAHurry{1};

bool passes_unfused(Job& job, const Target& target, const Finding& finding, Seconds timeout) {
  const Symptom& symptom = finding.failure.symptom;
  if (!target.emulated() || finding.flaky || finding.repro().expect_error) return false;
  const auto run = [&](bool fuse) {
    return examine(target.domain, job.subject(target, timeout, fuse), finding.repro(),
                   symptom.properties());
  };
  const Verdict unfused = run(false);
  return unfused.failures.empty() && unfused.refusal.empty() && run(true).find(symptom) != nullptr;
}

/// A race can make a result wrong in any way, so no other cause is worth guessing.
std::optional<Site> race_beside(Job& job, const Target& target, const Finding& finding,
                                Seconds timeout) {
  if (!target.emulated() || finding.failure.site || finding.repro().expect_error) return {};
  for (const Failure& failure : job.run(target, finding.repro(), timeout).failures) {
    if (failure.symptom.check == Check::race) return failure.site;
  }
  return std::nullopt;
}

}  // namespace

Explanation explain_finding(Job& job, const Target& target, const Finding& finding, Seconds timeout,
                            const std::function<bool()>& stop,
                            std::vector<const Case*> other_failures) {
  const Case& c = finding.repro();
  const Case* original = finding.original && !c.expect_error ? &*finding.original : nullptr;
  const Symptom& symptom = finding.failure.symptom;
  const Seconds patience = symptom.check == Check::timeout ? timeout * kHangPatience : timeout;
  Explanation result;
  if (finding.flaky || symptom.during == Check::history_independence) {
    // An experiment that passes may have been lucky, or may have changed the call that was lost.
    result.remarks = mask_remarks(c, original);
  } else if (const std::optional<Site> race =
                 stop() ? std::nullopt : race_beside(job, target, finding, timeout)) {
    result.remarks = mask_remarks(c, original);
    result.remarks.push_back(
        {"note",
         fmt::format("this case also has a race, at {}. Fix that first.", site_text(*race))});
  } else {
    const Subject subject = job.subject(target, patience);
    const Verdict likely_outcome{{finding.failure}};
    int64_t spent = 0;
    const auto may_run = [&](const Case& next) {
      const int64_t cost = cost_of(next, likely_outcome);
      if (stop() || spent + cost > kExplainBudget) return false;
      spent += cost;
      return true;
    };
    subject.restart();
    if (original != nullptr && !finding.known && cost_of(*original, {}) < kExplainBudget / 32)
      other_failures.push_back(original);
    result = explain(Lab(target.domain, subject, c, symptom, may_run), original, other_failures);
  }
  result.needs_fusing = !stop() && passes_unfused(job, target, finding, patience);
  if (result.needs_fusing) {
    result.remarks.push_back({"fusing",
                              "it passes if multiplies and adds are not fused. The emulator fuses "
                              "them as ptxas usually does, so a GPU may differ on this case."});
  }
  if (!finding.extreme.empty()) result.remarks.push_back({"extreme", finding.extreme});
  return result;
}

void explain_findings(Job& job, std::span<TargetReport> reports, Seconds timeout,
                      const std::function<bool()>& hurry) {
  const auto start = Clock::now();
  for (const bool known : {false, true}) {
    for (TargetReport& report : reports) {
      for (Finding& finding : report.findings) {
        if (finding.known.has_value() != known) continue;
        const auto end = std::min(Clock::now() + kLongestExplanation, start + kLongestExplanations);
        try {
          const auto stop = [&] { return Clock::now() > (hurry() ? start + kInAHurry : end); };
          finding.explanation = explain_finding(job, *report.target, finding, timeout, stop,
                                                report.worst_failures.cases());
        } catch (const TargetError& error) {
          finding.explanation.remarks = {{"note", std::string("not explained: ") + error.what()}};
        }
      }
    }
  }
}

}  // namespace kernfuzz
