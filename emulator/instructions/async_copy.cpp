// cp.async. Its bytes move at once, but count as under way until it is waited for, and a thread
// that touches them before then is reported. So a missing wait cannot hide.
#include <cstring>

#include "emulator/instructions/lanewise.hpp"
#include "emulator/machine/faults.hpp"
#include "emulator/machine/races.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

struct Fetched {
  Lanes<std::array<std::byte, kVectorBytes>> bytes{};
  Taint taint;
};

// A lane reads as many bytes as its size says, and gets zeros for the rest. With none, it may have
// any address.
template <uint32_t kBytes>
void fetch(Warp& warp, const Instruction& at, Mask active, Fetched& fetched) {
  const Lanes<uint32_t>& sizes = lanes_of(warp, at.s(3));
  const Lanes<uint64_t> addresses =
      generic_addresses(warp, at.s(1), false, lanes_of<int64_t>(warp, at.s(2))[0], Space::global);
  while (active != 0) {
    const uint32_t size = sizes[first_lane(active)];
    if (size > kBytes) {
      stop_at(warp, at, first_lane(active), FaultKind::trap,
              text("it asked a copy of ", kBytes, " bytes to read ", size));
    }
    Mask alike = 0;
    for (uint32_t lane = 0; lane < kWarpSize; ++lane)
      alike |= sizes[lane] == size ? kLaneBits[lane] : 0;
    alike &= active;
    active &= ~alike;
    if (size == 0) continue;
    for (Access access(warp, at, addresses, alike, Verb::read, size, kBytes); access.next();) {
      if (size == kVectorBytes) {
        fetched.taint = fetched.taint | access.read_vectors(fetched.bytes[0].data());
        continue;
      }
      for_each_lane(access.lanes(), [&](int lane) {
        size == kBytes ? std::memcpy(fetched.bytes[lane].data(), access.data(lane), kBytes)
                       : std::memcpy(fetched.bytes[lane].data(), access.data(lane), size);
      });
      fetched.taint = fetched.taint | access.taint_read(0, std::bit_floor(size));
    }
  }
}

// Returns the lanes that change a byte.
template <uint32_t kBytes>
Mask put(const Access& access, const Fetched& fetched) {
  if (kBytes == kVectorBytes) return access.write_vectors(fetched.bytes[0].data(), fetched.taint);
  Mask changing = 0;
  for_each_lane(access.lanes(), [&](int lane) {
    const bool same = std::memcmp(access.data(lane), fetched.bytes[lane].data(), kBytes) == 0;
    changing |= (same ? 0 : Mask{1}) << lane;
    std::memcpy(access.data(lane), fetched.bytes[lane].data(), kBytes);
  });
  access.mark_written(0, kBytes, fetched.taint);
  return changing;
}

template <uint32_t kBytes>
void start_copy(Warp& warp, const Instruction& at, Mask active) {
  Fetched fetched;
  fetch<kBytes>(warp, at, active, fetched);
  for (Access access(warp, at, active, Verb::write, kBytes); access.next();) {
    const Mask changing = put<kBytes>(access, fetched);
    if (access.is_shared()) check_shared_write(warp, at, access, changing, true);
  }
}

void commit_copies(Warp& warp, const Instruction& /*at*/, Mask active) {
  for (uint32_t lane = 0; lane < kWarpSize; ++lane)
    warp.committed[lane] += (active & kLaneBits[lane]) != 0 ? 1 : 0;
}

void wait_for_copies(Warp& warp, const Instruction& at, Mask active) {
  finish_copies(warp, active, at.target);
}

uint32_t size_unless_ignored(bool ignored, uint32_t size) { return ignored ? 0 : size; }

void decode_copy(Decoder& d) {
  const bool has_policy = d.has("L2::cache_hint");
  d.take_hints();
  if (d.take_space() != Space::shared || d.take_space() != Space::global) d.unsupported();
  const int64_t bytes = d.immediate(2);
  if (bytes != 4 && bytes != 8 && bytes != kVectorBytes) d.unsupported();
  Value size = d.constant(kB32, bytes);
  if (d.size() > (has_policy ? 4 : 3)) {
    const Operand& given = d.operand(3);
    const bool is_predicate = given.form == Operand::Form::name &&
                              d.symbol(given).form == Symbol::Form::reg &&
                              d.translator().width_of(d.symbol(given).number) == Width::predicate;
    size = is_predicate ? d.compute(lanewise<size_unless_ignored>, kB32, {d.source(3, kPred), size})
                        : d.source(3, kB32);
  }
  const Address from = d.address(1, Space::global);
  if (from.narrow) d.unsupported("with a 32-bit global address");
  d.emit_access(
       bytes == 4 ? start_copy<4> : (bytes == 8 ? start_copy<8> : start_copy<kVectorBytes>), {},
       d.address(0, Space::shared), {from.base, d.constant(kB64, from.offset), size},
       {.is_cp_async = true})
      .instruction.steering = 0b1111;
}

}  // namespace

void decode_async_copy(Decoder& d) {
  d.require_one({"async"});
  if (d.take("bulk")) return decode_bulk_copy(d);
  if (d.take("mbarrier")) return decode_mbarrier(d);
  const std::optional<uint8_t> op = d.take_one({"commit_group", "wait_all", "wait_group"});
  if (!op) return decode_copy(d);
  if (*op != 2) d.emit(commit_copies, {}, {});
  const int64_t latest = *op == 2 ? d.immediate(0) : 0;
  if (*op != 0) d.emit(wait_for_copies, {}, {}).instruction.target = latest;
}

}  // namespace kernfuzz::emulator
