#include "emulator/machine/race_verdicts.hpp"

#include <algorithm>

#include "emulator/machine/pace.hpp"
#include "emulator/machine/racy_values.hpp"

namespace kernfuzz::emulator {
namespace {

// Runs blocks again, with the `counts` that they began with. That leaves memory as it is now.
std::optional<Fault> harmful_race(const Grid& grid, const RunBlocks& run_blocks, uint64_t first,
                                  Counts counts, size_t variable) {
  RacyValues racy(*grid.race_log, variable);
  Grid again{grid.model,
             grid.kernel,
             grid.launch,
             grid.options,
             grid.memory,
             grid.uninitialised_reads,
             counts,
             grid.races,
             grid.harmless_races,
             grid.workspace,
             grid.threads_per_block,
             grid.warps_per_block,
             grid.visits};
  again.racy = &racy;
  start_pace(again);
  grid.undo_log->undo();
  run_blocks(again, first);
  return racy.harmful_race();
}

auto is_race_on(const Grid& grid, size_t variable) {
  return [&grid, variable](const Fault& race) {
    return race.kernel == grid.kernel.name && race.memory == grid.kernel.shared[variable].name;
  };
}

void add_harmful_race(Grid& grid, size_t variable, const Fault& race) {
  grid.raced[variable] = true;
  std::erase_if(grid.harmless_races, is_race_on(grid, variable));
  if (std::ranges::none_of(grid.races, is_race_on(grid, variable))) grid.races.push_back(race);
}

void add_harmless_race(Grid& grid, size_t variable, const Fault& race) {
  if (std::ranges::none_of(grid.harmless_races, is_race_on(grid, variable)) &&
      std::ranges::none_of(grid.races, is_race_on(grid, variable)))
    grid.harmless_races.push_back(race);
}

// As `run_blocks`, and then sorts their races. One whose value cannot be followed to the end
// counts.
uint64_t run_and_judge_blocks(Grid& grid, const RunBlocks& run_blocks, uint64_t first) {
  RaceLog& log = *grid.race_log;
  const Counts counts = grid.counts;
  uint64_t next = 0;
  try {
    next = run_blocks(grid, first);
  } catch (...) {
    for (const auto& [variable, race] : log.first_races) add_harmful_race(grid, variable, race);
    throw;
  }
  if (log.first_races.empty()) return next;
  const bool can_follow = log.is_complete() && grid.undo_log->is_complete();
  for (const auto& [variable, race] : log.first_races) {
    const std::optional<Fault> harmful =
        can_follow ? harmful_race(grid, run_blocks, first, counts, variable) : race;
    harmful ? add_harmful_race(grid, variable, *harmful) : add_harmless_race(grid, variable, race);
  }
  log = {};
  return next;
}

}  // namespace

void run_and_judge_races(Grid& grid, const RunBlocks& run_blocks) {
  RaceLog race_log;
  UndoLog undo_log;
  grid.race_log = &race_log;
  grid.undo_log = grid.kernel.shared.empty() ? nullptr : &undo_log;
  for (size_t variable = 0; variable < grid.kernel.shared.size(); ++variable)
    grid.raced.push_back(std::ranges::any_of(grid.races, is_race_on(grid, variable)));
  for (uint64_t next = 0; next < volume(grid.launch.grid); undo_log.clear())
    next = run_and_judge_blocks(grid, run_blocks, next);
}

}  // namespace kernfuzz::emulator
