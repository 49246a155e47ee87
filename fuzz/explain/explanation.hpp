// What experiments show about a failure.
#pragma once

#include <string>
#include <vector>

namespace kernfuzz {

struct Remark {
  std::string label;  ///< "where", "empty", "likely", "input" and so on.
  std::string text;
};

struct Explanation {
  std::vector<Remark> remarks;
  std::string cause;  ///< Names the remark labelled "likely"; empty if the evidence gave none.
  /// It passes when the emulator does not fuse multiplies and adds.
  bool needs_fusing = false;
};

}  // namespace kernfuzz
