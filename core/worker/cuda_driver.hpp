// The few calls of the CUDA driver that the worker makes. They are looked up when it runs, so it
// builds without CUDA. A plugin's runtime shares the primary context with them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace kernfuzz {

using DeviceAddress = uint64_t;

// As cuda.h lays them out: CUmemLocation, CUmemAllocationProp and CUmemAccessDesc.
struct MemoryLocation {
  int type = 1;  ///< A device.
  int id = 0;
};
struct AllocationProperties {
  int type = 1;  ///< Pinned.
  int handle_types = 0;
  MemoryLocation location;
  void* windows_metadata = nullptr;
  std::array<uint8_t, 8> flags{};
};
struct MemoryAccess {
  MemoryLocation location;
  int flags = 3;  ///< Read and write.
};

struct DriverError : std::runtime_error {
  DriverError(int result, const std::string& message) : runtime_error(message), code(result) {}
  int code;  ///< A CUresult.
};

/// "CUDA_ERROR_ILLEGAL_ADDRESS (an illegal memory access was encountered)"
std::string driver_error_text(int code);
/// Throws std::runtime_error if there is no driver, or it lacks the symbol.
void* driver_symbol(const char* name);

/// Calling it throws DriverError unless it succeeds.
template <typename... Parameters>
class DriverCall {
 public:
  explicit DriverCall(const char* name)
      : name_(name), function_(reinterpret_cast<int (*)(Parameters...)>(driver_symbol(name))) {}

  int unchecked(Parameters... arguments) const { return function_(arguments...); }
  void operator()(Parameters... arguments) const {
    if (const int code = function_(arguments...); code != 0)
      throw DriverError(code, std::string(name_) + " gave " + driver_error_text(code));
  }

 private:
  const char* name_;
  int (*function_)(Parameters...);
};

struct CudaDriver {
  DriverCall<unsigned> init{"cuInit"};
  DriverCall<int*, int> get_device{"cuDeviceGet"};
  DriverCall<char*, int, int> get_name{"cuDeviceGetName"};
  DriverCall<int*, int, int> get_attribute{"cuDeviceGetAttribute"};
  DriverCall<void**, int> retain_context{"cuDevicePrimaryCtxRetain"};
  DriverCall<void*> set_context{"cuCtxSetCurrent"};
  DriverCall<> synchronize{"cuCtxSynchronize"};

  DriverCall<DeviceAddress*, size_t> allocate{"cuMemAlloc_v2"};
  DriverCall<DeviceAddress> free{"cuMemFree_v2"};
  DriverCall<DeviceAddress, const void*, size_t> to_device{"cuMemcpyHtoD_v2"};
  DriverCall<void*, DeviceAddress, size_t> to_host{"cuMemcpyDtoH_v2"};
  DriverCall<DeviceAddress, uint16_t, size_t> fill_words{"cuMemsetD16_v2"};

  DriverCall<size_t*, const AllocationProperties*, int> granularity{
      "cuMemGetAllocationGranularity"};
  DriverCall<DeviceAddress*, size_t, size_t, DeviceAddress, uint64_t> reserve{
      "cuMemAddressReserve"};
  DriverCall<DeviceAddress, size_t> unreserve{"cuMemAddressFree"};
  DriverCall<uint64_t*, size_t, const AllocationProperties*, uint64_t> create{"cuMemCreate"};
  DriverCall<uint64_t> release{"cuMemRelease"};
  DriverCall<DeviceAddress, size_t, size_t, uint64_t, uint64_t> map{"cuMemMap"};
  DriverCall<DeviceAddress, size_t> unmap{"cuMemUnmap"};
  DriverCall<DeviceAddress, size_t, const MemoryAccess*, size_t> set_access{"cuMemSetAccess"};

  DriverCall<void**, unsigned> create_event{"cuEventCreate"};
  DriverCall<void*, void*> record_event{"cuEventRecord"};
  DriverCall<float*, void*, void*> milliseconds_between{"cuEventElapsedTime"};
};

/// The first GPU that CUDA_VISIBLE_DEVICES leaves. Its constructor throws std::runtime_error if
/// there is none.
struct Gpu {
  Gpu();

  CudaDriver driver;
  int device = 0;
  std::string name;
  std::string arch;  ///< "sm_90"
  bool has_virtual_memory = false;
};

}  // namespace kernfuzz
