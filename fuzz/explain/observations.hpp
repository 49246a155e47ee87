// What can be said of a failure when no cause has been borne out. These are facts, not guesses.
#pragma once

#include <string>

#include "fuzz/explain/lab.hpp"

namespace kernfuzz {

/// Such as "grad_q is 0.98 times the right value"; empty if nothing stands out. `original`, the
/// case before it was shrunk, may be null.
std::string observation(const Lab& lab, const Case* original);

}  // namespace kernfuzz
