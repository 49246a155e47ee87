// A vector holds one column of A or C, with a row in each of its elements, and each element of B is
// broadcast. So a product costs two multiplications, a truncation and an integer sum. Exponents are
// 16-bit integers, and are added and compared for both halves of a word at once.
#include "emulator/instructions/vector_products.hpp"

#include <cstring>
#include <utility>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "emulator/instructions/numbers.hpp"
#include "emulator/instructions/wide_vectors.hpp"

#define KFEMU_INLINE [[gnu::always_inline]] static

namespace kernfuzz::emulator {
namespace {

constexpr int kBias = 127;
/// Within 2^50 for factors and 2^100 for C, nothing overflows. A product may underflow, but is then
/// truncated to 0 anyway, as long as its block is aligned to at least 2^-100.
constexpr int kLargestFactor = kBias + 50;
constexpr int kLargestSum = kBias + 100;
constexpr int kLeastSum = kBias - 100;

// In a small case most tiles are padding, and need no sums.
[[gnu::noinline]] void copy_c(const TileRegisters& tile) {
  std::array<Lanes<uint32_t>, 4> sums;
  for (size_t reg = 0; reg < sums.size(); ++reg) {
    for (uint32_t lane = 0; lane < kWarpSize; ++lane)
      sums[reg][lane] = bits_of(float_of((*tile.c[reg])[lane]) + 0.0F);  // a sum is never -0
  }
  for (size_t reg = 0; reg < sums.size(); ++reg) *tile.d[reg] = sums[reg];
}

template <typename T, uint32_t kCount>
struct VectorOf {
  using Is [[gnu::vector_size(kCount * sizeof(T))]] = T;
};

// AVX-512 has an instruction for each of these. They take references, since a function that is
// compiled without it passes such vectors in another way.
#ifdef __x86_64__
constexpr uint32_t kRowsOfAvx512 = 16;

[[KFEMU_AVX512]] inline void widen_low_fp16(const VectorOf<uint32_t, 16>::Is& words,
                                            VectorOf<float, 16>::Is& values) {
  values = _mm512_cvtph_ps(_mm512_cvtepi32_epi16(reinterpret_cast<__m512i>(words)));
}

[[KFEMU_AVX512]] inline void truncate_integers(const VectorOf<uint32_t, 16>::Is& integers,
                                               VectorOf<float, 16>::Is& values) {
  values = _mm512_cvt_roundepi32_ps(reinterpret_cast<__m512i>(integers),
                                    _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
}
#else
constexpr uint32_t kRowsOfAvx512 = 0;
#endif

template <uint32_t kRows, Kind kKind, bool kIsHopper>
class TileProduct {
 public:
  KFEMU_INLINE bool run(const TileRegisters& tile) {
    const uint32_t found = survey(tile);
    if ((found & kOutOfRange) != 0) return false;
    if (found != (kHasA | kHasB)) {
      copy_c(tile);
      return true;
    }
    const Right b = right_factor(tile);
    std::array<Sums, kPasses> sums;
    Ints inexact{};
    for (uint32_t pass = 0; pass < kPasses; ++pass) {
      sums[pass] = {transposed(load_rows(*tile.c[0], *tile.c[2], pass)),
                    transposed(load_rows(*tile.c[1], *tile.c[3], pass))};
      add_blocks(left_factor(tile, pass), b, sums[pass], inexact);
    }
    if ((kIsHopper || !kIsFp16) && bits_in(inexact) < 0) return false;
    for (uint32_t pass = 0; pass < kPasses; ++pass) {
      store_rows(transposed(sums[pass][0]), *tile.d[0], *tile.d[2], pass);
      store_rows(transposed(sums[pass][1]), *tile.d[1], *tile.d[3], pass);
    }
    return true;
  }

 private:
  using Words = typename VectorOf<uint32_t, kRows>::Is;
  using Ints = typename VectorOf<int32_t, kRows>::Is;
  using Shorts = typename VectorOf<int16_t, 2 * kRows>::Is;
  using Floats = typename VectorOf<float, kRows>::Is;

  static constexpr bool kIsFp16 = kKind == kF16.kind;
  static constexpr uint32_t kParts = kKind == Kind::tf32 ? 1 : 2;  ///< Elements in a word.
  static constexpr uint32_t kPasses = 16 / kRows;
  static constexpr uint32_t kDepth = 8;  ///< In words, as the next.
  static constexpr uint32_t kBlock = kIsHopper ? 8 : 4;
  static constexpr uint32_t kFractionBits = kIsHopper ? 25 : 24;
  /// FP16's exponents are few enough to be kept where a float's high half has them.
  static constexpr int kExponentUnit = kIsFp16 ? 1 << 7 : 1;
  /// Its sum with any other exponent is negative, and for BF16 less than half of it.
  static constexpr int16_t kExponentOfZero = kIsFp16 ? -150 : -1000;
  static constexpr uint32_t kOutOfRange = 1;
  static constexpr uint32_t kHasA = 2;  ///< It is not all zeros.
  static constexpr uint32_t kHasB = 4;

  struct Quad {
    Words at[4];
  };
  /// Column j is at [j % 2].at[j / 2].
  using Sums = std::array<Quad, 2>;
  struct Left {
    Floats values[kDepth][kParts];
    Shorts exponents[kDepth];
  };
  /// Word w of column j is at w / 4 * 32 + 4 * j + w % 4, as in the registers.
  struct Right {
    alignas(Words) float values[kParts][2 * kWarpSize];
    alignas(Words) uint32_t exponents[2 * kWarpSize];
  };

  template <typename To, typename From>
  KFEMU_INLINE To as(From from) {
    return reinterpret_cast<To>(from);
  }
  template <typename V>
  KFEMU_INLINE V larger(V a, V b) {
    return a > b ? a : b;
  }
  template <typename V>
  KFEMU_INLINE V smaller(V a, V b) {
    return a < b ? a : b;
  }
  KFEMU_INLINE int32_t bits_in(Ints x) {
    return [&]<size_t... kI>(std::index_sequence<kI...>) __attribute__((always_inline)) {
      return (x[kI] | ...);
    }(std::make_index_sequence<kRows>());
  }
  KFEMU_INLINE Words load(const Lanes<uint32_t>& lanes, uint32_t first) {
    Words words;
    std::memcpy(&words, &lanes[first], sizeof words);
    return words;
  }

  // Two registers hold rows 0 to 7 and 8 to 15, with four words of a row in neighbouring lanes.
  KFEMU_INLINE Quad load_rows(const Lanes<uint32_t>& upper, const Lanes<uint32_t>& lower,
                              uint32_t pass) {
    Quad quad;
#pragma GCC unroll 4
    for (uint32_t i = 0; i < 4; ++i) {
      const uint32_t first = (4 * pass + i) * kRows;
      quad.at[i] = load(first < kWarpSize ? upper : lower, first % kWarpSize);
    }
    return quad;
  }

  KFEMU_INLINE void store_rows(const Quad& quad, Lanes<uint32_t>& upper, Lanes<uint32_t>& lower,
                               uint32_t pass) {
#pragma GCC unroll 4
    for (uint32_t i = 0; i < 4; ++i) {
      const uint32_t first = (4 * pass + i) * kRows;
      const Floats sums = as<Floats>(quad.at[i]) + 0.0F;  // a sum is never -0
      std::memcpy(&(first < kWarpSize ? upper : lower)[first % kWarpSize], &sums, sizeof sums);
    }
  }

  template <size_t kFirst, size_t... kI>
  KFEMU_INLINE Words interleaved(Words a, Words b, std::index_sequence<kI...> /*elements*/) {
    return Words{(kI % 2 == 0 ? a : b)[kI / 4 * 4 + kFirst + kI % 4 / 2]...};
  }

  // Transposes each 4 x 4 words. Vector t then has word t of every row. That mixes the rows up, but
  // in the same way for A and C, and doing it again undoes it.
  KFEMU_INLINE Quad transposed(Quad quad) {
    constexpr auto kAll = std::make_index_sequence<kRows>();
#pragma GCC unroll 2
    for (int round = 0; round < 2; ++round) {
      const auto [w, x, y, z] = quad.at;
      quad = {{interleaved<0>(w, y, kAll), interleaved<2>(w, y, kAll), interleaved<0>(x, z, kAll),
               interleaved<2>(x, z, kAll)}};
    }
    return quad;
  }

  // The bits of each element but its sign. A TF32 gives those of a BF16 that is zero only if it is.
  KFEMU_INLINE Shorts sizes_of(Words words) {
    if constexpr (kParts == 2) return as<Shorts>(words & 0x7fff7fffU);
    return as<Shorts>((words | ((words & 0xe000U) + 0xe000U)) & 0x7fff0000U);
  }

  KFEMU_INLINE Shorts exponents_of(Words words, int16_t bias) {
    const Shorts sizes = sizes_of(words);
    const Shorts stored = kIsFp16 ? (sizes & 0x7c00) >> 3 : sizes >> 7;
    const auto in_units = [](int exponent) {
      return static_cast<int16_t>(exponent * kExponentUnit);
    };
    return sizes == 0 ? Shorts{} + in_units(kExponentOfZero + bias)
                      : larger<Shorts>(stored, Shorts{} + in_units(1)) +
                            in_units(bias - (kIsFp16 ? 15 : kBias));
  }

  KFEMU_INLINE Floats values_of(Words words, uint32_t part) {
    if constexpr (kParts == 1) return as<Floats>(words & ~0x1fffU);
    const Words high = part == 0 ? words << 16U : words;
    if constexpr (!kIsFp16) return as<Floats>(high & 0xffff0000U);
    if constexpr (kRows == kRowsOfAvx512) {
      Floats values;
      widen_low_fp16(part == 0 ? words : words >> 16U, values);
      return values;
    }
    // Read as if it were normal, a subnormal x gives x / 2 + 2^-15.
    const auto normal = as<Floats>((high >> 3U & 0x0fffe000U) + (112U << 23U));
    const Words size = smaller(as<Words>(normal), as<Words>(normal + (normal - 0x1p-14F)));
    return as<Floats>(size | (high & kSignBit));
  }

  KFEMU_INLINE uint32_t survey(const TileRegisters& tile) {
    Shorts a{};
    Shorts b{};
    Words c{};
    Words least_c = ~Words{};  // less 1, which leaves zeros out
#pragma GCC unroll 32
    for (uint32_t i = 0; i < 4 * kWarpSize; i += kRows) {
      const uint32_t reg = i / kWarpSize;
      a = larger(a, sizes_of(load(*tile.a[reg], i % kWarpSize)));
      if (reg < 2) b = larger(b, sizes_of(load(*tile.b[reg], i % kWarpSize)));
      const Words size = load(*tile.c[reg], i % kWarpSize) & ~kSignBit;
      c = larger(c, size);
      least_c = smaller<Words>(least_c, size - 1);
    }
    constexpr int16_t kLargest = kIsFp16 ? Fp16::kInfinity - 1 : kLargestFactor << 7;
    const Ints outside = (as<Ints>(larger(a, b) > kLargest) != 0) | (c > kLargestSum << 23) |
                         (least_c < (kLeastSum << 23) - 1);
    return bits_in((outside & kOutOfRange) | ((as<Ints>(a) != 0) & kHasA) |
                   ((as<Ints>(b) != 0) & kHasB));
  }

  KFEMU_INLINE Left left_factor(const TileRegisters& tile, uint32_t pass) {
    Left a;
#pragma GCC unroll 2
    for (uint32_t half = 0; half < 2; ++half) {
      const Quad words = transposed(load_rows(*tile.a[2 * half], *tile.a[2 * half + 1], pass));
#pragma GCC unroll 4
      for (uint32_t i = 0; i < 4; ++i) {
        a.exponents[4 * half + i] = exponents_of(words.at[i], 0);
        a.values[4 * half + i][0] = values_of(words.at[i], 0);
        a.values[4 * half + i][kParts - 1] = values_of(words.at[i], kParts - 1);
      }
    }
    return a;
  }

  KFEMU_INLINE Right right_factor(const TileRegisters& tile) {
    Right b;
#pragma GCC unroll 4
    for (uint32_t i = 0; i < 2 * kWarpSize; i += kRows) {
      const Words words = load(*tile.b[i / kWarpSize], i % kWarpSize);
      const Shorts exponents = exponents_of(words, kBias);
      std::memcpy(&b.exponents[i], &exponents, sizeof exponents);
#pragma GCC unroll 2
      for (uint32_t part = 0; part < kParts; ++part) {
        const Floats values = values_of(words, part);
        std::memcpy(&b.values[part][i], &values, sizeof values);
      }
    }
    return b;
  }

  // To a float, towards zero. With the bit after the 24th cleared, rounding to nearest goes down.
  KFEMU_INLINE Floats truncated(Words x) {
    if constexpr (kRows == kRowsOfAvx512) {
      Floats values;
      truncate_integers(x, values);
      return values;
    }
    const Words size = as<Ints>(x) < 0 ? -x : x;
    const Floats kept = __builtin_convertvector(as<Ints>(size & ~(size >> 24U)), Floats);
    return as<Floats>(as<Words>(kept) | (x & kSignBit));
  }

  KFEMU_INLINE Words whole_part(Floats x) { return as<Words>(__builtin_convertvector(x, Ints)); }

  // The power of two that a block of products from word `first` is aligned to, for one column.
  KFEMU_INLINE Words top_of_block(const Left& a, const Right& b, uint32_t first, uint32_t column,
                                  Words c, Ints& inexact) {
    Shorts pairs{};
#pragma GCC unroll 8
    for (uint32_t w = first; w < first + kBlock; ++w) {
      const Words other = Words{} + b.exponents[w / 4 * kWarpSize + 4 * column + w % 4];
      const Shorts sums = a.exponents[w] + as<Shorts>(other);
      pairs = w == first ? sums : larger(pairs, sums);
    }
    const Ints high = as<Ints>(larger(pairs, as<Shorts>(as<Words>(pairs) << 16U)));
    // With FP16 it is less than 2^-100 only if all terms are 0, and then any finite scale will do.
    if constexpr (kIsFp16) return as<Words>(larger(high, as<Ints>(c & ~kSignBit))) & kExponentBits;
    const Ints of_products = high >> 16;
    const Ints exponent = larger(of_products, as<Ints>((c + c) >> 24U));
    inexact |= (exponent - kLeastSum) & (kExponentOfZero / 2 - of_products);
    return as<Words>(larger<Ints>(exponent, Ints{} + kLeastSum)) << 23U;
  }

  // `inexact` turns negative where the result is not the tensor core's.
  KFEMU_INLINE Words add_block(const Left& a, const Right& b, uint32_t first, uint32_t column,
                               Words c, Words top, Ints& inexact) {
    const auto scale = as<Floats>(((2 * kBias + kFractionBits) << 23U) - top);
    Words products{};
#pragma GCC unroll 16
    for (uint32_t k = kParts * first; k < kParts * (first + kBlock); ++k) {
      const uint32_t w = k / kParts;
      const float other = b.values[k % kParts][w / 4 * kWarpSize + 4 * column + w % 4];
      products += whole_part(a.values[w][k % kParts] * other * scale);
    }
    const Words start = whole_part(as<Floats>(c) * scale);
    const Words total = products + start;
    // Sixteen products fit 32 bits, but with C they may overflow.
    if constexpr (kIsHopper) inexact |= as<Ints>((total ^ products) & (total ^ start));
    return as<Words>(truncated(total) * as<Floats>(top - (kFractionBits << 23U)));
  }

  KFEMU_INLINE void add_blocks(const Left& a, const Right& b, Sums& sums, Ints& inexact) {
#pragma GCC unroll 2
    for (uint32_t first = 0; first < kDepth; first += kBlock) {
      // In two loops, each step has less to wait for.
      Sums tops;
#pragma GCC unroll 8
      for (uint32_t j = 0; j < 8; ++j)
        tops[j % 2].at[j / 2] = top_of_block(a, b, first, j, sums[j % 2].at[j / 2], inexact);
      for (uint32_t pair = 0; pair < 4; ++pair) {
#pragma GCC unroll 2
        for (uint32_t odd = 0; odd < 2; ++odd) {
          Words& sum = sums[odd].at[pair];
          sum = add_block(a, b, first, 2 * pair + odd, sum, tops[odd].at[pair], inexact);
        }
      }
    }
  }
};

template <Kind kKind, bool kIsHopper>
bool in_32_bytes(const TileRegisters& tile) {
  return TileProduct<8, kKind, kIsHopper>::run(tile);
}

template <Kind kKind, bool kIsHopper>
[[KFEMU_AVX512]] bool in_64_bytes(const TileRegisters& tile) {
  return TileProduct<16, kKind, kIsHopper>::run(tile);
}

template <Kind kKind>
VectorProduct vector_product_of(bool is_hopper) {
  if (has_avx512()) return is_hopper ? in_64_bytes<kKind, true> : in_64_bytes<kKind, false>;
  return is_hopper ? in_32_bytes<kKind, true> : in_32_bytes<kKind, false>;
}

}  // namespace

VectorProduct vector_product_for(const DeviceModel& model, Type factors) {
  const bool is_hopper = model.capability >= kHopper;
  if (factors == kF16) return vector_product_of<kF16.kind>(is_hopper);
  if (factors.is_half()) return vector_product_of<Kind::bfloat>(is_hopper);
  return factors.kind == Kind::tf32 ? vector_product_of<Kind::tf32>(is_hopper) : nullptr;
}

}  // namespace kernfuzz::emulator

#undef KFEMU_INLINE
