#pragma once

#include <list>
#include <span>
#include <vector>

#include "core/worker/cuda_driver.hpp"

namespace kernfuzz {

/// Device addresses, or offsets from one, from `first` to `last` - 1.
struct DeviceRange {
  DeviceAddress first = 0;
  DeviceAddress last = 0;

  size_t size() const { return last - first; }
};

/// Device memory for one call at a time. Its functions throw DriverError.
class GpuMemory {
 public:
  /// If `guarded`, blocks lie between unmapped addresses. Otherwise each is a plain allocation.
  GpuMemory(const Gpu& gpu, bool guarded);

  /// A block of at least this size.
  DeviceRange take(size_t bytes);
  /// Addresses for `bytes`, with memory behind at least the `parts`, which are in order. What of
  /// it lies near them holds zeros.
  DeviceAddress take_sparse(size_t bytes, std::span<const DeviceRange> parts);
  /// Ends the call.
  void give_back();

 private:
  struct Reservation {
    DeviceRange addresses;  ///< With a guard at each end.
    std::vector<DeviceRange> mapped;
    bool taken = true;
    bool reusable = false;
  };

  Reservation& reserve(size_t bytes);
  void map(Reservation& reservation, DeviceRange range) const;
  size_t rounded(size_t bytes) const { return (bytes + granule_ - 1) / granule_ * granule_; }

  const CudaDriver* driver_;
  AllocationProperties properties_;
  size_t granule_ = 0;  ///< 0 unless it is guarded.
  /// Mapping costs more than a small case, so these are kept from call to call.
  std::list<Reservation> reservations_;
  std::vector<DeviceAddress> allocations_;
};

}  // namespace kernfuzz
