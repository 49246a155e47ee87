#include "emulator/limits.hpp"

#include <algorithm>

#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

bool fits(const Dim3& sizes, const Dim3& limits) {
  return sizes[0] <= limits[0] && sizes[1] <= limits[1] && sizes[2] <= limits[2];
}

}  // namespace

std::string why_invalid_shape(const Dim3& grid, const Dim3& block, uint64_t most_threads) {
  if (volume(grid) == 0) return text("the grid ", grid, " is empty");
  if (volume(block) == 0) return text("the block ", block, " is empty");
  if (!fits(grid, kMaxGrid)) return text("the grid ", grid, " is past the limit of ", kMaxGrid);
  if (!fits(block, kMaxBlock))
    return text("the block ", block, " is past the limit of ", kMaxBlock);
  most_threads = std::min<uint64_t>(most_threads, kMaxThreadsPerBlock);
  if (volume(block) > most_threads)
    return text("the block ", block, " has more than ", most_threads, " threads");
  return "";
}

uint64_t blocks_per_multiprocessor(const DeviceModel& model, uint64_t threads,
                                   uint64_t shared_bytes) {
  const uint64_t warps = (threads + kWarpSize - 1) / kWarpSize;
  const uint64_t units =
      (shared_bytes + kReservedSharedBytes + kSharedUnitBytes - 1) / kSharedUnitBytes;
  return std::min<uint64_t>({model.blocks_per_multiprocessor,
                             model.threads_per_multiprocessor / kWarpSize / warps,
                             model.shared_bytes_per_multiprocessor() / kSharedUnitBytes / units});
}

}  // namespace kernfuzz::emulator
