// Compiles one source, unless the cache has its object.
//
// A source is preprocessed on every run, and its object is keyed on that text and on the compiler's
// own account of the programs and options that it uses. A list of headers would miss a new header
// that shadows another, and a list of flags would miss what a wrapper or the environment adds.
#pragma once

#include <optional>

#include "core/runner/compile_record.hpp"
#include "core/runner/compile_toolchain.hpp"

namespace kernfuzz {

struct CompiledObject {
  Path file;
  Names inputs;  ///< The source and its headers.
  std::optional<DeviceSource> device;
};

/// `flags` are all but the phase, the source and the output. Throws TargetError.
CompiledObject compile_object(const Toolchain& tools, const Names& flags,
                              const std::string& source);

}  // namespace kernfuzz
