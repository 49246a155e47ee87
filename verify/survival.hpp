// Tells whether a fault of the old kernel lives on in a finding of the patched one.
#pragma once

#include "verify/pair.hpp"

namespace kernfuzz {

/// `old` is a finding of the old kernel, and `now` one of the patched kernel. True if the old
/// kernel fails the case of `now` in the same output, and `now` needs what marks `old` out. It may
/// need more, such as the dtype, size or path that the patch overlooked.
bool lives_on(const Pair& pair, const Finding& old, const Finding& now);

}  // namespace kernfuzz
