// cuBLAS's helpers that copy a matrix or a vector between the host and the device.
#include "emulator/blas/call.hpp"

namespace kernfuzz::emulator::blas {
namespace {

struct Transfer {
  int64_t rows;
  int64_t columns;
  int64_t element_bytes;
  const void* from;
  int64_t from_leading;
  void* to;
  int64_t to_leading;
};

Status run_transfer(const char* caller, bool to_device, const Transfer& transfer) {
  const auto [rows, columns, size, from, from_leading, to, to_leading] = transfer;
  if (rows < 0 || columns < 0 || std::min({size, from_leading, to_leading}) <= 0)
    return Status::invalid_value;
  if (rows == 0 || columns == 0) return Status::success;
  const void* on_device = to_device ? to : from;
  const size_t extent = ((columns - 1) * (to_device ? to_leading : from_leading) + rows) * size;
  return call([&, copy = transfer] {
    Device& device = runtime().device;
    if (device.check_access(on_device, extent, 1, caller, to_device)) {
      for (int64_t j = 0; j < copy.columns; ++j) {
        const int64_t offset = j * copy.element_bytes;
        device.copy(static_cast<char*>(copy.to) + offset * copy.to_leading,
                    static_cast<const char*>(copy.from) + offset * copy.from_leading,
                    copy.rows * copy.element_bytes, caller);
      }
    }
    return synchronize() == Error::success ? Status::success : Status::mapping_error;
  });
}

}  // namespace

// The Async forms take a stream as a last argument, which is not needed.
// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define KFEMU_TRANSFERS(verb, to_device, Int, wide)                                              \
  KFEMU_ENTRY Status cublas##verb##Matrix##wide(Int rows, Int columns, Int size,                 \
      const void* from, Int from_leading, void* to, Int to_leading) {                            \
    return run_transfer("cublas" #verb "Matrix", to_device,                                      \
        {rows, columns, size, from, from_leading, to, to_leading});                              \
  }                                                                                              \
  KFEMU_ENTRY Status cublas##verb##Vector##wide(Int n, Int size, const void* from,               \
      Int from_step, void* to, Int to_step) {                                                    \
    return run_transfer("cublas" #verb "Vector", to_device,                                      \
        {1, n, size, from, from_step, to, to_step});                                             \
  }                                                                                              \
  KFEMU_ALIAS(cublas##verb##MatrixAsync##wide, cublas##verb##Matrix##wide);                      \
  KFEMU_ALIAS(cublas##verb##VectorAsync##wide, cublas##verb##Vector##wide);
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

KFEMU_TRANSFERS(Set, true, int, )
KFEMU_TRANSFERS(Get, false, int, )
KFEMU_TRANSFERS(Set, true, int64_t, _64)
KFEMU_TRANSFERS(Get, false, int64_t, _64)

}  // namespace kernfuzz::emulator::blas
