#include "emulator/machine/registers.hpp"

#include <algorithm>

#include "emulator/machine/faults.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

template <typename Word>
void blend_words(Word* __restrict to, const Word* __restrict from, Mask active) {
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    const Word taken = (active & kLaneBits[lane]) != 0 ? ~Word{0} : 0;
    to[lane] = (to[lane] & ~taken) | (from[lane] & taken);
  }
}

}  // namespace

void blend(Lanes<uint32_t>& to, const Lanes<uint32_t>& from, Mask active) {
  if (&to != &from) blend_words(to.data(), from.data(), active);
}

void blend(Lanes<uint64_t>& to, const Lanes<uint64_t>& from, Mask active) {
  if (&to != &from) blend_words(to.data(), from.data(), active);
}

void copy_register(Warp& warp, Slot to, Slot from, Mask active) {
  const Width width = warp.grid->kernel.widths[to];
  if (width == Width::narrow) write_lanes(warp, to, lanes_of(warp, from), active);
  if (width == Width::wide) write_lanes(warp, to, lanes_of<uint64_t>(warp, from), active);
  if (width == Width::predicate) write_predicate(warp, to, predicate_of(warp, from), active);
  set_taint(warp, to, warp.taint[from], active);
}

Origin note_uninitialised(Warp& warp, const Instruction& at, int lane, std::string_view verb,
                          std::string_view memory) {
  UninitialisedReads& reads = warp.grid->uninitialised_reads;
  const Site* site = &warp.grid->kernel.sites[at.site];
  return reads.origin_of(std::ranges::find(reads.sites, site) - reads.sites.begin(), site, [&] {
    return fault_at(warp, at, lane, FaultKind::uninitialised,
                    text("it ", verb, " ", memory, " that nothing had written"));
  });
}

void spread_taint(Warp& warp, const Instruction& instruction, Mask active) {
  Taint taint;
  for (int i = 0; i < instruction.sources; ++i)
    taint = taint | taint_in(warp, instruction, instruction.s(i), active);
  for (int i = 0; i < instruction.destinations; ++i)
    set_taint(warp, instruction.d(i), taint, active);
}

}  // namespace kernfuzz::emulator
