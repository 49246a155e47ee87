#include "fuzz/findings/remeasure.hpp"

#include <algorithm>

#include "fuzz/findings/growth.hpp"
#include "fuzz/findings/ties.hpp"

namespace kernfuzz {
namespace {

// For kernels that are far slower than their cases suggest.
constexpr Seconds kLongestMeasuring{5};
constexpr int kMostTiesTried = 16;

/// A NaN does not account for wrong numbers, unless an experiment ties the two.
Checks tied_checks(const Tester& tester, const EntryState& state, const Sample& sample) {
  const Symptom& main = state.finding.failure.symptom;
  Checks checks{family_of(main.check)};
  if (main.check == Check::unwritten) checks.push_back(Check::non_finite);
  for (const Symptom& symptom : tied_symptoms(tester, state.finding, state.verdict))
    checks.push_back(family_of(symptom.check));
  // Whoever listed another check may have seen the fault show so at sizes unlike its own case's.
  int tried = 0;
  for (const FailingCase& failing : sample.failures) {
    const Symptom& symptom = failing.failure.symptom;
    if (!contains(checks, family_of(symptom.check)) && ++tried <= kMostTiesTried &&
        !cured_symptoms(tester, state.finding, failing.c, {symptom}).empty())
      checks.push_back(family_of(symptom.check));
  }
  return checks;
}

}  // namespace

Remeasured remeasure(const KnownEntry& entry, const Tester& tester) {
  const auto never = [] { return false; };
  Remeasured result{run_entry(entry, tester, never)};
  if (result.state.fixed || !result.state.doubt.empty()) return result;
  const Finding& finding = result.state.finding;
  Sample sample = run_sample(tester, finding, std::nullopt, never);
  if (entry.behaviour) {
    std::optional<Growth> growth = growth_since(*entry.behaviour, sample);
    if (!growth)
      growth = growth_since(*entry.behaviour, FailingCase{finding.smallest, {}, finding.failure});
    if (growth) result.growth = growth->how;
  }
  const Checks checks = tied_checks(tester, result.state, sample);
  // An earlier call can make a result wrong in any way.
  const bool shows_in_any_way = entry.symptoms.front().check == Check::history_independence;
  const auto is_untied = [&](const Symptom& symptom) {
    return !shows_in_any_way && !contains(checks, family_of(symptom.check));
  };
  result.also.assign(entry.symptoms.begin() + 1, entry.symptoms.end());
  std::erase_if(result.also, is_untied);
  std::erase_if(sample.failures,
                [&](const FailingCase& failing) { return is_untied(failing.failure.symptom); });
  result.behaviour = behaviour_of(tester, finding, sample, never);
  return result;
}

Behaviour worse_of(Behaviour a, const Behaviour& b) {
  const int64_t cases = std::min(a.cases, b.cases);
  const auto scaled = [&](int64_t failed, int64_t of) { return (failed * cases + of - 1) / of; };
  for (SymptomBehaviour& own : a.symptoms) own.failed = scaled(own.failed, a.cases);
  for (const SymptomBehaviour& other : b.symptoms) {
    auto own = std::ranges::find_if(a.symptoms, [&](const SymptomBehaviour& one) {
      return one.check == other.check && one.output == other.output;
    });
    if (own == a.symptoms.end()) own = a.symptoms.insert(own, {other.check, other.output});
    own->failed = std::max(own->failed, scaled(other.failed, b.cases));
    for (const auto figure : {&SymptomBehaviour::median_error, &SymptomBehaviour::high_error,
                              &SymptomBehaviour::median_extent, &SymptomBehaviour::plain_error})
      (*own).*figure = std::max((*own).*figure, other.*figure);
  }
  a.error = std::max(a.error, b.error);
  a.cases = cases;
  return a;
}

void measure_findings(Job& job, TargetReport& report, Seconds timeout,
                      const std::function<bool()>& stop) {
  for (Finding& finding : report.findings) {
    if (finding.known || finding.behaviour) continue;
    const auto end = Clock::now() + kLongestMeasuring;
    try {
      finding.behaviour = measure(tester_for(job, *report.target, timeout), finding,
                                  [&] { return stop() || Clock::now() > end; });
    } catch (const TargetError&) {
      return;  // the findings stand, and `corpus accept` says that they were not measured
    }
  }
}

}  // namespace kernfuzz
