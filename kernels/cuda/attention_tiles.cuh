// Tiles of tokens in shared memory, and a warp's products of them on the tensor cores.
#pragma once

#include "kernels/cuda/attention_layout.cuh"

namespace kernfuzz::cuda {

/// The tokens of the other side that a block loads at a time.
inline constexpr int kTile = 32;

/// One token. The padding puts the eight rows that ldmatrix reads in different banks.
template <int kDim>
struct alignas(kVectorBytes) Row {
  uint16_t elements[kDim + 8];
};

/// Shared memory: two pairs of tiles that are loaded in turn, and then the block's own tokens.
template <int kDim>
struct Shared {
  static constexpr int kStreamedRows = 2 * 2 * kTile;

  static int bytes(int warps, int own_tensors) {
    return (kStreamedRows + own_tensors * warps * kStep) * sizeof(Row<kDim>);
  }
  __device__ static Row<kDim>* rows() {
    extern __shared__ uint4 shared_tokens[];
    return reinterpret_cast<Row<kDim>*>(shared_tokens);
  }
  __device__ static Row<kDim>* tile(int stage, int tensor) {
    return rows() + (2 * stage + tensor) * kTile;
  }
  __device__ static Row<kDim>* own(int tensor) {
    return rows() + kStreamedRows + tensor * (blockDim.x / kWarp * kStep);
  }
  __device__ static Row<kDim>* of_warp(int tensor) {
    return own(tensor) + threadIdx.x / kWarp * kStep;
  }
};

/// Starts to load tokens, and zeros after them up to a whole step.
template <int kDim>
__device__ void load_tile(Row<kDim>* tile, const Tokens& from, Range range) {
  constexpr int kVectors = kDim / 8;
  const int count = range.last - range.first;
  const int column = threadIdx.x % kVectors * 8;
  const bool aligned = is_aligned(from.data) && from.stride % kVectorBytes == 0;
#pragma unroll 1
  for (int i = threadIdx.x / kVectors; i < round_up(count, kStep); i += blockDim.x / kVectors) {
    const bool real = i < count;
    const char* token = from.data + (range.first + (real ? i : 0)) * from.stride;
    const uint16_t* source = reinterpret_cast<const uint16_t*>(token) + column;
    uint16_t* to = tile[i].elements + column;
    if (aligned) {
      copy_async(to, source, real ? kVectorBytes : 0);
    } else {
      for (int d = 0; d < 8; ++d) to[d] = real ? source[d] : 0;
    }
  }
}

/// Streams the `block` range of two tensors through shared memory, one tile ahead of its use.
/// Calls `visit(first token, rows of a, rows of b)` for each step that meets the `warp` range.
/// Steps start at multiples of 16, so a warp's result does not depend on the size of its block.
template <int kDim, typename Visit>
__device__ void for_each_step(const Tokens& a, const Tokens& b, Range block, Range warp,
                              Visit visit) {
  const int start = block.first / kStep * kStep;
  // The first round only loads, and the last only computes.
#pragma unroll 1
  for (int first = start - kTile, stage = 1; first < block.last; first += kTile, stage ^= 1) {
    const Range next = Range{first + kTile, first + 2 * kTile}.below(block.last);
    if (!next.empty()) {
      load_tile(Shared<kDim>::tile(stage ^ 1, 0), a, next);
      load_tile(Shared<kDim>::tile(stage ^ 1, 1), b, next);
    }
    commit_and_wait<1>();
    if (first < start) continue;
    __syncthreads();
#pragma unroll 1
    for (int i = 0; i < kTile; i += kStep) {
      if (max(first + i, warp.first) >= min(first + i + kStep, warp.last)) continue;
      visit(first + i, Shared<kDim>::tile(stage, 0) + i, Shared<kDim>::tile(stage, 1) + i);
    }
    __syncthreads();  // The next round loads over this tile.
  }
}

/// A lane's part of a warp's 16 x 16 matrix. Each four lanes hold two rows, its halves 0 and 1.
struct Square {
  static constexpr int kSize = 8;

  __device__ static int half(int i) { return i / 2 % 2; }
  __device__ static int row_of_half(int half) { return threadIdx.x % kWarp / 4 + 8 * half; }
  __device__ static int row(int i) { return row_of_half(half(i)); }
  __device__ static int column(int i) { return threadIdx.x % 4 * 2 + i % 2 + i / 4 * 8; }
  __device__ float& operator[](int i) { return values[i]; }

  float values[kSize] = {};
};

/// The same of a 16 x kDim matrix.
template <int kDim>
struct Strip {
  Square squares[kDim / kStep];

