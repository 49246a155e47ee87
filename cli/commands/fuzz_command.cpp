#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <deque>
#include <limits>
#include <utility>

#include "cli/commands/aim_options.hpp"
#include "cli/commands/commands.hpp"
#include "cli/commands/deadline.hpp"
#include "cli/commands/publish.hpp"
#include "cli/commands/recorded_shapes.hpp"
#include "cli/commands/status_line.hpp"
#include "cli/commands/target_options.hpp"
#include "cli/report/text.hpp"
#include "core/base/error.hpp"
#include "fuzz/campaign/campaign.hpp"
#include "fuzz/campaign/explain_findings.hpp"
#include "fuzz/findings/corpus.hpp"
#include "fuzz/findings/nesting.hpp"
#include "fuzz/findings/remeasure.hpp"
#include "fuzz/guided/engine.hpp"
#include "fuzz/guided/pool.hpp"

namespace kernfuzz {
namespace {

struct FuzzArguments {
  Names targets;
  TargetOptions target_options;
  AimOptions aim;
  CampaignOptions campaign;
  std::optional<Seconds> time;   ///< For all targets together.
  std::optional<int64_t> cases;  ///< For each target, and for all shards together.
  int jobs = 1;
  std::string corpus = "corpus";
  std::string known;
  bool guided = false;
  std::string pool;
  bool sanitize = false;
  Reports reports{"fuzz"};
};

// Failures that are in hand when the time is up, or at Ctrl-C, get this long to shrink.
constexpr Seconds kGrace{3};

std::string progress_text(const std::vector<Campaign>& campaigns, const Campaign& current) {
  int64_t cases = 0;
  int64_t findings = 0;
  for (const Campaign& campaign : campaigns) {
    cases += campaign.report().tally.cases();
    findings += std::ssize(campaign.report().findings);
  }
  return fmt::format("{}, {}; now {:.32}", counted(cases, "case"), counted(findings, "finding"),
                     printable(current.report().target->name));
}

/// Shares the time evenly among the targets, and saves findings as they come.
class Run {
 public:
  Run(const FuzzArguments& arguments, const std::vector<Target>& targets,
      std::vector<std::vector<Domain>> aimed, Corpus corpus, const KnownList& known)
      : arguments_(arguments), corpus_(std::move(corpus)), spent_(targets.size()) {
    campaigns_.reserve(targets.size());
    CampaignOptions options = arguments.campaign;
    options.known = &known;
    for (const Target& target : targets) {
      options.aimed = std::move(aimed[campaigns_.size()]);
      if (arguments.guided) {
        engines_.emplace_back(guide_program(own_prefix()), target, options,
                              pool_folder(arguments.pool, target));
      }
      campaigns_.emplace_back(target, options, arguments.guided ? &engines_.back() : nullptr);
    }
  }

  void fuzz(std::span<Job> jobs) {
    StatusLine progress;
    while (const std::optional<size_t> next = next_campaign()) {
      Campaign& campaign = campaigns_[*next];
      const bool owed = is_owed_a_case(campaign);
      StopSignals stop = deadline_.signals();
      if (owed) stop.no_more_cases = [] { return interrupted_at().has_value(); };
      const Seconds before = elapsed();
      campaign.run_round(jobs, case_limit(), stop, [&] {
        for (Finding& finding : campaign.report().findings) {
          if (finding.found_at == 0 && !finding.known) finding.found_at = elapsed().count();
        }
        save();
        progress.show([&] { return progress_text(campaigns_, campaign); });
      });
      spent_[*next] += elapsed() - before;
      progress.show([&] { return progress_text(campaigns_, campaign); });
    }
  }

  /// Measures the findings, if the targets can still be run, and then explains them.
  Report finish(Job& job, bool can_run) {
    Report report{{}, elapsed().count(), arguments_.campaign.seed, interrupted_at().has_value()};
    const Seconds timeout = arguments_.campaign.timeout;
    const std::function<bool()> stop = deadline_.signal_for_next_stage();
    for (Campaign& campaign : campaigns_) {
      if (can_run) measure_findings(job, campaign.report(), timeout, stop);
    }
    save();
    if (!save_error_.empty()) complain(save_error_);
    for (Campaign& campaign : campaigns_) report.targets.push_back(std::move(campaign.report()));
    explain_findings(job, report.targets, timeout, deadline_.signal_for_next_stage());
    // A finding that could not be saved must be printed whole.
    if (can_run && save_error_.empty()) nest(job, report.targets);
    return report;
  }

