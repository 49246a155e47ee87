// The stand-in driver has the runtime's device, memory, streams and events. A CUdeviceptr is a
// pointer, a module is a library, and a function is a kernel.
#pragma once

#include "emulator/runtime/runtime.hpp"

namespace kernfuzz::emulator {

/// CUcontext. There is one, which is the primary context and each that a program creates.
using Context = const void*;

Context the_context();

}  // namespace kernfuzz::emulator
