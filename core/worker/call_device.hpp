// In the worker: where the tensors of a call lie, and what is done before and after it.
#pragma once

#include <kernfuzz/abi.h>

#include <cstdlib>
#include <functional>
#include <memory>
#include <span>

#include "core/base/json_reader.hpp"
#include "core/cases/tensor.hpp"
#include "core/runner/process.hpp"

namespace kernfuzz {

inline constexpr size_t kScratchAlignment = 256;

/// A slot of a request.
struct SharedTensor {
  std::string name;
  Shape shape;
  Shape strides;
  int element_bytes;         ///< 1 if elements share a byte.
  std::span<char> elements;  ///< From the first to just past the last.
  std::span<char> pages;
  bool sparse;  ///< Its gaps are too large to copy.
  bool is_output;
  bool is_overwritten = false;  ///< An input that is an output too. It is placed only once.
};

/// It serves one call at a time: `begin`, `place` for each tensor, `start`, the kernel, `end`.
class CallDevice {
 public:
  CallDevice() = default;
  CallDevice(const CallDevice&) = delete;
  CallDevice& operator=(const CallDevice&) = delete;
  virtual ~CallDevice() = default;

  virtual DLDevice id() const = 0;
  /// As the hello gives it.
  virtual Json description() const = 0;

  virtual void begin(const Json& request) = 0;
  /// Returns where the kernel finds the first element.
  virtual void* place(const SharedTensor& tensor) = 0;
  /// False if the kernel cannot be run; `end` says why.
  virtual bool start() = 0;
  /// Null if there is too little memory.
  virtual void* scratch(size_t bytes) = 0;
  /// Makes the bytes of a tensor readable, and hands them to `use`. That is not the kernel's time.
  virtual void read(const DLTensor& tensor, size_t bytes,
                    const std::function<void(const char*)>& use) = 0;
  /// Leaves the results in the arena, and adds to the reply. A status that it sets outranks the
  /// plugin's.
  virtual void end(Json& reply) = 0;
  /// In place of `end`, if the plugin is ending the process. True if the device knows why.
  virtual bool explain_exit(Json& /*reply*/) { return false; }
};

/// The CPU.
class HostDevice : public CallDevice {
 public:
  DLDevice id() const override { return {kDLCPU, 0}; }
  Json description() const override;
  void begin(const Json& request) override;
  void* place(const SharedTensor& tensor) override { return tensor.elements.data(); }
  bool start() override;
  void* scratch(size_t bytes) override;
  void read(const DLTensor& tensor, size_t bytes,
            const std::function<void(const char*)>& use) override;
  void end(Json& reply) override;

 private:
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };
  /// A block, and then some more poison that shows an overrun.
  struct Scratch {
    std::unique_ptr<void, Free> block;
    std::span<const uint16_t> canary;
  };

  uint16_t poison_ = 0;
  std::vector<Scratch> scratch_;
  Clock::time_point started_;  ///< Moved on by the time that callbacks take.
};

/// Loads the stand-in CUDA runtime, to which a plugin that is loaded later binds. Throws
/// std::runtime_error if it is not there.
std::unique_ptr<CallDevice> emulated_device();
/// Why the plugin's CUDA calls would not reach the emulator; empty if they do.
std::string emulation_obstacle(void* plugin);

/// Throws std::runtime_error with the reason if there is no GPU. `exact` gives each tensor an
/// allocation of its own size, for compute-sanitizer, in place of guards and canaries.
std::unique_ptr<CallDevice> gpu_device(bool exact);
/// Says whose CUDA runtime is asked for launch errors.
void watch_runtime_of(void* plugin);

}  // namespace kernfuzz
