// Says where a fault happened, in the user's own source.
#pragma once

#include "emulator/library_files.hpp"
#include "emulator/machine/warp.hpp"

namespace kernfuzz::emulator {

/// "norm.cu:41"; empty without line information.
std::string line_text(const Kernel& kernel, const Instruction& at);
/// "thread (3,0,0) at norm.cu:41", for a thread of the same block.
std::string thread_text(const Grid& grid, uint32_t thread, const Instruction& at);
/// Likewise, for an access by any thread of the warp's cluster.
std::string thread_text(const Warp& warp, Touch touch);

/// At an access by any thread of the warp's cluster.
Fault fault_of(const Warp& warp, Touch touch, FaultKind kind, std::string message,
               std::string memory = "");
Fault fault_at(const Warp& warp, const Instruction& at, int lane, FaultKind kind,
               std::string message, std::string memory = "");
/// At a thread of any block, which may have ended.
Fault fault_in(const Grid& grid, const Dim3& block, uint32_t thread, const Instruction& at,
               FaultKind kind, std::string message, std::string memory);
[[noreturn]] void stop_at(const Warp& warp, const Instruction& at, int lane, FaultKind kind,
                          std::string message, std::string memory = "");
/// Throws Unsupported.
[[noreturn]] void unsupported_at(const Warp& warp, const Instruction& at, std::string_view what);
/// Likewise, for an instruction that the emulated GPU does not have, and one of `arch` has.
[[noreturn]] void needs_other_gpu(const Warp& warp, const Instruction& at, std::string_view what,
                                  std::string_view arch);

}  // namespace kernfuzz::emulator
