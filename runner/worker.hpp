#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "cases/outputs.hpp"
#include "runner/arena.hpp"
#include "runner/compile_log.hpp"
#include "runner/device.hpp"
#include "runner/process.hpp"

namespace kernfuzz {

/// A target did not build or load, so nothing can be tested.
struct TargetError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct TargetEntry {
  std::string name;
  std::string declaration;           ///< JSON.
  std::optional<DeviceInfo> device;  ///< Empty for a target that knows only the CPU.
};

/// What compute-sanitizer exits with if it has found an error.
inline constexpr int kSanitizerStatus = 86;

/// How the calls of one target are made and heard.
struct CallOptions {
  DeviceKind device = DeviceKind::cpu;
  bool fuse = true;  ///< See emulator/api.h, for the next too.
  bool hopper_sums = false;
  std::shared_ptr<EmulationLog> log;
  std::string sanitizer;  ///< The tool of the compute-sanitizer that the worker runs under, if any.
  std::shared_ptr<CompileLog> compiled;
  bool is_large = false;  ///< A kernel may rightly need more memory for it than the limit.
};

/// A target that cannot run here.
struct Absence {
  std::string name;
  std::string reason;
};

/// The harness's side of one long-lived worker. It starts the process when first needed, and again
/// after a crash or hang. Its functions throw TargetError if that fails.
class Worker {
 public:
  /// `command` starts a process that speaks the worker protocol.
  explicit Worker(std::vector<std::string> command) : command_(std::move(command)) {}

  const std::vector<TargetEntry>& targets();
  /// Known once `targets` has been called.
  const std::vector<Absence>& absent() const { return absent_; }
  /// `called` comes from `Domain::as_called`.
  Reply run(const std::string& target, const Case& called, const std::vector<OutputSpec>& outputs,
            MemorySetup setup, Seconds timeout, const CallOptions& options);
  /// As above, on the device that the worker has chosen.
  Reply run(const std::string& target, const Case& called, const std::vector<OutputSpec>& outputs,
            MemorySetup setup, Seconds timeout);
  /// Of the last call; null unless the plugin is instrumented.
  const Trace* trace() const { return arena_.trace(); }
  /// The next call finds the plugin as it was just after loading.
  void restart();

 private:
  void start();
  void read_hello(const std::string& frame);
  Mishap hung(Seconds timeout);
  Mishap lost();
  void shed_leaks();
  std::optional<Mishap> hear_sanitizer(const std::string& tool);

  std::vector<std::string> command_;
  Arena arena_;
  std::unique_ptr<Process> process_;
  std::vector<TargetEntry> targets_;
  std::vector<Absence> absent_;
  bool resets_ = false;  ///< The process can do that by itself.
  bool aborts_ = false;  ///< On SIGABRT it prints where it is, and may live on.
  bool leaked_ = false;  ///< It was found too large after the last call.
};

}  // namespace kernfuzz
