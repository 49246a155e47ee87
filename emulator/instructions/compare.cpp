// setp, set, selp and slct.
#include "emulator/instructions/lanewise.hpp"
#include "emulator/instructions/numbers.hpp"

namespace kernfuzz::emulator {
namespace {

// A comparison's `op` is the set of relations for which it holds.
constexpr uint8_t kLess = 1;
constexpr uint8_t kEqual = 2;
constexpr uint8_t kGreater = 4;
constexpr uint8_t kUnordered = 8;

struct Compare {
  template <typename T>
  static bool of(T a, T b, const Mode& mode) {
    const uint32_t relation = a < b ? kLess : (a > b ? kGreater : (a == b ? kEqual : kUnordered));
    return (relation & mode.op) != 0;
  }
};

// Integers need only these two, with their operands swapped or their result inverted.
struct IsLess {
  template <typename T>
  static bool of(T a, T b, const Mode& mode) {
    return (a < b) != ((mode.op & kEqual) != 0);
  }
};
struct IsEqual {
  template <typename T>
  static bool of(T a, T b, const Mode& mode) {
    return (a == b) == ((mode.op & kEqual) != 0);
  }
};

struct Select {
  template <typename T>
  static T of(T a, T b, bool first) {
    return first ? a : b;
  }
};

// Taint that is not selected goes no further.
void select_lanes(Warp& warp, const Instruction& at, Mask active) {
  if (warp.tainted_registers != 0) {
    const Mask first = predicate_of(warp, at.s(2));
    set_taint(warp, at.d(),
              taint_in(warp, at, at.s(0), active & first) |
                  taint_in(warp, at, at.s(1), active & ~first) |
                  taint_in(warp, at, at.s(2), active),
              active);
  }
  at.inner(warp, at, active);
}

void emit_select(Decoder& d, Type type, Value to, Value a, Value b, Value first) {
  Instruction& instruction = d.emit(select_lanes, {to}, {a, b, first}).instruction;
  instruction.inner = for_width<Select>(type);
  instruction.tracks_taint = true;
}

// Each is at the place whose bits are its relations.
uint8_t take_relations(Decoder& d) {
  if (const auto natural = d.take_one({"lo", "ls", "hi", "hs"}))
    return std::array<uint8_t, 4>{kLess, kLess | kEqual, kGreater, kGreater | kEqual}[*natural];
  return d.require_one({"", "lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu",
                        "gtu", "neu", "geu"});
}

void emit_compare(Decoder& d, Value to, Value a, Value b, const Mode& mode, bool high) {
  const Type type = mode.type;
  for (Value* value : {&a, &b}) {
    if (type.is_half()) *value = half_to_float(d, *value, type, high, mode.ftz);
    if (type == kF32 && mode.ftz) *value = d.compute(flush_subnormals(), kF32, {*value});
  }
  const Handler compare =
      type == kF64 ? lanewise<&Compare::of<double>> : widely<&Compare::of<float>>();
  if (type.is_float()) {
    d.emit(compare, {to}, {a, b}, mode);
  } else if (mode.op == kEqual || mode.op == (kLess | kGreater)) {
    d.emit(for_integer<IsEqual>(type), {to}, {a, b}, mode);
  } else {
    if (mode.op == kGreater || mode.op == (kLess | kEqual)) std::swap(a, b);
    d.emit(mode.op < (kLess | kEqual | kGreater) ? for_integer<IsLess>(type) : nullptr, {to},
           {a, b}, mode);
  }
}

// Two predicates: for a pair of halves one for each, and otherwise the result and its opposite.
Values compare_into_temporaries(Decoder& d, const Mode& mode, size_t count) {
  Values results{d.temporary(kPred), d.temporary(kPred)};
  const Value a = d.source(1, mode.type);
  const Value b = d.source(2, mode.type);
  emit_compare(d, results[0], a, b, mode, false);
  if (count == 2 && mode.type.count == 2) emit_compare(d, results[1], a, b, mode, true);
  if (count == 2 && mode.type.count == 1) d.emit(negate_predicate(), {results[1]}, {results[0]});
  results.resize(count);
  if (const auto op = d.take_one({"and", "or", "xor"})) {
    for (Value& result : results) {
      result = d.compute(logic_of(*op, kPred), kPred, {result, d.source(3, kPred)});
      d.translator().steps().back().instruction.masking = masking_of(*op);
    }
  }
  return results;
}

void decode_setp(Decoder& d) {
  const Mode mode{.op = take_relations(d), .ftz = d.take("ftz"), .type = d.take_type()};
  const size_t count = d.operand(0).form == Operand::Form::pair ? 2 : 1;
  const Values to = d.destinations(0, count, kPred);
  if (count == 1 && d.size() == 3)
    return emit_compare(d, to[0], d.source(1, mode.type), d.source(2, mode.type), mode, false);
  const Values results = compare_into_temporaries(d, mode, count);
  for (size_t i = 0; i < count; ++i) d.emit(move_of(kPred), {to[i]}, {results[i]});
}

void decode_set(Decoder& d) {
  const Type result = d.take_type();
  const Mode mode{.op = take_relations(d), .ftz = d.take("ftz"), .type = d.take_type()};
  uint32_t yes = mode.type.count == 2 ? 0xffff : UINT32_MAX;
  if (result == kF32) yes = bits_of(1);
  if (result.is_half()) yes = result.kind == Kind::bfloat ? Bf16::kOne : Fp16::kOne;
  Value all = d.constant(kB32, 0);
  for (const Value holds : compare_into_temporaries(d, mode, mode.type.count)) {
    const Value part = d.temporary(kB32);
    emit_select(d, kB32, part, d.constant(kB32, yes), d.constant(kB32, 0), holds);
    all = d.compute(logic_of(1, kB32), kB32, {all, part});
    yes <<= 16U;
  }
  d.emit(move_of(kB32), {d.destination(0, result)}, {all});
}

}  // namespace

void decode_comparison(Decoder& d) {
  if (d.is("setp")) return decode_setp(d);
  if (d.is("set")) return decode_set(d);
  const Type type = d.take_type();
  const Value first = d.is("selp") ? d.source(3, kPred) : d.temporary(kPred);
  if (d.is("slct")) {
    const Mode mode{.op = kGreater | kEqual, .ftz = d.take("ftz"), .type = d.take_type()};
    emit_compare(d, first, d.source(3, mode.type), d.constant(mode.type, 0), mode, false);
  }
  emit_select(d, type, d.destination(0, type), d.source(1, type), d.source(2, type), first);
}

}  // namespace kernfuzz::emulator
