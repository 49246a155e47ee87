// Each tensor's pages are copied to the GPU and back, so the harness finds the harm done to them
// as it does on a CPU. They touch a guard at one end, and have a canary at the other.
#include <dlfcn.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/cases/case.hpp"
#include "core/worker/call_device.hpp"
#include "core/worker/cuda_errors.hpp"
#include "core/worker/gpu_memory.hpp"

namespace kernfuzz {
namespace {

constexpr size_t kCanaryBytes = size_t{1} << 15U;

/// Null for a plugin whose runtime is static, unless nvcc compiled its adapter.
int (*last_runtime_error)() = nullptr;
const char* (*runtime_error_string)(int) = nullptr;

int take_runtime_error() { return last_runtime_error != nullptr ? last_runtime_error() : 0; }

/// The runs of bytes that a tensor's elements fill, in order, as offsets in its pages.
std::vector<DeviceRange> runs_of(const SharedTensor& tensor) {
  std::vector<int64_t> positions;
  for_each_position(tensor.shape, tensor.strides,
                    [&](int64_t, int64_t position) { positions.push_back(position); });
  std::ranges::sort(positions);
  std::vector<DeviceRange> runs;
  for (const int64_t position : positions) {
    const size_t first =
        tensor.elements.data() - tensor.pages.data() + position * tensor.element_bytes;
    if (runs.empty() || first > runs.back().last) runs.push_back({first});
    runs.back().last = first + tensor.element_bytes;
  }
  return runs;
}

void* as_pointer(DeviceAddress address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void set_fault(Json& reply, std::string_view kind, const std::string& message) {
  reply["gpu"]["fault"] = {{"kind", kind}, {"message", message}};
}

class GpuDevice : public CallDevice {
 public:
  explicit GpuDevice(bool exact) : exact_(exact), memory_(gpu_, !exact) {}

  DLDevice id() const override { return {kDLCUDA, 0}; }
  Json description() const override {
    return {{"kind", "gpu"}, {"name", gpu_.name}, {"arch", gpu_.arch}};
  }

  void begin(const Json& request) override {
    request.at("poison").get_to(poison_);
    request.at("guard_after").get_to(guard_after_);
    leaves_unwritten_ = request.value("sanitizer", "") == "initcheck";
    copies_.clear();
    canaries_.clear();
    seconds_ = 0;
    attempt([&] {
      if (context_ != nullptr) return;
      driver().retain_context(&context_, gpu_.device);
      driver().set_context(context_);
      for (void*& event : events_) driver().create_event(&event, 0);
    });
  }

  void* place(const SharedTensor& tensor) override {
    DeviceAddress pages = 0;
    attempt([&] { pages = tensor.sparse ? place_sparse(tensor) : place_dense(tensor); });
    return as_pointer(pages + (tensor.elements.data() - tensor.pages.data()));
  }

  bool start() override {
    take_runtime_error();
    attempt([&] { start_clock(); });
    return !error_;
  }

  void* scratch(size_t bytes) override {
    DeviceAddress first = 0;
    off_the_clock([&] {
      const size_t even = (bytes + 1) / 2 * 2;
      first = memory_.take(even + canary_bytes()).first;
      if (even > 0 && !leaves_unwritten_) driver().fill_words(first, poison_, even / 2);
      add_canary("scratch", first + even, "past the end");
    });
    return as_pointer(first);
  }

  void read(const DLTensor& tensor, size_t bytes,
            const std::function<void(const char*)>& use) override {
    off_the_clock([&] {
      const char* first = static_cast<const char*>(tensor.data) + tensor.byte_offset;
      std::string copy(tensor.device.device_type == kDLCUDA ? bytes : 0, '\0');
      if (!copy.empty())
        driver().to_host(copy.data(), reinterpret_cast<DeviceAddress>(first), bytes);
      use(copy.empty() ? first : copy.data());
    });
  }

  void end(Json& reply) override {
    const int launch_error = take_runtime_error();
    attempt([&] {
      stop_clock();
      for (const Copy& copy : copies_)
        driver().to_host(copy.host.data(), copy.at, copy.host.size());
      check_canaries(reply);
      memory_.give_back();
    });
    reply["seconds"] = seconds_;
    if (blame_machine(launch_error, reply)) return;
    if (error_ && !add_sticky_fault(reply)) {
      reply.update({{"status", "unusable"}, {"message", error_->what()}, {"ends", true}});
    } else if (!error_ && launch_error != 0) {
      set_fault(reply, "invalid_launch",
                std::string("a launch or another CUDA call failed: ") +
                    runtime_error_string(launch_error));
    }
  }

  bool explain_exit(Json& reply) override {
    return blame_machine(take_runtime_error(), reply) || add_sticky_fault(reply);
  }

 private:
  struct Copy {
    std::span<char> host;
    DeviceAddress at;
  };
  struct Canary {
    std::string tensor;
    DeviceAddress at;
    const char* side;
  };

  const CudaDriver& driver() const { return gpu_.driver; }
  size_t canary_bytes() const { return exact_ ? 0 : kCanaryBytes; }

  /// Keeps the first error for `end`, since nothing may be thrown through a plugin's frames.
  void attempt(const std::function<void()>& work) {
    try {
      if (!error_) work();
    } catch (const DriverError& error) {
      error_ = error;
    }
  }

  // The default stream waits for every blocking one, so these events span the work on them all.
  void start_clock() {
    driver().synchronize();  // a stream that does not block could overtake a copy or the poison
    driver().record_event(events_[0], nullptr);
  }
  void stop_clock() {
    driver().record_event(events_[1], nullptr);
    driver().synchronize();
    float milliseconds = 0;
    driver().milliseconds_between(&milliseconds, events_[0], events_[1]);
    seconds_ += milliseconds / 1e3;
  }
  void off_the_clock(const std::function<void()>& work) {
    attempt([&] {
      stop_clock();
      work();
      start_clock();
    });
  }

  void upload(std::span<char> host, DeviceAddress at) {
    if (host.empty()) return;
    driver().to_device(at, host.data(), host.size());
    copies_.push_back({host, at});
  }

  void add_canary(const std::string& tensor, DeviceAddress at, const char* side) {
    if (exact_) return;
    driver().fill_words(at, poison_, kCanaryBytes / 2);
    canaries_.push_back({tensor, at, side});
  }

  /// Returns the address of the tensor's pages, as the next does.
  DeviceAddress place_dense(const SharedTensor& tensor) {
    const std::span<char> host =
        exact_ ? std::span(tensor.pages.data(), std::to_address(tensor.elements.end()))
               : tensor.pages;
    const DeviceRange block = memory_.take(host.size() + canary_bytes());
    const DeviceAddress at = guard_after_ && !exact_ ? block.last - host.size() : block.first;
    if (tensor.is_output && leaves_unwritten_) {
      if (!tensor.elements.empty())
        copies_.push_back({tensor.elements, at + (tensor.elements.data() - host.data())});
    } else {
      upload(host, at);
    }
    add_canary(tensor.name, guard_after_ ? at - kCanaryBytes : at + host.size(),
               guard_after_ ? "before the start" : "past the end");
    return at;
  }

  DeviceAddress place_sparse(const SharedTensor& tensor) {
    const std::vector<DeviceRange> runs = runs_of(tensor);
    const DeviceAddress at = memory_.take_sparse(tensor.pages.size(), runs);
    for (const DeviceRange& run : runs)
      upload(tensor.pages.subspan(run.first, run.size()), at + run.first);
    return at;
  }

  void check_canaries(Json& reply) {
    std::vector<uint16_t> words(kCanaryBytes / 2);
    for (const Canary& canary : canaries_) {
      driver().to_host(words.data(), canary.at, kCanaryBytes);
      if (std::ranges::all_of(words, [&](uint16_t word) { return word == poison_; })) continue;
      reply["gpu"]["overruns"].push_back(
          {{"kind", "out_of_bounds"},
           {"message", fmt::format("it wrote {} of {}", canary.side, canary.tensor)},
           {"memory", canary.tensor}});
    }
  }

  /// This comes first: a kernel that faults after an allocation has failed was given no memory.
  static bool blame_machine(int code, Json& reply) {
    if (!is_of_the_machine(code)) return false;
    reply.update({{"status", "unusable"},
                  {"message", std::string("CUDA says: ") + runtime_error_string(code)},
                  {"ends", true}});
    return true;
  }

  bool add_sticky_fault(Json& reply) const {
    const int code = driver().synchronize.unchecked();
    const std::string_view kind = kernel_fault_kind(code);
    if (kind.empty()) return false;
    set_fault(reply, kind, "the GPU stopped with " + driver_error_text(code));
    reply["ends"] = true;  // only a new process has a context that works
    return true;
  }

  bool exact_;
  Gpu gpu_;
  GpuMemory memory_;
  void* context_ = nullptr;
  std::array<void*, 2> events_{};
  std::optional<DriverError> error_;  ///< After one, this process serves no more.

  uint16_t poison_ = 0;
  bool guard_after_ = false;
  bool leaves_unwritten_ = false;  ///< To initcheck, poison would be data.
  std::vector<Copy> copies_;
  std::vector<Canary> canaries_;
  double seconds_ = 0;
};

}  // namespace

std::unique_ptr<CallDevice> gpu_device(bool exact) { return std::make_unique<GpuDevice>(exact); }

void watch_runtime_of(void* plugin) {
  // A static runtime is hidden in its plugin, and kernfuzz/target.hpp exports the second pair.
  for (const auto& [last, text] : {std::pair{"cudaGetLastError", "cudaGetErrorString"},
                                   {"kernfuzz_cuda_last_error", "kernfuzz_cuda_error_string"}}) {
    runtime_error_string = reinterpret_cast<decltype(runtime_error_string)>(dlsym(plugin, text));
    if (runtime_error_string == nullptr) continue;
    last_runtime_error = reinterpret_cast<decltype(last_runtime_error)>(dlsym(plugin, last));
    return;
  }
}

}  // namespace kernfuzz
