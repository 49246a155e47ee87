#include <unistd.h>

#include <charconv>
#include <deque>
#include <limits>
#include <utility>

#include "cli/commands/aim_options.hpp"
#include "cli/commands/commands.hpp"
#include "cli/commands/deadline.hpp"
#include "cli/commands/publish.hpp"
#include "cli/commands/recorded_shapes.hpp"
#include "cli/commands/target_options.hpp"
#include "cli/export/plan.hpp"
#include "cli/report/several_comparisons.hpp"
#include "cli/report/text.hpp"
#include "core/base/error.hpp"
#include "core/base/lists.hpp"
#include "fuzz/campaign/explain_findings.hpp"
#include "fuzz/findings/corpus.hpp"
#include "fuzz/verify/changed_lines.hpp"
#include "fuzz/verify/revision_target.hpp"
#include "fuzz/verify/speed_plan.hpp"
#include "fuzz/verify/survival.hpp"
#include "fuzz/verify/verifier.hpp"

namespace kernfuzz {
namespace {

struct SideArguments {
  std::string name;  ///< A target; or a revision, if there is a file.
  std::string python;
  std::string device;
};

struct VerifyArguments {
  std::string file;
  SideArguments before;
  SideArguments after;
  Names kept;
  TargetOptions target_options;
  VerifyOptions options;
  Names fixes;
  std::string corpus;
  std::optional<Seconds> time;
  std::optional<int64_t> cases;
  int jobs = 1;
  Names shapes;
  std::string shapes_file;
  std::optional<double> max_slowdown;
  int rounds = 100;
  bool no_speed = false;
  Reports reports{"verify"};
};

// Failures that are in hand when the time is up, or at Ctrl-C, get this long to shrink.
constexpr Seconds kTimeToWindUp{5};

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

/// If the pattern is a file with several targets, it is the first, and `names` gets them all.
Target first_target(const TargetOptions& options, const std::string& pattern, Job& job,
                    Outcome& outcome, Names& names) {
  Catalog catalog = catalog_for(options);
  catalog.record_absences(outcome);
  std::vector<Target> targets = catalog.resolve({pattern}, job);
  if (targets.size() > 1 && file_of(targets.front()).empty())
    reject(pattern, "it names {}; name one, or a file", counted(std::ssize(targets), "target"));
  names.clear();
  for (const Target& target : targets) names.push_back(target.name);
  return std::move(targets.front());
}

NamedTarget side_at(const VerifyArguments& a, const std::string& revision, TargetOptions options,
                    Job& job, Outcome& outcome, Names& names) {
  const BuildOptions build = build_options_of(options);
  options.flag_lists.clear();
  return target_at(a.file, revision, a.kept, build, job,
                   [&](const std::string& pattern, const BuildOptions& moved, Job& lister) {
                     options.build = moved;
                     return first_target(options, pattern, lister, outcome, names);
                   });
}

NamedTarget resolve_side(const VerifyArguments& a, bool is_before, Job& job, Outcome& outcome,
                         Names& names) {
  const SideArguments& side = is_before ? a.before : a.after;
  TargetOptions options = a.target_options;
  if (!side.python.empty()) options.python.interpreter = side.python;
  if (!side.device.empty()) options.python.device = side.device;
  if (!side.device.empty() && side.device != "emulated") options.python.arch.clear();
  const bool two_settings =
      !(a.before.python + a.after.python + a.before.device + a.after.device).empty();
  const bool has_revisions = !two_settings || !a.before.name.empty() || !a.after.name.empty();
  const std::string name = is_before && side.name.empty() ? "HEAD" : side.name;
  NamedTarget named = [&] {
    if (!a.file.empty() && has_revisions) return side_at(a, name, options, job, outcome, names);
    return target_as_it_is(
        first_target(options, a.file.empty() ? name : a.file, job, outcome, names));
  }();
  if (side.python.empty()) return named;
  if (!named.target.python) {
    reject(is_before ? "--before-python" : "--after-python", "{} is not a Python target",
           named.target.label);
  }
  named.name += " under " + side.python;
  return named;
}

/// The kernels as ones that report their coverage. The old one knows the special cases that a patch
/// has dropped. Timing needs the plain builds, so C and C++ are built a second time.
std::vector<Target> traced_builds(VerifyArguments a, const Target& before, const Target& after,
                                  Job& job) {
  const auto is_source = [](const Target& target) { return is_source_file(file_of(target)); };
  // A call on the emulator costs too much to trace both.
  if (after.emulated() && is_source(after)) return {after};
  if (!is_source(after) || after.device.kind != DeviceKind::cpu) return {};
  a.target_options.build.coverage = true;
  std::vector<Target> builds;
  for (const Target* plain : {&after, &before}) {
    Outcome told_already;
    Names names;
    if (is_source(*plain) && plain->device.kind == DeviceKind::cpu)
      builds.push_back(resolve_side(a, plain == &before, job, told_already, names).target);
  }
  return builds;
}

/// Beside a GPU, the emulator is that GPU if it can be, so that both run the same code with the
/// same sums. Returns whether the side `own` must be resolved again for that.
bool take_arch_of_gpu(VerifyArguments& a, const Target& own, const Target& other) {
  std::string& arch = a.target_options.python.arch;
  if (!arch.empty() || !own.emulated() || other.device.kind != DeviceKind::gpu ||
      own.device.arch == other.device.arch ||
      !contains(emulated_architectures(), other.device.arch))
    return false;
  arch = other.device.arch;
  return true;
}

VerifyOptions verify_options(const VerifyArguments& a) {
  VerifyOptions options = a.options;
  options.cases = a.cases.value_or(std::numeric_limits<int64_t>::max());
  options.count_kinds = a.reports.has_html();
  options.fixes.assign(a.fixes.begin(), a.fixes.end());
  const std::string folder = a.corpus.empty() ? "corpus" : a.corpus;
  if (std::error_code error; std::filesystem::is_directory(folder, error))
    options.corpus = case_files_in({folder});
  std::erase_if(options.corpus, [&](const Path& file) { return a.reports.writes(file); });
  return options;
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

bool was_interrupted() { return interrupted_at().has_value(); }

void show_verify_status(const std::string& line) {
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\x1b[K{}", line);
}

/// The explanation comes first, and then what the comparison has remarked.
void explain_compared(Job& job, Seconds timeout, const std::function<bool()>& hurry,
                      Comparison& c) {
  const std::array own{&c.regressed, &c.surviving, &c.shared};
  std::array explained{c.regressed, c.surviving, c.shared};
  explain_findings(job, explained, timeout, hurry);
  for (size_t i = 0; i < own.size(); ++i) {
    for (size_t j = 0; j < own[i]->findings.size(); ++j) {
      std::ranges::move(own[i]->findings[j].explanation.remarks,
                        std::back_inserter(explained[i].findings[j].explanation.remarks));
    }
    *own[i] = std::move(explained[i]);
  }
}

void save_compared(Corpus& corpus, Comparison& c) {
  try {
    corpus.save({&c.regressed, &c.refused, &c.surviving, &c.shared, &c.fixed});
  } catch (const InputError& error) {
    complain(error.what());  // a finding that is not saved is printed whole
  }
}

/// The two kernels of one comparison, and the jobs that run them.
struct Sides {
  std::vector<Job> before_jobs;
  std::vector<Job> after_jobs;
  Names before_names;  ///< Of all the targets that the arguments name in a file.
  Names after_names;
  NamedTarget before;
  NamedTarget after;

  /// It may choose the GPU that `a` emulates.
  Sides(VerifyArguments& a, Outcome& outcome)
      : before_jobs(a.jobs),
        after_jobs(a.jobs),
        before(resolve_side(a, true, before_jobs.front(), outcome, before_names)),
        after(resolve_side(a, false, after_jobs.front(), outcome, after_names)) {
    if (take_arch_of_gpu(a, before.target, after.target))
      before = resolve_side(a, true, before_jobs.front(), outcome, before_names);
    if (take_arch_of_gpu(a, after.target, before.target))
      after = resolve_side(a, false, after_jobs.front(), outcome, after_names);
  }
};

/// All but whether the changed lines were tested. The result refers to `sides`.
Comparison compare_sides(const VerifyArguments& a, Sides& sides, Corpus& corpus, Outcome& outcome) {
  VerifyOptions options = verify_options(a);
  std::vector<Job>& before_jobs = sides.before_jobs;
  std::vector<Job>& after_jobs = sides.after_jobs;
  NamedTarget& before = sides.before;
  NamedTarget& after = sides.after;
  expect_same_op(before.target, after.target);
  if (a.max_slowdown && (before.target.emulated() || after.target.emulated()))
    throw TargetError("--max-slowdown needs a GPU: emulation says nothing of speed");
  const std::vector<Target> traced =
      traced_builds(a, before.target, after.target, after_jobs.front());
  std::vector<Workload> workloads;
  if (!a.no_speed) workloads = workloads_for(before.target, after.target, a.shapes);
  for (const Workload& workload : workloads) options.timed.push_back(workload.c);
  if (!a.shapes_file.empty()) {
    options.aimed = recorded_domains(after.target, read_recorded_shapes(a.shapes_file), {},
                                     2 * a.jobs, outcome);
  }

  catch_interrupts();
  const auto start = Clock::now();
  // Saved cases are replayed whole, and the time is for the cases after them.
  Deadline deadline(std::nullopt, kTimeToWindUp);
  bool has_replayed = false;
  Comparison result = compare_targets({before.target, after.target, traced}, before_jobs,
                                      after_jobs, options, deadline.signals(), [&](int64_t cases) {
                                        if (!std::exchange(has_replayed, true))
                                          deadline = {a.time, kTimeToWindUp};
                                        show_verify_status(counted(cases, "case"));
                                      });
  result.out_of_time = deadline.is_over() && result.generated < options.cases;
  add_unreached_shapes(after.target, std::ssize(options.aimed), (result.generated + 1) / 2,
                       result.out_of_time, outcome);
  save_compared(corpus, result);
  explain_compared(after_jobs.front(), options.timeout, deadline.signal_for_next_stage(), result);
  before_jobs.clear();
  after_jobs.clear();
  show_verify_status("timing");
  if (!a.no_speed && result.untested.empty())
    result.speed = speed_of(before.target, after.target, workloads, a.rounds, options.timeout,
                            was_interrupted);
  show_verify_status("");
  add_failures_in_timing(result);
  if (!result.speed.lost_calls.empty()) save_compared(corpus, result);
  result.before_name = before.name;
  result.after_name = after.name;
  result.max_slowdown = a.max_slowdown;
  result.seconds = Seconds(Clock::now() - start).count();
  result.interrupted = was_interrupted();
  return result;
}

/// The names that both sides have. A target that only one has cannot be compared.
Names paired_names(const Sides& all, Outcome& outcome) {
  Names paired;
  for (const std::string& name : all.after_names) {
    if (contains(all.before_names, name)) {
      paired.push_back(name);
    } else {
      outcome.untested.push_back(fmt::format(
          "the target {} is new, so there is nothing to compare it with; fuzz it", name));
    }
  }
  for (const std::string& name : all.before_names) {
    if (!contains(all.after_names, name))
      outcome.notes.push_back(fmt::format("the patch removes the target {}", name));
  }
  if (paired.empty())
    reject(all.after.target.label,
           "no target has the same name on both sides; name each as FILE:name");
  return paired;
}

/// The arguments for each target of a file, and the one of its name. They share the time.
std::vector<VerifyArguments> for_each_target(const VerifyArguments& a, const Sides& all,
                                             Outcome& outcome) {
  if (!a.fixes.empty() || !a.shapes.empty())
    reject(a.fixes.empty() ? "--shape" : "--fixes", "it is for one target; name that as FILE:name");
  const Names names = paired_names(all, outcome);
  std::vector<VerifyArguments> each;
  for (const std::string& name : names) {
    VerifyArguments& own = each.emplace_back(a);
    (a.file.empty() ? own.after.name : own.file) = file_of(all.after.target) + ":" + name;
    if (a.file.empty()) own.before.name = file_of(all.before.target) + ":" + name;
    if (a.time) own.time = *a.time / names.size();
  }
  return each;
}

bool may_choose_architectures(const VerifyArguments& a, const Sides& sides) {
  const PythonOptions& named = a.target_options.python;
  return (named.arch + a.before.device + a.after.device).empty() &&
         (named.device.empty() || named.device == "emulated") &&
         (depends_on_architecture(sides.after) || depends_on_architecture(sides.before));
}

/// The comparisons of one run: of each target, on each GPU that the patch needs.
struct VerifyRun {
  Corpus corpus;
  Outcome outcome;
  std::deque<Sides> pairs;
  std::vector<Compared> results;  ///< They refer to the pairs.
  UntestedChanges untested;
  /// The arguments of each comparison whose kernels may run on other GPUs too, and its first.
  std::vector<std::pair<VerifyArguments, const Target*>> portable;

  /// Compares the last pair.
  void compare(const VerifyArguments& a) {
    Sides& sides = pairs.back();
    // A kernel that another target of the file launches is not listed as never launched.
    const Sides& first =
        *std::ranges::find(pairs, sides.after.target.device.arch,
                           [](const Sides& some) { return some.after.target.device.arch; });
    sides.before.target.log = first.before.target.log;
    sides.after.target.log = first.after.target.log;
    Comparison comparison = compare_sides(a, sides, corpus, outcome);
    const Outcome own = outcome_of(comparison);
    results.push_back({std::move(comparison), own});
    merge(untested, untested_changes(sides.before, sides.after));
  }

  void compare_first(VerifyArguments a) {
    a.options.fixes_may_pass = may_choose_architectures(a, pairs.back());
    if (a.options.fixes_may_pass) portable.emplace_back(a, &pairs.back().after.target);
    compare(a);
  }

  void compare_if_needed(VerifyArguments a, const std::string& arch,
                         const UntestedChanges& so_far) {
    a.target_options.python.arch = arch;
    a.max_slowdown.reset();
    Names* complaints = &outcome.notes;  // until it is known to be needed
    try {
      const Sides& sides = pairs.emplace_back(a, outcome);
      if (!is_needed(uncompiled_changes(sides.before, sides.after), so_far))
        return pairs.pop_back();
      complaints = &outcome.untested;
      compare(a);
    } catch (const TargetError& error) {
      add_once(*complaints, fmt::format("the patch was not tested on {}: {}", arch, error.what()));
    }
  }

  void compare_on_other_gpus() {
    Names architectures = emulated_architectures();
    // Code that tells sm_89 from sm_80 is rare, and each try costs two builds.
    std::ranges::stable_partition(architectures, [](const auto& arch) { return arch != "sm_89"; });
    for (const std::string& arch : architectures) {
      const UntestedChanges so_far = untested;
      if (!may_need_other_builds(so_far)) return;
      for (const auto& [a, first] : portable) {
        if (was_interrupted()) return add_once(outcome.untested, "it was interrupted");
        if (arch != first->device.arch &&
            (first->architectures.empty() || contains(first->architectures, arch)))
          compare_if_needed(a, arch, so_far);
      }
    }
  }

  /// Throws InputError for a case to fix that failed on no GPU.
  void check_fixes() const {
    for (const auto& fix : results.front().comparison.unfounded_fixes) {
      const auto shows_nothing = [&](const Compared& some) {
        return some.comparison.unfounded_fixes.contains(fix.first);
      };
      if (std::ranges::all_of(results, shows_nothing)) reject(fix.first.string(), "{}", fix.second);
    }
  }
};

int run_verify(VerifyArguments a) {
  Outcome begun = begin_verify(a);
  check_verify_usage(a);
  // Without --corpus, nothing is written in the user's tree.
  VerifyRun run{Corpus(a.corpus.empty() ? cache_root() / "verify" : Path(a.corpus)),
                std::move(begun)};
  const Sides& all = run.pairs.emplace_back(a, run.outcome);
  const bool has_several = all.before_names.size() > 1 || all.after_names.size() > 1;
  if (has_several) {
    std::vector<VerifyArguments> each = for_each_target(a, all, run.outcome);
    run.pairs.clear();
    for (VerifyArguments& own : each) {
      if (was_interrupted()) break;
      run.pairs.emplace_back(own, run.outcome);
      run.compare_first(own);
    }
    if (run.results.size() < each.size()) add_once(run.outcome.untested, "it was interrupted");
  } else {
    run.compare_first(a);
  }
  run.compare_on_other_gpus();
  if (!a.fixes.empty()) run.check_fixes();
  if (has_several || run.results.size() > 1) {
    std::ranges::move(sentences_of(run.untested), std::back_inserter(run.outcome.untested));
    return a.reports.publish(run.results, outcome_of(run.results, run.outcome));
  }
  Comparison& result = run.results.front().comparison;
  std::ranges::move(sentences_of(run.untested), std::back_inserter(result.untested));
  return a.reports.publish(result, outcome_of(result, run.outcome));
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
    return run_verify(*a);
  });
}

}  // namespace kernfuzz
