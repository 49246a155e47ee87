#include "fuzz/verify/survival.hpp"

#include <algorithm>

#include "fuzz/verify/blame.hpp"

namespace kernfuzz {
namespace {

void add_remark(Finding& finding, std::string label, std::string text) {
  finding.explanation.remarks.push_back({std::move(label), std::move(text)});
}

Verdict verdict_on(const Side& side, const Finding& finding, Seconds timeout) {
  side.restart();
  return tester_for(side.job, side.target, timeout)
      .look_for(finding.failure.symptom, finding.smallest);
}

/// Its symptoms as those of one kernel.
void forget_effects(Finding& finding) {
  finding.failure.symptom.effect = Effect::none;
  for (Symptom& symptom : finding.symptoms) symptom.effect = Effect::none;
  finding.variants.clear();
}

// A fault that needs nothing shows on any input with enough variety, so its fix changes the bits.
bool is_untouched(const Pair& pair, const Finding& now) {
  const PairVerdict both = pair.run(now.original.value_or(now.smallest));
  const auto before = both.before_results.outputs.find(now.failure.symptom.output);
  const auto after = both.after_results.outputs.find(now.failure.symptom.output);
  return before != both.before_results.outputs.end() && after != both.after_results.outputs.end() &&
         same_bits(before->second, after->second);
}

/// Whether a finding of the patched kernel is a case of a fault of the old one. It may need more,
/// such as the dtype, size or path that the patch overlooked, and may be wrong in another way.
bool still_fails(const Pair& pair, const Finding& old, const Finding& now) {
  if (old.flaky || now.flaky) return false;
  const Symptom& symptom = now.failure.symptom;
  const bool same_symptom = counterpart({.failures = {old.failure}}, symptom) != nullptr;
  if (old.repro().expect_error || now.repro().expect_error) return same_symptom;
  const Domain& domain = pair.before.domain();
  const bool is_marked = is_distinctive(domain, old);
  const auto is_akin = [&](const Symptom& own) {
    return is_marked && own.output == symptom.output && is_of_values(own.check) &&
           is_of_values(symptom.check);
  };
  Signature fault = old;
  if (same_symptom || std::ranges::any_of(old.symptoms, is_akin)) fault.symptoms.push_back(symptom);
  if (!as_case_of(domain, fault, now)) return false;
  const Verdict then = verdict_on(pair.before, now, pair.timeout);
  const auto is_in_its_output = [&](const Symptom& own) { return own.output == symptom.output; };
  if (std::ranges::none_of(then.symptoms(), is_in_its_output)) return false;
  // With so little to go by, any mark of its own makes `now` another fault.
  return is_marked || (!is_distinctive(pair.after.domain(), now) &&
                       (!is_of_values(symptom.check) || is_untouched(pair, now)));
}

void find_survivors(const Pair& pair, const Claim& claim, const std::vector<Finding>& removed,
                    Comparison& comparison) {
  std::vector<Finding>& shared = comparison.shared.findings;
  std::vector<Finding>& surviving = comparison.surviving.findings;
  if (claim.unchanged) {
    surviving.push_back(*claim.unchanged);
    add_remark(surviving.back(), "survives", "the patch was said to fix this very case");
  }
  // One case needs some things by chance. Other cases of the same fault show which.
  std::vector<Finding> forms{claim.finding};
  for (const Finding& other : removed) {
    if (as_case_of(pair.before.domain(), claim.finding, other) ||
        as_case_of(pair.before.domain(), other, claim.finding))
      forms.push_back(other);
  }
  for (auto finding = shared.begin(); finding != shared.end();) {
    if (std::ranges::none_of(
            forms, [&](const Finding& old) { return still_fails(pair, old, *finding); })) {
      ++finding;
      continue;
    }
    add_remark(*finding, "survives", "this is the fault of " + claim.path.string());
    surviving.push_back(std::move(*finding));
    finding = shared.erase(finding);
  }
}

void add_if_fixed(const Pair& pair, Finding old, Comparison& comparison) {
  if (old.flaky) return;
  const Verdict now = verdict_on(pair.after, old, pair.timeout);
  bool gone = now.refusal.empty() && counterpart(now, old.failure.symptom) == nullptr;
  for (TargetReport* report : {&comparison.regressed, &comparison.surviving, &comparison.shared}) {
    for (const Finding& finding : report->findings) gone = gone && !still_fails(pair, old, finding);
  }
  if (!gone) return;
  add_remark(old, "after", verdict_phrase(now));
  comparison.fixed.findings.push_back(std::move(old));
}

/// A rare failure may have missed the old kernel by chance. It is given many times as many runs.
bool is_as_rare_before(const Pair& pair, const Finding& finding, int64_t cases,
                       const std::function<bool()>& stop) {
  const int64_t runs = std::clamp<int64_t>(20 * cases / finding.failures, 256, 20'000);
  return finding.flaky && is_flaky_in_both(pair, finding.smallest, finding.failure, runs, stop);
}

}  // namespace

void sort_findings(const Pair& pair, std::vector<Finding> findings,
                   const std::vector<Claim>& claims, const std::function<bool()>& stop,
                   Comparison& comparison) {
  std::ranges::stable_sort(findings, is_worse);
  // A forward result is nearer to the patch than the gradients that are computed from it.
  std::ranges::stable_partition(
      findings, [](const Finding& finding) { return !is_gradient(finding.failure.symptom); });
  std::vector<Finding> removed;
  for (Finding& finding : findings) {
    const Effect effect = finding.failure.symptom.effect;
    forget_effects(finding);
    if (effect == Effect::removed) {
      removed.push_back(std::move(finding));
    } else if (effect != Effect::added ||
               is_as_rare_before(pair, finding, comparison.cases(), stop)) {
      comparison.shared.findings.push_back(std::move(finding));
    } else {
      if (finding.flaky && finding.failed_runs == 0) comparison.unrepeated += finding.failures;
      if (!stop())
        add_remark(finding, "before",
                   verdict_phrase(verdict_on(pair.before, finding, pair.timeout)));
      const bool is_refusal = finding.failure.symptom.check == Check::refused;
      (is_refusal ? comparison.refused : comparison.regressed)
          .findings.push_back(std::move(finding));
    }
  }
  for (const Claim& claim : claims) find_survivors(pair, claim, removed, comparison);
  for (Finding& old : removed) {
    if (!stop()) add_if_fixed(pair, std::move(old), comparison);
  }
}

void add_failures_in_timing(Comparison& comparison) {
  for (const auto& [c, failure] : comparison.speed.lost_calls) {
    const auto is_like_it = [&, &lost = failure](const Finding& finding) {
      return counterpart({.failures = {finding.failure}}, lost.symptom) != nullptr;
    };
    if (std::ranges::any_of(comparison.regressed.findings, is_like_it) ||
        std::ranges::any_of(comparison.shared.findings, is_like_it))
      continue;
    Finding& finding = comparison.regressed.findings.emplace_back(finding_of(c, {}, failure));
    finding.flaky = true;
    finding.failures = 1;
    ++comparison.unrepeated;
  }
}

}  // namespace kernfuzz
