#include "kernels/cuda/tensor_map.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace kernfuzz::cuda {
namespace {

// The runtime finds it, so that the plugin loads where there is no driver to link.
decltype(cuTensorMapEncodeTiled)* find_encoder() {
  constexpr const char* kName = "cuTensorMapEncodeTiled";
  void* function = nullptr;
#if CUDART_VERSION >= 13000
  cudaGetDriverEntryPointByVersion(kName, &function, 12000, cudaEnableDefault, nullptr);
#else
  cudaGetDriverEntryPoint(kName, &function, cudaEnableDefault, nullptr);
#endif
  if (function == nullptr) throw std::runtime_error(std::string("the driver has no ") + kName);
  return reinterpret_cast<decltype(cuTensorMapEncodeTiled)*>(function);
}

}  // namespace

CUtensorMap tensor_map(const Heads& tensor, const std::array<int, 4>& sizes, uint32_t tokens) {
  std::array<cuuint64_t, 4> extents{};
  std::ranges::copy(sizes, extents.begin());
  const cuuint64_t row = extents[0] * sizeof(uint16_t);
  const std::array<cuuint64_t, 3> strides{row, row * extents[1], row * extents[1] * extents[2]};
  const std::array<cuuint32_t, 4> box{64, tokens, 1, 1};
  const std::array<cuuint32_t, 4> steps{1, 1, 1, 1};
  CUtensorMap map{};
  const CUresult result =
      find_encoder()(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, extents.size(), tensor.data,
                     extents.data(), strides.data(), box.data(), steps.data(),
                     CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                     CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS)
    throw std::runtime_error("the driver refused a tensor map: error " + std::to_string(result));
  return map;
}

}  // namespace kernfuzz::cuda
