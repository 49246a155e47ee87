// The helpers that exported tests hold copies of, from the files in support/.
//
// In such a file, a comment "== NAME" starts a helper, which lasts until the next one. Of what
// comes before the first, only the imports are copied. Each Python import names one thing.
#pragma once

#include "cli/export/source.hpp"

namespace kernfuzz {

struct Helper {
  std::string name;
  std::string definition;
  Names imports;  ///< Whole lines. In Python, those that it uses; in C++, all of its file's.
};

/// In the order in which a test must define them.
std::vector<Helper> helpers_in(Language language);

}  // namespace kernfuzz
