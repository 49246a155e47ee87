// The online softmax: each query keeps a running maximum, a sum of weights and a
// weighted sum of V, and rescales both sums when a step of keys raises the maximum.
#pragma once

#include "kernels/cuda/attention_tiles.cuh"

namespace kernfuzz::cuda {

/// Of a lane's two queries. The four lanes of a row agree on `max`, and each has a part of `sum`.
template <int kDim>
struct OnlineSoftmax {
  float max[2] = {kMasked, kMasked};
  float sum[2] = {};
  Strip<kDim> out;

  /// Turns scores into weights, relative to the new maximum.
  __device__ Square weigh(Square scores) {
    float top[2] = {max[0], max[1]};
    for (int i = 0; i < Square::kSize; ++i) {
      top[Square::half(i)] = fmaxf(top[Square::half(i)], scores[i]);
    }
    for (float& value : top) value = across_lanes(value, 4, Max{});
    if (top[0] > max[0] || top[1] > max[1]) {
      float rescale[2];
      for (int half = 0; half < 2; ++half) {
        rescale[half] = top[half] > max[half] ? __expf(max[half] - top[half]) : 1;
        sum[half] *= rescale[half];
        max[half] = top[half];
      }
      out.scale_rows(rescale);
    }
    for (int i = 0; i < Square::kSize; ++i) {
      scores[i] = __expf(scores[i] - shift_for(max[Square::half(i)]));
      sum[Square::half(i)] += scores[i];
    }
    return scores;
  }

  __device__ void normalise() {
    for (float& value : sum) value = across_lanes(value, 4, Plus{});
    // Only an empty row sums to 0; a NaN query sums to NaN.
    out.scale_rows({sum[0] == 0 ? 0 : 1 / sum[0], sum[1] == 0 ? 0 : 1 / sum[1]});
  }

  /// After `normalise`. `own` is the warp's queries.
  __device__ void store_lse(float* lse, Range own) const {
    for (int half = 0; half < 2; ++half) {
      const int query = own.first + Square::row_of_half(half);
      if (query >= own.last || threadIdx.x % 4 != 0) continue;
      lse[query] = max[half] + logf(sum[half]);
    }
  }
};

}  // namespace kernfuzz::cuda
