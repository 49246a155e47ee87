// FP32 and FP64 arithmetic. The approximate forms of div, rcp and sqrt round correctly here, which
// is within their error.
#include <cfenv>

#include "emulator/instructions/lanewise.hpp"
#include "emulator/instructions/numbers.hpp"

namespace kernfuzz::emulator {
namespace {

struct Fused {
  template <typename T>
  static T of(T a, T b, T c) {
    return std::fma(a, b, c);
  }
};
struct FusedWithSigns {
  template <typename T>
  static T of(T a, T b, T c, const Mode& mode) {
    return std::fma(mode.negate_product ? -a : a, b, mode.negate_addend ? -c : c);
  }
};
struct Ratio {
  template <typename T>
  static T of(T a, T b) {
    return a / b;
  }
};
// It multiplies by a reciprocal, which is 0 for the largest divisors.
struct QuickRatio {
  template <typename T>
  static T of(T a, T b) {
    return std::abs(b) > T{0x1p126} ? a * std::copysign(T{0}, b) : a / b;
  }
};
struct Root {
  template <typename T>
  static T of(T a) {
    return std::sqrt(a);
  }
};
struct Size {
  template <typename T>
  static T of(T a) {
    return std::abs(a);
  }
};
struct Negative {
  template <typename T>
  static T of(T a) {
    return -a;
  }
};
// `op` is 1 for .NaN, with which either NaN is the result.
struct Minimum {
  template <typename T>
  static T of(T a, T b, const Mode& mode) {
    return mode.op == 1 && std::isunordered(a, b) ? T{NAN} : lesser(a, b);
  }
};
struct Maximum {
  template <typename T>
  static T of(T a, T b, const Mode& mode) {
    return mode.op == 1 && std::isunordered(a, b) ? T{NAN} : greater(a, b);
  }
};

template <typename T>
T with_sign_of(T sign, T size) {
  return std::copysign(size, sign);
}

// A zero counts as normal.
template <typename T>
bool is_of_class(T a, const Mode& mode) {
  const bool subnormal = a != 0 && std::abs(a) < std::numeric_limits<T>::min();
  const std::array<bool, 6> classes{std::isfinite(a),
                                    std::isinf(a),
                                    !std::isnan(a),
                                    std::isnan(a),
                                    std::isfinite(a) && !subnormal,
                                    subnormal};
  return classes[mode.op];
}

template <auto kFunction, typename = decltype(kFunction)>
struct Single;

template <auto kFunction, typename... Arguments>
struct Single<kFunction, float (*)(Arguments...)> {
  static float operand(float x) { return flushed(x); }
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): it is used within the expression
  static const Mode& operand(const Mode& mode) { return mode; }
  static float plain(Arguments... all) { return canonical(kFunction(all...)); }
  static float flushing(Arguments... all) { return canonical(flushed(kFunction(operand(all)...))); }
};

template <typename Op>
Handler for_float(const Mode& mode) {
  using Forms = Single<&Op::template of<float>>;
  if (mode.type == kF64) return lanewise<&Op::template of<double>>;
  return mode.ftz ? widely<&Forms::flushing>() : widely<&Forms::plain>();
}

// The compiler cannot move arithmetic across the call through a pointer.
void run_in_rounding_mode(Warp& warp, const Instruction& at, Mask active) {
  static constexpr std::array kModes{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(kModes[static_cast<size_t>(at.mode.rounding)]);
  at.inner(warp, at, active);
  std::fesetround(FE_TONEAREST);
}

Step& emit_operation(Decoder& d, Mode mode) {
  const Type type = mode.type;
  if (d.is("add")) return d.emit_uniform(for_float<Add>(mode), type, 2, mode);
  if (d.is("sub")) return d.emit_uniform(for_float<Subtract>(mode), type, 2, mode);
  if (d.is("mul")) return d.emit_uniform(for_float<Multiply>(mode), type, 2, mode);
  if (d.is("fma") || d.is("mad")) return d.emit_uniform(for_float<Fused>(mode), type, 3, mode);
  if (d.is("abs")) return d.emit_uniform(for_float<Size>(mode), type, 1, mode);
  if (d.is("neg")) return d.emit_uniform(for_float<Negative>(mode), type, 1, mode);
  if (d.is("min") || d.is("max")) {
    mode.op = d.take("NaN");
    const Handler run = d.is("min") ? for_float<Minimum>(mode) : for_float<Maximum>(mode);
    if (d.size() != 4) return d.emit_uniform(run, type, 2, mode);
    const Value of_two = d.compute(run, type, {d.source(1, type), d.source(2, type)}, mode);
    return d.emit(run, {d.destination(0, type)}, {of_two, d.source(3, type)}, mode);
  }
  const bool approximate = d.take("approx");
  if (d.is("sqrt")) return d.emit_uniform(for_float<Root>(mode), type, 1, mode);
  if (d.is("rcp")) {
    const Value one = d.constant(type, type == kF64 ? to_stored(1.0) : to_stored(1.0F));
    return d.emit(for_float<Ratio>(mode), {d.destination(0, type)}, {one, d.source(1, type)}, mode);
  }
  d.take("full");
  return d.emit_uniform(approximate ? for_float<QuickRatio>(mode) : for_float<Ratio>(mode), type, 2,
                        mode);
}

// `op` is 1 for the high one.
uint32_t float_of_pair(uint64_t pair, const Mode& mode) { return pair >> (32U * mode.op); }
uint64_t pair_of_floats(uint32_t low, uint32_t high) { return uint64_t{high} << 32U | low; }

// sm_100's f32x2.
void decode_float_pairs(Decoder& d, Mode mode) {
  mode.type = kF32;
  const Rounding rounding = d.take_rounding().value_or(Rounding::nearest);
  const Handler run = d.is("add")   ? for_float<Add>(mode)
                      : d.is("sub") ? for_float<Subtract>(mode)
                      : d.is("mul") ? for_float<Multiply>(mode)
                      : d.is("fma") ? for_float<Fused>(mode)
                                    : nullptr;
  Values results;
  for (const uint8_t half : {0, 1}) {
    Values sources;
    for (size_t i = 1; i <= (d.is("fma") ? 3 : 2); ++i)
      sources.push_back(d.compute(lanewise<float_of_pair>, kF32, {d.source(i, kB64)}, {half}));
    results.push_back(d.compute(run, kF32, sources, mode));
    round_as(d.translator().steps().back(), rounding);
  }
  d.emit(lanewise<pair_of_floats>, {d.destination(0, kB64)}, results);
}

}  // namespace

Handler flush_subnormals() { return lanewise<flushed>; }

Handler saturate_of(Type type) {
  return type == kF64 ? lanewise<saturated<double>> : lanewise<saturated<float>>;
}

void round_as(Step& step, Rounding rounding) {
  if (rounding == Rounding::nearest) return;
  step.instruction.mode.rounding = rounding;
  step.instruction.inner = std::exchange(step.instruction.run, run_in_rounding_mode);
}

void decode_float(Decoder& d) {
  const Mode mode{.ftz = d.take("ftz"), .sat = d.take("sat"), .type = d.take_type()};
  const Type type = mode.type;
  if (type.count == 2 && !mode.sat) return decode_float_pairs(d, mode);
  if (type != kF32 && type != kF64) d.unsupported();
  if (d.is("copysign")) {
    d.emit_uniform(type == kF64 ? lanewise<with_sign_of<double>> : lanewise<with_sign_of<float>>,
                   type, 2);
    return;
  }
  if (d.is("testp")) {
    d.emit(type == kF64 ? lanewise<is_of_class<double>> : lanewise<is_of_class<float>>,
           {d.destination(0, kPred)}, {d.source(1, type)},
           {d.require_one({"finite", "infinite", "number", "notanumber", "normal", "subnormal"})});
    return;
  }
  const std::optional<Rounding> rounding = d.take_rounding();
  Step& step = emit_operation(d, mode);
  if (rounding) round_as(step, *rounding);
  if (!rounding && d.is("mul") && !mode.sat) step.fusible = Fusible::product;
  if (!rounding && d.is("add")) step.fusible = Fusible::sum;
  if (!rounding && d.is("sub")) step.fusible = Fusible::difference;
  if (d.is("neg")) step.fusible = Fusible::negation;
  step.fused = for_float<FusedWithSigns>(mode);
  const Value result = step.destinations[0];
  if (mode.sat) d.emit(saturate_of(type), {result}, {result});
}

}  // namespace kernfuzz::emulator
