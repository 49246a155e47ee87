// The rest of cuBLAS's entry points. They exist so that no call reaches the real library, which
// needs a GPU and would be handed our handles.
#include "emulator/blas/call.hpp"
#include "emulator/runtime/caller.hpp"

namespace kernfuzz::emulator::blas {
namespace {

[[gnu::noinline]] Status unsupported_call(const char* name) {
  return call([&]() -> Status {
    const std::string line = caller_line();
    throw Unsupported("the cuBLAS call " + std::string(name) +
                      (line.empty() ? "" : ", at " + line));
  });
}

}  // namespace

#define KFEMU_UNSUPPORTED(api, name) \
  KFEMU_ENTRY Status name() { return unsupported_call(#name); }
// CMake writes it from unsupported.txt.
#include "unsupported.inc"
#undef KFEMU_UNSUPPORTED

}  // namespace kernfuzz::emulator::blas
