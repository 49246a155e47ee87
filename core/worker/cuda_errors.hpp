// Who is to blame for a CUDA error. The driver and the runtime give these the same numbers.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace kernfuzz {

/// The kind of fault that an error stands for; empty if it is not a running kernel's doing.
constexpr std::string_view kernel_fault_kind(int code) {
  if (code == 700) return "out_of_bounds";
  if (code == 702) return "endless_loop";  // the display's watchdog
  if (code == 716) return "misaligned";
  // An assertion, a stack error, a bad instruction, address space or jump, any other exception, and
  // tensor memory that the kernel did not free.
  constexpr std::array kTraps{710, 714, 715, 717, 718, 719, 721};
  return std::ranges::count(kTraps, code) > 0 ? "trap" : "";
}

/// Whether a runtime error is of this machine or this build.
constexpr bool is_of_the_machine(int code) {
  constexpr int kNoMemory = 2;
  constexpr std::array kNoFitDriver{3, 34, 35, 36, 802, 803, 804};
  constexpr std::array kNoWorkingDevice{46, 100, 214, 220, 226};
  constexpr std::array kNoCodeForTheDevice{98, 200, 209, 218, 221, 222, 223};
  constexpr std::array kNoMpsServer{805, 806, 807, 808, 809, 810};
  const auto is_in = [&](const auto& codes) { return std::ranges::count(codes, code) > 0; };
  return code == kNoMemory || is_in(kNoFitDriver) || is_in(kNoWorkingDevice) ||
         is_in(kNoCodeForTheDevice) || is_in(kNoMpsServer);
}

}  // namespace kernfuzz
