#pragma once

#include <map>

#include "emulator/device.hpp"
#include "emulator/machine/heap.hpp"

namespace kernfuzz::emulator {

void fill_with_poison(std::byte* first, size_t bytes, uint16_t poison);

struct Region {
  std::byte* data = nullptr;
  uint64_t bytes = 0;
  std::string name;
  int element_bytes = 1;
  Role role = Role::input;
  bool read_only = false;
  bool permanent = false;      ///< It belongs to a module.
  bool has_taint = false;      ///< Only then can its shadow hold a read's number.
  std::vector<Origin> shadow;  ///< Empty if it is not tracked.
  HeapBlock storage;           ///< Null if it is the host's.

  uint64_t first() const { return reinterpret_cast<uint64_t>(data); }
};

/// All that a kernel may reach by a global address, to the byte.
class GlobalMemory {
 public:
  void add(void* first, size_t bytes, std::string name, int element_bytes, Role role,
           uint16_t poison);
  void forget_added();
  /// Null if there is too little memory.
  Region* allocate(size_t bytes, std::string name, Role role, uint16_t poison);
  bool release(void* first);

  /// The region that holds the address, or null.
  Region* find(uint64_t address);
  /// The region that an out-of-bounds address was most likely meant for, or null.
  const Region* near(uint64_t address) const;

  struct TaintedOutput {
    std::string output;
    Origin origin = 0;
  };
  /// An output that holds something computed from uninitialised data.
  std::optional<TaintedOutput> tainted_output() const;
  /// What this part of a region now holds is an output, whatever the region's role.
  void note_output(const void* first, size_t bytes, std::string name);
  /// The host may have written any element here. One that still holds the poison stays unwritten.
  void note_host_write(const void* first, size_t bytes, size_t element_bytes, uint16_t poison);
  /// Of as much of the range as lies in one region; empty if that is not tracked.
  std::span<Origin> shadow_of(const void* first, size_t bytes);

 private:
  std::map<uint64_t, Region> regions_;
  /// Of the largest region released so far. Libraries allocate a workspace anew for each call.
  std::vector<Origin> spare_shadow_;
  std::optional<TaintedOutput> tainted_output_;  ///< Among regions that have been replaced.
};

/// "1 element past the end of x", for an access at `offset` from the start of something.
std::string place_outside(int64_t offset, uint64_t bytes, int element_bytes, std::string_view name);

}  // namespace kernfuzz::emulator
