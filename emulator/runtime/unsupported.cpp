// The rest of CUDA's entry points. They exist so that a program which only links one still loads.
#include "emulator/runtime/caller.hpp"
#include "emulator/runtime/runtime.hpp"

namespace kernfuzz::emulator {
namespace {

[[gnu::noinline]] Error unsupported_call(const char* api, const char* name) {
  return entry([&] {
    const std::string line = caller_line();
    return stop_unsupported(std::string("the ") + api + " call " + name +
                            (line.empty() ? "" : ", at " + line));
  });
}

}  // namespace

#define KFEMU_UNSUPPORTED(api, name) \
  KFEMU_ENTRY Error name() { return unsupported_call(#api, #name); }
// CMake writes them from each unsupported.txt.
#include "driver.inc"
#include "runtime.inc"
#undef KFEMU_UNSUPPORTED

}  // namespace kernfuzz::emulator
