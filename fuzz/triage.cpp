#include "fuzz/triage.hpp"

#include <algorithm>

#include "properties/examine.hpp"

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

Symptoms root_symptoms(const Verdict& verdict) {
  Symptoms symptoms = symptoms_of(verdict);
  std::erase_if(symptoms,
                [&](const Symptom& symptom) { return upstream_of(verdict, symptom) != nullptr; });
  return symptoms;
}

/// Moves the symptoms that the finding may explain out of `pending`.
Symptoms claimed_by(const Domain& domain, const Finding& finding, const Case& c,
                    Symptoms& pending) {
  const auto is_shown = [&](const Symptom& symptom) { return shows(finding, symptom); };
  // A malformed call has no conditions to try, so its symptom is all that can be compared.
  if (finding.flaky || std::ranges::none_of(pending, is_shown) ||
      (!c.expect_error && !meets(domain, c, finding.analysis.needs))) {
    return {};
  }
  return extract(pending, is_shown);
}

bool cures_trivially(const Need& need, const Symptoms& symptoms) {
  return need.name == "backward" && std::ranges::all_of(symptoms, is_gradient);
}

struct Search {
  const Domain& domain;
  const std::vector<Finding>& findings;
  const Runner& run;
  std::span<const Removal> tried;  ///< On the case that the search starts from.
  Triage result;

  void follow(const Case& c, const Verdict& verdict, Symptoms pending, int depth) {
    for (size_t i = 0; i < findings.size() && !pending.empty(); ++i) {
      const Finding& finding = findings[i];
      const Symptoms claimed = claimed_by(domain, finding, c, pending);
      if (!is_cured(finding, c, claimed, depth)) continue;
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
      if (cures_trivially(need, symptoms)) continue;
      const auto earlier = std::ranges::find(tried, need, &Removal::need);
      if (depth == 0 && earlier != tried.end()) {
        follow_survivors(finding, earlier->changed, earlier->verdict, symptoms, depth);
      } else if (const std::optional<Case> changed = without(domain, c, need)) {
        Checks checks;
        for (const Symptom& symptom : symptoms) checks.push_back(symptom.check);
        follow_survivors(finding, *changed, run(*changed, checks), symptoms, depth);
      }
    }
    return !symptoms.empty();
  }

  /// Moves those that the changed case still has out of `symptoms`, and seeks their cause.
  void follow_survivors(const Finding& finding, const Case& changed, const Verdict& verdict,
                        Symptoms& symptoms, int depth) {
    if (!verdict.extreme.empty() && finding.extreme.empty()) return;
    const Symptoms left =
        extract(symptoms, [&](const Symptom& s) { return verdict.find(s) != nullptr; });
    if (!left.empty()) follow(changed, verdict, left, depth + 1);
  }

  static bool is_better_repro(const Finding& finding, const Verdict& verdict) {
    const Failure* failure = verdict.find(finding.failure.symptom);
    return failure != nullptr && !finding.known && finding.shrinks < kMaxShrinksForBetterRepro &&
           finding.failure.excess < kConvincingExcess &&
           failure->excess > 2 * finding.failure.excess;
  }
};

}  // namespace

std::vector<Removal> first_removals(const Domain& domain, const std::vector<Finding>& findings,
                                    const Case& c, const Verdict& verdict) {
  std::vector<Removal> removals;
  Symptoms pending = root_symptoms(verdict);
  // A removal that is tried in vain would cost these a worker, or the reruns of a property.
  const auto is_costly = [](const Symptom& symptom) {
    return kills_worker(symptom) || symptom.check == Check::validates ||
           contains(rerun_properties(), symptom.check);
  };
  if (std::ranges::any_of(pending, is_costly)) return removals;
  for (const Finding& finding : findings) {
    const Symptoms claimed = claimed_by(domain, finding, c, pending);
    if (claimed.empty()) continue;
    for (const Need& need : finding.analysis.needs) {
      if (cures_trivially(need, claimed) ||
          std::ranges::find(removals, need, &Removal::need) != removals.end())
        continue;
      if (std::optional<Case> changed = without(domain, c, need))
        removals.push_back({need, std::move(*changed)});
    }
  }
  return removals;
}

Triage triage(const Domain& domain, const std::vector<Finding>& findings, const Case& c,
              const Verdict& verdict, const Runner& run, std::span<const Removal> tried) {
  Search search{domain, findings, run, tried, {}};
  search.follow(c, verdict, root_symptoms(verdict), 0);
  return std::move(search.result);
}

}  // namespace kernfuzz
