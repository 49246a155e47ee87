// What the findings of a comparison amount to, once no more cases will run.

#include "verify/docket.hpp"
#include "verify/survival.hpp"

namespace kernfuzz {
namespace {

// If the old kernel strayed as often, all of this many would be the new one's once in 2^17 runs.
constexpr int64_t kTellingStrays = 17;

void add_remark(Finding& finding, std::string label, std::string text) {
  finding.explanation.remarks.push_back({std::move(label), std::move(text)});
}

Verdict verdict_on(const Side& side, const Finding& finding) {
  side.restart();
  return side.run(finding.smallest, finding.failure.symptom.properties());
}

}  // namespace

void Docket::close_claims(Comparison& comparison) const {
  std::vector<Finding>& shared = comparison.shared.findings;
  std::vector<Finding>& surviving = comparison.surviving.findings;
  for (const Claim& claim : claims_) {
    if (claim.unchanged) {
      surviving.push_back(*claim.unchanged);
      add_remark(surviving.back(), "survives", "the patch was said to fix this very case");
    }
    // One case needs some things by chance. Other cases of the same fault show which.
    Finding fault = claim.finding;
    for (const Finding& other : fixed_.findings()) {
      if (fault.smallest.expect_error) break;
      std::vector<Finding> both{fault};
      add_finding(pair_.before.domain(), both, other);
      if (both.size() == 1) fault = both.front();
    }
    for (auto finding = shared.begin(); finding != shared.end();) {
      if (!lives_on(pair_, fault, *finding)) {
        ++finding;
        continue;
      }
      add_remark(*finding, "survives", "this is the fault of " + claim.path.string());
      surviving.push_back(std::move(*finding));
      finding = shared.erase(finding);
    }
  }
}

void Docket::close_fixed(Comparison& comparison) const {
  for (Finding& old : fixed_.all_findings()) {
    if (old.flaky) continue;
    const Verdict now = verdict_on(pair_.after, old);
    bool gone = now.refusal.empty() && now.find(old.failure.symptom) == nullptr;
    for (TargetReport* report :
         {&comparison.regressed, &comparison.surviving, &comparison.shared}) {
      for (const Finding& finding : report->findings) gone = gone && !lives_on(pair_, old, finding);
    }
    if (!gone) continue;
    add_remark(old, "after", verdict_phrase(now));
    comparison.fixed.findings.push_back(std::move(old));
  }
}

void Docket::close(Comparison& comparison) const {
  comparison.unexamined = unexamined_;
  comparison.regressed.findings = regressed_.all_findings();
  comparison.refused.findings = refused_;
  comparison.shared.findings = shared_.all_findings();
  for (const Stray& stray : strays_) {
    comparison.unrepeated += stray.count;
    if (stray.count < kTellingStrays || contains(seen_before_, stray.example.failure.symptom) ||
        !comparison.regressed.findings.empty()) {
      continue;
    }
    Finding& finding = comparison.regressed.findings.emplace_back(stray.example);
    finding.flaky = true;
    finding.failures = stray.count;
  }
  close_claims(comparison);
  close_fixed(comparison);
  for (TargetReport* report : {&comparison.regressed, &comparison.refused}) {
    for (Finding& finding : report->findings)
      add_remark(finding, "before", verdict_phrase(verdict_on(pair_.before, finding)));
  }
}

}  // namespace kernfuzz
