#include "fuzz/verify/pair.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/base/kernel_name.hpp"

namespace kernfuzz {
namespace {

/// `examine`, which also hands back the results of its first call.
Verdict examine_keeping(const Side& side, const Case& c, const Checks& properties, Seconds timeout,
                        const std::function<bool()>& stop, Results& kept) {
  Subject subject = side.job.subject(side.target, timeout);
  bool first = true;
  subject.call = [&, plain = subject.call](const Case& called, MemorySetup setup) {
    Reply reply = plain(called, setup);
    if (std::exchange(first, false) && reply.has_results()) kept = reply.results;
    return reply;
  };
  subject.stop = stop;
  return examine_target(side.target, subject, c, properties);
}

bool was_lost(const Verdict& verdict) {
  return std::ranges::any_of(verdict.symptoms(), [](const Symptom& symptom) {
    return kills_worker(symptom.check) && !symptom.during;
  });
}

bool has_kernel(const Target& target, const std::string& name) {
  return std::ranges::any_of(target.log->kernels(), [&](const std::string& kernel) {
    return without_template_arguments(kernel) == name;
  });
}

/// Gives the old kernel's faults in device code the names that their kernels have after the patch,
/// where the patched target has no kernel of the old name.
void follow_renamed_kernels(const Target& patched, PairVerdict& both) {
  for (Failure& old : both.before.failures) {
    if (old.symptom.kernel.empty() || counterpart(both.after, old.symptom) != nullptr ||
        has_kernel(patched, old.symptom.kernel))
      continue;
    for (const Failure& now : both.after.failures) {
      Symptom renamed = old.symptom;
      renamed.kernel = now.symptom.kernel;
      if (counterpart(both.before, now.symptom) == nullptr &&
          counterpart(both.after, renamed) == &now) {
        old.symptom = renamed;
        break;
      }
    }
  }
}

}  // namespace

bool is_larger(const Failure& failure, const Failure& other, double ratio) {
  return (other.error > 0 && failure.error > ratio * other.error) ||
         (other.extent > 0 && failure.extent > ratio * other.extent);
}

const Failure* counterpart(const Verdict& verdict, const Symptom& symptom) {
  const auto portable = [](Symptom own) {
    own.place.clear();
    own.effect = Effect::none;
    return own;
  };
  const auto found = std::ranges::find(verdict.failures, portable(symptom),
                                       [&](const Failure& one) { return portable(one.symptom); });
  return found == verdict.failures.end() ? nullptr : &*found;
}

Change PairVerdict::swap_for_nan(const Symptom& symptom) const {
  if (family_of(symptom.check) != Check::mismatch) return Change::absent;
  const auto replaces = [&](const Verdict& with_numbers, const Verdict& with_nan) {
    const Symptom nan{Check::non_finite, symptom.output};
    const Failure* wrong = counterpart(with_numbers, symptom);
    const Failure* other = counterpart(with_nan, symptom);
    return with_nan.find(nan) != nullptr && with_numbers.find(nan) == nullptr && wrong != nullptr &&
           (other == nullptr || wrong->extent > other->extent);
  };
  if (replaces(after, before)) return Change::worse;
  return replaces(before, after) ? Change::better : Change::absent;
}

Change PairVerdict::change_in(const Symptom& symptom, double ratio) const {
  if (symptom.check == Check::refused) {
    if (!after.substitute.empty()) return Change::absent;
    if (before.refusal.empty()) return after.refusal.empty() ? Change::absent : Change::worse;
    return after.refusal.empty() ? Change::better : Change::alike;
  }
  if (const Change swap = swap_for_nan(symptom); swap != Change::absent) return swap;
  const Failure* old = counterpart(before, symptom);
  const Failure* now = counterpart(after, symptom);
  if (now == nullptr)
    return old != nullptr && after.refusal.empty() ? Change::better : Change::absent;
  if (old == nullptr || is_larger(*now, *old, ratio)) return Change::worse;
  return is_larger(*old, *now, ratio) ? Change::better : Change::alike;
}

Verdict PairVerdict::combined() const {
  Verdict verdict = after;
  verdict.instructions += before.instructions;
  if (verdict.extreme.empty()) verdict.extreme = before.extreme;
  if (verdict.substitute.empty() && !before.substitute.empty())
    verdict.substitute = "before the patch, " + before.substitute;
  for (Failure& failure : verdict.failures) {
    const bool is_worse = change_in(failure.symptom, kLargerRatio) == Change::worse;
    failure.symptom.effect = is_worse ? Effect::added : Effect::shared;
  }
  if (!after.refusal.empty()) {
    if (before.refusal.empty() && !after.over_limit && after.substitute.empty())
      verdict.failures.push_back(
          {{.check = Check::refused, .effect = Effect::added}, after.refusal});
    return verdict;
  }
  for (Failure failure : was_lost(after) ? std::vector<Failure>{} : before.failures) {
    const auto takes_its_place = [&](const Symptom& now) {
      return now.output == failure.symptom.output;
    };
    if (std::ranges::any_of(after.symptoms(), takes_its_place)) continue;
    failure.symptom.effect = Effect::removed;
    verdict.failures.push_back(std::move(failure));
  }
  return verdict;
}

PairVerdict Pair::run(const Case& c, const Checks& properties,
                      const std::function<bool()>& stop) const {
  PairVerdict both;
  // The patched kernel goes second, so that it is never checked for more than the old one was.
  both.before = examine_keeping(before, c, properties, timeout, stop, both.before_results);
  both.after = examine_keeping(after, c, properties, timeout, stop, both.after_results);
  follow_renamed_kernels(after.target, both);
  if (both.after_results.outputs.empty() || c.expect_error) return both;
  for (const auto& [name, tensor] : both.before_results.outputs) {
    if (both.after_results.outputs.contains(name)) continue;
    both.after = {.refusal = "it does not give " + name};
    break;
  }
  return both;
}

void Pair::restart() const {
  before.restart();
  after.restart();
}

Tester Pair::tester() const {
  const auto compare = [pair = *this](const Case& c, const Checks& properties, Seconds patience) {
    return Pair{pair.before, pair.after, patience}.run(c, properties).combined();
  };
  return {&after.domain(), timeout, compare, [pair = *this] { pair.restart(); }, &before.domain()};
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
