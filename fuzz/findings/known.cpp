#include "fuzz/findings/known.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <regex>

#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/findings/growth.hpp"

namespace kernfuzz {
namespace {

// A race does not show on every run.
constexpr int kRunsToCallItFixed = 20;

Names measures_of(const Case& c) {
  Names names;
  for (const AxisInfo& axis : c.op->axes) names.emplace_back(axis.name);
  for (const Axis& axis : c.expect_error ? std::vector<Axis>{} : axes_of(c)) {
    if (!contains(names, axis.measure())) names.emplace_back(axis.measure());
  }
  return names;
}

/// The entry's failure in the verdict on its case, wherever in device code that lies today.
const Failure* own_failure(const KnownEntry& entry, const Verdict& verdict) {
  const Symptom& symptom = entry.symptoms.front();
  const std::string kernel = entry.record && entry.record->site ? entry.record->site->kernel : "";
  return verdict.find_saved(name_of(symptom.check), symptom.output, kernel);
}

// An entry lists only the narrowest of the magnitudes that cure it, and another case of its fault
// may need a broader one.
Needs other_cures(const Tester& tester, const Finding& finding) {
  const Symptom& symptom = finding.failure.symptom;
  Needs cures;
  if (!is_of_values(symptom.check) || finding.flaky) return cures;
  for (const std::string& name : tester.domain->held(finding.smallest)) {
    const Need need{name};
    if (!is_of_degree(*tester.domain, need) || contains(finding.analysis.needs, need)) continue;
    const std::optional<Case> changed = without(*tester.domain, finding.smallest, need);
    if (!changed) continue;
    const Verdict verdict = tester.look_for(symptom, *changed);
    if (verdict.refusal.empty() && verdict.find(symptom) == nullptr) cures.push_back(need);
  }
  return cures;
}

/// From "out[0] is 1.01; it should be 1"; 0 for any other text.
double error_stated_in(const std::string& detail) {
  static const std::regex numbers(R"( is ([-+.e0-9]+); it should be ([-+.e0-9]+))");
  std::smatch found;
  if (!std::regex_search(detail, found, numbers)) return 0;
  const auto number = [&](int i) { return std::strtod(found.str(i).c_str(), nullptr); };
  return std::abs(number(1) - number(2));
}

/// An entry that was never measured still has the words of its saved finding.
Behaviour recorded_behaviour(const KnownEntry& entry, const Failure& now) {
  if (entry.behaviour) return *entry.behaviour;
  const double today = error_stated_in(now.detail);
  const double then = entry.record ? error_stated_in(entry.record->detail) : 0;
  return {.error = today > 0 ? now.error * then / today : 0};
}

Finding as_grown(const Finding& known, const Growth& growth) {
  Finding finding = known;
  if (growth.example.c != known.smallest) finding.original = growth.example.c;
  finding.known.reset();
  finding.path.clear();
  finding.behaviour.reset();
  finding.failures = 1;
  finding.growth =
      fmt::format("{}. It is listed with {} as: {}", growth.how, known.path.string(), *known.known);
  return finding;
}

/// Compares a standing entry with how it behaved when it was accepted.
void check_growth(const KnownEntry& entry, const Tester& tester, const std::function<bool()>& stop,
                  KnownReview& review) {
  Finding& known = review.standing.back();
  const Behaviour recorded = recorded_behaviour(entry, known.failure);
  std::optional<Growth> growth;
  if (!known.flaky) growth = growth_since(recorded, FailingCase{known.smallest, {}, known.failure});
  if (!growth && recorded.cases > 0) {
    const Sample sample = run_sample(tester, known, recorded.cases, stop);
    growth = growth_since(recorded, sample);
    if (!growth && sample.cases < recorded.cases && stop())
      review.untested.push_back("there was no time to measure the known fault of " +
                                entry.path.string());
  }
  if (growth) known = as_grown(known, *growth);
}

}  // namespace

bool concerns(const KnownEntry& entry, const Target& target) {
  return entry.content.op == target.domain.declaration().op &&
         names_target(entry.target, target.label);
}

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

Finding as_listed(const KnownEntry& entry) {
  Finding finding;
  finding.symptoms = entry.symptoms;
  finding.analysis.needs = entry.needs;
  finding.flaky = entry.flaky;
  finding.behaviour = entry.behaviour;
  finding.least_error = entry.behaviour ? entry.behaviour->least_error : 0;
  finding.known = entry.reason;
  return finding;
}

EntryState run_entry(const KnownEntry& entry, const Tester& tester,
                     const std::function<bool()>& stop) {
  const Symptom& symptom = entry.symptoms.front();
  // A call may have been lost in the rerun of any property.
  Checks properties = symptom.properties();
  const bool in_any_rerun =
      !is_of_values(symptom.check) && !contains(rerun_properties(), symptom.check);
  Verdict verdict;
  const Failure* failure = nullptr;
  int runs = 0;
  for (; runs < kRunsToCallItFixed && failure == nullptr && (runs == 0 || !stop()); ++runs) {
    if (runs == 1 && in_any_rerun)
      std::ranges::copy(rerun_properties(), std::back_inserter(properties));
    verdict = tester.run(entry.content, properties);
    failure = own_failure(entry, verdict);
    if (!verdict.refusal.empty()) break;
    // Another of its symptoms may have taken the place of the main one.
    for (const Failure& other : verdict.failures) {
      if (failure == nullptr && lists({entry.symptoms}, other.symptom)) failure = &other;
    }
  }
  EntryState state{finding_of(
      entry.content, verdict,
      failure != nullptr ? *failure
                         : Failure{symptom, "its case did not fail in this way this time"})};
  Finding& finding = state.finding;
  for (const Symptom& other : entry.symptoms) {
    if (!contains(finding.symptoms, other) &&
        (&other != &symptom || own_failure(entry, verdict) == nullptr))
      finding.symptoms.push_back(other);
  }
  finding.analysis.needs = entry.needs;
  finding.behaviour = entry.behaviour;
  finding.least_error = entry.behaviour ? entry.behaviour->least_error : 0;
  finding.known = entry.reason;
  finding.path = entry.path;
  if (failure == nullptr) finding.runs = runs;
  const auto fails_again = [&](int /*run*/) {
    return stop() ||
           tester.look_for(failure->symptom, entry.content).find(failure->symptom) != nullptr;
  };
  finding.flaky =
      entry.flaky && (failure == nullptr || runs > 1 ||
                      !std::ranges::all_of(std::views::iota(0, kRunsToCallItFixed), fails_again));
  if (failure == nullptr && !verdict.refusal.empty()) {
    state.doubt = "it was refused: " + verdict.refusal.substr(0, verdict.refusal.find('\n'));
  } else if (failure == nullptr && verdict.vacuous() && symptom.check == Check::mismatch) {
    state.doubt = "it is too ill-conditioned to judge";
  } else if (failure == nullptr && runs < kRunsToCallItFixed) {
    state.doubt = "there was no time to run it again";
  }
  state.fixed = failure == nullptr && state.doubt.empty() && !entry.flaky;
  state.verdict = std::move(verdict);
  return state;
}

KnownReview review_known(const KnownList& list, const Target& target, const Tester& tester,
                         const std::function<bool()>& stop) {
  KnownReview review;
  int64_t unmeasured = 0;
  for (const KnownEntry& entry : list) {
    if (!concerns(entry, target)) continue;
    EntryState state = run_entry(entry, tester, stop);
    if (!state.verdict.failures.empty() && !entry.content.expect_error)
      review.failing.emplace_back(entry.content, state.verdict);
    if (state.fixed) {
      review.fixed.push_back({entry.symptoms.front(), entry.reason, entry.path});
      continue;
    }
    if (!state.doubt.empty()) {
      // An entry for several targets may well have a case that one of them does not take.
      const bool is_glob = entry.target.find_first_of("*?[") != std::string::npos;
      const bool is_refused = !state.verdict.refusal.empty() && state.verdict.substitute.empty();
      (is_glob && is_refused ? review.notes : review.untested)
          .push_back(fmt::format("the known case {} was not tested on {}, because {}",
                                 entry.path.string(), target.label, state.doubt));
    }
    if (state.finding.runs == 0 && !stop())
      state.finding.analysis.means = other_cures(tester, state.finding);
    review.standing.push_back(std::move(state.finding));
    // Under a sanitizer each call takes seconds.
    if (target.sanitizer.empty()) check_growth(entry, tester, stop, review);
    if (!entry.content.expect_error && (!entry.behaviour || entry.behaviour->cases == 0))
      ++unmeasured;
  }
  if (unmeasured > 0) {
    review.notes.push_back(fmt::format(
        "how often it fails was never recorded for {} of {}, so growth may go unseen; run "
        "`kernfuzz corpus refresh --known FILE`",
        counted(unmeasured, "known fault"), target.label));
  }
  return review;
}

bool resembles_known(std::span<const Finding> findings, const Failure& failure) {
  return std::ranges::any_of(findings, [&](const Finding& finding) {
    return finding.known &&
           (lists(finding, failure.symptom) ||
            (failure.is_overflow && lists(finding, as_mismatch(failure.symptom))) ||
            finding.failure.symptom.check == Check::history_independence);
  });
}

std::optional<size_t> find_known(const Tester& tester, std::span<const Finding> findings,
                                 const Finding& fresh) {
  for (size_t i = 0; i < findings.size(); ++i) {
    const Finding& known = findings[i];
    if (!resembles_known({&known, 1}, fresh.failure)) continue;
    Signature seen = fresh;
    if (fresh.failure.is_overflow && !lists(known, fresh.failure.symptom)) {
      // A wrong number may be too large for FP16. Many other faults overflow it too, so this takes
      // an entry whose needs mark it out.
      if (find_cure(fresh, {"fp16"}) == nullptr || !is_distinctive(*tester.domain, known)) continue;
      seen.symptoms.front() = as_mismatch(fresh.failure.symptom);
    }
    const std::optional<Waived> waived = as_case_of(*tester.domain, known, seen);
    if (!waived) continue;
    const auto is_needless = [&](const Need& need) {
      const Symptom& symptom = known.failure.symptom;
      if (known.smallest.expect_error || !meets(*tester.domain, known.smallest, need)) return false;
      const std::optional<Case> changed = without(*tester.domain, known.smallest, need);
      return changed && tester.look_for(symptom, *changed).find(symptom) != nullptr;
    };
    if (std::ranges::none_of(*waived, is_needless)) return i;
  }
  return std::nullopt;
}

}  // namespace kernfuzz
