// Reading a git repository. The working tree and the index are never written.
#pragma once

#include <optional>

#include "core/base/files.hpp"
#include "core/cases/case.hpp"

namespace kernfuzz {

/// What git printed, without its last newline; empty if it failed. Its errors go to stderr.
std::optional<std::string> run_git(const Path& folder, const Names& arguments,
                                   const Path& index = {});
/// The entries that a command with -z prints. Throws TargetError if it fails.
Names git_list(const Path& folder, const Names& arguments);

/// A repository or one of its submodules, at a commit.
struct Checkout {
  Path folder;  ///< Relative to the top of the working tree.
  std::string commit;
  bool is_available = true;  ///< False for a submodule that has not fetched the commit.
};

/// The repository itself, and then its submodules to any depth.
std::vector<Checkout> checkouts_of(const Path& top, const std::string& commit);

}  // namespace kernfuzz
