// Changes to a case that leave its sizes and options as they are.
#pragma once

#include "properties/declare/domain.hpp"
#include "properties/generate/draw.hpp"

namespace kernfuzz {

/// The same case with other roundings: each tensor a little larger, and perhaps an ulp off.
Case rerounded(Case c, Draw& draw);

/// The entries of each axis in a random order, so that no order of summing them is favoured.
Case shuffled(Case c, Draw& draw);

}  // namespace kernfuzz
