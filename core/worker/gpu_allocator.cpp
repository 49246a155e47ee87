// Freed blocks are kept, since cuMemAlloc would otherwise be most of a call's time. One is reused
// only in a later call: until the GPU has been waited for, another stream may still be using it.
#include "core/worker/gpu_allocator.h"

#include <bit>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string_view>

#include "core/worker/cuda_driver.hpp"

namespace kernfuzz {
namespace {

constexpr int kOutOfMemory = 2;
constexpr size_t kSmallestBlock = 512;
// Several workers share a GPU, so none may hoard its memory.
constexpr size_t kMostKeptBytes = size_t{1} << 30U;

/// By device and size.
using Blocks = std::multimap<std::pair<int, size_t>, DeviceAddress>;

/// PyTorch's own switch. It gives each tensor an exact allocation, whose bounds a sanitizer knows.
bool is_caching_off() {
  const char* value = std::getenv("PYTORCH_NO_CUDA_MEMORY_CACHING");
  return value != nullptr && std::string_view(value) != "0";
}

class Allocator {
 public:
  DeviceAddress allocate(size_t bytes, int device, void* stream) {
    enter_context(device);
    const size_t size = block_size(bytes);
    const auto kept = reusable_.extract({device, size});
    const DeviceAddress block = kept ? kept.mapped() : new_block(size);
    if (poison != 0 && bytes >= 2) fill_words_(block, poison, bytes / 2, stream);
    return block;
  }

  void free(DeviceAddress block, size_t bytes, int device) {
    freed_.insert({{device, block_size(bytes)}, block});
    if (exact_) recycle(0);
  }

  /// After a kernel's fault every driver call fails, and PyTorch's next one reports that.
  void recycle(size_t most_kept_bytes) {
    if (!freed_.empty() && driver_.synchronize.unchecked() != 0) return;
    reusable_.merge(freed_);
    size_t kept_bytes = 0;
    // The largest blocks come last, and go first.
    for (auto kept = reusable_.begin(); kept != reusable_.end();) {
      kept_bytes += kept->first.second;
      if (kept_bytes > most_kept_bytes) driver_.free.unchecked(kept->second);
      kept = kept_bytes > most_kept_bytes ? reusable_.erase(kept) : std::next(kept);
    }
  }

  uint16_t poison = 0;

 private:
  /// Four sizes for each power of two, so that cases of many shapes share blocks.
  size_t block_size(size_t bytes) const {
    const size_t step = exact_ ? 1 : std::max(std::bit_floor(bytes) / 4, kSmallestBlock);
    return (bytes + step - 1) / step * step;
  }

  /// The runtime gives a thread its context lazily, and this may be the thread's first call.
  void enter_context(int ordinal) {
    void* context = nullptr;
    if (get_context_.unchecked(&context) == 0 && context != nullptr) return;
    int device = 0;
    driver_.init(0);
    driver_.get_device(&device, ordinal);
    driver_.retain_context(&context, device);
    driver_.set_context(context);
  }

  DeviceAddress new_block(size_t size) {
    DeviceAddress block = 0;
    const int code = driver_.allocate.unchecked(&block, size);
    if (code == kOutOfMemory) recycle(0);
    if (code != 0) driver_.allocate(&block, size);
    return block;
  }

  CudaDriver driver_;
  DriverCall<void**> get_context_{"cuCtxGetCurrent"};
  DriverCall<DeviceAddress, uint16_t, size_t, void*> fill_words_{"cuMemsetD16Async"};
  bool exact_ = is_caching_off();
  Blocks freed_;
  Blocks reusable_;
};

std::mutex allocator_mutex;

Allocator& allocator() {
  // Never destroyed: tensors are freed while the process exits.
  static auto* const one = new Allocator;
  return *one;
}

}  // namespace

extern "C" void* kernfuzz_gpu_allocate(size_t bytes, int device, void* stream) {
  const std::scoped_lock lock(allocator_mutex);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(bytes == 0 ? 0 : allocator().allocate(bytes, device, stream));
}

extern "C" void kernfuzz_gpu_free(void* block, size_t bytes, int device, void* /*stream*/) {
  const std::scoped_lock lock(allocator_mutex);
  if (block != nullptr) allocator().free(reinterpret_cast<DeviceAddress>(block), bytes, device);
}

extern "C" void kernfuzz_gpu_begin_call(uint16_t poison) {
  const std::scoped_lock lock(allocator_mutex);
  allocator().recycle(kMostKeptBytes);
  allocator().poison = poison;
}

extern "C" void kernfuzz_gpu_end_call(int release) {
  const std::scoped_lock lock(allocator_mutex);
  allocator().poison = 0;
  if (release != 0) allocator().recycle(0);
}

}  // namespace kernfuzz
