// Why no case fits a declaration.
#pragma once

#include <functional>
#include "properties/declare/domain.hpp"

namespace kernfuzz {

/// Names demands of the declaration that no case meets together, and of which none can be spared:
/// "it requires packed sequences, and it requires paged KV".
std::string conflict_in(const Domain& domain,
                        const std::function<bool(const Declaration&)>& has_a_case);

}  // namespace kernfuzz
