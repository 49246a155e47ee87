#include "fuzz/minimize/real_values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/cases/fill.hpp"
#include "core/cases/schema.hpp"
#include "oracles/oracle.hpp"
#include "properties/declare/conditions.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kMostRoundNumbers = 4;

double to_digits(double value, int digits) {
  return std::strtod(fmt::format("{:.{}g}", value, digits).c_str(), nullptr);
}

bool says_nothing(float value) {
  return !std::isfinite(value) || value == 0 || std::abs(value) == 1;
}

/// Two decimal digits or four bits.
bool is_round(DType dtype, float value) {
  const float bits = std::ldexp(value, 3 - std::ilogb(value));
  return bits == std::round(bits) || saturate(dtype, to_digits(value, 2)) == value;
}

bool is_telling(const Tensor& tensor) {
  std::set<float> seen;
  return std::ranges::any_of(tensor.values, [&](float value) {
    return !says_nothing(value) && seen.insert(value).second &&
           (seen.size() > kMostRoundNumbers || !is_round(tensor.dtype, value));
  });
}

void make_up(Tensor& tensor, uint64_t seed, bool keeps_level, bool masks) {
  const auto stays = [&](float value) {
    return !std::isfinite(value) || (masks && value <= -kMaskLike);
  };
  double count = 0;
  double mean = 0;
  double squares = 0;
  for (const float value : tensor.values) {
    if (stays(value)) continue;
    const double step = value - mean;
    mean += step / ++count;
    squares += step * (value - mean);
  }
  const double level = keeps_level ? to_digits(mean, 2) : 0;
  const double spread = keeps_level && count > 0 ? to_digits(std::sqrt(squares / count), 1) : 1;
  for (size_t i = 0; i < tensor.values.size(); ++i) {
    float& value = tensor.values[i];
    if (!stays(value)) value = saturate(tensor.dtype, level + spread * bell(split_mix(seed, i)));
  }
}

}  // namespace

Names telling_tensors(const Case& c, const Names& names) {
  Names telling;
  std::ranges::copy_if(names, std::back_inserter(telling), [&](const std::string& name) {
    return c.has(name) && is_telling(c.at(name));
  });
  return telling;
}

int64_t count_telling_values(const Case& c, const Names& names) {
  int64_t count = 0;
  for (const std::string& name : names) {
    const std::vector<float>& values = c.at(name).values;
    for (size_t i = 0; i < values.size(); ++i)
      count += !says_nothing(values[i]) && (i == 0 || values[i] != values[i - 1]) ? 1 : 0;
  }
  return count;
}

Case with_made_up_values(Case c, const Names& names, int substitute) {
  std::vector<uint64_t> seeds;
  for (const std::string& name : names) {
    // Tensors that were equal stay equal.
    const std::string& first = *std::ranges::find_if(names, [&](const std::string& other) {
      return other == name || c.at(other).values == c.at(name).values;
    });
    seeds.push_back(split_mix(hash_text(first), substitute));
  }
  for (size_t i = 0; i < names.size(); ++i) {
    const Input* input = find_input(c.op, names[i]);
    const bool masks = input != nullptr && input->may_mask();
    make_up(c.at(names[i]), seeds[i], substitute % 2 == 1, masks);
  }
  store_broadcast_tensors(c);
  return c;
}

}  // namespace kernfuzz
