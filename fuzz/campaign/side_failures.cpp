#include "fuzz/campaign/side_failures.hpp"

#include <algorithm>
#include <utility>

#include "core/cases/case_file.hpp"
#include "fuzz/findings/growth.hpp"

namespace kernfuzz {
namespace {

/// An order that does not depend on which thread came first.
auto rank_of(const SideFailure& seen) {
  const Symptom& symptom = seen.failing.failure.symptom;
  return std::tuple(cost_of(seen.failing.c, {}), symptom.check, symptom.output,
                    case_text(seen.failing.c));
}

bool repeats(const Tester& tester, const FailingCase& failing) {
  const Verdict again = tester.look_for(failing.failure.symptom, failing.c);
  const Failure* failure = again.find(failing.failure.symptom);
  return failure != nullptr && failure->error >= failing.least_error;
}

/// Empty if a finding may account for the failure, or the experiment that met it will.
std::optional<SideFailure> as_side_failure(const Tester& tester, FailingCase failing,
                                           bool is_expected, const std::vector<Finding>& findings) {
  const Symptom symptom = failing.failure.symptom;
  const auto explains = [&](const Signature* signature) {
    return may_explain(tester.domain_of(symptom), *signature, failing.c, failing.failure);
  };
  bool is_listed = false;
  std::optional<FailingCase> outlier;
  for (const Finding& finding : findings) {
    if (!lists(finding, symptom)) continue;
    if (!finding.known || (finding.flaky && is_expected)) return std::nullopt;
    is_listed = true;
    if (std::ranges::none_of(finding.signatures(), explains)) continue;
    outlier = beyond_behaviour(tester, finding, failing.c, failing.verdict, symptom);
    if (!outlier) return std::nullopt;
  }
  // With no known entry to take it, the symptom of an experiment becomes a finding anyway.
  if (is_expected && !is_listed) return std::nullopt;
  if (outlier) failing = *outlier;
  const bool is_steady = repeats(tester, failing);
  // An experiment follows up a steady failure of the kind that it looks for, and the known fault's
  // sample measures how large its steady errors are.
  if (is_steady && (is_expected || outlier)) return std::nullopt;
  return SideFailure{std::move(failing), is_steady};
}

}  // namespace

bool any_fails_the_run(std::span<const Finding> findings) {
  return std::ranges::any_of(findings, [](const Finding& finding) {
    // The old kernel may yet turn out to have a flaky failure too.
    const Effect effect = finding.failure.symptom.effect;
    return !finding.known &&
           (effect == Effect::none || (effect == Effect::added && !finding.flaky));
  });
}

Tester SideFailures::watch(const Tester& tester, Symptoms expected,
                           const std::vector<Finding>& findings) {
  if (any_fails_the_run(findings)) return tester;
  Tester watched = tester;
  watched.examine = [this, tester, expected = std::move(expected), &findings](
                        const Case& c, const Checks& properties, Seconds timeout) {
    Verdict verdict = tester.examine(c, properties, timeout);
    for (const Failure& failure : verdict.failures) {
      const Symptom& symptom = failure.symptom;
      const bool counts = (symptom.effect == Effect::none || symptom.effect == Effect::added) &&
                          (symptom.check != Check::timeout || timeout == tester.timeout) &&
                          (verdict.extreme.empty() || kills_worker(symptom.check));
      if (!counts || verdict.upstream_of(symptom) != nullptr) continue;
      if (auto seen =
              as_side_failure(tester, {c, verdict, failure}, lists({expected}, symptom), findings))
        keep(std::move(*seen));
    }
    return verdict;
  };
  return watched;
}

void SideFailures::keep(SideFailure seen) {
  const std::scoped_lock lock(mutex_);
  const auto old = std::ranges::find_if(kept_, [&](const SideFailure& other) {
    return other.repeats == seen.repeats &&
           other.failing.failure.symptom == seen.failing.failure.symptom;
  });
  if (old == kept_.end()) {
    kept_.push_back(std::move(seen));
  } else if (cost_of(seen.failing.c, {}) <= cost_of(old->failing.c, {}) &&
             rank_of(seen) < rank_of(*old)) {
    *old = std::move(seen);
  }
}

std::vector<SideFailure> SideFailures::take() {
  std::ranges::sort(kept_, {}, rank_of);
  return std::exchange(kept_, {});
}

}  // namespace kernfuzz
