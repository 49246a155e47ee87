#include "properties/check/examine.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/cases/schema.hpp"
#include "properties/check/bias.hpp"
#include "properties/check/rerun_judge.hpp"
#include "properties/check/unwritten_codes.hpp"
#include "properties/check/variants.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kMostBatchedElements = 1U << 15U;
// A batch of reruns cannot be stopped.
constexpr double kLongestBatchedSeconds = 0.01;

/// The mistake reads "tensors.v: cause" or "params.page_table[0]: cause".
Symptom symptom_of_accepting(const std::string& mistake) {
  std::string place = mistake.substr(0, mistake.find_first_of("[:"));
  place.erase(0, place.find('.') + 1);
  return {Check::validates, place};
}

MaybeFailure rejection_failure(const Domain& domain, const Subject& subject,
                               const Case& malformed) {
  const Reply reply = subject.call(domain.as_called(malformed), {});
  if (!reply.refusal.empty()) return std::nullopt;
  if (reply.fatal && reply.fatal->check == Check::timeout) {
    Failure hang = failure_of(*reply.fatal);
    hang.symptom.during = Check::validates;
    hang.malformed = std::make_shared<Case>(malformed);
    return hang;
  }
  const std::string mistake = malformation(malformed);
  return Failure{symptom_of_accepting(mistake),
                 fmt::format("it should have raised an error, but {}\n{}",
                             reply.fatal ? reply.fatal->detail : "it returned a result", mistake),
                 INFINITY, std::make_shared<Case>(malformed),
                 reply.fatal ? reply.fatal->site : std::nullopt};
}

/// The failure that the other poison brings about or changes, if there is one.
MaybeFailure poison_failure(const Domain& domain, const Subject& subject, const Case& c,
                            const Results& results, const Verdict& verdict) {
  const Rerun rerun = reruns_of(domain, c, Check::buffer_independence).front();
  const auto wrong = std::ranges::find_if(verdict.failures, is_wrong_value);
  if (wrong == verdict.failures.end()) return judge_rerun(domain, subject, c, results, rerun);
  const Failure& first = *wrong;
  const std::string& name = first.symptom.output;
  if (first.symptom.check == Check::unwritten || !results.outputs.contains(name))
    return std::nullopt;
  const Case called = domain.as_called(c);
  const Reply other = subject.call(called, rerun.setup);
  if (!other.has_results()) return std::nullopt;
  const auto bits = [&](const Results& run, int64_t i) {
    return std::bit_cast<uint32_t>(run.outputs.at(name).values[i]);
  };
  const bool changes =
      std::ranges::any_of(wrong_elements(called, domain.declaration(), results, name),
                          [&](int64_t i) { return bits(results, i) != bits(other.results, i); });
  return changes ? MaybeFailure(first) : std::nullopt;
}

/// Kernels load uninitialised values that they never use, so the emulator's word alone is not a
/// failure.
void confirm_suspicion(const Domain& domain, const Subject& subject, const Case& c,
                       const Reply& reply, Verdict& verdict) {
  if (!reply.suspicion || !reply.has_results() || !verdict.extreme.empty()) return;
  // A read that wins a race finds nothing there yet, and the race is the better name for that.
  if (!reply.faults.empty()) return;
  const MaybeFailure seen = poison_failure(domain, subject, c, reply.results, verdict);
  if (!seen) return;
  // Another poison can also send a kernel astray, which is then a fault with a place of its own.
  Failure failure = seen->site ? *seen : failure_of(*reply.suspicion);
  failure.symptom.check = Check::buffer_independence;
  failure.symptom.output = seen->symptom.output;
  if (!seen->site) failure.detail += "\n" + seen->detail;
  // It takes the place of the failures that it explains.
  std::erase_if(verdict.failures, [&](const Failure& other) {
    return other.symptom == seen->symptom || leads_to(seen->symptom, other.symptom);
  });
  verdict.failures.insert(verdict.failures.begin(), std::move(failure));
}

}  // namespace

bool suits_a_batch(const Case& c) {
  size_t elements = 0;
  for (const auto& [name, tensor] : c.tensors) elements += tensor.values.size();
  return elements <= kMostBatchedElements;
}

Verdict examine(const Domain& domain, const Subject& subject, const Case& c,
                const Checks& properties) {
  if (std::string objection = domain.objection(c); !objection.empty())
    return {.refusal = std::move(objection)};
  if (c.expect_error) {
    Verdict verdict;
    add_failure(verdict, rejection_failure(domain, subject, c));
    return verdict;
  }
  const Case called = domain.as_called(c);
  return examine_reply(domain, subject, c, called, subject.call(called, {}), properties);
}

Verdict examine_reply(const Domain& domain, const Subject& subject, const Case& c,
                      const Case& called, const Reply& reply, const Checks& properties) {
  Verdict verdict = verdict_of(domain.declaration(), called, reply);
  if (const auto marked = with_unwritten_codes_marked(subject, called, reply, verdict))
    verdict = verdict_of(domain.declaration(), called, *marked);
  confirm_suspicion(domain, subject, c, reply, verdict);
  if (!reply.has_results() || !verdict.extreme.empty()) return verdict;
  Checks wanted;
  std::ranges::copy_if(rerun_properties(), std::back_inserter(wanted),
                       [&](Check name) { return contains(properties, name); });
  const auto goes_on = [&] { return !subject.stop || !subject.stop(); };
  const bool is_quick = reply.seconds.value_or(0) < kLongestBatchedSeconds;
  const size_t together = subject.call_all && suits_a_batch(c) && is_quick ? wanted.size() : 1;
  for (size_t i = 0; i < wanted.size() && goes_on(); i += together)
    check_reruns(domain, subject, c, reply.results, std::span(wanted).subspan(i, together),
                 verdict);
  if (contains(wanted, Check::unbiased) && verdict.failures.empty() && !verdict.other_failing_case)
    check_bias(domain, subject, c, verdict);
  if (contains(properties, Check::validates) &&
      contains(domain.declaration().promises, "validates")) {
    for (const Case& malformed : malformed_calls(c)) {
      // Each one that is accepted costs a worker, and would only join the same finding.
      const bool is_familiar =
          subject.is_familiar &&
          subject.is_familiar(c, symptom_of_accepting(malformation(malformed)));
      if (!is_familiar && goes_on())
        add_failure(verdict, rejection_failure(domain, subject, malformed));
    }
  }
  return verdict;
}

}  // namespace kernfuzz
