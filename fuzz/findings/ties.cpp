#include "fuzz/findings/ties.hpp"

#include <algorithm>
#include <utility>

#include "fuzz/explain/lab.hpp"
#include "fuzz/findings/triage.hpp"
#include "properties/check/variants.hpp"
#include "properties/generate/perturb.hpp"

namespace kernfuzz {
namespace {

constexpr int kReroundings = 12;

/// In each other dtype, and with each tensor a little off.
std::vector<Case> other_roundings(const Domain& domain, const Case& c) {
  std::vector<Case> cases;
  for (const DType dtype : domain.declaration().dtypes) {
    if (dtype != c.dtype) change_dtype(cases.emplace_back(c), dtype);
  }
  Draw draw{rc::Random(0)};
  for (int i = 0; i < kReroundings; ++i) cases.push_back(rerounded(c, draw));
  std::erase_if(cases, [&](const Case& other) { return other == c || !domain.admits(other); });
  return cases;
}

bool can_be_tied(const Symptom& main, const Symptom& other) {
  return is_of_values(main.check) && is_of_values(other.check) && main.effect == other.effect &&
         main != other;
}

/// A kernel that gives weight to a hidden value is also wrong when that value is an ordinary one.
/// It is the same fault if the error grows with the value.
Symptoms wrong_through_hidden_values(const Tester& tester, const Finding& finding) {
  const Case plain = with_plain_values(finding.smallest, 1);
  const std::optional<Case> spoiled = with_hidden_values_spoiled(plain, false);
  if (!spoiled) return {};
  const Verdict larger = tester.run(*spoiled, {});
  Symptoms tied;
  for (const Failure& failure : tester.run(plain, {}).failures) {
    const Failure* other = larger.find(failure.symptom);
    if (other != nullptr && other->error > 16 * failure.error) tied.push_back(failure.symptom);
  }
  return tied;
}

/// A NaN that was read from memory outside the tensors is a wrong number when that holds a number.
Symptoms wrong_with_other_poison(const Tester& tester, const Finding& finding) {
  const Symptom& main = finding.failure.symptom;
  Symptoms tied = tester.run(finding.smallest, {Check::buffer_independence}).with_other_poison;
  for (Symptom& symptom : tied) symptom.effect = main.effect;
  if (contains(tied, main)) return {};
  std::erase_if(tied, [&](const Symptom& symptom) { return symptom.output != main.output; });
  return tied;
}

/// A race lets a thread read what is not yet written. A result that is wrong in another way with
/// the other poison is that race's doing; any other may have a cause of its own.
Symptoms wrong_through_a_race(const Tester& tester, const Finding& finding) {
  const Verdict verdict = tester.run(finding.smallest, {Check::buffer_independence});
  if (verdict.with_other_poison.empty()) return {};
  Symptoms tied = verdict.symptoms();
  std::erase_if(tied, [&](Symptom symptom) {
    const Effect effect = std::exchange(symptom.effect, Effect::none);
    return !is_of_values(symptom.check) || effect != finding.failure.symptom.effect ||
           contains(verdict.with_other_poison, symptom);
  });
  return tied;
}

/// A kernel that works in place on an input goes on to read what it wrote there.
Symptoms wrong_through_an_input(const Tester& tester, const Finding& finding,
                                const Verdict& verdict) {
  Symptoms wrong = verdict.symptoms();
  std::erase_if(wrong, [&](const Symptom& symptom) {
    return symptom.check != Check::mismatch || symptom.effect != finding.failure.symptom.effect;
  });
  return finding.analysis.needs.empty() ? Symptoms{}
                                        : cured_symptoms(tester, finding, finding.smallest, wrong);
}

}  // namespace

Symptoms tied_symptoms(const Tester& tester, const Finding& finding, const Verdict& verdict) {
  const Symptom& main = finding.failure.symptom;
  if (main.check == Check::no_influence) return wrong_through_hidden_values(tester, finding);
  if (main.check == Check::race) return wrong_through_a_race(tester, finding);
  if (main.check == Check::input_modified) return wrong_through_an_input(tester, finding, verdict);
  if (!is_of_values(main.check)) return {};
  Symptoms tied;
  if (main.check == Check::non_finite) tied = wrong_with_other_poison(tester, finding);
  const auto add_cured = [&](const Case& c, Symptoms candidates) {
    std::erase_if(candidates, [&](const Symptom& symptom) {
      return !can_be_tied(main, symptom) || contains(tied, symptom);
    });
    for (const Symptom& symptom : cured_symptoms(tester, finding, c, candidates))
      tied.push_back(symptom);
  };
  for (const Symptom& symptom : verdict.symptoms()) {
    if (leads_to(main, symptom)) tied.push_back(symptom);
  }
  add_cured(finding.smallest, verdict.symptoms());
  if (cost_of(finding.smallest, verdict) > kRestartCost) return tied;
  if (is_gradient(main) && main.check == Check::mismatch) {
    // Shrinking may have left values on which a forward fault shows only in a gradient.
    const Verdict plain = tester.run(with_plain_values(finding.smallest, 1), {});
    const Failure* upstream = plain.find(main) != nullptr ? plain.upstream_of(main) : nullptr;
    if (upstream != nullptr && !contains(tied, upstream->symptom))
      tied.push_back(upstream->symptom);
  }
  for (const Case& other : other_roundings(tester.domain_of(main), finding.smallest)) {
    const Verdict seen = tester.run(other, {});
    if (seen.find(main) != nullptr || !seen.extreme.empty()) continue;
    Symptoms instead = seen.symptoms();
    std::erase_if(instead, [&](const Symptom& symptom) {
      return symptom.output != main.output || verdict.find(symptom) != nullptr;
    });
    add_cured(other, instead);
  }
  return tied;
}

}  // namespace kernfuzz
