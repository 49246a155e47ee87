// One report of `verify` for several targets, or for one on several GPUs.
#pragma once

#include <span>

#include "cli/report/document.hpp"

namespace kernfuzz {

struct Compared {
  Comparison comparison;
  Outcome outcome;  ///< Of this target alone.
};

/// `outcome` has what is known apart from the comparisons.
Outcome outcome_of(std::span<const Compared> all, Outcome outcome);
/// It refers to `all`.
Document document_of(std::span<const Compared> all, const Outcome& outcome);
std::string comparisons_json(std::span<const Compared> all, const Outcome& outcome);

}  // namespace kernfuzz
