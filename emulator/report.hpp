// What the emulated device has to say about a call.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace kernfuzz::emulator {

using Dim3 = std::array<uint32_t, 3>;

enum class FaultKind : uint8_t {
  out_of_bounds,
  misaligned,
  race,
  barrier_divergence,
  invalid_launch,
  endless_loop,
  trap,
  uninitialised
};
inline constexpr std::array<std::string_view, 8> kFaultKindNames{
    "out_of_bounds",  "misaligned",   "race", "barrier_divergence",
    "invalid_launch", "endless_loop", "trap", "uninitialised"};

/// The `memory` of an access through a host pointer.
inline constexpr const char* kHostMemory = "host memory";

/// Something that the kernel, or the code that launched it, did wrong.
struct Fault {
  FaultKind kind = FaultKind::trap;
  std::string message;  ///< "it read 16 bytes, 1 element past the end of x"
  std::string memory;   ///< The name of the tensor or variable that it concerns, if any.
  std::string kernel;   ///< Demangled, without its parameters.
  std::string file;     ///< Empty without line information, and for a fault of the host's.
  int line = 0;
  std::optional<Dim3> block;
  std::optional<Dim3> thread;
  /// If `line` is in a helper: the kernel's own line that led there.
  std::string kernel_file;
  int kernel_line = 0;
  bool is_assertion = false;  ///< The trap is a failed `assert`, which has its own error code.
};

/// Something that the emulator does not support. It is never the kernel's fault.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Counts {
  uint64_t launches = 0;
  uint64_t warp_instructions = 0;
  uint64_t global_accesses = 0;  ///< By warps, as the next.
  uint64_t shared_accesses = 0;
  uint32_t launch_hash = 0;  ///< Of which kernels were launched, and with what size of block.
  uint64_t fused = 0;  ///< Pairs of a mul and an add that were fused, in the kernels launched.
};

struct FileLines {
  std::string file;
  std::vector<int> code;  ///< Lines that a loaded kernel has instructions for.
  std::vector<int> reached;
};

struct KernelEntry {
  std::string symbol;
  std::string name;              ///< As in `Fault`.
  std::vector<FileLines> lines;  ///< Only their `code`.
};

/// The user's own kernels in a module.
struct ModuleEntry {
  bool used = false;  ///< One of its kernels has been launched in this scope.
  std::vector<KernelEntry> kernels;
  std::string specialisation;  ///< What its PTX calls itself, if anything: see api.h.
};

struct Report {
  std::optional<Fault> fault;  ///< The first that is not a race.
  /// For each kernel and variable, the first whose value can reach global memory, an address or a
  /// branch. A race does not stop the device.
  std::vector<Fault> races;
  /// The first for each other kernel and variable that raced.
  std::vector<Fault> harmless_races;
  /// Where data that nothing had written was read, if something computed from it lies in an output.
  /// Tracking is coarse (x & 0 counts): only a poison that changes the output proves it.
  std::optional<Fault> uninitialised;
  std::string unsupported;  ///< The first `Unsupported`.
  Counts counts;
  std::vector<std::string> on_host;  ///< The library calls that the host computed, each once.
  /// Set by `Device::end` if the host computed something and no kernel was launched: why the
  /// call's results say nothing about a GPU.
  std::string host_only;
  std::vector<FileLines> lines;       ///< Those not yet reported in this scope.
  std::vector<ModuleEntry> modules;   ///< Likewise, as the next.
  std::vector<std::string> launched;  ///< Symbols.
  int arch = 0;                       ///< Of the last kernel launched: 80 for sm_80.
};

}  // namespace kernfuzz::emulator
