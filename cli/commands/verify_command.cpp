#include <charconv>
#include <utility>

#include "cli/commands/aim_options.hpp"
#include "cli/commands/commands.hpp"
#include "cli/commands/verify_run.hpp"
#include "core/base/error.hpp"
#include "fuzz/verify/speed.hpp"

namespace kernfuzz {
namespace {

// A bare number could be a factor, a share or a percentage.
double parse_slowdown(const std::string& text) {
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::string_view unit(rest);
  const double share = unit == "%" ? number / 100 : number - 1;
  if (error != std::errc() || (unit != "%" && unit != "x") || !(share >= 0 && share < 1e6))
    reject("--max-slowdown", "\"{}\" is not a slowdown with its unit, such as 5% or 1.05x", text);
  return share;
}

void check_verify_usage(const VerifyArguments& a) {
  if (a.file.empty() && (a.before.name.empty() || a.after.name.empty())) {
    throw InputError(
        "name two targets with --before and --after, or one file and its git revisions; see "
        "--help");
  }
  if (a.file.empty() && !a.kept.empty())
    reject("--keep", "it is for comparing revisions of a file");
  if (a.no_speed && (a.max_slowdown || !a.shapes.empty()))
    reject("--no-speed", "it does not go with --max-slowdown or --shape");
  if ((a.max_slowdown || !a.shapes.empty()) && !can_measure_speed())
    throw TargetError("speed cannot be measured: this build found no Google Benchmark");
}

/// Returns the outcome so far.
Outcome begin_verify(const VerifyArguments& a) {
  const std::string folder = a.corpus.empty() ? "corpus" : a.corpus;
  Outcome outcome;
  std::error_code error;
  if (!std::filesystem::exists(folder, error) &&
      (!a.corpus.empty() || std::filesystem::is_symlink(folder, error)))
    outcome.untested.push_back(fmt::format("the corpus {} does not exist", folder));
  CommandFiles files = files_of({a.file, a.before.name, a.after.name}, a.target_options);
  files.named.insert(files.named.end(), a.kept.begin(), a.kept.end());
  files.named.push_back(a.shapes_file);
  files.cases = a.fixes;
  files.cases.insert(files.cases.end(), a.shapes.begin(), a.shapes.end());
  files.cases.push_back(folder);
  a.reports.begin(files);
  return outcome;
}

void add_speed_options(Command& command, const std::shared_ptr<VerifyArguments>& a) {
  command.texts("--shape", "SHAPE",
                "Time this shape of q or x, as 512x4096[:bf16], or a case file; may be repeated",
                a->shapes);
  command.option("--max-slowdown", "LIMIT", "Reject a patch that is slower than this: 5% or 1.05x",
                 [a](const std::string& text) { a->max_slowdown = parse_slowdown(text); });
  command.count("--rounds", kLeastRounds, 100'000,
                "Timed calls of each kernel, for each shape and pair of workers (default: 100)",
                [a](uint64_t rounds) { a->rounds = static_cast<int>(rounds); });
  command.flag("--no-speed", "Do not measure speed", a->no_speed);
}

}  // namespace

void add_verify_command(Command& program) {
  Command command = program.add_command(
      "verify", "Compare a kernel before and after a patch, and accept or reject the patch",
      "kernfuzz verify my_kernel.cpp --before main --fixes case.json");
  const auto a = std::make_shared<VerifyArguments>();
  command.text("file", "FILE",
               "One FILE[:name] to compare at two git revisions, or one target to compare under "
               "two Pythons or on two devices",
               a->file);
  command.text("--before", "TARGET", "The old kernel; with FILE, a revision (default: HEAD)",
               a->before.name);
  command.text("--after", "TARGET",
               "The patched kernel; with FILE, a revision (default: the working tree)",
               a->after.name);
  command.text("--before-python", "PATH", "The interpreter of the old kernel", a->before.python);
  command.text("--after-python", "PATH", "The interpreter of the patched kernel", a->after.python);
  add_device_option(command, "--before-device", "The device of the old kernel", a->before.device);
  add_device_option(command, "--after-device", "The device of the patched kernel", a->after.device);
  command.texts(
      "--keep", "FILE",
      "Take this file or folder, such as an adapter, from the working tree; may be repeated",
      a->kept);
  command.texts("--fixes", "CASE", "Reject unless the fault of this case is gone; may be repeated",
                a->fixes);
  command.text("--corpus", "DIR",
               "Cases to replay, and where findings are saved (default: replay corpus, and save in "
               "the cache)",
               a->corpus);
  command.duration("--time",
                   "For fuzzing; timing comes on top (default: 60s, unless --cases is given)",
                   [a](Seconds time) { a->time = time; });
  command.count("--cases", 1, uint64_t{1} << 62U, "To generate; as many again may probe failures",
                [a](uint64_t cases) { a->cases = static_cast<int64_t>(cases); });
  add_seed_option(command, a->options.seed);
  add_jobs_option(command, a->jobs);
  add_timeout_option(command, a->options.timeout);
  add_shapes_option(command, a->shapes_file);
  add_speed_options(command, a);
  a->reports.add_options(command);
  add_target_options(command, a->target_options);
  command.on_run([a] {
    if (!a->time && !a->cases) a->time = Seconds(60);
    Outcome begun = begin_verify(*a);
    check_verify_usage(*a);
    return run_comparisons(*a, std::move(begun));
  });
}

}  // namespace kernfuzz
