#include <gtest/gtest.h>

#include <cstdlib>

#include "core/base/words.hpp"
#include "core/cases/fill.hpp"

namespace kernfuzz {
namespace {

// IEEE 754's definition, for a positive number.
double defined_value(DType dtype, uint32_t bits) {
  const unsigned fraction_bits = dtype == DType::fp16 ? 10 : 7;
  const int bias = dtype == DType::fp16 ? 15 : 127;
  const auto exponent = static_cast<int>(bits >> fraction_bits);
  const double fraction =
      std::ldexp(bits & ((1U << fraction_bits) - 1), -static_cast<int>(fraction_bits));
  return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
}

TEST(Numbers, Every16BitValueDecodesEncodesAndRoundsToNearestEven) {
  for (const auto& [dtype, infinity] : {std::pair{DType::fp16, 0x7c00U}, {DType::bf16, 0x7f80U}}) {
    for (uint32_t bits = 0; bits < infinity; ++bits) {
      const double value = defined_value(dtype, bits);
      ASSERT_EQ(decode(dtype, bits), value);
      ASSERT_EQ(decode(dtype, bits | 0x8000U), -value);
      ASSERT_EQ(encode(dtype, static_cast<float>(-value)), bits | 0x8000U);
      const double tie = (value + defined_value(dtype, bits + 1)) / 2;
      ASSERT_EQ(encode(dtype, round_to(dtype, tie)), bits + bits % 2);
      // Rounding through FP32 would land these two on the tie.
      ASSERT_EQ(encode(dtype, round_to(dtype, std::nextafter(tie, 0.0))), bits);
      ASSERT_EQ(encode(dtype, round_to(dtype, std::nextafter(tie, 1e300))), bits + 1);
    }
    EXPECT_TRUE(std::isnan(decode(dtype, encode(dtype, NAN))));
    EXPECT_EQ(saturate(dtype, -1e300), -defined_value(dtype, infinity - 1));
  }
}

TEST(Numbers, The8BitFormatsHaveTheValuesOfTheirSpecifications) {
  for (const DType dtype : {DType::int8, DType::fp8_e4m3, DType::fp8_e5m2, DType::fp8_e8m0}) {
    for (uint32_t bits = 0; bits < 256; ++bits) {
      const float value = decode(dtype, bits);
      if (std::isnan(value)) continue;
      ASSERT_EQ(encode(dtype, value), bits) << name_of(dtype);
      ASSERT_EQ(round_to(dtype, value), value) << name_of(dtype);
    }
    EXPECT_EQ(std::isnan(decode(dtype, 0xff)), has_nan(dtype));
  }
  // E5M2 is the upper byte of FP16.
  for (uint32_t bits = 0; bits <= 0x7c; ++bits)
    ASSERT_EQ(decode(DType::fp8_e5m2, bits), decode(DType::fp16, bits << 8U));
  EXPECT_EQ(decode(DType::fp8_e4m3, 0x01), 0x1p-9);
  EXPECT_EQ(decode(DType::fp8_e4m3, 0x39), 1.125);
  EXPECT_EQ(decode(DType::fp8_e4m3, 0xfe), -448);
  EXPECT_EQ(decode(DType::fp8_e8m0, 130), 8);
  EXPECT_EQ(decode(DType::int8, 0x80), -128);
  EXPECT_EQ(round_to(DType::fp8_e4m3, 17), 16);
  EXPECT_EQ(round_to(DType::fp8_e4m3, 19), 20);
  EXPECT_EQ(round_to(DType::int8, -2.5), -2);
}

TEST(Numbers, Fp32RoundsAsTheMachineDoesAndSurvivesAsText) {
  for (uint64_t i = 0; i < 20'000; ++i) {
    const double value = std::ldexp(bell(split_mix(1, i)) / 3, static_cast<int>(i % 280) - 155);
    const float rounded = round_to(DType::fp32, value);
    ASSERT_EQ(rounded, static_cast<float>(value));
    ASSERT_EQ(round_to(DType::fp32, std::strtod(number_text(rounded).c_str(), nullptr)), rounded);
  }
  // Its shortest literal rounds to a neighbour when it is read as a double first.
  EXPECT_EQ(round_to(DType::fp32, std::strtod(number_text(7.038531e-26F).c_str(), nullptr)),
            7.038531e-26F);
}

// Saved cases depend on these values. They were worked out apart from this code, from the
// definition in docs/case-format.md.
TEST(FixedFill, NeverChanges) {
  Tensor q = fixed_fill("q", DType::fp32, {2, 2});
  for (float& value : q.values) value *= 32768;
  EXPECT_EQ(q.values, (std::vector<float>{41099, 26224, 3772, 23067}));
  EXPECT_EQ(fixed_fill("grad_out", DType::fp32, {1000}).values[999] * 32768, -7619);
}

TEST(Words, WhatIsLeftOutOfAListIsCountedInEntries) {
  EXPECT_EQ(numbered_text("row", {0, 1, 3, 5, 7, 9, 11, 13, 14, 15, 17}),
            "rows 0 to 1, 3, 5, 7, 9, 11 and 4 more");
}

}  // namespace
}  // namespace kernfuzz
