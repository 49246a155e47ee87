// Many kernels only unpack their parameters and call one function. That function's lines are then
// the kernel's own, and not a helper's.
#include "emulator/program/draft.hpp"

namespace kernfuzz::emulator {

void mark_body_calls(Kernel& kernel) {
  struct Accesses {
    size_t loads = 0;
    size_t stores = 0;
  };
  Accesses all;
  std::vector<Accesses> called(kernel.sites.size());  // in what each line calls
  for (const Instruction& instruction : kernel.code) {
    const Space space = instruction.mode.space;
    if (!instruction.accesses_memory || space == Space::local || space == Space::param) continue;
    const auto count = instruction.destinations == 0 ? &Accesses::stores : &Accesses::loads;
    ++(all.*count);
    for (uint32_t site = kernel.sites[instruction.site].caller; site != 0;
         site = kernel.sites[site].caller)
      ++(called[site].*count);
  }
  // The kernel itself may load a few sizes or offsets first.
  for (size_t site = 0; site < called.size(); ++site) {
    kernel.sites[site].calls_body = all.stores > 0 && called[site].stores == all.stores &&
                                    4 * called[site].loads >= 3 * all.loads;
  }
}

}  // namespace kernfuzz::emulator
