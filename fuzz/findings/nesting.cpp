#include "fuzz/findings/nesting.hpp"

#include <algorithm>
#include <utility>

#include "core/base/lists.hpp"
#include "properties/check/variants.hpp"

namespace kernfuzz {
namespace {

/// About a second.
constexpr int64_t kCostliestExperiment = 30'000'000;
constexpr double kBeyondRounding = 1.0 / 8;

bool stands_alone(const Finding& finding) {
  // Where the lesser errors are a good part of the result too, their size tells no faults apart.
  const bool is_worse = finding.least_error > 0 && finding.least_error < 1;
  return finding.known || finding.has_grown() || is_worse || finding.needs_assumed ||
         finding.repro().expect_error;
}

/// What else goes wrong where a finding does.
struct Company {
  Symptoms on_shrunk_case;
  Symptoms with_plain_values;  ///< In the shrunk case.
  Symptoms on_original;
};

Company company_of(const Tester& tester, const Finding& finding, const Checks& properties,
                   const std::function<bool()>& stop) {
  // A call that is lost shows nothing else.
  if (kills_worker(finding.failure.symptom.check)) return {};
  const auto symptoms_on = [&](const Case& c) {
    return stop() || cost_of(c, {}) > kCostliestExperiment ? Symptoms{}
                                                           : tester.run(c, properties).symptoms();
  };
  return {symptoms_on(finding.smallest), symptoms_on(with_plain_values(finding.smallest, 1)),
          finding.original ? symptoms_on(*finding.original) : Symptoms{}};
}

bool shows_any(const Finding& finding, const Symptoms& seen) {
  return std::ranges::any_of(seen, [&](const Symptom& symptom) { return lists(finding, symptom); });
}

/// Whether it fails so many of the cases with its needs that nothing there can be seen apart from
/// it.
bool is_pervasive(const Finding& finding) {
  return finding.behaviour &&
         std::ranges::any_of(finding.behaviour->symptoms, [&](const SymptomBehaviour& symptom) {
           return 4 * symptom.failed > 3 * finding.behaviour->cases;
         });
}

/// Where a stray access lands, and so how it shows and from which size on, is chance.
bool strays(const Finding& finding) {
  const Check check = finding.failure.symptom.check;
  return check == Check::crash || check == Check::out_of_bounds;
}

bool reads_unwritten_memory(const Finding& finding) {
  return finding.explanation.cause == "uninitialised";
}

struct Studied {
  const Finding& finding;
  Company company;
  Names marks;  ///< Its distinctive needs.

