// Each statistic is a count of independent events, so Chernoff's bound holds exactly: the chance
// that n events of chance q give a share as far off as s is at most exp(-n KL(s, q)).
#include "oracles/dropout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/cases/fill.hpp"
#include "oracles/rounding.hpp"

namespace kernfuzz {
namespace {

// A mask takes under 40 tests, so 10^10 calls raise a false alarm with a chance under
// 40 x 10^10 x exp(-48), which is 6 x 10^-10.
constexpr double kLeastSurprise = 48;
// An exported test has one count: 2 exp(-21.5) is under 10^-9.
constexpr double kExportedSurprise = 21.5;
constexpr int64_t kUsualLevels = 1 << 16;

struct ChanceRange {
  double least;
  double most;
};

/// A kernel that compares a random integer with a threshold keeps 1 - p only to within one level.
ChanceRange kept_chance(double p, const Precision& precision) {
  const int64_t levels = precision.dropout_levels > 0 ? precision.dropout_levels : kUsualLevels;
  const double level = 1 / static_cast<double>(levels);
  return {std::max(1 - p - level, 0.0), std::min(1 - p + level, 1.0)};
}

struct EventCount {
  double events = 0;
  double hits = 0;

  double share() const { return events > 0 ? hits / events : 0; }
};

/// n KL(share, the nearest chance in the range)
double surprise(EventCount count, ChanceRange chance) {
  const double share = count.share();
  const double nearest = std::clamp(share, chance.least, chance.most);
  const auto term = [](double seen, double due) {
    return seen > 0 ? seen * std::log(seen / due) : 0;
  };
  return count.events * (term(share, nearest) + term(1 - share, 1 - nearest));
}

KeptCount count_of(std::vector<int64_t> elements, ChanceRange chance) {
  const auto n = static_cast<double>(elements.size());
  const auto passes = [&](double hits) { return surprise({n, hits}, chance) <= kExportedSurprise; };
  double least = std::ceil(n * chance.least);
  double most = std::floor(n * chance.most);
  while (least > 0 && passes(least - 1)) --least;
  while (most < n && passes(most + 1)) ++most;
  return {std::move(elements), (least + most) / 2, (most - least) / 2 + 0.25};
}

bool has_effect(const Reference& reference, int64_t i) { return !std::isinf(reference.bound[i]); }

/// Pairs each slice of a mask along one dimension with the one `lag` later. No slice is in two
/// pairs, so whether two elements agree is independent of all other pairs.
struct SlicePairs {
  int64_t size;   ///< Of the dimension.
  int64_t inner;  ///< The elements of a slice.
  int64_t lag;    ///< A power of two.

