#include <unistd.h>

#include <algorithm>
#include <limits>

#include "cases/error.hpp"
#include "cli/commands.hpp"
#include "cli/publish.hpp"
#include "cli/target_options.hpp"
#include "cli/text.hpp"
#include "fuzz/campaign.hpp"
#include "fuzz/corpus.hpp"

namespace kernfuzz {
namespace {

struct FuzzArguments {
  Names targets;
  TargetOptions target_options;
  CampaignOptions campaign;
  std::optional<Seconds> time;   ///< For all targets together.
  std::optional<int64_t> cases;  ///< For each target.
  int jobs = 1;
  std::string corpus = "corpus";
  ReportFiles reports;
};

// Failures that are in hand when the time is up, or at Ctrl-C, get this long to shrink.
constexpr Seconds kGrace{3};

/// One line on a terminal that is rewritten in place.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (on_terminal_) static_cast<void>(std::fputs("\r\x1b[K", stderr));
  }

  void show(const std::vector<Campaign>& campaigns, const Campaign& current, Seconds elapsed) {
    if (!on_terminal_ || elapsed - shown_at_ < Seconds(0.1)) return;
    shown_at_ = elapsed;
    int64_t cases = 0;
    int64_t findings = 0;
    for (const Campaign& campaign : campaigns) {
      cases += campaign.report().tally.cases();
      findings += std::ssize(campaign.report().findings);
    }
    fmt::print(stderr, "\r\x1b[K{:.0f} s, {}, {}; now {:.32}", elapsed.count(),
               counted(cases, "case"), counted(findings, "finding"),
               printable(current.report().target->name));
  }

 private:
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  Seconds shown_at_{-1};
};

/// Shares the time evenly among the targets, and saves findings as they come.
class Run {
 public:
  Run(const FuzzArguments& arguments, const std::vector<Target>& targets, Corpus corpus)
      : arguments_(arguments), corpus_(std::move(corpus)), spent_(targets.size()) {
    campaigns_.reserve(targets.size());
    for (const Target& target : targets) campaigns_.emplace_back(target, arguments.campaign);
  }

  void fuzz(std::span<Job> jobs) {
    Progress progress;
    while (const std::optional<size_t> next = next_campaign()) {
      Campaign& campaign = campaigns_[*next];
      const bool owed = is_owed_a_case(campaign);
      const StopSignals stop{[&] { return is_over(Seconds(0)) && (!owed || interrupted_at()); },
                             [&] { return is_over(kGrace); }};
      const Seconds before = elapsed();
      campaign.run_round(jobs, case_limit(), stop, [&] {
        save();
        progress.show(campaigns_, campaign, elapsed());
      });
      spent_[*next] += elapsed() - before;
      progress.show(campaigns_, campaign, elapsed());
    }
  }

  Report finish() {
    save();
    if (!save_error_.empty()) complain(save_error_);
    Report report{{}, elapsed().count(), arguments_.campaign.seed, interrupted_at().has_value()};
    for (Campaign& campaign : campaigns_) report.targets.push_back(std::move(campaign.report()));
    return report;
  }

 private:
  Seconds elapsed() const { return Clock::now() - start_; }
  int64_t case_limit() const {
    return arguments_.cases.value_or(std::numeric_limits<int64_t>::max());
  }

  bool is_over(Seconds grace) const {
    const auto interrupt = interrupted_at();
    return (arguments_.time && elapsed() >= *arguments_.time + grace) ||
           (interrupt && Clock::now() >= *interrupt + grace);
  }

  // However short the time, each target gets a few tries at having one case judged.
  static bool is_owed_a_case(const Campaign& campaign) {
    return campaign.report().tally.judged == 0 && campaign.report().tally.cases() < 16;
  }

  std::optional<size_t> next_campaign() const {
    std::optional<size_t> next;
    for (size_t i = 0; i < campaigns_.size() && !interrupted_at(); ++i) {
      const bool has_time = !is_over(Seconds(0)) || is_owed_a_case(campaigns_[i]);
      if (has_time && campaigns_[i].report().tally.cases() < case_limit() &&
          (!next || spent_[i] < spent_[*next])) {
        next = i;
      }
    }
    return next;
  }

  // A full disk does not end the run: a finding that is still unsaved at the end is printed whole.
  void save() {
    std::vector<TargetReport*> reports;
    reports.reserve(campaigns_.size());
    for (Campaign& campaign : campaigns_) reports.push_back(&campaign.report());
    try {
      corpus_.save(reports);
      save_error_.clear();
    } catch (const InputError& error) {
      save_error_ = error.what();
    }
  }

  const FuzzArguments& arguments_;
  Corpus corpus_;
  std::vector<Campaign> campaigns_;
  std::vector<Seconds> spent_;
  Clock::time_point start_ = Clock::now();
  std::string save_error_;
};

int run_fuzz(const FuzzArguments& arguments) {
  check_report_files(arguments.reports);
  Corpus corpus(arguments.corpus);
  std::vector<Job> jobs(arguments.jobs);
  const std::vector<Target> targets =
      catalog_for(arguments.target_options).resolve(arguments.targets, jobs.front());
  catch_interrupts();
  Run run(arguments, targets, std::move(corpus));
  bool complete = true;
  try {
    run.fuzz(jobs);
  } catch (const TargetError& error) {
    complain(error.what());
    complete = false;
  }
  const Report report = run.finish();
  publish(report, arguments.reports);
  if (!report.findings().empty()) return kExitFindings;
  for (const TargetReport& target : report.targets) {
    if (!complete || target.tally.judged > 0) continue;
    complain(fmt::format("not one case was judged on {}", target.target->label));
    complete = false;
  }
  return complete ? kExitClean : kExitCouldNotTest;
}

}  // namespace

void add_fuzz_command(Command& program) {
  Command command =
      program.add_command("fuzz", "Find, shrink and save inputs on which targets are wrong",
                          "kernfuzz fuzz 'torch.*' --time 5m");
  const auto a = std::make_shared<FuzzArguments>();
  command.texts("target", "TARGET", kTargetHelp, a->targets, Command::Need::required);
  command.duration("--time", "For all targets together (default: 60s, unless --cases is given)",
                   [a](Seconds time) { a->time = time; });
  command.count("--cases", 1, uint64_t{1} << 62U, "For each target",
                [a](uint64_t cases) { a->cases = static_cast<int64_t>(cases); });
  add_seed_option(command, a->campaign.seed);
  add_jobs_option(command, a->jobs);
  command.text("--corpus", "DIR", "Where findings are saved (default: corpus)", a->corpus);
  command.choice("--inputs", {"ordinary", "extreme"},
                 "extreme adds magnitudes up to the limits of each dtype (default: ordinary)",
                 [a](size_t kind) { a->campaign.inputs = static_cast<Inputs>(kind); });
  add_timeout_option(command, a->campaign.timeout);
  add_report_options(command, a->reports);
  add_target_options(command, a->target_options);
  command.on_run([a] {
    if (!a->time && !a->cases) a->time = Seconds(60);
    a->campaign.count_conditions = !a->reports.html.empty();
    return run_fuzz(*a);
  });
}

}  // namespace kernfuzz
