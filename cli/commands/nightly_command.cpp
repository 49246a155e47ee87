// Each step is this program again, in a process of its own, so that one that dies loses no other.
#include <sched.h>

#include <regex>

#include "cli/commands/commands.hpp"
#include "cli/commands/night.hpp"
#include "cli/commands/target_options.hpp"
#include "cli/report/text.hpp"
#include "core/base/error.hpp"
#include "core/runner/run_program.hpp"

namespace kernfuzz {
namespace {

struct NightlyArguments {
  Names targets;
  Names passed_on;  ///< Options for the targets, which every step is given.
  Seconds time{1800};
  std::optional<uint64_t> cases;
  std::optional<uint64_t> guided_percent;
  std::optional<Seconds> timeout;
  uint64_t jobs = 1;
  uint64_t seed = 0;
  std::string shard = "1/1";
  std::string corpus;
  std::string shared_corpus;
  std::string known;
  std::string out;
  std::string pool;
  Names other_steps;
  bool allow_incomplete = false;

  Path folder() const { return out.empty() ? "nightly" : out; }
};

class NightRunner {
 public:
  explicit NightRunner(const NightlyArguments& arguments)
      : a_(arguments), night_{arguments.folder(), arguments.allow_incomplete} {}

  Night run(uint64_t guided_percent) {
    for (const std::string& target : a_.targets) {
      if (!a_.corpus.empty()) replay(target, a_.corpus, false);
      if (!a_.shared_corpus.empty()) replay(target, a_.shared_corpus, true);
    }
    const uint64_t budget = a_.cases.value_or(static_cast<uint64_t>(a_.time.count() * 1000));
    const uint64_t guided = budget * guided_percent / 100;
    const std::string pool =
        "--pool=" + (a_.pool.empty() ? (night_.folder / "pool").string() : a_.pool);
    fuzz("random", budget - guided, {});
    fuzz("guided", guided, {pool});
    if (guided > 0 && may_go_on() && night_.exit_code() <= kExitFindings) {
      Names prune{program_, "corpus", "prune", pool};
      for (const std::string& target : a_.targets) prune.push_back("--target=" + target);
      start(concatenated({prune, a_.passed_on}));
    }
    for (const std::string& step : a_.other_steps) run_other(step);
    return night_;
  }

 private:
  bool may_go_on() {
    night_.interrupted = night_.interrupted || interrupted_at().has_value();
    return !night_.interrupted &&
           std::ranges::count(night_.steps, kExitBadInput, &NightStep::exit_code) == 0;
  }

  /// A scheduler's signal is passed on, so that the step still writes its reports.
  int start(const Names& command) {
    const int code = run_in_foreground(command, {});
    night_.interrupted = night_.interrupted || was_signalled_in_foreground();
    catch_interrupts();
    return code;
  }

  NightStep& run_step(const std::string& name, const Names& arguments, Seconds usual_timeout) {
    print(fmt::format("\n== {}\n", name));
    Names shared{fmt::format("--timeout={:.3f}", a_.timeout.value_or(usual_timeout).count())};
    if (!a_.known.empty()) shared.push_back("--known=" + a_.known);
    const int code = start(
        concatenated({{program_}, arguments, shared, a_.passed_on, report_options(night_, name)}));
    return night_.steps.emplace_back(read_step(night_, name, code));
  }

  /// Nobody asked that a shared corpus should suit the target. A failure on it still counts.
  void replay(const std::string& target, const std::string& corpus, bool is_shared) {
    if (!may_go_on()) return;
    Names arguments{"replay", target, corpus.starts_with('-') ? "./" + corpus : corpus};
    if (is_shared || a_.allow_incomplete) arguments.emplace_back("--allow-incomplete");
    // A corpus has large cases.
    NightStep& step =
        run_step(fmt::format("replay-{}", night_.steps.size() + 1), arguments, Seconds(120));
    if (is_shared) step.is_allowed = false;
    if (!step.judged_nothing() || night_.interrupted) return;
    if (is_shared) {
      remove_reports(night_, step.name, {"json", "xml", "md", "html", "sarif"});
      step.remark = "not asked for: the shared corpus has nothing for this target";
    } else if (a_.allow_incomplete) {
      step.remark = "incomplete: nothing was judged";
      step.was_owed_cases = true;
    }
  }

  /// `budget` is in cases, or else in milliseconds.
  void fuzz(const std::string& engine, uint64_t budget, Names options) {
    if (budget == 0 || !may_go_on()) return;
    options.insert(
        options.end(),
        {"--engine=" + engine, "--shard=" + a_.shard,
         a_.cases ? fmt::format("--cases={}", budget) : fmt::format("--time={}ms", budget),
         fmt::format("--jobs={}", a_.jobs), fmt::format("--seed={}", a_.seed),
         "--corpus=" + (night_.folder / "findings").string()});
    if (a_.allow_incomplete) options.emplace_back("--allow-incomplete");
    run_step(engine, concatenated({{"fuzz"}, a_.targets, options}), Seconds(10));
  }

