// A limit is a condition that exists only for a target that names it under "excludes", such as "a
// window with a right side". It describes the form of a call, so it is never a finding's need.
#pragma once

#include "properties/declare/conditions.hpp"

namespace kernfuzz {

/// `remove` should leave a case that is still worth running, so that few are drawn in vain.
inline Condition limit(const std::string& name, std::string phrase, bool (*holds)(const Case&),
                       void (*remove)(Case&)) {
  return {.name = name,
          .phrase = std::move(phrase),
          .kind = Kind::structure,
          .holds = holds,
          .remove = remove,
          .incidental = true,
          .implied_by = name};
}

/// No other condition is implied by itself.
inline bool is_limit(const Condition& condition) { return condition.implied_by == condition.name; }

}  // namespace kernfuzz
