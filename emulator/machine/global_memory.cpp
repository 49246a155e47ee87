#include "emulator/machine/global_memory.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

// Larger memory is mostly never touched, so it gets neither poison nor shadow memory.
constexpr uint64_t kMostTrackedBytes = uint64_t{1} << 28U;
constexpr uint64_t kNearBytes = uint64_t{1} << 15U;

bool holds_poison(const std::byte* element, size_t size, uint16_t poison) {
  return size >= 2 && std::memcmp(element, &poison, 2) == 0 &&
         std::memcmp(element + size - 2, &poison, 2) == 0;
}

template <typename Element>
void mark_elements_equal_to(Element poison, const std::byte* data, std::span<Origin> shadow) {
  static_assert(kNeverWritten == 0xff);
  for (size_t at = 0; at + sizeof poison <= shadow.size(); at += sizeof poison) {
    Element element = 0;
    std::memcpy(&element, data + at, sizeof element);
    const Element origins = element == poison ? ~Element{0} : 0;
    std::memcpy(&shadow[at], &origins, sizeof origins);
  }
}

// The shadow must be all zeros.
void mark_poisoned_elements(Region& region, uint16_t poison) {
  if (region.element_bytes == 2) mark_elements_equal_to(poison, region.data, region.shadow);
  if (region.element_bytes == 4)
    mark_elements_equal_to(poison * 0x10001U, region.data, region.shadow);
}

void track(Region& region, uint16_t poison) {
  if (region.role == Role::input || region.bytes > kMostTrackedBytes) return;
  region.shadow.assign(region.bytes, region.role == Role::unknown ? 0 : kNeverWritten);
  if (region.role == Role::unknown) mark_poisoned_elements(region, poison);
}

std::optional<GlobalMemory::TaintedOutput> tainted_output_in(std::span<const Origin> shadow,
                                                             std::string name) {
  const auto found = std::ranges::find_if(shadow, is_tainted);
  if (found == shadow.end()) return std::nullopt;
  return GlobalMemory::TaintedOutput{std::move(name), *found};
}

std::optional<GlobalMemory::TaintedOutput> tainted_output_in(const Region& region) {
  if (!region.has_taint || region.role == Role::scratch) return std::nullopt;
  return tainted_output_in(region.shadow, region.name);
}

}  // namespace

void fill_with_poison(std::byte* first, size_t bytes, uint16_t poison) {
  for (size_t i = 0; i < bytes / 2; ++i) std::memcpy(first + 2 * i, &poison, 2);
  if (bytes % 2 == 1) first[bytes - 1] = static_cast<std::byte>(poison);
}

void GlobalMemory::add(void* first, size_t bytes, std::string name, int element_bytes, Role role,
                       uint16_t poison) {
  Region region{static_cast<std::byte*>(first), bytes, std::move(name), std::max(element_bytes, 1),
                role};
  std::erase_if(regions_, [&](const auto& entry) {
    const Region& old = entry.second;
    const bool overlaps =
        old.first() < region.first() + bytes && region.first() < old.first() + old.bytes;
    if (old.storage || (!overlaps && (old.data != region.data || old.bytes != 0))) return false;
    if (!tainted_output_) tainted_output_ = tainted_output_in(old);
    return true;
  });
  // An empty tensor may have the address of another, which it must not hide.
  if (find(region.first()) != nullptr) return;
  track(region, poison);
  regions_.emplace(region.first(), std::move(region));
}

void GlobalMemory::forget_added() {
  std::erase_if(regions_, [](const auto& entry) { return !entry.second.storage; });
  tainted_output_.reset();
  // The numbers of reads start again.
  for (auto& [first, region] : regions_) {
    if (!std::exchange(region.has_taint, false)) continue;
    for (Origin& origin : region.shadow) origin = origin == 0 ? 0 : kNeverWritten;
  }
}

