#include "fuzz/finding.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <tuple>

#include "cases/schema.hpp"
#include "properties/examine.hpp"

namespace kernfuzz {
namespace {

const Need* find_need(const Needs& needs, const Need& wanted) {
  const auto found = std::ranges::find_if(needs, [&](const Need& need) {
    return need.name == wanted.name && need.is_size() == wanted.is_size();
  });
  return found == needs.end() ? nullptr : &*found;
}

/// Whether removing this cures the finding's case, as a need or as the means to one.
bool is_cured_by(const Finding& finding, const Need& need) {
  return find_need(finding.analysis.needs, need) != nullptr ||
         find_need(finding.analysis.means, need) != nullptr;
}

Kind kind_of(const Domain& domain, const Need& need) {
  if (need.is_size()) return Kind::values;
  // A saved finding may need an option of a target that is not at hand.
  const Condition* condition = domain.condition(need.name);
  return condition != nullptr ? condition->kind : Kind::structure;
}

/// A feature that shrinking brings about in passing, such as unequal lengths.
bool is_by_product(const Domain& domain, const Need& need) {
  return kind_of(domain, need) == Kind::feature && domain.condition(need.name)->incidental;
}

/// Such a check reports whichever output differs first, so the output tells little.
bool break_one_property(const Finding& a, const Finding& b) {
  return a.failure.symptom.check == b.failure.symptom.check &&
         contains(rerun_properties(), a.failure.symptom.check);
}

// One cause often shows in both 16-bit dtypes and in both passes, at different sizes.
Needs telling_needs(const Domain& domain, const Finding& finding) {
  Needs needs = finding.analysis.needs;
  std::erase_if(needs, [&](const Need& need) {
    return kind_of(domain, need) == Kind::dtype || need.name == "backward";
  });
  return needs;
}

bool overlap(const Symptoms& a, const Symptoms& b) {
  return std::ranges::any_of(a, [&](const Symptom& symptom) { return contains(b, symptom); });
}

bool are_related(const Finding& a, const Finding& b) {
  return overlap(a.symptoms, b.seen_together) || overlap(b.symptoms, a.seen_together) ||
         a.failure.symptom.output == b.failure.symptom.output || break_one_property(a, b);
}

/// Two faults of one kernel easily share a dtype, a size and a weight, but seldom anything more.
bool is_distinctive(const Domain& domain, const Need& need) {
  const Input* input = find_input(domain.declaration().op, need.name);
  return !need.is_size() && need.name != "16_bit" && !is_by_product(domain, need) &&
         (input == nullptr || input->role != Role::parameter);
}

/// Many failures need some two of something, and which it is depends on the case that was shrunk.
bool is_trifling(const Domain& domain, const Need& need) {
  return need.is_size() ? need.at_least <= 4 : is_by_product(domain, need);
}

/// Whether `special` is a case of `general`: had it come second, it would have joined.
bool covers(const Domain& domain, const Finding& general, const Finding& special) {
  Needs shared = telling_needs(domain, general);
  const bool distinctive =
      std::ranges::any_of(shared, [&](const Need& need) { return is_distinctive(domain, need); });
  if (distinctive)
    std::erase_if(shared, [&](const Need& need) { return is_trifling(domain, need); });
  if (!std::ranges::all_of(shared, [&](const Need& need) { return is_cured_by(special, need); }))
    return false;

  const Symptom& symptom = special.failure.symptom;
  const bool same_symptom =
      overlap(general.symptoms, special.symptoms) || break_one_property(general, special);
  const bool spread = overlap(general.symptoms, special.seen_together);
  Needs extra = telling_needs(domain, special);
  std::erase_if(extra, [&](const Need& need) {
    // An error that spreads to a gradient needs that gradient's tensor, trivially.
    return is_cured_by(general, need) || (spread && "grad_" + need.name == symptom.output);
  });
  if (extra.empty()) return same_symptom || spread || !shared.empty();
  // Values move a least size a little; a much larger one is another cause.
  const bool sizes_agree = std::ranges::all_of(shared, [&](const Need& need) {
    return !need.is_size() ||
           meets(domain, special.smallest, Need{need.name, (need.at_least + 3) / 4});
  });
  // Chance can make a numerical failure seem to need some size or magnitude, but not a mask.
  const auto by_chance = [&](const Need& need) {
    return kind_of(domain, need) == Kind::values || is_trifling(domain, need);
  };
  return sizes_agree &&
         (same_symptom || (spread && distinctive && std::ranges::all_of(extra, by_chance)));
}

auto repro_rank(const Finding& finding) {
  size_t elements = 0;
  for (const auto& [name, tensor] : finding.smallest.tensors) elements += tensor.values.size();
  return std::tuple(finding.cut_short, -info_of(finding.failure.symptom.check).severity,
                    -std::min(finding.failure.excess, kConvincingExcess), elements);
}

void add_symptoms(Symptoms& symptoms, const Symptoms& more) {
  for (const Symptom& symptom : more) {
    if (!contains(symptoms, symptom)) symptoms.push_back(symptom);
  }
}

/// `kept` gives the repro. What it needs and `other` does without was not needed after all.
Finding merged(Finding kept, const Finding& other) {
  Needs& needs = kept.analysis.needs;
  std::erase_if(needs, [&](const Need& need) { return !is_cured_by(other, need); });
  for (Need& need : needs) {
    const Need* same = find_need(other.analysis.needs, need);
    if (same != nullptr) need.at_least = std::min(need.at_least, same->at_least);
  }
  add_symptoms(kept.symptoms, other.symptoms);
  add_symptoms(kept.seen_together, other.seen_together);
  kept.first_case = std::min(kept.first_case, other.first_case);
  if (other.found_at > 0 && (kept.found_at == 0 || other.found_at < kept.found_at))
    kept.found_at = other.found_at;
  kept.failures += other.failures;
  kept.shrinks += other.shrinks;
  kept.established = kept.established || other.established;
  return kept;
}

/// For a symptom with no failure upstream of it. A gradient that is not finite though the forward
/// results are right has a cause in the backward pass, which no forward fault explains.
bool is_beyond(const Finding& finding, const Symptom& symptom) {
  const Symptom& own = finding.failure.symptom;
  return symptom.check == Check::non_finite && is_gradient(symptom) &&
         own.check == Check::non_finite && own.output == "out";
}

/// A race is placed at whichever of its two accesses comes second, and that depends on the case.
bool race_for_one_variable(const Failure& a, const Failure& b) {
  const auto racing_kernel = [](const Failure& failure) {
    const bool is_race = failure.site && failure.site->kind == "race";
    return is_race ? failure.site->kernel.substr(0, failure.site->kernel.find('<')) : "";
  };
  return !racing_kernel(a).empty() && racing_kernel(a) == racing_kernel(b) &&
         a.symptom.output == b.symptom.output;
}

std::optional<Finding> try_to_merge(const Domain& domain, const Finding& old,
                                    const Finding& fresh) {
  if (old.known) return std::nullopt;
  if (old.failure.site && fresh.failure.site && old.failure.symptom != fresh.failure.symptom) {
    if (!race_for_one_variable(old.failure, fresh.failure)) return std::nullopt;
    return repro_rank(old) <= repro_rank(fresh) ? merged(old, fresh) : merged(fresh, old);
  }
  if (old.flaky || fresh.flaky) {
    // Earlier calls explain a failure that does not repeat.
    for (const auto& [kept, other] : {std::pair{&old, &fresh}, {&fresh, &old}}) {
      if (!kept->flaky && kept->failure.symptom.check == Check::history_independence)
        return merged(*kept, *other);
    }
    const bool same = old.flaky == fresh.flaky && old.failure.symptom == fresh.failure.symptom;
    return same ? std::optional(merged(old, fresh)) : std::nullopt;
  }
  if (!are_related(old, fresh) || is_beyond(old, fresh.failure.symptom) ||
      is_beyond(fresh, old.failure.symptom)) {
    return std::nullopt;
  }
  const bool old_covers = covers(domain, old, fresh);
  const bool fresh_covers = covers(domain, fresh, old);
  if (!old_covers && !fresh_covers) return std::nullopt;
  const bool keep_old = old_covers && (!fresh_covers || repro_rank(old) <= repro_rank(fresh));
  return keep_old ? merged(old, fresh) : merged(fresh, old);
}

}  // namespace

bool kills_worker(const Symptom& symptom) { return kills_worker(symptom.check); }

bool is_gradient(const Symptom& symptom) { return symptom.output.starts_with("grad_"); }

bool shows(const Finding& finding, const Symptom& symptom) {
  if (!finding.known && is_beyond(finding, symptom)) return false;
  return std::ranges::any_of(finding.symptoms, [&](const Symptom& own) {
    return own == symptom ||
           (finding.known && own.kind.empty() && family_of(own.check) == family_of(symptom.check) &&
            fnmatch(own.output.c_str(), symptom.output.c_str(), 0) == 0);
  });
}

const Failure* upstream_of(const Verdict& verdict, const Symptom& symptom) {
  if (verdict.failures.empty()) return nullptr;
  const Failure& first = verdict.failures.front();
  if (contains(rerun_properties(), first.symptom.check)) return nullptr;  // each is of another run
  const bool forward = first.symptom.output == "out" || first.symptom.output == "lse";
  return forward && first.symptom.output != symptom.output ? &first : nullptr;
}

Symptoms symptoms_of(const Verdict& verdict) {
  Symptoms symptoms;
  for (const Failure& failure : verdict.failures) symptoms.push_back(failure.symptom);
  return symptoms;
}

void add_finding(const Domain& domain, std::vector<Finding>& findings, Finding finding) {
  // A merge can widen a finding, which may then cover one that it did not before.
  for (auto old = findings.begin(); old != findings.end();) {
    if (std::optional<Finding> both = try_to_merge(domain, *old, finding)) {
      finding = std::move(*both);
      findings.erase(old);
      old = findings.begin();
    } else {
      ++old;
    }
  }
  findings.push_back(std::move(finding));
}

bool share_a_distinctive_need(const Domain& domain, const Finding& a, const Finding& b) {
  return std::ranges::any_of(telling_needs(domain, a), [&](const Need& need) {
    return is_distinctive(domain, need) && is_cured_by(b, need);
  });
}

std::optional<Needs> needs_lost_by_chance(const Domain& domain, const Finding& old,
                                          const Finding& fresh) {
  const auto size_in_fresh = [&](const Need& need) {
    const Need* same = find_need(fresh.analysis.needs, need);
    if (same == nullptr) same = find_need(fresh.analysis.means, need);
    return same != nullptr ? same->at_least : 0;
  };
  const auto is_near = [&](const Need& need) {
    return need.is_size() && 4 * size_in_fresh(need) >= need.at_least;
  };
  const bool anchored = share_a_distinctive_need(domain, old, fresh);
  // A sum in 16 bits goes wrong at a length that depends on its terms and its dtype.
  const bool narrow_sum = is_cured_by(old, {"16_bit"}) && is_cured_by(fresh, {"16_bit"}) &&
                          std::ranges::any_of(old.analysis.needs, is_near);
  Needs lost;
  for (const Need& need : old.analysis.needs) {
    if (is_cured_by(fresh, need) && size_in_fresh(need) >= need.at_least) continue;
    const Kind kind = kind_of(domain, need);
    const bool by_chance =
        is_trifling(domain, need) ||
        (need.is_size() ? is_near(need) : kind == Kind::values || kind == Kind::dtype);
    if (!by_chance || !(anchored || narrow_sum)) return std::nullopt;
    lost.push_back(need);
  }
  return lost;
}

bool is_worse(const Finding& a, const Finding& b) {
  const auto rank = [](const Finding& f) {
    return std::tuple(!f.extreme.empty(), -info_of(f.failure.symptom.check).severity,
                      -f.failure.excess);
  };
  return rank(a) < rank(b);
}

}  // namespace kernfuzz
