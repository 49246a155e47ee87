// C = alpha op(A) op(B) + beta C, on column-major matrices, alone or in batches.
#include "emulator/blas/call.hpp"

namespace kernfuzz::emulator::blas {
namespace {

struct GemmOperand {
  Batched items;
  DataType type;
  int64_t leading;  ///< Elements from one stored column to the next.
  Operation operation = Operation::none;
};

struct Gemm {
  int64_t m;
  int64_t n;
  int64_t k;
  const void* alpha;
  GemmOperand a;
  GemmOperand b;
  const void* beta;
  GemmOperand c;
  ComputeType compute;
  int64_t count = 1;
};

/// op(X), which has this shape. Empty if its stored columns would overlap.
std::optional<Matrix> view_of(const GemmOperand& operand, int64_t rows, int64_t columns) {
  if (operand.operation != Operation::none) std::swap(rows, columns);
  if (!is_valid(operand.operation) || operand.leading < std::max<int64_t>(rows, 1)) return {};
  return applied(operand.operation, {nullptr, operand.type, rows, columns, 1, operand.leading});
}

Status run_gemm(const char* caller, const Context* context, const Gemm& gemm) {
  return call(context, [&] {
    const auto a = view_of(gemm.a, gemm.m, gemm.k);
    const auto b = view_of(gemm.b, gemm.k, gemm.n);
    const auto c = view_of(gemm.c, gemm.m, gemm.n);
    if (std::min({gemm.m, gemm.n, gemm.k, gemm.count}) < 0 || !a || !b || !c)
      return Status::invalid_value;
    if (gemm.m == 0 || gemm.n == 0) return Status::success;
    if (gemm.alpha == nullptr || gemm.beta == nullptr) return Status::invalid_value;
    const bool tf32 = gemm.compute == ComputeType::fp32 && context->allows_tf32();
    const Precision precision = precision_of(
        caller, tf32 ? ComputeType::fp32_fast_tf32 : gemm.compute, a->type, b->type, c->type);
    Product product{.a = *a, .b = *b, .c = *c, .rounding = precision.rounding};
    for (int64_t i = 0; i < gemm.count; ++i) {
      if (gemm.k > 0) {
        product.a.data = batch_item(caller, gemm.a.items, a->type, i);
        product.b.data = batch_item(caller, gemm.b.items, b->type, i);
      }
      product.c.data = batch_item(caller, gemm.c.items, c->type, i);
      product.d = product.c;
      run_product(caller, product,
                  {gemm.alpha, gemm.beta, precision.scale_type, context->scalars_on_device()});
    }
    return Status::success;
  });
}

}  // namespace

// Each macro defines entry points whose sizes have the type Int, and whose names end in `wide`.
// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define KFEMU_GEMM_HEAD(Int) \
  Context *handle, Operation op_a, Operation op_b, Int m, Int n, Int k, const void *alpha

#define KFEMU_TYPED_GEMMS(letter, v2, type, compute, Int, wide)                                   \
  KFEMU_ENTRY Status cublas##letter##gemm##v2##wide(KFEMU_GEMM_HEAD(Int), const void* a, Int lda, \
      const void* b, Int ldb, const void* beta, void* c, Int ldc) {                               \
    return run_gemm("cublas" #letter "gemm", handle,                                              \
        {m, n, k, alpha, {{a}, type, lda, op_a}, {{b}, type, ldb, op_b}, beta,                    \
         {{c}, type, ldc}, compute});                                                             \
  }                                                                                               \
  KFEMU_ENTRY Status cublas##letter##gemmBatched##wide(KFEMU_GEMM_HEAD(Int), const void* a,       \
      Int lda, const void* b, Int ldb, const void* beta, void* c, Int ldc, Int count) {           \
    return run_gemm("cublas" #letter "gemmBatched", handle,                                       \
        {m, n, k, alpha, {{a, 0, true}, type, lda, op_a}, {{b, 0, true}, type, ldb, op_b}, beta,  \
         {{c, 0, true}, type, ldc}, compute, count});                                             \
  }                                                                                               \
  KFEMU_ENTRY Status cublas##letter##gemmStridedBatched##wide(KFEMU_GEMM_HEAD(Int),               \
      const void* a, Int lda, int64_t stride_a, const void* b, Int ldb, int64_t stride_b,         \
      const void* beta, void* c, Int ldc, int64_t stride_c, Int count) {                          \
    return run_gemm("cublas" #letter "gemmStridedBatched", handle,                                \
        {m, n, k, alpha, {{a, stride_a}, type, lda, op_a}, {{b, stride_b}, type, ldb, op_b},      \
         beta, {{c, stride_c}, type, ldc}, compute, count});                                      \
  }

