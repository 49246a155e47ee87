// Copies and memsets. Each is done at once; only cudaMemcpy and its kin report a kernel's fault.
#include "emulator/runtime/memory.hpp"
#include "emulator/runtime/registry.hpp"

namespace kernfuzz::emulator {

namespace {

bool can_reach(const void* address, bool on_device) {
  return address != nullptr && (!on_device || runtime().device.is_device_memory(address));
}

Error fill_rows(void* to, int value, Rows rows, const char* caller) {
  if (rows.width == 0 || rows.count == 0) return Error::success;
  if (rows.width > rows.to_pitch) return Error::invalid_value;
  Device& device = runtime().device;
  if (device.stopped()) return Error::success;
  for (size_t row = 0; row < rows.count; ++row) {
    char* first = static_cast<char*>(to) + row * rows.to_pitch;
    if (!can_reach(first, true) ||
        device.fill(first, static_cast<uint8_t>(value), rows.width, caller) != Outcome::done)
      return Error::invalid_value;
  }
  return Error::success;
}

/// Copies to the symbol from `from` if that is given, and else from the symbol to `to`.
Error copy_symbol(const void* symbol, size_t offset, void* to, const void* from, size_t bytes,
                  Direction direction, const char* caller) {
  const std::span<std::byte> variable = find_variable(symbol);
  if (variable.empty()) return Error::invalid_symbol;
  if (offset > variable.size() || bytes > variable.size() - offset) return Error::invalid_value;
  const Direction wrong = from != nullptr ? Direction::device_to_host : Direction::host_to_device;
  if (direction == wrong || direction == Direction::host_to_host)
    return Error::invalid_memcpy_direction;
  std::byte* place = variable.data() + offset;
  return copy_rows(from != nullptr ? place : to, from != nullptr ? from : place, {bytes},
                   Direction::inferred, caller);
}

}  // namespace

Error copy_rows(void* to, const void* from, Rows rows, Direction direction, const char* caller) {
  using enum Direction;
  if (direction < host_to_host || direction > inferred) return Error::invalid_memcpy_direction;
  if (rows.width == 0 || rows.count == 0) return Error::success;
  if (rows.width > rows.to_pitch || rows.width > rows.from_pitch) return Error::invalid_pitch_value;
  if (!can_reach(to, direction == host_to_device || direction == device_to_device) ||
      !can_reach(from, direction == device_to_host || direction == device_to_device))
    return Error::invalid_value;
  Device& device = runtime().device;
  if (device.stopped()) return Error::success;
  const bool to_device = device.is_device_memory(to);
  const bool from_device = device.is_device_memory(from);
  for (size_t row = 0; row < rows.count; ++row) {
    char* row_to = static_cast<char*>(to) + row * rows.to_pitch;
    const char* row_from = static_cast<const char*>(from) + row * rows.from_pitch;
    // A row that starts past the end would pass for host memory.
    if (!can_reach(row_to, to_device) || !can_reach(row_from, from_device)) {
      device.stop(Fault{FaultKind::out_of_bounds, "row " + std::to_string(row) + " of " + caller +
                                                      " starts past the end of device memory"});
      return Error::invalid_value;
    }
    if (device.copy(row_to, row_from, rows.width, caller) != Outcome::done)
      return Error::invalid_value;
    if (from_device && type_of_memory(row_to) != MemoryType::device)
      runtime().journal.note_copy_to_host(device, row_from, rows.width);
  }
  return Error::success;
}

KFEMU_ENTRY Error cudaMemcpy(void* to, const void* from, size_t bytes, Direction direction) {
  return after_waiting([&] { return copy_rows(to, from, {bytes}, direction, "cudaMemcpy"); });
}
KFEMU_ALIAS(cudaMemcpy_ptds, cudaMemcpy);

KFEMU_ENTRY Error cudaMemcpyAsync(void* to, const void* from, size_t bytes, Direction direction,
                                  void* /*stream*/) {
  return entry([&] { return copy_rows(to, from, {bytes}, direction, "cudaMemcpyAsync"); });
}
KFEMU_ALIAS(cudaMemcpyAsync_ptsz, cudaMemcpyAsync);

KFEMU_ENTRY Error cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                               size_t width, size_t height, Direction direction) {
  const Rows rows{width, height, to_pitch, from_pitch};
  return after_waiting([&] { return copy_rows(to, from, rows, direction, "cudaMemcpy2D"); });
}
KFEMU_ALIAS(cudaMemcpy2D_ptds, cudaMemcpy2D);

