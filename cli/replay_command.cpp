#include <algorithm>

#include "cases/error.hpp"
#include "cli/commands.hpp"
#include "cli/publish.hpp"
#include "cli/target_options.hpp"
#include "cli/text.hpp"
#include "fuzz/corpus.hpp"
#include "fuzz/explain_findings.hpp"
#include "fuzz/replay.hpp"
#include "runner/nvcc.hpp"

namespace kernfuzz {
namespace {

struct ReplayArguments {
  std::string target;
  TargetOptions target_options;
  Names paths;
  std::string known;
  std::string sanitizer;
  Seconds timeout{};
  ReportFiles reports;
};

void put_under_sanitizer(Target& target, const std::string& tool) {
  if (target.device.kind != DeviceKind::gpu)
    throw TargetError(
        fmt::format("--compute-sanitizer needs a GPU, and {} does not run on one", target.label));
  const Path program = find_cuda_tool("compute-sanitizer");
  if (program.empty()) throw TargetError("there is no compute-sanitizer on PATH or in CUDA_HOME");
  // It knows the bounds of allocations, so each tensor needs one of its own.
  if (!target.python) target.command.emplace_back("exact");
  target.command.insert(target.command.begin(),
                        {"env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", program, "--tool", tool,
                         "--error-exitcode", std::to_string(kSanitizerStatus), "--print-limit", "2",
                         "--show-backtrace", "device", "--report-api-errors", "no"});
  target.sanitizer = tool;
}

int run_replay(const ReplayArguments& arguments) {
  check_report_files(arguments.reports);
  const KnownList known = arguments.known.empty() ? KnownList{} : read_known_list(arguments.known);
  std::vector<Path> files = case_files_in(arguments.paths);
  std::erase_if(files, [&](const Path& file) {
    std::error_code error;
    return equivalent(file, arguments.known, error);
  });
  Job job;
  std::vector<Target> targets =
      catalog_for(arguments.target_options).resolve({arguments.target}, job);
  for (Target& target : targets) {
    if (!arguments.sanitizer.empty()) put_under_sanitizer(target, arguments.sanitizer);
  }
  catch_interrupts();
  const auto start = Clock::now();
  const auto interrupted = [] { return interrupted_at().has_value(); };
  Replay result = replay(job, targets, files, arguments.timeout, interrupted, known);
  Report report{std::move(result.reports), Seconds(Clock::now() - start).count(), std::nullopt,
                interrupted()};
  if (arguments.sanitizer.empty())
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
  add_report_options(command, a->reports);
  add_sample_option(command, a->target_options);
  add_target_options(command, a->target_options);
  command.on_run([a] { return run_replay(*a); });
}

}  // namespace kernfuzz
