// cuBLASLt's descriptors. A program may keep one on its stack, so each fits in the opaque struct
// that cublasLt.h declares for it, and owns nothing.
#pragma once

#include "emulator/blas/call.hpp"

namespace kernfuzz::emulator::blas {

/// cublasLtMatrixLayoutOpaque_t.
struct Layout {
  DataType type = DataType::fp32;
  int32_t order = 0;  ///< 0 is column-major, and 1 row-major.
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t leading = 0;
  int32_t batch_count = 1;
  int32_t batch_mode = 0;  ///< 0 is strided, and 1 an array of pointers.
  int64_t batch_stride = 0;
};
static_assert(sizeof(Layout) <= 64);

/// cublasLtMatmulDescOpaque_t.
struct MatmulDescriptor {
  ComputeType compute = ComputeType::fp32;
  DataType scale_type = DataType::fp32;
  int32_t pointer_mode = 0;
  Operation a_operation = Operation::none;
  Operation b_operation = Operation::none;
  Operation c_operation = Operation::none;
  uint32_t epilogue = 1;
  int32_t bias_type = -1;  ///< A DataType, or -1 for D's.
  const void* bias = nullptr;
  int64_t bias_stride = 0;
  int32_t multiprocessor_target = 0;
  int8_t fast_accumulation = 0;
};
static_assert(sizeof(MatmulDescriptor) <= 256);

/// cublasLtMatmulPreferenceOpaque_t. There is one algorithm, so these are only kept to be read.
struct Preference {
  uint32_t search_mode = 0;
  uint32_t reduction_schemes = 7;
  uint64_t workspace_bytes = 0;
  std::array<uint32_t, 4> alignments{256, 256, 256, 256};
  float waves = 0;
  uint64_t implementations = UINT64_MAX;
};
static_assert(sizeof(Preference) <= 64);

/// cublasLtMatmulAlgo_t. Likewise.
struct alignas(8) Algorithm {
  /// By attribute: the id, tile, number of splits, reduction, swizzling, custom option and stages.
  std::array<uint32_t, 7> settings{0, 0, 1};
  std::array<uint16_t, 2> shapes{};
  std::array<uint64_t, 4> unused{};
};
static_assert(sizeof(Algorithm) == 64);

}  // namespace kernfuzz::emulator::blas
