// Which masks leave a query with no key, and whether that query matters.
#pragma once

#include "fuzz/explain/mask_structure.hpp"

namespace kernfuzz {

enum class Token : uint8_t { padding, real, unknown };
inline constexpr std::array<std::string_view, 3> kTokenNames{"padding", "real", "unknown"};

/// Neighbouring queries of one batch entry and head that are empty for the same reason.
struct EmptyRun {
  int64_t matrix;  ///< In `MaskStructure::matrices`.
  int64_t first;
  int64_t count;
  Names emptied_by;  ///< Together. Take any one away, and the row has a key.
  Token token;
};

std::vector<EmptyRun> find_empty_runs(const MaskStack& stack, const MaskStructure& structure);
/// Lines such as "queries 0 to 16 of batch 1"; those that share a reason are followed by it.
/// `within`, if not empty, names the sequence that the stack is of.
std::string empty_runs_text(const std::vector<EmptyRun>& runs, const MaskStructure& structure,
                            const std::string& within = "");

}  // namespace kernfuzz
