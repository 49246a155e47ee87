// The random choices that generators are made of.
#pragma once

#include <rapidcheck/Random.h>

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "properties/declare/declaration.hpp"

namespace kernfuzz {

/// Make one draw a statement: compilers evaluate a function's arguments in different orders.
class Draw {
 public:
  explicit Draw(const rc::Random& random) : random_(random) {}

  uint64_t bits() { return random_.next(); }
  /// In [0, 1).
  double fraction() { return static_cast<double>(bits() >> 11U) * 0x1p-53; }
  bool chance(double probability) { return fraction() < probability; }
  /// Both ends included.
  int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(bits() % static_cast<uint64_t>(most - least + 1));
  }
  /// In [1, most], with each doubling as likely as the next.
  int64_t logarithmic(int64_t most);
  /// In [2^least, 2^most), with each doubling as likely as the next.
  double magnitude(int least, int most);
  double sign() { return chance(0.5) ? 1 : -1; }
  /// An index, in proportion to its weight.
  size_t weighted(std::span<const double> weights);
  size_t weighted(std::initializer_list<double> weights) {
    return weighted(std::span(weights.begin(), weights.size()));
  }

  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  template <typename T>
  T one_of(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }
  template <typename T>
  void shuffle(std::vector<T>& items) {
    for (int64_t i = std::ssize(items) - 1; i > 0; --i) std::swap(items[i], items[between(0, i)]);
  }

  /// In [1, most]: small, or at or next to a multiple of a vector or tile width, or anything.
  int64_t length(int64_t most);
  /// In [0, most]: as `length`, measured from either end.
  int64_t cut(int64_t most);
  /// In [least, most], with each doubling half as likely as the last, so that each costs the same.
  int64_t model_size(int64_t least, int64_t most);
  /// Mostly a multiple of a large tile that is a little below `size`, or next to one.
  int64_t near_a_tile(int64_t size);

 private:
  rc::Random random_;
};

struct SizeWish {
  std::string_view axis;
  int64_t most;
  double usually_one = 0;  ///< The chance of a size of 1, for axes that only repeat the work.
  int64_t least_cost = 1;  ///< Smaller sizes cost no less than this one.
};

/// What a case is drawn for.
enum class Purpose : uint8_t {
  usual,
  tight,       ///< One long axis, and values on which the bounds are tight.
  model_like,  ///< The sizes of a real model.
};

/// The choices of one case for one target.
class Recipe : public Draw {
 public:
  /// `size` is RapidCheck's: 0 for the smallest cases, and 100 for the largest.
  Recipe(const rc::Random& random, const Declaration& declaration, int size, bool extreme,
         uint64_t variation = 0, Purpose purpose = Purpose::usual);

  const Declaration& declaration() const { return *declaration_; }
  DType dtype() const { return dtype_; }
  bool extreme() const { return extreme_; }
  Purpose purpose() const { return purpose_; }

  /// Each case scales all such chances by a factor of its own, so that both plain cases and ones
  /// with many things at once are common (swarm testing). Long cases are few, so in half of them
  /// each usual feature has a fair chance, and those of one kernel get to meet.
  bool sometimes(double probability);
  /// As `sometimes`, for a feature that the target may not take, or may require.
  bool use(std::string_view feature, double probability);

  /// The size that the target takes in place of this one. See `SizeRule::snap`.
  int64_t allowed(std::string_view axis, int64_t size) const {
    return declaration_->size_rule(axis).snap(size);
  }
  /// Sizes that the target takes. Their product is at most 2^least_bits for the smallest cases,
  /// and 2^most_bits for the largest; any one axis may get nearly all of it.
  Shape sizes(const std::vector<SizeWish>& wishes, int least_bits, int most_bits);

  /// Draws a tensor's values. With a variation they are then drawn again from a stream of its own,
  /// so that every other choice stays as it is without one.
  template <typename Function>
  auto values(const Function& draw) {
    auto usual = draw(*this);
    if (variation_ == 0) return usual;
    Recipe other = *this;
    static_cast<Draw&>(other) = Draw(rc::Random(rc::Random::Key{other.bits(), variation_, 0, 0}));
    other.variation_ = 0;
    return draw(other);
  }

 private:
  /// For a tight case: gives one axis a long size. Returns its place in `wishes`.
  size_t draw_long_axis(const std::vector<SizeWish>& wishes, double room, Shape& sizes);

  const Declaration* declaration_;
  double growth_;
  bool extreme_;
  double effort_;
  DType dtype_;
  uint64_t variation_;
  Purpose purpose_;
  bool evens_features_;
};

}  // namespace kernfuzz
