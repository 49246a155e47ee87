// The emulated device: all that the stand-in runtime, the C API and the tests see of the executor.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "emulator/device_model.hpp"
#include "emulator/report.hpp"

namespace kernfuzz::emulator {

struct Options {
  uint16_t poison = 0x7fd3;
  bool fuse = true;
  uint64_t warp_budget = 100'000'000;
  bool limits_call = true;  ///< A call that has used many budgets is too long to emulate.
  std::string scope;
  std::span<uint8_t> counters;
  void (*heartbeat)() = nullptr;
};

/// As in api.h.
enum class Role : uint8_t { input, output, scratch, unknown };

struct Launch {
  Dim3 grid{1, 1, 1};
  Dim3 block{1, 1, 1};
  uint32_t shared_bytes = 0;  ///< Dynamic.
  /// What cudaFuncAttributeMaxDynamicSharedMemorySize was set to, if it was.
  std::optional<uint32_t> max_shared_bytes;
  bool cooperative = false;
  std::optional<Dim3> cluster;  ///< In blocks. Without it, the kernel's own is taken.
  bool allows_large_clusters = false;

  Dim3 cluster_sizes() const { return cluster.value_or(Dim3{1, 1, 1}); }
};

struct KernelInfo {
  std::vector<uint32_t> parameter_bytes;
  std::vector<uint32_t> parameter_offsets;
  uint32_t static_shared_bytes = 0;
  uint32_t local_bytes = 0;
  uint32_t max_threads = 0;  ///< In a block.
  int arch = 0;
  std::optional<Dim3> required_cluster;
};

struct TaintedData {
  Fault read;  ///< Of the uninitialised data.
  /// Most of it holds NaN or the poison. Tracking is coarse, so only then is the taint certain.
  bool is_poisoned = false;
};

enum class Outcome : uint8_t {
  done,
  rejected,  ///< The launch was invalid. The report has it, and the device goes on.
  stopped    ///< By a fault or something unsupported, now or earlier. It lasts until `begin`.
};

/// Shadow memory holds one of these for each byte: 0 for data, kNeverWritten, or else the number of
/// the read of uninitialised data that the byte was computed from. Such a byte is tainted.
using Origin = uint8_t;
inline constexpr Origin kNeverWritten = 255;

inline bool is_tainted(Origin origin) { return origin != 0 && origin != kNeverWritten; }

/// Launches finish before they return. It is for one thread at a time.
class Device {
 public:
  Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const DeviceModel& model() const;
  /// `model` is one of kDeviceModels.
  void set_model(const DeviceModel& model);

  /// Forgets the last call's added memory, report and stop. Modules and allocations stay.
  void begin(Options options);
  Report end();
  /// The report so far, without `uninitialised` and `lines`.
  const Report& report() const;
  bool stopped() const;
  /// For the runtime's own findings. Each stops the device.
  void stop(Fault fault);
  void stop(const Unsupported& error);
  /// Makes room in the report for the next fault, if this one has not stopped the device.
  void forget_rejected_launch();

  /// Returns the module's number. Throws Unsupported if it cannot be parsed. A function is parsed
  /// when it is first needed.
  int load(std::string ptx);
  /// Adds its kernels to the report, though none of them has been launched.
  void list_idle(int module);
  /// Empty if the module has no such kernel.
  std::optional<KernelInfo> kernel(int module, std::string_view name);
  /// Their symbols, in order.
  std::vector<std::string> kernels(int module) const;
  /// A `.global` or `.const` variable; empty if there is none.
  std::span<std::byte> variable(int module, std::string_view name);
  /// `arguments[i]` points to parameter i.
  Outcome launch(int module, std::string_view name, Launch launch, void* const* arguments);

  /// Device addresses are the host's own.
  void add_memory(void* first, size_t bytes, std::string name, int element_bytes, Role role);
  /// Poisoned, and aligned to 256 bytes; null if there is too little memory.
  void* allocate(size_t bytes, std::string name);
  /// False if `allocate` did not return this.
  bool release(void* first);
  bool is_device_memory(const void* address) const;
  /// The allocation or added memory that holds the address; empty if there is none.
  std::span<std::byte> range_of(const void* address) const;
  /// What reports call the allocation that holds the address.
  void name_allocation(const void* address, std::string name, int element_bytes);
  /// As in api.h, as the next.
  void note_output(const void* first, size_t bytes, std::string name);
  void note_host_write(const void* first, size_t bytes, int element_bytes);
  /// Whether any of this range was computed from uninitialised data.
  std::optional<TaintedData> taint_in(const void* first, size_t bytes) const;
  /// Either side may be host memory. A range that starts in device memory and leaves it stops the
  /// device with an out_of_bounds fault that names `caller`.
  Outcome copy(void* to, const void* from, size_t bytes, std::string_view caller);
  Outcome fill(void* to, uint8_t value, size_t bytes, std::string_view caller);

  // For work that the host does in place of a library's kernels.
  const Options& options() const;
  void note_on_host(std::string_view name);
  /// Whether a kernel could make this access. If not, the device stops with a fault that names
  /// `caller`.
  bool check_access(const void* first, size_t bytes, size_t alignment, std::string_view caller,
                    bool writes);
  /// What `caller` picks up by reading a checked range.
  Origin taint_of(const void* first, size_t bytes, std::string_view caller);
  /// Records that a checked range has been written.
  void set_taint(const void* first, size_t bytes, Origin taint);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kernfuzz::emulator
