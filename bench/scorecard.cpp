// scorecard [--quick] [--seeds N] [GLOB]: how well the harness finds each planted fault, as
// Markdown. The quick form is a test: one seed, bounded by cases; it asks that every fault is
// found, that most are explained, and that none is explained wrongly.
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>
#include <thread>

#include "bench/usual_test.hpp"
#include "cases/schema.hpp"
#include "cases/words.hpp"
#include "fuzz/campaign.hpp"
#include "fuzz/catalog.hpp"
#include "fuzz/explain_findings.hpp"

namespace kernfuzz {
namespace {

constexpr Seconds kPatience{60};
constexpr int64_t kQuickCases = 40'000;
/// A run goes on for this long after its first finding, to see whether the fault splits.
constexpr int64_t kFurtherCases = 1000;

struct Score {
  bool found = false;
  double cases = INFINITY;
  double seconds = INFINITY;
  double elements = INFINITY;
  double findings = 0;
  std::string check = "-";
  bool explained = false;  ///< The first finding was given a true cause.
  Names wrong_causes;      ///< Given to any of its findings.
  std::string cause;
};

Names true_causes(const Target& target) {
  std::istringstream lines(read_text(KERNFUZZ_CAUSES));
  for (std::string line; std::getline(lines, line);) {
    const Names words = line.starts_with('#') ? Names{} : split_words("causes.txt", line);
    if (!words.empty() && "faulty." + words[0] == target.name)
      return {words.begin() + 1, words.end()};
  }
  throw std::runtime_error("bench/causes.txt has no line for " + target.name);
}

void score_explanations(Job& job, const Target& target, const std::vector<Finding>& findings,
                        Score& score) {
  const Names truths = true_causes(target);
  for (const Finding& finding : findings) {
    const std::string cause =
        explain_finding(job, target, finding, Seconds(2), [] { return false; }).cause;
    if (&finding == &findings.front())
      std::tie(score.cause, score.explained) = std::pair(cause, contains(truths, cause));
    if (!cause.empty() && !contains(truths, cause)) score.wrong_causes.push_back(cause);
  }
}

Score score_of(const Target& target, uint64_t seed, bool quick) {
  std::array<Job, 1> job;
  Campaign campaign(target, {.seed = seed, .timeout = Seconds(quick ? 5 : 2)});
  const TargetReport& report = campaign.report();
  const auto start = Clock::now();
  Score score;
  std::vector<Finding> findings;
  const auto on_finding = [&] {
    const Finding& first = report.findings.front();
    if (score.found) return;
    findings = {first};
    score = {true,
             static_cast<double>(first.first_case),
             Seconds(Clock::now() - start).count(),
             static_cast<double>(main_input(first.smallest).values.size()),
             0,
             first.failure.symptom.check};
  };
  while (!score.found &&
         (quick ? report.tally.cases() < kQuickCases : Clock::now() - start < kPatience)) {
    campaign.run_round(job, INT64_MAX, {}, on_finding);
  }
  const int64_t last = report.tally.cases() + (score.found && !quick ? kFurtherCases : 0);
  while (report.tally.cases() < last) campaign.run_round(job, last, {});
  score.findings = static_cast<double>(report.findings.size());
  for (const Finding& finding : report.findings) {
    if (finding.smallest != findings.front().smallest) findings.push_back(finding);
  }
  score_explanations(job[0], target, findings, score);
  return score;
}

std::vector<double> sorted(const std::vector<Score>& scores, double Score::* field) {
  std::vector<double> values(scores.size());
  std::ranges::transform(scores, values.begin(), field);
  std::ranges::sort(values);
  return values;
}

double median(const std::vector<Score>& scores, double Score::* field) {
  return sorted(scores, field)[scores.size() / 2];
}

std::string explained_text(const std::vector<Score>& scores) {
  std::string text =
      fmt::format("{}/{}", std::ranges::count(scores, true, &Score::explained), scores.size());
  const auto right = std::ranges::find(scores, true, &Score::explained);
  if (right != scores.end()) text += fmt::format(" `{}`", right->cause);
  for (const Score& score : scores) {
    for (const std::string& cause : score.wrong_causes) text += fmt::format(", WRONG `{}`", cause);
  }
  return text;
}

void print_row(const Target& target, const std::vector<Score>& scores, bool usual) {
  fmt::print("| `{}` | {} | {}/{} | {} | {:.2f} | {:.2f} | {} | {} | {} | {} |\n",
             target.name.substr(target.name.find('.') + 1), scores[0].check,
             std::ranges::count(scores, true, &Score::found), scores.size(),
             median(scores, &Score::cases), median(scores, &Score::seconds),
             sorted(scores, &Score::seconds).back(), median(scores, &Score::elements),
             fmt::join(sorted(scores, &Score::findings), " "), explained_text(scores),
             usual ? "yes" : "no");
}

int run(const std::string& glob, int64_t seeds, bool quick) {
  const Catalog catalog(KERNFUZZ_BUILD_DIR);
  std::vector<Job> jobs(std::max(std::thread::hardware_concurrency(), 1U));
  std::vector<Target> faults = catalog.resolve({glob}, jobs[0]);
  // These are planted where random cases are not meant to reach, to compare the engines on.
  std::erase_if(faults,
                [](const Target& fault) { return fault.name.starts_with("faulty.narrow_"); });
  std::vector<Score> all(faults.size() * seeds);
  in_parallel(jobs, std::ssize(all),
              [&](Job&, int64_t i) { all[i] = score_of(faults[i / seeds], 1 + i % seeds, quick); });

  std::map<Op, UsualTest> usual_tests;
  int64_t usual = 0;
  fmt::print(
      "| Fault | First check | Found | Cases | Seconds | Slowest | Elements | Findings | Explained "
      "| Usual "
      "test |\n"
      "|---|---|---|---|---|---|---|---|---|---|\n");
  for (int64_t i = 0; i < std::ssize(faults); ++i) {
    const Op op = faults[i].domain.declaration().op;
    const std::vector<Target> correct =
        catalog.resolve({fmt::format("cpu.{}", name_of(op))}, jobs[0]);
    const bool caught =
        usual_tests.try_emplace(op, jobs[0], correct[0]).first->second.fails(jobs[0], faults[i]);
    usual += caught ? 1 : 0;
    print_row(faults[i], {all.begin() + i * seeds, all.begin() + (i + 1) * seeds}, caught);
  }
  const int64_t found = std::ranges::count(all, true, &Score::found);
  fmt::print(
      "\n{} of {} runs found their fault, in a median of {:.2f} s and at most {:.1f} s; {} gave "
      "one or two\n"
      "findings. The usual test finds {} of the {} faults.\n",
      found, all.size(), median(all, &Score::seconds), sorted(all, &Score::seconds).back(),
      std::ranges::count_if(all, [](const Score& s) { return s.found && s.findings <= 2; }), usual,
      faults.size());
  const int64_t explained = std::ranges::count(all, true, &Score::explained);
  const int64_t misled =
      std::ranges::count_if(all, [](const Score& s) { return !s.wrong_causes.empty(); });
  fmt::print(
      "In {} runs the first finding had the right cause; in {} some finding had a wrong one.\n",
      explained, misled);
  return found == std::ssize(all) && 5 * explained >= 4 * found && misled == 0 ? 0 : 1;
}

}  // namespace
}  // namespace kernfuzz

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only if stderr is broken
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool quick = kernfuzz::contains(arguments, "--quick");
  try {
    int64_t seeds = quick ? 1 : 5;
    std::string glob = "faulty.*";
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i] == "--seeds") {
        seeds = std::max(std::stoi(arguments.at(++i)), 1);
      } else if (arguments[i] != "--quick") {
        glob = arguments[i];
      }
    }
    return kernfuzz::run(glob, seeds, quick);
  } catch (const std::exception& error) {
    fmt::print(stderr, "scorecard: {}\nusage: scorecard [--quick] [--seeds N] [GLOB]\n",
               error.what());
    return 2;
  }
}
