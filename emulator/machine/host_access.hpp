// The bounds of an access that the host makes in place of a library's kernel.
#pragma once

#include "emulator/machine/global_memory.hpp"

namespace kernfuzz::emulator {

/// Empty if the whole range lies in one region that allows the access.
std::optional<Fault> host_access_fault(GlobalMemory& memory, const void* first, size_t bytes,
                                       size_t alignment, std::string_view caller, bool writes);

}  // namespace kernfuzz::emulator
