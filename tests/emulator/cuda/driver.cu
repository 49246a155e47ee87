// The driver API, through CUDA's own header. Its arguments are files that hold the kernel `scale`
// as PTX, a fatbin or a cubin.
#include <cuda.h>

#include <cstring>
#include <fstream>
#include <iterator>
#include <string>

#include "check.cuh"

#define CHECK_DRIVER(call) CHECK_EQ(call, CUDA_SUCCESS)

CUcontext start() {
  CUdevice device = -1;
  CUcontext context = nullptr, current = nullptr;
  int count = 0, major = 0, from_runtime = 0;
  char name[64] = "";
  CHECK_DRIVER(cuInit(0));
  CHECK_DRIVER(cuDeviceGetCount(&count));
  CHECK_EQ(cuDeviceGet(&device, count), CUDA_ERROR_INVALID_DEVICE);
  CHECK_DRIVER(cuDeviceGet(&device, 0));
  CHECK_DRIVER(cuDeviceGetName(name, 4, device));
  CHECK_EQ(std::strlen(name), 3);
  CHECK_DRIVER(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
  CHECK_OK(cudaDeviceGetAttribute(&from_runtime, cudaDevAttrComputeCapabilityMajor, 0));
  CHECK_EQ(major, from_runtime);
  CHECK_DRIVER(cuDevicePrimaryCtxRetain(&context, device));
  CHECK_DRIVER(cuCtxSetCurrent(nullptr));
  CHECK_DRIVER(cuCtxGetCurrent(&current));
  CHECK_EQ(current == nullptr, true);
  CHECK_DRIVER(cuCtxPushCurrent(context));
  CHECK_DRIVER(cuCtxPopCurrent(&current));
  CHECK_EQ(current == context, true);
  CHECK_DRIVER(cuCtxSetCurrent(context));
  return context;
}

void memory() {
  CUdeviceptr first = 0, second = 0, base = 0;
  size_t bytes = 0;
  unsigned type = 0;
  unsigned short host[4] = {};
  CHECK_EQ(cuMemAlloc(&first, 0), CUDA_ERROR_INVALID_VALUE);
  CHECK_OK(cudaGetLastError());  // The runtime does not hear of the driver's errors.
  CHECK_DRIVER(cuMemAlloc(&first, sizeof host));
  CHECK_DRIVER(cuMemAllocAsync(&second, sizeof host, nullptr));
  CHECK_DRIVER(cuMemsetD32(first, 0x00020001, 2));
  CHECK_DRIVER(cuMemsetD16Async(first + 6, 7, 1, nullptr));
  CHECK_DRIVER(cuMemcpyDtoD(second, first, sizeof host));
  CHECK_DRIVER(cuMemcpyDtoH(host, second, sizeof host));
  CHECK_EQ(1000 * host[0] + 100 * host[1] + 10 * host[2] + host[3], 1217);
  CHECK_DRIVER(cuMemGetAddressRange(&base, &bytes, first + 2));
  CHECK_EQ(base == first && bytes == sizeof host, true);
  CHECK_DRIVER(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, first));
  CHECK_EQ(type, CU_MEMORYTYPE_DEVICE);
  CHECK_EQ(cuPointerGetAttribute(&base, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CUdeviceptr(host)),
           CUDA_ERROR_INVALID_VALUE);
  CHECK_DRIVER(cuMemFreeAsync(second, nullptr));
  CHECK_DRIVER(cuMemFree(first));
}

/// Launches `scale` by each route. It multiplies *value by its factor, and adds `offset`.
void launches(CUfunction scale, CUdeviceptr offset) {
  int* value = managed<int>(1);
  *value = 1;
  char factor = 2;
  void* arguments[] = {&factor, &value};
  CUstream stream = nullptr;
  CUevent done = nullptr;
  CHECK_DRIVER(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  CHECK_DRIVER(cuEventCreate(&done, CU_EVENT_DEFAULT));
  CHECK_DRIVER(cuMemsetD32Async(offset, 1, 1, stream));
  CHECK_DRIVER(cuLaunchKernel(scale, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, stream, nullptr, 0};
  CHECK_DRIVER(cuLaunchKernelEx(&config, scale, arguments, nullptr));
  struct {
    char factor;
    int* value;
  } packed{3, value};
  size_t size = sizeof packed;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  CHECK_DRIVER(cuLaunchKernel(scale, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, extra));
  CHECK_DRIVER(cuEventRecord(done, stream));
  CHECK_DRIVER(cuEventSynchronize(done));
  CHECK_EQ(*value, ((1 * 2 + 1) * 2 + 1) * 3 + 1);

  int most = 0;
  CHECK_EQ(cuLaunchKernel(scale, 0, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr),
           CUDA_ERROR_INVALID_VALUE);
  CHECK_DRIVER(cuFuncSetAttribute(scale, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 65536));
  CHECK_DRIVER(cuFuncGetAttribute(&most, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, scale));
  CHECK_EQ(most, 65536);
  CHECK_DRIVER(cuEventDestroy(done));
  CHECK_DRIVER(cuStreamDestroy(stream));
}

void as_module(const char* path) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CUdeviceptr offset = 0;
  {
    std::ifstream file(path, std::ios::binary);
    std::string image(std::istreambuf_iterator<char>(file), {});
    CHECK_DRIVER(cuModuleLoadData(&module, image.c_str()));
    image.assign(image.size(), '\0');
  }
  CHECK_EQ(cuModuleGetFunction(&function, module, "missing"), CUDA_ERROR_NOT_FOUND);
  CHECK_DRIVER(cuModuleGetFunction(&function, module, "scale"));
  CHECK_DRIVER(cuModuleGetGlobal(&offset, nullptr, module, "offset"));
  launches(function, offset);
  CHECK_DRIVER(cuModuleUnload(module));
}

void as_library(const char* path) {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CUfunction function = nullptr;
  CUdeviceptr offset = 0;
  CHECK_DRIVER(cuLibraryLoadFromFile(&library, path, nullptr, nullptr, 0, nullptr, nullptr, 0));
  CHECK_DRIVER(cuLibraryGetKernel(&kernel, library, "scale"));
  CHECK_DRIVER(cuKernelGetFunction(&function, kernel));
  CHECK_DRIVER(cuLibraryGetGlobal(&offset, nullptr, library, "offset"));
  launches(function, offset);
  CHECK_DRIVER(cuLibraryUnload(library));
}

void entry_points() {
  void* function = nullptr;
  CUdriverProcAddressQueryResult status;
  CHECK_DRIVER(cuGetProcAddress("cuNoSuchCall", &function, 12000, 0, &status));
  CHECK_EQ(function == nullptr && status == CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND, true);
  cudaDriverEntryPointQueryResult found;
  CHECK_OK(cudaGetDriverEntryPointByVersion("cuMemAlloc", &function, 12000, 0, &found));
  CHECK_EQ(found, cudaDriverEntryPointSuccess);
  CUdeviceptr block = 0;
  CHECK_DRIVER(reinterpret_cast<decltype(&cuMemAlloc)>(function)(&block, 4));
  CHECK_OK(cudaFree(reinterpret_cast<void*>(block)));
}

int main(int count, char** arguments) {
  start();
  memory();
  entry_points();
  for (int i = 1; i < count; ++i) {
    as_module(arguments[i]);
    as_library(arguments[i]);
  }
  return failures;
}
