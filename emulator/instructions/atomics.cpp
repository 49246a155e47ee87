// atom and red. Lanes take their turns in order, which is one of the orders that a GPU may choose.
#include <cstring>

#include "emulator/instructions/lanewise.hpp"
#include "emulator/instructions/reductions.hpp"
#include "emulator/machine/races.hpp"

namespace kernfuzz::emulator {
namespace {

// `target` is the alignment that it needs.
template <typename T>
void run_atomic(Warp& warp, const Instruction& at, Mask active) {
  const Lanes<Stored<T>>& operands = lanes_of<Stored<T>>(warp, at.s(1));
  const Lanes<Stored<T>>& swapped = lanes_of<Stored<T>>(warp, at.s(at.sources - 1));
  const Lanes<uint64_t> addresses =
      generic_addresses(warp, at.s(0), at.mode.narrow_address, at.offset, at.mode.space);
  for (Access access(warp, at, addresses, active, Verb::update, sizeof(T), at.target);
       access.next();) {
    const Taint old_taint = access.taint_read(0, sizeof(T));
    Taint taint =
        taint_in(warp, at, at.s(1), active) | taint_in(warp, at, at.s(at.sources - 1), active);
    if (static_cast<Atomic>(at.mode.op) != Atomic::exch) taint = taint | old_taint;
    access.mark_written(0, sizeof(T), taint);
    Lanes<Stored<T>> olds{};
    Mask changing = 0;
    for_each_lane(access.lanes(), [&](int lane) {
      T old = 0;
      std::memcpy(&old, access.data(lane), sizeof(T));
      const auto result = static_cast<T>(atomic_result(old, static_cast<T>(operands[lane]),
                                                       swapped[lane], at.mode, access.is_shared()));
      if (at.mode.swaps_word) access.check_change(lane, old ^ result);
      std::memcpy(access.data(lane), &result, sizeof(T));
      olds[lane] = old;
      changing |= result != old ? kLaneBits[lane] : 0;
    });
    // It orders what follows it, but not itself.
    if (access.is_shared()) {
      check_shared_read(warp, at, access);
      check_shared_write(warp, at, access, changing, false);
    }
    changing == 0 && at.destinations != 0 ? poll(warp, access) : acquire(warp);
    if (access.is_shared()) release(warp);
    if (at.destinations == 0) continue;
    write_lanes(warp, at.d(), olds, access.lanes());
    // A lane may get back what another has just made of a racy operand.
    const bool passes_on = warp.grid->racy != nullptr && taint.lanes != 0;
    set_taint(warp, at.d(), passes_on ? Taint{kAllLanes, taint.origin} : old_taint, access.lanes());
  }
}

}  // namespace

// The elements of a vector are each atomic on their own.
void decode_atomic(Decoder& d) {
  if (d.is("red") && d.take("async")) return decode_async_store(d);
  d.take_strength();
  d.take_hints();
  d.take("noftz");
  const size_t count = d.take_vector();
  Mode mode{.op = take_atomic(d), .strong = true, .space = d.take_space(), .type = d.take_type()};
  const Type type = mode.type;
  if (!is_valid_atomic(mode)) d.unsupported();
  const bool compares = static_cast<Atomic>(mode.op) == Atomic::cas;
  mode.is_sum = static_cast<Atomic>(mode.op) == Atomic::add;
  mode.swaps_word = compares && type.width() == 32;
  const Handler run = type.width() == 16   ? run_atomic<uint16_t>
                      : type.width() == 32 ? run_atomic<uint32_t>
                                           : run_atomic<uint64_t>;
  const size_t first = d.is("atom") ? 1 : 0;
  const Values operands = d.sources(first + 1, count, type);
  const Values results = d.is("atom") ? d.destinations(0, count, type) : Values{};
  Address address = d.address(first, mode.space);
  for (size_t i = 0; i < count; ++i, address.offset += type.bytes()) {
    Values sources{operands[i]};
    if (compares) sources.push_back(d.source(first + 2, type));
    d.emit_access(run, results.empty() ? Values{} : Values{results[i]}, address, sources, mode)
        .instruction.target = type.bytes() * (i == 0 ? count : 1);
  }
}

}  // namespace kernfuzz::emulator
