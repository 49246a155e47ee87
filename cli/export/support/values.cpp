// Lists of numbers, and assertions on them.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

// == Values
using Values = std::vector<double>;

// == ANY
inline constexpr double ANY = NAN;  // an element that the kernel may leave undefined

// == repeat
Values repeat(int count, const Values& part) {
  Values values;
  for (int i = 0; i < count; ++i) values.insert(values.end(), part.begin(), part.end());
  return values;
}

// == join
Values join(const std::vector<Values>& parts) {
  Values values;
  for (const Values& part : parts) values.insert(values.end(), part.begin(), part.end());
  return values;
}

// == slice
Values slice(const Values& all, size_t first, size_t end, size_t step) {
  Values values;
  for (size_t i = first; i < end; i += step) values.push_back(all.at(i));
  return values;
}

// == sum
double sum(const Values& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

// == weighted_sum
double weighted_sum(const Values& values, const Values& weights) {
  return std::inner_product(values.begin(), values.end(), weights.begin(), 0.0);
}

// == assert_within
// Elements are in row-major order. The tolerance is one number, or one for each element.
void expect_within(const char* name, const Values& actual, const Values& expected,
                   const Values& tolerance) {
  ASSERT_EQ(actual.size(), expected.size()) << name;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::isnan(expected[i]) || actual[i] == expected[i]) continue;
    const double allowed = tolerance[i % tolerance.size()];
    ASSERT_TRUE(std::isfinite(actual[i]) && std::abs(actual[i] - expected[i]) <= allowed)
        << "element " << i << " of " << name << " is " << actual[i] << "; it should be "
        << expected[i] << " +- " << allowed;
  }
}

// == all_finite
bool all_finite(const Values& values) {
  return std::all_of(values.begin(), values.end(), [](double x) { return std::isfinite(x); });
}

// == same_bits
bool same_bits(const Values& a, const Values& b) {
  return a.size() == b.size() &&
         (a.empty() || std::memcmp(a.data(), b.data(), a.size() * sizeof(double)) == 0);
}
