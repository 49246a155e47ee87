// What a kernel hands back.
#pragma once

#include <bit>
#include <string>
#include <vector>

#include "core/cases/case.hpp"
#include "core/cases/check.hpp"
#include "core/cases/site.hpp"

namespace kernfuzz {

/// Stands in an output for an element that the kernel never wrote. It is a NaN.
inline constexpr uint32_t kUnwrittenBits = 0x7fe57fe5;

inline bool is_unwritten(float value) { return std::bit_cast<uint32_t>(value) == kUnwrittenBits; }

struct OutputSpec {
  std::string name;
  DType dtype;
  Shape shape;
  /// If not empty, it is written in place: its memory is that of this tensor of the case.
  std::string over;
};

struct Results {
  Tensors outputs;
  Tensors extras;  ///< The kernel's own additions, which only need to be finite.
};

/// How the memory of a call is prepared.
struct MemorySetup {
  /// Each tensor ends at a guard page, and may be unaligned; otherwise it starts at one.
  bool guard_after = false;
  bool finite_poison = false;  ///< Outputs, scratch and gaps hold a large number, and not NaN.
};

/// A failure that is plain without an oracle: a crash, a hang, or harm to memory.
struct CallFault {
  Check check = Check::crash;
  std::string tensor;  ///< Empty if it concerns none.
  std::string detail;
  std::optional<Site> site;  ///< If a GPU or the emulator saw it.
};

/// What the emulator ran in one call. Instructions and accesses are counted by warps.
struct EmulatedWork {
  int64_t launches = 0;
  int64_t instructions = 0;
  int64_t global_accesses = 0;
  int64_t shared_accesses = 0;
  int64_t launch_hash = 0;  ///< Of which kernels were launched, and with what size of block.
};

/// What became of one call. It has results unless it was refused, or a fault ended it.
struct Reply {
  std::string refusal;
  std::optional<CallFault> fatal;  ///< What ended the call.
  Results results;
  /// The kernel's own time, without the harness's copying and poisoning; empty if not measured.
  std::optional<double> seconds;
  /// Where the emulator saw uninitialised data set out for an output. It may make no difference.
  std::optional<CallFault> suspicion;
  std::optional<EmulatedWork> work;
  /// Faults that did not end the call: a race for each kernel and variable, and a changed input or
  /// an out-of-bounds write for each tensor.
  std::vector<CallFault> faults;
  /// It was refused because it needs more than a limit of this process, such as `ulimit -v`,
  /// allows.
  bool over_limit = false;
  /// It is left out, with the reason in `refusal`, because the host computed it in place of an
  /// emulated kernel.
  bool is_substitute = false;

  bool has_results() const { return refusal.empty() && !fatal; }
  /// What ended the call, or else the first of its `faults`.
  std::optional<CallFault> any_fault() const {
    return fatal || faults.empty() ? fatal : faults.front();
  }
};

}  // namespace kernfuzz
