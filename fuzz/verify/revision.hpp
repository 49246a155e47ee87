// A git revision's files, unpacked in the cache. The working tree and the index are only read.
#pragma once

#include <string>

#include "core/runner/compile.hpp"
#include "fuzz/verify/revision_git.hpp"

namespace kernfuzz {

/// Where `path` is in the folder `root`, which is canonical; empty if it is outside. Links within
/// `root` are not followed, since a revision has its own.
Path place_in(const Path& root, const Path& path);
/// With its links followed, as far as it exists.
Path real_path(const Path& path);

class Revision {
 public:
  /// `name` is a revision of the repository that holds `file`, or empty for its working tree. The
  /// files and folders in `kept` are taken from the working tree. Throws InputError if there is no
  /// such repository or revision, and TargetError if git cannot be run or the files cannot be
  /// written.
  Revision(const Path& file, const std::string& name, const Names& kept);

  /// "HEAD~1 (3f9a1c2)"
  std::string title() const;
  /// This revision's copy of a file of the working tree. Throws InputError if it has none.
  Path file(const Path& path) const;
  /// With each source, header, include folder and file of flags of the repository taken from this
  /// revision. The files of flags are added to `read`.
  BuildOptions moved(BuildOptions options, Names& read) const;
  /// A PYTHONPATH that finds this revision's packages before any that are installed. `given` is the
  /// user's own.
  std::string python_path(std::string_view given) const;

  bool is_working_tree() const { return name_.empty(); }
  const Path& top() const { return top_; }
  const Path& root() const { return root_; }
  const std::vector<Checkout>& checkouts() const { return checkouts_; }
  bool keeps(const Path& path) const;

 private:
  std::string moved_if_there(const std::string& path) const;
  Names moved_folders(std::string_view list) const;
  void unpack() const;

  std::string name_;
  Path top_;   ///< Of the working tree.
  Path root_;  ///< Of the copy.
  std::vector<Checkout> checkouts_;
  std::vector<Path> kept_;
};

}  // namespace kernfuzz
