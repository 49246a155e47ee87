// cuBLAS and cuBLASLt through their real headers, against sums written out here. The operands are
// small integers, so every type holds the results exactly.
#include <cublasLt.h>
#include <cublas_v2.h>

#include <cmath>
#include <initializer_list>

#include "check.cuh"

#define CHECK_BLAS(call) CHECK_EQ(call, CUBLAS_STATUS_SUCCESS)

// Past a tile's rows and columns, and past one panel of terms.
constexpr int kM = 19, kN = 6, kK = 259, kLd = 261, kStride = kLd * kLd, kBatch = 2;
cublasHandle_t handle;

template <typename T>
T* filled(int seed, int count = kBatch * kStride) {
  T* values = managed<T>(count);
  for (int i = 0; i < count; ++i) values[i] = T(float((i * seed + i / 7) % 3 - 1));
  return values;
}

template <typename T>
double at(const T* matrix, int row, int column, bool transposed = false) {
  return double(matrix[transposed ? row * kLd + column : column * kLd + row]);
}

template <typename T>
double sum(const T* a, const T* b, int i, int j, bool a_transposed, bool b_transposed) {
  double total = 0;
  for (int p = 0; p < kK; ++p) total += at(a, i, p, a_transposed) * at(b, p, j, b_transposed);
  return total;
}

/// `gemm` computes C = 2 op(A) op(B) - C for `count` matrices, and leaves the rest of C alone.
template <typename In, typename Out, typename Gemm>
void check_gemm(int line, int count, Gemm gemm) {
  const In *a = filled<In>(5), *b = filled<In>(7);
  const Out* before = filled<Out>(11);
  for (int ops = 0; ops < 4; ++ops) {
    Out* c = filled<Out>(11);
    const auto status = gemm(cublasOperation_t(ops & 1), cublasOperation_t(ops >> 1), a, b, c);
    check_equal(status, CUBLAS_STATUS_SUCCESS, "the status", line);
    CHECK_OK(cudaDeviceSynchronize());
    int wrong = 0;
    for (int e = 0; e < kBatch * kStride; ++e) {
      const int item = e / kStride, j = e % kStride / kLd, i = e % kLd;
      double wanted = double(before[e]);
      if (item < count && i < kM && j < kN)
        wanted = 2 * sum(a + item * kStride, b + item * kStride, i, j, ops & 1, ops >> 1) - wanted;
      wrong += double(c[e]) != double(Out(wanted));
    }
    check_equal(wrong, 0, "the number of wrong elements", line);
  }
}

template <typename T>
T** items(T* first) {
  T** list = managed<T*>(kBatch);
  for (int i = 0; i < kBatch; ++i) list[i] = first + i * kStride;
  return list;
}

#define GEMM(In, Out, Scale, count, name, ...)                                            \
  check_gemm<In, Out>(__LINE__, count, [](auto op_a, auto op_b, auto a, auto b, auto c) { \
    const Scale two = 2, minus = -1;                                                      \
    return name(handle, op_a, op_b, kM, kN, kK, &two, __VA_ARGS__);                       \
  })

void gemms() {
  using bf16 = __nv_bfloat16;
  constexpr auto kAlgo = CUBLAS_GEMM_DEFAULT;
  GEMM(float, float, float, 1, cublasSgemm, a, kLd, b, kLd, &minus, c, kLd);
  GEMM(double, double, double, 1, cublasDgemm_64, a, kLd, b, kLd, &minus, c, kLd);
  GEMM(half, half, half, 1, cublasHgemm, a, kLd, b, kLd, &minus, c, kLd);
  GEMM(half, float, float, 1, cublasSgemmEx, a, CUDA_R_16F, kLd, b, CUDA_R_16F, kLd, &minus, c,
       CUDA_R_32F, kLd);
  GEMM(int8_t, int, int, 1, cublasGemmEx, a, CUDA_R_8I, kLd, b, CUDA_R_8I, kLd, &minus, c,
       CUDA_R_32I, kLd, CUBLAS_COMPUTE_32I, kAlgo);
  GEMM(float, float, float, kBatch, cublasSgemmStridedBatched, a, kLd, kStride, b, kLd, kStride,
       &minus, c, kLd, kStride, kBatch);
  GEMM(double, double, double, kBatch, cublasDgemmBatched, items(a), kLd, items(b), kLd, &minus,
       items(c), kLd, kBatch);
  GEMM(bf16, bf16, float, kBatch, cublasGemmStridedBatchedEx, a, CUDA_R_16BF, kLd, kStride, b,
       CUDA_R_16BF, kLd, kStride, &minus, c, CUDA_R_16BF, kLd, kStride, kBatch, CUBLAS_COMPUTE_32F,
       kAlgo);
  GEMM(half, half, half, kBatch, cublasGemmBatchedEx_64, (const void**)items(a), CUDA_R_16F, kLd,
       (const void**)items(b), CUDA_R_16F, kLd, &minus, (void**)items(c), CUDA_R_16F, kLd, kBatch,
       CUBLAS_COMPUTE_16F, kAlgo);
}

