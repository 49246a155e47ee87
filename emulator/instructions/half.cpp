// FP16 and BF16 arithmetic. A single half is worked on as a pair whose upper half nobody reads.
#include "emulator/instructions/lanewise.hpp"
#include "emulator/instructions/numbers.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr uint32_t kBothSigns = 0x80008000;

template <typename Format>
struct Halves {
  static float read(uint32_t half, const Mode& mode) {
    return Format::widen(mode.ftz ? flushed_half<Format>(half) : half);
  }

  // Halves that are not negative are in the order of their bits.
  [[gnu::always_inline]] static uint32_t fma_of_one(uint32_t a, uint32_t b, uint32_t c,
                                                    const Mode& mode) {
    uint32_t half = fused_half<Format>(read(a, mode), read(b, mode), read(c, mode));
    half = mode.ftz ? flushed_half<Format>(half) : half;
    half = (mode.relu || mode.sat) && (half & kHalfSignBit) != 0 ? 0 : half;
    return mode.sat && half > Format::kOne ? (half == kHalfNan ? 0 : Format::kOne) : half;
  }

  [[gnu::always_inline]] static uint32_t fma(uint32_t a, uint32_t b, uint32_t c, const Mode& mode) {
    a ^= mode.negate_product ? kBothSigns : 0;
    c ^= mode.negate_addend ? kBothSigns : 0;
    return fma_of_one(a, b, c, mode) | fma_of_one(a >> 16U, b >> 16U, c >> 16U, mode) << 16U;
  }

  [[gnu::always_inline]] static uint32_t sum(uint32_t a, uint32_t b, const Mode& mode) {
    return fma(a, Format::kOne * 0x10001, b, mode);
  }

  // `op` has bit 0 for max, and bit 1 for .NaN.
  static uint32_t extreme(uint32_t a, uint32_t b, const Mode& mode) {
    const auto of_one = [&](uint32_t shift) {
      const float x = read(a >> shift, mode);
      const float y = read(b >> shift, mode);
      const uint32_t half = Format::narrow((mode.op & 1U) != 0 ? greater(x, y) : lesser(x, y));
      return ((mode.op & 2U) != 0 && std::isunordered(x, y) ? kHalfNan : half) << shift;
    };
    return of_one(0) | of_one(16);
  }

  // `op` is 1 for abs, and 0 for neg.
  static uint32_t resigned(uint32_t a, const Mode& mode) {
    const auto of_one = [&](uint32_t shift) {
      const float x = read(a >> shift, mode);
      return Format::narrow(mode.op == 1 ? std::abs(x) : -x) << shift;
    };
    return of_one(0) | of_one(16);
  }

  static void decode(Decoder& d, Mode mode) {
    const Type type = mode.type;
    const bool may_fuse = !d.take("rn");
    if (d.is("fma")) {
      d.emit_uniform(lanewise<&fma>, type, 3, mode);
    } else if (d.is("mul")) {
      Step& step = d.emit_uniform(lanewise<&fma>, type, 2, mode);
      step.sources.push_back(d.constant(kB32, kBothSigns));  // x + -0 is x
      if (may_fuse && !mode.sat) step.fusible = Fusible::product;
    } else if (d.is("add") || d.is("sub")) {
      mode.negate_addend = d.is("sub");
      Step& step = d.emit_uniform(lanewise<&sum>, type, 2, mode);
      if (may_fuse) step.fusible = d.is("sub") ? Fusible::difference : Fusible::sum;
      step.fused = lanewise<&fma>;
    } else if (d.is("min") || d.is("max")) {
      mode.op = (d.is("max") ? 1 : 0) | (d.take("NaN") ? 2 : 0);
      d.emit_uniform(lanewise<&extreme>, type, 2, mode);
    } else if (d.is("abs") || d.is("neg")) {
      mode.op = d.is("abs") ? 1 : 0;
      Step& step = d.emit_uniform(lanewise<&resigned>, type, 1, mode);
      if (d.is("neg")) step.fusible = Fusible::negation;
    } else {
      d.unsupported();
    }
  }
};

}  // namespace

void decode_half(Decoder& d) {
  const Mode mode{
      .ftz = d.take("ftz"), .sat = d.take("sat"), .relu = d.take("relu"), .type = d.take_type()};
  mode.type.kind == Kind::bfloat ? Halves<Bf16>::decode(d, mode) : Halves<Fp16>::decode(d, mode);
}

}  // namespace kernfuzz::emulator