  void run_other(const std::string& step) {
    if (!may_go_on()) return;
    const std::string name = step.substr(0, step.find('='));
    print(fmt::format("\n== {}\n", name));
    const int code = start({"sh", "-c", step.substr(name.size() + 1)});
    night_.steps.push_back({name, code == 0 ? kExitClean : kExitFindings});
  }

  const NightlyArguments& a_;
  Night night_;
  std::string program_ = std::filesystem::canonical("/proc/self/exe");
};

uint64_t guided_percent_of(const NightlyArguments& a) {
  if (a.guided_percent) return *a.guided_percent;
  if (exists(own_prefix() / "lib/kernfuzz/kernfuzz-guide")) return 50;
  complain("this build has no libFuzzer, so the random engine gets all the time");
  return 0;
}

int run_nightly(const NightlyArguments& a) {
  for (const std::string& step : a.other_steps) {
    if (!std::regex_search(
            step, std::regex(R"(^(?!replay-|random=|guided=|summary=|findings=)[\w-]{1,64}=.)")))
      reject("--step", "\"{}\" is not NAME=COMMAND, with a name that no other step has", step);
  }
  expect_writable_folder(a.folder() / "findings");
  create_directories(a.folder() / "findings");
  // A night that is killed must not leave the last one's reports to be read as its own.
  clear_night(a.folder(), a.known, "incomplete\n\nThe night did not finish.");
  catch_interrupts();
  const Night night = NightRunner(a).run(guided_percent_of(a));
  write_night(night, fmt::format("Seed {}, shard {}", a.seed, a.shard));
  print(fmt::format("\nkernfuzz nightly: {}; the reports are in {}\n", night.verdict(),
                    night.folder.string()));
  return night.exit_code();
}

void add_nightly_budget(Command& command, const std::shared_ptr<NightlyArguments>& a) {
  command.duration("--time", "For fuzzing, all targets together (default: 30m)",
                   [a](Seconds time) { a->time = time; });
  command.count("--cases", 1, uint64_t{1} << 50U, "For each target, in place of a time",
                [a](uint64_t cases) { a->cases = cases; });
  command.count("--guided", 0, 100, "The guided engine's share of that, in percent (default: 50)",
                [a](uint64_t percent) { a->guided_percent = percent; });
  command.duration("--timeout", "For one call (default: 10s, and 2m in a replay)",
                   [a](Seconds timeout) { a->timeout = timeout; });
  if (cpu_set_t cores; sched_getaffinity(0, sizeof cores, &cores) == 0) a->jobs = CPU_COUNT(&cores);
  command.count("--jobs", 1, 1024, "Cases at a time (default: one per core)",
                [a](uint64_t jobs) { a->jobs = jobs; });
  add_seed_option(command, a->seed);
  command.text("--shard", "I/N", "One of N parts; give them all the same seed", a->shard);
}

}  // namespace

void add_nightly_command(Command& program) {
  Command command = program.add_command(
      "nightly", "Replay a corpus, fuzz with both engines, and write reports for a CI server",
      "kernfuzz nightly my_norm.cpp --time 1h -- --cxxflags=-Isrc");
  const auto a = std::make_shared<NightlyArguments>();
  command.texts("target", "TARGET", std::string(kTargetHelp) + ". Their options go after --",
                a->targets, Command::Need::required);
  command.words_after_dashes(a->passed_on);
  add_nightly_budget(command, a);
  command.text("--corpus", "DIR", "Cases to replay first; nothing is written there", a->corpus);
  command.text("--shared-corpus", "DIR", "The same, but it may have nothing for a target",
               a->shared_corpus);
  command.early_text("--known", "FILE", "Accepted findings, which do not fail the night", a->known);
  command.early_text("--out", "DIR", "For reports and new findings (default: nightly)", a->out);
  command.text("--pool", "DIR", "The guided engine's inputs (default: OUT/pool)", a->pool);
  command.texts("--step", "NAME=COMMAND", "Also run this in a shell; the night is red if it fails",
                a->other_steps);
  command.flag("--allow-incomplete", "Exit with 0 and not 3 if some cases were judged",
               a->allow_incomplete);
  command.on_error(
      [a](const std::string&) { clear_night(a->folder(), a->known, "bad usage or input"); });
  command.on_run([a] { return run_nightly(*a); });
}

}  // namespace kernfuzz