  /// A line for each target, if the engine was the guided one.
  std::string guidance_text(const std::vector<Target>& targets) const {
    std::string text;
    for (size_t i = 0; i < engines_.size(); ++i) {
      const GuidedEngine& engine = engines_[i];
      const int64_t edges = engine.code_reached();
      text += fmt::format("{} was guided by {} and {}; {} kept in {}\n", targets[i].label,
                          edges > 0 ? counted(edges, "code edge") : "no code coverage",
                          counted(engine.other_features(), "case feature"),
                          counted(std::ssize(inputs_in(engine.folder())), "input"),
                          engine.folder().string());
    }
    return text;
  }

 private:
  Seconds elapsed() const { return deadline_.elapsed(); }
  int64_t case_limit() const {
    return arguments_.cases ? arguments_.campaign.shard.share_of(*arguments_.cases)
                            : std::numeric_limits<int64_t>::max();
  }

  void nest(Job& job, std::span<TargetReport> reports) const {
    const std::function<bool()> stop = deadline_.signal_for_next_stage();
    for (TargetReport& report : reports) {
      try {
        nest_findings(tester_for(job, *report.target, arguments_.campaign.timeout), report.findings,
                      stop);
      } catch (const TargetError& error) {
        report.notes.push_back(fmt::format("the findings on {} were not compared: {}",
                                           report.target->label, error.what()));
      }
    }
  }

  // However short the time, each target gets a few tries at having one case judged.
  bool is_owed_a_case(const Campaign& campaign) const {
    const Tally& tally = campaign.report().tally;
    return tally.judged == 0 && tally.cases() < (deadline_.signals().no_more_shrinking() ? 1 : 16);
  }

