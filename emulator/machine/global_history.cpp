#include "emulator/machine/global_history.hpp"

#include <algorithm>
#include <cstring>

namespace kernfuzz::emulator {
namespace {

constexpr size_t kMostPages = size_t{1} << 14U;  // 64 MiB of a kernel's memory
constexpr size_t kKeptPages = 1024;

}  // namespace

std::span<std::byte> GlobalHistory::Page::memory() const {
  const uint64_t first = std::max(number * kPageBytes, region->first());
  const uint64_t end = std::min((number + 1) * kPageBytes, region->first() + region->bytes);
  return {region->data + (first - region->first()), end - std::min(first, end)};
}

void GlobalHistory::clear() {
  pages_.resize(std::min(pages_.size(), kKeptPages));
  used_ = 0;
  regions_.clear();
  by_number_ = {};
  last_ = nullptr;
}

bool GlobalHistory::is_full() const { return used_ >= kMostPages; }

bool GlobalHistory::has_page_of(const Region& region) const {
  return std::ranges::find(regions_, &region) != regions_.end();
}

GlobalHistory::Page& GlobalHistory::page_at(const Region& region, uint64_t number) {
  for (auto [entry, end] = by_number_.equal_range(number); entry != end; ++entry) {
    if (entry->second->region == &region) return *entry->second;
  }
  if (used_ == pages_.size()) pages_.push_back(std::make_unique_for_overwrite<Page>());
  Page& page = *pages_[used_++];
  page.region = &region;
  page.number = number;
  page.words = {};
  const std::span<std::byte> memory = page.memory();
  std::memcpy(&page.original[reinterpret_cast<uint64_t>(memory.data()) % kPageBytes], memory.data(),
              memory.size());
  if (!has_page_of(region)) regions_.push_back(&region);
  by_number_.emplace(number, &page);
  return page;
}

uint32_t GlobalHistory::changed_bytes(const Region& region, uint64_t word) {
  const Page& page = page_at(region, word / kPageBytes);
  uint32_t changed = 0;
  for (uint32_t i = 0; i < sizeof(uint32_t); ++i) {
    const uint64_t offset = word + i - region.first();
    if (offset < region.bytes && region.data[offset] != page.original[(word + i) % kPageBytes])
      changed |= 1U << i;
  }
  return changed;
}

void GlobalHistory::restore() const {
  for (const std::unique_ptr<Page>& page : std::span(pages_).first(used_)) {
    const std::span<std::byte> memory = page->memory();
    std::memcpy(memory.data(),
                &page->original[reinterpret_cast<uint64_t>(memory.data()) % kPageBytes],
                memory.size());
  }
}

}  // namespace kernfuzz::emulator
