#pragma once

#include <string>

#include "fuzz/explain/lab.hpp"

namespace kernfuzz {

/// The looser declarations under which the lab's case passes, in words; empty if there is none.
std::string looser_declaration(const Lab& lab);

}  // namespace kernfuzz
