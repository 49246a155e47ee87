// rsqrt, sin, cos, lg2, ex2 and tanh. They are within about one ulp, and so not the GPU's bits.
#include "emulator/instructions/lanewise.hpp"
#include "emulator/instructions/numbers.hpp"

namespace kernfuzz::emulator {
namespace {

// 2^n * e^(f ln 2), by Taylor's series for |f| <= 1/2. Softmax spends its time here, and libm's is
// not vector code. Scaling in two steps gives subnormals.
float power_of_two(float x) {
  // Arithmetic that underflows is slow on a CPU, and masked scores are common.
  const uint32_t kept = x > -151 ? ~0U : 0;
  const float bounded = float_of(bits_of(x < 130 ? x : 130) & kept);
  const float n = std::rint(bounded);
  const float f = bounded - n;
  float series = 1.5252734e-5F;
  series = std::fma(series, f, 1.5403530e-4F);
  series = std::fma(series, f, 1.3333558e-3F);
  series = std::fma(series, f, 9.6181291e-3F);
  series = std::fma(series, f, 5.5504109e-2F);
  series = std::fma(series, f, 2.4022651e-1F);
  series = std::fma(series, f, 6.9314718e-1F);
  series = std::fma(series, f, 1.0F);
  const auto whole = static_cast<int32_t>(n);
  const auto scale = [](int32_t exponent) { return float_of((exponent + 127U) << 23U); };
  const float power = series * scale(whole / 2) * scale(whole - whole / 2);
  return std::isnan(x) ? x : float_of(bits_of(power) & kept);
}

double inverse_root(double x) { return 1 / std::sqrt(x); }
float inverse_root_fp32(float x) { return static_cast<float>(inverse_root(x)); }
float sine(float x) { return std::sin(x); }
float cosine(float x) { return std::cos(x); }
float logarithm(float x) { return std::log2(x); }
float hyperbolic_tangent(float x) { return std::tanh(x); }

template <float (*kFunction)(float)>
float approximated(float x, const Mode& mode) {
  const float result = kFunction(mode.ftz ? flushed(x) : x);
  return canonical(mode.ftz ? flushed(result) : result);
}

Handler approximation_for(const Decoder& d) {
  if (d.is("ex2")) return widely<approximated<power_of_two>>();
  if (d.is("rsqrt")) return lanewise<approximated<inverse_root_fp32>>;
  if (d.is("sin")) return lanewise<approximated<sine>>;
  if (d.is("cos")) return lanewise<approximated<cosine>>;
  if (d.is("lg2")) return lanewise<approximated<logarithm>>;
  return lanewise<approximated<hyperbolic_tangent>>;
}

}  // namespace

void decode_approximate(Decoder& d) {
  d.require_one({"approx"});
  const Mode mode{.ftz = d.take("ftz"), .type = d.take_type()};
  const Type type = mode.type;
  if (!type.is_half()) {
    if (type != kF32 && (type != kF64 || !d.is("rsqrt"))) d.unsupported();
    d.emit_uniform(type == kF64 ? lanewise<inverse_root> : approximation_for(d), type, 1, mode);
    return;
  }
  const Value packed = d.source(1, type);
  const auto part = [&](bool high) {
    return d.compute(approximation_for(d), kF32, {half_to_float(d, packed, type, high)}, mode);
  };
  floats_to_halves(d, d.destination(0, type), type, part(false),
                   type.count == 2 ? std::optional(part(true)) : std::nullopt);
}

}  // namespace kernfuzz::emulator
