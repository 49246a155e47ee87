// Launchers compare and print the names and texts of errors, so they are CUDA's own.
#include <algorithm>

#include "emulator/runtime/runtime.hpp"

namespace kernfuzz::emulator {
namespace {

struct ErrorText {
  int code;
  const char* runtime_name;
  const char* driver_name;  ///< Null if the driver has no such error.
  const char* text;
};

constexpr auto kErrorTexts = std::to_array<ErrorText>({
    {0, "cudaSuccess", "CUDA_SUCCESS", "no error"},
    {1, "cudaErrorInvalidValue", "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {2, "cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {3, "cudaErrorInitializationError", "CUDA_ERROR_NOT_INITIALIZED", "initialization error"},
    {9, "cudaErrorInvalidConfiguration", nullptr, "invalid configuration argument"},
    {12, "cudaErrorInvalidPitchValue", nullptr, "invalid pitch argument"},
    {13, "cudaErrorInvalidSymbol", nullptr, "invalid device symbol"},
    {21, "cudaErrorInvalidMemcpyDirection", nullptr, "invalid copy direction for memcpy"},
    {52, "cudaErrorMissingConfiguration", nullptr, "__global__ function call is not configured"},
    {98, "cudaErrorInvalidDeviceFunction", nullptr, "invalid device function"},
    {100, "cudaErrorNoDevice", "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
    {101, "cudaErrorInvalidDevice", "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
    {200, "cudaErrorInvalidKernelImage", "CUDA_ERROR_INVALID_IMAGE",
     "device kernel image is invalid"},
    {201, "cudaErrorDeviceUninitialized", "CUDA_ERROR_INVALID_CONTEXT", "invalid device context"},
    {215, "cudaErrorUnsupportedLimit", "CUDA_ERROR_UNSUPPORTED_LIMIT",
     "limit is not supported on this architecture"},
    {301, "cudaErrorFileNotFound", "CUDA_ERROR_FILE_NOT_FOUND", "file not found"},
    {400, "cudaErrorInvalidResourceHandle", "CUDA_ERROR_INVALID_HANDLE", "invalid resource handle"},
    {500, "cudaErrorSymbolNotFound", "CUDA_ERROR_NOT_FOUND", "named symbol not found"},
    {600, "cudaErrorNotReady", "CUDA_ERROR_NOT_READY", "device not ready"},
    {700, "cudaErrorIllegalAddress", "CUDA_ERROR_ILLEGAL_ADDRESS",
     "an illegal memory access was encountered"},
    {701, "cudaErrorLaunchOutOfResources", "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES",
     "too many resources requested for launch"},
    {702, "cudaErrorLaunchTimeout", "CUDA_ERROR_LAUNCH_TIMEOUT",
     "the launch timed out and was terminated"},
    {710, "cudaErrorAssert", "CUDA_ERROR_ASSERT", "device-side assert triggered"},
    {712, "cudaErrorHostMemoryAlreadyRegistered", "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED",
     "part or all of the requested memory range is already mapped"},
    {713, "cudaErrorHostMemoryNotRegistered", "CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED",
     "pointer does not correspond to a registered memory region"},
    {716, "cudaErrorMisalignedAddress", "CUDA_ERROR_MISALIGNED_ADDRESS", "misaligned address"},
    {719, "cudaErrorLaunchFailure", "CUDA_ERROR_LAUNCH_FAILED", "unspecified launch failure"},
    {720, "cudaErrorCooperativeLaunchTooLarge", "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE",
     "too many blocks in cooperative launch"},
    {801, "cudaErrorNotSupported", "CUDA_ERROR_NOT_SUPPORTED", "operation not supported"},
    {999, "cudaErrorUnknown", "CUDA_ERROR_UNKNOWN", "unknown error"},
});

ErrorText text_of(Error error) {
  const auto* found = std::ranges::find(kErrorTexts, static_cast<int>(error), &ErrorText::code);
  if (found != kErrorTexts.end()) return *found;
  return {0, "unrecognized error code", nullptr, "unrecognized error code"};
}

Error give_driver_text(const char** result, Error error, const char* ErrorText::* part) {
  const ErrorText known = text_of(error);
  if (known.driver_name != nullptr) return give(result, known.*part);
  give(result, nullptr);
  return Error::invalid_value;
}

}  // namespace

KFEMU_ENTRY const char* cudaGetErrorName(Error error) { return text_of(error).runtime_name; }

KFEMU_ENTRY const char* cudaGetErrorString(Error error) { return text_of(error).text; }

/// Nothing is ever logged, since the report has all that a log would.
KFEMU_ENTRY Error cudaLogsRegisterCallback(void* callback, void* /*data*/, void** handle) {
  give(handle, callback);
  return callback == nullptr ? Error::invalid_value : Error::success;
}

KFEMU_ENTRY Error cudaLogsUnregisterCallback(void* handle) {
  return handle == nullptr ? Error::invalid_value : Error::success;
}

KFEMU_ENTRY Error cuGetErrorName(Error error, const char** name) {
  return give_driver_text(name, error, &ErrorText::driver_name);
}

KFEMU_ENTRY Error cuGetErrorString(Error error, const char** text) {
  return give_driver_text(text, error, &ErrorText::text);
}

}  // namespace kernfuzz::emulator
