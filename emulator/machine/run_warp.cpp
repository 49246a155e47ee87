// Lanes diverge into groups, and the group that is earliest in the code runs first.
#include "emulator/machine/run_warp.hpp"

#include <algorithm>
#include <utility>

#include "emulator/machine/faults.hpp"
#include "emulator/machine/pace.hpp"
#include "emulator/machine/products.hpp"
#include "emulator/machine/racy_uses.hpp"
#include "emulator/machine/registers.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

void execute(Warp& warp, const Instruction& instruction, Mask active) {
  if (warp.awaits_products) check_awaited_results(warp, instruction, active);
  if (warp.tainted_registers != 0 && !instruction.tracks_taint &&
      has_tainted_operand(warp, instruction))
    spread_taint(warp, instruction, active);
  instruction.run(warp, instruction, active);
}

void park(Warp& warp, uint32_t pc, Mask lanes, bool gathering = false) {
  if (lanes == 0) return;
  for (Group& group : warp.groups) {
    if (group.pc != pc) continue;
    group.lanes |= lanes;
    group.gathering = group.gathering && gathering;
    warp.tick();
    return;
  }
  warp.groups.push_back({pc, lanes, gathering});
}

void check_progress(Warp& warp, const Instruction& at) {
  Grid& grid = *warp.grid;
  const uint64_t now = grid.counts.warp_instructions;
  if (now >= grid.deadline) {
    stop_at(warp, at, first_lane(warp.group), FaultKind::endless_loop,
            text("it was still running after ", grid.options.warp_budget, " warp instructions"));
  }
  keep_alive(grid);
}

const Instruction& instruction_of(const Warp& warp, const Group& group) {
  return warp.grid->kernel.code[group.pc];
}

// The lanes that `group` waits for, and that are not among those `present`.
Mask awaited(const Warp& warp, const Group& group, Mask present, Mask* waiting = nullptr) {
  const Instruction& at = instruction_of(warp, group);
  const Lanes<uint32_t>& members = lanes_of(warp, at.s(at.sources - 1));
  Mask missing = 0;
  for_each_lane(group.lanes, [&](int lane) {
    const Mask absent = members[lane] & warp.alive & ~present;
    missing |= absent;
    if (absent != 0 && waiting != nullptr) *waiting |= kLaneBits[lane];
  });
  return missing;
}

// Lanes at different instructions pass their operands through spare registers.
void execute_together(Warp& warp, const std::vector<Group>& groups, Mask lanes) {
  const Kernel& kernel = warp.grid->kernel;
  const Instruction& first = instruction_of(warp, groups.front());
  std::array<Slot, 3> spare = kernel.spare;
  std::array<Slot, kSpareRegisters> operands{};
  for (int i = 0; i < first.destinations + first.sources; ++i) {
    const Width width = kernel.widths[first.operands[i]];
    operands.at(i) = spare[static_cast<size_t>(width)];
    spare[static_cast<size_t>(width)] += width == Width::wide ? 2 : 1;
  }
  Instruction common = first;
  common.operands = operands.data();
  for (const Group& group : groups) {
    for (int i = 0; i < first.sources; ++i)
      copy_register(warp, common.s(i), instruction_of(warp, group).s(i), group.lanes);
  }
  warp.meeting = &first;
  execute(warp, common, lanes);
  warp.meeting = nullptr;
  for (const Group& group : groups) {
    for (int i = 0; i < first.destinations; ++i)
      copy_register(warp, instruction_of(warp, group).d(i), common.d(i), group.lanes);
  }
}

bool may_meet(const Instruction& a, const Instruction& b) {
  return &a == &b || (a.flow == Flow::gather && b.flow == Flow::gather && a.run == b.run &&
                      a.mode == b.mode && a.sources == b.sources);
}

// Runs the instruction at `pc` for the lanes there, and at others like it, that wait for no more.
bool meet(Warp& warp, uint32_t pc) {
  const Instruction& at = warp.grid->kernel.code[pc];
  std::vector<Group> going;
  Mask present = 0;
  for (const Group& group : warp.groups) {
    if (!group.gathering || !may_meet(at, instruction_of(warp, group))) continue;
    going.push_back(group);
    present |= group.lanes;
  }
  Mask waiting = 0;
  for (const Group& group : going) awaited(warp, group, present, &waiting);
  const Mask lanes = present & ~waiting;
  if (lanes == 0) return false;
  for (Group& group : going) group.lanes &= lanes;
  for (Group& group : warp.groups) group.lanes &= ~lanes;
  for (std::vector<Group>* groups : {&going, &warp.groups})
    std::erase_if(*groups, [](const Group& group) { return group.lanes == 0; });
  warp.group = lanes;
  if (going.size() == 1) {
    execute(warp, instruction_of(warp, going.front()), lanes);
  } else {
    execute_together(warp, going, lanes);
    warp.tick();
  }
  for (const Group& group : going) park(warp, group.pc + 1, group.lanes);
  return true;
}

