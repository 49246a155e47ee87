// scorecard [--quick] [--seeds N] [GLOB]: how well the harness finds each planted fault, as
// Markdown. The quick form is a test: one seed, bounded by cases. docs/scorecard.md says what
// each form must reach to exit with 0.
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>
#include <thread>

#include "bench/fault_file.hpp"
#include "bench/usual_test.hpp"
#include "core/base/words.hpp"
#include "core/cases/case_file.hpp"
#include "core/cases/schema.hpp"
#include "fuzz/campaign/campaign.hpp"
#include "fuzz/campaign/catalog.hpp"
#include "fuzz/campaign/explain_findings.hpp"
#include "fuzz/findings/nesting.hpp"
#include "fuzz/findings/remeasure.hpp"
#include "fuzz/guided/engine.hpp"

namespace kernfuzz {
namespace {

constexpr const char* kEveryFault = "faulty.*";
/// For each engine, as a night gives each half of its time.
constexpr Seconds kPatience{30};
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
  bool explicable = true;  ///< Some cause that the explainer has is true of the fault.
  int64_t causes = 0;      ///< How many of its findings were given one.
  Names wrong_causes;      ///< Given to any of its findings.
  std::string cause;
  /// If the fault has planted lines: whether a finding names one, and none names another line.
  std::optional<bool> located;
  bool names_its_line = true;  ///< Some finding does, whatever the others name.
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

/// With the case, so that it can be replayed.
void show_miss(const Target& target, const Finding& finding, const std::string& what) {
  fmt::print(stderr, "{}: {} of {} {}: {}\n{}\n", target.name,
             name_of(finding.failure.symptom.check), finding.failure.symptom.output, what,
             finding.failure.detail, case_text(finding.repro()));
}

void score_explanations(Job& job, const Target& target, std::vector<Finding>& findings,
                        Score& score) {
  const Names truths = true_causes(target);
  score.explicable = truths != Names{"-"};
  for (Finding& finding : findings) {
    finding.explanation = explain_finding(job, target, finding, Seconds(2), [] { return false; });
    const std::string& cause = finding.explanation.cause;
    score.causes += cause.empty() ? 0 : 1;
    if (&finding == &findings.front())
      std::tie(score.cause, score.explained) = std::pair(cause, contains(truths, cause));
    if (cause.empty() || contains(truths, cause)) continue;
    score.wrong_causes.push_back(cause);
    show_miss(target, finding, "was given the cause " + cause);
  }
}

bool has_line(const Finding& finding) {
  return finding.failure.site && !finding.failure.site->file.empty();
}

bool is_located(const Target& target, const FaultFile& planted,
                const std::vector<Finding>& findings) {
  bool located = std::ranges::any_of(findings, has_line);
  for (const Finding& finding : findings) {
    if (!has_line(finding) || is_planted_at(planted, *finding.failure.site)) continue;
    located = false;
    const Site& site = *finding.failure.site;
    show_miss(target, finding, fmt::format("names {}:{}", site.file, site.line));
  }
  return located;
}

/// How many a report would list. `explained` has an explanation for each of the report's.
double reported_findings(Job& job, TargetReport& report, const std::vector<Finding>& explained) {
  const auto never = [] { return false; };
  if (report.findings.size() > 1) measure_findings(job, report, Seconds(2), never);
  for (Finding& finding : report.findings)
    finding.explanation =
        std::ranges::find(explained, finding.smallest, &Finding::smallest)->explanation;
  nest_findings(tester_for(job, *report.target, Seconds(2)), report.findings, never);
  return static_cast<double>(report.findings.size());
}

/// With the guided engine if it is given a `pool`.
Score score_of(const Target& target, uint64_t seed, bool quick, const Path& pool) {
  std::array<Job, 1> job;
  const CampaignOptions options{.seed = seed, .timeout = Seconds(quick ? 5 : 2)};
  std::optional<GuidedEngine> engine;
  if (!pool.empty()) engine.emplace(guide_program(KERNFUZZ_BUILD_DIR), target, options, pool);
  Campaign campaign(target, options, engine ? &*engine : nullptr);
  TargetReport& report = campaign.report();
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
             std::string(name_of(first.failure.symptom.check))};
  };
  const FaultFile planted = read_fault_file(target);
  // An out-of-bounds access may land on other data, and then is a wrong value with no line.
  const auto done = [&] {
    return score.found &&
           (planted.places.empty() || std::ranges::any_of(report.findings, has_line));
  };
  while (!done() &&
         (quick ? report.tally.cases() < kQuickCases : Clock::now() - start < kPatience)) {
    campaign.run_round(job, INT64_MAX, {}, on_finding);
  }
  const int64_t last = report.tally.cases() + (score.found && !quick ? kFurtherCases : 0);
  while (report.tally.cases() < last) campaign.run_round(job, last, {});
  for (const Finding& finding : report.findings) {
    if (finding.smallest != findings.front().smallest) findings.push_back(finding);
  }
  if (!planted.places.empty()) {
    score.located = is_located(target, planted, findings);
    score.names_its_line = std::ranges::any_of(findings, [&](const Finding& finding) {
      return has_line(finding) && is_planted_at(planted, *finding.failure.site);
    });
  }
  score_explanations(job[0], target, findings, score);
  score.findings = reported_findings(job[0], report, findings);
  return score;
}