void scales_and_modes() {
  constexpr auto kNo = CUBLAS_OP_N;
  float* x = managed<float>(4);
  const float one = 1, zero = 0;
  const auto square = [&](const float* alpha, const float* beta, int k = 1, int ld = 1) {
    const auto status = cublasSgemm(handle, kNo, kNo, 1, 1, k, alpha, x, ld, x, 1, beta, x + 1, 1);
    CHECK_OK(cudaDeviceSynchronize());
    return status == CUBLAS_STATUS_SUCCESS ? x[1] : -float(status);
  };
  x[0] = 3, x[1] = NAN, x[2] = 2;
  CHECK_EQ(square(&one, &zero), 9);
  CHECK_EQ(square(&one, x + 2, 0), 18);
  CHECK_EQ(square(&one, &zero, 1, 0), -CUBLAS_STATUS_INVALID_VALUE);
  CHECK_BLAS(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE));
  CHECK_EQ(square(x + 2, x + 3), 18);
  CHECK_BLAS(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST));
  x[0] = 1 + 0x1p-12F;
  CHECK_EQ(square(&one, &zero), x[0] * x[0]);
  cublasMath_t mode;
  CHECK_BLAS(cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH));
  CHECK_BLAS(cublasGetMathMode(handle, &mode));
  CHECK_EQ(mode, CUBLAS_TF32_TENSOR_OP_MATH);
  CHECK_EQ(square(&one, &zero), 1);
  CHECK_BLAS(cublasSetMathMode(handle, CUBLAS_DEFAULT_MATH));
  int major = 0;
  CHECK_BLAS(cublasGetProperty(MAJOR_VERSION, &major));
  CHECK_EQ(major, CUBLAS_VER_MAJOR);
}

void vectors() {
  const float values[] = {1, 2, 3, 4, 5, 6}, one = 1, zero = 0;
  float *a = managed<float>(6), *y = managed<float>(3), got[2];
  CHECK_BLAS(cublasSetMatrix(3, 2, sizeof(float), values, 3, a, 3));
  // The vector is (5, 3, 1).
  CHECK_BLAS(cublasSgemv(handle, CUBLAS_OP_T, 3, 2, &one, a, 3, a, -2, &zero, y, 2));
  CHECK_BLAS(cublasGetVector(2, sizeof(float), y, 2, got, 1));
  CHECK_EQ(got[0], 14);
  CHECK_EQ(got[1], 41);
  CHECK_BLAS(cublasSdot(handle, 3, a, 1, a + 1, 2, got));
  CHECK_EQ(got[0], 28);
  CHECK_BLAS(
      cublasDotEx(handle, 0, a, CUDA_R_32F, 1, a, CUDA_R_32F, 1, got, CUDA_R_32F, CUDA_R_32F));
  CHECK_EQ(got[0], 0);
  const auto* z = reinterpret_cast<cuComplex*>(a);
  cuComplex dot;
  CHECK_BLAS(cublasCdotc(handle, 1, z, 1, z + 1, 1, &dot));
  CHECK_EQ(dot.x * 100 + dot.y, 11 * 100 - 2);
  CHECK_BLAS(cublasCdotu(handle, 1, z, 1, z + 1, 1, &dot));
  CHECK_EQ(dot.x * 100 + dot.y, -5 * 100 + 10);
}

