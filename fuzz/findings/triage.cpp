#include "fuzz/findings/triage.hpp"

#include <algorithm>

#include "fuzz/findings/growth.hpp"

namespace kernfuzz {
namespace {

// Removing one finding's need can bring back another's, so the search needs an end.
constexpr int kMaxDepth = 6;
constexpr int kMaxShrinksForBetterRepro = 4;
constexpr int kRunsToCallItSteady = 4;

/// Moves the symptoms for which `test` is true out of `symptoms`.
template <typename Test>
Symptoms extract(Symptoms& symptoms, Test test) {
  Symptoms taken;
  std::ranges::copy_if(symptoms, std::back_inserter(taken), test);
  std::erase_if(symptoms, test);
  return taken;
}

/// Those that need a cause of their own.
Symptoms root_symptoms(const Verdict& verdict) {
  Symptoms symptoms = verdict.symptoms();
  std::erase_if(symptoms, [&](const Symptom& symptom) {
    return symptom.effect == Effect::moved || verdict.upstream_of(symptom) != nullptr;
  });
  return symptoms;
}

bool cures_trivially(const Need& need, const Symptoms& symptoms) {
  return need.name == "backward" && std::ranges::all_of(symptoms, is_gradient);
}

using OnRemoval = std::function<void(const Removal&, const Symptoms& survivors)>;

/// Removes each need in turn, and returns the symptoms that went away every time.
Symptoms remove_needs(const Tester& tester, const Signature& signature, const Case& c,
                      Symptoms symptoms, std::span<const Removal> tried,
                      const OnRemoval& on_removal) {
  const Domain& domain = tester.domain_of(signature.symptoms.front());
  for (const Need& need : signature.analysis.needs) {
    if (symptoms.empty() || c.expect_error) break;
    if (cures_trivially(need, symptoms) || !meets(domain, c, need)) continue;
    const auto earlier = std::ranges::find(tried, need, &Removal::need);
    Removal fresh{need};
    if (earlier == tried.end()) {
      std::optional<Case> changed = without(domain, c, need);
      if (!changed) continue;
      fresh.changed = std::move(*changed);
      Checks properties;
      for (const Symptom& symptom : symptoms) properties.push_back(symptom.properties().front());
      fresh.verdict = symptoms.front().check == Check::timeout
                          ? tester.look_for(symptoms.front(), fresh.changed)
                          : tester.run(fresh.changed, properties);
    }
    const Removal& removal = earlier == tried.end() ? fresh : *earlier;
    if (!removal.verdict.extreme.empty()) continue;
    on_removal(removal, extract(symptoms, [&](const Symptom& symptom) {
                 const Failure* failure = removal.verdict.find(symptom);
                 return failure != nullptr && failure->error >= signature.least_error;
               }));
  }
  return symptoms;
}

class Search {
 public:
  Search(const Tester& tester, std::span<const Finding> findings, std::span<const Removal> tried)
      : tester_(tester), findings_(findings), tried_(tried) {}

  Triage run(const Case& c, const Verdict& verdict, const Symptoms& pending) && {
    seen_ = verdict.symptoms();
    follow(c, verdict, pending, 0);
    return std::move(result_);
  }

 private:
  void follow(const Case& c, const Verdict& verdict, Symptoms pending, int depth) {
    std::vector<std::pair<Symptom, FailingCase>> too_large;
    for (size_t i = 0; i < findings_.size() && !pending.empty(); ++i) {
      const Finding& finding = findings_[i];
      for (const Signature* signature : finding.signatures()) {
        const Symptoms claimed = extract(pending, [&](const Symptom& symptom) {
          if (!may_explain(tester_.domain_of(symptom), *signature, c, *verdict.find(symptom)) ||
              (signature->flaky && is_steady(c, symptom)))
            return false;
          std::optional<FailingCase> larger =
              beyond_behaviour(tester_, finding, c, verdict, symptom);
          if (larger) too_large.emplace_back(symptom, std::move(*larger));
          return !larger;
        });
        if (claimed.empty() || !is_cured(*signature, c, claimed, depth)) continue;
        if (!contains(result_.joined, i)) result_.joined.push_back(i);
        if (is_better_repro(finding, verdict))
          add_failing_case({c, verdict, *verdict.find(finding.failure.symptom)});
      }
    }
    for (const Symptom& symptom : pending) {
      const auto larger =
          std::ranges::find(too_large, symptom, &std::pair<Symptom, FailingCase>::first);
      add_failing_case(larger != too_large.end() ? larger->second
                                                 : FailingCase{c, verdict, *verdict.find(symptom)});
    }
  }

