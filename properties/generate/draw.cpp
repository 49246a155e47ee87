#include "properties/generate/draw.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/cases/axes.hpp"

namespace kernfuzz {

int64_t Draw::logarithmic(int64_t most) {
  const auto doublings = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(most)));
  const int64_t least = int64_t{1} << between(0, doublings - 1);
  return between(least, std::min(most, 2 * least - 1));
}

double Draw::magnitude(int least, int most) {
  const auto exponent = static_cast<int>(between(least, most - 1));
  return std::ldexp(1 + fraction(), exponent);
}

size_t Draw::weighted(std::span<const double> weights) {
  double point = fraction() * std::accumulate(weights.begin(), weights.end(), 0.0);
  size_t index = 0;
  while (index + 1 < weights.size() && (point -= weights[index]) >= 0) ++index;
  return index;
}

int64_t Draw::length(int64_t most) {
  switch (weighted({2, 3, 4, 1})) {
    case 0:
      return between(1, std::min<int64_t>(most, 4));
    case 1:
      return logarithmic(most);
    case 2: {
      // Vector widths, tiles, head sizes and model widths are small odd multiples of a power of 2.
      const auto odd = one_of<int64_t>({1, 1, 1, 1, 3, 3, 5, 7, 9});
      const int64_t room = std::max<int64_t>(most / odd, 1);
      const int64_t reach = std::max({logarithmic(room), logarithmic(room)});
      const auto round = odd * static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(reach)));
      return std::clamp<int64_t>(round + one_of<int64_t>({-1, 0, 0, 1}), 1, most);
    }
    default:
      return between((most + 1) / 2, most);
  }
}

int64_t Draw::cut(int64_t most) {
  if (most == 0) return 0;
  const int64_t distance = length(most);
  return chance(0.6) ? distance : most - distance;
}

int64_t Draw::model_size(int64_t least, int64_t most) {
  while (2 * least <= most && chance(0.5)) least *= 2;
  return std::min(near_a_tile(least + between(0, least / 2)), most);
}

int64_t Draw::near_a_tile(int64_t size) {
  if (size < 16 || chance(0.25)) return std::max<int64_t>(size, 1);
  const auto tile =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size))) >> between(0, 3);
  return size / tile * tile + one_of<int64_t>({-1, 0, 0, 0, 1, 1});
}

Recipe::Recipe(const rc::Random& random, const Declaration& declaration, int size, bool extreme,
               uint64_t variation, Purpose purpose)
    : Draw(random),
      declaration_(&declaration),
      growth_(std::clamp(size, 0, 100) / 100.0),
      extreme_(extreme),
      effort_(one_of({0.3, 1.0, 1.0, 2.0})),
      dtype_(one_of(declaration.dtypes)),
      variation_(variation),
      purpose_(purpose),
      evens_features_(purpose != Purpose::usual && chance(0.5)) {}

bool Recipe::sometimes(double probability) {
  constexpr double kUsual = 0.1;
  constexpr double kFair = 0.45;
  return chance(evens_features_ && probability >= kUsual ? std::max(probability, kFair)
                                                         : probability * effort_);
}

bool Recipe::use(std::string_view feature, double probability) {
  return contains(declaration_->required, feature) ||
         (declaration_->can(feature) && sometimes(probability));
}

size_t Recipe::draw_long_axis(const std::vector<SizeWish>& wishes, double room, Shape& sizes) {
  constexpr int kLeastBits = 7;
  std::vector<double> weights;
  for (const SizeWish& wish : wishes) {
    const int64_t longest = declaration_->size_rule(wish.axis).snap(wish.most);
    weights.push_back(longest >= 1 << kLeastBits ? std::sqrt(longest) * (1 - wish.usually_one) : 0);
  }
  if (std::ranges::max(weights) == 0) return wishes.size();
  const size_t i = weighted(weights);
  const double affordable = room * static_cast<double>(std::max(sizes[i], wishes[i].least_cost));
  const double wished = chance(0.85) ? magnitude(kLeastBits, 13) : magnitude(13, 16);
  const auto length = static_cast<int64_t>(std::min(wished, affordable));
  sizes[i] =
      declaration_->size_rule(wishes[i].axis).snap(near_a_tile(std::min(length, wishes[i].most)));
  return i;
}

Shape Recipe::sizes(const std::vector<SizeWish>& wishes, int least_bits, int most_bits) {
  // The smallest cases are small to read, and not only cheap to run.
  const auto cost_of = [&](const SizeWish& wish, int64_t size) {
    return std::max(static_cast<double>(size),
                    std::min(static_cast<double>(wish.least_cost), 2 + 50 * growth_));
  };
  Shape result;
  double floor = 1;
  for (const SizeWish& wish : wishes) {
    result.push_back(declaration_->size_rule(wish.axis).snap(1));
    floor *= cost_of(wish, result.back());
  }
  // A target with large least sizes still gets some room on its other axes.
  const auto bits = static_cast<int>(least_bits + growth_ * (most_bits - least_bits));
  const double most_room = std::max(std::ldexp(64, most_bits) / floor, 4.0);
  double room = std::max(std::ldexp(1, bits) / floor, std::min(4 + 60 * growth_, most_room));
  Indices order = index_range(0, std::ssize(wishes));
  shuffle(order);
  if (purpose_ == Purpose::tight) {
    constexpr double kRoomBesideTheLongAxis = 4;
    std::erase(order, draw_long_axis(wishes, std::ldexp(2, most_bits) / floor, result));
    room = kRoomBesideTheLongAxis;
  }
  for (const int64_t i : order) {
    const SizeWish& wish = wishes[i];
    if (chance(wish.usually_one)) continue;
    const SizeRule rule = declaration_->size_rule(wish.axis);
    const double cost = cost_of(wish, result[i]);
    const int64_t most =
        std::min({static_cast<int64_t>(cost * room), rule.max, std::max(wish.most, 4 * result[i])});
    if (!rule.values.empty()) {
      result[i] = one_of(rule.values);
    } else if (most > result[i]) {
      const int64_t steps = length((most - result[i]) / rule.multiple_of + 1) - 1;
      result[i] += steps * rule.multiple_of;
    }
    room = std::max(room * cost / cost_of(wish, result[i]), 1.0);
  }
  return result;
}

}  // namespace kernfuzz