#define SET(kind, descriptor, attribute, value)                                           \
  {                                                                                       \
    const auto copy = value;                                                              \
    CHECK_BLAS(cublasLt##kind##SetAttribute(descriptor, attribute, &copy, sizeof(copy))); \
  }

cublasLtMatrixLayout_t layout(int rows, int columns, cublasLtOrder_t order = CUBLASLT_ORDER_COL) {
  cublasLtMatrixLayout_t made;
  CHECK_BLAS(cublasLtMatrixLayoutCreate(&made, CUDA_R_32F, rows, columns, kLd));
  SET(MatrixLayout, made, CUBLASLT_MATRIX_LAYOUT_ORDER, order);
  SET(MatrixLayout, made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, kBatch);
  SET(MatrixLayout, made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t{kStride});
  return made;
}

void matmul(cublasLtHandle_t lt, cublasLtEpilogue_t epilogue) {
  const float *a = filled<float>(5), *b = filled<float>(7), *c = filled<float>(11);
  const float *bias = filled<float>(1, kM), alpha = 0.125, beta = -1;
  float* d = managed<float>(kBatch * kStride);
  cublasLtMatmulDescOpaque_t operation;
  CHECK_BLAS(cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  SET(MatmulDesc, &operation, CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  SET(MatmulDesc, &operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
  SET(MatmulDesc, &operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  SET(MatmulDesc, &operation, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, CUDA_R_32F);
  const auto a_layout = layout(kK, kM), b_layout = layout(kK, kN, CUBLASLT_ORDER_ROW);
  const auto d_layout = layout(kM, kN);
  cublasLtMatmulPreference_t preference;
  CHECK_BLAS(cublasLtMatmulPreferenceCreate(&preference));
  SET(MatmulPreference, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, size_t{0});
  SET(MatmulPreference, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 4U);
  cublasLtMatmulHeuristicResult_t found[2] = {{{}, 7, CUBLAS_STATUS_ALLOC_FAILED}, {{{7}}}};
  int count = 0;
  CHECK_BLAS(cublasLtMatmulAlgoGetHeuristic(lt, &operation, a_layout, b_layout, d_layout, d_layout,
                                            preference, 1, found, &count));
  CHECK_EQ(count + found[0].workspaceSize + found[0].state, 1);
  CHECK_EQ(found[1].algo.data[0], 7);
  const auto run = [&](cublasLtMatrixLayout_t of_a) {
    return cublasLtMatmul(lt, &operation, &alpha, a, of_a, b, b_layout, &beta, c, d_layout, d,
                          d_layout, &found[0].algo, nullptr, 0, nullptr);
  };
  CHECK_EQ(run(d_layout), CUBLAS_STATUS_INVALID_VALUE);
  CHECK_BLAS(run(a_layout));
  CHECK_OK(cudaDeviceSynchronize());
  int wrong = 0;
  for (int e = 0; e < kBatch * kM * kN; ++e) {
    const int start = e / (kM * kN) * kStride, i = e % kM, j = e / kM % kN;
    double x = alpha * sum(a + start, b + start, i, j, true, true) - at(c + start, i, j);
    if (epilogue & CUBLASLT_EPILOGUE_BIAS) x += bias[i];
    if (epilogue & CUBLASLT_EPILOGUE_RELU) x = std::fmax(x, 0);
    if (epilogue & CUBLASLT_EPILOGUE_GELU)
      x /= 1 + std::exp(-1.5957691 * (x + 0.044715 * x * x * x));
    wrong += !(std::fabs(at(d + start, i, j) - x) < 1e-5);
  }
  CHECK_EQ(wrong, 0);
  uint64_t columns = 0;
  size_t bytes = 0;
  CHECK_BLAS(cublasLtMatrixLayoutGetAttribute(d_layout, CUBLASLT_MATRIX_LAYOUT_COLS, &columns,
                                              sizeof columns, &bytes));
  CHECK_EQ(columns * 100 + bytes, kN * 100 + 8);
  CHECK_BLAS(cublasLtMatrixLayoutDestroy(d_layout));
  CHECK_BLAS(cublasLtMatmulPreferenceDestroy(preference));
}

int main() {
  cublasLtHandle_t lt;
  CHECK_BLAS(cublasCreate(&handle));
  CHECK_BLAS(cublasLtCreate(&lt));
  gemms();
  scales_and_modes();
  vectors();
  for (const auto epilogue : {CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_BIAS,
                              CUBLASLT_EPILOGUE_RELU_BIAS, CUBLASLT_EPILOGUE_GELU})
    matmul(lt, epilogue);
  CHECK_BLAS(cublasLtDestroy(lt));
  CHECK_BLAS(cublasDestroy(handle));
  return failures == 0 ? 0 : 1;
}
