#include "emulator/machine/host_access.hpp"

#include "emulator/text.hpp"

namespace kernfuzz::emulator {

std::optional<Fault> host_access_fault(GlobalMemory& memory, const void* first, size_t bytes,
                                       size_t alignment, std::string_view caller, bool writes) {
  const auto address = reinterpret_cast<uint64_t>(first);
  const auto fault = [&](const std::string& place, const Region* region,
                         FaultKind kind = FaultKind::out_of_bounds) {
    return Fault{kind, text(caller, writes ? " wrote " : " read ", place),
                 region == nullptr ? "" : region->name};
  };
  const auto outside = [&](uint64_t at, const Region& region) {
    return fault(place_outside(static_cast<int64_t>(at - region.first()), region.bytes,
                               region.element_bytes, region.name),
                 &region);
  };
  if (first == nullptr) return fault("through a null pointer", nullptr);
  const Region* region = memory.find(address);
  if (region == nullptr) {
    const Region* near = memory.near(address);
    return near != nullptr ? outside(address, *near) : fault("outside device memory", nullptr);
  }
  if (bytes > region->bytes - (address - region->first()))
    return outside(address + bytes - 1, *region);
  if (writes && region->read_only)
    return fault(text("in ", region->name, ", which is read-only"), region);
  if (address % alignment != 0)
    return fault(text(region->name, " at a misaligned address"), region, FaultKind::misaligned);
  return std::nullopt;
}

}  // namespace kernfuzz::emulator
