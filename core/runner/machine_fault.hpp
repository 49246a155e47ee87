// What is the machine's doing and not a kernel's: a missing driver, too little memory, a ulimit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/cases/outputs.hpp"

namespace kernfuzz {

enum class MachineFault : uint8_t { none, host_memory, device_memory, file_size, other };

/// A worker prints this when it cannot give a kernel the memory that it asks for. The kernel may
/// then crash, and the note outlives that. The emulator and Python's worker use the same words.
inline constexpr std::string_view kNoMemoryNote = "kernfuzz has no memory for ";

/// Goes by the words of CUDA, PyTorch, JAX and the C library, since an error reaches the harness
/// in any wrapping: as an exception, a returned message, or the last output before an exit.
MachineFault machine_fault_in(std::string_view message);
/// The end of what a process printed, where its reason for exiting would be.
std::string last_words(std::string_view output);

/// `ulimit -v` and `ulimit -f` in bytes; SIZE_MAX if there is none. Workers inherit them.
size_t address_space_limit();
size_t file_size_limit();
/// The refusal of a call that met this fault, if a ulimit accounts for it.
std::optional<Reply> over_limit_reply(MachineFault fault);

}  // namespace kernfuzz