#define KFEMU_GEMMS(Int, wide)                                                                    \
  KFEMU_TYPED_GEMMS(H, , DataType::fp16, ComputeType::fp16, Int, wide)                            \
  KFEMU_TYPED_GEMMS(S, _v2, DataType::fp32, ComputeType::fp32, Int, wide)                         \
  KFEMU_TYPED_GEMMS(D, _v2, DataType::fp64, ComputeType::fp64, Int, wide)                         \
  KFEMU_TYPED_GEMMS(C, _v2, DataType::complex64, ComputeType::fp32, Int, wide)                    \
  KFEMU_TYPED_GEMMS(Z, _v2, DataType::complex128, ComputeType::fp64, Int, wide)                   \
  KFEMU_ENTRY Status cublasSgemmEx##wide(KFEMU_GEMM_HEAD(Int), const void* a, DataType type_a,    \
      Int lda, const void* b, DataType type_b, Int ldb, const void* beta, void* c,                \
      DataType type_c, Int ldc) {                                                                 \
    return run_gemm("cublasSgemmEx", handle,                                                      \
        {m, n, k, alpha, {{a}, type_a, lda, op_a}, {{b}, type_b, ldb, op_b}, beta,                \
         {{c}, type_c, ldc}, ComputeType::fp32});                                                 \
  }                                                                                               \
  KFEMU_ENTRY Status cublasGemmEx##wide(KFEMU_GEMM_HEAD(Int), const void* a, DataType type_a,     \
      Int lda, const void* b, DataType type_b, Int ldb, const void* beta, void* c,                \
      DataType type_c, Int ldc, ComputeType compute, int /*algorithm*/) {                         \
    return run_gemm("cublasGemmEx", handle,                                                       \
        {m, n, k, alpha, {{a}, type_a, lda, op_a}, {{b}, type_b, ldb, op_b}, beta,                \
         {{c}, type_c, ldc}, compute});                                                           \
  }                                                                                               \
  KFEMU_ENTRY Status cublasGemmBatchedEx##wide(KFEMU_GEMM_HEAD(Int), const void* a,               \
      DataType type_a, Int lda, const void* b, DataType type_b, Int ldb, const void* beta,        \
      void* c, DataType type_c, Int ldc, Int count, ComputeType compute, int /*algorithm*/) {     \
    return run_gemm("cublasGemmBatchedEx", handle,                                                \
        {m, n, k, alpha, {{a, 0, true}, type_a, lda, op_a}, {{b, 0, true}, type_b, ldb, op_b},    \
         beta, {{c, 0, true}, type_c, ldc}, compute, count});                                     \
  }                                                                                               \
  KFEMU_ENTRY Status cublasGemmStridedBatchedEx##wide(KFEMU_GEMM_HEAD(Int), const void* a,        \
      DataType type_a, Int lda, int64_t stride_a, const void* b, DataType type_b, Int ldb,        \
      int64_t stride_b, const void* beta, void* c, DataType type_c, Int ldc, int64_t stride_c,    \
      Int count, ComputeType compute, int /*algorithm*/) {                                        \
    return run_gemm("cublasGemmStridedBatchedEx", handle,                                         \
        {m, n, k, alpha, {{a, stride_a}, type_a, lda, op_a}, {{b, stride_b}, type_b, ldb, op_b},  \
         beta, {{c, stride_c}, type_c, ldc}, compute, count});                                    \
  }
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

KFEMU_GEMMS(int, )
KFEMU_GEMMS(int64_t, _64)

}  // namespace kernfuzz::emulator::blas
