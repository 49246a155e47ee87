#include "verify/pair.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace kernfuzz {
namespace {

// A patch moves lines, so a fault on one side is matched with the other's by its kind alone.
Verdict without_places(Verdict verdict) {
  for (Failure& failure : verdict.failures) failure.symptom.place = failure.symptom.kernel = "";
  return verdict;
}

/// `examine`, which also hands back the results of its first call.
Verdict examine_keeping(const Side& side, const Case& c, const Checks& properties, Results& kept) {
  const Subject inner = side.job.subject(side.target, side.timeout);
  bool first = true;
  const auto call = [&](const Case& called, MemorySetup setup) {
    Reply reply = inner.call(called, setup);
    if (std::exchange(first, false) && reply.has_results()) kept = reply.results;
    return reply;
  };
  return without_places(examine(side.domain(), {call, inner.restart}, c, properties));
}

}  // namespace

Verdict Side::run(const Case& c, const Checks& properties) const {
  return without_places(job.run(target, c, timeout, properties));
}

PairVerdict Pair::run(const Case& c, const Checks& properties) const {
  PairVerdict both;
  both.before = examine_keeping(before, c, properties, both.before_results);
  both.after = examine_keeping(after, c, properties, both.after_results);
  if (!passes(both.after)) return both;
  for (const auto& [name, tensor] : both.before_results.outputs) {
    if (both.after_results.outputs.contains(name) || c.expect_error) continue;
    both.after = {.refusal = "it does not give " + name};
    break;
  }
  return both;
}

PairVerdict Pair::run_afresh(const Case& c, const Checks& properties) const {
  before.restart();
  after.restart();
  return run(c, properties);
}

Pair Pair::with_timeout(Seconds timeout) const {
  return {{before.target, before.job, timeout}, {after.target, after.job, timeout}};
}

bool same_bits(const Tensor& a, const Tensor& b) {
  const auto bits = [](float value) { return std::bit_cast<uint32_t>(value); };
  return std::ranges::equal(a.values, b.values, {}, bits, bits);
}

std::string verdict_phrase(const Verdict& verdict) {
  if (!verdict.refusal.empty()) return "refuses this case: " + verdict.refusal;
  if (verdict.failures.empty()) return "passes this case";
  const Failure& first = verdict.failures.front();
  return fmt::format("fails this case ({}): {}", name_of(first.symptom.check), first.detail);
}

}  // namespace kernfuzz
