#include "verify/ledger.hpp"

#include <algorithm>

#include "fuzz/investigate.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kWasteAllowance = 60'000'000;

bool any_shows(const std::vector<Finding>& findings, const Symptom& symptom) {
  return std::ranges::any_of(findings,
                             [&](const Finding& f) { return contains(f.symptoms, symptom); });
}

}  // namespace

std::vector<Finding> Ledger::all_findings() const {
  std::vector<Finding> all = findings_;
  for (const Finding& finding : malformed_) {
    if (!any_shows(all, finding.failure.symptom)) all.push_back(finding);
  }
  std::ranges::stable_sort(all, is_worse);
  return all;
}

Triage Ledger::sort(const Side& side, const Case& c, const Verdict& verdict) const {
  if (verdict.failures.empty()) return {};
  if (c.expect_error) return {{}, Lead{c, verdict, verdict.failures.front()}};
  return triage(side.domain(), findings_, c, verdict, [&](const Case& next, const Checks& checks) {
    const double patience = contains(checks, Check::timeout) ? kHangPatience : 1;
    return side.job.run(side.target, next, side.timeout * patience, checks);
  });
}

void Ledger::count(const Triage& triage) {
  for (const size_t i : triage.joined) ++findings_[i].failures;
}

bool Ledger::can_afford(const Symptom& symptom, int64_t running_cost) const {
  return (!any_shows(findings_, symptom) && !contains(wasted_on_, symptom)) ||
         wasted_ < kWasteAllowance + running_cost / 2;
}

bool Ledger::add(const Domain& domain, Finding finding, int64_t cost) {
  if (finding.smallest.expect_error) {
    malformed_.push_back(std::move(finding));
    return false;
  }
  const size_t known = findings_.size();
  finding.failures = 1;
  add_finding(domain, findings_, std::move(finding));
  if (findings_.size() <= known) wasted_ += cost;
  return findings_.size() > known;
}

void Ledger::waste(const Symptom& symptom, int64_t cost) {
  if (!contains(wasted_on_, symptom)) wasted_on_.push_back(symptom);
  wasted_ += cost;
}

}  // namespace kernfuzz
