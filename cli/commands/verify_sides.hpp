// From the arguments of `verify` to the kernels that it compares.
#pragma once

#include "cli/commands/verify_arguments.hpp"
#include "fuzz/verify/revision_target.hpp"

namespace kernfuzz {

/// The two kernels of one comparison, and the jobs that run them.
struct Sides {
  std::vector<Job> before_jobs;
  std::vector<Job> after_jobs;
  Names before_names;  ///< Of all the targets that the arguments name in a file.
  Names after_names;
  NamedTarget before;
  NamedTarget after;

  /// It may choose the GPU that `a` emulates.
  Sides(VerifyArguments& a, Outcome& outcome);
};

/// The kernels as ones that report their coverage. The old one knows the special cases that a patch
/// has dropped. Timing needs the plain builds, so C and C++ are built a second time.
std::vector<Target> traced_builds(VerifyArguments a, const Target& before, const Target& after,
                                  Job& job);

/// The arguments for each target of a file, and the one of its name. They share the time.
std::vector<VerifyArguments> for_each_target(const VerifyArguments& a, const Sides& all,
                                             Outcome& outcome);

bool may_choose_architectures(const VerifyArguments& a, const Sides& sides);

}  // namespace kernfuzz
