#include "properties/check/survey.hpp"

#include "core/base/pack.hpp"

namespace kernfuzz {
namespace {

template <typename P>
KERNFUZZ_INLINE double greatest_size(const Reference& reference) {
  const int64_t count = std::ssize(reference.size);
  P greatest;
  for (int64_t i = 0; i < count; i += P::kLanes)
    greatest = max(greatest, P::load(&reference.size[i], count - i));
  return greatest.greatest();
}

/// Adds the elements from `first` to `last` - 1. An error below `resolution` cannot be seen.
template <typename P>
KERNFUZZ_INLINE void survey_run(const Reference& reference, const float* results, int64_t first,
                                int64_t last, double resolution, Survey& survey) {
  const double noise = 2 * underflow(reference.dtype) + 0x1p16 * underflow(DType::fp32);
  const bool has_range = !reference.low.empty();
  P blunt;
  P worst = survey.worst_share;
  typename P::Mask doubtful{};
  // Lanes past the end are all zero, which passes.
  for (int64_t i = first; i < last; i += P::kLanes) {
    const int64_t room = last - i;
    const P value = P::load(&reference.value[i], room);
    const P bound = P::load(&reference.bound[i], room);
    const P size = P::load(&reference.size[i], room);
    const P seen = P::load(results + i, room);
    const auto sharp = kMargin * (bound - noise) <= (size + resolution) / 4;
    blunt += P::where(sharp | equal(abs(value), INFINITY), 0, 1);
    const P error = P::where(equal(seen, value), 0, abs(seen - value));
    doubtful = doubtful | !((error <= kMargin * bound) & (error < INFINITY));
    if (any(error > worst * bound)) worst = max(worst, error / bound).greatest();
    if (!has_range) continue;
    const P low = P::load(&reference.low[i], room);
    const P high = P::load(&reference.high[i], room);
    doubtful = doubtful | (((seen < low) | (seen > high)) & !equal(low, high));
  }
  survey.elements += last - first;
  survey.ill_conditioned += static_cast<int64_t>(blunt.sum());
  survey.all_pass = survey.all_pass && !any(doubtful);
  survey.worst_share = worst.greatest();
}

}  // namespace

Survey survey_output(const OutputRule& rule, std::span<const float> seen) {
  const Reference& reference = rule.reference();
  const bool all_defined = reference.empty.empty() && reference.spare.empty();
  return vectorised([&](auto bytes) {
    using P = Pack<bytes>;
    const double resolution = unit_roundoff(reference.dtype) * greatest_size<P>(reference);
    const int64_t count = std::ssize(seen);
    Survey survey;
    for (int64_t first = 0, last = 0; first < count; first = last + 1) {
      last = all_defined ? count : first;
      while (last < count && !rule.undefined(last)) ++last;
      if (last > first) survey_run<P>(reference, seen.data(), first, last, resolution, survey);
    }
    return survey;
  });
}

}  // namespace kernfuzz
