// PTX has a register for each value. Reusing them keeps a warp's registers in the CPU's cache.
#include <algorithm>
#include <atomic>
#include <cstring>

#include "emulator/program/draft.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr uint32_t kNowhere = UINT32_MAX;

/// Positions count steps through all blocks.
struct Lifetime {
  uint32_t first = kNowhere;
  uint32_t last = 0;
  std::vector<uint32_t> needed_by;  ///< Blocks that read it before they write it.
  std::vector<uint32_t> set_by;     ///< Blocks that write it in every lane.
  bool unset = false;               ///< It is live when the kernel starts.

  void cover(uint32_t position) {
    first = std::min(first, position);
    last = std::max(last, position);
  }
};

std::vector<uint32_t> block_starts(const std::vector<BasicBlock>& blocks) {
  std::vector<uint32_t> starts{0};
  for (const BasicBlock& block : blocks) starts.push_back(starts.back() + block.steps.size());
  return starts;
}

std::vector<Lifetime> uses_within_blocks(const std::vector<BasicBlock>& blocks,
                                         const std::vector<ValueInfo>& values) {
  std::vector<Lifetime> lives(values.size());
  uint32_t position = 0;
  for (uint32_t block = 0; block < blocks.size(); ++block) {
    const auto has = [&](const std::vector<uint32_t>& list) {
      return !list.empty() && list.back() == block;
    };
    const auto read = [&](Value value) {
      Lifetime& life = lives[value];
      life.cover(position);
      if (values[value].constant || has(life.set_by) || has(life.needed_by)) return;
      life.needed_by.push_back(block);
    };
    for (const Step& step : blocks[block].steps) {
      if (step.guarded()) read(step.instruction.guard);
      for (const Value value : step.sources) read(value);
      for (const Value value : step.destinations) {
        lives[value].cover(position);
        if ((!step.guarded() || values[value].temporary) && !has(lives[value].set_by))
          lives[value].set_by.push_back(block);
      }
      ++position;
    }
  }
  return lives;
}

// Walks back from each read to the writes that reach it. A block branches only at its end.
void extend_across_blocks(const std::vector<BasicBlock>& blocks, std::vector<Lifetime>& lives) {
  const std::vector<uint32_t> starts = block_starts(blocks);
  std::vector<std::vector<uint32_t>> predecessors(blocks.size());
  for (uint32_t block = 0; block < blocks.size(); ++block) {
    for (const uint32_t next : blocks[block].successors) predecessors[next].push_back(block);
  }
  std::vector<Value> settled(blocks.size(), kNowhere);
  for (Value value = 0; value < lives.size(); ++value) {
    Lifetime& life = lives[value];
    std::vector<uint32_t> pending = std::move(life.needed_by);
    for (const uint32_t block : life.set_by) settled[block] = value;
    for (const uint32_t block : pending) settled[block] = value;
    while (!pending.empty()) {
      const uint32_t block = pending.back();
      pending.pop_back();
      life.cover(starts[block]);
      life.unset = life.unset || block == 0;
      for (const uint32_t before : predecessors[block]) {
        life.cover(starts[before + 1] - 1);
        if (settled[before] != value) pending.push_back(before);
        settled[before] = value;
      }
    }
  }
}

Slot new_slot(Kernel& kernel, Width width) {
  const Slot slot = kernel.widths.size();
  kernel.widths.resize(slot + (width == Width::wide ? 2 : 1), width);
  return slot;
}

Slot constant_slot(Kernel& kernel, Width width, uint64_t constant) {
  const Slot slot = new_slot(kernel, width);
  kernel.constants.resize(kernel.widths.size());
  if (width == Width::wide) {
    Lanes<uint64_t> lanes;
    lanes.fill(constant);
    std::memcpy(&kernel.constants[slot], lanes.data(), sizeof(lanes));
  } else {
    kernel.constants[slot].words.fill(constant);
  }
  return slot;
}

// A linear scan. Lanes that have diverged share a slot safely only if they agree on its width.
std::vector<Slot> allocate(const std::vector<Lifetime>& lives, const std::vector<ValueInfo>& values,
                           Kernel& kernel) {
  std::vector<Slot> slots(values.size());
  std::vector<std::pair<uint64_t, Value>> events;  // a birth is even, and a death odd
  for (Value value = 0; value < values.size(); ++value) {
    if (lives[value].first == kNowhere) continue;
    if (values[value].constant) {
      slots[value] = constant_slot(kernel, values[value].width, *values[value].constant);
      continue;
    }
    events.emplace_back(uint64_t{lives[value].first} * 2, value);
    events.emplace_back(uint64_t{lives[value].last} * 2 + 1, value);
  }
  std::sort(events.begin(), events.end());
  std::array<std::vector<Slot>, 3> unused;
  for (const auto& [time, value] : events) {
    std::vector<Slot>& pool = unused[static_cast<size_t>(values[value].width)];
    if (time % 2 == 1) {
      pool.push_back(slots[value]);
      continue;
    }
    if (pool.empty()) pool.push_back(new_slot(kernel, values[value].width));
    slots[value] = pool.back();
    pool.pop_back();
    if (lives[value].unset) kernel.unset.push_back(slots[value]);
  }
  for (const Width width : {Width::narrow, Width::wide, Width::predicate}) {
    kernel.spare[static_cast<size_t>(width)] = kernel.widths.size();
    for (uint32_t i = 0; i < kSpareRegisters; ++i) new_slot(kernel, width);
  }
  return slots;
}

}  // namespace

void assemble(const std::vector<BasicBlock>& blocks, const std::vector<ValueInfo>& values,
              Kernel& kernel) {
  static std::atomic<uint64_t> kernels = 0;
  kernel.serial = ++kernels;
  std::vector<Lifetime> lives = uses_within_blocks(blocks, values);
  extend_across_blocks(blocks, lives);
  const std::vector<Slot> slots = allocate(lives, values, kernel);
  const std::vector<uint32_t> starts = block_starts(blocks);
  for (const BasicBlock& block : blocks) {
    const size_t enter = kernel.code.size();
    std::vector<uint32_t>& sites = kernel.block_sites.emplace_back();
    for (const Step& step : block.steps) {
      Instruction& instruction = kernel.code.emplace_back(step.instruction);
      if (step.guarded()) instruction.guard = slots[instruction.guard];
      if (instruction.flow == Flow::branch) instruction.target = starts[instruction.target];
      instruction.is_plain = !step.guarded() && instruction.flow == Flow::next;
      instruction.destinations = step.destinations.size();
      instruction.sources = step.sources.size();
      for (const Value value : step.destinations) kernel.operands.push_back(slots[value]);
      for (const Value value : step.sources) kernel.operands.push_back(slots[value]);
      if (step.own_line && (sites.empty() || sites.back() != instruction.site))
        sites.push_back(instruction.site);
      if (kernel.code[enter].site == 0) kernel.code[enter].site = instruction.site;
      kernel.code[enter].offset += step.counted ? 1 : 0;
    }
  }
  const Slot* operands = kernel.operands.data();
  for (Instruction& instruction : kernel.code) {
    instruction.operands = operands;
    operands += instruction.destinations + instruction.sources;
  }
}

}  // namespace kernfuzz::emulator
