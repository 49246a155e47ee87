// Where ptxas puts a kernel's shared variables. That decides how each is aligned: a vector load
// from an array of floats works or faults according to what lies before the array.
#pragma once

#include "emulator/program/module.hpp"

namespace kernfuzz::emulator {

struct SharedLayout {
  std::map<const Declaration*, uint64_t> offsets;  ///< Of the static variables that are used.
  uint64_t dynamic_offset = 0;
};

SharedLayout shared_layout(Module& module, const Function& entry);

}  // namespace kernfuzz::emulator
