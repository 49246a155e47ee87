// Whether a kernel at a revision has read some of the patch from the working tree. If it has, both
// sides may be the same kernel, and their agreement proves nothing.
#pragma once

#include "fuzz/verify/revision.hpp"

namespace kernfuzz {

/// A sentence for each of the first few files in `read` that is not as it was at the revision.
/// Files written after `start` are the target's own. Throws TargetError.
Names changed_files_among(const Names& read, const Revision& revision,
                          std::filesystem::file_time_type start);

/// Relative to the working folder, if it is within that.
std::string shown_path(const Path& path);

}  // namespace kernfuzz
