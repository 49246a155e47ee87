#include "oracles/attention/dropout.hpp"

namespace kernfuzz {

Shape dropout_mask_shape(const Case& c) {
  Shape shape = lse_shape(c);
  shape.push_back(score_shape(c).back());
  return shape;
}

WeightDropout::WeightDropout(const Case& c, const AttentionMask& mask, const OracleRequest& request,
                             Expected& expected)
    : mask_(mask),
      dropout_(c, request, dropout_mask_shape(c), expected),
      keys_(dropout_mask_shape(c).back()) {
  std::vector<double>& bounds = expected.outputs.find(kKeptOutput)->second.bound;
  const std::vector<double> usual = bounds;
  std::ranges::fill(bounds, INFINITY);
  mask.for_each_query([&](const Query& query) {
    const KeyRange band = mask.band(query);
    for (int64_t key = band.first; key < band.last; ++key) {
      const int64_t i = mask.lse_index(query) * keys_ + key;
      // A kernel may skip a key whose bias stands in for a mask.
      if (mask.unmasked(query, key) && mask.bias(query, key) > -kMaskLike) bounds[i] = usual[i];
    }
  });
}

void drop_sum_rules(Expected& expected) {
  for (auto& [name, output] : expected.outputs) {
    output.low.clear();
    output.high.clear();
    output.sums.clear();
  }
}

}  // namespace kernfuzz
