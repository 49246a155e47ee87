#pragma once

#include <span>
#include <string>

#include "fuzz/explain/lab.hpp"

namespace kernfuzz {

/// The looser precisions that would account for the lab's failure, in words; empty if there is
/// none. One could as well hide a fault, so it must also clear all the `other_failures` of the run.
std::string looser_precision(const Lab& lab, std::span<const Case* const> other_failures);
/// Likewise, for a convention that leaves the wrong result undefined.
std::string looser_convention(const Lab& lab);

}  // namespace kernfuzz