/// The random engine, and in the full form then the guided one.
Score score_of(const Target& target, uint64_t seed, bool quick) {
  Score score = score_of(target, seed, quick, {});
  if (score.found || quick) return score;
  const Path pool = std::filesystem::temp_directory_path() /
                    fmt::format("scorecard-{}-{}-{}", getpid(), target.name, seed);
  score = score_of(target, seed, quick, pool);
  remove_all(pool);
  score.seconds += kPatience.count();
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

bool is_cuda(const Target& fault) { return fault.device.kind != DeviceKind::cpu; }

int64_t count_located(const std::vector<Score>& scores) {
  return std::ranges::count(scores, std::optional(true), &Score::located);
}

/// `last` is whether the usual test finds a CPU fault, or how often a CUDA fault was located.
void print_row(const Target& target, const std::vector<Score>& scores, const std::string& last) {
  fmt::print("| `{}` | {} | {}/{} | {} | {:.2f} | {:.2f} | {} | {} | {} | {} |\n",
             target.name.substr(target.name.find('.') + 1), scores[0].check,
             std::ranges::count(scores, true, &Score::found), scores.size(),
             median(scores, &Score::cases), median(scores, &Score::seconds),
             sorted(scores, &Score::seconds).back(), median(scores, &Score::elements),
             fmt::join(sorted(scores, &Score::findings), " "), explained_text(scores), last);
}

/// Returns whether the runs are good enough.
bool print_summary(const std::vector<Score>& all, bool quick) {
  const auto count = [&](auto test) { return std::ranges::count_if(all, test); };
  const int64_t found = count(&Score::found);
  const int64_t explained = count(&Score::explained);
  const int64_t explicable = count(&Score::explicable);
  int64_t causes = 0;
  int64_t wrong = 0;
  double findings = 0;
  for (const Score& score : all) {
    causes += score.causes;
    wrong += std::ssize(score.wrong_causes);
    findings += score.findings;
  }
  const int64_t with_lines = count([](const Score& s) { return s.located.has_value(); });
  fmt::print(
      "\n{} of {} runs found their fault, in a median of {:.2f} s and at most {:.1f} s, as {:.2f} "
      "findings each.\n"
      "In {} of the {} runs whose fault has a listed cause, the first finding had it; {} of the {} "
      "causes given were wrong.\n",
      found, all.size(), median(all, &Score::seconds), sorted(all, &Score::seconds).back(),
      findings / static_cast<double>(std::max<int64_t>(found, 1)), explained, explicable, wrong,
      causes);
  if (with_lines > 0) {
    fmt::print("{} of {} runs on memory faults and races located them.\n", count_located(all),
               with_lines);
  }
  const bool says_nothing_false =
      quick ? wrong == 0 && count_located(all) == with_lines : 50 * wrong <= causes;
  return found == std::ssize(all) && count(&Score::names_its_line) == std::ssize(all) &&
         5 * explained >= 4 * explicable && says_nothing_false;
}

/// The one that a CPU fault was planted in.
Target correct_kernel(const Catalog& catalog, Job& job, const Target& fault) {
  const Declaration& planted = fault.domain.declaration();
  for (Target& kernel : catalog.resolve({"cpu.*"}, job)) {
    const Declaration& own = kernel.domain.declaration();
    if (own.op == planted.op && own.required == planted.required) return std::move(kernel);
  }
  throw std::runtime_error("no cpu.* target has the op and the required features of " + fault.name);
}

/// One table, of CPU faults or of CUDA faults. The usual test has no meaning under emulation,
/// whose checks it would not have.
bool score_faults(const Catalog& catalog, std::vector<Job>& jobs, const std::vector<Target>& faults,
                  int64_t seeds, bool quick) {
  if (faults.empty()) return true;
  std::vector<Score> all(faults.size() * seeds);
  in_parallel(jobs, std::ssize(all),
              [&](Job&, int64_t i) { all[i] = score_of(faults[i / seeds], 1 + i % seeds, quick); });

  const bool cuda = is_cuda(faults[0]);
  fmt::print(
      "\n| Fault | First check | Found | Cases | Seconds | Slowest | Elements | Findings "
      "| Explained | {} |\n|---|---|---|---|---|---|---|---|---|---|\n",
      cuda ? "Located" : "Usual test");
  std::map<std::string, UsualTest> usual_tests;
  int64_t usual = 0;
  for (int64_t i = 0; i < std::ssize(faults); ++i) {
    const std::vector<Score> scores(all.begin() + i * seeds, all.begin() + (i + 1) * seeds);
    if (cuda) {
      print_row(faults[i], scores,
                scores[0].located ? fmt::format("{}/{}", count_located(scores), seeds) : "-");
      continue;
    }
    const Target correct = correct_kernel(catalog, jobs[0], faults[i]);
    const bool caught = usual_tests.try_emplace(correct.name, jobs[0], correct)
                            .first->second.fails(jobs[0], faults[i]);
    usual += caught ? 1 : 0;
    print_row(faults[i], scores, caught ? "yes" : "no");
  }
  const bool good = print_summary(all, quick);
  if (!cuda) fmt::print("The usual test finds {} of the {} faults.\n", usual, faults.size());
  return good;
}

int run(const std::string& glob, int64_t seeds, bool quick) {
  Catalog catalog(KERNFUZZ_BUILD_DIR);
  const Catalog emulated(KERNFUZZ_BUILD_DIR, {}, {.device = "emulated"});
  catalog.on_absence([](const Absence& absence) { fmt::print("{}\n", absence_text(absence)); });
  std::vector<Job> jobs(std::max(std::thread::hardware_concurrency(), 1U));
  std::vector<Target> cpu;
  std::vector<Target> cuda;
  for (Target& fault : catalog.resolve({glob}, jobs[0])) {
    // A narrow fault takes the guided engine, and that does not repeat for a seed.
    if (quick && (fault.name.starts_with("faulty.narrow_") || read_fault_file(fault).slow)) {
      fmt::print("{} is left to the full scorecard\n", fault.name);
      continue;
    }
    if (is_cuda(fault)) {
      cuda.push_back(emulated.resolve({fault.name}, jobs[0]).front());
    } else {
      cpu.push_back(std::move(fault));
    }
  }
  if (glob == kEveryFault && cpu.empty()) throw std::runtime_error("no CPU fault can be run");
  const bool cpu_good = score_faults(catalog, jobs, cpu, seeds, quick);
  return score_faults(catalog, jobs, cuda, seeds, quick) && cpu_good ? 0 : 1;
}

}  // namespace
}  // namespace kernfuzz

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only if stderr is broken
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool quick = kernfuzz::contains(arguments, "--quick");
  try {
    int64_t seeds = quick ? 1 : 5;
    std::string glob = kernfuzz::kEveryFault;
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
