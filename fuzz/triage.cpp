#include "fuzz/triage.hpp"

#include <algorithm>

namespace kernfuzz {
namespace {

// Removing one finding's need can bring back another's, so the search needs an end.
constexpr int kMaxDepth = 6;
constexpr int kMaxShrinksForBetterRepro = 4;

/// Moves the symptoms for which `test` is true out of `symptoms`.
template <typename Test>
Symptoms extract(Symptoms& symptoms, Test test) {
  Symptoms taken;
  std::ranges::copy_if(symptoms, std::back_inserter(taken), test);
  std::erase_if(symptoms, test);
  return taken;
}

struct Search {
  const Domain& domain;
  const std::vector<Finding>& findings;
  const Runner& run;
  Triage result;

  void follow(const Case& c, const Verdict& verdict, Symptoms pending, int depth) {
    for (size_t i = 0; i < findings.size() && !pending.empty(); ++i) {
      const Finding& finding = findings[i];
      const auto is_shown = [&](const Symptom& symptom) { return shows(finding, symptom); };
      // A malformed call has no conditions to try, so its symptom is all that can be compared.
      if (finding.flaky || std::ranges::none_of(pending, is_shown) ||
          (!c.expect_error && !meets(domain, c, finding.analysis.needs))) {
        continue;
      }
      if (!is_cured(finding, c, extract(pending, is_shown), depth)) continue;
      if (!contains(result.joined, i)) result.joined.push_back(i);
      if (is_better_repro(finding, verdict)) pending.push_back(finding.failure.symptom);
    }
    if (!pending.empty() && !result.lead)
      result.lead = {c, verdict, *verdict.find(pending.front())};
  }

  /// Whether some of the symptoms go away with each of the finding's needs.
  bool is_cured(const Finding& finding, const Case& c, Symptoms symptoms, int depth) {
    for (const Need& need : finding.analysis.needs) {
      if (symptoms.empty() || depth == kMaxDepth || c.expect_error) break;
      if (need.name == "backward" && std::ranges::all_of(symptoms, is_gradient)) continue;
      const std::optional<Case> changed = without(domain, c, need);
      if (!changed) continue;
      Names checks;
      for (const Symptom& symptom : symptoms) checks.push_back(symptom.check);
      const Verdict verdict = run(*changed, checks);
      if (!verdict.extreme.empty() && finding.extreme.empty()) continue;
      const Symptoms left =
          extract(symptoms, [&](const Symptom& s) { return verdict.find(s) != nullptr; });
      if (!left.empty()) follow(*changed, verdict, left, depth + 1);
    }
    return !symptoms.empty();
  }

  static bool is_better_repro(const Finding& finding, const Verdict& verdict) {
    const Failure* failure = verdict.find(finding.failure.symptom);
    return failure != nullptr && !finding.known && finding.shrinks < kMaxShrinksForBetterRepro &&
           finding.failure.excess < kConvincingExcess &&
           failure->excess > 2 * finding.failure.excess;
  }
};

}  // namespace

Triage triage(const Domain& domain, const std::vector<Finding>& findings, const Case& c,
              const Verdict& verdict, const Runner& run) {
  Search search{domain, findings, run, {}};
  Symptoms symptoms = symptoms_of(verdict);
  std::erase_if(symptoms,
                [&](const Symptom& symptom) { return upstream_of(verdict, symptom) != nullptr; });
  search.follow(c, verdict, symptoms, 0);
  return std::move(search.result);
}

}  // namespace kernfuzz
