#include <algorithm>

#include "cli/commands/commands.hpp"
#include "cli/commands/publish.hpp"
#include "cli/commands/target_options.hpp"
#include "cli/report/text.hpp"
#include "core/base/error.hpp"
#include "core/runner/sanitizer.hpp"
#include "fuzz/campaign/explain_findings.hpp"
#include "fuzz/campaign/replay.hpp"
#include "fuzz/findings/corpus.hpp"

namespace kernfuzz {
namespace {

struct ReplayArguments {
  std::string target;
  TargetOptions target_options;
  Names paths;
  std::string known;
  std::string sanitizer;
  Seconds timeout{};
  Reports reports{"replay"};
};

void put_under_sanitizer(Target& target, const std::string& tool) {
  if (target.device.kind != DeviceKind::gpu)
    throw TargetError(
        fmt::format("--compute-sanitizer needs a GPU, and {} does not run on one", target.label));
  const Names sanitizer = sanitizer_command(tool);
  // It knows the bounds of allocations, so each tensor needs one of its own.
  if (!target.python) target.command.emplace_back("exact");
  target.command.insert(target.command.begin(), sanitizer.begin(), sanitizer.end());
  target.sanitizer = tool;
}

int run_replay(const ReplayArguments& arguments) {
  CommandFiles inputs = files_of({arguments.target}, arguments.target_options);
  inputs.cases = arguments.paths;
  inputs.cases.push_back(arguments.known);
  arguments.reports.begin(inputs);
  const KnownList known = arguments.known.empty() ? KnownList{} : read_known_list(arguments.known);
  std::vector<Path> files = case_files_in(arguments.paths);
  std::erase_if(files, [&](const Path& file) {
    std::error_code error;
    return equivalent(file, arguments.known, error) || arguments.reports.writes(file);
  });
  Job job;
  Outcome outcome;
  Catalog catalog = catalog_for(arguments.target_options);
  catalog.record_absences(outcome);
  std::vector<Target> targets = catalog.resolve({arguments.target}, job);
  add_unused_entries(known, targets, outcome);
  for (Target& target : targets) {
    if (!arguments.sanitizer.empty()) put_under_sanitizer(target, arguments.sanitizer);
  }
  catch_interrupts();
  const auto start = Clock::now();
  const auto interrupted = [] { return interrupted_at().has_value(); };
  Replay result = replay(job, targets, files, arguments.timeout, interrupted, known);
  Report report{std::move(result.reports), Seconds(Clock::now() - start).count(), std::nullopt,
                interrupted(), result.error};
  if (arguments.sanitizer.empty())
    explain_findings(job, report.targets, arguments.timeout, interrupted);
  if (files.empty()) outcome.untested.emplace_back("there is no .json case file there");
  if (result.other_ops > 0)
    outcome.notes.push_back("skipped " + counted(result.other_ops, "file") + " of another op");
  for (const TargetReport& own : report.targets) {
    if (own.tally.ill_conditioned > 0) {
      outcome.notes.push_back(fmt::format(
          "a wrong value could pass in {} on {}",
          counted(own.tally.ill_conditioned, "ill-conditioned file"), own.target->label));
    }
    if (own.tally.not_taken == 0) continue;
    outcome.notes.push_back(fmt::format("the declaration of {} rules out {}", own.target->label,
                                        counted(own.tally.not_taken, "file")));
  }
  return arguments.reports.publish(report, outcome_of(report, outcome));
}

}  // namespace

void add_replay_command(Command& program) {
  Command command = program.add_command("replay", "Run saved cases on a target",
                                        "kernfuzz replay pytorch.mha corpus/attention");
  const auto a = std::make_shared<ReplayArguments>();
  a->target_options.python.attached = true;
  command.text("target", "TARGET", kTargetHelp, a->target, Command::Need::required);
  command.texts("path", "PATH", "Case files, or folders of them", a->paths,
                Command::Need::required);
  command.text("--known", "FILE", "Accepted findings, which do not fail the run", a->known);
  const Names tools{"memcheck", "racecheck", "synccheck", "initcheck"};
  command.choice("--compute-sanitizer", tools, "Run each case once under this tool, on a GPU",
                 [a, tools](size_t index) { a->sanitizer = tools[index]; });
  add_timeout_option(command, a->timeout);
  a->reports.add_options(command);
  add_sample_option(command, a->target_options);
  add_target_options(command, a->target_options);
  command.on_run([a] { return run_replay(*a); });
}

}  // namespace kernfuzz