  std::optional<size_t> next_campaign() const {
    std::optional<size_t> next;
    for (size_t i = 0; i < campaigns_.size() && !interrupted_at(); ++i) {
      const bool has_time = !deadline_.is_over() || is_owed_a_case(campaigns_[i]);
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
  std::deque<GuidedEngine> engines_;
  std::vector<Campaign> campaigns_;
  std::vector<Seconds> spent_;
  Deadline deadline_{arguments_.time, kGrace};
  std::string save_error_;
};

void begin_fuzz(const FuzzArguments& arguments) {
  CommandFiles files = files_of(arguments.targets, arguments.target_options);
  files.named.insert(files.named.end(),
                     {arguments.corpus, arguments.pool, arguments.aim.shapes_file});
  files.cases = {arguments.known};
  arguments.reports.begin(files);
}

/// As `aim_targets`, for `--shapes`. Throws TargetError if no target takes any of them.
std::vector<std::vector<Domain>> aim_at_recorded(const FuzzArguments& arguments, const Aim& aim,
                                                 std::vector<Target>& targets, Outcome& outcome) {
  const std::vector<RecordedShape> shapes = read_recorded_shapes(arguments.aim.shapes_file);
  std::vector<std::vector<Domain>> all;
  for (Target& target : std::exchange(targets, {})) {
    std::vector<Domain> domains = recorded_domains(target, shapes, aim, arguments.jobs, outcome);
    if (domains.empty()) continue;
    all.push_back(std::move(domains));
    targets.push_back(std::move(target));
  }
  if (targets.empty()) throw TargetError(fmt::format("{}", fmt::join(outcome.untested, "\n")));
  return all;
}

int run_fuzz(const FuzzArguments& arguments) {
  const Aim aim = parse_aim(arguments.aim);
  const bool is_recorded = !arguments.aim.shapes_file.empty();
  if (arguments.guided && (!aim.empty() || is_recorded)) {
    reject("--engine",
           "guided does not go with --dtype, --size, --shape, --shapes, --with or --without");
  }
  const KnownList known = arguments.known.empty() ? KnownList{} : read_known_list(arguments.known);
  Corpus corpus(arguments.corpus);
  std::vector<Job> jobs(arguments.jobs);
  Outcome outcome;
  Catalog catalog = catalog_for(arguments.target_options);
  catalog.record_absences(outcome);
  std::vector<Target> targets = catalog.resolve(arguments.targets, jobs.front());
  add_unused_entries(known, targets, outcome);
  if (arguments.sanitize && std::ranges::all_of(targets, [](const Target& target) {
        return target.build.flags.empty();
      })) {
    reject("--sanitize", "none of the targets is built from C or C++ source");
  }
  const std::vector<std::vector<Domain>> aimed =
      is_recorded ? aim_at_recorded(arguments, aim, targets, outcome)
                  : aim_targets(targets, aim, arguments.jobs);
  catch_interrupts();
  Run run(arguments, targets, aimed, std::move(corpus), known);
  std::string failure;
  try {
    run.fuzz(jobs);
  } catch (const TargetError& error) {
    failure = error.what();
  }
  Report report = run.finish(jobs.front(), failure.empty());
  report.error = failure;
  for (size_t i = 0; i < targets.size(); ++i) {
    const TargetReport& own = report.targets[i];
    const bool had_all_cases =
        arguments.cases && own.tally.cases() >= arguments.campaign.shard.share_of(*arguments.cases);
    if (!failure.empty() || report.interrupted) continue;
    add_untried(own, aimed[i].empty() ? targets[i].domain : aimed[i].front(), !had_all_cases,
                outcome);
    if (is_recorded && arguments.campaign.shard.count == 1)
      add_unreached_shapes(targets[i], std::ssize(aimed[i]), own.tally.cases(), !had_all_cases,
                           outcome);
  }
  return arguments.reports.publish(report, outcome_of(report, outcome), run.guidance_text(targets));
}

// Schedulers count from 0 or from 1, so shard N is shard 0.
Shard parse_shard(const std::string& word) {
  Shard shard{-1, 0};
  const char* end = word.data() + word.size();
  const char* slash = std::from_chars(word.data(), end, shard.index).ptr;
  const bool whole = *slash == '/' && std::from_chars(slash + 1, end, shard.count).ptr == end;
  if (!whole || shard.count < 1 || shard.count > 1'000'000 || shard.index < 0 ||
      shard.index > shard.count) {
    reject("--shard", "\"{}\" is not I/N, such as 2/8, with I at most N and N from 1 to 1000000",
           word);
  }
  return {shard.index % shard.count, shard.count};
}

void add_engine_options(Command& command, FuzzArguments& a) {
  command.choice("--engine", {"random", "guided"},
                 "guided is libFuzzer, led by coverage; it does not repeat (default: random)",
                 [&a](size_t engine) { a.guided = engine == 1; });
  command.text("--pool", "DIR", "Where the guided engine keeps inputs (default: in the cache)",
               a.pool);
  command.flag("--sanitize", "Build source targets with ASan and UBSan", a.sanitize);
  command.option("--shard", "I/N", "Run one of N parts of the campaign, counted from 0 or from 1",
                 [&a](const std::string& word) { a.campaign.shard = parse_shard(word); });
}

}  // namespace

void add_fuzz_command(Command& program) {
  Command command =
      program.add_command("fuzz", "Find, shrink and save inputs on which targets are wrong",
                          "kernfuzz fuzz pytorch.sdpa --time 5m --dtype bf16 --size keys=1-512");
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
  command.text("--known", "FILE", "Accepted findings, which do not fail the run", a->known);
  add_aim_options(command, a->aim);
  add_engine_options(command, *a);
  add_timeout_option(command, a->campaign.timeout);
  a->reports.add_options(command);
  add_sample_option(command, a->target_options);
  add_target_options(command, a->target_options);
  command.on_run([a] {
    begin_fuzz(*a);
    if (!a->time && !a->cases) a->time = Seconds(60);
    a->campaign.count_conditions = a->reports.has_html();
    if (!a->pool.empty() && !a->guided) reject("--pool", "it goes with --engine guided");
    a->target_options.build.coverage = a->guided;
    if (a->sanitize) a->target_options.flag_lists.emplace_back("-g -fsanitize=address,undefined");
    return run_fuzz(*a);
  });
}

}  // namespace kernfuzz
