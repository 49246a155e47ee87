// The document of `verify`.
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/report/document.hpp"
#include "cli/report/text.hpp"

namespace kernfuzz {
namespace {

std::string change_phrase(CaseChange change) {
  std::string phrase(name_of(change));
  std::ranges::replace(phrase, '_', ' ');
  return phrase;
}

std::string duration_text(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  return seconds >= 1e-3 ? fmt::format("{:.2f} ms", seconds * 1e3)
                         : fmt::format("{:.1f} us", seconds * 1e6);
}

std::string speed_phrase(const Comparison& comparison, const Timing& timing) {
  if (!timing.measurable()) return "no measurable change";
  return fmt::format("{:.2f}x as {}{}", timing.median > 1 ? timing.median : 1 / timing.median,
                     timing.median > 1 ? "slow" : "fast",
                     comparison.too_slow(timing) ? ", past the limit" : "");
}

void add_speed(const Comparison& comparison, Document& document) {
  Table table{"Speed", {"shape", "before", "after", "time ratio (99%)", "change"}, "lrrrl"};
  for (const Timing& timing : comparison.speed.timings) {
    const std::string interval = fmt::format("{:.2f} to {:.2f}", timing.low, timing.high);
    const std::string phrase = speed_phrase(comparison, timing);
    table.rows.push_back({timing.name, duration_text(timing.before_seconds),
                          duration_text(timing.after_seconds), interval, phrase});
    const bool too_slow = comparison.too_slow(timing);
    document.checks.push_back({comparison.regressed.target->label, "speed: " + timing.name,
                               too_slow ? TestStatus::failed : TestStatus::passed,
                               fmt::format("{}; time ratio {}", phrase, interval)});
    if (comparison.max_slowdown && !too_slow && timing.low <= 1 + *comparison.max_slowdown &&
        timing.high > 1 + *comparison.max_slowdown) {
      table.notes.push_back(fmt::format(
          "{}: the limit lies within the interval, so it does not reject; more --rounds narrow it.",
          timing.name));
    }
  }
  for (const std::string& reason : comparison.speed.left_out)
    table.notes.push_back("Not timed: " + reason);
  if (!table.rows.empty() || !table.notes.empty()) document.tables.push_back(std::move(table));
}

void add_work(const Comparison& comparison, Document& document) {
  Table table{"Emulated work",
              {"shape", "warp instructions", "global accesses", "shared accesses", "launches"},
              "lrrrr"};
  for (const WorkCounts& counts : comparison.speed.counts) {
    const auto both = [&](int64_t EmulatedWork::* count) {
      return grouped(counts.before.*count) + " -> " + grouped(counts.after.*count);
    };
    table.rows.push_back({counts.name, both(&EmulatedWork::instructions),
                          both(&EmulatedWork::global_accesses),
                          both(&EmulatedWork::shared_accesses), both(&EmulatedWork::launches)});
  }
  table.notes = {
      "These count PTX instructions by warps, before -> after. They are not a measure of speed."};
  if (!table.rows.empty()) document.tables.push_back(std::move(table));
}

void add_accuracy_table(const Comparison& comparison, Document& document) {
  Table table{"Accuracy",
              {"output", "same bits", "mean error", "worst error", "bias", "bias away from 0"},
              "lrrrrr"};
  int64_t outputs = 0;
  int64_t identical = 0;
  for (const OutputAccuracy& own : comparison.accuracy) {
    const auto means = [&](double ErrorShares::* sum, bool is_signed) {
      const double before = 100 * own.mean(own.before.*sum);
      const double after = 100 * own.mean(own.after.*sum);
      return is_signed ? fmt::format("{:+.2f} -> {:+.2f}", before, after)
                       : fmt::format("{:.2f} -> {:.2f}", before, after);
    };
    table.rows.push_back(
        {own.output, percent_text(own.identical_cases, own.cases), means(&ErrorShares::size, false),
         fmt::format("{:.1f} -> {:.1f}", 100 * own.before.worst, 100 * own.after.worst),
         means(&ErrorShares::bias, true), means(&ErrorShares::outward, true)});
    outputs += own.cases;
    identical += own.identical_cases;
  }
  if (outputs == 0) return;
  table.notes = {
      "Errors are in percent of the bound, before -> after, on generated cases that both pass."};
  document.tables.push_back(std::move(table));
  document.facts.push_back(
      {"bits", fmt::format("{} of {} stayed bit-identical", percent_text(identical, outputs),
                           counted(outputs, "passing output"))});
}

void add_saved_cases(const Comparison& comparison, Document& document) {
  Table table{"Saved cases that fail on either side", {"case", "change"}, "ll"};
  for (const ReplayedCase& saved : comparison.saved) {
    if (saved.change == CaseChange::still_passing || saved.change == CaseChange::newly_taken ||
        saved.change == CaseChange::not_judged) {
      continue;
    }
    table.rows.push_back(
        {saved.path.string(), change_phrase(saved.change) + (saved.claimed ? " (--fixes)" : "")});
  }
  if (!table.rows.empty()) document.tables.push_back(std::move(table));
}

void add_facts(const Comparison& c, Document& document) {
  Names changes;
  for (size_t i = 0; i < c.changes.size(); ++i) {
    if (c.changes[i] > 0)
      changes.push_back(grouped(c.changes[i]) + " " + change_phrase(static_cast<CaseChange>(i)));
  }
  document.facts = {{"before", c.before_name + device_phrase(*c.fixed.target)},
                    {"after", c.after_name + device_phrase(*c.regressed.target)},
                    {"cases", fmt::format("{} saved, {} generated, {} guided by coverage and {} "
                                          "around failures; {:.1f} s, seed {}",
                                          grouped(std::ssize(c.saved)), grouped(c.generated),
                                          grouped(c.guided), grouped(c.probes), c.seconds, c.seed)},
                    {"of them", fmt::format("{}", fmt::join(changes, ", "))}};
  if (c.fixed.target->emulated())
    document.facts.push_back({"old ran", what_ran_where(*c.fixed.target)});
  if (c.regressed.target->emulated())
    document.facts.push_back({"new ran", what_ran_where(*c.regressed.target)});
  if (!c.loosened.empty())
    document.facts.push_back({"looser", fmt::format("{}", fmt::join(c.loosened, "; "))});
  if (c.unrepeated > 0) {
    document.facts.push_back(
        {"flaky", counted(c.unrepeated, "failure") + " after the patch did not come again"});
  }
  if (c.unexamined > 0) {
    document.facts.push_back({"skipped", counted(c.unexamined, "failure") +
                                             " not shrunk, being much like a finding above"});
  }
}

std::string verdict_reasons(const Comparison& c, const Outcome& outcome) {
  Names reasons = outcome.failures;
  if (reasons.empty() && !outcome.untested.empty()) {
    const std::string& first = outcome.untested.front();
    reasons = {first.substr(0, first.find('\n'))};
    if (outcome.untested.size() > 1)
      reasons.push_back(fmt::format("and {} more", outcome.untested.size() - 1));
  }
  if (reasons.empty()) {
    reasons = {"nothing new fails"};
    if (!c.fixed.findings.empty())
      reasons.push_back(counted(std::ssize(c.fixed.findings), "finding") + " fixed");
    if (!c.shared.findings.empty())
      reasons.push_back(counted(std::ssize(c.shared.findings), "finding") + " shared by both");
  }
  return fmt::format("{}", fmt::join(reasons, "; "));
}

}  // namespace

Document document_of(const Comparison& c, const Outcome& outcome) {
  Document document{"verify", outcome, status_text(verdict_of(outcome), outcome),
                    verdict_reasons(c, outcome)};
  document.seconds = c.seconds;
  const auto add_section = [&](const TargetReport& report, Section section) {
    for (const Finding& finding : report.findings)
      section.findings.push_back(entry_of(*report.target, finding));
    if (!section.findings.empty()) document.sections.push_back(std::move(section));
  };
  add_section(c.regressed, {"Newly failing", "new", TestStatus::failed});
  add_section(c.refused, {"Newly refused", "new", TestStatus::failed});
  add_section(c.surviving, {"Said to be fixed, and still failing", "survives", TestStatus::failed});
  add_section(c.fixed, {"Fixed", "fixed", TestStatus::passed});
  add_section(c.shared, {"Still failing, shared by both", "shared", TestStatus::skipped});
  add_facts(c, document);
  add_saved_cases(c, document);
  add_accuracy_table(c, document);
  add_work(c, document);
  add_speed(c, document);
  document.checks.push_back(judged_test(c.regressed, outcome, document.verdict()));
  if (c.regressed.tally.reached) document.input_coverage.push_back(&c.regressed);
  add_outcome_tests(document);
  return document;
}

}  // namespace kernfuzz
