#include "core/worker/gpu_memory.hpp"

#include <algorithm>
#include <bit>

namespace kernfuzz {
namespace {

constexpr size_t kKeptBytes = size_t{1} << 30U;

}  // namespace

GpuMemory::GpuMemory(const Gpu& gpu, bool guarded)
    : driver_(&gpu.driver), properties_{.location = {.id = gpu.device}} {
  if (guarded && gpu.has_virtual_memory) driver_->granularity(&granule_, &properties_, 0);
}

GpuMemory::Reservation& GpuMemory::reserve(size_t bytes) {
  const size_t size = rounded(bytes) + 2 * granule_;
  DeviceAddress first = 0;
  driver_->reserve(&first, size, granule_, 0, 0);
  return reservations_.emplace_back(Reservation{{first, first + size}});
}

void GpuMemory::map(Reservation& reservation, DeviceRange range) const {
  uint64_t memory = 0;
  driver_->create(&memory, range.size(), &properties_, 0);
  driver_->map(range.first, range.size(), 0, memory, 0);
  reservation.mapped.push_back(range);
  driver_->release(memory);  // it lasts until it is unmapped
  const MemoryAccess access{properties_.location};
  driver_->set_access(range.first, range.size(), &access, 1);
}

DeviceRange GpuMemory::take(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  if (granule_ == 0) {
    DeviceAddress first = 0;
    driver_->allocate(&first, bytes);
    allocations_.push_back(first);
    return {first, first + bytes};
  }
  const size_t size = bytes > kKeptBytes ? rounded(bytes) : rounded(std::bit_ceil(bytes));
  for (Reservation& kept : reservations_) {
    if (kept.taken || kept.mapped.front().size() != size) continue;
    kept.taken = true;
    return kept.mapped.front();
  }
  Reservation& fresh = reserve(size);
  map(fresh, {fresh.addresses.first + granule_, fresh.addresses.last - granule_});
  fresh.reusable = true;
  return fresh.mapped.front();
}

DeviceAddress GpuMemory::take_sparse(size_t bytes, std::span<const DeviceRange> parts) {
  if (granule_ == 0) return take(bytes).first;
  std::vector<DeviceRange> granules;
  for (const DeviceRange& part : parts) {
    const size_t first = part.first / granule_ * granule_;
    if (granules.empty() || first > granules.back().last) granules.push_back({first});
    granules.back().last = rounded(part.last);
  }
  Reservation& reservation = reserve(bytes);
  const DeviceAddress start = reservation.addresses.first + granule_;
  for (const DeviceRange& range : granules) {
    map(reservation, {start + range.first, start + range.last});
    driver_->fill_words(start + range.first, 0, range.size() / 2);
  }
  return start;
}

void GpuMemory::give_back() {
  for (const DeviceAddress first : allocations_) driver_->free(first);
  allocations_.clear();
  size_t kept = 0;
  std::erase_if(reservations_, [&](const Reservation& reservation) {
    if (reservation.reusable && kept + reservation.addresses.size() <= kKeptBytes) {
      kept += reservation.addresses.size();
      return false;
    }
    for (const DeviceRange& range : reservation.mapped) driver_->unmap(range.first, range.size());
    driver_->unreserve(reservation.addresses.first, reservation.addresses.size());
    return true;
  });
  for (Reservation& reservation : reservations_) reservation.taken = false;
}

}  // namespace kernfuzz