// Every lane that is left is gathering. Some may have waited only for lanes that have since exited.
void meet_or_stop(Warp& warp) {
  for (const Group& group : warp.groups) {
    if (meet(warp, group.pc)) return;
  }
  const Group& first = *std::min_element(warp.groups.begin(), warp.groups.end(),
                                         [](Group a, Group b) { return a.pc < b.pc; });
  const Mask missing = awaited(warp, first, first.lanes);
  const Group& other = *std::find_if(warp.groups.begin(), warp.groups.end(),
                                     [&](Group group) { return (group.lanes & missing) != 0; });
  const uint32_t thread = warp.index * kWarpSize + first_lane(other.lanes & missing);
  stop_at(warp, instruction_of(warp, first), first_lane(first.lanes), FaultKind::barrier_divergence,
          text("it waits here for other lanes of its warp, while ",
               thread_text(*warp.grid, thread, instruction_of(warp, other)), " waits for it"));
}

Mask guarded_lanes(const Warp& warp, const Instruction& instruction) {
  if (instruction.guard == kNoGuard) return warp.group;
  const Mask holds = predicate_of(warp, instruction.guard);
  return warp.group & (instruction.guard_negated ? ~holds : holds);
}

// Most instructions have no guard, and nothing to check. Runs those from `next`, and returns the
// first other one.
const Instruction* run_plain_instructions(Warp& warp, const Instruction* next) {
  for (const Mask lanes = warp.group;
       next->is_plain && !warp.awaits_products && warp.tainted_registers == 0; ++next)
    next->run(warp, *next, lanes);
  return next;
}

// Until the group has to wait, or may have caught up with another.
template <bool kFollowsRaces>
void run_group(Warp& warp, uint32_t start) {
  Grid& grid = *warp.grid;
  const Instruction* const code = grid.kernel.code.data();
  for (uint32_t pc = start, steps = 0;; ++pc, ++steps) {
    if (!kFollowsRaces && code[pc].is_plain) {
      pc = run_plain_instructions(warp, code + pc) - code;
      ++steps;
    }
    const Instruction& instruction = code[pc];
    const Mask active = guarded_lanes(warp, instruction);
    if constexpr (kFollowsRaces) {
      const TaintChange change = check_racy_uses(warp, instruction, active);
      if (instruction.flow == Flow::next) {
        if (active != 0) execute(warp, instruction, active);
        change_taint(warp, instruction, change);
        continue;
      }
    }
    if (active == 0) continue;
    if (instruction.flow == Flow::next) {
      execute(warp, instruction, active);
    } else if (instruction.flow == Flow::enter) {
      if (steps > 0 && (active != warp.alive || warp.yields || warp.polls > kPollsBeforeYielding))
        return park(warp, pc, active);
      ++grid.visits[instruction.target];
      grid.counts.warp_instructions += std::max<int64_t>(instruction.offset, 1);
      if (grid.counts.warp_instructions >= grid.next_check) check_progress(warp, instruction);
    } else if (instruction.flow == Flow::branch && active == warp.group) {
      pc = instruction.target - 1;
    } else if (instruction.flow == Flow::branch || instruction.flow == Flow::exit) {
      if (instruction.flow == Flow::branch) park(warp, instruction.target, active);
      if (instruction.flow == Flow::exit) warp.alive &= ~active;
      warp.group &= ~active;
      if (warp.group == 0) return;
      warp.tick();
    } else if (active == warp.alive) {
      execute(warp, instruction, active);
      if (warp.barrier != nullptr) return park(warp, pc + 1, active);
    } else {
      if (active != warp.group) warp.tick();
      park(warp, pc + 1, warp.group & ~active);
      park(warp, pc, active, true);
      meet(warp, pc);
      return;
    }
  }
}

// Lanes that have spun come last, so that they do not starve those they wait for.
std::optional<Group> take_next_group(Warp& warp) {
  const auto rank = [&](const Group& group) {
    return std::pair((group.lanes & ~warp.spun) == 0, group.pc);
  };
  auto best = warp.groups.end();
  for (auto group = warp.groups.begin(); group != warp.groups.end(); ++group) {
    if (!group->gathering && (best == warp.groups.end() || rank(*group) < rank(*best)))
      best = group;
  }
  if (best == warp.groups.end()) return std::nullopt;
  const Group taken = *best;
  if (rank(taken).first) warp.spun = 0;
  warp.groups.erase(best);
  return taken;
}

}  // namespace

bool run_warp(Warp& warp) {
  while (warp.alive != 0 && warp.barrier == nullptr) {
    const std::optional<Group> group = take_next_group(warp);
    if (!group) {
      meet_or_stop(warp);
      continue;
    }
    warp.group = group->lanes;
    warp.grid->racy == nullptr ? run_group<false>(warp, group->pc)
                               : run_group<true>(warp, group->pc);
    const bool yields = std::exchange(warp.yields, false);
    if (warp.polls > kPollsBeforeYielding && warp.alive != 0) {
      warp.polls = 0;
      warp.spun |= group->lanes;
      return false;
    }
    if (yields) return false;
  }
  return true;
}

}  // namespace kernfuzz::emulator
