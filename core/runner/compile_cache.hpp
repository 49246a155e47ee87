// Folders in the cache.
#pragma once

#include "core/base/files.hpp"

namespace kernfuzz {

/// A new, empty folder, which is removed with this. Throws TargetError.
class WorkFolder {
 public:
  /// In the cache.
  WorkFolder();
  explicit WorkFolder(const Path& parent);
  WorkFolder(const WorkFolder&) = delete;
  WorkFolder& operator=(const WorkFolder&) = delete;
  ~WorkFolder();

  const Path& path() const { return path_; }

 private:
  Path path_;
};

/// Keeps an entry from `remove_unused` for another week.
void mark_used(const Path& entry);
void remove_unused(const Path& folder);

}  // namespace kernfuzz
