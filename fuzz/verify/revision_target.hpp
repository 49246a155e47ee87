// A target as it was at a git revision.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/runner/compile_cache.hpp"
#include "fuzz/campaign/target.hpp"
#include "fuzz/verify/revision.hpp"

namespace kernfuzz {

/// Where a target's code comes from.
struct Origin {
  Path file;                         ///< Its source, in the revision; empty if it has none.
  std::optional<Revision> revision;  ///< Empty unless revisions are compared.
  Names read;                        ///< By its build, and by the loader.
  std::shared_ptr<WorkFolder> log;   ///< Where Python workers list what they read.
  std::filesystem::file_time_type start = std::filesystem::file_time_type::clock::now();

  /// All that the target has read so far.
  Names files_read() const;
  /// A sentence for each file of the working tree that it should have had from its revision.
  Names changed_files_read() const;
};

struct NamedTarget {
  Target target;
  std::string name;  ///< As `Comparison::before_name`.
  Origin origin;
};

/// The one target that a pattern names, built with these options and listed by this job's worker.
using FindTarget = std::function<Target(const std::string& pattern, const BuildOptions&, Job&)>;

/// `pattern` is FILE[:name] in the working tree; `revision_name` and `kept` are as for `Revision`.
/// Commands in reports name the target as the user did. Throws InputError and TargetError, the
/// latter also if loading the target has read a changed file of the working tree.
NamedTarget target_at(const std::string& pattern, const std::string& revision_name,
                      const Names& kept, const BuildOptions& build, Job& job,
                      const FindTarget& find);

/// A target that is of no revision.
NamedTarget target_as_it_is(Target target);

}  // namespace kernfuzz