Region* GlobalMemory::allocate(size_t bytes, std::string name, Role role, uint16_t poison) {
  Region region{nullptr, bytes, std::move(name), 1, role};
  region.storage = take_from_heap(bytes, poison == 0);
  if (!region.storage) return nullptr;
  region.data = region.storage.get();
  if (poison != 0 && bytes <= kMostTrackedBytes) fill_with_poison(region.data, bytes, poison);
  if (role != Role::input && bytes == spare_shadow_.size()) region.shadow.swap(spare_shadow_);
  track(region, poison);
  const uint64_t first = region.first();
  // Added memory that lay here has been freed by its owner.
  regions_.erase(regions_.lower_bound(first), regions_.upper_bound(first + bytes));
  return &regions_.emplace(first, std::move(region)).first->second;
}

bool GlobalMemory::release(void* first) {
  const auto found = regions_.find(reinterpret_cast<uint64_t>(first));
  if (found == regions_.end() || !found->second.storage || found->second.permanent) return false;
  if (found->second.shadow.size() > spare_shadow_.size()) spare_shadow_.swap(found->second.shadow);
  regions_.erase(found);
  return true;
}

Region* GlobalMemory::find(uint64_t address) {
  auto found = regions_.upper_bound(address);
  if (found == regions_.begin()) return nullptr;
  --found;
  return address - found->first < found->second.bytes ? &found->second : nullptr;
}

const Region* GlobalMemory::near(uint64_t address) const {
  const Region* nearest = nullptr;
  uint64_t least = kNearBytes;
  for (const auto& [first, region] : regions_) {
    const uint64_t last = first + region.bytes;
    const uint64_t distance = address < first ? first - address : address - std::min(address, last);
    if (distance >= least) continue;
    least = distance;
    nearest = &region;
  }
  return nearest;
}

std::optional<GlobalMemory::TaintedOutput> GlobalMemory::tainted_output() const {
  std::optional<TaintedOutput> tainted = tainted_output_;
  for (const auto& [first, region] : regions_) {
    if (!tainted) tainted = tainted_output_in(region);
  }
  return tainted;
}

std::span<Origin> GlobalMemory::shadow_of(const void* first, size_t bytes) {
  const auto address = reinterpret_cast<uint64_t>(first);
  Region* region = find(address);
  if (region == nullptr || region->shadow.empty()) return {};
  const std::span<Origin> rest = std::span(region->shadow).subspan(address - region->first());
  return rest.first(std::min(bytes, rest.size()));
}

void GlobalMemory::note_output(const void* first, size_t bytes, std::string name) {
  const Region* region = find(reinterpret_cast<uint64_t>(first));
  if (!tainted_output_ && region != nullptr && region->has_taint)
    tainted_output_ = tainted_output_in(shadow_of(first, bytes), std::move(name));
}

void GlobalMemory::note_host_write(const void* first, size_t bytes, size_t element_bytes,
                                   uint16_t poison) {
  const std::span<Origin> shadow = shadow_of(first, bytes);
  for (size_t at = 0; at + element_bytes <= shadow.size(); at += element_bytes) {
    if (shadow[at] != 0 &&
        !holds_poison(static_cast<const std::byte*>(first) + at, element_bytes, poison))
      std::memset(&shadow[at], 0, element_bytes);
  }
}

std::string place_outside(int64_t offset, uint64_t bytes, int element_bytes,
                          std::string_view name) {
  const char* unit = element_bytes == 1 ? "byte" : "element";
  if (offset < 0)
    return text(counted((-offset - 1) / element_bytes + 1, unit), " before the start of ", name);
  if (static_cast<uint64_t>(offset) < bytes) return text("across the end of ", name);
  if (static_cast<uint64_t>(offset) == bytes) return text("just past the end of ", name);
  return text(counted((offset - bytes) / element_bytes + 1, unit), " past the end of ", name);
}

}  // namespace kernfuzz::emulator
