// The combinations of types that a matrix product takes.
#include "emulator/blas/call.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator::blas {
namespace {

struct Combination {
  ComputeType compute;
  DataType factors;
  DataType result;
  DataType scale;
};

constexpr std::array kCombinations = [] {
  using enum DataType;
  return std::array{Combination{ComputeType::fp16, fp16, fp16, fp16},
                    Combination{ComputeType::int32, int8, int32, int32},
                    Combination{ComputeType::fp32, fp16, fp16, fp32},
                    Combination{ComputeType::fp32, bf16, bf16, fp32},
                    Combination{ComputeType::fp32, fp16, fp32, fp32},
                    Combination{ComputeType::fp32, bf16, fp32, fp32},
                    Combination{ComputeType::fp32, int8, fp32, fp32},
                    Combination{ComputeType::fp32, fp32, fp32, fp32},
                    Combination{ComputeType::fp32, complex64, complex64, complex64},
                    Combination{ComputeType::fp64, fp64, fp64, fp64},
                    Combination{ComputeType::fp64, complex128, complex128, complex128}};
}();

ComputeType plain(ComputeType compute) {
  using enum ComputeType;
  switch (compute) {
    case fp16_pedantic:
      return fp16;
    case int32_pedantic:
      return int32;
    case fp64_pedantic:
    case fp64_emulated:
      return fp64;
    case fp32_pedantic:
    case fp32_fast_fp16:
    case fp32_fast_bf16:
    case fp32_fast_tf32:
    case fp32_emulated:
      return fp32;
    default:
      return compute;
  }
}

Rounding rounding_of(ComputeType compute) {
  if (compute == ComputeType::fp32_fast_fp16) return Rounding::fp16;
  if (compute == ComputeType::fp32_fast_bf16) return Rounding::bf16;
  return compute == ComputeType::fp32_fast_tf32 ? Rounding::tf32 : Rounding::none;
}

}  // namespace

Precision precision_of(const char* caller, ComputeType compute, DataType a, DataType b,
                       DataType result) {
  for (const Combination& known : kCombinations) {
    if (known.compute == plain(compute) && known.factors == a && a == b && known.result == result)
      return {known.scale, a == DataType::fp32 ? rounding_of(compute) : Rounding::none};
  }
  throw Unsupported(text(caller, " with the cudaDataType values ", static_cast<int>(a), " and ",
                         static_cast<int>(b), " in, ", static_cast<int>(result),
                         " out, and the cublasComputeType_t ", static_cast<int>(compute)));
}

}  // namespace kernfuzz::emulator::blas
