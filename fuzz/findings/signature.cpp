#include "fuzz/findings/signature.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

// Many failures need a few of something, and which it is depends on the case that was shrunk.
constexpr int64_t kSmallSize = 4;
// Values move a least size by about this factor.
constexpr int64_t kSizeSpread = 4;

/// How much a need says about a fault.
enum class Weight : uint8_t {
  none,         ///< A small size, the pass, an exact dtype, or a by-product of shrinking.
  of_degree,    ///< A magnitude. One fault shows under several, and one can cure by chance.
  size,         ///< More than a few.
  commonplace,  ///< 16 bits, or a weight or bias.
  distinctive,
};

Weight weight_of(const Domain& domain, const Need& need) {
  if (need.is_size()) return need.at_least <= kSmallSize ? Weight::none : Weight::size;
  // A saved finding may need an option of a target that is not at hand.
  const Condition* condition = domain.condition(need.name);
  const Kind kind = condition != nullptr ? condition->kind : Kind::structure;
  if (need.name == "backward" || kind == Kind::dtype ||
      (kind == Kind::feature && condition->incidental))
    return Weight::none;
  if (kind == Kind::values) return Weight::of_degree;
  const Input* input = find_input(domain.declaration().op, need.name);
  return need.name == "16_bit" || (input != nullptr && input->role == Role::parameter)
             ? Weight::commonplace
             : Weight::distinctive;
}

Names needs_from(const Domain& domain, const Signature& signature, Weight least) {
  Names names;
  for (const Need& need : signature.analysis.needs) {
    if (weight_of(domain, need) >= least) names.push_back(need.name);
  }
  std::ranges::sort(names);
  return names;
}

bool marks_out(const Domain& domain, const Need& need) {
  const Weight weight = weight_of(domain, need);
  return weight == Weight::distinctive || weight == Weight::of_degree;
}

/// Whether one thing that marks a fault out cures both.
bool are_anchored(const Domain& domain, const Signature& a, const Signature& b) {
  const auto anchors = [&](const Signature& own, const Signature& other) {
    return std::ranges::any_of(own.analysis.needs, [&](const Need& need) {
      return marks_out(domain, need) && find_cure(other, need) != nullptr;
    });
  };
  return anchors(a, b) || anchors(b, a);
}

bool is_forward(const Symptom& symptom) {
  return is_of_values(symptom.check) && !is_gradient(symptom);
}

/// Whether it is of a gradient, and the fault is of the forward pass.
bool is_in_later_pass(const Signature& signature, const Symptom& symptom) {
  return is_forward(signature.symptoms.front()) && is_of_values(symptom.check) &&
         !is_forward(symptom);
}

/// A forward fault lists the gradients that it spreads to. An error can be too small to see in
/// `out`, and plain in a gradient. A NaN cannot, so where `out` has none it has another cause.
bool is_beyond(const Signature& signature, const Symptom& symptom) {
  return is_in_later_pass(signature, symptom) && family_of(symptom.check) != Check::mismatch;
}

enum class Link : uint8_t { none, related, same };

Link link_between(const Signature& general, const Signature& special, bool anchored) {
  const Symptom& own = general.symptoms.front();
  const Symptom& other = special.symptoms.front();
  if (own.effect != other.effect) return Link::none;
  // Earlier calls explain a wrong result that does not repeat.
  if (special.flaky && !general.flaky)
    return own.check == Check::history_independence && !kills_worker(other.check) ? Link::same
                                                                                  : Link::none;
  if (general.flaky != special.flaky) return Link::none;
  const bool one_check = family_of(own.check) == family_of(other.check);
  if (is_beyond(general, other)) return Link::none;
  if (lists(general, other)) return Link::same;
  if (is_in_later_pass(general, other))
    return lists(special, own) || (one_check && anchored) ? Link::related : Link::none;
  if (is_in_later_pass(special, own)) return Link::none;
  // A property reports whichever output differs first.
  const bool one_property = one_check && info_of(own.check).evidence == Evidence::rerun &&
                            own.check != Check::validates && own.place == other.place;
  if (one_property) return Link::same;
  const bool sisters =
      one_check && is_gradient(own) && is_gradient(other) && is_of_values(own.check) && anchored;
  return sisters || lists(special, own) ? Link::related : Link::none;
}

/// Empty if `special` lacks a need of `general` that chance does not decide.
std::optional<Waived> waived_needs(const Domain& domain, const Signature& general,
                                   const Signature& special, bool anchored) {
  // Rounding to 16 bits goes wrong at sizes and in dtypes that depend on the values.
  const bool is_alike = anchored || (find_cure(general, {"16_bit"}) != nullptr &&
                                     find_cure(special, {"16_bit"}) != nullptr);
  Waived waived;
  for (const Need& need : general.analysis.needs) {
    const Need* own = find_cure(special, need);
    if (need.name == "backward" || (own != nullptr && own->at_least >= need.at_least)) continue;
    const Weight weight = weight_of(domain, need);
    const bool is_close = own != nullptr && kSizeSpread * own->at_least >= need.at_least;
    const bool by_chance =
        weight == Weight::of_degree ? anchored : is_alike && (is_close || weight == Weight::none);
    if (!by_chance) return std::nullopt;
    waived.push_back(need);
  }
  return waived;
}

}  // namespace

