// RMSNorm for sm_90. The blocks of a cluster share a row, and read each other's sums of squares
// from shared memory. Results go out a tile at a time, by a bulk copy that runs while the next is
// computed.
#include "kernels/cuda/hopper_primitives.cuh"
#include "kernels/cuda/norm.cuh"

namespace kernfuzz::cuda {

inline constexpr int kClusterBlocks = 2;
inline constexpr int kTileThreads = 2 * kWarp;
inline constexpr int kTileColumns = kTileThreads * kPack;

/// The sum of a value from each block. The block must call `leave_cluster` before it exits.
__device__ inline float across_cluster(float value) {
  __shared__ float of_block;
  if (threadIdx.x == 0) of_block = value;
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
  float sum = 0;
  for (int rank = 0; rank < kClusterBlocks; ++rank) {
    sum += *static_cast<const float*>(__cluster_map_shared_rank(&of_block, rank));
  }
  __cluster_barrier_arrive();
  return sum;
}

/// Waits until no other block reads this one's shared memory.
__device__ inline void leave_cluster() { __cluster_barrier_wait(); }

/// Stores the first `columns` of the threads' packs, from column `first` of `out`.
__device__ inline void store_tile(const Line& out, int first, int columns, Pack y) {
  __shared__ uint4 tile[kTileColumns * sizeof(float) / kVectorBytes];
  if (threadIdx.x == 0) await_store_reads();
  __syncthreads();
  store(Line{reinterpret_cast<char*>(tile), out.step, out.dtype, columns}, first_column(), y);
  fence_async_proxy();
  __syncthreads();
  if (threadIdx.x == 0) start_store(out.data + first * out.step, tile, columns * out.step);
}

__global__ __cluster_dims__(kClusterBlocks, 1, 1) void normalise_in_cluster(const Norm p) {
  const int row = blockIdx.x / kClusterBlocks;
  const int share = round_up(ceil_div(p.width, kClusterBlocks), kPack);
  const int first = min(static_cast<int>(__clusterRelativeBlockRank()) * share, p.width);
  const int last = min(first + share, p.width);
  const Line x = line_of(p.x, row, last);
  const float squares = across_cluster(reduce_row(last - first, Plus{}, [&](int j) {
    const Pack values = load(x, first + j);
    return values * values;
  }));
  const float rstd = rsqrtf(squares / p.width + p.eps);
#pragma unroll 1
  for (int start = first; start < last; start += kTileColumns) {
    const int j = start + first_column();
    store_tile(line_of(p.out, row, last), start, min(kTileColumns, last - start),
               load(x, j) * rstd * weight_at(p, j));
  }
  if (threadIdx.x == 0) await_store_reads();
  leave_cluster();
}

void hopper_rms_norm_forward(const Norm& p, cudaStream_t stream) {
  normalise_in_cluster<<<p.batch_rows * kClusterBlocks, kTileThreads, 0, stream>>>(p);
}

}  // namespace kernfuzz::cuda