KFEMU_ENTRY Error cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                                    size_t width, size_t height, Direction direction,
                                    void* /*stream*/) {
  const Rows rows{width, height, to_pitch, from_pitch};
  return entry([&] { return copy_rows(to, from, rows, direction, "cudaMemcpy2DAsync"); });
}
KFEMU_ALIAS(cudaMemcpy2DAsync_ptsz, cudaMemcpy2DAsync);

KFEMU_ENTRY Error cudaMemset(void* to, int value, size_t bytes) {
  return entry([&] { return fill_rows(to, value, {bytes}, "cudaMemset"); });
}
KFEMU_ALIAS(cudaMemset_ptds, cudaMemset);

KFEMU_ENTRY Error cudaMemsetAsync(void* to, int value, size_t bytes, void* /*stream*/) {
  return entry([&] { return fill_rows(to, value, {bytes}, "cudaMemsetAsync"); });
}
KFEMU_ALIAS(cudaMemsetAsync_ptsz, cudaMemsetAsync);

KFEMU_ENTRY Error cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return entry([&] { return fill_rows(to, value, {width, height, pitch}, "cudaMemset2D"); });
}
KFEMU_ALIAS(cudaMemset2D_ptds, cudaMemset2D);
KFEMU_ALIAS(cudaMemset2DAsync, cudaMemset2D);
KFEMU_ALIAS(cudaMemset2DAsync_ptsz, cudaMemset2D);

KFEMU_ENTRY Error cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes,
                                          size_t offset, Direction direction, void* /*stream*/) {
  return entry([&] {
    return copy_symbol(symbol, offset, nullptr, from, bytes, direction, "cudaMemcpyToSymbol");
  });
}
KFEMU_ALIAS(cudaMemcpyToSymbolAsync_ptsz, cudaMemcpyToSymbolAsync);

KFEMU_ENTRY Error cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes,
                                     size_t offset, Direction direction) {
  return after_waiting(
      [&] { return cudaMemcpyToSymbolAsync(symbol, from, bytes, offset, direction, nullptr); });
}
KFEMU_ALIAS(cudaMemcpyToSymbol_ptds, cudaMemcpyToSymbol);

KFEMU_ENTRY Error cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes,
                                            size_t offset, Direction direction, void* /*stream*/) {
  return entry([&] {
    return copy_symbol(symbol, offset, to, nullptr, bytes, direction, "cudaMemcpyFromSymbol");
  });
}
KFEMU_ALIAS(cudaMemcpyFromSymbolAsync_ptsz, cudaMemcpyFromSymbolAsync);

KFEMU_ENTRY Error cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset,
                                       Direction direction) {
  return after_waiting(
      [&] { return cudaMemcpyFromSymbolAsync(to, symbol, bytes, offset, direction, nullptr); });
}
KFEMU_ALIAS(cudaMemcpyFromSymbol_ptds, cudaMemcpyFromSymbol);

KFEMU_ENTRY Error cudaGetSymbolAddress(void** address, const void* symbol) {
  return entry([&] {
    const std::span<std::byte> variable = find_variable(symbol);
    return variable.empty() ? Error::invalid_symbol : give(address, variable.data());
  });
}

KFEMU_ENTRY Error cudaGetSymbolSize(size_t* bytes, const void* symbol) {
  return entry([&] {
    const std::span<std::byte> variable = find_variable(symbol);
    return variable.empty() ? Error::invalid_symbol : give(bytes, variable.size());
  });
}

}  // namespace kernfuzz::emulator
