#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/runner/machine_fault.hpp"
#include "core/worker/call_device.hpp"

namespace kernfuzz {

Json HostDevice::description() const { return {{"kind", "cpu"}}; }

void HostDevice::begin(const Json& request) { request.at("poison").get_to(poison_); }

bool HostDevice::start() {
  started_ = Clock::now();
  return true;
}

void* HostDevice::scratch(size_t bytes) {
  const auto start = Clock::now();
  const size_t size = (bytes / kScratchAlignment + 2) * kScratchAlignment;
  void* block = std::aligned_alloc(kScratchAlignment, size);
  if (block == nullptr) {
    fmt::print(stderr, "{}{} bytes of scratch\n", kNoMemoryNote, bytes);
    return nullptr;
  }
  const std::span words(static_cast<uint16_t*>(block), size / 2);
  std::ranges::fill(words, poison_);
  scratch_.push_back({std::unique_ptr<void, Free>(block), words.subspan((bytes + 1) / 2)});
  started_ += Clock::now() - start;
  return block;
}

void HostDevice::read(const DLTensor& tensor, size_t /*bytes*/,
                      const std::function<void(const char*)>& use) {
  const auto start = Clock::now();
  use(static_cast<const char*>(tensor.data) + tensor.byte_offset);
  started_ += Clock::now() - start;
}

void HostDevice::end(Json& reply) {
  reply["seconds"] = Seconds(Clock::now() - started_).count();
  const bool overran = std::ranges::any_of(scratch_, [&](const Scratch& scratch) {
    return std::ranges::any_of(scratch.canary, [&](uint16_t word) { return word != poison_; });
  });
  if (overran) {
    // The heap may be damaged, so nothing is freed, and this process serves no more.
    for (Scratch& scratch : scratch_) std::ignore = scratch.block.release();
    reply.update({{"scratch_overrun", true}, {"ends", true}});
  }
  scratch_.clear();
}

}  // namespace kernfuzz
