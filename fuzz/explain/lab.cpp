#include "fuzz/explain/lab.hpp"

#include <utility>

#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

constexpr uint64_t kPlainDraws = 6;

}  // namespace

const Tensor* Trial::output(std::string_view name) const {
  const auto found = reply.results.outputs.find(name);
  return found == reply.results.outputs.end() ? nullptr : &found->second;
}

Case changed(Case c, const Change& change) {
  change(c);
  return c;
}

Lab::Lab(const Domain& domain, const Subject& subject, const Case& c, const Symptom& symptom,
         std::function<bool(const Case&)> may_run)
    : domain_(&domain),
      subject_(&subject),
      case_(&c),
      symptom_(&symptom),
      may_run_(std::move(may_run)) {
  if (c.expect_error) return;
  trial_ = observe(c);
  if (trial_ && trial_->reply.has_results() && trial_->verdict.find(symptom) != nullptr)
    wrong_ = wrong_elements(trial_->called, declared(), trial_->reply.results, symptom.output);
  for (uint64_t seed = 1; trial_ && seed <= kPlainDraws; ++seed) {
    Case plain = with_plain_values(c, seed);
    const std::optional<Verdict> verdict = run(plain);
    const std::optional<bool> failed = outcome(verdict);
    plain_runs_ += failed ? 1 : 0;
    plain_failures_ += failed == true && verdict->find(symptom) != nullptr ? 1 : 0;
    if (failed == true) failing_variants_.push_back(std::move(plain));
  }
}

bool Lab::holds(std::string_view condition) const {
  const Condition* found = domain_->condition(condition);
  return found != nullptr && found->holds(*case_);
}

std::optional<Trial> Lab::observe(const Case& c, MemorySetup setup) const {
  if (!domain_->admits(c) || !may_run_(c)) return std::nullopt;
  Trial trial;
  const auto record = [&](const Case& called, MemorySetup) {
    trial.called = called;
    trial.reply = subject_->call(called, setup);
    // A race or an out-of-bounds write has no wrong elements to study, and is no part of another
    // symptom.
    for (const CallFault& fault : std::exchange(trial.reply.faults, {})) {
      if (failure_of(fault).symptom == *symptom_) trial.reply = {.fatal = fault};
    }
    return trial.reply;
  };
  trial.verdict = examine(*domain_, {record, subject_->restart}, c, {});
  return trial.verdict.refusal.empty() ? std::optional(std::move(trial)) : std::nullopt;
}

std::optional<Verdict> Lab::verdict_in(const Domain& domain, const Case& c,
                                       const Checks& properties) const {
  if (!domain.admits(c) || !may_run_(c)) return std::nullopt;
  if (symptom_->check == Check::history_independence) subject_->restart();
  Verdict verdict = examine(domain, *subject_, c, properties);
  return verdict.refusal.empty() ? std::optional(std::move(verdict)) : std::nullopt;
}

std::optional<Verdict> Lab::run(const Case& c) const {
  return verdict_in(*domain_, c, symptom_->properties());
}

std::optional<bool> Lab::outcome(const std::optional<Verdict>& verdict) const {
  if (!verdict) return std::nullopt;
  const bool was_extreme = trial_ && !trial_->verdict.extreme.empty();
  if (!verdict->extreme.empty() && !was_extreme) return std::nullopt;
  for (const Failure& failure : verdict->failures) {
    if (failure.symptom.output == symptom_->output) return true;
  }
  const bool says_little = (verdict->vacuous() && symptom_->check == Check::mismatch) ||
                           (!verdict->failures.empty() && verdict->elements == 0);
  return says_little ? std::nullopt : std::optional(false);
}

bool Lab::fails(const Case& c) const { return outcome(run(c)) == true; }

bool Lab::passes(const Case& c) const { return outcome(run(c)) == false; }

bool Lab::passes_if(const std::function<void(Declaration&)>& redeclare) const {
  Declaration other = declared();
  redeclare(other);
  const std::optional<Verdict> verdict = verdict_in(Domain(other), *case_, symptom_->properties());
  return verdict && verdict->failures.empty();
}

bool Lab::cured_by(const Change& change) const {
  return passes(changed(*case_, change)) &&
         std::ranges::none_of(failing_variants_,
                              [&](const Case& c) { return fails(changed(c, change)); });
}

bool Lab::cured_without(std::string_view condition) const {
  return holds(condition) && cured_by([&](Case& c) {
           c = domain_->without(c, *domain_->condition(condition)).value_or(c);
         });
}

}  // namespace kernfuzz
