#include "emulator/machine/products.hpp"

#include "emulator/machine/faults.hpp"
#include "emulator/machine/races.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

Warpgroup& warpgroup_of(Warp& warp) { return warp.block->warpgroups[warp.index / kWarpgroupWarps]; }

}  // namespace

uint32_t product_operation(Warp& warp) {
  uint32_t& operation = warpgroup_of(warp).open.operation;
  if (operation == 0) operation = warp.grid->operations->start();
  return operation;
}

// With -G every result is stored to the stack at once, and ptxas waits for each wgmma.
void await_results(Warp& warp, const Instruction& at) {
  if (warp.grid->kernel.is_debug) return;
  WarpProducts& products = warp.products;
  products.results.resize(warp.grid->kernel.widths.size());
  products.latest = products.finished + products.committed.size() + 1;
  for (int i = 0; i < at.destinations; ++i)
    products.results[at.d(i)] = {products.latest, warp.pc_of(at)};
  warp.awaits_products = true;
}

void commit_products(Warp& warp, const Instruction& at) {
  Warpgroup& warpgroup = warpgroup_of(warp);
  join(warpgroup.open.clocks, warp.clocks);
  warp.tick();
  warp.barrier = &at;
  if (++warpgroup.committers < kWarpgroupWarps) return;
  const uint32_t first = warp.index / kWarpgroupWarps * kWarpgroupWarps;
  for (Warp& member : std::span(warp.block->warps).subspan(first, kWarpgroupWarps)) {
    member.products.committed.push_back(warpgroup.open);
    member.barrier = nullptr;
  }
  warpgroup = {};
}

void wait_for_products(Warp& warp, uint32_t latest) {
  WarpProducts& products = warp.products;
  for (; products.committed.size() > latest; ++products.finished) {
    join(warp.clocks, products.committed.front().clocks);
    note_wait(warp, products.committed.front().operation);
    products.committed.erase(products.committed.begin());
  }
  warp.awaits_products = products.latest > products.finished;
}

// A mov is no use of a result: compilers put them where paths meet, and ptxas takes them out.
void check_awaited_results(Warp& warp, const Instruction& at, Mask active) {
  WarpProducts& products = warp.products;
  AwaitedResult found;
  for (int i = at.accumulates ? at.destinations : 0; i < at.sources; ++i) {
    const AwaitedResult result = products.results[at.s(i)];
    if (result.group > products.finished) found = result;
  }
  if (found.group != 0 && !at.only_moves) {
    const std::string line = line_text(warp.grid->kernel, warp.grid->kernel.code[found.pc]);
    stop_at(warp, at, first_lane(active), FaultKind::race,
            text("it read a result of the wgmma", line.empty() ? "" : " at ", line,
                 " before that was waited for"));
  }
  for (int i = 0; i < at.destinations; ++i) products.results[at.d(i)] = found;
}

}  // namespace kernfuzz::emulator
