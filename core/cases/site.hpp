#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/json_reader.hpp"

namespace kernfuzz {

/// What went wrong in device code, and where. A GPU tells only the kind.
struct Site {
  std::string kind;  ///< Finer than a check: "misaligned", "barrier_divergence".
  std::string kernel;
  std::string file;
  int64_t line = 0;
  std::vector<int64_t> block;  ///< x, y and z; or empty.
  std::vector<int64_t> thread;
  /// If `line` is in a helper: the kernel's own line that led there.
  std::string kernel_file;
  int64_t kernel_line = 0;

  bool operator==(const Site&) const = default;
};

inline constexpr const char* kUninitialised = "uninitialised";
/// The memory that the emulator names for an access through a host pointer.
inline constexpr const char* kHostMemory = "host memory";

/// Other keys are left alone. Throws InputError.
Site read_site(const Node& node);
/// With only the keys that are known.
Json site_json(const Site& site);
/// "src/norm.cu:31": the kernel's own line, by which faults are told apart; empty if not known.
std::string kernel_place(const Site& site);
/// "norm.cu:31, in norm<float>, block (0,0,0), thread (32,0,0)"; empty if only the kind is known.
std::string site_text(const Site& site);

}  // namespace kernfuzz