  const Symptom& symptom() const { return finding.failure.symptom; }
  const std::string& cause() const { return finding.explanation.cause; }
};

/// A NaN that comes with any values, and not from a buffer's poison, does not account for a wrong
/// number beside it in the same tensor.
bool is_number_beside_nan(const Studied& number, const Studied& nan) {
  return !number.finding.flaky && !nan.finding.flaky && number.symptom().check == Check::mismatch &&
         nan.symptom().check == Check::non_finite &&
         number.symptom().output == nan.symptom().output &&
         contains(number.company.on_shrunk_case, nan.symptom()) &&
         contains(nan.company.with_plain_values, nan.symptom()) &&
         !reads_unwritten_memory(nan.finding) &&
         (nan.cause().empty() || nan.cause() != number.cause());
}

/// Whether each needs a fix of its own: at another place in device code, or for another input.
bool are_apart(const Studied& a, const Studied& b) {
  const auto is_pinned = [](const Symptom& symptom) {
    return !symptom.kernel.empty() || symptom.check == Check::input_modified;
  };
  return (is_pinned(a.symptom()) && is_pinned(b.symptom()) && a.symptom() != b.symptom()) ||
         is_number_beside_nan(a, b) || is_number_beside_nan(b, a);
}

/// Where one of the two goes astray in memory, any symptom may follow, and a cause says little.
bool shares_a_stray_access(const Studied& inner, const Studied& outer, bool has_its_firm_needs) {
  if (strays(outer.finding) && (has_its_firm_needs || inner.finding.flaky)) return true;
  if (reads_unwritten_memory(outer.finding)) {
    // What such memory holds is a NaN in one dtype or layout, and a stale number in another.
    const auto is_in_its_output = [&](const Symptom& symptom) {
      return symptom.output == inner.symptom().output;
    };
    const bool may_follow =
        strays(inner.finding) || std::ranges::any_of(outer.finding.symptoms, is_in_its_output);
    if (inner.finding.flaky || (has_its_firm_needs && may_follow)) return true;
  }
  return strays(inner.finding) && std::ranges::includes(inner.marks, outer.marks) &&
         (strays(outer.finding) || !outer.marks.empty());
}

/// Whether they differ only in which gradient fails, or in the value of one of the target's
/// options.
bool are_twins(const Domain& domain, const Studied& a, const Studied& b) {
  const auto outline = [&](const Studied& one) {
    const Symptom& symptom = one.symptom();
    Names needs;
    for (const Need& need : notable_needs(domain, one.finding)) {
      // The gradient of an input needs that input, trivially.
      if ("grad_" + need.name != symptom.output)
        needs.push_back(need_id({need.name.substr(0, need.name.find('=')), need.at_least}));
    }
    std::ranges::sort(needs);
    return std::tuple(symptom.check, is_gradient(symptom) ? "grad" : symptom.output, one.cause(),
                      needs);
  };
  if (outline(a) != outline(b)) return false;
  const auto [least, most] = std::minmax(a.finding.failure.error, b.finding.failure.error);
  // An option may pick another kernel altogether, which would hardly be wrong by as much.
  if (a.symptom().output == b.symptom().output) return most <= 4 * least;
  // Each gradient has sums of its own, so rounding in two of them is two faults.
  return most == 0 || least >= kBeyondRounding;
}

/// The rules are those of docs/findings.md, in its order.
bool lies_within(const Domain& domain, const Studied& inner, const Studied& outer) {
  const Finding& broad = outer.finding;
  const bool has_its_symptom = lists(broad, inner.symptom());
  const bool has_its_firm_needs = meets_firm_needs(domain, inner.finding.smallest, broad);
  if (!inner.marks.empty() && inner.marks == outer.marks) return true;
  if (has_its_symptom && !inner.symptom().kernel.empty()) return true;
  if (shares_a_stray_access(inner, outer, has_its_firm_needs)) return true;
  if (are_twins(domain, inner, outer)) return true;

  if (!inner.cause().empty()) {
    if (inner.cause() == outer.cause()) return has_its_firm_needs || has_its_symptom;
    if (!outer.cause().empty() || !inner.marks.empty()) return false;
  }
  const bool shows_beside = has_its_symptom || shows_any(broad, inner.company.on_shrunk_case) ||
                            shows_any(broad, inner.company.with_plain_values);
  if (has_its_firm_needs && shows_beside) return true;
  if (meets(domain, inner.finding.smallest, broad.analysis.needs))
    return is_pervasive(broad) || shows_any(broad, inner.company.on_original);
  const bool cause_sets_apart = inner.cause() != outer.cause() &&
                                firm_needs(domain, inner.finding) != firm_needs(domain, broad);
  return inner.marks.empty() && outer.marks.empty() && has_its_symptom && !cause_sets_apart;
}

/// For each finding, the first of its group. It joins one group only, or it could tie two faults
/// together that both show on its case.
std::vector<size_t> groups_of(const Domain& domain, const std::vector<Studied>& all) {
  std::vector<size_t> first(all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    const auto may_join = [&](size_t group) {
      for (size_t j = 0; j < i; ++j) {
        if (first[j] == group && are_apart(all[i], all[j])) return false;
      }
      return true;
    };
    first[i] = i;
    for (size_t j = 0; j < i && first[i] == i; ++j) {
      if (may_join(first[j]) && (lies_within(domain, all[i], all[j]) ||
                                 (first[j] == j && lies_within(domain, all[j], all[i]))))
        first[i] = first[j];
    }
  }
  return first;
}

/// A report gives only the first of a group in full, so a line of code or a lost call comes first,
/// unless it is flaky.
void put_most_telling_first(Finding& group) {
  const auto rank = [](const Finding& finding) {
    return std::tuple(!finding.flaky, finding.failure.site.has_value(),
                      kills_worker(finding.failure.symptom.check));
  };
  std::vector<Finding> related = std::exchange(group.related, {});
  for (Finding& other : related) {
    if (rank(other) > rank(group)) std::swap(other, group);
  }
  group.related = std::move(related);
}

}  // namespace

void nest_findings(const Tester& tester, std::vector<Finding>& findings,
                   const std::function<bool()>& stop) {
  const auto alone = std::ranges::stable_partition(findings, std::not_fn(stands_alone));
  const std::span open(findings.begin(), alone.begin());
  if (open.size() < 2) return;
  // The broadest first, so that it is the one that others join.
  std::ranges::stable_sort(open, {}, [&](const Finding& finding) {
    return std::tuple(finding.flaky, distinctive_needs(*tester.domain, finding).size(),
                      firm_needs(*tester.domain, finding).size(), !strays(finding),
                      finding.explanation.cause.empty(), -finding.failures);
  });
  Checks properties;
  for (const Finding& finding : open) {
    const Check check = finding.failure.symptom.properties().front();
    if (info_of(check).evidence == Evidence::rerun) add_once(properties, check);
  }
  std::vector<Studied> studied;
  for (const Finding& finding : open) {
    studied.push_back({finding, company_of(tester, finding, properties, stop),
                       distinctive_needs(*tester.domain, finding)});
  }
  const std::vector<size_t> leader = groups_of(*tester.domain, studied);
  for (size_t i = 0; i < open.size(); ++i) {
    if (leader[i] != i) open[leader[i]].related.push_back(std::move(open[i]));
  }
  for (size_t i = leader.size(); i-- > 0;) {
    if (leader[i] != i) findings.erase(findings.begin() + static_cast<int64_t>(i));
  }
  std::ranges::for_each(findings, put_most_telling_first);
}

}  // namespace kernfuzz
