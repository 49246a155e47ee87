// Puts an access that is out of bounds or misaligned into words.
#include "emulator/machine/access.hpp"
#include "emulator/machine/faults.hpp"
#include "emulator/machine/host_pointers.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr uint64_t kNullPageBytes = 1U << 16U;

std::string shared_text(const SharedVariable& variable) {
  return text("shared memory \"", variable.name, "\"");
}

}  // namespace

std::string Access::described() const { return is_shared() ? shared_text(*variable_) : name(); }

std::string Access::deed() const {
  static constexpr std::array kVerbs{"it read ", "it wrote ", "it updated "};
  return kVerbs[static_cast<size_t>(verb_)] + counted(bytes_, "byte");
}

// No message holds an address, since those change from run to run.
void Access::stop_out_of_bounds(int lane) const {
  const Grid& grid = *warp_.grid;
  const uint64_t address = addresses_[lane];
  std::string place = "far from any allocation";
  std::string memory;
  if (in_window(address, kSharedWindow)) {
    place = rank_part_of(grid, address) > grid.blocks_per_cluster * kRankSpacing
                ? "in a block that its cluster does not have"
                : "far from any shared variable";
    if (const SharedVariable* near = shared_variable_near(grid, address)) {
      const uint64_t bytes = shared_bytes_of(grid, *near);
      memory = near->name;
      place =
          place_outside(address - kSharedWindow - rank_part_of(grid, address) - near->address,
                        bytes, 1, text(shared_text(*near), ", which has ", counted(bytes, "byte")));
    }
  } else if (in_window(address, kLocalWindow)) {
    place = place_outside(address - kLocalWindow - kVariableSpacing / 2, grid.kernel.local_bytes, 1,
                          "the thread's local memory");
  } else if (address < kNullPageBytes) {
    place = "through a null pointer";
  } else if (is_from_host_pointer(grid, address)) {
    memory = kHostMemory;
    place = "through a host pointer, which a GPU cannot follow";
  } else if (const Region* near = grid.memory.near(address)) {
    memory = near->name;
    place = place_outside(address - near->first(), near->bytes, near->element_bytes, memory);
  }
  if (at_.accesses_memory && has_lane(warp_.taint[at_.s(0)].lanes, thread_lane(lane)))
    place += ", at an address made of uninitialised data";
  stop_at(warp_, at_, thread_lane(lane), FaultKind::out_of_bounds, text(deed(), ", ", place),
          memory);
}

void Access::misaligned(int lane, uint32_t alignment) const {
  Access byte(warp_, at_, addresses_, kLaneBits[lane], verb_, bytes_, 1, issuer_);
  byte.next();  // a wild address is out of bounds first
  stop_at(warp_, at_, thread_lane(lane), FaultKind::misaligned,
          text(deed(), " of ", byte.described(), " at a misaligned address, ",
               counted(addresses_[lane] % alignment, "byte"), " past a multiple of ", alignment),
          byte.name());
}

}  // namespace kernfuzz::emulator
