// shfl, vote, match, redux, elect and activemask. Each but the last waits for the lanes in its
// member mask, which is its last source.
#include "emulator/instructions/lanewise.hpp"

namespace kernfuzz::emulator {
namespace {

enum class Shuffle : uint8_t { up, down, butterfly, index };
enum class Vote : uint8_t { all, any, uniform, ballot };

const Lanes<uint32_t>& members_of(const Warp& warp, const Instruction& at) {
  return lanes_of(warp, at.s(at.sources - 1));
}

// A lane that is not taking part gives an undefined value.
void taint_absent(Warp& warp, const Instruction& at, Mask active, const Lanes<uint32_t>& from,
                  Lanes<uint32_t>& results) {
  const Taint source = taint_in(warp, at, at.s(0), active);
  Taint taint{0, source.origin};
  Mask absent = 0;
  for_each_lane(active, [&](int lane) {
    taint.lanes |= has_lane(source.lanes, from[lane]) ? kLaneBits[lane] : 0;
    if (has_lane(active, from[lane])) return;
    absent |= kLaneBits[lane];
    results[lane] = warp.grid->options.poison * 0x10001U;
  });
  if (absent != 0 && warp.grid->racy == nullptr) {
    taint = taint | Taint{absent, note_uninitialised(warp, at, first_lane(absent),
                                                     "shuffled, from a lane that took no part,",
                                                     "a value")};
  }
  set_taint(warp, at.d(0), taint, active);
  set_taint(warp, at.d(1), {}, active);
}

template <Shuffle kWay>
void shuffle(Warp& warp, const Instruction& at, Mask active) {
  const Lanes<uint32_t>& values = lanes_of(warp, at.s(0));
  const Lanes<uint32_t>& amounts = lanes_of(warp, at.s(1));
  const Lanes<uint32_t>& limits = lanes_of(warp, at.s(2));
  Lanes<uint32_t> from;
  Mask in_range = 0;
  for (int32_t lane = 0; lane < static_cast<int32_t>(kWarpSize); ++lane) {
    const auto by = static_cast<int32_t>(amounts[lane] & 31U);
    const auto segment = static_cast<int32_t>(limits[lane] >> 8U & 31U);
    const int32_t bound = (lane & segment) | (static_cast<int32_t>(limits[lane] & 31U) & ~segment);
    const int32_t wanted = kWay == Shuffle::up          ? lane - by
                           : kWay == Shuffle::down      ? lane + by
                           : kWay == Shuffle::butterfly ? lane ^ by
                                                        : (lane & segment) | (by & ~segment);
    const bool valid = kWay == Shuffle::up ? wanted >= bound : wanted <= bound;
    from[lane] = valid ? wanted : lane;
    in_range |= kLaneBits[lane] & (valid ? kAllLanes : 0);
  }
  Lanes<uint32_t> results;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) results[lane] = values[from[lane]];
  if (active != kAllLanes || warp.tainted_registers != 0)
    taint_absent(warp, at, active, from, results);
  write_lanes(warp, at.d(0), results, active);
  write_predicate(warp, at.d(1), in_range, active);
}

// Taint in any lane goes to all.
void share_taint(Warp& warp, const Instruction& at, Mask active) {
  Taint taint = taint_in(warp, at, at.s(0), active);
  if (taint.lanes != 0) taint.lanes = active;
  for (int i = 0; i < at.destinations; ++i) set_taint(warp, at.d(i), taint, active);
}

void vote(Warp& warp, const Instruction& at, Mask active) {
  share_taint(warp, at, active);
  const auto way = static_cast<Vote>(at.mode.op);
  Lanes<uint32_t> ballots{};
  Mask holds = 0;
  for_each_lane(active, [&](int lane) {
    const Mask voters = members_of(warp, at)[lane] & active;
    ballots[lane] = predicate_of(warp, at.s(0)) & voters;
    const bool all = ballots[lane] == voters;
    const bool any = ballots[lane] != 0;
    if (way == Vote::all ? all : (way == Vote::any ? any : all || !any)) holds |= kLaneBits[lane];
  });
  way == Vote::ballot ? write_lanes(warp, at.d(), ballots, active)
                      : write_predicate(warp, at.d(), holds, active);
}

// `op` is 1 for match.all.
template <typename Word>
void match(Warp& warp, const Instruction& at, Mask active) {
  share_taint(warp, at, active);
  const Lanes<Word>& values = lanes_of<Word>(warp, at.s(0));
  Lanes<uint32_t> results{};
  Mask unanimous = 0;
  for_each_lane(active, [&](int lane) {
    const Mask peers = members_of(warp, at)[lane] & active;
    for_each_lane(peers, [&](int peer) {
      if (values[peer] == values[lane]) results[lane] |= kLaneBits[peer];
    });
    if (results[lane] == peers) unanimous |= kLaneBits[lane];
    if (at.mode.op == 1 && results[lane] != peers) results[lane] = 0;
  });
  write_lanes(warp, at.d(0), results, active);
  write_predicate(warp, at.d(1), unanimous, active);
}

uint32_t reduced(uint32_t a, uint32_t b, const Mode& mode) {
  const uint32_t sign = mode.type.is_signed() ? 1U << 31U : 0;
  const bool less = (a ^ sign) < (b ^ sign);
  return std::array{a + b, less ? a : b, less ? b : a, a & b, a | b, a ^ b}[mode.op];
}

void reduce(Warp& warp, const Instruction& at, Mask active) {
  share_taint(warp, at, active);
  const Lanes<uint32_t>& values = lanes_of(warp, at.s(0));
  Lanes<uint32_t> results{};
  for (Mask left = active; left != 0;) {
    const int leader = first_lane(left);
    const Mask peers = members_of(warp, at)[leader] & left & ~kLaneBits[leader];
    uint32_t result = values[leader];
    for_each_lane(peers, [&](int peer) { result = reduced(result, values[peer], at.mode); });
    for_each_lane(peers | kLaneBits[leader], [&](int peer) { results[peer] = result; });
    left &= ~peers & ~kLaneBits[leader];
  }
  write_lanes(warp, at.d(), results, active);
}

// It is the first of the members.
void elect(Warp& warp, const Instruction& at, Mask active) {
  Lanes<uint32_t> leaders{};
  Mask elected = 0;
  for_each_lane(active, [&](int lane) {
    leaders[lane] = first_lane((members_of(warp, at)[lane] & active) | kLaneBits[lane]);
    elected |= kLaneBits[leaders[lane]];
  });
  write_lanes(warp, at.d(0), leaders, active);
  write_predicate(warp, at.d(1), elected, active);
}

void read_active_mask(Warp& warp, const Instruction& at, Mask active) {
  broadcast(warp, at.d(), active, active);
}

Step& emit_exchange(Decoder& d, Type type) {
  const Value members = d.source(d.size() - 1, kB32);
  if (d.is("shfl")) {
    static constexpr std::array<Handler, 4> kWays{shuffle<Shuffle::up>, shuffle<Shuffle::down>,
                                                  shuffle<Shuffle::butterfly>,
                                                  shuffle<Shuffle::index>};
    const InReduction in_reduction = d.has("bfly") ? InReduction::butterfly : InReduction::other;
    Step& step = d.emit(kWays[d.require_one({"up", "down", "bfly", "idx"})],
                        d.destination_and_predicate(kB32),
                        {d.source(1, kB32), d.source(2, kB32), d.source(3, kB32), members});
    step.in_reduction = in_reduction;
    step.instruction.steering = 0b110;
    return step;
  }
  if (d.is("vote")) {
    const uint8_t way = d.require_one({"all", "any", "uni", "ballot"});
    return d.emit(vote, {d.destination(0, static_cast<Vote>(way) == Vote::ballot ? kB32 : kPred)},
                  {d.source(1, kPred), members}, {way});
  }
  if (d.is("match")) {
    return d.emit(type.bits == 64 ? match<uint64_t> : match<uint32_t>,
                  d.destination_and_predicate(kB32), {d.source(1, type), members},
                  {d.require_one({"any", "all"})});
  }
  if (type.is_float()) d.unsupported();
  return d.emit(reduce, {d.destination(0, kB32)}, {d.source(1, kB32), members},
                {.op = d.require_one({"add", "min", "max", "and", "or", "xor"}), .type = type});
}

}  // namespace

void decode_exchange(Decoder& d) {
  if (d.is("elect")) {
    d.require_one({"sync"});
    d.emit(elect, d.destination_and_predicate(kB32), {d.source(1, kB32)}).instruction.flow =
        Flow::gather;
    return;
  }
  const Type type = d.take_type();
  if (d.is("activemask")) {
    d.emit(read_active_mask, {d.destination(0, kB32)}, {});
    return;
  }
  d.require_one({"sync"});
  Instruction& instruction = emit_exchange(d, type).instruction;
  instruction.flow = Flow::gather;
  instruction.tracks_taint = true;
}

}  // namespace kernfuzz::emulator
