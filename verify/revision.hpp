// A git revision's files, unpacked in the cache. The working tree and the index are only read.
#pragma once

#include <string>

#include "runner/compile.hpp"

namespace kernfuzz {

class Revision {
 public:
  /// `name` is a revision of the repository that holds `file`, or empty for its working tree. The
  /// files in `kept` are copied from the working tree. Throws InputError if there is no such
  /// repository or revision, and TargetError if git cannot be run or the files cannot be written.
  Revision(const Path& file, const std::string& name, const Names& kept);

  /// "HEAD~1 (3f9a1c2)"
  std::string title() const;
  /// This revision's copy of a file of the working tree. Throws InputError if it has none.
  Path file(const Path& path) const;
  /// With each source, header and include folder of the repository taken from this revision.
  /// Libraries and objects stay as they are.
  BuildOptions moved(BuildOptions options) const;
  /// A PYTHONPATH that finds this revision's packages before any that are installed, which an
  /// editable install would take from the working tree. `given` is the user's own.
  std::string python_path(std::string_view given) const;

 private:
  /// Empty for a path outside the repository.
  Path within(const Path& path) const;
  std::string moved_if_there(const std::string& path) const;
  void unpack(const Names& kept) const;

  std::string name_;
  std::string commit_;
  Path top_;   ///< Of the working tree.
  Path root_;  ///< Of the copy.
};

}  // namespace kernfuzz
