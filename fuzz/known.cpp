#include "fuzz/known.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "cases/error.hpp"
#include "cases/schema.hpp"

namespace kernfuzz {
namespace {

// A race does not show on every run.
constexpr int kRunsToCallItFixed = 20;

bool concerns(const KnownEntry& entry, const Target& target) {
  return entry.content.op == target.domain.declaration().op &&
         names_target(entry.target, target.label);
}

Names measures_of(const Case& c) {
  Names names(schema_of(c.op).axis_names.begin(), schema_of(c.op).axis_names.end());
  for (const Axis& axis : c.expect_error ? std::vector<Axis>{} : axes_of(c)) {
    if (!contains(names, axis.measure())) names.emplace_back(axis.measure());
  }
  return names;
}

Finding finding_of(const KnownEntry& entry, const Verdict& verdict) {
  const Failure* failure =
      verdict.find_saved(name_of(entry.symptoms.front().check), entry.symptoms.front().output);
  Finding finding{entry.content,
                  failure != nullptr ? *failure
                                     : Failure{entry.symptoms.front(),
                                               "its case did not fail in this way this time"},
                  entry.symptoms, verdict.extreme};
  // Lines move, so an entry's place is wherever its case fails today.
  if (failure != nullptr && failure->site) finding.symptoms.front() = failure->symptom;
  finding.analysis.needs = entry.needs;
  finding.known = entry.reason;
  finding.path = entry.path;
  return finding;
}

bool are_sister_gradients(const Symptom& a, const Symptom& b) {
  return is_gradient(a) && is_gradient(b) && Symptom{a.check, ""} == Symptom{b.check, ""};
}

// An entry lists only the narrowest of the conditions that cure it, and another repro of its fault
// may need a broader one.
Finding with_shared_cures(const Domain& domain, Finding known, const Finding& fresh,
                          const Runner& run) {
  const Symptom& symptom = known.failure.symptom;
  for (const Need& need : fresh.analysis.needs) {
    if (need.is_size() || domain.condition(need.name)->kind != Kind::values ||
        contains(known.analysis.needs, need) || !meets(domain, known.smallest, need))
      continue;
    const std::optional<Case> changed = without(domain, known.smallest, need);
    if (!changed) continue;
    const Verdict verdict = run(*changed, symptom.properties());
    if (verdict.refusal.empty() && verdict.find(symptom) == nullptr)
      known.analysis.needs.push_back(need);
  }
  return known;
}

bool is_variant(const Domain& domain, const Finding& known, const Finding& fresh,
                const Runner& run) {
  const Symptom& symptom = fresh.failure.symptom;
  const bool sister = are_sister_gradients(known.failure.symptom, symptom) &&
                      share_a_distinctive_need(domain, known, fresh);
  if (!shows(known, symptom) && !sister) return false;
  std::optional<Needs> lost = needs_lost_by_chance(domain, known, fresh);
  if (known.smallest.expect_error) return lost.has_value();
  if (!lost)
    lost = needs_lost_by_chance(domain, with_shared_cures(domain, known, fresh, run), fresh);
  return lost && std::ranges::none_of(*lost, [&](const Need& need) {
           const std::optional<Case> changed = without(domain, known.smallest, need);
           return changed && run(*changed, symptom.properties()).find(symptom) != nullptr;
         });
}

}  // namespace

void check_known_list(const KnownList& list, const Target& target) {
  for (const KnownEntry& entry : list) {
    if (!concerns(entry, target)) continue;
    for (const Need& need : entry.needs) {
      Names names = measures_of(entry.content);
      if (!need.is_size()) {
        names.clear();
        for (const Condition& condition : target.domain.conditions())
          names.push_back(condition.name);
      }
      if (contains(names, need.name)) continue;
      reject(entry.place + ".needs", "{} has no {} \"{}\"; it has {}", target.label,
             need.is_size() ? "size" : "condition", need.name, fmt::join(names, ", "));
    }
  }
}

KnownReview review_known(const KnownList& list, const Target& target, const Runner& run) {
  KnownReview review;
  for (const KnownEntry& entry : list) {
    if (!concerns(entry, target)) continue;
    Verdict verdict;
    for (int i = 0; i < kRunsToCallItFixed && verdict.failures.empty(); ++i)
      verdict = run(entry.content, {entry.symptoms.front().check});
    if (verdict.failures.empty() && !entry.flaky) {
      review.fixed.push_back({entry.symptoms.front(), entry.reason, entry.path});
    } else {
      review.standing.push_back(finding_of(entry, verdict));
      review.verdicts.push_back(std::move(verdict));
    }
  }
  return review;
}

bool resembles_known(std::span<const Finding> standing, const Symptom& symptom) {
  return std::ranges::any_of(standing, [&](const Finding& known) {
    return shows(known, symptom) || are_sister_gradients(known.failure.symptom, symptom);
  });
}

std::optional<size_t> find_known(const Domain& domain, std::span<const Finding> standing,
                                 const Finding& fresh, const Runner& run) {
  for (size_t i = 0; i < standing.size(); ++i) {
    if (is_variant(domain, standing[i], fresh, run)) return i;
  }
  return std::nullopt;
}

}  // namespace kernfuzz
