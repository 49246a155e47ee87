#include "core/cases/fill.hpp"

#include <utility>

#include "core/base/vectorised.hpp"

namespace kernfuzz {

uint64_t hash_text(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : text) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

Tensor bell_tensor(uint64_t seed, DType dtype, Shape shape, double scale) {
  Tensor tensor = filled(dtype, std::move(shape), 0);
  vectorised([=, values = std::span(tensor.values), format = format_of(dtype)](auto /*bytes*/) {
#pragma omp simd
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = saturate(format, scale * bell(split_mix(seed, i)));
  });
  return tensor;
}

Tensor fixed_fill(std::string_view name, DType dtype, Shape shape) {
  if (dtype != DType::boolean) return bell_tensor(hash_text(name), dtype, std::move(shape), 1);
  Tensor tensor = bell_tensor(hash_text(name), DType::fp32, std::move(shape), 1);
  tensor.dtype = dtype;
  for (float& value : tensor.values) value = value >= 0 ? 1 : 0;
  return tensor;
}

}  // namespace kernfuzz
