#include "fuzz/verify/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include "properties/declare/precision_keys.hpp"

namespace kernfuzz {
namespace {

Names objections_to(const Comparison& c) {
  Names reasons;
  const auto add = [&](size_t count, const char* one, const char* many) {
    if (count > 0) reasons.push_back(fmt::format("{} {}", count, count == 1 ? one : many));
  };
  add(c.regressed.findings.size(), "new failure", "new failures");
  add(c.refused.findings.size(), "new refusal", "new refusals");
  if (!c.surviving.findings.empty()) reasons.emplace_back("a fault that was to be fixed survives");
  add(std::ranges::count_if(c.speed.timings, [&](const Timing& t) { return c.too_slow(t); }),
      "shape is slower than --max-slowdown allows", "shapes are slower than --max-slowdown allows");
  return reasons;
}

}  // namespace

Outcome outcome_of(const Comparison& comparison, Outcome outcome) {
  const Comparison& c = comparison;
  outcome.failures = objections_to(c);
  if (c.interrupted) outcome.untested.emplace_back("it was interrupted");
  add_gaps(c.regressed, outcome);
  add_untried(c.regressed, c.regressed.target->domain, c.out_of_time || c.interrupted, outcome);
  if (c.max_slowdown && c.speed.timings.empty())
    outcome.untested.emplace_back("--max-slowdown is set, and nothing was timed");
  outcome.untested.insert(outcome.untested.end(), c.untested.begin(), c.untested.end());
  outcome.notes.insert(outcome.notes.end(), c.notes.begin(), c.notes.end());
  for (const TargetReport* report : {&c.regressed, &c.refused, &c.surviving, &c.shared, &c.fixed})
    add_remarks(*report, outcome);
  // Four of those reports are of one target, and each has its notes.
  std::set<std::string> seen;
  std::erase_if(outcome.notes, [&](const std::string& note) { return !seen.insert(note).second; });
  return outcome;
}

std::string_view verdict_of(const Outcome& outcome) {
  constexpr std::array<std::string_view, 3> kVerdicts{"accept", "reject", "incomplete"};
  return kVerdicts[static_cast<size_t>(outcome.status())];
}

Names loosened_between(const Declaration& before, const Declaration& after) {
  Names notes;
  const auto note = [&](bool now, bool was, std::string text) {
    if (now && !was) notes.push_back(std::move(text));
  };
  for (const std::string& promise : before.promises)
    note(!contains(after.promises, promise), false, "it no longer promises " + promise);
  for (const Output& output : before.op->outputs)
    note(before.writes(output), after.writes(output),
         fmt::format("it no longer writes {}", output.name));
  for (const auto& [output, over] : after.in_place)
    note(true, before.in_place.contains(output),
         fmt::format("it now writes {} over {}", output, over));
  std::ranges::move(precision_loosened(before.precision, after.precision),
                    std::back_inserter(notes));
  const Conventions& was = before.conventions;
  const Conventions& now = after.conventions;
  note(now.empty_row == EmptyRow::undefined, was.empty_row == EmptyRow::undefined,
       "a row with no key is now undefined");
  note(now.spare_tokens == SpareTokens::untouched, was.spare_tokens == SpareTokens::untouched,
       "spare tokens are now left untouched");
  note(now.masked_nan_may_spread, was.masked_nan_may_spread, "a NaN under a mask may now spread");
  return notes;
}

}  // namespace kernfuzz
