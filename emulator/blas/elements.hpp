// The types of element that a product reads and writes.
#pragma once

#include <complex>
#include <cstring>

#include "emulator/instructions/numbers.hpp"

namespace kernfuzz::emulator::blas {

/// cudaDataType.
enum class DataType : int {  // NOLINT(performance-enum-size): the size is CUDA's.
  fp32 = 0,
  fp64 = 1,
  fp16 = 2,
  int8 = 3,
  complex64 = 4,
  complex128 = 5,
  int32 = 10,
  bf16 = 14
};

/// It holds an element of any type exactly.
using Number = std::complex<double>;

/// 0 for a type that is not supported.
constexpr int64_t bytes_of(DataType type) {
  switch (type) {
    case DataType::int8:
      return 1;
    case DataType::fp16:
    case DataType::bf16:
      return 2;
    case DataType::fp32:
    case DataType::int32:
      return 4;
    case DataType::fp64:
    case DataType::complex64:
      return 8;
    case DataType::complex128:
      return 16;
  }
  return 0;
}

constexpr bool is_complex(DataType type) {
  return type == DataType::complex64 || type == DataType::complex128;
}

template <typename T>
T load_as(const void* address) {
  T value;
  std::memcpy(static_cast<void*>(&value), address, sizeof value);
  return value;
}

template <typename T>
void store_as(void* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

[[gnu::always_inline]] inline Number load(const void* address, DataType type) {
  switch (type) {
    case DataType::int8:
      return load_as<int8_t>(address);
    case DataType::int32:
      return load_as<int32_t>(address);
    case DataType::fp16:
      return Fp16::widen(load_as<uint16_t>(address));
    case DataType::bf16:
      return Bf16::widen(load_as<uint16_t>(address));
    case DataType::fp32:
      return load_as<float>(address);
    case DataType::fp64:
      return load_as<double>(address);
    case DataType::complex64:
      return load_as<std::complex<float>>(address);
    case DataType::complex128:
      break;
  }
  return load_as<Number>(address);
}

inline void store(void* address, DataType type, Number value) {
  const auto single = static_cast<float>(value.real());
  switch (type) {
    case DataType::int8:
      return store_as(address, static_cast<int8_t>(std::llrint(value.real())));
    case DataType::int32:
      return store_as(address, static_cast<int32_t>(std::llrint(value.real())));
    case DataType::fp16:
      return store_as(address, static_cast<uint16_t>(Fp16::narrow(single)));
    case DataType::bf16:
      return store_as(address, static_cast<uint16_t>(Bf16::narrow(single)));
    case DataType::fp32:
      return store_as(address, canonical(single));
    case DataType::fp64:
      return store_as(address, value.real());
    case DataType::complex64:
      return store_as(address, std::complex<float>(value));
    case DataType::complex128:
      return store_as(address, value);
  }
}

}  // namespace kernfuzz::emulator::blas
