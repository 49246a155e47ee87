// bar, barrier, membar and fence.
#include "emulator/instructions/lanewise.hpp"
#include "emulator/machine/barriers.hpp"
#include "emulator/machine/global_races.hpp"
#include "emulator/machine/races.hpp"

namespace kernfuzz::emulator {
namespace {

// `op` is 1 for bar.arrive, which does not wait.
void arrive_at_barrier(Warp& warp, const Instruction& at, Mask active) {
  const int lane = first_lane(active);
  arrive(warp, at, lanes_of(warp, at.s(0))[lane], lanes_of(warp, at.s(1))[lane], at.mode.op != 1,
         predicate_of(warp, at.s(2)) & active);
}

// `op` counts through popc, and and or.
void read_votes(Warp& warp, const Instruction& at, Mask active) {
  if (at.mode.op == 0) return broadcast(warp, at.d(), warp.votes, active);
  const bool holds = at.mode.op == 1 ? warp.votes == warp.voters : warp.votes != 0;
  write_predicate(warp, at.d(), holds ? kAllLanes : 0, active);
}

void synchronise_warp(Warp& warp, const Instruction& /*at*/, Mask /*active*/) { warp.tick(); }

void run_fence(Warp& warp, const Instruction& /*at*/, Mask /*active*/) {
  release(warp);
  if (warp.grid->global_races != nullptr) warp.grid->global_races->note_fence(warp);
}

void run_proxy_fence(Warp& warp, const Instruction& /*at*/, Mask /*active*/) {
  fence_async_proxy(warp);
}

void decode_fence(Decoder& d) {
  while (d.take_one({"gl", "sc", "acq_rel", "acquire", "release", "proxy", "alias",
                     "sync_restrict::shared::cta", "sync_restrict::shared::cluster"})) {
  }
  if (d.take_one({"async", "async::generic"})) {
    if (d.take_space() != Space::global) d.emit(run_proxy_fence, {}, {});
  } else if (!d.take_one({"mbarrier_init", "tensormap::generic"})) {  // each is seen at once here
    d.emit(run_fence, {}, {});
  }
}

void decode_block_barrier(Decoder& d) {
  const bool aligned = d.take("aligned") || d.is("bar");
  const uint8_t op = d.require_one({"sync", "arrive", "red"});
  const bool reduces = op == 2;
  const size_t first = reduces ? 1 : 0;
  const bool has_count = d.size() == (reduces ? 4 : 2);
  const Values sources{
      d.source(first, kB32), has_count ? d.source(first + 1, kB32) : d.constant(kB32, 0),
      reduces ? d.source(d.size() - 1, kPred) : d.constant(kPred, 0), d.constant(kB32, kAllLanes)};
  Instruction& arrival = d.emit(arrive_at_barrier, {}, sources, {op}).instruction;
  arrival.flow = aligned ? Flow::gather_here : Flow::gather;
  arrival.steering = 0b111;
  if (!reduces) return;
  const uint8_t reduction = d.require_one({"popc", "and", "or"});
  d.take_type();
  d.emit(read_votes, {d.destination(0, reduction == 0 ? kB32 : kPred)}, {}, {reduction});
}

}  // namespace

void decode_barrier(Decoder& d) {
  if (d.is("barrier") && d.take("cluster")) return decode_cluster(d);
  d.take_hints();
  if (d.is("membar") || d.is("fence")) {
    decode_fence(d);
  } else if (d.take("warp")) {
    d.require_one({"sync"});
    d.emit(synchronise_warp, {}, {d.source(0, kB32)}).instruction.flow = Flow::gather;
  } else {
    decode_block_barrier(d);
  }
}

}  // namespace kernfuzz::emulator
