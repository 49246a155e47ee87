// The host's side of the device's memory: allocations, copies, and the taint that they carry.
#include <algorithm>
#include <cstring>

#include "emulator/device_state.hpp"
#include "emulator/machine/host_access.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {

void Device::add_memory(void* first, size_t bytes, std::string name, int element_bytes, Role role) {
  state_->memory.add(first, bytes, std::move(name), element_bytes, role, state_->options.poison);
}

void* Device::allocate(size_t bytes, std::string name) {
  const Region* region =
      state_->memory.allocate(bytes, std::move(name), Role::scratch, state_->options.poison);
  return region == nullptr ? nullptr : region->data;
}

bool Device::release(void* first) { return state_->memory.release(first); }

bool Device::is_device_memory(const void* address) const {
  return state_->memory.find(reinterpret_cast<uint64_t>(address)) != nullptr;
}

std::span<std::byte> Device::range_of(const void* address) const {
  const Region* region = state_->memory.find(reinterpret_cast<uint64_t>(address));
  return region == nullptr ? std::span<std::byte>() : std::span(region->data, region->bytes);
}

void Device::name_allocation(const void* address, std::string name, int element_bytes) {
  Region* region = state_->memory.find(reinterpret_cast<uint64_t>(address));
  if (region == nullptr || !region->storage) return;
  region->name = std::move(name);
  region->element_bytes = std::max(element_bytes, 1);
}

void Device::note_output(const void* first, size_t bytes, std::string name) {
  state_->memory.note_output(first, bytes, std::move(name));
}

void Device::note_host_write(const void* first, size_t bytes, int element_bytes) {
  state_->memory.note_host_write(first, bytes, std::max(element_bytes, 1), state_->options.poison);
}

std::optional<TaintedData> Device::taint_in(const void* first, size_t bytes) const {
  const Region* region = state_->memory.find(reinterpret_cast<uint64_t>(first));
  if (region == nullptr || !region->has_taint) return std::nullopt;
  const std::span<const Origin> shadow = state_->memory.shadow_of(first, bytes);
  const auto found = std::ranges::find_if(shadow, is_tainted);
  if (found == shadow.end()) return std::nullopt;
  // The upper half of a NaN that a GPU or a host computes, in any float type.
  const std::array<uint16_t, 5> poisons{state_->options.poison, 0x7fff, 0x7fc0, 0x7e00, 0x7ff8};
  size_t halves = 0;
  size_t poisoned = 0;
  for (size_t at = 0; at + 2 <= shadow.size(); at += 2) {
    if (shadow[at] != *found) continue;
    uint16_t half = 0;
    std::memcpy(&half, static_cast<const std::byte*>(first) + at, 2);
    ++halves;
    poisoned += std::ranges::count(poisons, half) > 0 ? 1 : 0;
  }
  return TaintedData{state_->uninitialised_reads.faults.at(*found - 1),
                     poisoned > 0 && 4 * poisoned >= halves};
}

Reach Device::State::reach(const void* first, size_t bytes, std::string_view caller,
                           const char* verb) {
  const auto address = reinterpret_cast<uint64_t>(first);
  if (first == nullptr)
    throw Stop{{FaultKind::out_of_bounds, text(caller, " ", verb, " through a null pointer")}};
  Region* region = memory.find(address);
  if (region == nullptr) return {};
  const uint64_t offset = address - region->first();
  if (bytes > region->bytes - offset) {
    throw Stop{{FaultKind::out_of_bounds,
                text(caller, " ", verb, " ", counted(bytes - (region->bytes - offset), "byte"),
                     " past the end of ", region->name),
                region->name}};
  }
  return {region, region->shadow.empty() ? nullptr : region->shadow.data() + offset};
}

Outcome Device::copy(void* to, const void* from, size_t bytes, std::string_view caller) {
  if (stopped() || bytes == 0) return stopped() ? Outcome::stopped : Outcome::done;
  try {
    const Reach source = state_->reach(from, bytes, caller, "read");
    const Reach target = state_->reach(to, bytes, caller, "wrote");
    std::memmove(to, from, bytes);
    if (target.shadow != nullptr && source.shadow == nullptr) std::memset(target.shadow, 0, bytes);
    if (target.shadow != nullptr && source.shadow != nullptr) {
      std::memmove(target.shadow, source.shadow, bytes);
      target.region->has_taint = target.region->has_taint || source.region->has_taint;
    }
    return Outcome::done;
  } catch (Stop& stopping) {
    stop(std::move(stopping.fault));
    return Outcome::stopped;
  }
}

Outcome Device::fill(void* to, uint8_t value, size_t bytes, std::string_view caller) {
  if (stopped() || bytes == 0) return stopped() ? Outcome::stopped : Outcome::done;
  try {
    const Reach target = state_->reach(to, bytes, caller, "wrote");
    std::memset(to, value, bytes);
    if (target.shadow != nullptr) std::memset(target.shadow, 0, bytes);
    return Outcome::done;
  } catch (Stop& stopping) {
    stop(std::move(stopping.fault));
    return Outcome::stopped;
  }
}

bool Device::check_access(const void* first, size_t bytes, size_t alignment,
                          std::string_view caller, bool writes) {
  if (auto fault = host_access_fault(state_->memory, first, bytes, alignment, caller, writes))
    stop(std::move(*fault));
  return !stopped();
}

Origin Device::taint_of(const void* first, size_t bytes, std::string_view caller) {
  const Reach source = state_->reach(first, bytes, caller, "read");
  if (source.shadow == nullptr) return 0;
  const Origin* found = std::find_if(source.shadow, source.shadow + bytes, std::identity());
  if (found == source.shadow + bytes) return 0;
  if (*found != kNeverWritten) return *found;
  UninitialisedReads& reads = state_->uninitialised_reads;
  const std::string message =
      text(caller, " read a part of ", source.region->name, " that nothing had written");
  const auto earlier = std::ranges::find(reads.faults, message, &Fault::message);
  return reads.origin_of(earlier - reads.faults.begin(), nullptr,
                         [&] { return Fault{FaultKind::uninitialised, message}; });
}

void Device::set_taint(const void* first, size_t bytes, Origin taint) {
  const Reach target = state_->reach(first, bytes, "the host", "wrote");
  if (target.shadow == nullptr) return;
  std::fill_n(target.shadow, bytes, taint);
  if (taint != 0) target.region->has_taint = true;
}

}  // namespace kernfuzz::emulator
