// mov, with packing and unpacking, and the conversion of addresses.
#include "emulator/instructions/lanewise.hpp"
#include "emulator/machine/access.hpp"

namespace kernfuzz::emulator {
namespace {

template <typename Word>
void move_lanes(Warp& warp, const Instruction& at, Mask active) {
  write_lanes(warp, at.d(), lanes_of<Word>(warp, at.s()), active);
}

void move_predicate(Warp& warp, const Instruction& at, Mask active) {
  write_predicate(warp, at.d(), predicate_of(warp, at.s()), active);
}

// `op` is the width of each part.
uint32_t pack_narrow(uint32_t low, uint32_t high, const Mode& mode) {
  return extended(low, mode.op, false) | high << mode.op;
}

uint64_t pack_wide(uint32_t low, uint32_t high) { return uint64_t{high} << 32U | low; }
uint32_t part_of_wide(uint64_t whole, const Mode& mode) { return whole >> mode.op; }
uint64_t into_window(uint64_t address, uint64_t window) { return address % kWindowBytes + window; }
uint64_t out_of_window(uint64_t address) { return address % kWindowBytes; }

bool is_outside_windows(uint64_t address) {
  return !in_window(address, kSharedWindow) && !in_window(address, kLocalWindow);
}

void find_generic_addresses(Warp& warp, const Instruction& at, Mask active) {
  write_lanes(warp, at.d(),
              generic_addresses(warp, at.s(), at.mode.narrow_address, at.offset, at.mode.space),
              active);
}

Type part_type(Type whole, size_t count) {
  if ((count != 2 && count != 4) || whole.width() / count < 8) Decoder::unsupported();
  return {Kind::bits, static_cast<uint8_t>(whole.width() / count)};
}

void decode_pack(Decoder& d, Type type) {
  const size_t count = d.operand(1).items.size();
  Type part = part_type(type, count);
  Values parts = d.sources(1, count, part);
  if (count == 4) {
    parts = {d.compute(lanewise<pack_narrow>, kB32, {parts[0], parts[1]}, {part.bits}),
             d.compute(lanewise<pack_narrow>, kB32, {parts[2], parts[3]}, {part.bits})};
    part.bits *= 2;
  }
  d.emit(type.width() == 64 ? lanewise<pack_wide> : lanewise<pack_narrow>, {d.destination(0, type)},
         parts, {part.bits});
}

void decode_unpack(Decoder& d, Type type) {
  const std::vector<Operand>& parts = d.operand(0).items;
  const Type part = part_type(type, parts.size());
  const Value whole = d.source(1, type);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].name == "_") continue;
    const auto shift = static_cast<uint8_t>(i * part.bits);
    const Value to = d.destination(parts[i], part);
    if (type.width() == 64) {
      d.emit(lanewise<part_of_wide>, {to}, {whole}, {shift});
    } else {
      d.emit(shift_right_of(kB32), {to}, {whole, d.constant(kB32, shift)});
    }
  }
}

// The two lists may share registers, so all parts are read before any is written.
void decode_vector_move(Decoder& d, Type type, size_t count) {
  Values parts = d.sources(1, count, type);
  for (Value& part : parts) part = d.compute(move_of(type), type, {part});
  const Values results = d.destinations(0, count, type);
  for (size_t i = 0; i < count; ++i) d.emit(move_of(type), {results[i]}, {parts[i]});
}

// Global and constant memory, and a kernel's parameters, have their generic addresses.
void decode_address(Decoder& d) {
  const Space space = d.take_space();
  const bool windowed = space == Space::shared || space == Space::local;
  const Value window = d.constant(kB64, space == Space::shared ? kSharedWindow : kLocalWindow);
  const Value address = d.source(1, kB64);
  if (d.is("isspacep")) {
    if (!windowed && space != Space::global) d.unsupported();
    d.emit(windowed ? lanewise<in_window> : lanewise<is_outside_windows>, {d.destination(0, kPred)},
           {address, window});
    return;
  }
  d.require_one({"u64"});
  const Handler convert = d.take("to") ? lanewise<out_of_window> : lanewise<into_window>;
  d.emit(windowed ? convert : move_of(kB64), {d.destination(0, kB64)}, {address, window});
}

}  // namespace

Handler move_of(Type type) {
  if (type == kPred) return move_predicate;
  return type.width() == 64 ? move_lanes<uint64_t> : move_lanes<uint32_t>;
}

Value generic_address(Decoder& d, const Address& address) {
  const Value generic = d.compute(find_generic_addresses, kB64, {address.base},
                                  {.narrow_address = address.narrow, .space = address.space});
  d.translator().steps().back().instruction.offset = address.offset;
  return generic;
}

void decode_move(Decoder& d) {
  if (d.is("cvta") || d.is("isspacep")) return decode_address(d);
  const Type type = d.take_type();
  std::vector<Step>& steps = d.translator().steps();
  const size_t first = steps.size();
  if (d.is("createpolicy")) {  // a policy is only a hint
    d.take_hints();
    d.take_space();
    while (d.take_one({"fractional", "range", "cvt", "L2"})) {
    }
    d.emit(move_of(type), {d.destination(0, type)}, {d.constant(type, 0)});
  } else if (const size_t count = d.take_vector(); count > 1) {
    decode_vector_move(d, type, count);
  } else if (d.operand(0).items.size() > 1) {
    decode_unpack(d, type);
  } else if (d.operand(1).items.size() > 1) {
    decode_pack(d, type);
  } else {
    d.emit_uniform(move_of(type), type, 1).fusible = Fusible::copy;
  }
  for (size_t i = first; i < steps.size(); ++i) steps[i].instruction.only_moves = true;
}

}  // namespace kernfuzz::emulator
