#include "emulator/machine/race_verdicts.hpp"

#include <algorithm>

#include "emulator/machine/pace.hpp"
#include "emulator/machine/racy_values.hpp"

namespace kernfuzz::emulator {
namespace {

/// For running blocks again, with the `counts` that they began with.
Grid following_races(const Grid& grid, Counts& counts, RacyValues& racy) {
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
             grid.blocks_per_cluster,
             grid.operations,
             grid.visits};
  again.racy = &racy;
  start_pace(again);
  return again;
}

// The second run leaves memory as it is now.
std::optional<Fault> harmful_race(const Grid& grid, const RunBlocks& run_blocks, uint64_t first,
                                  Counts counts, size_t variable) {
  RacyValues racy(*grid.race_log, variable);
  Grid again = following_races(grid, counts, racy);
  grid.undo_log->undo();
  grid.operations->rewind();
  run_blocks(again, first);
  return racy.harmful_race();
}

auto is_race_on(const Grid& grid, const std::string& memory) {
  return
      [&](const Fault& race) { return race.kernel == grid.kernel.name && race.memory == memory; };
}

void add_harmful_race(Grid& grid, const Fault& race) {
  std::erase_if(grid.harmless_races, is_race_on(grid, race.memory));
  if (std::ranges::none_of(grid.races, is_race_on(grid, race.memory))) grid.races.push_back(race);
}

void add_harmful_race(Grid& grid, size_t variable, const Fault& race) {
  grid.raced[variable] = true;
  add_harmful_race(grid, race);
}

void add_harmless_race(Grid& grid, const Fault& race) {
  if (std::ranges::none_of(grid.harmless_races, is_race_on(grid, race.memory)) &&
      std::ranges::none_of(grid.races, is_race_on(grid, race.memory)))
    grid.harmless_races.push_back(race);
}

void add_clashing_writes(Grid& grid) {
  grid.global_races->settle();
  for (const Fault& race : grid.global_races->clashing_writes()) add_harmful_race(grid, race);
}

// Runs the whole launch again, if reads of global memory raced. If it cannot, they are dropped.
void judge_global_reads(Grid& grid, const RunBlocks& run_blocks, const GlobalHistory& history,
                        Counts counts) {
  const RacyReads& reads = grid.global_races->racy_reads();
  const auto is_known = [&](const Fault& race) {
    return std::ranges::any_of(grid.races, is_race_on(grid, race.memory));
  };
  if (!grid.global_races->is_complete() || std::ranges::all_of(reads.races, is_known)) return;
  RacyValues racy(*grid.race_log, reads);
  Grid again = following_races(grid, counts, racy);
  history.restore();
  for (uint64_t next = 0; next < grid.clusters(); next = run_blocks(again, next))
    *grid.operations = {};
  if (racy.harmful_race()) return add_harmful_race(grid, *racy.harmful_race());
  for (const Fault& race : reads.races) add_harmless_race(grid, race);
}

// As `run_blocks`, and then sorts their races. One whose value cannot be followed to the end
// counts.
uint64_t run_and_judge_blocks(Grid& grid, const RunBlocks& run_blocks, uint64_t first) {
  RaceLog& log = *grid.race_log;
  const Counts counts = grid.counts;
  uint64_t next = 0;
  *grid.operations = {};
  try {
    next = run_blocks(grid, first);
  } catch (...) {
    for (const auto& [variable, race] : log.first_races) add_harmful_race(grid, variable, race);
    add_clashing_writes(grid);
    throw;
  }
  if (log.first_races.empty()) return next;
  const bool can_follow = log.is_complete() && grid.undo_log->is_complete();
  for (const auto& [variable, race] : log.first_races) {
    const std::optional<Fault> harmful =
        can_follow ? harmful_race(grid, run_blocks, first, counts, variable) : race;
    harmful ? add_harmful_race(grid, variable, *harmful) : add_harmless_race(grid, race);
  }
  log = {};
  return next;
}

}  // namespace

void run_and_judge_races(Grid& grid, GlobalHistory& history, const RunBlocks& run_blocks) {
  GlobalRaces global_races(history);
  grid.global_races = &global_races;
  RaceLog race_log;
  UndoLog undo_log;
  Operations operations;
  grid.operations = &operations;
  grid.race_log = &race_log;
  grid.undo_log = grid.kernel.shared.empty() ? nullptr : &undo_log;
  for (size_t variable = 0; variable < grid.kernel.shared.size(); ++variable)
    grid.raced.push_back(
        std::ranges::any_of(grid.races, is_race_on(grid, grid.kernel.shared[variable].name)));
  const Counts counts = grid.counts;
  for (uint64_t next = 0; next < grid.clusters(); undo_log.clear())
    next = run_and_judge_blocks(grid, run_blocks, next);
  add_clashing_writes(grid);
  judge_global_reads(grid, run_blocks, history, counts);
}

}  // namespace kernfuzz::emulator
