// gemv and dot, as products with a matrix of one column or one row.
#include "emulator/blas/call.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator::blas {
namespace {

struct Vector {
  const void* data;
  DataType type;
  int64_t step;
};

/// In BLAS, a vector with a negative step starts at its highest address.
Matrix column_of(const Vector& vector, int64_t length) {
  Matrix column{vector.data, vector.type, length, 1, vector.step};
  if (vector.step < 0) column.data = column.at(1 - length, 0);
  return column;
}

Status run_gemv(const char* caller, const Context* context, Operation operation,
                const Matrix& stored, const Vector& x, const Vector& y, Scales scales) {
  return call(context, [&] {
    if (!is_valid(operation) || stored.rows < 0 || stored.columns < 0 || x.step == 0 ||
        y.step == 0 || stored.column_step < std::max<int64_t>(stored.rows, 1))
      return Status::invalid_value;
    // Unlike gemm, gemv leaves y as it is when there is nothing to sum.
    if (stored.rows == 0 || stored.columns == 0) return Status::success;
    if (scales.alpha == nullptr || scales.beta == nullptr) return Status::invalid_value;
    const Matrix a = applied(operation, stored);
    const Matrix result = column_of(y, a.rows);
    scales.on_device = context->scalars_on_device();
    run_product(caller, {a, column_of(x, a.columns), result, result}, scales);
    return Status::success;
  });
}

Status run_dot(const char* caller, const Context* context, Operation operation, int64_t length,
               const Vector& x, const Vector& y, const Matrix& result) {
  return call(context, [&] {
    if (x.type != y.type || x.type != result.type || bytes_of(x.type) == 0) {
      throw Unsupported(text(caller, " with the cudaDataType values ", static_cast<int>(x.type),
                             " and ", static_cast<int>(y.type), " in, and ",
                             static_cast<int>(result.type), " out"));
    }
    if (result.data == nullptr) return Status::invalid_value;
    length = std::max<int64_t>(length, 0);
    const bool on_host = !context->scalars_on_device();
    const float one = 1;
    const float zero = 0;
    try {
      run_product(caller,
                  {applied(operation, column_of(x, length)), column_of(y, length), result, result},
                  {&one, &zero}, on_host);
    } catch (const DeviceStopped&) {
      // A result for the host is waited for.
      if (on_host) synchronize();
      throw;
    }
    return Status::success;
  });
}

}  // namespace

// Each macro defines entry points whose sizes have the type Int, and whose names end in `wide`.
// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define KFEMU_GEMV(name, type, Int, wide)                                                        \
  KFEMU_ENTRY Status name##_v2##wide(Context* handle, Operation operation, Int m, Int n,         \
      const void* alpha, const void* a, Int lda, const void* x, Int x_step, const void* beta,    \
      void* y, Int y_step) {                                                                     \
    return run_gemv(#name, handle, operation, {a, DataType::type, m, n, 1, lda},                 \
        {x, DataType::type, x_step}, {y, DataType::type, y_step}, {alpha, beta, DataType::type}); \
  }

#define KFEMU_DOT(name, type, operation, Int, wide)                                              \
  KFEMU_ENTRY Status name##_v2##wide(Context* handle, Int n, const void* x, Int x_step,          \
      const void* y, Int y_step, void* result) {                                                 \
    return run_dot(#name, handle, Operation::operation, n, {x, DataType::type, x_step},          \
        {y, DataType::type, y_step}, {result, DataType::type});                                  \
  }

#define KFEMU_DOT_EX(name, operation, Int, wide)                                                 \
  KFEMU_ENTRY Status name##wide(Context* handle, Int n, const void* x, DataType x_type,          \
      Int x_step, const void* y, DataType y_type, Int y_step, void* result,                      \
      DataType result_type, DataType /*execution_type*/) {                                       \
    return run_dot(#name, handle, Operation::operation, n, {x, x_type, x_step},                  \
        {y, y_type, y_step}, {result, result_type});                                             \
  }

#define KFEMU_VECTOR_PRODUCTS(Int, wide)                             \
  KFEMU_GEMV(cublasSgemv, fp32, Int, wide)                           \
  KFEMU_GEMV(cublasDgemv, fp64, Int, wide)                           \
  KFEMU_GEMV(cublasCgemv, complex64, Int, wide)                      \
  KFEMU_GEMV(cublasZgemv, complex128, Int, wide)                     \
  KFEMU_DOT(cublasSdot, fp32, transpose, Int, wide)                  \
  KFEMU_DOT(cublasDdot, fp64, transpose, Int, wide)                  \
  KFEMU_DOT(cublasCdotu, complex64, transpose, Int, wide)            \
  KFEMU_DOT(cublasZdotu, complex128, transpose, Int, wide)           \
  KFEMU_DOT(cublasCdotc, complex64, conjugate_transpose, Int, wide)  \
  KFEMU_DOT(cublasZdotc, complex128, conjugate_transpose, Int, wide) \
  KFEMU_DOT_EX(cublasDotEx, transpose, Int, wide)                    \
  KFEMU_DOT_EX(cublasDotcEx, conjugate_transpose, Int, wide)
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

KFEMU_VECTOR_PRODUCTS(int, )
KFEMU_VECTOR_PRODUCTS(int64_t, _64)

}  // namespace kernfuzz::emulator::blas