const Need* find_cure(const Signature& signature, const Need& need) {
  for (const Needs* needs : {&signature.analysis.needs, &signature.analysis.means}) {
    for (const Need& own : *needs) {
      if (own.name == need.name && own.is_size() == need.is_size()) return &own;
    }
  }
  return nullptr;
}

bool lists(const Signature& signature, const Symptom& symptom) {
  return std::ranges::any_of(signature.symptoms, [&](Symptom own) {
    if (fnmatch(own.output.c_str(), symptom.output.c_str(), 0) == 0) own.output = symptom.output;
    return own == symptom;
  });
}

bool may_explain(const Domain& domain, const Signature& signature, const Case& c,
                 const Failure& failure) {
  // A malformed call has no conditions to try, so its symptom is all that can be compared.
  return lists(signature, failure.symptom) && !is_beyond(signature, failure.symptom) &&
         failure.error >= signature.least_error &&
         (c.expect_error || meets(domain, c, signature.analysis.needs));
}

std::optional<Waived> as_case_of(const Domain& domain, const Signature& general,
                                 const Signature& special) {
  if ((general.least_error > 0) != (special.least_error > 0)) return std::nullopt;
  const bool anchored = are_anchored(domain, general, special);
  const Link link = link_between(general, special, anchored);
  if (link == Link::none) return std::nullopt;
  // One that was too rare to shrink has no needs to compare.
  if (special.flaky && (!general.flaky || general.analysis.needs.empty())) return Waived{};
  std::optional<Waived> waived = waived_needs(domain, general, special, anchored);
  const auto is_slight = [&](const Need& need) {
    return anchored && weight_of(domain, need) == Weight::none;
  };
  if (!waived || (link == Link::same && std::ranges::all_of(*waived, is_slight))) return waived;
  const auto is_by_chance = [&](const Need& need) {
    const Weight weight = weight_of(domain, need);
    // An error that spreads to a gradient needs that gradient's tensor, trivially.
    return find_cure(general, need) != nullptr || weight == Weight::none ||
           "grad_" + need.name == special.symptoms.front().output ||
           (anchored &&
            (weight == Weight::of_degree || (weight == Weight::size && link == Link::same)));
  };
  return std::ranges::all_of(special.analysis.needs, is_by_chance) ? waived : std::nullopt;
}

std::optional<Waived> as_one_device_fault(const Domain& domain, const Signature& a,
                                          const Signature& b) {
  const Symptom& symptom = a.symptoms.front();
  if (symptom.kernel.empty() || symptom.kind == kUninitialised || a.flaky || b.flaky ||
      symptom != b.symptoms.front())
    return std::nullopt;
  Waived waived;
  Signature common;
  for (const Need& need : a.analysis.needs) {
    const Need* other = find_cure(b, need);
    if (other == nullptr || other->at_least < need.at_least) waived.push_back(need);
    if (other != nullptr)
      common.analysis.needs.push_back(other->at_least < need.at_least ? *other : need);
  }
  // Then only sizes and dtypes differ, and those are what a launcher picks kernels by.
  const auto keeps_distinctive_needs = [&](const Signature& own) {
    return std::ranges::all_of(own.analysis.needs, [&](const Need& need) {
      return !marks_out(domain, need) || find_cure(common, need) != nullptr;
    });
  };
  const bool are_alike = keeps_distinctive_needs(a) && keeps_distinctive_needs(b);
  const bool is_race = symptom.kind == "race";
  if ((are_alike || is_race) && says_enough(domain, common)) return waived;
  // These are one fault too, but what they share would explain any later fault at that place. So
  // each signature keeps its needs. An access that assumes alignment is one fault, whether a stride
  // or an offset breaks it.
  const bool is_one = (is_race && are_alike) || symptom.kind == "misaligned";
  return is_one ? std::optional(Waived{}) : std::nullopt;
}

Needs notable_needs(const Domain& domain, const Signature& signature) {
  Needs needs = signature.analysis.needs;
  std::erase_if(needs, [&](const Need& need) { return weight_of(domain, need) == Weight::none; });
  return needs;
}

Names firm_needs(const Domain& domain, const Signature& signature) {
  return needs_from(domain, signature, Weight::commonplace);
}

Names distinctive_needs(const Domain& domain, const Signature& signature) {
  return needs_from(domain, signature, Weight::distinctive);
}

bool meets_firm_needs(const Domain& domain, const Case& c, const Signature& signature) {
  return std::ranges::all_of(signature.analysis.needs, [&](const Need& need) {
    return weight_of(domain, need) == Weight::none || meets(domain, c, need);
  });
}

bool is_distinctive(const Domain& domain, const Signature& signature) {
  return are_anchored(domain, signature, signature);
}

bool says_enough(const Domain& domain, const Signature& signature) {
  return std::ranges::any_of(signature.analysis.needs, [&](const Need& need) {
    return weight_of(domain, need) != Weight::none && need.name != "16_bit";
  });
}

bool is_of_degree(const Domain& domain, const Need& need) {
  return weight_of(domain, need) == Weight::of_degree;
}

}  // namespace kernfuzz
