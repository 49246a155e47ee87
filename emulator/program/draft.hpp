// A kernel between PTX and `Kernel`: its registers are still virtual, and its branches go to
// labels.
#pragma once

#include <vector>

#include "emulator/program/kernel.hpp"

namespace kernfuzz::emulator {

/// The number of a virtual register or constant.
using Value = uint32_t;
using Values = std::vector<Value>;

struct ValueInfo {
  Width width = Width::narrow;
  bool temporary = false;  ///< It lives within one PTX instruction.
  std::optional<uint64_t> constant;
};

/// An instruction's part in the fusing of a mul and an add.
enum class Fusible : uint8_t { no, copy, negation, product, sum, difference };

/// Its part in a reduction across lanes.
enum class InReduction : uint8_t { other, butterfly, store };

struct Step {
  Instruction instruction;  ///< Its guard is a Value; `target` of an enter or branch is a label.
  Values destinations;
  Values sources;
  Fusible fusible = Fusible::no;
  InReduction in_reduction = InReduction::other;
  Handler fused = nullptr;  ///< What a sum or difference becomes.
  bool counted = false;     ///< It is the first step of a PTX instruction.
  bool own_line = false;    ///< Its site is its own, and not just the last one seen.

  bool guarded() const { return instruction.guard != kNoGuard; }
};

/// It starts with an enter, and ends with a branch or exit that has no guard.
struct BasicBlock {
  std::vector<Step> steps;
  std::vector<uint32_t> successors;
};

struct Draft {
  std::vector<Step> steps;
  std::vector<ValueInfo> values;
  uint32_t labels = 0;
};

/// The blocks that can be reached, each after those that lead to it and a loop's exits after all of
/// the loop. So a warp that always runs its earliest lanes reconverges where a GPU does, wherever
/// the compiler put a cold block. Targets become numbers of blocks.
std::vector<BasicBlock> ordered_blocks(std::vector<Step> steps, uint32_t labels);

/// Turns a mul and an add that have no rounding mode into an fma, as ptxas does. Returns how many.
uint32_t fuse_products(std::vector<BasicBlock>& blocks, size_t value_count);

/// Sets `stores_total` on each store of the result of a reduction by butterfly shuffles.
void mark_stores_of_totals(std::vector<BasicBlock>& blocks, const std::vector<ValueInfo>& values);

/// Sets `swaps_word` on each load whose result a 32-bit compare-and-swap compares.
void mark_loads_for_swaps(std::vector<BasicBlock>& blocks);

/// Makes a red of each atom.add whose result nothing reads.
void drop_unused_results_of_sums(std::vector<BasicBlock>& blocks, size_t value_count);

/// Allocates registers, and fills in the kernel's code.
void assemble(const std::vector<BasicBlock>& blocks, const std::vector<ValueInfo>& values,
              Kernel& kernel);

/// Sets `calls_body` on the sites of an assembled kernel.
void mark_body_calls(Kernel& kernel);

}  // namespace kernfuzz::emulator
