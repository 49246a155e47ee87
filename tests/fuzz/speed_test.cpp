#include "fuzz/verify/speed.hpp"

#include <gtest/gtest.h>

#include <numeric>

namespace kernfuzz {
namespace {

// The ranks are those at which the binomial tail first stays within 0.5%.
TEST(MedianInterval, IsBetweenTheRanksOfASignTest) {
  for (const auto& [count, rank] : {std::pair{12, 2}, {20, 4}, {100, 37}, {10'000, 4871}}) {
    std::vector<double> numbers(count);
    std::iota(numbers.rbegin(), numbers.rend(), 1);
    const Estimate estimate = estimate_median(numbers);
    EXPECT_EQ(estimate.median, (count + 1) / 2.0);
    EXPECT_EQ(estimate.low, rank);
    EXPECT_EQ(estimate.high, count + 1 - rank);
  }
}

}  // namespace
}  // namespace kernfuzz
