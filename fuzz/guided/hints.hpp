// Sizes that a kernel's code singles out, as in "if (head_dim == 80)". No number of small steps is
// likely to land on one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/runner/channel.hpp"
#include "properties/declare/domain.hpp"
#include "properties/generate/draw.hpp"

namespace kernfuzz {

struct Hint {
  std::string size;  ///< An axis, or a side of the window.
  int64_t constant = 0;

  auto operator<=>(const Hint&) const = default;
};

/// For each constant that the code compared to a value which is one of the case's sizes.
std::vector<Hint> hints_in(const Case& c, const Trace& trace);
/// The case with that size at or beside the constant, if the target takes it.
std::optional<Case> with_hint(const Domain& domain, Case c, const Hint& hint, Draw& draw);

}  // namespace kernfuzz
