// Softmax with a row split over blocks, in one launch. Each block leaves its weights, their maximum
// and their sum in global memory, and counts itself. The one that counts last finishes the row:
//   out = weight exp(own max - max) / sum
#include "kernels/cuda/rows.cuh"

namespace kernfuzz::cuda {

inline constexpr int kSplitThreads = kSplitColumns / kPack;

/// A row's part of the scratch.
struct Splits {
  Pack* weights;
  SplitTotals* totals;
  int count;
};

__device__ inline void weigh_split(const Line& x, const Splits& splits, int split) {
  const int column = split * kSplitColumns + first_column();
  Pack logits = load(x, column);
  for (int i = 0; i < kPack; ++i) logits[i] = column + i < x.width ? logits[i] : kMasked;
  const float max = across_row(fold(kMasked, logits, kPack, Max{}), Max{});
  const Pack weights = exp(logits - shift_for(max));
  const float sum = across_row(fold(0, weights, kPack, Plus{}), Plus{});
  if (column < x.width) splits.weights[column / kPack] = weights;
  if (threadIdx.x == 0) splits.totals[split] = {max, sum};
}

/// True in the block that comes last, which may then read what the others wrote before they came.
__device__ inline bool arrives_last(int* arrivals, int blocks) {
  __threadfence();
  __syncthreads();
  const bool is_last = __syncthreads_or(threadIdx.x == 0 && atomicAdd(arrivals, 1) == blocks - 1);
  __threadfence();
  return is_last;
}

__device__ inline void finish_row(const Line& out, const Splits& splits, float* factors) {
  const auto for_own_splits = [&](auto visit) {
#pragma unroll 1
    for (int i = threadIdx.x; i < splits.count; i += kSplitThreads) visit(i, splits.totals[i]);
  };
  float max = kMasked;
  for_own_splits([&](int, SplitTotals own) { max = fmaxf(max, own.max); });
  const float shift = shift_for(across_row(max, Max{}));
  float sum = 0;
  for_own_splits([&](int, SplitTotals own) { sum += own.sum * __expf(own.max - shift); });
  sum = across_row(sum, Plus{});
  // Only an empty row sums to 0; one that holds a NaN sums to NaN.
  if (sum == 0) sum = 1;
  for_own_splits([&](int i, SplitTotals own) { factors[i] = __expf(own.max - shift) / sum; });
  __syncthreads();  // Every thread needs every factor.
#pragma unroll 1
  for (int j = first_column(); j < out.width; j += kSplitColumns) {
    store(out, j, splits.weights[j / kPack] * factors[j / kSplitColumns]);
  }
}

__global__ __launch_bounds__(kSplitThreads) void softmax_in_splits(const SplitSoftmax p) {
  const int count = ceil_div(p.width, kSplitColumns);
  const int row = blockIdx.x / count;
  const int split = blockIdx.x % count;
  const int64_t first = int64_t{row} * count;
  Pack* weights = reinterpret_cast<Pack*>(p.weights) + first * kSplitThreads;
  const Splits splits{weights, p.totals + first, count};
  weigh_split(line_of(p.x, row, p.width), splits, split);
  if (!arrives_last(&p.arrivals[row], count)) return;
  finish_row(line_of(p.out, row, p.width), splits, p.factors + first);
}

void split_softmax_forward(const SplitSoftmax& p, cudaStream_t stream) {
  cudaMemsetAsync(p.arrivals, 0, p.rows * sizeof(int), stream);
  softmax_in_splits<<<p.rows * ceil_div(p.width, kSplitColumns), kSplitThreads, 0, stream>>>(p);
}

}  // namespace kernfuzz::cuda
