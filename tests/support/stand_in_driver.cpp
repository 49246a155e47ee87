// A libcuda.so.1 over the emulator, so that the worker's GPU code runs with no GPU. As on hardware,
// a kernel may touch all that is mapped, and nothing else.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <map>

#include "core/worker/cuda_driver.hpp"
#include "emulator/api.h"

static_assert(sizeof(kernfuzz::AllocationProperties) == sizeof(CUmemAllocationProp));
static_assert(sizeof(kernfuzz::MemoryAccess) == sizeof(CUmemAccessDesc));

namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kGranule = size_t{2} << 20U;

std::map<CUdeviceptr, size_t> mapped;
pid_t owner = 0;

void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

CUresult state() {
  if (getpid() != owner) return CUDA_ERROR_NOT_INITIALIZED;  // as after a fork
  return static_cast<CUresult>(cudaDeviceSynchronize());
}

CUresult tell_emulator() {
  if (const CUresult error = state(); error != CUDA_SUCCESS) return error;
  const kfemu_options options{.fuse = 1, .warp_budget = UINT64_MAX / 2, .scope = ""};
  kfemu_begin(&options);
  for (const auto [first, bytes] : mapped)
    kfemu_add_memory(pointer(first), bytes, "device memory", 1, KFEMU_INPUT);
  return CUDA_SUCCESS;
}

CUresult check_range(CUdeviceptr first, size_t bytes) {
  const auto above = mapped.upper_bound(first);
  const bool inside = above != mapped.begin() &&
                      first + bytes <= std::prev(above)->first + std::prev(above)->second;
  return inside ? state() : CUDA_ERROR_INVALID_VALUE;
}

CUresult unless(bool holds) { return holds ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }

}  // namespace

CUresult cuInit(unsigned) {
  owner = getpid();
  return CUDA_SUCCESS;
}
// A static runtime finds nothing here, as with a driver that is too old for it.
CUresult cuGetProcAddress(const char*, void** function, int, cuuint64_t,
                          CUdriverProcAddressQueryResult*) {
  *function = nullptr;
  return CUDA_ERROR_NOT_FOUND;
}
CUresult cuGetErrorName(CUresult error, const char** text) {
  *text = cudaGetErrorName(static_cast<cudaError_t>(error));
  return CUDA_SUCCESS;
}
CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = cudaGetErrorString(static_cast<cudaError_t>(error));
  return CUDA_SUCCESS;
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return unless((*device = ordinal) == 0); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::strncpy(name, "stand-in GPU", size);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR              ? 8
           : which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR            ? 0
           : which == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED ? 1
                                                                              : -1;
  return unless(*value >= 0);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  *context = reinterpret_cast<CUcontext>(&owner);
  return CUDA_SUCCESS;
}
CUresult cuCtxSetCurrent(CUcontext context) { return unless(context != nullptr); }
CUresult cuCtxSynchronize() { return state(); }

CUresult cuMemGetAllocationGranularity(size_t* granule, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  *granule = kGranule;
  return CUDA_SUCCESS;
}
CUresult cuMemAddressReserve(CUdeviceptr* first, size_t bytes, size_t, CUdeviceptr,
                             unsigned long long) {
  void* pages = mmap(nullptr, bytes + kGranule, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  *first = (reinterpret_cast<CUdeviceptr>(pages) + kGranule - 1) / kGranule * kGranule;
  return unless(pages != MAP_FAILED && bytes % kGranule == 0);
}
CUresult cuMemAddressFree(CUdeviceptr first, size_t bytes) {
  return unless(munmap(pointer(first), bytes) == 0);
}
CUresult cuMemCreate(CUmemGenericAllocationHandle* memory, size_t bytes,
                     const CUmemAllocationProp* properties, unsigned long long) {
  *memory = bytes;
  if (bytes > size_t{1} << 30U) return CUDA_ERROR_OUT_OF_MEMORY;
  return unless(bytes % kGranule == 0 && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
                properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
}
CUresult cuMemRelease(CUmemGenericAllocationHandle) { return CUDA_SUCCESS; }
CUresult cuMemMap(CUdeviceptr first, size_t bytes, size_t, CUmemGenericAllocationHandle memory,
                  unsigned long long) {
  return unless(first % kGranule == 0 && bytes == memory && mapped.emplace(first, bytes).second);
}
CUresult cuMemSetAccess(CUdeviceptr, size_t, const CUmemAccessDesc* access, size_t) {
  return access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? tell_emulator() : unless(false);
}
CUresult cuMemUnmap(CUdeviceptr first, size_t) {
  return mapped.erase(first) == 1 ? tell_emulator() : unless(false);
}
CUresult cuMemAlloc(CUdeviceptr* first, size_t bytes) {
  *first = reinterpret_cast<CUdeviceptr>(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
  mapped[*first] = bytes;
  return tell_emulator();
}
CUresult cuMemFree(CUdeviceptr first) {
  std::free(pointer(first));
  return cuMemUnmap(first, 0);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  const CUresult error = check_range(to, bytes);
  if (error == CUDA_SUCCESS) std::memcpy(pointer(to), from, bytes);
  return error;
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  const CUresult error = check_range(from, bytes);
  if (error == CUDA_SUCCESS) std::memcpy(to, pointer(from), bytes);
  return error;
}
CUresult cuMemsetD16(CUdeviceptr first, unsigned short word, size_t count) {
  const CUresult error = check_range(first, 2 * count);
  if (error == CUDA_SUCCESS) std::fill_n(static_cast<uint16_t*>(pointer(first)), count, word);
  return error;
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  *event = reinterpret_cast<CUevent>(new Clock::time_point);
  return CUDA_SUCCESS;
}
CUresult cuEventRecord(CUevent event, CUstream) {
  *reinterpret_cast<Clock::time_point*>(event) = Clock::now();
  return state();
}
// The worker asks for the name that every driver has.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent stop) {
  const auto time = [](CUevent event) { return *reinterpret_cast<Clock::time_point*>(event); };
  *milliseconds = std::chrono::duration<float, std::milli>(time(stop) - time(start)).count();
  return CUDA_SUCCESS;
}
