#include "fuzz/findings/growth.hpp"

#include <algorithm>
#include <cmath>

#include "fuzz/explain/lab.hpp"
#include "properties/generate/generators.hpp"
#include "properties/generate/mutate.hpp"

namespace kernfuzz {
namespace {

constexpr uint64_t kSampleSeed = 0x5a3b1e;
constexpr int64_t kSampleCases = 256;
constexpr int64_t kSampleBudget = 30'000'000;  // in the units of `cost_of`
constexpr int64_t kMostDraws = 1024;
// The generators' sequence starts with its smallest cases, and has its usual mix from here on.
constexpr int64_t kFirstDraw = 256;
constexpr double kLargestBulk = 1.0 / 8;

// A measure has grown if it is this many times what it was, and so many standard errors above it.
constexpr double kGrowthFactor = 1.5;
constexpr double kStandardErrors = 4;
// One case is no sample, so it must be farther off.
constexpr double kOwnCaseFactor = 4;
constexpr double kOutlierFactor = 16;
constexpr int64_t kFewestForOutliers = 16;
// A sample cannot show how far rounding goes on all sizes, but it stays well below this mean error.
constexpr double kLeastGrossError = 1.0 / 64;
constexpr uint64_t kPlainRuns = 3;

/// Generated cases that meet the needs, and when those run out, cases near the finding's own.
class SampleCases {
 public:
  SampleCases(const Domain& domain, const Finding& finding)
      : domain_(domain),
        needs_(finding.analysis.needs),
        largest_(std::max(kLargestBulk, 2 * bulk_of(finding.smallest))),
        parents_{finding.smallest} {}

  std::optional<Case> next() {
    while (draws_ < kMostDraws + 8 * kSampleCases) {
      const bool is_fresh = draws_ < kMostDraws;
      Case c = is_fresh ? case_of(domain_, Inputs::ordinary, kSampleSeed, {kFirstDraw + draws_})
                        : mutate(domain_, parents_[pick()], draw_);
      ++draws_;
      if (bulk_of(c) > largest_ || !meets(domain_, c, needs_)) continue;
      if (bulk_of(c) <= largest_ / 16) parents_.push_back(c);
      return c;
    }
    return std::nullopt;
  }

 private:
  size_t pick() { return draw_.chance(0.25) ? 0 : draw_.between(0, std::ssize(parents_) - 1); }

