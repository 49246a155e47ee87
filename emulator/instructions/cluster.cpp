// barrier.cluster, mapa and getctarank.
#include "emulator/instructions/lanewise.hpp"
#include "emulator/machine/access.hpp"
#include "emulator/machine/clusters.hpp"

namespace kernfuzz::emulator {
namespace {

// `op` is 0 to arrive, and 1 to wait.
void run_cluster_barrier(Warp& warp, const Instruction& at, Mask /*active*/) {
  const Instruction& own = warp.meeting != nullptr ? *warp.meeting : at;
  at.mode.op == 0 ? arrive_at_cluster(warp, own) : wait_for_cluster(warp, own);
}

template <typename Word>
void map_addresses(Warp& warp, const Instruction& at, Mask active) {
  Lanes<Word> mapped;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane)
    mapped[lane] =
        address_in_block(warp, lanes_of<Word>(warp, at.s(0))[lane], lanes_of(warp, at.s(1))[lane]);
  write_lanes(warp, at.d(), mapped, active);
}

void find_ranks(Warp& warp, const Instruction& at, Mask active) {
  Lanes<uint32_t> ranks;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    const uint64_t part = rank_part_of(*warp.grid, lanes_of(warp, at.s())[lane]);
    ranks[lane] = part == 0 ? warp.block->rank : part / kRankSpacing - 1;
  }
  write_lanes(warp, at.d(), ranks, active);
}

}  // namespace

void decode_cluster(Decoder& d) {
  if (d.is("barrier")) {
    d.take_strength();
    const Flow flow = d.take("aligned") ? Flow::gather_here : Flow::gather;
    d.emit(run_cluster_barrier, {}, {d.constant(kB32, kAllLanes)},
           {d.require_one({"arrive", "wait"})})
        .instruction.flow = flow;
    return;
  }
  d.take("shared::cluster");
  const Type type = d.take_type();
  if (d.is("getctarank")) {
    d.emit(find_ranks, {d.destination(0, kB32)}, {d.source(1, kB32)});
    return;
  }
  d.emit(type.bits == 64 ? map_addresses<uint64_t> : map_addresses<uint32_t>,
         {d.destination(0, type)}, {d.source(1, type), d.source(2, kB32)});
}

}  // namespace kernfuzz::emulator
