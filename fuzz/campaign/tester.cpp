#include "fuzz/campaign/tester.hpp"

#include "core/cases/axes.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

constexpr int64_t kCallCost = 5'000;
// An emulated case can cost far more than its size says.
constexpr int64_t kInstructionsPerCost = 10;

}  // namespace

Verdict Tester::look_for(const Symptom& symptom, const Case& c) const {
  if (symptom.check == Check::history_independence) restart();
  const bool hang = symptom.check == Check::timeout;
  return examine(c, symptom.properties(), hang ? timeout * kHangPatience : timeout);
}

const Domain& Tester::domain_of(const Symptom& symptom) const {
  const bool is_old = symptom.effect == Effect::removed || symptom.check == Check::refused;
  return is_old && old_domain != nullptr ? *old_domain : *domain;
}

Tester tester_for(Job& job, const Target& target, Seconds timeout) {
  const auto run = [&job, &target](const Case& c, const Checks& properties, Seconds patience) {
    return job.run(target, c, patience, properties);
  };
  return {&target.domain, timeout, run, [&job, &target] { job.worker(target.command).restart(); }};
}

void keep_trace(Subject& subject, Job& job, const Target& target, std::optional<Trace>& trace) {
  subject.call = [&, plain = subject.call](const Case& called, MemorySetup setup) {
    Reply reply = plain(called, setup);
    const Trace* latest = job.worker(target.command).trace();
    if (!trace && latest != nullptr) trace = *latest;
    return reply;
  };
}

bool costs_a_restart(const Symptom& symptom) {
  return kills_worker(symptom.check) && (symptom.kernel.empty() || symptom.check == Check::timeout);
}

int64_t cost_of(const Case& c, const Verdict& verdict) {
  int64_t elements = 0;
  for (const auto& [name, tensor] : c.tensors) elements += std::ssize(tensor.values);
  const double terms = c.expect_error ? 1 : work_of(c.op, axes_of(c));
  const bool restarts = std::ranges::any_of(verdict.symptoms(), costs_a_restart);
  return kCallCost + 2 * elements + static_cast<int64_t>(terms / 2) +
         verdict.instructions / kInstructionsPerCost + (restarts ? kRestartCost : 0);
}

}  // namespace kernfuzz