  /// Calls `visit` with the first element of each pair's first slice.
  template <typename Visit>
  void for_each(int64_t elements, Visit visit) const {
    for (int64_t outer = 0; outer < elements; outer += size * inner) {
      for (int64_t i = 0; i + lag < size; ++i) {
        if ((i & lag) == 0) visit(outer + i * inner);
      }
    }
  }
  int64_t distance() const { return lag * inner; }
};

// Kernels seed each row or head with 32 random bits, and two of those are equal once in 4 x 10^9.
// So the two pairs that agree most are left out, which can only lower the share.
EventCount agreements(const Reference& reference, const Tensor& seen, const SlicePairs& pairs) {
  EventCount total;
  std::array<EventCount, 2> closest;
  pairs.for_each(std::ssize(seen.values), [&](int64_t first) {
    EventCount own;
    for (int64_t i = first, j = i + pairs.distance(); i < first + pairs.inner; ++i, ++j) {
      if (!has_effect(reference, i) || !has_effect(reference, j)) continue;
      ++own.events;
      own.hits += seen.values[i] == seen.values[j] ? 1 : 0;
    }
    for (EventCount& other : closest) {
      if (std::pair(own.share(), own.events) > std::pair(other.share(), other.events))
        std::swap(own, other);
    }
    total = {total.events + own.events, total.hits + own.hits};
  });
  return total;
}

/// The elements that repeat a kept one, or else those that repeat a dropped one. In a fair mask
/// they are as random as any others.
KeptCount repeated_count(const Reference& reference, const Tensor& seen, const SlicePairs& pairs,
                         ChanceRange chance) {
  std::array<std::vector<int64_t>, 2> after;
  std::array<EventCount, 2> kept;
  pairs.for_each(std::ssize(seen.values), [&](int64_t first) {
    for (int64_t i = first, j = i + pairs.distance(); i < first + pairs.inner; ++i, ++j) {
      if (!has_effect(reference, i) || !has_effect(reference, j)) continue;
      const size_t side = seen.values[i] != 0 ? 1 : 0;
      after[side].push_back(j);
      kept[side] = {kept[side].events + 1, kept[side].hits + seen.values[j]};
    }
  });
  return count_of(after[surprise(kept[1], chance) > surprise(kept[0], chance) ? 1 : 0], chance);
}

std::optional<MaskFlaw> repeat_flaw(const Reference& reference, const Tensor& seen,
                                    ChanceRange chance) {
  const auto agreeing = [](double q) { return q * q + (1 - q) * (1 - q); };
  const double usual = std::max(agreeing(chance.least), agreeing(chance.most));
  for (size_t dim = 0; dim < seen.shape.size(); ++dim) {
    SlicePairs pairs{seen.shape[dim], element_count(std::span(seen.shape).subspan(dim + 1)), 1};
    for (; pairs.lag < pairs.size; pairs.lag *= 2) {
      const EventCount count = agreements(reference, seen, pairs);
      const double excess = surprise(count, {0, usual}) / kLeastSurprise;
      if (excess <= 1) continue;
      return MaskFlaw{
          MaskFlaw::Kind::repeats,
          fmt::format("{} repeats along dimension {}: of {} pairs of elements that are {} apart, "
                      "{:.1f}% agree, and chance gives {:.1f}%",
                      kKeptOutput, dim, count.events, pairs.lag, 100 * count.share(), 100 * usual),
          excess, repeated_count(reference, seen, pairs, chance)};
    }
  }
  return std::nullopt;
}

const Reference& add_kept(const Case& c, const OracleRequest& request, const Shape& shape,
                          Expected& expected) {
  const Tensor* given = c.find(kKeptOutput);
  if (request.kernel_outputs != nullptr) {
    const auto own = request.kernel_outputs->find(kKeptOutput);
    if (own != request.kernel_outputs->end()) given = &own->second;
  }
  Reference& kept = add_output(expected, kKeptOutput, DType::boolean, shape);
  for (size_t i = 0; i < kept.value.size(); ++i) {
    const bool example = static_cast<double>(split_mix(0, i)) * 0x1p-64 >= c.params.dropout_p;
    kept.value[i] = given != nullptr && given->shape == shape ? given->values[i] : example;
  }
  std::ranges::fill(kept.bound, 0.125);
  std::ranges::fill(kept.size, 1);
  return kept;
}

}  // namespace

Dropout::Dropout(const Case& c, const OracleRequest& request, const Shape& shape,
                 Expected& expected)
    : kept_(add_kept(c, request, shape, expected)),
      scale_(1 / (1 - static_cast<double>(c.params.dropout_p))) {}

Case with_kernel_mask(Case called, const Tensors& outputs) {
  if (const auto own = outputs.find(kKeptOutput); own != outputs.end()) called.tensors.insert(*own);
  return called;
}

Case without_kernel_mask(Case c) {
  c.tensors.erase(std::string(kKeptOutput));
  return c;
}

bool same_kernel_mask(const Tensors& a, const Tensors& b) {
  const auto first = a.find(kKeptOutput);
  const auto second = b.find(kKeptOutput);
  return first == a.end() || second == b.end() || first->second.values == second->second.values;
}

KeptCount kept_count(const Reference& reference, double p, const Precision& precision) {
  std::vector<int64_t> elements;
  for (int64_t i = 0; i < std::ssize(reference.bound); ++i) {
    if (has_effect(reference, i)) elements.push_back(i);
  }
  return count_of(std::move(elements), kept_chance(p, precision));
}

std::optional<MaskFlaw> mask_flaw(const Reference& reference, const Tensor& seen, double p,
                                  const Precision& precision) {
  EventCount kept;
  for (int64_t i = 0; i < std::ssize(seen.values); ++i) {
    if (has_effect(reference, i)) kept = {kept.events + 1, kept.hits + seen.values[i]};
  }
  if (kept.events == 0) return std::nullopt;
  const ChanceRange chance = kept_chance(p, precision);
  // A mask that repeats has fewer independent elements, so its share strays further. Repeats are
  // therefore sought first, at the share that it has.
  const double excess = surprise(kept, chance) / kLeastSurprise;
  const ChanceRange either{std::min(chance.least, kept.share()),
                           std::max(chance.most, kept.share())};
  if (std::optional<MaskFlaw> flaw = repeat_flaw(reference, seen, excess > 1 ? either : chance))
    return flaw;
  if (excess <= 1) return std::nullopt;
  return MaskFlaw{
      MaskFlaw::Kind::share,
      fmt::format("{} keeps {} of {} elements, {:.2f}%; it should keep about {:.2f}%", kKeptOutput,
                  kept.hits, kept.events, 100 * kept.share(), 100 * (1 - p)),
      excess, kept_count(reference, p, precision)};
}

}  // namespace kernfuzz
