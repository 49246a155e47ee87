// engines [--seeds N] [--seconds S] [GLOB...]: how soon each engine finds each planted fault, as
// Markdown. Time is that on a CPU, of all the processes of a run, so other work disturbs it little.
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "core/runner/memory_watch.hpp"
#include "fuzz/campaign/campaign.hpp"
#include "fuzz/campaign/catalog.hpp"
#include "fuzz/guided/engine.hpp"

namespace kernfuzz {
namespace {

double cpu_seconds() {
  int64_t ticks = 0;
  for (const pid_t pid : family_of(getpid())) {
    std::string line;
    std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line);
    // proc(5): field 2 is a name in brackets, and 14 to 17 are its times and its ended children's.
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    std::string field;
    for (int number = 3; number <= 17 && fields >> field; ++number)
      ticks += number >= 14 ? std::stoll(field) : 0;
  }
  return static_cast<double>(ticks) / static_cast<double>(sysconf(_SC_CLK_TCK));
}

/// Until the first finding is shrunk, from an empty pool; infinite if that takes over `limit`.
double seconds_to_find(const Target& target, bool guided, uint64_t seed, double limit) {
  const Path pool = std::filesystem::temp_directory_path() / fmt::format("engines-{}", getpid());
  const CampaignOptions options{.seed = seed, .timeout = Seconds(2)};
  double found = INFINITY;
  {
    std::array<Job, 1> job;
    std::optional<GuidedEngine> engine;
    if (guided) engine.emplace(guide_program(KERNFUZZ_BUILD_DIR), target, options, pool);
    Campaign campaign(target, options, engine ? &*engine : nullptr);
    const double start = cpu_seconds();
    const StopSignals stop{.no_more_shrinking = [&] { return std::isfinite(found); }};
    while (std::isinf(found) && cpu_seconds() - start < limit) {
      campaign.run_round(job, INT64_MAX, stop,
                         [&] { found = std::min(found, cpu_seconds() - start); });
    }
  }
  remove_all(pool);
  return found <= limit ? found : INFINITY;
}

std::string cell_of(const std::vector<double>& times) {
  Names words;
  for (const double time : times)
    words.push_back(std::isinf(time) ? "-" : fmt::format("{:.2f}", time));
  return fmt::format("{}", fmt::join(words, " "));
}

int run(const Names& globs, uint64_t seeds, double limit) {
  Job job;
  std::array<std::vector<double>, 2> all;
  fmt::print("| Fault | Random | Guided |\n|---|---|---|\n");
  for (const Target& target : Catalog(KERNFUZZ_BUILD_DIR).resolve(globs, job)) {
    std::array<std::vector<double>, 2> times;
    for (const size_t guided : {0, 1}) {
      for (uint64_t seed = 1; seed <= seeds; ++seed) {
        times[guided].push_back(seconds_to_find(target, guided == 1, seed, limit));
        all[guided].push_back(times[guided].back());
      }
    }
    fmt::print("| `{}` | {} | {} |\n", target.name.substr(target.name.find('.') + 1),
               cell_of(times[0]), cell_of(times[1]));
    static_cast<void>(std::fflush(stdout));
  }
  for (const size_t guided : {0, 1}) {
    std::vector<double>& times = all[guided];
    std::ranges::sort(times);
    double total = 0;
    for (const double time : times) total += std::min(time, limit);
    fmt::print(
        "\n{}: {} of {} runs found their fault within {} s; median {:.2f} s, {:.0f} s in all\n",
        guided == 1 ? "guided" : "random", std::ranges::upper_bound(times, limit) - times.begin(),
        times.size(), limit, times[times.size() / 2], total);
  }
  return 0;
}

}  // namespace
}  // namespace kernfuzz

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only if stderr is broken
  const kernfuzz::Names arguments(argv + 1, argv + argc);
  try {
    int seeds = 3;
    double seconds = 10;
    kernfuzz::Names globs;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i] == "--seeds") {
        seeds = std::max(std::stoi(arguments.at(++i)), 1);
      } else if (arguments[i] == "--seconds") {
        seconds = std::stod(arguments.at(++i));
      } else {
        globs.push_back(arguments[i]);
      }
    }
    return kernfuzz::run(globs.empty() ? kernfuzz::Names{"faulty.*"} : globs, seeds, seconds);
  } catch (const std::exception& error) {
    fmt::print(stderr, "engines: {}\nusage: engines [--seeds N] [--seconds S] [GLOB...]\n",
               error.what());
    return 2;
  }
}
