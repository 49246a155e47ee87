#include "fuzz/campaign/outcome.hpp"

#include <algorithm>
#include <set>

#include "core/base/error.hpp"
#include "core/base/words.hpp"
#include "properties/generate/generators.hpp"
#include "properties/relations.hpp"

namespace kernfuzz {
namespace {

// A declaration can rule out a dtype or a pass indirectly, as `--with inference` does the backward
// pass, so the generator is asked. Without their sizes, its first cases are tiny.
std::set<std::string> parts_generated(const Domain& domain) {
  constexpr int64_t kSampleCases = 48;
  Declaration any_size = domain.declaration();
  any_size.sizes.clear();
  const Domain sampled(std::move(any_size));
  std::set<std::string> parts;
  try {
    for (int64_t number = 0; number < kSampleCases; ++number) {
      for (std::string& part : parts_of(sampled, case_of(sampled, Inputs::ordinary, 0, {number})))
        parts.insert(std::move(part));
    }
  } catch (const InputError&) {
    // What it requires is too rare in a tiny case, so the declaration is taken at its word.
    for (std::string& part : parts_declared(domain.declaration())) parts.insert(std::move(part));
  }
  return parts;
}

// Generated cases are ill-conditioned now and then, so a few of those show no more than no case.
bool had_a_fair_try(const Tally::Part& part) {
  constexpr int64_t kTooManyForChance = 4;
  return part.judged > 0 || part.refused > 0 || part.tried >= kTooManyForChance;
}

std::string usual_refusal(const Tally& tally) {
  if (tally.refusals.empty()) return "";
  const auto usual =
      std::ranges::max_element(tally.refusals, {}, [](const auto& entry) { return entry.second; });
  return "; the most frequent refusal is: " + usual->first;
}

}  // namespace

Outcome::Status Outcome::status() const {
  if (!failures.empty()) return Status::failed;
  return untested.empty() ? Status::passed : Status::incomplete;
}

bool Outcome::is_allowed() const {
  return status() == Status::incomplete && allow_incomplete && any_judged;
}

int Outcome::exit_code() const {
  constexpr std::array kCodes{0, 1, 3};
  return is_allowed() ? 0 : kCodes[static_cast<size_t>(status())];
}

std::string_view name_of(Outcome::Status status) {
  constexpr std::array<std::string_view, 3> kNames{"passed", "failed", "incomplete"};
  return kNames[static_cast<size_t>(status)];
}

Names gaps_of(const TargetReport& report) {
  const Tally& tally = report.tally;
  const std::string& label = report.target->label;
  if (tally.judged == 0)
    return {fmt::format("not one case was judged on {}{}", label, usual_refusal(tally))};
  Names gaps;
  // Steering away from refusals must not hide how much of the declaration is refused.
  const int64_t tried = tally.cases() - tally.not_taken - tally.over_limit - tally.avoiding.tried;
  const int64_t judged = tally.judged - tally.avoiding.judged;
  if (4 * judged < tried) {
    gaps.push_back(fmt::format(
        "over three quarters of the cases on {} were refused or ill-conditioned: {} of {}{}", label,
        grouped(tried - judged), grouped(tried), usual_refusal(tally)));
  }
  for (const auto& [part, count] : tally.parts) {
    if (count.judged > 0 || !had_a_fair_try(count)) continue;
    gaps.push_back(fmt::format("{} was never judged on {}: {} refused or ill-conditioned", part,
                               label, counted(count.tried, "case")));
  }
  return gaps;
}

void add_gaps(const TargetReport& report, Outcome& outcome) {
  outcome.any_judged = outcome.any_judged || report.tally.judged > 0;
  std::ranges::move(gaps_of(report), std::back_inserter(outcome.untested));
}

void add_untried(const TargetReport& report, const Domain& asked, bool out_of_time,
                 Outcome& outcome) {
  const Tally& tally = report.tally;
  Names untried = parts_declared(asked.declaration());
  std::erase_if(untried, [&](const std::string& part) {
    return tally.parts.contains(part) && had_a_fair_try(tally.parts.at(part));
  });
  if (untried.empty() || tally.judged == 0) return;
  const std::set<std::string> possible = parts_generated(asked);
  std::erase_if(untried, [&](const std::string& part) { return !possible.contains(part); });
  if (untried.empty()) return;
  (out_of_time ? outcome.untested : outcome.notes)
      .push_back(fmt::format("no case of {} was judged on {}: {} after {}", listed(untried),
                             report.target->label,
                             out_of_time ? "the time ran out" : "--cases ended the run",
                             counted(tally.cases(), "case")));
}

void add_remarks(const TargetReport& report, Outcome& outcome) {
  outcome.untested.insert(outcome.untested.end(), report.untested.begin(), report.untested.end());
  outcome.notes.insert(outcome.notes.end(), report.notes.begin(), report.notes.end());
  const Declaration& declaration = report.target->domain.declaration();
  for (const Check check : unchecked_properties(declaration)) {
    (contains(declaration.promises, name_of(check)) ? outcome.untested : outcome.notes)
        .push_back(fmt::format("{} was not checked on {}: kernfuzz has no such check for {}",
                               name_of(check), report.target->label, name_of(declaration.op)));
  }
  if (report.tally.substituted > 0) {
    outcome.untested.push_back(fmt::format("left out {} on {}, as only a host substitute ran: {}",
                                           counted(report.tally.substituted, "case"),
                                           report.target->label, report.tally.substitute));
  }
  if (report.tally.over_limit > 0) {
    outcome.notes.push_back(fmt::format("left out {} on {}, as too large for this process's ulimit",
                                        counted(report.tally.over_limit, "huge case"),
                                        report.target->label));
  }
  if (const int64_t stalls = report.target->stalls->load(); stalls > 0) {
    outcome.notes.push_back(
        fmt::format("the machine stalled during {} of {}; each was given more time, or run again",
                    counted(stalls, "call"), report.target->label));
  }
}

void add_unused_entries(const KnownList& known, std::span<const Target> targets, Outcome& outcome) {
  int64_t unused = 0;
  Names patterns;
  for (const KnownEntry& entry : known) {
    const auto is_named = [&](const Target& t) { return names_target(entry.target, t.label); };
    if (std::ranges::any_of(targets, is_named)) continue;
    ++unused;
    if (!contains(patterns, entry.target)) patterns.push_back(entry.target);
  }
  if (unused == 0) return;
  outcome.notes.push_back(fmt::format("{} known {} no target of this run, but {}", grouped(unused),
                                      unused == 1 ? "entry names" : "entries name",
                                      listed(patterns, 5)));
}

}  // namespace kernfuzz
