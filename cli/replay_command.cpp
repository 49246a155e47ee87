#include <algorithm>

#include "cli/commands.hpp"
#include "cli/publish.hpp"
#include "cli/target_options.hpp"
#include "cli/text.hpp"
#include "fuzz/corpus.hpp"
#include "fuzz/explain_findings.hpp"
#include "fuzz/replay.hpp"

namespace kernfuzz {
namespace {

struct ReplayArguments {
  std::string target;
  TargetOptions target_options;
  Names paths;
  std::string known;
  Seconds timeout{};
  ReportFiles reports;
};

int run_replay(const ReplayArguments& arguments) {
  check_report_files(arguments.reports);
  const KnownList known = arguments.known.empty() ? KnownList{} : read_known_list(arguments.known);
  std::vector<Path> files = case_files_in(arguments.paths);
  std::erase_if(files, [&](const Path& file) {
    std::error_code error;
    return equivalent(file, arguments.known, error);
  });
  Job job;
  const std::vector<Target> targets =
      catalog_for(arguments.target_options).resolve({arguments.target}, job);
  catch_interrupts();
  const auto start = Clock::now();
  const auto interrupted = [] { return interrupted_at().has_value(); };
  Replay result = replay(job, targets, files, arguments.timeout, interrupted, known);
  Report report{std::move(result.reports), Seconds(Clock::now() - start).count(), std::nullopt,
                interrupted()};
  explain_findings(job, report.targets, arguments.timeout, interrupted);
  publish(report, arguments.reports);
  if (result.other_ops > 0)
    print("skipped " + counted(result.other_ops, "file") + " of another op\n");
  if (std::ranges::any_of(report.targets, &TargetReport::has_new_finding)) return kExitFindings;
  // An ill-conditioned case is often saved for the NaN that it gave, and that is still checked.
  const int64_t checked = report.total(&Tally::judged) + report.total(&Tally::ill_conditioned);
  if (checked > 0 && !report.interrupted) return kExitClean;
  if (!report.interrupted)
    complain(files.empty() ? "there is no .json case file there" : "not one case was judged");
  return kExitCouldNotTest;
}

}  // namespace

void add_replay_command(Command& program) {
  Command command = program.add_command("replay", "Run saved cases on a target",
                                        "kernfuzz replay torch.mha corpus/attention");
  const auto a = std::make_shared<ReplayArguments>();
  a->target_options.python.attached = true;
  command.text("target", "TARGET", kTargetHelp, a->target, Command::Need::required);
  command.texts("path", "PATH", "Case files, or folders of them", a->paths,
                Command::Need::required);
  command.text("--known", "FILE", "Accepted findings, which do not fail the run", a->known);
  add_timeout_option(command, a->timeout);
  add_report_options(command, a->reports);
  add_target_options(command, a->target_options);
  command.on_run([a] { return run_replay(*a); });
}

}  // namespace kernfuzz
