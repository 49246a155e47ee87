#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "properties/declare/domain.hpp"

namespace kernfuzz {

/// A need of a failure is a condition, or a least size of an axis, without which its case passes:
/// "a query with no key", or "rows >= 257".
struct Need {
  std::string name;
  int64_t at_least = 0;  ///< 0 for a condition.

  bool is_size() const { return at_least > 0; }
  bool operator==(const Need&) const = default;
};

using Needs = std::vector<Need>;

/// "empty_row", or "rows>=257".
std::string need_id(const Need& need);
/// "a query with no key", or "rows >= 257".
std::string need_phrase(const Domain& domain, const Need& need);

bool meets(const Domain& domain, const Case& c, const Need& need);
bool meets(const Domain& domain, const Case& c, const Needs& needs);
/// The case changed so that it does not meet the need, if that can be done within the domain.
std::optional<Case> without(const Domain& domain, const Case& c, const Need& need);

struct Analysis {
  Needs needs;
  /// Removing one of these cures the failure too, but takes a need with it: so does removing the
  /// mask that made an empty row. Any other means to the same need may do as well.
  Needs means;
  Names irrelevant;  ///< Phrases for what the original case had, and the failure does without.
};

/// Whether a case fails in the way in question; empty if the target refuses it.
using Experiment = std::function<std::optional<bool>(const Case&)>;

/// Removes each thing that holds of the shrunk case in turn, and sees whether it still `fails`.
Analysis find_needs(const Domain& domain, const Case& shrunk, const Case& original,
                    const Experiment& fails);

}  // namespace kernfuzz
