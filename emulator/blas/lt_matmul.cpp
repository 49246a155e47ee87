// cublasLtMatmul, and the search for an algorithm, which always finds the same one.
#include "emulator/blas/lt_descriptors.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator::blas {

/// cublasLtMatmulHeuristicResult_t.
struct Heuristic {
  Algorithm algorithm;
  size_t workspace_bytes = 0;
  Status state = Status::success;
  float waves = 1;
  std::array<int, 4> reserved{};
};

namespace {

constexpr const char* kMatmul = "cublasLtMatmul";
// The bits of cublasLtEpilogue_t.
constexpr uint32_t kNoEpilogue = 1;
constexpr uint32_t kRelu = 2;
constexpr uint32_t kBias = 4;
constexpr uint32_t kGelu = 32;

std::optional<Matrix> view_of(const Layout* layout, Operation operation) {
  if (layout == nullptr || !is_valid(operation)) return {};
  if (layout->order != 0 && layout->order != 1)
    throw Unsupported(text(kMatmul, " with the cublasLtOrder_t ", layout->order));
  const bool by_rows = layout->order == 1;
  if (layout->rows < 0 || layout->columns < 0) return {};
  // A leading dimension of 0 repeats one line, as PyTorch does to broadcast a bias as C.
  if (layout->leading != 0 && layout->leading < (by_rows ? layout->columns : layout->rows))
    return {};
  return applied(operation, {nullptr, layout->type, layout->rows, layout->columns,
                             by_rows ? layout->leading : 1, by_rows ? 1 : layout->leading});
}

void add_epilogue(const MatmulDescriptor& matmul, Product& product) {
  const uint32_t activation = matmul.epilogue & ~kBias;
  if (activation != 0 && activation != kRelu && activation != kGelu && activation != kNoEpilogue)
    throw Unsupported(text(kMatmul, " with the cublasLtEpilogue_t ", matmul.epilogue));
  if (activation == kRelu) product.activation = Activation::relu;
  if (activation == kGelu) product.activation = Activation::gelu;
  if ((matmul.epilogue & kBias) == 0) return;
  const DataType type = matmul.bias_type < 0 ? product.d.type : DataType{matmul.bias_type};
  product.bias = Matrix{nullptr, type, product.d.rows};
}

/// The product without its addresses. Empty if the descriptors do not fit together.
std::optional<Product> describe(const MatmulDescriptor* matmul, const Layout* a_layout,
                                const Layout* b_layout, const Layout* c_layout,
                                const Layout* d_layout) {
  if (matmul == nullptr) return {};
  const auto a = view_of(a_layout, matmul->a_operation);
  const auto b = view_of(b_layout, matmul->b_operation);
  const auto c = view_of(c_layout, matmul->c_operation);
  const auto d = view_of(d_layout, Operation::none);
  if (!a || !b || !c || !d || a->columns != b->rows || a->rows != d->rows ||
      b->columns != d->columns || c->rows != d->rows || c->columns != d->columns)
    return {};
  for (const Layout* layout : {a_layout, b_layout, c_layout}) {
    if (layout->batch_count != d_layout->batch_count && layout->batch_count != 1) return {};
  }
  if (matmul->pointer_mode != 0 && matmul->pointer_mode != 1)
    throw Unsupported(text(kMatmul, " with the cublasLtPointerMode_t ", matmul->pointer_mode));
  Product product{*a, *b, *c, *d};
  product.rounding = precision_of(kMatmul, matmul->compute, a->type, b->type, d->type).rounding;
  add_epilogue(*matmul, product);
  for (const DataType type : {c->type, matmul->scale_type, product.bias.value_or(*d).type}) {
    if (bytes_of(type) == 0)
      throw Unsupported(text(kMatmul, " with the cudaDataType ", static_cast<int>(type)));
  }
  return product;
}

const void* item_of(const void* data, const Layout& layout, int64_t index) {
  if (data == nullptr) return nullptr;
  return batch_item(kMatmul, {data, layout.batch_stride, layout.batch_mode == 1}, layout.type,
                    layout.batch_count == 1 ? 0 : index);
}

}  // namespace

KFEMU_ENTRY Status cublasLtMatmul(Context* handle, const MatmulDescriptor* matmul,
                                  const void* alpha, const void* a, const Layout* a_layout,
                                  const void* b, const Layout* b_layout, const void* beta,
                                  const void* c, const Layout* c_layout, void* d,
                                  const Layout* d_layout, const Algorithm* /*algorithm*/,
                                  void* /*workspace*/, size_t /*bytes*/, void* /*stream*/) {
  return call(handle, [&] {
    if (c == nullptr && c_layout == nullptr) c_layout = d_layout;
    auto product = describe(matmul, a_layout, b_layout, c_layout, d_layout);
    if (!product || alpha == nullptr || beta == nullptr) return Status::invalid_value;
    if (product->bias && matmul->bias == nullptr) return Status::invalid_value;
    for (int64_t i = 0; i < d_layout->batch_count; ++i) {
      product->a.data = item_of(a, *a_layout, i);
      product->b.data = item_of(b, *b_layout, i);
      product->c.data = item_of(c, *c_layout, i);
      product->d.data = item_of(d, *d_layout, i);
      if (auto& bias = product->bias)
        bias->data = batch_item(kMatmul, {matmul->bias, matmul->bias_stride}, bias->type, i);
      run_product(kMatmul, *product, {alpha, beta, matmul->scale_type, matmul->pointer_mode == 1});
    }
    return Status::success;
  });
}

KFEMU_ENTRY Status cublasLtMatmulAlgoGetHeuristic(Context* handle, const MatmulDescriptor* matmul,
                                                  const Layout* a, const Layout* b, const Layout* c,
                                                  const Layout* d, const Preference* /*preference*/,
                                                  int wanted, Heuristic* results, int* count) {
  return call(handle, [&] {
    if (wanted <= 0 || results == nullptr || !describe(matmul, a, b, c, d))
      return Status::invalid_value;
    results[0] = {};
    return answer(count, 1);
  });
}

KFEMU_ENTRY Status cublasLtMatmulAlgoCheck(Context* handle, const MatmulDescriptor* matmul,
                                           const Layout* a, const Layout* b, const Layout* c,
                                           const Layout* d, const Algorithm* /*algorithm*/,
                                           Heuristic* result) {
  return call(handle, [&] {
    if (result == nullptr || !describe(matmul, a, b, c, d)) return Status::invalid_value;
    return answer(result, {.algorithm = result->algorithm});
  });
}

KFEMU_ENTRY Status cublasLtMatmulAlgoGetIds(Context* handle, ComputeType /*compute*/,
                                            DataType /*scale*/, DataType /*a*/, DataType /*b*/,
                                            DataType /*c*/, DataType /*d*/, int wanted, int* ids,
                                            int* count) {
  return call(handle, [&] {
    if (wanted <= 0 || ids == nullptr) return Status::invalid_value;
    ids[0] = 0;
    return answer(count, 1);
  });
}

KFEMU_ENTRY Status cublasLtMatmulAlgoInit(Context* handle, ComputeType /*compute*/,
                                          DataType /*scale*/, DataType /*a*/, DataType /*b*/,
                                          DataType /*c*/, DataType /*d*/, uint32_t id,
                                          Algorithm* algorithm) {
  return call(handle, [&] { return answer(algorithm, {.settings = {id, 0, 1}}); });
}

}  // namespace kernfuzz::emulator::blas