  const Domain& domain_;
  const Needs& needs_;
  double largest_;
  std::vector<Case> parents_;
  Draw draw_{rc::Random(kSampleSeed)};
  int64_t draws_ = 0;
};

/// Whether it has one of the finding's symptoms, or follows from a failure that has. No need is
/// removed to see if that cures it, so a fault that has come to need less counts as grown.
bool is_counted(const Finding& finding, const Verdict& verdict, const Failure& failure) {
  const Failure* upstream = verdict.upstream_of(failure.symptom);
  const Failure& root = upstream != nullptr ? *upstream : failure;
  return lists(finding, root.symptom) && root.error >= finding.least_error;
}

bool is_about(const SymptomBehaviour& recorded, const Symptom& symptom) {
  return recorded.check == name_of(family_of(symptom.check)) && recorded.output == symptom.output;
}

/// With no failures, if the symptom was not seen then.
SymptomBehaviour recorded_for(const Behaviour& behaviour, const Symptom& symptom) {
  for (const SymptomBehaviour& recorded : behaviour.symptoms) {
    if (is_about(recorded, symptom)) return recorded;
  }
  return {std::string(name_of(family_of(symptom.check))), symptom.output};
}

using Failures = std::vector<const FailingCase*>;

/// One group for each check and output.
std::vector<Failures> by_symptom(const Sample& sample) {
  std::map<std::pair<Check, std::string>, Failures> groups;
  for (const FailingCase& failing : sample.failures)
    groups[{family_of(failing.failure.symptom.check), failing.failure.symptom.output}].push_back(
        &failing);
  std::vector<Failures> all;
  all.reserve(groups.size());
  for (auto& [key, group] : groups) all.push_back(std::move(group));
  return all;
}

double quantile(const Failures& failures, double Failure::* measure, double share) {
  std::vector<double> values;
  for (const FailingCase* failing : failures) values.push_back(failing->failure.*measure);
  std::ranges::sort(values);
  return values[static_cast<size_t>(share * static_cast<double>(values.size()))];
}

const FailingCase& cheapest(const Failures& failures) {
  return **std::ranges::min_element(
      failures, {}, [](const FailingCase* failing) { return cost_of(failing->c, {}); });
}

std::optional<Growth> growth_of(const SymptomBehaviour& then, int64_t old_cases,
                                const Failures& now, int64_t cases) {
  const std::string name = then.output.empty() ? then.check : then.check + " in " + then.output;
  if (is_clearly_more(std::ssize(now), cases, then.failed, old_cases)) {
    return Growth{fmt::format("{} of {} sampled cases now show {}, and {} of {} did", now.size(),
                              cases, name, then.failed, old_cases),
                  cheapest(now)};
  }
  struct Level {
    double Failure::* measure;
    double recorded;
    double share;  ///< Of the failures that lay below it.
    const char* phrase;
  };
  for (const auto& [measure, recorded, share, phrase] :
       {Level{&Failure::error, then.median_error, 0.5, "the median error"},
        Level{&Failure::error, then.high_error, 0.9, "the 90th percentile of the error"},
        Level{&Failure::extent, then.median_extent, 0.5, "the median share of wrong elements"}}) {
    Failures above = now;
    std::erase_if(above, [&](const FailingCase* failing) {
      return !(failing->failure.*measure > kGrowthFactor * recorded);
    });
    const auto were_above = static_cast<int64_t>((1 - share) * static_cast<double>(then.failed));
    if (recorded > 0 &&
        is_clearly_more(std::ssize(above), std::ssize(now), were_above, then.failed))
      return Growth{fmt::format("for {}, {} is now {:.3g}, and was {:.3g}", name, phrase,
                                quantile(now, measure, share), recorded),
                    cheapest(above)};
  }
  return std::nullopt;
}

std::optional<FailingCase> as_outlier(const Tester& tester, const Behaviour& behaviour,
                                      const FailingCase& failing) {
  const Symptom& symptom = failing.failure.symptom;
  const SymptomBehaviour recorded = recorded_for(behaviour, symptom);
  if (recorded.failed < kFewestForOutliers || recorded.median_error == 0) return std::nullopt;
  // The few failures of a rare fault are mostly near its own case, and alike for that reason.
  const bool all_alike = 2 * recorded.failed > behaviour.cases &&
                         recorded.high_error <= kGrowthFactor * recorded.median_error;
  const double usual = std::max(recorded.high_error, behaviour.error);
  if (all_alike && failing.failure.error > kOutlierFactor * usual)
    return FailingCase{failing.c, failing.verdict, failing.failure, kOutlierFactor / 2 * usual};
  const double limit = std::max(kOutlierFactor * recorded.plain_error, kLeastGrossError);
  if (recorded.plain_error == 0 || failing.failure.mean_error <= limit) return std::nullopt;
  FailingCase plain{.least_error = limit};
  for (uint64_t seed = 1; seed <= kPlainRuns; ++seed) {
    plain.c = with_plain_values(failing.c, seed);
    plain.verdict = tester.run(plain.c, {});
    const Failure* failure = plain.verdict.find(symptom);
    if (failure == nullptr || failure->mean_error <= limit) return std::nullopt;
    plain.failure = *failure;
  }
  return plain;
}

}  // namespace

bool is_clearly_more(int64_t count, int64_t total, int64_t old_count, int64_t old_total) {
  if (total == 0 || old_total == 0) return false;
  const auto share = [](int64_t part, int64_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };
  const double pooled = share(count + old_count, total + old_total);
  const double standard_error =
      std::sqrt(pooled * (1 - pooled) * (share(1, total) + share(1, old_total)));
  // A share cannot grow by the factor once it is near 1, but the share that passes can fall by it.
  const double now = share(count, total);
  const double then = share(old_count, old_total);
  return now - then > kStandardErrors * standard_error &&
         (now > kGrowthFactor * then || 1 - then > kGrowthFactor * (1 - now));
}

Sample run_sample(const Tester& tester, const Finding& finding, std::optional<int64_t> most,
                  const std::function<bool()>& stop) {
  Sample sample;
  if (finding.repro().expect_error) return sample;
  int64_t cost = 0;
  SampleCases cases(*tester.domain, finding);
  while (sample.cases < most.value_or(kSampleCases) && (most || cost < kSampleBudget) && !stop()) {
    const std::optional<Case> c = cases.next();
    if (!c) break;
    const Verdict verdict = tester.look_for(finding.failure.symptom, *c);
    cost += cost_of(*c, verdict);
    if (!verdict.refusal.empty() || !verdict.extreme.empty()) continue;
    ++sample.cases;
    for (const Failure& failure : verdict.failures) {
      if (is_counted(finding, verdict, failure)) sample.failures.push_back({*c, verdict, failure});
    }
  }
  return sample;
}

Behaviour behaviour_of(const Tester& tester, const Finding& finding, const Sample& sample,
                       const std::function<bool()>& stop) {
  Behaviour behaviour{finding.failure.error, sample.cases, {}, finding.least_error};
  for (const Failures& failures : by_symptom(sample)) {
    const Symptom& symptom = failures.front()->failure.symptom;
    SymptomBehaviour own = recorded_for({}, symptom);
    own.failed = std::min(std::ssize(failures), sample.cases);
    own.median_error = quantile(failures, &Failure::error, 0.5);
    own.high_error = quantile(failures, &Failure::error, 0.9);
    own.median_extent = quantile(failures, &Failure::extent, 0.5);
    for (const FailingCase* failing : own.high_error > 0 ? failures : Failures{}) {
      if (stop()) {
        own.plain_error = 0;  // the greatest of a few is no limit
        break;
      }
      const Verdict plain = tester.run(with_plain_values(failing->c, 0), {});
      if (const Failure* failure = plain.find(symptom))
        own.plain_error = std::max(own.plain_error, failure->mean_error);
    }
    behaviour.symptoms.push_back(std::move(own));
  }
  return behaviour;
}

std::optional<Behaviour> measure(const Tester& tester, const Finding& finding,
                                 const std::function<bool()>& stop) {
  const Sample sample = run_sample(tester, finding, std::nullopt, stop);
  if (sample.cases == 0) return std::nullopt;
  return behaviour_of(tester, finding, sample, stop);
}

std::optional<Growth> growth_since(const Behaviour& recorded, const Sample& sample) {
  for (const Failures& failures : by_symptom(sample)) {
    if (std::optional<Growth> growth =
            growth_of(recorded_for(recorded, failures.front()->failure.symptom), recorded.cases,
                      failures, sample.cases))
      return growth;
  }
  return std::nullopt;
}

std::optional<Growth> growth_since(const Behaviour& recorded, const FailingCase& own) {
  if (recorded.error == 0 || own.failure.error <= kOwnCaseFactor * recorded.error)
    return std::nullopt;
  return Growth{fmt::format("the error on its own case is now {:.3g}, and was {:.3g}",
                            own.failure.error, recorded.error),
                own};
}

std::optional<FailingCase> beyond_behaviour(const Tester& tester, const Finding& finding,
                                            const Case& c, const Verdict& verdict,
                                            const Symptom& symptom) {
  if (!finding.behaviour || finding.has_grown()) return std::nullopt;
  for (const Failure& failure : verdict.failures) {
    if (failure.error == 0 || (failure.symptom != symptom && !leads_to(symptom, failure.symptom)))
      continue;
    if (std::optional<FailingCase> failing =
            as_outlier(tester, *finding.behaviour, {c, verdict, failure}))
      return failing;
  }
  return std::nullopt;
}

}  // namespace kernfuzz
