// A product under the checks that a kernel gets: bounds, alignment and uninitialised data.
#pragma once

#include "emulator/blas/product.hpp"
#include "emulator/device.hpp"

namespace kernfuzz::emulator::blas {

/// Thrown once the device has stopped, to leave the call.
struct DeviceStopped {};

/// alpha and beta, as the caller passes them.
struct Scales {
  const void* alpha = nullptr;
  const void* beta = nullptr;
  DataType type = DataType::fp32;
  bool on_device = false;
};

/// Computes `product` with these scales, and reports `caller` as computed on the host.
/// With `result_on_host`, D is the caller's own memory and is not checked.
void run_product(const char* caller, Product product, const Scales& scales,
                 bool result_on_host = false);

/// The matrices of a batch: `stride` elements apart, or listed in an array in device memory.
struct Batched {
  const void* data = nullptr;
  int64_t stride = 0;
  bool is_pointer_array = false;
};

const void* batch_item(const char* caller, const Batched& batched, DataType type, int64_t index);

}  // namespace kernfuzz::emulator::blas
