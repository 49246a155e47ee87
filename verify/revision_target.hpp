// A target as it was at a git revision.
#pragma once

#include <functional>
#include <string>

#include "fuzz/target.hpp"

namespace kernfuzz {

struct NamedTarget {
  Target target;
  std::string name;  ///< As `Comparison::before_name`.
};

/// The one target that a pattern names, built with these options and listed by this job's worker.
using FindTarget = std::function<Target(const std::string& pattern, const BuildOptions&, Job&)>;

/// `pattern` is FILE[:name] in the working tree; `revision_name` and `kept` are as for `Revision`.
/// Commands in reports name the target as the user did. Throws InputError and TargetError.
NamedTarget target_at(const std::string& pattern, const std::string& revision_name,
                      const Names& kept, const BuildOptions& build, Job& job,
                      const FindTarget& find);

}  // namespace kernfuzz
