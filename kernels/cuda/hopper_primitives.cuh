// Hopper's asynchronous instructions: barriers, tensor copies and products of a warpgroup.
#pragma once

#include <cuda.h>

#include "kernels/cuda/attention_tiles.cuh"

namespace kernfuzz::cuda {

inline constexpr int kWarpgroup = 4 * kWarp;
inline constexpr int kPanelColumns = 64;

/// 64 columns of some tokens, in the 128-byte swizzle: row r has its vector v at place v ^ r % 8.
template <int kRows>
struct alignas(1024) Panel {
  uint16_t elements[kRows][kPanelColumns];

  __device__ uint16_t* at(int row, int column) { return &elements[row][column ^ row % 8 * 8]; }
  /// What wgmma takes: the address, 1,024 bytes from each eight rows to the next, and the swizzle.
  __device__ uint64_t descriptor(int column) const {
    return shared_address(&elements[0][column]) % (1 << 18) / 16 | uint64_t{1} << 16 |
           uint64_t{1024 / 16} << 32 | uint64_t{1} << 62;
  }
};

/// A phase ends when all its threads have arrived, and all the bytes that they expect have too.
struct Barrier {
  uint64_t state;

  __device__ void init(int threads) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(threads)
                 : "memory");
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }
  __device__ void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                 "r"(bytes)
                 : "memory");
  }
  /// Until that phase, counted from 0, has ended. Only its parity is compared.
  __device__ void wait(int phase) {
    for (int ended = 0; ended == 0;) {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
          : "=r"(ended)
          : "r"(shared_address(this)), "r"(phase % 2)
          : "memory");
    }
  }
};

/// Lets copies and products see what this thread has written to shared memory.
__device__ inline void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ inline void sync_warpgroup() {
  asm volatile("bar.sync 1, %0;" ::"n"(kWarpgroup) : "memory");
}

/// Where a panel starts in a tensor.
struct Corner {
  int column, token, head, batch;
};

/// Tokens past the end of the tensor are zeros.
__device__ inline void load_panel(void* to, const CUtensorMap& from, Corner at, Barrier& done) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(shared_address(to)),
      "l"(&from), "r"(at.column), "r"(at.token), "r"(at.head), "r"(at.batch),
      "r"(shared_address(&done))
      : "memory");
}

/// Tokens past the end of the tensor are left out. It returns when the panel has been read.
__device__ inline void store_panel(const CUtensorMap& to, Corner at, const void* from) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];\n"
      "cp.async.bulk.commit_group;\ncp.async.bulk.wait_group.read 0;" ::"l"(&to),
      "r"(at.column), "r"(at.token), "r"(at.head), "r"(at.batch), "r"(shared_address(from))
      : "memory");
}

/// Starts to copy from shared memory. Both addresses and `bytes` are multiples of 16.
__device__ inline void start_store(void* to, const void* from, int bytes) {
  asm volatile(
      "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;\n"
      "cp.async.bulk.commit_group;" ::"l"(to),
      "r"(shared_address(from)), "r"(bytes)
      : "memory");
}

/// Until the stores that this thread has started have read their shared memory.
__device__ inline void await_store_reads() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

/// Keeps the compiler from moving a use of these registers past a neighbouring instruction.
template <int kCount>
__device__ void pin(Square (&squares)[kCount]) {
  for (Square& square : squares) {
    for (float& value : square.values) asm volatile("" : "+f"(value)::"memory");
  }
}

template <int kCount>
__device__ void begin_products(Square (&sums)[kCount]) {
  pin(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

template <int kCount>
__device__ void await_products(Square (&sums)[kCount]) {
  asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(sums);
}

#define KERNFUZZ_SUMS(s) \
  "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3]), "+f"(s[4]), "+f"(s[5]), "+f"(s[6]), "+f"(s[7])

/// Starts sums (64 x 16) += a (64 x 16) b^T (16 x 16). Each warp has 16 of the rows.
template <DType kType>
__device__ void start_dot_rows(Square& sums, uint64_t a, uint64_t b) {
#define KERNFUZZ_DOT_ROWS(types)                                           \
  asm volatile("wgmma.mma_async.sync.aligned.m64n16k16.f32." types         \
               " {%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, 1, 1, 1, 0, 0;" \
               : KERNFUZZ_SUMS(sums)                                       \
               : "l"(a), "l"(b))
  if constexpr (kType == DType::fp16) {
    KERNFUZZ_DOT_ROWS("f16.f16");
  } else {
    KERNFUZZ_DOT_ROWS("bf16.bf16");
  }
#undef KERNFUZZ_DOT_ROWS
}

/// Starts four squares of sums (64 x 64) += a (64 x 16) b (16 x 64).
template <DType kType>
__device__ void start_add_weighted(Square* sums, uint4 a, uint64_t b) {
#define KERNFUZZ_ADD_WEIGHTED(types)                                                               \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." types                                 \
               " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "          \
               "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, " \
               "{%32, %33, %34, %35}, %36, 1, 1, 1, 1;"                                            \
               : KERNFUZZ_SUMS(sums[0]), KERNFUZZ_SUMS(sums[1]), KERNFUZZ_SUMS(sums[2]),           \
                 KERNFUZZ_SUMS(sums[3])                                                            \
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b))
  if constexpr (kType == DType::fp16) {
    KERNFUZZ_ADD_WEIGHTED("f16.f16");
  } else {
    KERNFUZZ_ADD_WEIGHTED("bf16.bf16");
  }
#undef KERNFUZZ_ADD_WEIGHTED
}

#undef KERNFUZZ_SUMS

}  // namespace kernfuzz::cuda
