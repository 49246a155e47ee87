#include "verify/survival.hpp"

#include <algorithm>

namespace kernfuzz {
namespace {

/// What a finding needs, apart from what a partial fix may have left out.
struct Marks {
  Needs definite;   ///< Such as an empty row.
  Needs of_degree;  ///< Such as an offset row. One fault shows under several of these.
  Needs coarse;     ///< A 16-bit dtype, or a size of more than a few.
};

Marks marks_of(const Domain& domain, const Finding& finding) {
  Marks marks;
  for (const Need& need : finding.analysis.needs) {
    if (need.is_size() ? need.at_least > 4 : need.name == "16_bit") {
      marks.coarse.push_back(need);
      continue;
    }
    if (need.is_size() || need.name == "backward" || need.name.starts_with("unequal_")) continue;
    const Kind kind = domain.condition(need.name)->kind;
    if (kind != Kind::dtype)
      (kind == Kind::values ? marks.of_degree : marks.definite).push_back(need);
  }
  return marks;
}

bool depends_on(const Finding& finding, const Need& need) {
  const auto is_same = [&](const Need& own) {
    return own.name == need.name && 2 * own.at_least >= need.at_least;
  };
  return std::ranges::any_of(finding.analysis.needs, is_same) ||
         std::ranges::any_of(finding.analysis.means, is_same);
}

bool shares_an_output(const Finding& old, const Verdict& verdict) {
  return std::ranges::any_of(verdict.failures, [&](const Failure& failure) {
    return std::ranges::find(old.symptoms, failure.symptom.output, &Symptom::output) !=
           old.symptoms.end();
  });
}

// A fault that needs nothing shows on any input with enough variety, so its fix changes the bits.
bool is_untouched(const Pair& pair, const Finding& now) {
  const PairVerdict both = pair.run(now.original.value_or(now.smallest));
  const auto before = both.before_results.outputs.find(now.failure.symptom.output);
  const auto after = both.after_results.outputs.find(now.failure.symptom.output);
  return before != both.before_results.outputs.end() && after != both.after_results.outputs.end() &&
         same_bits(before->second, after->second);
}

}  // namespace

bool lives_on(const Pair& pair, const Finding& old, const Finding& now) {
  if (old.flaky || now.flaky) return false;
  const Symptom& symptom = now.failure.symptom;
  if (old.smallest.expect_error || now.smallest.expect_error || symptom.check == Check::validates)
    return old.failure.symptom == symptom;
  const Marks marks = marks_of(pair.before.domain(), old);
  const auto is_needed = [&](const Need& need) { return depends_on(now, need); };
  bool alike =
      std::ranges::all_of(marks.definite.empty() ? marks.coarse : marks.definite, is_needed);
  if (marks.definite.empty() && !marks.of_degree.empty())
    alike = std::ranges::any_of(marks.of_degree, is_needed);
  if (!alike) return false;
  const Pair brisk = pair.with_timeout(pair.before.timeout *
                                       (old.failure.symptom.check == Check::timeout ? 0.1 : 1));
  if (!shares_an_output(old, brisk.before.run(now.smallest, old.failure.symptom.properties())))
    return false;
  if (!marks.definite.empty() || !marks.of_degree.empty()) return true;
  // With so little to go by, any mark of its own makes `now` another fault.
  const Marks own = marks_of(pair.after.domain(), now);
  if (marks.coarse.empty() && !(own.definite.empty() && own.of_degree.empty())) return false;
  return contains(old.symptoms, symptom) && (kills_worker(symptom) || is_untouched(pair, now));
}

}  // namespace kernfuzz
