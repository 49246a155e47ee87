#include "fuzz/side_failures.hpp"

#include <algorithm>
#include <utility>

#include "cases/case_file.hpp"

namespace kernfuzz {
namespace {

/// An order that does not depend on which thread came first.
auto rank_of(const SideFailure& seen) {
  const Symptom& symptom = seen.lead.failure.symptom;
  return std::tuple(cost_of(seen.lead.c, {}), symptom.check, symptom.output,
                    case_text(seen.lead.c));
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
      const auto lists_it = [&](const Finding& finding) { return lists(finding, symptom); };
      const bool counts = (symptom.effect == Effect::none || symptom.effect == Effect::added) &&
                          (symptom.check != Check::timeout || timeout == tester.timeout) &&
                          (verdict.extreme.empty() || kills_worker(symptom.check));
      if (!counts || lists({expected}, symptom) || verdict.upstream_of(symptom) != nullptr ||
          std::ranges::any_of(findings, lists_it))
        continue;
      keep({{c, verdict, failure}, tester.look_for(symptom, c).find(symptom) != nullptr});
    }
    return verdict;
  };
  return watched;
}

void SideFailures::keep(SideFailure seen) {
  const std::scoped_lock lock(mutex_);
  const auto old = std::ranges::find_if(kept_, [&](const SideFailure& other) {
    return other.repeats == seen.repeats && other.lead.failure.symptom == seen.lead.failure.symptom;
  });
  if (old == kept_.end()) {
    kept_.push_back(std::move(seen));
  } else if (cost_of(seen.lead.c, {}) <= cost_of(old->lead.c, {}) &&
             rank_of(seen) < rank_of(*old)) {
    *old = std::move(seen);
  }
}

std::vector<SideFailure> SideFailures::take() {
  std::ranges::sort(kept_, {}, rank_of);
  return std::exchange(kept_, {});
}

}  // namespace kernfuzz
