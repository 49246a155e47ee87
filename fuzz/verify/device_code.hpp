// The device code of a target: its files, and what the compiler made of them.
#pragma once

#include <functional>

#include "fuzz/verify/outline.hpp"
#include "fuzz/verify/revision_target.hpp"

namespace kernfuzz {

struct DeviceCode {
  std::string arch;               ///< "sm_80"
  std::map<Path, Outline> files;  ///< By their real paths.
  /// The lines, by the name of their file without its folder, that have instructions before any
  /// optimisation. There is no function if that is not known. For CUDA this runs the compiler, and
  /// throws TargetError if that fails.
  std::function<std::map<Path, LineSet>()> compile;
};

/// It has no files unless the target is CUDA source, or Python on a GPU or the emulator.
DeviceCode device_code_of(const NamedTarget& named);

}  // namespace kernfuzz
