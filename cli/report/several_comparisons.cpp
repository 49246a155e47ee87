#include "cli/report/several_comparisons.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/lists.hpp"

namespace kernfuzz {
namespace {

const std::string& label_of(const Compared& compared) {
  return compared.comparison.regressed.target->label;
}

/// With its GPU, if the target was compared on several.
std::string title_of(const Compared& compared, std::span<const Compared> all) {
  const std::string& label = label_of(compared);
  return std::ranges::count(all, label, label_of) == 1
             ? label
             : fmt::format("{} on {}", label, compared.comparison.regressed.target->device.arch);
}

void add_sections(std::vector<Section> sections, Document& whole) {
  for (Section& section : sections) {
    const auto same = std::ranges::find(whole.sections, section.title, &Section::title);
    if (same == whole.sections.end()) {
      whole.sections.push_back(std::move(section));
    } else {
      std::ranges::move(section.findings, std::back_inserter(same->findings));
    }
  }
  std::ranges::stable_partition(
      whole.sections, [](const Section& some) { return some.status == TestStatus::failed; });
}

}  // namespace

Outcome outcome_of(std::span<const Compared> all, Outcome outcome) {
  for (const Compared& compared : all) {
    for (const std::string& failure : compared.outcome.failures)
      outcome.failures.push_back(fmt::format("{}: {}", title_of(compared, all), failure));
    for (const std::string& reason : compared.outcome.untested) add_once(outcome.untested, reason);
    for (const std::string& note : compared.outcome.notes) add_once(outcome.notes, note);
    outcome.any_judged = outcome.any_judged || compared.outcome.any_judged;
  }
  return outcome;
}

Document document_of(std::span<const Compared> all, const Outcome& outcome) {
  Names labels;
  Names architectures;
  for (const Compared& compared : all) {
    add_once(labels, label_of(compared));
    const std::string& arch = compared.comparison.regressed.target->device.arch;
    if (!arch.empty()) add_once(architectures, arch);
  }
  const std::string targets = counted(std::ssize(labels), "target") +
                              (architectures.size() > 1 ? " on " + listed(architectures) : "");
  Document whole{"verify", outcome, status_text(verdict_of(outcome), outcome),
                 outcome.failures.empty() ? "nothing new fails in " + targets
                                          : fmt::format("{}", fmt::join(outcome.failures, "; "))};
  for (const Compared& compared : all) {
    Document own = document_of(compared.comparison, compared.outcome);
    whole.facts.push_back(
        {"target", fmt::format("{}: {}", title_of(compared, all), own.verdict())});
    std::ranges::move(own.facts, std::back_inserter(whole.facts));
    if (std::ranges::count(all, label_of(compared), label_of) > 1) {
      for (Section& section : own.sections)
        section.title += ", on " + compared.comparison.regressed.target->device.arch;
    }
    add_sections(std::move(own.sections), whole);
    for (Table& table : own.tables) {
      table.title += ": " + title_of(compared, all);
      whole.tables.push_back(std::move(table));
    }
    // The tests of the outcome are added once, for the whole.
    std::ranges::copy_if(own.checks, std::back_inserter(whole.checks),
                         [&](const ReportedTest& test) {
                           return test.suite == label_of(compared) && test.name != kJudgedTest;
                         });
    whole.checks.push_back(judged_test(compared.comparison.regressed, outcome, own.verdict()));
    std::ranges::copy(own.input_coverage, std::back_inserter(whole.input_coverage));
    whole.seconds += own.seconds;
  }
  add_outcome_tests(whole);
  return whole;
}

std::string comparisons_json(std::span<const Compared> all, const Outcome& outcome) {
  constexpr std::array kJoined{"findings", "newly_refused", "shared", "fixed", "targets"};
  Json whole{{"verdict", verdict_of(outcome)}, {"cases", 0}};
  for (const char* key : kJoined) whole[key] = Json::array();
  Names architectures;
  for (const Compared& compared : all) {
    const Json own = Json::parse(
        with_outcome(comparison_json(compared.comparison, compared.outcome), compared.outcome));
    for (const char* key : kJoined)
      whole[key].insert(whole[key].end(), own[key].begin(), own[key].end());
    whole["cases"] = whole["cases"].get<int64_t>() + compared.comparison.cases();
    for (const Json& arch : own["architectures"]) add_once(architectures, arch.get<std::string>());
    whole["comparisons"].push_back(own);
  }
  whole["architectures"] = architectures;
  return json_file_text(whole);
}

}  // namespace kernfuzz
