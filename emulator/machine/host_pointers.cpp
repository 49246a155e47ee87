#include "emulator/machine/host_pointers.hpp"

#include <cstring>
#include <fstream>

namespace kernfuzz::emulator {
namespace {

// A worker's tensors lie in a shared mapping, between pages that cannot be read.
bool are_in_one_private_mapping(uint64_t first, uint64_t last) {
  std::ifstream maps("/proc/self/maps");
  uint64_t start = 0;
  uint64_t end = 0;
  char dash = 0;
  std::string rights;  // "rw-p"
  std::string rest;
  while (maps >> std::hex >> start >> dash >> end >> rights && std::getline(maps, rest)) {
    if (start <= first && last < end) return rights.starts_with('r') && rights.ends_with('p');
  }
  return false;
}

}  // namespace

bool is_from_host_pointer(const Grid& grid, uint64_t address) {
  uint64_t pointer = 0;  // the nearest at or below the address, perhaps in a struct
  for (const auto [start, bytes] : grid.kernel.parameters) {
    for (uint64_t at = aligned(start, sizeof(pointer)); at + sizeof(pointer) <= start + bytes;
         at += sizeof(pointer)) {
      uint64_t word = 0;
      std::memcpy(&word, grid.kernel.arguments + at, sizeof(word));
      if (word <= address) pointer = std::max(pointer, word);
    }
  }
  return !is_in_heap(pointer) && !is_in_heap(address) && grid.memory.near(pointer) == nullptr &&
         are_in_one_private_mapping(pointer, address);
}

}  // namespace kernfuzz::emulator
