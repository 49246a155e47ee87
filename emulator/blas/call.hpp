// What each cuBLAS entry point goes through, and the enums that several of them take.
#pragma once

#include "emulator/blas/checked_product.hpp"
#include "emulator/runtime/runtime.hpp"

namespace kernfuzz::emulator::blas {

// NOLINTBEGIN(performance-enum-size): the sizes are CUDA's.
/// cublasStatus_t.
enum class Status : int {
  success = 0,
  not_initialized = 1,
  invalid_value = 7,
  mapping_error = 11,
  execution_failed = 13,
  not_supported = 15
};

/// cublasOperation_t.
enum class Operation : int { none, transpose, conjugate_transpose };

/// cublasComputeType_t.
enum class ComputeType : int {
  fp16 = 64,
  fp16_pedantic = 65,
  fp32 = 68,
  fp32_pedantic = 69,
  fp64 = 70,
  fp64_pedantic = 71,
  int32 = 72,
  int32_pedantic = 73,
  fp32_fast_fp16 = 74,
  fp32_fast_bf16 = 75,
  fp32_fast_tf32 = 77,
  fp32_emulated = 78,
  fp64_emulated = 79
};
// NOLINTEND(performance-enum-size)

/// What a cublasHandle_t points to.
struct Context {
  void* stream = nullptr;
  int pointer_mode = 0;
  int atomics_mode = 0;
  int math_mode = 0;
  int multiprocessor_target = 0;

  bool scalars_on_device() const { return pointer_mode == 1; }
  /// CUBLAS_TF32_TENSOR_OP_MATH. The higher bits are flags.
  bool allows_tf32() const { return (math_mode & 7) == 3; }
};

/// Whether cublasCreate returned it, and cublasDestroy has not been given it.
bool is_live(const Context* context);

template <typename Body>
Status call(const Body& body) {
  Status status = Status::not_supported;
  query([&] {
    try {
      status = body();
    } catch (const DeviceStopped&) {
      // As after a kernel's fault, the host learns of it when it next waits.
      status = runtime().sticky == Error::success ? Status::success : Status::execution_failed;
    }
    return Error::success;
  });
  return status;
}

template <typename Body>
Status call(const Context* context, const Body& body) {
  return call([&] { return is_live(context) ? body() : Status::not_initialized; });
}

/// Writes a result through the caller's pointer.
template <typename T>
Status answer(T* result, T value) {
  if (result == nullptr) return Status::invalid_value;
  *result = value;
  return Status::success;
}

inline bool is_valid(Operation operation) {
  return operation >= Operation::none && operation <= Operation::conjugate_transpose;
}

inline Matrix applied(Operation operation, Matrix matrix) {
  if (operation == Operation::none) return matrix;
  std::swap(matrix.rows, matrix.columns);
  std::swap(matrix.row_step, matrix.column_step);
  matrix.conjugated = operation == Operation::conjugate_transpose;
  return matrix;
}

struct Precision {
  DataType scale_type = DataType::fp32;
  Rounding rounding = Rounding::none;
};

/// Throws Unsupported for a combination of types that is not one of cublasGemmEx's on an A100.
Precision precision_of(const char* caller, ComputeType compute, DataType a, DataType b,
                       DataType result);

}  // namespace kernfuzz::emulator::blas