  __device__ void scale_rows(const float (&factors)[2]) {
    for (Square& square : squares) {
      for (int i = 0; i < Square::kSize; ++i) square[i] *= factors[Square::half(i)];
    }
  }
};

/// What a lane gives ldmatrix for the square at `column`: the quarters go down, and then across.
template <int kDim>
__device__ const uint16_t* lane_row(const Row<kDim>* rows, int column) {
  return rows[threadIdx.x % kStep].elements + column + threadIdx.x % kWarp / kStep * 8;
}

/// a b^T, of 16 rows each.
template <DType kType, int kDim>
__device__ Square dot_rows(const Row<kDim>* a, const Row<kDim>* b) {
  Square products;
#pragma unroll
  for (int d = 0; d < kDim; d += kStep) {
    const uint4 left = load_matrices(lane_row(a, d));
    const uint4 right = load_matrices(lane_row(b, d));
    mma<kType>(products.values, left, right.x, right.z);
    mma<kType>(products.values + 4, left, right.y, right.w);
  }
  return products;
}

/// As the tensor cores take their left factor.
template <DType kType>
__device__ uint4 narrow_square(Square w) {
  return {narrow(kType, w[0], w[1]), narrow(kType, w[2], w[3]), narrow(kType, w[4], w[5]),
          narrow(kType, w[6], w[7])};
}

/// sums += weights rows, with the weights rounded to the dtype.
template <DType kType, int kDim>
__device__ void add_weighted(Strip<kDim>& sums, Square w, const Row<kDim>* rows) {
  const uint4 left = narrow_square<kType>(w);
#pragma unroll
  for (int d = 0; d < kDim; d += kStep) {
    const uint4 right = load_transposed_matrices(lane_row(rows, d));
    mma<kType>(sums.squares[d / kStep].values, left, right.x, right.y);
    mma<kType>(sums.squares[d / kStep].values + 4, left, right.z, right.w);
  }
}

/// Stores the rows that `range` has room for.
template <DType kType, int kDim>
__device__ void store_strip(const Tokens& to, Range range, Strip<kDim>& strip) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int token = range.first + Square::row_of_half(half);
    if (token >= range.last) continue;
    auto* pairs = reinterpret_cast<uint32_t*>(to.data + token * to.stride) + threadIdx.x % 4;
#pragma unroll
    for (int d = 0; d < kDim; d += 8) {
      const float* pair = strip.squares[d / kStep].values + d % kStep / 2 + 2 * half;
      pairs[d / 2] = narrow(kType, pair[0], pair[1]);
    }
  }
}

enum class Rows : uint8_t { queries, keys };

/// scale q.k for the 16 x 16 pairs that start at `query` and `key`, and -inf for forbidden ones.
template <Rows kRows>
__device__ Square scores_of(Square products, const Attention& a, const Sequence& s, int head,
                            int query, int key) {
  const auto query_at = [&](int i) {
    return query + (kRows == Rows::queries ? Square::row(i) : Square::column(i));
  };
  const auto key_at = [&](int i) {
    return key + (kRows == Rows::queries ? Square::column(i) : Square::row(i));
  };
  // Fused into the subtraction of the maximum, the product would not cancel it.
  for (float& product : products.values) product = __fmul_rn(product, a.scale);
  uint32_t allowed = 0xff;
  if (!is_all_in_band(a, s, query, key)) {
    for (int i = 0; i < Square::kSize; ++i) {
      if (!is_in_band(a, s, query_at(i), key_at(i))) allowed &= ~(1U << i);
    }
  }
  if (a.key_mask.data != nullptr || a.mask.data != nullptr) {
    for (int i = 0; i < Square::kSize; ++i) {
      if ((allowed >> i & 1) != 0 && !(allows(a.key_mask, s.batch, 0, 0, key_at(i)) &&
                                       allows(a.mask, s.batch, head, query_at(i), key_at(i)))) {
        allowed &= ~(1U << i);
      }
    }
  }
  if (allowed == 0xff) return products;
  for (int i = 0; i < Square::kSize; ++i) products[i] = allowed >> i & 1 ? products[i] : kMasked;
  return products;
}

template <DType kTypeValue, int kDimValue>
struct Variant {
  static constexpr DType kType = kTypeValue;
  static constexpr int kDim = kDimValue;
};

/// Calls `launch` with the `Variant` of a call.
template <typename Launch>
void dispatch(const Attention& a, Launch launch) {
  if (a.dtype == DType::fp16) {
    a.head_dim == 64 ? launch(Variant<DType::fp16, 64>{}) : launch(Variant<DType::fp16, 128>{});
  } else {
    a.head_dim == 64 ? launch(Variant<DType::bf16, 64>{}) : launch(Variant<DType::bf16, 128>{});
  }
}

template <int kDim, typename... Arguments>
void launch_tiles(void (*kernel)(Arguments...), Grid grid, int own_tensors, cudaStream_t stream,
                  Arguments... arguments) {
  if (grid.blocks == 0) return;
  const int bytes = Shared<kDim>::bytes(grid.warps, own_tensors);
  // Without this a block may have only 48 KiB.
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  kernel<<<grid.blocks, grid.warps * kWarp, bytes, stream>>>(arguments...);
}

}  // namespace kernfuzz::cuda
