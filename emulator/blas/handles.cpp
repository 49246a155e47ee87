// Handles and their settings, versions, and the texts of statuses.
#include <dlfcn.h>

#include <memory>

#include "emulator/blas/call.hpp"

namespace kernfuzz::emulator::blas {
namespace {

constexpr uintptr_t kWorkspaceAlignment = 256;

std::map<const Context*, std::unique_ptr<Context>>& contexts() {
  // Never destroyed: programs destroy their handles while the process exits.
  static auto* const all = new std::map<const Context*, std::unique_ptr<Context>>;
  return *all;
}

Status set_switch(int& setting, int value) {
  return value == 0 || value == 1 ? answer(&setting, value) : Status::invalid_value;
}

/// Major, minor and patch. The major one is that of the real library that the program has loaded.
std::array<int, 3> version() {
  void* library = dlopen("libcublasLt.so.12", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return {13, 0, 0};
  dlclose(library);
  return {12, 9, 0};
}

struct StatusText {
  int code;
  const char* name;
  const char* text;
};

// Programs compare and print these, so they are cuBLAS's own.
constexpr std::array kStatusTexts{
    StatusText{0, "CUBLAS_STATUS_SUCCESS", "success"},
    StatusText{1, "CUBLAS_STATUS_NOT_INITIALIZED", "the library was not initialized"},
    StatusText{3, "CUBLAS_STATUS_ALLOC_FAILED", "the resource allocation failed"},
    StatusText{7, "CUBLAS_STATUS_INVALID_VALUE",
               "an unsupported value or parameter was passed to the function"},
    StatusText{8, "CUBLAS_STATUS_ARCH_MISMATCH",
               "the function requires an architectural feature absent from the device"},
    StatusText{11, "CUBLAS_STATUS_MAPPING_ERROR", "an access to GPU memory space failed"},
    StatusText{13, "CUBLAS_STATUS_EXECUTION_FAILED", "the function failed to launch on the GPU"},
    StatusText{14, "CUBLAS_STATUS_INTERNAL_ERROR", "an internal operation failed"},
    StatusText{15, "CUBLAS_STATUS_NOT_SUPPORTED", "the requested functionality is not supported"},
    StatusText{16, "CUBLAS_STATUS_LICENSE_ERROR", "the license check failed"}};

StatusText text_of(Status status) {
  const auto* found = std::ranges::find(kStatusTexts, static_cast<int>(status), &StatusText::code);
  return found != kStatusTexts.end() ? *found
                                     : StatusText{0, "unrecognized status", "unrecognized status"};
}

}  // namespace

bool is_live(const Context* context) { return contexts().contains(context); }

KFEMU_ENTRY Status cublasCreate_v2(Context** handle) {
  return call([&] {
    if (handle == nullptr) return Status::invalid_value;
    auto context = std::make_unique<Context>();
    *handle = context.get();
    contexts()[*handle] = std::move(context);
    return Status::success;
  });
}
KFEMU_ALIAS(cublasLtCreate, cublasCreate_v2);

KFEMU_ENTRY Status cublasDestroy_v2(Context* handle) {
  return call(
      [&] { return contexts().erase(handle) == 1 ? Status::success : Status::not_initialized; });
}
KFEMU_ALIAS(cublasLtDestroy, cublasDestroy_v2);

KFEMU_ENTRY Status cublasSetStream_v2(Context* handle, void* stream) {
  return call(handle, [&] { return answer(&handle->stream, stream); });
}

KFEMU_ENTRY Status cublasGetStream_v2(Context* handle, void** stream) {
  return call(handle, [&] { return answer(stream, handle->stream); });
}

KFEMU_ENTRY Status cublasSetWorkspace_v2(Context* handle, void* workspace, size_t /*bytes*/) {
  const bool aligned = reinterpret_cast<uintptr_t>(workspace) % kWorkspaceAlignment == 0;
  return call(handle, [&] { return aligned ? Status::success : Status::invalid_value; });
}

KFEMU_ENTRY Status cublasSetPointerMode_v2(Context* handle, int mode) {
  return call(handle, [&] { return set_switch(handle->pointer_mode, mode); });
}

KFEMU_ENTRY Status cublasGetPointerMode_v2(Context* handle, int* mode) {
  return call(handle, [&] { return answer(mode, handle->pointer_mode); });
}

KFEMU_ENTRY Status cublasSetAtomicsMode(Context* handle, int mode) {
  return call(handle, [&] { return set_switch(handle->atomics_mode, mode); });
}

KFEMU_ENTRY Status cublasGetAtomicsMode(Context* handle, int* mode) {
  return call(handle, [&] { return answer(mode, handle->atomics_mode); });
}

KFEMU_ENTRY Status cublasSetMathMode(Context* handle, int mode) {
  return call(handle, [&] { return answer(&handle->math_mode, mode); });
}

KFEMU_ENTRY Status cublasGetMathMode(Context* handle, int* mode) {
  return call(handle, [&] { return answer(mode, handle->math_mode); });
}

KFEMU_ENTRY Status cublasSetSmCountTarget(Context* handle, int count) {
  return call(handle, [&] {
    return count < 0 ? Status::invalid_value : answer(&handle->multiprocessor_target, count);
  });
}

KFEMU_ENTRY Status cublasGetSmCountTarget(Context* handle, int* count) {
  return call(handle, [&] { return answer(count, handle->multiprocessor_target); });
}

KFEMU_ENTRY size_t cublasLtGetVersion() {
  const auto [major, minor, patch] = version();
  return major * 10000 + minor * 100 + patch;
}

KFEMU_ENTRY Status cublasGetVersion_v2(Context* /*handle*/, int* number) {
  return answer(number, static_cast<int>(cublasLtGetVersion()));
}

KFEMU_ENTRY size_t cublasGetCudartVersion() { return version()[0] * 1000 + version()[1] * 10; }
KFEMU_ALIAS(cublasLtGetCudartVersion, cublasGetCudartVersion);

KFEMU_ENTRY Status cublasGetProperty(unsigned property, int* value) {
  return property < 3 ? answer(value, version()[property]) : Status::invalid_value;
}
KFEMU_ALIAS(cublasLtGetProperty, cublasGetProperty);

KFEMU_ENTRY const char* cublasGetStatusName(Status status) { return text_of(status).name; }
KFEMU_ALIAS(cublasLtGetStatusName, cublasGetStatusName);

KFEMU_ENTRY const char* cublasGetStatusString(Status status) { return text_of(status).text; }
KFEMU_ALIAS(cublasLtGetStatusString, cublasGetStatusString);

}  // namespace kernfuzz::emulator::blas
