// The files that `kernfuzz export` writes: see docs/minimize.md.
#pragma once

#include "cli/export/driver.hpp"

namespace kernfuzz {

/// The first words of every test file.
inline constexpr std::string_view kExportSignature = "A regression test, written by kernfuzz";

struct ExportedTest {
  std::string text;
  int64_t literals = 0;  ///< How many numbers of tensors it holds.
  Names notes;           ///< See `Driver::notes`.
  bool needs_headers = false;
  /// If not empty: why it runs `kernfuzz replay`, though that was not asked for.
  std::string obstacle;
};

/// Throws InputError if the target cannot be called from that language, or the case is too large.
ExportedTest test_file(const ExportRequest& request, const ExportPlan& plan, Language language);

/// The bytes of a .safetensors file with the inputs of the plan's calls, and their right answers.
std::string tensors_file(const Target& target, const ExportPlan& plan);

}  // namespace kernfuzz