  bool is_steady(const Case& c, const Symptom& symptom) const {
    for (int run = 0; run < kRunsToCallItSteady; ++run) {
      if (tester_.look_for(symptom, c).find(symptom) == nullptr) return false;
    }
    return true;
  }

  /// Whether some of the symptoms go away with each need. The cause of the others is sought too,
  /// and that of any which a removal brings out.
  bool is_cured(const Signature& signature, const Case& c, const Symptoms& symptoms, int depth) {
    if (depth == kMaxDepth || signature.flaky) return true;
    const auto follow_up = [&](const Removal& removal, Symptoms pending) {
      for (const Symptom& symptom : root_symptoms(removal.verdict)) {
        // Of a comparison, it would take more runs to tell whether a patch is to blame.
        if (contains(seen_, symptom) || symptom.effect != Effect::none) continue;
        seen_.push_back(symptom);
        pending.push_back(symptom);
      }
      if (!pending.empty()) follow(removal.changed, removal.verdict, pending, depth + 1);
    };
    return !remove_needs(tester_, signature, c, symptoms, depth == 0 ? tried_ : tried_.first(0),
                         follow_up)
                .empty();
  }

  void add_failing_case(FailingCase failing) {
    const auto is_alike = [&](const FailingCase& old) {
      return old.failure.symptom == failing.failure.symptom;
    };
    if (std::ranges::none_of(result_.unexplained, is_alike))
      result_.unexplained.push_back(std::move(failing));
  }

  static bool is_better_repro(const Finding& finding, const Verdict& verdict) {
    const Failure* failure = verdict.find(finding.failure.symptom);
    return failure != nullptr && !finding.known && !finding.has_grown() &&
           finding.shrinks < kMaxShrinksForBetterRepro &&
           finding.failure.excess < kConvincingExcess &&
           failure->excess > 2 * finding.failure.excess;
  }

  const Tester& tester_;
  std::span<const Finding> findings_;
  std::span<const Removal> tried_;  ///< On the case that the search starts from.
  Symptoms seen_;
  Triage result_;
};

}  // namespace

std::vector<Removal> first_removals(const Domain& domain, std::span<const Finding> findings,
                                    const Case& c, const Verdict& verdict) {
  std::vector<Removal> removals;
  Symptoms pending = root_symptoms(verdict);
  // A removal that is tried in vain would cost these a worker, or the reruns of a property.
  const auto is_cheap = [](const Symptom& symptom) { return is_of_values(symptom.check); };
  if (!std::ranges::all_of(pending, is_cheap)) return removals;
  for (const Finding& finding : findings) {
    const Symptoms claimed = extract(pending, [&](const Symptom& symptom) {
      return !finding.flaky && may_explain(domain, finding, c, *verdict.find(symptom));
    });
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

Triage triage(const Tester& tester, std::span<const Finding> findings, const Case& c,
              const Verdict& verdict, std::span<const Removal> tried) {
  if (verdict.failures.empty()) return {};
  return Search(tester, findings, tried).run(c, verdict, root_symptoms(verdict));
}

Triage triage(const Tester& tester, std::span<const Finding> findings, const FailingCase& failing) {
  const Failure* upstream = failing.verdict.upstream_of(failing.failure.symptom);
  return Search(tester, findings, {})
      .run(failing.c, failing.verdict,
           {(upstream != nullptr ? *upstream : failing.failure).symptom});
}

Symptoms cured_symptoms(const Tester& tester, const Signature& signature, const Case& c,
                        Symptoms symptoms) {
  return remove_needs(tester, signature, c, std::move(symptoms), {},
                      [](const Removal&, const Symptoms&) {});
}

}  // namespace kernfuzz
